//! The lookups and probes that a certificate makes itself. Their results are kept only while it needs them.

pub mod caa;
pub mod hosts;
pub mod namespace;
pub mod preflight;
pub mod rereads;
pub mod still_served;
pub mod write_trial;
