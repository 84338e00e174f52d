//! One module for each challenge type. Each prepares its challenge for the record, presents it, checks that it
//! can be seen, and cleans it up.

mod check;
pub mod dns01;
pub mod http01;

pub use self::check::{CheckVerdict, Checks};
