//! One reconcile for each kind of key. A reconcile takes in the outcomes of its effects, reads the cache, and
//! starts what is missing. It can always work out its next step from stored state alone.

mod backend;
mod certificate;
mod cleanup;
mod delivery;
mod events;
mod evidence;
pub mod facts;
mod issuer;
mod pairs;
mod router;
mod sweep;

pub use self::certificate::{Adoption, WorkingCopy};
use super::key::ReconcileKey;
use super::runtime::Context;
use crate::engine::cache;
use crate::engine::runtime::Operation;
use crate::model::{ClusterEffect, Time};

/// What a key remembers between its reconciles. All of it is safe to lose.
#[derive(Default)]
pub struct State {
    certificate: Option<Box<certificate::State>>,
    target: Option<Box<delivery::State>>,
    issuer: Option<Box<issuer::State>>,
    backend: Option<Box<backend::State>>,
    sweep: Option<Box<cleanup::Cleanup>>,
    /// When to probe the router next.
    router: Option<Box<Time>>,
}

impl State {
    pub fn is_empty(&self) -> bool {
        self.certificate.is_none()
            && self.target.is_none()
            && self.issuer.is_none()
            && self.backend.is_none()
            && self.sweep.is_none()
            && self.router.is_none()
    }
}

pub fn run(ctx: &mut Context<'_>, state: &mut State) {
    if awaits_reread(ctx) {
        return;
    }
    match ctx.key {
        ReconcileKey::Certificate(key) => certificate::reconcile(ctx, key, &mut state.certificate),
        ReconcileKey::Target(key) => with_boxed(&mut state.target, |own| delivery::reconcile(ctx, key, own)),
        ReconcileKey::Issuer(key) => with_boxed(&mut state.issuer, |own| issuer::reconcile(ctx, key, own)),
        ReconcileKey::Backend(key) => with_boxed(&mut state.backend, |own| backend::reconcile(ctx, key, own)),
        ReconcileKey::Router(name) => with_boxed(&mut state.router, |next| router::reconcile(ctx, name, next)),
        ReconcileKey::Sweep(key) => with_boxed(&mut state.sweep, |own| sweep::reconcile(ctx, key, own)),
    }
}

/// Reads a target again that the cache has truncated, if there is room for it now. See `cache::budget`.
fn awaits_reread(ctx: &mut Context<'_>) -> bool {
    let ReconcileKey::Target(key) = ctx.key else { return false };
    cache::due_for_reread(ctx.cache, &key.namespace).any(|due| due == key)
        && ctx.start_on_cluster(Operation::Reread, ClusterEffect::Reread(key.clone())).problem().is_none()
}

/// Keeps the state only if there is something in it, since most keys are at rest.
fn with_boxed<S: Default + PartialEq>(kept: &mut Option<Box<S>>, reconcile: impl FnOnce(&mut S)) {
    let mut state = kept.take().unwrap_or_default();
    reconcile(&mut state);
    *kept = (*state != S::default()).then_some(state);
}
