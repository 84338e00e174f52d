//! From the need for a certificate to a placed order: all that comes before the CA is asked.

use std::ops::ControlFlow::{Break, Continue};

use crate::engine::policy::gates::{self, Gate};
use crate::engine::policy::hiding::{self, Validation};
use crate::engine::policy::renewal::{self, Need};
use crate::engine::policy::request::Request;
use crate::engine::policy::solver::{self, ChosenSolver, Solvers};
use crate::engine::reconcile::certificate::challenge::dns01::{self, TxtPlaces};
use crate::engine::reconcile::certificate::order::recording;
use crate::engine::reconcile::certificate::state::phase::{Phase, Placement};
use crate::engine::reconcile::certificate::{State, WorkingCopy};
use crate::engine::runtime::{Context, Operation, Urgency};
use crate::engine::shared::name_locks::{self, Lock};
use crate::engine::shared::{NameProgress, NameReports, rate_limits};
use crate::engine::wait::{Flow, OrBlock, Wait, wait_for};
use crate::model::{
    Account, CaRequest, Diagnostic, Duration, Issuer, KeyChange, Labels, Reason, SelfCheck, days, millis, minutes,
    seconds, wording,
};

/// How soon a changed account Secret or namespace label takes effect.
const FRESH: Duration = seconds(5);

pub fn order_if_needed(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, state: &mut State) -> Flow {
    state.phase.forget_recorded();
    requeue_for_renewal(ctx, cert);
    // Wait for a request in flight to end, so that the order's names stay locked and its outcome is counted.
    let in_flight =
        [Operation::PlaceOrder, Operation::Deactivate].into_iter().find(|it| ctx.operations.is_in_flight(it));
    wait_for(in_flight.map(|operation| ctx.operations.wait_of(&operation)))?;

    let request = cert.request();
    let need = cert.need(request.as_ref().ok()).filter(|_| !cert.orderable.is_empty());
    let pause = cert.pause(request.as_ref().ok().map(|request| &request.issuer.key));
    let wanted = request.as_ref().ok().filter(|_| need.is_some() && pause.is_none()).map(Request::digest);
    if !state.phase.placement().zip(wanted).is_some_and(|(placement, wanted)| placement.request.matches(wanted)) {
        state.phase.drop_unrecorded();
    }
    let Some(need) = need else {
        return wait_for(
            cert.foreseen_obstacle(ctx.shared, ctx.cache.namespace_labels(&cert.key.namespace).as_ref())
                .map(Wait::from),
        );
    };
    ctx.block_while(pause)?;
    let request = request.or_block()?;
    state.report.issuer = Some(request.issuer.key.clone());
    state.use_issuer(ctx, &request.issuer);
    let solvers = choose_solvers(ctx, cert, state, &request, Duration::MAX)?;
    let account = ctx.require_account(&request.issuer, Duration::MAX)?;
    if let Some(unrecorded) = state.phase.unrecorded().cloned() {
        return Break(recording::record_order(ctx, cert, state, unrecorded, &request, &solvers, account));
    }

    if !need.is_early() {
        state.attempt.preparation.write_trial.require(ctx, cert)?;
    }
    pass_gates(ctx, cert, state, need, &request, &account, &solvers)
        .map_break(|wait| with_hiding_advice(wait, cert, &state.attempt.txt_places, &solvers))?;
    if cert.settings().self_check != SelfCheck::Off {
        state.attempt.preparation.caa.wait(ctx, &account, &solvers, &mut state.report.names)?;
    }
    wait_for_name_locks(ctx, cert, state, &account, &solvers)?;
    ctx.block_during_outage(&request.issuer)?;
    if need.follows_an_edit() {
        state.attempt.preparation.rereads.require(ctx, cert, &request.issuer.key)?;
    }
    if cert.preconditions.is_none() {
        ctx.wait_until_idle(&Operation::Write)?;
    }
    ctx.wait_until_idle(&Operation::PlaceOrder)?;
    enter_order_limit(ctx, cert, state, gates::is_renewal(&cert.record, need))?;
    // The record is created first, since the order would be wasted if a quota or a policy refused that.
    if cert.preconditions.is_none() {
        return Break(cert.write_record(ctx, KeyChange::Keep));
    }
    // The waits above can be long, so the grant and the account are read again just before they are used.
    choose_solvers(ctx, cert, state, &request, FRESH)?;
    let account = ctx.require_account(&request.issuer, FRESH)?;
    if rate_limits::is_near_limit(ctx.cache, &account.id, ctx.now)
        && ctx.shared.name_locks.has_unrecorded_order(&account.id)
    {
        ctx.requeue_after(millis(100));
        return Break(Wait::Queued);
    }
    Break(place(ctx, cert, state, &request, account))
}

fn requeue_for_renewal(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) {
    let asked_for = cert.targets.iter().filter_map(|target| target.settings.renew);
    for time in asked_for.chain(cert.next_verdict).chain(cert.reorder_at()) {
        ctx.requeue_at(time);
    }
    if let Some(current) = &cert.record.current
        && ctx.due_or_requeue(renewal::scheduled_at(
            cert.key,
            current,
            cert.settings().renew_before,
            cert.renew_window(),
        ))
    {
        ctx.requeue_at(renewal::earliest(current));
    }
}

