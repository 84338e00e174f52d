//! What goes on beside ordering: TXT values to remove, a revocation, and the CA's renewal window.
//!
//! The outer pause of these stages is a write to the record. The inner one holds nothing up.

use super::attempt::Attempt;
use super::job::Job;
use crate::engine::lanes::Lane;
use crate::engine::step::{Flow, Step};
use crate::model::{CaRequest, DnsEffect, Duration, KeyChange, Leftover, TxtValue, days, hours, seconds, spread};

/// After this the provider's credentials are taken to be gone for good.
const LEFTOVER_PATIENCE: Duration = days(1);
const REVOKED_KEPT: usize = 8;
/// A write that timed out, or that a replaced leader sent, can land after the removal. So there is a second.
const SECOND_REMOVAL: Duration = seconds(30);

fn remove(step: &mut Step<'_>, txt: &TxtValue) {
    if !step.lanes.is_busy(&Lane::Publish(txt.value.clone())) {
        step.dns(Lane::Withdraw(txt.value.clone()), DnsEffect::Remove(txt.clone()));
    }
}

/// Sees to the value's first removal.
pub fn withdraw(step: &mut Step<'_>, attempt: &Attempt, txt: &TxtValue) {
    if !attempt.withdrawn.contains_key(&txt.value) {
        remove(step, txt);
    }
}

/// Sees to both removals, and returns whether they are done.
fn is_gone_for_good(step: &mut Step<'_>, attempt: &Attempt, leftover: &Leftover) -> bool {
    let Some((first, last)) = attempt.withdrawn.get(&leftover.txt.value) else {
        remove(step, &leftover.txt);
        return false;
    };
    let settled = leftover.since.max(*first) + SECOND_REMOVAL;
    if *last < settled && step.reached(settled) {
        remove(step, &leftover.txt);
    }
    *last >= settled
}

pub fn remove_leftovers(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &mut Attempt) -> Flow<Flow> {
    let before = job.record.leftovers.len();
    let in_use: Vec<String> =
        job.record.challenges().iter().filter_map(|proof| Some(proof.txt()?.value.clone())).collect();
    job.record.leftovers.retain(|leftover| {
        let reused = in_use.contains(&leftover.txt.value);
        !(reused || is_gone_for_good(step, attempt, leftover) || step.reached(leftover.since + LEFTOVER_PATIENCE))
    });
    if job.record.leftovers.len() < before {
        return Err(job.write(step, KeyChange::Keep));
    }
    let mut pauses =
        job.record.leftovers.iter().map(|leftover| step.pause_of(&Lane::Withdraw(leftover.txt.value.clone())));
    Ok(pauses.find(|pause| pause.problem().is_some()).map_or(Ok(()), Err))
}

/// Goes by the record and never by what a Route holds, which could be anyone's certificate.
pub fn revoke(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &Attempt) -> Flow<Flow> {
    let (Some(stored), Some(current)) = (job.stored(), &mut job.record.current) else {
        return Ok(Ok(()));
    };
    let asked = job.targets.iter().any(|target| target.settings.revoke.as_ref() == Some(&current.certificate.serial));
    if !asked || current.revoked || current.account.is_none() {
        return Ok(Ok(()));
    }
    if attempt.revoked.as_ref() == Some(&stored.fingerprint) {
        current.revoked = true;
        job.record.revoked.remember(&current.certificate.serial, REVOKED_KEPT);
        return Err(job.write(step, KeyChange::Keep));
    }
    let pause = match job.issuer_of_current() {
        Ok(issuer) => match step.account(&issuer, Duration::MAX) {
            Ok(_) => step.ask_ca(&issuer, Lane::Revoke, CaRequest::Revoke(stored)),
            Err(pause) => pause,
        },
        Err(problem) => problem.into(),
    };
    Ok(Err(pause))
}

/// A choice that went stale would let a lower issuer take over when the chosen one is deleted.
pub fn remember_choice(step: &mut Step<'_>, job: &mut Job<'_>) -> Flow {
    let Ok(request) = job.request() else { return Ok(()) };
    let (choice, directory) = (request.chosen.to_remember(), request.issuer.directory());
    let Some(current) = job.record.current.as_mut().filter(|_| job.record.choice != choice) else { return Ok(()) };
    if current.directory.is_none() {
        (current.directory, current.profile) = (directory.map(Into::into), request.profile);
    } else if current.directory.as_deref() != directory {
        // That choice is stored with the order that it leads to.
        return Ok(());
    }
    job.record.choice = choice;
    Err(job.write(step, KeyChange::Keep))
}

pub fn follow_window(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &Attempt) -> Flow {
    let Some(current) = job.record.current.as_mut().filter(|current| step.now < current.certificate.not_after) else {
        return Ok(());
    };
    let Some(ari_id) = current.certificate.ari_id.clone() else { return Ok(()) };
    if let Some((_, window)) = attempt.window.as_ref().filter(|(id, _)| *id == ari_id) {
        // A CA that wants a renewal now answers with a window that slides along behind the clock.
        let both_past = current.window.is_some_and(|held| held.end.max(window.end) <= step.now);
        if current.window != Some(*window) && !both_past {
            current.window = Some(*window);
            return Err(job.write(step, KeyChange::Keep));
        }
    }
    // After a start, about one check a second.
    let all_checked_within = seconds(10 + step.world.index.count() as u64).min(hours(6));
    let first = || step.now + all_checked_within.mul_f64(spread(&ari_id));
    let due = *step.board.window_checks.entry(job.key.record_name.clone()).or_insert_with(first);
    if step.reached(due) {
        match job.issuer_of_current() {
            Ok(issuer) => _ = step.ask_ca(&issuer, Lane::Window, CaRequest::ReadWindow { ari_id }),
            Err(_) => {
                step.board.check_window_at(job.key, step.now + hours(1));
                step.reached(step.now + hours(1));
            }
        }
    }
    Ok(())
}
