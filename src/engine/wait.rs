//! How a reconcile says that it can go no further for now.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::model::{Diagnostic, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// An operation is under way, and nothing is wrong.
    InProgress,
    /// A concurrency limit is full.
    Queued,
    Blocked {
        problem: Diagnostic,
        next_try: Option<Time>,
    },
}

/// `Continue` goes on to the next stage. `Break` ends this reconcile; an outcome, a watch or a timer starts the next.
pub type Flow<T = ()> = ControlFlow<Wait, T>;

impl From<Diagnostic> for Wait {
    /// Blocks with no time for the next try. Use it for a problem whose fix a watch will show.
    fn from(problem: Diagnostic) -> Self {
        Self::Blocked { problem, next_try: None }
    }
}

impl Wait {
    pub fn problem(&self) -> Option<&Diagnostic> {
        match self {
            Self::Blocked { problem, .. } => Some(problem),
            _ => None,
        }
    }

    /// The first of the two that has a problem to report, or else `self`.
    pub fn or(self, other: Self) -> Self {
        if self.problem().is_none() && other.problem().is_some() { other } else { self }
    }
}

/// Breaks if there is anything to wait for, with the first wait that has a problem to report.
pub fn wait_for(waits: impl IntoIterator<Item = Wait>) -> Flow {
    waits.into_iter().reduce(Wait::or).map_or(Continue(()), Break)
}

pub trait OrBlock<T> {
    /// Breaks if there is a problem.
    fn or_block(self) -> Flow<T>;
}

impl<T> OrBlock<T> for Result<T, Diagnostic> {
    fn or_block(self) -> Flow<T> {
        self.map_or_else(|problem| Break(problem.into()), Continue)
    }
}
