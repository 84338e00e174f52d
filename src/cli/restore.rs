//! `restore`: putting a backup into a cluster, for the namespaces of the same names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use futures::{FutureExt, StreamExt, stream};
use kube::api::ListParams;
use serde_json::{Value, json};

use super::client::{self, Connection};
use super::flags;
use super::following::{PATIENCE, patiently};
use super::output::{self, safe, say};
use super::progress::Progress;
use crate::api::backup_file::{self, Backup, MAX_FILE};
use crate::api::{Manifest, Resource, apply, record, resource_of, text};
use crate::engine::policy::restore::{self, Restored};
use crate::io::cluster::{ApiResult, Cluster, Collection};
use crate::io::now;
use crate::model::{ObjectKey, Record};

const AT_ONCE: usize = 16;
const REQUESTER: &str = "openshift.io/requester";

/// Put a backup's issuers, accounts and certificates back. Nothing newer is replaced
#[derive(Args)]
#[command(after_help = "Examples:\n  route-acme restore acme.json\n  gpg -d acme.gpg | route-acme restore - --yes")]
pub struct Restore {
    /// What `backup` wrote; - is standard input
    file: PathBuf,
    /// The controller's own namespace [default: where it was]
    #[arg(long, short = 'n', alias = "namespace", value_name = "NAME", value_parser = flags::namespace)]
    controller_namespace: Option<String>,
    /// Show who would get the keys, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

/// One object of the backup, in the namespace that it goes to.
struct Item {
    resource: Resource,
    object: Value,
    record: Option<Record>,
}

impl Item {
    /// The namespace that gets to use it. Empty for a `ClusterAcmeIssuer`.
    fn user(&self) -> &str {
        self.record.as_ref().map_or(text(&self.object["metadata"]["namespace"]), |record| &record.namespace)
    }

    fn title(&self) -> String {
        match &self.record {
            Some(record) => format!("The certificate for {} in {}", record.names, record.namespace),
            None => format!("{} {}/{}", self.resource.kind, self.user(), text(&self.object["metadata"]["name"])),
        }
    }
}

impl Restore {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let backup = read(&self.file)
            .with_context(|| format!("nothing was changed, since {} cannot be restored", self.file.display()))?;
        let cluster = self.connection.open().await?;
        let install = client::find_install(&cluster, self.controller_namespace.as_deref(), None).await;
        let install = install.unwrap_or_else(|| backup.install.clone());
        // Anyone can have a Deployment of our name in their project, and all keys go to the controller's namespace.
        ensure!(
            install == backup.install || self.controller_namespace.is_some_and(|given| !given.is_empty()),
            "nothing was changed, since the backup is of namespace {}, and the controller that was found is in {install}; say with -n which is to get the keys",
            backup.install
        );
        let made_at = backup.made_at;
        let mut items = items(backup, &install)?;
        let names: BTreeSet<_> = items.iter().map(Item::user).chain([&*install]).filter(|it| !it.is_empty()).collect();
        let namespaces = namespaces(&cluster, &names).await?;
        ensure!(
            namespaces.contains_key(&install),
            "there is no namespace {install}; create it, or name the controller's with -n"
        );
        say(&format!(
            "The backup is of {made_at}, and goes to namespace {install}. Whoever has these namespaces now gets their keys:\n"
        ))?;
        show(&items, &names, &namespaces)?;
        items.retain(|item| item.user().is_empty() || namespaces.contains_key(item.user()));
        if self.dry_run {
            return say("Nothing was changed, since this is a dry run.").map(|()| ExitCode::SUCCESS);
        }
        if !self.yes {
            super::bulk::confirm()?;
        }

        let (mut progress, mut results) = (Progress::new("Restored", Some(items.len())), Vec::new());
        // The issuers come last, or the controller would register new accounts and order. They keep their order.
        let (secrets, issuers) = items.split_at(items.partition_point(|item| item.resource == Resource::SECRET));
        for (part, at_once) in [(secrets, AT_ONCE), (issuers, 1)] {
            let one = |item| put(&cluster, item, &namespaces).map(move |result| (item, result));
            let ended = stream::iter(part).map(one).buffer_unordered(at_once).inspect(|_| progress.step());
            results.extend(ended.collect::<Vec<(&Item, _)>>().await);
        }
        drop(progress);
        let mut counts = [0; 3];
        for (item, result) in results {
            match result {
                Ok(true) => counts[0] += 1,
                Ok(false) if item.record.is_some() => counts[1] += 1,
                Ok(false) => {
                    counts[1] += 1;
                    say(&safe(&format!("{} exists, and is left as it is.", item.title())))?
                }
                Err(error) => {
                    counts[2] += 1;
                    say(&format!("{} {}", output::bad("✗"), safe(&format!("{}: {error:#}", item.title()))))?
                }
            }
        }
        let [restored, kept, failed] = counts;
        say(&format!("{restored} restored, {kept} kept as they were, {failed} failed. It is safe to run this again."))?;
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn read(path: &Path) -> anyhow::Result<Backup> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE as u64).read_to_end(&mut bytes)?;
    Backup::read(&bytes).map_err(|why| anyhow!(why))
}

