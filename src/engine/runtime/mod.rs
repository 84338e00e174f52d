//! What runs the reconciles: the work queue, the slots for effects and for orders, and the context of a reconcile.

mod context;
mod operations;
mod order_limit;
mod queue;
mod slots;

pub use self::context::Context;
pub use self::operations::{Finished, Operation, Operations};
pub use self::order_limit::{OrderLimit, Urgency};
pub use self::queue::Queue;
pub use self::slots::{Slot, Slots};
