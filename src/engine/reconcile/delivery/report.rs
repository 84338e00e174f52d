//! What a target is told: its status, and the problems that stand.

use super::events::Standing;
use super::part::Part;
use super::writes::Delivered;
use super::{state, warnings};
use crate::engine::policy::readiness::{self, state_for};
use crate::engine::policy::renewal::renew_at;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::{NameProgress, Progress};
use crate::engine::wait::Wait;
use crate::model::{
    Admission, Certificate, CertificateMeta, Current, Duration, NameStatus, Problem, ProvisioningStatus, Reason, State,
    Status, Target, Time, TlsChange, minutes, seconds, wording,
};

/// Most orders are done sooner, and are spared a status that reloads the routers.
const ISSUING_SHOWN_AFTER: Duration = seconds(5);
const QUEUED_SHOWN_AFTER: Duration = seconds(30);
const LONGEST_SILENCE: Duration = seconds(35);
const ADMISSION: Duration = seconds(5);
const SKEW_WORTH_TELLING: Duration = minutes(5);

pub struct Report {
    pub status: Status,
    /// Whether it describes a passing moment, and is not worth a write of its own.
    pub premature: bool,
    pub standing: Standing,
    /// To be reported once this status is written.
    pub adoption: Option<Delivered>,
}

/// A part as the status describes it.
struct Described<'a> {
    part: &'a Part<'a>,
    held: Option<&'a Certificate>,
    ready: bool,
    progress: Option<Progress>,
}

/// The main line of a status.
struct Headline {
    problem: Problem,
    next_try: Option<Time>,
    premature: bool,
    adoption: Option<Delivered>,
}

impl Headline {
    fn new(problem: Problem) -> Self {
        Self { problem, next_try: None, premature: false, adoption: None }
    }
}

