//! `plan`: what the controller would do, without doing it.

use std::process::ExitCode;

use clap::Args;
use kube::api::ListParams;
use serde::Serialize;

use super::client::Connection;
use super::flags::Selection;
use super::output::{self, Format, safe, say};
use crate::api::{Manifest, Resource};
use crate::engine::{Config, Intent, PlannedAction};
use crate::io::cluster::Cluster;
use crate::run::dry_run::dry_run;

/// Show the controller's first steps as a dry run: adoptions, orders and deletions
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme plan -A\n  route-acme plan -n shop --controller-namespace acme-controller"
)]
pub struct Plan {
    /// In every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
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
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.open().await?;
        let mut scope = self.selection.scope();
        if self.all_namespaces {
            scope.namespaces.clear();
        } else if scope.namespaces.is_empty() {
            scope.namespaces.push(cluster.default_namespace().into());
        }
        let install = match self.selection.controller_namespace.clone() {
            Some(install) => install,
            None => find_install(&cluster, scope.namespaces.first().map(|name| &**name)).await,
        };
        let (mut actions, unread) =
            dry_run(&cluster, Config::new(&install), self.selection.reader(&install), &scope).await?;
        actions.retain(|action| scope.namespaces.is_empty() || scope.namespaces.contains(&action.objects[0].namespace));
        actions.sort_by(|a, b| a.objects.cmp(&b.objects));
        unread.iter().for_each(|error| {
            anstream::eprintln!("{} this plan may be wrong, since {error}", output::pending("warning:"))
        });
        match self.output {
            Some(format) => format.print(&actions.iter().map(row).collect::<Vec<_>>())?,
            None => print(&actions, &install)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Where the Deployment is, if that is beyond doubt; the shared issuers are there.
async fn find_install(cluster: &Cluster, planned: Option<&str>) -> String {
    let named = ListParams::default().fields("metadata.name=openshift-acme");
    for namespace in planned.into_iter().chain([cluster.default_namespace(), ""]) {
        if let Ok([only]) = cluster.at(Resource::DEPLOYMENT, namespace).list::<Manifest>(&named).await.as_deref() {
            return only.metadata.namespace.clone();
        }
    }
    cluster.default_namespace().to_owned()
}

fn row(action: &PlannedAction) -> Row {
    let objects = action.objects.iter().map(|key| format!("{}/{}", key.role.to_string().to_lowercase(), key.name));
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
        output::table(
            [output::heading(&["ACTION", "NAMESPACE", "OBJECT", "HOST", "ISSUER", "WHY"])].into_iter().chain(lines),
        )?;
    }
    let counts = [Intent::Adopt, Intent::Order, Intent::Delete, Intent::Keep, Intent::Wait]
        .map(|intent| format!("{} to {intent}", actions.iter().filter(|action| action.intent == intent).count()));
    say(&format!("\nFor a controller in namespace {install}: {}.", counts.join(", ")))
}
