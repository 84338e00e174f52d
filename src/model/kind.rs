//! What an object is to the controller: a target, an issuer, a record, and so on.

use serde::{Deserialize, Serialize, Serializer};
use strum::{Display, VariantArray};

/// The API kinds that can ask for a certificate. Each has an adapter in `api/targets`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display, VariantArray)]
pub enum TargetKind {
    Route,
    Ingress,
    Gateway,
    AcmeCertificate,
    IngressController,
    APIServer,
    /// The `Ingress` of `config.openshift.io`, which has the console's and OAuth's hosts.
    IngressConfig,
}

impl TargetKind {
    /// Whether it is normal for a cluster to lack this kind, or not to let us read it.
    pub fn is_optional(self) -> bool {
        !matches!(self, Self::Route | Self::Ingress)
    }
}

/// The API kinds that can route a challenge to us. Each has an adapter in `api/exposers`.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum ExposerKind {
    Route,
    Ingress,
    HttpRoute,
}

/// The three forms of issuer. Records store the variant names, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Display)]
pub enum IssuerKind {
    AcmeIssuer,
    ClusterAcmeIssuer,
    ConfigMap,
}

/// What an object is to us. Each kind has its own watches.
/// Only issuer kinds can be deserialized, since only issuers' keys are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Display)]
#[serde(from = "IssuerKind")]
pub enum Kind {
    /// A target. The watch of Routes or Ingresses also shows the exposers of that API kind.
    #[strum(transparent)]
    Target(TargetKind),
    #[strum(transparent)]
    Issuer(IssuerKind),
    Record,
    TlsSecret,
    /// The temporary Service behind a namespace's exposers.
    #[strum(serialize = "Service")]
    Backend,
    /// The EndpointSlices of the controller's own Service.
    Replicas,
    /// The ConfigMap in which openshift-acme elects its leader.
    PredecessorLock,
    IngressClass,
    /// An HTTPRoute. Only those that are exposers are watched.
    #[strum(serialize = "HTTPRoute")]
    HttpRoute,
    Namespace,
    /// An IngressController, read only for its domain.
    RouterDomain,
    /// OpenShift's Infrastructure object. It affects how targets are decoded, and the engine never sees its content.
    Infrastructure,
    ReferenceGrant,
    /// The Role that lets the routers read a Route's `externalCertificate`.
    #[strum(serialize = "Role")]
    RouterRole,
    #[strum(serialize = "RoleBinding")]
    RouterRoleBinding,
}

impl Kind {
    pub const ROUTE: Self = Self::Target(TargetKind::Route);
    pub const ROUTER_GRANT: [Self; 2] = [Self::RouterRole, Self::RouterRoleBinding];
    pub const INGRESS: Self = Self::Target(TargetKind::Ingress);
    pub const ACME_ISSUER: Self = Self::Issuer(IssuerKind::AcmeIssuer);
    pub const CLUSTER_ISSUER: Self = Self::Issuer(IssuerKind::ClusterAcmeIssuer);
    pub const CONFIG_MAP_ISSUER: Self = Self::Issuer(IssuerKind::ConfigMap);
    /// The issuer kinds by precedence: if two issuers have the same name, the earlier kind wins.
    pub const ISSUERS: [Self; 3] = [Self::CLUSTER_ISSUER, Self::ACME_ISSUER, Self::CONFIG_MAP_ISSUER];

    pub fn targets() -> impl Iterator<Item = Self> {
        TargetKind::VARIANTS.iter().copied().map(Self::Target)
    }

    pub fn target_kind(self) -> Option<TargetKind> {
        if let Self::Target(kind) = self { Some(kind) } else { None }
    }

    /// The kind of exposer that this kind's watch shows, if any.
    pub fn exposer_kind(self) -> Option<ExposerKind> {
        ExposerKind::VARIANTS.iter().copied().find(|kind| kind.watched_as() == self)
    }
}

impl From<IssuerKind> for Kind {
    fn from(kind: IssuerKind) -> Self {
        Self::Issuer(kind)
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl ExposerKind {
    pub fn watched_as(self) -> Kind {
        match self {
            Self::Route => Kind::ROUTE,
            Self::Ingress => Kind::INGRESS,
            Self::HttpRoute => Kind::HttpRoute,
        }
    }

    /// The kind of target that an install must manage in order to use this kind of exposer.
    pub fn target_kind(self) -> TargetKind {
        match self {
            Self::Route => TargetKind::Route,
            Self::Ingress => TargetKind::Ingress,
            Self::HttpRoute => TargetKind::Gateway,
        }
    }

    /// Whether a cloud load balancer may serve this kind of exposer. Those can take many minutes to learn a new path.
    pub fn may_be_slow(self) -> bool {
        match self {
            Self::Route => false,
            Self::Ingress | Self::HttpRoute => true,
        }
    }
}