/// Chooses a solver for each name. If a name has none, the others are still probed, so that all problems show at once.
fn choose_solvers(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    state: &mut State,
    request: &Request,
    max_age: Duration,
) -> Flow<Solvers> {
    let by_labels = solver::needs_labels(&request.issuer);
    let namespace = if by_labels { state.namespace.require(ctx, cert, max_age)? } else { None };
    let labels = namespace.as_ref().map(|view| &view.labels);
    let (mut solvers, mut problems) = solver::choose_all(&request.issuer, cert.key, labels, |name| cert.reach(name));
    if solver::http01_names(&solvers).any(|name| request.maybe_unrouted.contains(name)) {
        state.hosts.require(ctx, cert, max_age)?;
    }
    if problems.is_empty() {
        problems = obstacles(ctx, cert, &solvers)?;
    }
    if problems.is_empty() {
        if state.phase.unrecorded().is_none() {
            dns01::locate(ctx, &state.attempt.txt_places, &solvers, &mut state.report.names)?;
        }
        problems = spare_hosts(ctx, cert, state, (&request.issuer, labels), &mut solvers)?;
    }
    let Some((_, first)) = problems.first() else { return Continue(solvers) };
    report_names(&mut state.report.names, &problems);
    state.hosts.poll(ctx, cert);
    if by_labels && state.namespace.require(ctx, cert, FRESH).is_continue() {
        ctx.requeue_after(FRESH);
    }
    if cert.settings().self_check != SelfCheck::Off {
        _ = state.attempt.preparation.preflight.probe_reachability(ctx, cert, &solvers, &mut state.report.names);
    }
    Break(first.clone().into())
}

/// Changes to HTTP-01 where a TXT record would hide the host. Returns the problems of the names that must wait.
fn spare_hosts(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    state: &State,
    (issuer, labels): (&Issuer, Option<&Labels>),
    solvers: &mut Solvers,
) -> Flow<Vec<(String, Diagnostic)>> {
    let (places, mut problems) = (&state.attempt.txt_places, Vec::new());
    for (name, chosen) in
        solvers.iter_mut().filter(|(name, it)| matches!(it, ChosenSolver::Dns01(_)) && places.hides(name))
    {
        let is_allowed = solver::allows_http01(issuer, name, &cert.key.namespace, labels);
        if is_allowed {
            state.hosts.require(ctx, cert, Duration::MAX)?;
        }
        let is_routed = cert.exposer_place(name).is_some_and(|place| place.routing.obstacle.is_none());
        let validation = hiding::choose(&cert.record, name, is_allowed && is_routed, ctx.now);
        match validation {
            Validation::Http01 => *chosen = ChosenSolver::Http01,
            Validation::Dns01 => continue,
            Validation::Wait => problems.push((name.clone(), wording::would_hide_host(name, None))),
        }
        if validation == Validation::Wait || hiding::has_failed_validation(&cert.record) {
            places.poll(ctx, name);
        }
    }
    Continue(problems)
}

/// Adds the fixes for DNS-01 to the failure of an HTTP-01 validation that stood in for it.
fn with_hiding_advice(wait: Wait, cert: &WorkingCopy<'_>, places: &TxtPlaces, solvers: &Solvers) -> Wait {
    match (wait, solver::http01_names(solvers).find(|name| places.hides(name))) {
        (Wait::Blocked { problem, next_try }, Some(name)) if hiding::has_failed_validation(&cert.record) => {
            Wait::Blocked { problem: wording::would_hide_host(name, Some(&problem)), next_try }
        }
        (wait, _) => wait,
    }
}

/// What keeps an exposer from each HTTP-01 name. No order is spent until that is fixed.
fn obstacles(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, solvers: &Solvers) -> Flow<Vec<(String, Diagnostic)>> {
    let mut obstacles = Vec::new();
    for place in solver::http01_names(solvers).filter_map(|name| cert.exposer_place(name)) {
        let Some(obstacle) = place.routing.obstacle else { continue };
        // A new Gateway's controller needs a moment to take it up.
        if !ctx.due_or_requeue(place.owner.created + seconds(5)) {
            return Break(Wait::InProgress);
        }
        obstacles.push((place.routing.host, obstacle));
    }
    Continue(obstacles)
}

fn report_names(names: &mut NameReports, problems: &[(String, Diagnostic)]) {
    *names = NameReports::default();
    problems.iter().for_each(|(name, problem)| names.set(name, NameProgress::Blocked(problem.clone())));
}

