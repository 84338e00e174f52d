//! The decisions, as pure functions of their arguments. Each file ends with a table of its cases.

pub(super) mod adoption;
pub(super) mod backoff;
pub(super) mod caa;
pub(super) mod fallback;
#[cfg(test)]
mod fixtures;
pub(super) mod gates;
pub(super) mod issuer;
pub(super) mod key_type;
pub mod readiness;
pub(super) mod renewal;
pub(super) mod request;
pub(super) mod secrets;
pub(super) mod served;
pub(super) mod solver;
