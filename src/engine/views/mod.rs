//! What the engine shows of itself. Views change nothing, and call the same policy functions as the reconciles.

pub mod answers;
pub mod dry_run;
pub mod gauges;
