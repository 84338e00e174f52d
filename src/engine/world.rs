//! All that the watches have shown, and which work each change concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Config;
use super::index::{Age, Index};
use super::queue::Work;
use super::store::Store;
use crate::model::{
    CertificateKey, Change, Exposer, Issuer, MAX_NAMES, Names, Object, ObjectKey, Record, Replicas, Role, StoredRecord,
    Target, Time, Want,
};

pub const TARGET_KINDS: [Role; 2] = [Role::ROUTE, Role::INGRESS];
/// Where two have one name, the earlier kind is meant.
pub const ISSUER_KINDS: [Role; 3] = [Role::CLUSTER_ISSUER, Role::ACME_ISSUER, Role::CONFIG_MAP_ISSUER];

pub struct World {
    pub config: Config,
    pub store: Store,
    pub index: Index,
    pub records_readable: bool,
    pub has_route_api: bool,
}

pub fn secret_key(target: &Target, want: &Want) -> Option<ObjectKey> {
    _ = target;
    want.secret.clone()
}

impl World {
    pub fn new(config: Config) -> Self {
        Self { config, store: Store::default(), index: Index::default(), records_readable: true, has_route_api: true }
    }

    pub fn target(&self, key: &ObjectKey) -> Option<&Arc<Target>> {
        match self.store.get(key)? {
            Object::Target(target) => Some(target),
            _ => None,
        }
    }

    pub fn exposer(&self, key: &ObjectKey) -> Option<&Arc<Exposer>> {
        match self.store.get(key)? {
            Object::Exposer(exposer) => Some(exposer),
            _ => None,
        }
    }

