//! A limit on the share of a watch's time that one namespace gets. A tenant can make objects that take much longer to
//! read than to create, and all namespaces' events come in one stream, as their objects do in one list.
//!
//! Past the limit only the object's name and version are kept, and it is fetched again when the namespace has room.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

use crate::api::Manifest;
use crate::model::{Duration, millis, seconds};

/// Reading is free up to this time, since the API server needs longer for the write.
const ORDINARY: Duration = millis(2);
/// Each slow read, and each fetch, is charged this many times over, so a namespace gets a quarter of the time.
const FACTOR: u32 = 4;
/// What a namespace may be charged at once.
const QUOTA: Duration = seconds(1);

#[derive(Clone, Copy, Debug)]
pub struct ReadingTime {
    /// How long all else had to wait. In a throttled container, that is several times `processor`.
    pub elapsed: Duration,
    processor: Duration,
}

pub fn timed<T>(reading: impl FnOnce() -> T) -> (T, ReadingTime) {
    let (began, used) = (Instant::now(), clock_gettime(ClockId::ThreadCPUTime));
    let result = reading();
    let processor = (clock_gettime(ClockId::ThreadCPUTime) - used).try_into().unwrap_or_default();
    (result, ReadingTime { elapsed: began.elapsed(), processor })
}

#[derive(Default)]
pub struct ReadQuota {
    namespaces: BTreeMap<String, Usage>,
    /// What `namespaces` was before the list that is under way.
    before_list: Option<BTreeMap<String, Usage>>,
}

struct Usage {
    /// When the passing of time will have made up for its charges.
    clear_at: Instant,
    /// By name, the version that the watch has last shown. The one that has waited longest is first.
    postponed: IndexMap<String, u64>,
    /// Those that had changed again when their turn came. Their next event does not wait.
    overtaken: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub struct ObjectVersion {
    pub namespace: String,
    pub name: String,
    pub version: u64,
}

impl ObjectVersion {
    pub fn of(object: &Manifest) -> Self {
        let metadata = &object.metadata;
        Self { namespace: metadata.namespace.clone(), name: metadata.name.clone(), version: object.version() }
    }
}

impl ReadQuota {
    /// Returns whether the object must wait, since its namespace has no room.
    pub fn postpone(&mut self, object: &Manifest, now: Instant) -> bool {
        let usage = self
            .namespaces
            .get_mut(&object.metadata.namespace)
            .filter(|usage| now + QUOTA < usage.clear_at && !usage.overtaken.contains(&object.metadata.name));
        usage.map(|usage| usage.postponed.insert(object.metadata.name.clone(), object.version())).is_some()
    }

    pub fn begin_list(&mut self) {
        let earlier = std::mem::take(&mut self.namespaces);
        self.before_list.get_or_insert(earlier);
    }

    /// What was waiting before the list keeps its place. Were each list read from the top, its end might never be.
    pub fn end_list(&mut self) {
        for (namespace, earlier) in self.before_list.take().unwrap_or_default() {
            let Some(usage) = self.namespaces.get_mut(&namespace) else { continue };
            usage.postponed.sort_by_cached_key(|name, _| {
                (!earlier.overtaken.contains(name), earlier.postponed.get_index_of(name).unwrap_or(usize::MAX))
            });
        }
    }

    /// For a version that the watch has shown. If another is waiting already, the later one counts.
    pub fn read_again(&mut self, ObjectVersion { namespace, name, version }: ObjectVersion, now: Instant) {
        let waiting = self.usage(namespace, now).postponed.entry(name).or_default();
        *waiting = version.max(*waiting);
    }

    /// Whether any of the namespace's objects waits.
    pub fn is_behind(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|usage| !usage.postponed.is_empty())
    }

    /// For an object that no longer waits.
    pub fn forget(&mut self, namespace: &str, name: &str) {
        if let Some(usage) = self.namespaces.get_mut(namespace) {
            usage.postponed.shift_remove(name);
            usage.overtaken.remove(name);
        }
    }

    /// For an object whose fetch has found another version. It keeps its turn, or constant edits would keep it unread.
    pub fn note_overtaken(&mut self, namespace: &str, name: &str) {
        if let Some(usage) = self.namespaces.get_mut(namespace) {
            usage.overtaken.extend(usage.postponed.shift_remove_entry(name).map(|(name, _)| name));
        }
    }

    /// For an object whose fetch has failed. It goes last, so that it holds up none of its namespace's others.
    pub fn note_failed(&mut self, namespace: &str, name: &str) {
        if let Some(usage) = self.namespaces.get_mut(namespace)
            && let Some((name, version)) = usage.postponed.shift_remove_entry(name)
        {
            usage.postponed.insert(name, version);
        }
    }

    pub fn charge_reading(&mut self, namespace: &str, took: Duration, now: Instant) {
        if took > ORDINARY {
            self.charge(namespace, took, now);
        }
    }

    /// A list keeps a throttled container so busy that ordinary objects would seem slow, and thousands be postponed.
    pub fn charge_reading_in_list(&mut self, namespace: &str, took: ReadingTime, now: Instant) {
        if took.processor > ORDINARY {
            self.charge(namespace, took.elapsed, now);
        }
    }

