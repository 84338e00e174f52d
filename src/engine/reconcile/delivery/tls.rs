//! Changes to a target's own TLS fields, and undoing one that the router refuses.

use std::ops::ControlFlow::{Break, Continue};

use super::permission::{self, Permission};
use super::state::{Grant, Rejected, State};
use super::target_certificate::{self, Deliverable, TargetCertificate};
use super::writes::{ADMISSION, MEMORY};
use crate::engine::reconcile::pairs::Place;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::Coverage;
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    Admission, ClusterEffect, Current, Delivery, Diagnostic, KeyVisibility, Reason, SecretLookup, SecretManager,
    Target, TlsChange, TlsSecret, Want, doubling, hours, minutes, seconds, wording,
};

pub fn inline(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    deliverable: &Deliverable<'_>,
    cert: &mut TargetCertificate<'_>,
) -> Flow {
    if deliverable.is(target.tls.certificate.as_deref()) {
        return undo_if_refused(ctx, target, state, deliverable.current, cert);
    }
    wait_after_rejection(ctx, state, cert, &deliverable.stored.fingerprint)?;
    if let Permission::Granted(warning) = ask_to_replace(ctx, target, state, deliverable, cert, KeyVisibility::Route)? {
        state.writes.added_tls = !target.tls.present;
        cert.tls = if target.tls.present { TlsChange::Inline } else { TlsChange::First }(deliverable.stored.clone());
        cert.delivers = Some(deliverable.delivery_to(target, &state.writes, warning));
        cert.held_after = Some(deliverable.current.certificate.clone());
    }
    Continue(())
}

/// Lets the routers' default certificate stand in for one of the Route's own, if it covers the Route.
pub fn use_default(ctx: &mut Context<'_>, target: &Target, cert: &mut TargetCertificate<'_>) {
    let Coverage::Covered { by, .. } = ctx.coverage(target) else { return };
    if target.tls.present {
        cert.held = Some(by.clone());
    } else if cert.pause.is_none() {
        (cert.tls, cert.delivers) = (TlsChange::Edge, Some(super::notices::covered(&by)));
    }
    (cert.held_after, cert.is_covered) = (Some(by), true);
}

/// Asks whether `spec.tls` may be changed to serve the deliverable, whose key then has this `visibility`. The pair that
/// it replaces is inline, or in a Secret that the Route names. That Secret is not written, so it needs no backup.
fn ask_to_replace(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    deliverable: &Deliverable<'_>,
    cert: &mut TargetCertificate<'_>,
    visibility: KeyVisibility,
) -> Flow<Permission> {
    let mut place = Place { visibility, ..Place::inline(target) };
    if let Some(name) = &target.tls.external {
        place.key = target.key.secret_beside(name);
        place.certificate = match ctx.shared.secrets.lookup(ctx.cache, &place.key) {
            SecretLookup::Unread => return Break(target_certificate::read_secret(ctx, &place.key)),
            known => known.found().and_then(|secret| secret.certificate.clone()),
        };
        // The Route asks to stop using this Secret, so the pair in it is never adopted.
        (place.is_given_up, place.loses_key) = (true, false);
    }
    // A pair that only moves between the Route and a Secret is not lost.
    if deliverable.is(place.certificate.as_deref()) {
        (place.certificate, place.loses_key) = (None, false);
    }
    permission::ask(ctx, target, state, cert, deliverable, (&place, Some(&target.preconditions)))
}

/// Points the Route's `externalCertificate` at its Secret. The Secret and the routers' right to read it come first,
/// since the API server checks both. `deliverable` is None unless the Secret holds it.
pub fn external(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    deliverable: Option<&Deliverable<'_>>,
    (want, secret): (&Want, &TlsSecret),
    cert: &mut TargetCertificate<'_>,
) -> Flow {
    let Some((key, certificate)) = want.secret.clone().zip(secret.certificate.as_ref()) else { return Continue(()) };
    let linked = target.tls.external.as_ref() == Some(&key.name);
    if deliverable.is_none() && !linked {
        return Continue(());
    }
    // The grant is deleted with the Secret that owns it, so a re-created Secret needs a new one.
    let is_new = state.writes.created_secret;
    let granted = state.granted.as_ref().filter(|grant| grant.secret == secret.preconditions.uid);
    // Without the grant, the API server refuses every patch of the Route, often before a router has noticed.
    let is_unreadable = target.admission.refused_for_external_certificate()
        || ctx.operations.wait_of(&Operation::Write).problem().is_some()
        || (linked
            && secret.manager == SecretManager::Us
            && ctx.cache.lacks_router_grant(&key, &secret.preconditions.uid));
    let next_grant = granted.map(|grant| grant.at + doubling(seconds(5), grant.repeats, minutes(5)));
    if (is_unreadable && next_grant.is_none_or(|time| ctx.due_or_requeue(time)))
        || ((!linked || is_new) && granted.is_none())
    {
        return Break(ctx.start_on_cluster(
            Operation::GrantRouter,
            ClusterEffect::GrantRouter { secret: key, uid: secret.preconditions.uid.clone() },
        ));
    }
    let has_had_time = |grant: &Grant| ctx.due_or_requeue(grant.at + seconds(2));
    if linked && target.admission.refused_for_external_certificate() && granted.is_some_and(has_had_time) {
        // A router looks again only when the Route changes. The status that reports this is such a change.
        return Break(Wait::Blocked { problem: wording::not_admitted(&target.admission), next_try: next_grant });
    }
    let Some(deliverable) = deliverable else { return Continue(()) };
    if linked {
        return undo_if_refused(ctx, target, state, deliverable.current, cert);
    }
    wait_after_rejection(ctx, state, cert, &certificate.fingerprint)?;
    if let Permission::Granted(warning) = ask_to_replace(ctx, target, state, deliverable, cert, KeyVisibility::Secret)?
    {
        (state.writes.added_tls, state.writes.linked) = (!target.tls.present, true);
        (cert.tls, cert.held_after) = (TlsChange::External(key.name), Some(certificate.clone()));
        cert.warning = warning.or(cert.warning.take());
    }
    Continue(())
}

