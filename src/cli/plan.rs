//! `plan`: what the controller would do, without doing it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::client::Connection;
use super::deployment::Deployment;
use super::output::{self, Format, safe, say};
use super::selection::Selection;
use super::{check, client};
use crate::api::{Decoder, Manifest, Resource, apply, cluster_facts, is_object_name, offline, resource_of, text};
use crate::engine::{Intent, PlannedAction};
use crate::io::cluster::Cluster;
use crate::io::net::ChainVerifier;
use crate::io::now;
use crate::model::text::quoted;
use crate::model::{Kind, Names, ObjectKey, is_dns_label};
use crate::run::dry_run::dry_run;

/// Show the controller's first steps as a dry run: adoptions, orders and deletions
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme plan -A\n  route-acme plan -f issuer.yaml\n  route-acme plan -n shop --controller-namespace acme-controller"
)]
pub struct Plan {
    /// In every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Plan as if these manifests had been applied; - is standard input
    #[arg(long, short, value_name = "FILE", num_args = 1..)]
    filename: Vec<PathBuf>,
    /// The controller's --trust-bundle, by which it judges certificates that it did not order
    #[arg(long, value_name = "FILE")]
    trust_bundle: Option<PathBuf>,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Row {
    action: String,
    namespace: String,
    objects: Vec<String>,
    hosts: Vec<String>,
    issuer: Option<String>,
    why: String,
}

impl Plan {
    pub async fn run(mut self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.open().await?;
        let mut scope = self.selection.scope();
        let has_scope = self.all_namespaces || !scope.namespaces.is_empty();
        let namespace = scope.namespaces.first().map_or(cluster.default_namespace(), |name| name);
        let given = read_files(&self.filename, namespace)?;
        if self.all_namespaces {
            scope.namespaces.clear();
        } else if !has_scope {
            let in_files = given.iter().map(|it| &*it.namespace).filter(|name| !name.is_empty());
            let in_files: BTreeSet<_> = in_files.collect();
            scope.namespaces = if in_files.is_empty() { [cluster.default_namespace()].into() } else { in_files }
                .into_iter()
                .map(Into::into)
                .collect();
        }
        let install = self.install(&cluster, scope.namespaces.first().map(|name| &**name)).await;
        let running = Deployment::find(&cluster, &install).await.ok().flatten();
        if let Some(running) = &running {
            self.selection.complete_from(running);
        }
        // A shared issuer can move the certificates of every namespace.
        let is_shared_issuer =
            |it: &Given| matches!(it.kind, Kind::Issuer(_)) && ["", &install].contains(&&*it.namespace);
        let is_of_cluster = |it: &Given| {
            cluster_facts::needed_by(it.kind).contains(&Kind::Infrastructure) || it.kind == Kind::Namespace
        };
        if !has_scope && given.iter().any(|it| is_shared_issuer(it) || is_of_cluster(it)) {
            scope.namespaces.clear();
        }
        let mut decoder = self.selection.decoder(&install);

        // A file that holds an Ingress is a question about it, so that needs no --ingress.
        decoder.kinds.extend(given.iter().filter_map(|it| it.kind.target_kind()));
        decoder.kinds.sort();
        decoder.kinds.dedup();
        let mut applied = as_applied(&cluster, &decoder, given).await?;
        let unknown = take_unknown(&decoder, &mut applied);
        let is_in_scope = |key: &ObjectKey| scope.namespaces.is_empty() || scope.namespaces.contains(&key.namespace);
        let targets = applied.iter().filter(|(kind, _)| kind.target_kind().is_some());
        for key in targets.map(|(kind, manifest)| manifest.key(*kind)).filter(|key| !is_in_scope(key)) {
            let namespaces = scope.namespaces.join(", ");
            output::warn(&format!("{} {key} is left out, since -n limits the plan to {namespaces}", key.kind));
        }
        super::flags::warn_if_unreadable(self.trust_bundle.as_deref());
        let chains = ChainVerifier::new(self.trust_bundle);
        let (mut actions, unread) =
            dry_run(&cluster, self.selection.config(&install), decoder, &scope, &applied, &chains).await?;
        actions.retain(|action| is_in_scope(&action.objects[0]));
        actions.retain(|action| unknown.iter().all(|it| it.objects != action.objects));
        actions.extend(unknown);
        actions.sort_by(|a, b| a.objects.cmp(&b.objects));
        unread.iter().for_each(|error| output::warn(&format!("this plan may be wrong, since {error}")));
        if let Some(running) = &running {
            warn_of_unserved(&actions, running);
        }
        match self.output {
            Some(format) => format.print(&actions.iter().map(row).collect::<Vec<_>>())?,
            None => print(&actions, &install)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn install(&self, cluster: &Cluster, near: Option<&str>) -> String {
        client::find_install(cluster, self.selection.controller_namespace.as_deref(), near).await.unwrap_or_else(|| {
            let assumed = cluster.default_namespace();
            output::warn(&format!("no controller was found, so this plan is for one in namespace {assumed}; name another with --controller-namespace"));
            assumed.to_owned()
        })
    }
}

/// Their rows stay, since the user may be about to add those namespaces.
fn warn_of_unserved(actions: &[PlannedAction], running: &Deployment) {
    let namespaces: BTreeSet<_> = actions.iter().map(|action| &*action.objects[0].namespace).collect();
    let unserved: Vec<_> = namespaces.into_iter().filter(|name| !name.is_empty() && !running.serves(name)).collect();
    if !unserved.is_empty() {
        let names = unserved.join(", ");
        output::warn(&format!(
            "the running controller does not serve these namespaces, so it does nothing there: {names}"
        ));
    }
}

/// An object in a file.
struct Given {
    kind: Kind,
    /// Empty for a cluster-scoped kind.
    namespace: String,
    object: Value,
    /// For errors.
    place: String,
}

/// `namespace` is for the objects that name none.
fn read_files(files: &[PathBuf], namespace: &str) -> anyhow::Result<Vec<Given>> {
    let mut given = Vec::new();
    for path in files {
        let objects = check::read(path).and_then(|bytes| offline::objects(&bytes));
        for object in objects.map_err(|why| anyhow!("{} cannot be read: {why}", path.display()))? {
            let kind = text(&object["kind"]);
            ensure!(
                !kind.is_empty(),
                "{} holds something that is no Kubernetes object, since it has no kind",
                path.display()
            );
            let Some(kind) = apply::kind_of(&object) else { continue };
            let name = text(&object["metadata"]["name"]);
            let namespace = match text(&object["metadata"]["namespace"]) {
                _ if resource_of(kind).is_cluster_scoped() => "",
                "" => namespace,
                own => own,
            };
            let place = format!("{}: {kind} {}", path.display(), quoted(name));
            ensure!(
                is_object_name(name) && (namespace.is_empty() || is_dns_label(namespace)),
                "{place} needs a name and a namespace of lower-case letters, digits and hyphens"
            );
            given.push(Given { kind, namespace: namespace.to_owned(), place, object });
        }
    }
    Ok(given)
}

/// Each object as it would be once applied.
async fn as_applied(cluster: &Cluster, decoder: &Decoder, given: Vec<Given>) -> anyhow::Result<Vec<(Kind, Manifest)>> {
    let mut applied: Vec<(Kind, Manifest)> = Vec::new();
    let needs_host = |it: &Given| it.kind == Kind::ROUTE && text(&it.object["spec"]["host"]).is_empty();
    let domain = if given.iter().any(needs_host) { apps_domain(cluster).await } else { None };
    for Given { kind, namespace, object, place } in given {
        let live = match cluster.at(resource_of(kind), &namespace).get(text(&object["metadata"]["name"])).await {
            Err(error) if error.is_not_found() => None,
            found => Some(found?),
        };
        let manifest = apply::applied(decoder, kind, &object, live, &namespace, domain.as_deref(), now())
            .map_err(|why| anyhow!("{place}: {why}"))?;
        applied.retain(|(other, earlier)| earlier.key(*other) != manifest.key(kind));
        applied.push((kind, manifest));
    }
    Ok(applied)
}

/// None if the user may not read it, as most may not.
async fn apps_domain(cluster: &Cluster) -> Option<String> {
    let spec = cluster.at(Resource::INGRESS_CONFIG, "").find("cluster").await.ok()??.spec;
    ["appsDomain", "domain"].into_iter().map(|field| text(&spec[field])).find(|it| !it.is_empty()).map(str::to_owned)
}

/// Takes out the objects whose plan cannot be known yet, and returns a row for each that concerns us.
fn take_unknown(decoder: &Decoder, applied: &mut Vec<(Kind, Manifest)>) -> Vec<PlannedAction> {
    let mut rows = Vec::new();
    applied.retain(|(kind, manifest)| {
        let Some(why) = apply::unknown_until_applied(*kind, manifest) else { return true };
        rows.extend(decoder.read(*kind, manifest).object.map(|_| PlannedAction {
            intent: Intent::Wait,
            objects: vec![manifest.key(*kind)],
            names: Names::default(),
            issuer: None,
            is_new_to_ca: false,
            why: why.to_owned(),
        }));
        false
    });
    rows
}

fn row(action: &PlannedAction) -> Row {
    let objects = action.objects.iter().map(|key| format!("{}/{}", key.kind.to_string().to_lowercase(), key.name));
    Row {
        action: action.intent.to_string(),
        namespace: action.objects[0].namespace.to_string(),
        objects: objects.collect(),
        hosts: action.names.to_vec(),
        issuer: action.issuer.as_ref().map(ToString::to_string),
        why: action.why.clone(),
    }
}

fn print(actions: &[PlannedAction], install: &str) -> anyhow::Result<()> {
    let lines = actions.iter().map(|action| {
        let row = row(action);
        let paint = if matches!(action.intent, Intent::Keep | Intent::Adopt) { output::good } else { output::pending };
        let rest = [
            row.namespace,
            row.objects.join(","),
            action.names.to_string(),
            row.issuer.unwrap_or_else(|| "-".to_owned()),
            row.why,
        ];
        [paint(&row.action)].into_iter().chain(rest.map(|cell| safe(&cell))).collect()
    });
    if !actions.is_empty() {
        output::listing(
            [output::heading(&["ACTION", "NAMESPACE", "OBJECT", "HOST", "ISSUER", "WHY"])].into_iter().chain(lines),
        )?;
    }
    let counts = [Intent::Adopt, Intent::Order, Intent::Delete, Intent::Keep, Intent::Wait]
        .map(|intent| format!("{} to {intent}", actions.iter().filter(|action| action.intent == intent).count()));
    say(&format!(
        "\n{}",
        output::wrapped("", &format!("For a controller in namespace {install}: {}.", counts.join(", ")), 0)
    ))
}
