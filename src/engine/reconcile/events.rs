//! An object's events. A normal one is sent once. A warning is sent when it appears, and less and less often after.

use arcstr::ArcStr;

use crate::engine::runtime::{Context, Operation};
use crate::model::{
    ClusterEffect, Diagnostic, Duration, Event, Failure, ObjectKey, Outcome, Reason, Time, doubling, minutes, seconds,
};

/// The longest wait before a warning is repeated. The API server forgets an event after an hour.
const LONGEST_SILENCE: Duration = minutes(30);
/// A warning that was refused has reached nobody, so it is tried again sooner.
const LONGEST_AFTER_REFUSAL: Duration = minutes(3);
/// The most wordings sent for one reason, so that text which keeps changing, such as addresses, cannot
/// flood the events.
const MOST_WORDINGS: usize = 10;

/// The problems that an object has now, each with its next try.
pub type OpenProblems = Vec<(Diagnostic, Option<Time>)>;

#[derive(Default, PartialEq)]
pub struct Events {
    /// The events to send once.
    pending: Vec<Diagnostic>,
    /// The orders and revocations that are on record and have had their events.
    reported: Vec<String>,
    repeating: Vec<Repeating>,
}

#[derive(PartialEq)]
struct Repeating {
    problem: Diagnostic,
    times: u32,
    again_at: Time,
    /// When the problem was last open. One that disappears briefly during a retry is still the same problem.
    last_stood: Time,
}

impl Events {
    pub fn queue(&mut self, events: impl IntoIterator<Item = Diagnostic>) {
        self.pending.extend(events);
    }

    /// Queues the events of each id that was not in the last call.
    pub fn queue_new(&mut self, by_id: Vec<(String, Vec<Diagnostic>)>) {
        let reported = std::mem::take(&mut self.reported);
        for (id, events) in by_id {
            if !reported.contains(&id) {
                self.queue(events);
            }
            self.reported.push(id);
        }
    }

    /// Sends the next event that is due. `is_in_status` tells what the object's status has said since before our start.
    pub fn send(
        &mut self,
        ctx: &mut Context<'_>,
        (subject, uid): (&ObjectKey, &ArcStr),
        is_in_status: impl Fn(Reason) -> bool,
        open_problems: OpenProblems,
    ) {
        let now = ctx.now;
        let stands = |known: &Repeating| open_problems.iter().any(|(problem, _)| *problem == known.problem);
        self.repeating.retain(|known| stands(known) || !ctx.due_or_requeue(known.last_stood + minutes(5)));
        let mut due = self.pending.first().map(|event| (event.clone(), None));
        for (problem, next_try) in open_problems {
            let wordings = self.repeating.iter().filter(|known| known.problem.reason == problem.reason).count();
            if wordings < MOST_WORDINGS && !self.repeating.iter().any(|known| known.problem == problem) {
                // After a restart, delay the event for a problem that the status already shows.
                let is_old = is_in_status(problem.reason) && now < ctx.shared.started + seconds(1);
                let again_at = if is_old { now + seconds(30) } else { now };
                self.repeating.push(Repeating { problem: problem.clone(), times: 0, again_at, last_stood: now });
            }
            for known in self.repeating.iter_mut().filter(|known| known.problem == problem) {
                known.last_stood = now;
                if ctx.due_or_requeue(known.again_at) && due.is_none() {
                    due = Some((problem.clone(), next_try));
                }
            }
        }
        if let Some((problem, next_try)) = due {
            let event = Event { subject: subject.clone(), uid: uid.clone(), problem, next_try };
            ctx.start_on_cluster(Operation::WriteEvent, ClusterEffect::WriteEvent(event));
        }
    }

    /// Takes in the outcome of sending an event.
    /// A refused one counts as sent, since the status and the log have it too.
    pub fn sent(&mut self, problem: &Diagnostic, outcome: &Outcome, now: Time) {
        if matches!(outcome, Err(Failure::Unavailable { .. } | Failure::Blocked(_))) {
            return;
        }
        if self.pending.first() == Some(problem) {
            self.pending.remove(0);
        }
        let longest = if outcome.is_ok() { LONGEST_SILENCE } else { LONGEST_AFTER_REFUSAL };
        for known in self.repeating.iter_mut().filter(|known| known.problem == *problem) {
            known.again_at = now + doubling(seconds(15), known.times * 2, longest);
            known.times += 1;
        }
    }
}
