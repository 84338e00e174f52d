//! What the challenge types share: the state of a self check, and whether the CA may be asked.
//!
//! The self check advises. It delays the CA until a deadline, and only `required` lets it fail an order.

use std::collections::BTreeMap;

use crate::engine::runtime::Context;
use crate::engine::wait::Wait;
use crate::model::{Diagnostic, Duration, OfferedChallenge, ProbeResult, Reason, Time, doubling, is_token, seconds};

pub enum CheckVerdict {
    /// The CA may be asked to validate. Holds the self check's failure, if the CA is asked despite one.
    Ready(Option<Diagnostic>),
    Wait(Wait),
    GiveUp(Diagnostic),
}

impl CheckVerdict {
    /// The verdict on a challenge that is not presented yet: wait, or give up if it has a problem at the deadline.
    pub(super) fn give_up_at(ctx: &mut Context<'_>, deadline: Time, wait: Wait) -> Self {
        match wait.problem() {
            Some(problem) if ctx.due_or_requeue(deadline) => Self::GiveUp(problem.clone()),
            _ => Self::Wait(wait),
        }
    }
}

/// The self checks, by the id of the exposure or of the TXT value.
#[derive(Default)]
pub struct Checks(BTreeMap<String, Check>);

impl Checks {
    /// Begins the check if there is none.
    pub fn of(&mut self, key: &str, now: Time) -> &mut Check {
        self.0.entry(key.to_owned()).or_insert_with(|| Check { since: now, ..Check::default() })
    }

    pub(super) fn get_mut(&mut self, key: &str) -> Option<&mut Check> {
        self.0.get_mut(key)
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }
}

/// One challenge's self check.
#[derive(Default)]
pub struct Check {
    /// See [`crate::model::Probe::router_host`].
    pub router_host: Option<arcstr::ArcStr>,
    pub(super) since: Time,
    /// When the exposer was first seen.
    pub(super) created: Option<Time>,
    /// The revision of the plan that this process made the exposer from.
    pub(super) made_from: Option<String>,
    /// How often a policy has refused the exposer.
    pub(super) refusals: u32,
    /// Since when the exposer has been admitted, or the TXT value stored.
    pub(super) published: Option<Time>,
    probes: u32,
    pub(super) next_probe: Time,
    pub(super) passed: bool,
    /// When the last probe ended.
    pub(super) probed_at: Time,
    pub(super) result: Option<ProbeResult>,
    /// The name servers that do not show the TXT value yet.
    pub(super) missing_on: Vec<String>,
    /// The id of the DNS provider's change, if it gave one. The check passes only once the provider calls it done.
    pub(super) change: Option<String>,
    /// Whether the name servers that we can ask show the value.
    pub(super) is_visible: bool,
}

impl Check {
    pub fn awaits_admission(&self) -> bool {
        self.created.is_some() && self.published.is_none()
    }

    pub(super) fn probed(&mut self, passed: bool, first_delay: Duration, now: Time) {
        let longest =
            (now.since(self.published.or(self.created).unwrap_or(now)) / 10).clamp(first_delay * 16, seconds(10));
        self.next_probe = now + doubling(first_delay, self.probes, longest);
        self.probes += 1;
        (self.passed, self.probed_at) = (passed, now);
    }
}

/// The CA's challenge of the type `kind`, if it has a usable token.
pub(super) fn offered<'a>(
    challenge: Option<&'a OfferedChallenge>,
    name: &str,
    kind: &str,
) -> Result<&'a OfferedChallenge, Diagnostic> {
    challenge.filter(|challenge| is_token(&challenge.token)).ok_or_else(|| {
        let cause = format!("The CA offers no usable {kind} challenge for {name}");
        Diagnostic::new(Reason::OrderRejected, cause, "Give the issuer a solver of a kind that this CA offers")
    })
}
