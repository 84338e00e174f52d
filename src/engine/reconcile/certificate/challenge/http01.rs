//! HTTP-01: an exposer routes the challenge's path to the responder.
//!
//! Cleaning up is passive. An exposer that `resources` no longer holds is deleted by the sweep.

use std::ops::ControlFlow::{Break, Continue};

use arcstr::ArcStr;

use super::check::{Check, CheckVerdict, Checks, offered};
use crate::engine::config::Config;
use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::reconcile::certificate::routing::ExposerPlace;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait, wait_for};
use crate::model::{
    Admission, Authorization, Challenge, ClusterEffect, Diagnostic, Duration, Effect, ExposerKind, ExposerManager,
    ExposerPlan, Http01Challenge, Kind, Method, ObjectKey, Observation, Pin, Probe, ProbeResult, Reason, SelfCheck,
    Time, backend_name, challenge_path, exposer_name, millis, minutes, push_recent, seconds, wording,
};

const PINS_PER_NAME: usize = 3;
/// Routers reload at most every 5 s, so a wrong answer means nothing before this.
const ROUTERS_RELOADED: Duration = seconds(10);
const WITHOUT_CHECK: Duration = seconds(6);
/// How long to wait for an exposer's admission. A router may serve it for a minute before it writes that status.
pub const ADMISSION: Duration = seconds(70);
/// How long to wait for an HTTPRoute's acceptance. This is short, since a Gateway's controller reports at once.
const ACCEPTANCE: Duration = seconds(10);
/// When to start probing an exposer that is not admitted yet. Most are admitted sooner, and earlier probes would fail.
const PROBED_UNADMITTED_AFTER: Duration = seconds(1);

/// A challenge that needs an exposer.
pub struct Exposure<'a> {
    pub host: &'a str,
    pub challenge: &'a Http01Challenge,
    /// The thumbprint of the account's key.
    pub thumbprint: &'a str,
}

impl Exposure<'_> {
    pub fn id(&self) -> String {
        id_of(self.host, &self.challenge.path())
    }
}

/// The id of an exposure. It includes the host, since a CA may give all names of an order one token.
fn id_of(host: &str, path: &str) -> String {
    format!("{host}{path}")
}

/// The self check's timeout behind a cloud's load balancer, which can take many minutes to learn an Ingress's path.
pub fn slow_balancer_timeout(config: &Config) -> Duration {
    config.self_check_timeout.saturating_mul(8)
}

pub fn exposer_may_be_slow(cert: &WorkingCopy<'_>) -> bool {
    cert.key.names.iter().filter_map(|name| cert.exposer_place(name)).any(|place| place.kind.may_be_slow())
}

/// The backend that exposers in this namespace need. None in the controller's namespace, where they use its Service.
pub fn backend_for(config: &Config, namespace: &ArcStr, thumbprint: &str) -> Option<ObjectKey> {
    (*namespace != config.install)
        .then(|| ObjectKey::new(Kind::Backend, namespace.clone(), backend_name(&config.install, thumbprint)))
}

/// The challenge to record. It also pins the exposer's name in the working copy.
pub fn prepare(
    cert: &mut WorkingCopy<'_>,
    order_url: &str,
    given: &Authorization,
    thumbprint: &str,
) -> Result<Challenge, Diagnostic> {
    let (host, offered) = (&given.name, offered(given.http01.as_ref(), &given.name, "http-01")?);
    let token = &offered.token;
    let pin = earliest_pin(cert, host, token).unwrap_or_else(|| {
        let exposer = exposer_name(order_url, &given.url, &offered.url, &challenge_path(token));
        Pin { host: host.clone(), token: token.clone(), exposer, version: None }
    });
    let exposer = pin.exposer.clone();
    cert.record.pins.retain(|other| (&other.host, &other.token) != (host, token));
    push_recent(&mut cert.record.pins, pin, PINS_PER_NAME * cert.key.names.len());
    let http = Http01Challenge { token: token.clone(), answer: format!("{token}.{thumbprint}"), exposer };
    Ok(Challenge::new(given, offered, Method::Http01(http)))
}

