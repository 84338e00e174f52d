//! What the watches have shown.

mod budgets;
mod changes;
mod freshness;
mod index;
mod limits;
mod links;
mod objects;
mod store;

pub use self::changes::{all_keys, apply, give_records_precedence};
pub use self::freshness::WatchFreshness;
pub use self::index::path_hash;
pub use self::limits::{due_for_reread, ends_cut};
pub use self::links::relink;
pub use self::objects::Cache;
