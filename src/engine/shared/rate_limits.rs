//! The CA's rate limits that records store, and each namespace's share of a shared account's orders.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use crate::engine::cache::Cache;
use crate::engine::policy::backoff::room_from;
use crate::engine::policy::gates::StoredLimit;
use crate::model::{CertificateKey, Current, Duration, Reason, Time, days, hours, minutes};

/// The stored rate limits on this account that have not run out, the longest last.
pub fn in_force<'a>(cache: &'a Cache, account: &'a str, now: Time) -> impl DoubleEndedIterator<Item = StoredLimit<'a>> {
    cache.index.rate_limited(account, now).filter_map(move |holder| {
        let backoff = cache.record(holder)?.backoff.as_deref()?;
        let limit = backoff.limit.as_ref().filter(|limit| limit.account == account && now < backoff.until)?;
        Some(StoredLimit { holder, backoff, scope: &limit.scope })
    })
}

/// Whether a limit on the whole account was in force in the last ten minutes.
/// If so, there is likely room for only one order.
pub fn is_near_limit(cache: &Cache, account: &str, now: Time) -> bool {
    in_force(cache, account, now - minutes(10)).any(|limit| limit.scope.is_whole_account())
}

/// The longest of the limits that hold the certificate's recorded order back.
pub fn on_recorded_order<'a>(cache: &'a Cache, key: &CertificateKey, now: Time) -> Option<StoredLimit<'a>> {
    let account = &cache.record(key)?.order.as_ref()?.account;
    in_force(cache, account, now)
        .filter(|limit| limit.holds_recorded_order(key))
        .max_by_key(|limit| limit.backoff.until)
}

/// Each namespace's recent orders at shared issuers that have brought no certificate. Let's Encrypt
/// allows an account 300 orders in 3 hours, and no namespace should waste them all.
#[derive(Default)]
pub struct NamespaceOrders(BTreeMap<ArcStr, Vec<Time>>);

impl NamespaceOrders {
    const WINDOW: Duration = hours(3);
    const BEFORE_PREFLIGHT: usize = 50;
    const MOST: usize = 100;

    /// Rebuilds the counts for a new leader from what the records show: failed orders, and those under way.
    pub fn on_record(cache: &Cache) -> Self {
        let mut orders = Self::default();
        for record in cache.index.backing_off.union(&cache.index.ordering).filter_map(|key| cache.record(key)) {
            if record.choice.as_ref().is_none_or(|choice| choice.rank.tenant_owned) {
                continue;
            }
            let times = orders.0.entry(record.namespace.clone()).or_default();
            times.extend(record.order.iter().map(|order| order.started));
            if let Some(backoff) = &record.backoff {
                times.extend(&backoff.failed_validations);
                let failed_otherwise = backoff.limit.is_none()
                    && backoff.problem.reason != Reason::CAUnavailable
                    && backoff.failed_validations.last() != Some(&backoff.at);
                times.extend(failed_otherwise.then_some(backoff.at));
            }
        }
        orders.0.values_mut().for_each(|times| times.sort());
        orders
    }

    pub fn placed(&mut self, namespace: &ArcStr, now: Time) {
        self.0.retain(|_, times| {
            times.retain(|time| now < *time + Self::WINDOW);
            !times.is_empty()
        });
        self.0.entry(namespace.clone()).or_default().push(now);
    }

    /// Takes one order off the namespace's count, because it brought a certificate, or the CA failed or never made it.
    pub fn discount(&mut self, namespace: &ArcStr) {
        self.0.get_mut(namespace).and_then(Vec::pop);
    }

    /// Whether the namespace must pass a preflight before each order.
    pub fn needs_preflight(&self, namespace: &ArcStr, now: Time) -> bool {
        let recent = self.0.get(namespace).into_iter().flatten().filter(|time| now < **time + Self::WINDOW);
        recent.count() >= Self::BEFORE_PREFLIGHT
    }

    /// When the namespace may order again.
    pub fn next_order(&self, namespace: &ArcStr) -> Time {
        room_from(self.0.get(namespace).map_or(&[], Vec::as_slice), Self::MOST, Self::WINDOW)
    }
}

/// When the namespace's weekly quota of new certificates has room for this one, and the quota's size.
/// Orders under way count too.
pub fn next_new_certificate(
    cache: &Cache,
    locks: &super::name_locks::NameLocks,
    key: &CertificateKey,
    now: Time,
) -> Option<(Time, usize)> {
    let most = cache.config.max_new_certificates?;
    let others = cache.index.certificates(Some(&key.namespace)).filter(|other| *other != key);
    let times = others.filter_map(|other| {
        let record = cache.record(other);
        if record.and_then(|record| record.choice.as_ref()).is_some_and(|choice| choice.rank.tenant_owned) {
            return None;
        }
        let under_way = record
            .and_then(|record| Some(record.order.as_ref()?.started))
            .or(locks.has_unrecorded_order_for(other).then_some(now));
        let is_renewal =
            record.is_some_and(|record| record.current.as_ref().is_some_and(Current::is_from_shared_issuer));
        under_way.filter(|_| !is_renewal).or(record.filter(|it| !it.first_was_renewal).and_then(|it| it.first_issued))
    });
    let mut times: Vec<Time> = times.collect();
    times.sort();
    Some((room_from(&times, most, days(7)), most))
}
