//! What the watches have shown.

mod budget;
mod changes;
mod generated;
mod grants;
mod index;
mod links;
mod objects;
mod store;

pub use self::budget::due_for_reread;
pub use self::changes::{all_keys, apply};
pub use self::index::path_hash;
pub use self::links::relink;
pub use self::objects::Cache;
