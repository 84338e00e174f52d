//! Removes exposers that no certificate wants, and those that openshift-acme left.

use crate::engine::runtime::{Context, Operation};
use crate::model::{ClusterEffect, Duration, ExposerManager, ObjectKey, seconds};

/// Lets a new leader's watch catch up with the last records that the old one wrote.
const CATCHING_UP: Duration = seconds(2);

pub fn reconcile(ctx: &mut Context<'_>, key: &ObjectKey) {
    ctx.operations.take_finished();
    let Some(exposer) = ctx.cache.exposer(key) else {
        return ctx.operations.clear_backoffs();
    };
    let unwanted = match exposer.manager {
        ExposerManager::Predecessor => true,
        ExposerManager::OtherInstall | ExposerManager::Other => false,
        ExposerManager::ThisInstall => {
            let unwanted = ctx.cache.records_are_readable() && ctx.shared.exposers.user_of(key).is_none();
            unwanted && ctx.due_or_requeue(ctx.shared.started + CATCHING_UP)
        }
    };
    if unwanted {
        ctx.start_on_cluster(
            Operation::Write,
            ClusterEffect::Delete { key: key.clone(), preconditions: exposer.preconditions.clone() },
        );
    }
}
