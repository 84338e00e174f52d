//! The plain data that the engine decides on. Nothing here does I/O or reads a clock.

mod certificate;
mod change;
mod digest;
mod effect;
mod exposer;
mod issuer;
mod issuer_spec;
mod names;
mod order;
mod outcome;
mod probe;
mod problem;
mod record;
mod status;
mod target;
pub mod text;
mod text_list;
mod time;
pub mod wording;

pub use certificate::*;
pub use change::*;
pub use digest::*;
pub use effect::*;
pub use exposer::*;
pub use issuer::*;
pub use issuer_spec::*;
pub use names::*;
pub use order::*;
pub use outcome::*;
pub use probe::*;
pub use problem::*;
pub use record::*;
pub use status::*;
pub use target::*;
pub use text_list::*;
pub use time::*;
