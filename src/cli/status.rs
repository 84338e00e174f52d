//! `status`: a table of managed objects.

use std::process::ExitCode;

use clap::Args;
use kube::api::ListParams;
use serde::Serialize;
use strum::VariantArray;

use super::client::{Connection, Subject};
use super::flags;
use super::output::{self, Format, relative, safe};
use crate::api::{Manifest, Reader, TEMPORARY_LABEL, annotations, targets};
use crate::io::now;
use crate::model::{Names, Reason, State, TargetKind, Time, Warning};

/// List the Routes and Ingresses that ask for a certificate
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme status\n  route-acme status -A -o json | jq '.[] | select(.state != \"Ready\")'"
)]
pub struct Status {
    /// [default: the context's]
    #[arg(long, short, value_name = "NAME", value_parser = flags::namespace)]
    namespace: Option<String>,
    /// In every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    kind: TargetKind,
    namespace: String,
    name: String,
    hosts: Vec<String>,
    /// None until a controller has written a status.
    state: Option<State>,
    reason: Option<Reason>,
    message: String,
    warnings: Vec<Warning>,
    issuer: Option<String>,
    expires_at: Option<Time>,
    renew_at: Option<Time>,
    next_attempt_at: Option<Time>,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.open().await?;
        let namespace =
            if self.all_namespaces { "" } else { self.namespace.as_deref().unwrap_or(cluster.default_namespace()) };
        let users_own = ListParams::default().labels(&format!("{TEMPORARY_LABEL}!=true"));
        let reader = Reader::new("");
        let mut rows = Vec::new();
        let mut has_routes = true;
        for &kind in TargetKind::VARIANTS {
            let adapter = targets::adapter(kind);
            let manifests: Vec<Manifest> = match cluster.at(adapter.resource(), namespace).list(&users_own).await {
                Err(error)
                    if error.is_not_found() || (error.is_forbidden() && kind != TargetKind::Route && has_routes) =>
                {
                    has_routes = false;
                    continue;
                }
                listed => listed?,
            };
            let subjects = manifests
                .into_iter()
                .filter(|manifest| adapter.generated_from(manifest).is_none())
                .map(|manifest| Subject::new(kind, manifest));
            rows.extend(
                subjects
                    .filter(|subject| {
                        subject.status.is_some() || targets::asks(&reader, &subject.manifest) != Ok(false)
                    })
                    .map(row),
            );
        }
        match self.output {
            Some(format) => format.print(&rows)?,
            None if rows.is_empty() => {
                let place =
                    if namespace.is_empty() { "the cluster".to_owned() } else { format!("namespace {namespace}") };
                eprintln!(
                    "Nothing in {place} asks for a certificate. To ask: oc annotate route NAME {}=true",
                    annotations::TLS_ACME
                );
            }
            None => {
                let heading =
                    output::heading(&["NAMESPACE", "NAME", "HOST", "STATE", "ISSUER", "EXPIRES", "NEXT STEP"]);
                let lines = [heading].into_iter().chain(rows.iter().map(|row| cells(row, now())));
                output::table(lines.map(|mut line| line.split_off(usize::from(!self.all_namespaces))))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(subject: Subject) -> Row {
    let (hosts, status) = (subject.hosts(), subject.status.unwrap_or_default());
    Row {
        kind: subject.kind,
        namespace: subject.manifest.metadata.namespace,
        name: subject.manifest.metadata.name,
        hosts,
        state: status.state,
        reason: status.reason,
        message: status.message,
        warnings: status.warnings,
        issuer: status.issuer,
        expires_at: status.certificate_meta.map(|meta| meta.not_after),
        renew_at: status.renew_at,
        next_attempt_at: status.next_attempt_at,
    }
}

fn cells(row: &Row, now: Time) -> Vec<String> {
    let name = match row.kind {
        TargetKind::Route => row.name.clone(),
        kind => format!("{}/{}", kind.to_string().to_lowercase(), row.name),
    };
    let problem = row.reason.filter(|reason| reason.is_warning());
    // A status outlives a controller that has stopped.
    let expired = row.expires_at.is_some_and(|time| time <= now);
    let state = match row.state {
        Some(State::Ready) if expired => output::bad("Expired"),
        Some(State::Ready) if problem.is_none() => output::good("Ready"),
        Some(State::Failed) => output::bad("Failed"),
        Some(state) => output::pending(&state.to_string()),
        None => output::pending("Unseen"),
    };
    let next = match (problem, row.next_attempt_at.filter(|time| *time > now), row.renew_at) {
        (Some(reason), Some(time), _) => format!("{reason}: next try {}; see explain", relative(time, now)),
        (Some(reason), None, _) => format!("{reason}: see explain"),
        _ if row.reason == Some(Reason::Issuing) => "ordering".to_owned(),
        (_, _, Some(time)) if time > now => format!("renews {}", relative(time, now)),
        (_, _, Some(time)) => format!("renewal was due {}", relative(time, now)),
        _ => "no controller has reported on it; see explain".to_owned(),
    };
    let or_dash =
        |text: Option<String>| text.filter(|text| !text.is_empty()).map_or_else(|| "-".to_owned(), |text| safe(&text));
    let (hosts, expiry) = (Names::new(row.hosts.clone()).to_string(), row.expires_at.map(|time| relative(time, now)));
    vec![
        safe(&row.namespace),
        safe(&name),
        or_dash(Some(hosts)),
        state,
        or_dash(row.issuer.clone()),
        or_dash(expiry),
        next,
    ]
}
