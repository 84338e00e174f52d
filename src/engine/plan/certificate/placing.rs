//! From the need for a certificate to a recorded order: every gate that comes before the CA is asked.

use std::collections::BTreeMap;

use super::attempt::Attempt;
use super::backoff::wait_out_limit;
use super::job::{Job, Request};
use super::live_order::LiveOrder;
use super::renewal::{self, Need};
use super::solver::{self, Way};
use super::{lookout, membership, recording};
use crate::engine::board::NameProgress;
use crate::engine::lanes::Lane;
use crate::engine::slots::Urgency;
use crate::engine::step::{Flow, Pause, Step};
use crate::engine::{budget, claims};
use crate::model::{
    Account, Backoff, CaRequest, DnsEffect, Duration, Problem, Reason, SelfCheck, Time, days, doubling, hours, millis,
    minutes, seconds, wording,
};

/// How soon a changed account Secret or namespace label takes effect.
const FRESH: Duration = seconds(5);

pub type Ways = BTreeMap<String, Way>;

pub fn order_if_needed(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &mut Attempt) -> Flow {
    attempt.live = LiveOrder::default();
    let request = job.request();
    let need = renewal::need(job, request.as_ref().ok(), step.now);
    for time in job.targets.iter().filter_map(|target| target.settings.renew) {
        step.reached(time);
    }
    if let Some(current) = &job.record.current
        && step.reached(renewal::renew_at(job.key, current, job.settings().renew_before))
    {
        step.reached(renewal::earliest(current));
    }
    // An order in flight is seen out, so that its claim holds and its outcome is counted.
    let in_flight = [Lane::Place, Lane::Deactivate].into_iter().find(|lane| step.lanes.is_busy(lane));
    if let Some(lane) = in_flight {
        return Err(step.pause_of(&lane));
    }
    let placed = attempt.placed.take();
    let Some(need) = need.filter(|_| !job.orderable.is_empty()) else {
        // A broken shared issuer is told to its owner, not to every Route with months to go.
        let named = job.settings().issuer.is_some() && !job.orderable.is_empty();
        return request.err().filter(|_| named).map_or(Ok(()), |problem| Err(problem.into()));
    };
    let request = request?;
    attempt.issuer = Some(request.issuer.key.clone());
    attempt.turn_to(step, &request.issuer);
    if let Some(view) = placed.filter(|_| attempt.placing.0 == request.digest) {
        attempt.placed = Some(view);
        let ways = ways(step, job, attempt, &request, Duration::MAX)?;
        return recording::record_order(step, job, attempt, &request, &ways);
    }

    let ways = ways(step, job, attempt, &request, Duration::MAX)?;
    let account = step.account(&request.issuer, Duration::MAX)?;
    // Only what this account once issued counts as a renewal: anyone can paste a certificate that is due.
    let ours = job.record.current.as_ref().is_some_and(|current| current.account.as_deref() == Some(&account.id));
    let renewal = ours && matches!(need, Need::Due | Need::Advised);
    let rationed = request.issuer.is_shared() && !renewal;
    wait_for_budgets(step, job, &account, need, rationed)?;
    let checked = wait_out_backoff(step, job, attempt, &request, &account, &ways)?;
    if !checked {
        check_first_if_in_doubt(step, job, attempt, &account, &ways, rationed)?;
    }
    locate_txt(step, attempt, &ways)?;
    if let Some(name) = claims::taken(step.world, step.board, job.key, &account.id, step.now) {
        step.reached(step.now + seconds(5));
        return wait_for_claim(step, attempt, name);
    }
    attempt.claim_wanted_since = None;
    step.ca_is_up(&request.issuer)?;
    if !step.can_start(&Lane::Place) {
        return Err(step.pause_of(&Lane::Place));
    }
    take_slot(step, job, attempt, renewal)?;
    self::ways(step, job, attempt, &request, FRESH)?;
    let account = step.account(&request.issuer, FRESH)?;
    if budget::is_near_limit(step.world, &account.id, step.now)
        && step.board.placing.values().any(|other| *other == account.id)
    {
        step.reached(step.now + millis(100));
        return Err(Pause::Queued);
    }
    Err(place(step, job, attempt, &request, account))
}

/// How each name is to be proved. One that cannot be hides no other.
fn ways(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, request: &Request, max_age: Duration) -> Flow<Ways> {
    let by_labels = solver::needs_labels(&request.issuer);
    let namespace = if by_labels { membership::namespace(step, job, attempt, max_age)? } else { None };
    let labels = namespace.as_ref().map(|view| &view.labels);
    let mut ways = Ways::new();
    let mut first_problem = None;
    for name in job.key.names.iter() {
        match solver::way_for(&request.issuer, name, &job.key.namespace, labels) {
            Ok(way) => _ = ways.insert(name.clone(), way),
            Err(problem) => {
                attempt.names.insert(name.clone(), NameProgress::Stuck(problem.clone()));
                first_problem.get_or_insert(problem);
            }
        }
    }
    let Some(problem) = first_problem else { return Ok(ways) };
    if by_labels && membership::namespace(step, job, attempt, FRESH).is_ok() {
        step.reached(step.now + FRESH);
    }
    if job.settings().self_check != SelfCheck::Off {
        lookout::glance(step, job, attempt, &ways);
    }
    Err(problem.into())
}

