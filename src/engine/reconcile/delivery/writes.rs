//! Our recent writes to a target and its Secrets. They show when something undoes them.

use crate::engine::runtime::{Context, Operation};
use crate::model::{
    ClusterEffect, Duration, ObjectKey, Problem, Reason, Status, Target, Time, TlsChange, doubling, millis, minutes,
    seconds,
};

/// How long a write is remembered, to notice a router's refusal or someone's undoing of it.
pub const MEMORY: Duration = minutes(10);
const RESTORES_AT_ONCE: u32 = 5;

#[derive(Default, PartialEq)]
pub struct RecentWrites {
    pub last: Option<Time>,
    /// When a certificate was last delivered.
    pub delivered_at: Option<Time>,
    /// The essence of the status that was last written.
    pub last_status: Option<u64>,
    /// Whether the Route had no `spec.tls` before our last delivery.
    pub added_tls: bool,
    /// Statuses in a row that had the same state and reason.
    pub rewordings: u32,
    /// What the write in flight to the target, or to a Secret, would deliver.
    delivering: Vec<(ObjectKey, Delivered)>,
    delivered: Vec<Delivered>,
    /// Whether the write in flight repeats one that someone undid, and how many did before it.
    restoring: bool,
    restores: u32,
}

#[derive(Clone, PartialEq)]
pub struct Delivered {
    pub fingerprint: String,
    pub event: Problem,
    pub was_admitted: bool,
}

impl RecentWrites {
    pub fn forget_old(&mut self, ctx: &mut Context<'_>) {
        if self.last.is_some_and(|time| ctx.due_or_requeue(time + MEMORY)) {
            *self =
                Self { delivering: std::mem::take(&mut self.delivering), restoring: self.restoring, ..Self::default() };
        }
    }

    pub fn delivery_of(&self, fingerprint: &str) -> Option<&Delivered> {
        self.delivered.iter().find(|delivered| delivered.fingerprint == fingerprint)
    }

    pub fn is_delivering(&self) -> bool {
        !self.delivering.is_empty()
    }

    pub fn last_delivery(&self) -> Option<&Delivered> {
        self.delivered.last()
    }

    /// Notes what the write to `object` that is about to start delivers.
    pub fn begin(&mut self, object: &ObjectKey, delivers: impl IntoIterator<Item = Delivered>) {
        self.delivering.extend(delivers.into_iter().map(|delivered| (object.clone(), delivered)));
    }

    /// Takes in the end of a write to `object`, and returns the events to send about it.
    pub fn finish(&mut self, object: &ObjectKey, succeeded: bool, now: Time) -> Vec<Problem> {
        let done: Vec<_> =
            self.delivering.extract_if(.., |(to, _)| to == object).map(|(_, delivered)| delivered).collect();
        if !succeeded {
            return Vec::new();
        }
        self.last = Some(now);
        self.restores += u32::from(std::mem::take(&mut self.restoring));
        for delivered in &done {
            self.delivered.retain(|earlier| earlier.fingerprint != delivered.fingerprint);
            self.delivered.push(delivered.clone());
            self.delivered_at = Some(now);
        }
        done.into_iter().map(|delivered| delivered.event).collect()
    }

    /// Slows us down while a tool keeps undoing our writes. `restores` is whether this write would repeat one.
    pub fn may_write_or_requeue(&mut self, ctx: &mut Context<'_>, target: &Target, restores: bool) -> bool {
        let Some(last) = self.last else { return true };
        let status_wiped = target.status.install.is_none() && self.last_status.is_some();
        let delay = match self.restores.checked_sub(RESTORES_AT_ONCE) {
            None => Duration::ZERO,
            Some(beyond @ ..15) => millis(250) * (beyond + 1),
            Some(beyond) => doubling(seconds(5), beyond - 15, minutes(5)),
        };
        self.restoring = restores || status_wiped;
        !self.restoring || ctx.due_or_requeue(last + delay)
    }

    /// The warning about a tool that keeps undoing our writes.
    pub fn conflict(&self, target: &Target) -> Option<Problem> {
        (self.restores >= RESTORES_AT_ONCE).then(|| {
            // Only a lead: a write that does nothing but remove fields leaves no trace of its manager.
            let lead = target.last_editors.as_ref().map(|names| format!("; the last field manager on record is {names}"));
            let cause = format!(
                "Something keeps undoing what route-acme writes, so the certificate is restored ever more slowly{}",
                lead.unwrap_or_default()
            );
            let fix = "Have the tool that does so ignore spec.tls and the annotation acme.openshift.io/status: see docs/gitops.md";
            Problem::new(Reason::Conflict, cause, fix)
        })
    }
}

pub fn patch(ctx: &mut Context<'_>, target: &Target, tls: TlsChange, status: Option<Status>) {
    let (key, preconditions) = (target.key.clone(), target.preconditions.clone());
    let operation = if tls == TlsChange::Keep { Operation::Write } else { Operation::Deliver };
    ctx.start_on_cluster(
        operation,
        ClusterEffect::PatchTarget { key, preconditions, tls, status: status.map(Box::new) },
    );
}
