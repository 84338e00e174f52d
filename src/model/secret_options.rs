//! What a target asks to have in its TLS Secret beside the certificate and key.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

use super::Diagnostic;
use super::names::Labels;

/// A further key of a TLS Secret, made from its pair.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    EnumString,
    VariantNames,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SecretFormat {
    CombinedPem,
    Der,
    Ca,
    Truststore,
}

impl SecretFormat {
    /// The data key. These are cert-manager's, so that applications need no change.
    pub fn key(self) -> &'static str {
        match self {
            Self::CombinedPem => "tls-combined.pem",
            Self::Der => "key.der",
            Self::Ca => "ca.crt",
            Self::Truststore => "truststore.p12",
        }
    }

    /// The format of a data key that holds a copy of the private key, and that we can write with no password.
    pub fn of_copy(key: &str) -> Option<Self> {
        [Self::CombinedPem, Self::Der].into_iter().find(|format| format.key() == key)
    }
}

pub const KEYSTORE_KEY: &str = "keystore.p12";

/// What we add to a TLS Secret. An annotation on the Secret stores it, so that we can tell our additions from others'.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SecretOptions {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    /// The name of the Secret with the keystore's password, if a PKCS #12 keystore is wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keystore_password_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keystore_password_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keystore_alias: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub formats: BTreeSet<SecretFormat>,
}

impl SecretOptions {
    pub fn password_key(&self) -> &str {
        self.keystore_password_key.as_deref().unwrap_or("password")
    }

    /// The default is the alias that cert-manager has in a JKS keystore.
    pub fn alias(&self) -> &str {
        self.keystore_alias.as_deref().unwrap_or("certificate")
    }
}

/// What a look at a keystore and its password has shown.
#[derive(Clone, Debug, PartialEq)]
pub struct KeystoreCheck {
    /// The version of the password's Secret, or 0 if that is missing.
    pub password_version: u64,
    /// Whether the password is there, and no longer opens the keystore.
    pub is_outdated: bool,
    pub warning: Option<Diagnostic>,
}
