//! Removes exposers that no certificate wants and those that openshift-acme left, and empties surplus backups.

use super::cleanup::Cleanup;
use crate::engine::runtime::{Context, Operation};
use crate::model::{ClusterEffect, Duration, Exposer, ExposerManager, Object, ObjectKey, Record, TlsSecret, seconds};

/// Lets a new leader's watch catch up with the last records that the old one wrote.
const CATCHING_UP: Duration = seconds(2);

const LATEST_BACKUPS_KEPT: usize = 3;

pub fn reconcile(ctx: &mut Context<'_>, key: &ObjectKey, cleanup: &mut Cleanup) {
    ctx.operations.take_finished().iter().for_each(|finished| cleanup.absorb(ctx, finished));
    match ctx.cache.store.get(key) {
        Some(Object::Exposer(exposer)) => sweep_exposer(ctx, key, exposer, cleanup),
        Some(Object::TlsSecret(secret)) if secret.backup().is_some() => sweep_backup(ctx, key, secret),
        _ => {
            *cleanup = Cleanup::default();
            ctx.operations.clear_backoffs();
        }
    }
}

/// An object keeps its first backup and its latest three. We may not delete tenants' Secrets, so others are emptied.
fn sweep_backup(ctx: &mut Context<'_>, key: &ObjectKey, secret: &TlsSecret) {
    let of_same_object = ctx.cache.backups_beside(key, secret);
    let position = of_same_object.iter().position(|other| *other == key).unwrap_or_default();
    if (1..of_same_object.len().saturating_sub(LATEST_BACKUPS_KEPT)).contains(&position) {
        let (key, preconditions) = (key.clone(), secret.preconditions.clone());
        ctx.start_on_cluster(Operation::Write, ClusterEffect::EmptyBackup { key, preconditions });
    }
}

fn sweep_exposer(ctx: &mut Context<'_>, key: &ObjectKey, exposer: &Exposer, cleanup: &mut Cleanup) {
    let unwanted = match exposer.manager {
        ExposerManager::Predecessor => {
            ctx.requeue_at(ctx.cache.predecessor_leads_until(None, ctx.now).unwrap_or_default());
            !ctx.shared.predecessor.may_use(ctx.cache, key, exposer, ctx.now)
        }
        ExposerManager::OtherInstall | ExposerManager::Other => false,
        ExposerManager::ThisInstall => {
            let unwanted = ctx.cache.records_are_readable() && ctx.shared.exposers.user_of(key).is_none();
            if unwanted && awaits_its_certificate(ctx, key, exposer) {
                return ctx.requeue_after(CATCHING_UP);
            }
            unwanted && ctx.due_or_requeue(ctx.shared.started + CATCHING_UP)
        }
    };
    if unwanted {
        // Send the event to a target on this host, since users do not read an exposer's events.
        let cache = ctx.cache;
        let certificates = cache.index.with_name(&exposer.host).filter(|other| other.namespace == key.namespace);
        let owner =
            certificates.flat_map(|other| cache.index.targets_of(other)).find_map(|target| cache.target(target));
        let told = owner.map_or((key, &exposer.preconditions.uid), |owner| (&owner.key, &owner.preconditions.uid));
        cleanup.delete(ctx, key, &exposer.preconditions, exposer.terminating_since, told);
    }
}

/// Whether a recorded order names the exposer, and its certificate has not yet been reconciled to claim it.
fn awaits_its_certificate(ctx: &Context<'_>, key: &ObjectKey, exposer: &Exposer) -> bool {
    let waiting = ctx.cache.index.with_name(&exposer.host).filter(|it| ctx.shared.progress.get(it).is_none());
    let mut challenges = waiting.filter_map(|it| ctx.cache.record(it)).flat_map(Record::challenges);
    challenges.any(|challenge| challenge.http().is_some_and(|http| *http.exposer == *key.name))
}