/// The exposer name that the namespace first pinned for this host and token. A CA may give a second order the same
/// token, and two exposers on one path would conflict. If two leaders each pinned a name, only the earlier can have
/// been published.
fn earliest_pin(cert: &WorkingCopy<'_>, host: &str, token: &str) -> Option<Pin> {
    let keys = cert.cache.index.with_name(host).filter(|other| other.namespace == cert.key.namespace);
    let pins = keys.filter_map(|key| cert.cache.stored_record(key)).filter_map(|stored| {
        let pin = stored.content.as_ref().ok()?.pins.iter().find(|pin| pin.host == host && pin.token == token)?;
        Some(Pin { version: pin.version.or(Some(stored.preconditions.version)), ..pin.clone() })
    });
    pins.min_by_key(|pin| pin.version)
}

/// Whether another leader pinned a different exposer name for the challenge's path, before we recorded ours.
pub fn has_lost_its_pin(cert: &WorkingCopy<'_>, challenge: &Challenge) -> bool {
    challenge.http().is_some_and(|http| {
        earliest_pin(cert, &challenge.name, &http.token).is_some_and(|pin| pin.exposer != http.exposer)
    })
}

/// Whether another namespace's exposer would answer the CA, so that a validation would prove nothing about this one.
pub fn is_served_elsewhere(ctx: &Context<'_>, cert: &WorkingCopy<'_>, host: &str, token: &str) -> bool {
    let place = cert.exposer_place(host);
    let own = place.as_ref().map_or(&cert.key.namespace, |place| &place.routing.namespace);
    ctx.shared.name_locks.is_served_elsewhere(ctx.cache, cert.key, own, host, token, ctx.now)
}

/// Presents and checks the challenge. Deadlines run from `started`. `posted` is whether the CA has been asked,
/// and `held_elsewhere` whether another namespace holds one of the order's names.
pub fn readiness(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    state: &mut Check,
    exposure: &Exposure<'_>,
    held_elsewhere: bool,
    started: Time,
    posted: bool,
) -> CheckVerdict {
    let config = &ctx.cache.config;
    let mode = if held_elsewhere { SelfCheck::Required } else { cert.settings().self_check };
    // Where another namespace holds the name, an answer alone does not show whose exposer gave it.
    let needs_admission = held_elsewhere || mode == SelfCheck::Off;
    let routers = match present(ctx, cert, state, exposure, needs_admission) {
        Continue(routers) => routers,
        Break(wait) => {
            let deadline = (started + config.self_check_timeout.max(minutes(2))).max(state.since + seconds(30));
            return CheckVerdict::give_up_at(ctx, deadline, wait);
        }
    };
    let published = state.published.unwrap_or(ctx.now);
    if posted || (mode == SelfCheck::Off && ctx.due_or_requeue(published + WITHOUT_CHECK)) {
        return CheckVerdict::Ready(None);
    } else if mode == SelfCheck::Off {
        return CheckVerdict::Wait(Wait::InProgress);
    }
    let Break(wait) = check(ctx, state, exposure, routers) else { return CheckVerdict::Ready(None) };
    let Some(result) = &state.result else { return CheckVerdict::Wait(wait) };
    let learning =
        exposer_may_be_slow(cert) && matches!(result.public, Observation::Status(_) | Observation::WrongBody);
    let timeout = if learning { slow_balancer_timeout(config) } else { config.self_check_timeout };
    let deadline = (started + timeout).max(published + timeout.min(ROUTERS_RELOADED));
    let problem = wording::self_check(exposure.host, result);
    match (ctx.due_or_requeue(deadline), mode) {
        (true, SelfCheck::Required) => CheckVerdict::GiveUp(problem),
        (true, _) => CheckVerdict::Ready(Some(problem)),
        (false, _) if wait.problem().is_some() => {
            CheckVerdict::Wait(Wait::Blocked { problem, next_try: Some(deadline) })
        }
        (false, _) => CheckVerdict::Wait(wait),
    }
}

