//! One target: its certificate, its TLS Secret, its status and its events.

mod backup;
mod cluster;
mod expiry;
mod headline;
mod keystore;
mod notices;
mod other_installation;
mod outcomes;
mod permission;
mod predecessor;
mod report;
mod secret;
mod served;
mod state;
mod status;
mod target_certificate;
mod tls;
mod warnings;
mod writes;

use std::ops::ControlFlow::{Break, Continue};

use self::other_installation::ServedBy;
use self::permission::Permission;
pub use self::state::State;
use self::target_certificate::{Deliverable, TargetCertificate};
use self::writes::patch;
use crate::engine::reconcile::events::OpenProblems;
use crate::engine::reconcile::pairs::Place;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::Coverage;
use crate::model::{
    self, Admission, CertificateKey, Delivery, KeyVisibility, ObjectKey, Reason, StatusChange, Target, TlsChange, Want,
};

pub fn reconcile(ctx: &mut Context<'_>, key: &ObjectKey, state: &mut State) {
    let finished = ctx.operations.take_finished();
    let target = ctx.cache.target(key);
    if state.uid.is_some() && state.uid.as_ref() != target.map(|target| &target.preconditions.uid) {
        *state = State::default();
        ctx.operations.clear_backoffs();
        ctx.shared.served.forget(key);
    }
    let Some(target) = target else {
        ctx.shared.rejections.set(key, Vec::new());
        ctx.shared.obstacles.set(key, Vec::new());
        ctx.shared.installations.forget(key);
        ctx.shared.served.forget(key);
        return ctx.shared.secrets.forget_unused(ctx.cache);
    };
    state.uid = None;
    finished.into_iter().for_each(|finished| outcomes::absorb(ctx, target, state, finished));
    state.writes.forget_old(ctx);
    let mut open_problems = if ctx.cache.manages(target) {
        match other_installation::served_by(ctx, target, &mut state.other_installation) {
            ServedBy::Us => serve(ctx, target, state),
            ServedBy::Unsettled => Vec::new(),
            ServedBy::Other(conflict) => vec![(conflict, None)],
        }
    } else {
        release(ctx, target)
    };
    // `serve` puts this warning into the status too, unless it has stopped early.
    if ctx.shared.installations.is_ours(ctx.cache, target)
        && open_problems.iter().all(|(it, _)| it.reason != Reason::Expiring)
    {
        open_problems.extend(expiry::warning(ctx, target, state).map(|warning| (warning, None)));
    }
    // Send an event for each failing operation that the status leaves out, such as the status write itself.
    let failures =
        ctx.operations.failures(ctx.now).filter(|failure| !open_problems.iter().any(|(told, _)| told.repeats(failure)));
    open_problems.extend(failures.map(|failure| (failure.clone(), None)).collect::<Vec<_>>());
    let (status, has_written) = (&target.status, state.writes.last.is_some());
    let is_in_status = |reason| !has_written && (status.reason == Some(reason) || status.has_warnings);
    state.events.send(ctx, (key, &target.preconditions.uid), is_in_status, open_problems);
    if *state != State::default() {
        state.uid = Some(target.preconditions.uid.clone());
    }
}

/// Removes our status from an object that does not ask for a certificate. The certificate that it serves stays.
fn release(ctx: &mut Context<'_>, target: &Target) -> OpenProblems {
    ctx.shared.served.forget(&target.key);
    ctx.shared.obstacles.set(&target.key, Vec::new());
    if target.status.install.as_ref() == Some(&ctx.cache.config.install) {
        patch(ctx, target, TlsChange::Keep, StatusChange::Remove);
    }
    target.warnings.iter().map(|warning| (warning.clone(), None)).collect()
}

fn serve(ctx: &mut Context<'_>, target: &Target, state: &mut State) -> OpenProblems {
    if matches!(target.admission, Admission::Admitted(_)) {
        state.unadmitted_since = None;
    }
    if secret::awaits_handover(ctx, target, state) {
        return Vec::new();
    }
    // Leave a status that says the default certificate covers the Route, until the router has been probed.
    let awaits_router = target.status.is_covered(&target.tls) && ctx.coverage(target) == Coverage::Unknown;
    if awaits_router || tls::was_rejected_before_restart(ctx, target, state) {
        let reason = target.status.reason.filter(|reason| reason.is_warning());
        ctx.shared
            .obstacles
            .set(&target.key, target.wants.iter().filter_map(|want| Some((want.names.clone(), reason?))).collect());
        return Vec::new();
    }
    let cache = ctx.cache;
    let certs: Vec<_> = cache.wants_of(target).map(|(want, key)| deliver(ctx, target, state, want, key)).collect();
    state.chains.forget_if_unused();
    let rejected = certs.iter().filter(|cert| cert.is_rejected).filter_map(|cert| cert.record?.current.as_ref());
    if ctx.shared.rejections.set(&target.key, rejected.map(|it| it.certificate.fingerprint.clone()).collect()) {
        ctx.enqueue_certificates_of(&target.key);
    }
    let not_served = served::check(ctx, target, &certs, &mut state.probed, state.writes.last_delivery().is_some());

    if let Some(tls) = tls_change(&certs) {
        let report = report::compose(ctx, target, state, &certs, not_served.as_deref(), true);
        let can_start =
            !ctx.operations.is_in_flight(&Operation::Write) && ctx.can_start_or_requeue(&Operation::Deliver);
        // A policy may refuse only the change of an annotation, so every second try leaves the status out.
        let is_alone = ctx.operations.failures_in_a_row(&Operation::Deliver) % 2 == 1
            && ctx.operations.wait_of(&Operation::Deliver).problem().is_some();
        let status = if is_alone { StatusChange::Keep } else { StatusChange::Set(report.status.into()) };
        let is_slowed = can_start && !patch(ctx, target, tls, status);
        if ctx.has_started(&Operation::Deliver) {
            state.writes.begin(&target.key, certs.iter().filter_map(|cert| cert.delivers.clone()));
        }
        // That write carries the status.
        // Write a separate one only if it keeps failing, or is delayed while the status says `Ready`.
        let says_ready = target.status.state == Some(model::State::Ready);
        if ctx.operations.wait_of(&Operation::Deliver).problem().is_none() && !(is_slowed && says_ready) {
            return report.open_problems;
        }
    }
    let report = report::compose(ctx, target, state, &certs, not_served.as_deref(), false);
    if !report.premature {
        status::write(ctx, target, &mut state.writes, report.status, report.adoption);
    }
    report.open_problems
}

