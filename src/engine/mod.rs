//! Every decision, with no I/O and no clock.
//!
//! Feed it with [`Engine::handle`], then call [`Engine::poll`] and perform the tasks, and poll again
//! no later than [`Engine::next_wake`]. `world` is what the watches have shown; all else is scratch
//! that a crash may lose.

mod accounts;
mod board;
mod budget;
mod claims;
mod config;
mod echoes;
mod effort;
mod index;
mod lanes;
mod overview;
mod plan;
mod queue;
mod race;
mod slots;
mod step;
mod store;
mod world;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use self::board::Board;
pub use self::board::Metric;
use self::budget::UnfruitfulOrders;
pub use self::config::Config;
use self::effort::Effort;
use self::lanes::{Finished, Lane, Lanes};
pub use self::overview::{Gauges, HostGauge, Intent, IssuerGauge, PlannedAction};
use self::plan::Scratch;
use self::queue::{Queue, Work};
use self::step::Step;
use self::world::World;
use crate::model::{
    CaRequest, CertificateKey, Change, ClusterEffect, Effect, Failure, Input, Outcome, Preconditions, Reply, Role,
    Source, Task, Time,
};

#[derive(Default)]
struct Desk {
    lanes: Lanes,
    scratch: Scratch,
}

struct Running {
    work: Work,
    lane: Lane,
    effect: Effect,
    since: Time,
}

