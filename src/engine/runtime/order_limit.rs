//! The concurrency limit on orders. Namespaces are served round-robin, and within one the nearest expiry goes first.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use crate::model::{CertificateKey, Duration, Time, seconds};

/// The most working orders in one namespace. See [`WORKING_TIME`].
const MOST_FOR_A_NAMESPACE: usize = 25;
/// An order stops counting as working after this long, or once it meets a problem, so that others may begin.
const WORKING_TIME: Duration = seconds(15);
/// The most orders in one namespace, working or not. Each has an exposer, which costs router reloads.
const MOST_OPEN_IN_A_NAMESPACE: usize = 100;
/// How many renewals may go past each of a namespace's limits.
const RESERVE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Urgency {
    pub deadline: Time,
    /// Renewals may use a reserve.
    pub renewal: bool,
}

#[derive(Default)]
struct NamespaceQueue {
    last_turn: u64,
    in_flight: usize,
    waiting: BTreeSet<(Urgency, CertificateKey)>,
}

#[derive(Default)]
pub struct OrderLimit {
    in_flight: BTreeMap<CertificateKey, Time>,
    waiting: BTreeMap<CertificateKey, Urgency>,
    queues: BTreeMap<ArcStr, NamespaceQueue>,
    turns: u64,
    next_opening: Option<Time>,
    changed: bool,
}

impl OrderLimit {
    /// Returns whether the certificate has been admitted. If not, it joins the queue.
    pub fn try_enter(&mut self, key: &CertificateKey, urgency: Urgency) -> bool {
        let in_flight = self.in_flight.contains_key(key);
        if !in_flight && !self.waiting.contains_key(key) {
            self.waiting.insert(key.clone(), urgency);
            self.queues.entry(key.namespace.clone()).or_default().waiting.insert((urgency, key.clone()));
            self.changed = true;
        }
        in_flight
    }

    /// Counts an order that is already under way, whatever the limits.
    pub fn count_in_flight(&mut self, key: &CertificateKey, now: Time) {
        if !self.in_flight.contains_key(key) {
            self.release(key);
            self.in_flight.insert(key.clone(), now);
            self.queues.entry(key.namespace.clone()).or_default().in_flight += 1;
        }
    }

    /// Stops counting an order as working, because it has met a problem such as a failing self check.
    pub fn note_blocked(&mut self, key: &CertificateKey) {
        if let Some(since) = self.in_flight.get_mut(key).filter(|since| **since != Time::default()) {
            (*since, self.changed) = (Time::default(), true);
        }
    }

    /// Removes the certificate from the orders in flight, or from the queue.
    pub fn release(&mut self, key: &CertificateKey) {
        let Some(queue) = self.queues.get_mut(&key.namespace) else { return };
        if let Some(urgency) = self.waiting.remove(key) {
            queue.waiting.remove(&(urgency, key.clone()));
        }
        if self.in_flight.remove(key).is_some() {
            queue.in_flight -= 1;
            self.changed = true;
        }
        if queue.in_flight == 0 && queue.waiting.is_empty() {
            self.queues.remove(&key.namespace);
        }
    }

    /// Admits as many as there is room for, and returns them.
    pub fn let_in(&mut self, most: usize, now: Time) -> Vec<CertificateKey> {
        let mut admitted = Vec::new();
        if !std::mem::take(&mut self.changed) && self.next_opening.is_none_or(|opening| now < opening) {
            return admitted;
        }
        let mut working = BTreeMap::<ArcStr, usize>::new();
        self.working(now).for_each(|(key, _)| *working.entry(key.namespace.clone()).or_default() += 1);
        while let Some(key) = self.next_in_turn(&working, most) {
            *working.entry(key.namespace.clone()).or_default() += 1;
            self.count_in_flight(&key, now);
            self.turns += 1;
            self.queues.entry(key.namespace.clone()).or_default().last_turn = self.turns;
            admitted.push(key);
        }
        self.next_opening = self.working(now).map(|(_, end)| end).min().filter(|_| !self.waiting.is_empty());
        admitted
    }

    pub fn has_orders_in(&self, namespace: &str) -> bool {
        self.queues.contains_key(namespace)
    }

    pub fn next_opening(&self) -> Option<Time> {
        self.next_opening
    }

    pub fn queued(&self) -> usize {
        self.waiting.len()
    }

    /// Each working order, and when it will stop counting as working.
    fn working(&self, now: Time) -> impl Iterator<Item = (&CertificateKey, Time)> {
        self.in_flight.iter().map(|(key, since)| (key, *since + WORKING_TIME)).filter(move |(_, end)| now < *end)
    }

    fn next_in_turn(&self, working: &BTreeMap<ArcStr, usize>, most: usize) -> Option<CertificateKey> {
        let all: usize = working.values().sum();
        let candidates = self.queues.iter().filter_map(|(namespace, queue)| {
            let own = working.get(namespace).copied().unwrap_or_default();
            let fits = |extra| own < MOST_FOR_A_NAMESPACE + extra && queue.in_flight < MOST_OPEN_IN_A_NAMESPACE + extra;
            let (room, reserve) = (all < most && fits(0), all < most + most.div_ceil(8) && fits(RESERVE));
            let mut eligible =
                queue.waiting.iter().take_while(|_| reserve).filter(|(urgency, _)| room || urgency.renewal);
            Some((queue.last_turn, eligible.next()?))
        });
        candidates.min().map(|(_, (_, key))| key.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Names;

    fn ask(limit: &mut OrderLimit, namespace: &str, name: &str, deadline: i64, renewal: bool) {
        let key = CertificateKey::new(namespace.into(), Names::new([name.to_owned()]));
        limit.try_enter(&key, Urgency { deadline: Time::from_unix_seconds(deadline), renewal });
    }

    fn admitted(limit: &mut OrderLimit, most: usize, second: i64) -> Vec<String> {
        limit.let_in(most, Time::from_unix_seconds(second)).iter().map(|key| key.names.to_string()).collect()
    }

    #[test]
    fn namespaces_take_turns_and_the_nearest_expiry_goes_first() {
        let mut limit = OrderLimit::default();
        for (name, deadline) in [("late", 30), ("soon", 10), ("next", 20)] {
            ask(&mut limit, "crowd", name, deadline, false);
        }
        ask(&mut limit, "lone", "other", 99, false);
        assert_eq!(admitted(&mut limit, 3, 0), ["soon", "other", "next"]);
        assert_eq!(admitted(&mut limit, 3, 14), [""; 0]);
        assert_eq!(admitted(&mut limit, 3, 15), ["late"]);
    }

    #[test]
    fn a_renewal_gets_the_reserve_when_all_else_is_full() {
        let mut limit = OrderLimit::default();
        (0..100).for_each(|number| ask(&mut limit, "shop", &format!("new{number}"), 1, false));
        assert_eq!(admitted(&mut limit, 64, 0).len(), MOST_FOR_A_NAMESPACE);
        ask(&mut limit, "shop", "renewal", 99, true);
        assert_eq!(admitted(&mut limit, 64, 1), ["renewal"]);
    }
}
