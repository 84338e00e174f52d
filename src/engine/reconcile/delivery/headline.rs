//! The main line of a target's status: its reason and message.

use super::notices;
use super::state::State;
use super::target_certificate::TargetCertificate;
use super::writes::{self, ADMISSION, Delivered};
use crate::engine::policy::health::{self, Facts, Health, NotReady};
use crate::engine::reconcile::facts;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::Progress;
use crate::engine::wait::Wait;
use crate::model::{
    Admission, Certificate, Diagnostic, Duration, NotServed, Reason, Target, Time, TlsChange, seconds, wording,
};

/// How long an order runs before the status shows it. Most finish sooner, which saves a write and a router reload.
const ISSUING_SHOWN_AFTER: Duration = seconds(5);
const QUEUED_SHOWN_AFTER: Duration = seconds(30);
const LONGEST_SILENCE: Duration = seconds(35);

/// One of a target's certificates, with the health and progress that the status reports.
pub struct JudgedCertificate<'a> {
    pub cert: &'a TargetCertificate<'a>,
    pub held: Option<&'a Certificate>,
    pub health: Health,
    /// What keeps the next certificate from being ordered or written.
    pub wait: Option<Wait>,
    pub progress: Option<Progress>,
}

impl<'a> JudgedCertificate<'a> {
    pub fn new(
        ctx: &mut Context<'_>,
        target: &Target,
        kept: &mut State,
        cert: &'a TargetCertificate<'a>,
        after_delivery: bool,
    ) -> Self {
        let held = if after_delivery { &cert.held_after } else { &cert.held }.as_deref();
        held.inspect(|held| ctx.requeue_at(held.not_after));
        // Ignore the progress when delivering: the watch can show a new certificate before its
        // reconcile knows it is done.
        let progress =
            ctx.shared.progress.get(cert.key).filter(|_| !after_delivery || cert.tls == TlsChange::Undo).cloned();
        let facts = facts::gather(ctx.cache, ctx.shared, target, Some(cert.key), &cert.want.names, held);
        let lacks_one = health::judge(facts, ctx.now).readiness == Err(NotReady::NoGoodCertificate);
        let mut waits = own_waits(ctx, target, kept, cert, after_delivery);
        waits.extend(progress.as_ref().map(|progress| progress.wait.clone()));
        waits.extend(writes::conflict(ctx, target).filter(|_| lacks_one && !after_delivery).map(Wait::from));
        let wait = with_admission(ctx, target, kept, waits, after_delivery);
        let obstacle = wait.as_ref().and_then(Wait::problem).map(|problem| problem.reason);
        Self { cert, held, health: health::judge(Facts { obstacle, ..facts }, ctx.now), wait, progress }
    }
}

pub struct Headline {
    pub problem: Diagnostic,
    pub next_try: Option<Time>,
    /// Whether the headline describes a passing moment, and is not worth a write of its own.
    pub premature: bool,
    /// An adoption to report once this status is written.
    pub adoption: Option<Delivered>,
    /// A second problem, which lost the main line to `problem`.
    pub displaced: Option<Diagnostic>,
}

impl Headline {
    fn new(problem: Diagnostic) -> Self {
        Self { problem, next_try: None, premature: false, adoption: None, displaced: None }
    }
}

