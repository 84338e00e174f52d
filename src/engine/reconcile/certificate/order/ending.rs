//! How an order leaves the record: with a certificate, with a failure, or because it is no longer wanted.

use std::ops::ControlFlow::{Break, Continue};

use crate::engine::policy::backoff::{self, Cost, KeyBlame, OrderFailure};
use crate::engine::policy::gates::{self, CERTIFICATES_A_WEEK};
use crate::engine::policy::{key_type, renewal};
use crate::engine::reconcile::certificate::state::Attempt;
use crate::engine::reconcile::certificate::state::phase::Phase;
use crate::engine::reconcile::certificate::{State, WorkingCopy};
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::Metric;
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    AuthorizationStatus, Backoff, Chain, Current, Diagnostic, Dropped, Issuer, KeyChange, Leftover, Method, Order,
    Reason, Time, push_recent,
};

/// How many of its own authorizations a record remembers for each name. A CA may reuse any that is still valid.
const AUTHORIZATIONS_PER_NAME: usize = 4;

/// Takes the order out of the working copy. Its key stays, since the CA may hand the order back.
pub fn end_order(cert: &mut WorkingCopy<'_>, phase: &Phase, now: Time) {
    let record = &mut cert.record;
    let Some(order) = record.order.take() else { return };
    let live = phase.live_for(&order.url);
    // Remember authorizations only from shared issuers, since a tenant's own CA could call any URL valid.
    let at_shared_issuer = cert.cache.is_shared(&order.issuer);
    for challenge in &order.challenges {
        let valid = live.is_some_and(|live| live.is_validated(challenge));
        let invalid = live.and_then(|live| live.status_of(challenge)) == Some(AuthorizationStatus::Invalid);
        if valid && challenge.accepted && at_shared_issuer {
            record.own_authorizations.remember(&challenge.authorization, AUTHORIZATIONS_PER_NAME * record.names.len());
        }
        if valid && challenge.txt().is_some() && record.pins.iter().any(|pin| pin.host == challenge.name) {
            record.dns01_names.remember(&challenge.name, record.names.len());
        }
        match &challenge.method {
            Method::Dns01(txt) => record.leftovers.push(Leftover { txt: (**txt).clone(), since: now }),
            Method::Http01(_) if valid || invalid => {}
            Method::Http01(_) => {
                record.dropped = Some(Box::new(Dropped::after(record.dropped.as_deref(), &order.account, now)))
            }
        }
    }
}

/// Ends the order with no failure, so that the next can start at once.
pub fn drop_order(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, phase: &Phase) -> Wait {
    end_order(cert, phase, ctx.now);
    // Reset `last_attempt`, so that a `renew` annotation still counts as unanswered.
    cert.record.last_attempt = cert.record.current.as_ref().map(|current| current.obtained).unwrap_or_default();
    cert.write_record(ctx, KeyChange::Keep)
}

/// Has the next reconcile store the failure. `order` is None if the order is not on record.
pub fn fail(ctx: &mut Context<'_>, state: &mut State, order: Option<&Order>, failure: OrderFailure) -> Wait {
    state.fail(failure, order.map(|order| order.url.clone()), false);
    ctx.requeue();
    Wait::InProgress
}

/// Writes the failure to the record, and forgets it once it is there.
pub fn store_failure(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, state: &mut State) -> Flow {
    let Some(failed) = &state.failure else { return Continue(()) };
    let (before, order) = (cert.record.backoff.as_deref(), cert.record.order.as_deref());
    let stored = before.is_some_and(|backoff| backoff.at == failed.failure.at);
    if stored && let Ok(request) = cert.request() {
        let metric = if matches!(failed.failure.cost, Cost::Limit(..)) { Metric::RateLimited } else { Metric::Failed };
        ctx.shared.metrics.push(metric(request.issuer.key.clone()));
        if failed.failure.problem.reason == Reason::CAUnavailable
            && failed.order.is_some()
            && request.issuer.is_shared()
        {
            ctx.shared.namespace_orders.discount(&cert.key.namespace);
        }
    }
    if stored && failed.keeps_order {
        state.failure = None;
        return Continue(());
    }
    if stored || failed.order.as_ref() != order.map(|order| &order.url) {
        // Keep the phase while an order is being placed, so that its names stay locked.
        if !ctx.operations.is_in_flight(&Operation::PlaceOrder) {
            state.phase = Phase::Idle;
        }
        (state.failure, state.attempt) = (None, Attempt::default());
        return Continue(());
    }
    let request = order.map(|order| &order.request).or(state.phase.placement().map(|placement| &placement.request));
    let account = order.map(|order| &order.account).or(state.phase.placement().map(|it| &it.account)).cloned();
    let (request, is_recorded, mut failure) =
        (request.cloned().unwrap_or_default(), order.is_some(), failed.failure.clone());
    if failure.blames_key.is_some_and(|blame| note_key_refusal(cert, blame)) {
        failure.problem.fix = "An RSA key is tried next.".to_owned();
        failure.retry_soon = true;
    }
    let backoff = backoff::after(&failure, request, cert.record.backoff.as_deref(), &ctx.cache.config);
    if !is_recorded {
        cert.record.last_attempt = failed.failure.at;
    }
    if !failed.keeps_order {
        end_order(cert, &state.phase, ctx.now);
    }
    cert.record.backoff = Some(Box::new(Backoff { account, ..backoff }));
    Break(cert.write_record(ctx, KeyChange::Keep))
}

