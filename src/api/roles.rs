//! The API resource behind each role.

use std::sync::Arc;

use serde_json::{Value, json};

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
        Role::Backend => Resource::SERVICE,
        Role::Replicas => Resource::ENDPOINT_SLICE,
    }
}

/// With no `blockOwnerDeletion`, which would need a right that project admins lack.
pub fn owned_by(owner: &ObjectKey, uid: &Arc<str>) -> Value {
    let resource = resource_of(owner.role);
    json!([{"apiVersion": resource.api_version, "kind": resource.kind, "name": owner.name, "uid": uid}])
}
