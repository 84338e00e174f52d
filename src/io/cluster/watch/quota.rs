//! A limit on the share of a watch's time that one namespace gets. A tenant can make objects that take much longer to
//! read than to create, and all namespaces' events come in one stream.
//!
//! Past the limit only the object's name and version are kept, and it is fetched again when the namespace has room.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::api::Metadata;
use crate::model::{Duration, millis, seconds};

/// Reading is free up to this time, since the API server needs longer for the write.
const ORDINARY: Duration = millis(2);
/// Each slow read is charged this many times over, so a namespace gets a quarter of the time.
const FACTOR: u32 = 4;
/// What a namespace may be charged at once.
const QUOTA: Duration = seconds(1);

#[derive(Default)]
pub struct ReadQuota {
    namespaces: BTreeMap<String, Usage>,
}

struct Usage {
    /// When the passing of time will have made up for its charges.
    clear_at: Instant,
    /// By name, the version that the watch has last shown.
    postponed: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq)]
pub struct Postponed {
    pub namespace: String,
    pub name: String,
    pub version: String,
}

impl ReadQuota {
    /// Returns whether the object must wait, since its namespace has no room.
    pub fn postpone(&mut self, object: &Metadata, now: Instant) -> bool {
        let usage = self.namespaces.get_mut(&object.namespace).filter(|usage| now + QUOTA < usage.clear_at);
        usage.map(|usage| usage.postponed.insert(object.name.clone(), object.resource_version.clone())).is_some()
    }

    /// Whether any of the namespace's objects waits.
    pub fn is_behind(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|usage| !usage.postponed.is_empty())
    }

    /// For an object that no longer waits.
    pub fn forget(&mut self, namespace: &str, name: &str) {
        self.namespaces.get_mut(namespace).and_then(|usage| usage.postponed.remove(name));
    }

    pub fn charge(&mut self, namespace: &str, took: Duration, now: Instant) {
        if took > ORDINARY {
            self.namespaces.retain(|_, usage| now < usage.clear_at || !usage.postponed.is_empty());
            let unused = Usage { clear_at: now, postponed: BTreeMap::new() };
            let usage = self.namespaces.entry(namespace.to_owned()).or_insert(unused);
            usage.clear_at = usage.clear_at.max(now) + took * FACTOR;
        }
    }

    /// The postponed object whose namespace has room first, and when that is.
    pub fn next(&self, now: Instant) -> Option<(Instant, Postponed)> {
        let firsts = self.namespaces.iter().filter_map(|(namespace, usage)| {
            usage.postponed.first_key_value().map(|(name, version)| (usage.clear_at, namespace, name, version))
        });
        let (clear_at, namespace, name, version) = firsts.min()?;
        let object = Postponed { namespace: namespace.clone(), name: name.clone(), version: version.clone() };
        Some((now + clear_at.saturating_duration_since(now + QUOTA), object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(namespace: &str, name: &str, version: &str) -> Metadata {
        Metadata {
            namespace: namespace.into(),
            name: name.into(),
            resource_version: version.into(),
            ..Metadata::default()
        }
    }

    #[test]
    fn only_a_namespace_with_many_slow_reads_must_wait() {
        for (case, reads, each, later, waits) in [
            ("any number of ordinary reads", 100_000, ORDINARY, Duration::ZERO, false),
            ("slow reads that just fill the quota", 10, millis(25), Duration::ZERO, false),
            ("one more", 11, millis(25), Duration::ZERO, true),
            ("one more, until time has made up for it", 11, millis(25), millis(99), true),
            ("one more, once time has made up for it", 11, millis(25), millis(100), false),
        ] {
            let (mut quota, now) = (ReadQuota::default(), Instant::now());
            (0..reads).for_each(|_| quota.charge("crowd", each, now));

            assert_eq!(quota.postpone(&object("crowd", "a", "1"), now + later), waits, "{case}");
            assert!(!quota.postpone(&object("shop", "a", "2"), now + later), "{case}");
            assert_eq!(quota.next(now).map(|(due, _)| due), waits.then_some(now + millis(100)), "{case}");
        }
    }

    #[test]
    fn an_object_waits_once_in_its_latest_version_however_long_that_takes() {
        let (mut quota, now) = (ReadQuota::default(), Instant::now());
        quota.charge("crowd", seconds(1), now);
        for (name, version) in [("a", "1"), ("b", "2"), ("b", "3")] {
            assert!(quota.postpone(&object("crowd", name, version), now));
        }
        quota.forget("crowd", "a");
        let later = now + seconds(3600);
        quota.charge("shop", seconds(1), later);

        let waiting = Postponed { namespace: "crowd".into(), name: "b".into(), version: "3".into() };
        assert_eq!(quota.next(later), Some((later, waiting)));
        assert!(quota.is_behind("crowd") && !quota.is_behind("shop"));
        quota.forget("crowd", "b");
        assert_eq!((quota.next(later), quota.is_behind("crowd")), (None, false));
    }
}