/// `after_delivery` describes the target as it will be once its `spec.tls` is written.
pub fn compose(
    ctx: &mut Context<'_>,
    target: &Target,
    kept: &mut state::State,
    parts: &[Part<'_>],
    after_delivery: bool,
) -> Report {
    let described: Vec<_> = parts.iter().map(|part| describe(ctx, part, after_delivery)).collect();
    let progress = || described.iter().filter_map(|it| it.progress.as_ref());
    let ready = !parts.is_empty() && described.iter().all(|it| it.ready);
    let wait = first_wait(ctx, target, kept, &described, after_delivery);

    // The part that expires first speaks for the target.
    let first = described.iter().min_by_key(|it| it.held.map(|certificate| certificate.not_after));
    let certificate = first.and_then(|first| first.held).filter(|certificate| !certificate.self_signed);
    let record = first.and_then(|first| first.part.record);
    let is_held =
        |current: &&Current| certificate.is_some_and(|held| held.fingerprint == current.certificate.fingerprint);
    let current = record.and_then(|record| record.current.as_ref()).filter(is_held);

    let mut warnings = warnings::collect(ctx, target, &kept.writes, parts);
    if let (Some(Current { certificate, .. }), Some(Wait::Blocked { .. })) = (current, &wait) {
        warnings
            .extend(ctx.due_or_requeue(certificate.expiring_from()).then(|| wording::expiring(certificate, ctx.now)));
        ctx.requeue_at(certificate.not_after);
    }
    let Headline { problem: headline, next_try, premature, adoption } = match (wait, certificate) {
        (Some(Wait::Blocked { problem, next_try }), _) => {
            Headline { next_try: next_try.map(Time::whole_seconds), ..Headline::new(problem) }
        }
        (None, Some(certificate)) if ready && parts.iter().all(|part| part.record.is_some()) => {
            let delivering = parts.iter().find_map(|part| part.delivers.as_ref()).filter(|_| after_delivery);
            let last = kept
                .writes
                .last_delivery()
                .filter(|last| parts.len() > 1 || last.fingerprint == certificate.fingerprint);
            all_is_well(target, certificate, current, delivering.or(last))
        }
        (wait, _) => ordering(ctx, wait == Some(Wait::Queued), progress()),
    };
    kept.events.queue_new(one_time_events(ctx, parts));

    let state = if ready { State::Ready } else { state_for(headline.reason) };
    let mut names: Vec<_> = described
        .iter()
        .flat_map(|it| it.part.key.names.iter().map(move |name| name_status(name, it, state)))
        .collect();
    names.dedup_by(|a, b| a.name == b.name);
    let issuer = progress().find_map(|progress| progress.issuer.as_ref());
    let issuer = issuer.or(record.and_then(|record| Some(&record.choice.as_ref()?.issuer)));
    let backoff = record.and_then(|record| record.backoff.as_deref()).filter(|_| headline.reason.is_warning());
    let status = Status {
        state: Some(state),
        reason: Some(headline.reason),
        message: headline.to_string(),
        warnings: warnings.iter().map(Into::into).collect(),
        install: Some(ctx.cache.config.install.clone()),
        issuer: issuer.map(|issuer| issuer.name.to_string()),
        serial: certificate.map(|certificate| certificate.serial.clone()),
        renew_at: first.zip(current).map(|(first, current)| {
            let deciding = first.part.deciding_target(ctx);
            renew_at(first.part.key, current, deciding.and_then(|deciding| deciding.settings.renew_before))
        }),
        next_attempt_at: next_try,
        certificate_meta: certificate.map(|certificate| CertificateMeta {
            not_before: certificate.not_before,
            not_after: certificate.not_after,
            domains: certificate.names.to_vec(),
        }),
        provisioning_status: ProvisioningStatus {
            started_at: record.map(|record| record.last_attempt.whole_seconds()),
            earliest_attempt_at: next_try,
            failures: backoff.map_or(0, |backoff| backoff.failures),
            // Until the record has the certificate, the old URL is the only hint at its issuer.
            order_uri: current.map_or_else(
                || target.status.order_url.as_deref().map(str::to_owned),
                |current| current.order_url.clone(),
            ),
            order_status: current.map(|_| "valid".to_owned()),
        },
        names,
    };
    let of_names =
        progress().flat_map(|progress| progress.names.problems()).filter(|problem| !headline.repeats(problem));
    let others: Vec<_> = of_names.take(5).cloned().chain(warnings).map(|problem| (problem, None)).collect();
    let standing = headline.reason.is_warning().then_some((headline, next_try)).into_iter().chain(others).collect();
    Report { status, premature, standing, adoption }
}

fn describe<'a>(ctx: &Context<'_>, part: &'a Part<'a>, after_delivery: bool) -> Described<'a> {
    let held = if after_delivery { &part.held_after } else { &part.held }.as_deref();
    // The watch can show a new certificate before its own reconcile has heard that it is done.
    let progress =
        ctx.shared.progress.get(part.key).filter(|_| !after_delivery || part.tls == TlsChange::Undo).cloned();
    Described { part, held, ready: readiness::is_ready(held, &part.key.names, ctx.now), progress }
}

