//! Publishing each name's proof, looking at it, and telling the CA to come.
//!
//! The self check advises: it delays the CA until a deadline, and only `required` makes it a veto.

use std::sync::Arc;

use super::attempt::{Attempt, Check};
use super::backoff::{Cost, Verdict};
use super::job::Job;
use super::recording::plan_again;
use crate::engine::board::NameProgress;
use crate::engine::lanes::Lane;
use crate::engine::step::{Flow, Pause, Step};
use crate::engine::{Config, claims};
use crate::model::{
    Admission, AuthorizationStatus, CaRequest, Challenge, ClusterEffect, DnsEffect, Duration, Effect, ExposerManager,
    ExposerPlan, Http01Challenge, Issuer, KeyChange, Method, ObjectKey, Observation, Order, Probe, Problem, Reason,
    Role, SelfCheck, Time, TxtValue, backend_name, minutes, seconds, wording,
};

/// Routers reload at most every 5 s, so a wrong answer means nothing before this.
const ROUTERS_RELOADED: Duration = seconds(10);
const WITHOUT_CHECK: Duration = seconds(6);
const ADMISSION: Duration = seconds(5);

/// A cloud's load balancer can take many minutes to learn an Ingress's path.
pub fn slow_balancer_patience(config: &Config) -> Duration {
    config.self_check_timeout.saturating_mul(8)
}

enum Readiness {
    /// With what the check saw, if it did not pass.
    Go(Option<Problem>),
    Wait(Pause),
    GiveUp(Problem),
}

pub fn prove(
    step: &mut Step<'_>,
    job: &mut Job<'_>,
    attempt: &mut Attempt,
    order: &Order,
    issuer: &Arc<Issuer>,
) -> Pause {
    let mut pause = Pause::Busy;
    let mut challenges = order.challenges.clone();
    let mut hopeless = Vec::new();
    for proof in &mut challenges {
        let status = attempt.live.status_of(proof);
        if status == Some(AuthorizationStatus::Valid) {
            attempt.names.insert(proof.name.clone(), NameProgress::Proved);
            continue;
        }
        let asked = attempt.live.posted.contains(&proof.url) || status == Some(AuthorizationStatus::Validating);
        let readiness = match &proof.method {
            Method::Http01(http) => http_readiness(step, job, attempt, order, proof, http),
            Method::Dns01(txt) => dns_readiness(step, attempt, order, proof, txt),
        };
        match readiness {
            _ if asked && proof.accepted => {}
            Readiness::Go(_) if proof.accepted => {
                let accept = CaRequest::Accept { challenge: proof.url.clone() };
                pause = pause.or(step.ask_ca(issuer, Lane::Accept(proof.name.clone()), accept));
            }
            Readiness::Go(self_check_failure) => {
                (proof.accepted, proof.self_check_failure) = (true, self_check_failure)
            }
            Readiness::Wait(own) => {
                attempt.note(&proof.name, &own);
                pause = pause.or(own);
            }
            Readiness::GiveUp(problem) => hopeless.push((proof.name.clone(), problem)),
        }
    }
    if let Some((_, first)) = hopeless.first() {
        let verdict = Verdict::on(order, first.clone(), Cost::Nothing, step.now);
        let check_failed = hopeless
            .iter()
            .any(|(name, _)| order.challenges.iter().any(|proof| proof.name == *name && proof.http().is_some()));
        attempt.verdict = Some(Verdict { names: hopeless, check_failed, ..verdict });
        return plan_again(step, job);
    }
    if let Some(working) = job.record.order.as_mut().filter(|working| working.challenges != challenges) {
        working.challenges = challenges;
        return job.write(step, KeyChange::Keep).or(pause);
    }
    pause
}