/// Ensures that the exposer is served, and continues with the routers that admitted it.
/// Unless `needs_admission` is set, a probe that passes counts as admission.
pub fn present(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    state: &mut Check,
    exposure: &Exposure<'_>,
    needs_admission: bool,
) -> Flow<Vec<String>> {
    let place = cert.exposer_place(exposure.host);
    state.router_host = place.as_ref().and_then(|place| place.owner.router_host.clone());
    let flow = match place.as_ref().map_or(Break(Wait::InProgress), |place| {
        ensure_exposer(ctx, place, state, exposure).map_continue(|admission| (admission, place))
    }) {
        Continue((Admission::Admitted(routers), _)) => Continue(routers.to_vec()),
        Continue((Admission::Pending, _)) if state.passed && !needs_admission => Continue(Vec::new()),
        Continue((Admission::Pending, place)) => Break(await_admission(ctx, place, state, exposure, needs_admission)),
        Continue((refused, place)) => Break(wording::exposer_not_admitted(exposure.host, place.kind, &refused).into()),
        Break(wait) => Break(wait),
    };
    if flow.is_break() {
        (state.published, state.passed) = (None, false);
    } else if state.published.is_none() {
        (state.published, state.next_probe) = (Some(ctx.now), ctx.now);
    }
    flow
}

fn await_admission(
    ctx: &mut Context<'_>,
    place: &ExposerPlace<'_>,
    state: &Check,
    exposure: &Exposure<'_>,
    needs_admission: bool,
) -> Wait {
    let created = state.created.unwrap_or(ctx.now);
    if !needs_admission && ctx.due_or_requeue(created + PROBED_UNADMITTED_AFTER) {
        let routers = match &place.routing.admission {
            Admission::Admitted(routers) => routers.to_vec(),
            _ => Vec::new(),
        };
        probe_when_due(ctx, state, exposure, routers);
    }
    match &state.result {
        _ if ctx
            .due_or_requeue(created + if place.kind == ExposerKind::HttpRoute { ACCEPTANCE } else { ADMISSION }) =>
        {
            wording::exposer_not_admitted(exposure.host, place.kind, &Admission::Pending).into()
        }
        Some(result) if result.public.is_before_any_router() => wording::self_check(exposure.host, result).into(),
        _ => Wait::InProgress,
    }
}

/// Notes that a policy has refused the exposer. After the first refusal, one without TLS is tried at once.
pub fn refused(ctx: &mut Context<'_>, checks: &mut Checks, plan: &ExposerPlan) {
    let id = id_of(&plan.host, &plan.path);
    let Some(state) = checks.get_mut(&id) else { return };
    state.refusals += 1;
    if state.refusals == 1 && !plan.style.plain_http {
        ctx.operations.clear_backoff(&Operation::Present(id));
    }
}

