//! Which installation serves a target when several see it. The target's status says so, but an order often finishes
//! before any status is written. Until then, the installation whose exposer appeared later yields: both see exposers
//! appear in the same order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::model::{CertificateKey, Change, Duration, ExposerManager, Object, ObjectKey, Target, Time, seconds};

/// How long we yield. By then the other installation has long since written a status.
const YIELD_FOR: Duration = seconds(15);

#[derive(Default)]
pub struct OtherInstallations {
    /// Targets whose status names another installation that has stopped serving them.
    taken_over: BTreeSet<ObjectKey>,
    /// Certificates for which another installation made the first exposer, and until when they are left to it.
    yielded: BTreeMap<CertificateKey, Time>,
}

impl OtherInstallations {
    pub fn is_ours(&self, cache: &Cache, target: &Target) -> bool {
        let unclaimed = target.status.install.as_ref().is_none_or(|install| *install == cache.config.install);
        cache.manages(target) && (unclaimed || self.has_taken_over(&target.key))
    }

    /// The targets among `keys` that this installation serves.
    pub fn ours<'a>(&self, cache: &'a Cache, keys: &'a [ObjectKey]) -> impl Iterator<Item = &'a Arc<Target>> {
        keys.iter().filter_map(|key| cache.target(key)).filter(move |target| self.is_ours(cache, target))
    }

    pub fn has_taken_over(&self, target: &ObjectKey) -> bool {
        self.taken_over.contains(target)
    }

    pub fn take_over(&mut self, target: &ObjectKey) {
        self.taken_over.insert(target.clone());
    }

    pub fn forget(&mut self, target: &ObjectKey) {
        self.taken_over.remove(target);
    }

    pub fn yielded_until(&self, certificate: &CertificateKey) -> Option<Time> {
        self.yielded.get(certificate).copied()
    }

    /// Notes a new exposer of another installation, and returns the certificates that must yield to it.
    /// Call this before the cache takes the change.
    pub fn note_change(&mut self, cache: &Cache, change: &Change, now: Time) -> Vec<CertificateKey> {
        let Some(Object::Exposer(theirs)) = &change.object else { return Vec::new() };
        if theirs.manager != ExposerManager::OtherInstall || cache.exposer(&change.key).is_some() {
            return Vec::new();
        }
        let namespace = &change.key.namespace;
        let came_first = |key: &CertificateKey| {
            cache.exposers(Some(namespace)).any(|(_, own)| {
                own.manager == ExposerManager::ThisInstall
                    && key.names.contains(&own.host)
                    && own.preconditions.version < change.version
            })
        };
        let on_the_host = cache.index.with_name(&theirs.host).filter(|key| key.namespace == *namespace);
        let later: Vec<_> = on_the_host.filter(|key| !came_first(key)).cloned().collect();
        self.yielded.retain(|_, until| now < *until);
        self.yielded.extend(later.iter().map(|key| (key.clone(), now + YIELD_FOR)));
        later
    }
}