fn http_readiness(
    step: &mut Step<'_>,
    job: &Job<'_>,
    attempt: &mut Attempt,
    order: &Order,
    proof: &Challenge,
    http: &Http01Challenge,
) -> Readiness {
    let config = &step.world.config;
    let contested = claims::held_elsewhere(step.world, job.key, &order.account).is_some();
    let mode = if contested { SelfCheck::Required } else { job.settings().self_check };
    let (started, told_the_ca) = (attempt.live.resumed(order), attempt.live.posted.contains(&proof.url));
    let check = attempt.check(&http.token, step.now);
    let routers = match expose(step, job, check, &proof.name, http, &order.thumbprint) {
        Ok(routers) => routers,
        Err(pause) => {
            let deadline = (started + config.self_check_timeout.max(minutes(2))).max(check.since + seconds(30));
            return give_up_at(step, deadline, pause);
        }
    };
    let published = check.published.unwrap_or(step.now);
    if told_the_ca || (mode == SelfCheck::Off && step.reached(published + WITHOUT_CHECK)) {
        return Readiness::Go(None);
    } else if mode == SelfCheck::Off {
        return Readiness::Wait(Pause::Busy);
    }
    let Err(pause) = look(step, check, &proof.name, http, routers) else { return Readiness::Go(None) };
    let Some(sighting) = &check.sighting else { return Readiness::Wait(pause) };
    let learning = step.world.exposer_kind() == Role::INGRESS
        && matches!(sighting.public, Observation::Status(_) | Observation::WrongBody);
    let patience = if learning { slow_balancer_patience(config) } else { config.self_check_timeout };
    let deadline = (started + patience).max(published + patience.min(ROUTERS_RELOADED));
    let problem = wording::self_check(&proof.name, sighting);
    match (step.reached(deadline), mode) {
        (true, SelfCheck::Required) => Readiness::GiveUp(problem),
        (true, _) => Readiness::Go(Some(problem)),
        (false, _) if pause.problem().is_some() => {
            Readiness::Wait(Pause::Blocked { problem, next_try: Some(deadline) })
        }
        (false, _) => Readiness::Wait(pause),
    }
}

fn give_up_at(step: &mut Step<'_>, deadline: Time, pause: Pause) -> Readiness {
    match pause.problem() {
        Some(problem) if step.reached(deadline) => Readiness::GiveUp(problem.clone()),
        _ => Readiness::Wait(pause),
    }
}

/// Sees to it that the exposer is served, and returns the routers that admitted it.
pub fn expose(
    step: &mut Step<'_>,
    job: &Job<'_>,
    check: &mut Check,
    host: &str,
    proof: &Http01Challenge,
    thumbprint: &str,
) -> Flow<Vec<String>> {
    let flow = admitted_exposer(step, job, check, host, proof, thumbprint);
    if flow.is_ok() {
        check.published.get_or_insert(step.now);
    } else {
        (check.published, check.passed) = (None, false);
    }
    flow
}

fn admitted_exposer(
    step: &mut Step<'_>,
    job: &Job<'_>,
    check: &mut Check,
    host: &str,
    proof: &Http01Challenge,
    thumbprint: &str,
) -> Flow<Vec<String>> {
    let (world, namespace) = (step.world, &job.key.namespace);
    let owner = job.orderable.first().ok_or(Pause::Busy)?;
    let mut service = world.config.service.clone();
    if *namespace != world.config.install {
        service = backend_name(&world.config.install, thumbprint).into();
        let usage = step.board.backends.get(&ObjectKey::new(Role::Backend, namespace.clone(), service.clone()));
        // The backend comes first, so that one reload of the routers brings both.
        if let Some(pause) = usage.map_or(Some(Pause::Busy), |usage| usage.pause.clone()) {
            return Err(pause);
        }
    }
    let mut style = owner.exposer_style.clone();
    style.plain_http = job.targets.iter().any(|target| target.exposer_style.plain_http);
    let key = ObjectKey::new(world.exposer_kind(), namespace.clone(), &*proof.exposer);
    let counting = match &owner.admission {
        Admission::Admitted(routers) => &routers[..],
        _ => &[],
    };
    let (owner_uid, owner) = (owner.preconditions.uid.clone(), owner.key.clone());
    let plan = ExposerPlan {
        key: key.clone(),
        kind: key.role.exposer_kind().unwrap_or(crate::model::ExposerKind::Route),
        host: host.to_owned(),
        path: proof.path(),
        service,
        owner,
        owner_uid,
        style,
    };
    let lane = Lane::Publish(proof.token.clone());
    let Some(exposer) = world.exposer(&key) else {
        check.created = None;
        let path_is_clear = is_clear(step, &plan);
        return Err(step.cluster(lane, ClusterEffect::CreateExposer { plan: Box::new(plan), path_is_clear }));
    };
    if exposer.manager != ExposerManager::ThisInstall {
        let cause = format!("Something else has the name {key}, which the challenge needs");
        return Err(Problem::new(Reason::Conflict, cause, "Delete that object").into());
    }
    if exposer.revision != plan.revision() {
        return Err(step.cluster(lane, ClusterEffect::Delete { key, preconditions: exposer.preconditions.clone() }));
    }
    let created = *check.created.get_or_insert(step.now);
    // A router that does not serve the Route itself, or that `router-name` rules out, proves nothing.
    let admission = match &exposer.admission {
        Admission::Admitted(routers) if !counting.is_empty() && !routers.is_empty() => {
            let shared: Vec<String> = routers.iter().filter(|router| counting.contains(router)).cloned().collect();
            if shared.is_empty() { Admission::Pending } else { Admission::Admitted(shared.into()) }
        }
        other => other.clone(),
    };
    match admission {
        Admission::Admitted(routers) => Ok(routers.to_vec()),
        Admission::Pending if !step.reached(created + ADMISSION) => Err(Pause::Busy),
        refused => Err(wording::exposer_not_admitted(host, &refused).into()),
    }
}

