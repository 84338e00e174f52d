//! What a certificate holds in the shared state: its place in the order limit, its name locks, exposers and backend.

use std::collections::BTreeSet;

use super::challenge::http01::{self, Exposure};
use super::phase::Phase;
use super::{Snapshot, State};
use crate::engine::key::ReconcileKey;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::rate_limits;
use crate::model::{CertificateKey, ExposerStyle, ObjectKey, Order, minutes};

/// Brings all of them in line with the order's phase.
pub fn hold(ctx: &mut Context<'_>, snapshot: &Snapshot<'_>, state: &mut State) {
    let (key, cache, phase) = (snapshot.key, ctx.cache, &state.phase);
    // An order may wait out a rate limit for days. Once the CA has had time to come, it keeps only its name locks.
    let limit = rate_limits::on_recorded_order(cache, key, ctx.now);
    let parked = limit.is_some_and(|limit| ctx.due_or_requeue(limit.backoff.at + minutes(1)));
    let order = cache.record(key).and_then(|record| record.order.as_deref()).filter(|_| !parked);
    let in_flight = order.is_some()
        || phase.placement().is_some()
        || matches!(phase, Phase::Failed(_))
        || [Operation::PlaceOrder, Operation::Deactivate].iter().any(|it| ctx.operations.is_in_flight(it));
    // One that only waits for a fix, or for nobody, must not keep a renewal from its turn.
    let needs_no_work = order.is_none_or(|order| order.challenges.iter().all(|challenge| challenge.accepted));
    if in_flight && (snapshot.targets.is_empty() || (state.report.is_blocked && needs_no_work)) {
        ctx.shared.order_limit.release(key);
    } else if in_flight {
        ctx.shared.order_limit.count_in_flight(key, ctx.now);
    } else if !state.report.wants_admission {
        ctx.shared.order_limit.release(key);
    }
    ctx.shared.name_locks.set_unrecorded(key, phase.placement().map(|placement| &*placement.account));

    let preflight = state.attempt.preparation.preflight.exposures().filter(|_| order.is_none());
    if preflight.is_none() {
        ctx.shared.exposers.end_preflight(key);
    }
    let (mut exposers, mut backend) = (BTreeSet::new(), None);
    if let Some((owner, kind)) = snapshot.exposer_owner() {
        let exposures = order.map(|order| open_challenges(order, phase)).or(preflight).unwrap_or_default();
        let key_of =
            |exposure: &Exposure<'_>| ObjectKey::new(kind.role(), key.namespace.clone(), &*exposure.challenge.exposer);
        exposers.extend(exposures.iter().map(key_of));
        backend = exposures.first().and_then(|first| {
            Some((
                http01::backend_for(&cache.config, snapshot, first.thumbprint)?,
                first.thumbprint.to_owned(),
                &owner.exposer_style,
            ))
        });
    }
    hold_exposers(ctx, key, &mut state.held.exposers, exposers);
    hold_backend(ctx, key, &mut state.held.backend, backend);
}

/// The HTTP-01 challenges that the CA may still come for. Until the order has been read, that is all of them.
fn open_challenges<'a>(order: &'a Order, phase: &Phase) -> Vec<Exposure<'a>> {
    let live = phase.live_for(&order.url);
    let open = order.challenges.iter().filter(|challenge| live.is_none_or(|live| live.is_open(challenge)));
    open.filter_map(|open| Some(Exposure { host: &open.name, challenge: open.http()?, thumbprint: &order.thumbprint }))
        .collect()
}

fn hold_exposers(
    ctx: &mut Context<'_>,
    key: &CertificateKey,
    held: &mut BTreeSet<ObjectKey>,
    wanted: BTreeSet<ObjectKey>,
) {
    for exposer in held.difference(&wanted) {
        ctx.shared.exposers.release(exposer, key);
        ctx.queue.push(ReconcileKey::Sweep(exposer.clone()));
    }
    wanted.iter().for_each(|exposer| ctx.shared.exposers.hold(exposer, key));
    *held = wanted;
}

/// `wanted` has the thumbprint of the account that the backend answers for.
fn hold_backend(
    ctx: &mut Context<'_>,
    key: &CertificateKey,
    held: &mut Option<ObjectKey>,
    wanted: Option<(ObjectKey, String, &ExposerStyle)>,
) {
    if let Some(old) = held.take_if(|old| wanted.as_ref().is_none_or(|(backend, ..)| backend != old))
        && ctx.shared.backends.remove_user(&old, key)
    {
        ctx.queue.push(ReconcileKey::Backend(old));
    }
    let Some((backend, thumbprint, style)) = wanted else { return };
    ctx.shared.backends.add_user(&backend, thumbprint, key, style.clone());
    if held.replace(backend.clone()).is_none() {
        ctx.queue.push(ReconcileKey::Backend(backend));
        // It may be ready already, for another certificate.
        ctx.requeue();
    }
}
