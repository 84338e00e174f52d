//! Noticing that etcd has been restored from a backup.
//!
//! After a restore, the API server keeps a watch open and silent, since the watch's version lies in its future.
//! We detect the restore by a resourceVersion that goes backwards: the Lease's, or a list's.

use std::sync::Arc;

use tokio::sync::Notify;

#[derive(Clone, Default)]
pub struct Restores(Arc<Notify>);

/// Follows one series of versions that only a restore can turn back.
pub struct VersionObserver {
    last: u64,
    restores: Restores,
}

impl Restores {
    pub fn observer(&self) -> VersionObserver {
        VersionObserver { last: 0, restores: self.clone() }
    }

    pub async fn next(&self) {
        self.0.notified().await;
    }
}

impl VersionObserver {
    pub fn observe(&mut self, version: u64) {
        let last = std::mem::replace(&mut self.last, version);
        if version < last {
            tracing::warn!(
                "resourceVersion has gone back from {last} to {version}, as after a restore; listing everything again"
            );
            self.restores.0.notify_one();
        }
    }
}
