//! An effect's way from a replica to the model and back, with all that can go wrong on it.

use route_acme::model::*;

use super::effects::unavailable;
use super::trace::{describe, summary};
use super::world::{Process, Scheduled, World};

/// Chances in a hundred, for each effect.
#[derive(Clone, Default, PartialEq)]
pub struct FaultRates {
    pub lost_requests: u8,
    pub lost_replies: u8,
    /// The caller gives up, and the write lands seconds later.
    pub late_writes: u8,
    pub crashes: u8,
    pub watch_lag: Duration,
}

pub struct Request {
    pub process: Process,
    pub task: Task,
    /// For an exposer: the live list is done, and only the create is left.
    pub listed: bool,
    /// The caller has given up on it.
    pub timed_out: bool,
}

type Matcher = fn(&Effect) -> bool;

/// The faults that a test places on particular effects.
#[derive(Default)]
pub struct ScriptedFaults {
    /// Requests that match do not arrive until they are released.
    pub hold: Option<Matcher>,
    pub held: Vec<Request>,
    /// The process that next does this crashes before it hears the outcome.
    pub crash_after: Option<Matcher>,
}

impl World {
    /// Lets the held requests arrive, and holds no more.
    pub fn release(&mut self) {
        self.scripted.hold = None;
        for request in std::mem::take(&mut self.scripted.held) {
            self.schedule(millis(1), Scheduled::Request(request));
        }
    }

    pub(super) fn receive(&mut self, request: Request) {
        let Request { process, listed, timed_out, task: Task { id, ref effect, .. } } = request;
        let (replica, fallible) = (process.replica, !matches!(effect, Effect::Probe(_) | Effect::ProbeServed(_)));
        let failure = || {
            unavailable(if matches!(effect, Effect::Cluster(_)) { Reason::ClusterError } else { Reason::CAUnavailable })
        };
        let reply = |world: &mut Self, delay, outcome| {
            if !timed_out {
                world.schedule(delay, Scheduled::Reply { process, task: id, outcome });
            }
        };
        if let Effect::Cluster(ClusterEffect::CreateExposer { plan }) = effect
            && !listed
            && !self.cluster.down
        {
            self.clear_path(replica, plan);
            let timed_out = self.chance(self.faults.late_writes);
            if timed_out {
                reply(self, millis(1), Err(failure()));
            }
            let delay = self.up_to(if timed_out { seconds(5) } else { millis(20) });
            return self.schedule(delay, Scheduled::Request(Request { listed: true, timed_out, ..request }));
        }
        if self.scripted.hold.is_some_and(|matches| matches(effect)) {
            return self.scripted.held.push(request);
        } else if fallible && self.chance(self.faults.lost_requests) {
            return reply(self, millis(1), Err(failure()));
        }
        let (namespace, is_second) = (&request.task.namespace, self.is_second_to_record(effect, process));
        let outcome = self.perform(replica, namespace, effect.clone());
        self.note(|| format!("replica {replica} for {namespace}: {} -> {}", describe(effect), summary(&outcome)));
        self.check_facts(|violation| is_second && violation.detail.contains("hold the order"));
        let crashes = self.scripted.crash_after.take_if(|matches| matches(effect)).is_some();
        // A dead process's requests still arrive, but do not kill its successor.
        if (crashes || self.chance(self.faults.crashes)) && self.is_running(process) && !timed_out {
            return self.restart(replica);
        }
        let outcome = if fallible && self.chance(self.faults.lost_replies) { Err(failure()) } else { outcome };
        let delay = millis(self.rng.u64(1..20));
        reply(self, delay, outcome);
    }

    /// Two processes can each record one order, for no write spans two records. The later record may
    /// hold it until the watch shows the earlier, but may do nothing with it.
    fn is_second_to_record(&mut self, effect: &Effect, process: Process) -> bool {
        let Effect::Cluster(ClusterEffect::WriteRecord { key, record, .. }) = effect else { return false };
        let Some(order) = &record.order else { return false };
        let holds = |key: &ObjectKey| {
            let held = self.cluster.record(key).and_then(|held| held.record.order.as_ref());
            held.is_some_and(|held| held.url == order.url)
        };
        let recorders = self.recorders.entry(order.url.clone()).or_default();
        recorders.retain(|other, _| holds(other));
        let own = *recorders.entry(key.clone()).or_insert(process);
        !order.challenges.iter().any(|challenge| challenge.accepted) && recorders.values().any(|other| *other != own)
    }
}