pub struct Engine {
    world: World,
    board: Board,
    queue: Queue,
    /// Only work that has something to remember has a desk.
    desks: BTreeMap<Work, Box<Desk>>,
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
            world: World::new(config),
            board: Board::default(),
            queue: Queue::default(),
            desks: BTreeMap::new(),
            running: HashMap::new(),
            next_task: 0,
            unlisted: sources.into_iter().collect(),
            leading: false,
            held_up_until: None,
            clock: Time::default(),
            working: false,
        }
    }

    pub fn is_synced(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub fn handle(&mut self, input: Input, now: Time) {
        match input {
            Input::Listing { source, version } => self.world.store.begin_list(source, version),
            Input::Changed(change) => {
                // Even an echo of our own write is news: see `claims`.
                let is_record = change.key.role == Role::Record;
                let admitted = self.world.store.admit_watched(&change);
                if let (false, true, Some(key)) = (admitted, is_record, self.world.certificate_of(&change.key)) {
                    self.wake(vec![Work::Certificate(key)]);
                }
                if admitted {
                    self.give_way(race::lost_by(&self.world, &change), now);
                    self.apply(change, now);
                }
            }
            Input::Listed(source) => {
                for gone in self.world.store.end_list(&source) {
                    self.apply(gone, now);
                }
                self.set_available(source, true, true);
            }
            Input::Unavailable { source, api_missing } => {
                if api_missing {
                    for gone in self.world.store.all_gone(&source) {
                        self.apply(gone, now);
                    }
                }
                self.set_available(source, false, !api_missing);
            }
            Input::Leading(leading) => self.leading = leading,
            Input::ClockJumped => self.start_afresh(now),
            Input::Finished { task, outcome } => self.finish(task, outcome, now),
        }
        self.start_or_stop(now);
    }

    /// Whether openshift-acme's lock keeps it from working.
    pub fn is_held_up(&self) -> bool {
        self.held_up_until.is_some()
    }

    /// What has been finished since the last call, for the metrics.
    pub fn take_metrics(&mut self) -> Vec<Metric> {
        std::mem::take(&mut self.board.tallies)
    }

    fn start_or_stop(&mut self, now: Time) {
        self.held_up_until = self.world.predecessor_leads_until().filter(|until| now < *until);
        let working = self.leading && self.is_synced() && self.held_up_until.is_none();
        self.clock = now;
        if working != self.working {
            self.working = working;
            self.start_afresh(now);
        }
    }

    /// Drops every timer and pause, as in a restart.
    fn start_afresh(&mut self, now: Time) {
        (self.desks, self.running, self.queue, self.board) = Default::default();
        self.board.working_since = now;
        self.board.unfruitful = UnfruitfulOrders::on_record(&self.world);
        self.wake(self.world.all_work());
    }

    /// Plans what is due, and returns what to do. What is beyond a namespace's `Effort` is left for the next call.
    pub fn poll(&mut self, now: Time) -> Vec<Task> {
        self.start_or_stop(now);
        let (mut tasks, mut effort, mut put_off) = (Vec::new(), Effort::default(), Vec::new());
        loop {
            while let Some(work) = self.queue.pop(now) {
                if effort.allows(&self.world, &work) {
                    self.step(work, now, &mut tasks);
                } else {
                    put_off.push(work);
                }
            }
            let granted = self.board.slots.grant(self.world.config.max_orders, now);
            if granted.is_empty() {
                self.wake(put_off);
                return tasks;
            }
            self.wake(granted.into_iter().map(Work::Certificate).collect());
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        let at_once = (!self.queue.is_empty()).then_some(self.clock);
        [at_once, self.queue.next_timer(), self.board.slots.next_opening(), self.held_up_until]
            .into_iter()
            .flatten()
            .min()
    }

    fn step(&mut self, work: Work, now: Time, tasks: &mut Vec<Task>) {
        let mut desk = self.desks.remove(&work).unwrap_or_default();
        let mut step = Step {
            now,
            work: &work,
            world: &self.world,
            board: &mut self.board,
            queue: &mut self.queue,
            lanes: &mut desk.lanes,
            started: Vec::new(),
        };
        plan::run(&mut step, &mut desk.scratch);
        for (lane, effect) in step.started {
            self.next_task += 1;
            tasks.push(Task { id: self.next_task, namespace: work.namespace(), effect: effect.clone() });
            self.running.insert(self.next_task, Running { work: work.clone(), lane, effect, since: now });
        }
        desk.lanes.forget_old_setbacks(now);
        if !(desk.lanes.is_empty() && desk.scratch.is_empty()) {
            self.desks.insert(work, desk);
        }
    }

    fn finish(&mut self, task: u64, mut outcome: Outcome, now: Time) {
        let Some(Running { work, lane, effect, since }) = self.running.remove(&task) else {
            return;
        };
        self.board.echoes.note_outcome(&effect, &outcome, since, now);
        match (&effect, &outcome) {
            (
                _,
                Ok(Reply::Wrote(change) | Reply::Backend { service: change, .. }) | Err(Failure::Stale(Some(change))),
            ) => {
                let is_news = self.world.store.admit_written(change, preconditions_of(&effect));
                if is_news {
                    self.apply(change.clone(), now);
                }
            }
            // Renewal advice can fail while orders work.
            (Effect::Ca { request: CaRequest::ReadWindow { .. }, .. }, _) => {}
            (Effect::Ca { issuer, request }, _) => {
                let woken = self.board.accounts.note_outcome(issuer, request, &work, &outcome, now);
                self.wake(woken);
            }
            _ => {}
        }
        // A deleted exposer with a finalizer keeps its name a while. Asking again at once would spin.
        if let (Effect::Cluster(ClusterEffect::CreateExposer { plan, .. }), Ok(_)) = (&effect, &outcome)
            && self.world.store.get(&plan.key).is_none()
        {
            outcome = Err(Failure::Stale(None));
        }
        let finished = Finished { effect, outcome, took: now.since(since) };
        self.desks.entry(work.clone()).or_default().lanes.finish(lane, finished, now);
        self.queue.push(work);
    }

    fn apply(&mut self, change: Change, now: Time) {
        claims::note_drop(&self.world, &mut self.board, &change, now);
        if change.key.role == Role::TlsSecret {
            self.board.secrets.remove(&change.key);
        }
        let exposed_for = self.board.exposed_for(&change.key).cloned();
        let mut woken = self.world.apply(change);
        woken.extend(exposed_for.map(Work::Certificate));
        self.wake(woken);
    }

    fn give_way(&mut self, certificates: Vec<CertificateKey>, now: Time) {
        if certificates.is_empty() {
            return;
        }
        self.board.giving_way.retain(|_, until| now < *until);
        self.board.giving_way.extend(certificates.iter().map(|key| (key.clone(), now + race::GIVE_WAY)));
        self.wake(certificates.into_iter().map(Work::Certificate).collect());
    }

    fn set_available(&mut self, source: Source, readable: bool, api_exists: bool) {
        self.unlisted.remove(&source);
        let flag = match source.role {
            Role::Record => (&mut self.world.records_readable, readable),
            Role::ROUTE => (&mut self.world.has_route_api, api_exists),
            _ => return,
        };
        if std::mem::replace(flag.0, flag.1) != flag.1 {
            self.wake(self.world.all_work());
        }
    }

    fn wake(&mut self, works: Vec<Work>) {
        if self.working {
            works.into_iter().for_each(|work| self.queue.push(work));
        }
    }
}

fn preconditions_of(effect: &Effect) -> Option<&Preconditions> {
    use ClusterEffect::{Delete, PatchTarget, WriteIssuerStatus, WriteRecord, WriteSecret};
    match effect {
        Effect::Cluster(
            Delete { preconditions, .. } | PatchTarget { preconditions, .. } | WriteIssuerStatus { preconditions, .. },
        ) => Some(preconditions),
        Effect::Cluster(WriteRecord { preconditions, .. } | WriteSecret { preconditions, .. }) => {
            preconditions.as_ref()
        }
        _ => None,
    }
}
