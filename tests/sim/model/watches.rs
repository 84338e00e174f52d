//! The watches: what each install is shown of the cluster, and how late.

use std::sync::Arc;

use lab::promises::Actor;
use route_acme::model::*;

use super::world::{Scheduled, World};

/// In the order in which they are listed at a start.
pub const WATCHED: [Kind; 16] = [
    Kind::Record,
    Kind::ReferenceGrant,
    Kind::ROUTE,
    Kind::INGRESS,
    Kind::Target(TargetKind::Gateway),
    Kind::Target(TargetKind::AcmeCertificate),
    Kind::Target(TargetKind::IngressController),
    Kind::Target(TargetKind::APIServer),
    Kind::Target(TargetKind::IngressConfig),
    Kind::HttpRoute,
    Kind::CONFIG_MAP_ISSUER,
    Kind::ACME_ISSUER,
    Kind::CLUSTER_ISSUER,
    Kind::TlsSecret,
    Kind::Backend,
    Kind::PredecessorLock,
];

#[derive(Default)]
pub struct Watch {
    /// Tells it from the watch that it replaced.
    pub number: u32,
    /// When its last event arrives.
    last_arrival: Time,
    pub is_broken: bool,
}

/// None if the install's watches do not select the object.
fn as_seen_by(install: &str, mut change: Change, creator: &Actor) -> Option<Change> {
    let is_own = matches!(creator, Actor::Controller { install: made_by } if made_by == install);
    match (change.key.kind, &mut change.object) {
        (Kind::Record, _) if *change.key.namespace != *install => return None,
        (Kind::Backend, _) if !is_own => return None,
        (_, Some(Object::TlsSecret(secret)))
            if !matches!(secret.manager, SecretManager::Us | SecretManager::Backup(_)) =>
        {
            // To a watch with a selector, an object that loses the label is deleted.
            change.object = None;
        }
        (_, Some(Object::Exposer(exposer))) if !is_own && exposer.manager == ExposerManager::ThisInstall => {
            Arc::make_mut(exposer).manager = ExposerManager::OtherInstall
        }
        _ => {}
    }
    Some(change)
}

impl World {
    /// The events that were on their way are missed.
    pub fn relist(&mut self, index: usize, kind: Kind) {
        self.send_changes();
        let watch = self.replicas[index].watches.entry(kind).or_default();
        *watch = Watch { number: watch.number + 1, last_arrival: self.now, is_broken: false };
        let source = Source { kind, namespace: None };
        if kind == Kind::ROUTE && self.cluster.without_routes {
            return self.tell(index, Input::Unavailable { source, api_missing: true });
        }
        let (install, objects) = (&self.replicas[index].config.install, self.cluster.of_kind(kind));
        let listed: Vec<_> =
            objects.filter_map(|(key, entry)| as_seen_by(install, self.cluster.view(key), &entry.creator)).collect();
        self.tell(index, Input::Listing(source.clone()));
        listed.into_iter().for_each(|change| self.tell(index, Input::Changed(change)));
        self.tell(index, Input::Listed { source, version: self.cluster.version });
    }

    /// The watch shows nothing more until it is listed again.
    pub fn stall_watch(&mut self, index: usize, kind: Kind) {
        self.send_changes();
        self.replicas[index].watches.entry(kind).or_default().is_broken = true;
    }

    /// The same, since the API answers 404.
    pub fn lose_api(&mut self, index: usize, kind: Kind) {
        self.stall_watch(index, kind);
        self.tell(index, Input::Unavailable { source: Source { kind, namespace: None }, api_missing: true });
    }

    /// Passes on what has changed, to the watches and to the checker.
    pub(super) fn send_changes(&mut self) {
        for (change, creator) in std::mem::take(&mut self.cluster.changes) {
            for replica in 0..self.replicas.len() {
                let Some(change) = as_seen_by(&self.replicas[replica].config.install, change.clone(), &creator) else {
                    continue;
                };
                let arrival = self.now + self.up_to(self.faults.watch_lag);
                let watch = self.replicas[replica].watches.entry(change.key.kind).or_default();
                if watch.is_broken {
                    continue;
                }
                watch.last_arrival = arrival.max(watch.last_arrival);
                let (watch, delay) = (watch.number, watch.last_arrival.since(self.now));
                self.schedule(delay, Scheduled::WatchEvent { replica, watch, change });
            }
        }
        self.check_facts(|_| false);
    }
}
