//! The other forms of a pair that a TLS Secret may hold beside `tls.crt` and `tls.key`.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use super::pem::KeyPairPem;
use super::tls_data::{CERTIFICATE, KEY};
use super::{Manifest, keystore};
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
        SecretFormat::of_copy(key).is_some()
            || is_keystore(key)
            || secret.secret_text(key).is_some_and(|text| text.contains("PRIVATE KEY-----"))
    };
    let others = secret.data.keys().filter(|key| ![CERTIFICATE, KEY].contains(&key.as_str()) && !is_ours(key));
    others.filter(|key| is_copy(key)).take(MOST_NAMED).map(|key| bounded(key)).collect()
}

/// Adds the pair to a write in each of `formats`. Only a truststore needs the password.
pub fn add_to_write<'a>(
    write: &mut Value,
    formats: impl IntoIterator<Item = &'a SecretFormat>,
    pair: &KeyPairPem,
    password: Option<&str>,
) {
    for format in formats {
        let bytes = match format {
            SecretFormat::CombinedPem => Some(format!("{}\n{}", pair.key.trim_end(), pair.chain).into_bytes()),
            SecretFormat::Der => {
                PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).ok().map(|key| key.secret_der().to_vec())
            }
            SecretFormat::Ca => Some(authorities(&pair.chain).into()),
            SecretFormat::Truststore => password.and_then(|it| keystore::truststore(authorities(&pair.chain), it)),
        };
        write["data"][format.key()] = bytes.map(|bytes| BASE64_STANDARD.encode(bytes)).into();
    }
}

/// The chain without its leaf. An ACME CA does not send its root.
fn authorities(chain: &str) -> &str {
    chain.match_indices("-----BEGIN CERTIFICATE").nth(1).map_or("", |(start, _)| &chain[start..])
}