/// Undoes our write if it made a router refuse the Route.
/// A router drops the whole Route for a certificate that it does not accept.
fn undo_if_refused(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    current: &Current,
    cert: &mut TargetCertificate<'_>,
) -> Flow {
    let (fingerprint, is_external) = (&current.certificate.fingerprint, cert.want.delivery == Delivery::External);
    let our_doing = match state.writes.delivery_of(fingerprint) {
        // After a minute, do not blame our write: someone else may have written the Secret, unseen by the watch.
        Some(_) if is_external && state.writes.delivered_at.is_none_or(|at| ctx.now > at + minutes(1)) => false,
        Some(delivered) => delivered.was_admitted,
        // What a Secret held before a restart is not known.
        None if is_external => false,
        // After a restart, the status tells whether the refusal is older than our write.
        None => {
            let was_refused = matches!(target.status.reason, Some(Reason::Issuing | Reason::NotAdmitted));
            let is_recent = current.account.is_some() && ctx.now < current.obtained + MEMORY;
            target.admission.refused_for_tls() && is_recent && !was_refused && !state.writes.is_delivering()
        }
    };
    let for_our_change = target.admission.refused_for_tls()
        || (state.writes.added_tls && !target.admission.refused_for_external_certificate());
    if !(our_doing && for_our_change && matches!(target.admission, Admission::Refused(_))) {
        let written =
            if state.writes.is_delivering() { ctx.now } else { state.writes.delivered_at.unwrap_or_default() };
        cert.is_rejected |= target.admission.refused_for_tls() && ctx.due_or_requeue(written + ADMISSION);
        return Continue(());
    }
    let secret = cert.want.secret.as_ref().filter(|_| is_external && !state.writes.linked);
    let secret = secret.and_then(|key| Some((key.clone(), ctx.shared.secrets.lookup(ctx.cache, key).found()?)));
    let earlier = state.rejected.take().filter(|earlier| earlier.fingerprint == *fingerprint);
    let rejected = earlier.clone().filter(|earlier| ctx.now < earlier.until).unwrap_or_else(|| {
        let times = earlier.map_or(0, |earlier| earlier.times + 1);
        let cause =
            format!("{} The Route has been given back what it had", wording::not_admitted(&target.admission).cause);
        Rejected {
            fingerprint: fingerprint.clone(),
            problem: Diagnostic::new(
                Reason::CertificateRejected,
                cause,
                "Fix what the router names; the certificate is kept and tried again",
            ),
            until: ctx.now + doubling(ctx.cache.config.backoff_initial, times, hours(6)).max(seconds(2)),
            times,
            is_certain: secret.is_none(),
        }
    });
    state.rejected = Some(rejected);
    match secret {
        // It was the Secret that changed. The Route keeps its reference.
        Some((key, secret)) => {
            let operation = Operation::WriteSecret(key.name.to_string());
            ctx.start_on_cluster(
                operation,
                ClusterEffect::UndoSecret { key, preconditions: secret.preconditions.clone() },
            );
        }
        None => (cert.tls, cert.held_after) = (TlsChange::Undo, None),
    }
    wait_after_rejection(ctx, state, cert, fingerprint)
}

pub fn wait_after_rejection(
    ctx: &mut Context<'_>,
    state: &mut State,
    cert: &mut TargetCertificate<'_>,
    fingerprint: &str,
) -> Flow {
    state.rejected.take_if(|rejected| rejected.fingerprint != fingerprint);
    cert.is_rejected |= state.rejected.as_ref().is_some_and(|rejected| rejected.is_certain);
    state
        .rejected
        .as_ref()
        .map_or(Continue(()), |rejected| ctx.block_until(rejected.until, || rejected.problem.clone()))
}

/// Whether the status shows a rejection from before our start whose back-off is still running.
/// Nothing else records it, and writing the certificate again at once would take the Route down.
pub fn was_rejected_before_restart(ctx: &mut Context<'_>, target: &Target, state: &State) -> bool {
    let (hint, since) = (&target.status, ctx.shared.started);
    let mut records = ctx.cache.index.wanted_by(&target.key).iter().filter_map(|key| ctx.cache.record(key));
    let same_certificate = records.any(|record| {
        record.backoff.is_none() && record.current.as_ref().is_some_and(|current| current.obtained < since)
    });
    hint.reason == Some(Reason::CertificateRejected)
        && state.rejected.is_none()
        && same_certificate
        && hint.next_attempt_at.is_some_and(|time| !ctx.due_or_requeue(time.min(since + hours(6))))
}
