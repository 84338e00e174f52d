//! What the watch does not show of targets' Secrets: those that lack our label, and what we have overwritten.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::engine::policy::secrets::{SecretUsage, lost_name};
use crate::model::{
    Certificate, Change, Delivery, Names, Object, ObjectKey, SecretLookup, SecretManager, Time, TlsSecret, Want,
};

#[derive(Default)]
pub struct TargetSecrets {
    /// Each Secret that the watch does not show, as last read (None if missing), and when it was read.
    unwatched: BTreeMap<ObjectKey, (Option<Arc<TlsSecret>>, Time)>,
    /// The fingerprint of the foreign certificate that we overwrote, and the version that our write made.
    overwritten: BTreeMap<ObjectKey, (String, u64)>,
}

impl TargetSecrets {
    /// Looks the Secret up in the cache, and otherwise takes it from the last read.
    pub fn lookup(&self, cache: &Cache, key: &ObjectKey) -> SecretLookup {
        match (cache.store.get(key), self.unwatched.get(key)) {
            (Some(Object::TlsSecret(secret)), _) | (_, Some((Some(secret), _))) => SecretLookup::Found(secret.clone()),
            (_, Some((None, _))) => SecretLookup::Missing,
            (_, None) => SecretLookup::Unread,
        }
    }

    /// The certificate in the want's Secret, if that is known.
    pub fn certificate_for(&self, cache: &Cache, want: &Want) -> Option<Arc<Certificate>> {
        self.lookup(cache, want.secret.as_ref()?).found()?.certificate.clone()
    }

    pub fn note_overwritten(&mut self, write: &Change, fingerprint: String) {
        self.overwritten.insert(write.key.clone(), (fingerprint, write.version));
    }

    /// Forgets an overwritten certificate when we write it back ourselves, so that this does not look like a tool
    /// undoing our write.
    pub fn note_own_write(&mut self, secret: &ObjectKey, fingerprint: &str) {
        if self.overwritten.get(secret).is_some_and(|(overwritten, _)| overwritten == fingerprint) {
            self.forget_overwritten(secret);
        }
    }

    pub fn forget_overwritten(&mut self, secret: &ObjectKey) {
        self.overwritten.remove(secret);
    }

    /// How the Secret is used, for deciding whether a certificate with these names may be written to it.
    pub fn usage(&self, cache: &Cache, key: &ObjectKey, secret: &TlsSecret, names: &Names, now: Time) -> SecretUsage {
        let readers = cache.index.secret_readers(key).filter_map(|reader| cache.target(reader));
        let hosts = readers.flat_map(|reader| {
            reader.relies_on.iter().filter(|(read, _)| read == key).map(|(_, hosts)| (&reader.key, hosts))
        });
        // Routes that share one `externalCertificate` each have a certificate of their own.
        let routes = cache.index.secret_users(key).iter().filter_map(|user| cache.target(user));
        let hosts = hosts.chain(routes.flat_map(|route| {
            let served = route
                .wants
                .iter()
                .filter(|want| want.delivery == Delivery::External && route.tls.external.as_ref() == Some(&key.name));
            served.map(|want| (&route.key, &want.names))
        }));
        // A pair that another record holds does not count as put back: we may have written it for a
        // target's earlier hosts.
        let is_on_record = |held: &Certificate| {
            let mut currents = cache
                .records_near(&key.namespace, held)
                .filter(|record| record.names != *names)
                .flat_map(|record| &record.current);
            currents.any(|current| current.certificate.fingerprint == held.fingerprint)
        };
        let is_back = |(fingerprint, version): &(String, u64)| {
            secret.preconditions.version > *version
                && secret
                    .certificate
                    .as_ref()
                    .is_some_and(|held| held.fingerprint == *fingerprint && !is_on_record(held))
        };
        let mut users = cache.index.secret_users(key).iter().filter_map(|user| cache.target(user));
        let drops_a_name =
            secret.certificate.as_ref().is_some_and(|held| now < held.not_after && !names.cover(&held.names));
        let was_ordered = secret.certificate.as_ref().filter(|_| drops_a_name).is_some_and(|held| {
            let mut records =
                cache.index.secret_users(key).iter().flat_map(|it| cache.records_near(&it.namespace, held));
            records.any(|record| record.has_ordered(&held.serial))
        });
        SecretUsage {
            lost_name: lost_name(secret, was_ordered, names, hosts, now),
            may_lose_name: drops_a_name && secret.manager != SecretManager::Us && cache.is_past_budget(&key.namespace),
            undone: self.overwritten.get(key).is_some_and(is_back),
            // `replace` never crosses namespaces.
            replace: users.any(|user| {
                user.settings.replace
                    && user
                        .wants
                        .iter()
                        .any(|want| want.secret.as_ref() == Some(key) && want.delivery != Delivery::GrantedSecret)
            }),
        }
    }

    pub fn read_at(&self, key: &ObjectKey) -> Option<Time> {
        self.unwatched.get(key).map(|(_, time)| *time)
    }

    pub fn remember(&mut self, key: ObjectKey, secret: Option<Arc<TlsSecret>>, now: Time) {
        self.unwatched.insert(key, (secret, now));
    }

    pub fn forget(&mut self, key: &ObjectKey) {
        self.unwatched.remove(key);
    }

    pub fn forget_unused(&mut self, cache: &Cache) {
        self.unwatched.retain(|secret, _| !cache.index.secret_users(secret).is_empty());
        self.overwritten.retain(|secret, _| !cache.index.secret_users(secret).is_empty());
    }
}