fn wait_for_budgets(step: &mut Step<'_>, job: &Job<'_>, account: &Account, need: Need, rationed: bool) -> Flow {
    if let Some(limit) = budget::limit_on(step.world, &account.id, &job.key.names, step.now) {
        wait_out_limit(step, job, limit)?;
    }
    if need.is_early() {
        step.wait_until(budget::next_early_certificate(&job.record.issued), || {
            let cause = format!(
                "{} certificates for these names were issued within a week, so the next must wait",
                budget::ISSUES_KEPT
            );
            Problem::new(Reason::RateLimited, cause, "The present certificate is served until then")
        })?;
    }
    if rationed {
        let next_order = step.board.unfruitful.next_order(&job.key.namespace);
        if step.now < next_order {
            // An order that is under way may yet bring its certificate, and make room.
            step.reached(step.now + minutes(1));
        }
        step.wait_until(next_order, || {
            let cause =
                "This namespace has used up its share of the shared account on orders that brought no certificate";
            Problem::new(Reason::RateLimited, cause, "Mend or unannotate its failing Routes")
        })?;
    }
    Ok(())
}

/// Returns whether it was a passing self check that ended the wait.
fn wait_out_backoff(
    step: &mut Step<'_>,
    job: &Job<'_>,
    attempt: &mut Attempt,
    request: &Request,
    account: &Account,
    ways: &Ways,
) -> Flow<bool> {
    let Some(backoff) = job.record.backoff.as_deref() else { return Ok(false) };
    let asked_anew = backoff.request != request.digest
        || job.renew_request(step.now).is_some_and(|time| time > job.record.last_attempt);
    let scheduled = if asked_anew { backoff.at } else { backoff.until };
    let scheduled = scheduled.max(budget::next_validation(&backoff.failed_validations, asked_anew));
    if step.reached(scheduled) {
        return Ok(false);
    }
    if backoff.check_failed
        && step.reached(earliest_retry(backoff))
        && lookout::rehearse(step, job, attempt, account, ways).is_ok()
    {
        return Ok(true);
    }
    attempt.names =
        backoff.names.iter().map(|(name, problem)| (name.clone(), NameProgress::Stuck(problem.clone()))).collect();
    Err(Pause::Blocked { problem: backoff.problem.clone(), next_try: Some(scheduled) })
}

fn earliest_retry(backoff: &Backoff) -> Time {
    let unhurried = backoff.at + doubling(seconds(1), backoff.failures.saturating_sub(1), hours(1));
    unhurried.max(budget::next_validation(&backoff.failed_validations, true))
}

/// Where an order would cost others, or has been in vain before, the path is tried without one.
fn check_first_if_in_doubt(
    step: &mut Step<'_>,
    job: &Job<'_>,
    attempt: &mut Attempt,
    account: &Account,
    ways: &Ways,
    rationed: bool,
) -> Flow {
    if !ways.values().any(|way| *way == Way::Http01) {
        return Ok(());
    }
    let contested =
        claims::held_elsewhere(step.world, job.key, &account.id).filter(|name| ways.get(*name) == Some(&Way::Http01));
    let failed_before = job.record.backoff.as_ref().is_some_and(|backoff| backoff.check_failed);
    let required = job.settings().self_check == SelfCheck::Required && failed_before;
    let wasteful = rationed && step.board.unfruitful.must_check_first(&job.key.namespace, step.now);
    if contested.is_none() && !required && !wasteful {
        return Ok(());
    }
    lookout::rehearse(step, job, attempt, account, ways).map_err(|pause| match (pause, contested) {
        (Pause::Blocked { problem, next_try }, Some(name)) => {
            Pause::Blocked { problem: wording::held_elsewhere(name, &problem), next_try }
        }
        (pause, _) => pause,
    })
}

/// Before ordering, so that a missing zone costs nothing.
fn locate_txt(step: &mut Step<'_>, attempt: &mut Attempt, ways: &Ways) -> Flow {
    let mut pauses = Vec::new();
    for (name, way) in ways {
        if let Way::Dns01(access) = way
            && attempt.places.get(name).is_none_or(|(located_with, _)| *located_with != **access)
        {
            let locate = DnsEffect::Locate { access: (**access).clone(), name: name.clone() };
            let pause = step.dns(Lane::Locate(name.clone()), locate);
            attempt.note(name, &pause);
            pauses.push(pause);
        }
    }
    pauses.into_iter().reduce(Pause::or).map_or(Ok(()), Err)
}

fn wait_for_claim(step: &mut Step<'_>, attempt: &mut Attempt, name: &str) -> Flow {
    let since = *attempt.claim_wanted_since.get_or_insert(step.now);
    if !step.reached(since + seconds(10)) {
        return Err(Pause::Busy);
    }
    let cause = format!("Another order for {name} is under way, and the CA would mix the two up");
    Err(Problem::new(Reason::Conflict, cause, "This one starts when that one has ended").into())
}

fn take_slot(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, renewal: bool) -> Flow {
    // A Route with no certificate ranks as one that has a day left.
    let deadline = job.record.current.as_ref().map_or(step.now + days(1), |current| current.certificate.not_after);
    attempt.wants_slot = true;
    let urgency = Urgency { deadline, renewal };
    if step.board.slots.request(job.key, urgency) { Ok(()) } else { Err(Pause::Queued) }
}

fn place(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, request: &Request, account: Account) -> Pause {
    let same_ca =
        job.record.current.as_ref().filter(|current| current.directory.as_deref() == request.issuer.directory());
    let replaces = same_ca.and_then(|current| current.certificate.ari_id.clone()).filter(|_| !attempt.without_replaces);
    step.board.placing.insert(job.key.clone(), account.id.clone());
    if request.issuer.is_shared() {
        step.board.unfruitful.placed(&job.key.namespace, step.now);
    }
    attempt.placing = (request.digest.clone(), account.id);
    let order = CaRequest::PlaceOrder { names: job.key.names.clone(), profile: request.profile.clone(), replaces };
    step.ask_ca(&request.issuer, Lane::Place, order)
}