/// Notes that the CA may have refused the kind of key. Returns whether RSA is worth a try at once.
fn note_key_refusal(cert: &mut WorkingCopy<'_>, blame: KeyBlame) -> bool {
    let (cache, Some(order)) = (cert.cache, &cert.record.order) else { return false };
    let has_signed_ecdsa = || {
        let mut currents = cache.index.certificates(None).filter_map(|key| cache.record(key)?.current.as_ref());
        currents.any(|it| {
            it.account.as_deref() == Some(&order.account)
                && it.certificate.key_algorithm.is_some_and(|key| !key.is_rsa())
        })
    };
    if blame == KeyBlame::ByServerError && has_signed_ecdsa() {
        return false;
    }
    let request = cert.request().ok().filter(|request| request.issuer.key == order.issuer);
    request.is_some_and(|request| key_type::note_refusal(&request, &mut cert.record))
}

/// Makes the downloaded chain the record's certificate.
pub fn store_certificate(
    ctx: &mut Context<'_>,
    cert: &mut WorkingCopy<'_>,
    state: &mut State,
    order: &Order,
    issuer: &Issuer,
    chain: Chain,
) -> Wait {
    let (certificate, now) = (chain.certificate, ctx.now);
    let flaw = if !certificate.names.cover(&cert.key.names) {
        Some((format!("is for {}", certificate.names), "Ask the CA's operator"))
    } else if certificate.not_after <= now {
        let flaw = format!("expired at {} by the controller's clock", certificate.not_after);
        Some((flaw, "Check the clock on the controller's nodes"))
    } else {
        None
    };
    if let Some((flaw, fix)) = flaw {
        let problem =
            Diagnostic::new(Reason::CertificateRejected, format!("The certificate that the CA issued {flaw}"), fix);
        return fail(ctx, state, Some(order), OrderFailure::new(problem, Cost::Order, now));
    }
    // Allows for a CA whose clock is a little ahead.
    let slack = certificate.lifetime() / 100;
    let (directory, window) = (issuer.directory().map(Into::into), chain.advice.window);
    if cert.record.current.as_ref().is_some_and(|old| old.directory != directory) {
        cert.record.issued.clear();
    }
    if !cert.renews_at(issuer.directory()) {
        cert.record.first_issued = Some(now);
        cert.record.first_was_renewal = cert.record.current.as_ref().is_some_and(Current::is_from_shared_issuer);
    }
    if cert.record.is_revoking_current() && now < gates::next_early(&cert.record) {
        cert.record.spared_at = Some(now);
    }
    end_order(cert, &state.phase, now);
    let fallback = cert.record.fallback.take().filter(|fallback| fallback.issuer == order.issuer);
    let moved = fallback.is_none() && cert.has_moved_to(issuer.directory());
    let rejected = cert.record.current.as_ref().filter(|_| cert.reorder_at().is_some());
    let rejections = rejected.map_or(0, |last| last.rejections.saturating_add(1));
    // Some CAs round the expiry to a day, so an early renewal with the same expiry shows nothing.
    let is_capped = cert.record.current.as_ref().is_some_and(|last| {
        last.certificate.not_after == certificate.not_after && (last.is_capped || now >= renewal::earliest(last))
    });
    cert.replace_current(Current {
        is_capped,
        by_tenant: !issuer.is_shared(),
        wave: None,
        account_url: ctx.shared.accounts.get(issuer).map(|account| account.url.as_str().into()),
        cause: order.cause.as_deref().map(Into::into),
        ari_explanation: chain.advice.explanation,
        missed_chain: chain.missed_chain,
        found_in: None,
        moved,
        rejections,
        certificate: certificate.into(),
        obtained: now,
        account: Some(order.account.as_str().into()),
        directory,
        order_url: Some(order.url.as_str().into()),
        profile: order.profile.clone(),
        ari_window: window,
        born_due: window.is_some_and(|window| window.start <= now + slack),
        ari_is_urgent: false,
        revoked: false,
        provenance: None,
        staging: issuer.staging,
        fallback,
    });
    let record = &mut cert.record;
    push_recent(&mut record.issued, now, CERTIFICATES_A_WEEK);
    (record.next_key, record.backoff) = (None, None);
    // A certificate from one CA does not end the name lock at another.
    record.dropped.take_if(|dropped| !dropped.concerns_other_than(&order.account, ctx.now));
    cert.write_record(ctx, KeyChange::Promote(chain.pem))
}
