//! Which key to reconcile next, and when.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use arcstr::ArcStr;

use crate::engine::key::ReconcileKey;
use crate::model::Time;

/// Why a key that is due is held back.
#[derive(Clone, Copy)]
pub enum Hold {
    /// Its namespace has used up its fairness quota.
    ForQuota,
    /// Too many requests are in flight for it to begin.
    ForRequests,
}

/// The keys that are held back for one reason. Within a namespace, the first in is the first out.
#[derive(Default)]
struct Backlog {
    by_namespace: BTreeMap<ArcStr, VecDeque<Arc<ReconcileKey>>>,
    /// The namespace whose key left last.
    last_turn: ArcStr,
}

#[derive(Default)]
pub struct Queue {
    /// Reconciled first, so that a target never reports on a certificate that is about to change.
    certificates: VecDeque<Arc<ReconcileKey>>,
    others: VecDeque<Arc<ReconcileKey>>,
    /// One for each [`Hold`].
    backlogs: [Backlog; 2],
    /// All that are in a queue or a backlog.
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
            if self.backlogs.iter().all(|backlog| backlog.by_namespace.is_empty()) {
                self.waiting.shrink_to(64);
            }
            return None;
        };
        self.waiting.remove(&key);
        self.cancel_timer(&key);
        Some(Arc::unwrap_or_clone(key))
    }

    /// For a key that was popped, but may not begin yet.
    pub fn hold_back(&mut self, hold: Hold, key: ReconcileKey) {
        let key = Arc::new(key);
        self.backlogs[hold as usize].by_namespace.entry(key.namespace()).or_default().push_back(key.clone());
        self.waiting.insert(key);
    }

    /// Namespaces take turns.
    pub fn pop_held_back(&mut self, hold: Hold, has_room: impl Fn(&str) -> bool) -> Option<ReconcileKey> {
        let Backlog { by_namespace, last_turn } = &mut self.backlogs[hold as usize];
        let later = by_namespace.range::<str, _>((Bound::Excluded(&**last_turn), Bound::Unbounded));
        *last_turn = later.chain(&*by_namespace).map(|(namespace, _)| namespace).find(|it| has_room(it))?.clone();
        let keys = by_namespace.get_mut(last_turn)?;
        let key = keys.pop_front()?;
        if keys.is_empty() {
            by_namespace.remove(last_turn);
        }
        self.waiting.remove(&key);
        Some(Arc::unwrap_or_clone(key))
    }

    /// Takes the key out of the backlog that it may be in.
    pub fn release(&mut self, key: &ReconcileKey) {
        let Some(held) = self.waiting.get(key).cloned() else { return };
        let namespace = key.namespace();
        for Backlog { by_namespace, .. } in &mut self.backlogs {
            let Some(keys) = by_namespace.get_mut(&namespace) else { continue };
            let Some(position) = keys.iter().rposition(|other| Arc::ptr_eq(other, &held)) else { continue };
            keys.remove(position);
            self.waiting.remove(key);
            if keys.is_empty() {
                by_namespace.remove(&namespace);
            }
        }
    }

    pub fn holds_back(&self, hold: Hold, namespace: &str) -> bool {
        self.backlogs[hold as usize].by_namespace.contains_key(namespace)
    }

    /// The backlogs aside.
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
