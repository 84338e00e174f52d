//! The served check: which certificate clients really get.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Certificate, Diagnostic, Names, wildcard_over};

/// A status keeps at most this many [`EndpointStatus`]es, the mismatches first.
pub const MAX_SERVED_ROWS: usize = 20;

/// A host that clients can ask for, and the routers that serve it.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Site {
    pub host: String,
    /// Empty if their names are not known.
    pub routers: Arc<[String]>,
    pub server: Server,
}

/// What clients of a site connect to.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Server {
    Router,
    /// A Gateway's listener, with its port. None means `--served-check-port`.
    Gateway(Option<u16>),
    ApiServer(u16),
}

impl Site {
    pub fn at_routers(host: String, routers: Arc<[String]>) -> Self {
        Self { host, routers, server: Server::Router }
    }
}

/// TLS handshakes with each site's routers and public addresses.
#[derive(Clone, Debug, PartialEq)]
pub struct ServedProbe {
    pub sites: Vec<Site>,
    /// How many connections to make to each address, since several replicas may be behind one.
    pub connections: usize,
    /// Tells the engine which state of the target the result is about.
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Router(String),
    /// The address from `--router-address`, for a target that names no router.
    IngressController,
    Public,
    /// The API server's address. Unlike a public address, it has no CDN in front of it.
    ApiServer,
}

/// What one endpoint presented for one host.
#[derive(Clone, Debug, PartialEq)]
pub struct Handshakes {
    pub host: String,
    pub endpoint: Endpoint,
    /// Each different leaf, up to a few. Empty if the endpoint could not be reached.
    pub presented: Vec<Presented>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Presented {
    pub certificate: Certificate,
    /// Its X.509 issuer.
    pub issued_by: String,
    /// How many of the leaf's names were dropped from `certificate` to save memory.
    pub names_left_out: usize,
}

/// The result of a served check that has failed. The status holds it, so that it survives a restart.
#[derive(Clone, Debug, PartialEq)]
pub struct NotServed {
    pub problem: Diagnostic,
    pub endpoints: Vec<EndpointStatus>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct EndpointStatus {
    pub host: String,
    /// An [`Endpoint`], in words.
    pub endpoint: String,
    pub result: EndpointResult,
    /// A description of the certificate that the endpoint presents instead of ours.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub presents: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub enum EndpointResult {
    Served,
    NotServed,
    /// The public address presents another valid certificate, as a CDN does.
    OtherValidCertificate,
    Unreachable,
}

impl NotServed {
    /// Whether clients get another certificate for one of these names.
    pub fn affects(&self, names: &Names) -> bool {
        self.endpoints.iter().any(|it| it.result == EndpointResult::NotServed && names.cover_name(&it.host))
    }
}

impl Presented {
    /// Keeps only the first names, for messages, and those that cover `host`. A tenant's server can present thousands.
    pub fn cut_down_for(mut self, host: &str) -> Self {
        let (all, wildcard) = (std::mem::take(&mut self.certificate.names), wildcard_over(host));
        let covering = all.iter().filter(|name| *name == host || Some(*name) == wildcard.as_ref());
        self.certificate.names = Names::new(all.iter().take(4).chain(covering).cloned());
        self.names_left_out += all.len() - self.certificate.names.len();
        self
    }

    /// Whether this is the wildcard that OpenShift's ingress operator generates for a router with no other default.
    pub fn is_generated_default(&self) -> bool {
        self.issued_by.contains("CN=ingress-operator@")
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Router(name) => write!(out, "router {name}"),
            Self::IngressController => out.write_str("ingress controller"),
            Self::Public => out.write_str("public address"),
            Self::ApiServer => out.write_str("API server"),
        }
    }
}

impl fmt::Display for Presented {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Certificate { serial, names, not_after, .. } = &self.certificate;
        let names = if names.is_empty() { "no DNS name".to_owned() } else { names.summary(self.names_left_out) };
        write!(out, "serial {serial} for {names}, issued by {}, valid until {not_after}", self.issued_by)
    }
}

/// What a router presents to a client that names no host.
#[derive(Clone, Debug, PartialEq)]
pub enum DefaultCertificate {
    Trusted(Arc<Certificate>),
    Untrusted,
    Unreachable,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leaf_that_is_cut_down_reads_the_same_and_still_covers_its_host() {
        for (count, last, host, kept) in [
            (3, "www.shop.test", "www.shop.test", 4),
            (1000, "www.shop.test", "www.shop.test", 5),
            (1000, "*.shop.test", "www.shop.test", 4),
            (1000, "www.shop.test", "other.shop.test", 4),
        ] {
            let names = Names::new((0..count).map(|number| format!("n{number}.test")).chain([last.to_owned()]));
            let certificate = Certificate { names, ..Certificate::default() };
            let whole = Presented { certificate, issued_by: "CN=CA".into(), names_left_out: 0 };
            let outline = |leaf: &Presented| (leaf.to_string(), leaf.certificate.names.cover_name(host));

            let cut = whole.clone().cut_down_for(host);

            assert_eq!((outline(&cut), cut.certificate.names.len()), (outline(&whole), kept));
        }
    }
}
