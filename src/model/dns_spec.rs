//! What an issuer says about its DNS provider. Like `issuer_spec`, these types are the CRDs' schema.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Duration, parse_duration, seconds};

/// One key of a Secret in the issuer's namespace; for a ClusterAcmeIssuer, in the controller's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The key within it.
    pub key: String,
}

/// Where TXT records are published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.rfc2136), has(self.route53), has(self.cloudflare), has(self.azureDNS), has(self.cloudDNS), has(self.acmeDNS), has(self.webhook)].filter(set, set).size() == 1",
    "message": "dns01 needs exactly one of rfc2136, route53, cloudflare, azureDNS, cloudDNS, acmeDNS and webhook; check the spelling",
}]))]
pub struct Dns01 {
    /// Dynamic updates, as BIND and Knot take them.
    pub rfc2136: Option<Rfc2136>,
    /// Amazon Route 53.
    pub route53: Option<Route53>,
    /// Cloudflare.
    pub cloudflare: Option<Cloudflare>,
    /// Azure DNS.
    #[serde(rename = "azureDNS", default, skip_serializing_if = "Option::is_none")]
    pub azure_dns: Option<Box<AzureDns>>,
    /// Google Cloud DNS.
    #[serde(rename = "cloudDNS", default, skip_serializing_if = "Option::is_none")]
    pub cloud_dns: Option<Box<CloudDns>>,
    /// acme-dns, which works with any DNS host.
    #[serde(rename = "acmeDNS", default, skip_serializing_if = "Option::is_none")]
    pub acme_dns: Option<Box<AcmeDns>>,
    /// One of cert-manager's webhook solvers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<Box<WebhookSolver>>,
    /// How long to wait after the value is visible, such as 30s. The default is 20s; 5s for rfc2136; and 0s for route53 and cloudDNS, which report when a change is done.
    #[serde(rename = "settleTime", default, skip_serializing_if = "Option::is_none")]
    pub settle_time: Option<String>,
    /// Use DNS-01 also for a host that exists only through a wildcard, though it then stops resolving for a while.
    #[serde(rename = "allowHidingHosts", default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_hiding_hosts: bool,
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
    Azure(&'a AzureDns),
    Google(&'a CloudDns),
    AcmeDns(&'a AcmeDns),
    Webhook(&'a WebhookSolver),
}

impl Dns01 {
    /// Whether the provider has no key, and so logs in with the controller's own cloud identity.
    pub fn uses_own_identity(&self) -> bool {
        self.route53.as_ref().is_some_and(|it| it.access_key_id_secret_ref.is_none())
            || self.azure_dns.as_ref().is_some_and(|it| it.client_secret_secret_ref.is_none())
            || self.cloud_dns.as_ref().is_some_and(|it| it.service_account_secret_ref.is_none())
    }
    pub const PROVIDERS: &str = "rfc2136, route53, cloudflare, azureDNS, cloudDNS, acmeDNS and webhook";

    pub fn settle_time(&self) -> Duration {
        let default = match self.providers().next() {
            // These report when a change has reached all their servers.
            Some(DnsProvider::Route53(_) | DnsProvider::Google(_)) | None => Duration::ZERO,
            // Servers that one runs oneself are seldom anycast, so asking each of them nearly settles it.
            Some(DnsProvider::Rfc2136(_)) => seconds(5),
            Some(_) => seconds(20),
        };
        self.settle_time.as_deref().and_then(|text| parse_duration(text).ok()).unwrap_or(default)
    }

    /// Whether the issuer's author chooses the server that the credentials are sent to.
    pub fn sets_endpoint(&self) -> bool {
        self.providers().any(|provider| match provider {
            DnsProvider::Route53(it) => it.endpoint.is_some() || it.sts_endpoint.is_some(),
            DnsProvider::Cloudflare(it) => it.endpoint.is_some(),
            DnsProvider::Azure(it) => it.endpoint.is_some() || it.login_endpoint.is_some(),
            DnsProvider::Google(it) => it.endpoint.is_some(),
            // RFC 2136 sends only a signature, an acme-dns account names its own server, and no tenant may use a webhook.
            DnsProvider::Rfc2136(_) | DnsProvider::AcmeDns(_) | DnsProvider::Webhook(_) => false,
        })
    }

    /// The providers that are set. A valid solver has exactly one.
    pub fn providers(&self) -> impl Iterator<Item = DnsProvider<'_>> {
        let Self {
            rfc2136,
            route53,
            cloudflare,
            azure_dns,
            cloud_dns,
            acme_dns,
            webhook,
            settle_time: _,
            allow_hiding_hosts: _,
            resolvers: _,
        } = self;
        let given = [
            rfc2136.as_ref().map(DnsProvider::Rfc2136),
            route53.as_ref().map(DnsProvider::Route53),
            cloudflare.as_ref().map(DnsProvider::Cloudflare),
            azure_dns.as_deref().map(DnsProvider::Azure),
            cloud_dns.as_deref().map(DnsProvider::Google),
            acme_dns.as_deref().map(DnsProvider::AcmeDns),
            webhook.as_deref().map(DnsProvider::Webhook),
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
    /// The role to assume, with the access key or else with the web identity. For the latter, the default is the controller's role.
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

/// Without a client secret, the controller's workload identity is used; only shared issuers may do that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AzureDns {
    /// The subscription that holds the zones.
    #[serde(rename = "subscriptionID")]
    pub subscription_id: String,
    /// The resource group that holds the zones.
    pub resource_group: String,
    /// The Entra tenant. With workload identity, the default is the controller's AZURE_TENANT_ID.
    #[serde(rename = "tenantID")]
    pub tenant_id: Option<String>,
    /// The application or managed identity. With workload identity, the default is the controller's AZURE_CLIENT_ID.
    #[serde(rename = "clientID")]
    pub client_id: Option<String>,
    /// The application's client secret.
    pub client_secret_secret_ref: Option<SecretRef>,
    /// The default is AzurePublicCloud.
    pub environment: Option<AzureEnvironment>,
    /// The URL of Resource Manager, if not the environment's.
    pub endpoint: Option<String>,
    /// The URL of the login service. The default is endpoint if that is set, and else the environment's.
    pub login_endpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AzureEnvironment {
    #[default]
    #[serde(rename = "AzurePublicCloud")]
    Public,
    #[serde(rename = "AzureUSGovernmentCloud")]
    UsGovernment,
    #[serde(rename = "AzureChinaCloud")]
    China,
}

/// Without a key, the controller's GOOGLE_APPLICATION_CREDENTIALS are used; only shared issuers may do that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudDns {
    /// The ID of the project that holds the zones.
    pub project: String,
    /// A service account's JSON key.
    pub service_account_secret_ref: Option<SecretRef>,
    /// The managed zone's name. The default is the public zone that holds the host.
    pub managed_zone: Option<String>,
    /// The API's URL, if not Google's own.
    pub endpoint: Option<String>,
}

/// An acme-dns server, to which a CNAME delegates each host's challenge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AcmeDns {
    /// The URL of its API.
    pub url: String,
    /// The JSON file that maps each domain to its acme-dns account.
    pub account_secret_ref: SecretRef,
}

/// A webhook solver made for cert-manager. Only shared issuers may use one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookSolver {
    /// The API group that the webhook serves.
    pub group_name: String,
    /// The solver's name within that group.
    pub solver_name: String,
    /// Passed on as it is. Secrets that it names are in the controller's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub config: Option<JsonText>,
}

/// Any JSON value, held as text, since a tenant's value could take a hundred times the memory once decoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct JsonText(String);

impl From<Value> for JsonText {
    fn from(value: Value) -> Self {
        Self(value.to_string())
    }
}

impl From<JsonText> for Value {
    fn from(text: JsonText) -> Self {
        text.0.parse().unwrap_or_default()
    }
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