/// The Secrets and then the issuers, with the controller's namespace as it is now.
fn items(backup: Backup, install: &str) -> anyhow::Result<Vec<Item>> {
    let moved = |key: &mut ObjectKey| {
        if *key.namespace == *backup.install {
            key.namespace = install.into();
        }
    };
    let mut items = Vec::new();
    for mut object in backup.secrets.into_iter().chain(backup.issuers) {
        if object["metadata"]["namespace"] == *backup.install {
            object["metadata"]["namespace"] = install.into();
        }
        let resource = match apply::kind_of(&object) {
            Some(kind @ crate::model::Kind::Issuer(_)) => resource_of(kind),
            _ if object["kind"] == "Secret" => Resource::SECRET,
            _ => bail!("nothing was changed, since the backup holds an object that is no issuer and no Secret"),
        };
        let mut record = None;
        if backup_file::is_record(&object) {
            let stored = record::read(&backup_file::manifest(&object)).content;
            let name = text(&object["metadata"]["name"]);
            let Ok(stored) = stored.inspect_err(|why| output::warn(&format!("{name} is left out: {why}"))) else {
                continue;
            };
            let own = record.insert(stored);
            own.choice.iter_mut().for_each(|choice| moved(&mut Arc::make_mut(choice).issuer));
            let by_fallback = own.current.iter_mut().flat_map(|current| &mut current.fallback);
            by_fallback.chain(&mut own.fallback).for_each(|fallback| moved(&mut fallback.issuer));
        }
        items.push(Item { resource, object, record });
    }
    Ok(items)
}

/// Those of the namespaces that exist, and that the user may see.
async fn namespaces(cluster: &Cluster, names: &BTreeSet<&str>) -> ApiResult<BTreeMap<String, Manifest>> {
    let api = cluster.at(Resource::NAMESPACE, "");
    let mut found = Vec::new();
    match api.list::<Manifest>(&ListParams::default()).await {
        Err(error) if error.is_forbidden() => {
            for name in names {
                found.extend(
                    api.find(name).await.or_else(|error| if error.is_forbidden() { Ok(None) } else { Err(error) })?,
                );
            }
        }
        listed => found = listed?,
    }
    Ok(found
        .into_iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none())
        .map(|it| (it.metadata.name.clone(), it))
        .collect())
}

fn show(items: &[Item], names: &BTreeSet<&str>, namespaces: &BTreeMap<String, Manifest>) -> anyhow::Result<()> {
    let mut counts = BTreeMap::<&str, [usize; 2]>::new();
    items.iter().for_each(|item| counts.entry(item.user()).or_default()[usize::from(item.record.is_none())] += 1);
    let rows = names.iter().map(|name| {
        let (by, at) = match namespaces.get(*name) {
            Some(it) => (
                output::or_dash(it.annotation(REQUESTER)),
                it.metadata.creation_timestamp.unwrap_or_default().to_string(),
            ),
            None => ("-".to_owned(), output::pending("not there, so it is left out")),
        };
        let [records, others] = counts.get(name).copied().unwrap_or_default();
        vec![safe(name), records.to_string(), others.to_string(), by, at]
    });
    output::table(
        [output::heading(&["NAMESPACE", "CERTIFICATES", "ISSUERS AND SECRETS", "MADE BY", "MADE AT"])]
            .into_iter()
            .chain(rows),
    )
}

/// Returns whether anything was written.
async fn put(cluster: &Cluster, item: &Item, namespaces: &BTreeMap<String, Manifest>) -> anyhow::Result<bool> {
    let objects = cluster.at(item.resource, text(&item.object["metadata"]["namespace"]));
    let Some(record) = &item.record else {
        return match patiently(PATIENCE, || objects.create(&item.object)).await {
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) if error.is_not_found() => Err(error).context("apply the CRDs first"),
            created => Ok(created.map(|_| true)?),
        };
    };
    let (uid, mut there) = (namespaces[item.user()].preconditions().uid, None);
    // The controller may write the record meanwhile.
    for _ in 0..10 {
        let own =
            there.as_ref().map(|it| record::read(it).content.map_err(|why| anyhow!("its record is left alone: {why}")));
        match write(objects, item, restore::decide(record.clone(), own.transpose()?, &uid, now()), there.as_ref()).await
        {
            Err(error) if error.is_conflict() || error.is_gone() => {
                there = patiently(PATIENCE, || objects.find(text(&item.object["metadata"]["name"]))).await?
            }
            written => return Ok(written?),
        }
    }
    bail!("its record keeps changing")
}

async fn write(secrets: Collection<'_>, item: &Item, restored: Restored, there: Option<&Manifest>) -> ApiResult<bool> {
    let (content, mut data) = match restored {
        Restored::Kept => return Ok(false),
        Restored::Reassigned(content) => (content, json!({})),
        Restored::FromBackup(content) => (content, item.object["data"].clone()),
    };
    data.as_object_mut().map(|fields| fields.remove(record::NEXT_KEY));
    let key = backup_file::manifest(&json!({"metadata": item.object["metadata"]})).key(crate::model::Kind::Record);
    let mut body = record::write(&key, there.map(Manifest::preconditions).as_ref(), &content, Default::default());
    body["data"] = if data.is_null() { json!({}) } else { data };
    match there {
        Some(_) => patiently(PATIENCE, || secrets.patch(&key.name, &body)).await,
        None => patiently(PATIENCE, || secrets.create(&body)).await,
    }
    .map(|_| true)
}
