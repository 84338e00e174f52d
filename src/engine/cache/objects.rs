//! The cache, and typed look-ups of the objects in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arcstr::ArcStr;
use strum::VariantArray;

use super::index::Index;
use super::store::Store;
use crate::engine::config::Config;
use crate::engine::policy::renewal;
use crate::engine::policy::schedule::Schedules;
use crate::model::{
    Certificate, CertificateKey, Current, Duration, Exposer, ExposerKind, HostRouting, Issuer, Kind, Labels, Namespace,
    Object, ObjectKey, Record, Replicas, Revocation, Source, StoredRecord, Target, Time, TlsSecret, Want, minutes,
    router_grant_name,
};

/// The longest that we believe an openshift-acme lock can last.
/// The default is a minute; the rest allows for other flags and a wrong clock.
const LONGEST_LOCK: Duration = minutes(10);

pub struct Cache {
    pub config: Config,
    pub store: Store,
    pub index: Index,
    records_readable: bool,
    /// Whether the API of each exposer kind has answered since our start.
    /// A kind is absent until it has been listed or found unavailable.
    api_exists: BTreeMap<Kind, bool>,
    /// The watches of targets that cannot be read now.
    unreadable: BTreeSet<Source>,
    /// The Gateways that name Secrets in other namespaces, as they were read.
    pub(super) unrestricted: BTreeMap<ObjectKey, Arc<Target>>,
    /// Each namespace's budget of names.
    pub(super) budgets: BTreeMap<ArcStr, Budget>,
}

/// How many names a namespace has in the cache. See `cache::budget`.
#[derive(Default, PartialEq)]
pub(super) struct Budget {
    /// The number of names in the namespace's targets.
    pub used: usize,
    /// The number of names in the namespace's records.
    pub on_record: usize,
    /// The targets whose names were dropped, each with the room that it needs to get some of them back.
    pub truncated: BTreeMap<ObjectKey, usize>,
}

impl Cache {
    pub fn new(config: Config) -> Self {
        let (store, index, api_exists, unreadable, budgets) = Default::default();
        Self {
            config,
            store,
            index,
            unrestricted: BTreeMap::new(),
            records_readable: true,
            api_exists,
            unreadable,
            budgets,
        }
    }

    /// Returns whether this changes anything that reconciles depend on.
    pub fn set_available(&mut self, source: Source, readable: bool, api_exists: bool) -> bool {
        let kind = source.kind;
        if readable {
            self.unreadable.remove(&source);
        } else if kind.target_kind().is_some() || Kind::ROUTER_GRANT.contains(&kind) {
            self.unreadable.insert(source);
        }
        if kind == Kind::Record {
            return std::mem::replace(&mut self.records_readable, readable) != readable;
        }
        let Some(exposer) = kind.exposer_kind() else { return false };
        let had_api = self.has_api(exposer);
        // An API that has answered once still counts as present: a later 404 is an outage.
        // Switching to another exposer kind would put two exposers on one path.
        *self.api_exists.entry(kind).or_default() |= api_exists;
        had_api != self.has_api(exposer)
    }

    fn has_api(&self, kind: ExposerKind) -> bool {
        self.api_exists.get(&kind.watched_as()) != Some(&false)
    }

    /// Whether the namespace has truncated targets. If so, one may use a Secret for names that the cache does not show.
    pub fn is_past_budget(&self, namespace: &str) -> bool {
        self.budgets.get(namespace).is_some_and(|budget| !budget.truncated.is_empty())
    }

    pub fn shows_all_targets_in(&self, namespace: &ArcStr) -> bool {
        let is_needed = |source: &&Source| source.kind.target_kind().is_some_and(|kind| !kind.is_optional());
        !self.unreadable.iter().filter(is_needed).any(|source| source.covers(namespace))
    }

