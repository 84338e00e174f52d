//! Each issuer's account, and whether its CA is answering.

use std::collections::{BTreeMap, BTreeSet};

use super::queue::Work;
use super::step::Pause;
use crate::model::{Account, CaRequest, Duration, Failure, Issuer, ObjectKey, Outcome, Problem, Time, doubling, hours, millis, minutes, seconds, AcmeError};

/// One failure may be the request's own; this many in a row are the CA's.
const FAILURES_FOR_OUTAGE: u32 = 3;
/// Longer than a request can take.
const TRIAL: Duration = seconds(40);

#[derive(Default)]
pub struct IssuerState {
    revision: String,
    /// With the time at which it was read.
    pub account: Option<(Account, Time)>,
    /// The CA no longer knows the account that the Secret names.
    pub forgotten: bool,
    /// Why there is no account.
    pub trouble: Option<Pause>,
    /// Work that needs the account.
    pub waiting: BTreeSet<Work>,
    failures: u32,
    outage: Option<Outage>,
}

/// During an outage one request at a time is let through, at growing intervals.
struct Outage {
    problem: Problem,
    until: Time,
    trials: u32,
    on_trial: bool,
    /// Whether the CA itself asked for this pause.
    asked_for: bool,
    last_to_fail: Work,
    held_back: BTreeSet<Work>,
}

#[derive(Default)]
pub struct Accounts(BTreeMap<ObjectKey, IssuerState>);

impl Accounts {
    /// A changed issuer starts afresh.
    pub fn state(&mut self, issuer: &Issuer) -> &mut IssuerState {
        let state = self.0.entry(issuer.key.clone()).or_default();
        if state.revision != issuer.revision {
            *state = IssuerState { revision: issuer.revision.clone(), ..IssuerState::default() };
        }
        state
    }

    pub fn get(&self, issuer: &ObjectKey) -> Option<&IssuerState> {
        self.0.get(issuer)
    }

    /// The account of this revision of the issuer, if it is open.
    pub fn id_at(&self, issuer: &Issuer) -> Option<String> {
        let state = self.0.get(&issuer.key).filter(|state| state.revision == issuer.revision)?;
        state.account.as_ref().map(|(account, _)| account.id.clone())
    }

    pub fn remove(&mut self, issuer: &ObjectKey) {
        self.0.remove(issuer);
    }

    /// The outage, and when this work may try.
    pub fn outage_for(&mut self, issuer: &Issuer, work: &Work) -> Option<(Problem, Time)> {
        let outage = self.state(issuer).outage.as_mut()?;
        outage.held_back.insert(work.clone());
        // Others go first, lest one request that always fails keep the outage up for all.
        let handicap = millis(if outage.last_to_fail == *work { 50 } else { 0 });
        Some((outage.problem.clone(), outage.until + handicap))
    }

    pub fn note_request(&mut self, issuer: &Issuer, now: Time) {
        if let Some(outage) = &mut self.state(issuer).outage {
            (outage.until, outage.on_trial) = (now + TRIAL, true);
        }
    }

    /// Returns the work that should look again.
    pub fn note_outcome(
        &mut self,
        issuer: &Issuer,
        request: &CaRequest,
        work: &Work,
        outcome: &Outcome,
        now: Time,
    ) -> Vec<Work> {
        let Some(state) = self.0.get_mut(&issuer.key).filter(|state| state.revision == issuer.revision) else {
            return Vec::new();
        };
        if outcome.as_ref().is_err_and(|failure| failure.is_ca_error(&AcmeError::AccountDoesNotExist)) {
            (state.account, state.forgotten) = (None, true);
        }
        let mut woken = vec![Work::Issuer(issuer.key.clone())];
        let Err(Failure::Unavailable { problem, retry_after }) = outcome else {
            // An account that is already open is read from its Secret, with no word to the CA.
            let reopening = matches!(request, CaRequest::OpenAccount { .. }) && state.account.is_some();
            let answered = matches!(outcome, Ok(_) | Err(Failure::Ca { .. })) && !reopening;
            if answered {
                state.failures = 0;
            }
            if let Some(outage) =
                state.outage.as_mut().filter(|outage| outage.on_trial || (answered && !outage.asked_for))
            {
                (outage.until, outage.on_trial) = (now, false);
                woken.extend(std::mem::take(&mut outage.held_back));
                state.outage.take_if(|_| answered);
            }
            return woken;
        };
        state.failures += 1;
        if state.failures >= FAILURES_FOR_OUTAGE || retry_after.is_some() {
            let before = state.outage.take();
            let trials = before.as_ref().map_or(0, |outage| outage.trials + u32::from(outage.on_trial));
            let asked = retry_after.unwrap_or_default().min(hours(24));
            let mut until = now + doubling(seconds(1), trials, minutes(1)).max(asked);
            if let Some(before) = before {
                until = if before.on_trial { until } else { until.max(before.until) };
                woken.extend(before.held_back);
            }
            let (problem, last_to_fail) = (problem.clone(), work.clone());
            state.outage = Some(Outage {
                problem,
                until,
                trials,
                on_trial: false,
                asked_for: retry_after.is_some(),
                last_to_fail,
                held_back: BTreeSet::new(),
            });
        }
        woken
    }
}

impl IssuerState {
    /// The outage, and when it counts as over if nobody has tried since.
    pub fn outage(&self, now: Time) -> Option<(&Problem, Time)> {
        let outage = self.outage.as_ref()?;
        Some((&outage.problem, outage.until + minutes(2))).filter(|(_, stale_at)| now < *stale_at)
    }
}
