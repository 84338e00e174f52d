//! The scratch that works leave for each other. A new leader starts with an empty board.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::accounts::Accounts;
use super::budget::{StatusPacer, UnfruitfulOrders};
use super::echoes::Echoes;
use super::slots::Slots;
use super::step::Pause;
use super::world::World;
use crate::model::{CertificateKey, Duration, Object, ObjectKey, Problem, Target, Time, TlsSecret};

#[derive(Default)]
pub struct Board {
    pub working_since: Time,
    pub accounts: Accounts,
    pub slots: Slots,
    pub unfruitful: UnfruitfulOrders,
    pub pacer: StatusPacer,
    pub echoes: Echoes,
    /// Only certificates that are not at rest.
    pub progress: BTreeMap<CertificateKey, Progress>,
    /// The accounts of orders that are being placed and are not yet recorded.
    pub placing: BTreeMap<CertificateKey, String>,
    /// When this process saw each recent dropping of an order.
    pub drops_seen: BTreeMap<CertificateKey, Time>,
    pub rehearsing: BTreeSet<CertificateKey>,
    /// The exposers that are wanted, and by whom.
    pub exposed: BTreeMap<ObjectKey, CertificateKey>,
    pub backends: BTreeMap<ObjectKey, BackendUse>,
    /// Namespaces in which we may not write EndpointSlices.
    pub pod_namespaces: BTreeSet<Arc<str>>,
    /// Secrets that the watch does not show, as last read.
    pub secrets: BTreeMap<ObjectKey, (Option<Arc<TlsSecret>>, Time)>,
    /// Targets whose status names another install that has stopped serving them.
    pub taken_over: BTreeSet<ObjectKey>,
    /// Certificates that another install has begun on first, and until when it is left to it.
    pub giving_way: BTreeMap<CertificateKey, Time>,
    /// When to ask the CA for each renewal window next, by the record's name. Nearly every certificate has one.
    pub window_checks: HashMap<Arc<str>, Time>,
    pub tallies: Vec<Metric>,
}

/// Something to count, by issuer.
pub enum Metric {
    Issued(ObjectKey, Duration),
    Failed(ObjectKey),
    RateLimited(ObjectKey),
    IssuerGone(ObjectKey),
}

/// How a certificate stands, for its targets to report.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub pause: Pause,
    /// Since when it has had this kind of pause.
    pub since: Time,
    /// Since when it has been busy or queued, one after the other.
    pub began: Time,
    pub issuer: Option<ObjectKey>,
    pub names: BTreeMap<String, NameProgress>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NameProgress {
    Proved,
    Stuck(Problem),
}

pub struct BackendUse {
    pub thumbprint: String,
    pub users: BTreeSet<CertificateKey>,
    /// None once it is ready.
    pub pause: Option<Pause>,
}

impl Board {
    pub fn check_window_at(&mut self, key: &CertificateKey, time: Time) {
        self.window_checks.insert(key.record_name.clone(), time);
    }

    pub fn exposed_for(&self, exposer: &ObjectKey) -> Option<&CertificateKey> {
        self.exposed.get(exposer)
    }

    /// Whether this install is the one to serve the target.
    pub fn serves(&self, world: &World, target: &Target) -> bool {
        let unclaimed = target.status.install.as_ref().is_none_or(|install| *install == world.config.install);
        target.managed && (unclaimed || self.taken_over.contains(&target.key))
    }

    /// Those of these targets that it serves.
    pub fn served<'a>(&self, world: &'a World, keys: &'a [ObjectKey]) -> impl Iterator<Item = &'a Arc<Target>> {
        keys.iter().filter_map(|key| world.target(key)).filter(move |target| self.serves(world, target))
    }

    /// None until it has been read; then whether it exists.
    pub fn secret(&self, world: &World, key: &ObjectKey) -> Option<Option<Arc<TlsSecret>>> {
        match world.store.get(key) {
            Some(Object::TlsSecret(secret)) => Some(Some(secret.clone())),
            _ => self.secrets.get(key).map(|(secret, _)| secret.clone()),
        }
    }
}
