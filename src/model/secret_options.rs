//! What a target asks to have in its TLS Secret beside the certificate and key.

use serde::{Deserialize, Serialize};

use super::names::Labels;

/// Another form of the pair that needs no password, by the key that it has in a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
pub enum SecretFormat {
    #[strum(serialize = "tls-combined.pem")]
    CombinedPem,
    #[strum(serialize = "key.der")]
    Der,
}

pub const KEYSTORE_KEY: &str = "keystore.p12";

/// A Secret's annotation stores these, so that what we added can be told from what others did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SecretOptions {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    /// Set if there is to be a PKCS #12 keystore: the name of the Secret that has its password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keystore_password_secret: Option<String>,
}
