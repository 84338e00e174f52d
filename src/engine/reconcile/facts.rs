//! Gathers what [`health::judge`] needs from the cache, for the status, the events and the gauges alike.

use std::sync::Arc;

use crate::engine::cache::Cache;
use crate::engine::policy::health::{self, Facts};
use crate::engine::shared::{Coverage, Shared};
use crate::model::{Certificate, CertificateKey, Names, Record, Revocation, Target, Time, Want};

/// The facts about the certificate that `target` holds for `names`, with no obstacle yet.
/// `key` is None for hosts for which nothing can be ordered.
pub fn gather<'a>(
    cache: &Cache,
    shared: &Shared,
    target: &Target,
    key: Option<&CertificateKey>,
    names: &'a Names,
    held: Option<&'a Certificate>,
) -> Facts<'a> {
    let scheduled = key.zip(held).and_then(|(key, held)| {
        let current =
            cache.record(key)?.current.as_ref().filter(|it| it.certificate.fingerprint == held.fingerprint)?;
        Some(cache.renewal_time(key, current, deciding_target(cache, shared, key)))
    });
    // The routers' default certificate stands in until its last sixth, and then the Route orders its own.
    let is_default = target.tls.certificate.is_none() && target.wants.iter().all(|want| want.secret.is_none());
    let not_served = shared.served.not_served(target).filter(|_| !cache.config.served_check_interval.is_zero());
    Facts {
        names,
        held,
        scheduled: scheduled.or(held.filter(|_| is_default && key.is_some()).map(Certificate::expiring_from)),
        is_revoked: held
            .is_some_and(|held| cache.is_revoked(key.map_or(&target.key.namespace, |it| &it.namespace), held)),
        is_refused: target.admission.refusal().is_some() || cache.unrouted(target, names).is_some(),
        is_not_served: not_served.is_some_and(|found| found.affects(names)),
        obstacle: None,
    }
}

/// The target whose settings the certificate follows.
pub fn deciding_target<'c>(cache: &'c Cache, shared: &Shared, key: &CertificateKey) -> Option<&'c Target> {
    let oldest = shared.installations.ours(cache, cache.index.targets_of(key)).next();
    oldest.filter(|oldest| oldest.fault.is_none()).map(|oldest| &**oldest)
}

/// One certificate that a target asks for, and what it holds for that.
pub struct Held<'a> {
    pub want: &'a Want,
    /// None for hosts for which nothing can be ordered.
    pub key: Option<&'a CertificateKey>,
    pub certificate: Option<Arc<Certificate>>,
}

impl Held<'_> {
    /// The facts about some of its names, with the obstacle that the target's last reconcile found.
    pub fn facts<'a>(&'a self, cache: &Cache, shared: &Shared, target: &Target, names: &'a Names) -> Facts<'a> {
        let obstacle = match self.key {
            Some(_) => shared.obstacles.of(&target.key, &self.want.names),
            None => target.why_left_out(),
        };
        Facts { obstacle, ..gather(cache, shared, target, self.key, names, self.certificate.as_deref()) }
    }
}

/// Everything that the target asks for, whether or not it can be ordered.
pub fn all_held<'a>(cache: &'a Cache, shared: &Shared, target: &'a Target, now: Time) -> Vec<Held<'a>> {
    let wanted = cache.wants_of(target).filter(|_| cache.manages(target)).map(|(want, key)| (want, Some(key)));
    let all = wanted.chain(target.left_out().iter().map(|want| (want, None))).map(|(want, key)| {
        let by_default = || match shared.default_certificates.coverage(cache, &shared.progress, target, now) {
            Coverage::Covered { by, .. } if target.tls.present && key.is_some() => Some(by),
            _ => None,
        };
        let own = health::held(target, want, shared.secrets.certificate_for(cache, want));
        Held { want, key, certificate: own.or_else(by_default) }
    });
    all.collect()
}

/// The issuer through which the revocation went, and the account that ordered the certificate, both in words.
pub fn revoker(cache: &Cache, shared: &Shared, record: &Record, revocation: &Revocation) -> (String, String) {
    let issuers =
        record.issuer().and_then(|key| cache.issuer(key)).into_iter().chain(cache.issuers_for(&record.namespace));
    let at_ca: Vec<_> = issuers.filter(|issuer| issuer.directory() == Some(&revocation.directory)).collect();
    let by_account = at_ca.iter().find_map(|issuer| {
        let account = shared.accounts.get(issuer).filter(|it| Some(&*it.id) == revocation.account.as_deref())?;
        Some((issuer.key.to_string(), account.url.clone()))
    });
    let account = if revocation.account.is_some() { "an earlier one" } else { "none, since it was adopted" };
    by_account.unwrap_or_else(|| (at_ca.first().map_or("none".to_owned(), |it| it.key.to_string()), account.to_owned()))
}
