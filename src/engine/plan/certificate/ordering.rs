//! Driving a recorded order to a stored certificate.

use std::sync::Arc;

use super::attempt::Attempt;
use super::backoff::{Cost, Verdict, drop_order, end_order, wait_out_limit};
use super::job::{Job, push_recent};
use super::live_order::LiveOrder;
use super::membership::replace_current;
use super::recording::plan_again;
use super::{proving, upkeep};
use crate::engine::lanes::Lane;
use crate::engine::step::{Flow, Pause, Step};
use crate::engine::{budget, claims};
use crate::model::{
    AuthorizationStatus, Backoff, CaRequest, Chain, Challenge, Current, Duration, Issuer, KeyChange, Order,
    OrderStatus, OrderView, Problem, Reason, Time, hours, minutes, seconds, wording,
};

/// How long a CA may take to issue, or stay out of reach, before its order is given up.
const LONGEST_ORDER: Duration = hours(48);

pub fn drive(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &mut Attempt) -> Flow {
    let Some(order) = job.record.order.clone() else { return Ok(()) };
    (attempt.placed, attempt.issuer, attempt.without_replaces) = (None, Some(order.issuer.clone()), false);
    attempt.deactivated.clear();
    attempt.lookout = Default::default();
    if attempt.live.url != order.url {
        attempt.live = LiveOrder::of(&order.url);
    }
    let at_this_account =
        |backoff: &&Backoff| backoff.limit.as_ref().is_some_and(|limit| limit.account == order.account);
    let in_force = budget::limit_on_order(step.world, job.key, step.now).map(|(_, limit)| limit);
    for limit in job.record.backoff.as_deref().filter(at_this_account).into_iter().chain(in_force) {
        attempt.live.limited_until = attempt.live.limited_until.max(limit.until);
    }
    // Once the CA has been asked about every name, the order may already have cost a certificate.
    let committed = order.challenges.iter().all(|proof| proof.accepted);
    let superseded = job.orderable.is_empty() || job.request().is_ok_and(|request| request.digest != order.request);
    let overdue =
        step.reached(if committed { last_moment(attempt, &order) } else { order.started + longest_validation(step) });
    if !committed && (superseded || overdue) {
        return drop_order(step, job, attempt);
    }
    let flow = match step.world.issuer(&order.issuer).filter(|issuer| issuer.spec.is_ok()) {
        Some(issuer) => drive_at(step, job, attempt, &order, issuer),
        None => match job.request() {
            Ok(_) => return drop_order(step, job, attempt),
            Err(problem) => Err(problem.into()),
        },
    };
    let blocked = flow.as_ref().is_err_and(|pause| pause.problem().is_some());
    if overdue && blocked && job.record.order.is_some() && attempt.live.chain.is_none() {
        return drop_order(step, job, attempt);
    }
    flow
}

/// A certificate that may have been issued is worth the wait for a limit, however long.
fn last_moment(attempt: &Attempt, order: &Order) -> Time {
    (order.started + LONGEST_ORDER).max(attempt.live.limited_until + hours(1))
}

/// The most that proving all names may take.
fn longest_validation(step: &Step<'_>) -> Duration {
    let config = &step.world.config;
    proving::slow_balancer_patience(config).max(config.dns_timeout) + minutes(15)
}

