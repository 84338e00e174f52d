//! `explain`: the chain from a Route to its certificate, and where it breaks.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use strum::VariantArray;

use super::client;
use super::client::{Event, Place, Subject};
use super::health::{self, Secrets};
use super::output::{self, Format, relative, safe, say};
use crate::api::annotations::TLS_ACME;
use crate::api::inventory::{self, Held, TlsPlace};
use crate::api::pem::KeyCheck;
use crate::api::{Resource, TEMPORARY_LABEL, resource_of, secret, targets};
use crate::engine::policy::health::{Facts, Health, NotReady, judge};
use crate::io::cluster::Cluster;
use crate::io::net::ChainVerifier;
use crate::io::now;
use crate::model::text::printable;
use crate::model::{
    Admission, ChainVerification, Endpoint, EndpointResult, ExposerKind, Reason, Server, State, Status, Target,
    TargetKind, Time, Trust, Warning, wording,
};

/// Find what keeps an object from its certificate. Exits with 1 if it is not ready
#[derive(Args)]
#[command(after_help = "Examples:\n  route-acme explain shop\n  route-acme explain ingress/blog -n web -o json")]
pub struct Explain {
    /// NAME, or KIND/NAME such as ingress/blog or apiserver/cluster
    name: String,
    #[command(flatten)]
    place: Place,
    /// More roots that clients trust
    #[arg(long, value_name = "FILE")]
    trust_bundle: Option<PathBuf>,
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
        NoIssuer | InvalidIssuer | NeedsDNS01 | NotAllowed | AccountCreated | AccountKeyChanged => Stage::Issuer,
        CAUnavailable | RateLimited | OrderRejected | ClockSkewed | Issuing | IssuerChanged | Paused => Stage::Order,
        ValidationFailed | DNSUpdateFailed => Stage::Name,
        ExposerRejected | CleanupFailed => Stage::Exposer,
        SelfCheckFailed => Stage::SelfCheck,
        CertificateRejected | Expiring | Issued | Adopted | Restored | Revoked | Replaced | CertificateRevoked
        | Untrusted | CoveredByDefault | KeyDiscarded => Stage::Certificate,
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
    serial: Option<String>,
    expires_at: Option<Time>,
    /// Whether this machine trusts its chain. None if that could not be checked.
    trusted: Option<bool>,
    /// None where the user may not read its Lease.
    controller_running: Option<bool>,
    reason: Option<Reason>,
    message: String,
    warnings: Vec<Warning>,
    next_attempt_at: Option<Time>,
    chain: Vec<Link>,
    /// By Secret, the command that undoes the cluster's switch to it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    undo: BTreeMap<String, String>,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, subject) = self.place.find(&self.name).await?;
        let (target, events) = (subject.target(), subject.events(&cluster).await);
        super::flags::warn_if_unreadable(self.trust_bundle.as_deref());
        let seen = Seen::read(&cluster, &subject, target.as_ref(), &ChainVerifier::new(self.trust_bundle)).await?;
        let has_certificate = seen.health.is_some_and(|health| health.is_ready() && seen.is_managed);
        let exposers = exposers(&cluster, &subject).await;
        let mut status = subject.status.clone().unwrap_or_else(|| without_status(&subject, target.as_ref(), &events));
        if status.reason == Some(Reason::NoIssuer) {
            name_unlabelled_issuer(&cluster, &subject, target.as_ref(), &mut status).await;
        }
        let explanation = Explanation {
            object: subject.title(),
            has_certificate,
            serial: seen.serial.clone().or(status.serial.clone()),
            expires_at: seen.health.and_then(|health| health.good_until),
            trusted: seen.is_trusted(&status),
            controller_running: subject.controller_is_running(&cluster).await,
            chain: chain(&subject, target.as_ref(), &status, &seen, &exposers),
            reason: status.reason,
            message: status.message,
            warnings: status.warnings,
            next_attempt_at: status.next_attempt_at,
            undo: Some(targets::undo_commands(&subject.manifest))
                .filter(|_| target.iter().flat_map(|it| &it.wants).any(|want| want.delivery.is_for_cluster()))
                .unwrap_or_default(),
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

/// What the command has found out by itself.
struct Seen {
    health: Option<Health>,
    is_managed: bool,
    serial: Option<String>,
    /// Of the least trusted chain that could be read.
    chain: Option<ChainVerification>,
}

impl Seen {
    async fn read(
        cluster: &Cluster,
        subject: &Subject,
        target: Option<&Target>,
        chains: &ChainVerifier,
    ) -> anyhow::Result<Self> {
        let (mut secrets, mut verified, mut unmanaged) = (Secrets::new(), Vec::new(), Vec::new());
        for used in inventory::uses(subject.kind, &subject.manifest) {
            let held = match used.source {
                TlsPlace::Inline(held) => *held,
                TlsPlace::Secret(key) => match cluster.at(Resource::SECRET, &key.namespace).find(&key.name).await {
                    Err(error) if error.is_forbidden() => continue,
                    found => {
                        let found = found?.unwrap_or_default();
                        secrets.insert(key, secret::read(&found, KeyCheck::Full).certificate);
                        Held::in_secret(&found)
                    }
                },
                TlsPlace::RouterDefault | TlsPlace::Pod => continue,
            };
            let certificate = held.leaf.map(|leaf| leaf.certificate).filter(|_| held.key_matches);
            let facts = Facts { is_refused: used.is_refused, ..health::facts(None, &used.hosts, certificate.as_ref()) };
            unmanaged.push((judge(facts, now()), certificate.as_ref().map(|it| it.serial.clone())));
            verified.extend(chains.verify(&held.chain, None, now()));
        }
        let managed = target.and_then(|target| health::of_target(target, subject.status.as_ref(), &secrets, now()));
        let (worst, serial) =
            unmanaged.into_iter().min_by_key(|(health, _)| (health.is_ready(), health.good_until)).unzip();
        Ok(Self {
            health: managed.or(worst),
            is_managed: target.is_some_and(|it| it.managed)
                && (subject.status.is_some() || subject.left_out_by_namespace().is_none()),
            serial: serial.flatten(),
            chain: verified.into_iter().min_by_key(|chain| chain.trust),
        })
    }

    fn is_trusted(&self, status: &Status) -> Option<bool> {
        if status.staging { Some(false) } else { self.chain.as_ref().map(|chain| chain.trust != Trust::Untrusted) }
    }

    /// The links for a certificate that is there: how long it lasts, and whether clients trust it.
    fn links(&self, status: &Status) -> Vec<Link> {
        let Some((health, expiry)) = self.health.and_then(|it| Some((it, it.good_until?))) else { return Vec::new() };
        let now = now();
        let renewal = match (health.problem, health.renew_at) {
            _ if !self.is_managed => "route-acme does not renew it".to_owned(),
            (Some(reason), _) if reason != Reason::NotServed && reason != Reason::Expiring => {
                format!("its renewal is held up: {reason}")
            }
            (_, Some(time)) if status.reason != Some(Reason::CoveredByDefault) => {
                format!("renewal {}", relative(time, now))
            }
            _ => "the routers' default".to_owned(),
        };
        let (mark, verdict) = match health.readiness {
            _ if expiry <= now => (Mark::Broken, "expired"),
            Err(NotReady::NoGoodCertificate) => (Mark::Broken, "not valid for all its hosts, expires"),
            Err(NotReady::Revoked) => (Mark::Broken, "revoked, expires"),
            _ if health.is_expiring(now) => (Mark::Broken, "running out, expires"),
            _ => (Mark::Ok, "good, expires"),
        };
        let trust = match &self.chain {
            _ if status.staging => (Mark::Broken, "it is from a staging CA, so clients do not trust it".to_owned()),
            Some(chain) if chain.trust == Trust::Untrusted => {
                (Mark::Broken, format!("not trusted by this machine's roots; issued by {}", chain.issued_by))
            }
            Some(chain) => (Mark::Ok, format!("issued by {}", chain.issued_by)),
            None => (Mark::Pending, NOT_CHECKED.to_owned()),
        };
        let lasts = (mark, format!("{verdict} {}, {renewal}", relative(expiry, now)));
        [("Certificate", lasts), ("Trust", trust)]
            .map(|(step, (mark, detail))| Link { step: step.to_owned(), mark, detail })
            .into()
    }
}

const NOT_CHECKED: &str = "not checked";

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
        _ if let Some(key) = targets::cert_manager_annotation(subject.kind, &subject.manifest) => (
            None,
            format!(
                "This {kind} is left to cert-manager, since it has the annotation {key}. To use route-acme, run `route-acme migrate cert-manager`."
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

fn chain(subject: &Subject, target: Option<&Target>, status: &Status, seen: &Seen, exposers: &[String]) -> Vec<Link> {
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
        let unmanaged = Link { mark: Mark::Pending, detail: "does not ask for a certificate".to_owned(), ..object };
        return [unmanaged].into_iter().chain(seen.links(status)).collect();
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
    let has_no_order = adopted || status.reason == Some(Reason::CoveredByDefault);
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
        match link(Stage::Issuer, "Issuer", status.issuer.clone().unwrap_or_default()) {
            unused if has_no_order => {
                Link { mark: Mark::Pending, detail: format!("{NOT_CHECKED}, since none has been asked yet"), ..unused }
            }
            used => used,
        },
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
    // The controller reports a self check only when it fails.
    let mut self_check = link(Stage::SelfCheck, "Self check", NOT_CHECKED.to_owned());
    self_check.mark = if self_check.mark == Mark::Ok { Mark::Pending } else { self_check.mark };
    chain.extend([exposer, self_check]);
    let links = seen.links(status);
    if links.is_empty() {
        let lacking =
            link(Stage::Certificate, "Certificate", "not what the status says; is the controller running?".to_owned());
        chain.push(Link { mark: if lacking.mark == Mark::Ok { Mark::Broken } else { lacking.mark }, ..lacking });
    }
    chain.extend(links);
    chain.extend(served(target, status));
    chain
}

/// One for each router and public address. The status has the controller's findings only while one is a mismatch.
fn served(target: Option<&Target>, status: &Status) -> Vec<Link> {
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
    // A check that has passed costs no write, so the status cannot tell it from one that has not run.
    let (mark, note) = (Mark::Pending, "not checked here, and the controller has reported no mismatch");
    let sites = target.filter(|_| status.served.is_empty()).map(Target::sites).unwrap_or_default();
    let others = sites.iter().flat_map(|site| {
        let public = if let Server::ApiServer(_) = site.server { Endpoint::ApiServer } else { Endpoint::Public };
        let endpoints = site.routers.iter().cloned().map(Endpoint::Router).chain([public]);
        endpoints.map(|endpoint| link(mark, &site.host, &endpoint.to_string(), note))
    });
    found.chain(others).collect()
}

fn print(explanation: &Explanation, events: &[Event]) -> anyhow::Result<()> {
    let is_broken = |step: &str| explanation.chain.iter().any(|link| link.step == step && link.mark == Mark::Broken);
    let summary = if explanation.chain.iter().all(|link| link.step != "Issuer") {
        output::pending("is not managed")
    } else if explanation.has_certificate && is_broken("Certificate") {
        output::bad("has a certificate that is running out")
    } else if explanation.has_certificate && is_broken("Trust") {
        output::pending("has a certificate that is not trusted")
    } else if explanation.has_certificate {
        output::good("has a good certificate")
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
    for (secret, command) in &explanation.undo {
        say(&format!("To undo the switch to Secret {}, run: {}", safe(secret), safe(command)))?;
    }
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
