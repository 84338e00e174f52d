//! How an attempt ends without a certificate, and when the next may begin.

use super::attempt::Attempt;
use super::job::{Job, push_recent};
use super::live_order::LiveOrder;
use crate::engine::board::Metric;
use crate::engine::budget;
use crate::engine::step::{Flow, Step};
use crate::model::{
    AuthorizationStatus, Backoff, CertificateKey, Dropped, Duration, Failure, KeyChange, Leftover, Method, Order,
    Problem, RateLimit, Reason, Scope, Time, days, doubling, hours, seconds, wording,
};

/// A few for each name, since a CA may offer any authorization that is still valid.
const EARNED_PER_NAME: usize = 4;
/// Longer than any limit of Let's Encrypt.
const LONGEST_RETRY_AFTER: Duration = days(8);

/// A failure on its way into the record.
pub struct Verdict {
    pub at: Time,
    /// The recorded order that it is about; None if placing one failed.
    pub order: Option<String>,
    /// Whether the order, recorded or not, only has to wait.
    pub keeps_order: bool,
    pub request: String,
    pub problem: Problem,
    pub names: Vec<(String, Problem)>,
    pub cost: Cost,
    pub check_failed: bool,
}

pub enum Cost {
    /// The CA was never asked to validate.
    Nothing,
    Order,
    Validation,
    Limit(RateLimit, Option<Duration>),
}

impl Verdict {
    pub fn before_order(request: String, problem: Problem, cost: Cost, now: Time) -> Self {
        Self {
            at: now,
            order: None,
            keeps_order: false,
            request,
            problem,
            names: Vec::new(),
            cost,
            check_failed: false,
        }
    }

    pub fn on(order: &Order, problem: Problem, cost: Cost, now: Time) -> Self {
        Self { order: Some(order.url.clone()), ..Self::before_order(order.request.clone(), problem, cost, now) }
    }

    /// `account` is the one that was refused.
    pub fn of_refusal(
        failure: &Failure,
        key: &CertificateKey,
        request: &str,
        account: Option<&str>,
        order: Option<String>,
        now: Time,
    ) -> Option<Self> {
        // A bare 429 names no limit, so it is about all requests.
        let (mut scope, mut names) = (Scope::Requests, Vec::new());
        if let Failure::Ca { error, retry_after, .. } = failure {
            let own = error.subproblems.iter().filter_map(|sub| Some((sub.name.clone()?, wording::ca_refused(sub))));
            names.extend(own.filter(|(name, _)| key.names.contains(name)).take(key.names.len()));
            // With no Retry-After it is a pause of these names, which a person must lift.
            scope = if retry_after.is_some() { error.limit_scope(&key.names) } else { Scope::Certificate };
        }
        let cost = account.filter(|_| failure.is_rate_limit()).map_or(Cost::Order, |account| {
            Cost::Limit(RateLimit { account: account.to_owned(), scope }, failure.retry_after())
        });
        Some(Self { order, names, ..Self::before_order(request.to_owned(), failure.problem()?, cost, now) })
    }
}

/// Waits for the end of a limit that is stored in the record of `holder`.
pub fn wait_out_limit(step: &mut Step<'_>, job: &Job<'_>, (holder, limit): (&CertificateKey, &Backoff)) -> Flow {
    // The CA's words may name another tenant's hosts.
    let shared =
        || Problem::new(Reason::RateLimited, "A rate limit of the CA holds this order back", &limit.problem.fix);
    step.wait_until(
        limit.until,
        || if holder.namespace == job.key.namespace { limit.problem.clone() } else { shared() },
    )
}

/// Takes the order out of the working copy. Its key stays, since the CA may hand the order back.
pub fn end_order(job: &mut Job<'_>, attempt: &Attempt, now: Time) {
    let Some(order) = job.record.order.take() else { return };
    let seen = Some(&attempt.live).filter(|live| live.url == order.url);
    // A tenant's own CA could call any URL valid.
    let at_shared_issuer = job.world.is_shared(&order.issuer);
    for proof in &order.challenges {
        let valid = seen.is_some_and(|live| live.is_proved(proof));
        if valid && proof.accepted && at_shared_issuer {
            job.record.own_authorizations.remember(&proof.authorization, EARNED_PER_NAME * job.key.names.len());
        }
        match &proof.method {
            Method::Dns01(txt) => {
                job.record.leftovers.push(Leftover { txt: (**txt).clone(), since: now });
            }
            Method::Http01(_)
                if !valid && seen.and_then(|live| live.status_of(proof)) != Some(AuthorizationStatus::Invalid) =>
            {
                job.record.dropped = Some(Box::new(Dropped { account: order.account.clone(), at: now }));
            }
            _ => {}
        }
    }
}

/// Ends the order with no failure, so that the next can start at once.
pub fn drop_order(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &Attempt) -> Flow {
    end_order(job, attempt, step.now);
    // What was asked for has not been served.
    job.record.last_attempt = job.record.current.as_ref().map(|current| current.obtained).unwrap_or_default();
    Err(job.write(step, KeyChange::Keep))
}

pub fn store_verdict(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &mut Attempt) -> Flow {
    let Some(verdict) = &attempt.verdict else { return Ok(()) };
    let before = job.record.backoff.as_deref();
    let order = job.record.order.as_deref();
    let stored = before.is_some_and(|backoff| backoff.at == verdict.at);
    if let (true, Ok(chosen)) = (stored, job.choose_issuer()) {
        let metric = if matches!(verdict.cost, Cost::Limit(..)) { Metric::RateLimited } else { Metric::Failed };
        step.board.tallies.push(metric(chosen.issuer.key.clone()));
    }
    if stored && verdict.keeps_order {
        attempt.verdict = None;
        return Ok(());
    }
    if stored || verdict.order.as_ref() != order.map(|order| &order.url) {
        (attempt.verdict, attempt.placed, attempt.live, attempt.lookout) =
            (None, None, LiveOrder::default(), Default::default());
        attempt.without_replaces = false;
        attempt.deactivated.clear();
        attempt.places.clear();
        attempt.checks.clear();
        return Ok(());
    }
    let config = &step.world.config;
    let failures = before.map_or(0, |backoff| backoff.failures);
    let mut failed_validations = before.map(|backoff| backoff.failed_validations.clone()).unwrap_or_default();
    let usual = doubling(config.backoff_initial, failures, config.backoff_max).max(seconds(1));
    let (pause, limit) = match &verdict.cost {
        Cost::Nothing => (usual.min(hours(1)), None),
        Cost::Order => (usual, None),
        Cost::Validation => {
            push_recent(&mut failed_validations, [verdict.at], budget::FAILURES_KEPT);
            (usual, None)
        }
        Cost::Limit(limit, asked) => {
            (asked.map_or(usual, |asked| asked.clamp(seconds(1), LONGEST_RETRY_AFTER)), Some(limit.clone()))
        }
    };
    let backoff = Backoff {
        problem: verdict.problem.clone(),
        names: verdict.names.clone(),
        at: verdict.at,
        until: verdict.at + pause,
        failures: failures + u32::from(!matches!(verdict.cost, Cost::Limit(_, Some(_)))),
        failed_validations,
        request: order.map_or(&verdict.request, |order| &order.request).clone(),
        check_failed: verdict.check_failed,
        limit,
    };
    if order.is_none() {
        job.record.last_attempt = verdict.at;
    }
    if !verdict.keeps_order {
        end_order(job, attempt, step.now);
    }
    job.record.backoff = Some(Box::new(backoff));
    Err(job.write(step, KeyChange::Keep))
}