    pub fn charge(&mut self, namespace: &str, took: Duration, now: Instant) {
        self.namespaces.retain(|_, usage| now < usage.clear_at || !usage.postponed.is_empty());
        let usage = self.usage(namespace.to_owned(), now);
        usage.clear_at = usage.clear_at.max(now) + took * FACTOR;
    }

    fn usage(&mut self, namespace: String, now: Instant) -> &mut Usage {
        self.namespaces.entry(namespace).or_insert(Usage {
            clear_at: now,
            postponed: IndexMap::new(),
            overtaken: BTreeSet::new(),
        })
    }

    /// The postponed object whose namespace has room first, and when that is.
    pub fn next(&self, now: Instant) -> Option<(Instant, ObjectVersion)> {
        let firsts = self.namespaces.iter().filter_map(|(namespace, usage)| {
            usage.postponed.first().map(|(name, version)| (usage.clear_at, namespace, name, version))
        });
        let (clear_at, namespace, name, version) = firsts.min()?;
        let object = ObjectVersion { namespace: namespace.clone(), name: name.clone(), version: *version };
        Some((now + clear_at.saturating_duration_since(now + QUOTA), object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(namespace: &str, name: &str, version: &str) -> Manifest {
        let metadata = serde_json::json!({"namespace": namespace, "name": name, "resourceVersion": version});
        Manifest { metadata: serde_json::from_value(metadata).unwrap(), ..Manifest::default() }
    }

    #[test]
    fn in_a_throttled_list_only_slow_objects_are_charged_and_for_all_of_the_wait() {
        let ((), stalled) = timed(|| std::thread::sleep(millis(300)));
        for (took, waits) in [(stalled, false), (ReadingTime { processor: millis(3), ..stalled }, true)] {
            let (mut quota, now) = (ReadQuota::default(), Instant::now());

            quota.charge_reading_in_list("crowd", took, now);

            assert_eq!(quota.postpone(&object("crowd", "a", "1"), now), waits, "{took:?}");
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
            (0..reads).for_each(|_| quota.charge_reading("crowd", each, now));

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
        ["5", "4"]
            .into_iter()
            .for_each(|version| quota.read_again(ObjectVersion::of(&object("crowd", "b", version)), now));
        let later = now + seconds(3600);
        quota.charge("shop", seconds(1), later);

        let waiting = ObjectVersion::of(&object("crowd", "b", "5"));
        assert_eq!(quota.next(later), Some((later, waiting)));
        assert!(quota.is_behind("crowd") && !quota.is_behind("shop"));
        quota.forget("crowd", "b");
        assert_eq!((quota.next(later), quota.is_behind("crowd")), (None, false));
    }

    #[test]
    fn neither_other_objects_nor_its_own_edits_keep_an_object_waiting() {
        let (mut quota, now) = (ReadQuota::default(), Instant::now());
        quota.charge("crowd", seconds(1), now);
        for (name, version) in [("z", "1"), ("a", "2"), ("z", "3")] {
            assert!(quota.postpone(&object("crowd", name, version), now));
        }
        assert_eq!(quota.next(now).unwrap().1, ObjectVersion::of(&object("crowd", "z", "3")));

        quota.note_overtaken("crowd", "z");
        assert_eq!(quota.next(now).unwrap().1.name, "a");
        assert!(!quota.postpone(&object("crowd", "z", "4"), now));
        quota.forget("crowd", "z");
        assert!(quota.postpone(&object("crowd", "z", "5"), now));
    }

    #[test]
    fn an_object_that_cannot_be_fetched_is_tried_again_after_the_others() {
        let (mut quota, now) = (ReadQuota::default(), Instant::now());
        for name in ["a", "b"] {
            quota.read_again(ObjectVersion::of(&object("crowd", name, "1")), now);
        }

        quota.note_failed("crowd", "a");

        assert_eq!(quota.next(now).unwrap().1.name, "b");
        quota.forget("crowd", "b");
        assert_eq!(quota.next(now).unwrap().1, ObjectVersion::of(&object("crowd", "a", "1")));
    }

    #[test]
    fn what_is_still_unread_comes_first_after_another_list() {
        let (mut quota, now) = (ReadQuota::default(), Instant::now());
        let mut read = Vec::new();
        for _ in 0..4 {
            quota.begin_list();
            quota.charge("crowd", seconds(1), now);
            assert!(["a", "b", "c", "d"].iter().all(|name| quota.postpone(&object("crowd", name, "1"), now)));
            quota.end_list();

            read.push(quota.next(now).unwrap().1.name);
            quota.forget("crowd", read.last().unwrap());
        }
        assert_eq!(read, ["a", "b", "c", "d"]);
    }

    #[test]
    fn namespaces_take_turns_at_reading_again_however_quick_a_fetch_is() {
        let (mut quota, now) = (ReadQuota::default(), Instant::now());
        for (namespace, name) in [("crowd", "a"), ("crowd", "b"), ("crowd", "c"), ("shop", "a")] {
            quota.read_again(ObjectVersion::of(&object(namespace, name, "1")), now);
        }

        let mut turns = Vec::new();
        while let Some((_, ObjectVersion { namespace, name, .. })) = quota.next(now) {
            quota.charge(&namespace, millis(1), now);
            quota.forget(&namespace, &name);
            turns.push(namespace);
        }
        assert_eq!(turns, ["crowd", "shop", "crowd", "crowd"]);
    }
}
