//! What the watches have shown.

mod budgets;
mod changes;
mod freshness;
mod index;
mod limits;
mod links;
mod objects;
mod store;
mod unread;

pub use self::changes::{all_keys, apply, give_records_precedence, is_news};
pub use self::freshness::WatchFreshness;
pub use self::index::path_hash;
pub use self::limits::due_for_reread;
pub use self::links::relink;
pub use self::objects::Cache;
