//! Two installs that meet a new target together. Its status will say whose it is, but an order is often
//! done before one is written. Both see their exposers appear in the same order, so the later gives way.

use super::world::World;
use crate::model::{CertificateKey, Change, Duration, ExposerManager, Object, seconds};

/// Well past the time after which the other install writes a status.
pub const GIVE_WAY: Duration = seconds(15);

/// The certificates for which this change, not yet taken in, shows another install to be ahead.
pub fn lost_by(world: &World, change: &Change) -> Vec<CertificateKey> {
    let Some(Object::Exposer(theirs)) = &change.object else { return Vec::new() };
    if theirs.manager != ExposerManager::OtherInstall || world.exposer(&change.key).is_some() {
        return Vec::new();
    }
    let namespace = &change.key.namespace;
    let is_ahead = |key: &CertificateKey| {
        world.exposers(Some(namespace)).any(|(_, own)| {
            own.manager == ExposerManager::ThisInstall
                && key.names.contains(&own.host)
                && own.preconditions.version < change.version
        })
    };
    world.index.with_name(&theirs.host).filter(|key| key.namespace == *namespace && !is_ahead(key)).cloned().collect()
}
