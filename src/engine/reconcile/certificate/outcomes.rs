//! How the outcome of each of a certificate's effects changes its state.

use super::challenge::{dns01, http01};
use super::state::RevocationAnswer;
use super::state::live_order::LiveOrder;
use super::{State, ari, audit};
use crate::engine::policy::backoff::{Cost, KeyBlame, OrderFailure};
use crate::engine::runtime::{Context, Finished, Operation};
use crate::engine::shared::Metric;
use crate::model::{
    AcmeError, CaRequest, CertificateKey, ClusterEffect, DnsEffect, Duration, Effect, Failure, Issuer, KeyChange,
    Outcome, RateLimit, Reason, Reply, Scope, minutes, seconds, wording,
};

/// How many refusals or 500s end a recorded order. With the delays between them, that takes about two minutes.
const REFUSALS_BELIEVED: u32 = 8;
/// How many 500s from finalize end the order. That takes about seven seconds.
const FINALIZES_BELIEVED: u32 = 4;
/// How often a rate limit with no Retry-After is tried again before it is recorded. That takes about three seconds.
/// Let's Encrypt leaves the header out when under half a second remains.
const BRIEF_LIMITS: u32 = 3;

/// Applies an effect's outcome to the state.
/// Effects are matched without a wildcard, so that a new one does not compile until it is handled.
pub fn absorb(ctx: &mut Context<'_>, key: &CertificateKey, state: &mut State, finished: Finished) {
    let (now, attempt) = (ctx.now, &mut state.attempt);
    match (finished.effect, finished.outcome) {
        (Effect::Cluster(effect), outcome) => absorb_from_cluster(ctx, key, state, effect, outcome),
        (Effect::Ca { request: CaRequest::ReadAri { ari_id }, issuer }, outcome) => {
            let advice = if let Ok(Reply::AriWindow(advice)) = outcome { Some(advice) } else { None };
            ari::schedule_next(ctx, key, &issuer, advice.as_ref());
            state.window = advice.map(|advice| (ari_id, advice));
        }
        (Effect::Ca { request: CaRequest::Download { url, .. }, issuer }, Ok(Reply::Chain(chain))) => {
            ari::schedule_next(ctx, key, &issuer, Some(&chain.advice));
            if let Some(live) = state.phase.live_mut().filter(|live| live.url == url) {
                live.chain = Some(chain);
            }
        }
        (Effect::Ca { request: CaRequest::Revoke { serial, .. }, issuer }, outcome) => {
            let refusal = match outcome {
                Err(failure) if failure.is_ca_error(&AcmeError::AlreadyRevoked) => None,
                Err(failure) if failure.is_rate_limit() || failure.is_ca_error(&AcmeError::AccountDoesNotExist) => {
                    return;
                }
                Err(failure @ (Failure::Ca { .. } | Failure::Refused(_))) => failure.problem(),
                Err(_) => return,
                Ok(_) => None,
            };
            let directory = issuer.directory().unwrap_or_default().to_owned();
            state.revoked = Some(RevocationAnswer { serial, directory, refusal });
        }
        (Effect::Ca { request, .. }, Ok(reply)) => ca_answered(ctx, state, request, reply, finished.took),
        (Effect::Ca { issuer, request }, Err(failure)) => {
            let placing = matches!(request, CaRequest::PlaceOrder { .. });
            if placing && issuer.is_shared() {
                ctx.shared.namespace_orders.discount(&key.namespace);
            }
            ca_failed(ctx, key, state, &issuer, request, &failure, finished.took);
            // After a failure, the names stay locked until that is on record.
            if placing && state.failure.is_none() {
                state.phase.not_placed();
            }
        }
        (Effect::VerifyChain(asked), Ok(Reply::Verified(result))) => state.verified = Some((asked, result)),
        (Effect::Dns(effect), Ok(Reply::Caa(set))) => {
            if let DnsEffect::ReadCaa(query) = *effect {
                attempt.preparation.caa.absorb(&query, &set, now);
            }
        }
        (Effect::Dns(effect), Ok(reply)) => {
            dns01::absorb(&mut attempt.txt_places, &mut attempt.checks, &mut state.txt_removals, *effect, reply, now);
        }
        (Effect::Dns(effect), Err(_)) => {
            if let DnsEffect::Confirm { name, .. } = *effect {
                attempt.txt_places.forget_found(&name);
            }
        }
        (Effect::Probe(probe), Ok(Reply::ProbeResult(result))) if probe.is_reachability() => {
            attempt.preparation.preflight.probed(probe.host, result, now);
        }
        (Effect::Probe(probe), Ok(Reply::ProbeResult(result))) => {
            if let Some(backend) = state.held.backend.as_ref().filter(|_| result.passes()) {
                ctx.shared.backends.note_answer(backend, now);
            }
            http01::probed(&mut attempt.checks, &probe, result, now)
        }
        (Effect::Probe(_) | Effect::VerifyChain(_) | Effect::ProbeServed(_) | Effect::ProbeDefault(_), _) => {}
    }
}

