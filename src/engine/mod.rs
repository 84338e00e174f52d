//! Every decision, with no I/O and no clock.
//!
//! Feed it with [`Engine::handle`], then call [`Engine::poll`] and perform the tasks, and poll again
//! no later than [`Engine::next_wake`]. The cache is what the watches have shown. A crash may lose all else.

mod cache;
mod config;
mod inputs;
mod key;
pub mod policy;
mod reconcile;
mod runtime;
mod shared;
mod views;
mod wait;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use arcstr::ArcStr;

use self::cache::{Cache, WatchFreshness};

pub use self::config::Config;
use self::key::ReconcileKey;
use self::runtime::{Context, FairnessQuota, Hold, Operation, Operations, Queue};
pub use self::shared::Metric;
use self::shared::{Load, Shared};
pub use self::views::dry_run::{Intent, Lookups, PlannedAction};
pub use self::views::gauges::{Gauges, HostGauge, IssuerGauge};
use crate::model::{CertificateKey, Effect, Issuer, ObjectKey, Source, Task, Time, VerifyChain};

/// What is kept for one key between its reconciles.
#[derive(Default)]
struct Entry {
    operations: Operations,
    state: reconcile::State,
}

struct Running {
    key: ReconcileKey,
    operation: Operation,
    effect: Effect,
    since: Time,
    load: Option<Load>,
}

pub struct Engine {
    cache: Cache,
    shared: Shared,
    queue: Queue,
    quota: FairnessQuota,
    /// A key that is at rest has no entry.
    entries: BTreeMap<ReconcileKey, Box<Entry>>,
    running: HashMap<u64, Running>,
    next_task: u64,
    unlisted: BTreeSet<Source>,
    leading: bool,
    held_up_until: Option<Time>,
    clock: Time,
    working: bool,
}

impl Engine {
    /// It does nothing until it leads and each of `sources` is listed or unavailable.
    pub fn new(config: Config, sources: impl IntoIterator<Item = Source>) -> Self {
        Self {
            cache: Cache::new(config),
            shared: Shared::default(),
            queue: Queue::default(),
            quota: FairnessQuota::default(),
            entries: BTreeMap::new(),
            running: HashMap::new(),
            next_task: 0,
            unlisted: sources.into_iter().collect(),
            leading: false,
            held_up_until: None,
            clock: Time::default(),
            working: false,
        }
    }