fn drive_at(
    step: &mut Step<'_>,
    job: &mut Job<'_>,
    attempt: &mut Attempt,
    order: &Order,
    issuer: &Arc<Issuer>,
) -> Flow {
    if step.account(issuer, Duration::MAX)?.id != order.account {
        return drop_order(step, job, attempt);
    }
    attempt.turn_to(step, issuer);
    if let Some(limit) = budget::limit_on_order(step.world, job.key, step.now).filter(|_| attempt.live.chain.is_none())
    {
        // Another CA is a way round a limit, and needs a certificate of its own in any case.
        if job.request().is_ok_and(|request| request.issuer.directory() != issuer.directory()) {
            return drop_order(step, job, attempt);
        }
        attempt.live.stale = true;
        wait_out_limit(step, job, limit)?;
    }
    let Some(view) = attempt.live.view.clone().filter(|_| !attempt.live.stale || attempt.live.chain.is_some()) else {
        let authorizations = attempt.live.view.is_none();
        let failing = step.pause_of(&Lane::Finalize).or(step.pause_of(&Lane::Download));
        return Err(step
            .ask_ca(issuer, Lane::Poll, CaRequest::ReadOrder { url: order.url.clone(), authorizations })
            .or(failing));
    };
    if view.status == OrderStatus::Invalid {
        return fail(step, job, attempt, verdict_on_invalid(step, order, &view));
    }
    // Whoever had it validated, it was not us.
    let taken = |proof: &Challenge| {
        attempt.live.is_proved(proof) || attempt.live.status_of(proof) == Some(AuthorizationStatus::Validating)
    };
    if order
        .challenges
        .iter()
        .any(|proof| !proof.accepted && taken(proof) && proof.http().is_some() && issuer.is_shared())
    {
        return drop_order(step, job, attempt);
    }
    let closed = order.challenges.iter().filter(|proof| !attempt.is_open(order, proof));
    closed.filter_map(|proof| proof.txt()).for_each(|txt| upkeep::withdraw(step, attempt, txt));

    let (record, preconditions) = (step.world.record_key(job.key), job.preconditions.clone().ok_or(Pause::Busy)?);
    let url = order.url.clone();
    match view.status {
        OrderStatus::Pending => validate(step, job, attempt, order, issuer),
        OrderStatus::Ready if !step.reached(last_moment(attempt, order)) || !attempt.live.finalized => {
            hold_claim(step, job, attempt, order)?;
            if attempt.live.finalized && !step.reached(attempt.live.next_poll) {
                return Err(Pause::Busy);
            }
            Err(step.ask_ca(issuer, Lane::Finalize, CaRequest::Finalize { url, record, preconditions }))
        }
        OrderStatus::Valid => match attempt.live.chain.clone() {
            None => Err(step.ask_ca(issuer, Lane::Download, CaRequest::Download { url, record, preconditions })),
            Some(chain) => promote(step, job, attempt, order, issuer, *chain),
        },
        _ if step.reached(last_moment(attempt, order)) => {
            let problem = Problem::new(
                Reason::OrderRejected,
                "The CA has not issued the certificate within two days",
                "Ask the CA's operator",
            );
            fail(step, job, attempt, Verdict::on(order, problem, Cost::Order, step.now))
        }
        _ => Err(poll(step, attempt, issuer, false)),
    }
}

/// See `claims` for why nothing is done before the echo.
fn hold_claim(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &mut Attempt, order: &Order) -> Flow {
    if attempt.live.echoed {
        return Ok(());
    }
    let version = job.preconditions.as_ref().map_or(u64::MAX, |preconditions| preconditions.version);
    if !step.world.store.has_watched(&step.world.record_key(job.key), version) {
        step.reached(step.now + seconds(1));
        return Err(Pause::Busy);
    }
    let untouched = !order.challenges.is_empty() && order.challenges.iter().all(|proof| !proof.accepted);
    if untouched && claims::taken(step.world, step.board, job.key, &order.account, step.now).is_some() {
        return drop_order(step, job, attempt);
    }
    attempt.live.echoed = true;
    Ok(())
}

fn validate(
    step: &mut Step<'_>,
    job: &mut Job<'_>,
    attempt: &mut Attempt,
    order: &Order,
    issuer: &Arc<Issuer>,
) -> Flow {
    hold_claim(step, job, attempt, order)?;
    let proving = proving::prove(step, job, attempt, order, issuer);
    let any_asked = order.challenges.is_empty() || order.challenges.iter().any(|proof| proof.accepted);
    let polling = if any_asked {
        poll(step, attempt, issuer, order.challenges.len() > 1 || attempt.live.is_slow())
    } else {
        Pause::Busy
    };
    if polling.problem().is_some() {
        attempt.live.last_out_of_reach = step.now;
    }
    let looked_for_a_minute = attempt.live.first_seen.unwrap_or(step.now) + minutes(1);
    let deadline = (attempt.live.resumed(order) + longest_validation(step)).max(looked_for_a_minute);
    if attempt.verdict.is_none() && step.reached(deadline) {
        let problem = Problem::new(
            Reason::ValidationFailed,
            "The CA has not finished validating in time",
            "Check the CA's status page",
        );
        return fail(step, job, attempt, Verdict::on(order, problem, Cost::Validation, step.now));
    }
    Err(proving.or(polling))
}

