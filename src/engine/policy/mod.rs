//! The decisions, as pure functions of their arguments. Each file ends with a table of its cases.

pub(super) mod adoption;
pub(super) mod backoff;
pub mod caa;
pub(super) mod default_certificate;
pub mod fallback;
#[cfg(test)]
pub(super) mod fixtures;
pub(super) mod gates;
pub mod health;
pub(super) mod hiding;
pub mod issuer;
pub(super) mod key_type;
pub mod rate_limit_usage;
pub(super) mod renewal;
pub(super) mod replacement;
pub(super) mod request;
pub mod restore;
pub mod schedule;
pub(super) mod secrets;
pub(super) mod served;
pub mod solver;