/// Merges the changes for all of the target's certificates, so that one write makes them.
fn tls_change(certs: &[TargetCertificate<'_>]) -> Option<TlsChange> {
    let changes = certs.iter().map(|cert| cert.tls.clone()).filter(|change| *change != TlsChange::Keep);
    changes.reduce(|all, more| match (all, more) {
        (TlsChange::Switch(all), TlsChange::Switch(more)) => TlsChange::Switch([all, more].concat()),
        (first, _) => first,
    })
}

/// Writes the want's Secret if it has one, and works out what the target's own TLS fields need.
fn deliver<'a, 'c: 'a>(
    ctx: &mut Context<'c>,
    target: &Target,
    state: &mut State,
    want: &'a Want,
    key: &'a CertificateKey,
) -> TargetCertificate<'a> {
    let mut cert = TargetCertificate::new(ctx, target, want, key);
    if target.fault.is_none() {
        write_pair(ctx, target, state, &mut cert);
    }
    // The Routes that OpenShift makes from an Ingress show whether a router refuses the pair in its Secret.
    let is_refused =
        ctx.cache.routes_made_from(target).any(|it| it.admission.refused_for_tls() && want.names.cover_name(&it.host));
    cert.is_rejected |= is_refused
        && cert.current().is_some()
        && ctx.due_or_requeue(state.writes.last.unwrap_or_default() + writes::ADMISSION);
    if !ctx.operations.is_in_flight(&Operation::WriteSecret(want.secret.iter().map(|key| &*key.name).collect())) {
        let placeholder = secret::ensure_placeholder(ctx, target, want).break_value();
        cert.warning = cert.warning.take().or(placeholder.and_then(|wait| wait.problem().cloned()));
    }
    cert
}

fn write_pair(ctx: &mut Context<'_>, target: &Target, state: &mut State, cert: &mut TargetCertificate<'_>) {
    let (want, key) = (cert.want, cert.key);
    let mut deliverable = Deliverable::of(ctx, cert);
    if let Break(paused) = ctx.block_while(ctx.cache.schedules_for(target, key).pause(ctx.now)) {
        (deliverable, cert.pause) = (None, Some(paused));
    }
    if deliverable.is_none() && want.secret.is_none() {
        tls::use_default(ctx, target, cert);
    }
    let for_cluster = deliverable.as_ref().filter(|_| want.delivery.is_for_cluster());
    if let Some(fault) = for_cluster.and_then(|deliverable| cluster::staging_fault(ctx, cert, deliverable)) {
        // The Secret is still read, so that the status describes what it holds.
        (deliverable, cert.wait) = (None, Some(fault.into()));
    }
    let in_secret = match &want.secret {
        Some(secret) => secret::fill(ctx, target, state, cert, secret, deliverable.as_ref()),
        None => Continue(None),
    };
    let flow = match (want.delivery, in_secret, &deliverable) {
        (Delivery::Inline, in_secret, deliverable) => {
            cert.warning = in_secret.break_value().and_then(|wait| wait.problem().cloned()).or(cert.warning.take());
            deliverable.as_ref().map_or(Continue(()), |deliverable| tls::inline(ctx, target, state, deliverable, cert))
        }
        (Delivery::External, Continue(Some(secret)), deliverable) => {
            let deliverable = deliverable.as_ref().filter(|deliverable| deliverable.is(secret.certificate.as_deref()));
            tls::external(ctx, target, state, deliverable, (want, &secret), cert)
        }
        (Delivery::Cluster { linked: false }, Continue(Some(secret)), Some(deliverable))
            if deliverable.is(secret.certificate.as_deref()) =>
        {
            // The Secret may hold a pair that we did not write, so its chain is judged before the cluster gets it.
            let place = Place {
                certificate: None,
                loses_key: false,
                visibility: KeyVisibility::Secret,
                ..Place::inline(target)
            };
            permission::ask(ctx, target, state, cert, deliverable, (&place, None)).map_continue(|permission| {
                if matches!(permission, Permission::Granted(_)) {
                    cluster::switch(target, &state.writes, deliverable, cert);
                }
            })
        }
        (_, Break(wait), _) => Break(wait),
        (_, Continue(_), _) => Continue(()),
    };
    cert.wait = cert.wait.take().or(flow.break_value());
}