/// Ensures that the exposer exists as planned, and continues with its admission by the routers.
fn ensure_exposer(
    ctx: &mut Context<'_>,
    place: &ExposerPlace<'_>,
    state: &mut Check,
    exposure: &Exposure<'_>,
) -> Flow<Admission> {
    let cache = ctx.cache;
    let ExposerPlace { owner, kind, routing } = place;
    wait_for(routing.obstacle.clone().map(Wait::from))?;
    let backend = backend_for(&cache.config, &routing.namespace, exposure.thumbprint);
    // The backend comes first, so that one reload of the routers brings both.
    wait_for(backend.as_ref().and_then(|backend| ctx.shared.backends.wait_of(backend)))?;

    let key = ObjectKey::new(kind.watched_as(), routing.namespace.clone(), &*exposure.challenge.exposer);
    let mut style = routing.style.clone();
    // After each refusal, alternate between TLS and plain HTTP: a policy such as required HSTS may refuse the TLS form.
    style.plain_http |= state.refusals % 2 == 1;
    let plan = ExposerPlan {
        key: key.clone(),
        kind: *kind,
        host: exposure.host.to_owned(),
        path: exposure.challenge.path(),
        service: backend.map_or_else(|| cache.config.service.clone(), |backend| backend.name),
        owner: owner.key.clone(),
        owner_uid: owner.preconditions.uid.clone(),
        style,
    };
    let operation = Operation::Present(exposure.id());
    let Some(exposer) = cache.exposer(&key) else {
        // Wait for the sweep to delete our exposer of another kind, which has the same path.
        if cache.exposers_named(&key.namespace, &key.name).any(|other| other.manager == ExposerManager::ThisInstall) {
            ctx.requeue_after(seconds(1));
            return Break(Wait::InProgress);
        }
        (state.created, state.made_from) = (None, Some(plan.revision()));
        return Break(ctx.start_on_cluster(operation, ClusterEffect::CreateExposer { plan: Box::new(plan) }));
    };
    if exposer.manager != ExposerManager::ThisInstall {
        // Wait for our own write first: a webhook may have altered our exposer, and that write is then deleting it.
        ctx.wait_until_idle(&operation)?;
        let cause = format!("Something else has the name {key}, which the challenge needs");
        return Break(Diagnostic::new(Reason::Conflict, cause, "Delete that object").into());
    }
    // Replace an outdated exposer, unless we made it from this plan: a webhook may have changed its
    // revision annotation.
    let (revision, has_backend) = (plan.revision(), exposer.service == *plan.service);
    if exposer.revision != revision && !(has_backend && state.made_from == Some(revision)) {
        if exposer.terminating_since.is_some() {
            return Break(wording::held_by_finalizer(&key).into());
        }
        let preconditions = exposer.preconditions.clone();
        return Break(ctx.start_on_cluster(operation, ClusterEffect::Delete { key, preconditions }));
    }
    state.created.get_or_insert(ctx.now);
    Continue(admission_that_counts(&exposer.admission, &routing.admission))
}

/// The exposer's admission, counting only the routers that serve its owner and that `router-name` allows.
fn admission_that_counts(exposer: &Admission, owner: &Admission) -> Admission {
    match (exposer, owner) {
        (Admission::Admitted(routers), Admission::Admitted(counting))
            if !counting.is_empty() && !routers.is_empty() =>
        {
            let both: Vec<String> = routers.iter().filter(|router| counting.contains(router)).cloned().collect();
            if both.is_empty() { Admission::Pending } else { Admission::Admitted(both.into()) }
        }
        _ => exposer.clone(),
    }
}

/// Probes again and again until the answer is seen.
pub fn check(ctx: &mut Context<'_>, state: &Check, exposure: &Exposure<'_>, routers: Vec<String>) -> Flow {
    if state.passed {
        return Continue(());
    }
    probe_when_due(ctx, state, exposure, routers);
    let Some(result) = &state.result else { return Break(Wait::InProgress) };
    let grace = if result.public.is_before_any_router() { seconds(2) } else { ROUTERS_RELOADED };
    if ctx.due_or_requeue(state.published.unwrap_or(ctx.now) + grace) {
        return Break(wording::self_check(exposure.host, result).into());
    }
    Break(Wait::InProgress)
}

fn probe_when_due(ctx: &mut Context<'_>, state: &Check, exposure: &Exposure<'_>, routers: Vec<String>) {
    let Exposure { host, challenge, .. } = *exposure;
    if ctx.due_or_requeue(state.next_probe) {
        let (answer, router_host) = (challenge.answer.clone(), state.router_host.clone());
        let probe = Probe { host: host.to_owned(), path: challenge.path(), answer, routers, router_host };
        ctx.start(Operation::Probe(exposure.id()), Effect::Probe(probe));
    }
}

/// Takes in the result of a probe of an exposer.
pub fn probed(checks: &mut Checks, probe: &Probe, result: ProbeResult, now: Time) {
    if let Some(state) = checks.get_mut(&id_of(&probe.host, &probe.path)) {
        state.probed(result.passes(), millis(25), now);
        state.result = Some(result);
    }
}
