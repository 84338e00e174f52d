//! An issuer in any of its three forms, and its account.

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::schedule::Schedule;
use super::{Diagnostic, Dns01, Duration, FallbackSpec, IssuerSpec, Kind, ObjectKey, Preconditions, Time, origin};

#[derive(Clone, Debug, PartialEq)]
pub struct Issuer {
    pub key: ObjectKey,
    pub preconditions: Preconditions,
    pub rank: Rank,
    /// Whether its CA is a test CA, which browsers do not trust.
    pub staging: bool,
    /// Whether it serves only objects that name it.
    pub by_name_only: bool,
    pub schedule: Schedule,
    /// The namespace of the issuer's account and credential Secrets.
    pub secret_namespace: ArcStr,
    pub spec: Result<IssuerSpec, Diagnostic>,
    /// The account key must be newer than this request, which `rotate-account-key` makes.
    pub rotate_key: Option<Time>,
    /// Changes whenever `spec` or `rotate_key` does.
    pub revision: String,
    pub generation: i64,
    /// What a CRD issuer's status says now.
    pub condition: Option<IssuerCondition>,
}

impl Issuer {
    /// Whether it is the operator's, and so serves every namespace.
    pub fn is_shared(&self) -> bool {
        !self.rank.tenant_owned
    }

    pub fn fallback(&self) -> Option<&FallbackSpec> {
        self.spec.as_ref().ok()?.fallback.as_ref()
    }

    /// Whether the issuer has a status in which to report readiness. A ConfigMap has none.
    pub fn has_status(&self) -> bool {
        self.key.kind != Kind::CONFIG_MAP_ISSUER
    }

    pub fn directory(&self) -> Option<&str> {
        self.spec.as_ref().ok().map(|spec| spec.directory_url.as_str())
    }
}

/// Whether this URL is at a well-known test CA: Let's Encrypt's, Google's or Buypass's.
pub fn is_staging_url(url: &str) -> bool {
    const ORIGINS: [&str; 4] = [
        "https://acme-staging-v02.api.letsencrypt.org",
        "https://acme-staging.api.letsencrypt.org",
        "https://dv.acme-v02.test-api.pki.goog",
        "https://api.test4.buypass.no",
    ];
    ORIGINS.contains(&origin(url))
}

/// How issuers are ordered. Greater is better: a namespace's own issuer first, then the priority.
/// Age only settles ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rank {
    pub tenant_owned: bool,
    pub priority: i64,
    pub created: Time,
}

impl Rank {
    /// The rank without the age, which only settles ties for new certificates.
    pub fn level(self) -> (bool, i64) {
        (self.tenant_owned, self.priority)
    }
}

/// A CRD issuer's status.
#[derive(Clone, Debug, PartialEq)]
pub struct IssuerCondition {
    pub ready: bool,
    pub reason: String,
    pub message: String,
    pub account_url: Option<String>,
    pub generation: i64,
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    /// A digest of the directory URL and the key. The account URL is not used, since a tenant's CA could forge it.
    pub id: String,
    pub url: String,
    /// The account key's JWK thumbprint (RFC 7638).
    pub thumbprint: String,
    /// How far the CA's clock is from ours.
    pub clock_skew: Duration,
    /// Whether the CA has registered it just now.
    pub is_new: bool,
    /// If its key was to be changed just now: whether it has been, or else why not.
    pub rotation: Option<Result<(), Diagnostic>>,
    /// The domain names that identify the CA in CAA records, if its directory lists any.
    pub caa_identities: Vec<String>,
}

/// A DNS provider, with all that is needed to use it after its issuer is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DnsAccess {
    pub provider: Dns01,
    pub secret_namespace: ArcStr,
    /// Whether the issuer is the operator's. Only those may use ambient credentials and reach any address.
    pub shared: bool,
}

/// Where a name's TXT values go, after any delegation. `name` and `zone` are lower case with no final dot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TxtPlace {
    pub name: String,
    pub zone: String,
    /// The zone's name servers, if the provider lists them. The cluster's DNS might give those of a private zone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    /// Whether the host exists only through a wildcard in this zone, so that a record here takes it out of DNS.
    #[serde(rename = "hidesHost", default, skip_serializing_if = "std::ops::Not::not")]
    pub hides_host: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TxtValue {
    pub access: DnsAccess,
    pub place: TxtPlace,
    pub value: String,
}

impl TxtValue {
    /// Whether the two values cannot be published together, since a webhook solver may keep only one for a name.
    pub fn excludes(&self, other: &Self) -> bool {
        self.access.provider.webhook.is_some() && self.place.name == other.place.name && self.value != other.value
    }

    /// Identifies the TXT value by its DNS name too, since a CA may give all names of an order the same token.
    pub fn id(&self) -> String {
        format!("{} {}", self.place.name, self.value)
    }
}
