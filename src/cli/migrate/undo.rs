//! The undo file, and moving back with it. The file holds no key: a move deletes no Secret, and changes no data.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use tokio::time::Instant;

use super::sending;
use super::write::{Change, Stage, Write};
use crate::api::annotations::{ISSUER, ROTATE_ACCOUNT_KEY};
use crate::api::{Manifest, Resource, is_object_name, text};
use crate::cli::{client, issuers, private_file};
use crate::io::cluster::Cluster;
use crate::model::Issuer;
use crate::model::text::trimmed;

const FORMAT: &str = "route-acme migrate cert-manager, format 1";

#[derive(Serialize, Deserialize)]
pub struct UndoFile {
    format: String,
    /// The UID of the Namespace `kube-system`, which tells clusters apart. None if the user may not read it.
    cluster: Option<String>,
    /// Whether all has moved back. The next move then starts the file afresh, since the objects may have changed.
    #[serde(default)]
    pub undone: bool,
    pub writes: Vec<Write>,
    #[serde(skip)]
    path: PathBuf,
}

impl UndoFile {
    /// Opens the file of an earlier run on this cluster. With `may_be_new`, a missing or empty one will do.
    pub async fn open(cluster: &Cluster, path: &Path, may_be_new: bool) -> anyhow::Result<Self> {
        let own =
            cluster.at(Resource::NAMESPACE, "").find("kube-system").await.ok().flatten().map(|it| it.metadata.uid);
        let content = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && may_be_new => String::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        if content.is_empty() && may_be_new {
            return Ok(Self {
                format: FORMAT.to_owned(),
                cluster: own,
                undone: false,
                writes: Vec::new(),
                path: path.into(),
            });
        }
        let file = Self::parse(&content).ok_or_else(|| {
            let fix = if may_be_new { "name a new file" } else { "name the one that --undo-file wrote" };
            anyhow!("{} is no undo file, or is damaged; {fix}", path.display())
        })?;
        ensure!(
            own.is_none() || file.cluster.is_none() || own == file.cluster,
            "{} is the undo file of another cluster; check your context",
            path.display()
        );
        Ok(Self { path: path.into(), ..file })
    }

    pub fn parse(content: &str) -> Option<Self> {
        let is_safe_in_url =
            |it: &Write| is_object_name(&it.name) && (it.namespace.is_empty() || is_object_name(&it.namespace));
        let file: Self = serde_json::from_str(trimmed(content)).ok()?;
        (file.format == FORMAT && file.writes.iter().all(is_safe_in_url)).then_some(file)
    }

    /// Saves how to take these writes back. An earlier entry stays, since it knows the object as it first was.
    pub fn add<'a>(&mut self, writes: impl Iterator<Item = &'a Write>) -> anyhow::Result<()> {
        if std::mem::take(&mut self.undone) {
            self.writes.clear();
        }
        let mut known: BTreeSet<_> = self.writes.iter().map(|it| (it.stage, it.title())).collect();
        self.writes.extend(writes.filter(|it| known.insert((it.stage, it.title()))).filter_map(Write::reversed));
        self.save().with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// The Secrets that go back to cert-manager with no Certificate, since that was deleted through Git.
    pub fn moved_through_git(&self) -> impl Iterator<Item = &Write> {
        let made_again = self.writes.iter().filter_map(|write| match &write.change {
            Change::Create(certificate) => Some((&*write.namespace, text(&certificate["spec"]["secretName"]))),
            _ => None,
        });
        let kept: BTreeSet<_> = made_again.collect();
        self.writes.iter().filter(move |it| it.stage == Stage::Release && !kept.contains(&(&it.namespace, &it.name)))
    }

    pub fn mark_as_undone(&mut self) -> anyhow::Result<()> {
        self.undone = true;
        self.save()
    }

    fn save(&self) -> anyhow::Result<()> {
        private_file::write(&self.path, &serde_json::to_vec_pretty(self)?)
    }

    /// Takes the stages back, the last first, and stops after one that fails. Returns the failures, and why
    /// each issuer or Secret that is still needed is kept.
    pub async fn run(&self, cluster: &Cluster) -> anyhow::Result<(Vec<String>, Vec<String>)> {
        let mut kept = Vec::new();
        for &stage in Stage::VARIANTS.iter().rev() {
            let mut writes: Vec<_> =
                self.writes.iter().filter(|it| it.stage == stage).map(|it| (it, Instant::now())).collect();
            if stage == Stage::Issuer {
                let named = named_issuers(cluster, writes.iter().map(|(it, _)| &*it.namespace).collect()).await?;
                let is_named = |it: &Write| {
                    named.iter().any(|(namespace, name)| *name == it.name && ["", namespace].contains(&&*it.namespace))
                };
                let in_use = writes.extract_if(.., |(it, _)| is_named(it));
                kept.extend(in_use.map(|(it, _)| format!("{} is kept, since other objects name it", it.title())));
            } else if stage == Stage::Credentials {
                let mut unneeded = Vec::new();
                for (write, at) in writes {
                    match why_needed(cluster, write).await? {
                        Some(why) => kept.push(format!("{} is kept, since {why}", write.title())),
                        None => unneeded.push((write, at)),
                    }
                }
                writes = unneeded;
            }
            let results = sending::send_all(cluster, "Moving back", &writes).await;
            let failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
            if !failures.is_empty() {
                return Ok((failures, kept));
            }
        }
        Ok((Vec::new(), kept))
    }
}

/// Why a Secret that the move has made must stay.
async fn why_needed(cluster: &Cluster, write: &Write) -> anyhow::Result<Option<String>> {
    let Some(secret) = cluster.at(Resource::SECRET, &write.namespace).find(&write.name).await? else { return Ok(None) };
    if secret.annotation(ROTATE_ACCOUNT_KEY).is_some() {
        return Ok(Some(
            "a new key was asked for its account; if that was done, cert-manager needs the key in it".to_owned(),
        ));
    }
    // Read as if the Secret's namespace were the controller's, so that a ClusterAcmeIssuer counts too.
    let issuers = issuers::find(cluster, Some(&write.namespace), &write.namespace).await?.issuers;
    let uses_it = |issuer: &&Arc<Issuer>| {
        *issuer.secret_namespace == *write.namespace && issuers::secrets_of(issuer).contains(&write.name)
    };
    Ok(issuers.iter().find(uses_it).map(|issuer| format!("issuer {} uses it", issuer.key)))
}

/// Each namespace with each issuer that it, or an object in it, names.
async fn named_issuers(
    cluster: &Cluster,
    mut namespaces: BTreeSet<&str>,
) -> anyhow::Result<BTreeSet<(String, String)>> {
    let mut named = BTreeSet::new();
    let mut note = |namespace: &str, object: &Manifest| {
        let name = object.annotation(ISSUER).unwrap_or(text(&object.spec["issuerName"]));
        named.insert((namespace.to_owned(), trimmed(name).to_lowercase()));
    };
    if namespaces.contains("") {
        namespaces = [""].into();
    }
    for namespace in namespaces {
        client::list_each_kind(cluster, namespace, None, |_, object| note(&object.metadata.namespace, &object)).await?;
    }
    for namespace in cluster.at(Resource::NAMESPACE, "").labelled("").await.unwrap_or_default() {
        note(&namespace.metadata.name, &namespace);
    }
    Ok(named)
}
