//! Reading DNS: the place for a TXT value, and the servers that do not show it yet.

use std::net::{IpAddr, SocketAddr};

use futures::future::{join_all, select_ok};
use hickory_proto::op::Message;
use hickory_proto::rr::{Name, RData, Record, RecordType};

use super::provider::{ProviderContext, out_of_reach, refused, unavailable};
use super::rfc2136::Primary;
use super::wire::{self, DNS_PORT, absolute, ancestors, is_answer, shown};
use crate::io::net::{ChosenBy, Net, NetError};
use crate::model::text::quoted;
use crate::model::{Failure, TxtPlace, in_zone};

const MAX_DELEGATIONS: usize = 8;
/// Limits on name servers and on the addresses of each, since a tenant's zone could list any number.
const MAX_SERVERS: usize = 16;
const MAX_ADDRESSES: usize = 4;
/// Every private zone in Route 53 lists this server, which answers for none of them.
const PRIVATE_ZONE_SERVER: &str = "ns-0.awsdns-00.com";

pub struct Lookup<'a> {
    net: &'a Net,
    chosen_by: ChosenBy,
    /// The solver's own resolvers, if it names any.
    resolvers: Vec<SocketAddr>,
    /// The server that takes RFC 2136 updates. It knows its zones better than any resolver.
    primary: Option<Primary<'a>>,
}

impl<'a> Lookup<'a> {
    pub async fn new(context: &ProviderContext<'a>) -> Result<Self, Failure> {
        let (net, access, chosen_by) = (context.net, context.access, context.chosen_by());
        let resolver = |typed: &String| match parse_resolver(typed) {
            Some(address) if net.allows(address.ip(), chosen_by) => Ok(address),
            Some(address) => Err(out_of_reach(&format!("the resolver {}", address.ip()), &NetError::Denied)),
            None => Err(refused(format!("The resolver {} is not an address", quoted(typed)), "Write it as IP:PORT")),
        };
        let resolvers = access.provider.resolvers.iter().take(MAX_SERVERS).map(resolver).collect::<Result<_, _>>()?;
        let primary = match &access.provider.rfc2136 {
            Some(settings) => Some(Primary::open(context, settings).await?),
            None => None,
        };
        Ok(Self { net, chosen_by, resolvers, primary })
    }

    /// Finds where the host's TXT value belongs: at `_acme-challenge` (RFC 8555 section 8.4), or where its CNAMEs lead.
    pub async fn locate(&self, host: &str) -> Result<TxtPlace, Failure> {
        let start = format!("_acme-challenge.{}", host.trim_start_matches("*."));
        let mut name = absolute(&start)?;
        for _ in 0..=MAX_DELEGATIONS {
            match self.delegation(&name).await? {
                Some(target) => name = target,
                None => {
                    return Ok(TxtPlace {
                        name: plain(&name)?,
                        zone: plain(&self.zone_of(&name).await?)?,
                        servers: Vec::new(),
                        hides_host: false,
                    });
                }
            }
        }
        Err(refused(
            format!("The CNAMEs from {start} loop, or are more than {MAX_DELEGATIONS}"),
            "Point it straight at a name in the zone that the issuer can write",
        ))
    }

    /// The target of the CNAME at `name`.
    /// A CNAME that comes from a wildcard such as `*.apps` does not count, since a TXT record at the name overrides it.
    async fn delegation(&self, name: &Name) -> Result<Option<Name>, Failure> {
        let Some(target) = alias(&self.ask(name, RecordType::CNAME).await?, name) else {
            return Ok(None);
        };
        let zone = self.zone_of(name).await?;
        for parent in ancestors(name).skip(1).take_while(|parent| zone.zone_of(parent)) {
            let Ok(wildcard) = parent.prepend_label("*") else {
                continue;
            };
            if alias(&self.ask(&wildcard, RecordType::CNAME).await?, &wildcard).as_ref() == Some(&target) {
                return Ok(None);
            }
        }
        Ok(Some(target))
    }

    async fn zone_of(&self, name: &Name) -> Result<Name, Failure> {
        for candidate in ancestors(name) {
            // Check the SOA's owner name, since a query for a CNAME returns the SOA of its target.
            if data_at(&self.ask(&candidate, RecordType::SOA).await?, &candidate)
                .any(|data| matches!(data, RData::SOA(_)))
            {
                return Ok(candidate);
            }
        }
        Err(refused(
            format!("No zone holds {}: none of its parents has an SOA record", shown(name)),
            "Create and delegate the zone, or set dns01.resolvers to servers that know it",
        ))
    }

