//! `explain`: the chain from a Route to its certificate, and where it breaks.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use strum::VariantArray;

use super::client;
use super::client::{Event, Place, Subject};
use super::output::{self, Format, relative, safe, say};
use crate::api::annotations::TLS_ACME;
use crate::api::pem::KeyCheck;
use crate::api::{Resource, TEMPORARY_LABEL, resource_of, secret, targets};
use crate::engine::policy::readiness::{self, Findings, NotReady};
use crate::io::cluster::Cluster;
use crate::io::now;
use crate::model::text::printable;
use crate::model::{
    Admission, Endpoint, EndpointResult, ExposerKind, Reason, Server, State, Status, Target, TargetKind, Time, Warning,
    wording,
};

/// Find what keeps an object from its certificate. Exits with 1 if it is not ready
#[derive(Args)]
#[command(after_help = "Examples:\n  route-acme explain shop\n  route-acme explain ingress/blog -n web -o json")]
pub struct Explain {
    /// NAME, or KIND/NAME such as ingress/blog or apiserver/cluster
    name: String,
    #[command(flatten)]
    place: Place,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Object,
    Issuer,
    Order,
    Name,
    Exposer,
    SelfCheck,
    Certificate,
    Served,
}

fn stage_of(reason: Reason) -> Stage {
    use Reason::*;
    match reason {
        InvalidAnnotation | InvalidHost | NotAdmitted | IngressDisabled | Conflict | Forbidden | ClusterError
        | Disruptive => Stage::Object,
        NoIssuer | InvalidIssuer | NeedsDNS01 | NotAllowed | AccountCreated => Stage::Issuer,
        CAUnavailable | RateLimited | OrderRejected | ClockSkewed | Issuing | IssuerChanged | Paused => Stage::Order,
        ValidationFailed | DNSUpdateFailed => Stage::Name,
        ExposerRejected | CleanupFailed => Stage::Exposer,
        SelfCheckFailed => Stage::SelfCheck,
        CertificateRejected | Expiring | Issued | Adopted | Restored | Revoked | Replaced | CertificateRevoked
        | Untrusted | CoveredByDefault => Stage::Certificate,
        NotServed => Stage::Served,
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Ok,
    Broken,
    Pending,
}

#[derive(Serialize)]
struct Link {
    step: String,
    mark: Mark,
    detail: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    object: String,
    has_certificate: bool,
    /// None where the user may not read its Lease.
    controller_running: Option<bool>,
    reason: Option<Reason>,
    message: String,
    warnings: Vec<Warning>,
    next_attempt_at: Option<Time>,
    chain: Vec<Link>,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, subject) = self.place.find(&self.name).await?;
        let (target, events) = (subject.target(), subject.events(&cluster).await);
        let readiness = readiness(&cluster, &subject, target.as_ref()).await;
        let has_certificate = readiness.is_ok();
        let exposers = exposers(&cluster, &subject).await;
        let mut status = subject.status.clone().unwrap_or_else(|| without_status(&subject, target.as_ref(), &events));
        if status.reason == Some(Reason::NoIssuer) {
            name_unlabelled_issuer(&cluster, &subject, target.as_ref(), &mut status).await;
        }
        let explanation = Explanation {
            object: subject.title(),
            has_certificate,
            controller_running: subject.controller_is_running(&cluster).await,
            chain: chain(&subject, target.as_ref(), &status, readiness, &exposers),
            reason: status.reason,
            message: status.message,
            warnings: status.warnings,
            next_attempt_at: status.next_attempt_at,
        };
        match self.output {
            Some(format) => format.print(&explanation)?,
            None => print(&explanation, &events)?,
        }
        Ok(if has_certificate { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The controller cannot see a ConfigMap that lacks the labels, but the user may.
async fn name_unlabelled_issuer(cluster: &Cluster, subject: &Subject, target: Option<&Target>, status: &mut Status) {
    let named = target.and_then(|target| target.settings.issuer.as_ref());
    for namespace in [Some(&*subject.manifest.metadata.namespace), status.install.clone().as_deref()]
        .into_iter()
        .flatten()
        .filter(|it| !it.is_empty())
    {
        let mut found = client::unlabelled_issuers(cluster, namespace).await.into_iter();
        if let Some((_, problem)) = found.find(|(name, _)| named.is_none_or(|named| named == name)) {
            status.message = problem.to_string();
            return;
        }
    }
}

/// By the certificate itself. The status is believed about what only the controller knows, and about a Secret that
/// the user may not read.
async fn readiness(cluster: &Cluster, subject: &Subject, target: Option<&Target>) -> Result<(), NotReady> {
    let target = target.filter(|target| !target.wants.is_empty()).ok_or(NotReady::NoGoodCertificate)?;
    if subject.is_covered_by_default() {
        return readiness_in_status(subject.status.as_ref(), target);
    }
    for want in &target.wants {
        let mut in_secret = None;
        if let Some(key) = want.secret.as_ref().filter(|_| readiness::is_read_from_secret(target, want)) {
            let Ok(found) = cluster.at(Resource::SECRET, &key.namespace).find(&key.name).await else {
                return readiness_in_status(subject.status.as_ref(), target);
            };
            in_secret = found.and_then(|found| secret::read(&found, KeyCheck::Full).certificate);
        }
        let held = readiness::held(target, want, in_secret);
        readiness::check(target, want, held.as_deref(), Findings::in_status(target, want, held.as_deref()), now())?;
    }
    Ok(())
}

fn readiness_in_status(status: Option<&Status>, target: &Target) -> Result<(), NotReady> {
    let unexpired = status.filter(|status| status.certificate_meta.as_ref().is_some_and(|meta| now() < meta.not_after));
    match unexpired.map(|status| (status.state, status.reason)) {
        _ if target.admission.refusal().is_some() => Err(NotReady::Refused),
        Some((Some(State::Ready), _)) => Ok(()),
        Some((_, Some(Reason::NotServed))) => Err(NotReady::NotServed),
        _ => Err(NotReady::NoGoodCertificate),
    }
}

async fn exposers(cluster: &Cluster, subject: &Subject) -> Vec<String> {
    let metadata = &subject.manifest.metadata;
    let mut names = Vec::new();
    for resource in ExposerKind::VARIANTS.iter().map(|kind| resource_of(kind.watched_as())) {
        let all = cluster
            .at(resource, &metadata.namespace)
            .labelled(&format!("{TEMPORARY_LABEL}=true"))
            .await
            .unwrap_or_default();
        let own = all
            .into_iter()
            .filter(|exposer| exposer.metadata.owner_references.iter().any(|owner| owner.uid == metadata.uid));
        names.extend(own.map(|exposer| exposer.metadata.name));
    }
    names
}

/// What can be said from the object and its events alone.
fn without_status(subject: &Subject, target: Option<&Target>, events: &[Event]) -> Status {
    let own_fault =
        target.and_then(|target| target.fault.as_deref().or(target.warnings.first().filter(|_| !target.managed)));
    let kind = subject.kind.to_string();
    let (name, namespace) = (&*subject.manifest.metadata.name, &subject.manifest.metadata.namespace);
    let with_namespace =
        |words: &str| if namespace.is_empty() { String::new() } else { format!("{words} {namespace}") };
    // A Route that is made from an Ingress is managed through that.
    let (asking, name) =
        targets::adapter(subject.kind).generated_from(&subject.manifest).unwrap_or((subject.kind, name));
    let overwrite =
        if asking != subject.kind || subject.manifest.annotation(TLS_ACME).is_some() { " --overwrite" } else { "" };
    let annotate = format!(
        "oc annotate {} {}{} {TLS_ACME}=true{overwrite}",
        targets::adapter(asking).command_name(),
        printable(name, 253),
        with_namespace(" -n"),
    );
    let (reason, message) = match (own_fault, events.last(), target.is_some_and(|target| target.managed)) {
        (Some(problem), _, _) => (Some(problem.reason), problem.to_string()),
        _ if let Some(key) = targets::left_to_cert_manager(subject.kind, &subject.manifest) => (
            None,
            format!(
                "This {kind} is left to cert-manager, since it has the annotation {key}. To use route-acme, remove that annotation."
            ),
        ),
        _ if let Some(why) = subject.left_out_by_namespace() => (
            None,
            format!("The Namespace's manage-routes leaves this Route alone, since {why}. To manage it: {annotate}"),
        ),
        (_, _, false) => (None, format!("This {kind} does not ask for a certificate. To ask: {annotate}")),
        (_, Some(event), _) => (event.reason.parse().ok(), event.message.clone()),
        _ => {
            let flag = match subject.kind {
                TargetKind::Route | TargetKind::AcmeCertificate => String::new(),
                TargetKind::IngressController | TargetKind::APIServer | TargetKind::IngressConfig => {
                    ", with --cluster-certificates".to_owned()
                }
                _ => format!(", with --{}", kind.to_lowercase()),
            };
            let serves = with_namespace(" and serves namespace");
            (None, format!("No controller has seen this {kind}. Check that route-acme is running{serves}{flag}."))
        }
    };
    Status { reason, message, ..Status::default() }
}

fn chain(
    subject: &Subject,
    target: Option<&Target>,
    status: &Status,
    readiness: Result<(), NotReady>,
    exposers: &[String],
) -> Vec<Link> {
    let stop = status.reason.filter(|reason| reason.is_warning() || matches!(reason, Reason::Issuing | Reason::Paused));
    let link = |stage: Stage, step: &str, when_ok: String| {
        let (mark, detail) = match stop {
            Some(reason) if stage_of(reason) == stage && reason.is_warning() => (Mark::Broken, reason.to_string()),
            Some(Reason::Paused) if stage == Stage::Order => (Mark::Pending, "paused".to_owned()),
            Some(reason) if stage_of(reason) == stage => (Mark::Pending, "under way".to_owned()),
            Some(reason) if stage_of(reason) < stage => (Mark::Pending, String::new()),
            None if status.reason.is_none() && stage != Stage::Object => (Mark::Pending, String::new()),
            _ => (Mark::Ok, when_ok),
        };
        Link { step: step.to_owned(), mark, detail }
    };
    let mut object = link(Stage::Object, &subject.kind.to_string(), "asks for a certificate".to_owned());
    if status.reason.is_none() && !target.is_some_and(|target| target.managed) {
        return vec![Link { mark: Mark::Pending, detail: "does not ask for a certificate".to_owned(), ..object }];
    }
    match target.map(|target| &target.admission) {
        Some(Admission::Admitted(routers)) if object.mark == Mark::Ok && !routers.is_empty() => {
            object.detail = format!("admitted by router {}", routers.join(", "));
        }
        Some(Admission::Admitted(_)) | None => {}
        Some(admission) if object.mark == Mark::Ok => {
            (object.mark, object.detail) = (Mark::Pending, wording::not_admitted(admission).cause)
        }
        Some(_) => {}
    }
    let adopted = status.reason == Some(Reason::Adopted);
    let order = if adopted {
        "none: the certificate was adopted"
    } else if status.reason == Some(Reason::CoveredByDefault) {
        "none: the routers' default certificate covers it"
    } else if stop.is_some_and(|reason| stage_of(reason) < Stage::Certificate) {
        "placed"
    } else {
        "complete"
    };
    let mut chain = vec![
        object,
        link(Stage::Issuer, "Issuer", status.issuer.clone().unwrap_or_default()),
        link(Stage::Order, "Order", order.to_owned()),
    ];
    for host in subject.hosts() {
        let own = status.names.iter().find(|name| name.name == host);
        let (mark, note) = match own {
            Some(name) if name.reason.is_some() && status.message.contains(&name.message) => {
                (Mark::Broken, String::new())
            }
            Some(name) if name.reason.is_some() => (Mark::Broken, name.message.clone()),
            Some(name) if name.state == State::Ready || status.reason == Some(Reason::NotServed) => {
                (Mark::Ok, String::new())
            }
            name => (Mark::Pending, name.map(|name| name.message.clone()).unwrap_or_default()),
        };
        let reason = own.and_then(|name| name.reason).map(|reason| format!(": {reason}")).unwrap_or_default();
        chain.push(Link {
            step: "Name".to_owned(),
            mark,
            detail: format!("{host}{reason}{}{note}", if note.is_empty() { "" } else { ". " }),
        });
    }
    let exposing = if exposers.is_empty() { "none is needed now".to_owned() } else { exposers.join(", ") };
    let mut exposer = link(Stage::Exposer, "Exposer", exposing);
    if exposer.mark == Mark::Ok && stop.is_none() && !exposers.is_empty() {
        (exposer.mark, exposer.detail) = (Mark::Pending, format!("not deleted yet: {}", exposer.detail));
    }
    chain.extend([exposer, link(Stage::SelfCheck, "Self check", "nothing to report".to_owned())]);
    let mut certificate = link(Stage::Certificate, "Certificate", String::new());
    if matches!(readiness, Ok(()) | Err(NotReady::NotServed)) {
        let expiry =
            status.certificate_meta.as_ref().map(|meta| format!(", expires {}", relative(meta.not_after, now())));
        let renewal = status.renew_at.map(|time| match target.is_some_and(|target| target.fault.is_some()) {
            true => ", not renewed until this is fixed".to_owned(),
            false => format!(", renewal {}", relative(time, now())),
        });
        let good = format!("good{}{}", expiry.unwrap_or_default(), renewal.unwrap_or_default());
        (certificate.mark, certificate.detail) = match status.reason {
            Some(reason @ (Reason::Untrusted | Reason::CertificateRejected)) => {
                (Mark::Broken, format!("{good}; the next one is refused: {reason}"))
            }
            _ => (Mark::Ok, good),
        };
    } else if certificate.mark == Mark::Ok {
        (certificate.mark, certificate.detail) =
            (Mark::Broken, "not what the status says; is the controller running?".to_owned());
    }
    chain.push(certificate);
    chain.extend(served(target, status, readiness.is_ok()));
    chain
}

/// One for each router and public address. The status has the controller's findings only while one is a mismatch.
fn served(target: Option<&Target>, status: &Status, is_ready: bool) -> Vec<Link> {
    let link = |mark, host: &str, endpoint: &str, found: &str| Link {
        step: "Served".to_owned(),
        mark,
        detail: format!("{host}, {endpoint}: {found}"),
    };
    let found = status.served.iter().map(|row| {
        let (mark, found) = match row.result {
            EndpointResult::Served => (Mark::Ok, "presents this certificate".to_owned()),
            EndpointResult::NotServed => (Mark::Broken, format!("NotServed, presents {}", row.presents)),
            EndpointResult::OtherValidCertificate => {
                (Mark::Ok, format!("presents a valid one of its own, {}", row.presents))
            }
            EndpointResult::Unreachable => (Mark::Pending, "the controller cannot reach it".to_owned()),
        };
        link(mark, &row.host, &row.endpoint, &found)
    });
    let (mark, note) = if is_ready && status.state.is_some() {
        (Mark::Ok, "no mismatch reported")
    } else {
        (Mark::Pending, "not checked")
    };
    let sites = target.filter(|_| status.served.is_empty()).map(Target::sites).unwrap_or_default();
    let others = sites.iter().flat_map(|site| {
        let public = if let Server::ApiServer(_) = site.server { Endpoint::ApiServer } else { Endpoint::Public };
        let endpoints = site.routers.iter().cloned().map(Endpoint::Router).chain([public]);
        endpoints.map(|endpoint| link(mark, &site.host, &endpoint.to_string(), note))
    });
    found.chain(others).collect()
}

fn print(explanation: &Explanation, events: &[Event]) -> anyhow::Result<()> {
    let summary = if explanation.has_certificate {
        output::good("has a good certificate")
    } else if explanation.chain.len() == 1 {
        output::pending("is not managed")
    } else if explanation.reason == Some(Reason::NotServed) {
        output::bad("has a certificate that clients do not get")
    } else {
        output::bad("has no good certificate")
    };
    say(&format!("{} {summary}\n", output::strong(&explanation.object)))?;
    output::table(explanation.chain.iter().map(|link| {
        let mark = match link.mark {
            Mark::Ok => output::good("✓"),
            Mark::Broken => output::bad("✗"),
            Mark::Pending => "·".to_owned(),
        };
        vec![format!("  {mark} {}", link.step), safe(&link.detail)]
    }))?;
    say(&format!("\n{}", output::wrapped("", &safe(&explanation.message), 0)))?;
    if explanation.controller_running == Some(false) {
        say(&format!(
            "{} No controller is running, so nothing is renewed and this may be out of date.",
            output::pending("Warning")
        ))?;
    }
    // For retries that are seconds apart, the status is not written each time.
    if explanation.next_attempt_at.is_some_and(|time| time <= now()) {
        say("Next try: due now")?;
    } else if let Some(time) = explanation.next_attempt_at {
        say(&format!("Next try: {time} ({})", relative(time, now())))?;
    }
    explanation
        .warnings
        .iter()
        .try_for_each(|warning| say(&format!("{} {}", output::pending("Warning"), safe(&warning.to_string()))))?;
    if let Some(event) = unreported_warning(explanation, events) {
        let when = event.last_timestamp.map(|time| format!(", {}", relative(time, now()))).unwrap_or_default();
        let start = format!("{}{when}: ", output::pending("Last warning"));
        say(&output::wrapped(&start, &safe(&format!("{}: {}", event.reason, event.message)), 0))?;
    }
    if !events.is_empty() {
        say(&format!("\n{}", output::strong("Latest events")))?;
    }
    output::table(events[events.len().saturating_sub(5)..].iter().map(|event| {
        let when = event.last_timestamp.map(|time| relative(time, now())).unwrap_or_default();
        let times = if event.count > 1 { format!(" x{}", event.count) } else { String::new() };
        vec![
            format!("  {when}"),
            safe(&event.reason) + &times,
            printable(&event.message, if std::io::stdout().is_terminal() { 45 } else { 100 }),
        ]
    }))
}

/// The latest event, if it warns of what the status does not say. A policy may refuse the status too.
fn unreported_warning<'a>(explanation: &Explanation, events: &'a [Event]) -> Option<&'a Event> {
    let mut reported = explanation.warnings.iter().map(|warning| warning.reason).chain([explanation.reason]);
    events.last().filter(|event| event.kind == "Warning" && !reported.any(|reason| reason == event.reason.parse().ok()))
}
