//! Which key to reconcile next, and when. Namespaces take turns, one reconcile each.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use arcstr::ArcStr;

use crate::engine::key::ReconcileKey;
use crate::model::Time;

/// The keys of one namespace that are due.
#[derive(Default)]
struct Due {
    /// Reconciled first, so that a target never reports on a certificate that is about to change.
    certificates: VecDeque<Arc<ReconcileKey>>,
    others: VecDeque<Arc<ReconcileKey>>,
}

#[derive(Default)]
pub struct Queue {
    due: HashMap<ArcStr, Due>,
    turns: VecDeque<ArcStr>,
    /// Every key in `due`, so that none is queued twice.
    waiting: HashSet<Arc<ReconcileKey>>,
    timers: BTreeSet<(Time, Arc<ReconcileKey>)>,
    timer_of: HashMap<Arc<ReconcileKey>, Time>,
}

impl Queue {
    pub fn push(&mut self, key: ReconcileKey) {
        if self.waiting.contains(&key) {
            return;
        }
        let due = self.due.entry(key.namespace()).or_insert_with_key(|namespace| {
            self.turns.push_back(namespace.clone());
            Due::default()
        });
        let queue = if matches!(key, ReconcileKey::Certificate(_)) { &mut due.certificates } else { &mut due.others };
        let key = Arc::new(key);
        queue.push_back(key.clone());
        self.waiting.insert(key);
    }

    pub fn extend(&mut self, keys: impl IntoIterator<Item = ReconcileKey>) {
        keys.into_iter().for_each(|key| self.push(key));
    }

    /// Queues the key at `time`, unless it already has an earlier timer.
    pub fn push_at(&mut self, key: &ReconcileKey, time: Time) {
        if self.timer_of.get(key).is_none_or(|set| time < *set) {
            self.cancel_timer(key);
            let key = Arc::new(key.clone());
            self.timers.insert((time, key.clone()));
            self.timer_of.insert(key, time);
        }
    }

    /// Takes the next key that is due and cancels its timer. Each reconcile sets the timer that it still needs.
    pub fn pop(&mut self, now: Time) -> Option<ReconcileKey> {
        while let Some((_, due)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.cancel_timer(&due);
            self.push(Arc::unwrap_or_clone(due));
        }
        let Some(namespace) = self.turns.pop_front() else {
            // Free the memory left from a start or an issuer change, which queue every key at once.
            self.waiting.shrink_to(64);
            return None;
        };
        let due = self.due.get_mut(&namespace)?;
        let key = due.certificates.pop_front().or_else(|| due.others.pop_front())?;
        if due.certificates.is_empty() && due.others.is_empty() {
            self.due.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        self.waiting.remove(&key);
        self.cancel_timer(&key);
        Some(Arc::unwrap_or_clone(key))
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|(time, _)| *time)
    }

    fn cancel_timer(&mut self, key: &ReconcileKey) {
        if let Some((key, time)) = self.timer_of.remove_entry(key) {
            self.timers.remove(&(time, key));
        }
    }
}