    /// The zone below the provider's that holds the name, if the provider's zone delegates it.
    /// `located` is the place as DNS showed it to the cluster, which may have been in a private zone.
    pub async fn delegated_zone(&self, located: &TxtPlace, place: &TxtPlace, port: Option<u16>) -> Option<String> {
        let is_between =
            |zone: &String| *zone != place.zone && in_zone(zone, &place.zone) && in_zone(&place.name, zone);
        if !self.resolvers.is_empty() {
            // The solver's resolvers show the public zones.
            return Some(located.zone.clone()).filter(is_between);
        }
        let servers = self.listed_servers(place, port.unwrap_or(DNS_PORT)).await;
        let referral = referral(&servers, &absolute(&place.name).ok()?).await?;
        referral.authorities.iter().filter_map(|record| plain(&record.name).ok()).find(is_between)
    }

    /// The name servers that the provider lists. None of them is returned if none has an address.
    async fn listed_servers(&self, place: &TxtPlace, port: u16) -> Vec<Server> {
        let hosts: Vec<Name> = place.servers.iter().filter_map(|host| absolute(host).ok()).collect();
        let servers = self.servers(hosts.iter().collect(), &[], port).await;
        if servers.iter().any(|(_, addresses)| addresses.is_ok()) { servers } else { Vec::new() }
    }

    /// Whether a record at the place would take `host` out of DNS, since only a wildcard in that zone answers for it.
    pub async fn would_hide(&self, host: &str, place: &TxtPlace, port: Option<u16>) -> Result<bool, Failure> {
        let base = host.trim_start_matches("*.");
        if place.name != format!("_acme-challenge.{base}") || place.zone == base {
            return Ok(false);
        }
        // Ask for `x.*.HOST`, which resolves only if HOST itself comes from a wildcard. If HOST existed, no wildcard
        // above it would answer below it, and one at `*.HOST` does not answer below itself.
        let (host, below) = (absolute(base)?, absolute(&format!("x.*.{base}")));
        let Ok(below) = below else { return Ok(false) };
        let (servers, recurse) = self.servers_to_ask(place, port).await.unwrap_or_default();
        let addresses = servers.into_iter().filter_map(|(_, addresses)| addresses.ok()?.first().copied());
        let addresses: Vec<_> = addresses.take(MAX_ADDRESSES).collect();
        for kind in [RecordType::A, RecordType::AAAA] {
            let resolves = async |name: &Name| {
                let asked = addresses.iter().map(|address| Box::pin(self.answer(*address, name, kind, recurse)));
                let direct = if addresses.is_empty() { None } else { select_ok(asked).await.ok() };
                let reply = match direct {
                    Some((reply, _)) => reply,
                    None => self.ask(name, kind).await?,
                };
                Ok::<_, Failure>(data_at(&reply, name).next().is_some())
            };
            if resolves(&below).await? {
                return resolves(&host).await;
            }
        }
        Ok(false)
    }

    async fn answer(&self, server: SocketAddr, name: &Name, kind: RecordType, recurse: bool) -> Result<Message, ()> {
        self.query(server, name, kind, recurse).await.ok().filter(is_answer).ok_or(())
    }

    /// The servers that show what the CA will see at the place, and whether they are resolvers.
    async fn servers_to_ask(&self, place: &TxtPlace, port: Option<u16>) -> Result<(Vec<Server>, bool), Failure> {
        let (port, recurse) = (port.unwrap_or(DNS_PORT), !self.resolvers.is_empty());
        let servers = if recurse {
            self.resolvers.iter().map(|address| (address.ip().to_string(), Ok(vec![*address]))).collect()
        } else {
            match self.listed_servers(place, port).await {
                listed if !listed.is_empty() => listed,
                _ => self.authoritative_servers(&absolute(&place.name)?, absolute(&place.zone)?, port).await?,
            }
        };
        Ok((servers, recurse))
    }

