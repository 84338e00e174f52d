//! The objects in the model cluster, and what `api` would read from each.

use std::collections::BTreeMap;
use std::sync::Arc;

use arcstr::ArcStr;
use route_acme::model::*;

#[derive(Clone)]
pub enum Body {
    Target(Box<TargetObject>),
    Exposer(Box<ExposerPlan>),
    Record(Box<RecordSecret>),
    Secret(Box<SecretObject>),
    Backend,
    Issuer(Arc<Issuer>),
    Grant(Grant),
    /// openshift-acme's, with the time at which it runs out.
    PredecessorLock(Time),
    /// One of openshift-acme's, with its host and the time at which it was made.
    PredecessorsExposer(String, Time),
}

/// A user's target of any kind.
#[derive(Clone)]
pub struct TargetObject {
    pub hosts: Vec<String>,
    pub managed: bool,
    pub settings: Settings,
    pub delivery: Delivery,
    /// Whether a Route with inline delivery also wants a copy in a Secret.
    pub wants_copy: bool,
    /// Those of `hosts` that it does not route itself.
    pub other_names: Vec<String>,
    pub class: Option<&'static str>,
    /// Each is `key=value`.
    pub labels: TextList,
    /// The default is the target's own name.
    pub secret_name: Option<&'static str>,
    /// The default is the target's own namespace.
    pub secret_namespace: Option<&'static str>,
    pub tls: TargetTls,
    pub admission: Admission,
    pub status: Option<Status>,
    pub last_editor: Option<&'static str>,
    pub created: Time,
}

/// A Route's `spec.tls`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum TargetTls {
    #[default]
    Absent,
    /// It sets a termination and holds no certificate.
    Empty,
    Inline(Certificate),
    External(ArcStr),
}

#[derive(Clone, Default)]
pub struct RecordSecret {
    pub record: Record,
    /// Keys are numbers here.
    pub next_key: Option<u64>,
    /// By serial number.
    pub revoking: BTreeMap<String, Certificate>,
    pub certificate: Option<Certificate>,
}

#[derive(Clone)]
pub struct SecretObject {
    pub certificate: Option<Certificate>,
    pub manager: SecretManager,
    /// The UID of the Route that owns it.
    pub owner: Option<ArcStr>,
    /// The fingerprint that was written to it with `replace`.
    pub taken: Option<String>,
}

impl SecretObject {
    pub fn of(manager: SecretManager, certificate: Option<Certificate>) -> Self {
        Self { certificate, manager, owner: None, taken: None }
    }

    pub fn is_watched(&self) -> bool {
        self.manager == SecretManager::Us || self.is_backup()
    }

    pub fn is_backup(&self) -> bool {
        matches!(self.manager, SecretManager::Backup(_))
    }
}

impl TargetTls {
    pub fn inline(&self) -> Option<&Certificate> {
        if let Self::Inline(certificate) = self { Some(certificate) } else { None }
    }

    pub fn external(&self) -> Option<&ArcStr> {
        if let Self::External(name) = self { Some(name) } else { None }
    }
}

impl Body {
    /// The UID of the object with which the garbage collector deletes it.
    pub fn owner(&self) -> Option<&ArcStr> {
        match self {
            Self::Exposer(plan) => Some(&plan.owner_uid),
            Self::Secret(secret) => secret.owner.as_ref(),
            _ => None,
        }
    }

