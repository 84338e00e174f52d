//! Writing a new order to the record, with its key and its challenges, before anything is done about it.

use super::ending::fail;
use crate::engine::policy::backoff::{Cost, OrderFailure};
use crate::engine::policy::issuer::Move;
use crate::engine::policy::renewal::Need;
use crate::engine::policy::request::Request;
use crate::engine::policy::solver::{ChosenSolver, Solvers};
use crate::engine::policy::{hiding, key_type, solver};
use crate::engine::reconcile::certificate::challenge::dns01::{self, TxtPlaces};
use crate::engine::reconcile::certificate::challenge::{Checks, http01};
use crate::engine::reconcile::certificate::state::phase::Unrecorded;
use crate::engine::reconcile::certificate::{State, WorkingCopy};
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::name_locks;
use crate::engine::wait::Wait;
use crate::model::{
    Account, Authorization, AuthorizationStatus, CaRequest, Challenge, Diagnostic, KeyChange, KeyRefusal, Order,
    OrderStatus, OrderView, Reason, days, wording,
};

pub fn record_order(
    ctx: &mut Context<'_>,
    cert: &mut WorkingCopy<'_>,
    state: &mut State,
    unrecorded: Unrecorded,
    request: &Request,
    solvers: &Solvers,
    account: Account,
) -> Wait {
    let (view, issuer, now) = (&unrecorded.view, &request.issuer, ctx.now);
    let start_again = |ctx: &mut Context<'_>, state: &mut State| {
        state.phase.drop_unrecorded();
        ctx.requeue();
        Wait::InProgress
    };
    if account.id != unrecorded.placement.account {
        return start_again(ctx, state);
    }
    let Some(authorizations) = &view.authorizations else {
        let read = CaRequest::ReadOrder { url: view.url.clone(), authorizations: true, recorded: Vec::new() };
        return ctx.start_at_ca(issuer, Operation::ReadOrder, read);
    };
    // Another leader's order may have appeared since this one was placed.
    if name_locks::locked_by_record(ctx.cache, cert.key, &account.id).is_some() {
        return start_again(ctx, state);
    }
    let is_foreign = |given: &&Authorization| issuer.is_shared() && is_another_namespaces(ctx, cert, solvers, given);
    let foreign: Vec<_> = authorizations.iter().filter(is_foreign).collect();
    if let Some(again) = foreign.iter().find(|given| state.attempt.preparation.deactivated.contains(&given.name)) {
        let problem = match again.status {
            AuthorizationStatus::Pending => wording::token_served_elsewhere(&again.name),
            _ => wording::not_validated_here(&again.name),
        };
        return fail(ctx, state, None, OrderFailure::new(problem, Cost::Order, now));
    }
    let (names, urls): (Vec<_>, Vec<_>) = foreign.iter().map(|given| (given.name.clone(), given.url.clone())).unzip();
    if !names.is_empty() {
        state.attempt.preparation.deactivating = names;
        return ctx.start_at_ca(issuer, Operation::Deactivate, CaRequest::Deactivate { authorizations: urls });
    }
    let record = &mut cert.record;
    // Note which hosts DNS-01 has validated before, since the pins that HTTP-01 is about to add would hide that.
    for name in solver::http01_names(solvers).filter(|name| state.attempt.txt_places.hides(name)) {
        if hiding::was_validated_by_dns01(record, name) {
            record.dns01_names.remember(name, record.names.len());
        }
    }
    // We remember exposer names in case a create that timed out succeeds late. After a quiet day, forget them.
    if record.dropped.is_none() && record.backoff.is_none() && now > record.last_attempt + days(1) {
        record.pins.clear();
    }
    let challenges = match prepare_challenges(cert, view, request, solvers, &state.attempt.txt_places, &account) {
        Ok(challenges) => challenges,
        Err(problem) => return fail(ctx, state, None, OrderFailure::new(problem, Cost::Order, now)),
    };

    let issuer_change = issuer_change(cert, request);
    let cause = crate::engine::policy::renewal::cause(&cert.needs(Some(request)), cert.record.current.as_ref());
    let record = &mut cert.record;
    record.order = Some(Box::new(Order {
        url: view.url.clone(),
        issuer: issuer.key.clone(),
        account: account.id,
        thumbprint: account.thumbprint,
        profile: request.profile.clone(),
        request: request.digest().clone(),
        started: now,
        clock_skew: account.clock_skew.as_secs(),
        issuer_change,
        cause,
        challenges,
    }));
    // The CA has taken an order, so a limit whose end we had to guess is over.
    record.backoff.iter_mut().filter(|it| it.is_open_ended).for_each(|it| it.until = it.until.min(now));
    (record.choice, record.last_attempt) = (request.choice.clone(), now);
    let algorithm = key_type::for_order(request, record, ctx.cache.index.has_needed_rsa(&issuer.key));
    if algorithm != request.key_algorithm {
        // Note the need for RSA in this record too, so that it outlives the record that first found it.
        record.key_refusal = Some(Box::new(KeyRefusal { issuer: issuer.key.clone(), use_rsa: true }));
    }
    let has_key = record.next_key.replace(algorithm) == Some(algorithm);
    state.attempt.checks = Checks::default();
    cert.write_record(ctx, if has_key { KeyChange::Keep } else { KeyChange::MakeNext(algorithm) })
}