    /// Reconciles what is due, and returns what to do. What is beyond a namespace's quota is left for a later call.
    pub fn poll(&mut self, now: Time) -> Vec<Task> {
        self.start_or_stop(now);
        self.quota.refill(now);
        if self.working {
            self.relink_within_quota();
        }
        let mut tasks = Vec::new();
        loop {
            while let Some(key) = self.next_key(now) {
                self.cache.store.take_reads();
                self.reconcile(key.clone(), now, &mut tasks);
                self.quota.charge(&self.cache, &key, self.cache.store.take_reads());
            }
            let admitted = self.shared.order_limit.admit(self.cache.config.max_orders, now);
            if admitted.is_empty() {
                return tasks;
            }
            self.enqueue(admitted.into_iter().map(ReconcileKey::Certificate));
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        let at_once = (!self.queue.is_empty()).then_some(self.clock);
        let timers = [
            at_once,
            self.queue.next_timer(),
            self.quota.next_room(),
            self.shared.order_limit.next_opening(),
            self.held_up_until,
        ];
        timers.into_iter().flatten().min()
    }

    pub fn is_synced(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// Whether openshift-acme's lock keeps it from working.
    pub fn is_held_up(&self) -> bool {
        self.held_up_until.is_some()
    }

    /// What there is to count since the last call.
    pub fn take_metrics(&mut self) -> Vec<Metric> {
        std::mem::take(&mut self.shared.metrics)
    }

    /// Changes whenever [`Self::answers`] may have.
    pub fn answers_revision(&self) -> u64 {
        self.cache.index.orders_revision
    }

    /// The host, token and answer of every recorded HTTP-01 challenge. Followers know them too.
    pub fn answers(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        views::answers::all(&self.cache)
    }

    /// Only the leader reports on certificates and issuers, so that nothing is counted twice.
    pub fn gauges(&self, now: Time) -> Gauges {
        if self.working { views::gauges::read(&self.cache, &self.shared, now) } else { Gauges::default() }
    }

    /// Links the targets that share a Secret, which [`Self::poll`] does only while it works. [`Self::dry_run`] needs that.
    pub fn link_all(&mut self) {
        self.cache.index.namespaces_to_relink().iter().for_each(|namespace| self.relink(namespace));
    }

    /// The Secrets that [`Self::dry_run`] needs to have been shown.
    pub fn wanted_secrets(&self) -> Vec<ObjectKey> {
        views::dry_run::wanted_secrets(&self.cache).cloned().collect()
    }

    /// The chains that [`Self::dry_run`] needs to have been verified.
    pub fn wanted_chains(&self, now: Time) -> Vec<VerifyChain> {
        views::dry_run::wanted_chains(&self.cache, now)
    }

    /// The hosts that [`Self::dry_run`] needs to have been looked for, by certificate.
    pub fn wanted_hosts(&self, now: Time) -> Vec<(CertificateKey, Vec<String>)> {
        views::dry_run::wanted_hosts(&self.cache, now)
    }

    pub fn issuers(&self) -> impl Iterator<Item = &Issuer> {
        self.cache.issuers().map(|issuer| &**issuer)
    }

    /// The namespaces whose labels [`Self::dry_run`] needs.
    pub fn wanted_namespaces(&self) -> BTreeSet<ArcStr> {
        views::dry_run::wanted_namespaces(&self.cache)
    }

    /// What would be done first. A Secret that was not shown is taken as missing.
    pub fn dry_run(&self, lookups: &Lookups, now: Time) -> Vec<PlannedAction> {
        views::dry_run::plan(&self.cache, lookups, now)
    }

    /// A namespace that has no room for this has none for a reconcile either.
    fn relink_within_quota(&mut self) {
        for namespace in self.cache.index.namespaces_to_relink() {
            if self.quota.has_room(&namespace) {
                self.cache.store.take_reads();
                self.relink(&namespace);
                self.quota.charge_relinking(namespace, self.cache.store.take_reads());
            }
        }
    }

    fn relink(&mut self, namespace: &ArcStr) {
        let affected = cache::relink(&mut self.cache, namespace);
        self.enqueue(affected);
    }

    /// A key at rest waits while many requests are in flight, so that work which has begun ends first.
    fn next_key(&mut self, now: Time) -> Option<ReconcileKey> {
        while let Some(key) = self.next_key_within_quota(now) {
            let namespace = key.namespace();
            // An issuer or a backend may be what that work is waiting for.
            let may_wait = matches!(key, ReconcileKey::Certificate(_) | ReconcileKey::Target(_))
                && !self.entries.contains_key(&key)
                && !self.is_gone(&key);
            let may_begin = self.shared.in_flight.has_room(Load::ApiRequests, &namespace)
                && !self.queue.holds_back(Hold::ForRequests, &namespace);
            if !may_wait || may_begin {
                return Some(key);
            }
            self.queue.hold_back(Hold::ForRequests, key);
        }
        self.queue.pop_held_back(Hold::ForRequests, |namespace| {
            self.shared.in_flight.has_room(Load::ApiRequests, namespace) && self.quota.has_room(namespace)
        })
    }

    fn next_key_within_quota(&mut self, now: Time) -> Option<ReconcileKey> {
        while let Some(key) = self.queue.pop(now) {
            let namespace = key.namespace();
            let has_turn = self.quota.has_room(&namespace) && !self.queue.holds_back(Hold::ForQuota, &namespace);
            if has_turn || self.is_gone(&key) {
                return Some(key);
            }
            self.queue.hold_back(Hold::ForQuota, key);
        }
        self.queue.pop_held_back(Hold::ForQuota, |namespace| self.quota.has_room(namespace))
    }

    fn start_or_stop(&mut self, now: Time) {
        self.held_up_until = self.cache.predecessor_leads_until(Some(&self.cache.config.install), now);
        let working = self.leading && self.is_synced() && self.held_up_until.is_none();
        self.clock = now;
        if working != self.working {
            self.working = working;
            self.start_afresh(now);
        }
    }

    /// Drops every timer and back-off, as in a restart.
    fn start_afresh(&mut self, now: Time) {
        self.link_all();
        (self.entries, self.running, self.queue, self.quota) = Default::default();
        self.cache.freshness = WatchFreshness::default();
        self.shared = Shared::new(&self.cache, now);
        self.enqueue(cache::all_keys(&self.cache));
    }

    fn reconcile(&mut self, key: ReconcileKey, now: Time, tasks: &mut Vec<Task>) {
        let mut entry = self.entries.remove(&key).unwrap_or_default();
        let mut context = Context {
            now,
            key: &key,
            cache: &self.cache,
            shared: &mut self.shared,
            queue: &mut self.queue,
            operations: &mut entry.operations,
            started: Vec::new(),
        };
        reconcile::run(&mut context, &mut entry.state);
        for (operation, effect) in context.started {
            self.next_task += 1;
            tasks.push(Task { id: self.next_task, namespace: key.namespace(), effect: effect.clone() });
            // Retries do not count, or requests that keep timing out would hold up all new work.
            let load = Load::of(&effect).filter(|_| entry.operations.retry_at(&operation).is_none());
            if let Some(load) = load {
                self.shared.in_flight.begin(load, key.namespace());
            }
            self.running.insert(self.next_task, Running { key: key.clone(), operation, effect, since: now, load });
        }
        self.queue.extend(self.shared.name_requests.wake_after(&key));
        entry.operations.forget_old_backoffs(now);
        if !(entry.operations.is_empty() && entry.state.is_empty()) {
            self.entries.insert(key, entry);
        }
    }

    fn enqueue(&mut self, keys: impl IntoIterator<Item = ReconcileKey>) {
        if !self.working {
            return;
        }
        for key in keys {
            if self.is_gone(&key) {
                self.queue.release(&key);
            }
            self.queue.push(key);
        }
    }

    /// A certificate that is gone is never held back. It has next to nothing to do, and each edit of a host makes
    /// another, so a namespace past its quota could pile them up.
    fn is_gone(&self, key: &ReconcileKey) -> bool {
        matches!(key, ReconcileKey::Certificate(it) if !self.cache.index.knows(it)) && !self.entries.contains_key(key)
    }
}