    /// Whether the watches show that the Role or the RoleBinding which lets the routers read this Secret is missing.
    pub fn lacks_router_grant(&self, secret: &ObjectKey, uid: &str) -> bool {
        Kind::ROUTER_GRANT.into_iter().any(|kind| {
            let key = ObjectKey::new(kind, secret.namespace.clone(), router_grant_name(secret, uid));
            self.store.has_watched(&key, 1)
                && self.store.get(&key).is_none()
                && !self.unreadable.iter().any(|it| it.kind == kind && it.covers(&key.namespace))
        })
    }

    pub fn records_are_readable(&self) -> bool {
        self.records_readable
    }

    /// The kind of exposer to use for a host. None if the cluster has no API for any kind that could reach it.
    pub fn exposer_kind_for(&self, routing: &HostRouting) -> Option<ExposerKind> {
        let reaches = |kind: &ExposerKind| match kind {
            ExposerKind::Route => routing.class.as_ref().is_none_or(|class| self.class_makes_routes(class)),
            ExposerKind::Ingress | ExposerKind::HttpRoute => true,
        };
        routing.exposer_kinds.iter().copied().filter(reaches).find(|kind| self.has_api(*kind))
    }

    /// Whether OpenShift turns Ingresses of this class into Routes.
    /// A project admin's install may not read IngressClasses, and then goes by the `openshift-` prefix.
    fn class_makes_routes(&self, class: &ArcStr) -> bool {
        match self.store.get(&ObjectKey::new(Kind::IngressClass, "", class.clone())) {
            Some(Object::IngressClass { makes_routes }) => *makes_routes,
            _ => class.starts_with("openshift-"),
        }
    }

    /// Whether we manage the target. A Route that is opted in only by its Namespace is left alone while it holds a key
    /// and certificate that we did not order.
    pub fn manages(&self, target: &Target) -> bool {
        let is_ours = |held: &Arc<Certificate>| {
            target.status.order_url_of(held).is_some() && target.status.serial.is_some()
                || self.records_near(&target.key.namespace, held).any(|record| record.has_ordered(&held.serial))
        };
        target.managed
            && (!target.by_namespace || !target.tls.has_key || target.tls.certificate.as_ref().is_some_and(is_ours))
    }

    fn namespace(&self, name: &ArcStr) -> Option<&Namespace> {
        match self.store.get(&ObjectKey::new(Kind::Namespace, ArcStr::new(), name.clone()))? {
            Object::Namespace(namespace) => Some(namespace),
            _ => None,
        }
    }

    /// The Namespace's labels. None where we may not watch Namespaces.
    pub fn namespace_labels(&self, name: &ArcStr) -> Option<Labels> {
        self.namespace(name).map(|namespace| namespace.labels.pairs().collect())
    }

    pub fn schedules<'a>(&'a self, target: &'a Target, issuer: Option<&ObjectKey>) -> Schedules<'a> {
        Schedules {
            target: Some(&target.settings.schedule),
            namespace: self.namespace(&target.key.namespace).map(|namespace| &namespace.schedule),
            issuer: issuer.and_then(|key| self.issuer(key)).map(|issuer| &issuer.schedule),
        }
    }

    /// Like [`Self::schedules`], with the issuer that was last chosen for the certificate.
    pub fn schedules_for<'a>(&'a self, target: &'a Target, key: &CertificateKey) -> Schedules<'a> {
        self.schedules(target, self.record(key).and_then(|record| Some(&record.choice.as_ref()?.issuer)))
    }

    /// When the certificate is to be renewed. `deciding` is the target whose settings it follows.
    pub fn renewal_time(&self, key: &CertificateKey, current: &Current, deciding: Option<&Target>) -> Time {
        let window = deciding.and_then(|target| self.schedules_for(target, key).renew_window());
        renewal::scheduled_at(key, current, deciding.and_then(|target| target.settings.renew_before), window)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        let objects = Kind::targets().flat_map(|kind| self.store.range(kind, None));
        objects.filter_map(|(_, object)| object.as_target()).map(|target| &**target)
    }

