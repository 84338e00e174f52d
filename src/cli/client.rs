//! What the user's commands share. None of them needs a right in the controller's namespace.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use kube::api::ListParams;
use serde::Deserialize;
use strum::VariantArray;

use super::deployment::Deployment;
use super::flags;
use crate::api::targets::adapter;
use crate::api::{
    Decoder, FIELD_MANAGER, LEASE_NAME, Manifest, Metadata, Resource, TEMPORARY_LABEL, is_object_name, issuer, lock,
    status, targets, text,
};
use crate::io::cluster::{ApiResult, Cluster};
use crate::io::now;
use crate::model::text::quoted;
use crate::model::{Diagnostic, Grant, Kind, Reason, SecretPermission, State, Status, Target, TargetKind, Time};

#[derive(Args)]
pub struct Connection {
    /// [default: KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn open(&self) -> anyhow::Result<Cluster> {
        Cluster::for_user(self.kubeconfig.as_deref(), self.context.clone()).await
    }
}

/// Which cluster and namespace a command is about.
#[derive(Args)]
pub struct Place {
    /// [default: the context's]
    #[arg(long, short, value_name = "NAME", value_parser = flags::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

impl Place {
    pub async fn open(&self) -> anyhow::Result<(Cluster, String)> {
        let cluster = self.connection.open().await?;
        let given = self.namespace.clone().filter(|name| !name.is_empty());
        let namespace = given.unwrap_or_else(|| cluster.default_namespace().to_owned());
        Ok((cluster, namespace))
    }

    pub fn names_a_namespace(&self) -> bool {
        self.namespace.as_ref().is_some_and(|name| !name.is_empty())
    }