fn absorb_from_cluster(
    ctx: &mut Context<'_>,
    key: &CertificateKey,
    state: &mut State,
    effect: ClusterEffect,
    outcome: Outcome,
) {
    use ClusterEffect::*;
    match (effect, outcome) {
        (ReadNamespace(_), Ok(Reply::Namespace(view))) => state.namespace.store(view, ctx.now),
        (FindHosts { .. }, Ok(Reply::Hosts(found))) => state.hosts.store(found, ctx.now),
        (TryWrite { .. }, outcome) => state.attempt.preparation.write_trial.has_passed = outcome.is_ok(),
        (Reread(read), Ok(_)) => state.attempt.preparation.rereads.store(read),
        (WriteRecord { keys: KeyChange::Promote(_), record, .. }, Ok(_)) => {
            audit::issued(&record);
            let Some(issuer) = record.issuer().cloned() else { return };
            if ctx.cache.is_shared(&issuer) {
                ctx.shared.namespace_orders.discount(&key.namespace);
            }
            ctx.shared.metrics.push(Metric::Issued(issuer, ctx.now.since(record.last_attempt)));
        }
        (WriteRecord { keys: KeyChange::DropRevoked(serial), key, record, .. }, Ok(_)) => {
            audit::revocation_ended(ctx, key, &record, &serial)
        }
        (FindHolder { serial, .. }, Ok(Reply::Sibling(holder))) => state.still_served.store(serial, holder, ctx.now),
        (CreateExposer { plan }, Err(Failure::Refused(problem))) if problem.reason == Reason::ExposerRejected => {
            http01::refused(ctx, &mut state.attempt.checks, &plan);
        }
        // These outcomes need nothing more: the cache or the operation's back-off has taken them in.
        (
            WriteEvent(_)
            | FindHolder { .. }
            | ReadNamespace(_)
            | FindHosts { .. }
            | Reread(_)
            | WriteRecord { .. }
            | CreateExposer { .. }
            | Delete { .. },
            _,
        ) => {}
        // Other reconciles start these.
        (
            ReadInstall(_)
            | ReadSecret(_)
            | EnsureBackend { .. }
            | WriteSecret { .. }
            | CreatePlaceholder { .. }
            | UndoSecret { .. }
            | BackUp { .. }
            | EmptyBackup { .. }
            | FindSibling { .. }
            | CheckKeystore { .. }
            | GrantRouter { .. }
            | PatchTarget { .. }
            | WriteIssuerStatus { .. },
            _,
        ) => {}
    }
}

fn ca_answered(ctx: &mut Context<'_>, state: &mut State, request: CaRequest, reply: Reply, took: Duration) {
    use CaRequest::*;
    let phase = &mut state.phase;
    match (request, reply) {
        (PlaceOrder { .. }, Reply::Order(view)) => phase.placed(view),
        // The order is useless now, so another must be placed.
        (Deactivate { .. }, _) => {
            let preparation = &mut state.attempt.preparation;
            preparation.deactivated.extend(preparation.deactivating.drain(..));
            phase.drop_unrecorded();
        }
        (ReadOrder { .. }, Reply::Order(view)) => phase.update(view, took, ctx.now),
        (Finalize { .. }, Reply::Order(view)) => {
            if let Some(live) = phase.live_mut() {
                live.finalized = true;
            }
            phase.update(view, took, ctx.now);
        }
        (Accept { challenge }, _) => {
            if let Some(live) = phase.live_mut() {
                live.accepted(challenge, took, ctx.now);
            }
        }
        (
            OpenAccount { .. }
            | Revoke { .. }
            | PlaceOrder { .. }
            | ReadOrder { .. }
            | Finalize { .. }
            | Download { .. }
            | ReadAri { .. },
            _,
        ) => {}
    }
}

