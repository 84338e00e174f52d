//! Revoking a certificate that the record ordered, or whose key its namespace holds.
//!
//! The request is recorded first, with a copy of the pair. So the replacement never waits for the CA to revoke,
//! and the revocation goes on after it.

use std::ops::ControlFlow::{Break, Continue};

use arcstr::ArcStr;

use crate::engine::reconcile::certificate::lookups::still_served::StillServed;
use crate::engine::reconcile::certificate::state::RevocationAnswer;
use crate::engine::reconcile::certificate::working_copy::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    CaRequest, Certificate, Duration, Issuer, KeyChange, ObjectKey, Revocation, RevocationReason, Settings, origin,
};

const REVOKED_KEPT: usize = 16;
/// How many CAs are asked about an adopted certificate.
const MOST_TRIED: usize = 5;

/// The settings that may ask for revocations: those of the record's targets, and an admin's on the record itself.
fn askers<'a>(cert: &WorkingCopy<'a>) -> Vec<&'a Settings> {
    let cache = cert.cache;
    // A target whose names have changed is still a member of its earlier record.
    let others = (cert.record.targets.len() > cert.targets.len()).then(|| cache.index.overlapping(cert.key));
    let moved =
        others.into_iter().flatten().flat_map(|key| cache.index.targets_of(key)).filter_map(|key| cache.target(key));
    let moved = moved.filter(|target| cert.record.member(&target.preconditions.uid).is_some());
    let own = cert.targets.iter().map(|target| &*target.settings).chain(moved.map(|target| &*target.settings));
    own.chain(cache.stored_record(cert.key).and_then(|stored| stored.requests.as_deref())).collect()
}

/// Each serial number that is asked for, with whether that waits for the replacement. Those that do not come first.
fn requests<'a>(cert: &WorkingCopy<'a>) -> Vec<(&'a String, bool, Option<RevocationReason>)> {
    let mut requests = Vec::new();
    for settings in askers(cert) {
        let reason = Some(settings.revoke_reason).filter(|reason| *reason != RevocationReason::Unspecified);
        requests.extend(settings.revoke.iter().map(|serial| (serial, false, reason)));
        requests.extend(settings.revoke_after_replacing.iter().map(|serial| (serial, true, reason)));
    }
    requests
        .sort_by_key(|(_, waits, reason)| (*waits, *reason != Some(RevocationReason::KeyCompromise), reason.is_none()));
    requests
}

/// Brings the record's revocations up to date, one write at a time.
pub fn store(
    ctx: &mut Context<'_>,
    cert: &mut WorkingCopy<'_>,
    answer: Option<&RevocationAnswer>,
    still_served: &mut StillServed,
) -> Flow {
    let change = end_one(ctx, cert, answer).or_else(|| release_one(ctx, cert, still_served)).or_else(|| begin(cert));
    let Some(keys) = change else { return Continue(()) };
    let record = &mut cert.record;
    let is_revoked = record.current.as_ref().is_some_and(|it| record.has_revoked(&it.certificate.serial));
    if let Some(current) = record.current.as_mut().filter(|current| is_revoked && !current.revoked) {
        current.revoked = true;
        // The replacement is tried at once, even if a renewal has been failing.
        record.backoff.iter_mut().filter(|it| it.limit.is_none()).for_each(|it| it.until = it.until.min(ctx.now));
    }
    Break(cert.write_record(ctx, keys))
}

fn begin(cert: &mut WorkingCopy<'_>) -> Option<KeyChange> {
    let is_new = |serial: &str| cert.record.revocation_of(serial).is_none() && !cert.record.revoked.contains(serial);
    let (revocation, held) = requests(cert).into_iter().filter(|(serial, ..)| is_new(serial)).find_map(
        |(serial, after_replacing, reason)| {
            let (known, held) = describe(cert, serial).filter(|(known, _)| cert.now < known.not_after)?;
            Some((Revocation { serial: serial.clone(), after_replacing, reason, ..known }, held))
        },
    )?;
    let serial = revocation.serial.clone();
    cert.record.superseded.retain(|it| *it.serial != *serial);
    cert.record.revocations.push(revocation);
    Some(KeyChange::KeepForRevocation { serial, held })
}

/// What is known of the certificate with this serial number, and the place that has it if the record does not.
fn describe(cert: &WorkingCopy<'_>, serial: &str) -> Option<(Revocation, Option<(ObjectKey, String)>)> {
    if let Some(old) = cert.record.superseded.iter().find(|it| *it.serial == *serial) {
        let (directory, account) = (old.directory.clone(), Some(old.account.clone()));
        let (not_after, key_id) = (old.not_after, old.key_id);
        return Some((
            Revocation { not_after, key_id, directory, account, is_keyless: true, ..Default::default() },
            None,
        ));
    }
    let found = cert.found.iter().find(|found| found.certificate.serial == serial);
    let current = cert.record.current.as_ref().filter(|current| current.certificate.serial == serial);
    let same_as_current =
        found.filter(|it| current.is_none_or(|own| own.certificate.fingerprint == it.certificate.fingerprint));
    let certificate: &Certificate = same_as_current.map(|it| &it.certificate).or(current.map(|it| &it.certificate))?;
    let ordered = current.and_then(|current| current.directory.clone().zip(current.account.clone()));
    let directory = ordered.as_ref().map(|(directory, _)| directory.clone()).or_else(|| {
        let likely = current.and_then(|it| it.provenance.as_ref()?.ca.as_deref()).or(cert.ca_of(certificate));
        directories(cert).min_by_key(|directory| Some(origin(directory)) != likely)
    });
    let revocation = Revocation {
        not_after: certificate.not_after,
        key_id: certificate.key_id,
        directory: directory.unwrap_or_default(),
        account: ordered.map(|(_, account)| account),
        ..Revocation::default()
    };
    let held = found.filter(|_| current.is_none()).map(|it| (it.place.clone(), it.certificate.fingerprint.clone()));
    Some((revocation, held))
}

