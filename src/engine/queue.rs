//! Which work to plan next, and when.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use crate::model::{CertificateKey, ObjectKey, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Certificate(CertificateKey),
    Target(ObjectKey),
    Issuer(ObjectKey),
    Backend(ObjectKey),
    /// Removes one exposer, if no certificate wants it.
    Sweep(ObjectKey),
}

impl Work {
    pub fn namespace(&self) -> Arc<str> {
        match self {
            Self::Certificate(key) => key.namespace.clone(),
            Self::Target(key) | Self::Issuer(key) | Self::Backend(key) | Self::Sweep(key) => key.namespace.clone(),
        }
    }
}

#[derive(Default)]
pub struct Queue {
    /// Planned first, so that a target never reports on a certificate that is about to change.
    certificates: VecDeque<Arc<Work>>,
    others: VecDeque<Arc<Work>>,
    waiting: HashSet<Arc<Work>>,
    timers: BTreeSet<(Time, Arc<Work>)>,
    timer_of: HashMap<Arc<Work>, Time>,
}

impl Queue {
    pub fn push(&mut self, work: Work) {
        if self.waiting.contains(&work) {
            return;
        }
        let line = if matches!(work, Work::Certificate(_)) { &mut self.certificates } else { &mut self.others };
        let work = Arc::new(work);
        line.push_back(work.clone());
        self.waiting.insert(work);
    }

    /// The earliest of a work's timers wins.
    pub fn push_at(&mut self, work: &Work, time: Time) {
        if self.timer_of.get(work).is_none_or(|set| time < *set) {
            self.cancel_timer(work);
            let work = Arc::new(work.clone());
            self.timers.insert((time, work.clone()));
            self.timer_of.insert(work, time);
        }
    }

    /// Also cancels its timer: each step sets the one that it still needs.
    pub fn pop(&mut self, now: Time) -> Option<Work> {
        while let Some((_, due)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.cancel_timer(&due);
            self.push(Arc::unwrap_or_clone(due));
        }
        let Some(work) = self.certificates.pop_front().or_else(|| self.others.pop_front()) else {
            // A start or a changed issuer queues everything once; do not keep room for that.
            self.certificates.shrink_to(64);
            self.others.shrink_to(64);
            self.waiting.shrink_to(64);
            return None;
        };
        self.waiting.remove(&work);
        self.cancel_timer(&work);
        Some(Arc::unwrap_or_clone(work))
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|(time, _)| *time)
    }

    fn cancel_timer(&mut self, work: &Work) {
        if let Some((work, time)) = self.timer_of.remove_entry(work) {
            self.timers.remove(&(time, work));
        }
    }
}
