//! One certificate, from the first target that asks for it until its record is deleted.
//!
//! `advance` has its stages in order. A stage breaks if it has something to do, so a later stage runs only
//! when all before it are settled.

mod adopting;
mod caa;
mod challenge;
mod ending;
mod fallback;
mod hosts;
mod live_order;
mod membership;
mod namespace;
mod ordering;
mod outcomes;
mod phase;
mod placing;
mod preflight;
mod recording;
mod renewal_window;
mod rereads;
mod resources;
mod revocation;
mod routing;
mod snapshot;
mod state;
mod validating;

use std::ops::ControlFlow::{Break, Continue};

use crate::engine::shared::Coverage;

pub use self::adopting::Adoption;
use self::challenge::dns01;
pub use self::snapshot::Snapshot;
pub use self::state::State;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait, wait_for};
use crate::model::{CertificateKey, KeyChange, minutes, seconds};

/// `kept` is None while the certificate is at rest.
pub fn reconcile(ctx: &mut Context<'_>, key: &CertificateKey, kept: &mut Option<Box<State>>) {
    let _span = tracing::debug_span!("certificate", namespace = %key.namespace, names = %key.names).entered();
    let mut state = kept.take().unwrap_or_default();
    for finished in ctx.operations.take_finished() {
        outcomes::absorb(ctx, key, &mut state, finished);
    }
    let mut snapshot = Snapshot::take(ctx.cache, ctx.shared, key, ctx.now);
    snapshot.found_hosts = state.hosts.found();
    // The record is about to change, so nothing can be decided from it.
    if ctx.operations.is_in_flight(&Operation::Write) {
        resources::hold(ctx, &snapshot, &mut state);
        *kept = Some(state);
        return;
    }
    if snapshot.conflict_may_end_unseen {
        ctx.requeue_after(seconds(10));
    }
    state.begin_reconcile();
    let mut wait = advance(ctx, &mut snapshot, &mut state).break_value();
    match &mut wait {
        Some(wait) => fallback::consider(ctx, &mut snapshot, &mut state.failing, &mut state.namespace, wait),
        None => state.failing = Default::default(),
    }
    state.end_reconcile(wait.is_none());
    state.report.is_blocked = wait.as_ref().is_some_and(|wait| wait.problem().is_some());
    resources::hold(ctx, &snapshot, &mut state);

    let at_rest = wait.is_none() && state.held.exposers.is_empty() && snapshot.record.leftovers.is_empty();
    if ctx.shared.progress.set(key, wait, state.report.issuer.as_ref(), &state.report.names, ctx.now) {
        ctx.enqueue_targets_of(key);
    }
    *kept = (!at_rest).then_some(state);
}

fn advance(ctx: &mut Context<'_>, snapshot: &mut Snapshot<'_>, state: &mut State) -> Flow {
    if let Err(problem) = snapshot.check_usable() {
        // The watch may still show a record that a webhook has changed, and that our write has taken back.
        ctx.wait_until_idle(&Operation::Write)?;
        return Break(problem.into());
    }
    if is_covered_by_default(ctx, snapshot)? {
        return Continue(());
    }
    membership::enrol(ctx, snapshot, state)?;
    ending::store_failure(ctx, snapshot, state)?;
    revocation::store(ctx, snapshot, state.revoked.as_deref())?;
    adopting::adopt(ctx, snapshot, state.verified.as_ref())?;
    if dns01::clean_up_leftovers(ctx, &mut snapshot.record, &state.txt_removals) {
        return Break(snapshot.write_record(ctx, KeyChange::Keep));
    }
    // These two are only reported, since neither a DNS provider nor a revocation may hold up a certificate.
    let failing_cleanup = dns01::failing_cleanup(ctx, &snapshot.record);
    let revoking = revocation::request(ctx, snapshot);

    yield_to_other_installation(ctx, snapshot)?;
    if targets_may_be_hidden(ctx, snapshot, state) {
        return Continue(());
    }
    if snapshot.record.order.is_some() {
        return Break(ordering::drive(ctx, snapshot, state));
    }
    if snapshot.targets.is_empty() {
        ctx.shared.window_checks.cancel(snapshot.key);
        membership::retire(ctx, snapshot)?;
        return wait_for(revoking.or(failing_cleanup));
    }
    remember_issuer(ctx, snapshot)?;
    renewal_window::follow(ctx, snapshot, state.window.as_ref())?;
    placing::order_if_needed(ctx, snapshot, state)?;
    wait_for(revoking.or(failing_cleanup))
}

/// Whether no certificate is needed, since the routers' default one will do for every target.
fn is_covered_by_default(ctx: &mut Context<'_>, snapshot: &Snapshot<'_>) -> Flow<bool> {
    let record = &snapshot.record;
    if snapshot.orderable.is_empty()
        || record.current.is_some()
        || record.order.is_some()
        || !record.leftovers.is_empty()
    {
        return Continue(false);
    }
    let coverages: Vec<_> = snapshot.orderable.iter().map(|target| ctx.coverage(target)).collect();
    match (coverages.contains(&Coverage::None), coverages.contains(&Coverage::Unknown)) {
        (false, true) => Break(Wait::Queued),
        (is_uncovered, _) => Continue(!is_uncovered),
    }
}

/// An API that is missing at our start may only be restarting. Its objects' records and orders are left alone a while.
fn targets_may_be_hidden(ctx: &mut Context<'_>, snapshot: &Snapshot<'_>, state: &mut State) -> bool {
    state.has_had_targets |= !snapshot.targets.is_empty();
    !state.has_had_targets
        && !ctx.cache.shows_all_targets_in(&snapshot.key.namespace)
        && !ctx.due_or_requeue(ctx.shared.started + minutes(10))
}

/// See `shared::installations`. A status that names this installation has settled the matter.
fn yield_to_other_installation(ctx: &mut Context<'_>, snapshot: &Snapshot<'_>) -> Flow {
    let Some(until) = ctx.shared.installations.yielded_until(snapshot.key) else { return Continue(()) };
    let install = &ctx.cache.config.install;
    let settled = snapshot.targets.iter().all(|target| target.status.install.as_ref() == Some(install));
    let asked_the_ca = snapshot.record.challenges().iter().any(|challenge| challenge.accepted);
    if settled || asked_the_ca || ctx.due_or_requeue(until) { Continue(()) } else { Break(Wait::Queued) }
}

/// A stored choice that went stale would let a lower issuer take over when the chosen one is deleted.
fn remember_issuer(ctx: &mut Context<'_>, snapshot: &mut Snapshot<'_>) -> Flow {
    let Ok(request) = snapshot.request() else { return Continue(()) };
    let (is_named, record) = (snapshot.settings().issuer.is_some(), &mut snapshot.record);
    let Some(current) = record.current.as_mut().filter(|_| record.choice != request.choice) else {
        return Continue(());
    };
    let directory = request.issuer.directory();
    // A bought certificate is only told who is to renew it. One that was made elsewhere waits for its order.
    let is_unclaimed = !current.belongs_to_its_issuer() && !is_named && current.directory.as_deref() != directory;
    if current.directory.is_none() || is_unclaimed {
        (current.directory, current.profile) = (directory.map(Into::into), request.profile);
    } else if current.directory.as_deref() != directory {
        // That choice is stored with the order that it leads to.
        return Continue(());
    }
    record.choice = request.choice;
    Break(snapshot.write_record(ctx, KeyChange::Keep))
}
