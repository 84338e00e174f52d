//! Driving a recorded order to a stored certificate.

pub mod ending;
pub mod placing;
mod recording;
mod validating;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use self::ending::{drop_order, fail, store_certificate};
use super::{State, WorkingCopy};
use crate::engine::policy::backoff::{Cost, OrderFailure};
use crate::engine::policy::solver::Reach;
use crate::engine::reconcile::certificate::challenge::{dns01, http01};
use crate::engine::reconcile::certificate::lookups::hosts::HostLookup;
use crate::engine::reconcile::certificate::state::Preparation;
use crate::engine::reconcile::certificate::state::live_order::LiveOrder;
use crate::engine::reconcile::certificate::state::phase::Phase;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::rate_limits;
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    AuthorizationStatus, Backoff, CaRequest, Chain, Challenge, Diagnostic, Duration, Issuer, Order, OrderStatus,
    Reason, Time, days, doubling, hours, minutes, seconds, wording,
};

/// How long an order is kept at most. Let's Encrypt's expire after a week.
const LONGEST_ORDER: Duration = days(7);
/// How long an order may stand still at the CA before that counts as an outage.
const STALLED_AFTER: Duration = minutes(2);

/// How an order ends.
enum End {
    Drop,
    Fail(OrderFailure),
    Store(Box<Chain>),
}

pub fn drive(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, state: &mut State) -> Wait {
    let Some(order) = cert.record.order.clone() else { return Wait::InProgress };
    state.report.issuer = Some(order.issuer.clone());
    state.attempt.preparation = Preparation::default();
    state.phase.resume(&order.url, ctx.now);
    let last_moment = extend_for_rate_limits(ctx, cert, &mut state.phase, &order);

    // Once the CA has been asked about every name, the order may already have cost a certificate.
    let committed = order.challenges.iter().all(|challenge| challenge.accepted);
    let request = cert.request().ok();
    let superseded = cert.orderable.is_empty()
        || cert.pause(Some(&order.issuer)).is_some()
        || request.as_ref().is_some_and(|request| !request.digest().matches(&order.request));
    // A production certificate may have been adopted since a staging order was placed.
    let is_unasked_staging = ctx.cache.issuer(&order.issuer).is_some_and(|issuer| issuer.staging)
        && request.as_ref().is_none_or(|request| request.issuer.key != order.issuer)
        && cert.replaces_production();
    let other_issuer =
        request.map(|request| request.issuer).filter(|issuer| issuer.key != order.issuer && !cert.orderable.is_empty());
    // Drop the order if the certificate moves to another CA, which needs a new order whatever this one brings.
    let own_ca = ctx.cache.issuer(&order.issuer).and_then(|issuer| issuer.directory());
    let leaves_ca = other_issuer.as_ref().is_some_and(|issuer| issuer.directory() != own_ca);
    let overdue = ctx.due_or_requeue(if committed {
        last_moment
    } else {
        order.started + validating::longest(&ctx.cache.config)
    });
    if leaves_ca || is_unasked_staging || (!committed && (superseded || overdue)) {
        return drop_order(ctx, cert, &state.phase);
    }
    let wait = match ctx.cache.issuer(&order.issuer).filter(|issuer| issuer.spec.is_ok()) {
        Some(issuer) => match advance(ctx, cert, state, &order, issuer, last_moment) {
            Break(wait) => wait,
            Continue(End::Drop) => return drop_order(ctx, cert, &state.phase),
            Continue(End::Fail(failure)) => return fail(ctx, state, Some(&order), failure),
            Continue(End::Store(chain)) => {
                return store_certificate(ctx, cert, state, &order, issuer, *chain);
            }
        },
        None => match cert.request() {
            Ok(_) => return drop_order(ctx, cert, &state.phase),
            Err(problem) => problem.into(),
        },
    };
    if overdue && wait.problem().is_some() && state.phase.live().is_none_or(|live| live.chain.is_none()) {
        return drop_order(ctx, cert, &state.phase);
    }
    wait
}

/// Returns when to give the order up. A rate limit extends that time, since a certificate may already have been issued.
fn extend_for_rate_limits(ctx: &Context<'_>, cert: &WorkingCopy<'_>, phase: &mut Phase, order: &Order) -> Time {
    let at_this_account =
        |backoff: &&Backoff| backoff.limit.as_ref().is_some_and(|limit| limit.account == order.account);
    let own = cert.record.backoff.as_deref().filter(at_this_account);
    let in_force = rate_limits::on_recorded_order(ctx.cache, cert.key, ctx.now).map(|limit| limit.backoff);
    let limited_until = phase.live_mut().map(|live| {
        live.limited_until =
            own.into_iter().chain(in_force).map(|backoff| backoff.until).fold(live.limited_until, Time::max);
        live.limited_until
    });
    (order.started + LONGEST_ORDER).max(limited_until.unwrap_or_default() + hours(1))
}

