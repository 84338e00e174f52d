//! The gauges of `/metrics`.

use arcstr::ArcStr;

use crate::engine::cache::Cache;
use crate::engine::policy::rate_limit_usage::Usage;
use crate::engine::policy::readiness::Findings;
use crate::engine::policy::{rate_limit_usage, readiness};
use crate::engine::shared::{Coverage, Shared, rate_limits};
use crate::model::{ExposerManager, Issuer, Kind, Names, ObjectKey, Time};

#[derive(Debug, Default)]
pub struct Gauges {
    pub hosts: Vec<HostGauge>,
    pub issuers: Vec<IssuerGauge>,
    pub limits: Vec<Usage>,
    pub exposers: usize,
    pub queue_depth: usize,
    pub leader: bool,
}

#[derive(Debug)]
pub struct HostGauge {
    pub namespace: ArcStr,
    pub host: String,
    pub ready: bool,
    /// Whether clients get the host's certificate. None where the served check cannot tell.
    pub served: Option<bool>,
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
        limits: rate_limit_usage::usage(
            cache.store.range(Kind::Record, None).filter_map(|(_, object)| object.as_record()),
            now,
        ),
        exposers: cache.exposers(None).filter(|(_, exposer)| exposer.manager == ExposerManager::ThisInstall).count(),
        leader: true,
        ..Gauges::default()
    }
}

fn hosts(cache: &Cache, shared: &Shared, now: Time) -> Vec<HostGauge> {
    let mut hosts = Vec::with_capacity(cache.index.count());
    for target in cache.managed_targets().filter(|target| shared.installations.is_ours(cache, target)) {
        let is_checked = !cache.config.served_check_interval.is_zero();
        let not_served = shared.served.not_served(target).filter(|_| is_checked);
        let (sites, confirmed) = (target.sites(), shared.served.confirmed(&target.key));
        for (want, key) in cache.wants_of(target) {
            let held = readiness::held(target, want, shared.secrets.certificate_for(cache, want));
            let by_default = || match shared.default_certificates.coverage(cache, &shared.progress, target, now) {
                Coverage::Covered { by, .. } if target.tls.present => Some(by),
                _ => None,
            };
            let held = held.or_else(by_default).filter(|held| held.names.cover(&want.names));
            let revoked = held.as_ref().is_some_and(|held| cache.is_revoked(&key.namespace, held));
            let current = cache.record(key).and_then(|record| record.current.as_ref());
            // The oldest target's settings apply to a certificate that several share.
            let oldest = shared.installations.ours(cache, cache.index.targets_of(key)).next();

            hosts.extend(want.names.iter().map(|name| {
                let own = Names::new([name.clone()]);
                let not_served = not_served.as_ref().is_some_and(|not_served| not_served.affects(&own));
                let ready =
                    readiness::check(target, want, held.as_deref(), Findings { revoked, not_served }, now).is_ok();
                let is_confirmed =
                    sites.iter().zip(confirmed).any(|(site, confirmed)| *confirmed && own.cover_name(&site.host));
                HostGauge {
                    namespace: key.namespace.clone(),
                    host: name.clone(),
                    ready,
                    served: (not_served || (is_confirmed && held.is_some())).then_some(!not_served),
                    expiry: held.as_ref().map(|held| held.not_after),
                    renewal: current.map(|current| cache.renewal_time(key, current, oldest.map(|oldest| &**oldest))),
                }
            }));
        }
    }
    // Of several Routes on one host, the worst counts.
    let health = |gauge: &HostGauge| {
        (
            gauge.ready,
            gauge.served != Some(false),
            gauge.expiry,
            gauge.served.is_none(),
            gauge.renewal.is_none(),
            gauge.renewal,
        )
    };
    hosts.sort_unstable_by(|a, b| (&a.namespace, &a.host, health(a)).cmp(&(&b.namespace, &b.host, health(b))));
    hosts.dedup_by(|a, b| (&a.namespace, &a.host) == (&b.namespace, &b.host));
    hosts
}

fn issuer_gauge(cache: &Cache, shared: &Shared, issuer: &Issuer, now: Time) -> IssuerGauge {
    let accounts = &shared.accounts;
    let longest = accounts.get(issuer).and_then(|account| rate_limits::in_force(cache, &account.id, now).next_back());
    IssuerGauge {
        issuer: issuer.key.clone(),
        ready: issuer.spec.is_ok() && accounts.failure(issuer).is_none() && accounts.outage(issuer, now).is_none(),
        held_until: longest.map(|limit| limit.backoff.until),
    }
}
