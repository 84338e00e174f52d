//! Whether the engine's loop still turns. The election and `/healthz` run on other threads, and would not notice.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::{Duration, seconds};

/// The loop beats at least this often, even when it has nothing to do.
pub const BEAT_EVERY: Duration = seconds(5);
/// Far more than one turn takes, even on a starved node.
const HUNG_AFTER: Duration = seconds(45);

/// It counts as alive until its first beat, so a responder with no engine is healthy.
#[derive(Clone, Default)]
pub struct Heartbeat(Arc<Mutex<Option<Instant>>>);

impl Heartbeat {
    pub fn beat(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub fn has_stopped(&self) -> bool {
        self.0.lock().is_some_and(|last| last.elapsed() > HUNG_AFTER)
    }
}
