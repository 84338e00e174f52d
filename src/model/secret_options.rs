//! What a target asks to have in its TLS Secret beside the certificate and key.

use serde::{Deserialize, Serialize};

use super::names::Labels;

/// Another format of the pair that needs no password. It converts to and from its data key in a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
pub enum SecretFormat {
    #[strum(serialize = "tls-combined.pem")]
    CombinedPem,
    #[strum(serialize = "key.der")]
    Der,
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
}
