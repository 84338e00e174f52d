//! Where a certificate that we did not order came from.

use serde::{Deserialize, Serialize};

use super::ObjectKey;

/// What was known of an adopted certificate when it was adopted. Records store it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// The [`origin`] of the ACME CA that made it, if there is evidence of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// The result of verifying the chain. None if that was skipped because the evidence named one of our issuers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<ChainVerification>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChainVerification {
    /// The leaf's X.509 issuer.
    pub issued_by: String,
    pub trust: Trust,
}

/// Which roots a chain leads to. Greater is more widely trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trust {
    Untrusted,
    IssuerBundle,
    /// The roots of the system, `SSL_CERT_FILE` or `--trust-bundle`.
    OurRoots,
}

/// Who can read a key, by where it is kept. Greater has more readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeyVisibility {
    Secret,
    /// An Ingress's Secret. It has more readers, since OpenShift copies it into the Routes that it generates.
    IngressSecret,
    Route,
    OtherNamespace,
}

/// Asks for the chain of the certificate in a target or a Secret to be verified.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VerifyChain {
    pub place: ObjectKey,
    pub fingerprint: String,
    /// The `caBundle` of the issuer that would renew the certificate.
    pub ca_bundle: Option<String>,
}

impl Provenance {
    /// Whether the evidence says that the CA with this directory made it.
    pub fn is_from(&self, directory: &str) -> bool {
        self.ca.as_deref() == Some(origin(directory))
    }

    pub fn trust(&self) -> Option<Trust> {
        self.chain.as_ref().map(|chain| chain.trust)
    }
}

/// A URL's scheme, host and port. A CA's order URLs have the same origin as its directory.
pub fn origin(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end])
}
