//! Each issuer's account, and whether its CA is answering.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::key::ReconcileKey;
use crate::engine::wait::Wait;
use crate::model::{
    Account, AcmeError, CaRequest, Diagnostic, Duration, Failure, Issuer, ObjectKey, Outcome, Time, doubling, hours,
    millis, minutes, seconds,
};

/// How many failures in a row count as an outage of the CA. A single failure may be the request's own fault.
const FAILURES_FOR_OUTAGE: u32 = 3;
/// How long other requests wait for a trial request during an outage. This is longer than a request can take.
const TRIAL: Duration = seconds(40);

#[derive(Default)]
struct IssuerState {
    revision: String,
    /// The account, and when it was read from its Secret.
    account: Option<(Account, Time)>,
    /// The CA no longer knows the account that the Secret names.
    forgotten: bool,
    /// Why there is no account.
    failure: Option<Wait>,
    /// The keys that need the account.
    waiting: BTreeSet<ReconcileKey>,
    failures: u32,
    /// The keys that have had a failure that may be their own since the CA last answered.
    own_failures: BTreeSet<ReconcileKey>,
    outage: Option<Outage>,
}

/// During an outage one request at a time is let through, at growing intervals.
struct Outage {
    problem: Diagnostic,
    since: Time,
    until: Time,
    trials: u32,
    on_trial: bool,
    /// Whether the CA itself asked for this pause.
    asked_for: bool,
    last_to_fail: ReconcileKey,
    held_back: BTreeSet<ReconcileKey>,
}

impl Outage {
    /// When the outage counts as over, if no request has been tried since.
    fn stale_at(&self) -> Time {
        self.until + minutes(2)
    }
}

#[derive(Default)]
pub struct Accounts(BTreeMap<ObjectKey, IssuerState>);

impl Accounts {
    /// The issuer's state, which is reset if the issuer has changed.
    fn state(&mut self, issuer: &Issuer) -> &mut IssuerState {
        let state = self.0.entry(issuer.key.clone()).or_default();
        if state.revision != issuer.revision {
            *state = IssuerState { revision: issuer.revision.clone(), ..IssuerState::default() };
        }
        state
    }

    fn current(&self, issuer: &Issuer) -> Option<&IssuerState> {
        self.0.get(&issuer.key).filter(|state| state.revision == issuer.revision)
    }

    /// Forgets what is known of any other revision of the issuer.
    pub fn track(&mut self, issuer: &Issuer) {
        self.state(issuer);
    }

    /// The account of this revision of the issuer, if it is open.
    pub fn get(&self, issuer: &Issuer) -> Option<&Account> {
        self.current(issuer)?.account.as_ref().map(|(account, _)| account)
    }

    /// Like [`Self::get`], but only if the account's Secret has been read since `time`.
    pub fn read_since(&self, issuer: &Issuer, time: Time) -> Option<&Account> {
        self.current(issuer)?.account.as_ref().filter(|(_, read)| time <= *read).map(|(account, _)| account)
    }

    /// Why the account cannot be opened.
    pub fn failure(&self, issuer: &Issuer) -> Option<&Wait> {
        self.current(issuer)?.failure.as_ref()
    }

    pub fn is_forgotten_by_ca(&self, issuer: &Issuer) -> bool {
        self.current(issuer).is_some_and(|state| state.forgotten)
    }

    pub fn has_waiters(&self, issuer: &Issuer) -> bool {
        self.current(issuer).is_some_and(|state| !state.waiting.is_empty())
    }

    /// Notes that the key needs the account. Returns false if it was already waiting.
    pub fn add_waiter(&mut self, issuer: &Issuer, key: &ReconcileKey) -> bool {
        self.state(issuer).waiting.insert(key.clone())
    }

    /// Stores the opened account, and returns the keys that were waiting for it.
    pub fn set_opened(&mut self, issuer: &Issuer, account: Account, now: Time) -> BTreeSet<ReconcileKey> {
        let state = self.state(issuer);
        (state.account, state.forgotten, state.failure) = (Some((account, now)), false, None);
        std::mem::take(&mut state.waiting)
    }

    /// Stores why the account cannot be opened.
    /// If that is a change, returns the waiting keys; those that still need the account add themselves again.
    pub fn set_failure(&mut self, issuer: &Issuer, failure: Option<Wait>) -> BTreeSet<ReconcileKey> {
        let state = self.state(issuer);
        if state.failure == failure {
            return BTreeSet::new();
        }
        state.failure = failure;
        std::mem::take(&mut state.waiting)
    }

