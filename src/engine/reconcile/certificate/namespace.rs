//! Reading the certificate's Namespace live. Its watch may lag behind a target's, and not every install has one.

use std::ops::ControlFlow::{Break, Continue};

use arcstr::ArcStr;

use super::Snapshot;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{ClusterEffect, Duration, NamespaceView, ObjectKey, Time};

/// Each one's key and UID.
type Targets = Vec<(ObjectKey, ArcStr)>;

#[derive(Default)]
pub struct NamespaceLookup {
    last: Option<Read>,
    /// The targets that were known when the read in flight began.
    asked_for: Targets,
    /// The UID that another certificate's read has shown, and the targets that it holds for.
    shared: Option<(Option<ArcStr>, Targets)>,
}

struct Read {
    /// None if we may not read it.
    view: Option<NamespaceView>,
    targets: Targets,
    at: Time,
}

impl NamespaceLookup {
    /// The Namespace, as read within `max_age` and after all of the certificate's targets were seen.
    pub fn require(
        &mut self,
        ctx: &mut Context<'_>,
        snapshot: &Snapshot<'_>,
        max_age: Duration,
    ) -> Flow<Option<NamespaceView>> {
        if let Some(read) = &self.last
            && has_all(&read.targets, snapshot)
            && ctx.now.since(read.at) < max_age
        {
            return Continue(read.view.clone());
        }
        if ctx.can_start_or_requeue(&Operation::ReadNamespace) {
            self.asked_for = targets_of(snapshot);
        }
        Break(
            ctx.start_on_cluster(
                Operation::ReadNamespace,
                ClusterEffect::ReadNamespace(snapshot.key.namespace.clone()),
            ),
        )
    }

    /// The Namespace's UID. For a stored record it decides who gets a key, so it is always read for that record.
    pub fn require_uid(&mut self, ctx: &mut Context<'_>, snapshot: &Snapshot<'_>) -> Flow<Option<ArcStr>> {
        if snapshot.preconditions.is_none() && self.last.is_none() {
            if let (None, [target]) = (&self.shared, &snapshot.targets[..]) {
                let uid = ctx.shared.namespace_uids.of(ctx.cache, target, ctx.now);
                self.shared = uid.map(|uid| (uid.clone(), targets_of(snapshot)));
            }
            if let Some((uid, _)) = self.shared.as_ref().filter(|(_, targets)| has_all(targets, snapshot)) {
                return Continue(uid.clone());
            }
        }
        self.require(ctx, snapshot, Duration::MAX).map_continue(|view| view.map(|view| view.uid))
    }

    pub fn store(&mut self, ctx: &mut Context<'_>, view: Option<NamespaceView>) {
        if let Some(target) = self.asked_for.first() {
            ctx.shared.namespace_uids.store(target.clone(), view.as_ref().map(|view| view.uid.clone()), ctx.now);
        }
        self.last = Some(Read { view, targets: std::mem::take(&mut self.asked_for), at: ctx.now });
    }
}

fn targets_of(snapshot: &Snapshot<'_>) -> Targets {
    snapshot.targets.iter().map(|target| (target.key.clone(), target.preconditions.uid.clone())).collect()
}

fn has_all(known: &Targets, snapshot: &Snapshot<'_>) -> bool {
    snapshot.targets.iter().all(|target| known.iter().any(|(_, uid)| *uid == target.preconditions.uid))
}
