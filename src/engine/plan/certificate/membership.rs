//! Which targets a record serves: letting new ones in, adopting what they hold, and the end.

use std::collections::HashSet;
use std::sync::Arc;

use super::attempt::Attempt;
use super::backoff::end_order;
use super::job::Job;
use crate::engine::claims;
use crate::engine::lanes::Lane;
use crate::engine::step::{Flow, Pause, Step};
use crate::model::{
    Certificate, ClusterEffect, Current, Duration, KeyChange, Member, NamespaceView, ObjectKey, Record, Time, days,
    seconds,
};

/// So that a Route that is deleted and made again costs no certificate.
const KEPT_UNUSED: Duration = days(7);
const REPLACED_KEPT: usize = 8;

/// The Namespace, as read after all of the job's targets were seen and within `max_age`.
pub fn namespace(
    step: &mut Step<'_>,
    job: &Job<'_>,
    attempt: &mut Attempt,
    max_age: Duration,
) -> Flow<Option<NamespaceView>> {
    if let Some((view, vouches_for, read)) = &attempt.namespace
        && job.targets.iter().all(|target| vouches_for.contains(&target.preconditions.uid))
        && step.now.since(*read) < max_age
    {
        return Ok(view.clone());
    }
    if step.can_start(&Lane::Namespace) {
        attempt.namespace_asked_for = job.targets.iter().map(|target| target.preconditions.uid.clone()).collect();
    }
    Err(step.cluster(Lane::Namespace, ClusterEffect::ReadNamespace(job.key.namespace.clone())))
}

/// Lets new targets in, once it is sure that the namespace is not a namesake of a deleted one.
pub fn enrol(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &mut Attempt) -> Flow {
    let known: HashSet<_> = job.record.targets.iter().map(|member| &member.uid).collect();
    let strangers = job.targets.iter().any(|target| !known.contains(&target.preconditions.uid));
    if job.targets.is_empty() || (!strangers && job.record.unused_since.is_none()) {
        return Ok(());
    }
    let mut keys = KeyChange::Keep;
    if strangers {
        let uid = namespace(step, job, attempt, Duration::MAX)?.map(|view| view.uid);
        let same_namespace = match (&uid, &job.record.namespace_uid) {
            (Some(now), Some(then)) => now == then,
            // Halfway through a list, a deleted target may still be in the store.
            _ if job.targets.iter().any(|target| step.world.store.is_listing(&target.key)) => {
                step.reached(step.now + seconds(1));
                return Err(Pause::Busy);
            }
            _ => job.targets.iter().any(|target| job.record.member(&target.preconditions.uid).is_some()),
        };
        if !same_namespace {
            end_order(job, attempt, step.now);
            forget_secrets(&mut job.record);
            keys = KeyChange::Erase;
        }
        job.record.namespace_uid = uid.or(job.record.namespace_uid.take());
    }
    let members = job.targets.iter().map(|target| {
        let new = || Member { uid: target.preconditions.uid.clone(), since: step.now };
        job.record.member(&target.preconditions.uid).cloned().unwrap_or_else(new)
    });
    (job.record.targets, job.record.unused_since) = (members.collect(), None);
    // A new record is first written when it has something to hold.
    if job.preconditions.is_some() { Err(job.write(step, keys)) } else { Ok(()) }
}

/// The budgets stay: the CA counts them by name, whoever asks.
fn forget_secrets(record: &mut Record) {
    (record.current, record.next_key, record.choice, record.namespace_uid) = (None, None, None, None);
    record.targets.clear();
    (record.own_authorizations, record.replaced) = Default::default();
}

/// The newest certificate on a target that is better than the record's.
pub fn adoptable(job: &Job<'_>, now: Time) -> Option<(ObjectKey, Arc<Certificate>)> {
    let better = job.found.iter().filter(|(_, certificate)| job.record.would_adopt(certificate, now));
    better.max_by_key(|(_, certificate)| certificate.not_before).cloned()
}

pub fn adopt(step: &mut Step<'_>, job: &mut Job<'_>) -> Flow {
    let Some((from, certificate)) = adoptable(job, step.now) else {
        return Ok(());
    };
    take_as_adopted(job, certificate, step.now);
    Err(job.write(step, KeyChange::Adopt(from)))
}

pub fn take_as_adopted(job: &mut Job<'_>, certificate: Arc<Certificate>, now: Time) {
    let order_url = job.targets.iter().find_map(|target| target.status.order_url.as_deref().map(str::to_owned));
    replace_current(job, Current { certificate, obtained: now, order_url, ..Current::default() });
    // It counts as what is asked for now, so that adopting it orders nothing.
    if let Ok(request) = job.request()
        && let Some(current) = &mut job.record.current
    {
        (current.directory, current.profile) = (request.issuer.directory().map(Into::into), request.profile);
        job.record.choice = request.chosen.to_remember();
    }
    // An old `renew` annotation has been served.
    job.record.last_attempt = now;
}

/// What it replaces is remembered, since a CA's backdating can make an old certificate look newer.
pub fn replace_current(job: &mut Job<'_>, current: Current) {
    let held = job.record.current.take().map(|old| old.certificate.serial.clone());
    let served =
        job.found.iter().map(|(_, found)| found).filter(|found| found.not_before >= current.certificate.not_before);
    for serial in held.into_iter().chain(served.map(|found| found.serial.clone())) {
        if serial != current.certificate.serial {
            job.record.replaced.remember(&serial, REPLACED_KEPT.max(job.found.len() + 1));
        }
    }
    job.record.current = Some(current);
}

/// For a record with no target and no order.
pub fn retire(step: &mut Step<'_>, job: &mut Job<'_>) -> Flow {
    let (Some(preconditions), true) = (job.preconditions.clone(), job.record.leftovers.is_empty()) else {
        return Ok(());
    };
    let record = &job.record;
    let end = if record.current.is_none() && record.backoff.is_none() {
        record.dropped.as_ref().map_or(step.now, |dropped| claims::lingers_until(step.board, job.key, dropped))
    } else if let Some(since) = record.unused_since {
        since + KEPT_UNUSED
    } else {
        job.record.unused_since = Some(step.now);
        return Err(job.write(step, KeyChange::Keep));
    };
    if step.reached(end) {
        return Err(
            step.cluster(Lane::Write, ClusterEffect::Delete { key: step.world.record_key(job.key), preconditions })
        );
    }
    Ok(())
}