    /// The outage, and when it counts as over if nobody has tried since.
    pub fn outage(&self, issuer: &Issuer, now: Time) -> Option<(&Diagnostic, Time)> {
        let outage = self.current(issuer)?.outage.as_ref()?;
        Some((&outage.problem, outage.stale_at())).filter(|(_, stale_at)| now < *stale_at)
    }

    pub fn down_since(&self, issuer: &Issuer, now: Time) -> Option<Time> {
        self.outage(issuer, now).and(self.current(issuer)?.outage.as_ref()).map(|outage| outage.since)
    }

    pub fn remove(&mut self, issuer: &ObjectKey) {
        self.0.remove(issuer);
    }

    /// If the CA is down, returns the problem and when this key may try, and adds the key to those held back.
    pub fn outage_for(&mut self, issuer: &Issuer, key: &ReconcileKey) -> Option<(Diagnostic, Time)> {
        let outage = self.state(issuer).outage.as_mut()?;
        outage.held_back.insert(key.clone());
        // The key that failed last goes after the others, so that one bad request cannot prolong the outage for all.
        let handicap = millis(if outage.last_to_fail == *key { 50 } else { 0 });
        Some((outage.problem.clone(), outage.until + handicap))
    }

    pub fn note_request(&mut self, issuer: &Issuer, now: Time) {
        if let Some(outage) = &mut self.state(issuer).outage {
            (outage.until, outage.on_trial) = (now + TRIAL, true);
        }
    }

    /// Updates the account and the outage from the outcome of a CA request. Returns the keys to reconcile.
    pub fn note_outcome(
        &mut self,
        issuer: &Issuer,
        request: &CaRequest,
        key: &ReconcileKey,
        outcome: &Outcome,
        now: Time,
    ) -> Vec<ReconcileKey> {
        let Some(state) = self.0.get_mut(&issuer.key).filter(|state| state.revision == issuer.revision) else {
            return Vec::new();
        };
        if outcome.as_ref().is_err_and(|failure| failure.is_ca_error(&AcmeError::AccountDoesNotExist)) {
            (state.account, state.forgotten) = (None, true);
        }
        let mut affected = vec![ReconcileKey::Issuer(issuer.key.clone())];
        let is_about_an_order = !matches!(request, CaRequest::OpenAccount { .. } | CaRequest::PlaceOrder { .. });
        let (failure, may_be_own) = match outcome {
            Err(Failure::Unavailable { problem, retry_after }) => {
                (Some((problem, *retry_after)), is_about_an_order && retry_after.is_none())
            }
            // A 500 from finalize does not count: the next read of the order shows whether the CA is down.
            Err(Failure::ServerError(problem)) if !matches!(request, CaRequest::Finalize { .. }) => {
                (Some((problem, None)), true)
            }
            _ => (None, false),
        };
        // One certificate's trouble never marks the issuer as down, so each counts once.
        if may_be_own && !state.own_failures.insert(key.clone()) && state.outage.is_none() {
            return affected;
        }
        let Some((problem, retry_after)) = failure else {
            // Reopening an account only reads its Secret, so success does not show that the CA is up.
            let reopening = matches!(request, CaRequest::OpenAccount { .. }) && state.account.is_some();
            let answered = matches!(outcome, Ok(_) | Err(Failure::Ca { .. })) && !reopening;
            if answered {
                state.failures = 0;
                state.own_failures.clear();
            }
            if let Some(outage) =
                state.outage.as_mut().filter(|outage| outage.on_trial || (answered && !outage.asked_for))
            {
                (outage.until, outage.on_trial) = (now, false);
                affected.extend(std::mem::take(&mut outage.held_back));
                state.outage.take_if(|_| answered);
            }
            return affected;
        };
        state.failures += 1;
        if state.failures >= FAILURES_FOR_OUTAGE || retry_after.is_some() {
            let before = state.outage.take();
            let trials = before.as_ref().map_or(0, |outage| outage.trials + u32::from(outage.on_trial));
            let since = before.as_ref().filter(|before| now < before.stale_at()).map_or(now, |before| before.since);
            let asked = retry_after.unwrap_or_default().min(hours(24));
            let mut until = now + doubling(seconds(1), trials, minutes(1)).max(asked);
            if let Some(before) = before {
                until = if before.on_trial { until } else { until.max(before.until) };
                affected.extend(before.held_back);
            }
            state.outage = Some(Outage {
                problem: problem.clone(),
                since,
                until,
                trials,
                on_trial: false,
                asked_for: retry_after.is_some(),
                last_to_fail: key.clone(),
                held_back: BTreeSet::new(),
            });
        }
        affected
    }
}