/// A live list makes the API server read every Route of the namespace. In a burst the watch says as much.
fn is_clear(step: &Step<'_>, plan: &ExposerPlan) -> bool {
    let mut exposers = step.world.exposers(Some(&plan.key.namespace));
    step.board.echoes.is_current(&step.world.store, &plan.key, step.now)
        && !exposers.any(|(_, there)| there.host == plan.host && there.path == plan.path)
}

/// Looks again and again until the answer is seen.
pub fn look(step: &mut Step<'_>, check: &Check, host: &str, proof: &Http01Challenge, routers: Vec<String>) -> Flow {
    if check.passed {
        return Ok(());
    }
    if step.reached(check.next_look) {
        let look = Probe { host: host.to_owned(), path: proof.path(), answer: proof.answer.clone(), routers };
        step.start(Lane::Probe(proof.token.clone()), Effect::Probe(look));
    }
    let sighting = check.sighting.as_ref().ok_or(Pause::Busy)?;
    let grace = if sighting.public.is_before_any_router() { seconds(2) } else { ROUTERS_RELOADED };
    if step.reached(check.published.unwrap_or(step.now) + grace) {
        return Err(wording::self_check(host, sighting).into());
    }
    Err(Pause::Busy)
}

fn dns_readiness(
    step: &mut Step<'_>,
    attempt: &mut Attempt,
    order: &Order,
    proof: &Challenge,
    txt: &TxtValue,
) -> Readiness {
    let started = attempt.live.resumed(order);
    let deadline = started + step.world.config.dns_timeout;
    let check = attempt.check(&txt.value, step.now);
    let Some(published) = check.published else {
        if step.lanes.is_busy(&Lane::Withdraw(txt.value.clone())) {
            return Readiness::Wait(Pause::Busy);
        }
        // From here on it may be published, whatever comes back.
        attempt.withdrawn.remove(&txt.value);
        let pause = step.dns(Lane::Publish(txt.value.clone()), DnsEffect::Add(txt.clone()));
        return give_up_at(step, deadline.max(started + minutes(2)), pause);
    };
    if check.passed {
        return Readiness::Go(None);
    }
    let lane = Lane::Probe(txt.value.clone());
    if step.reached(check.next_look) {
        step.dns(lane.clone(), DnsEffect::Check(txt.clone()));
    }
    let cause = format!(
        "The TXT record {} for {} is not yet visible on {}",
        txt.place.name,
        proof.name,
        check.missing_on.join(", ")
    );
    let fix = "If the cluster cannot reach those name servers, give the solver dns01.resolvers";
    let unseen = || Problem::new(Reason::SelfCheckFailed, cause, fix);
    let problem = step.pause_of(&lane).problem().cloned().unwrap_or_else(unseen);
    let deadline = deadline.max(published + seconds(2));
    if step.reached(deadline) {
        Readiness::Go(Some(problem))
    } else if step.reached(published + minutes(1).min(step.world.config.dns_timeout / 4)) {
        Readiness::Wait(Pause::Blocked { problem, next_try: Some(deadline) })
    } else {
        Readiness::Wait(Pause::Busy)
    }
}