    pub fn managed_targets(&self) -> impl Iterator<Item = &Target> {
        self.targets().filter(|target| self.manages(target))
    }

    /// Each of the target's wants, with the certificate that serves it.
    pub fn wants_of<'a, 't>(
        &'a self,
        target: &'t Target,
    ) -> impl Iterator<Item = (&'t Want, &'a CertificateKey)> + use<'a, 't> {
        target.wants.iter().zip(self.index.wanted_by(&target.key))
    }

    pub fn target(&self, key: &ObjectKey) -> Option<&Arc<Target>> {
        self.store.get(key)?.as_target()
    }

    pub fn exposer(&self, key: &ObjectKey) -> Option<&Arc<Exposer>> {
        match self.store.get(key)? {
            Object::Exposer(exposer) => Some(exposer),
            _ => None,
        }
    }

    pub fn exposers<'a>(&'a self, namespace: Option<&'a ArcStr>) -> impl Iterator<Item = (&'a ObjectKey, &'a Exposer)> {
        let objects = ExposerKind::VARIANTS.iter().flat_map(move |kind| self.store.range(kind.watched_as(), namespace));
        objects.filter_map(|(key, object)| match object {
            Object::Exposer(exposer) => Some((key, &**exposer)),
            _ => None,
        })
    }

    /// The exposers of any kind that have this name.
    pub fn exposers_named(&self, namespace: &ArcStr, name: &str) -> impl Iterator<Item = &Arc<Exposer>> {
        ExposerKind::VARIANTS
            .iter()
            .filter_map(move |kind| self.exposer(&ObjectKey::new(kind.watched_as(), namespace.clone(), name)))
    }

    /// All backups in this namespace of the same object as `secret`, the oldest first.
    pub fn backups_beside(&self, key: &ObjectKey, secret: &TlsSecret) -> Vec<&ObjectKey> {
        let of = secret.backup().map(|backup| &backup.of);
        let beside = self.store.range(Kind::TlsSecret, Some(&key.namespace)).filter_map(|(key, object)| match object {
            Object::TlsSecret(other) => {
                other.backup().filter(|it| Some(&it.of) == of).map(|it| (it.made, other.preconditions.version, key))
            }
            _ => None,
        });
        beside.collect::<BTreeSet<_>>().into_iter().map(|(.., key)| key).collect()
    }

    pub fn issuer(&self, key: &ObjectKey) -> Option<&Arc<Issuer>> {
        self.store.get(key)?.as_issuer()
    }

    pub fn issuers(&self) -> impl Iterator<Item = &Arc<Issuer>> {
        Kind::ISSUERS
            .into_iter()
            .flat_map(|kind| self.store.range(kind, None))
            .filter_map(|(_, object)| object.as_issuer())
    }

    pub fn is_shared(&self, issuer: &ObjectKey) -> bool {
        issuer.namespace.is_empty() || issuer.namespace == self.config.install
    }

    /// The issuers that a namespace may use: its own first, then the shared ones.
    pub fn issuers_for(&self, namespace: &ArcStr) -> Vec<&Arc<Issuer>> {
        let cluster = Arc::default();
        let own = (*namespace != self.config.install && !self.config.shared_issuers_only).then_some(namespace);
        let mut issuers = Vec::new();
        for namespace in own.into_iter().chain([&cluster, &self.config.install]) {
            let objects = Kind::ISSUERS.into_iter().flat_map(|kind| self.store.range(kind, Some(namespace)));
            issuers.extend(objects.filter_map(|(_, object)| object.as_issuer()));
        }
        issuers
    }

    pub fn record_key(&self, key: &CertificateKey) -> ObjectKey {
        self.key_of_record_named(&key.record_name)
    }

    fn key_of_record_named(&self, name: &ArcStr) -> ObjectKey {
        ObjectKey::new(Kind::Record, self.config.install.clone(), name.clone())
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
        self.store.get(record)?.as_record().map(Record::key)
    }

    /// The records in a namespace that may know this certificate.
    /// Only its first name is looked up, since the record that ordered it has all of its names.
    pub fn records_near<'a>(
        &'a self,
        namespace: &'a str,
        certificate: &'a Certificate,
    ) -> impl Iterator<Item = &'a Record> {
        let keys = certificate.names.first().into_iter().flat_map(|name| self.index.with_name(name));
        keys.filter(move |key| *key.namespace == *namespace).filter_map(|key| self.record(key))
    }

    /// A record in the namespace that has this as its current certificate, such as the old record after
    /// a change of hosts.
    pub fn record_holding(&self, namespace: &str, certificate: &Certificate) -> Option<&Record> {
        let holds = |current: &Current| current.certificate.fingerprint == certificate.fingerprint;
        let mut records = self.index.records_holding(namespace, certificate).filter_map(|name| self.record_named(name));
        records.find(|record| *record.namespace == *namespace && record.current.as_ref().is_some_and(holds))
    }

    fn record_named(&self, name: &ArcStr) -> Option<&Record> {
        self.store.get(&self.key_of_record_named(name))?.as_record()
    }

    /// The revocations of this serial number in any namespace, each with its record.
    pub fn revocations_of<'a>(&'a self, serial: &'a str) -> impl Iterator<Item = (&'a Record, &'a Revocation)> {
        let records = self.index.records_revoking(serial).filter_map(|name| self.record_named(name));
        records.filter_map(move |record| Some((record, record.revocation_of(serial)?)))
    }

    /// Whether a record says that the certificate is revoked, or its key leaked. Another namespace's record counts only
    /// if it had the same key, or ordered from a shared CA: a tenant can forge any serial number.
    pub fn is_revoked(&self, namespace: &str, certificate: &Certificate) -> bool {
        let at_shared_ca = |revocation: &Revocation| {
            let shared = || self.issuers_for(&self.config.install);
            revocation.serial == certificate.serial
                && revocation.account.is_some()
                && shared().iter().any(|issuer| issuer.directory() == Some(&revocation.directory))
        };
        let by_key = self.index.records_revoking_key(certificate.key_id).filter_map(|name| self.record_named(name));
        if by_key.flat_map(|record| &record.revocations).any(|it| it.condemns(certificate)) {
            return true;
        }
        self.index.records_revoking(&certificate.serial).filter_map(|name| self.record_named(name)).any(|record| {
            record.has_revoked(&certificate.serial)
                && certificate.names.first().is_some_and(|name| record.names.has(name))
                && (*record.namespace == *namespace || record.revocations.iter().any(at_shared_ca))
        })
    }

    /// When openshift-acme's last held lock expires, in one namespace or in all that we can see. A lock outside our
    /// namespace is ignored if it claims to last longer than a real one, since any tenant can write one.
    pub fn predecessor_leads_until(&self, namespace: Option<&ArcStr>, now: Time) -> Option<Time> {
        let ends = self.store.range(Kind::PredecessorLock, namespace).filter_map(|(key, object)| match object {
            Object::PredecessorLock(until) if key.namespace == self.config.install || *until < now + LONGEST_LOCK => {
                Some(*until)
            }
            _ => None,
        });
        ends.max().filter(|until| now < *until)
    }

    /// The controller's pods, to which exposers in other namespaces should lead.
    pub fn replicas(&self) -> Option<Replicas> {
        let slices = self.store.range(Kind::Replicas, None).filter_map(|(_, object)| match object {
            Object::Replicas(replicas) if !replicas.addresses.is_empty() => Some(&**replicas),
            _ => None,
        });
        slices.max_by_key(|replicas| replicas.addresses.len()).or(self.config.own_pod.as_ref()).cloned()
    }
}
