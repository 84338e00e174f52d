//! What every part of the lab stands on: processes, addresses, servers, certificates and waiting.

pub mod addresses;
pub mod json;
pub mod pace;
pub mod pki;
pub mod process;
pub mod runtime;
pub mod server;
pub mod wait;
