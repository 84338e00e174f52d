//! Every decision, with no I/O and no clock.
//!
//! Feed the engine with [`Engine::handle`], then call [`Engine::poll`] and perform the tasks, and poll again no later
//! than [`Engine::next_wake`]. The cache holds what the watches have shown. All other state may be lost in a crash.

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

use self::cache::Cache;
pub use self::config::Config;
use self::key::ReconcileKey;
use self::runtime::{Context, Operation, Operations, OrderLimit, Queue, Slot, Slots};
pub use self::shared::Metric;
use self::shared::Shared;
pub use self::views::dry_run::{Intent, Lookups, PlannedAction};
pub use self::views::gauges::{Gauges, HostGauge, IssuerGauge, ProblemGauge};
use crate::model::{CertificateKey, Effect, Issuer, ObjectKey, Source, Task, Time, VerifyChain};

/// A poll returns after so many reconciles, so that the caller can take in what has happened meanwhile.
const RECONCILES_IN_A_POLL: usize = 32;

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
}

pub struct Engine {
    cache: Cache,
    shared: Shared,
    queue: Queue,
    slots: Slots,
    order_limit: OrderLimit,
    /// Whether the last poll has left work undone.
    is_busy: bool,
    /// The state of each active key. A key that is at rest (no state, operation or back-off) has no entry.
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
    /// The new engine does nothing until it is the leader and each of `sources` is listed or unavailable.
    pub fn new(config: Config, sources: impl IntoIterator<Item = Source>) -> Self {
        Self {
            cache: Cache::new(config),
            shared: Shared::default(),
            queue: Queue::default(),
            slots: Slots::default(),
            order_limit: OrderLimit::default(),
            is_busy: false,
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

    /// Reconciles some of what is due, and returns what to do.
    pub fn poll(&mut self, now: Time) -> Vec<Task> {
        self.start_or_stop(now);
        if self.working {
            self.link_all();
        }
        let mut tasks = Vec::new();
        self.is_busy = (0..RECONCILES_IN_A_POLL)
            .all(|_| self.next_key(now).map(|key| self.reconcile(key, now, &mut tasks)).is_some());
        let admitted = self.order_limit.let_in(self.cache.config.max_orders, now);
        self.enqueue(admitted.into_iter().map(ReconcileKey::Certificate));
        tasks
    }

    pub fn next_wake(&self) -> Option<Time> {
        let at_once = (self.is_busy || !self.queue.is_empty()).then_some(self.clock);
        let timers = [at_once, self.queue.next_timer(), self.order_limit.next_opening(), self.held_up_until];
        timers.into_iter().flatten().min()
    }

    pub fn is_synced(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// Whether the engine stands still because openshift-acme holds its lock in the controller's namespace.
    pub fn is_held_up(&self) -> bool {
        self.held_up_until.is_some()
    }

    /// Returns the metric events that have happened since the last call.
    pub fn take_metrics(&mut self) -> Vec<Metric> {
        std::mem::take(&mut self.shared.metrics)
    }

    /// A counter that changes whenever [`Self::answers`] may have changed.
    pub fn answers_revision(&self) -> u64 {
        self.cache.index.orders_revision
    }

    /// The host, token and answer of every recorded HTTP-01 challenge. Followers know them too.
    pub fn answers(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        views::answers::all(&self.cache)
    }

    /// Only the leader reports on certificates and issuers, so that nothing is counted twice.
    pub fn gauges(&self, now: Time) -> Gauges {
        if self.working {
            Gauges { queue_depth: self.order_limit.queued(), ..views::gauges::read(&self.cache, &self.shared, now) }
        } else {
            Gauges::default()
        }
    }

    /// Links the targets that share a Secret to their certificate. [`Self::poll`] does this only on a working leader,
    /// so call it before [`Self::dry_run`].
    pub fn link_all(&mut self) {
        let affected = cache::relink(&mut self.cache);
        self.enqueue(affected);
    }

    /// The Secrets that the caller must read and pass to [`Self::handle`] before [`Self::dry_run`].
    pub fn wanted_secrets(&self) -> Vec<ObjectKey> {
        views::dry_run::wanted_secrets(&self.cache).cloned().collect()
    }

    /// The chains that the caller must verify for [`Self::dry_run`].
    pub fn wanted_chains(&self, now: Time) -> Vec<VerifyChain> {
        views::dry_run::wanted_chains(&self.cache, now)
    }

    /// By certificate, the hosts whose routing objects the caller must look up for [`Self::dry_run`].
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

    /// What the controller would do first. A Secret that the engine was not given counts as missing.
    pub fn dry_run(&self, lookups: &Lookups, now: Time) -> Vec<PlannedAction> {
        views::dry_run::plan(&self.cache, lookups, now)
    }

    /// The next key to reconcile. A certificate or target at rest is put off until an API slot is free, because a first
    /// start finds thousands of them, and each one that has begun holds memory.
    fn next_key(&mut self, now: Time) -> Option<ReconcileKey> {
        if let Some(key) = self.slots.next_with_room() {
            return Some(key);
        }
        loop {
            let key = self.queue.pop(now)?;
            let is_at_rest = matches!(key, ReconcileKey::Certificate(_) | ReconcileKey::Target(_))
                && !self.entries.contains_key(&key);
            if !is_at_rest || self.slots.has_room(Slot::API, &key.namespace()) {
                return Some(key);
            }
            self.slots.wait_for(Slot::API, &key, false);
        }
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
        (self.entries, self.running, self.queue, self.slots, self.order_limit) = Default::default();
        self.shared = Shared::new(&self.cache, now);
        self.enqueue(cache::all_keys(&self.cache));
    }

    fn reconcile(&mut self, key: ReconcileKey, now: Time, tasks: &mut Vec<Task>) {
        let kept = self.entries.remove(&key);
        let (has_begun, mut entry) = (kept.is_some(), kept.unwrap_or_default());
        let mut context = Context {
            now,
            key: &key,
            cache: &self.cache,
            shared: &mut self.shared,
            queue: &mut self.queue,
            slots: &mut self.slots,
            order_limit: &mut self.order_limit,
            operations: &mut entry.operations,
            has_begun,
            started: Vec::new(),
        };
        reconcile::run(&mut context, &mut entry.state);
        for (operation, effect) in context.started {
            self.next_task += 1;
            tasks.push(Task { id: self.next_task, namespace: key.namespace(), effect: effect.clone() });
            self.running.insert(self.next_task, Running { key: key.clone(), operation, effect, since: now });
        }
        entry.operations.forget_old_backoffs(now);
        if !(entry.operations.is_empty() && entry.state.is_empty()) {
            self.entries.insert(key, entry);
        }
    }

    fn enqueue(&mut self, keys: impl IntoIterator<Item = ReconcileKey>) {
        if self.working {
            self.queue.extend(keys);
        }
    }
}
