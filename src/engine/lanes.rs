//! One work's effects: which are in flight, which have ended, and which must wait after failing.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Duration, Effect, Failure, Outcome, Problem, Time, doubling, hours, millis, minutes, seconds};

/// A lane carries one effect at a time and backs off by itself. The text is the name concerned.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// The work's own object.
    Write,
    /// A write to a target that changes its `spec.tls`.
    Deliver,
    Namespace,
    Install,
    Account,
    Place,
    Deactivate,
    Poll,
    Finalize,
    Download,
    Revoke,
    Window,
    Pod,
    Event,
    Grant,
    ReadSecret(String),
    WriteSecret(String),
    Locate(String),
    Publish(String),
    Probe(String),
    Accept(String),
    Withdraw(String),
}

pub struct Finished {
    pub effect: Effect,
    pub outcome: Outcome,
    pub took: Duration,
}

pub struct Setback {
    failures: u32,
    pub until: Time,
    /// None while it is too early to trouble anyone.
    pub problem: Option<Problem>,
}

#[derive(Default)]
pub struct Lanes {
    busy: BTreeSet<Lane>,
    setbacks: BTreeMap<Lane, Setback>,
    finished: Vec<Finished>,
}

impl Lanes {
    pub fn is_empty(&self) -> bool {
        self.busy.is_empty() && self.setbacks.is_empty()
    }

    pub fn is_busy(&self, lane: &Lane) -> bool {
        self.busy.contains(lane)
    }

    pub fn any_busy(&self, among: impl Fn(&Lane) -> bool) -> bool {
        self.busy.iter().any(among)
    }

    pub fn setback(&self, lane: &Lane) -> Option<&Setback> {
        self.setbacks.get(lane)
    }

    pub fn begin(&mut self, lane: Lane) {
        self.busy.insert(lane);
    }

    pub fn take_finished(&mut self) -> Vec<Finished> {
        std::mem::take(&mut self.finished)
    }

    pub fn finish(&mut self, lane: Lane, finished: Finished, now: Time) {
        self.busy.remove(&lane);
        let before = self.setbacks.remove(&lane).map_or(0, |setback| setback.failures);
        if let Err(failure) = &finished.outcome {
            let passing = matches!(failure, Failure::Stale(_) | Failure::Unavailable { .. });
            let problem = failure.problem().filter(|_| !passing || before >= 1);
            let until = now + pause_after(&finished.effect, failure, before);
            self.setbacks.insert(lane, Setback { failures: before + 1, until, problem });
        }
        self.finished.push(finished);
    }

    /// For when the cause of every setback may have been mended.
    pub fn clear_setbacks(&mut self) {
        self.setbacks.clear();
    }

    pub fn clear_setbacks_at_ca(&mut self) {
        use Lane::{Accept, Deactivate, Download, Finalize, Place, Poll};
        self.setbacks.retain(|lane, _| !matches!(lane, Place | Deactivate | Poll | Accept(_) | Finalize | Download));
    }

    pub fn forget_old_setbacks(&mut self, now: Time) {
        self.setbacks.retain(|lane, setback| self.busy.contains(lane) || now < setback.until + minutes(2));
    }
}

fn pause_after(effect: &Effect, failure: &Failure, failures_before: u32) -> Duration {
    let outside = !matches!(effect, Effect::Cluster(_));
    let asked = failure.retry_after().unwrap_or_default().min(hours(24));
    // Quick at first, for a user who is watching; then slow enough to be left for days.
    let patient = |quick: Duration, slow: Duration| {
        let early = doubling(seconds(1), failures_before, quick);
        early.max(doubling(seconds(1), failures_before.saturating_sub(20), slow))
    };
    match failure {
        Failure::Stale(_) if failures_before == 0 => Duration::ZERO,
        Failure::Stale(_) => doubling(millis(10), failures_before, seconds(5)),
        Failure::Unavailable { .. } if outside => doubling(seconds(1), failures_before, minutes(1)).max(asked),
        Failure::Unavailable { .. } => doubling(millis(250), failures_before, seconds(10)).max(asked),
        Failure::Refused(_) if outside => patient(seconds(10), minutes(2)),
        Failure::Refused(_) => patient(seconds(5), minutes(1)),
        Failure::Ca { .. } => doubling(seconds(1), failures_before, minutes(5)).max(asked),
    }
}
