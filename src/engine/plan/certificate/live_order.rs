//! The recorded order as this process has seen it, and when to ask about it again.

use std::collections::BTreeSet;

use crate::model::{
    Authorization, AuthorizationStatus, Chain, Challenge, Duration, Order, OrderStatus, OrderView, Time, doubling,
    millis, minutes, seconds,
};

#[derive(Default)]
pub struct LiveOrder {
    pub url: String,
    pub view: Option<OrderView>,
    /// The view may be out of date in a way that matters.
    pub stale: bool,
    /// Whether a finalize has been answered. One that left the order ready is repeated only slowly.
    pub finalized: bool,
    pub refusals: u32,
    pub first_seen: Option<Time>,
    /// The end of the last rate limit that held it back.
    pub limited_until: Time,
    /// When a poll last failed, or could not be sent.
    pub last_out_of_reach: Time,
    /// Whether the watch has shown the record with this order.
    pub echoed: bool,
    /// The challenges that this process has told the CA to validate.
    pub posted: BTreeSet<String>,
    pub next_poll: Time,
    polls: u32,
    pub chain: Option<Box<Chain>>,
}

impl LiveOrder {
    pub fn of(url: &str) -> Self {
        Self { url: url.to_owned(), ..Self::default() }
    }

    pub fn saw(&mut self, mut view: OrderView, took: Duration, now: Time) {
        if view.url != self.url {
            return;
        }
        // step-ca leaves an order pending when its validation has failed.
        let failed = |given: &Authorization| {
            let mut challenges = given.http01.iter().chain(&given.dns01);
            given.status == AuthorizationStatus::Invalid
                && challenges.any(|challenge| self.posted.contains(&challenge.url))
        };
        if view.status == OrderStatus::Pending && view.authorizations.iter().flatten().any(failed) {
            view.status = OrderStatus::Invalid;
        }
        let before = self.view.take();
        if before.as_ref().is_none_or(|before| before.status != view.status) {
            self.polls = 0;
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
        self.polls = 0;
        self.poll_after(None, took, now);
    }

    /// Quickly at first, in step with how fast the CA answers. Some CAs ask for a day and finish in a minute.
    fn poll_after(&mut self, retry_after: Option<Duration>, took: Duration, now: Time) {
        let first = took.clamp(millis(25), millis(500));
        let own = doubling(first, self.polls, seconds(2))
            .max(doubling(seconds(1), self.polls.saturating_sub(15), minutes(1)) - seconds(1));
        self.next_poll = now + retry_after.filter(|asked| *asked <= minutes(1)).map_or(own, |asked| asked.max(own));
        self.polls += 1;
    }

    /// The time from which the deadlines for its proofs run.
    pub fn resumed(&self, order: &Order) -> Time {
        order.started.max(self.limited_until).max(self.last_out_of_reach)
    }

    /// Whether validation has lasted long enough to ask how each name is doing.
    pub fn is_slow(&self) -> bool {
        self.polls > 6
    }

    pub fn is_proved(&self, proof: &Challenge) -> bool {
        let past_validation = |view: &OrderView| !matches!(view.status, OrderStatus::Pending | OrderStatus::Invalid);
        self.view.as_ref().is_some_and(past_validation) || self.status_of(proof) == Some(AuthorizationStatus::Valid)
    }

    pub fn status_of(&self, proof: &Challenge) -> Option<AuthorizationStatus> {
        let authorizations = self.view.as_ref()?.authorizations.as_ref()?;
        authorizations
            .iter()
            .find(|authorization| authorization.url == proof.authorization)
            .map(|authorization| authorization.status)
    }
}
