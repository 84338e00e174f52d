//! The gauges of `/metrics`.

use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::engine::policy::{readiness, renewal};
use crate::engine::shared::{Shared, rate_limits};
use crate::model::{ExposerManager, Issuer, ObjectKey, Time};

#[derive(Debug, Default)]
pub struct Gauges {
    pub hosts: Vec<HostGauge>,
    pub issuers: Vec<IssuerGauge>,
    pub exposers: usize,
    pub queue_depth: usize,
    pub leader: bool,
}

#[derive(Debug)]
pub struct HostGauge {
    pub namespace: Arc<str>,
    pub host: String,
    pub ready: bool,
    pub expiry: Option<Time>,
    pub renewal: Option<Time>,
}

#[derive(Debug)]
pub struct IssuerGauge {
    pub issuer: ObjectKey,
    pub ready: bool,
    pub held_until: Option<Time>,
}

pub fn read(cache: &Cache, shared: &Shared, now: Time) -> Gauges {
    Gauges {
        hosts: hosts(cache, shared, now),
        issuers: cache.issuers().map(|issuer| issuer_gauge(cache, shared, issuer, now)).collect(),
        exposers: cache.exposers(None).filter(|(_, exposer)| exposer.manager == ExposerManager::ThisInstall).count(),
        queue_depth: shared.order_limit.queued(),
        leader: true,
    }
}

fn hosts(cache: &Cache, shared: &Shared, now: Time) -> Vec<HostGauge> {
    let mut hosts = Vec::with_capacity(cache.index.count());
    for target in cache.managed_targets().filter(|target| shared.installations.is_ours(cache, target)) {
        for (want, key) in cache.wants_of(target) {
            let held = readiness::held(target, want, shared.secrets.certificate_for(cache, want));
            let held = held.filter(|held| held.names.cover(&want.names));
            let current = cache.record(key).and_then(|record| record.current.as_ref());
            hosts.extend(want.names.iter().map(|name| HostGauge {
                namespace: key.namespace.clone(),
                host: name.clone(),
                ready: readiness::is_ready(held.as_deref(), &want.names, now),
                expiry: held.as_ref().map(|held| held.not_after),
                renewal: current.map(|current| renewal::renew_at(key, current, target.settings.renew_before)),
            }));
        }
    }
    // Of several Routes on one host, the worst counts.
    let health = |gauge: &HostGauge| (gauge.ready, gauge.expiry, gauge.renewal.is_none(), gauge.renewal);
    hosts.sort_unstable_by(|a, b| (&a.namespace, &a.host, health(a)).cmp(&(&b.namespace, &b.host, health(b))));
    hosts.dedup_by(|a, b| (&a.namespace, &a.host) == (&b.namespace, &b.host));
    hosts
}

fn issuer_gauge(cache: &Cache, shared: &Shared, issuer: &Issuer, now: Time) -> IssuerGauge {
    let accounts = &shared.accounts;
    let limits = accounts.get(issuer).into_iter().flat_map(|account| rate_limits::in_force(cache, &account.id, now));
    IssuerGauge {
        issuer: issuer.key.clone(),
        ready: issuer.spec.is_ok() && accounts.failure(issuer).is_none() && accounts.outage(issuer, now).is_none(),
        held_until: limits.map(|limit| limit.backoff.until).max(),
    }
}
