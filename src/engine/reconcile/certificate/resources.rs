//! What a certificate holds in the shared state: its place in the order limit, its name locks, exposers and backend.

use std::collections::BTreeSet;

use arcstr::ArcStr;
use strum::VariantArray;

use super::challenge::http01::{self, Exposure};
use super::state::phase::Phase;
use super::{State, WorkingCopy};
use crate::engine::key::ReconcileKey;
use crate::engine::reconcile::certificate::routing::ExposerPlace;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::{BackendUser, rate_limits};
use crate::model::{CertificateKey, ExposerKind, ObjectKey, Order, minutes};

/// Takes or releases each of the certificate's resources, as the order's phase requires.
pub fn hold(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, state: &mut State) {
    let (key, cache, phase) = (cert.key, ctx.cache, &state.phase);
    // A rate limit can hold an order for days.
    // After a minute, in which the CA may still validate, the order keeps only its name locks.
    let limit = rate_limits::on_recorded_order(cache, key, ctx.now);
    let parked = limit.is_some_and(|limit| ctx.due_or_requeue(limit.backoff.at + minutes(1)));
    let order = cache.record(key).and_then(|record| record.order.as_deref()).filter(|_| !parked);
    let in_flight = order.is_some()
        || phase.placement().is_some()
        || state.failure.is_some()
        || [Operation::PlaceOrder, Operation::Deactivate].iter().any(|it| ctx.operations.is_in_flight(it));
    // An order gives up its slot if it has no target, or is blocked with no challenge left to present.
    let needs_no_work = order.is_none_or(|order| order.challenges.iter().all(|challenge| challenge.accepted));
    if in_flight && (cert.targets.is_empty() || (state.report.is_blocked && needs_no_work)) {
        ctx.order_limit.release(key);
    } else if in_flight {
        ctx.order_limit.count_in_flight(key, ctx.now);
        if state.report.is_blocked && order.is_some() {
            ctx.order_limit.note_blocked(key);
        }
    } else if !state.report.wants_turn {
        ctx.order_limit.release(key);
    }
    ctx.shared.name_locks.set_unrecorded(key, phase.placement().map(|placement| &*placement.account));

    let preflight = state.attempt.preparation.preflight.exposures().filter(|_| order.is_none());
    if preflight.is_none() {
        ctx.shared.exposers.end_preflight(key);
    }
    let exposures = order.map(|order| open_challenges(order, phase)).or(preflight).unwrap_or_default();
    hold_exposers(ctx, key, &mut state.held.exposers, exposer_keys(cert, &exposures));

    hold_backend(ctx, cert, &mut state.held.backend, &exposures);
}

fn exposer_keys(cert: &WorkingCopy<'_>, exposures: &[Exposure<'_>]) -> BTreeSet<ObjectKey> {
    let mut keys = BTreeSet::new();
    for exposure in exposures {
        let key_of = |kind: ExposerKind, namespace: &ArcStr| {
            ObjectKey::new(kind.watched_as(), namespace.clone(), &*exposure.challenge.exposer)
        };
        if let Some(place) = cert.exposer_place(exposure.host) {
            keys.insert(key_of(place.kind, &place.routing.namespace));
        } else if cert.found_hosts.is_none() && !cert.orderable.is_empty() {
            // After a restart, an exposer's kind is known only once its host has been looked up.
            keys.extend(ExposerKind::VARIANTS.iter().map(|kind| key_of(*kind, &cert.key.namespace)));
        }
    }
    keys
}

/// The HTTP-01 challenges that the CA may still request. Until the order has been read, that is all of them.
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

fn hold_backend(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    held: &mut Option<ObjectKey>,
    exposures: &[Exposure<'_>],
) {
    let key = cert.key;
    let wanted = exposures.iter().find_map(|&Exposure { host, thumbprint, .. }| {
        let ExposerPlace { routing, owner, .. } = cert.exposer_place(host)?;
        let backend = http01::backend_for(&ctx.cache.config, &routing.namespace, thumbprint)?;
        Some((
            backend,
            thumbprint.to_owned(),
            BackendUser { created: owner.created, target: owner.key.clone(), style: routing.style },
        ))
    });
    if let Some(old) = held.take_if(|old| wanted.as_ref().is_none_or(|(backend, ..)| backend != old))
        && ctx.shared.backends.remove_user(&old, key)
    {
        ctx.queue.push(ReconcileKey::Backend(old));
    }
    let Some((backend, thumbprint, user)) = wanted else { return };
    if ctx.shared.backends.add_user(&backend, thumbprint, key, user) {
        ctx.queue.push(ReconcileKey::Backend(backend.clone()));
    }
    if held.replace(backend).is_none() {
        // Reconcile again, since the backend may already be ready for another certificate.
        ctx.requeue();
    }
}
