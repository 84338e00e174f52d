//! Every connection but the API server's: names, the address guard, the proxy and trusted roots.

mod client;
mod guard;
mod names;
mod roots;
mod trust;

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use anyhow::Context;
use arcstr::ArcStr;
use hickory_proto::op::ResponseCode;
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError as ResolveError};
use hickory_resolver::{Resolver, TokioResolver};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

pub use self::client::Http;
pub use self::guard::{AddressGuard, DEFAULT_DENIED};
use self::roots::Roots;
pub use self::trust::ChainVerifier;
use crate::model::seconds;
use crate::model::text::with_causes;

/// The most that is read of any reply from a CA or a DNS provider.
pub const MAX_REPLY: usize = 1 << 20;
pub const USER_AGENT: &str = concat!("route-acme/", env!("CARGO_PKG_VERSION"));

pub fn tls_builder() -> rustls::ConfigBuilder<rustls::ClientConfig, rustls::WantsVerifier> {
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    builder.with_safe_default_protocol_versions().expect("the default provider supports the default versions")
}

/// Who chose an address. The guard applies to what tenants chose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChosenBy {
    Operator,
    Tenant,
}

impl ChosenBy {
    pub fn issuer(shared: bool) -> Self {
        if shared { Self::Operator } else { Self::Tenant }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum NetError {
    NoSuchName,
    ServFail,
    Denied,
    Untrusted(rustls::CertificateError),
    TooLarge,
    Other(String),
}

impl fmt::Display for NetError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchName => out.write_str("no such name in DNS"),
            Self::ServFail => out.write_str("DNS answers SERVFAIL for it"),
            Self::Denied => out.write_str("its address is within --deny-cidr"),
            Self::TooLarge => write!(out, "the reply is larger than {} KiB", MAX_REPLY / 1024),
            Self::Untrusted(why) => write!(out, "its TLS certificate is not trusted: {why}"),
            Self::Other(why) => out.write_str(why),
        }
    }
}

impl Error for NetError {}

impl From<reqwest::Error> for NetError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Other("no answer in time".to_owned());
        }
        let error = error.without_url();
        let mut cause: Option<&(dyn Error + 'static)> = Some(&error);
        let mut deepest = String::new();
        while let Some(current) = cause {
            if let Some(ours) = current.downcast_ref::<Self>() {
                return ours.clone();
            }
            if let Some(rustls::Error::InvalidCertificate(why)) = current.downcast_ref() {
                return Self::Untrusted(why.clone());
            }
            deepest = current.to_string();
            // io::Error::source skips the error that it wraps.
            cause = match current.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
                Some(wrapped) => Some(wrapped),
                None => current.source(),
            };
        }
        Self::Other(deepest)
    }
}

#[derive(Clone)]
pub struct Net {
    resolver: TokioResolver,
    nameservers: Arc<[SocketAddr]>,
    service_domain: Option<ArcStr>,
    guard: Arc<AddressGuard>,
    proxies: Arc<Matcher>,
    roots: Arc<Roots>,
}

impl Net {
    /// If `nameservers` is empty, the system's are used.
    pub fn new(nameservers: &[SocketAddr], guard: AddressGuard, trust_bundle: Option<PathBuf>) -> anyhow::Result<Self> {
        let (config, hosts_file) = if nameservers.is_empty() {
            let system = hickory_resolver::system_conf::read_system_conf();
            (system.context("cannot read /etc/resolv.conf; give --nameserver")?.0, ResolveHosts::Auto)
        } else {
            let servers = nameservers.iter().map(|address| {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server.connections.iter_mut().for_each(|connection| connection.port = address.port());
                server
            });
            (ResolverConfig::from_parts(None, Vec::new(), servers.collect()), ResolveHosts::Never)
        };
        let addresses = config.name_servers().iter().map(|server| {
            SocketAddr::new(server.ip, server.connections.first().map_or(53, |connection| connection.port))
        });
        let nameservers = addresses.collect();
        let mut search = config.search().iter().map(|domain| format!("{}.", domain.to_ascii().trim_end_matches('.')));
        let service_domain = search.find(|domain| domain.starts_with("svc.")).map(Into::into);
        let mut builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
        let options = builder.options_mut();
        options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        options.use_hosts_file = hosts_file;
        options.timeout = seconds(2);
        // Use the search domains as a pod does, so that `name.namespace.svc` resolves.
        // A final dot turns the search off.
        options.ndots = 3;
        // Cache nothing, so that a corrected DNS record is seen at once.
        options.cache_size = 0;
        Ok(Self {
            resolver: builder.build()?,
            nameservers,
            service_domain,
            guard: Arc::new(guard),
            proxies: Arc::new(names::proxies_from_environment()),
            roots: Roots::new(trust_bundle).into(),
        })
    }

