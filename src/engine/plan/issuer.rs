//! An issuer's account, its status, and the event that says what is wrong with it.

use std::sync::Arc;

use crate::engine::board::Metric;
use crate::engine::budget;
use crate::engine::lanes::Lane;
use crate::engine::step::{Pause, Step};
use crate::model::{
    CaRequest, ClusterEffect, Effect, Event, Issuer, IssuerCondition, ObjectKey, Problem, Reason, Reply, Role, Time,
    minutes,
};

#[derive(Default, PartialEq)]
pub struct Scratch {
    revision: String,
    told: Option<(Problem, Time)>,
}

pub fn plan(step: &mut Step<'_>, key: &ObjectKey, scratch: &mut Scratch) {
    let finished = step.lanes.take_finished();
    let Some(issuer) = step.world.issuer(key) else {
        *scratch = Scratch::default();
        step.board.tallies.push(Metric::IssuerGone(key.clone()));
        return step.board.accounts.remove(key);
    };
    if scratch.revision != issuer.revision {
        scratch.revision.clone_from(&issuer.revision);
        step.lanes.clear_setbacks();
    }
    for finished in finished {
        match (finished.effect, finished.outcome) {
            (Effect::Ca { issuer: asked, .. }, Ok(Reply::Account(account))) if asked.revision == issuer.revision => {
                let state = step.board.accounts.state(issuer);
                (state.account, state.forgotten, state.trouble) = (Some((account, step.now)), false, None);
                std::mem::take(&mut state.waiting).into_iter().for_each(|work| step.queue.push(work));
            }
            (Effect::Cluster(ClusterEffect::WriteEvent(told)), Ok(_)) => scratch.told = Some((told.problem, step.now)),
            _ => {}
        }
    }
    let problem = match &issuer.spec {
        Err(problem) => Some(problem.clone()),
        Ok(_) => open_account(step, issuer).or_else(|| held_back(step, issuer)),
    };
    if key.role != Role::CONFIG_MAP_ISSUER {
        write_status(step, issuer, problem.as_ref());
    }
    if let Some(problem) = problem {
        let repeat_at = scratch.told.as_ref().filter(|(told, _)| *told == problem).map(|(_, at)| *at + minutes(30));
        if repeat_at.is_none_or(|time| step.reached(time)) {
            let announcement =
                Event { subject: key.clone(), uid: issuer.preconditions.uid.clone(), problem, next_try: None };
            step.cluster(Lane::Event, ClusterEffect::WriteEvent(announcement));
        }
    }
}

/// A ConfigMap issuer registers only once it is used. A CRD issuer does at once, to say if it is ready.
fn open_account(step: &mut Step<'_>, issuer: &Arc<Issuer>) -> Option<Problem> {
    let known_ready =
        issuer.condition.as_ref().is_some_and(|said| said.generation == issuer.generation && said.reason == READY);
    let state = step.board.accounts.state(issuer);
    let unproved = issuer.key.role != Role::CONFIG_MAP_ISSUER && !known_ready && state.account.is_none();
    if state.waiting.is_empty() && !unproved {
        return None;
    }
    let request = CaRequest::OpenAccount { forgotten: state.forgotten };
    let trouble = match step.ask_ca(issuer, Lane::Account, request) {
        Pause::Blocked { problem, next_try } => {
            let reason = if problem.reason == Reason::OrderRejected { Reason::InvalidIssuer } else { problem.reason };
            let problem = Problem { reason, ..problem.within(&format!("Issuer {} has no account", issuer.key)) };
            Some(Pause::Blocked { problem, next_try })
        }
        _ => None,
    };
    let state = step.board.accounts.state(issuer);
    if state.trouble != trouble {
        state.trouble.clone_from(&trouble);
        // Those that still need the account join again.
        std::mem::take(&mut state.waiting).into_iter().for_each(|work| step.queue.push(work));
    }
    trouble?.problem().cloned()
}

fn held_back(step: &mut Step<'_>, issuer: &Issuer) -> Option<Problem> {
    let state = step.board.accounts.state(issuer);
    if let Some((problem, stale_at)) = state.outage(step.now) {
        let problem = problem.clone();
        step.reached(stale_at);
        return Some(problem);
    } else if let Some(trouble) = &state.trouble {
        return trouble.problem().cloned();
    }
    let account = state.account.as_ref()?.0.id.clone();
    let (_, backoff, scope) = budget::limits(step.world, &account, step.now)
        .max_by_key(|(_, backoff, scope)| (scope.is_whole_account(), backoff.until))?;
    step.reached(backoff.until);
    // A shared issuer's status is no place for one tenant's names.
    let what = if scope.is_whole_account() { "all orders" } else { "orders for some names" };
    let cause = format!("A rate limit of the CA holds back {what} until {}", backoff.until.whole_seconds());
    Some(Problem::new(Reason::RateLimited, cause, "They go on by themselves"))
}

const READY: &str = "AccountReady";

fn write_status(step: &mut Step<'_>, issuer: &Issuer, problem: Option<&Problem>) {
    let said = issuer.condition.as_ref();
    let account_url = step.board.accounts.state(issuer).account.as_ref().map(|(account, _)| account.url.clone());
    if problem.is_none() && account_url.is_none() {
        return;
    }
    let ready = problem.is_none_or(|problem| problem.reason == Reason::RateLimited && account_url.is_some());
    let condition = IssuerCondition {
        ready,
        reason: problem.map_or_else(|| READY.to_owned(), |problem| problem.reason.to_string()),
        message: problem.map_or_else(|| "The ACME account is registered.".to_owned(), ToString::to_string),
        account_url,
        generation: issuer.generation,
        since: said.filter(|said| said.ready == ready).map_or(step.now.whole_seconds(), |said| said.since),
    };
    if said != Some(&condition) {
        let (key, preconditions) = (issuer.key.clone(), issuer.preconditions.clone());
        step.cluster(Lane::Write, ClusterEffect::WriteIssuerStatus { key, preconditions, condition });
    }
}