fn ca_failed(
    ctx: &mut Context<'_>,
    key: &CertificateKey,
    state: &mut State,
    issuer: &Issuer,
    request: CaRequest,
    failure: &Failure,
    took: Duration,
) {
    if absorb_general_failure(ctx, key, state, issuer, failure) {
        return state.phase.mark_stale();
    }
    let refused = matches!(failure, Failure::Ca { .. } | Failure::Refused(_));
    let is_unrecorded = |url: &str| state.phase.unrecorded().is_some_and(|unrecorded| unrecorded.view.url == url);
    let finalizing = matches!(request, CaRequest::Finalize { .. });
    let has_lasted = has_server_error_lasted(ctx, state, issuer, &request, failure);
    let failed_order = match request {
        // These refusals say that the thing is done, or cannot be. Polling tells how a validation went.
        CaRequest::Deactivate { .. } if matches!(failure, Failure::Ca { .. }) => {
            return ca_answered(ctx, state, request, Reply::Done, took);
        }
        CaRequest::Accept { .. } if matches!(failure, Failure::Ca { status: 400 | 409, .. }) => {
            return ca_answered(ctx, state, request, Reply::Done, took);
        }
        // With no answer, read the order again to learn the result: step-ca validates before it answers, and may cut
        // the connection first.
        CaRequest::Accept { challenge } if !refused => {
            let Some(live) = state.phase.live_mut() else { return };
            live.unanswered.insert(challenge);
            live.stale = true;
            return;
        }
        CaRequest::PlaceOrder { replaces: Some(_), .. } if refused && !failure.is_ca_error(&AcmeError::RateLimited) => {
            state.attempt.preparation.without_replaces = true;
            return ctx.operations.clear_backoffs();
        }
        CaRequest::PlaceOrder { .. }
            if matches!(failure, Failure::Ca { error, retry_after: None, .. } if failure.is_rate_limit() && !error.is_pause())
                && ctx.operations.failures_in_a_row(&Operation::PlaceOrder) < BRIEF_LIMITS =>
        {
            return;
        }
        CaRequest::PlaceOrder { .. } if refused => None,
        CaRequest::ReadOrder { url, .. } if is_unrecorded(&url) && refused => None,
        CaRequest::ReadOrder { url, .. } if is_unrecorded(&url) => return,
        CaRequest::ReadOrder { url, .. } | CaRequest::Finalize { url, .. } | CaRequest::Download { url, .. } => {
            // A finalize may have happened although it failed, so the order is read again.
            state.phase.mark_stale();
            if !has_lasted && !ends_recorded_order(state, failure, finalizing) {
                return;
            }
            Some(url)
        }
        _ => return,
    };
    let blames_key = match failure {
        Failure::ServerError(_) => Some(KeyBlame::ByServerError),
        _ => failure.is_key_refusal().then_some(KeyBlame::ByErrorType),
    };
    if let Some(failure) = order_failure(ctx, key, issuer, failure) {
        state.fail(OrderFailure { blames_key: blames_key.filter(|_| finalizing), ..failure }, failed_order, false);
    }
}

/// Whether the CA has answered this request with 500 so often that we take it as a refusal of the order.
fn has_server_error_lasted(
    ctx: &Context<'_>,
    state: &State,
    issuer: &Issuer,
    request: &CaRequest,
    failure: &Failure,
) -> bool {
    let Some(live) = state.phase.live().filter(|_| matches!(failure, Failure::ServerError(_))) else { return false };
    match request {
        // Between two finalizes the CA has said that the order is still ready, so it is up and has issued nothing.
        CaRequest::Finalize { .. } => ctx.operations.failures_in_a_row(&Operation::Finalize) >= FINALIZES_BELIEVED,
        // A new order would gain nothing, or cost a second certificate. The order's deadline ends it.
        _ if live.may_be_issued() || ctx.shared.accounts.outage(issuer, ctx.now).is_some() => false,
        _ => ctx.operations.failures_in_a_row(&Operation::ReadOrder) >= REFUSALS_BELIEVED,
    }
}