/// Takes the next step that the order's status calls for, and continues only once the order is at its end.
fn advance(
    ctx: &mut Context<'_>,
    cert: &mut WorkingCopy<'_>,
    state: &mut State,
    order: &Order,
    issuer: &Arc<Issuer>,
    last_moment: Time,
) -> Flow<End> {
    if ctx.require_account(issuer, Duration::MAX)?.id != order.account {
        return Continue(End::Drop);
    }
    state.use_issuer(ctx, issuer);
    let Some(live) = state.phase.live_mut() else { return Break(Wait::InProgress) };
    if let Some(chain) = &live.chain {
        return Continue(End::Store(chain.clone()));
    }
    if let Some(limit) = rate_limits::on_recorded_order(ctx.cache, cert.key, ctx.now) {
        live.stale = true;
        ctx.block_until(limit.backoff.until, || limit.problem_for(cert.key))?;
    }
    let Some(status) = live.status().filter(|_| !live.stale) else {
        return Break(read_again(ctx, live, issuer, order));
    };
    if status != OrderStatus::Invalid {
        if issuer.is_shared() && live.was_validated_by_another(order) {
            return Continue(End::Drop);
        }
        let (open, closed): (Vec<_>, Vec<_>) = order.challenges.iter().partition(|challenge| live.is_open(challenge));
        let unused =
            closed.iter().filter_map(|it| it.txt()).filter(|txt| !open.iter().any(|it| dns01::is_needed_by(it, txt)));
        unused.for_each(|txt| dns01::clean_up(ctx, &state.txt_removals, txt));
    }
    if matches!(status, OrderStatus::Pending | OrderStatus::Ready) && !live.holds_locks {
        if !confirm_name_locks(ctx, cert, order)? {
            return Continue(come_second(state, order, ctx.now));
        }
        live.holds_locks = true;
    }
    let Some(preconditions) = cert.preconditions.clone() else { return Break(Wait::InProgress) };
    let (url, record) = (order.url.clone(), ctx.cache.record_key(cert.key));
    let not_signing = || wording::ca_failed("it has the order, but does not finish signing");
    match status {
        OrderStatus::Invalid => Continue(End::Fail(validating::failure_of(cert, order, live, ctx.now))),
        OrderStatus::Pending => {
            if !can_expose(ctx, cert, &mut state.hosts, order, live)? {
                return Continue(End::Drop);
            }
            let (checks, names) = (&mut state.attempt.checks, &mut state.report.names);
            let validation =
                validating::Validation { order, issuer, live, checks, txt_removals: &mut state.txt_removals, names };
            let wait = match validation.advance(ctx, cert) {
                Continue(failure) => return Continue(End::Fail(failure)),
                Break(wait) => wait,
            };
            let is_cas_turn = order.challenges.iter().all(|it| it.accepted && !needs_exposer_to_begin(ctx, live, it));
            let not_validating = || {
                wording::validation_stands_still(
                    "it has the order, but does not finish validating",
                    order.self_check_failure(),
                )
            };
            Break(if is_cas_turn { wait.or(stalled(ctx, live, issuer, not_validating)) } else { wait })
        }
        OrderStatus::Ready if !live.finalized => {
            Break(ctx.start_at_ca(issuer, Operation::Finalize, CaRequest::Finalize { url, record, preconditions }))
        }
        _ if (status != OrderStatus::Valid || ctx.operations.wait_of(&Operation::Download).problem().is_some())
            && ctx.due_or_requeue(last_moment.min(given_up_at(cert, live, issuer))) =>
        {
            let problem = wording::ca_failed("it has not handed over the certificate for hours");
            Continue(End::Fail(OrderFailure::new(problem, Cost::Order, ctx.now)))
        }
        // The CA has answered a finalize and left the order ready, so it is repeated only slowly.
        OrderStatus::Ready if ctx.due_or_requeue(live.next_poll) => {
            let wait = ctx.start_at_ca(issuer, Operation::Finalize, CaRequest::Finalize { url, record, preconditions });
            Break(wait.or(stalled(ctx, live, issuer, not_signing)))
        }
        OrderStatus::Ready => Break(stalled(ctx, live, issuer, not_signing)),
        OrderStatus::Processing => {
            Break(live.poll(ctx, issuer, order, false).or(stalled(ctx, live, issuer, not_signing)))
        }
        OrderStatus::Valid => {
            Break(ctx.start_at_ca(issuer, Operation::Download, CaRequest::Download { url, record, preconditions }))
        }
    }
}

