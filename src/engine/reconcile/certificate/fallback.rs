//! Sending an urgent certificate to its issuer's fallback, and back again if that fails too.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use super::WorkingCopy;
use super::lookups::namespace::NamespaceLookup;
use crate::engine::policy::request::Request;
use crate::engine::policy::{fallback, solver};
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::rate_limits;
use crate::engine::wait::Wait;
use crate::model::{Diagnostic, Fallback, KeyChange, ObjectKey, Reason, Time, hours, minutes};

/// What has held the certificate up. After a restart these times begin again.
#[derive(Default)]
pub struct Failing {
    /// By issuer, since when its CA has been down or rate-limiting.
    cas: BTreeMap<ObjectKey, Time>,
    /// Since when the fallback in use has had any problem.
    fallback: Option<Time>,
}

/// Switches to or from a fallback, depending on the wait that the reconcile ended with.
/// If the fallback cannot be used, the reason is added to that wait's problem.
pub fn consider(
    ctx: &mut Context<'_>,
    cert: &mut WorkingCopy<'_>,
    failing: &mut Failing,
    namespace: &mut NamespaceLookup,
    wait: &mut Wait,
) {
    let Wait::Blocked { problem, .. } = wait else { return };
    let Ok(request) = cert.request() else { return };
    let has_part = request.instead_of.is_some() || request.issuer.fallback().is_some();
    if !has_part || cert.need(Some(&request)).is_none() || ctx.operations.is_in_flight(&Operation::Write) {
        return;
    }
    if is_time_to_leave(ctx, cert, failing, &request, problem) {
        match next(ctx, cert, namespace, &request) {
            Ok(Some(next)) => return switch(ctx, cert, failing, Some(next)),
            Ok(None) => {}
            Err(why) => {
                *problem = Diagnostic::new(problem.reason, format!("{} {}", problem.cause, why.cause), &why.fix)
            }
        }
    }
    // Leave a fallback that keeps failing, since the first CA may be back.
    // An order under way gets longer: DNS may be slow, and the order may already have cost a certificate.
    let patience = if cert.record.order.is_some() { hours(1) } else { minutes(5) };
    if request.instead_of.is_some() && ctx.due_or_requeue(*failing.fallback.get_or_insert(ctx.now) + patience) {
        switch(ctx, cert, failing, None);
    }
}

fn is_time_to_leave(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    failing: &mut Failing,
    request: &Request,
    problem: &Diagnostic,
) -> bool {
    let (issuer, key) = (&request.issuer, cert.key);
    // Our own limits on a namespace say nothing about the CA.
    let has_share = ctx.shared.namespace_orders.next_order(&key.namespace) <= ctx.now
        && cert.next_new_certificate(issuer, ctx.shared).is_none_or(|(until, _)| until <= ctx.now);
    if !(problem.reason == Reason::CAUnavailable || (problem.reason == Reason::RateLimited && has_share)) {
        // Each attempt at a failing CA may pass through other waits, such as a slow self check.
        if !cert.record.backoff.as_ref().is_some_and(|it| it.problem.reason == Reason::CAUnavailable && has_share) {
            failing.cas.remove(&issuer.key);
        }
        return false;
    }
    let account = ctx.shared.accounts.get(issuer).map_or("", |account| &account.id);
    let limits = rate_limits::in_force(ctx.cache, account, ctx.now).filter(|limit| limit.problem_for(key) == *problem);
    let known_before = limits.map(|limit| limit.backoff.at).chain(ctx.shared.accounts.down_since(issuer, ctx.now));
    let since = failing.cas.entry(issuer.key.clone()).or_insert(ctx.now);
    *since = known_before.fold(*since, Time::min);
    issuer.fallback().is_some_and(|spec| ctx.due_or_requeue((*since + spec.after()).max(cert.urgent_from())))
}

/// The next fallback to use. None if there is none, or while the namespace's labels are being read.
fn next(
    ctx: &mut Context<'_>,
    cert: &WorkingCopy<'_>,
    namespace: &mut NamespaceLookup,
    request: &Request,
) -> Result<Option<Fallback>, Diagnostic> {
    let Some(next) = fallback::of(&cert.cache.issuers_for(&cert.key.namespace), &request.issuer)? else {
        return Ok(None);
    };
    let mut labels = None;
    if solver::needs_labels(next) {
        let Continue(view) = namespace.require(ctx, cert, minutes(1)) else { return Ok(None) };
        labels = view.map(|view| view.labels);
        ctx.requeue_after(minutes(1));
    }
    if let Some((_, problem)) = solver::choose_all(next, cert.key, labels.as_ref(), |name| cert.reach(name)).1.first() {
        return Err(problem.within("The fallback is not used"));
    }
    let instead_of = request.instead_of.as_deref().or(request.issuer.directory());
    Ok(instead_of.map(|directory| Fallback { issuer: next.key.clone(), instead_of: directory.to_owned() }))
}

fn switch(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, failing: &mut Failing, to: Option<Fallback>) {
    cert.record.fallback = to.map(Box::new);
    cert.write_record(ctx, KeyChange::Keep);
    failing.fallback.take_if(|_| ctx.has_started(&Operation::Write));
}