/// Why the certificate moves to another CA, if this is the first order that takes it there.
fn issuer_change(cert: &WorkingCopy<'_>, request: &Request) -> Option<String> {
    let leaves_choice =
        cert.record.choice.as_ref().is_some_and(|choice| Some(&*choice.directory) != request.issuer.directory());
    let was_fallback = cert.record.current.as_ref().is_some_and(|current| current.fallback.is_some());
    let why = match cert.need(Some(request))? {
        _ if request.instead_of.is_some() => Move::Fallback,
        Need::NotFromNamedIssuer if cert.record.backoff.is_none() => Move::Named,
        _ if leaves_choice && cert.leaves_ca(request) => request.why_issuer,
        _ if was_fallback && cert.leaves_ca(request) => Move::Returned,
        _ => return None,
    };
    Some(why.to_string())
}

/// Whether an authorization of a shared account was, or would be, validated by another namespace.
/// Only HTTP-01 names are checked, since other solvers need a grant.
fn is_another_namespaces(ctx: &Context<'_>, cert: &WorkingCopy<'_>, solvers: &Solvers, given: &Authorization) -> bool {
    let Authorization { name, url, .. } = given;
    if solvers.get(name).is_some_and(|solver| *solver != ChosenSolver::Http01) {
        return false;
    }
    match given.status {
        AuthorizationStatus::Valid | AuthorizationStatus::Validating => {
            !name_locks::is_own_authorization(ctx.cache, &cert.record, name, url)
        }
        // Deactivate a pending authorization whose token another namespace serves, although Let's Encrypt counts that
        // as a failed validation.
        AuthorizationStatus::Pending => {
            given.http01.as_ref().is_some_and(|offered| http01::is_served_elsewhere(ctx, cert, name, &offered.token))
        }
        _ => false,
    }
}

/// Prepares a challenge for each name that the CA has not validated yet.
fn prepare_challenges(
    cert: &mut WorkingCopy<'_>,
    view: &OrderView,
    request: &Request,
    solvers: &Solvers,
    txt_places: &TxtPlaces,
    account: &Account,
) -> Result<Vec<Challenge>, Diagnostic> {
    if view.status == OrderStatus::Invalid {
        let no_reason = || wording::ca_failed("it made an order that was invalid from the start");
        return Err(view.error.as_ref().map_or_else(no_reason, wording::ca_refused));
    }
    let mut challenges = Vec::new();
    for (name, solver) in solvers {
        challenges.push(match (view.authorizations.iter().flatten().find(|given| given.name == *name), solver) {
            (None, ChosenSolver::Http01) if request.issuer.is_shared() => {
                return Err(wording::not_validated_here(name));
            }
            (None | Some(Authorization { status: AuthorizationStatus::Valid, .. }), _) => continue,
            (Some(given), ChosenSolver::Http01) => http01::prepare(cert, &view.url, given, &account.thumbprint)?,
            (Some(given), ChosenSolver::Dns01(_)) => dns01::prepare(txt_places, given, &account.thumbprint)?,
            (Some(_), ChosenSolver::Preauthorized) => {
                let cause = format!("The issuer says that {name} is preauthorized, but the CA wants it validated");
                let fix = "Authorize it at the CA, or give the issuer an http01 or dns01 solver for it";
                return Err(Diagnostic::new(Reason::OrderRejected, cause, fix));
            }
        });
    }
    Ok(challenges)
}
