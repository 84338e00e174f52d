//! One certificate, from the first target that asks for it until its record is deleted.
//!
//! `advance` is the whole life in order. Each stage returns a pause if it has something to do, so
//! a later stage runs only when all before it are settled.

mod attempt;
mod backoff;
mod choice;
pub mod job;
mod live_order;
mod lookout;
pub mod membership;
mod ordering;
mod placing;
mod proving;
mod recording;
pub mod renewal;
mod solver;
mod upkeep;

use std::collections::BTreeSet;
use std::mem::discriminant;

use self::attempt::Attempt;
use self::job::Job;
use crate::engine::board::{BackendUse, Progress};
use crate::engine::budget;
use crate::engine::lanes::Lane;
use crate::engine::queue::Work;
use crate::engine::step::{Flow, Pause, Step};
use crate::model::{CertificateKey, ObjectKey, Role, backend_name, minutes};

/// None at rest.
pub type Scratch = Option<Box<Attempt>>;

pub fn plan(step: &mut Step<'_>, key: &CertificateKey, scratch: &mut Scratch) {
    let mut attempt = scratch.take().unwrap_or_default();
    for finished in step.lanes.take_finished() {
        attempt.absorb(step, key, finished);
    }
    let mut job = Job::gather(step.world, step.board, key);
    // The record is about to change, so nothing can be decided from it.
    let flow = if step.lanes.is_busy(&Lane::Write) {
        None
    } else {
        attempt.begin_step();
        let flow = advance(step, &mut job, &mut attempt);
        attempt.end_step(flow.is_ok());
        Some(flow)
    };
    hold_resources(step, &job, &mut attempt);
    let at_rest = flow == Some(Ok(())) && attempt.exposed.is_empty() && job.record.leftovers.is_empty();
    if let Some(flow) = flow {
        report(step, &job, &attempt, flow);
    }
    *scratch = (!at_rest).then_some(attempt);
}

fn advance(step: &mut Step<'_>, job: &mut Job<'_>, attempt: &mut Attempt) -> Flow {
    job.readable()?;
    membership::enrol(step, job, attempt)?;
    backoff::store_verdict(step, job, attempt)?;
    membership::adopt(step, job)?;
    // Neither a DNS provider nor a revocation that fails may hold up a certificate.
    let cleaning = upkeep::remove_leftovers(step, job, attempt)?;
    let revoking = upkeep::revoke(step, job, attempt)?;
    give_way(step, job)?;
    if job.record.order.is_some() {
        return ordering::drive(step, job, attempt);
    }
    if job.targets.is_empty() {
        step.board.window_checks.remove(&job.key.record_name);
        return membership::retire(step, job).and(cleaning);
    }
    upkeep::remember_choice(step, job)?;
    upkeep::follow_window(step, job, attempt)?;
    placing::order_if_needed(step, job, attempt).and(revoking).and(cleaning)
}

/// See `race`. A status that names this install has settled the matter.
fn give_way(step: &mut Step<'_>, job: &Job<'_>) -> Flow {
    let Some(until) = step.board.giving_way.get(job.key).copied() else { return Ok(()) };
    let settled = job.targets.iter().all(|target| target.status.install.as_ref() == Some(&step.world.config.install));
    let asked_the_ca = job.record.challenges().iter().any(|proof| proof.accepted);
    if settled || asked_the_ca || step.reached(until) { Ok(()) } else { Err(Pause::Queued) }
}

