//! Which watches an install needs.

use arcstr::ArcStr;
use kube::api::ListParams;

use super::{FirstLists, Watch};
use crate::api::{
    INGRESS_OPERATOR_NAMESPACE, INSTALL_LABEL, TEMPORARY_LABEL, TLS_LABEL, cluster_facts, issuer, lock, record,
    resource_of,
};
use crate::io::cluster::{Cluster, SharedDecoder};
use crate::model::{Kind, Source, TargetKind};

/// Which namespaces an install serves.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// All if empty.
    pub namespaces: Vec<ArcStr>,
    pub excluded: Vec<ArcStr>,
}

/// Every watch that an install needs. `service` is the controller's own.
pub fn all(cluster: &Cluster, shared: &SharedDecoder, scope: &Scope, service: &str) -> Vec<Watch> {
    let (decoder, first_lists) = (shared.get(), FirstLists::default());
    let install = &decoder.install;
    let watch = |kind: Kind, namespace: Option<&ArcStr>| {
        let is_issuer = matches!(kind, Kind::CONFIG_MAP_ISSUER | Kind::ACME_ISSUER);
        let excluded = scope.excluded.iter().filter(|excluded| !(is_issuer && *excluded == install));
        let fields: Vec<_> = excluded.map(|excluded| format!("metadata.namespace!={excluded}")).collect();
        let field_selector = (namespace.is_none() && !resource_of(kind).is_cluster_scoped() && !fields.is_empty())
            .then(|| fields.join(","));
        let field_selector = if kind == Kind::PredecessorLock {
            Some(format!("metadata.name={}", lock::PREDECESSOR))
        } else {
            field_selector
        };
        let label_selector = match kind {
            Kind::CONFIG_MAP_ISSUER => Some(issuer::CONFIG_MAP_SELECTOR.to_owned()),
            Kind::Record => Some(record::SELECTOR.to_owned()),
            Kind::TlsSecret => Some(format!("{TLS_LABEL}=true")),
            Kind::Backend => Some(format!("{TEMPORARY_LABEL}=true,{INSTALL_LABEL}={install}")),
            Kind::HttpRoute => Some(format!("{TEMPORARY_LABEL}=true")),
            Kind::Replicas => Some(format!("kubernetes.io/service-name={service}")),
            _ => None,
        };
        let parameters = ListParams { label_selector, field_selector, ..ListParams::default() };
        Watch {
            source: Source { kind, namespace: namespace.cloned() },
            parameters,
            cluster: cluster.clone(),
            decoder: shared.clone(),
            first_lists: first_lists.clone(),
        }
    };
    let mut served: Vec<_> =
        scope.namespaces.iter().filter(|namespace| !scope.excluded.contains(namespace)).map(Some).collect();
    served.extend(scope.namespaces.is_empty().then_some(None));
    let (cluster_kinds, kinds): (Vec<_>, Vec<_>) = decoder
        .kinds
        .iter()
        .copied()
        .map(Kind::Target)
        .partition(|kind| cluster_facts::needed_by(*kind).contains(&Kind::Infrastructure));
    let has_gateways = decoder.kinds.contains(&TargetKind::Gateway);
    // What targets depend on comes first, for a caller that lists one after the other.
    let mut watches =
        vec![watch(Kind::Record, Some(install)), watch(Kind::CLUSTER_ISSUER, None), watch(Kind::Namespace, None)];
    watches.extend(served.iter().filter(|_| has_gateways).map(|namespace| watch(Kind::ReferenceGrant, *namespace)));
    watches.extend((!cluster_kinds.is_empty()).then(|| watch(Kind::Infrastructure, None)));
    watches.extend(cluster_kinds.into_iter().map(|kind| watch(kind, None)));
    watches.extend(decoder.kinds.contains(&TargetKind::Ingress).then(|| watch(Kind::IngressClass, None)));
    watches.push(watch(Kind::RouterDomain, Some(&INGRESS_OPERATOR_NAMESPACE.into())));
    watches.push(watch(Kind::Replicas, Some(install)));
    if !served.contains(&None) && !served.contains(&Some(install)) {
        watches.extend(
            [Kind::CONFIG_MAP_ISSUER, Kind::ACME_ISSUER, Kind::PredecessorLock].map(|kind| watch(kind, Some(install))),
        );
    }
    if !served.contains(&Some(install)) && (!served.contains(&None) || scope.excluded.contains(install)) {
        // Watch the backups that are kept in the controller's own namespace.
        watches.push(watch(Kind::TlsSecret, Some(install)));
    }
    let others = [Kind::CONFIG_MAP_ISSUER, Kind::ACME_ISSUER, Kind::TlsSecret, Kind::Backend, Kind::PredecessorLock];
    for namespace in served {
        let kinds = kinds
            .iter()
            .copied()
            .chain(others)
            .chain(Kind::ROUTER_GRANT)
            .chain(has_gateways.then_some(Kind::HttpRoute));
        watches.extend(kinds.map(|kind| watch(kind, namespace)));
    }
    first_lists.expect(watches.iter().map(|watch| watch.source.kind));
    watches
}
