//! Every decision, with no I/O and no clock.
//!
//! Feed it with [`Engine::handle`], then call [`Engine::poll`] and perform the tasks, and poll again
//! no later than [`Engine::next_wake`]. The cache is what the watches have shown. A crash may lose all else.

mod cache;
mod config;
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
use self::runtime::{Context, FairnessQuota, Finished, Hold, Operation, Operations, Queue};
pub use self::shared::Metric;
use self::shared::{Load, NameRequests, Shared};
pub use self::views::dry_run::{Intent, Lookups, PlannedAction};
pub use self::views::gauges::{Gauges, HostGauge, IssuerGauge};
use crate::model::{
    CaRequest, CertificateKey, Change, ClusterEffect, Effect, Failure, Input, Issuer, ObjectKey, Outcome, Reply, Role,
    Source, Task, Time, VerifyChain,
};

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

    pub fn handle(&mut self, input: Input, now: Time) {
        match input {
            Input::Listing(source) => self.cache.store.begin_list(source),
            Input::Changed(change) => self.watched(change, now),
            Input::Listed { source, version } => {
                for gone in self.cache.store.end_list(&source, version) {
                    self.apply(gone, now);
                }
                self.cache.end_postponing(&source);
                self.set_available(source, true, true);
            }
            Input::Unavailable { source, api_missing } => {
                // Targets are kept while their API is missing, or their orders would be dropped. A later list shows which are gone.
                if api_missing && source.role.target_kind().is_none() {
                    for gone in self.cache.store.all_gone(&source) {
                        self.apply(gone, now);
                    }
                }
                self.set_available(source, false, !api_missing);
            }
            Input::Postponing { role, namespace, is_behind } => self.cache.set_postponing(role, namespace, is_behind),
            Input::Leading(leading) => self.leading = leading,
            Input::ClockJumped => self.start_afresh(now),
            Input::Finished { task, outcome } => self.finish(task, outcome, now),
        }
        self.start_or_stop(now);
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
        for namespace in self.cache.index.namespaces_to_relink() {
            let affected = cache::relink(&mut self.cache, &namespace);
            self.enqueue(affected);
        }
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
                let affected = cache::relink(&mut self.cache, &namespace);
                self.quota.charge_relinking(namespace, self.cache.store.take_reads());
                self.enqueue(affected);
            }
        }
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
        self.held_up_until =
            self.cache.predecessor_leads_until(Some(&self.cache.config.install)).filter(|until| now < *until);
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

    fn watched(&mut self, change: Change, now: Time) {
        if self.cache.store.admit_watched(&change) {
            self.shared.predecessor.note_change(&self.cache, &change);
            let yielding = self.shared.installations.note_change(&self.cache, &change, now);
            self.enqueue(yielding.into_iter().map(ReconcileKey::Certificate));
            self.apply(change, now);
        } else if change.key.role == Role::Record {
            // An order waits for the watch to show our own write of its record: see `name_locks`.
            self.enqueue(self.cache.certificate_of(&change.key).map(ReconcileKey::Certificate));
        }
    }

    fn finish(&mut self, task: u64, mut outcome: Outcome, now: Time) {
        let Some(Running { key, operation, effect, since, load }) = self.running.remove(&task) else {
            return;
        };
        if let Some(load) = load {
            self.shared.in_flight.end(load, key.namespace());
        }
        if NameRequests::counts(&effect) {
            self.shared.name_requests.end(&key, (&operation).into());
        }
        self.cache.freshness.note_outcome(&effect, &outcome, since, now);
        self.shared.repeated_writes.note_outcome(&effect, &outcome, now);
        match (&effect, &outcome) {
            (
                _,
                Ok(Reply::Wrote(change) | Reply::Backend { service: change, .. }) | Err(Failure::Stale(Some(change))),
            ) => {
                let is_news = self.cache.store.admit_written(change, effect.preconditions())
                    || cache::ends_cut(&self.cache, change);
                if is_news {
                    self.apply(change.clone(), now);
                } else if outcome.is_err() && change.key.role == Role::TlsSecret {
                    // No watch shows this Secret, so what was read of it is out of date.
                    self.shared.secrets.forget(&change.key);
                    let users = self.cache.index.secret_users(&change.key).to_vec();
                    self.enqueue(users.into_iter().map(ReconcileKey::Target));
                }
            }
            // Renewal advice can fail while orders work.
            (Effect::Ca { request: CaRequest::ReadWindow { .. }, .. }, _) => {}
            (Effect::Ca { issuer, request }, _) => {
                let affected = self.shared.accounts.note_outcome(issuer, request, &key, &outcome, now);
                self.enqueue(affected);
            }
            _ => {}
        }
        // The watch may already have shown the new exposer deleted. Making it again at once would spin.
        if let (Effect::Cluster(ClusterEffect::CreateExposer { plan, .. }), Ok(_)) = (&effect, &outcome)
            && self.cache.store.get(&plan.key).is_none()
        {
            outcome = Err(Failure::Stale(None));
        }
        let finished = Finished { effect, outcome, took: now.since(since) };
        let name: &str = (&operation).into();
        if let Some(problem) = self.entries.entry(key.clone()).or_default().operations.finish(operation, finished, now)
        {
            tracing::warn!(operation = name, object = %key, reason = %problem.reason, "{problem}");
        }
        self.queue.push(key);
    }

    fn apply(&mut self, change: Change, now: Time) {
        self.shared.name_locks.note_change(&self.cache, &change, now);
        self.shared.secrets.forget(&change.key);
        let exposer_user = self.shared.exposers.user_of(&change.key).cloned();
        let affected = cache::apply(&mut self.cache, change);
        self.enqueue(affected.into_iter().chain(exposer_user.map(ReconcileKey::Certificate)));
    }

    fn set_available(&mut self, source: Source, readable: bool, api_exists: bool) {
        if self.unlisted.remove(&source) && self.unlisted.is_empty() {
            cache::give_records_precedence(&mut self.cache);
        }
        if self.cache.set_available(source, readable, api_exists) {
            self.enqueue(cache::all_keys(&self.cache));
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
