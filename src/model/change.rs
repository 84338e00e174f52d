//! What the watches tell the engine.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::schedule::Schedule;
use super::secret_options::SecretOptions;
use super::{Certificate, Exposer, Issuer, Kind, Outcome, Record, StoredRecord, Target, Time};
use crate::model::TextList;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    pub kind: Kind,
    /// Empty for a ClusterAcmeIssuer.
    pub namespace: ArcStr,
    pub name: ArcStr,
}

impl ObjectKey {
    pub fn new(kind: Kind, namespace: impl Into<ArcStr>, name: impl Into<ArcStr>) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// The TLS Secret of this name in the same namespace.
    pub fn secret_beside(&self, name: &str) -> Self {
        let name = if *self.name == *name { self.name.clone() } else { name.into() };
        Self::new(Kind::TlsSecret, self.namespace.clone(), name)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => out.write_str(&self.name),
            namespace => write!(out, "{namespace}/{}", self.name),
        }
    }
}

/// The state of an object that a write was planned from. The write fails against any other.
#[derive(Clone, Debug, PartialEq)]
pub struct Preconditions {
    pub uid: ArcStr,
    /// The resourceVersion, which grows with every write to objects of one kind.
    pub version: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Target(Arc<Target>),
    Exposer(Arc<Exposer>),
    GeneratedRoute(Arc<GeneratedRoute>),
    /// A Role or a RoleBinding of ours, which lets the routers read this Secret.
    RouterGrant {
        secret: ObjectKey,
    },
    Issuer(Arc<Issuer>),
    Record(Arc<StoredRecord>),
    TlsSecret(Arc<TlsSecret>),
    Backend(Arc<Backend>),
    Replicas(Arc<Replicas>),
    /// The time until which openshift-acme holds its leader lock, unless it renews the lock.
    PredecessorLock(Time),
    /// Whether OpenShift makes Routes from the Ingresses of this class.
    IngressClass {
        makes_routes: bool,
    },
    Namespace(Arc<Namespace>),
    ReferenceGrant(Arc<super::Grant>),
}

/// A Route that OpenShift has made from an Ingress.
#[derive(Clone, Debug, PartialEq)]
pub struct GeneratedRoute {
    pub ingress: ObjectKey,
    pub host: String,
    pub admission: super::Admission,
}

/// The name of the Role and the RoleBinding for a Secret. It includes the Secret's UID, so that garbage collection after
/// an earlier Secret of that name cannot delete them.
pub fn router_grant_name(secret: &ObjectKey, uid: &str) -> String {
    format!("route-acme-{}-{}", &secret.name[..secret.name.len().min(200)], &super::short_digest(&[uid])[..5])
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub schedule: Schedule,
    /// Each label as `key=value`.
    pub labels: TextList,
}

impl Object {
    pub fn as_target(&self) -> Option<&Arc<Target>> {
        if let Self::Target(target) = self { Some(target) } else { None }
    }

    pub fn as_issuer(&self) -> Option<&Arc<Issuer>> {
        if let Self::Issuer(issuer) = self { Some(issuer) } else { None }
    }

    /// None if the object is no record, or is a record that this release cannot read.
    pub fn as_record(&self) -> Option<&Record> {
        if let Self::Record(stored) = self { stored.content.as_ref().ok() } else { None }
    }
}

/// What is known of a target's Secret.
pub enum SecretLookup {
    Unread,
    Missing,
    Found(Arc<TlsSecret>),
}

impl SecretLookup {
    pub fn found(self) -> Option<Arc<TlsSecret>> {
        if let Self::Found(secret) = self { Some(secret) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TlsSecret {
    pub preconditions: Preconditions,
    pub manager: SecretManager,
    /// The UID of the Route that owns it.
    pub owner: Option<ArcStr>,
    pub certificate: Option<Arc<Certificate>>,
    /// Whether it holds a key, sound or not.
    pub has_key: bool,
    /// Whether we took it from someone else, with `replace`.
    pub taken: bool,
    /// Whether someone has put another pair into the Secret since we took it. That pair is never adopted.
    pub holds_foreign_pair: bool,
    /// The labels, annotations and keystore that we have added for a target, if any.
    pub added: Option<Box<Added>>,
    /// The Secret's other data keys that hold a copy of the pair, apart from a keystore that we added.
    pub copies: TextList,
}

impl TlsSecret {
    pub fn backup(&self) -> Option<&Backup> {
        if let SecretManager::Backup(backup) = &self.manager { Some(backup) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Backup {
    /// The object that held the pair, in words.
    pub of: String,
    pub made: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Added {
    pub options: Arc<SecretOptions>,
    /// Whether the Secret still has all that we added, and its keystore holds the present certificate.
    pub is_intact: bool,
}

/// Who manages a Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum SecretManager {
    Us,
    Nobody,
    /// The Secret is our backup of a pair that we replaced, and still holds that pair.
    Backup(Box<Backup>),
    /// Someone else manages the Secret; the text says who. The annotation `replace` lets us take it anyway.
    Other(String),
    /// The Secret cannot be written at all; the text says why.
    Unwritable(String),
}

impl SecretManager {
    pub fn is_cert_manager(&self) -> bool {
        matches!(self, Self::Other(why) if why.starts_with("cert-manager"))
    }
}

/// The temporary Service behind a namespace's exposers.
#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub preconditions: Preconditions,
    /// When it was deleted, if a finalizer still holds it.
    pub terminating_since: Option<Time>,
}

/// The controller's ready pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Replicas {
    pub addresses: Vec<IpAddr>,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: ObjectKey,
    pub version: u64,
    /// None if the object is deleted, or is of no interest to the engine.
    pub object: Option<Object>,
}

/// One watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: Kind,
    /// None for the whole cluster.
    pub namespace: Option<ArcStr>,
}

impl Source {
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|only| only == namespace)
    }

    pub fn shows(&self, key: &ObjectKey) -> bool {
        key.kind == self.kind && self.covers(&key.namespace)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A list begins. Its objects follow as `Changed`, then comes `Listed`.
    Listing(Source),
    Changed(Change),
    Listed {
        source: Source,
        version: u64,
    },
    /// The cluster lacks this API, or does not let us read it.
    Unavailable {
        source: Source,
        api_missing: bool,
    },
    Leading(bool),
    /// The wall clock has jumped, so the deadlines of running waits are wrong.
    ClockJumped,
    Finished {
        task: u64,
        outcome: Outcome,
    },
}
