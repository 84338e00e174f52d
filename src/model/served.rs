//! The served check: which certificate clients really get.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Certificate, Names, Problem};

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
    /// With no port, `--served-check-port` is meant.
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
    /// To each address. Behind one there may be several replicas.
    pub connections: usize,
    /// Tells the engine which state of the target the result is about.
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Router(String),
    /// From `--router-address`, for a target that names no router.
    IngressController,
    Public,
    /// No CDN stands in front of it.
    ApiServer,
}

/// What one endpoint presented for one host.
#[derive(Clone, Debug, PartialEq)]
pub struct Handshakes {
    pub host: String,
    pub endpoint: Endpoint,
    /// Each different leaf. Empty if the endpoint could not be reached.
    pub presented: Vec<Presented>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Presented {
    pub certificate: Certificate,
    /// Its X.509 issuer.
    pub issued_by: String,
}

/// The result of a served check that has failed. The status holds it, so that it survives a restart.
#[derive(Clone, Debug, PartialEq)]
pub struct NotServed {
    pub problem: Problem,
    pub endpoints: Vec<EndpointStatus>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct EndpointStatus {
    pub host: String,
    /// An [`Endpoint`], in words.
    pub endpoint: String,
    pub result: EndpointResult,
    /// The other certificate, in words.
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
    /// OpenShift's ingress operator signs the wildcard that a router presents when it has nothing better.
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
        let names = if names.is_empty() { "no DNS name".to_owned() } else { names.to_string() };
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
