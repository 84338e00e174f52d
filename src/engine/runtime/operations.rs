//! One reconcile key's operations: which are in flight, which have ended, and which must wait after failing.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::policy::backoff::{problem_to_report, retry_delay};
use crate::engine::wait::Wait;
use crate::model::{Diagnostic, Duration, Effect, Outcome, Time, minutes};

/// An operation has one effect in flight at a time, and its own back-off.
/// The string in a variant tells apart operations of one kind, for example by host or Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum Operation {
    /// A write to the object that the reconcile is about.
    Write,
    /// A write to a target that changes its `spec.tls`.
    Deliver,
    ReadNamespace,
    ReadInstall,
    Reread,
    OpenAccount,
    PlaceOrder,
    Deactivate,
    ReadOrder,
    Finalize,
    Download,
    Revoke,
    ReadAri,
    EnsurePod,
    WriteEvent,
    GrantRouter,
    TryWrite,
    VerifyChain,
    ProbeServed,
    FindSibling,
    FindHolder,
    FindHosts,
    /// Copies the pair in the named object to a backup Secret in the same namespace.
    BackUp(String),
    BackUpBesideRecord(String),
    ReadSecret(String),
    WriteSecret(String),
    CheckKeystore(String),
    LocateTxt(String),
    ConfirmTxt(String),
    ReadCaa(String),
    /// Creates an exposer, or adds a TXT value.
    Present(String),
    Probe(String),
    Accept(String),
    RemoveTxt(String),
}

pub struct Finished {
    pub effect: Effect,
    pub outcome: Outcome,
    pub took: Duration,
}

struct RetryBackoff {
    failures: u32,
    until: Time,
    /// None while the failure is not worth reporting.
    problem: Option<Diagnostic>,
}

#[derive(Default)]
pub struct Operations {
    in_flight: BTreeSet<Operation>,
    backoffs: BTreeMap<Operation, RetryBackoff>,
    finished: Vec<Finished>,
}

impl Operations {
    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty() && self.backoffs.is_empty()
    }

    pub fn is_in_flight(&self, operation: &Operation) -> bool {
        self.in_flight.contains(operation)
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Operation> {
        self.in_flight.iter()
    }

    pub fn retry_at(&self, operation: &Operation) -> Option<Time> {
        self.backoffs.get(operation).map(|backoff| backoff.until)
    }

    pub fn failures_in_a_row(&self, operation: &Operation) -> u32 {
        self.backoffs.get(operation).map_or(0, |backoff| backoff.failures)
    }

    /// What to report while waiting for the operation: its problem if it keeps failing.
    pub fn wait_of(&self, operation: &Operation) -> Wait {
        match self.backoffs.get(operation) {
            Some(RetryBackoff { problem: Some(problem), until, .. }) => {
                Wait::Blocked { problem: problem.clone(), next_try: Some(*until) }
            }
            _ => Wait::InProgress,
        }
    }

    pub fn begin(&mut self, operation: Operation) {
        self.in_flight.insert(operation);
    }

    pub fn take_finished(&mut self) -> Vec<Finished> {
        std::mem::take(&mut self.finished)
    }

    /// Ends the operation, and starts its back-off if it failed. Returns its problem if that is new.
    pub fn finish(&mut self, operation: Operation, finished: Finished, now: Time) -> Option<Diagnostic> {
        self.in_flight.remove(&operation);
        let (failures, known) =
            self.backoffs.remove(&operation).map_or((0, None), |before| (before.failures, before.problem));
        let mut news = None;
        if let Err(failure) = &finished.outcome {
            let problem = problem_to_report(failure, failures);
            let until = now + retry_delay(failure, matches!(finished.effect, Effect::Cluster(_)), failures);
            news = problem.clone().filter(|_| problem != known);
            self.backoffs.insert(operation, RetryBackoff { failures: failures + 1, until, problem });
        }
        self.finished.push(finished);
        news
    }

    /// The problem of each operation that keeps failing and is still being retried.
    /// Failed event writes are left out, and only logged.
    pub fn failures(&self, now: Time) -> impl Iterator<Item = &Diagnostic> {
        let tried = self.backoffs.iter().filter(move |(operation, backoff)| {
            **operation != Operation::WriteEvent && (now < backoff.until || self.is_in_flight(operation))
        });
        tried.filter_map(|(_, backoff)| backoff.problem.as_ref())
    }

    /// Ends the operation's back-off. Use it when the next try will differ from the last.
    pub fn clear_backoff(&mut self, operation: &Operation) {
        self.backoffs.remove(operation);
    }

    /// Ends every back-off. Use it when the cause of the failures may have been fixed.
    pub fn clear_backoffs(&mut self) {
        self.backoffs.clear();
    }

    pub fn clear_order_backoffs(&mut self) {
        use Operation::{Accept, Deactivate, Download, Finalize, PlaceOrder, ReadOrder};
        self.backoffs.retain(|operation, _| {
            !matches!(operation, PlaceOrder | Deactivate | ReadOrder | Accept(_) | Finalize | Download)
        });
    }

    pub fn forget_old_backoffs(&mut self, now: Time) {
        self.backoffs
            .retain(|operation, backoff| self.in_flight.contains(operation) || now < backoff.until + minutes(2));
    }
}
