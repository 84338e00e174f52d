//! How the outcome of each of a target's effects changes its state.

use super::State;
use crate::engine::key::ReconcileKey;
use crate::engine::runtime::{Context, Finished};
use crate::model::{ClusterEffect, Effect, Failure, Reply, Target};

pub fn absorb(ctx: &mut Context<'_>, target: &Target, state: &mut State, finished: Finished) {
    let Effect::Cluster(effect) = finished.effect else { return };
    if let (ClusterEffect::PatchTarget { status, .. }, Ok(_)) = (&effect, &finished.outcome) {
        state.writes.last_status = status.as_ref().map(|status| status.essence());
    }
    match (effect, finished.outcome) {
        (ClusterEffect::ReadSecret(key), Ok(Reply::Secret(secret))) => {
            for user in ctx.cache.index.secret_users(&key) {
                ctx.queue.push(ReconcileKey::Target(user.clone()));
                ctx.enqueue_certificates_of(user);
            }
            ctx.shared.secrets.remember(key, secret, ctx.now);
        }
        (ClusterEffect::WriteSecret { key, .. } | ClusterEffect::PatchTarget { key, .. }, outcome) => {
            if matches!(outcome, Err(Failure::Stale(_))) {
                ctx.shared.secrets.forget(&key);
            }
            state.events.queue(state.writes.finish(&key, outcome.is_ok(), ctx.now));
        }
        (ClusterEffect::GrantRouter { uid, .. }, Ok(_)) => state.granted = Some(uid),
        (ClusterEffect::ReadInstall(_), Ok(Reply::InstallAlive(alive))) => {
            if let Some(other) = &mut state.other_installation {
                other.note_lease(alive, ctx.now);
            }
        }
        (ClusterEffect::WriteEvent(event), outcome) if event.uid == target.preconditions.uid => {
            state.events.sent(&event.problem, &outcome, ctx.now);
        }
        _ => {}
    }
}
