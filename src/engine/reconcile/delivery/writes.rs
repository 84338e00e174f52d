//! Our recent writes to a target and its Secrets. They tell what to report, and what a router has refused.

use crate::engine::runtime::{Context, Operation};
use crate::model::{
    ClusterEffect, Diagnostic, Duration, ObjectKey, Reason, StatusChange, Target, Time, TlsChange, minutes, seconds,
};

/// How long a write is remembered, to notice a router's refusal of it.
pub const MEMORY: Duration = minutes(10);
/// How long a router may take to judge a new Route or a new certificate.
pub const ADMISSION: Duration = seconds(5);

#[derive(Default, PartialEq)]
pub struct RecentWrites {
    pub last: Option<Time>,
    /// When a certificate was last delivered.
    pub delivered_at: Option<Time>,

    /// Whether the Route had no `spec.tls` before our last delivery.
    pub added_tls: bool,
    /// Whether we have lately pointed the Route at its Secret, and whether we have created a Secret.
    pub linked: bool,
    pub created_secret: bool,
    /// Statuses in a row that had the same state and reason.
    pub rewordings: u32,
    /// What the write in flight to the target, or to a Secret, would deliver.
    delivering: Vec<(ObjectKey, Delivered)>,
    delivered: Vec<Delivered>,
}

#[derive(Clone, PartialEq)]
pub struct Delivered {
    pub fingerprint: String,
    pub event: Diagnostic,
    /// To be sent after the event.
    pub warning: Option<Diagnostic>,
    pub was_admitted: bool,
}

impl RecentWrites {
    pub fn forget_old(&mut self, ctx: &mut Context<'_>) {
        if self.last.is_some_and(|time| ctx.due_or_requeue(time + MEMORY)) {
            *self = Self { delivering: std::mem::take(&mut self.delivering), ..Self::default() };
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

    /// Notes what the write to `object` that has just started delivers.
    pub fn begin(&mut self, object: &ObjectKey, delivers: impl IntoIterator<Item = Delivered>) {
        self.delivering.extend(delivers.into_iter().map(|delivered| (object.clone(), delivered)));
    }

    /// Takes in the end of a write to `object`, and returns the events to send about it.
    pub fn finish(&mut self, object: &ObjectKey, succeeded: bool, now: Time) -> Vec<Diagnostic> {
        let done: Vec<_> =
            self.delivering.extract_if(.., |(to, _)| to == object).map(|(_, delivered)| delivered).collect();
        if !succeeded {
            return Vec::new();
        }
        // Do not remember adoptions: they change no certificate, and a first start makes thousands.
        let is_adoption =
            |delivered: &Delivered| matches!(delivered.event.reason, Reason::Adopted | Reason::CoveredByDefault);
        if !done.iter().any(is_adoption) {
            self.last = Some(now);
        }
        for delivered in done.iter().filter(|delivered| !is_adoption(delivered)) {
            self.delivered.retain(|earlier| earlier.fingerprint != delivered.fingerprint);
            self.delivered.push(delivered.clone());
            self.delivered_at = Some(now);
        }
        done.into_iter().flat_map(|delivered| [Some(delivered.event), delivered.warning]).flatten().collect()
    }
}

/// The warning about a tool that keeps undoing our writes to the target or its Secrets.
pub fn conflict(ctx: &Context<'_>, target: &Target) -> Option<Diagnostic> {
    let is_undone = |object, uid| ctx.shared.repeated_writes.is_undone(object, uid, ctx.now);
    let mut secrets = target.wants.iter().filter_map(|want| want.secret.as_ref());
    (is_undone(&target.key, &target.preconditions.uid) || secrets.any(|secret| is_undone(secret, ""))).then(|| {
        // The last field manager is only a hint, since a write that just removes fields leaves no trace of its manager.
        let lead = target.last_editors.as_ref().map(|names| format!("; the last field manager on record is {names}"));
        let cause = format!(
            "Something keeps undoing what route-acme writes, so the certificate is restored ever more slowly{}",
            lead.unwrap_or_default()
        );
        let fix = "Have the tool that does so ignore spec.tls and the annotation acme.openshift.io/status: see docs/tasks/gitops.md";
        Diagnostic::new(Reason::Conflict, cause, fix)
    })
}

/// Returns whether the write has started.
pub fn patch(ctx: &mut Context<'_>, target: &Target, tls: TlsChange, status: StatusChange) -> bool {
    let (key, preconditions) = (target.key.clone(), target.preconditions.clone());
    let operation = if tls == TlsChange::Keep { Operation::Write } else { Operation::Deliver };
    ctx.start_on_cluster(operation.clone(), ClusterEffect::PatchTarget { key, preconditions, tls, status });
    ctx.has_started(&operation)
}
