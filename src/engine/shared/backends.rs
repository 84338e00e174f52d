//! Which certificates use each backend. A backend is kept while it has a user.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use crate::engine::wait::Wait;
use crate::model::{CertificateKey, ExposerStyle, ObjectKey, Time};

/// The target that a certificate's exposer is made for, and the labels and annotations that it asks for.
#[derive(PartialEq)]
pub struct BackendUser {
    pub created: Time,
    pub target: ObjectKey,
    pub style: ExposerStyle,
}

struct Usage {
    thumbprint: String,
    users: BTreeMap<CertificateKey, BackendUser>,
    /// What the backend is waiting for. None once it is ready.
    wait: Option<Wait>,
}

#[derive(Default)]
pub struct Backends {
    in_use: BTreeMap<ObjectKey, Usage>,
    /// Namespaces in which we may not write EndpointSlices.
    needing_pods: BTreeSet<ArcStr>,
    /// When a self check last passed through each backend.
    /// The entry stays after the last user goes, as the backend does.
    answered: BTreeMap<ObjectKey, Time>,
}

impl Backends {
    /// Returns whether the user or its style is new.
    pub fn add_user(
        &mut self,
        backend: &ObjectKey,
        thumbprint: String,
        key: &CertificateKey,
        user: BackendUser,
    ) -> bool {
        let unready = || Usage { thumbprint, users: BTreeMap::new(), wait: Some(Wait::InProgress) };
        let users = &mut self.in_use.entry(backend.clone()).or_insert_with(unready).users;
        let is_new = users.get(key) != Some(&user);
        users.insert(key.clone(), user);
        is_new
    }

    /// Returns whether that was the backend's last user.
    pub fn remove_user(&mut self, backend: &ObjectKey, user: &CertificateKey) -> bool {
        let Some(usage) = self.in_use.get_mut(backend) else { return false };
        usage.users.remove(user);
        usage.users.is_empty() && self.in_use.remove(backend).is_some()
    }

    /// The thumbprint of the account that the backend answers for. None if the backend has no user.
    pub fn thumbprint(&self, backend: &ObjectKey) -> Option<&str> {
        self.in_use.get(backend).map(|usage| &*usage.thumbprint)
    }

    /// What the backend is waiting for. None once it is ready.
    pub fn wait_of(&self, backend: &ObjectKey) -> Option<Wait> {
        self.in_use.get(backend).map_or(Some(Wait::InProgress), |usage| usage.wait.clone())
    }

    /// Stores what the backend is waiting for. If that is a change, returns its users, to be reconciled.
    pub fn set_wait(&mut self, backend: &ObjectKey, wait: Option<Wait>) -> Vec<CertificateKey> {
        let Some(usage) = self.in_use.get_mut(backend).filter(|usage| usage.wait != wait) else { return Vec::new() };
        usage.wait = wait;
        usage.users.keys().cloned().collect()
    }

    /// The user with the oldest target. The backend takes its labels and annotations.
    pub fn oldest_user(&self, backend: &ObjectKey) -> Option<&BackendUser> {
        self.in_use.get(backend)?.users.values().min_by_key(|user| user.created)
    }

    pub fn note_answer(&mut self, backend: &ObjectKey, now: Time) {
        self.answered.insert(backend.clone(), now);
    }

    pub fn last_answer(&self, backend: &ObjectKey) -> Option<Time> {
        self.answered.get(backend).copied()
    }

    pub fn forget_answer(&mut self, backend: &ObjectKey) {
        self.answered.remove(backend);
    }

    pub fn needs_pod(&self, namespace: &str) -> bool {
        self.needing_pods.contains(namespace)
    }

    pub fn set_needs_pod(&mut self, namespace: &ArcStr, needed: bool) {
        if needed {
            self.needing_pods.insert(namespace.clone());
        } else {
            self.needing_pods.remove(namespace);
        }
    }
}
