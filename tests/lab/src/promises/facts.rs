//! What the checker is told. Times are Unix seconds, and names are in lower case.

use std::fmt;

/// One thing that happened. Report only what took effect, in the order in which it did.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// A user's Route or Ingress was created or changed, and now looks like this.
    TargetWritten {
        by: Actor,
        id: ObjectId,
        target: Target,
    },
    /// An exposer or a part of a backend was created or changed.
    TemporaryWritten {
        by: Actor,
        id: ObjectId,
        temporary: Temporary,
    },
    /// A TLS Secret was created, or its certificate or key changed.
    SecretWritten {
        by: Actor,
        id: ObjectId,
        key_pair: KeyPair,
    },
    RecordWritten {
        by: Actor,
        id: ObjectId,
        record: Record,
    },
    /// Any object, of the kinds above or not.
    Deleted {
        by: Actor,
        id: ObjectId,
    },
    /// A controller published a DNS-01 value for `host`.
    TxtAdded {
        host: String,
        value: String,
    },
    /// A controller removed a DNS-01 value.
    TxtRemoved {
        host: String,
        value: String,
    },
    /// The CA made an order, or handed out an earlier one again.
    OrderPlaced {
        url: String,
        account: String,
        names: Vec<String>,
        authorizations: Vec<String>,
    },
    ValidationRequested {
        authorization: String,
    },
    /// The CA accepted a CSR, and so issues a certificate that lasts `lifetime` seconds.
    Finalized {
        order: String,
        lifetime: i64,
    },
    /// A target of a kind that the checker does not follow has these requests now.
    Asked {
        id: ObjectId,
        requests: Requests,
    },
    /// The CA wants the certificate with this serial number renewed early.
    RenewalAdvised {
        serial: String,
    },
    /// An issuer that `namespace` may use, or that all may, was edited or deleted. That can end an order in flight.
    IssuerEdited {
        namespace: Option<String>,
    },
    /// The keys in a namespace's records must not be used any more.
    NamespaceMadeAgain {
        namespace: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    /// A replica of route-acme. An install is named by its namespace.
    Controller { install: String },
    /// openshift-acme, whose leftovers any install may delete.
    Predecessor,
    /// A user, a router, the garbage collector.
    Other,
}

impl Actor {
    pub fn controller(install: &str) -> Self {
        Self::Controller { install: install.into() }
    }

    pub fn is_controller(&self) -> bool {
        matches!(self, Self::Controller { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    /// The plural that URLs use, such as `routes` or `secrets`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self { resource: resource.into(), namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.resource, self.namespace, self.name)
    }
}

/// A Route or Ingress. The text fields other than `hosts` are only compared, so any encoding will do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// Carries the annotation and is not generated from an Ingress.
    pub managed: bool,
    /// The names that its certificate must cover.
    pub hosts: Vec<String>,
    pub tls: Option<Tls>,
    /// The controller's status annotation.
    pub status: Option<String>,
    /// The Secrets that clients get its certificates from, each with its hosts.
    pub secrets: Vec<(ObjectId, Vec<String>)>,
    /// Whether a router refuses it.
    pub refused: bool,
    /// Whether it is one of the cluster's own objects.
    pub is_for_cluster: bool,
    /// The annotations that choose a certificate or hold it back: issuer, key algorithm, profile, pause.
    pub settings: String,
    pub names_an_issuer: bool,
    /// Has `replace`, so its Secret may lose the hosts of other objects.
    pub replaces: bool,
    /// Has `renew-before`.
    pub renews_early: bool,
    pub requests: Requests,
    /// Everything else that belongs to the user.
    pub rest: String,
}

/// What a target's annotations ask to have done once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requests {
    /// The time of a renewal, in milliseconds.
    pub renew: Option<i64>,
    /// Serial numbers.
    pub revoke: Vec<String>,
}

/// A Route's `spec.tls`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    pub termination: String,
    pub insecure_policy: String,
    pub inline: Option<KeyPair>,
    /// The Secret that `externalCertificate` names.
    pub external: Option<String>,
}

impl Tls {
    /// What the controller adds to a Route that has no `spec.tls`.
    pub fn edge_redirect() -> Self {
        Self { termination: "edge".into(), insecure_policy: "Redirect".into(), ..Self::default() }
    }
}

/// A chain and a key as someone wrote them, sound or not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyPair {
    pub serial: String,
    pub names: Vec<String>,
    pub not_before: i64,
    pub not_after: i64,
    pub chain_parses: bool,
    pub key_matches: bool,
    /// The leaf's issuer.
    pub ca: String,
    /// Whether its chain leads to a root that the controller and the clients trust.
    pub trusted: bool,
}

impl KeyPair {
    pub fn covers(&self, host: &str) -> bool {
        self.names.iter().any(|name| covers(name, host))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Temporary {
    Exposer { host: String, path: String, has_key: bool },
    Backend,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// The namespace that the certificate is for.
    pub namespace: String,
    pub names: Vec<String>,
    pub order: Option<String>,
    /// The key for the next certificate, in any form that tells two keys apart.
    pub next_key: Option<String>,
    /// The key type and the profile of `order`, in any form that tells two apart.
    pub kind: String,
    pub current: Option<Current>,
}

/// The certificate that a record holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Current {
    pub key_pair: KeyPair,
    /// The URL of the order that it came from, if the record knows one.
    pub order: Option<String>,
}

/// Whether a certificate for `name` is valid for `host`.
pub fn covers(name: &str, host: &str) -> bool {
    let parent = host.split_once('.').map(|(_, parent)| parent);
    name == host || name.strip_prefix("*.").is_some_and(|zone| Some(zone) == parent)
}
