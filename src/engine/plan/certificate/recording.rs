//! Writing a new order down, with its key and its proofs, before anything is done about it.

use super::attempt::Attempt;
use super::backoff::{Cost, Verdict};
use super::job::{Job, Request, push_recent};
use super::live_order::LiveOrder;
use super::placing::Ways;
use super::solver::Way;
use crate::engine::claims;
use crate::engine::lanes::Lane;
use crate::engine::queue::Work;
use crate::engine::step::{Flow, Pause, Step};
use crate::model::{
    Account, Authorization, AuthorizationStatus, CaRequest, Challenge, Duration, Http01Challenge, KeyChange, Method,
    OfferedChallenge, Order, OrderStatus, OrderView, Pin, Problem, Reason, TxtValue, challenge_path, days,
    exposer_name, is_token, txt_value, wording,
};

const PINS_PER_NAME: usize = 3;

pub fn record_order(
    step: &mut Step<'_>,
    job: &mut Job<'_>,
    attempt: &mut Attempt,
    request: &Request,
    ways: &Ways,
) -> Flow {
    let account = step.account(&request.issuer, Duration::MAX)?;
    let Some(view) = attempt.placed.clone().filter(|_| account.id == attempt.placing.1) else {
        attempt.placed = None;
        return Err(plan_again(step, job));
    };
    let Some(authorizations) = &view.authorizations else {
        return Err(step.ask_ca(
            &request.issuer,
            Lane::Poll,
            CaRequest::ReadOrder { url: view.url, authorizations: true },
        ));
    };
    // Another leader's order may have appeared since this one was placed.
    if claims::recorded_rival(step.world, job.key, &account.id).is_some() {
        attempt.placed = None;
        return Err(plan_again(step, job));
    }
    let unearned: Vec<&Authorization> =
        authorizations.iter().filter(|given| is_unearned(step, job, request, ways, given)).collect();
    if let Some(again) = unearned.iter().find(|given| attempt.deactivated.contains(&given.name)) {
        return refuse(step, job, attempt, wording::not_validated_here(&again.name));
    }
    if !unearned.is_empty() {
        let authorizations = unearned.iter().map(|given| given.url.clone()).collect();
        attempt.deactivating = unearned.iter().map(|given| given.name.clone()).collect();
        return Err(step.ask_ca(&request.issuer, Lane::Deactivate, CaRequest::Deactivate { authorizations }));
    }
    // Pins outlive their certificate, since a create that timed out can still land. By now none can.
    let record = &job.record;
    if record.dropped.is_none() && record.backoff.is_none() && step.now > record.last_attempt + days(1) {
        job.record.pins.clear();
    }
    let challenges = match proofs_for(job, attempt, &view, &account, ways, request) {
        Ok(challenges) => challenges,
        Err(problem) => return refuse(step, job, attempt, problem),
    };

    let record = &mut job.record;
    record.order = Some(Box::new(Order {
        url: view.url.clone(),
        issuer: request.issuer.key.clone(),
        account: account.id,
        thumbprint: account.thumbprint,
        profile: request.profile.clone(),
        request: request.digest.clone(),
        started: step.now,
        clock_skew: account.clock_skew.as_secs(),
        challenges,
    }));
    (record.choice, record.last_attempt) = (request.chosen.to_remember(), step.now);
    let has_key = record.next_key.replace(request.key_algorithm) == Some(request.key_algorithm);
    attempt.live = LiveOrder::of(&view.url);
    attempt.live.saw(view, Duration::ZERO, step.now);
    attempt.checks.clear();
    attempt.lookout.rehearsal = None;
    Err(job.write(step, if has_key { KeyChange::Keep } else { KeyChange::MakeNext(request.key_algorithm) }))
}

/// Only HTTP-01 on a shared account needs earning; a grant or an account of its own is proof enough.
fn is_unearned(step: &Step<'_>, job: &Job<'_>, request: &Request, ways: &Ways, given: &Authorization) -> bool {
    matches!(given.status, AuthorizationStatus::Valid | AuthorizationStatus::Validating)
        && request.issuer.is_shared()
        && ways.get(&given.name).is_none_or(|way| *way == Way::Http01)
        && !claims::is_earned(step.world, &job.record, &given.name, &given.url)
}

