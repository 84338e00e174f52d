//! A model of the API server and its garbage collector.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arcstr::ArcStr;
use lab::promises::{Actor, Fact};
use route_acme::model::*;

use super::facts;
use super::objects::{Body, RecordSecret, SecretObject, TargetObject, TargetTls};
use super::router::{Router, refused};
use super::webhook::Webhook;

#[derive(Clone)]
pub struct Entry {
    pub preconditions: Preconditions,
    pub creator: Actor,
    pub body: Body,
}

#[derive(Default)]
pub struct Cluster {
    pub objects: BTreeMap<ObjectKey, Entry>,
    pub version: u64,
    pub router: Router,
    pub down: bool,
    pub webhook: Option<Webhook>,
    /// A webhook replaces the annotations of each new exposer.
    pub drops_exposer_annotations: bool,
    /// A finalizer holds each exposer that is deleted.
    pub holds_exposers: bool,
    /// The same for backends.
    pub holds_backends: bool,
    /// By UID, when each of those was deleted.
    terminating: BTreeMap<ArcStr, Time>,
    /// Plain Kubernetes: every target and exposer is an Ingress.
    pub without_routes: bool,
    /// Those in which a quota refuses a backup.
    pub namespaces_without_room: BTreeSet<&'static str>,
    /// How often each namespace has been deleted.
    pub namespace_deletions: BTreeMap<ArcStr, u32>,
    /// What the watches have yet to be told, with the creator of each object.
    pub changes: Vec<(Change, Actor)>,
    /// What the checker has yet to be told.
    pub facts: Vec<Fact>,
}

fn as_target<'a>((key, entry): (&'a ObjectKey, &'a Entry)) -> Option<(&'a ObjectKey, &'a TargetObject)> {
    if let Body::Target(target) = &entry.body { Some((key, target)) } else { None }
}

impl Cluster {
    pub fn namespace_uid(&self, namespace: &str) -> ArcStr {
        format!("{namespace}#{}", self.namespace_deletions.get(namespace).unwrap_or(&0)).into()
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&ObjectKey, &Entry)> {
        self.objects.range(ObjectKey::new(kind, "", "")..).take_while(move |(key, _)| key.kind == kind)
    }

    pub fn keys(&self, fits: impl Fn(&ObjectKey, &Body) -> bool) -> Vec<ObjectKey> {
        self.objects.iter().filter(|(key, entry)| fits(key, &entry.body)).map(|(key, _)| key.clone()).collect()
    }

    pub fn targets(&self) -> impl Iterator<Item = (&ObjectKey, &TargetObject)> {
        Kind::targets().flat_map(|kind| self.of_kind(kind)).filter_map(as_target)
    }

    pub fn targets_in(&self, namespace: &str) -> impl Iterator<Item = (&ObjectKey, &TargetObject)> {
        let namespace = ArcStr::from(namespace);
        let of_role = move |kind| {
            let first = ObjectKey::new(kind, namespace.clone(), "");
            let entries = self.objects.range(&first..);
            entries.take_while(move |(key, _)| key.kind == kind && key.namespace == first.namespace)
        };
        Kind::targets().flat_map(of_role).filter_map(as_target)
    }

    pub fn exposers(&self) -> impl Iterator<Item = &ExposerPlan> {
        Kind::targets().flat_map(|kind| self.of_kind(kind)).filter_map(|(_, entry)| match &entry.body {
            Body::Exposer(plan) => Some(&**plan),
            _ => None,
        })
    }

    pub fn records(&self) -> impl Iterator<Item = (&ObjectKey, &RecordSecret)> {
        self.of_kind(Kind::Record).filter_map(|(key, _)| Some((key, self.record(key)?)))
    }

    pub fn target(&self, key: &ObjectKey) -> Option<&TargetObject> {
        if let Body::Target(target) = &self.objects.get(key)?.body { Some(target) } else { None }
    }

    pub fn record(&self, key: &ObjectKey) -> Option<&RecordSecret> {
        if let Body::Record(record) = &self.objects.get(key)?.body { Some(record) } else { None }
    }

    pub fn secret(&self, key: &ObjectKey) -> Option<&SecretObject> {
        if let Body::Secret(secret) = &self.objects.get(key)?.body { Some(secret) } else { None }
    }

    pub fn issuer(&self, key: &ObjectKey) -> Option<&Issuer> {
        if let Body::Issuer(issuer) = &self.objects.get(key)?.body { Some(issuer) } else { None }
    }

    /// The certificate in a Secret, or in a Route's `spec.tls`.
    pub fn held_by(&self, key: &ObjectKey) -> Option<&Certificate> {
        if let Some(record) = self.record(key) {
            return record.certificate.as_ref();
        }
        self.secret(key).map_or_else(|| self.target(key)?.tls.inline(), |secret| secret.certificate.as_ref())
    }

    pub fn router_may_read(&self, secret: &ObjectKey) -> bool {
        self.objects.get(secret).is_some_and(|entry| self.router.readable_secrets.contains(&entry.preconditions.uid))
    }

    /// The certificate that the router, or the pod behind it, has for a target.
    fn presented(&self, key: &ObjectKey) -> Option<&Certificate> {
        let target = self.target(key)?;
        match (target.delivery, &target.tls) {
            (
                Delivery::OwnSecret
                | Delivery::SharedSecret
                | Delivery::GrantedSecret
                | Delivery::Cluster { linked: true },
                _,
            ) => self.held_by(&target.secret(key)),
            (_, TargetTls::External(name)) => {
                let secret = key.secret_beside(name);
                self.held_by(&secret).filter(|_| self.router_may_read(&secret))
            }
            (_, tls) => tls.inline(),
        }
    }

