//! Which targets a record serves, and its deletion once it serves none.

use std::collections::HashSet;
use std::ops::ControlFlow::{Break, Continue};

use crate::engine::reconcile::certificate::order::ending::end_order;
use crate::engine::reconcile::certificate::{State, WorkingCopy};
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{ClusterEffect, Duration, KeyChange, Member, Record, days, seconds};

/// How long an unused record is kept, so that a Route that is deleted and made again costs no certificate.
const KEPT_UNUSED: Duration = days(7);

/// Adds new targets to the record. If the namespace was deleted and created again, the record's keys are erased first.
pub fn enrol(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, state: &mut State) -> Flow {
    let known: HashSet<_> = cert.record.targets.iter().map(|member| &member.uid).collect();
    let any_new = cert.targets.iter().any(|target| !known.contains(&target.preconditions.uid));
    if cert.targets.is_empty() || (!any_new && cert.record.unused_since.is_none()) {
        return Continue(());
    }
    let mut keys = KeyChange::Keep;
    if any_new {
        let uid = state.namespace.require(ctx, cert, Duration::MAX)?.map(|view| view.uid);
        let same_namespace = match (&uid, &cert.record.namespace_uid) {
            (Some(now), Some(then)) => now == then,
            // Halfway through a list, a deleted target may still be in the cache.
            _ if cert.targets.iter().any(|target| ctx.cache.store.is_listing(&target.key)) => {
                ctx.requeue_after(seconds(1));
                return Break(Wait::InProgress);
            }
            _ => cert.targets.iter().any(|target| cert.record.member(&target.preconditions.uid).is_some()),
        };
        if !same_namespace {
            end_order(cert, &state.phase, ctx.now);
            cert.record.discarded_at = cert.record.current.is_some().then_some(ctx.now);
            forget_secrets(&mut cert.record);
            keys = KeyChange::Erase;
        }
        cert.record.namespace_uid = uid.or(cert.record.namespace_uid.take());
    }
    let members = cert.targets.iter().map(|target| {
        let new = || Member { uid: target.preconditions.uid.clone(), since: ctx.now };
        cert.record.member(&target.preconditions.uid).cloned().unwrap_or_else(new)
    });
    (cert.record.targets, cert.record.unused_since) = (members.collect(), None);
    // A new record is first written when it adopts a certificate, or is about to order one.
    if cert.preconditions.is_some() { Break(cert.write_record(ctx, keys)) } else { Continue(()) }
}

/// Clears what belonged to a deleted namespace.
/// The rate limit history stays, since the CA counts by name, whoever asks.
fn forget_secrets(record: &mut Record) {
    (record.current, record.next_key, record.choice, record.namespace_uid) = (None, None, None, None);
    record.targets.clear();
    record.superseded.clear();
    record.fallback = None;
    (record.own_authorizations, record.replaced, record.foreign) = Default::default();
}

/// Deletes a record that has no target and no order, once it has been kept long enough.
pub fn retire(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>) -> Flow {
    let record = &cert.record;
    let Some(preconditions) = cert
        .preconditions
        .clone()
        .filter(|_| record.leftovers.is_empty() && record.pending_revocations().next().is_none())
    else {
        return Continue(());
    };
    let end = if record.current.is_none() && record.backoff.is_none() {
        record.dropped.as_ref().map_or(ctx.now, |dropped| ctx.shared.name_locks.lingers_until(cert.key, dropped))
    } else if let Some(since) = record.unused_since {
        since + KEPT_UNUSED
    } else {
        cert.record.unused_since = Some(ctx.now);
        return Break(cert.write_record(ctx, KeyChange::Keep));
    };
    if !ctx.due_or_requeue(end) {
        return Continue(());
    }
    let key = ctx.cache.record_key(cert.key);
    Break(ctx.start_on_cluster(Operation::Write, ClusterEffect::Delete { key, preconditions }))
}
