//! Deleting a temporary object, and saying so when that keeps failing.

use arcstr::ArcStr;

use super::events::Events;
use crate::engine::runtime::{Context, Finished, Operation};
use crate::model::{
    ClusterEffect, Diagnostic, Duration, Effect, ObjectKey, Preconditions, Reason, Time, minutes, wording,
};

/// How long a finalizer may hold an object before we report it.
/// A cloud's load balancer controller holds an Ingress until it has removed its rules.
const FINALIZING: Duration = minutes(5);

#[derive(Default, PartialEq)]
pub struct Cleanup(Events);

impl Cleanup {
    pub fn absorb(&mut self, ctx: &Context<'_>, finished: &Finished) {
        if let Effect::Cluster(ClusterEffect::WriteEvent(event)) = &finished.effect {
            self.0.sent(&event.problem, &finished.outcome, ctx.now);
        }
    }

    /// Deletes the object, and sends an event if that keeps failing. `told` is the event's subject, with its UID.
    pub fn delete(
        &mut self,
        ctx: &mut Context<'_>,
        key: &ObjectKey,
        preconditions: &Preconditions,
        terminating_since: Option<Time>,
        told: (&ObjectKey, &ArcStr),
    ) {
        let problem = match terminating_since {
            // Deleting it again would change nothing.
            Some(since) => ctx.due_or_requeue(since + FINALIZING).then(|| wording::held_by_finalizer(key)),
            None => {
                let delete = ClusterEffect::Delete { key: key.clone(), preconditions: preconditions.clone() };
                ctx.start_on_cluster(Operation::Write, delete).problem().map(|problem| {
                    let cause = format!("The temporary {} {} cannot be deleted: {}", key.kind, key.name, problem.cause);
                    Diagnostic::new(Reason::CleanupFailed, cause, &problem.fix)
                })
            }
        };
        self.0.send(ctx, told, |_| false, problem.into_iter().map(|problem| (problem, None)).collect());
    }
}
