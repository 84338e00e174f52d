//! The gauges of `/metrics`.

use arcstr::ArcStr;

use crate::engine::cache::Cache;
use crate::engine::policy::rate_limit_usage::Usage;
use crate::engine::policy::{health, rate_limit_usage};
use crate::engine::reconcile::facts;
use crate::engine::shared::{Shared, rate_limits};
use crate::model::{ExposerManager, Issuer, Kind, Names, ObjectKey, Reason, Time};

#[derive(Debug, Default)]
pub struct Gauges {
    pub hosts: Vec<HostGauge>,
    pub problems: Vec<ProblemGauge>,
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

/// What stands in the way of serving or renewing a host's certificate.
#[derive(Debug, PartialEq)]
pub struct ProblemGauge {
    pub object: ObjectKey,
    /// Empty if the object has no host that can be read.
    pub host: String,
    pub reason: Reason,
}

#[derive(Debug)]
pub struct IssuerGauge {
    pub issuer: ObjectKey,
    pub ready: bool,
    pub held_until: Option<Time>,
}

pub fn read(cache: &Cache, shared: &Shared, now: Time) -> Gauges {
    let (hosts, problems) = hosts(cache, shared, now);
    Gauges {
        hosts,
        problems,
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

fn hosts(cache: &Cache, shared: &Shared, now: Time) -> (Vec<HostGauge>, Vec<ProblemGauge>) {
    let (mut hosts, mut problems) = (Vec::with_capacity(cache.index.count()), Vec::new());
    for target in cache.targets().filter(|target| shared.installations.is_ours(cache, target)) {
        let mut note = |host: &str, reason| {
            problems.push(ProblemGauge { object: target.key.clone(), host: host.to_owned(), reason })
        };
        let (all, sites, confirmed) =
            (facts::all_held(cache, shared, target, now), target.sites(), shared.served.confirmed(&target.key));
        if let Some(fault) = target.fault.as_deref().filter(|_| all.is_empty()) {
            note("", fault.reason);
        }
        for held in &all {
            for name in held.want.names.iter() {
                let own = Names::new([name.clone()]);
                let facts = held.facts(cache, shared, target, &own);
                let health = health::judge(facts, now);
                health.problem.into_iter().for_each(|reason| note(name, reason));
                let is_confirmed = sites.iter().zip(confirmed).any(|(site, is)| *is && own.cover_name(&site.host));
                let is_known = facts.is_not_served || (is_confirmed && health.good_until.is_some());
                hosts.push(HostGauge {
                    namespace: held.key.map_or(&target.key.namespace, |key| &key.namespace).clone(),
                    host: name.clone(),
                    ready: health.is_ready(),
                    served: is_known.then_some(!facts.is_not_served),
                    expiry: health.good_until,
                    renewal: health.renew_at,
                });
            }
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
    hosts.dedup_by(|other, worst| {
        let is_same = (&other.namespace, &other.host) == (&worst.namespace, &worst.host);
        // One that is not ready must not hide the expiry of another.
        if is_same && other.expiry.is_some_and(|time| worst.expiry.is_none_or(|own| time < own)) {
            (worst.expiry, worst.renewal) = (other.expiry, other.renewal);
        }
        is_same
    });
    (hosts, problems)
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