    /// What clients get from a target.
    pub fn served(&self, key: &ObjectKey) -> Option<&Certificate> {
        self.presented(key).filter(|certificate| !self.router.admission(Some(certificate)).refused_for_tls())
    }

    /// Those that the object will have after its next write.
    pub fn next_preconditions(&self, key: &ObjectKey) -> Preconditions {
        let version = self.version + 1;
        let uid = self.objects.get(key).map(|entry| entry.preconditions.uid.clone());
        Preconditions { uid: uid.unwrap_or_else(|| format!("uid-{version}").into()), version }
    }

    pub fn put(&mut self, by: Actor, key: &ObjectKey, body: Body, now: Time) -> Change {
        let preconditions = self.next_preconditions(key);
        self.version = preconditions.version;
        let creator = self.objects.get(key).map_or(&by, |entry| &entry.creator).clone();
        if let Body::Exposer(plan) = &body {
            self.router.add_exposer(plan, now);
        }
        if key.kind == Kind::ROUTE {
            self.router.note_change(now);
        }
        self.facts.extend(facts::written(by, key, &body));
        self.objects.insert(key.clone(), Entry { preconditions, creator: creator.clone(), body });
        let change = self.view(key);
        self.changes.push((change.clone(), creator));
        self.let_routers_see(key, now);
        change
    }

    /// For a change to a target, or to a Secret that targets may use.
    pub fn let_routers_see(&mut self, changed: &ObjectKey, now: Time) {
        let candidates = (changed.kind == Kind::TlsSecret).then(|| self.targets()).into_iter().flatten();
        let users = candidates.filter(|(key, target)| target.secret(key) == *changed);
        let users: Vec<_> =
            users.map(|(key, _)| key.clone()).chain(self.target(changed).map(|_| changed.clone())).collect();
        for key in users {
            self.router.load(&key, self.served(&key).cloned(), now);
            self.update_admission(&key, now);
        }
    }

    /// The router answers a change to a Route with a write of its own.
    fn update_admission(&mut self, key: &ObjectKey, now: Time) {
        let Some(target) = self.target(key).filter(|_| key.kind == Kind::ROUTE) else { return };
        let is_unreadable = target.tls.external().is_some() && self.presented(key).is_none();
        let admission = if is_unreadable {
            refused("ExternalCertificateGetFailed".into(), "it cannot read the Secret")
        } else {
            self.router.admission(self.presented(key))
        };
        if admission != target.admission {
            let target = TargetObject { admission, ..target.clone() };
            self.put(Actor::Other, key, Body::Target(Box::new(target)), now);
        }
    }

    pub fn admit(&mut self, exposer: &ObjectKey, uid: &ArcStr) {
        self.router.unadmitted.remove(uid);
        self.touch(exposer, uid);
    }

    /// Shows the watches a new version of the object.
    fn touch(&mut self, key: &ObjectKey, uid: &ArcStr) {
        let Some(entry) = self.objects.get_mut(key).filter(|entry| entry.preconditions.uid == *uid) else { return };
        self.version += 1;
        entry.preconditions.version = self.version;
        let creator = entry.creator.clone();
        self.changes.push((self.view(key), creator));
    }

    pub fn delete(&mut self, by: Actor, key: &ObjectKey, now: Time) {
        if let Some(Entry { preconditions, body, .. }) = self.objects.get(key)
            && (self.holds_exposers && matches!(body, Body::Exposer(_))
                || self.holds_backends && matches!(body, Body::Backend))
        {
            let uid = preconditions.uid.clone();
            self.terminating.entry(uid.clone()).or_insert(now);
            return self.touch(key, &uid);
        }
        let Some(entry) = self.objects.remove(key) else { return };
        self.version += 1;
        self.changes.push((Change { key: key.clone(), version: self.version, object: None }, entry.creator));
        self.facts.extend(facts::issuer_edited(&by, key));
        self.facts.push(Fact::Deleted { by, id: facts::object_id(key) });
        match entry.body {
            Body::Exposer(_) => self.router.remove_exposer(key, now),
            Body::Target(_) => {
                self.router.load(key, None, now);
                for orphan in self.keys(|_, body| body.owner() == Some(&entry.preconditions.uid)) {
                    self.delete(Actor::Other, &orphan, now);
                }
            }
            Body::Secret(_) => self.let_routers_see(key, now),
            _ => {}
        }
    }

    /// The object as a read would show it.
    pub fn view(&self, key: &ObjectKey) -> Change {
        let entry = self.objects.get(key);
        let mut object = entry.and_then(|entry| entry.body.read(key, entry.preconditions.clone()));
        if let Some(Object::Exposer(exposer)) = &mut object {
            let exposer = Arc::make_mut(exposer);
            if self.router.unadmitted.contains(&exposer.preconditions.uid) {
                exposer.admission = Admission::Pending;
            }
            exposer.terminating_since = self.terminating.get(&exposer.preconditions.uid).copied();
            if self.drops_exposer_annotations {
                exposer.revision.clear();
            }
        }
        if let Some(Object::Backend(backend)) = &mut object {
            Arc::make_mut(backend).terminating_since = self.terminating.get(&backend.preconditions.uid).copied();
        }
        Change { key: key.clone(), version: entry.map_or(0, |entry| entry.preconditions.version), object }
    }
}
