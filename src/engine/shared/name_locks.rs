//! Who may order a name now. Namespaces share an account, and the CA hands one account the same order
//! and authorization again. Without these rules one namespace could use another's validation.
//!
//! A recorded order locks its names. Two leaders could each record one, so a certificate publishes
//! nothing until the watch has shown its own record. By then the watch has shown every earlier lock.

use std::collections::BTreeMap;

use crate::engine::cache::Cache;
use crate::model::{CertificateKey, Change, Dropped, Duration, ExposerManager, Object, Record, Time, minutes};

/// Routers go on serving a deleted exposer until they reload.
const LINGER: Duration = minutes(1);

#[derive(Default)]
pub struct NameLocks {
    /// The account of each order that is not recorded yet.
    unrecorded: BTreeMap<CertificateKey, String>,
    /// When this process saw each recent dropping of an order.
    drops_seen: BTreeMap<CertificateKey, Time>,
    /// Drops that were on record already count as seen at this time.
    started: Time,
}

impl NameLocks {
    pub fn new(now: Time) -> Self {
        Self { started: now, ..Self::default() }
    }

    /// Locks the names for an order that is not recorded yet. With no account, it releases them.
    pub fn set_unrecorded(&mut self, key: &CertificateKey, account: Option<&str>) {
        match account {
            Some(account) => self.unrecorded.insert(key.clone(), account.to_owned()),
            None => self.unrecorded.remove(key),
        };
    }

    pub fn has_unrecorded_order_for(&self, key: &CertificateKey) -> bool {
        self.unrecorded.contains_key(key)
    }

    pub fn has_unrecorded_order(&self, account: &str) -> bool {
        self.unrecorded.values().any(|other| other == account)
    }

    /// One of the certificate's names that another certificate has locked.
    pub fn locked_name<'a>(
        &self,
        cache: &'a Cache,
        key: &'a CertificateKey,
        account: &str,
        now: Time,
    ) -> Option<&'a String> {
        let in_use = |other: &CertificateKey| {
            let unrecorded = self.unrecorded.get(other).is_some_and(|theirs| theirs == account);
            unrecorded || (other.namespace != key.namespace && self.may_still_answer(cache, other, account, now))
        };
        locked_by_record(cache, key, account)
            .or_else(|| sharing_a_name(cache, key).find(|(_, other)| in_use(other)).map(|(name, _)| name))
    }

    /// For a change that the cache has not taken in yet.
    pub fn note_change(&mut self, cache: &Cache, change: &Change, now: Time) {
        let Some(Object::Record(stored)) = &change.object else { return };
        let Some(record) = stored.content.as_ref().ok().filter(|record| record.dropped.is_some()) else { return };
        let key = record.key();
        if cache.record(&key).is_none_or(|before| before.dropped != record.dropped) {
            self.drops_seen.retain(|_, seen| now < *seen + LINGER);
            self.drops_seen.insert(key, now);
        }
    }

    /// Counted from when this process saw the drop too, since the writer's clock may have been behind.
    pub fn lingers_until(&self, key: &CertificateKey, dropped: &Dropped) -> Time {
        dropped.at.max(self.drops_seen.get(key).copied().unwrap_or(self.started)) + LINGER
    }

    /// Whether the challenges of the certificate's dropped order may still be answered.
    fn may_still_answer(&self, cache: &Cache, key: &CertificateKey, account: &str, now: Time) -> bool {
        let Some(record) = cache.record(key) else { return false };
        let Some(dropped) = record.dropped.as_ref().filter(|dropped| dropped.concerns(account, now)) else {
            return false;
        };
        let mut exposers = record.pins.iter().flat_map(|pin| cache.exposers_named(&record.namespace, &pin.exposer));
        now < self.lingers_until(key, dropped) || exposers.any(|exposer| exposer.manager == ExposerManager::ThisInstall)
    }
}

fn sharing_a_name<'a>(
    cache: &'a Cache,
    key: &'a CertificateKey,
) -> impl Iterator<Item = (&'a String, &'a CertificateKey)> {
    let pairs = key.names.iter().flat_map(|name| cache.index.with_name(name).map(move |other| (name, other)));
    pairs.filter(move |(_, other)| *other != key)
}

/// A name on which another record has an order with this account.
pub fn locked_by_record<'a>(cache: &'a Cache, key: &'a CertificateKey, account: &str) -> Option<&'a String> {
    let has_order = |record: &Record| record.order.as_ref().is_some_and(|order| order.account == account);
    sharing_a_name(cache, key).find(|(_, other)| cache.record(other).is_some_and(has_order)).map(|(name, _)| name)
}

/// A name that another namespace has validated and still uses, while this one has not.
pub fn held_elsewhere<'a>(cache: &'a Cache, key: &'a CertificateKey, account: &str) -> Option<&'a String> {
    let holds = |holder: &CertificateKey| {
        let current = cache.record(holder).and_then(|record| record.current.as_ref());
        current.is_some_and(|current| current.account.as_deref() == Some(account))
            && !cache.index.targets_of(holder).is_empty()
    };
    key.names.iter().find(|name| {
        let holders: Vec<_> = cache.index.with_name(name).filter(|holder| holds(holder)).collect();
        !holders.is_empty() && holders.iter().all(|holder| holder.namespace != key.namespace)
    })
}

/// Whether this namespace validated the authorization itself, for this certificate or another.
pub fn is_own_authorization(cache: &Cache, record: &Record, name: &str, authorization: &str) -> bool {
    let siblings = cache.index.with_name(name).filter(|other| other.namespace == record.namespace);
    // A record of an earlier namespace of the same name is no sibling.
    let same_namespace = |other: &&Record| other.namespace_uid.is_some() && other.namespace_uid == record.namespace_uid;
    let mut records = siblings.filter_map(|other| cache.record(other)).filter(same_namespace).chain([record]);
    records.any(|record| record.own_authorizations.contains(authorization))
}
