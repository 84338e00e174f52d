//! What a CA would find at a host: its DNS, port 80, IPv6 and CAA. Also which solver would be used.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::IpAddr;

use super::issuers::Taken;
use super::report::Report;
use crate::api::{Resource, admission};
use crate::engine::policy::caa;
use crate::engine::policy::solver::{self, ChosenSolver, Reach, Solvers};
use crate::io::cluster::Cluster;
use crate::io::net::{self, ChosenBy, Net, NetError};
use crate::model::{
    CaaQuery, CertificateKey, Diagnostic, Duration, Issuer, Labels, Names, Observation, ProbeResult, is_wildcard,
    seconds, wording,
};

const CONNECT_DEADLINE: Duration = seconds(3);

pub struct Lookup<'a> {
    pub net: &'a Net,
    pub port: u16,
    /// Where the routers of the namespace's Routes are, as far as that is known.
    pub router_addresses: Vec<IpAddr>,
    pub dns: &'a crate::io::dns::Dns,
    pub namespace: &'a str,
    pub labels: Option<&'a Labels>,
    pub issuer: Option<&'a Taken>,
}

/// Where the routers that admit the namespace's Routes are. Empty if no Route says so.
pub async fn router_addresses(cluster: &Cluster, net: &Net, namespace: &str) -> Vec<IpAddr> {
    let routes = cluster.at(Resource::ROUTE, namespace);
    let names = routes.list_with(&Default::default(), |route| admission::router_host(&route).map(str::to_owned)).await;
    let mut addresses = Vec::new();
    for name in BTreeSet::from_iter(names.unwrap_or_default()).into_iter().take(admission::MAX_ROUTERS) {
        addresses.extend(net.addresses(&format!("{name}."), ChosenBy::Tenant).await.unwrap_or_default());
    }
    addresses
}