fn pass_gates(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    state: &mut State,
    need: Need,
    request: &Request,
    account: &Account,
    solvers: &Solvers,
) -> Flow {
    let (key, record) = (cert.key, &cert.record);
    let candidate = cert.candidate(need, request, &account.id, ctx.shared);
    let rationed = candidate.next_for_namespace.is_some();
    let (attempt, names) = (&mut state.attempt, &mut state.report.names);
    let mut preflight = |ctx: &mut Context<'_>| {
        attempt.preparation.preflight.run(ctx, cert, solvers, &account.thumbprint, &mut attempt.checks, names)
    };
    if let Some(closed) =
        gates::first_closed(&candidate, rate_limits::in_force(ctx.cache, &account.id, ctx.now), ctx.now)
    {
        ctx.requeue_at(closed.until);
        match closed.gate {
            Gate::RateLimit | Gate::CertificatesAWeek | Gate::RenewWindow => {}
            // Check again soon, since an order under way may succeed and make room.
            Gate::NamespaceShare => ctx.requeue_after(minutes(1)),
            Gate::Backoff { preflight_from } => {
                if preflight_from.is_some_and(|time| ctx.due_or_requeue(time)) && preflight(ctx).is_continue() {
                    return Continue(());
                }
                report_names(names, record.backoff.as_ref().map_or(&[], |backoff| &backoff.names));
            }
        }
        return Break(Wait::Blocked { problem: closed.problem, next_try: Some(closed.until) });
    }
    let is_proven = |name: &&String| ctx.shared.name_locks.is_proven_outside(&key.namespace, name, ctx.now);
    let held_elsewhere = name_locks::held_elsewhere(ctx.cache, key, &account.id)
        .filter(|name| solvers.get(*name) == Some(&ChosenSolver::Http01))
        .or_else(|| solver::http01_names(solvers).find(is_proven));
    let wasteful = rationed && ctx.shared.namespace_orders.needs_preflight(&key.namespace, ctx.now);
    let needed = gates::needs_preflight(record, cert.settings().self_check, held_elsewhere.is_some(), wasteful);
    if !needed || solver::http01_names(solvers).next().is_none() {
        return Continue(());
    }
    preflight(ctx).map_break(|wait| match (wait, held_elsewhere) {
        (Wait::Blocked { problem, next_try }, Some(name)) => {
            Wait::Blocked { problem: wording::held_elsewhere(name, &problem), next_try }
        }
        (wait, _) => wait,
    })
}

fn wait_for_name_locks(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    state: &mut State,
    account: &Account,
    solvers: &Solvers,
) -> Flow {
    let locked_out_since = &mut state.attempt.preparation.locked_out_since;
    let Some(lock) = ctx.shared.name_locks.locked_name(ctx.cache, cert.key, &account.id, ctx.now) else {
        *locked_out_since = None;
        return Continue(());
    };
    ctx.requeue_after(seconds(5));
    if !ctx.due_or_requeue(*locked_out_since.get_or_insert(ctx.now) + seconds(10)) {
        return Break(Wait::InProgress);
    }
    if cert.settings().self_check != SelfCheck::Off && name_locks::is_contested(ctx.cache, cert.key) {
        let (attempt, unreported) = (&mut state.attempt, &mut NameReports::default());
        let preflight = &mut attempt.preparation.preflight;
        if preflight.run(ctx, cert, solvers, &account.thumbprint, &mut attempt.checks, unreported).is_continue() {
            ctx.shared.name_locks.note_proven(&cert.key.namespace, solver::http01_names(solvers), ctx.now);
        }
    }
    let (cause, fix) = match lock {
        Lock::Order(name) => (
            format!("Another order for {name} is under way, and the CA would mix the two up"),
            "This one starts when that one has ended",
        ),
        Lock::DroppedOrder(name) => (
            format!("Another namespace has dropped its order for {name}, and routers may still serve that challenge"),
            "This one starts within a minute",
        ),
    };
    Break(Diagnostic::new(Reason::Conflict, cause, fix).into())
}

fn enter_order_limit(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, state: &mut State, renewal: bool) -> Flow {
    // A Route with no certificate ranks as one that has a day left.
    let deadline = cert.record.current.as_ref().map_or(ctx.now + days(1), |current| current.certificate.not_after);
    state.report.wants_turn = true;
    let admitted = ctx.order_limit.try_enter(cert.key, Urgency { deadline, renewal });
    if admitted { Continue(()) } else { Break(Wait::Queued) }
}

fn place(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    state: &mut State,
    request: &Request,
    account: Account,
) -> Wait {
    let same_ca =
        cert.record.current.as_ref().filter(|current| current.directory.is_some() && !cert.leaves_ca(request));
    let replaces = same_ca
        .and_then(|current| current.certificate.ari_id.clone())
        .filter(|_| !state.attempt.preparation.without_replaces);
    let order = CaRequest::PlaceOrder { names: cert.key.names.clone(), profile: request.profile.clone(), replaces };
    let wait = ctx.start_at_ca(&request.issuer, Operation::PlaceOrder, order);
    if ctx.has_started(&Operation::PlaceOrder) {
        if request.issuer.is_shared() {
            ctx.shared.namespace_orders.placed(&cert.key.namespace, ctx.now);
        }
        state.phase = Phase::Placing(Placement { request: request.digest().clone(), account: account.id });
    }
    wait
}