    /// `typed` is `NAME` or `KIND/NAME`.
    pub async fn find(&self, typed: &str) -> anyhow::Result<(Cluster, Subject)> {
        let (word, name) = &kind_and_name(typed)?;
        let kinds = match word {
            Some(kind) => vec![*kind],
            None => TargetKind::VARIANTS
                .iter()
                .copied()
                .filter(|kind| !adapter(*kind).resource().is_cluster_scoped())
                .collect(),
        };
        let any_kind = if word.is_some() { kinds[0].to_string() } else { "Route or Ingress".to_owned() };
        ensure!(is_object_name(name), "{} cannot be the name of a {any_kind}", quoted(name));
        let (cluster, mut namespace) = self.open().await?;
        if kinds == [TargetKind::IngressController] && self.namespace.is_none() {
            namespace = "openshift-ingress-operator".to_owned();
        }
        for kind in &kinds {
            match cluster.at(adapter(*kind).resource(), &namespace).find(name).await {
                Ok(Some(manifest)) => {
                    return Subject::behind(&cluster, *kind, manifest).await.map(|subject| (cluster, subject));
                }
                Err(error) if *kind == kinds[0] && !error.is_not_found() => return Err(error.into()),
                _ => {}
            }
        }
        ensure!(
            !adapter(kinds[0]).resource().is_cluster_scoped(),
            "there is no {any_kind} named {name}; `route-acme status -A` lists them"
        );
        Err(anyhow!("there is no {any_kind} named {name} in namespace {namespace}; `route-acme status` lists them"))
    }
}

/// Reads `NAME` or `KIND/NAME`.
pub fn kind_and_name(typed: &str) -> anyhow::Result<(Option<TargetKind>, String)> {
    let typed = typed.trim().to_lowercase();
    let (word, name) = typed.split_once('/').map_or((None, &*typed), |(word, name)| (Some(word), name));
    Ok((word.map(kind_named).transpose()?, name.to_owned()))
}

/// As `oc` takes it: singular or plural, with or without its group.
fn kind_named(word: &str) -> anyhow::Result<TargetKind> {
    let (bare, group) = word.split_once('.').unwrap_or((word, ""));
    let is_meant = |kind: &TargetKind| {
        let resource = adapter(*kind).resource();
        let words =
            [&*resource.kind.to_lowercase(), resource.plural, &kind.to_string().to_lowercase()].map(str::to_owned);
        (words.iter().any(|own| own == bare)
            || matches!((bare, kind), ("ing", TargetKind::Ingress) | ("gtw", TargetKind::Gateway)))
            && resource.group().starts_with(group)
    };
    let all: Vec<_> = TargetKind::VARIANTS.iter().map(|kind| adapter(*kind).command_name()).collect();
    TargetKind::VARIANTS
        .iter()
        .copied()
        .find(is_meant)
        .with_context(|| format!("{} is none of {}; give a namespace with -n", quoted(word), all.join(", ")))
}

/// What asks for a certificate, or has our status, in one namespace or, if that is empty, in all.
pub async fn subjects(cluster: &Cluster, namespace: &str, selector: Option<&str>) -> anyhow::Result<Vec<Subject>> {
    let (mut all, plain) = (Vec::new(), Arc::new(Reading::default()));
    let keep = |kind, manifest| {
        let subject = Subject::new(kind, manifest, &plain);
        let asks = kind == TargetKind::AcmeCertificate || targets::asks(&plain.decoder, &subject.manifest) != Ok(false);
        all.extend((asks || subject.status.is_some()).then_some(subject));
    };
    list_each_kind(cluster, namespace, selector, keep).await?;
    for of_one_kind in all.chunk_by_mut(|a, b| a.kind == b.kind) {
        let reading = Reading::load(cluster, of_one_kind[0].kind, namespace).await;
        of_one_kind.iter_mut().for_each(|subject| subject.reading = reading.clone());
    }
    Ok(all)
}

/// Shows `take` the users' own objects of each kind that can have a certificate. Returns the kinds that the user may not
/// list. It fails if OpenShift's Route API is away, since an empty list would then pass for good news.
pub async fn list_each_kind(
    cluster: &Cluster,
    namespace: &str,
    selector: Option<&str>,
    mut take: impl FnMut(TargetKind, Manifest),
) -> anyhow::Result<Vec<TargetKind>> {
    let labels: Vec<_> = [format!("{TEMPORARY_LABEL}!=true")].into_iter().chain(selector.map(str::to_owned)).collect();
    let users_own = ListParams::default().labels(&labels.join(","));
    let (mut forbidden, mut has_listed, mut has_any, mut lacks_routes) = (Vec::new(), false, false, false);
    for &kind in TargetKind::VARIANTS
        .iter()
        .filter(|kind| namespace.is_empty() || !adapter(**kind).resource().is_cluster_scoped())
    {
        let keep = |manifest: Manifest| {
            has_any = true;
            adapter(kind).generated_from(&manifest).is_none().then(|| take(kind, manifest)).and(None::<()>)
        };
        match cluster.at(adapter(kind).resource(), namespace).list_with(&users_own, keep).await {
            Err(error) if error.is_not_found() => lacks_routes |= kind == TargetKind::Route,
            Err(error) if error.is_forbidden() && has_listed => forbidden.push(kind),
            listed => has_listed = listed.map(|_| true)?,
        }
    }
    ensure!(
        !lacks_routes || ((has_any || selector.is_some()) && !cluster.is_openshift().await),
        "the API server has no Route API at the moment, so Routes cannot be listed; check `oc get apiservice v1.route.openshift.io`"
    );
    Ok(forbidden)
}

/// Our events about the object with this UID, the oldest first. None is needed, so none is fine where they cannot be read.
pub async fn events(cluster: &Cluster, namespace: &str, uid: &str) -> Vec<Event> {
    let about = ListParams::default().fields(&format!("involvedObject.uid={uid},source={FIELD_MANAGER}"));
    let namespace = if namespace.is_empty() { "default" } else { namespace };
    let mut events: Vec<Event> = cluster.at(Resource::EVENT, namespace).list(&about).await.unwrap_or_default();
    events.sort_by_key(|event| event.metadata.resource_version.parse::<u64>().unwrap_or(0));
    events
}

/// The controller's namespace, if the user has given it or it is beyond doubt.
pub async fn find_install(cluster: &Cluster, given: Option<&str>, near: Option<&str>) -> Option<String> {
    if let Some(given) = given.filter(|name| !name.is_empty()) {
        return Some(given.to_owned());
    }
    for namespace in near.into_iter().chain([cluster.default_namespace(), ""]) {
        if let Ok([Deployment(only)]) = Deployment::all(cluster, namespace).await.as_deref() {
            return Some(only.metadata.namespace.clone());
        }
    }
    let leases = cluster
        .at(Resource::LEASE, "")
        .list::<Manifest>(&ListParams::default().fields(&format!("metadata.name={LEASE_NAME}")))
        .await;
    if let Ok([only]) = leases.as_deref() {
        return Some(only.metadata.namespace.clone());
    }
    // A project admin can see neither, but the status of a managed object names the install.
    let own = subjects(cluster, near.unwrap_or(cluster.default_namespace()), None).await.ok()?;
    own.iter().find_map(|subject| Some(subject.status.as_ref()?.install.as_deref()?.to_owned()))
}

/// The namespace that the user has named, or else the controller's if that is beyond doubt, or else the context's.
pub async fn install_or_default(cluster: &Cluster, given: Option<String>) -> String {
    find_install(cluster, given.as_deref(), None).await.unwrap_or_else(|| cluster.default_namespace().to_owned())
}

/// A list in a namespace that does not exist is empty, so a typing mistake would pass for good news.
pub async fn ensure_namespace_exists(cluster: &Cluster, namespace: &str) -> anyhow::Result<()> {
    let is_missing =
        !namespace.is_empty() && matches!(cluster.at(Resource::NAMESPACE, "").find(namespace).await, Ok(None));
    ensure!(!is_missing, "there is no namespace {namespace}; `oc projects` lists them");
    Ok(())
}

/// Who holds the install's Lease, if it is being renewed.
pub async fn leader(cluster: &Cluster, install: &str) -> ApiResult<Option<String>> {
    let lease =
        cluster.at(Resource::LEASE, install).find(LEASE_NAME).await?.filter(|lease| lock::is_renewed(lease, now()));
    Ok(lease.map(|lease| text(&lease.spec["holderIdentity"]).to_owned()).filter(|holder| !holder.is_empty()))
}

/// The ConfigMaps that hold an issuer and lack its labels, each with the command that fixes it.
pub async fn unlabelled_issuers(cluster: &Cluster, namespace: &str) -> Vec<(String, Diagnostic)> {
    let keep = |config_map: Manifest| {
        let (missing, name) = (issuer::missing_labels(&config_map), config_map.metadata.name.clone());
        let cause = format!(
            "ConfigMap {namespace}/{name} holds an issuer, but lacks the labels by which the controller finds it"
        );
        let problem = Diagnostic::new(
            Reason::NoIssuer,
            cause,
            format!("Run `oc label configmap {name} -n {namespace} {}`", missing.join(" ")),
        );
        (config_map.data.contains_key(issuer::CONFIG_MAP_KEY) && !missing.is_empty()).then_some((name, problem))
    };
    cluster.at(Resource::CONFIG_MAP, namespace).list_with(&ListParams::default(), keep).await.unwrap_or_default()
}

#[derive(Clone)]
pub struct Subject {
    pub kind: TargetKind,
    pub manifest: Manifest,
    /// Only one that route-acme wrote.
    pub status: Option<Status>,
    reading: Arc<Reading>,
}

/// What the controller reads a target with, as far as the user may see it.
struct Reading {
    decoder: Decoder,
    grants: Vec<Grant>,
}

impl Default for Reading {
    fn default() -> Self {
        Self { decoder: Decoder::new(""), grants: Vec::new() }
    }
}

impl Reading {
    async fn load(cluster: &Cluster, kind: TargetKind, namespace: &str) -> Arc<Self> {
        let mut reading = Self::default();
        cluster.load_facts(&mut reading.decoder.facts, Kind::Target(kind), namespace).await;
        if kind == TargetKind::Gateway {
            reading.grants = cluster.grants("").await.unwrap_or_default();
        }
        Arc::new(reading)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub metadata: Metadata,
    pub reason: String,
    pub message: String,
    pub count: u64,
    #[serde(rename = "type")]
    pub kind: String,
    pub last_timestamp: Option<Time>,
}

impl Subject {
    fn new(kind: TargetKind, manifest: Manifest, reading: &Arc<Reading>) -> Self {
        Self {
            kind,
            status: status::read(&manifest).filter(|status| status.install.is_some()),
            manifest,
            reading: reading.clone(),
        }
    }

