//! Names and numbers derived from content. All but [`hash`] are the same in every process and release.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use base32::Alphabet;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

/// SHA-256 over the parts, with a newline between each two, as 52 characters that are safe in a name.
pub fn digest<P: AsRef<[u8]>>(parts: &[P]) -> String {
    base32::encode(Alphabet::Rfc4648HexLower { padding: false }, &sha256(parts))
}

/// The first 100 bits of [`digest`].
pub fn short_digest<P: AsRef<[u8]>>(parts: &[P]) -> String {
    digest(parts)[..20].to_owned()
}

/// A number from 0 up to 1, to spread work over time without drawing a random number.
pub fn spread(seed: &str) -> f64 {
    let hash = sha256(&[seed]);
    f64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])) / 2f64.powi(32)
}

/// The TXT value for a key authorization (RFC 8555 section 8.4).
pub fn txt_value(key_authorization: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(sha256(&[key_authorization]))
}

fn sha256<P: AsRef<[u8]>>(parts: &[P]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for (position, part) in parts.iter().enumerate() {
        if position > 0 {
            hash.update(b"\n");
        }
        hash.update(part);
    }
    hash.finalize().into()
}

/// A hash for use in memory. Never store it, since another Rust release may give other values.
pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
