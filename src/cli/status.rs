//! `status`: a table of managed objects.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use serde::Serialize;

use super::client;
use super::client::{Place, Subject};
use super::health::{self, Secrets};
use super::inventory::Query;
use super::output::{self, Format, or_dash, relative, safe};
use crate::api::{annotations, targets};
use crate::io::net::ChainVerifier;
use crate::io::now;
use crate::model::text::quoted;
use crate::model::{Duration, Names, Reason, State, Target, TargetKind, Time, Warning, parse_duration};

/// List the objects that ask for a certificate
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme status\n  route-acme status --all -A --expiring 30d\n  route-acme status -A --problems"
)]
pub struct Status {
    /// Only this object: NAME, or KIND/NAME such as ingress/blog
    name: Option<String>,
    /// Only objects with these labels
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<String>,
    /// Only what is not served or will not be renewed, and exit with 1 if there is any
    #[arg(long)]
    problems: bool,
    /// In every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    /// List every certificate that an object serves, managed or not. This needs no controller
    #[arg(long)]
    all: bool,
    /// List only certificates, managed or not, that expire within this time with no renewal on course, and exit with 1 if there are any
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    expiring: Option<Duration>,
    /// More roots that clients trust, for --all
    #[arg(long, value_name = "FILE")]
    trust_bundle: Option<PathBuf>,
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
    /// The reason of what stands in the way of serving or renewing it.
    problem: Option<Reason>,
    issuer: Option<String>,
    staging: bool,
    serial: Option<String>,
    serials: Vec<String>,
    expires_at: Option<Time>,
    renew_at: Option<Time>,
    next_attempt_at: Option<Time>,
    renewal_overdue: bool,
    /// None where the user may not read its Lease.
    controller_running: Option<bool>,
    #[serde(skip)]
    is_left_to_cert_manager: bool,
    #[serde(skip)]
    needs_attention: bool,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, namespace) = self.place.open().await?;
        let namespace = if self.all_namespaces { "" } else { &namespace };
        let selector = self.selector.as_deref().map(str::trim).filter(|selector| !selector.is_empty());
        if self.all || self.expiring.is_some() {
            super::flags::warn_if_unreadable(self.trust_bundle.as_deref());
            let (name, chains) =
                (self.name.as_deref().map(client::kind_and_name).transpose()?, &ChainVerifier::new(self.trust_bundle));
            let query =
                Query { namespace, selector, name, expiring: self.expiring, only_problems: self.problems, chains };
            return super::inventory::run(&cluster, &query, self.output).await;
        }
        let subjects = match &self.name {
            Some(name) if !self.all_namespaces && selector.is_none() => {
                let subject = self.place.find(name).await?.1;
                let asks = subject.status.is_some()
                    || subject.target().is_some_and(|it| it.managed || !it.warnings.is_empty());
                ensure!(asks, "{} does not ask for a certificate; add --all to see what it holds", subject.title());
                vec![subject]
            }
            name => {
                let mut all = client::subjects(&cluster, namespace, selector).await?;
                if let Some((kind, name)) = name.as_deref().map(client::kind_and_name).transpose()? {
                    all.retain(|it| it.manifest.metadata.name == name && kind.is_none_or(|kind| kind == it.kind));
                    ensure!(!all.is_empty(), "nothing named {} asks for a certificate", quoted(&name));
                }
                all
            }
        };
        let (mut rows, mut running) = (Vec::new(), BTreeMap::new());
        for subject in subjects {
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
            output::warn(&format!(
                "no controller is running in namespace {install}, so nothing is renewed and these states may be out of date"
            ));
        }
        rows.retain(|row| row.needs_attention || !self.problems);
        match self.output {
            Some(format) => format.print(&rows)?,
            // Silence suits cron.
            None if rows.is_empty() && self.problems => {}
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
        Ok(if self.problems && !rows.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn row(subject: Subject, controller_running: Option<bool>, now: Time) -> Row {
    let (hosts, mut status) = (subject.hosts(), subject.status.clone().unwrap_or_default());
    // An annotation that cannot be read gets an event and no status.
    let target = subject.target();
    if let Some(target) = target.as_ref().filter(|target| !target.managed && subject.status.is_none())
        && let Some(warning) = target.warnings.first()
    {
        (status.state, status.reason, status.message) =
            (Some(State::Failed), Some(warning.reason), warning.to_string());
    }
    // A list reads no Secrets, so it believes the status about them.
    let health = target.as_ref().and_then(|it| health::of_target(it, subject.status.as_ref(), &Secrets::new(), now));
    if status.state == Some(State::Ready) && !health.is_some_and(|it| it.is_ready()) {
        status.state = Some(State::Waiting);
        status.message =
            "Its status says Ready, but it no longer holds a good certificate that routers admit.".to_owned();
    }
    let is_left_to_cert_manager = targets::cert_manager_annotation(subject.kind, &subject.manifest).is_some();
    let left_out = target.as_ref().filter(|it| !it.left_out().is_empty()).and_then(Target::why_left_out);
    let expiring = status.warnings.iter().find_map(|it| it.reason.filter(|reason| *reason == Reason::Expiring));
    let problem = health.map_or(status.reason.filter(|it| it.is_warning()), |it| it.problem).or(left_out).or(expiring);
    let is_well = status.state == Some(State::Issuing)
        || (status.state.is_some() && health.is_some_and(|it| it.is_on_course(now)));
    let renew_at = health
        .and_then(|it| it.renew_at)
        .filter(|_| status.reason != Some(Reason::CoveredByDefault) && status.state.is_some());
    Row {
        is_left_to_cert_manager,
        needs_attention: !is_left_to_cert_manager
            && (!is_well || problem.is_some() || controller_running == Some(false)),
        problem,
        staging: status.staging,
        serials: status.all_serials().to_vec(),
        serial: status.serial,
        kind: subject.kind,
        namespace: subject.manifest.metadata.namespace,
        name: subject.manifest.metadata.name,
        hosts,
        state: status.state,
        reason: status.reason,
        message: status.message,
        warnings: status.warnings,
        issuer: status.issuer,
        expires_at: health.and_then(|it| it.good_until).or(status.certificate_meta.map(|meta| meta.not_after)),
        renew_at,
        next_attempt_at: status.next_attempt_at,
        renewal_overdue: renew_at.is_some_and(|time| time <= now),
        controller_running,
    }
}

fn cells(row: &Row, now: Time) -> Vec<String> {
    let name = client::typed_name(row.kind, &row.name);
    let problem = row.problem.filter(|reason| reason.is_warning());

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
    let issuer = row.issuer.as_ref().map(|name| if row.staging { format!("{name} (untrusted)") } else { name.clone() });
    let (hosts, expiry) = (Names::new(row.hosts.clone()).to_string(), row.expires_at.map(|time| relative(time, now)));
    vec![
        safe(&row.namespace),
        safe(&name),
        or_dash(Some(&hosts)),
        state,
        or_dash(issuer.as_deref()),
        or_dash(expiry.as_deref()),
        steps.join("; "),
    ]
}
