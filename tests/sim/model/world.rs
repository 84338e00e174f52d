//! The clock, the replicas, and the loop that runs what is due.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use fastrand::Rng;
use lab::promises::{Checker, Violation};
use route_acme::engine::{Config, Engine, Metric};
use route_acme::model::*;

use super::cas::{Cas, LIVE};
use super::cluster::Cluster;
use super::issuer::NewIssuer;
use super::network::Network;
use super::objects::{SecretObject, TargetTls};
use super::requests::{FaultRates, Request, ScriptedFaults};
use super::trust::TrustChecks;
use super::watches::{WATCHED, Watch};

pub const INSTALL: &str = "acme";
/// More than this at one instant is a loop that would pin a core.
const MOST_AT_ONE_INSTANT: u32 = 100_000;

/// One run of a replica, from a start to a crash.
#[derive(Clone, Copy, PartialEq)]
pub struct Process {
    pub replica: usize,
    starts: u32,
}

pub enum Scheduled {
    Request(Request),
    Reply { process: Process, task: u64, outcome: Outcome },
    WatchEvent { replica: usize, watch: u32, change: Change },
    Validation { ca: String, authorization: usize },
    Admission { exposer: ObjectKey, uid: ArcStr },
}

pub struct Replica {
    pub engine: Engine,
    /// A change takes effect at the next restart.
    pub config: Config,
    pub leading: bool,
    /// How far its clock is ahead.
    pub skew: Duration,
    /// Its writes to the cluster, events aside.
    pub writes: usize,
    /// By a Route's UID, what this process's last write to its `spec.tls` replaced.
    pub(super) earlier_tls: BTreeMap<ArcStr, TargetTls>,
    /// The same for Secrets.
    pub(super) earlier_secrets: BTreeMap<ObjectKey, SecretObject>,
    pub(super) watches: BTreeMap<Kind, Watch>,
    starts: u32,
}

#[derive(Default)]
pub struct World {
    pub now: Time,
    pub rng: Rng,
    pub cluster: Cluster,
    pub cas: Cas,
    pub network: Network,
    pub replicas: Vec<Replica>,
    pub faults: FaultRates,
    pub scripted: ScriptedFaults,
    pub events: Vec<Event>,
    pub metrics: Vec<Metric>,
    /// Whether or not they succeeded, events included.
    pub attempted_writes: usize,
    /// How often all issuers' account Secrets have been deleted.
    pub lost_account_keys: u32,
    pub(super) trust: TrustChecks,
    /// How often a certificate was written into a Route.
    pub inline_writes: usize,
    /// None for runs so long that checking every fact would take too long.
    pub checker: Option<Checker>,
    pub violation: Option<String>,
    pub trace: Option<Vec<String>>,
    /// By serial number, the UID of the namespace that a certificate was first delivered to.
    pub(super) key_holders: BTreeMap<String, ArcStr>,
    /// By order, the records that have held it, and the process that first wrote it into each.
    pub(super) recorders: BTreeMap<String, BTreeMap<ObjectKey, Process>>,
    queue: BTreeMap<(Time, u64), Scheduled>,
    scheduled_so_far: u64,
}

fn new_engine(config: &Config) -> Engine {
    Engine::new(config.clone(), WATCHED.map(|kind| Source { kind, namespace: None }))
}

impl World {
    /// One install, whose first replica leads, and the shared issuer `live`.
    pub fn new(seed: u64, replicas: usize) -> Self {
        let (now, rng) = (Time::from_unix_seconds(1_800_000_000), Rng::with_seed(seed));
        let mut world = Self { now, rng, checker: Some(Checker::default()), ..Self::default() };
        world.add_install(INSTALL, replicas);
        world.apply_issuer(&NewIssuer::named(LIVE));
        world
    }

    /// It serves every namespace, and its first replica leads.
    pub fn add_install(&mut self, namespace: &str, replicas: usize) {
        let own_pod = Some(Replicas { addresses: vec![[192, 0, 2, 1].into()], port: 8080 });
        let config = Config { own_pod, ..Config::new(namespace) };
        for number in 0..replicas {
            self.send_changes();
            self.replicas.push(Replica {
                engine: new_engine(&config),
                config: config.clone(),
                leading: number == 0,
                skew: Duration::ZERO,
                writes: 0,
                earlier_tls: BTreeMap::new(),
                earlier_secrets: BTreeMap::new(),
                watches: BTreeMap::new(),
                starts: 0,
            });
            self.restart(self.replicas.len() - 1);
        }
    }

    /// Changes every replica's flags, and restarts it.
    pub fn configure(&mut self, change: impl Fn(&mut Config)) {
        for index in 0..self.replicas.len() {
            change(&mut self.replicas[index].config);
            self.restart(index);
        }
    }

