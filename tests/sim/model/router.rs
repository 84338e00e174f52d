//! A model of the router: which Routes it admits, and which challenge paths it serves.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use route_acme::model::*;

#[derive(Default)]
pub struct Router {
    /// How long it takes to start or stop serving an exposer.
    pub reload: Duration,
    /// When it has reloaded, or is about to.
    pub reloads: Vec<Time>,
    /// It refuses a Route whose certificate has any other kind of key.
    pub rsa_only: bool,
    /// None for the one that OpenShift makes, which nobody trusts.
    pub default_certificate: Option<DefaultCertificate>,
    /// How long after it has begun to serve an exposer it writes that it has admitted it.
    pub admission_lag: Duration,
    /// The UIDs of the exposers for which it has yet to.
    pub unadmitted: BTreeSet<ArcStr>,
    /// The serial numbers of certificates that it refuses for their signature.
    pub weak_certificates: BTreeSet<String>,
    /// How late each further replica reloads.
    pub other_replicas: Vec<Duration>,
    /// If set, pods that mount a Secret have not read it since.
    pub pods_started: Option<Time>,
    /// The latest certificates of each target, and since when it has had each.
    loaded: BTreeMap<ObjectKey, Vec<(Time, Option<Certificate>)>>,
    /// It cannot reach the pods that answer challenges.
    pub backends_blocked: bool,
    /// The UIDs of the Secrets that it may read.
    pub readable_secrets: BTreeSet<ArcStr>,
    /// By host and path.
    paths: BTreeMap<(String, String), Vec<ExposedPath>>,
}

struct ExposedPath {
    exposer: ObjectKey,
    service: ArcStr,
    from: Time,
    until: Option<Time>,
}

/// The namespace whose Routes the router serves on a host: the one named in it. Any other forges its admission.
pub fn host_owner(host: &str) -> &str {
    host.split('.').nth_back(1).unwrap_or_default()
}

pub fn admitted() -> Admission {
    Admission::Admitted(["default".into()].into())
}

pub fn refused(reason: RefusalReason, message: &str) -> Admission {
    Admission::Refused(Box::new(Refusal { router: "default".to_owned(), reason, message: message.to_owned() }))
}

impl Router {
    /// What it says of a Route that has this certificate.
    pub fn admission(&self, certificate: Option<&Certificate>) -> Admission {
        let is_ecdsa = |key| matches!(key, KeyAlgorithm::EcdsaP256 | KeyAlgorithm::EcdsaP384);
        match certificate {
            Some(it) if self.rsa_only && it.key_algorithm.is_some_and(is_ecdsa) => {
                refused(RefusalReason::ExtendedValidationFailed, "only RSA keys are supported")
            }
            Some(it) if self.weak_certificates.contains(&it.serial) => {
                refused(RefusalReason::ExtendedValidationFailed, "SHA-1 is not supported")
            }
            _ => admitted(),
        }
    }

    /// A router that is away has not changed its certificate.
    pub fn default_covers(&self, hosts: &[String], now: Time) -> bool {
        match &self.default_certificate {
            Some(DefaultCertificate::Trusted(default)) => default.is_good_for(&Names::new(hosts.to_vec()), now),
            other => *other == Some(DefaultCertificate::Unreachable),
        }
    }

    /// Any change to a Route makes it reload, but at most every five seconds.
    pub fn note_change(&mut self, now: Time) {
        match self.reloads.last() {
            Some(last) if now < *last => {}
            last => self.reloads.push(last.map_or(now, |last| now.max(*last + seconds(5)))),
        }
    }

    pub fn load(&mut self, target: &ObjectKey, certificate: Option<Certificate>, now: Time) {
        let history = self.loaded.entry(target.clone()).or_default();
        if history.last().map(|(_, last)| last) != Some(&certificate) {
            push_recent(history, (now, certificate), 8);
        }
    }

    /// What a replica that last reloaded at this time presents for the target.
    pub fn loaded_at(&self, target: &ObjectKey, time: Time) -> Option<&Certificate> {
        self.loaded.get(target)?.iter().rfind(|(since, _)| *since <= time)?.1.as_ref()
    }

    pub fn add_exposer(&mut self, plan: &ExposerPlan, now: Time) {
        self.note_change(now);
        let path = ExposedPath { exposer: plan.key.clone(), service: plan.service.clone(), from: now, until: None };
        self.paths.entry((plan.host.clone(), plan.path.clone())).or_default().push(path);
    }

    pub fn remove_exposer(&mut self, key: &ObjectKey, now: Time) {
        self.note_change(now);
        self.paths.retain(|_, paths| {
            paths.iter_mut().filter(|path| path.exposer == *key).for_each(|path| _ = path.until.get_or_insert(now));
            paths.retain(|path| path.until.is_none_or(|until| now < until + minutes(1)));
            !paths.is_empty()
        });
    }

    fn on(&self, host: &str, path: &str) -> impl Iterator<Item = &ExposedPath> {
        self.paths.get(&(host.to_owned(), path.to_owned())).into_iter().flatten()
    }

    /// The exposers that exist now on this path.
    pub fn exposers_on(&self, namespace: &str, host: &str, path: &str) -> Vec<ObjectKey> {
        let existing = self.on(host, path).filter(|path| path.until.is_none() && *path.exposer.namespace == *namespace);
        existing.map(|path| path.exposer.clone()).collect()
    }

    /// Whether it leads this path to the controller, given which backends exist.
    pub fn serves(&self, host: &str, path: &str, exists: impl Fn(&ObjectKey) -> bool, now: Time) -> bool {
        !self.backends_blocked
            && self.on(host, path).any(|path| {
                let backend = ObjectKey::new(Kind::Backend, path.exposer.namespace.clone(), path.service.clone());
                *path.exposer.namespace == *host_owner(host)
                    && path.from + self.reload <= now
                    && path.until.map_or(exists(&backend), |until| now < until + self.reload)
            })
    }
}
