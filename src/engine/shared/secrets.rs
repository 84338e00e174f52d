//! The targets' Secrets that lack our label, and that the watch therefore does not show.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::model::{Certificate, Object, ObjectKey, SecretLookup, Time, TlsSecret, Want};

/// Each as it was last read, and when that was.
#[derive(Default)]
pub struct UnwatchedSecrets(BTreeMap<ObjectKey, (Option<Arc<TlsSecret>>, Time)>);

impl UnwatchedSecrets {
    /// From the watch if it shows the Secret, and otherwise from the last read.
    pub fn lookup(&self, cache: &Cache, key: &ObjectKey) -> SecretLookup {
        match (cache.store.get(key), self.0.get(key)) {
            (Some(Object::TlsSecret(secret)), _) | (_, Some((Some(secret), _))) => SecretLookup::Found(secret.clone()),
            (_, Some((None, _))) => SecretLookup::Missing,
            (_, None) => SecretLookup::Unread,
        }
    }

    /// The certificate in the want's Secret, if that is known.
    pub fn certificate_for(&self, cache: &Cache, want: &Want) -> Option<Arc<Certificate>> {
        self.lookup(cache, want.secret.as_ref()?).found()?.certificate.clone()
    }

    pub fn read_at(&self, key: &ObjectKey) -> Option<Time> {
        self.0.get(key).map(|(_, time)| *time)
    }

    pub fn remember(&mut self, key: ObjectKey, secret: Option<Arc<TlsSecret>>, now: Time) {
        self.0.insert(key, (secret, now));
    }

    pub fn forget(&mut self, key: &ObjectKey) {
        self.0.remove(key);
    }

    pub fn forget_unused(&mut self, cache: &Cache) {
        self.0.retain(|secret, _| !cache.index.secret_users(secret).is_empty());
    }
}
