//! The phase in which each name's challenge is presented and checked, and the CA is asked to validate it.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use crate::engine::config::Config;
use crate::engine::policy::backoff::{Cost, OrderFailure};
use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::reconcile::certificate::challenge::dns01::{self, TxtRemovals};
use crate::engine::reconcile::certificate::challenge::{CheckVerdict, Checks, http01};
use crate::engine::reconcile::certificate::state::live_order::LiveOrder;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::{NameProgress, NameReports, name_locks};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    AcmeError, AuthorizationStatus, CaRequest, Challenge, Duration, Issuer, KeyChange, Method, Order, Reason,
    SelfCheck, Time, minutes, seconds, wording,
};

/// The most that validating all names may take.
pub fn longest(config: &Config) -> Duration {
    http01::slow_balancer_timeout(config).max(config.dns_timeout) + minutes(15)
}

pub struct Validation<'a> {
    pub order: &'a Order,
    pub issuer: &'a Arc<Issuer>,
    pub live: &'a mut LiveOrder,
    pub checks: &'a mut Checks,
    pub txt_removals: &'a mut TxtRemovals,
    pub names: &'a mut NameReports,
}

impl Validation<'_> {
    /// Continues only with a failure. Success shows as another status of the order.
    pub fn advance(mut self, ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>) -> Flow<OrderFailure> {
        let presenting = self.present_all(ctx, cert);
        let challenges = &self.order.challenges;
        let mut polling = Wait::InProgress;
        if challenges.is_empty() || challenges.iter().any(|challenge| challenge.accepted) {
            polling = self.live.poll(ctx, self.issuer, self.order, challenges.len() > 1 || self.live.is_slow());
        }
        if polling.problem().is_some() {
            self.live.last_out_of_reach = ctx.now;
        }
        let seen_for_a_minute = self.live.first_seen.unwrap_or(ctx.now) + minutes(1);
        let deadline = (self.live.resumed(self.order) + longest(&ctx.cache.config)).max(seen_for_a_minute);
        match presenting {
            Continue(failure) => Continue(failure),
            Break(_) if self.has_failed_for_long(ctx, cert) => {
                Continue(failure_of(cert, self.order, self.live, ctx.now))
            }
            Break(_) if ctx.due_or_requeue(deadline) => {
                let problem = wording::validation_stands_still(
                    "it has not finished validating in time",
                    self.order.self_check_failure(),
                );
                Continue(OrderFailure::new(problem, Cost::Validation, ctx.now))
            }
            Break(wait) => Break(wait.or(polling)),
        }
    }

    /// Whether to give up on a challenge that the CA keeps retrying.
    /// Some CAs retry for hours, and a new order finds out sooner that the cause is fixed.
    fn has_failed_for_long(&mut self, ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) -> bool {
        let is_retried = |it: &Challenge| {
            self.live.status_of(it) == Some(AuthorizationStatus::Validating) && self.live.error_of(it).is_some()
        };
        let is_erring = self.order.challenges.iter().any(is_retried);
        self.live.erring_since = is_erring.then(|| self.live.erring_since.unwrap_or(ctx.now));
        let Some(since) = self.live.erring_since else { return false };
        let patience = (ctx.cache.config.self_check_timeout.saturating_mul(3) / 2).max(seconds(10));
        cert.renew_request().is_some_and(|time| time > self.order.started)
            || ctx.due_or_requeue(since.max(self.live.last_out_of_reach) + patience)
    }

    /// Continues with a failure if a challenge cannot be presented at all.
    fn present_all(&mut self, ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>) -> Flow<OrderFailure> {
        let (mut wait, mut challenges) = (Wait::InProgress, self.order.challenges.clone());
        let (mut given_up, mut check_failed) = (Vec::new(), false);
        let held_elsewhere = name_locks::held_elsewhere(ctx.cache, cert.key, &self.order.account).is_some();
        for challenge in &mut challenges {
            let status = self.live.status_of(challenge);
            if status == Some(AuthorizationStatus::Valid) {
                self.names.set(&challenge.name, NameProgress::Validated);
                continue;
            }
            let (name, started) = (&challenge.name, self.live.resumed(self.order));
            let posted = self.live.posted.contains(&challenge.url);
            let readiness = match &challenge.method {
                Method::Http01(http) => {
                    let exposure = http01::Exposure { host: name, challenge: http, thumbprint: &self.order.thumbprint };
                    let check = self.checks.of(&exposure.id(), ctx.now);
                    http01::readiness(ctx, cert, check, &exposure, held_elsewhere, started, posted)
                }
                Method::Dns01(txt) => {
                    let check = self.checks.of(&txt.id(), ctx.now);
                    dns01::readiness(ctx, check, self.txt_removals, self.order, challenge, txt, started)
                }
            };
            match readiness {
                _ if challenge.accepted && (posted || status == Some(AuthorizationStatus::Validating)) => {
                    if let Some(error) =
                        self.live.error_of(challenge).filter(|_| status == Some(AuthorizationStatus::Validating))
                    {
                        let problem =
                            wording::validation_failed(name, Some(error), challenge.self_check_failure.as_ref());
                        let own = problem.within("The CA is still trying").into();
                        self.names.note(name, &own);
                        wait = wait.or(own);
                    }
                }
                CheckVerdict::Ready(_) if challenge.accepted => {
                    let accept = CaRequest::Accept { challenge: challenge.url.clone() };
                    wait = wait.or(ctx.start_at_ca(self.issuer, Operation::Accept(name.clone()), accept));
                }
                // Record first that the CA will be asked. A later reconcile asks it.
                CheckVerdict::Ready(failure) => (challenge.accepted, challenge.self_check_failure) = (true, failure),
                CheckVerdict::Wait(own) => {
                    self.names.note(name, &own);
                    wait = wait.or(own);
                }
                CheckVerdict::GiveUp(problem) => {
                    check_failed |= challenge.http().is_some();
                    given_up.push((name.clone(), problem));
                }
            }
        }
        if let Some((_, first)) = given_up.first() {
            let failure = OrderFailure::new(first.clone(), Cost::Nothing, ctx.now);
            return Continue(OrderFailure { names: given_up, check_failed, ..failure });
        }
        if let Some(working) = cert.record.order.as_mut().filter(|working| working.challenges != challenges) {
            working.challenges = challenges;
            wait = cert.write_record(ctx, KeyChange::Keep).or(wait);
        }
        Break(wait)
    }
}

