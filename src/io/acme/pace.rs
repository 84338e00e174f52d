//! Spacing out requests for new nonces, which a CA limits for each client address.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::model::{Duration, millis};

/// Let's Encrypt hands out 20 new nonces a second, and answers 503 beyond that.
const NONCE_GAP: Duration = millis(60);

pub struct Pace {
    nonces: tokio::sync::Mutex<Interval>,
}

impl Pace {
    pub async fn wait_for_nonce(&self) {
        self.nonces.lock().await.tick().await;
    }
}

/// One [`Pace`] for each CA origin, since all issuers for a CA share its limits.
#[derive(Default)]
pub struct Paces(parking_lot::Mutex<HashMap<String, Weak<Pace>>>);

impl Paces {
    pub fn at(&self, origin: &str) -> Arc<Pace> {
        let mut paces = self.0.lock();
        paces.get(origin).and_then(Weak::upgrade).unwrap_or_else(|| {
            let mut nonces = interval(NONCE_GAP);
            nonces.set_missed_tick_behavior(MissedTickBehavior::Delay);
            let pace = Arc::new(Pace { nonces: nonces.into() });
            paces.retain(|_, pace| pace.strong_count() > 0);
            paces.insert(origin.to_owned(), Arc::downgrade(&pace));
            pace
        })
    }
}
