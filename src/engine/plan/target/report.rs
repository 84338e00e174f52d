//! What a target is told: its status, and the problems that stand.

use super::delivery::Part;
use super::{Delivered, Scratch, fight};
use crate::engine::board::{NameProgress, Progress};
use crate::engine::lanes::Lane;
use crate::engine::plan::certificate::renewal::renew_at;
use crate::engine::step::{Pause, Step};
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
    pub standing: Vec<(Problem, Option<Time>)>,
    /// The news to give once this status is written.
    pub adoption: Option<Delivered>,
}

/// `after_delivery` describes the target as it will be once its `spec.tls` is written.
pub fn compose(
    step: &mut Step<'_>,
    target: &Target,
    scratch: &mut Scratch,
    parts: &[Part<'_>],
    after_delivery: bool,
) -> Report {
    let now = step.now;
    let served = |part: &'_ Part<'_>| if after_delivery { part.then_serving.clone() } else { part.serving.clone() };
    let good = |part: &Part<'_>| served(part).filter(|certificate| certificate.is_good_for(&part.key.names, now));
    // The watch can show a new certificate before its own work has heard that it is done.
    let progress_of = |part: &Part<'_>| {
        step.board.progress.get(part.key).filter(|_| !after_delivery || part.tls == TlsChange::Undo).cloned()
    };
    let progress: Vec<Option<Progress>> = parts.iter().map(progress_of).collect();
    let ready = !parts.is_empty() && parts.iter().all(|part| good(part).is_some());

    let mut pauses: Vec<Pause> = target.fault.iter().map(|fault| (**fault).clone().into()).collect();
    pauses.extend(parts.iter().filter_map(|part| part.pause.clone()));
    if !after_delivery && parts.iter().any(|part| part.tls != TlsChange::Keep) {
        pauses.push(step.pause_of(&Lane::Deliver));
    }
    pauses.extend(progress.iter().flatten().map(|progress| progress.pause.clone()));
    pauses.extend(admission(step, target, scratch, !pauses.is_empty() || after_delivery));
    let pause = pauses.into_iter().reduce(Pause::or);

    let mut warnings = warnings(step, target, scratch, parts);
    // The part that expires first speaks for the target.
    let first = parts.iter().min_by_key(|part| served(part).map(|certificate| certificate.not_after));
    let certificate = first.and_then(served).filter(|certificate| !certificate.self_signed);
    let record = first.and_then(|part| part.record);
    let current = record.and_then(|record| record.current.as_ref());
    let current = current.filter(|current| {
        certificate.as_ref().is_some_and(|served| served.fingerprint == current.certificate.fingerprint)
    });
    if let (Some(Current { certificate, .. }), Some(_)) = (current, pause.as_ref().and_then(Pause::problem)) {
        warnings.extend(step.reached(certificate.expiring_from()).then(|| wording::expiring(certificate, now)));
        step.reached(certificate.not_after);
    }

    let mut adoption = None;
    let mut premature = false;
    let (headline, next_try) = match (&pause, &certificate) {
        (Some(Pause::Blocked { problem, next_try }), _) => (problem.clone(), next_try.map(Time::whole_seconds)),
        (None, Some(certificate)) if ready && parts.iter().all(|part| part.record.is_some()) => {
            let delivering = parts.iter().find_map(|part| part.delivers.as_ref()).filter(|_| after_delivery);
            (serving(target, scratch, parts, certificate, current, delivering, &mut adoption), None)
        }
        (pause, _) => {
            let queued = *pause == Some(Pause::Queued);
            let delay = if queued { QUEUED_SHOWN_AFTER } else { ISSUING_SHOWN_AFTER };
            let shown_from = |progress: &Progress| (progress.since + delay).min(progress.began + LONGEST_SILENCE);
            premature = progress.iter().flatten().map(shown_from).min().is_none_or(|time| !step.reached(time));
            (
                wording::notice(
                    Reason::Issuing,
                    if queued { "Waiting for its turn to order" } else { "A certificate is being ordered" },
                ),
                None,
            )
        }
    };
    announce_beginnings(step, scratch, parts);

    let issuer = progress.iter().flatten().find_map(|progress| progress.issuer.as_ref());
    let backoff = record.and_then(|record| record.backoff.as_deref()).filter(|_| headline.reason.is_warning());
    let state = if ready { State::Ready } else { state_for(headline.reason) };
    let mut names = Vec::new();
    for (part, progress) in parts.iter().zip(&progress) {
        names.extend(
            part.key.names.iter().map(|name| name_status(name, good(part).is_some(), state, progress.as_ref())),
        );
    }
    names.dedup_by(|a, b| a.name == b.name);
    let status = Status {
        state: Some(state),
        reason: Some(headline.reason),
        message: headline.to_string(),
        warnings: warnings.iter().map(Into::into).collect(),
        install: Some(step.world.config.install.clone()),
        issuer: issuer
            .or(record.and_then(|record| Some(&record.choice.as_ref()?.issuer)))
            .map(|issuer| issuer.name.to_string()),
        serial: certificate.as_ref().map(|certificate| certificate.serial.clone()),
        renew_at: first.zip(current).map(|(part, current)| {
            renew_at(part.key, current, decider(step, part).and_then(|decider| decider.settings.renew_before))
        }),
        next_attempt_at: next_try,
        certificate_meta: certificate.as_ref().map(|certificate| CertificateMeta {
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
        progress.iter().flatten().flat_map(|progress| progress.names.values()).filter_map(|name| match name {
            NameProgress::Stuck(problem) if !headline.cause.contains(&problem.cause) => Some(problem.clone()),
            _ => None,
        });
    let others: Vec<_> = of_names.take(5).chain(warnings).map(|problem| (problem, None)).collect();
    let standing = headline.reason.is_warning().then_some((headline, next_try)).into_iter().chain(others).collect();
    Report { status, premature, standing, adoption }
}

fn admission(step: &mut Step<'_>, target: &Target, scratch: &mut Scratch, being_mended: bool) -> Option<Pause> {
    let told = match &target.admission {
        Admission::Admitted(_) => return None,
        Admission::Refused(_) if being_mended && target.admission.refused_for_tls() => return None,
        Admission::Refused(_) => true,
        Admission::Pending => {
            let since = *scratch.unadmitted_since.get_or_insert(step.now);
            target.status.reason == Some(Reason::NotAdmitted) || step.reached(since + ADMISSION)
        }
    };
    told.then(|| wording::not_admitted(&target.admission).into())
}

fn state_for(reason: Reason) -> State {
    use Reason::*;
    match reason {
        Issuing | Issued | Adopted | Restored | Revoked => State::Issuing,
        InvalidIssuer | InvalidAnnotation | InvalidHost | ValidationFailed | NeedsDNS01 | NotAllowed
        | OrderRejected | CertificateRejected => State::Failed,
        _ => State::Waiting,
    }
}

fn name_status(name: &str, served: bool, overall: State, progress: Option<&Progress>) -> NameStatus {
    let own = progress.and_then(|progress| progress.names.get(name));
    let others_are_stuck =
        progress.is_some_and(|progress| progress.names.values().any(|other| *other != NameProgress::Proved));
    let (state, reason, message) = match own {
        Some(NameProgress::Stuck(problem)) => (state_for(problem.reason), Some(problem.reason), problem.to_string()),
        _ if served => (State::Ready, None, String::new()),
        Some(NameProgress::Proved) => (State::Issuing, None, "The CA has validated it.".to_owned()),
        None if others_are_stuck => {
            (State::Waiting, None, "Nothing is wrong with it so far; it waits for the other names.".to_owned())
        }
        None => (overall, None, String::new()),
    };
    NameStatus { name: name.to_owned(), state, reason, message }
}

/// The headline of a target with nothing wrong. Its reason tells how the certificate came.
fn serving(
    target: &Target,
    scratch: &Scratch,
    parts: &[Part<'_>],
    certificate: &Certificate,
    current: Option<&Current>,
    delivering: Option<&Delivered>,
    adoption: &mut Option<Delivered>,
) -> Problem {
    let hint = &target.status;
    let known = hint.serial.as_deref() == Some(&certificate.serial) && hint.reason != Some(Reason::Issuing);
    let delivered = delivering
        .or(scratch.delivered.last().filter(|last| parts.len() > 1 || last.fingerprint == certificate.fingerprint));
    let by_origin =
        if current.is_some_and(|current| current.account.is_some()) { Reason::Issued } else { Reason::Adopted };
    let as_before =
        hint.reason.filter(|reason| known && matches!(reason, Reason::Issued | Reason::Restored | Reason::Adopted));
    let reason = delivered.map(|delivered| delivered.news.reason).or(as_before).unwrap_or(by_origin);
    if reason == Reason::Adopted && delivered.is_none() && !known {
        let text = format!("Adopted the certificate for {}, valid until {}", certificate.names, certificate.not_after);
        let fingerprint = certificate.fingerprint.clone();
        *adoption = Some(Delivered { fingerprint, news: wording::notice(reason, text), was_admitted: false });
    }
    wording::notice(reason, format!("The certificate is valid until {}", certificate.not_after))
}

fn decider<'a>(step: &Step<'a>, part: &Part<'_>) -> Option<&'a Target> {
    let world = step.world;
    let oldest = step.board.served(world, world.index.targets_of(part.key)).next();
    oldest.filter(|oldest| oldest.fault.is_none()).map(|oldest| &**oldest)
}

fn warnings(step: &Step<'_>, target: &Target, scratch: &Scratch, parts: &[Part<'_>]) -> Vec<Problem> {
    let mut warnings = target.warnings.clone();
    warnings.extend(parts.iter().filter_map(|part| part.warning.clone()).chain(fight(target, scratch)));
    for decider in parts.iter().filter_map(|part| decider(step, part)).filter(|_| target.fault.is_none()) {
        let differences = target.settings.differences(&decider.settings);
        if !differences.is_empty() {
            let cause = format!(
                "It shares its certificate with the older {}, whose {} applies",
                decider.key.name,
                differences.join(" and ")
            );
            warnings.push(Problem::new(Reason::Conflict, cause, "Give both the same annotations"));
        }
    }
    let records = || parts.iter().filter_map(|part| part.record);
    if let Some(serial) = &target.settings.revoke
        && records().any(|record| record.current.is_some())
    {
        let ordered = |current: &Current| current.certificate.serial == *serial && current.account.is_some();
        if !records().any(|record| record.revoked.contains(serial) || record.current.as_ref().is_some_and(ordered)) {
            let cause = format!(
                "Serial {serial} is not revoked: only the current certificate, ordered by this install for these names, can be"
            );
            warnings.push(Problem::new(Reason::NotAllowed, cause, "Remove the annotation acme.openshift.io/revoke"));
        }
    }
    warnings.dedup();
    warnings
}

/// An order that begins and a revocation are events, and no state.
fn announce_beginnings(step: &Step<'_>, scratch: &mut Scratch, parts: &[Part<'_>]) {
    let mut latest = Vec::new();
    for record in parts.iter().filter_map(|part| part.record) {
        if let Some(current) = record.current.as_ref().filter(|current| current.revoked) {
            let serial = &current.certificate.serial;
            latest.push((
                serial.clone(),
                vec![wording::notice(Reason::Revoked, format!("Revoked the certificate with serial {serial}"))],
            ));
        }
        if let Some(order) = record.order.as_ref().filter(|order| order.started >= step.board.working_since) {
            let text = format!("Ordering a certificate for {} from issuer {}", record.names, order.issuer.name);
            let skew =
                Some(seconds(order.clock_skew)).filter(|skew| *skew > SKEW_WORTH_TELLING).map(wording::clock_skewed);
            latest
                .push((order.url.clone(), [wording::notice(Reason::Issuing, text)].into_iter().chain(skew).collect()));
        }
    }
    let announced = std::mem::take(&mut scratch.announced);
    for (id, news) in latest {
        if !announced.contains(&id) {
            scratch.news.extend(news);
        }
        scratch.announced.push(id);
    }
}
