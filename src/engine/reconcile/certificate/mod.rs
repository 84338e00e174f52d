//! One certificate, from the first target that asks for it until its record is deleted.
//!
//! `advance` has its stages in order. A stage breaks if it has something to do, so a later stage runs only
//! when all before it are settled.

mod audit;
mod challenge;
mod fallback;
mod lookups;
mod order;
mod outcomes;
mod resources;
mod routing;
mod state;
mod upkeep;
mod working_copy;

use std::ops::ControlFlow::{Break, Continue};

use self::challenge::dns01;
use self::order::{ending, placing};
pub use self::state::State;
pub use self::upkeep::adopting::Adoption;
use self::upkeep::{adopting, ari, membership, revocation};
pub use self::working_copy::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::Coverage;
use crate::engine::wait::{Flow, Wait, wait_for};
use crate::model::{CertificateKey, KeyChange, minutes, seconds};

/// Reconciles one certificate. `kept` is its state between reconciles, and None while it is at rest.
pub fn reconcile(ctx: &mut Context<'_>, key: &CertificateKey, kept: &mut Option<Box<State>>) {
    let _span = tracing::debug_span!("certificate", namespace = %key.namespace, names = %key.names).entered();
    let mut state = kept.take().unwrap_or_default();
    for finished in ctx.operations.take_finished() {
        outcomes::absorb(ctx, key, &mut state, finished);
    }
    let mut cert = WorkingCopy::take(ctx.cache, ctx.shared, key, ctx.now);
    cert.found_hosts = state.hosts.found();
    // The record is about to change, so nothing can be decided from it.
    if ctx.operations.is_in_flight(&Operation::Write) {
        resources::hold(ctx, &cert, &mut state);
        *kept = Some(state);
        return;
    }
    if cert.conflict_may_end_unseen {
        ctx.requeue_after(seconds(10));
    }
    state.begin_reconcile();
    let mut wait = advance(ctx, &mut cert, &mut state).break_value();
    match &mut wait {
        Some(wait) => fallback::consider(ctx, &mut cert, &mut state.failing, &mut state.namespace, wait),
        None => state.failing = Default::default(),
    }
    state.end_reconcile(wait.is_none());
    state.report.is_blocked = wait.as_ref().is_some_and(|wait| wait.problem().is_some());
    resources::hold(ctx, &cert, &mut state);

    let at_rest = wait.is_none()
        && state.still_served.is_idle()
        && state.held.exposers.is_empty()
        && cert.record.leftovers.is_empty();
    if ctx.shared.progress.set(key, wait, state.report.issuer.as_ref(), &state.report.names, ctx.now) {
        ctx.enqueue_targets_of(key);
    }
    *kept = (!at_rest).then_some(state);
}

fn advance(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, state: &mut State) -> Flow {
    if let Err(problem) = cert.check_usable() {
        // Wait for our own write first: the watch may still show a record that a webhook altered and we have deleted.
        ctx.wait_until_idle(&Operation::Write)?;
        return Break(problem.into());
    }
    if is_covered_by_default(ctx, cert)? {
        return Continue(());
    }
    membership::enrol(ctx, cert, state)?;
    ending::store_failure(ctx, cert, state)?;
    revocation::store(ctx, cert, state.revoked.as_ref(), &mut state.still_served)?;
    adopting::adopt(ctx, cert, state.verified.as_ref())?;
    if dns01::clean_up_leftovers(ctx, &mut cert.record, &state.txt_removals) {
        return Break(cert.write_record(ctx, KeyChange::Keep));
    }
    // A failing TXT removal or revocation is only reported, since neither may hold up a certificate.
    let failing_cleanup = dns01::failing_cleanup(ctx, &cert.record);
    let revoking = revocation::request(ctx, cert).or(state.still_served.obstacle(ctx, cert));

    yield_to_other_installation(ctx, cert)?;
    if targets_may_be_hidden(ctx, cert, state) {
        return Continue(());
    }
    if cert.record.order.is_some() {
        return Break(order::drive(ctx, cert, state));
    }
    if cert.targets.is_empty() {
        ctx.shared.ari_checks.cancel(cert.key);
        membership::retire(ctx, cert)?;
        return wait_for(revoking.or(failing_cleanup));
    }
    remember_issuer(ctx, cert)?;
    ari::follow(ctx, cert, state.window.as_ref())?;
    placing::order_if_needed(ctx, cert, state)?;
    wait_for(revoking.or(failing_cleanup))
}

/// Whether no certificate is needed, since the routers' default one will do for every target.
fn is_covered_by_default(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) -> Flow<bool> {
    let record = &cert.record;
    if cert.orderable.is_empty() || record.current.is_some() || record.order.is_some() || !record.leftovers.is_empty() {
        return Continue(false);
    }
    let coverages: Vec<_> = cert.orderable.iter().map(|target| ctx.coverage(target)).collect();
    match (coverages.contains(&Coverage::None), coverages.contains(&Coverage::Unknown)) {
        (false, true) => Break(Wait::Queued),
        (is_uncovered, _) => Continue(!is_uncovered),
    }
}

/// Whether the certificate may lack targets only because their API is unreadable.
/// That API may just be restarting, so the record and its order are left alone for ten minutes after our start.
fn targets_may_be_hidden(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, state: &mut State) -> bool {
    state.has_had_targets |= !cert.targets.is_empty();
    !state.has_had_targets
        && !ctx.cache.shows_all_targets_in(&cert.key.namespace)
        && !ctx.due_or_requeue(ctx.shared.started + minutes(10))
}

/// Waits if another installation made the first exposer (see `shared::installations`), unless every target's status
/// names this one or the CA has been asked to validate.
fn yield_to_other_installation(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) -> Flow {
    let Some(until) = ctx.shared.installations.yielded_until(cert.key) else { return Continue(()) };
    let install = &ctx.cache.config.install;
    let settled = cert.targets.iter().all(|target| target.status.install.as_ref() == Some(install));
    let asked_the_ca = cert.record.challenges().iter().any(|challenge| challenge.accepted);
    if settled || asked_the_ca || ctx.due_or_requeue(until) { Continue(()) } else { Break(Wait::Queued) }
}

/// Keeps the record's choice of issuer up to date.
/// A stale one would let a lower issuer take over when the chosen one is deleted.
fn remember_issuer(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>) -> Flow {
    let Ok(request) = cert.request() else { return Continue(()) };
    let (is_named, record) = (cert.settings().issuer.is_some(), &mut cert.record);
    let Some(current) = record.current.as_mut().filter(|_| record.choice != request.choice) else {
        return Continue(());
    };
    let directory = request.issuer.directory();
    // A bought certificate only gets the new issuer noted for its renewal. One that another issuer made needs an order.
    let is_unclaimed = !current.belongs_to_its_issuer() && !is_named && current.directory.as_deref() != directory;
    if current.directory.is_none() || is_unclaimed {
        (current.directory, current.profile) = (directory.map(Into::into), request.profile);
    } else if current.directory.as_deref() != directory {
        // The new choice is stored with the order that it causes.
        return Continue(());
    }
    record.choice = request.choice;
    Break(cert.write_record(ctx, KeyChange::Keep))
}
