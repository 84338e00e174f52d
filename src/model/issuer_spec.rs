//! What an issuer says. These types are also the CRDs' schema, so their comments reach `oc explain`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A certificate authority that speaks ACME, and how names are proved to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuerSpec {
    /// The CA's ACME directory. Using it accepts the CA's terms of service.
    #[serde(rename = "directoryURL")]
    pub directory_url: String,
    /// A Route that names no issuer takes the one with the highest priority. The default is 0.
    pub priority: Option<i64>,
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
    /// How names are proved. The solver with the longest matching zone wins. The default is http01 for all.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub solvers: Vec<Solver>,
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

/// One key of a Secret in the issuer's namespace; for a ClusterAcmeIssuer, in the controller's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The key within it.
    pub key: String,
}

/// One way of proving names, and who may use it for which.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.http01), has(self.dns01), has(self.preauthorized)].filter(set, set).size() == 1",
    "message": "a solver needs exactly one of http01, dns01 and preauthorized; check the spelling",
}]))]
pub struct Solver {
    /// The zones that this solver is for, with all names below them. The default is every name.
    #[serde(default)]
    pub dns_zones: Vec<String>,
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

/// Where TXT records are published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.rfc2136), has(self.route53), has(self.cloudflare)].filter(set, set).size() == 1",
    "message": "dns01 needs exactly one of rfc2136, route53 and cloudflare; check the spelling",
}]))]
pub struct Dns01 {
    /// Dynamic updates, as BIND and Knot take them.
    pub rfc2136: Option<Rfc2136>,
    /// Amazon Route 53.
    pub route53: Option<Route53>,
    /// Cloudflare.
    pub cloudflare: Option<Cloudflare>,
    /// Resolvers (IP:PORT) to wait for, where the zone's own servers cannot be reached from the cluster.
    #[serde(default)]
    pub resolvers: Vec<String>,
}

/// One of the providers in a [`Dns01`].
#[derive(Clone, Copy)]
pub enum DnsProvider<'a> {
    Rfc2136(&'a Rfc2136),
    Route53(&'a Route53),
    Cloudflare(&'a Cloudflare),
}

impl Dns01 {
    /// A valid solver has exactly one.
    pub fn providers(&self) -> impl Iterator<Item = DnsProvider<'_>> {
        let Self { rfc2136, route53, cloudflare, resolvers: _ } = self;
        let given = [
            rfc2136.as_ref().map(DnsProvider::Rfc2136),
            route53.as_ref().map(DnsProvider::Route53),
            cloudflare.as_ref().map(DnsProvider::Cloudflare),
        ];
        given.into_iter().flatten()
    }
}

/// A name server that takes dynamic updates signed with TSIG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rfc2136 {
    /// HOST or HOST:PORT of the zone's primary server.
    pub nameserver: String,
    /// The key's name, as the server knows it.
    pub tsig_key_name: String,
    /// The default is hmac-sha256.
    pub tsig_algorithm: Option<TsigAlgorithm>,
    /// The key's secret, in base64.
    pub tsig_secret_ref: SecretRef,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TsigAlgorithm {
    #[default]
    HmacSha256,
    HmacSha384,
    HmacSha512,
}

/// Without keys, the controller's web identity is used; only shared issuers may do that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route53 {
    /// The API's URL, if not Amazon's global one.
    pub endpoint: Option<String>,
    /// The region of the token service, and of the endpoint if one is set.
    pub region: Option<String>,
    /// The hosted zone. The default is the public zone of the right name.
    #[serde(rename = "hostedZoneID")]
    pub hosted_zone_id: Option<String>,
    /// The access key's ID.
    #[serde(rename = "accessKeyIDSecretRef")]
    pub access_key_id_secret_ref: Option<SecretRef>,
    /// The access key's secret.
    pub secret_access_key_secret_ref: Option<SecretRef>,
    /// The role to assume with the web identity. The default is the controller's AWS_ROLE_ARN.
    #[serde(rename = "roleARN")]
    pub role_arn: Option<String>,
    /// The URL of the token service, if not Amazon's.
    pub sts_endpoint: Option<String>,
}

/// A Cloudflare account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cloudflare {
    /// The API's URL, if not Cloudflare's own.
    pub endpoint: Option<String>,
    /// The zone, for a token that may not list zones.
    #[serde(rename = "zoneID")]
    pub zone_id: Option<String>,
    /// An API token that may edit the zone's DNS.
    pub api_token_secret_ref: SecretRef,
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
