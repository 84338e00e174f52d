//! The other forms of a pair that a TLS Secret may hold beside `tls.crt` and `tls.key`.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use super::Manifest;
use super::pem::KeyPairPem;
use super::tls_data::{CERTIFICATE, KEY};
use crate::model::text::bounded;
use crate::model::{SecretFormat, TextList};

const MOST_NAMED: usize = 8;

/// The Secret's other data keys that hold a private key, judged by their name or by PEM in their value.
pub fn copies(secret: &Manifest, is_ours: impl Fn(&str) -> bool) -> TextList {
    let is_keystore = |key: &str| {
        [".p12", ".pfx", ".jks"].iter().any(|end| key.to_lowercase().ends_with(end))
            && !key.to_lowercase().contains("trust")
    };
    let is_copy = |key: &str| {
        key.parse::<SecretFormat>().is_ok()
            || is_keystore(key)
            || secret.secret_text(key).is_some_and(|text| text.contains("PRIVATE KEY-----"))
    };
    let others = secret.data.keys().filter(|key| ![CERTIFICATE, KEY].contains(&key.as_str()) && !is_ours(key));
    others.filter(|key| is_copy(key)).take(MOST_NAMED).map(|key| bounded(key)).collect()
}

/// Adds the pair to a write in each of `formats`. They match cert-manager's, so that applications need no change.
pub fn add_to_write(write: &mut Value, formats: &[SecretFormat], pair: &KeyPairPem) {
    for format in formats {
        let bytes = match format {
            SecretFormat::CombinedPem => Some(format!("{}\n{}", pair.key.trim_end(), pair.chain).into_bytes()),
            SecretFormat::Der => {
                PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).ok().map(|key| key.secret_der().to_vec())
            }
        };
        write["data"][<&str>::from(format)] = bytes.map(|bytes| BASE64_STANDARD.encode(bytes)).into();
    }
}
