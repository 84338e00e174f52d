//! Whether an openshift-acme is still running elsewhere. Its exposers are left alone while it is.

use std::collections::BTreeSet;

use crate::engine::cache::Cache;
use crate::model::{Change, Exposer, ExposerManager, Kind, Object, ObjectKey, Time, days};

#[derive(Default)]
pub struct Predecessor {
    /// The exposers that openshift-acme has made since our start.
    /// Where we cannot watch every namespace's lock, they show that it is running.
    new_exposers: BTreeSet<ObjectKey>,
}

impl Predecessor {
    /// Tracks openshift-acme's new exposers. Call this before the cache takes the change.
    pub fn note_change(&mut self, cache: &Cache, change: &Change) {
        match &change.object {
            None => _ = self.new_exposers.remove(&change.key),
            Some(Object::Exposer(exposer)) if exposer.manager == ExposerManager::Predecessor => {
                if cache.exposer(&change.key).is_none() && !cache.store.watches_whole_cluster(Kind::PredecessorLock) {
                    self.new_exposers.insert(change.key.clone());
                }
            }
            Some(_) => {}
        }
    }

    pub fn has_new_exposers(&self) -> bool {
        !self.new_exposers.is_empty()
    }

    /// Whether this exposer of openshift-acme's may still be in use. A lock in another namespace may be a tenant's
    /// forgery, so it protects an exposer for a day at most. A real openshift-acme then makes the exposer again.
    pub fn may_use(&self, cache: &Cache, key: &ObjectKey, exposer: &Exposer, now: Time) -> bool {
        let locks_in = (now >= exposer.created + days(1)).then_some(&key.namespace);
        self.new_exposers.contains(key) || cache.predecessor_leads_until(locks_in, now).is_some()
    }
}
