//! List, then watch, for ever. Objects go straight to the engine, cut down; nothing is cached here.
//!
//! kube's watcher is not used because the engine needs each list's version, and because an absent
//! CRD or a missing right must be told apart from a failure and waited for quietly.

mod events;
mod outdated;
mod quota;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use arcstr::ArcStr;
use kube::api::{ListParams, WatchParams};
use tokio::sync::mpsc;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use self::events::Events;
use super::pages::{Manner, Pages};
use super::related::Dependencies;
use super::{ApiResult, Cluster, Collection, Restores};
use crate::api::pem::KeyCheck;
use crate::api::related::Related;
use crate::api::{
    INGRESS_OPERATOR_NAMESPACE, INSTALL_LABEL, Manifest, RECORD_LABEL, Reader, TEMPORARY_LABEL, TLS_LABEL, issuer,
    lock, related, resource_of, targets,
};
use crate::model::{Change, Duration, Input, Role, Source, TargetKind, doubling, millis, seconds};

/// The engine is woken once for so many objects of a list. A whole page in one go would hold up all that waits on this
/// thread, the next page's request too.
const LISTED_AT_ONCE: usize = 16;
const WHILE_UNAVAILABLE: Duration = seconds(10);
/// OpenShift serves Routes from a server of its own, and answers 404 for moments while that is replaced.
const NOT_FOUND_BELIEVED: Duration = seconds(120);

/// Which namespaces an install serves.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// All if empty.
    pub namespaces: Vec<ArcStr>,
    pub excluded: Vec<ArcStr>,
}

pub struct Watch {
    pub source: Source,
    parameters: ListParams,
    cluster: Cluster,
    reader: Arc<Reader>,
    dependencies: Dependencies,
}

/// Every watch that an install needs. `service` is the controller's own.
pub fn all(cluster: &Cluster, reader: &Arc<Reader>, scope: &Scope, service: &str) -> Vec<Watch> {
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
            reader: reader.clone(),
            dependencies: Dependencies::default(),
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
        .partition(|role| related::needed_by(*role) == Some(Role::Infrastructure));
    let has_gateways = reader.kinds.contains(&TargetKind::Gateway);
    // What targets depend on comes first, for a caller that lists one after the other.
    let mut watches = vec![watch(Role::CLUSTER_ISSUER, None), watch(Role::Namespace, None)];
    watches.extend(served.iter().filter(|_| has_gateways).map(|namespace| watch(Role::ReferenceGrant, *namespace)));
    watches.extend((!cluster_kinds.is_empty()).then(|| watch(Role::Infrastructure, None)));
    watches.extend(cluster_kinds.into_iter().map(|role| watch(role, None)));
    watches.extend(reader.kinds.contains(&TargetKind::Ingress).then(|| watch(Role::IngressClass, None)));
    watches.push(watch(Role::RouterDomain, Some(&INGRESS_OPERATOR_NAMESPACE.into())));
    watches.extend([Role::Record, Role::Replicas].map(|role| watch(role, Some(install))));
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
    let dependencies = Dependencies::new(watches.iter().map(|watch| &watch.source));
    watches.iter_mut().for_each(|watch| watch.dependencies = dependencies.clone());
    watches
}

