//! An issuer's account, its status, and the event that says what is wrong with it.

use std::sync::Arc;

use crate::engine::ReconcileKey;
use crate::engine::policy::fallback;
use crate::engine::policy::gates::StoredLimit;
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::{Metric, rate_limits};
use crate::engine::wait::Wait;
use crate::model::{
    Account, CaRequest, ClusterEffect, Diagnostic, Effect, Event, Issuer, IssuerCondition, ObjectKey, Reason, Reply,
    Time, minutes, wording,
};

#[derive(Default, PartialEq)]
pub struct State {
    revision: String,
    reported: Option<(Diagnostic, Time)>,
    /// The event about a change to the account, until it is sent.
    account_news: Option<Diagnostic>,
}

pub fn reconcile(ctx: &mut Context<'_>, key: &ObjectKey, state: &mut State) {
    let finished = ctx.operations.take_finished();
    let Some(issuer) = ctx.cache.issuer(key) else {
        *state = State::default();
        ctx.shared.metrics.push(Metric::IssuerGone(key.clone()));
        return ctx.shared.accounts.remove(key);
    };
    if state.revision != issuer.revision {
        state.revision.clone_from(&issuer.revision);
        ctx.operations.clear_backoffs();
    }
    for finished in finished {
        match (finished.effect, finished.outcome) {
            (Effect::Ca { issuer: asked, .. }, Ok(Reply::Account(account))) if asked.revision == issuer.revision => {
                if let Some((action, news)) = account_news(&account) {
                    tracing::info!(audit = action, issuer = %key, account = account.url, cause = news.cause, "account changed");
                    state.account_news = Some(news);
                }
                // A new account ends the back-offs of the old one.
                if account.is_new || ctx.shared.accounts.get(issuer).is_some_and(|old| old.id != account.id) {
                    ctx.queue.extend(ctx.cache.index.backing_off.iter().cloned().map(ReconcileKey::Certificate));
                }
                ctx.queue.extend(ctx.shared.accounts.set_opened(issuer, account, ctx.now));
            }
            (Effect::Cluster(ClusterEffect::WriteEvent(reported)), Ok(_))
                if state.account_news.as_ref() == Some(&reported.problem) =>
            {
                state.account_news = None
            }
            (Effect::Cluster(ClusterEffect::WriteEvent(reported)), Ok(_)) => {
                state.reported = Some((reported.problem, ctx.now))
            }
            _ => {}
        }
    }
    let fallback_fault =
        issuer.fallback().and_then(|_| fallback::of(&ctx.cache.issuers_for(&issuer.secret_namespace), issuer).err());
    let problem = match &issuer.spec {
        Err(problem) => Some(problem.clone()),
        Ok(_) => open_account(ctx, issuer).or_else(|| held_back(ctx, issuer)),
    };
    let has_account = ctx.shared.accounts.get(issuer).is_some();
    let ready = problem.as_ref().is_none_or(|problem| problem.reason == Reason::RateLimited && has_account);
    // A faulty fallback is reported but leaves the issuer ready, since the issuer works without it.
    let problem = problem.or(fallback_fault);
    let failed_write = issuer.has_status().then(|| write_status(ctx, issuer, ready, problem.as_ref())).flatten();
    let due = problem.or(failed_write).filter(|problem| {
        let last = state.reported.as_ref().filter(|(reported, _)| reported == problem);
        last.is_none_or(|(_, at)| ctx.due_or_requeue(*at + minutes(30)))
    });
    if let Some(problem) = state.account_news.clone().or(due) {
        let event = Event { subject: key.clone(), uid: issuer.preconditions.uid.clone(), problem, next_try: None };
        ctx.start_on_cluster(Operation::WriteEvent, ClusterEffect::WriteEvent(event));
    }
}

/// What has just happened to the account: its name in the audit trail, and its event.
fn account_news(account: &Account) -> Option<(&'static str, Diagnostic)> {
    let url = &account.url;
    Some(match &account.rotation {
        _ if account.is_new => (
            "account-created",
            wording::notice(Reason::AccountCreated, format!("Registered a new ACME account, {url}")),
        ),
        Some(Ok(())) => {
            let text = format!(
                "Gave the ACME account {url} a new key, as was asked. Its thumbprint is {}",
                account.thumbprint
            );
            ("account-key-changed", wording::notice(Reason::AccountKeyChanged, text))
        }
        Some(Err(problem)) => ("account-key-not-changed", problem.clone()),
        None => return None,
    })
}

