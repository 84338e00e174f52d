//! The real ACME server behind a CA's proxy.

use crate::base::process::Process;

pub(super) struct Upstream {
    pub origin: String,
    pub directory_path: &'static str,
    pub nonce_path: &'static str,
    /// The default chain's root, then those of the alternates.
    pub roots: Vec<String>,
    pub _process: Process,
}
