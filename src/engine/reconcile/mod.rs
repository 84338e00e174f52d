//! One reconcile for each kind of key. A reconcile takes in the outcomes of its effects, reads the cache, and
//! starts what is missing. It can always work out its next step from stored state alone.

mod backend;
mod certificate;
mod delivery;
mod evidence;
mod issuer;
mod sweep;

pub use self::certificate::{Adoption, Snapshot};
use super::key::ReconcileKey;
use super::runtime::Context;

/// What a key remembers between its reconciles. All of it is safe to lose.
#[derive(Default)]
pub struct State {
    certificate: Option<Box<certificate::State>>,
    target: Option<Box<delivery::State>>,
    issuer: Option<Box<issuer::State>>,
    backend: Option<Box<backend::State>>,
}

impl State {
    pub fn is_empty(&self) -> bool {
        self.certificate.is_none() && self.target.is_none() && self.issuer.is_none() && self.backend.is_none()
    }
}

pub fn run(ctx: &mut Context<'_>, state: &mut State) {
    match ctx.key {
        ReconcileKey::Certificate(key) => certificate::reconcile(ctx, key, &mut state.certificate),
        ReconcileKey::Target(key) => with_boxed(&mut state.target, |own| delivery::reconcile(ctx, key, own)),
        ReconcileKey::Issuer(key) => with_boxed(&mut state.issuer, |own| issuer::reconcile(ctx, key, own)),
        ReconcileKey::Backend(key) => with_boxed(&mut state.backend, |own| backend::reconcile(ctx, key, own)),
        ReconcileKey::Sweep(key) => sweep::reconcile(ctx, key),
    }
}

/// Keeps the state only if there is something in it, since most keys are at rest.
fn with_boxed<S: Default + PartialEq>(kept: &mut Option<Box<S>>, reconcile: impl FnOnce(&mut S)) {
    let mut state = kept.take().unwrap_or_default();
    reconcile(&mut state);
    *kept = (*state != S::default()).then_some(state);
}
