//! One planner for each kind of work. A planner takes in the outcomes of its effects, looks at the
//! world, and starts what is missing. It can always work out its next step from stored state alone.

mod backend;
pub(super) mod certificate;
mod issuer;
mod sweep;
pub(super) mod target;

use super::queue::Work;
use super::step::Step;

/// What a work remembers between steps. All of it is safe to lose.
#[derive(Default)]
pub struct Scratch {
    certificate: certificate::Scratch,
    target: Option<Box<target::Scratch>>,
    issuer: Option<Box<issuer::Scratch>>,
    backend: Option<Box<backend::Scratch>>,
}

impl Scratch {
    pub fn is_empty(&self) -> bool {
        self.certificate.is_none() && self.target.is_none() && self.issuer.is_none() && self.backend.is_none()
    }
}

pub fn run(step: &mut Step<'_>, scratch: &mut Scratch) {
    match step.work {
        Work::Certificate(key) => certificate::plan(step, key, &mut scratch.certificate),
        Work::Target(key) => with_boxed(&mut scratch.target, |own| target::plan(step, key, own)),
        Work::Issuer(key) => with_boxed(&mut scratch.issuer, |own| issuer::plan(step, key, own)),
        Work::Backend(key) => with_boxed(&mut scratch.backend, |own| backend::plan(step, key, own)),
        Work::Sweep(key) => sweep::plan(step, key),
    }
}

/// Keeps the scratch only if there is something in it, since most work is at rest.
fn with_boxed<S: Default + PartialEq>(slot: &mut Option<Box<S>>, plan: impl FnOnce(&mut S)) {
    let mut scratch = slot.take().unwrap_or_default();
    plan(&mut scratch);
    *slot = (*scratch != S::default()).then_some(scratch);
}
