//! A target's events. News is sent once; a problem when it appears, and less and less often after.

use super::Scratch;
use crate::engine::lanes::Lane;
use crate::engine::step::Step;
use crate::model::{
    ClusterEffect, Duration, Event, Failure, Outcome, Problem, Target, Time, doubling, minutes, seconds,
};

/// The API server forgets an event after an hour.
const LONGEST_SILENCE: Duration = minutes(30);
/// A cause whose words keep changing, as with rotating addresses, must not flood the events.
const MOST_WORDINGS: usize = 10;

#[derive(PartialEq)]
pub struct Told {
    problem: Problem,
    times: u32,
    again_at: Time,
    /// A problem that is away for a moment, while it is tried again, is still the same problem.
    last_stood: Time,
}

pub fn send(step: &mut Step<'_>, target: &Target, scratch: &mut Scratch, standing: Vec<(Problem, Option<Time>)>) {
    let now = step.now;
    let stands = |told: &Told| standing.iter().any(|(problem, _)| *problem == told.problem);
    scratch.told.retain(|told| stands(told) || !step.reached(told.last_stood + minutes(5)));
    let mut due = scratch.news.first().map(|news| (news.clone(), None));
    for (problem, next_try) in standing {
        let wordings = scratch.told.iter().filter(|told| told.problem.reason == problem.reason).count();
        if wordings < MOST_WORDINGS && !scratch.told.iter().any(|told| told.problem == problem) {
            // After a restart, what the status already says is in no hurry.
            let in_status = target.status.reason == Some(problem.reason) || target.status.has_warnings;
            let known = in_status && scratch.last_write.is_none() && now < step.board.working_since + seconds(1);
            let again_at = if known { now + seconds(30) } else { now };
            scratch.told.push(Told { problem: problem.clone(), times: 0, again_at, last_stood: now });
        }
        for told in scratch.told.iter_mut().filter(|told| told.problem == problem) {
            told.last_stood = now;
            if step.reached(told.again_at) && due.is_none() {
                due = Some((problem.clone(), next_try));
            }
        }
    }
    if let Some((problem, next_try)) = due {
        let announcement =
            Event { subject: target.key.clone(), uid: target.preconditions.uid.clone(), problem, next_try };
        step.cluster(Lane::Event, ClusterEffect::WriteEvent(announcement));
    }
}

/// An event that we may not write counts as sent: the status and the log have it too.
pub fn sent(scratch: &mut Scratch, problem: &Problem, outcome: &Outcome, now: Time) {
    if matches!(outcome, Err(Failure::Unavailable { .. } | Failure::Stale(_))) {
        return;
    }
    if scratch.news.first() == Some(problem) {
        scratch.news.remove(0);
    }
    for told in scratch.told.iter_mut().filter(|told| told.problem == *problem) {
        told.again_at = now + doubling(seconds(15), told.times * 2, LONGEST_SILENCE);
        told.times += 1;
    }
}
