//! What a target is told: its status, and the problems that stand.

use std::collections::BTreeSet;

use super::headline::{self, Headline, JudgedCertificate};
use super::target_certificate::TargetCertificate;
use super::writes::Delivered;
use super::{expiry, notices, predecessor, state, warnings};
use crate::engine::policy::gates;
use crate::engine::policy::health::{NotReady, state_for};
use crate::engine::reconcile::events::OpenProblems;
use crate::engine::runtime::Context;
use crate::engine::shared::NameProgress;
use crate::engine::wait::Wait;
use crate::model::{
    CertificateMeta, Current, Delivery, Diagnostic, Duration, MAX_NAMES_IN_STATUS, NameStatus, NotServed,
    ProvisioningStatus, Reason, SecretLookup, State, Status, Target, Time, seconds,
};

/// How long a status may go on saying `Ready` while a write that will make it true again is on its way.
const STALE_READY: Duration = seconds(1);

/// The most earlier serial numbers in each of a status's lists.
const MOST_SERIALS: usize = 200;

pub struct Report {
    pub status: Status,
    /// Whether the status describes a passing moment, and is not worth a write of its own.
    pub premature: bool,
    pub open_problems: OpenProblems,
    /// An adoption to report once this status is written.
    pub adoption: Option<Delivered>,
}

/// Works out the target's status and open problems.
/// With `after_delivery`, they describe the target as it will be once its `spec.tls` is written.
pub fn compose(
    ctx: &mut Context<'_>,
    target: &Target,
    kept: &mut state::State,
    certs: &[TargetCertificate<'_>],
    not_served: Option<&NotServed>,
    after_delivery: bool,
) -> Report {
    let judged: Vec<_> =
        certs.iter().map(|cert| JudgedCertificate::new(ctx, target, kept, cert, after_delivery)).collect();
    kept.unrouted_since.take_if(|_| judged.iter().all(|it| ctx.cache.unrouted(target, &it.cert.want.names).is_none()));
    // The status describes a revoked certificate if there is one, and otherwise the one that expires first.
    let first = judged
        .iter()
        .min_by_key(|it| (it.health.readiness != Err(NotReady::Revoked), it.held.map(|held| held.not_after)));
    let mut headline = headline::choose(ctx, target, kept, &judged, first, not_served, after_delivery);
    kept.events.queue_new(notices::one_time_events(ctx, target, certs));

    let mut warnings = warnings::collect(ctx, target, certs);
    warnings.extend(predecessor::conflict(ctx, target, &mut kept.wanted_by_predecessor));
    let stands = headline.problem.reason.is_warning() || headline.problem.reason == Reason::Paused;
    let obstacles =
        judged.iter().filter_map(|it| Some((it.cert.want.names.clone(), it.wait.as_ref()?.problem()?.reason)));
    ctx.shared.obstacles.set(&target.key, obstacles.collect());
    warnings.extend(expiry::warning(ctx, target, kept).filter(|_| !after_delivery));
    warnings.extend(headline.displaced.take());
    warnings.retain(|warning| *warning != headline.problem);

    let mut status = status(ctx, target, &judged, first, &headline);
    let untrusted =
        certs.iter().filter(|cert| cert.delivers.is_none()).filter_map(|cert| notices::untrusted(ctx, cert));
    status.warnings = warnings.iter().cloned().chain(untrusted.take(5)).map(|warning| (&warning).into()).collect();
    if let Some(not_served) = not_served.filter(|_| headline.problem.reason == Reason::NotServed) {
        status.served.clone_from(&not_served.endpoints);
    }

    let is_being_read = |cert: &TargetCertificate<'_>| {
        let lookup = cert.want.secret.as_ref().map(|secret| ctx.shared.secrets.lookup(ctx.cache, secret));
        matches!(lookup, Some(SecretLookup::Unread)) && cert.wait == Some(Wait::InProgress)
    };
    let is_passing = headline.premature || certs.iter().any(is_being_read);
    let premature = !after_delivery && !says_ready_falsely(ctx, target, kept, certs, &status) && is_passing;
    let Headline { problem: headline, next_try, adoption, .. } = headline;
    let of_names = judged.iter().flat_map(|it| &it.progress).flat_map(|progress| progress.names.problems());
    let of_names = of_names.filter(|problem| !headline.repeats(problem));
    let others: Vec<(Diagnostic, _)> =
        of_names.take(5).cloned().chain(warnings).map(|problem| (problem, None)).collect();
    let open_problems = stands.then_some((headline, next_try)).into_iter().chain(others).collect();
    Report { status, premature, open_problems, adoption }
}

