//! How many DNS requests and self checks one namespace has begun. There is one for each name, and those before an order
//! are not held back by the limit on orders. Each holds memory even while it only waits for its turn to run.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use indexmap::IndexSet;

use crate::engine::key::ReconcileKey;
use crate::model::Effect;

/// Of each kind, so that a provider that hangs holds up no self check. It is several times what runs at once.
const MOST: usize = 128;

/// By namespace and kind.
#[derive(Default)]
pub struct NameRequests(BTreeMap<ArcStr, BTreeMap<&'static str, Usage>>);

#[derive(Default)]
struct Usage {
    in_flight: usize,
    /// Those that found no room, the first in front.
    waiting: IndexSet<ReconcileKey>,
    /// They are woken one at a time, since one may take all the room, and reconciling the others would be wasted.
    woken: Option<ReconcileKey>,
}

impl NameRequests {
    pub fn counts(effect: &Effect) -> bool {
        matches!(effect, Effect::Dns(_) | Effect::Probe(_))
    }

    /// A reconcile that `has_begun` one of the kind may go on with its other names. If there is no room, a later
    /// [`Self::wake_after`] returns the key.
    pub fn try_begin(&mut self, key: &ReconcileKey, kind: &'static str, has_begun: bool) -> bool {
        let usage = self.0.entry(key.namespace()).or_default().entry(kind).or_default();
        let has_room = has_begun || usage.in_flight < MOST;
        if has_room {
            usage.in_flight += 1;
        } else {
            usage.waiting.insert(key.clone());
        }
        has_room
    }

    pub fn end(&mut self, key: &ReconcileKey, kind: &'static str) {
        self.0.entry(key.namespace()).or_default().entry(kind).and_modify(|usage| usage.in_flight -= 1);
    }

    /// For when `key` has been reconciled. Returns the keys of its namespace whose turn it is.
    pub fn wake_after(&mut self, key: &ReconcileKey) -> Vec<ReconcileKey> {
        let (namespace, mut next) = (key.namespace(), Vec::new());
        let Some(kinds) = self.0.get_mut(&namespace) else { return next };
        kinds.retain(|_, usage| {
            usage.woken.take_if(|woken| woken == key);
            if usage.woken.is_none() && usage.in_flight < MOST {
                usage.woken = usage.waiting.shift_remove_index(0);
                next.extend(usage.woken.clone());
            }
            usage.in_flight > 0 || usage.woken.is_some()
        });
        if kinds.is_empty() {
            self.0.remove(&namespace);
        }
        next
    }
}
