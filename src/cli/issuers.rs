//! `issuers`: the issuers that a namespace can use, best first.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::Arc;

use kube::api::ListParams;
use serde::Serialize;

use super::client::{self, Place};
use super::deployment::Deployment;
use super::output::{self, Format, safe};
use crate::api::{Decoder, Manifest, Resource, annotations, backup_file, issuer, resource_of};
use crate::engine::policy::fallback;
use crate::engine::policy::issuer::sort_key;
use crate::io::acme::{account_secret_name, stored_account};
use crate::io::cluster::{ApiResult, Cluster};
use crate::io::now;
use crate::model::{Issuer, Kind, Reason, minutes};

/// List the issuers, in the order in which a new Route would take them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  route-acme issuers -n shop\n  route-acme issuers -A -o json")]
pub struct Issuers {
    /// Also those that serve only another namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    place: Place,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    kind: String,
    namespace: String,
    name: String,
    shared: bool,
    priority: i64,
    staging: bool,
    by_name_only: bool,
    #[serde(rename = "directoryURL")]
    directory_url: Option<String>,
    #[serde(rename = "accountURL")]
    account_url: Option<String>,
    /// `Ready`, a reason, or `NotChecked`.
    state: String,
    message: String,
}

impl Issuers {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, namespace) = self.place.open().await?;
        let install = client::find_install(&cluster, None, Some(&namespace)).await;
        let Found { mut issuers, sees_shared, .. } = find(&cluster, install.as_deref(), &namespace).await?;
        issuers.retain(|it| self.all_namespaces || it.is_shared() || *it.key.namespace == *namespace);
        let named = if self.all_namespaces { None } else { named_by(&cluster, &namespace).await? };
        issuers.sort_by_key(|it| {
            let is_passed_over = named.as_deref() != Some(&*it.key.name);
            (is_passed_over, it.is_shared(), (!it.is_shared()).then(|| it.key.namespace.clone()), sort_key(it))
        });
        if let Some(name) = named {
            eprintln!("Namespace {namespace} names the issuer {name}. Its objects take another only if they name it.");
        }
        if !sees_shared {
            output::warn("the shared issuers are left out, since you may not read them or no controller was found");
        }
        let mut rows = Vec::new();
        for issuer in &issuers {
            let may_name = |other: &&Arc<Issuer>| other.is_shared() || other.key.namespace == issuer.key.namespace;
            let fallback = fallback::of(&Vec::from_iter(issuers.iter().filter(may_name)), issuer);
            let mut row = row(&cluster, issuer).await?;
            if let Some(fault) = fallback.err().filter(|_| sees_shared && row.message.is_empty()) {
                row.message = fault.to_string();
            }
            rows.push(row);
        }
        match self.output {
            Some(format) => format.print(&rows)?,
            None if rows.is_empty() => {
                client::ensure_namespace_exists(&cluster, &namespace).await?;
                eprintln!("No issuer was found for namespace {namespace}. docs/tasks/issuers.md has examples.");
            }
            None => {
                let heading = output::heading(&["NAME", "SERVES", "PRIORITY", "CA", "ACCOUNT", "STATE", "NOTE"]);
                output::listing([heading].into_iter().chain(rows.iter().map(cells)))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The issuer that the Namespace's annotation names, if the user may read that.
async fn named_by(cluster: &Cluster, namespace: &str) -> ApiResult<Option<String>> {
    match cluster.at(Resource::NAMESPACE, "").find(namespace).await {
        Err(error) if error.is_forbidden() => Ok(None),
        found => Ok(found?.and_then(|it| annotations::object_name(&it, annotations::ISSUER).ok()?)),
    }
}

async fn row(cluster: &Cluster, issuer: &Issuer) -> anyhow::Result<Row> {
    let said = issuer.condition.as_ref().filter(|said| said.generation == issuer.generation);
    let stored = match stored_account(cluster, issuer).await {
        Err(error) if error.is_forbidden() => None,
        stored => stored?,
    };
    let account_url = said.and_then(|said| said.account_url.clone()).or(stored.and_then(|stored| stored.url));
    // A ConfigMap has no status. The controller repeats its warning every half hour, for as long as that holds.
    let event = client::events(cluster, &issuer.key.namespace, &issuer.preconditions.uid).await.pop();
    let warning =
        event.filter(|it| it.kind == "Warning" && it.last_timestamp.is_some_and(|at| now() < at + minutes(31)));
    let (state, message) = match (&issuer.spec, said, warning) {
        (Err(problem), ..) => (problem.reason.to_string(), problem.to_string()),
        (_, Some(said), _) if said.ready && said.reason.parse::<Reason>().is_err() => {
            ("Ready".to_owned(), String::new())
        }
        (_, Some(said), _) => (said.reason.clone(), said.message.clone()),
        (_, None, Some(event)) => (event.reason, format!("The controller's last warning: {}", event.message)),
        _ if account_url.is_some() => ("Ready".to_owned(), String::new()),
        _ => ("NotChecked".to_owned(), "It has no account yet, or you may not read that.".to_owned()),
    };
    Ok(Row {
        kind: issuer.key.kind.to_string(),
        namespace: issuer.key.namespace.to_string(),
        name: issuer.key.name.to_string(),
        shared: issuer.is_shared(),
        priority: issuer.rank.priority,
        staging: issuer.staging,
        by_name_only: issuer.by_name_only,
        directory_url: issuer.directory().map(str::to_owned),
        account_url,
        state,
        message,
    })
}

fn cells(row: &Row) -> Vec<String> {
    let paint = match &*row.state {
        "Ready" => output::good,
        "NotChecked" => output::pending,
        _ => output::bad,
    };
    let staging = row.staging.then_some("Clients do not trust a staging CA.");
    let by_name = row.by_name_only.then_some("It serves only objects that name it.");
    let notes: Vec<_> =
        [Some(&*row.message), staging, by_name].into_iter().flatten().filter(|note| !note.is_empty()).collect();
    vec![
        safe(&row.name),
        safe(if row.shared { "all" } else { &row.namespace }),
        row.priority.to_string(),
        output::or_dash(row.directory_url.as_deref()),
        output::or_dash(row.account_url.as_deref()),
        paint(&row.state),
        output::or_dash(Some(&notes.join(" "))),
    ]
}

pub struct Found {
    pub issuers: Vec<Arc<Issuer>>,
    /// Whether the shared issuers could be read.
    pub sees_shared: bool,
    /// Whether those of every namespace that the controller serves could be read, as far as its flags are known.
    pub sees_all: bool,
    pub deployment: Option<Deployment>,
}

/// The names of the Secrets that the issuer reads, its account's included.
pub fn secrets_of(issuer: &Issuer) -> BTreeSet<String> {
    let spec = serde_json::to_value(issuer.spec.as_ref().ok()).unwrap_or_default();
    let account = issuer.spec.as_ref().map_or(&*issuer.key.name, |spec| account_secret_name(issuer, spec));
    backup_file::secrets_named_in(&spec).into_iter().chain([account]).map(str::to_owned).collect()
}

/// The issuers of the whole cluster if the user may list them, and else those of the install, of the namespaces
/// that it names, and of `namespace`.
pub async fn find(cluster: &Cluster, install: Option<&str>, namespace: &str) -> ApiResult<Found> {
    let deployment = match install {
        Some(install) => Deployment::find(cluster, install).await.ok().flatten(),
        None => None,
    };
    let shared_issuers_only = deployment.as_ref().is_some_and(|it| it.is_on("shared-issuers-only"));
    let decoder = Decoder { shared_issuers_only, ..Decoder::new(install.unwrap_or_default()) };
    let served = deployment.as_ref().map(|it| it.flag("namespace")).unwrap_or_default();
    let near: BTreeSet<_> = install.into_iter().chain([namespace]).chain(served.iter().map(String::as_str)).collect();
    // A refusal of the other kinds may only mean that their CRDs are not installed.
    let (mut all, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for kind in Kind::ISSUERS {
        let selector = if kind == Kind::CONFIG_MAP_ISSUER { issuer::CONFIG_MAP_SELECTOR } else { "" };
        for namespace in [""].iter().chain(&near) {
            let read = |manifest: Manifest| decoder.read(kind, &manifest).object?.as_issuer().cloned();
            let found = match cluster
                .at(resource_of(kind), namespace)
                .list_with(&ListParams::default().labels(selector), read)
                .await
            {
                Err(error) if error.is_forbidden() || error.is_not_found() => continue,
                found => found?,
            };
            all.extend(found.into_iter().map(|issuer| (issuer.key.clone(), issuer)));
            seen.extend((kind == Kind::CONFIG_MAP_ISSUER).then_some(*namespace));
            if namespace.is_empty() {
                break;
            }
        }
    }
    let sees = |namespace: &str| seen.contains("") || seen.contains(namespace);
    let sees_tenants = if served.is_empty() { sees("") } else { served.iter().all(|it| sees(it)) };
    let sees_all = deployment.is_none() || shared_issuers_only || sees_tenants;
    Ok(Found { issuers: all.into_values().collect(), sees_shared: sees(&decoder.install), sees_all, deployment })
}