    /// A Route that was made from an Ingress stands for that Ingress.
    async fn behind(cluster: &Cluster, kind: TargetKind, manifest: Manifest) -> anyhow::Result<Self> {
        let decoder = Reading::load(cluster, kind, &manifest.metadata.namespace).await;
        let Some((owner_kind, name)) = adapter(kind).generated_from(&manifest).filter(|(_, name)| is_object_name(name))
        else {
            return Ok(Self::new(kind, manifest, &decoder));
        };
        let owner =
            cluster.at(adapter(owner_kind).resource(), &manifest.metadata.namespace).find(name).await.ok().flatten();
        let managed = owner.map(|owner| Self::new(owner_kind, owner, &decoder)).filter(|owner| owner.status.is_some());
        Ok(managed.unwrap_or_else(|| Self::new(kind, manifest, &decoder)))
    }

    /// As `explain` takes it.
    pub fn name(&self) -> String {
        typed_name(self.kind, &self.manifest.metadata.name)
    }

    /// Whether the routers' default certificate stands in for one of its own, which only the controller can tell.
    pub fn is_covered_by_default(&self) -> bool {
        let says_so = self.status.as_ref().is_some_and(|status| {
            status.state == Some(State::Ready)
                && matches!(status.reason, Some(Reason::CoveredByDefault | Reason::Paused))
                && status.renew_at.is_none()
        });
        says_so
            && self.target().is_some_and(|target| {
                target.tls.present && !target.tls.has_key && target.wants.iter().all(|want| want.secret.is_none())
            })
    }

