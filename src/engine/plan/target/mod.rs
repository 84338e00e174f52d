//! One Route or Ingress: its `spec.tls`, its TLS Secret, its status and its events.

pub mod delivery;
mod events;
mod report;
mod rival;

use std::sync::Arc;

use self::events::Told;
use crate::engine::lanes::{Finished, Lane};
use crate::engine::queue::Work;
use crate::engine::step::Step;
use crate::model::{
    Admission, ClusterEffect, Duration, Effect, Failure, ObjectKey, Problem, Reason, Reply, State, Status, Target,
    Time, TlsChange, doubling, millis, minutes, seconds,
};

/// How long a write is remembered, to notice a router's refusal or someone's undoing of it.
const MEMORY: Duration = minutes(10);
const RESTORES_AT_ONCE: u32 = 5;

#[derive(Default, PartialEq)]
pub struct Scratch {
    uid: Option<Arc<str>>,
    unadmitted_since: Option<Time>,
    last_write: Option<Time>,
    /// The essence of the status that was last written.
    last_status: Option<u64>,
    /// Whether the Route had no `spec.tls` before our last delivery.
    added_tls: bool,
    /// What the write in flight to the target, or to a Secret, would deliver.
    delivering: Vec<(ObjectKey, Delivered)>,
    delivered: Vec<Delivered>,
    /// Whether the write in flight repeats one that someone undid, and how many did before it.
    redoing: bool,
    redone: u32,
    /// Statuses in a row that had the same state and reason.
    rewordings: u32,
    rejected: Option<Rejected>,
    /// The UID of the Secret that the routers have been allowed to read.
    granted: Option<Arc<str>>,
    rival: Option<rival::Rival>,
    /// Events to send once.
    news: Vec<Problem>,
    /// The order or revocation that was last announced.
    announced: Vec<String>,
    told: Vec<Told>,
}

#[derive(Clone, PartialEq)]
struct Delivered {
    fingerprint: String,
    news: Problem,
    was_admitted: bool,
}

/// A certificate that a router would not take.
#[derive(Clone, PartialEq)]
struct Rejected {
    fingerprint: String,
    problem: Problem,
    until: Time,
    times: u32,
}

pub fn plan(step: &mut Step<'_>, key: &ObjectKey, scratch: &mut Scratch) {
    let finished = step.lanes.take_finished();
    let target = step.world.target(key);
    if scratch.uid.is_some() && scratch.uid.as_ref() != target.map(|target| &target.preconditions.uid) {
        *scratch = Scratch::default();
        step.lanes.clear_setbacks();
    }
    let Some(target) = target else {
        step.board.taken_over.remove(key);
        step.board.secrets.retain(|secret, _| !step.world.index.secret_users(secret).is_empty());
        return;
    };
    scratch.uid = None;
    finished.into_iter().for_each(|finished| absorb(step, target, scratch, finished));
    if scratch.last_write.is_some_and(|time| step.reached(time + MEMORY)) {
        (
            scratch.last_write,
            scratch.last_status,
            scratch.added_tls,
            scratch.redone,
            scratch.rewordings,
            scratch.delivered,
        ) = Default::default();
    }
    let standing = if !target.managed {
        release(step, target)
    } else if let Err(conflict) = rival::stand_back(step, target, &mut scratch.rival) {
        conflict.map(|conflict| (conflict, None)).into_iter().collect()
    } else {
        serve(step, target, scratch)
    };
    events::send(step, target, scratch, standing);
    if *scratch != Scratch::default() {
        scratch.uid = Some(target.preconditions.uid.clone());
    }
}

fn absorb(step: &mut Step<'_>, target: &Target, scratch: &mut Scratch, finished: Finished) {
    let Effect::Cluster(effect) = finished.effect else { return };
    if let (ClusterEffect::PatchTarget { status, .. }, Ok(_)) = (&effect, &finished.outcome) {
        scratch.last_status = status.as_ref().map(|status| status.essence());
    }
    match (effect, finished.outcome) {
        (ClusterEffect::ReadSecret(key), Ok(Reply::Secret(secret))) => {
            for user in step.world.index.secret_users(&key) {
                step.queue.push(Work::Target(user.clone()));
                step.world
                    .index
                    .wanted_by(user)
                    .iter()
                    .for_each(|wanted| step.queue.push(Work::Certificate(wanted.clone())));
            }
            step.board.secrets.insert(key, (secret, step.now));
        }
        (ClusterEffect::WriteSecret { key, .. } | ClusterEffect::PatchTarget { key, .. }, outcome) => {
            if matches!(outcome, Err(Failure::Stale(_))) {
                step.board.secrets.remove(&key);
            }
            let (done, others) =
                std::mem::take(&mut scratch.delivering).into_iter().partition::<Vec<_>, _>(|(to, _)| *to == key);
            scratch.delivering = others;
            if outcome.is_ok() {
                scratch.last_write = Some(step.now);
                scratch.redone += u32::from(std::mem::take(&mut scratch.redoing));
                for (_, delivered) in done {
                    scratch.news.push(delivered.news.clone());
                    scratch.delivered.retain(|earlier| earlier.fingerprint != delivered.fingerprint);
                    scratch.delivered.push(delivered);
                }
            }
        }
        (ClusterEffect::GrantRouter { uid, .. }, Ok(_)) => scratch.granted = Some(uid),
        (ClusterEffect::ReadInstall(_), Ok(Reply::InstallAlive(alive))) => {
            rival::heard(&mut scratch.rival, alive, step.now)
        }
        (ClusterEffect::WriteEvent(announcement), outcome) if announcement.uid == target.preconditions.uid => {
            events::sent(scratch, &announcement.problem, &outcome, step.now);
        }
        _ => {}
    }
}

