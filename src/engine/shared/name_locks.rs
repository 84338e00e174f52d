//! Who may order a name now. Namespaces share an account, and the CA hands one account the same order
//! and authorization again. Without these rules one namespace could use another's validation.
//!
//! A recorded order locks its names. Two leaders could each record one, so a certificate publishes
//! nothing until the watch has shown its own record. By then the watch has shown every earlier lock.
//!
//! A dropped order locks its names for one more minute. Its exposer may stay far longer, if a policy or a finalizer
//! holds it. Such an exposer does not lock the name, or a tenant could block any host; other namespaces only have to
//! avoid its token.
//!
//! A tenant could also keep a name locked by placing one order after another. To stop that, a waiting certificate runs
//! a self check. Once it passes, other namespaces must pass one too before they order that name again.

use std::collections::{BTreeMap, VecDeque};

use arcstr::ArcStr;

use crate::engine::cache::{Cache, path_hash};
use crate::model::{CertificateKey, Change, Dropped, Duration, Object, Record, Time, challenge_path, minutes};

/// How long a dropped order or a deleted exposer still counts, since routers serve the exposer until they reload.
const LINGER: Duration = minutes(1);
/// The most exposer deletions remembered for one namespace. This is more than 64 orders of 100 names each can cause.
const REMOVALS_KEPT: usize = 10_000;

/// Why a name may not be ordered now. Each variant holds the name.
pub enum Lock<'a> {
    Order(&'a str),
    /// Another namespace has just dropped its order.
    DroppedOrder(&'a str),
}

/// The exposer deletions that this process has seen lately: for each namespace, the time and
/// [`path_hash`] of each, the oldest first.
#[derive(Default)]
struct Removals(BTreeMap<ArcStr, VecDeque<(Time, u64)>>);

impl Removals {
    fn note(&mut self, namespace: &ArcStr, path: u64, now: Time) {
        self.0.retain(|_, seen| seen.back().is_some_and(|(at, _)| now < *at + LINGER));
        let seen = self.0.entry(namespace.clone()).or_default();
        seen.drain(..seen.partition_point(|(at, _)| *at + LINGER <= now));
        if seen.len() == REMOVALS_KEPT {
            seen.pop_front();
        }
        seen.push_back((now, path));
    }

    fn lingers_outside(&self, namespace: &str, path: u64, now: Time) -> bool {
        let mut elsewhere = self.0.iter().filter(|(other, _)| **other != namespace).flat_map(|(_, seen)| seen);
        elsewhere.any(|(at, gone)| *gone == path && now < *at + LINGER)
    }
}

#[derive(Default)]
pub struct NameLocks {
    /// The account of each order that is not recorded yet.
    unrecorded: BTreeMap<CertificateKey, String>,
    /// When this process saw each recent dropping of an order.
    drops_seen: BTreeMap<CertificateKey, Time>,
    removals_seen: Removals,
    /// The names for which a waiting certificate has passed a self check, each with its namespace and
    /// when that was last noted.
    proven: BTreeMap<String, (ArcStr, Time)>,
    /// When this process began to reconcile. Drops that the records already held count as seen at this time.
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
    ) -> Option<Lock<'a>> {
        let ordered = |(name, other): (&'a String, _)| {
            self.unrecorded.get(other).is_some_and(|theirs| theirs == account).then_some(Lock::Order(name))
        };
        let dropped = |(name, other): (&'a String, &CertificateKey)| {
            (other.namespace != key.namespace && self.has_just_dropped_an_order(cache, other, account, now))
                .then_some(Lock::DroppedOrder(name))
        };
        let recorded = locked_by_record(cache, key, account).map(|name| Lock::Order(name));
        recorded.or_else(|| sharing_a_name(cache, key).find_map(|pair| ordered(pair).or_else(|| dropped(pair))))
    }

    pub fn note_proven<'a>(&mut self, namespace: &ArcStr, names: impl Iterator<Item = &'a String>, now: Time) {
        self.proven.retain(|_, (_, said)| now < *said + LINGER);
        self.proven.extend(names.map(|name| (name.clone(), (namespace.clone(), now))));
    }

    /// Whether another namespace is waiting for the name, and has passed a self check for it.
    pub fn is_proven_outside(&self, namespace: &str, name: &str, now: Time) -> bool {
        self.proven.get(name).is_some_and(|(other, said)| **other != *namespace && now < *said + LINGER)
    }

    /// Notes deleted exposers and dropped orders. Call this before the cache takes the change.
    pub fn note_change(&mut self, cache: &Cache, change: &Change, now: Time) {
        if let Some(exposer) = cache.exposer(&change.key).filter(|_| change.object.is_none()) {
            self.removals_seen.note(&change.key.namespace, path_hash(&exposer.host, &exposer.path), now);
        }
        let Some(Object::Record(stored)) = &change.object else { return };
        let Some(record) = stored.content.as_ref().ok().filter(|record| record.dropped.is_some()) else { return };
        let key = record.key();
        if cache.record(&key).is_none_or(|before| before.dropped != record.dropped) {
            self.drops_seen.retain(|_, seen| now < *seen + LINGER);
            self.drops_seen.insert(key, now);
        }
    }

    /// Whether routers may serve this host and token through an exposer outside `namespace`.
    /// That is where the certificate's own exposer goes, which for the console is not the certificate's namespace.
    pub fn is_served_elsewhere(
        &self,
        cache: &Cache,
        key: &CertificateKey,
        namespace: &str,
        host: &str,
        token: &str,
        now: Time,
    ) -> bool {
        let path = challenge_path(token);
        // We did not see deletions before our start. For the first minute, use the tokens in the records.
        let others = cache.index.with_name(host).filter(|other| other.namespace != key.namespace);
        let mut pins = others.filter_map(|other| cache.record(other)).flat_map(|record| &record.pins);
        self.removals_seen.lingers_outside(namespace, path_hash(host, &path), now)
            || (now < self.started + LINGER && pins.any(|pin| pin.host == host && pin.token == token))
            || cache.index.exposers_on(host, &path).any(|exposer| exposer.namespace != namespace)
    }

    /// When a dropped order stops locking its names.
    /// The minute starts no earlier than when this process saw the drop, since the writer's clock may have been behind.
    pub fn lingers_until(&self, key: &CertificateKey, dropped: &Dropped) -> Time {
        dropped.at.max(self.drops_seen.get(key).copied().unwrap_or(self.started)) + LINGER
    }

    fn has_just_dropped_an_order(&self, cache: &Cache, key: &CertificateKey, account: &str, now: Time) -> bool {
        let dropped = cache.record(key).and_then(|record| record.dropped.as_ref());
        dropped.is_some_and(|dropped| dropped.concerns(account, now) && now < self.lingers_until(key, dropped))
    }
}

