//! Deleting a temporary object, and saying so when that keeps failing.

use arcstr::ArcStr;

use super::events::Events;
use crate::engine::runtime::{Context, Finished, Operation};
use crate::model::{
    ClusterEffect, Duration, Effect, ObjectKey, Preconditions, Problem, Reason, Time, minutes, wording,
};

/// A cloud's load balancer controller holds an Ingress with a finalizer until it has removed its rules.
const FINALIZING: Duration = minutes(5);

#[derive(Default, PartialEq)]
pub struct Cleanup(Events);

impl Cleanup {
    pub fn absorb(&mut self, ctx: &Context<'_>, finished: &Finished) {
        if let Effect::Cluster(ClusterEffect::WriteEvent(event)) = &finished.effect {
            self.0.sent(&event.problem, &finished.outcome, ctx.now);
        }
    }

    /// `told` is the object that gets the event, with its UID. `what` is the deleted one, in words.
    pub fn delete(
        &mut self,
        ctx: &mut Context<'_>,
        key: &ObjectKey,
        preconditions: &Preconditions,
        what: &str,
        told: (&ObjectKey, &ArcStr),
    ) {
        let wait = ctx.start_on_cluster(
            Operation::Write,
            ClusterEffect::Delete { key: key.clone(), preconditions: preconditions.clone() },
        );
        let warning = wait.problem().map(|problem| {
            let cause = format!("The temporary {what} {} cannot be deleted: {}", key.name, problem.cause);
            (Problem::new(Reason::CleanupFailed, cause, &problem.fix), None)
        });
        self.0.send(ctx, told, |_| false, warning.into_iter().collect());
    }

    /// For an object that was deleted at `since` and is still there. Deleting it again would change nothing.
    pub fn await_finalizers(
        &mut self,
        ctx: &mut Context<'_>,
        key: &ObjectKey,
        since: Time,
        told: (&ObjectKey, &ArcStr),
    ) {
        let warning = ctx.due_or_requeue(since + FINALIZING).then(|| (wording::held_by_finalizer(key), None));
        self.0.send(ctx, told, |_| false, warning.into_iter().collect());
    }
}
