//! A limit on the share of the engine's time that one namespace gets. All namespaces share one thread, and a
//! reconcile takes longer the more names it has and the more objects share them, which is for the tenant to choose.
//!
//! The engine reads no clock. So each reconcile is charged an estimate, which is meant to err on the high side, or
//! else by the objects that it has looked up, if that comes to more.

use std::collections::HashMap;

use arcstr::ArcStr;

use crate::engine::cache::Cache;
use crate::engine::key::ReconcileKey;
use crate::model::{CertificateKey, Duration, Time, millis};

/// What a namespace may be charged at once, which is enough for thousands of ordinary reconciles. Past that, it
/// waits until as much time has gone by as it was charged.
const QUOTA: Duration = millis(20);
/// For each object that is read from the cache.
const FOR_AN_OBJECT: Duration = Duration::from_micros(1);
const FOR_A_RELINKED_WANT: Duration = Duration::from_micros(10);
const FOR_A_LOOKUP: Duration = Duration::from_nanos(400);
/// Each further name of a certificate has a solver, an exposer and a self check to look after.
const FOR_A_NAME: Duration = Duration::from_micros(100);
/// Each further name of a target has a line in its report.
const FOR_A_REPORTED_NAME: Duration = Duration::from_micros(10);

#[derive(Default)]
pub struct FairnessQuota {
    /// By namespace, the charges that the passing of time has not made up for.
    used: HashMap<ArcStr, Duration>,
    refilled: Time,
}

impl FairnessQuota {
    pub fn refill(&mut self, now: Time) {
        let passed = now.since(std::mem::replace(&mut self.refilled, now));
        self.used.retain(|_, used| {
            *used = used.saturating_sub(passed);
            !used.is_zero()
        });
    }

    pub fn has_room(&self, namespace: &str) -> bool {
        self.used.get(namespace).is_none_or(|used| *used < QUOTA)
    }

    /// When the first namespace that has used up its quota has room again.
    pub fn next_room(&self) -> Option<Time> {
        let least_excess = self.used.values().filter_map(|used| used.checked_sub(QUOTA)).min()?;
        Some(self.refilled + least_excess + millis(1))
    }

    /// Relinking looks up an object for each want that it moves.
    pub fn charge_relinking(&mut self, namespace: ArcStr, lookups: usize) {
        *self.used.entry(namespace).or_default() += cost(FOR_A_RELINKED_WANT, lookups);
    }

    /// For a reconcile that has just looked up so many objects.
    pub fn charge(&mut self, cache: &Cache, key: &ReconcileKey, lookups: usize) {
        let (namespace, index) = (key.namespace(), &cache.index);
        let of_certificate = |key: &CertificateKey, for_a_name| {
            cost(FOR_AN_OBJECT, index.count_related(key)) + cost(for_a_name, key.names.len().saturating_sub(1))
        };
        let estimate = match key {
            ReconcileKey::Certificate(key) if !index.knows(key) => FOR_AN_OBJECT,
            ReconcileKey::Certificate(key) => {
                of_certificate(key, FOR_A_NAME) + cost(FOR_AN_OBJECT, cache.issuers_for(&namespace).len())
            }
            ReconcileKey::Target(key) => {
                index.wanted_by(key).iter().map(|key| of_certificate(key, FOR_A_REPORTED_NAME)).sum()
            }
            ReconcileKey::Issuer(_) | ReconcileKey::Backend(_) | ReconcileKey::Sweep(_) | ReconcileKey::Router(_) => {
                FOR_AN_OBJECT
            }
        };
        *self.used.entry(namespace).or_default() += estimate.max(cost(FOR_A_LOOKUP, lookups));
    }
}

fn cost(each: Duration, count: usize) -> Duration {
    each * u32::try_from(count).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Config;
    use crate::engine::policy::fixtures::key;

    #[test]
    fn a_reconcile_that_looks_up_far_more_than_its_estimate_is_charged_for_it() {
        let (cache, key) = (Cache::new(Config::new("acme")), ReconcileKey::Certificate(key()));
        for (lookups, has_room) in [(100, true), (15_000, false)] {
            let mut quota = FairnessQuota::default();

            (0..10).for_each(|_| quota.charge(&cache, &key, lookups));

            assert_eq!((quota.has_room("shop"), quota.has_room("blog")), (has_room, true), "{lookups}");
        }
    }
}
