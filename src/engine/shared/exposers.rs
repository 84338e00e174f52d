//! The exposers that certificates need now. The sweep deletes every other one of ours.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use crate::model::{CertificateKey, ObjectKey};

/// The most preflights at once in a namespace. Each one reloads the routers twice.
const PREFLIGHTS_IN_A_NAMESPACE: usize = 10;

#[derive(Default)]
pub struct ExposersInUse {
    users: BTreeMap<ObjectKey, CertificateKey>,
    /// The certificates whose exposers are for a preflight.
    preflights: BTreeSet<CertificateKey>,
}

impl ExposersInUse {
    pub fn user_of(&self, exposer: &ObjectKey) -> Option<&CertificateKey> {
        self.users.get(exposer)
    }

    pub fn hold(&mut self, exposer: &ObjectKey, user: &CertificateKey) {
        self.users.insert(exposer.clone(), user.clone());
    }

    /// Does nothing if another certificate has taken the exposer over.
    pub fn release(&mut self, exposer: &ObjectKey, user: &CertificateKey) {
        if self.user_of(exposer) == Some(user) {
            self.users.remove(exposer);
        }
    }

    pub fn has_room_for_preflight(&self, namespace: &ArcStr) -> bool {
        let own = self.preflights.range(CertificateKey::first_in(namespace)..);
        own.take_while(|key| key.namespace == *namespace).count() < PREFLIGHTS_IN_A_NAMESPACE
    }

    pub fn begin_preflight(&mut self, certificate: &CertificateKey) {
        self.preflights.insert(certificate.clone());
    }

    pub fn end_preflight(&mut self, certificate: &CertificateKey) {
        self.preflights.remove(certificate);
    }
}
