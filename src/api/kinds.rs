//! The API resource behind each kind.

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::manifest::text;
use super::{Resource, targets};
use crate::model::{IssuerKind, Kind, ObjectKey};

pub fn resource_of(kind: Kind) -> Resource {
    match kind {
        Kind::Target(kind) => targets::adapter(kind).resource(),
        Kind::Issuer(IssuerKind::AcmeIssuer) => Resource::ISSUER,
        Kind::Issuer(IssuerKind::ClusterAcmeIssuer) => Resource::CLUSTER_ISSUER,
        Kind::Issuer(IssuerKind::ConfigMap) | Kind::PredecessorLock => Resource::CONFIG_MAP,
        Kind::Record | Kind::TlsSecret => Resource::SECRET,
        Kind::IngressClass => Resource::INGRESS_CLASS,
        Kind::HttpRoute => Resource::HTTP_ROUTE,
        Kind::Namespace => Resource::NAMESPACE,
        Kind::RouterDomain => Resource::INGRESS_CONTROLLER,
        Kind::Infrastructure => Resource::INFRASTRUCTURE,
        Kind::ReferenceGrant => Resource::REFERENCE_GRANT,
        Kind::RouterRole => Resource::ROLE,
        Kind::RouterRoleBinding => Resource::ROLE_BINDING,
        Kind::Backend => Resource::SERVICE,
        Kind::Replicas => Resource::ENDPOINT_SLICE,
    }
}

/// The `ownerReferences` for one owner.
/// `blockOwnerDeletion` is left out, since it needs a right that project admins lack.
pub fn owned_by(owner: &ObjectKey, uid: &ArcStr) -> Value {
    let resource = resource_of(owner.kind);
    json!([{"apiVersion": resource.api_version, "kind": resource.kind, "name": owner.name, "uid": uid}])
}

/// Finds which of `kinds` an object in a file is. Its API group must match too, allowing for a typo, since two groups
/// have a kind `Ingress` and other groups may reuse any of our kinds' names.
pub fn kind_among(kinds: impl Iterator<Item = Kind>, object: &Value) -> Option<Kind> {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group.trim());
    let of_kind = kinds.filter(|kind| resource_of(*kind).kind.eq_ignore_ascii_case(text(&object["kind"]).trim()));
    let distance = |kind: &Kind| strsim::osa_distance(resource_of(*kind).group(), &group.to_lowercase());
    of_kind.min_by_key(distance).filter(|kind| distance(kind) <= 3 || matches!(group, "" | "extensions"))
}