    /// Why the Namespace's `manage-routes`, if that is set, does not get it a certificate.
    pub fn left_out_by_namespace(&self) -> Option<&'static str> {
        match self.target().filter(|target| target.managed) {
            Some(target) => (target.by_namespace && target.tls.has_key)
                .then_some("it holds a certificate that route-acme did not order"),
            None => targets::left_out_by_namespace(&self.reading.decoder, self.kind, &self.manifest),
        }
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.manifest.key(Kind::Target(self.kind)))
    }

    /// As the controller would read it.
    pub fn target(&self) -> Option<Target> {
        let mut decoder = self.reading.decoder.clone();
        // The controller may go by another annotation, which its status gives away.
        if self.status.is_some() && self.manifest.annotation(&decoder.annotation).is_none() {
            let asks =
                self.manifest.metadata.annotations.iter().find(|(_, value)| value.trim().eq_ignore_ascii_case("true"));
            decoder.annotation = asks.map_or(decoder.annotation, |(key, _)| key.clone());
        }
        let mut target = crate::api::left_out::read_target(&decoder, self.kind, &self.manifest)?;
        let key = target.key.clone();
        target.restrict(|secret| SecretPermission::by(&self.reading.grants, &key, secret));
        Some(target)
    }

    pub fn hosts(&self) -> Vec<String> {
        match &self.status {
            Some(status) if !status.names.is_empty() => status.names.iter().map(|name| name.name.clone()).collect(),
            _ => {
                let wanted: Vec<_> = self
                    .target()
                    .iter()
                    .flat_map(|target| &target.wants)
                    .flat_map(|want| want.names.to_vec())
                    .collect();
                if wanted.is_empty() {
                    adapter(self.kind).hosts(&self.manifest).into_iter().map(str::to_owned).collect()
                } else {
                    wanted
                }
            }
        }
    }

    /// Whether the controller that wrote the status is running. None if there is no status, or the user may not look.
    pub async fn controller_is_running(&self, cluster: &Cluster) -> Option<bool> {
        let install = self.status.as_ref()?.install.as_deref()?;
        Some(leader(cluster, install).await.ok()?.is_some())
    }

    pub async fn events(&self, cluster: &Cluster) -> Vec<Event> {
        events(cluster, &self.manifest.metadata.namespace, &self.manifest.metadata.uid).await
    }
}

/// A Route goes by its name alone.
pub fn typed_name(kind: TargetKind, name: &str) -> String {
    match kind {
        TargetKind::Route => name.to_owned(),
        kind => format!("{}/{name}", kind.to_string().to_lowercase()),
    }
}
