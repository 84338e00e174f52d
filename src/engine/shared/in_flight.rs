//! How much work is in flight. A first start finds thousands of things to do, and each one that has begun holds memory.

use std::collections::HashMap;

use arcstr::ArcStr;

use crate::model::{Effect, KeyAlgorithm, Time, millis};

const MOST: usize = 96;
/// A namespace counts for no more than this toward [`MOST`], however much it has in flight.
const MOST_FOR_A_NAMESPACE: usize = 16;

/// The kinds of work that are limited here. Orders, and requests for single names, have limits of their own.
#[derive(Clone, Copy)]
pub enum Load {
    ApiRequests,
    ServedChecks,
}

#[derive(Default)]
struct Counts {
    by_namespace: HashMap<ArcStr, usize>,
    total: usize,
}

#[derive(Default)]
pub struct InFlight {
    counts: [Counts; 2],
    last_served_check_turn: Time,
}

impl Load {
    pub fn of(effect: &Effect) -> Option<Self> {
        match effect {
            // It mostly waits for its key. A queue of those would keep finished certificates from being delivered.
            _ if effect.key_to_make().is_some_and(KeyAlgorithm::is_rsa) => None,
            Effect::Cluster(_) | Effect::VerifyChain(_) => Some(Self::ApiRequests),
            Effect::ProbeServed(_) => Some(Self::ServedChecks),
            Effect::Ca { .. } | Effect::Dns(_) | Effect::Probe(_) | Effect::ProbeDefault(_) => None,
        }
    }
}

impl InFlight {
    pub fn begin(&mut self, load: Load, namespace: ArcStr) {
        let counts = &mut self.counts[load as usize];
        let own = counts.by_namespace.entry(namespace).or_default();
        counts.total += usize::from(*own < MOST_FOR_A_NAMESPACE);
        *own += 1;
    }

    pub fn end(&mut self, load: Load, namespace: ArcStr) {
        let counts = &mut self.counts[load as usize];
        let Some(before) = counts.by_namespace.remove(&namespace) else { return };
        counts.total -= usize::from(before <= MOST_FOR_A_NAMESPACE);
        counts.by_namespace.extend((before > 1).then_some((namespace, before - 1)));
    }

    pub fn has_room(&self, load: Load, namespace: &str) -> bool {
        let counts = &self.counts[load as usize];
        counts.total < MOST && counts.by_namespace.get(namespace).is_none_or(|own| *own < MOST_FOR_A_NAMESPACE)
    }

    /// When a served check that found no room should ask again. The times are spread, so that they do not all at once.
    pub fn next_served_check_turn(&mut self, now: Time) -> Time {
        self.last_served_check_turn = self.last_served_check_turn.max(now) + millis(20);
        self.last_served_check_turn
    }
}
