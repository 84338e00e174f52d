//! Reading the certificate's Namespace live. Its watch may lag behind a target's, and not every install has one.

use std::ops::ControlFlow::{Break, Continue};

use arcstr::ArcStr;

use crate::engine::reconcile::certificate::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{ClusterEffect, Duration, NamespaceView, Time};

/// The UIDs of a certificate's targets.
type Targets = Vec<ArcStr>;

#[derive(Default)]
pub struct NamespaceLookup {
    last: Option<Read>,
    /// The targets that were known when the read in flight began.
    asked_for: Targets,
}

struct Read {
    /// The Namespace, or None if we may not read it.
    view: Option<NamespaceView>,
    targets: Targets,
    at: Time,
}

impl NamespaceLookup {
    /// The Namespace, as read within `max_age` and after all of the certificate's targets were seen.
    pub fn require(
        &mut self,
        ctx: &mut Context<'_>,
        cert: &WorkingCopy<'_>,
        max_age: Duration,
    ) -> Flow<Option<NamespaceView>> {
        if let Some(read) = &self.last
            && cert.targets.iter().all(|target| read.targets.contains(&target.preconditions.uid))
            && ctx.now.since(read.at) < max_age
        {
            return Continue(read.view.clone());
        }
        if ctx.can_start_or_requeue(&Operation::ReadNamespace) {
            self.asked_for = cert.targets.iter().map(|target| target.preconditions.uid.clone()).collect();
        }
        Break(ctx.start_on_cluster(Operation::ReadNamespace, ClusterEffect::ReadNamespace(cert.key.namespace.clone())))
    }

    pub fn store(&mut self, view: Option<NamespaceView>, now: Time) {
        self.last = Some(Read { view, targets: std::mem::take(&mut self.asked_for), at: now });
    }
}
