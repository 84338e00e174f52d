//! Where a TLS Secret keeps its pair.

use serde_json::{Value, json};

use super::pem::KeyPairPem;
use super::secret_value;

pub const TLS_TYPE: &str = "kubernetes.io/tls";
pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";

/// A Secret's `data` for the pair. With no pair both values are null, so that a merge patch removes them.
pub fn data(pair: Option<&KeyPairPem>) -> Value {
    json!({CERTIFICATE: pair.map(|pair| secret_value(&pair.chain)), KEY: pair.map(|pair| secret_value(&pair.key))})
}