/// Handles a failure that is not about the request itself, such as a rate limit. Returns whether this was one.
fn absorb_general_failure(
    ctx: &mut Context<'_>,
    key: &CertificateKey,
    state: &mut State,
    issuer: &Issuer,
    failure: &Failure,
) -> bool {
    // A failure can come after the certificate has moved on to another issuer, which it must not be held against.
    if !state.uses_issuer(issuer) {
        ctx.operations.clear_order_backoffs();
        return true;
    }
    if failure.is_ca_error(&AcmeError::AccountDoesNotExist) {
        return true;
    }
    // Record a rate limit only if it lasts over 5 s. A shorter one would be over before a restart is.
    let is_lasting_limit = failure.is_rate_limit() && failure.retry_after() > Some(seconds(5));
    if !is_lasting_limit || ctx.shared.accounts.get(issuer).is_none() {
        return false;
    }
    // Keep a recorded order, which may already have cost a certificate.
    // Keep an unrecorded one only through a brief limit, since it holds up others while it waits.
    let order = state.phase.live().map(|live| live.url.clone());
    let is_brief = failure.retry_after() <= Some(minutes(1));
    let keeps_order = order.is_some() || (state.phase.unrecorded().is_some() && is_brief);
    if let Some(failure) = order_failure(ctx, key, issuer, failure) {
        state.fail(failure, order, keeps_order);
    }
    true
}

/// Counts the refusal, and returns whether it is the CA's last word on the order.
fn ends_recorded_order(state: &mut State, failure: &Failure, finalizing: bool) -> bool {
    match failure {
        Failure::Ca { error, .. } if matches!(error.kind, AcmeError::OrderNotReady | AcmeError::RateLimited) => false,
        Failure::Ca { status, .. } if finalizing && *status != 404 => true,
        Failure::Refused(problem) if problem.reason == Reason::CertificateRejected => true,
        Failure::Ca { .. } | Failure::Refused(_)
            if failure.is_cas_fault() && state.phase.live().is_some_and(LiveOrder::may_be_issued) =>
        {
            false
        }
        // A CA's replicas lag, so "not found" is believed only once it has lasted.
        Failure::Ca { .. } | Failure::Refused(_) => state.phase.live_mut().is_some_and(|live| {
            live.refusals += 1;
            live.refusals >= REFUSALS_BELIEVED
        }),
        Failure::Stale(_) | Failure::Blocked(_) | Failure::Unavailable { .. } | Failure::ServerError(_) => false,
    }
}

fn order_failure(ctx: &Context<'_>, key: &CertificateKey, issuer: &Issuer, failure: &Failure) -> Option<OrderFailure> {
    // A bare 429 names no limit, so it is about all requests.
    let (mut scope, mut names) = (Scope::Requests, Vec::new());
    if let Failure::Ca { error, .. } = failure {
        let own = error.subproblems.iter().filter_map(|sub| Some((sub.name.clone()?, wording::ca_refused(sub))));
        names.extend(own.filter(|(name, _)| key.names.contains(name)).take(key.names.len()));
        scope = error.limit_scope(&key.names);
    }
    let problem = match failure {
        Failure::Ca { error, .. } if failure.is_rate_limit() && !error.is_pause() => {
            wording::rate_limited(&scope, Some(error))
        }
        _ => failure.problem()?,
    };
    let cost = ctx.shared.accounts.get(issuer).filter(|_| failure.is_rate_limit()).map_or(Cost::Order, |account| {
        Cost::Limit(RateLimit { account: account.id.clone(), scope }, failure.retry_after())
    });
    Some(OrderFailure { names, ..OrderFailure::new(problem, cost, ctx.now) })
}
