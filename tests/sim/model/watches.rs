//! The watches: what each install is shown of the cluster, and how late.

use std::collections::BTreeMap;
use std::sync::Arc;

use lab::promises::Actor;
use route_acme::api::related::needed_by;
use route_acme::model::*;

use super::world::{Scheduled, World};

pub const WATCHED: [Role; 15] = [
    Role::ROUTE,
    Role::INGRESS,
    Role::Target(TargetKind::Gateway),
    Role::Target(TargetKind::AcmeCertificate),
    Role::Target(TargetKind::IngressController),
    Role::Target(TargetKind::APIServer),
    Role::Target(TargetKind::IngressConfig),
    Role::HttpRoute,
    Role::CONFIG_MAP_ISSUER,
    Role::ACME_ISSUER,
    Role::CLUSTER_ISSUER,
    Role::Record,
    Role::TlsSecret,
    Role::Backend,
    Role::PredecessorLock,
];

#[derive(Default)]
pub struct Watch {
    /// Tells it from the watch that it replaced.
    pub number: u32,
    /// When its last event arrives.
    last_arrival: Time,
    pub is_broken: bool,
    /// Whether its engine was last told `Unavailable`.
    pub(super) was_unavailable: bool,
    /// What it has shown, and the engine has not been told yet.
    postponed: BTreeMap<ObjectKey, Change>,
}

impl Watch {
    fn is_behind(&self, in_namespace_of: &ObjectKey) -> bool {
        self.postponed.keys().any(|key| key.namespace == in_namespace_of.namespace)
    }
}

/// None if the install's watches do not select the object.
fn as_seen_by(install: &str, mut change: Change, creator: &Actor) -> Option<Change> {
    let is_own = matches!(creator, Actor::Controller { install: made_by } if made_by == install);
    match (change.key.role, &mut change.object) {
        (Role::Record, _) if *change.key.namespace != *install => return None,
        (Role::Backend, _) if !is_own => return None,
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
    pub fn relist(&mut self, index: usize, role: Role) {
        self.send_changes();
        let watch = self.replicas[index].watches.entry(role).or_default();
        let (was_unavailable, is_missing) = (watch.was_unavailable, role == Role::ROUTE && self.cluster.without_routes);
        *watch =
            Watch { number: watch.number + 1, last_arrival: self.now, was_unavailable: is_missing, ..Watch::default() };
        let source = Source { role, namespace: None };
        if is_missing {
            return self.tell(index, Input::Unavailable { source, api_missing: true });
        }
        let (install, objects) = (&self.replicas[index].config.install, self.cluster.with_role(role));
        let listed: Vec<_> =
            objects.filter_map(|(key, entry)| as_seen_by(install, self.cluster.view(key), &entry.creator)).collect();
        self.tell(index, Input::Listing(source.clone()));
        let mut postponed = BTreeMap::new();
        for change in listed {
            let is_shared = ["", &*self.replicas[index].config.install].contains(&&*change.key.namespace);
            let may_wait = !was_unavailable && !is_shared && needed_by(role) != Some(Role::Infrastructure);
            let uid = change.object.as_ref().and_then(Object::uid).filter(|_| may_wait);
            match uid.cloned().and_then(|uid| Some((uid, self.reading_delay(&change)?))) {
                Some((uid, delay)) => {
                    postponed.insert(change.key.clone(), uid);
                    self.postpone(index, change, delay);
                }
                None => self.tell(index, Input::Changed(change)),
            }
        }
        self.tell(index, Input::Listed { source, version: self.cluster.version, postponed });
    }

    /// The watch shows nothing more until it is listed again.
    pub fn stall_watch(&mut self, index: usize, role: Role) {
        self.send_changes();
        self.replicas[index].watches.entry(role).or_default().is_broken = true;
    }

    /// The same, since the API answers 404.
    pub fn lose_api(&mut self, index: usize, role: Role) {
        self.stall_watch(index, role);
        self.replicas[index].watches.entry(role).or_default().was_unavailable = true;
        self.tell(index, Input::Unavailable { source: Source { role, namespace: None }, api_missing: true });
    }

    /// In a namespace whose objects are slow to read, later events may pass this one.
    pub(super) fn receive_event(&mut self, replica: usize, change: Change) {
        let delay = self.reading_delay(&change);
        let (key, watch) = (change.key.clone(), self.replicas[replica].watches.entry(change.key.role).or_default());
        let was_behind = watch.is_behind(&key);
        watch.postponed.remove(&key);
        match delay {
            Some(delay) => self.postpone(replica, change, delay),
            None => self.pass_on(replica, change),
        }
        self.report_postponing(replica, &key, was_behind);
    }

    /// None if it is read at once.
    fn reading_delay(&mut self, change: &Change) -> Option<Duration> {
        let may_wait = matches!(change.object, Some(Object::Target(_) | Object::Issuer(_) | Object::TlsSecret(_)));
        if let Some(delay) = self.scripted.slow_to_read.get(&change.key).filter(|_| may_wait) {
            return Some(*delay);
        }
        (may_wait && !self.faults.postponed_reads.is_zero() && self.rng.bool())
            .then(|| self.up_to(self.faults.postponed_reads))
    }

    fn postpone(&mut self, replica: usize, change: Change, delay: Duration) {
        let (key, watch) = (change.key.clone(), self.replicas[replica].watches.entry(change.key.role).or_default());
        let number = watch.number;
        watch.postponed.insert(key.clone(), change);
        self.schedule(delay, Scheduled::PostponedRead { replica, watch: number, key });
    }

    pub(super) fn read_postponed(&mut self, replica: usize, key: &ObjectKey) {
        if let Some(change) = self.replicas[replica].watches.entry(key.role).or_default().postponed.remove(key) {
            self.pass_on(replica, change);
            self.report_postponing(replica, key, true);
        }
    }

    fn pass_on(&mut self, replica: usize, change: Change) {
        self.tell(replica, Input::Changed(change));
    }

    fn report_postponing(&mut self, replica: usize, key: &ObjectKey, was_behind: bool) {
        let is_behind = self.replicas[replica].watches[&key.role].is_behind(key);
        if is_behind != was_behind {
            self.tell(replica, Input::Postponing { role: key.role, namespace: key.namespace.clone(), is_behind });
        }
    }

    /// Passes on what has changed, to the watches and to the checker.
    pub(super) fn send_changes(&mut self) {
        for (change, creator) in std::mem::take(&mut self.cluster.changes) {
            for replica in 0..self.replicas.len() {
                let Some(change) = as_seen_by(&self.replicas[replica].config.install, change.clone(), &creator) else {
                    continue;
                };
                let arrival = self.now + self.up_to(self.faults.watch_lag);
                let watch = self.replicas[replica].watches.entry(change.key.role).or_default();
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
