//! Which key to reconcile next, and when.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use crate::engine::key::ReconcileKey;
use crate::model::Time;

#[derive(Default)]
pub struct Queue {
    /// Reconciled first, so that a target never reports on a certificate that is about to change.
    certificates: VecDeque<Arc<ReconcileKey>>,
    others: VecDeque<Arc<ReconcileKey>>,
    /// By namespace, the keys that wait for room to begin their work.
    backlog: BTreeMap<Arc<str>, VecDeque<Arc<ReconcileKey>>>,
    /// The namespace whose key left the backlog last.
    last_turn: Arc<str>,
    /// All that are in one of the three.
    waiting: HashSet<Arc<ReconcileKey>>,
    timers: BTreeSet<(Time, Arc<ReconcileKey>)>,
    timer_of: HashMap<Arc<ReconcileKey>, Time>,
}

impl Queue {
    pub fn push(&mut self, key: ReconcileKey) {
        if self.waiting.contains(&key) {
            return;
        }
        let queue = if matches!(key, ReconcileKey::Certificate(_)) { &mut self.certificates } else { &mut self.others };
        let key = Arc::new(key);
        queue.push_back(key.clone());
        self.waiting.insert(key);
    }

    pub fn extend(&mut self, keys: impl IntoIterator<Item = ReconcileKey>) {
        keys.into_iter().for_each(|key| self.push(key));
    }

    /// The earliest of a key's timers wins.
    pub fn push_at(&mut self, key: &ReconcileKey, time: Time) {
        if self.timer_of.get(key).is_none_or(|set| time < *set) {
            self.cancel_timer(key);
            let key = Arc::new(key.clone());
            self.timers.insert((time, key.clone()));
            self.timer_of.insert(key, time);
        }
    }

    /// Also cancels its timer: each reconcile sets the one that it still needs.
    pub fn pop(&mut self, now: Time) -> Option<ReconcileKey> {
        while let Some((_, due)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.cancel_timer(&due);
            self.push(Arc::unwrap_or_clone(due));
        }
        let Some(key) = self.certificates.pop_front().or_else(|| self.others.pop_front()) else {
            // A start or a changed issuer queues everything once; do not keep room for that.
            self.certificates.shrink_to(64);
            self.others.shrink_to(64);
            if self.backlog.is_empty() {
                self.waiting.shrink_to(64);
            }
            return None;
        };
        self.waiting.remove(&key);
        self.cancel_timer(&key);
        Some(Arc::unwrap_or_clone(key))
    }

    /// For a key that was popped, but may not begin yet.
    pub fn hold_back(&mut self, key: ReconcileKey) {
        let key = Arc::new(key);
        self.backlog.entry(key.namespace()).or_default().push_back(key.clone());
        self.waiting.insert(key);
    }

    /// Namespaces take turns.
    pub fn pop_held_back(&mut self, has_room: impl Fn(&str) -> bool) -> Option<ReconcileKey> {
        let later = self.backlog.range::<str, _>((Bound::Excluded(&*self.last_turn), Bound::Unbounded));
        self.last_turn = later.chain(&self.backlog).map(|(namespace, _)| namespace).find(|it| has_room(it))?.clone();
        let keys = self.backlog.get_mut(&self.last_turn)?;
        let key = keys.pop_front()?;
        if keys.is_empty() {
            self.backlog.remove(&self.last_turn);
        }
        self.waiting.remove(&key);
        Some(Arc::unwrap_or_clone(key))
    }

    pub fn holds_back(&self, namespace: &str) -> bool {
        self.backlog.contains_key(namespace)
    }

    /// The backlog aside.
    pub fn is_empty(&self) -> bool {
        self.certificates.is_empty() && self.others.is_empty()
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
