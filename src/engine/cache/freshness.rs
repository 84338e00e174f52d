//! How current a watch is. Once it has shown a write of ours, it has shown all that came before that write.

use std::collections::VecDeque;

use super::store::Store;
use crate::model::{Change, ClusterEffect, Duration, Effect, Failure, Kind, ObjectKey, Outcome, Reply, Time, seconds};

const KEPT: usize = 64;
const CURRENT: Duration = seconds(5);

#[derive(Default)]
pub struct WatchFreshness {
    /// Our latest writes of targets and exposers: when each was sent, and the version that it made.
    writes: VecDeque<(Time, Kind, u64)>,
    /// When the creation of an exposer last failed, so that it may or may not exist.
    last_unknown_create: Time,
}

impl WatchFreshness {
    pub fn note_outcome(&mut self, effect: &Effect, outcome: &Outcome, sent: Time, now: Time) {
        match (effect, outcome) {
            // A patch that changes nothing returns the old version, which proves nothing.
            (Effect::Cluster(ClusterEffect::PatchTarget { preconditions, .. }), Ok(Reply::Wrote(change)))
                if change.version > preconditions.version =>
            {
                self.note_write(change, sent)
            }
            (Effect::Cluster(ClusterEffect::CreateExposer { .. }), Ok(Reply::Wrote(change))) => {
                self.note_write(change, sent)
            }
            // A `Stale` failure returns the object that exists, so the outcome is not in doubt.
            (_, Err(Failure::Stale(_))) => {}
            (Effect::Cluster(ClusterEffect::CreateExposer { .. }), Err(_)) => self.last_unknown_create = now,
            _ => {}
        }
    }

    fn note_write(&mut self, change: &Change, sent: Time) {
        self.writes.truncate(KEPT - 1);
        self.writes.push_front((sent, change.key.kind, change.version));
    }

    /// Whether the watch for this key is as up to date as a list made a moment ago would be.
    pub fn is_current(&self, store: &Store, key: &ObjectKey, now: Time) -> bool {
        let since = self.last_unknown_create.max(now - CURRENT);
        let mut recent = self.writes.iter().filter(|(sent, kind, _)| since < *sent && *kind == key.kind);
        recent.any(|(.., version)| store.has_watched(key, *version))
    }
}