    /// As the install that made it reads it.
    pub fn read(&self, key: &ObjectKey, preconditions: Preconditions) -> Option<Object> {
        Some(match self {
            Self::Target(target)
                if !target.managed && target.status.is_none() && target.delivery != Delivery::SharedSecret =>
            {
                return None;
            }
            Self::Target(target) => Object::Target(Arc::new(target.read(key, preconditions))),
            Self::Exposer(plan) => Object::Exposer(Arc::new(Exposer {
                preconditions,
                created: Time::default(),
                manager: ExposerManager::ThisInstall,
                host: plan.host.clone(),
                path: plan.path.clone(),
                service: plan.service.to_string(),
                admission: super::router::admitted(),
                revision: plan.revision(),
                terminating_since: None,
            })),
            Self::Record(secret) => Object::Record(Arc::new(StoredRecord {
                preconditions,
                content: Ok(secret.record.clone()),
                requests: None,
            })),
            Self::Secret(secret) => Object::TlsSecret(Arc::new(TlsSecret {
                preconditions,
                manager: secret.manager.clone(),
                owner: secret.owner.clone(),
                certificate: secret.certificate.clone().map(Arc::new),
                has_key: secret.certificate.is_some(),
                added: None,
                copies: TextList::default(),
                taken: secret.taken.is_some(),
                holds_foreign_pair: secret
                    .taken
                    .as_ref()
                    .zip(secret.certificate.as_ref())
                    .is_some_and(|(ours, held)| *ours != held.fingerprint),
            })),
            Self::PredecessorLock(until) => Object::PredecessorLock(*until),
            Self::PredecessorsExposer(host, created) => Object::Exposer(Arc::new(Exposer {
                preconditions,
                created: *created,
                manager: ExposerManager::Predecessor,
                host: host.clone(),
                path: challenge_path("old"),
                service: "old".into(),
                admission: super::router::admitted(),
                revision: String::new(),
                terminating_since: None,
            })),
            Self::Grant(grant) => Object::ReferenceGrant(Arc::new(grant.clone())),
            Self::Backend => Object::Backend(Arc::new(Backend { preconditions, terminating_since: None })),
            Self::Issuer(issuer) => Object::Issuer(Arc::new(Issuer { preconditions, ..(**issuer).clone() })),
        })
    }
}

impl TargetObject {
    pub fn secret(&self, key: &ObjectKey) -> ObjectKey {
        let beside = key.secret_beside(self.secret_name.unwrap_or(&key.name));
        ObjectKey { namespace: self.secret_namespace.map_or(beside.namespace, Into::into), ..beside }
    }

    fn read(&self, key: &ObjectKey, preconditions: Preconditions) -> Target {
        let relies = !self.managed && self.delivery == Delivery::SharedSecret;
        let secret = (self.wants_copy || self.delivery != Delivery::Inline).then(|| self.secret(key));
        let want = || Want { names: Names::new(self.hosts.clone()), secret, delivery: self.delivery };
        let exposer_kinds: &[_] = match key.kind {
            Kind::ROUTE => &[ExposerKind::Route],
            Kind::INGRESS => &[ExposerKind::Route, ExposerKind::Ingress],
            Kind::Target(TargetKind::Gateway) => &[ExposerKind::HttpRoute],
            _ => &[],
        };
        let switch = || Switch { secret: self.secret(key).name, consequences: "", undo: "undo".to_owned() };
        let switches = (self.delivery == Delivery::Cluster { linked: false }).then(switch).into_iter().collect();
        let extras = Extras { other_names: self.other_names.clone(), switches, ..Extras::default() };
        Target {
            key: key.clone(),
            preconditions,
            created: self.created,
            managed: self.managed,
            by_namespace: false,
            extras: (extras != Extras::default()).then(|| Box::new(extras)),
            wants: self.managed.then(want).into_iter().collect(),
            relies_on: relies.then(|| (self.secret(key), Names::new(self.hosts.clone()))).into_iter().collect(),
            sites: (key.kind == Kind::Target(TargetKind::AcmeCertificate)).then(Box::default),
            settings: Arc::new(self.settings.clone()),
            fault: None,
            warnings: Vec::new(),
            admission: self.admission.clone(),
            tls: RouteTls {
                present: self.tls != TargetTls::Absent,
                certificate: self.tls.inline().cloned().map(Arc::new),
                has_key: self.tls.inline().is_some(),
                external: self.tls.external().cloned(),
            },
            exposer_kinds,
            class: self.class.map(Into::into),
            exposer_style: ExposerStyle {
                copied_labels: self.labels.clone(),
                plain_http: self.delivery == Delivery::OwnSecret,
                ..ExposerStyle::default()
            },
            status: self.status.as_ref().map(Status::hint).unwrap_or_default(),
            router_host: None,
            last_editors: self.last_editor.map(|name| text::quoted(name).into()),
        }
    }
}