/// Whether the stored status has said `Ready` for too long while the new `status` does not.
fn says_ready_falsely(
    ctx: &mut Context<'_>,
    target: &Target,
    kept: &mut state::State,
    certs: &[TargetCertificate<'_>],
    status: &Status,
) -> bool {
    let mut secrets = certs.iter().filter_map(|cert| cert.want.secret.as_ref());
    let is_false = target.status.state == Some(State::Ready)
        && status.state != Some(State::Ready)
        && !secrets.any(|secret| matches!(ctx.shared.secrets.lookup(ctx.cache, secret), SecretLookup::Unread));
    kept.unready_since = is_false.then(|| kept.unready_since.unwrap_or(ctx.now));
    kept.unready_since.is_some_and(|since| ctx.due_or_requeue(since + STALE_READY))
}

/// All of the status but its warnings and the served check's rows.
fn status(
    ctx: &Context<'_>,
    target: &Target,
    judged: &[JudgedCertificate<'_>],
    first: Option<&JudgedCertificate<'_>>,
    headline: &Headline,
) -> Status {
    let (reason, next_try) = (headline.problem.reason, headline.next_try);
    let is_ready = first.is_some() && judged.iter().all(|it| it.health.readiness.is_ok());
    let state = if is_ready { State::Ready } else { state_for(reason) };
    let mut names: Vec<_> =
        judged.iter().flat_map(|it| it.cert.key.names.iter().map(move |name| name_status(name, it, state))).collect();
    names.dedup_by(|a, b| a.name == b.name);
    shorten(&mut names);

    let certificate = first.and_then(|first| first.held).filter(|certificate| !certificate.self_signed);
    let record = first.and_then(|first| first.cert.record);
    let current = first.and_then(|first| Some((first.cert, first.cert.current_if(certificate)?)));
    let backoff = record.and_then(|record| record.backoff.as_deref()).filter(|_| reason.is_warning());
    // Name no issuer for a ready certificate that no record has. If the target is not ready, name the one being asked.
    let asked = judged.iter().find_map(|it| it.progress.as_ref()?.issuer.as_ref());
    let asked = asked.or(record.and_then(|record| Some(&record.choice.as_ref()?.issuer))).filter(|_| !is_ready);
    let records = || judged.iter().filter_map(|it| it.cert.record);
    // Until the record has the certificate, the old URL is the only evidence of its CA.
    let old_url = || certificate.and_then(|held| target.status.order_url_of(held)).map(str::to_owned);
    Status {
        state: Some(state),
        reason: Some(reason),
        message: headline.problem.to_string(),
        warnings: Vec::new(),
        install: Some(ctx.cache.config.install.clone()),
        issuer: current.map_or_else(
            || asked.map(|issuer| issuer.name.to_string()),
            |(cert, current)| notices::issued_by(ctx, cert, current),
        ),
        staging: current.is_some_and(|(cert, current)| notices::is_staging(ctx, cert, current)),
        serial: certificate.map(|certificate| certificate.serial.clone()),
        secret: linked_secret(target, judged),
        serials: serials(judged),
        renew_at: first
            .filter(|first| !first.cert.is_covered)
            .and_then(|first| first.health.renew_at)
            .map(Time::whole_seconds),
        next_attempt_at: next_try,
        names,
        served: Vec::new(),
        revoking: records().flat_map(|record| record.pending_revocations()).map(|it| it.serial.clone()).collect(),
        revoked: records().flat_map(|record| record.revoked.iter()).take(MOST_SERIALS).map(str::to_owned).collect(),
        replaced: records().flat_map(|it| &it.superseded).take(MOST_SERIALS).map(|it| it.serial.to_string()).collect(),
        replaceable_at: records()
            .filter_map(|it| Some(gates::next_after_revocation(it)).filter(|time| *time > it.last_attempt))
            .max()
            .map(Time::whole_seconds),
        certificate_meta: certificate.map(|certificate| CertificateMeta {
            not_before: certificate.not_before,
            not_after: certificate.not_after,
            domains: certificate.names.to_vec(),
        }),
        provisioning_status: ProvisioningStatus {
            started_at: record.map(|record| record.last_attempt.whole_seconds()),
            earliest_attempt_at: next_try,
            failures: backoff.map_or(0, |backoff| backoff.failures),
            order_uri: current.map_or_else(old_url, |(_, current)| current.order_url.as_deref().map(str::to_owned)),
            order_status: current.map(|_| "valid".to_owned()),
        },
    }
}

/// The Secret that a Route's `externalCertificate` names, if that link is our doing.
fn linked_secret(target: &Target, judged: &[JudgedCertificate<'_>]) -> Option<String> {
    judged
        .iter()
        .map(|it| it.cert)
        .filter(|cert| cert.want.delivery == Delivery::External)
        .filter(|cert| target.by_namespace || cert.current().is_some_and(Current::is_made_by_us))
        .find_map(|cert| Some(cert.want.secret.as_ref()?.name.to_string()))
}

fn serials(judged: &[JudgedCertificate<'_>]) -> Vec<String> {
    let held = judged.iter().filter(|_| judged.len() > 1).filter_map(|it| it.held).filter(|held| !held.self_signed);
    held.map(|held| held.serial.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Trims the list of names, keeping first those that have a problem. An object's annotations may total only 256 KiB.
fn shorten(names: &mut Vec<NameStatus>) {
    const MOST_BYTES: usize = 64 * 1024;
    const WITH_MESSAGE: usize = 10;
    let size = |name: &NameStatus| 64 + name.name.len() + name.message.len();
    if names.len() > MAX_NAMES_IN_STATUS || names.iter().map(size).sum::<usize>() > MOST_BYTES {
        names.sort_by_key(|name| (name.reason.is_none(), name.state == State::Ready));
        names.iter_mut().skip(WITH_MESSAGE).for_each(|name| name.message.clear());
        names.truncate(MAX_NAMES_IN_STATUS);
        let mut bytes = 0;
        names.retain(|name| {
            bytes += size(name);
            bytes <= MOST_BYTES
        });
    }
}

fn name_status(name: &str, judged: &JudgedCertificate<'_>, overall: State) -> NameStatus {
    let reports = judged.progress.as_ref().map(|progress| &progress.names);
    let (state, reason, message) = match reports.and_then(|reports| reports.get(name)) {
        Some(NameProgress::Blocked(problem)) => (state_for(problem.reason), Some(problem.reason), problem.to_string()),
        _ if judged.health.is_ready() => (State::Ready, None, String::new()),
        Some(NameProgress::Validated) => (State::Issuing, None, "The CA has validated it.".to_owned()),
        None if reports.is_some_and(|reports| reports.problems().next().is_some()) => {
            (State::Waiting, None, "Nothing is wrong with it so far; it waits for the other names.".to_owned())
        }
        None => (overall, None, String::new()),
    };
    NameStatus { name: name.to_owned(), state, reason, message }
}
