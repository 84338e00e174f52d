//! The audit trail: one log line for each certificate that is issued or revoked, once its record says so.

use crate::engine::runtime::{Context, Operation};
use crate::model::{ClusterEffect, Event, ObjectKey, Record, wording};

pub fn issued(record: &Record) {
    let Some(current) = &record.current else { return };
    tracing::info!(
        audit = "issued",
        namespace = %record.namespace,
        names = %record.names.join(","),
        serial = current.certificate.serial,
        replaces = record.replaced.iter().last(),
        issuer = record.issuer().map(ToString::to_string),
        account = current.account_url.as_deref(),
        cause = current.cause.as_deref(),
        "certificate issued"
    );
}

/// If no object is left to be told, the record's own Secret gets the event.
pub fn revocation_ended(ctx: &mut Context<'_>, subject: ObjectKey, record: &Record, serial: &str) {
    let Some(revocation) = record.revocation_of(serial) else { return };
    let (issuer, account) = crate::engine::reconcile::facts::revoker(ctx.cache, ctx.shared, record, revocation);
    tracing::info!(
        audit = if revocation.refusal.is_none() { "revoked" } else { "not-revoked" },
        namespace = %record.namespace,
        names = %record.names.join(","),
        serial,
        issuer,
        account,
        cause = %revocation.reason.unwrap_or_default(),
        refusal = revocation.refusal,
        "revocation ended"
    );
    let key = record.key();
    if let Some(stored) = ctx.cache.stored_record(&key).filter(|_| ctx.cache.index.targets_of(&key).is_empty()) {
        let (uid, problem) =
            (stored.preconditions.uid.clone(), wording::revocation_ended(revocation, &issuer, &account));
        ctx.start_on_cluster(
            Operation::WriteEvent,
            ClusterEffect::WriteEvent(Event { subject, uid, problem, next_try: None }),
        );
    }
}
