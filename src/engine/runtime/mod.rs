//! What runs the reconciles: the work queue, the operations in flight, and the context that each reconcile gets.

mod context;
mod fairness;
mod operations;
mod queue;

pub use self::context::Context;
pub use self::fairness::FairnessQuota;
pub use self::operations::{Finished, Operation, Operations};
pub use self::queue::{Hold, Queue};