/// Why the CA calls the order invalid, or keeps failing to validate it.
pub fn failure_of(cert: &WorkingCopy<'_>, order: &Order, live: &LiveOrder, now: Time) -> OrderFailure {
    let view = live.view.as_ref();
    let order_error = view.and_then(|view| view.error.as_ref());
    let failed = order.challenges.iter().filter(|challenge| challenge.accepted).filter_map(|challenge| {
        let Some(authorizations) = &view?.authorizations else { return Some((challenge, order_error)) };
        let own = authorizations.iter().find(|given| given.url == challenge.authorization)?;
        (own.status == AuthorizationStatus::Invalid || live.error_of(challenge).is_some())
            .then_some((challenge, own.error.as_ref().or(order_error)))
    });
    let (mut names, mut check_failed) = (Vec::new(), false);
    // A failure after a self check that passed is often brief, as when a replica is killed.
    let mut retry_soon = cert.record.backoff.as_ref().is_none_or(|backoff| backoff.failed_validations.is_empty());
    for (challenge, error) in failed {
        let (name, own_check) = (&challenge.name, challenge.self_check_failure.as_ref());
        names.push((name.clone(), wording::validation_failed(name, error, own_check)));
        check_failed |= own_check.is_some() && challenge.http().is_some();
        let was_checked = challenge.http().is_none() || cert.settings().self_check != SelfCheck::Off;
        retry_soon &= names.last().is_some_and(|(_, problem)| problem.reason == Reason::ValidationFailed);
        retry_soon &= was_checked && own_check.is_none() && error.is_none_or(|error| error.kind != AcmeError::Caa);
    }
    for (_, problem) in names.iter_mut().filter(|_| retry_soon) {
        problem.fix = "Our own check had passed, so it is tried once more in a moment.".to_owned();
    }
    match (names.iter().min_by_key(|(_, problem)| problem.reason == Reason::CAUnavailable), order_error) {
        (Some((_, first)), _) => {
            let failure = OrderFailure::new(first.clone(), Cost::Validation, now);
            OrderFailure { names, check_failed, retry_soon, ..failure }
        }
        (None, Some(error)) => OrderFailure::new(wording::ca_refused(error), Cost::Order, now),
        (None, None) => {
            OrderFailure::new(wording::ca_failed("its order has expired or was withdrawn"), Cost::Nothing, now)
        }
    }
}