/// Opens the account if it is needed, and returns why that fails. A ConfigMap issuer registers only once it is used.
/// A CRD issuer registers at once, so that its status can say whether it is ready.
fn open_account(ctx: &mut Context<'_>, issuer: &Arc<Issuer>) -> Option<Diagnostic> {
    let known_ready =
        issuer.condition.as_ref().is_some_and(|said| said.generation == issuer.generation && said.reason == READY);
    let accounts = &mut ctx.shared.accounts;
    accounts.track(issuer);
    // Only the account's Secret shows whether a key change is still to be done.
    let is_needed = (issuer.has_status() && !known_ready) || issuer.rotate_key.is_some();
    let is_needed = is_needed && accounts.get(issuer).is_none();
    // Retry after a failure even if nothing waits for the account, since the failure is reported until it opens.
    if !accounts.has_waiters(issuer) && !is_needed && accounts.failure(issuer).is_none() {
        return None;
    }
    let request = CaRequest::OpenAccount { forgotten: accounts.is_forgotten_by_ca(issuer) };
    let failure = match ctx.start_at_ca(issuer, Operation::OpenAccount, request) {
        Wait::Blocked { problem, next_try } => {
            let reason = if problem.reason == Reason::OrderRejected { Reason::InvalidIssuer } else { problem.reason };
            // An outage says nothing about the account.
            let what = if matches!(reason, Reason::CAUnavailable | Reason::RateLimited) {
                "cannot use its CA now"
            } else {
                "has no account"
            };
            let problem = Diagnostic { reason, ..problem.within(&format!("Issuer {} {what}", issuer.key)) };
            Some(Wait::Blocked { problem, next_try })
        }
        _ => None,
    };
    ctx.queue.extend(ctx.shared.accounts.set_failure(issuer, failure.clone()));
    failure?.problem().cloned()
}

fn held_back(ctx: &mut Context<'_>, issuer: &Issuer) -> Option<Diagnostic> {
    let accounts = &ctx.shared.accounts;
    if let Some((problem, stale_at)) = accounts.outage(issuer, ctx.now) {
        let problem = problem.clone();
        ctx.requeue_at(stale_at);
        return Some(problem);
    } else if let Some(failure) = accounts.failure(issuer) {
        return failure.problem().cloned();
    }
    let account = accounts.get(issuer)?.id.clone();
    let StoredLimit { backoff, scope, .. } = rate_limits::in_force(ctx.cache, &account, ctx.now)
        .max_by_key(|limit| (limit.scope.is_whole_account(), limit.backoff.until))?;
    ctx.requeue_at(backoff.until);
    // Leave the names out, so that a shared issuer's status does not show one tenant's hosts to others.
    let what = if scope.is_whole_account() { "all orders" } else { "orders for some names" };
    let cause = format!("A rate limit of the CA holds back {what} until {}", backoff.until.whole_seconds());
    Some(Diagnostic::new(Reason::RateLimited, cause, "They go on by themselves"))
}

const READY: &str = "AccountReady";

/// Returns why the status cannot be written, if so.
fn write_status(
    ctx: &mut Context<'_>,
    issuer: &Issuer,
    ready: bool,
    problem: Option<&Diagnostic>,
) -> Option<Diagnostic> {
    let said = issuer.condition.as_ref();
    ctx.shared.accounts.track(issuer);
    let account_url = ctx.shared.accounts.get(issuer).map(|account| account.url.clone());
    // After a restart the account is not opened just to say again that it is ready.
    let account_url =
        account_url.or_else(|| said.filter(|said| ready && said.generation == issuer.generation)?.account_url.clone());
    if ready && account_url.is_none() {
        return None;
    }

    let condition = IssuerCondition {
        ready,
        reason: problem.map_or_else(|| READY.to_owned(), |problem| problem.reason.to_string()),
        message: problem.map_or_else(|| "The ACME account is registered.".to_owned(), ToString::to_string),
        account_url,
        generation: issuer.generation,
        since: said.filter(|said| said.ready == ready).map_or(ctx.now.whole_seconds(), |said| said.since),
    };
    if said == Some(&condition) {
        return None;
    }
    let (key, preconditions) = (issuer.key.clone(), issuer.preconditions.clone());
    ctx.start_on_cluster(Operation::Write, ClusterEffect::WriteIssuerStatus { key, preconditions, condition })
        .problem()
        .cloned()
}
