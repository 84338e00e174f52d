//! Checking HTTP-01 without an order, which costs no rate limit.
//!
//! A reachability probe is one request with no exposer. It shows DNS and the port, and notices any change.
//! A preflight puts up an exposer for a token of our own, and runs the whole self check on it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};

use crate::engine::policy::solver::{Solvers, http01_names};
use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::reconcile::certificate::challenge::Checks;
use crate::engine::reconcile::certificate::challenge::http01::{self, Exposure};
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::NameReports;
use crate::engine::wait::{Flow, Wait, wait_for};
use crate::model::{
    Diagnostic, Duration, Effect, Http01Challenge, Observation, Probe, ProbeResult, Time, challenge_path, doubling,
    exposer_name, made_up_answer, made_up_token, minutes, seconds, wording,
};

const RUN_LASTS: Duration = seconds(30);
const PASS_HOLDS: Duration = minutes(10);

#[derive(Default)]
pub struct Preflight {
    reachability: BTreeMap<String, Reachability>,
    run: Option<Run>,
    /// Whether this reconcile has continued the run. If not, the run ends with the reconcile.
    run_is_wanted: bool,
    failed_runs: u32,
    next_run: Time,
    /// When the last run passed, and for which names. Another issuer may need HTTP-01 for others.
    passed: Option<(Time, BTreeSet<String>)>,
    last_problem: Option<Diagnostic>,
}

struct Reachability {
    result: ProbeResult,
    probes: u32,
    next_probe: Time,
}

struct Run {
    since: Time,
    thumbprint: String,
    /// Each host, with its challenge.
    challenges: Vec<(String, Http01Challenge)>,
}

impl Run {
    fn hosts(&self) -> impl Iterator<Item = &String> {
        self.challenges.iter().map(|(host, _)| host)
    }

    fn exposures(&self) -> impl Iterator<Item = Exposure<'_>> {
        self.challenges.iter().map(|(host, challenge)| Exposure { host, challenge, thumbprint: &self.thumbprint })
    }
}

impl Preflight {
    pub fn begin_reconcile(&mut self) {
        self.run_is_wanted = false;
    }

    pub fn end_reconcile(&mut self) {
        self.run.take_if(|_| !self.run_is_wanted);
    }

