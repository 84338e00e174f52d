//! A model of the router: which Routes it admits, and which challenge paths it serves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use route_acme::model::*;

#[derive(Default)]
pub struct Router {
    /// How long it takes to start or stop serving an exposer.
    pub reload: Duration,
    /// It refuses a Route whose certificate has any other kind of key.
    pub rsa_only: bool,
    /// It cannot reach the pods that answer challenges.
    pub backends_blocked: bool,
    /// The UIDs of the Secrets that it may read.
    pub readable_secrets: BTreeSet<Arc<str>>,
    /// By host and path.
    paths: BTreeMap<(String, String), Vec<ExposedPath>>,
}

struct ExposedPath {
    exposer: ObjectKey,
    service: Arc<str>,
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

impl Router {
    /// What it says of a Route that has this certificate.
    pub fn admission(&self, certificate: Option<&Certificate>) -> Admission {
        let is_ecdsa = |key| matches!(key, KeyAlgorithm::EcdsaP256 | KeyAlgorithm::EcdsaP384);
        if !(self.rsa_only && certificate.and_then(|certificate| certificate.key_algorithm).is_some_and(is_ecdsa)) {
            return admitted();
        }
        let (router, message) = ("default".to_owned(), "only RSA keys are supported".to_owned());
        Admission::Refused(Box::new(Refusal { router, reason: RefusalReason::ExtendedValidationFailed, message }))
    }

    pub fn add_exposer(&mut self, plan: &ExposerPlan, now: Time) {
        let path = ExposedPath { exposer: plan.key.clone(), service: plan.service.clone(), from: now, until: None };
        self.paths.entry((plan.host.clone(), plan.path.clone())).or_default().push(path);
    }

    pub fn remove_exposer(&mut self, key: &ObjectKey, now: Time) {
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
                let backend = ObjectKey::new(Role::Backend, path.exposer.namespace.clone(), path.service.clone());
                *path.exposer.namespace == *host_owner(host)
                    && path.from + self.reload <= now
                    && path.until.map_or(exists(&backend), |until| now < until + self.reload)
            })
    }
}