/// The CAs that may have issued an adopted certificate: those of the namespace's issuers, the record's own first.
fn directories<'a>(cert: &'a WorkingCopy<'_>) -> impl Iterator<Item = ArcStr> + 'a {
    let chosen = cert.record.issuer().and_then(|key| cert.cache.issuer(key));
    chosen.into_iter().chain(cert.cache.issuers_for(&cert.key.namespace)).filter_map(|it| Some(it.directory()?.into()))
}

/// Ends the wait of a revocation whose certificate is out of service, or that is now asked for at once.
fn release_one(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, still_served: &mut StillServed) -> Option<KeyChange> {
    let waiting: Vec<_> =
        cert.record.pending_revocations().filter(|it| it.after_replacing).map(|it| &it.serial).collect();
    still_served.keep_only(&waiting);
    let (serial, reason) = waiting.into_iter().find_map(|serial| {
        let at_once = requests(cert).into_iter().find(|(asked, waits, _)| *asked == serial && !waits);
        let is_free = at_once.is_some() || still_served.is_out_of_service(ctx, cert, serial);
        is_free.then(|| (serial.clone(), at_once.and_then(|(.., reason)| reason)))
    })?;
    let revocation = cert.record.revocations.iter_mut().find(|it| it.serial == serial)?;
    (revocation.after_replacing, revocation.reason) = (false, reason.or(revocation.reason));
    Some(KeyChange::Keep)
}

/// Ends one revocation that the CA has done or finally refused, or whose certificate has expired.
fn end_one(ctx: &mut Context<'_>, cert: &mut WorkingCopy<'_>, answer: Option<&RevocationAnswer>) -> Option<KeyChange> {
    // No CA revokes an expired certificate.
    let is_expired = |it: &Revocation| it.done.is_none() && ctx.due_or_requeue(it.not_after);
    if let Some(position) = cert.record.revocations.iter().position(is_expired) {
        return Some(KeyChange::DropRevoked(cert.record.revocations.remove(position).serial));
    }
    let (position, refusal) = cert.record.revocations.iter().enumerate().find_map(|(position, it)| {
        let refusal = match answer.filter(|answer| answer.serial == it.serial && *answer.directory == *it.directory) {
            _ if it.done.is_some() || it.after_replacing => return None,
            _ if it.directory.is_empty() => Some("There is no issuer whose CA could be asked.".to_owned()),
            // The CA that took our order must revoke in the end, as long as we have the key.
            Some(RevocationAnswer { refusal: Some(_), .. }) if it.account.is_some() && !it.is_keyless => return None,
            answer => answer?.refusal.as_ref().map(|problem| problem.cause.clone()),
        };
        Some((position, refusal))
    })?;
    let mut ended = cert.record.revocations.remove(position);
    let serial = ended.serial.clone();
    if refusal.is_some() && ended.account.is_none() {
        ended.tried.push(ended.directory.clone());
        let next = directories(cert).find(|it| !ended.tried.contains(it)).filter(|_| ended.tried.len() < MOST_TRIED);
        if let Some(directory) = next {
            cert.record.revocations.push(Revocation { directory, ..ended });
            ctx.operations.clear_backoff(&Operation::Revoke);
            return Some(KeyChange::Keep);
        }
    }
    let record = &mut cert.record;
    if refusal.is_none() {
        record.revoked.remember(&serial, REVOKED_KEPT);
    }
    record.revocations.push(Revocation { done: Some(ctx.now), refusal, tried: Vec::new(), ..ended });
    if record.revocations.iter().filter(|it| it.done.is_some()).count() > REVOKED_KEPT {
        // A key that we did not make can come back, so its revocation is remembered longest.
        let done = record.revocations.iter().enumerate().filter(|(_, it)| it.done.is_some() && it.serial != serial);
        record.revocations.remove(done.min_by_key(|(_, it)| it.account.is_none())?.0);
    }
    Some(KeyChange::DropRevoked(serial))
}

/// Asks the CA to revoke a certificate. None if there is nothing to revoke now.
pub fn request(ctx: &mut Context<'_>, cert: &WorkingCopy<'_>) -> Option<Wait> {
    // The newest goes first, so that one that a CA keeps refusing holds up no later one.
    let revocation = cert.record.pending_revocations().filter(|it| !it.after_replacing).last()?;
    let (record, preconditions) = (ctx.cache.record_key(cert.key), cert.preconditions.clone()?);
    let ordered_it = |ctx: &Context<'_>, issuer: &Issuer| {
        ctx.shared.accounts.get(issuer).is_some_and(|account| Some(&*account.id) == revocation.account.as_deref())
    };
    let wait = match cert.issuer_for(&revocation.directory, |issuer| ordered_it(ctx, issuer)) {
        Err(problem) => problem.into(),
        // The shared account could revoke any certificate for a name that it has validated, so it is never asked to
        // revoke one that the record did not order.
        Ok(issuer) => match revocation.account.as_ref().map(|_| ctx.require_account(&issuer, Duration::MAX)) {
            Some(Break(wait)) if wait.problem().is_none() || revocation.is_keyless => wait,
            _ => {
                let by_account = revocation.is_keyless || ordered_it(ctx, &issuer);
                let (serial, reason) = (revocation.serial.clone(), revocation.reason.unwrap_or_default());
                let request = CaRequest::Revoke { serial, record, preconditions, by_account, reason };
                ctx.start_at_ca(&issuer, Operation::Revoke, request)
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
