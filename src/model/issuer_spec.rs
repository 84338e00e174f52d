//! What an issuer says. These types are also the CRDs' schema, so their comments reach `oc explain`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dns01, Duration, KeyAlgorithm, SecretRef, hours, parse_duration};

/// A certificate authority that speaks ACME, and how names are validated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuerSpec {
    /// The CA's ACME directory. Using it accepts the CA's terms of service.
    #[serde(rename = "directoryURL")]
    pub directory_url: String,
    /// A Route that names no issuer takes the one with the highest priority. The default is 0.
    pub priority: Option<i64>,
    /// It serves only objects that name it, whatever its rank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_name_only: Option<bool>,
    /// Marks a test CA, as is implied for well-known ones. It loses every tie, and replaces no production certificate unless a Route names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staging: Option<bool>,
    /// Addresses at which the CA can reach you: mailto: URLs, or bare e-mail addresses.
    #[serde(default)]
    pub contacts: Vec<String>,
    /// The Secret that keeps the account key. It is made if missing. The default is the issuer's name.
    pub account_secret_name: Option<String>,
    /// Ties the ACME account to an account that you have with the CA.
    pub external_account_binding: Option<ExternalAccountBinding>,
    /// PEM certificates to trust for the CA's own HTTPS, beside the system's.
    pub ca_bundle: Option<String>,
    /// The ACME profile to order, unless a Route names another.
    pub profile: Option<String>,
    /// Where the CA offers several chains, the common name of the root to lead to.
    pub preferred_chain: Option<String>,
    /// The kind of key for certificates, unless a Route names another. The default is ecdsa-p256, or rsa-2048 if the CA refuses that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_algorithm: Option<KeyAlgorithm>,
    /// The kind of key for a new account, with the same default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account_key_algorithm: Option<KeyAlgorithm>,
    /// Puts the first name of at most 64 bytes into the subject of the certificate request, as some CAs demand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub common_name: Option<bool>,
    /// Another issuer, for urgent certificates while this CA is down or rate-limiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<FallbackSpec>,
    /// How names are validated. A solver that lists the name wins, and then the longest matching zone. The default is http01 for all.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub solvers: Vec<Solver>,
}

/// It is used for a certificate that is missing, revoked or in the last sixth of its life.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FallbackSpec {
    /// The other issuer's name. A shared issuer can name only a shared one.
    pub issuer: String,
    /// How long this CA must have been failing, such as 30m. The default is 1h.
    pub after: Option<String>,
}

impl FallbackSpec {
    pub fn after(&self) -> Duration {
        self.after.as_deref().and_then(|text| parse_duration(text).ok()).unwrap_or(hours(1))
    }
}

/// Credentials that the CA handed out for making an account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAccountBinding {
    /// The key's identifier.
    #[serde(rename = "keyID")]
    pub key_id: String,
    /// The HMAC key, in base64 as the CA shows it.
    pub key_secret_ref: SecretRef,
}

/// One way of validating names, and who may use it for which.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.http01), has(self.dns01), has(self.preauthorized)].filter(set, set).size() == 1",
    "message": "a solver needs exactly one of http01, dns01 and preauthorized; check the spelling",
}]))]
pub struct Solver {
    /// The zones that this solver is for, with all names below them. With neither this nor dnsNames, it is for every name.
    #[serde(default)]
    pub dns_zones: Vec<String>,
    /// Exactly these names, such as *.apps.example.com. It wins over dnsZones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns_names: Vec<String>,
    /// The namespaces that may use it. A shared issuer needs this or namespaceSelector for dns01 and preauthorized.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// More namespaces that may use it, by their labels. An empty selector means all.
    pub namespace_selector: Option<Selector>,
    /// Answer the CA on port 80, through a temporary Route.
    pub http01: Option<Empty>,
    /// Publish a TXT record. Wildcards need this.
    pub dns01: Option<Dns01>,
    /// For zones that the CA has authorized beforehand, and so sets no challenge for.
    pub preauthorized: Option<Empty>,
}

/// Takes no settings: write `{}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Empty {}

/// A Kubernetes label selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must all be present with these values.
    #[serde(default)]
    pub match_labels: BTreeMap<String, String>,
    /// Conditions that must all hold.
    #[serde(default)]
    pub match_expressions: Vec<Requirement>,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// How it relates to the values.
    pub operator: Operator,
    /// For In and NotIn.
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = |requirement: &Requirement| {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}