    pub fn exposers<'a>(
        &'a self,
        namespace: Option<&'a Arc<str>>,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Exposer)> {
        let objects = TARGET_KINDS.into_iter().flat_map(move |role| self.store.range(role, namespace));
        objects.filter_map(|(key, object)| match object {
            Object::Exposer(exposer) => Some((key, &**exposer)),
            _ => None,
        })
    }

    pub fn exposer_kind(&self) -> Role {
        if self.has_route_api { Role::ROUTE } else { Role::INGRESS }
    }

    pub fn issuer(&self, key: &ObjectKey) -> Option<&Arc<Issuer>> {
        match self.store.get(key)? {
            Object::Issuer(issuer) => Some(issuer),
            _ => None,
        }
    }

    pub fn is_shared(&self, issuer: &ObjectKey) -> bool {
        issuer.namespace.is_empty() || issuer.namespace == self.config.install
    }

    /// The issuers that a namespace may use: its own first, then the shared ones.
    pub fn issuers_for(&self, namespace: &Arc<str>) -> Vec<&Arc<Issuer>> {
        let cluster = Arc::default();
        let own = (*namespace != self.config.install).then_some(namespace);
        let mut issuers = Vec::new();
        for namespace in own.into_iter().chain([&cluster, &self.config.install]) {
            let objects = ISSUER_KINDS.into_iter().flat_map(|role| self.store.range(role, Some(namespace)));
            issuers.extend(objects.filter_map(|(_, object)| match object {
                Object::Issuer(issuer) => Some(issuer),
                _ => None,
            }));
        }
        issuers
    }

    pub fn record_key(&self, key: &CertificateKey) -> ObjectKey {
        ObjectKey::new(Role::Record, self.config.install.clone(), key.record_name.clone())
    }

    pub fn stored_record(&self, key: &CertificateKey) -> Option<&StoredRecord> {
        match self.store.get(&self.record_key(key))? {
            Object::Record(stored) => Some(stored),
            _ => None,
        }
    }

    pub fn record(&self, key: &CertificateKey) -> Option<&Record> {
        self.stored_record(key)?.content.as_ref().ok()
    }

    pub fn certificate_of(&self, record: &ObjectKey) -> Option<CertificateKey> {
        readable(self.store.get(record)).map(Record::key)
    }

    pub fn predecessor_leads_until(&self) -> Option<Time> {
        self.store.range(Role::PredecessorLock, None).find_map(|(_, object)| match object {
            Object::PredecessorLock(until) => Some(*until),
            _ => None,
        })
    }

    /// Where exposers in other namespaces should lead.
    pub fn replicas(&self) -> Option<Replicas> {
        let slices = self.store.range(Role::Replicas, None).filter_map(|(_, object)| match object {
            Object::Replicas(replicas) if !replicas.addresses.is_empty() => Some(&**replicas),
            _ => None,
        });
        slices.max_by_key(|replicas| replicas.addresses.len()).or(self.config.own_pod.as_ref()).cloned()
    }

    /// Certificates come before targets, which report on them.
    pub fn all_work(&self) -> Vec<Work> {
        let mut works: Vec<Work> = self.index.certificates(None).cloned().map(Work::Certificate).collect();
        for role in ISSUER_KINDS.into_iter().chain(TARGET_KINDS).chain([Role::Backend]) {
            works.extend(self.store.range(role, None).filter_map(|(key, object)| work_of(key, object)));
        }
        works
    }

    /// Takes a change in, and returns the work to look at.
    pub fn apply(&mut self, change: Change) -> Vec<Work> {
        let (key, after) = (change.key.clone(), change.object.clone());
        let before = self.store.put(change);
        let mut certificates = Vec::new();
        let mut others = Vec::new();
        match key.role {
            // Most changes are no concern of the targets that share its certificate.
            Role::ROUTE | Role::INGRESS if same_to_siblings(before.as_ref(), after.as_ref()) => {
                others.extend(self.index.wanted_by(&key).iter().cloned().map(Work::Certificate));
            }
            Role::ROUTE | Role::INGRESS => certificates = self.relink(&key, before.as_ref(), &mut others),
            Role::ACME_ISSUER | Role::CLUSTER_ISSUER | Role::CONFIG_MAP_ISSUER => {
                let substance = |object: &Option<Object>| match object {
                    Some(Object::Issuer(issuer)) => Some((issuer.rank, issuer.revision.clone())),
                    _ => None,
                };
                if substance(&before) != substance(&after) {
                    certificates
                        .extend(self.index.certificates((!self.is_shared(&key)).then_some(&key.namespace)).cloned());
                }
            }
            Role::Record => {
                let (was, is) = (readable(before.as_ref()), readable(after.as_ref()));
                if let Some(record) = is.or(was) {
                    let certificate = record.key();
                    let choices = self.index.shared_choices.len();
                    self.index.set_record(&certificate, was, is);
                    if self.index.shared_choices.len() < choices {
                        certificates.extend(self.index.certificates(None).cloned());
                    }
                    let sharing_a_name = record.names.iter().flat_map(|name| self.index.with_name(name));
                    certificates.extend(sharing_a_name.cloned().chain([certificate]));
                    // An issuer reports the limits on its account, and any of them may have this one.
                    let mut backoffs = [was, is].into_iter().flatten().flat_map(|record| &record.backoff);
                    if backoffs.any(|backoff| backoff.limit.is_some()) {
                        let issuers = ISSUER_KINDS.into_iter().flat_map(|role| self.store.range(role, None));
                        others.extend(issuers.map(|(key, _)| Work::Issuer(key.clone())));
                    }
                } else if !self.store.is_listing(&key) {
                    let owner = self.index.certificates(None).find(|owner| owner.record_name == key.name);
                    certificates.extend(owner.cloned());
                }
            }
            Role::TlsSecret => {
                let users = self.index.secret_users(&key).iter();
                certificates.extend(users.flat_map(|user| self.index.wanted_by(user)).cloned());
            }
            Role::Replicas => {
                others.extend(self.store.range(Role::Backend, None).map(|(key, _)| Work::Backend(key.clone())))
            }
            Role::Backend | Role::PredecessorLock => {}
        }
        for object in before.iter().chain(&after) {
            others.extend(work_of(&key, object));
            if let Object::Exposer(exposer) = object {
                others.push(Work::Backend(ObjectKey::new(Role::Backend, key.namespace.clone(), &*exposer.service)));
            }
        }
        certificates.sort();
        certificates.dedup();
        let targets = certificates.iter().flat_map(|key| self.index.targets_of(key)).cloned().map(Work::Target);
        certificates.iter().cloned().map(Work::Certificate).chain(targets).chain(others).collect()
    }

    /// Returns the certificates that gained, lost or still have this target.
    fn relink(&mut self, key: &ObjectKey, before: Option<&Object>, woken: &mut Vec<Work>) -> Vec<CertificateKey> {
        let before = match before {
            Some(Object::Target(target)) => Some(target.clone()),
            _ => None,
        };
        let mut affected = vec![key.clone()];
        for (target, uses) in [(before, false), (self.target(key).cloned(), true)] {
            let Some(target) = target else { continue };
            for secret in target.wants.iter().filter_map(|want| secret_key(&target, want)) {
                affected.extend_from_slice(self.index.secret_users(&secret));
                self.index.set_secret_user(secret, key, uses, &age_in(&self.store));
            }
        }
        affected.sort();
        affected.dedup();
        let (mut certificates, mut by_secret) = (BTreeSet::new(), BTreeMap::new());
        for other in affected {
            let wanted: Vec<_> = self.target(&other).map_or_else(Vec::new, |target| {
                let certificate = |want: &Want| match secret_key(target, want).filter(|_| other.role == Role::INGRESS) {
                    Some(secret) => {
                        by_secret.entry(secret).or_insert_with_key(|secret| self.certificate_in(secret)).clone()
                    }
                    None => CertificateKey::new(other.namespace.clone(), want.names.clone()),
                };
                target.wants.iter().map(certificate).collect()
            });
            certificates.extend(wanted.iter().cloned());
            if other == *key || wanted != self.index.wanted_by(&other) {
                certificates.extend(self.index.set_wants(&other, wanted, &age_in(&self.store)));
            }
            woken.extend(self.target(&other).map(|_| Work::Target(other.clone())));
        }
        certificates.into_iter().collect()
    }

    /// Ingress entries that name one Secret share one certificate, for all their hosts.
    fn certificate_in(&self, secret: &ObjectKey) -> CertificateKey {
        let users = self.index.secret_users(secret).iter().filter(|user| user.role == Role::INGRESS);
        let wants = users.filter_map(|user| self.target(user)).flat_map(|user| &user.wants);
        let shared = wants.filter(|want| want.secret.as_ref() == Some(secret));
        let hosts: BTreeSet<&String> = shared.flat_map(|want| want.names.iter()).collect();
        // One name too many is enough to have it refused.
        let names = Names::new(Names::new(hosts.into_iter().cloned()).iter().take(MAX_NAMES + 1).cloned());
        CertificateKey::new(secret.namespace.clone(), names)
    }
}

fn same_to_siblings(before: Option<&Object>, after: Option<&Object>) -> bool {
    let (Some(Object::Target(a)), Some(Object::Target(b))) = (before, after) else { return false };
    (&a.preconditions.uid, a.managed, &a.wants, &a.settings, &a.fault)
        == (&b.preconditions.uid, b.managed, &b.wants, &b.settings, &b.fault)
        && (a.status.install == b.status.install || a.status.install.is_none())
}

fn age_in(store: &Store) -> impl Age {
    |key: &ObjectKey| match store.get(key)? {
        Object::Target(target) => Some(target.created),
        _ => None,
    }
}

fn readable(object: Option<&Object>) -> Option<&Record> {
    match object? {
        Object::Record(stored) => stored.content.as_ref().ok(),
        _ => None,
    }
}

fn work_of(key: &ObjectKey, object: &Object) -> Option<Work> {
    let work = match object {
        Object::Target(_) => Work::Target,
        Object::Exposer(_) => Work::Sweep,
        Object::Issuer(_) => Work::Issuer,
        Object::Backend(_) => Work::Backend,
        _ => return None,
    };
    Some(work(key.clone()))
}