fn proofs_for(
    job: &mut Job<'_>,
    attempt: &Attempt,
    view: &OrderView,
    account: &Account,
    ways: &Ways,
    request: &Request,
) -> Result<Vec<Challenge>, Problem> {
    let authorizations = view.authorizations.as_deref().unwrap_or_default();
    let odd = |cause: String, fix: &str| Problem::new(Reason::OrderRejected, cause, fix);
    if view.status == OrderStatus::Invalid {
        let no_reason =
            || odd("The CA made an order that was invalid from the start".to_owned(), "Ask the CA's operator");
        return Err(view.error.as_ref().map_or_else(no_reason, wording::ca_refused));
    }
    let mut challenges = Vec::new();
    for (name, way) in ways {
        let given = authorizations.iter().find(|given| given.name == *name);
        let Some(given) = given.filter(|given| given.status != AuthorizationStatus::Valid) else {
            if given.is_none() && *way == Way::Http01 && request.issuer.is_shared() {
                return Err(wording::not_validated_here(name));
            }
            continue;
        };
        let (challenge, method) = match way {
            Way::Http01 => {
                let challenge = offered(given.http01.as_ref(), name, "http-01")?;
                let exposer = pinned_name(job, name, view, given, challenge);
                let answer = format!("{}.{}", challenge.token, account.thumbprint);
                (challenge, Method::Http01(Http01Challenge { token: challenge.token.clone(), answer, exposer }))
            }
            Way::Dns01(_) => {
                let challenge = offered(given.dns01.as_ref(), name, "dns-01")?;
                let located = attempt.places.get(name).cloned();
                let (access, place) =
                    located.ok_or_else(|| odd(format!("The solver for {name} changed during the order"), ""))?;
                let value = txt_value(&format!("{}.{}", challenge.token, account.thumbprint));
                (challenge, Method::Dns01(Box::new(TxtValue { access, place, value })))
            }
            Way::Preauthorized => {
                let cause = format!("The issuer says that {name} is preauthorized, but the CA wants it proved");
                return Err(odd(cause, "Authorize it at the CA, or give the issuer an http01 or dns01 solver for it"));
            }
        };
        let (authorization, url) = (given.url.clone(), challenge.url.clone());
        challenges.push(Challenge {
            name: name.clone(),
            authorization,
            url,
            method,
            accepted: false,
            self_check_failure: None,
        });
    }
    Ok(challenges)
}

fn offered<'a>(
    challenge: Option<&'a OfferedChallenge>,
    name: &str,
    kind: &str,
) -> Result<&'a OfferedChallenge, Problem> {
    challenge.filter(|challenge| is_token(&challenge.token)).ok_or_else(|| {
        let cause = format!("The CA offers no usable {kind} challenge for {name}");
        Problem::new(Reason::OrderRejected, cause, "Give the issuer a solver of a role that this CA offers")
    })
}

/// A CA may give a second order the same token. Two names for one path would refuse each other.
fn pinned_name(
    job: &mut Job<'_>,
    host: &str,
    view: &OrderView,
    given: &Authorization,
    challenge: &OfferedChallenge,
) -> String {
    let siblings = job.world.index.with_name(host).filter(|other| other.namespace == job.key.namespace);
    let pinned = siblings
        .filter_map(|other| job.world.record(other))
        .chain([&job.record])
        .flat_map(|record| &record.pins)
        .find(|pin| pin.host == host && pin.token == challenge.token)
        .map(|pin| pin.exposer.clone());
    let exposer = pinned
        .unwrap_or_else(|| exposer_name(&view.url, &given.url, &challenge.url, &challenge_path(&challenge.token)));
    let pin = Pin { host: host.to_owned(), token: challenge.token.clone(), exposer: exposer.clone() };
    job.record.pins.retain(|other| *other != pin);
    push_recent(&mut job.record.pins, [pin], PINS_PER_NAME * job.key.names.len());
    exposer
}

fn refuse(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt, problem: Problem) -> Flow {
    attempt.verdict = Some(Verdict::before_order(attempt.placing.0.clone(), problem, Cost::Order, step.now));
    Err(plan_again(step, job))
}

pub fn plan_again(step: &mut Step<'_>, job: &Job<'_>) -> Pause {
    step.queue.push(Work::Certificate(job.key.clone()));
    Pause::Busy
}
