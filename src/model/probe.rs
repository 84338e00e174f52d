//! The self check's probes and their results.

use std::net::IpAddr;

use arcstr::ArcStr;

use super::challenge_path;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    pub host: String,
    pub path: String,
    pub answer: String,
    /// The routers that admitted the exposer.
    pub routers: Vec<String>,
    /// A router's public name, to tell where the host should point.
    pub router_host: Option<ArcStr>,
}

impl Probe {
    /// A probe of DNS and the port alone. With no exposer, there is no answer to expect and no router to ask.
    pub fn reachability(host: &str, token: &str, router_host: Option<ArcStr>) -> Self {
        Self { host: host.to_owned(), path: challenge_path(token), router_host, ..Self::default() }
    }

    pub fn is_reachability(&self) -> bool {
        self.answer.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProbeResult {
    pub addresses: Vec<IpAddr>,
    pub public: Observation,
    /// None if the routers were not asked.
    pub router: Option<Observation>,
    /// Where the router's public name points. Empty if that is not known, or the host has passed.
    pub router_addresses: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    /// The exact answer, on many fresh connections in a row.
    Pass,
    /// No answer at all: a time-out, a reset or a proxy's error. The text says which.
    Unreachable(String),
    NoSuchName,
    /// The host's zone answers SERVFAIL.
    ServFail,
    PortClosed,
    SilentIpv6(IpAddr),
    RedirectDropsPath,
    /// A redirect that a CA would not follow. The text says why.
    BadRedirect(&'static str),
    Status(u16),
    WrongBody,
    /// The first request got the right answer, and a later one got no answer.
    Unsteady,
}

impl Observation {
    /// Whether the request failed before it reached any router, so that waiting for an exposer or a reload cannot help.
    pub fn is_before_any_router(&self) -> bool {
        matches!(self, Self::NoSuchName | Self::ServFail | Self::PortClosed)
    }
}

impl ProbeResult {
    /// The result of asking only the host's public addresses.
    pub fn at(addresses: Vec<IpAddr>, public: Observation) -> Self {
        Self { addresses, public, router: None, router_addresses: Vec::new() }
    }
    /// Whether the self check passed. The router's answer counts only if the public address could not be reached.
    pub fn passes(&self) -> bool {
        match self.public {
            Observation::Pass => true,
            Observation::Unreachable(_) => self.router == Some(Observation::Pass),
            _ => false,
        }
    }

    pub fn is_unreachable(&self) -> bool {
        matches!(self.public, Observation::Unreachable(_))
            && matches!(self.router, None | Some(Observation::Unreachable(_)))
    }
}
