//! Which watches an install needs.

use arcstr::ArcStr;
use kube::api::ListParams;

use super::{FirstLists, Watch};
use crate::api::{
    INGRESS_OPERATOR_NAMESPACE, INSTALL_LABEL, RECORD_LABEL, TEMPORARY_LABEL, TLS_LABEL, cluster_facts, issuer, lock,
    resource_of,
};
use crate::io::cluster::{Cluster, SharedReader};
use crate::model::{Role, Source, TargetKind};

/// Which namespaces an install serves.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// All if empty.
    pub namespaces: Vec<ArcStr>,
    pub excluded: Vec<ArcStr>,
}

/// Every watch that an install needs. `service` is the controller's own.
pub fn all(cluster: &Cluster, shared: &SharedReader, scope: &Scope, service: &str) -> Vec<Watch> {
    let (reader, first_lists) = (shared.get(), FirstLists::default());
    let install = &reader.install;
    let watch = |role: Role, namespace: Option<&ArcStr>| {
        let is_issuer = matches!(role, Role::CONFIG_MAP_ISSUER | Role::ACME_ISSUER);
        let excluded = scope.excluded.iter().filter(|excluded| !(is_issuer && *excluded == install));
        let fields: Vec<_> = excluded.map(|excluded| format!("metadata.namespace!={excluded}")).collect();
        let field_selector = (namespace.is_none() && !resource_of(role).is_cluster_scoped() && !fields.is_empty())
            .then(|| fields.join(","));
        let field_selector = if role == Role::PredecessorLock {
            Some(format!("metadata.name={}", lock::PREDECESSOR))
        } else {
            field_selector
        };
        let label_selector = match role {
            Role::CONFIG_MAP_ISSUER => Some(issuer::CONFIG_MAP_SELECTOR.to_owned()),
            Role::Record => Some(format!("{RECORD_LABEL}=true")),
            Role::TlsSecret => Some(format!("{TLS_LABEL}=true")),
            Role::Backend => Some(format!("{TEMPORARY_LABEL}=true,{INSTALL_LABEL}={install}")),
            Role::HttpRoute => Some(format!("{TEMPORARY_LABEL}=true")),
            Role::Replicas => Some(format!("kubernetes.io/service-name={service}")),
            _ => None,
        };
        let parameters = ListParams { label_selector, field_selector, ..ListParams::default() };
        Watch {
            source: Source { role, namespace: namespace.cloned() },
            parameters,
            cluster: cluster.clone(),
            reader: shared.clone(),
            first_lists: first_lists.clone(),
        }
    };
    let mut served: Vec<_> =
        scope.namespaces.iter().filter(|namespace| !scope.excluded.contains(namespace)).map(Some).collect();
    served.extend(scope.namespaces.is_empty().then_some(None));
    let (cluster_kinds, kinds): (Vec<_>, Vec<_>) = reader
        .kinds
        .iter()
        .copied()
        .map(Role::Target)
        .partition(|role| cluster_facts::needed_by(*role) == Some(Role::Infrastructure));
    let has_gateways = reader.kinds.contains(&TargetKind::Gateway);
    // What targets depend on comes first, for a caller that lists one after the other.
    let mut watches =
        vec![watch(Role::Record, Some(install)), watch(Role::CLUSTER_ISSUER, None), watch(Role::Namespace, None)];
    watches.extend(served.iter().filter(|_| has_gateways).map(|namespace| watch(Role::ReferenceGrant, *namespace)));
    watches.extend((!cluster_kinds.is_empty()).then(|| watch(Role::Infrastructure, None)));
    watches.extend(cluster_kinds.into_iter().map(|role| watch(role, None)));
    watches.extend(reader.kinds.contains(&TargetKind::Ingress).then(|| watch(Role::IngressClass, None)));
    watches.push(watch(Role::RouterDomain, Some(&INGRESS_OPERATOR_NAMESPACE.into())));
    watches.push(watch(Role::Replicas, Some(install)));
    if !served.contains(&None) && !served.contains(&Some(install)) {
        watches.extend(
            [Role::CONFIG_MAP_ISSUER, Role::ACME_ISSUER, Role::PredecessorLock].map(|role| watch(role, Some(install))),
        );
    }
    if !served.contains(&Some(install)) && (!served.contains(&None) || scope.excluded.contains(install)) {
        // For the backups that are kept beside the records.
        watches.push(watch(Role::TlsSecret, Some(install)));
    }
    let others = [Role::CONFIG_MAP_ISSUER, Role::ACME_ISSUER, Role::TlsSecret, Role::Backend, Role::PredecessorLock];
    for namespace in served {
        let roles = kinds.iter().copied().chain(others).chain(has_gateways.then_some(Role::HttpRoute));
        watches.extend(roles.map(|role| watch(role, namespace)));
    }
    first_lists.expect(watches.iter().map(|watch| watch.source.role));
    watches
}
