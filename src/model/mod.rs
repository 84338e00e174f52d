//! The plain data that the engine decides on. Nothing here does I/O or reads a clock.

mod ca_error;
mod caa;
mod certificate;
mod change;
mod diagnostic;
mod digest;
mod dns_spec;
mod effect;
mod exposer;
mod grant;
mod issuer;
mod issuer_spec;
mod kind;
mod names;
mod order;
mod outcome;
mod probe;
mod provenance;
mod record;
mod revocation_reason;
mod routing;
mod schedule;
mod secret_options;
mod served;
mod status;
mod target;
pub mod text;
mod text_list;
mod time;
pub mod wording;

pub use ca_error::*;
pub use caa::*;
pub use certificate::*;
pub use change::*;
pub use diagnostic::*;
pub use digest::*;
pub use dns_spec::*;
pub use effect::*;
pub use exposer::*;
pub use grant::*;
pub use issuer::*;
pub use issuer_spec::*;
pub use kind::*;
pub use names::*;
pub use order::*;
pub use outcome::*;
pub use probe::*;
pub use provenance::*;
pub use record::*;
pub use revocation_reason::*;
pub use routing::*;
pub use schedule::*;
pub use secret_options::*;
pub use served::*;
pub use status::*;
pub use target::*;
pub use text_list::*;
pub use time::*;

/// For leaving a number out of a stored format.
fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}