    /// All that it knew is lost, but requests that it has sent still arrive.
    pub fn restart(&mut self, index: usize) {
        self.note(|| format!("replica {index} restarts"));
        let replica = &mut self.replicas[index];
        (replica.engine, replica.starts) = (new_engine(&replica.config), replica.starts + 1);
        replica.earlier_tls.clear();
        replica.earlier_secrets.clear();
        WATCHED.into_iter().for_each(|kind| self.relist(index, kind));
        self.tell(index, Input::Leading(self.replicas[index].leading));
    }

    pub fn set_leading(&mut self, index: usize, leading: bool) {
        self.note(|| format!("replica {index} leading: {leading}"));
        self.replicas[index].leading = leading;
        self.tell(index, Input::Leading(leading));
    }

    pub fn tell(&mut self, index: usize, input: Input) {
        let replica = &mut self.replicas[index];
        replica.engine.handle(input, self.now + replica.skew);
    }

    pub(super) fn is_running(&self, process: Process) -> bool {
        self.replicas[process.replica].starts == process.starts
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let (Some(trace), None) = (&mut self.trace, &self.violation) {
            trace.push(format!("{} {}", self.now, text::printable(&line(), 260)));
        }
    }

    pub fn violate(&mut self, what: String) {
        self.note(|| what.clone());
        self.violation.get_or_insert(what);
    }

    pub(super) fn check_facts(&mut self, is_allowed: impl Fn(&Violation) -> bool) {
        let (mut facts, now) = (std::mem::take(&mut self.cluster.facts), self.now.unix_seconds());
        self.cas.iter_mut().for_each(|ca| facts.append(&mut ca.facts));
        for fact in facts {
            let violation = self.checker.as_mut().and_then(|checker| checker.observe(now, &fact).err());
            if let Some(violation) = violation.filter(|violation| !is_allowed(violation)) {
                self.violate(violation.to_string());
            }
        }
    }

    pub fn up_to(&mut self, most: Duration) -> Duration {
        millis(self.rng.u64(0..=most.as_millis() as u64))
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        percent > 0 && self.rng.u8(0..100) < percent
    }

    pub(super) fn schedule(&mut self, delay: Duration, scheduled: Scheduled) {
        self.scheduled_so_far += 1;
        self.queue.insert((self.now + delay, self.scheduled_so_far), scheduled);
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Returns whether `done` came true in time. Stops at the first broken promise.
    pub fn run_until(&mut self, span: Duration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let (end, mut at_this_instant) = (self.now + span, 0);
        loop {
            self.send_changes();
            (0..self.replicas.len()).for_each(|index| self.poll(index));
            self.check_ready_is_true();
            if self.violation.is_some() || done(self) {
                return self.violation.is_none();
            }
            let timers = self.replicas.iter().filter_map(|replica| Some(replica.engine.next_wake()? - replica.skew));
            let next = timers.chain(self.queue.keys().next().map(|(time, _)| *time)).min().filter(|next| *next <= end);
            at_this_instant = if next.is_some_and(|next| next <= self.now) { at_this_instant + 1 } else { 0 };
            if at_this_instant > MOST_AT_ONE_INSTANT {
                self.violate("the engine spins without time passing".into());
            }
            self.now = self.now.max(next.unwrap_or(end));
            if next.is_none() {
                return false;
            }
            if let Some(due) = self.queue.first_entry().filter(|due| due.key().0 <= self.now) {
                let scheduled = due.remove();
                self.dispatch(scheduled);
            }
        }
    }

    fn poll(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        let (process, tasks) =
            (Process { replica: index, starts: replica.starts }, replica.engine.poll(self.now + replica.skew));
        self.metrics.append(&mut replica.engine.take_metrics());
        for task in tasks {
            let delay = millis(self.rng.u64(1..20));
            self.schedule(delay, Scheduled::Request(Request { process, task, listed: false, timed_out: false }));
        }
    }

    fn dispatch(&mut self, scheduled: Scheduled) {
        match scheduled {
            Scheduled::Request(request) => self.receive(request),
            Scheduled::Reply { process, task, outcome } if self.is_running(process) => {
                self.tell(process.replica, Input::Finished { task, outcome });
            }
            Scheduled::WatchEvent { replica, watch, change }
                if self.replicas[replica].watches[&change.key.kind].number == watch =>
            {
                self.tell(replica, Input::Changed(change));
            }
            Scheduled::Reply { .. } | Scheduled::WatchEvent { .. } => {}
            Scheduled::Admission { exposer, uid } => self.cluster.admit(&exposer, &uid),
            Scheduled::Validation { ca, authorization } => self.validate(&ca, authorization),
        }
    }
}
