//! Following the CA's advice on when to renew (ARI, RFC 9773).

use std::ops::ControlFlow::{Break, Continue};

use crate::engine::policy::schedule;
use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{AriAdvice, CaRequest, CertificateKey, Issuer, KeyChange, hours, minutes, seconds, spread};

/// Stores the CA's renewal window if it has changed, and asks again when that is due.
/// `received` is the last window from the CA, with its ARI id.
pub fn follow(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, received: Option<&(String, AriAdvice)>) -> Flow {
    let (now, has_window) = (ctx.now, cert.renew_window().is_some());
    let Some(current) = cert.record.current.as_mut().filter(|current| now < current.certificate.not_after) else {
        return Continue(());
    };
    let Some(ari_id) = current.certificate.ari_id.clone() else { return Continue(()) };
    if let Some((_, AriAdvice { window: Some(window), explanation, .. })) = received.filter(|(id, _)| *id == ari_id) {
        // Do not store a change between two past windows: a CA that wants a renewal now may move its
        // window with the clock.
        let both_past = current.ari_window.is_some_and(|held| held.end.max(window.end) <= now);
        let is_urgent = current.ari_window != Some(*window) && schedule::is_urgent(current, *window, now);
        if (current.ari_window != Some(*window) && !both_past) || (is_urgent && !current.ari_is_urgent && has_window) {
            (current.ari_window, current.ari_is_urgent) = (Some(*window), is_urgent);
            current.ari_explanation.clone_from(explanation);
            return Break(cert.write_record(ctx, KeyChange::Keep));
        }
    }
    // After a start, spread the first checks out to about one a second.
    let all_checked_within = seconds(10 + ctx.cache.index.count() as u64).min(hours(6));
    let due = ctx.shared.ari_checks.next_or_schedule(cert.key, || now + all_checked_within.mul_f64(spread(&ari_id)));
    if ctx.due_or_requeue(due) {
        match cert.issuer_of_current() {
            Ok(issuer) => _ = ctx.start_at_ca(&issuer, Operation::ReadAri, CaRequest::ReadAri { ari_id }),
            Err(_) => {
                ctx.shared.ari_checks.schedule(cert.key, now + hours(1));
                ctx.requeue_after(hours(1));
            }
        }
    }
    Continue(())
}

/// Schedules the next ARI request. `advice` is None if the CA could not be asked.
pub fn schedule_next(ctx: &mut Context<'_>, key: &CertificateKey, issuer: &Issuer, advice: Option<&AriAdvice>) {
    // RFC 9773 section 4.3.2 suggests limiting Retry-After to between a minute and a day. A shared issuer's CA may ask
    // for seconds, as test CAs do. A tenant's may not, since each answer can cost a write of the record.
    let shortest = if issuer.is_shared() { seconds(1) } else { minutes(1) };
    let as_asked = |advice: &AriAdvice| advice.retry_after.unwrap_or(hours(6)).clamp(shortest, hours(24));
    ctx.shared.ari_checks.schedule(key, ctx.now + advice.map_or(minutes(10), as_asked));
}
