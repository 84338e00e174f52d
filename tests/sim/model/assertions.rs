//! Waiting for what a user would see, as the end-to-end tests do.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use route_acme::engine::{HostGauge, IssuerGauge};
use route_acme::model::*;

use super::world::World;

/// Shorter than the first back-off, so that a wait never passes by outlasting one.
const DEADLINE: Duration = seconds(90);
const TRACE_SHOWN: usize = 60;

/// Runs a scenario with one replica, and then checks the promises. A failure prints the end of the trace.
pub fn simulate(scenario: impl FnOnce(&mut World)) {
    let mut world = World::new(1, 1);
    world.trace = Some(Vec::new());
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        scenario(&mut world);
        world.wait_until("nothing temporary to be left", |world| {
            world.checker.as_ref().is_none_or(|checker| checker.nothing_left().is_ok())
        });
    }));
    if let Err(panic) = outcome {
        println!("{}", world.end_of_trace());
        resume_unwind(panic);
    }
}

impl World {
    pub fn end_of_trace(&self) -> String {
        let trace = self.trace.as_deref().unwrap_or_default();
        trace[trace.len().saturating_sub(TRACE_SHOWN)..].join("\n")
    }

    pub fn has_good_certificate(&self, key: &ObjectKey) -> bool {
        let names = Names::new(self.cluster.target(key).map(|target| target.hosts.clone()).unwrap_or_default());
        self.cluster.served(key).is_some_and(|certificate| certificate.is_good_for(&names, self.now))
    }

    /// Empty if the target has none.
    pub fn status(&self, key: &ObjectKey) -> Status {
        self.cluster.target(key).and_then(|target| target.status.clone()).unwrap_or_default()
    }

    pub fn events_on(&self, key: &ObjectKey) -> impl Iterator<Item = &Diagnostic> {
        self.events.iter().filter(move |event| event.subject == *key).map(|event| &event.problem)
    }

    pub fn has_event(&self, key: &ObjectKey, reason: Reason) -> bool {
        self.events_on(key).any(|problem| problem.reason == reason)
    }

    pub fn warnings(&self, key: &ObjectKey) -> Vec<Diagnostic> {
        self.events_on(key).filter(|problem| problem.reason.is_warning()).cloned().collect()
    }

    /// All replicas' writes to the cluster, events aside.
    pub fn writes(&self) -> usize {
        self.replicas.iter().map(|replica| replica.writes).sum()
    }

    /// As the first replica reports it.
    pub fn host_gauge(&self, host: &str) -> HostGauge {
        self.replicas[0]
            .engine
            .gauges(self.now)
            .hosts
            .into_iter()
            .find(|gauge| gauge.host == host)
            .expect("the host has a gauge")
    }

    /// As the first replica reports it.
    pub fn issuer_gauge(&self, issuer: &ObjectKey) -> Option<IssuerGauge> {
        self.replicas[0].engine.gauges(self.now).issuers.into_iter().find(|gauge| gauge.issuer == *issuer)
    }

    #[track_caller]
    pub fn wait_within(&mut self, span: Duration, what: &str, done: impl FnMut(&Self) -> bool) {
        let in_time = self.run_until(span, done);
        assert_eq!(self.violation, None);
        assert!(in_time, "waited {} for {what}", roughly(span));
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, done: impl FnMut(&Self) -> bool) {
        self.wait_within(DEADLINE, what, done);
    }

    /// Checks after every step.
    #[track_caller]
    pub fn throughout(&mut self, span: Duration, what: &str, holds: impl Fn(&Self) -> bool) {
        let broken = self.run_until(span, |world| !holds(world));
        assert_eq!(self.violation, None);
        assert!(!broken, "it is not true that {what}");
    }

    #[track_caller]
    pub fn wait_served(&mut self, key: &ObjectKey) -> Certificate {
        self.wait_until(&format!("a certificate for {key}"), |world| world.has_good_certificate(key));
        self.cluster.served(key).unwrap().clone()
    }

    #[track_caller]
    pub fn wait_all_served(&mut self, keys: &[ObjectKey]) {
        self.wait_until("every certificate", |world| keys.iter().all(|key| world.has_good_certificate(key)));
    }

    #[track_caller]
    pub fn wait_replaced(&mut self, key: &ObjectKey, old: &Certificate) -> Certificate {
        let is_replaced = |world: &Self| world.has_good_certificate(key) && world.cluster.served(key) != Some(old);
        self.wait_until(&format!("a new certificate for {key}"), is_replaced);
        self.wait_served(key)
    }

    /// An event whose message has all of `words`.
    #[track_caller]
    pub fn wait_event(&mut self, key: &ObjectKey, reason: Reason, words: &[&str]) -> Diagnostic {
        let says = |problem: &&Diagnostic| {
            problem.reason == reason && words.iter().all(|word| problem.to_string().contains(word))
        };
        self.run_until(DEADLINE, |world| world.events_on(key).any(|problem| says(&problem)));
        assert_eq!(self.violation, None);
        let Some(found) = self.events_on(key).find(says) else {
            panic!("{key} has no event {reason} with {words:?}: {:#?}", self.events_on(key).collect::<Vec<_>>());
        };
        found.clone()
    }

    #[track_caller]
    pub fn wait_status(&mut self, key: &ObjectKey, fits: impl Fn(&Status) -> bool) -> Status {
        let in_time = self.run_until(DEADLINE, |world| fits(&world.status(key)));
        assert_eq!(self.violation, None);
        assert!(in_time, "the status of {key} is still {:#?}", self.status(key));
        self.status(key)
    }

    /// The issuer's `Ready` condition, once it has this reason and these words.
    #[track_caller]
    pub fn wait_condition(&mut self, issuer: &ObjectKey, reason: &str, words: &str) -> IssuerCondition {
        let condition = |world: &Self| world.cluster.issuer(issuer)?.condition.clone();
        let says = |found: IssuerCondition| found.reason == reason && found.message.contains(words);
        self.wait_until(&format!("{issuer} to say {reason}"), |world| condition(world).is_some_and(says));
        condition(self).unwrap()
    }

    #[track_caller]
    pub fn wait_exposer(&mut self) -> ExposerPlan {
        self.wait_until("an exposer", |world| world.cluster.exposers().next().is_some());
        self.cluster.exposers().next().unwrap().clone()
    }
}