/// Chooses the main line of the status. `first` is the certificate that the status describes.
pub fn choose(
    ctx: &mut Context<'_>,
    target: &Target,
    kept: &mut State,
    judged: &[JudgedCertificate<'_>],
    first: Option<&JudgedCertificate<'_>>,
    not_served: Option<&NotServed>,
    after_delivery: bool,
) -> Headline {
    let wait = match judged {
        [] => with_admission(
            ctx,
            target,
            kept,
            Vec::from_iter(target.fault.as_deref().cloned().map(Wait::from)),
            after_delivery,
        ),
        _ => judged.iter().filter_map(|it| it.wait.clone()).reduce(Wait::or),
    };
    let (obstacle, next_try) = match &wait {
        Some(Wait::Blocked { problem, next_try }) => (Some(problem.clone()), next_try.map(Time::whole_seconds)),
        _ => (None, None),
    };
    let lacking = |why: NotReady| judged.iter().find(|it| it.health.readiness == Err(why));

    if let Some(revoked) = lacking(NotReady::Revoked).and_then(|it| it.held) {
        let problem = wording::revoked_and_not_replaced(&revoked.serial, obstacle.as_ref());
        return Headline { next_try, displaced: obstacle, ..Headline::new(problem) };
    }
    if let Some(not_served) = not_served.filter(|_| lacking(NotReady::NotServed).is_some()) {
        // After a start, a second problem that the status names is still being looked up.
        let premature = target.status.reason == Some(Reason::NotServed) && wait == Some(Wait::InProgress);
        return Headline { premature, displaced: obstacle, ..Headline::new(not_served.problem.clone()) };
    }
    if let Some(problem) = obstacle {
        return Headline { next_try, ..Headline::new(problem) };
    }
    if let Some(held) =
        first.filter(|first| first.cert.is_covered && first.health.is_ready()).and_then(|first| first.held)
    {
        let covered = notices::covered(held);
        let is_news = target.status.reason != Some(Reason::CoveredByDefault) && !after_delivery;
        return Headline { adoption: is_news.then(|| covered.clone()), ..Headline::new(covered.event) };
    }
    let is_settled = |it: &JudgedCertificate<'_>| it.health.readiness.is_ok() && it.cert.record.is_some();
    if let Some((first, held)) = first.and_then(|first| Some((first, first.held?)))
        && wait.is_none()
        && judged.iter().all(is_settled)
    {
        let delivering = judged.iter().find_map(|it| it.cert.delivers.as_ref()).filter(|_| after_delivery);
        let last = kept.writes.last_delivery().filter(|last| judged.len() > 1 || last.fingerprint == held.fingerprint);
        return all_is_well(ctx, target, first.cert, held, delivering.or(last));
    }
    if wait.is_none() && lacking(NotReady::Refused).is_some() {
        let problem =
            wording::notice(Reason::Issuing, "The certificate is written, and the router has yet to admit the Route");
        return Headline { premature: true, ..Headline::new(problem) };
    }
    ordering(ctx, wait == Some(Wait::Queued), judged.iter().filter_map(|it| it.progress.as_ref()))
}

/// The waits of the target itself, and of the delivery of one of its certificates.
fn own_waits(
    ctx: &mut Context<'_>,
    target: &Target,
    kept: &mut State,
    cert: &TargetCertificate<'_>,
    after_delivery: bool,
) -> Vec<Wait> {
    let mut waits: Vec<Wait> = target.fault.as_deref().cloned().into_iter().map(Wait::from).collect();
    if let Some(problem) = ctx.cache.unrouted(target, &cert.want.names) {
        // OpenShift needs a moment to make a Route, or to make one anew.
        let since = *kept.unrouted_since.get_or_insert(ctx.now);
        let is_reported = target.status.reason == Some(Reason::NotAdmitted) || ctx.due_or_requeue(since + ADMISSION);
        waits.extend(is_reported.then(|| problem.into()));
    }
    waits.extend(cert.pause.clone().or(cert.wait.clone()));
    if !after_delivery && cert.tls != TlsChange::Keep {
        waits.push(ctx.operations.wait_of(&Operation::Deliver));
    }
    waits
}

/// The first of `waits` that has a problem, or else what the routers say against the target.
fn with_admission(
    ctx: &mut Context<'_>,
    target: &Target,
    kept: &mut State,
    mut waits: Vec<Wait>,
    after_delivery: bool,
) -> Option<Wait> {
    let is_reported = match &target.admission {
        Admission::Admitted(_) => false,
        // A new certificate cures a refusal of the old one, once the router has seen it.
        Admission::Refused(refusal) if refusal.reason.is_about_certificate() => {
            let delivered_at = if kept.writes.is_delivering() { Some(ctx.now) } else { kept.writes.delivered_at };
            waits.is_empty() && !after_delivery && delivered_at.is_none_or(|time| ctx.due_or_requeue(time + ADMISSION))
        }
        Admission::Refused(_) => true,
        Admission::Pending => {
            let since = *kept.unadmitted_since.get_or_insert(ctx.now);
            target.status.reason == Some(Reason::NotAdmitted) || ctx.due_or_requeue(since + ADMISSION)
        }
    };
    waits.extend(is_reported.then(|| wording::not_admitted(&target.admission).into()));
    waits.into_iter().reduce(Wait::or)
}

/// The headline of a target with no problem. Its reason says whether the certificate was issued, restored or adopted.
fn all_is_well(
    ctx: &Context<'_>,
    target: &Target,
    cert: &TargetCertificate<'_>,
    certificate: &Certificate,
    delivered: Option<&Delivered>,
) -> Headline {
    let (hint, current) = (&target.status, cert.current_if(Some(certificate)));
    let known = hint.serial.as_deref() == Some(&certificate.serial) && hint.reason != Some(Reason::Issuing);
    let by_origin =
        if current.is_some_and(|current| current.account.is_some()) { Reason::Issued } else { Reason::Adopted };
    let as_before =
        hint.reason.filter(|reason| known && matches!(reason, Reason::Issued | Reason::Restored | Reason::Adopted));
    let reason = delivered.map(|delivered| delivered.event.reason).or(as_before).unwrap_or(by_origin);
    let adoption =
        current.filter(|_| reason == Reason::Adopted && delivered.is_none() && !known).map(|current| Delivered {
            fingerprint: certificate.fingerprint.clone(),
            event: notices::adopted(ctx, cert, current),
            warning: notices::untrusted(ctx, cert),
            was_admitted: false,
        });
    let staging = if current.is_some_and(|it| notices::is_staging(ctx, cert, it)) { wording::FROM_STAGING } else { "" };
    let problem = wording::notice(reason, format!("The certificate is valid until {}{staging}", certificate.not_after));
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