/// The wait for a step that is the CA's to take. If it takes too long, the CA counts as unavailable.
fn stalled(ctx: &mut Context<'_>, live: &LiveOrder, issuer: &Issuer, problem: impl Fn() -> Diagnostic) -> Wait {
    let patience = issuer.fallback().map_or(STALLED_AFTER, |fallback| fallback.after().min(STALLED_AFTER));
    if !ctx.due_or_requeue(live.moved_at + patience) {
        return Wait::InProgress;
    }
    problem().into()
}

/// When to give up an order whose certificate the CA does not hand over. The next order may cost a second certificate,
/// so it waits until one is urgently needed and the fallback has had its turn.
fn given_up_at(cert: &WorkingCopy<'_>, live: &LiveOrder, issuer: &Issuer) -> Time {
    let failures = cert.record.backoff.as_ref().map_or(0, |backoff| backoff.failures);
    let patience = doubling(hours(2), failures, days(2)) + issuer.fallback().map_or(Duration::ZERO, |it| it.after());
    live.moved_at.max(live.limited_until).max(cert.urgent_from()) + patience
}

/// Whether each HTTP-01 challenge that the CA has not been asked about still has a target that routes its host.
fn can_expose(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    hosts: &mut HostLookup,
    order: &Order,
    live: &LiveOrder,
) -> Flow<bool> {
    let mut by_http = order.challenges.iter().filter(|challenge| challenge.http().is_some()).peekable();
    if cert.orderable.is_empty() && by_http.clone().any(|challenge| needs_exposer_to_begin(ctx, live, challenge)) {
        return Continue(false);
    }
    if by_http.peek().is_some() {
        hosts.require(ctx, cert, Duration::MAX)?;
    }
    Continue(by_http.all(|challenge| challenge.accepted || cert.reach(&challenge.name) == Reach::Routed))
}

/// Whether the CA has yet to be asked about this challenge, so that it still needs an exposer.
/// `accepted` does not tell, since the record is written before the request is sent.
fn needs_exposer_to_begin(ctx: &Context<'_>, live: &LiveOrder, challenge: &Challenge) -> bool {
    let is_asked =
        live.posted.contains(&challenge.url) || ctx.operations.is_in_flight(&Operation::Accept(challenge.name.clone()));
    !is_asked && live.status_of(challenge).is_none_or(|status| status == AuthorizationStatus::Pending)
}

fn read_again(ctx: &mut Context<'_>, live: &LiveOrder, issuer: &Arc<Issuer>, order: &Order) -> Wait {
    // Report a failing finalize or download, since that is why the order is read again.
    let failing = ctx.operations.wait_of(&Operation::Finalize).or(ctx.operations.wait_of(&Operation::Download));
    live.read(ctx, issuer, order, false).or(failing)
}

/// Ends an order that lost the race for its names.
/// A second loss within five minutes is a failure, so that it backs off and is reported.
fn come_second(state: &mut State, order: &Order, now: Time) -> End {
    // Do not count one order twice: it comes here again for as long as the write that drops it fails.
    let earlier = state.came_second.filter(|earlier| *earlier != order.started && now < *earlier + minutes(5));
    if earlier.is_none() {
        state.came_second = Some(order.started);
        return End::Drop;
    }
    let cause = "Twice in a row, another certificate was being ordered for one of these names at the same time";
    let problem = Diagnostic::new(Reason::Conflict, cause, "Look for another namespace that asks for the same host");
    End::Fail(OrderFailure::new(problem, Cost::Nothing, now))
}

/// Waits for the watch to show the record, and then tells whether the order's names and exposers are its own.
fn confirm_name_locks(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, order: &Order) -> Flow<bool> {
    let version = cert.preconditions.as_ref().map_or(u64::MAX, |preconditions| preconditions.version);
    if !ctx.cache.store.has_watched(&ctx.cache.record_key(cert.key), version) {
        ctx.requeue_after(seconds(1));
        return Break(Wait::InProgress);
    }
    let untouched = !order.challenges.is_empty() && order.challenges.iter().all(|challenge| !challenge.accepted);
    let is_served_elsewhere = |challenge: &Challenge| {
        challenge.http().is_some_and(|http| http01::is_served_elsewhere(ctx, cert, &challenge.name, &http.token))
    };
    let is_taken = ctx.shared.name_locks.locked_name(ctx.cache, cert.key, &order.account, ctx.now).is_some()
        || order.challenges.iter().any(|challenge| http01::has_lost_its_pin(cert, challenge))
        || (ctx.cache.is_shared(&order.issuer) && order.challenges.iter().any(is_served_elsewhere));
    Continue(!(untouched && is_taken))
}