/// The first problem of the target, its deliveries, its certificates and its admission.
fn first_wait(
    ctx: &mut Context<'_>,
    target: &Target,
    kept: &mut state::State,
    described: &[Described<'_>],
    after_delivery: bool,
) -> Option<Wait> {
    let mut waits: Vec<Wait> = target.fault.iter().map(|fault| (**fault).clone().into()).collect();
    waits.extend(described.iter().filter_map(|it| it.part.wait.clone()));
    if !after_delivery && described.iter().any(|it| it.part.tls != TlsChange::Keep) {
        waits.push(ctx.operations.wait_of(&Operation::Deliver));
    }
    waits.extend(described.iter().filter_map(|it| Some(it.progress.as_ref()?.wait.clone())));
    let is_reported = match &target.admission {
        Admission::Admitted(_) => false,
        // A new certificate that is on its way will cure a refusal of the old one.
        Admission::Refused(_) => !target.admission.refused_for_tls() || (waits.is_empty() && !after_delivery),
        Admission::Pending => {
            let since = *kept.unadmitted_since.get_or_insert(ctx.now);
            target.status.reason == Some(Reason::NotAdmitted) || ctx.due_or_requeue(since + ADMISSION)
        }
    };
    waits.extend(is_reported.then(|| wording::not_admitted(&target.admission).into()));
    waits.into_iter().reduce(Wait::or)
}

/// Its reason tells how the certificate came.
fn all_is_well(
    target: &Target,
    certificate: &Certificate,
    current: Option<&Current>,
    delivered: Option<&Delivered>,
) -> Headline {
    let hint = &target.status;
    let known = hint.serial.as_deref() == Some(&certificate.serial) && hint.reason != Some(Reason::Issuing);
    let by_origin =
        if current.is_some_and(|current| current.account.is_some()) { Reason::Issued } else { Reason::Adopted };
    let as_before =
        hint.reason.filter(|reason| known && matches!(reason, Reason::Issued | Reason::Restored | Reason::Adopted));
    let reason = delivered.map(|delivered| delivered.event.reason).or(as_before).unwrap_or(by_origin);
    let adoption = (reason == Reason::Adopted && delivered.is_none() && !known).then(|| {
        let text = format!("Adopted the certificate for {}, valid until {}", certificate.names, certificate.not_after);
        Delivered {
            fingerprint: certificate.fingerprint.clone(),
            event: wording::notice(reason, text),
            was_admitted: false,
        }
    });
    let problem = wording::notice(reason, format!("The certificate is valid until {}", certificate.not_after));
    Headline { adoption, ..Headline::new(problem) }
}

fn ordering<'a>(ctx: &mut Context<'_>, queued: bool, progress: impl Iterator<Item = &'a Progress>) -> Headline {
    let (delay, text) = if queued {
        (QUEUED_SHOWN_AFTER, "Waiting for its turn to order")
    } else {
        (ISSUING_SHOWN_AFTER, "A certificate is being ordered")
    };
    let shown_from = progress.map(|progress| (progress.since + delay).min(progress.began + LONGEST_SILENCE)).min();
    let premature = shown_from.is_none_or(|time| !ctx.due_or_requeue(time));
    Headline { premature, ..Headline::new(wording::notice(Reason::Issuing, text)) }
}

fn name_status(name: &str, described: &Described<'_>, overall: State) -> NameStatus {
    let reports = described.progress.as_ref().map(|progress| &progress.names);
    let (state, reason, message) = match reports.and_then(|reports| reports.get(name)) {
        Some(NameProgress::Blocked(problem)) => (state_for(problem.reason), Some(problem.reason), problem.to_string()),
        _ if described.ready => (State::Ready, None, String::new()),
        Some(NameProgress::Validated) => (State::Issuing, None, "The CA has validated it.".to_owned()),
        None if reports.is_some_and(|reports| reports.problems().next().is_some()) => {
            (State::Waiting, None, "Nothing is wrong with it so far; it waits for the other names.".to_owned())
        }
        None => (overall, None, String::new()),
    };
    NameStatus { name: name.to_owned(), state, reason, message }
}

/// An order that begins and a revocation are events, and no state. Each comes with an id.
fn one_time_events(ctx: &Context<'_>, parts: &[Part<'_>]) -> Vec<(String, Vec<Problem>)> {
    let mut events = Vec::new();
    for record in parts.iter().filter_map(|part| part.record) {
        if let Some(current) = record.current.as_ref().filter(|current| current.revoked) {
            let serial = &current.certificate.serial;
            let revoked = wording::notice(Reason::Revoked, format!("Revoked the certificate with serial {serial}"));
            events.push((serial.clone(), vec![revoked]));
        }
        if let Some(order) = record.order.as_ref().filter(|order| order.started >= ctx.shared.started) {
            let text = format!("Ordering a certificate for {} from issuer {}", record.names, order.issuer.name);
            let skew =
                Some(seconds(order.clock_skew)).filter(|skew| *skew > SKEW_WORTH_TELLING).map(wording::clock_skewed);
            events
                .push((order.url.clone(), [wording::notice(Reason::Issuing, text)].into_iter().chain(skew).collect()));
        }
    }
    events
}
