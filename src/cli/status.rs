//! `status`: a table of managed objects.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::client;
use super::client::{Place, Subject};
use super::output::{self, Format, relative, safe};
use crate::api::{annotations, targets};
use crate::engine::policy::readiness::{self, Findings};
use crate::io::now;
use crate::model::{Duration, Names, Reason, State, Target, TargetKind, Time, Want, Warning, parse_duration};

/// List the objects that ask for a certificate
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme status\n  route-acme status --all -A --expiring 30d\n  route-acme status -A -o json | jq '.[] | select(.state != \"Ready\")'"
)]
pub struct Status {
    /// In every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    /// List every Route, Ingress and Gateway with TLS, managed or not. This needs no controller
    #[arg(long)]
    all: bool,
    /// List only certificates, managed or not, that expire within this time, and exit with 1 if there are any
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    expiring: Option<Duration>,
    #[command(flatten)]
    place: Place,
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
    renewal_overdue: bool,
    /// None where the user may not read its Lease.
    controller_running: Option<bool>,
    #[serde(skip)]
    is_left_to_cert_manager: bool,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, namespace) = self.place.open().await?;
        let namespace = if self.all_namespaces { "" } else { &namespace };
        if self.all || self.expiring.is_some() {
            return super::inventory::run(&cluster, namespace, self.expiring, self.output).await;
        }
        let (mut rows, mut running) = (Vec::new(), BTreeMap::new());
        for subject in client::subjects(&cluster, namespace, None).await? {
            let install = subject.status.as_ref().and_then(|status| status.install.clone());
            if !running.contains_key(&install) {
                running.insert(install.clone(), subject.controller_is_running(&cluster).await);
            }
            rows.push(row(subject, running[&install], now()));
        }
        if rows.is_empty() {
            client::ensure_namespace_exists(&cluster, namespace).await?;
        }
        for install in
            running.iter().filter(|(_, running)| **running == Some(false)).filter_map(|(install, _)| install.as_deref())
        {
            anstream::eprintln!(
                "{} no controller is running in namespace {install}, so nothing is renewed and these states may be out of date",
                output::pending("warning:")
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
                output::listing(lines.map(|mut line| line.split_off(usize::from(!self.all_namespaces))))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether the object itself shows that a `Ready` in its status is no longer true. Secrets are not read for this.
fn contradicts_ready(subject: &Subject, now: Time) -> bool {
    let expiry = subject.status.as_ref().and_then(|status| status.certificate_meta.as_ref()).map(|meta| meta.not_after);
    let lacks = |target: &Target, want: &Want| {
        let held = readiness::held(target, want, None);
        !readiness::is_read_from_secret(target, want)
            && readiness::check(target, want, held.as_deref(), Findings::default(), now).is_err()
    };
    expiry.is_some_and(|time| time <= now)
        || subject.target().filter(|_| !subject.is_covered_by_default()).is_some_and(|target| {
            target.admission.refusal().is_some() || target.wants.iter().any(|want| lacks(&target, want))
        })
}

fn row(subject: Subject, controller_running: Option<bool>, now: Time) -> Row {
    let (hosts, mut status) = (subject.hosts(), subject.status.clone().unwrap_or_default());
    // An annotation that cannot be read gets an event and no status.
    if let Some(target) = subject.target().filter(|target| !target.managed && subject.status.is_none())
        && let Some(warning) = target.warnings.first()
    {
        (status.state, status.reason, status.message) =
            (Some(State::Failed), Some(warning.reason), warning.to_string());
    }
    if status.state == Some(State::Ready) && contradicts_ready(&subject, now) {
        status.state = Some(State::Waiting);
        status.message =
            "Its status says Ready, but it no longer holds a good certificate that routers admit.".to_owned();
    }
    Row {
        is_left_to_cert_manager: targets::left_to_cert_manager(subject.kind, &subject.manifest).is_some(),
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
        renewal_overdue: status.renew_at.is_some_and(|time| time <= now),
        controller_running,
    }
}

fn cells(row: &Row, now: Time) -> Vec<String> {
    let name = client::typed_name(row.kind, &row.name);
    let problem = row.reason.filter(|reason| reason.is_warning());

    let expired = row.expires_at.is_some_and(|time| time <= now);
    let state = match row.state {
        Some(State::Ready | State::Waiting) if expired => output::bad("Expired"),
        Some(State::Ready) if problem.is_none() && !row.renewal_overdue && row.controller_running != Some(false) => {
            output::good("Ready")
        }
        Some(State::Failed) => output::bad("Failed"),
        Some(state) => output::pending(&state.to_string()),
        None => output::pending("Unseen"),
    };
    let next = match (problem, row.next_attempt_at.filter(|time| *time > now), row.renew_at) {
        (Some(reason), Some(time), _) => Some(format!("{reason}: next try {}; see explain", relative(time, now))),
        (Some(reason), None, _) => Some(format!("{reason}: see explain")),
        _ if row.is_left_to_cert_manager => Some("left to cert-manager".to_owned()),
        _ if row.reason == Some(Reason::Paused) => Some("paused, or outside its window".to_owned()),
        _ if row.reason == Some(Reason::CoveredByDefault) => Some("covered by the default certificate".to_owned()),
        _ if row.reason == Some(Reason::Issuing) => Some("ordering".to_owned()),
        _ if row.renewal_overdue => None,
        _ if row.state == Some(State::Waiting) => Some("see explain".to_owned()),
        (_, _, Some(time)) => Some(format!("renews {}", relative(time, now))),
        _ => Some("no controller has reported on it; see explain".to_owned()),
    };
    let overdue =
        row.renew_at.filter(|_| row.renewal_overdue).map(|time| format!("renewal was due {}", relative(time, now)));
    let stopped = (row.controller_running == Some(false)).then(|| "no controller is running".to_owned());
    let next = next.filter(|_| stopped.is_none() || problem.is_some());
    let warned = (problem.is_none() && !row.warnings.is_empty()).then(|| "see explain for a warning".to_owned());
    let steps: Vec<_> = [stopped, overdue, next, warned].into_iter().flatten().collect();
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
        steps.join("; "),
    ]
}
