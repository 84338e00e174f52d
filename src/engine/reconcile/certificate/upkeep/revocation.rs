//! Revoking a certificate that the record ordered. It never goes by what a Route holds, which could be anyone's.
//!
//! The request is recorded first, with a copy of the pair. So the replacement never waits for the CA to revoke,
//! and the revocation goes on after it.

use std::ops::ControlFlow::{Break, Continue};

use crate::engine::reconcile::certificate::working_copy::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    CaRequest, Current, Duration, Issuer, KeyChange, Revocation, RevocationReason, Settings, minutes, seconds,
};

const REVOKED_KEPT: usize = 8;
/// After the replacement is stored, routers get this long to load it or to refuse it.
const ROUTERS_RELOADED: Duration = seconds(10);

/// The settings that ask for this serial number to be revoked, each with whether that waits for the replacement.
fn requests<'a>(cert: &WorkingCopy<'a>, serial: &String) -> Vec<(&'a Settings, bool)> {
    let mut requests = Vec::new();
    for settings in cert.targets.iter().map(|target| &*target.settings) {
        requests.extend(settings.revoke.contains(serial).then_some((settings, false)));
        requests.extend(settings.revoke_after_replacing.contains(serial).then_some((settings, true)));
    }
    if cert.record.targets.len() <= cert.targets.len() {
        return requests;
    }
    // A target whose names have changed holds this certificate until it gets the next.
    let cache = cert.cache;
    let moved = cache
        .index
        .overlapping(cert.key)
        .flat_map(|key| cache.index.targets_of(key))
        .filter_map(|key| cache.target(key));
    let asking = moved.filter(|target| {
        target.settings.revoke.contains(serial) && cert.record.member(&target.preconditions.uid).is_some()
    });
    requests.extend(asking.map(|target| (&*target.settings, false)));
    requests
}

/// Whether every request to revoke this serial number waits for the replacement. None if there is no request.
fn asked_after_replacing(cert: &WorkingCopy<'_>, serial: &String) -> Option<bool> {
    requests(cert, serial).into_iter().map(|(_, waits)| waits).min()
}

/// Brings the record's revocations up to date, one write at a time. `revoked` is a serial that the CA has revoked.
pub fn store(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, revoked: Option<&str>) -> Flow {
    let change = end_one(ctx, cert, revoked).or_else(|| release_one(ctx, cert)).or_else(|| begin(cert));
    let Some(keys) = change else { return Continue(()) };
    let is_revoked = cert.record.current.as_ref().is_some_and(|it| cert.record.has_revoked(&it.certificate.serial));
    if let Some(current) = &mut cert.record.current {
        current.revoked |= is_revoked;
    }
    Break(cert.write_record(ctx, keys))
}

fn begin(cert: &mut WorkingCopy<'_>) -> Option<KeyChange> {
    let current = cert.record.current.as_ref().filter(|current| !current.revoked)?;
    let serial = &current.certificate.serial;
    let after_replacing = asked_after_replacing(cert, serial)?;
    if cert.record.revocations.iter().any(|known| known.serial == *serial) {
        return None;
    }

    let revocation = Revocation {
        serial: serial.clone(),
        not_after: current.certificate.not_after,
        directory: current.directory.clone()?,
        account: current.account.clone()?,
        after_replacing,
        reason: requests(cert, serial)
            .into_iter()
            .map(|(settings, _)| settings.revoke_reason)
            .find(|reason| *reason != RevocationReason::Unspecified),
        done: None,
    };
    let keys = KeyChange::KeepForRevocation(serial.clone());
    cert.record.revocations.push(revocation);
    Some(keys)
}

/// Ends the wait of a revocation whose certificate has been replaced, or that is now asked for at once.
fn release_one(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>) -> Option<KeyChange> {
    let position = cert.record.revocations.iter().position(|it| {
        let mut is_replaced = || {
            let current = cert.record.current.as_ref();
            !cert.may_hold(&it.serial)
                && current.is_none_or(|current| {
                    current.certificate.serial != it.serial
                        && ctx.due_or_requeue(current.obtained + ROUTERS_RELOADED)
                        && is_served(ctx, cert, current)
                })
        };
        it.after_replacing
            && (cert.targets.is_empty() || asked_after_replacing(cert, &it.serial) == Some(false) || is_replaced())
    })?;
    cert.record.revocations[position].after_replacing = false;
    Some(KeyChange::Keep)
}

/// Whether clients get the new certificate, as far as the served check knows.
/// Another Route on the host, or a pod that has not reloaded, may still present the old one.
fn is_served(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, current: &Current) -> bool {
    let is_checked = !ctx.cache.config.served_check_interval.is_zero();
    let is_in_doubt =
        is_checked && cert.targets.iter().any(|target| ctx.shared.served.may_serve_earlier(target, current.obtained));
    if is_in_doubt {
        ctx.requeue_after((ctx.now.since(current.obtained) / 10).min(minutes(1)));
    }
    !is_in_doubt
}

/// Ends one revocation that the CA has done, or whose certificate has expired: no CA revokes an expired one.
fn end_one(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, revoked: Option<&str>) -> Option<KeyChange> {
    let record = &mut cert.record;
    let is_over =
        |it: &Revocation| it.done.is_none() && (revoked == Some(&it.serial) || ctx.due_or_requeue(it.not_after));
    let ended = record.revocations.remove(record.revocations.iter().position(is_over)?);
    let serial = ended.serial.clone();
    if revoked == Some(&serial) {
        record.revoked.remember(&serial, REVOKED_KEPT);
        record.revocations.push(Revocation { done: Some(ctx.now), ..ended });
        record.revocations.retain(|it| it.done.is_none() || record.revoked.contains(&it.serial));
    }
    Some(KeyChange::DropRevoked(serial))
}

/// Asks the CA to revoke a certificate. None if there is nothing to revoke now.
pub fn request(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) -> Option<Wait> {
    // The newest goes first, so that one that a CA keeps refusing holds up no later one.
    let revocation = cert.record.pending_revocations().filter(|it| !it.after_replacing).last()?;
    let (record, preconditions) = (ctx.cache.record_key(cert.key), cert.preconditions.clone()?);
    let ordered_it =
        |issuer: &Issuer| ctx.shared.accounts.get(issuer).is_some_and(|account| *account.id == *revocation.account);
    let wait = match cert.issuer_for(&revocation.directory, ordered_it) {
        Err(problem) => problem.into(),
        Ok(issuer) => match ctx.require_account(&issuer, Duration::MAX) {
            Break(wait) if wait.problem().is_none() => wait,
            account => {
                let by_account = account.continue_value().is_some_and(|account| *account.id == *revocation.account);
                let serial = revocation.serial.clone();
                ctx.start_at_ca(
                    &issuer,
                    Operation::Revoke,
                    CaRequest::Revoke {
                        serial,
                        record,
                        preconditions,
                        by_account,
                        reason: revocation.reason.unwrap_or_default(),
                    },
                )
            }
        },
    };
    Some(match wait {
        Wait::Blocked { problem, next_try } => Wait::Blocked {
            problem: problem.within(&format!("Serial {} is not revoked yet", revocation.serial)),
            next_try,
        },
        wait => wait,
    })
}