fn poll(step: &mut Step<'_>, attempt: &Attempt, issuer: &Arc<Issuer>, authorizations: bool) -> Pause {
    let accepting = step.lanes.any_busy(|lane| matches!(lane, Lane::Accept(_) | Lane::Write));
    if accepting || !step.reached(attempt.live.next_poll) {
        return step.pause_of(&Lane::Poll);
    }
    step.ask_ca(issuer, Lane::Poll, CaRequest::ReadOrder { url: attempt.live.url.clone(), authorizations })
}

fn verdict_on_invalid(step: &Step<'_>, order: &Order, view: &OrderView) -> Verdict {
    let failed = order.challenges.iter().filter(|proof| proof.accepted).filter_map(|proof| {
        let Some(authorizations) = &view.authorizations else { return Some((proof, view.error.as_ref())) };
        let own = authorizations.iter().find(|given| given.url == proof.authorization)?;
        (own.status == AuthorizationStatus::Invalid).then_some((proof, own.error.as_ref().or(view.error.as_ref())))
    });
    let failed: Vec<_> = failed.collect();
    let names: Vec<_> = (failed.iter())
        .map(|(proof, error)| {
            (proof.name.clone(), wording::validation_failed(&proof.name, *error, proof.self_check_failure.as_ref()))
        })
        .collect();
    let Some((_, first)) = names.first() else {
        let lapsed =
            || Problem::new(Reason::OrderRejected, "The order expired or was withdrawn at the CA", "A new one follows");
        let cost = if view.error.is_some() { Cost::Order } else { Cost::Nothing };
        return Verdict::on(order, view.error.as_ref().map_or_else(lapsed, wording::ca_refused), cost, step.now);
    };
    let check_failed = failed.iter().any(|(proof, _)| proof.self_check_failure.is_some() && proof.http().is_some());
    Verdict { check_failed, names: names.clone(), ..Verdict::on(order, first.clone(), Cost::Validation, step.now) }
}

fn fail(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, verdict: Verdict) -> Flow {
    attempt.verdict = Some(verdict);
    Err(plan_again(step, job))
}

fn promote(
    step: &mut Step<'_>,
    job: &mut Job<'_>,
    attempt: &mut Attempt,
    order: &Order,
    issuer: &Issuer,
    chain: Chain,
) -> Flow {
    let certificate = chain.certificate;
    let flaw = if !certificate.names.cover(&job.key.names) {
        Some((format!("is for {}", certificate.names), "Ask the CA's operator"))
    } else if certificate.not_after <= step.now {
        Some((
            format!("expired at {} by the controller's clock", certificate.not_after),
            "Check the clock on the controller's nodes",
        ))
    } else {
        None
    };
    if let Some((flaw, fix)) = flaw {
        let problem =
            Problem::new(Reason::CertificateRejected, format!("The certificate that the CA issued {flaw}"), fix);
        return fail(step, job, attempt, Verdict::on(order, problem, Cost::Order, step.now));
    }
    // Allows for a CA whose clock is a little ahead.
    let slack = certificate.lifetime() / 100;
    let (directory, window) = (issuer.directory().map(Into::into), chain.advice.window);
    if job.record.current.as_ref().is_some_and(|old| old.directory != directory) {
        job.record.issued.clear();
    }
    end_order(job, attempt, step.now);
    let current = Current {
        certificate: certificate.into(),
        obtained: step.now,
        account: Some(order.account.as_str().into()),
        directory,
        order_url: Some(order.url.clone()),
        profile: order.profile.clone(),
        window,
        born_due: window.is_some_and(|window| window.start <= step.now + slack),
        revoked: false,
    };
    replace_current(job, current);
    let record = &mut job.record;
    push_recent(&mut record.issued, [step.now], budget::ISSUES_KEPT);
    (record.next_key, record.backoff, record.dropped) = (None, None, None);
    Err(job.write(step, KeyChange::Promote(chain.pem)))
}