    /// The challenges that need an exposer now. None unless a preflight is running.
    pub fn exposures(&self) -> Option<Vec<Exposure<'_>>> {
        self.run.as_ref().map(|run| run.exposures().collect())
    }

    /// Continues once every HTTP-01 name has been probed, and a preflight could pass.
    pub fn probe_reachability(
        &self,
        ctx: &mut Context<'_>,
        cert: &WorkingCopy<'_>,
        solvers: &Solvers,
        names: &mut NameReports,
    ) -> Flow {
        let mut waits = Vec::new();
        for name in http01_names(solvers) {
            let last = self.reachability.get(name);
            if last.is_none_or(|last| ctx.due_or_requeue(last.next_probe)) {
                let token = made_up_token(&ctx.cache.config.install, cert.key, "reachability");
                let router_host = cert.exposer_place(name).and_then(|place| place.owner.router_host.clone());
                ctx.start(
                    Operation::Probe(name.clone()),
                    Effect::Probe(Probe::reachability(name, &token, router_host)),
                );
            }
            let wait = match last {
                None => Wait::InProgress,
                Some(last) if last.result.public.is_before_any_router() => {
                    wording::self_check(name, &last.result).into()
                }
                Some(_) => continue,
            };
            names.note(name, &wait);
            waits.push(wait);
        }
        wait_for(waits)
    }

    /// Takes in the result of a reachability probe. One that has changed brings the next preflight forward.
    pub fn probed(&mut self, host: String, result: ProbeResult, now: Time) {
        let before = self.reachability.get(&host);
        // Compare results without their addresses, since those of a cloud's load balancer change all the time.
        let outline = |result: &ProbeResult| match &result.public {
            Observation::Unreachable(_) => Observation::Unreachable(String::new()),
            seen => seen.clone(),
        };
        if before.is_some_and(|before| outline(&before.result) != outline(&result)) {
            self.next_run = self.next_run.min(now + doubling(seconds(1), self.failed_runs, minutes(5)) - seconds(1));
        }
        let probes = before.map_or(0, |before| before.probes) + 1;
        let next_probe = now + doubling(seconds(2), probes / 8, minutes(1));
        self.reachability.insert(host, Reachability { result, probes, next_probe });
    }

    /// Continues once every HTTP-01 name has passed.
    pub fn run(
        &mut self,
        ctx: &mut Context<'_>,
        cert: &WorkingCopy<'_>,
        solvers: &Solvers,
        thumbprint: &str,
        checks: &mut Checks,
        names: &mut NameReports,
    ) -> Flow {
        let holds = |(time, passed): &(Time, BTreeSet<String>)| {
            ctx.now < *time + PASS_HOLDS && http01_names(solvers).all(|name| passed.contains(name))
        };
        if self.passed.as_ref().is_some_and(holds) {
            return Continue(());
        }
        let run = match self.run.take().filter(|run| run.hosts().eq(http01_names(solvers))) {
            Some(run) => run,
            None => {
                self.probe_reachability(ctx, cert, solvers, names)?;
                let run = self.begin(ctx, cert, solvers, thumbprint)?;
                *checks = Checks::default();
                run
            }
        };
        let (mut waits, mut lasts) = (Vec::new(), RUN_LASTS);
        for exposure in run.exposures() {
            let state = checks.of(&exposure.id(), ctx.now);
            let flow = match http01::present(ctx, cert, state, &exposure, false) {
                Continue(routers) => http01::check(ctx, state, &exposure, routers),
                Break(wait) => Break(wait),
            };
            if state.awaits_admission() && flow == Break(Wait::InProgress) {
                lasts = RUN_LASTS + http01::ADMISSION;
            }
            waits.extend(flow.break_value().inspect(|wait| names.note(exposure.host, wait)));
        }
        let Break(wait) = wait_for(waits) else {
            self.passed = Some((ctx.now, run.hosts().cloned().collect()));
            return Continue(());
        };
        self.last_problem = wait.problem().cloned().or(self.last_problem.take());
        let slow = http01::exposer_may_be_slow(cert).then(|| http01::slow_balancer_timeout(&ctx.cache.config));
        if ctx.due_or_requeue(run.since + slow.unwrap_or_default().max(lasts)) {
            self.next_run = ctx.now + doubling(seconds(5), self.failed_runs, minutes(30));
            self.failed_runs += 1;
            ctx.requeue_after(seconds(1));
        } else {
            (self.run, self.run_is_wanted) = (Some(run), true);
        }
        Break(self.last_problem.clone().map_or(wait, Wait::from))
    }

    fn begin(&self, ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, solvers: &Solvers, thumbprint: &str) -> Flow<Run> {
        // Waiting for room needs no timer, since the next reachability probe causes another reconcile.
        let has_room = ctx.shared.exposers.has_room_for_preflight(&cert.key.namespace);
        if !ctx.due_or_requeue(self.next_run) || !has_room {
            let blocked = |problem| Wait::Blocked { problem, next_try: has_room.then_some(self.next_run) };
            return Break(self.last_problem.clone().map_or(Wait::Queued, blocked));
        }
        let challenges = http01_names(solvers).map(|name| {
            let token = made_up_token(&ctx.cache.config.install, cert.key, name);
            let exposer = exposer_name("", "", "", &challenge_path(&token));
            (name.clone(), Http01Challenge { answer: made_up_answer(&token).unwrap_or_default(), token, exposer })
        });
        let run = Run { since: ctx.now, thumbprint: thumbprint.to_owned(), challenges: challenges.collect() };
        ctx.shared.exposers.begin_preflight(cert.key);
        Continue(run)
    }
}
