//! Each target's served check: when it is due, and what it has found.
//!
//! Nearly every target has one, so they are kept apart from the larger reconcile state.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::policy::served::{self, FIRST_CHECK_AFTER, MATCHES_BELIEVED};
use crate::model::{Delivery, Duration, NotServed, ObjectKey, Target, Time, millis, seconds};

#[derive(Default)]
pub struct ServedChecks {
    checks: HashMap<ObjectKey, Check>,
    /// The targets whose checks have lately seen the wrong certificate.
    mismatches: HashMap<ObjectKey, Mismatch>,
}

struct Check {
    /// A hash of the certificates and sites that are checked.
    revision: u64,
    /// When `revision` last changed, if this process saw that.
    changed: Time,
    /// When the last check began.
    last: Time,
    next: Time,
    /// For each site, whether it has presented the right certificate.
    confirmed: Box<[bool]>,
}

#[derive(Default)]
struct Mismatch {
    since: Time,
    /// When the last check that saw it began.
    last_seen: Option<Time>,
    times: u32,
    /// Checks in a row that have shown no mismatch.
    matches: u32,
    believed: Option<Arc<NotServed>>,
}

impl ServedChecks {
    /// Schedules a check if `revision` is new, and returns the time of the next one.
    /// `first` is the time to use for a target that has not changed since before our start.
    pub fn schedule(&mut self, target: &Target, revision: u64, first: Option<Time>, now: Time) -> Time {
        let known = self.checks.get(&target.key);
        if let Some(check) = known.filter(|check| check.revision == revision) {
            return check.next;
        }
        // Keep a `NotServed` result until repeated matches clear it, but restart the time allowed for a reload.
        let believed = self.not_served(target);
        let first = first.filter(|_| known.is_none() && believed.is_none());
        let (changed, next) = first.map_or((now, now + FIRST_CHECK_AFTER), |time| (Time::default(), time));
        self.checks.insert(
            target.key.clone(),
            Check { revision, changed, last: Time::default(), next, confirmed: Box::default() },
        );
        self.mismatches.remove(&target.key);
        if believed.is_some() {
            self.mismatches.insert(target.key.clone(), Mismatch { since: next, believed, ..Mismatch::default() });
        }
        next
    }

    /// The target's `NotServed` result, if any. Until its first check is scheduled, this comes from its status.
    pub fn not_served(&self, target: &Target) -> Option<Arc<NotServed>> {
        if !self.checks.contains_key(&target.key) {
            return target.status.not_served.clone();
        }
        self.mismatches.get(&target.key)?.believed.clone()
    }

    /// Whether clients may still get an earlier certificate than the one that the target has had since `time`.
    pub fn may_serve_earlier(&self, target: &Target, time: Time) -> bool {
        let is_unchecked = self.checks.get(&target.key).is_some_and(|check| check.last < time);
        is_unchecked || self.is_suspect(&target.key) || self.not_served(target).is_some()
    }

    pub fn is_suspect(&self, target: &ObjectKey) -> bool {
        self.mismatches.contains_key(target)
    }

    /// Whether each of the target's sites has presented the right certificate. Empty before the first check.
    pub fn confirmed(&self, target: &ObjectKey) -> &[bool] {
        self.checks.get(target).map_or(&[], |check| &check.confirmed)
    }

    /// Whether one more mismatch, in a check that began `at` that time, would be believed.
    pub fn would_believe(&self, target: &ObjectKey, delivery: Delivery, at: Time) -> bool {
        self.mismatches.get(target).is_some_and(|it| served::is_believed(it.times + 1, at.since(it.since), delivery))
    }

    /// Counts a mismatch. If `result` is given, it replaces the result that is reported.
    pub fn note_mismatch(&mut self, target: &ObjectKey, result: Option<NotServed>, at: Time) {
        let mismatch =
            self.mismatches.entry(target.clone()).or_insert_with(|| Mismatch { since: at, ..Mismatch::default() });
        (mismatch.times, mismatch.matches, mismatch.last_seen) = (mismatch.times + 1, 0, Some(at));
        mismatch.believed = result.map(Arc::new).or(mismatch.believed.take());
    }

    /// Whether the mismatch has not been seen for so long that an endpoint which cannot be reached no longer upholds it.
    pub fn has_lapsed(&self, target: &ObjectKey, at: Time) -> bool {
        self.mismatches.get(target).is_some_and(|it| at >= it.last_seen.unwrap_or(it.since) + served::LAPSES_AFTER)
    }

    pub fn note_match(&mut self, target: &ObjectKey) {
        if let Some(mismatch) = self.mismatches.get_mut(target) {
            mismatch.matches += 1;
            if mismatch.matches >= MATCHES_BELIEVED {
                self.mismatches.remove(target);
            }
        }
    }

    /// Ends the check that began `at` that time, and schedules the next.
    pub fn finish(&mut self, target: &ObjectKey, confirmed: Vec<bool>, interval: Duration, at: Time) {
        let Some(check) = self.checks.get_mut(target) else { return };
        // A site that cannot be reached keeps its last result.
        let was_confirmed = |site: usize| check.confirmed.get(site) == Some(&true);
        check.confirmed = confirmed.iter().enumerate().map(|(site, is_now)| *is_now || was_confirmed(site)).collect();
        let pause = match self.mismatches.get(target) {
            Some(mismatch) if mismatch.matches > 0 => served::recheck_after(Duration::ZERO),
            Some(Mismatch { since, believed: None, .. }) => served::recheck_after(at.since(*since)),
            // Slow down as more targets mismatch, so that one broken router does not cause thousands of
            // checks a minute.
            Some(Mismatch { since, .. }) => {
                served::recheck_after(at.since(*since)).max(millis(100 * self.mismatches.len() as u64))
            }
            // No site is confirmed yet, so check again soon: a new Route or its pod may not be reachable at first.
            None if !check.confirmed.contains(&true) => at.since(check.changed).max(seconds(8)),
            None => interval,
        };
        (check.last, check.next) = (at, at + pause.min(interval));
    }

    pub fn forget(&mut self, target: &ObjectKey) {
        self.checks.remove(target);
        self.mismatches.remove(target);
    }
}
