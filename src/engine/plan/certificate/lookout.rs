//! Looking without an order, which costs no rate limit.
//!
//! A glance is one request with no exposer: it shows DNS and the port, and notices any change. A
//! rehearsal puts up an exposer for a token of our own, and runs the whole self check on it.

use std::collections::BTreeMap;

use super::attempt::Attempt;
use super::job::Job;
use super::placing::Ways;
use super::proving;
use super::solver::Way;
use crate::engine::index::in_namespace;
use crate::engine::lanes::Lane;
use crate::engine::step::{Flow, Pause, Step};
use crate::model::{
    Account, Duration, Effect, Http01Challenge, Observation, Probe, ProbeResult, Problem, Role, Time, challenge_path,
    doubling, exposer_name, made_up_answer, made_up_token, minutes, seconds, wording,
};

const REHEARSAL: Duration = seconds(30);
/// Each rehearsal reloads the routers twice.
const MOST_IN_A_NAMESPACE: usize = 10;
const PASS_HOLDS: Duration = minutes(10);

#[derive(Default)]
pub struct Lookout {
    glances: BTreeMap<String, Glance>,
    pub rehearsal: Option<Rehearsal>,
    /// Whether this step has looked after the rehearsal. One that is not looked after is ended.
    pub tended: bool,
    rehearsals: u32,
    next_rehearsal: Time,
    passed: Option<Time>,
    last_seen: Option<Problem>,
}

struct Glance {
    sighting: ProbeResult,
    count: u32,
    next: Time,
}

pub struct Rehearsal {
    since: Time,
    pub thumbprint: String,
    pub challenges: Vec<(String, Http01Challenge)>,
}

impl Lookout {
    pub fn glanced(&mut self, host: String, sighting: ProbeResult, now: Time) {
        let before = self.glances.get(&host);
        // Addresses are left out: those of a cloud's load balancer change all the time.
        let outline = |sighting: &ProbeResult| match &sighting.public {
            Observation::Unreachable(_) => Observation::Unreachable(String::new()),
            seen => seen.clone(),
        };
        if before.is_some_and(|before| outline(&before.sighting) != outline(&sighting)) {
            self.next_rehearsal =
                self.next_rehearsal.min(now + doubling(seconds(1), self.rehearsals, minutes(5)) - seconds(1));
        }
        let count = before.map_or(0, |before| before.count) + 1;
        let next = now + doubling(seconds(2), count / 8, minutes(1));
        self.glances.insert(host, Glance { sighting, count, next });
    }
}

fn http_names(ways: &Ways) -> impl Iterator<Item = &String> {
    ways.iter().filter(|(_, way)| **way == Way::Http01).map(|(name, _)| name)
}

/// None if every name has been glanced at, and a rehearsal could pass.
pub fn glance(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, ways: &Ways) -> Option<Pause> {
    let mut pauses = Vec::new();
    for name in http_names(ways) {
        let last = attempt.lookout.glances.get(name);
        if last.is_none_or(|last| step.reached(last.next)) {
            let token = made_up_token(&step.world.config.install, job.key, "glance");
            let look = Probe::reachability(name, &token);
            step.start(Lane::Probe(name.clone()), Effect::Probe(look));
        }
        let pause = match last {
            None => Pause::Busy,
            Some(last) if last.sighting.public.is_before_any_router() => {
                wording::self_check(name, &last.sighting).into()
            }
            Some(_) => continue,
        };
        attempt.note(name, &pause);
        pauses.push(pause);
    }
    pauses.into_iter().reduce(Pause::or)
}

/// Ok once every HTTP-01 name has passed.
pub fn rehearse(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, account: &Account, ways: &Ways) -> Flow {
    if attempt.lookout.passed.is_some_and(|passed| step.now < passed + PASS_HOLDS) {
        return Ok(());
    }
    if attempt.lookout.rehearsal.is_none() {
        glance(step, job, attempt, ways).map_or(Ok(()), Err)?;
        begin(step, job, attempt, account, ways)?;
    }
    let rehearsal = attempt.lookout.rehearsal.take().ok_or(Pause::Busy)?;
    let mut pauses = Vec::new();
    for (name, proof) in &rehearsal.challenges {
        let check = attempt.check(&proof.token, step.now);
        let exposed = proving::expose(step, job, check, name, proof, &rehearsal.thumbprint);
        if let Err(pause) = exposed.and_then(|routers| proving::look(step, check, name, proof, routers)) {
            attempt.note(name, &pause);
            pauses.push(pause);
        }
    }
    let lookout = &mut attempt.lookout;
    let Some(pause) = pauses.into_iter().reduce(Pause::or) else {
        lookout.passed = Some(step.now);
        return Ok(());
    };
    lookout.last_seen = pause.problem().cloned().or(lookout.last_seen.take());
    let slow = step.world.exposer_kind() == Role::INGRESS;
    let length = if slow { proving::slow_balancer_patience(&step.world.config).max(REHEARSAL) } else { REHEARSAL };
    if step.reached(rehearsal.since + length) {
        lookout.next_rehearsal = step.now + doubling(seconds(5), lookout.rehearsals, minutes(30));
        lookout.rehearsals += 1;
        step.reached(step.now + seconds(1));
    } else {
        (lookout.rehearsal, lookout.tended) = (Some(rehearsal), true);
    }
    Err(lookout.last_seen.clone().map_or(pause, Pause::from))
}

fn begin(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, account: &Account, ways: &Ways) -> Flow {
    let lookout = &mut attempt.lookout;
    let crowded = in_namespace(&step.board.rehearsing, &job.key.namespace).count() >= MOST_IN_A_NAMESPACE;
    // The next glance plans this work again.
    if !step.reached(lookout.next_rehearsal) || crowded {
        let blocked = |problem| Pause::Blocked { problem, next_try: (!crowded).then_some(lookout.next_rehearsal) };
        return Err(lookout.last_seen.clone().map_or(Pause::Queued, blocked));
    }
    let challenges = http_names(ways).map(|name| {
        let token = made_up_token(&step.world.config.install, job.key, name);
        let exposer = exposer_name("", "", "", &challenge_path(&token));
        (name.clone(), Http01Challenge { answer: made_up_answer(&token).unwrap_or_default(), token, exposer })
    });
    lookout.rehearsal =
        Some(Rehearsal { since: step.now, thumbprint: account.thumbprint.clone(), challenges: challenges.collect() });
    attempt.checks.clear();
    step.board.rehearsing.insert(job.key.clone());
    Ok(())
}
