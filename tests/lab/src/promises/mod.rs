//! Checks the first four promises against a history of [`Fact`]s.
//!
//! The checker does no I/O and reads no clock, so the simulation and the end-to-end tests share it.
//! Call [`Checker::observe`] for each fact, and [`Checker::nothing_left`] once things have settled.

mod excuses;
mod facts;
mod moves;
mod orders;
mod pairs;
mod targets;
mod temporaries;
#[cfg(test)]
mod tests;

use std::fmt;

pub use facts::{Actor, Current, Fact, KeyPair, ObjectId, Record, Requests, Target, Temporary, Tls, covers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    OneExposer,
    NothingLeft,
    NeverWorse,
    NeverWasteful,
}

impl Promise {
    fn broken(self, detail: String) -> Checked {
        Err(Violation { promise: self, detail })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the promise {:?} is broken: {}", self.promise, self.detail)
    }
}

impl std::error::Error for Violation {}

pub type Checked = Result<(), Violation>;

#[derive(Clone, Debug, Default)]
pub struct Checker {
    temporaries: temporaries::Temporaries,
    targets: targets::Targets,
    orders: orders::Orders,
    pairs: pairs::Pairs,
}

impl Checker {
    /// Takes in a fact that happened at `now`, in Unix seconds. It counts even if it breaks a promise.
    pub fn observe(&mut self, now: i64, fact: &Fact) -> Checked {
        // The targets go last, since the others compare an object with what it was before this fact.
        let pairs = self.pairs.observe(now, fact, &self.targets);
        let orders = self.orders.observe(now, fact, &self.targets, &self.pairs);
        let targets = self.targets.observe(now, fact);
        self.temporaries.observe(fact).and(targets).and(pairs).and(orders)
    }

    /// Fails if an exposer, backend or TXT value exists that no unfinished work accounts for.
    pub fn nothing_left(&self) -> Checked {
        self.temporaries.nothing_left(|namespace, host| {
            self.targets.managed().any(|(id, target)| {
                namespace.is_none_or(|namespace| namespace == id.namespace)
                    && target.hosts.iter().any(|wanted| {
                        wanted.trim_start_matches("*.") == host.trim_start_matches("*.")
                            && !self.orders.is_done(&id.namespace, wanted)
                    })
            })
        })
    }
}
