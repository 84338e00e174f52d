//! How the outcome of each of a target's effects changes its state.

use super::State;
use super::keystore::CheckedKeystore;
use super::served::Probed;
use super::state::Grant;
use crate::engine::key::ReconcileKey;
use crate::engine::runtime::{Context, Finished};
use crate::model::{ClusterEffect, Effect, Failure, Kind, Outcome, Reply, Target, TlsChange, minutes};

/// Applies an effect's outcome to the state.
/// Effects are matched without a wildcard, so that a new one does not compile until it is handled.
pub fn absorb(ctx: &mut Context<'_>, target: &Target, state: &mut State, finished: Finished) {
    use ClusterEffect::*;
    let effect = match (finished.effect, &finished.outcome) {
        (Effect::Cluster(effect), _) => effect,
        (Effect::ProbeServed(probe), Ok(Reply::Served(handshakes))) => {
            let handshakes = handshakes.clone();
            state.probed =
                Some(Probed { revision: probe.revision, began: ctx.now - finished.took, handshakes, sibling: None });
            return;
        }
        (Effect::VerifyChain(asked), Ok(Reply::Verified(result))) => {
            return state.chains.store(asked, result.clone(), ctx.now);
        }
        (
            Effect::ProbeServed(_)
            | Effect::VerifyChain(_)
            | Effect::Ca { .. }
            | Effect::Dns(_)
            | Effect::Probe(_)
            | Effect::ProbeDefault(_),
            _,
        ) => return,
    };
    note_overwrite(ctx, target, state, &effect, &finished.outcome);

    match (effect, finished.outcome) {
        (ReadSecret(key), Ok(Reply::Secret(secret))) => {
            for user in ctx.cache.index.secret_users(&key) {
                ctx.queue.push(ReconcileKey::Target(user.clone()));
                ctx.enqueue_certificates_of(user);
            }
            ctx.shared.secrets.remember(key, secret, ctx.now);
        }
        (WriteSecret { key, .. } | PatchTarget { key, .. }, outcome) => {
            if matches!(outcome, Err(Failure::Stale(_))) {
                ctx.shared.secrets.forget(&key);
            }
            state.events.queue(state.writes.finish(&key, outcome.is_ok(), ctx.now));
        }
        (CheckKeystore { key, preconditions, .. }, Ok(Reply::Keystore(found))) => {
            state.keystores.insert(key, CheckedKeystore { version: preconditions.version, at: ctx.now, found });
        }
        (CreatePlaceholder { key, .. }, Err(Failure::Stale(_))) => ctx.shared.secrets.forget(&key),
        (UndoSecret { key, .. }, Ok(_)) => {
            state.rejected.iter_mut().for_each(|rejected| rejected.is_certain = true);
            ctx.shared.secrets.forget_overwritten(&key);
        }
        // Someone else has written the Secret since, so the router refused their certificate and not ours.
        (UndoSecret { .. }, Err(Failure::Stale(_))) => state.rejected = None,
        (GrantRouter { uid, .. }, Ok(_)) => {
            let is_recent = |grant: &&Grant| grant.secret == uid && ctx.now < grant.at + minutes(10);
            let repeats = state.granted.as_ref().filter(is_recent).map_or(0, |grant| grant.repeats + 1);
            state.granted = Some(Grant { secret: uid, at: ctx.now, repeats });
        }
        (BackUp { from, .. }, Ok(Reply::BackedUp(secret))) => state.backups.written(&from, &secret),
        (FindSibling { .. }, outcome) => {
            if let Some(probed) = &mut state.probed {
                probed.sibling = Some(if let Ok(Reply::Sibling(sibling)) = outcome { sibling } else { None });
            }
        }
        (ReadInstall(_), Ok(Reply::InstallAlive(alive))) => {
            if let Some(other) = &mut state.other_installation {
                other.note_lease(alive, ctx.now);
            }
        }
        (WriteEvent(event), outcome) if event.uid == target.preconditions.uid => {
            state.events.sent(&event.problem, &outcome, ctx.now);
        }
        // These outcomes need nothing more: the cache or the operation's back-off has taken them in.
        (
            ReadSecret(_)
            | ReadInstall(_)
            | Reread(_)
            | CreatePlaceholder { .. }
            | CheckKeystore { .. }
            | UndoSecret { .. }
            | BackUp { .. }
            | EmptyBackup { .. }
            | GrantRouter { .. }
            | WriteEvent(_)
            | Delete { .. },
            _,
        ) => {}
        // Other reconciles start these.
        (
            ReadNamespace(_)
            | FindHosts { .. }
            | FindHolder { .. }
            | WriteRecord { .. }
            | TryWrite { .. }
            | CreateExposer { .. }
            | EnsureBackend { .. }
            | WriteIssuerStatus { .. },
            _,
        ) => {}
    }
}

/// Reports a write that has replaced a pair of which there is a backup.
fn note_overwrite(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    effect: &ClusterEffect,
    outcome: &Outcome,
) {
    if let ClusterEffect::WriteSecret { key, from, .. } = effect {
        ctx.shared.secrets.note_own_write(key, &from.fingerprint);
    }
    let overwrites = matches!(
        effect,
        ClusterEffect::WriteSecret { .. }
            | ClusterEffect::PatchTarget { tls: TlsChange::Inline(_) | TlsChange::External(_), .. }
    );
    if overwrites
        && let Ok(Reply::Wrote(change)) = outcome
        && let Some((event, old)) = state.backups.replaced(target, &change.key)
    {
        state.events.queue([event]);
        if let Some(old) = old.filter(|_| change.key.kind == Kind::TlsSecret) {
            ctx.shared.secrets.note_overwritten(change, old.fingerprint.clone());
        }
    }
}
