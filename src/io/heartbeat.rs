//! Shows whether the engine's loop still runs. The election and `/healthz` run on other threads, and would not notice.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::{Duration, seconds};

/// The loop beats at least this often, even when it has nothing to do.
pub const BEAT_EVERY: Duration = seconds(5);
/// The loop counts as hung after this long without a beat. One turn takes far less, even on a starved node.
const HUNG_AFTER: Duration = seconds(45);

/// The time of the last beat. Before the first one the loop counts as alive, so a responder with no engine is healthy.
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
