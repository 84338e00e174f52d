//! What a certificate finds out with requests of its own, and keeps while it needs it.

pub mod caa;
pub mod hosts;
pub mod namespace;
pub mod preflight;
pub mod rereads;