impl Watch {
    fn collection(&self) -> Collection<'_> {
        self.cluster.at(resource_of(self.source.role), self.source.namespace.as_deref().unwrap_or_default())
    }

    fn metadata_only(&self) -> bool {
        matches!(self.source.role, Role::Record | Role::Backend | Role::Namespace)
    }

    /// The engine relies on the order of events for records, exposers and objects that are gone.
    fn may_postpone(&self, object: &Manifest) -> bool {
        let role = self.source.role;
        matches!(role, Role::Target(_) | Role::Issuer(_) | Role::TlsSecret) && object.exposer_kind(role).is_none()
    }

    /// The engine may not know a listed object at all. It then waits in that namespace, but works in all others.
    fn may_postpone_in_list(&self, object: &Manifest) -> bool {
        let (role, namespace) = (self.source.role, &*object.metadata.namespace);
        let uses_granted_secret = |kind| {
            let (others, related) =
                (targets::adapter(kind).other_secret_namespaces(object), self.reader.related.read());
            others.into_iter().any(|other| related.has_grant(namespace, other))
        };
        self.may_postpone(object)
            && !["", &*self.reader.install].contains(&namespace)
            && related::needed_by(role) != Some(Role::Infrastructure)
            && !role.target_kind().is_some_and(uses_granted_secret)
    }

    pub async fn run(self, inputs: mpsc::Sender<Input>, restores: Restores) -> Infallible {
        let mut version: Option<String> = None;
        let (mut versions, mut last_worked) = (restores.observer(), None);
        // Listing TLS Secrets by label can make the API server read every Secret from etcd, so the first list uses
        // its cache. Later lists do not, since an older resourceVersion would look like an etcd restore.
        let mut cache_will_do = self.source.role == Role::TlsSecret;
        let (mut failures, mut events) = (0, Events::new(&self, &inputs));
        let (mut unavailable, mut has_listed) = (false, false);
        self.dependencies.wait_until_readable(self.source.role).await;
        loop {
            let began = Instant::now();
            let result = match version {
                // Asking by a watch keeps an idle controller to watches and its Lease.
                None if unavailable => self.open("", 1).await.map(|_| unavailable = false),
                None => events.list(std::mem::take(&mut cache_will_do)).await.map(|listed| version = Some(listed)),
                Some(_) => events.follow(&mut version).await,
            };
            let is_answered =
                result.as_ref().map_or_else(|error| error.is_not_found() || error.is_forbidden(), |()| true);
            if is_answered && !std::mem::replace(&mut has_listed, true) {
                self.dependencies.note_first_list(self.source.role);
            }
            version.iter().filter_map(|version| version.parse().ok()).for_each(|version| versions.observe(version));
            if !result.as_ref().is_err_and(|error| error.is_not_found()) && version.is_some() {
                last_worked = Some(Instant::now());
            }
            let is_passing = |error: &super::ApiError| {
                error.is_not_found() && last_worked.is_some_and(|time| time.elapsed() < NOT_FOUND_BELIEVED)
            };
            if began.elapsed() > seconds(5) {
                failures = 0;
            }
            let pause = doubling(millis(200), failures, seconds(10));
            match result {
                Ok(()) => {}
                Err(error) if (error.is_not_found() || error.is_forbidden()) && !is_passing(&error) => {
                    if !std::mem::replace(&mut unavailable, true) {
                        self.report_unavailable(&error);
                        _ = inputs
                            .send(Input::Unavailable { source: self.source.clone(), api_missing: error.is_not_found() })
                            .await;
                    }
                    (version, events.was_unavailable) = (None, true);
                    sleep(WHILE_UNAVAILABLE).await;
                }
                Err(error) => {
                    tracing::warn!(%error, "watch interrupted");
                    version.take_if(|_| error.code == 410);
                    failures += 1;
                    sleep(pause.max(error.retry_after.unwrap_or_default().min(seconds(60)))).await;
                }
            }
        }
    }

    fn report_unavailable(&self, error: &super::ApiError) {
        let namespace = self.source.namespace.as_deref().unwrap_or("(all)");
        let resource = error.resource;
        let is_optional = matches!(
            self.source.role,
            Role::ACME_ISSUER
                | Role::CLUSTER_ISSUER
                | Role::IngressClass
                | Role::Namespace
                | Role::RouterDomain
                | Role::Target(TargetKind::AcmeCertificate)
        );
        if error.is_not_found() {
            tracing::info!(namespace, "the cluster has no {resource} API; going on without it until it appears");
        } else if is_optional {
            tracing::info!(namespace, "the controller may not list {resource}; going on without them until it may");
        } else {
            tracing::warn!(namespace, %error, "the controller may not list {resource}; going on without them until it may");
        }
    }

    /// Reads every object, however long that takes.
    pub async fn list(&self, inputs: &mpsc::Sender<Input>) -> ApiResult<()> {
        self.list_by(false, inputs, |reader, object| Some(reader.read(self.source.role, object))).await.map(drop)
    }

    /// `read` returns None for an object that it postpones. Returns the list's version.
    async fn list_by(
        &self,
        from_cache: bool,
        inputs: &mpsc::Sender<Input>,
        mut read: impl FnMut(&Reader, &Manifest) -> Option<Change>,
    ) -> ApiResult<String> {
        let parameters = if from_cache { self.parameters.clone().match_any() } else { self.parameters.clone() };
        let manner = Manner { metadata_only: self.metadata_only(), close_connections: true };
        let mut pages = Pages::new(self.collection(), parameters, manner)?;
        let reader = Reader { key_check: KeyCheck::PublicKeysOnly, ..Reader::clone(&self.reader) };
        let (mut has_begun, mut related, mut postponed) = (false, Related::default(), BTreeMap::new());
        let is_related = related::is_related(self.source.role);
        while let Some(objects) = pages.next().await? {
            if !std::mem::replace(&mut has_begun, true) {
                _ = inputs.send(Input::Listing(self.source.clone())).await;
            }
            let mut changes = objects.map(|object| {
                let object = object?;
                let change = read(&reader, &object);
                match &change {
                    Some(change) if is_related => _ = related.set(change.key.clone(), Some(&object)),
                    Some(_) => {}
                    None => _ = postponed.insert(object.key(self.source.role), object.metadata.uid.into()),
                }
                Ok(change)
            });
            loop {
                let batch = changes.by_ref().take(LISTED_AT_ONCE).collect::<ApiResult<Vec<_>>>()?;
                if batch.is_empty() {
                    break;
                }
                for change in batch.into_iter().flatten() {
                    _ = inputs.send(Input::Changed(change)).await;
                }
                yield_now().await;
            }
        }
        if is_related {
            let concerned = self.reader.related.write().replace(&self.source, related);
            self.dependencies.note_change(self.source.role, &concerned);
        }
        let version = pages.into_version();
        let source = self.source.clone();
        _ = inputs.send(Input::Listed { source, version: version.parse().unwrap_or(0), postponed }).await;
        Ok(version)
    }

    async fn open(&self, version: &str, for_seconds: u32) -> ApiResult<kube::client::Body> {
        let ListParams { label_selector, field_selector, .. } = self.parameters.clone();
        let parameters =
            WatchParams { label_selector, field_selector, timeout: Some(for_seconds), ..WatchParams::default() };
        let collection = self.collection();
        let requests = collection.requests();
        let request = if self.metadata_only() {
            requests.watch_metadata(&parameters, version)
        } else {
            requests.watch(&parameters, version)
        };
        collection.in_time("watch", collection.open("watch", request)).await
    }
}
