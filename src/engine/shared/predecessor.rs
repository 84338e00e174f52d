//! Whether an openshift-acme is still running elsewhere. Its exposers are left alone while it is.

use std::collections::BTreeSet;

use crate::engine::cache::Cache;
use crate::model::{Change, ExposerManager, Object, ObjectKey, Role, Time};

#[derive(Default)]
pub struct Predecessor {
    /// Its exposers that were made after our start, while we could not see the locks of all namespaces.
    new_exposers: BTreeSet<ObjectKey>,
}

impl Predecessor {
    /// For a change that the cache has not taken in yet.
    pub fn note_change(&mut self, cache: &Cache, change: &Change) {
        match &change.object {
            None => _ = self.new_exposers.remove(&change.key),
            Some(Object::Exposer(exposer)) if exposer.manager == ExposerManager::Predecessor => {
                if cache.exposer(&change.key).is_none() && !cache.store.watches_whole_cluster(Role::PredecessorLock) {
                    self.new_exposers.insert(change.key.clone());
                }
            }
            Some(_) => {}
        }
    }

    pub fn has_new_exposers(&self) -> bool {
        !self.new_exposers.is_empty()
    }

    /// Whether this exposer of openshift-acme's may still be in use.
    pub fn may_use(&self, cache: &Cache, exposer: &ObjectKey, now: Time) -> bool {
        self.new_exposers.contains(exposer) || cache.predecessor_leads_until(None).is_some_and(|until| now < until)
    }
}