    /// The servers that do not show `value`, each with a note if it gave no usable answer.
    pub async fn missing_on(&self, place: &TxtPlace, value: &str, port: Option<u16>) -> Result<Vec<String>, Failure> {
        let (servers, recurse) = self.servers_to_ask(place, port).await?;
        let name = &absolute(&place.name)?;
        let checks = servers.into_iter().map(|(server, addresses)| async move {
            match self.shows(addresses, name, value, recurse).await {
                Ok(true) => None,
                Ok(false) => Some(server),
                Err(error) => Some(format!("{server} ({error})")),
            }
        });
        let mut missing: Vec<String> = join_all(checks).await.into_iter().flatten().collect();
        missing.sort();
        Ok(missing)
    }

    /// The name servers that the CA will ask. If the cluster sees a private zone, they are found through its parent.
    async fn authoritative_servers(&self, name: &Name, mut zone: Name, port: u16) -> Result<Vec<Server>, Failure> {
        let mut reply = self.ask(&zone, RecordType::NS).await?;
        let mut private_zones = 0;
        while name_servers(&reply.answers).any(|host| shown(host) == PRIVATE_ZONE_SERVER) {
            private_zones += 1;
            zone = self.zone_of(&zone.base_name()).await?;
            reply = self.ask(&zone, RecordType::NS).await?;
        }
        let mut servers = self.servers(name_servers(&reply.answers).collect(), &reply.additionals, port).await;
        for _ in 0..private_zones {
            match referral(&servers, name).await {
                Some(referral) => {
                    servers =
                        self.servers(name_servers(&referral.authorities).collect(), &referral.additionals, port).await
                }
                None => break,
            }
        }
        if servers.is_empty() {
            let cause = format!("The zone {} lists no name servers", shown(&zone));
            return Err(refused(cause, "Give it NS records, or set dns01.resolvers"));
        }
        Ok(servers)
    }

    async fn servers(&self, hosts: Vec<&Name>, glue: &[Record], port: u16) -> Vec<Server> {
        let socket = |ip: IpAddr| {
            self.primary
                .iter()
                .flat_map(|primary| &primary.addresses)
                .copied()
                .find(|primary| primary.ip() == ip)
                .unwrap_or(SocketAddr::new(ip, port))
        };
        let mut lookups = Vec::new();
        for host in hosts.into_iter().take(MAX_SERVERS) {
            lookups.push(async move {
                let found = self.server_addresses(host, glue).await;
                (shown(host), found.map(|found| found.into_iter().take(MAX_ADDRESSES).map(socket).collect()))
            });
        }
        join_all(lookups).await
    }

    /// A name server's addresses. The glue records are used if the cluster's resolver cannot resolve its name.
    async fn server_addresses(&self, host: &Name, glue: &[Record]) -> Result<Vec<IpAddr>, NetError> {
        self.net.addresses(&host.to_ascii(), self.chosen_by).await.or_else(|error| {
            let glue = glue.iter().filter(|record| record.name == *host);
            let glue = glue.filter_map(|record| record.data.ip_addr());
            let allowed: Vec<IpAddr> = glue.filter(|ip| self.net.allows(*ip, self.chosen_by)).collect();
            if allowed.is_empty() { Err(error) } else { Ok(allowed) }
        })
    }

    /// Whether every address of a server that answers shows the value.
    /// Silent ones are ignored as long as one answers, since many clusters have no route for IPv6.
    async fn shows(&self, addresses: Addresses, name: &Name, value: &str, recurse: bool) -> Result<bool, NetError> {
        // Reduce each reply to a result at once, so that none stays in memory while another address is awaited.
        let ask = |address| async move {
            let reply = self.query(address, name, RecordType::TXT, recurse).await?;
            Ok(if is_answer(&reply) { Ok(has_text(&reply, name, value)) } else { Err(reply.response_code) })
        };
        let mut has_value = Err(NetError::NoSuchName);
        for answer in join_all(addresses?.into_iter().map(ask)).await {
            match answer {
                Ok(Err(code)) => return Err(NetError::Other(code.to_string())),
                Ok(Ok(true)) => has_value = Ok(true),
                Ok(Ok(false)) => return Ok(false),
                Err(error) => has_value = has_value.or(Err(error)),
            }
        }
        has_value
    }

    async fn query(
        &self,
        server: SocketAddr,
        name: &Name,
        kind: RecordType,
        recurse: bool,
    ) -> Result<Message, NetError> {
        match self.primary.as_ref().filter(|primary| primary.addresses.contains(&server)) {
            Some(primary) => primary.query(server, name, kind, recurse).await,
            None => wire::query(server, name, kind, recurse).await,
        }
    }