    pub fn chain_verifier(&self) -> ChainVerifier {
        ChainVerifier(self.roots.clone())
    }

    /// The recursive name servers in use.
    pub fn nameservers(&self) -> &[SocketAddr] {
        &self.nameservers
    }

    pub fn allows(&self, address: IpAddr, chosen_by: ChosenBy) -> bool {
        chosen_by == ChosenBy::Operator || self.guard.allows(address)
    }

    async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, NetError> {
        if let Ok(literal) = host.trim_matches(['[', ']']).parse() {
            return Ok(vec![literal]);
        }
        for name in names::candidates(host, self.service_domain.as_deref()) {
            match self.resolver.lookup_ip(name).await {
                Ok(answer) if answer.iter().next().is_some() => return Ok(answer.iter().collect()),
                Err(ResolveError::Dns(DnsError::ResponseCode(ResponseCode::ServFail))) => {
                    return Err(NetError::ServFail);
                }
                Err(error) if !error.is_no_records_found() => {
                    return Err(NetError::Other(format!("DNS failed: {}", with_causes(&error))));
                }
                _ => {}
            }
        }
        Err(NetError::NoSuchName)
    }

    /// Whether the resolver can reach the host's top-level domain.
    /// If not, it probably has no internet access, and its SERVFAIL says nothing about the host.
    pub async fn resolves_beyond(&self, host: &str) -> bool {
        let top = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
        self.resolver.soa_lookup(format!("{top}.")).await.map_or_else(|error| error.is_no_records_found(), |_| true)
    }

    /// The addresses of a name or an IP literal that may be dialled. Never empty.
    pub async fn addresses(&self, host: &str, chosen_by: ChosenBy) -> Result<Vec<IpAddr>, NetError> {
        let mut found = self.resolve(host).await?;
        found.retain(|address| self.allows(*address, chosen_by));
        found.sort();
        if found.is_empty() { Err(NetError::Denied) } else { Ok(found) }
    }

    /// Whether any address of a tenant's host is denied, for when a proxy or the HTTP client picks the address.
    /// A name that we cannot resolve is left to the proxy.
    pub async fn has_denied_address(&self, host: &str) -> bool {
        self.resolve(host).await.is_ok_and(|found| found.iter().any(|address| !self.guard.allows(*address)))
    }

    /// The proxy that the environment names for this URL.
    pub fn proxy_for(&self, url: &str) -> Option<Intercept> {
        self.proxies.intercept(&url.parse().ok()?)
    }

    /// A client that trusts `ca_bundle` beside the system's roots.
    pub fn http(&self, chosen_by: ChosenBy, ca_bundle: Option<&str>) -> Http {
        Http::new(self.clone(), chosen_by, self.roots.with(ca_bundle))
    }
}

/// The kind of a connect error. Every error that means "this machine has no IPv6" becomes `NetworkUnreachable`.
pub fn connect_failure(error: &std::io::Error) -> std::io::ErrorKind {
    const EAFNOSUPPORT: i32 = 97;
    if error.kind() == std::io::ErrorKind::AddrNotAvailable || error.raw_os_error() == Some(EAFNOSUPPORT) {
        return std::io::ErrorKind::NetworkUnreachable;
    }
    error.kind()
}
