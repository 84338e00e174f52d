//! What the watches have shown.

mod changes;
mod freshness;
mod index;
mod objects;
mod store;

pub use self::changes::{all_keys, apply};
pub use self::freshness::WatchFreshness;
pub use self::objects::Cache;
