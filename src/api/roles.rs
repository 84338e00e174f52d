//! The API resource behind each role.

use arcstr::ArcStr;
use serde_json::{Value, json};

use super::manifest::text;
use super::{Resource, targets};
use crate::model::{IssuerKind, ObjectKey, Role};

pub fn resource_of(role: Role) -> Resource {
    match role {
        Role::Target(kind) => targets::adapter(kind).resource(),
        Role::Issuer(IssuerKind::AcmeIssuer) => Resource::ISSUER,
        Role::Issuer(IssuerKind::ClusterAcmeIssuer) => Resource::CLUSTER_ISSUER,
        Role::Issuer(IssuerKind::ConfigMap) | Role::PredecessorLock => Resource::CONFIG_MAP,
        Role::Record | Role::TlsSecret => Resource::SECRET,
        Role::IngressClass => Resource::INGRESS_CLASS,
        Role::HttpRoute => Resource::HTTP_ROUTE,
        Role::Namespace => Resource::NAMESPACE,
        Role::RouterDomain => Resource::INGRESS_CONTROLLER,
        Role::Infrastructure => Resource::INFRASTRUCTURE,
        Role::ReferenceGrant => Resource::REFERENCE_GRANT,
        Role::Backend => Resource::SERVICE,
        Role::Replicas => Resource::ENDPOINT_SLICE,
    }
}

/// With no `blockOwnerDeletion`, which would need a right that project admins lack.
pub fn owned_by(owner: &ObjectKey, uid: &ArcStr) -> Value {
    let resource = resource_of(owner.role);
    json!([{"apiVersion": resource.api_version, "kind": resource.kind, "name": owner.name, "uid": uid}])
}

/// The role that an object in a file has, by its kind. Two groups have a kind `Ingress`, and others may have any of
/// our kinds, so the group decides where the file gives one that can be told apart from a slip.
pub fn role_among(roles: impl Iterator<Item = Role>, object: &Value) -> Option<Role> {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group.trim());
    let of_kind = roles.filter(|role| resource_of(*role).kind.eq_ignore_ascii_case(text(&object["kind"]).trim()));
    let distance = |role: &Role| strsim::osa_distance(resource_of(*role).group(), &group.to_lowercase());
    of_kind.min_by_key(distance).filter(|role| distance(role) <= 3 || matches!(group, "" | "extensions"))
}
