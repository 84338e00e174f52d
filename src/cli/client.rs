//! What the user's commands share. None of them needs a right in the controller's namespace.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use kube::api::ListParams;
use serde::Deserialize;
use strum::VariantArray;

use super::flags;
use crate::api::targets::adapter;
use crate::api::{FIELD_MANAGER, LEASE_NAME, Manifest, Metadata, Reader, Resource, is_object_name, lock, status, text};
use crate::io::cluster::Cluster;
use crate::io::now;
use crate::model::text::quoted;
use crate::model::{Object, Role, Status, Target, TargetKind, Time};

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

/// One Route or Ingress, as the user names it.
#[derive(Args)]
pub struct Named {
    /// A Route or Ingress; route/NAME or ingress/NAME to say which
    name: String,
    /// [default: the context's]
    #[arg(long, short, value_name = "NAME", value_parser = flags::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Named {
    pub async fn find(&self) -> anyhow::Result<(Cluster, Subject)> {
        let typed = self.name.trim().to_lowercase();
        let (word, name) = typed.split_once('/').map_or((None, &*typed), |(word, name)| (Some(word), name));
        let is_meant = |kind: &&TargetKind| word.is_none_or(|word| word.starts_with(adapter(**kind).short_name()));
        let kinds: Vec<TargetKind> = TargetKind::VARIANTS.iter().filter(is_meant).copied().collect();
        let all: Vec<String> = TargetKind::VARIANTS.iter().map(ToString::to_string).collect();
        ensure!(
            !kinds.is_empty(),
            "{} is neither {}; give a namespace with -n",
            quoted(word.unwrap_or_default()),
            all.join(" nor ").to_lowercase()
        );
        let any_kind = all.join(" or ");
        ensure!(is_object_name(name), "{} cannot be the name of a {any_kind}", quoted(name));
        let cluster = self.connection.open().await?;
        let namespace = self
            .namespace
            .clone()
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| cluster.default_namespace().to_owned());
        for kind in &kinds {
            match cluster.at(adapter(*kind).resource(), &namespace).find(name).await {
                Ok(Some(manifest)) => {
                    return Subject::behind(&cluster, *kind, manifest).await.map(|subject| (cluster, subject));
                }
                Err(error) if *kind == kinds[0] && !error.is_not_found() => return Err(error.into()),
                _ => {}
            }
        }
        Err(anyhow!("there is no {any_kind} named {name} in namespace {namespace}; `route-acme status` lists them"))
    }
}

pub struct Subject {
    pub kind: TargetKind,
    pub manifest: Manifest,
    /// Only one that route-acme wrote.
    pub status: Option<Status>,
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
    pub fn new(kind: TargetKind, manifest: Manifest) -> Self {
        Self { kind, status: status::read(&manifest).filter(|status| status.install.is_some()), manifest }
    }

    /// A Route that was made from an Ingress stands for that Ingress.
    async fn behind(cluster: &Cluster, kind: TargetKind, manifest: Manifest) -> anyhow::Result<Self> {
        let Some((owner_kind, name)) = adapter(kind).generated_from(&manifest).filter(|(_, name)| is_object_name(name))
        else {
            return Ok(Self::new(kind, manifest));
        };
        let owner =
            cluster.at(adapter(owner_kind).resource(), &manifest.metadata.namespace).find(name).await.ok().flatten();
        let managed = owner.map(|owner| Self::new(owner_kind, owner)).filter(|owner| owner.status.is_some());
        Ok(managed.unwrap_or_else(|| Self::new(kind, manifest)))
    }

    pub async fn refreshed(&self, cluster: &Cluster) -> anyhow::Result<Self> {
        let metadata = &self.manifest.metadata;
        let found = cluster.at(adapter(self.kind).resource(), &metadata.namespace).find(&metadata.name).await?;
        found
            .map(|manifest| Self::new(self.kind, manifest))
            .with_context(|| format!("{} has been deleted", self.title()))
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.manifest.key(Role::Target(self.kind)))
    }

    /// As the controller would read it.
    pub fn target(&self) -> Option<Target> {
        let mut reader = Reader::new("");
        // The controller may go by another annotation, which its status gives away.
        if self.status.is_some() && self.manifest.annotation(&reader.annotation).is_none() {
            let asks =
                self.manifest.metadata.annotations.iter().find(|(_, value)| value.trim().eq_ignore_ascii_case("true"));
            reader.annotation = asks.map_or(reader.annotation, |(key, _)| key.clone());
        }
        match reader.read(Role::Target(self.kind), &self.manifest).object? {
            Object::Target(target) => Some((*target).clone()),
            _ => None,
        }
    }

    pub fn hosts(&self) -> Vec<String> {
        match &self.status {
            Some(status) if !status.names.is_empty() => status.names.iter().map(|name| name.name.clone()).collect(),
            _ => adapter(self.kind).hosts(&self.manifest).into_iter().map(str::to_owned).collect(),
        }
    }

    /// Whether the controller that wrote the status is running. None if there is no status, or the user may not look.
    pub async fn controller_is_running(&self, cluster: &Cluster) -> Option<bool> {
        let install = self.status.as_ref()?.install.as_deref()?;
        let lease = cluster.at(Resource::LEASE, install).find(LEASE_NAME).await.ok()?;
        Some(
            lease.is_some_and(|lease| {
                !text(&lease.spec["holderIdentity"]).is_empty() && lock::is_renewed(&lease, now())
            }),
        )
    }

    /// Ours, the oldest first. None of them is needed, so none is fine where they cannot be read.
    pub async fn events(&self, cluster: &Cluster) -> Vec<Event> {
        let metadata = &self.manifest.metadata;
        let about =
            ListParams::default().fields(&format!("involvedObject.uid={},source={}", metadata.uid, FIELD_MANAGER));
        let mut events: Vec<Event> =
            cluster.at(Resource::EVENT, &metadata.namespace).list(&about).await.unwrap_or_default();
        events.sort_by_key(|event| event.metadata.resource_version.parse::<u64>().unwrap_or(0));
        events
    }
}
