//! Removes exposers that no certificate wants, and those that openshift-acme left.

use crate::engine::lanes::Lane;
use crate::engine::step::Step;
use crate::model::{ClusterEffect, Duration, ExposerManager, ObjectKey, seconds};

/// Lets a new leader's watch catch up with the last records that the old one wrote.
const CATCHING_UP: Duration = seconds(2);

pub fn plan(step: &mut Step<'_>, key: &ObjectKey) {
    step.lanes.take_finished();
    let Some(exposer) = step.world.exposer(key) else {
        return step.lanes.clear_setbacks();
    };
    let unwanted = match exposer.manager {
        ExposerManager::Predecessor => true,
        ExposerManager::OtherInstall | ExposerManager::Other => false,
        ExposerManager::ThisInstall => {
            let unwanted = step.world.records_readable && step.board.exposed_for(key).is_none();
            unwanted && step.reached(step.board.working_since + CATCHING_UP)
        }
    };
    if unwanted {
        step.cluster(
            Lane::Write,
            ClusterEffect::Delete { key: key.clone(), preconditions: exposer.preconditions.clone() },
        );
    }
}