/// For an object that does not ask for a certificate. What it serves stays.
fn release(step: &mut Step<'_>, target: &Target) -> Vec<(Problem, Option<Time>)> {
    if target.status.install.as_ref() == Some(&step.world.config.install) {
        patch(step, target, TlsChange::Keep, None);
    }
    target.warnings.iter().map(|warning| (warning.clone(), None)).collect()
}

/// Returns the problems that stand, each with its next try.
fn serve(step: &mut Step<'_>, target: &Target, scratch: &mut Scratch) -> Vec<(Problem, Option<Time>)> {
    if matches!(target.admission, Admission::Admitted(_)) {
        scratch.unadmitted_since = None;
    }
    if delivery::was_rejected_before_restart(step, target, scratch) {
        return Vec::new();
    }
    let wanted = step.world.index.wanted_by(&target.key);
    let parts: Vec<_> = target
        .wants
        .iter()
        .zip(wanted)
        .map(|(want, key)| delivery::deliver(step, target, scratch, want, key))
        .collect();
    let tls =
        parts.iter().map(|part| part.tls.clone()).find(|change| *change != TlsChange::Keep).unwrap_or(TlsChange::Keep);
    if tls != TlsChange::Keep {
        let report = report::compose(step, target, scratch, &parts, true);
        let restores = parts.iter().any(|part| part.restores(scratch))
            || (matches!(tls, TlsChange::External(_)) && scratch.last_status.is_some());
        if !step.lanes.is_busy(&Lane::Write)
            && step.can_start(&Lane::Deliver)
            && may_write(step, target, scratch, restores)
        {
            scratch
                .delivering
                .extend(parts.iter().filter_map(|part| Some((target.key.clone(), part.delivers.clone()?))));
            patch(step, target, tls, Some(report.status));
        }
        // Only while that write keeps failing is there anything else to say.
        if step.pause_of(&Lane::Deliver).problem().is_none() {
            return report.standing;
        }
    }
    let report = report::compose(step, target, scratch, &parts, false);
    if !report.premature {
        write_status(step, target, scratch, report.status, report.adoption);
    }
    report.standing
}

fn write_status(
    step: &mut Step<'_>,
    target: &Target,
    scratch: &mut Scratch,
    status: Status,
    adoption: Option<Delivered>,
) {
    let hint = &target.status;
    let changed = status.essence() != hint.essence;
    let reworded =
        (status.state, status.reason, status.serial.as_deref()) == (hint.state, hint.reason, hint.serial.as_deref());
    let rescheduled = status.next_attempt_at != hint.next_attempt_at;
    // Any write reloads the routers, so new words or a new time for the same state are written ever more rarely.
    if reworded && (changed || rescheduled) {
        let pause = doubling(if changed { millis(500) } else { minutes(1) }, scratch.rewordings, MEMORY - minutes(1));
        let since = scratch.last_write.or((!changed).then_some(step.board.working_since));
        if since.is_some_and(|since| !step.reached(since + pause)) {
            return;
        }
    }
    let busy = step.lanes.is_busy(&Lane::Deliver) || !step.can_start(&Lane::Write);
    let repeated = changed && scratch.last_status == Some(status.essence());
    if !(changed || rescheduled) || busy || !may_write(step, target, scratch, repeated) {
        return;
    }
    let can_wait =
        !changed || (status.state == Some(State::Ready) && hint.state.is_none_or(|state| state == State::Ready));
    if can_wait && let Err(next_wave) = step.board.pacer.take(step.now) {
        step.reached(next_wave);
        return;
    }
    scratch.rewordings = if reworded { scratch.rewordings + 1 } else { 0 };
    scratch.delivering.extend(adoption.map(|adoption| (target.key.clone(), adoption)));
    patch(step, target, TlsChange::Keep, Some(status));
}

fn patch(step: &mut Step<'_>, target: &Target, tls: TlsChange, status: Option<Status>) {
    let (key, preconditions) = (target.key.clone(), target.preconditions.clone());
    let lane = if tls == TlsChange::Keep { Lane::Write } else { Lane::Deliver };
    step.cluster(lane, ClusterEffect::PatchTarget { key, preconditions, tls, status: status.map(Box::new) });
}

/// Slows a fight with a tool that keeps undoing our writes.
fn may_write(step: &mut Step<'_>, target: &Target, scratch: &mut Scratch, restores: bool) -> bool {
    let Some(last_write) = scratch.last_write else { return true };
    let status_wiped = target.status.install.is_none() && scratch.last_status.is_some();
    let delay = match scratch.redone.checked_sub(RESTORES_AT_ONCE) {
        None => Duration::ZERO,
        Some(beyond @ ..15) => millis(250) * (beyond + 1),
        Some(beyond) => doubling(seconds(5), beyond - 15, minutes(5)),
    };
    scratch.redoing = restores || status_wiped;
    !scratch.redoing || step.reached(last_write + delay)
}

fn fight(target: &Target, scratch: &Scratch) -> Option<Problem> {
    (scratch.redone >= RESTORES_AT_ONCE).then(|| {
        // Only a lead: a write that does nothing but remove fields leaves no trace of its manager.
        let lead = target.last_editors.as_ref().map(|names| format!("; the last field manager on record is {names}"));
        let cause = format!(
            "Something keeps undoing what route-acme writes, so the certificate is restored ever more slowly{}",
            lead.unwrap_or_default()
        );
        Problem::new(
            Reason::Conflict,
            cause,
            "Have the tool that does so ignore spec.tls and the annotation acme.openshift.io/status: see docs/gitops.md",
        )
    })
}
