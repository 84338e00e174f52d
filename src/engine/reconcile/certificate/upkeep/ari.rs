//! Following the CA's advice on when to renew (ARI, RFC 9773).

use std::ops::ControlFlow::{Break, Continue};

use crate::engine::policy::schedule;
use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{
    AriAdvice, AriWindow, CaRequest, CertificateKey, Issuer, KeyChange, hours, minutes, seconds, spread,
};

/// Stores a window that has changed, and asks again when that is due. `received` has the window's ARI id.
pub fn follow(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, received: Option<&(String, AriWindow)>) -> Flow {
    let (now, has_window) = (ctx.now, cert.renew_window().is_some());
    let Some(current) = cert.record.current.as_mut().filter(|current| now < current.certificate.not_after) else {
        return Continue(());
    };
    let Some(ari_id) = current.certificate.ari_id.clone() else { return Continue(()) };
    if let Some((_, window)) = received.filter(|(id, _)| *id == ari_id) {
        // A CA that wants a renewal now answers with a window that slides along behind the clock.
        let both_past = current.ari_window.is_some_and(|held| held.end.max(window.end) <= now);
        let is_urgent = current.ari_window != Some(*window) && schedule::is_urgent(current, *window, now);
        if (current.ari_window != Some(*window) && !both_past) || (is_urgent && !current.ari_is_urgent && has_window) {
            (current.ari_window, current.ari_is_urgent) = (Some(*window), is_urgent);
            return Break(cert.write_record(ctx, KeyChange::Keep));
        }
    }
    // After a start, about one check a second.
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

/// `advice` is None if the CA could not be asked.
pub fn schedule_next(ctx: &mut Context<'_>, key: &CertificateKey, issuer: &Issuer, advice: Option<&AriAdvice>) {
    // RFC 9773 section 4.3.2 suggests a minute and a day. The operator's test CA may well ask for seconds, but each
    // answer can cost a write of the record, so a tenant's may not.
    let shortest = if issuer.is_shared() { seconds(1) } else { minutes(1) };
    let as_asked = |advice: &AriAdvice| advice.retry_after.unwrap_or(hours(6)).clamp(shortest, hours(24));
    ctx.shared.ari_checks.schedule(key, ctx.now + advice.map_or(minutes(10), as_asked));
}