fn sharing_a_name<'a>(
    cache: &'a Cache,
    key: &'a CertificateKey,
) -> impl Iterator<Item = (&'a String, &'a CertificateKey)> {
    let pairs = key.names.iter().flat_map(|name| cache.index.with_name(name).map(move |other| (name, other)));
    pairs.filter(move |(_, other)| *other != key)
}

/// Whether another namespace has a certificate that shares a name with this one.
pub fn is_contested(cache: &Cache, key: &CertificateKey) -> bool {
    sharing_a_name(cache, key).any(|(_, other)| other.namespace != key.namespace)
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
    // Ignore records left by a deleted namespace of the same name.
    let same_namespace = |other: &&Record| other.namespace_uid.is_some() && other.namespace_uid == record.namespace_uid;
    let mut records = siblings.filter_map(|other| cache.record(other)).filter(same_namespace).chain([record]);
    records.any(|record| record.own_authorizations.contains(authorization))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_removals_displaces_only_that_namespaces_own() {
        let (mut removals, now) = (Removals::default(), Time::default());
        let flood = REMOVALS_KEPT as u64 + 1;

        removals.note(&"shop".into(), 0, now);
        (1..=flood).for_each(|path| removals.note(&"flood".into(), path, now));

        let lingers = |path| removals.lingers_outside("blog", path, now);
        assert_eq!([0, 1, 2, flood].map(lingers), [true, false, true, true]);
    }
}