impl Lookup<'_> {
    pub async fn check(&self, report: &mut Report, host: &str) -> anyhow::Result<()> {
        let solver = self.solver(report, host)?;
        let needs_http = !is_wildcard(host) && solver.as_ref().is_none_or(|solver| *solver == ChosenSolver::Http01);
        if !is_wildcard(host) {
            self.addresses(report, host, needs_http).await?;
        }
        if let Some(ChosenSolver::Dns01(access)) = &solver {
            super::credentials::provider_for(report, self.dns, access, host).await?;
        }
        self.caa(report, host, solver).await
    }

    /// The issuer's solver for the host, or why it has none.
    pub fn solvers(&self, issuer: &Issuer, host: &str) -> (Solvers, Vec<(String, Diagnostic)>) {
        let key = CertificateKey::new(self.namespace.into(), Names::new([host.to_owned()]));
        solver::choose_all(issuer, &key, self.labels, |_| Reach::Routed)
    }

    fn solver(&self, report: &mut Report, host: &str) -> anyhow::Result<Option<ChosenSolver>> {
        let Some(Taken { issuer, .. }) = self.issuer.filter(|taken| taken.issuer.spec.is_ok()) else {
            return report.not_checked("Solver", format!("no usable issuer is known for {host}.")).map(|()| None);
        };
        let (mut solvers, problems) = self.solvers(issuer, host);
        problems.iter().try_for_each(|(_, problem)| report.problem("Solver", problem))?;
        let solver = solvers.remove(host);
        if let Some(solver) = &solver {
            let method = match solver {
                ChosenSolver::Http01 => "http01",
                ChosenSolver::Dns01(_) => "dns01",
                ChosenSolver::Preauthorized => "preauthorized",
            };
            report.ok(
                "Solver",
                format!("{host} in namespace {} takes {method} from issuer {}.", self.namespace, issuer.key),
            )?;
        }
        Ok(solver)
    }

    async fn addresses(&self, report: &mut Report, host: &str, needs_http: bool) -> anyhow::Result<()> {
        let diagnosis = |addresses, public| {
            let router_addresses = self.router_addresses.clone();
            wording::self_check(host, &ProbeResult { router_addresses, ..ProbeResult::at(addresses, public) })
        };
        let addresses = match self.net.addresses(&format!("{host}."), ChosenBy::Tenant).await {
            Ok(addresses) => addresses,
            Err(NetError::NoSuchName) if !needs_http => {
                return report.warning(
                    "DNS",
                    format!("{host} has no address yet. Its solver needs none."),
                    "Point it at the router before clients use it",
                );
            }
            Err(NetError::NoSuchName) => return report.problem("DNS", &diagnosis(Vec::new(), Observation::NoSuchName)),
            Err(NetError::ServFail) => return report.problem("DNS", &diagnosis(Vec::new(), Observation::ServFail)),
            Err(NetError::Denied) => {
                return report.fault(
                    "DNS",
                    format!("The address of {host} is within --deny-cidr."),
                    "Point it at the router, or change that flag",
                );
            }
            Err(error) => {
                return report.fault(
                    "DNS",
                    format!("{host} cannot be looked up: {error}."),
                    "Check the name server, or give another with --nameserver",
                );
            }
        };
        let listed: Vec<_> = addresses.iter().take(4).map(ToString::to_string).collect();
        report.ok("DNS", format!("{host} is at {}.", listed.join(", ")))?;
        if !needs_http {
            return Ok(());
        } else if self.net.proxy_for(&format!("http://{host}/")).is_some() {
            return report.not_checked("Port 80", "only a proxy can reach it from here; --issue tries the whole way.");
        }
        let (ipv4, ipv6): (Vec<_>, Vec<_>) = addresses.iter().copied().partition(IpAddr::is_ipv4);
        let (by_ipv4, by_ipv6) = tokio::join!(self.first_failure(&ipv4), self.first_failure(&ipv6));
        let firewall = "Open it to the internet. From inside a network with no hairpin NAT this can fail while the CA succeeds; --issue tells";
        match by_ipv4 {
            _ if ipv4.is_empty() => {}
            None => report.ok("Port 80", format!("{host} accepts connections on port {}.", self.port))?,
            Some((address, ErrorKind::ConnectionRefused)) => {
                report.problem("Port 80", &diagnosis(vec![address], Observation::PortClosed))?
            }
            Some((address, _)) => report.fault(
                "Port 80",
                format!("{host} ({address}) does not answer on port {}.", self.port),
                firewall,
            )?,
        }
        match by_ipv6 {
            _ if ipv6.is_empty() => report.ok("IPv6", format!("{host} has no AAAA record, so the CA uses IPv4.")),
            None => report.ok("IPv6", format!("{host} accepts connections by IPv6.")),
            Some((_, ErrorKind::NetworkUnreachable)) => {
                report.not_checked("IPv6", format!("{host} has an AAAA record, and there is no IPv6 here."))
            }
            Some((address, _)) => {
                let fix = "CAs try IPv6 first: make that address reach the router, or remove the AAAA record";
                report.fault(
                    "IPv6",
                    format!("The AAAA record of {host} ({address}) does not answer on port {}.", self.port),
                    fix,
                )
            }
        }
    }

    async fn first_failure(&self, addresses: &[IpAddr]) -> Option<(IpAddr, ErrorKind)> {
        let tries = addresses.iter().take(8).map(|address| async move {
            match tokio::time::timeout(CONNECT_DEADLINE, tokio::net::TcpStream::connect((*address, self.port))).await {
                Ok(connected) => connected.err().map(|error| (*address, net::connect_failure(&error))),
                Err(_) => Some((*address, ErrorKind::TimedOut)),
            }
        });
        futures::future::join_all(tries).await.into_iter().flatten().next()
    }

    async fn caa(&self, report: &mut Report, host: &str, solver: Option<ChosenSolver>) -> anyhow::Result<()> {
        let Some(set) = crate::io::dns::caa::relevant_set(self.net.nameservers(), host).await else {
            let text =
                format!("DNS gave no answer about the CAA records of {host}. A CA that gets none refuses to issue.");
            return report.fault("CAA", text, "Check the zone's name servers and its DNSSEC");
        };
        if set.records.is_empty() {
            return report.ok("CAA", format!("No CAA record was found for {host}, so any CA may issue."));
        }
        let Some(Taken { caa_identities, account_url, .. }) =
            self.issuer.filter(|taken| !taken.caa_identities.is_empty())
        else {
            return report.not_checked(
                "CAA",
                format!("{} has CAA records, and the CA's own name for them is not known.", set.at),
            );
        };
        let method = solver.and_then(|solver| match solver {
            ChosenSolver::Http01 => Some("http-01"),
            ChosenSolver::Dns01(_) => Some("dns-01"),
            ChosenSolver::Preauthorized => None,
        });
        let query = CaaQuery {
            name: host.to_owned(),
            identities: caa_identities.clone(),
            account_url: account_url.clone().unwrap_or_default(),
            method,
        };
        match caa::forbids(&set, &query) {
            Some(_) if account_url.is_none() && caa::accounts_named(&set, &query).next().is_some() => report
                .not_checked("CAA", format!("{} allows only certain accounts, and the issuer's is not known.", set.at)),
            Some(problem) => report.problem("CAA", &problem),
            None => report.ok("CAA", format!("The CAA records of {} allow this CA.", set.at)),
        }
    }
}