    async fn ask(&self, name: &Name, kind: RecordType) -> Result<Message, Failure> {
        for server in self.primary.iter().flat_map(|primary| &primary.addresses) {
            if let Ok(reply) = self.query(*server, name, kind, false).await {
                if reply.authoritative && is_answer(&reply) {
                    return Ok(reply);
                }
                break;
            }
        }
        let resolvers = if self.resolvers.is_empty() { self.net.nameservers() } else { &self.resolvers };
        let mut trouble = "there is no resolver to ask".to_owned();
        for server in resolvers {
            trouble = match wire::query(*server, name, kind, true).await {
                Ok(reply) if is_answer(&reply) => return Ok(reply),
                Ok(reply) => format!("{} answered \"{}\"", server.ip(), reply.response_code),
                Err(error) => format!("{}: {error}", server.ip()),
            };
        }
        Err(unavailable(
            format!("Cannot find the zone of {}: {trouble}", shown(name)),
            "Check that the zone exists and is delegated, or set dns01.resolvers to servers that know it",
        ))
    }
}

type Addresses = Result<Vec<SocketAddr>, NetError>;
type Server = (String, Addresses);

/// The reply of a server that passes the question on to a zone below its own.
async fn referral(servers: &[Server], name: &Name) -> Option<Message> {
    let mut asked = Vec::new();
    for address in servers.iter().filter_map(|(_, addresses)| addresses.as_ref().ok()?.first()).take(3) {
        asked.push(wire::query(*address, name, RecordType::TXT, false));
    }
    let mut replies = join_all(asked).await.into_iter().flatten();
    replies.find(|reply| !reply.authoritative && name_servers(&reply.authorities).next().is_some())
}

fn name_servers(records: &[Record]) -> impl Iterator<Item = &Name> {
    records.iter().filter_map(|record| if let RData::NS(host) = &record.data { Some(&host.0) } else { None })
}

fn data_at<'a>(reply: &'a Message, name: &'a Name) -> impl Iterator<Item = &'a RData> {
    reply.answers.iter().filter(move |record| record.name == *name).map(|record| &record.data)
}

fn alias(reply: &Message, name: &Name) -> Option<Name> {
    data_at(reply, name).find_map(|data| if let RData::CNAME(target) = data { Some(target.0.clone()) } else { None })
}

fn has_text(reply: &Message, name: &Name, value: &str) -> bool {
    data_at(reply, name).any(|data| matches!(data, RData::TXT(text) if text.txt_data.concat() == value.as_bytes()))
}

fn parse_resolver(typed: &str) -> Option<SocketAddr> {
    typed.parse().ok().or_else(|| Some(SocketAddr::new(typed.parse().ok()?, DNS_PORT)))
}

/// The name as text, if it has only plain characters.
/// A CNAME may point at any bytes, which each provider's API escapes differently.
fn plain(name: &Name) -> Result<String, Failure> {
    let text = shown(name);
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        Ok(text)
    } else {
        let cause = format!("A CNAME delegates the challenge to {}", quoted(&text));
        Err(refused(cause, "Point it at a name of letters, digits, hyphens and underscores"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ancestors_stop_short_of_the_root() {
        let all: Vec<String> = ancestors(&absolute("_a.B.example").unwrap()).map(|name| shown(&name)).collect();
        assert_eq!(all, ["_a.b.example", "b.example", "example"]);
        assert_eq!(ancestors(&Name::root()).count(), 0);
    }

    #[test]
    fn a_name_with_odd_bytes_never_reaches_a_provider() {
        for label in [&b"a<b"[..], b"a.b", b"a/b", b"*", b"\xff"] {
            assert!(plain(&Name::from_labels([label, b"example"]).unwrap()).is_err(), "{label:?}");
        }
        assert!(plain(&Name::root()).is_err());
    }

    #[test]
    fn a_resolver_is_an_address_with_or_without_a_port() {
        assert_eq!(parse_resolver("192.0.2.1"), "192.0.2.1:53".parse().ok());
        assert_eq!(parse_resolver("[2001:db8::1]:5353"), "[2001:db8::1]:5353".parse().ok());
        assert_eq!(parse_resolver("ns.example.com:53"), None);
    }
}
