//! A limit on the planning that one namespace gets in one go. All namespaces share one thread, and a
//! step takes longer the more objects share a host or a Secret, which is for the tenant to choose.

use std::collections::HashMap;
use std::sync::Arc;

use super::queue::Work;
use super::world::World;

/// In objects looked at: some milliseconds' worth, and thousands of ordinary steps.
const ALLOWANCE: usize = 20_000;

#[derive(Default)]
pub struct Effort(HashMap<Arc<str>, usize>);

impl Effort {
    /// Whether the work's namespace has any left. If so, the work is charged to it.
    pub fn allows(&mut self, world: &World, work: &Work) -> bool {
        let spent = self.0.entry(work.namespace()).or_default();
        let allowed = *spent < ALLOWANCE;
        if allowed {
            *spent += match work {
                Work::Certificate(key) => world.index.crowd_around(key) + world.issuers_for(&key.namespace).len(),
                Work::Target(key) => world.index.wanted_by(key).iter().map(|key| world.index.crowd_around(key)).sum(),
                Work::Issuer(_) => world.index.rate_limited.len(),
                Work::Backend(_) | Work::Sweep(_) => 1,
            };
        }
        allowed
    }
}
