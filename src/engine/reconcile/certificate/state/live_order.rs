//! The recorded order as this process has seen it, and when to ask about it again.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Wait;
use crate::model::{
    Authorization, AuthorizationStatus, CaError, CaRequest, Chain, Challenge, Duration, Issuer, Order, OrderStatus,
    OrderView, Time, doubling, millis, minutes, seconds,
};

#[derive(Default)]
pub struct LiveOrder {
    pub url: String,
    pub view: Option<OrderView>,
    /// The view may be out of date in a way that matters.
    pub stale: bool,
    /// Whether a finalize has been answered.
    pub finalized: bool,
    /// Whether the watch has shown the record, and no other order had its names: see `shared::name_locks`.
    /// Nothing is published before that.
    pub holds_locks: bool,
    /// The chain, from its download until the record has it.
    pub chain: Option<Box<Chain>>,
    pub refusals: u32,
    pub first_seen: Option<Time>,
    /// The end of the last rate limit that held the order back.
    pub limited_until: Time,
    /// When a poll last failed, or could not be sent.
    pub last_out_of_reach: Time,
    /// The challenges that this process has told the CA to validate.
    pub posted: BTreeSet<String>,
    /// The challenges whose validation request got no answer. The CA may have validated them all the same.
    pub unanswered: BTreeSet<String>,
    /// Since when the CA has shown an error on a challenge that it is still trying.
    pub erring_since: Option<Time>,
    /// When the order last moved on at the CA, or the CA was last asked to move it on.
    pub moved_at: Time,
    pub next_poll: Time,
    polls: u32,
}

impl LiveOrder {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), ..Self::default() }
    }

    /// The order's status. None until this process has heard it from the CA.
    pub fn status(&self) -> Option<OrderStatus> {
        self.view.as_ref().map(|view| view.status)
    }

    pub fn may_be_issued(&self) -> bool {
        self.finalized || matches!(self.status(), Some(OrderStatus::Processing | OrderStatus::Valid))
    }

    pub fn update(&mut self, mut view: OrderView, took: Duration, now: Time) {
        if view.url != self.url {
            return;
        }
        // step-ca leaves an order pending when its validation has failed.
        let failed = |given: &Authorization| {
            let mut challenges = given.http01.iter().chain(&given.dns01);
            given.status == AuthorizationStatus::Invalid
                && challenges
                    .any(|challenge| self.posted.contains(&challenge.url) || self.unanswered.contains(&challenge.url))
        };
        if view.status == OrderStatus::Pending && view.authorizations.iter().flatten().any(failed) {
            view.status = OrderStatus::Invalid;
        }
        let before = self.view.take();
        if before.as_ref().is_none_or(|before| before.status != view.status) {
            (self.polls, self.moved_at) = (0, now);
        }
        if view.authorizations.is_none() && view.status != OrderStatus::Invalid {
            view.authorizations = before.and_then(|before| before.authorizations);
        }
        self.poll_after(view.retry_after, took, now);
        self.first_seen.get_or_insert(now);
        (self.view, self.stale) = (Some(view), false);
    }

    pub fn accepted(&mut self, challenge: String, took: Duration, now: Time) {
        self.posted.insert(challenge);
        (self.polls, self.moved_at) = (0, now);
        self.poll_after(None, took, now);
    }

    /// Schedules the next poll: soon at first, in step with how fast the CA answers.
    /// A Retry-After of over a minute is ignored, since some CAs ask for a day and finish in a minute.
    fn poll_after(&mut self, retry_after: Option<Duration>, took: Duration, now: Time) {
        let first = took.clamp(millis(25), millis(500));
        let own = doubling(first, self.polls, seconds(2))
            .max(doubling(seconds(1), self.polls.saturating_sub(15), minutes(1)) - seconds(1));
        self.next_poll = now + retry_after.filter(|asked| *asked <= minutes(1)).map_or(own, |asked| asked.max(own));
        self.polls += 1;
    }

    /// Asks the CA about the order when that is due.
    pub fn poll(&self, ctx: &mut Context<'_>, issuer: &Arc<Issuer>, order: &Order, authorizations: bool) -> Wait {
        let accepting = ctx.operations.in_flight().any(|it| matches!(it, Operation::Accept(_) | Operation::Write));
        if accepting || !ctx.due_or_requeue(self.next_poll) {
            return ctx.operations.wait_of(&Operation::ReadOrder);
        }
        self.read(ctx, issuer, order, authorizations)
    }

    pub fn read(&self, ctx: &mut Context<'_>, issuer: &Arc<Issuer>, order: &Order, authorizations: bool) -> Wait {
        let recorded = order.challenges.iter().map(|challenge| challenge.authorization.clone()).collect();
        let authorizations = authorizations || self.view.is_none() || !self.unanswered.is_subset(&self.posted);
        ctx.start_at_ca(
            issuer,
            Operation::ReadOrder,
            CaRequest::ReadOrder { url: self.url.clone(), authorizations, recorded },
        )
    }

    /// The time from which the deadlines for the order's challenges run.
    pub fn resumed(&self, order: &Order) -> Time {
        order.started.max(self.limited_until).max(self.last_out_of_reach)
    }

    /// Whether validation has lasted long enough to ask how each name is doing.
    pub fn is_slow(&self) -> bool {
        self.polls > 6
    }

    /// Whether the CA may still validate this challenge. True until the order has been read.
    pub fn is_open(&self, challenge: &Challenge) -> bool {
        let is_pending = self.view.as_ref().is_none_or(|view| view.status == OrderStatus::Pending);
        is_pending && self.status_of(challenge) != Some(AuthorizationStatus::Valid)
    }

    /// Whether someone else has had the CA validate one of the order's HTTP-01 challenges.
    pub fn was_validated_by_another(&self, order: &Order) -> bool {
        let mut not_ours =
            order.challenges.iter().filter(|challenge| !challenge.accepted && challenge.http().is_some());
        not_ours.any(|it| self.is_validated(it) || self.status_of(it) == Some(AuthorizationStatus::Validating))
    }

    pub fn is_validated(&self, challenge: &Challenge) -> bool {
        let past_validation = |view: &OrderView| !matches!(view.status, OrderStatus::Pending | OrderStatus::Invalid);
        self.view.as_ref().is_some_and(past_validation) || self.status_of(challenge) == Some(AuthorizationStatus::Valid)
    }

    pub fn status_of(&self, challenge: &Challenge) -> Option<AuthorizationStatus> {
        self.authorization_of(challenge).map(|authorization| authorization.status)
    }

    /// What has gone wrong so far with a challenge that the CA was asked to validate.
    pub fn error_of(&self, challenge: &Challenge) -> Option<&CaError> {
        let is_open = |given: &&Authorization| challenge.accepted && given.status != AuthorizationStatus::Valid;
        self.authorization_of(challenge).filter(is_open)?.error.as_ref()
    }

    fn authorization_of(&self, challenge: &Challenge) -> Option<&Authorization> {
        self.view.as_ref()?.authorizations.as_ref()?.iter().find(|given| given.url == challenge.authorization)
    }
}
