//! What is known about a certificate, without its PEM or its key.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Duration, Names, Time, hours, wildcard_over};
use crate::model::days;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantNames,
    schemars::JsonSchema,
)]
pub enum KeyAlgorithm {
    #[default]
    #[serde(rename = "ecdsa-p256")]
    #[strum(serialize = "ecdsa-p256")]
    EcdsaP256,
    #[serde(rename = "ecdsa-p384")]
    #[strum(serialize = "ecdsa-p384")]
    EcdsaP384,
    #[serde(rename = "rsa-2048")]
    #[strum(serialize = "rsa-2048")]
    Rsa2048,
    #[serde(rename = "rsa-3072")]
    #[strum(serialize = "rsa-3072")]
    Rsa3072,
    #[serde(rename = "rsa-4096")]
    #[strum(serialize = "rsa-4096")]
    Rsa4096,
}

impl KeyAlgorithm {
    pub fn is_rsa(self) -> bool {
        matches!(self, Self::Rsa2048 | Self::Rsa3072 | Self::Rsa4096)
    }
}

/// A leaf whose chain parses and whose key matches it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    pub fingerprint: String,
    /// Lower-case hexadecimal with no leading zeros.
    pub serial: String,
    pub names: Names,
    pub not_before: Time,
    pub not_after: Time,
    /// None for a kind of key that we would not make.
    pub key_algorithm: Option<KeyAlgorithm>,
    /// The identifier for asking the CA about renewal (RFC 9773 section 4.1).
    pub ari_id: Option<String>,
    /// A digest of the public key, by which a leaked key is known in another certificate. 0 in earlier releases' records.
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub key_id: u64,
    #[serde(skip)]
    pub self_signed: bool,
}

impl Certificate {
    pub fn lifetime(&self) -> Duration {
        self.not_after.since(self.not_before)
    }

    /// Whether clients would accept it for `names`, give or take an hour's error in our clock.
    pub fn is_good_for(&self, names: &Names, now: Time) -> bool {
        !self.self_signed && self.not_before <= now + hours(1) && now < self.not_after && self.names.cover(names)
    }

    /// Drops names beyond 32 KiB of memory, except those that cover `hosts`, and returns whether any were dropped.
    /// A hundred of the longest names fit.
    pub fn drop_excess_names(&mut self, hosts: &Names) -> bool {
        let mut bytes = 0;
        let kept = self.names.iter().filter(|name| {
            bytes += name.len() + 56;
            bytes <= 32 * 1024 || hosts.iter().any(|host| *name == host || wildcard_over(host).as_ref() == Some(name))
        });
        let kept: Vec<_> = kept.collect();
        let has_excess = kept.len() < self.names.len();
        if has_excess {
            self.names = Names::new(kept.into_iter().cloned());
        }
        has_excess
    }

    /// The identifier of the key that signed it.
    pub fn authority_key(&self) -> Option<&str> {
        self.ari_id.as_deref()?.split('.').next()
    }

    /// Its authority key or, if it names none, its own serial number.
    pub fn signer(&self) -> &str {
        self.authority_key().unwrap_or(&self.serial)
    }

    /// The default renewal time: at two thirds of the lifetime, or at half if that is under 10 days.
    pub fn usual_renewal(&self) -> Time {
        self.not_before + if self.lifetime() < days(10) { self.lifetime() / 2 } else { self.lifetime() * 2 / 3 }
    }

    /// The start of the last sixth of the lifetime, from which we warn that the renewal is overdue.
    pub fn expiring_from(&self) -> Time {
        self.not_after - self.lifetime() / 6
    }
}

/// Converts a serial number, as openssl, browsers or our status print it, to the form of [`Certificate::serial`].
pub fn normal_serial(typed: &str) -> Option<String> {
    let digits = typed.trim().to_ascii_lowercase().replace([':', ' '], "");
    let digits = digits.trim_start_matches("serial=").trim_start_matches("0x").trim_start_matches('0');
    let valid = (1..=64).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_hexdigit());
    valid.then(|| digits.to_owned())
}

/// When the CA would like a certificate renewed (RFC 9773).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AriWindow {
    pub start: Time,
    pub end: Time,
}
