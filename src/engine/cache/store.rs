//! The objects as last seen, from two sources that race: the watches and the replies to our writes.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use crate::model::{Change, Kind, Object, ObjectKey, Preconditions, Source};

struct Entry {
    version: u64,
    /// The number of the latest list that had begun when the object was last seen.
    list: u32,
    object: Object,
}

#[derive(Default)]
struct Watch {
    /// The watch has shown every change up to this version.
    reached: u64,
    /// The number of a list in progress.
    listing: Option<u32>,
}

#[derive(Default)]
pub struct Store {
    entries: BTreeMap<ObjectKey, Entry>,
    watches: BTreeMap<Source, Watch>,
    lists: u32,
}

impl Store {
    pub fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.entries.get(key).map(|entry| &entry.object)
    }

    /// All objects of a kind, or those in one namespace.
    pub fn range(&self, kind: Kind, namespace: Option<&ArcStr>) -> impl Iterator<Item = (&ObjectKey, &Object)> {
        self.entries_of(kind, namespace).map(|(key, entry)| (key, &entry.object))
    }

    fn entries_of(&self, kind: Kind, namespace: Option<&ArcStr>) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        let first = ObjectKey::new(kind, namespace.cloned().unwrap_or_default(), ArcStr::new());
        self.entries
            .range(first..)
            .take_while(move |(key, _)| key.kind == kind && namespace.is_none_or(|only| *only == key.namespace))
    }

    /// Stores the change, and returns the object that it replaces.
    pub fn put(&mut self, change: Change) -> Option<Object> {
        let replaced = match change.object {
            Some(object) => {
                self.entries.insert(change.key, Entry { version: change.version, list: self.lists, object })
            }
            None => self.entries.remove(&change.key),
        };
        replaced.map(|entry| entry.object)
    }

    /// Whether the watch has shown this version, and with it every earlier write to its kind.
    pub fn has_watched(&self, key: &ObjectKey, version: u64) -> bool {
        self.watch(key).is_some_and(|watch| watch.listing.is_none() && version <= watch.reached)
    }

    pub fn watches_whole_cluster(&self, kind: Kind) -> bool {
        self.watches.contains_key(&Source { kind, namespace: None })
    }

    pub fn is_listing(&self, key: &ObjectKey) -> bool {
        self.watch(key).is_some_and(|watch| watch.listing.is_some())
    }

    /// Whether to take a change from a watch: not if our own write has shown us something newer.
    pub fn admit_watched(&mut self, change: &Change) -> bool {
        let source = self.source_of(&change.key);
        let watch = self.watches.entry(source).or_default();
        let reached = watch.reached;

        if watch.listing.is_none() {
            watch.reached = reached.max(change.version);
        }
        let Some(entry) = self.entries.get_mut(&change.key) else {
            return change.object.is_some();
        };
        entry.list = self.lists;
        let reads_the_same = |object: &Object| {
            object.as_target().zip(entry.object.as_target()).is_none_or(|(new, old)| new.asks_the_same_as(old))
        };
        let unchanged = change.version == entry.version && change.object.as_ref().is_some_and(reads_the_same);
        !unchanged && (change.version >= entry.version || entry.version <= reached)
    }

    /// Whether to take the object that a write returned: not if the watch has already shown it, or its deletion.
    pub fn admit_written(&self, change: &Change, planned_from: Option<&Preconditions>) -> bool {
        let held = self.entries.get(&change.key).map(|entry| entry.version);
        if change.object.is_none() {
            return held.is_some_and(|held| {
                held <= change.version.max(planned_from.map_or(0, |preconditions| preconditions.version))
            });
        }
        // At the same version, take the object if it differs: a list checks only the public key, so a
        // read can know more.
        if held == Some(change.version) {
            return self.get(&change.key) != change.object.as_ref();
        }
        change.version > held.unwrap_or_else(|| self.watch(&change.key).map_or(0, |watch| watch.reached))
    }

    pub fn begin_list(&mut self, source: Source) {
        self.lists += 1;
        self.watches.entry(source).or_default().listing = Some(self.lists);
    }

    /// Ends a list, and returns a deletion for each cached object that the list did not contain.
    pub fn end_list(&mut self, source: &Source, version: u64) -> Vec<Change> {
        let watch = self.watches.entry(source.clone()).or_default();
        let Some(number) = watch.listing.take() else {
            return Vec::new();
        };
        watch.reached = version;
        self.removals(source, |entry| entry.list < number && entry.version <= version)
    }

    pub fn all_gone(&self, source: &Source) -> Vec<Change> {
        self.removals(source, |_| true)
    }

    fn removals(&self, source: &Source, is_gone: impl Fn(&Entry) -> bool) -> Vec<Change> {
        let gone = self.entries_of(source.kind, source.namespace.as_ref()).filter(|(_, entry)| is_gone(entry));
        gone.map(|(key, _)| Change { key: key.clone(), version: 0, object: None }).collect()
    }

    fn source_of(&self, key: &ObjectKey) -> Source {
        let own = Source { kind: key.kind, namespace: Some(key.namespace.clone()) };
        if self.watches.contains_key(&own) { own } else { Source { kind: key.kind, namespace: None } }
    }

    fn watch(&self, key: &ObjectKey) -> Option<&Watch> {
        self.watches.get(&self.source_of(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Backend;

    const SOURCE: Source = Source { kind: Kind::Backend, namespace: None };

    fn change(name: &str, version: u64, exists: bool) -> Change {
        let backend = Backend { preconditions: Preconditions { uid: "uid".into(), version }, terminating_since: None };
        let object = exists.then(|| Object::Backend(backend.into()));
        Change { key: ObjectKey::new(Kind::Backend, "shop", name), version, object }
    }

    fn listed(version: u64, objects: &[Change], store: &mut Store) -> Vec<Change> {
        store.begin_list(SOURCE);
        for object in objects {
            if store.admit_watched(object) {
                store.put(object.clone());
            }
        }
        store.end_list(&SOURCE, version)
    }

    #[test]
    fn a_late_watch_does_not_undo_our_write() {
        let mut store = Store::default();
        listed(10, &[change("a", 5, true)], &mut store);
        assert!(store.admit_written(&change("a", 20, true), None));
        store.put(change("a", 20, true));
        assert!(!store.admit_watched(&change("a", 15, true)));
        assert!(store.admit_watched(&change("a", 21, false)));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_the_watch_saw_deleted() {
        let mut store = Store::default();
        listed(10, &[], &mut store);
        store.admit_watched(&change("a", 12, false));
        assert!(!store.admit_written(&change("a", 11, true), None));
    }

    #[test]
    fn a_list_removes_what_vanished_but_not_what_we_made_since() {
        let mut store = Store::default();
        listed(10, &[change("old", 5, true), change("kept", 6, true)], &mut store);
        store.put(change("new", 30, true));
        let gone = listed(20, &[change("kept", 6, true)], &mut store);
        assert_eq!(gone, [change("old", 0, false)]);
    }
}