/// Tells the board which slot, claim, exposers and backend this certificate holds now.
fn hold_resources(step: &mut Step<'_>, job: &Job<'_>, attempt: &mut Attempt) {
    let (key, world) = (job.key, step.world);
    // An order that waits out a rate limit, perhaps for days, keeps only its claim once the CA has had time to come.
    let parked =
        budget::limit_on_order(world, key, step.now).is_some_and(|(_, limit)| step.reached(limit.at + minutes(1)));
    let order = world.record(key).and_then(|record| record.order.as_deref()).filter(|_| !parked);
    let placing = step.lanes.is_busy(&Lane::Place)
        || step.lanes.is_busy(&Lane::Deactivate)
        || attempt.placed.is_some()
        || (attempt.verdict.is_some() && order.is_none());
    if order.is_some() || placing {
        step.board.slots.occupy(key, step.now);
    } else if !attempt.wants_slot {
        step.board.slots.release(key);
    }
    if !placing {
        step.board.placing.remove(key);
    }
    let rehearsal = attempt.lookout.rehearsal.as_ref().filter(|_| order.is_none());
    if rehearsal.is_none() {
        step.board.rehearsing.remove(key);
    }

    let challenges = match (order, rehearsal) {
        _ if job.orderable.is_empty() => Vec::new(),
        (Some(order), _) => {
            let open = order.challenges.iter().filter(|proof| attempt.is_open(order, proof));
            open.filter_map(|proof| Some((proof.http()?, &order.thumbprint))).collect()
        }
        (None, Some(rehearsal)) => {
            rehearsal.challenges.iter().map(|(_, proof)| (proof, &rehearsal.thumbprint)).collect()
        }
        (None, None) => Vec::new(),
    };
    let exposer_key = |name: &str| ObjectKey::new(world.exposer_kind(), key.namespace.clone(), name);
    let exposed: BTreeSet<_> = challenges.iter().map(|(proof, _)| exposer_key(&proof.exposer)).collect();
    let backend = challenges.first().filter(|_| key.namespace != world.config.install).map(|(_, thumbprint)| {
        let name = backend_name(&world.config.install, thumbprint);
        (ObjectKey::new(Role::Backend, key.namespace.clone(), name), (*thumbprint).clone())
    });

    for let_go in attempt.exposed.difference(&exposed) {
        if step.board.exposed_for(let_go) == Some(key) {
            step.board.exposed.remove(let_go);
        }
        step.queue.push(Work::Sweep(let_go.clone()));
    }
    step.board.exposed.extend(exposed.iter().map(|exposer| (exposer.clone(), key.clone())));
    attempt.exposed = exposed;
    use_backend(step, key, &mut attempt.backend, backend);
}

fn use_backend(
    step: &mut Step<'_>,
    key: &CertificateKey,
    held: &mut Option<ObjectKey>,
    wanted: Option<(ObjectKey, String)>,
) {
    if held.as_ref() == wanted.as_ref().map(|(backend, _)| backend) {
        return;
    }
    if let Some(old) = held.take()
        && let Some(usage) = step.board.backends.get_mut(&old)
    {
        usage.users.remove(key);
        if usage.users.is_empty() {
            step.board.backends.remove(&old);
            step.queue.push(Work::Backend(old));
        }
    }
    if let Some((backend, thumbprint)) = wanted {
        let new = || BackendUse { thumbprint, users: BTreeSet::new(), pause: Some(Pause::Busy) };
        step.board.backends.entry(backend.clone()).or_insert_with(new).users.insert(key.clone());
        step.queue.push(Work::Backend(backend.clone()));
        step.queue.push(Work::Certificate(key.clone()));
        *held = Some(backend);
    }
}

fn report(step: &mut Step<'_>, job: &Job<'_>, attempt: &Attempt, flow: Flow) {
    let before = step.board.progress.remove(job.key);
    let after = flow.err().map(|pause| {
        let unbroken = before.as_ref().filter(|before| discriminant(&before.pause) == discriminant(&pause));
        let unblocked = before.as_ref().filter(|before| before.pause.problem().is_none());
        let names = attempt.names.clone();
        Progress {
            since: unbroken.map_or(step.now, |before| before.since),
            began: unblocked.map_or(step.now, |before| before.began),
            pause,
            issuer: attempt.issuer.clone(),
            names,
        }
    });
    if before != after {
        step.wake_targets_of(job.key);
    }
    step.board.progress.extend(after.map(|progress| (job.key.clone(), progress)));
}
