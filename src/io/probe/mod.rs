//! The self check. It asks for a challenge at the public addresses and at the routers, since a pod often cannot reach
//! the address that the CA will use.

mod fetch;
mod routers;
mod served;
mod unverified;

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures::future::{Either, join_all, select};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use self::fetch::{Fetcher, PREAMBLES, Preamble, Via};
pub use self::routers::RouterAddress;
use self::routers::Routers;
use self::served::ServedProber;
use super::net::{ChosenBy, Net, NetError};
use crate::model::{Duration, Handshakes, Observation, Probe, ProbeResult, ServedProbe, millis};

/// How many right answers in a row a check needs. Router replicas reload at different times, so one says little.
const STREAK: usize = 30;
/// A streak is sent in this many rounds, so that a host with more addresses gets hardly more requests at once.
const STREAK_ROUNDS: usize = 6;
const MAX_ADDRESSES: usize = 8;
/// How long the preamble that worked last time is tried alone, before the others start.
const HEAD_START: Duration = millis(200);

pub struct Prober {
    fetcher: Fetcher,
    routers: Routers,
    served: ServedProber,
    /// Which of `PREAMBLES` last worked, at the public address and at the router.
    worked: [AtomicUsize; 2],
}

impl Prober {
    pub fn new(net: Net, port: u16, served_port: u16, routers: Vec<RouterAddress>) -> Self {
        Self {
            served: ServedProber::new(net.clone(), served_port),
            fetcher: Fetcher::new(net, port),
            routers: Routers(routers),
            worked: Default::default(),
        }
    }

    pub async fn served(&self, probe: &ServedProbe) -> Vec<Handshakes> {
        self.served.probe(probe, &self.routers).await
    }

    pub async fn default_chains(&self, router: &str) -> Vec<served::Chain> {
        self.served.default_chains(router, &self.routers).await
    }

    pub async fn probe(&self, probe: &Probe) -> ProbeResult {
        let has_passed = AtomicBool::new(false);
        let public = self.public(probe, &has_passed);
        tokio::pin!(public);
        // The router is asked only once the public address has failed, or is slow to give a first answer.
        let seen = match tokio::time::timeout(HEAD_START * 2, &mut public).await {
            Err(_) if has_passed.load(Ordering::Relaxed) => Ok((&mut public).await),
            seen => seen,
        };
        let ((addresses, public), router) = match seen {
            Ok((addresses, Observation::Pass)) => {
                return ProbeResult::at(addresses, Observation::Pass);
            }
            Ok(seen) => (seen, self.at_routers(probe).await),
            Err(_) => {
                let routers = self.at_routers(probe);
                tokio::pin!(routers);
                match select(public, routers).await {
                    Either::Left((seen @ (_, Observation::Pass), _)) => (seen, None),
                    Either::Left((seen, routers)) => (seen, routers.await),
                    Either::Right((router, public)) => (public.await, router),
                }
            }
        };
        let router_addresses = match probe.router_host.as_ref().filter(|_| public != Observation::Pass) {
            Some(name) => self.fetcher.net.addresses(&format!("{name}."), ChosenBy::Tenant).await.unwrap_or_default(),
            None => Vec::new(),
        };
        ProbeResult { addresses, public, router, router_addresses }
    }

    async fn public(&self, probe: &Probe, has_passed: &AtomicBool) -> (Vec<IpAddr>, Observation) {
        let found = self.fetcher.net.addresses(&format!("{}.", probe.host), ChosenBy::Tenant).await;
        // Behind a proxy, the cluster's own DNS may know no public name.
        if self.fetcher.is_proxied(&probe.host)
            && !self.fetcher.net.has_denied_address(&format!("{}.", probe.host)).await
        {
            let observation = self.streak(probe, Via::Proxy, Preamble::None, STREAK).await;
            let unknown = found == Err(NetError::NoSuchName) && matches!(observation, Observation::Unreachable(_));
            return (
                found.unwrap_or_default(),
                if unknown {
                    Observation::Unreachable("the proxy cannot reach it, and it is not in the cluster's DNS".into())
                } else {
                    observation
                },
            );
        }
        let mut addresses = match found {
            Ok(addresses) => addresses,
            Err(NetError::NoSuchName) => return (Vec::new(), Observation::NoSuchName),
            Err(NetError::ServFail) if self.fetcher.net.resolves_beyond(&probe.host).await => {
                return (Vec::new(), Observation::ServFail);
            }
            Err(error) => return (Vec::new(), Observation::Unreachable(error.to_string())),
        };
        // Sorted with IPv4 first; keep some of each family.
        if addresses.len() > MAX_ADDRESSES {
            addresses.drain(MAX_ADDRESSES / 2..addresses.len() - MAX_ADDRESSES / 2);
        }
        let each = STREAK.div_ceil(addresses.len());
        let at = |address: &IpAddr| {
            self.at(probe, Via::Public(SocketAddr::new(*address, self.fetcher.port)), each, || {
                has_passed.store(true, Ordering::Relaxed)
            })
        };
        let observations = join_all(addresses.iter().map(at)).await;
        let observation = combine(addresses.iter().copied().zip(observations).collect());
        (addresses, observation)
    }

    /// Probes each router, and returns the worst answer. None if no router's address is known.
    async fn at_routers(&self, probe: &Probe) -> Option<Observation> {
        let observations = join_all(self.router_hosts(probe).into_iter().map(|(host, port, chosen_by)| async move {
            match self.fetcher.net.addresses(&host, chosen_by).await {
                Ok(found) => self.at(probe, Via::Router(SocketAddr::new(found[0], port)), STREAK, || ()).await,
                Err(error) => Observation::Unreachable(error.to_string()),
            }
        }));
        // A wrong answer wins over a pass, and a pass wins over a router that we cannot reach.
        observations.await.into_iter().min_by_key(|observation| match observation {
            Observation::Unreachable(_) => 2,
            Observation::Pass => 1,
            _ => 0,
        })
    }

    fn router_hosts(&self, probe: &Probe) -> Vec<(String, u16, ChosenBy)> {
        let unnamed = (probe.routers.is_empty() && !probe.is_reachability()).then_some(None);
        let routers = probe.routers.iter().map(|router| Some(router.as_str())).chain(unnamed);
        let places = routers.flat_map(|router| self.routers.places(router));
        let mut hosts: Vec<_> =
            places.map(|place| (place.host, place.port.unwrap_or(self.fetcher.port), place.chosen_by)).collect();
        hosts.dedup();
        hosts
    }

    /// Probes one address, bare and with each PROXY header. The tries overlap, so one that hangs delays no other.
    async fn at(&self, probe: &Probe, via: Via, streak: usize, on_first_pass: impl FnOnce()) -> Observation {
        let worked = &self.worked[usize::from(matches!(via, Via::Router(_)))];
        let favourite = worked.load(Ordering::Relaxed);
        let attempt = |index: usize| async move { (index, self.fetcher.fetch(probe, via, PREAMBLES[index]).await) };
        let mut tries: FuturesUnordered<_> = [attempt(favourite)].into_iter().collect();
        let mut others = Some((0..PREAMBLES.len()).filter(|index| *index != favourite));
        let (mut bare, mut behind_header) = (None, None);
        loop {
            let next = tokio::select! {
                next = tries.next() => next,
                () = sleep(HEAD_START), if others.is_some() => None,
            };
            match next {
                Some((index, Observation::Pass)) => {
                    worked.store(index, Ordering::Relaxed);
                    on_first_pass();
                    return self.streak(probe, via, PREAMBLES[index], streak - 1).await;
                }
                // A server that wants another preamble hangs up, or answers 400.
                Some((index, observation))
                    if matches!(observation, Observation::Unreachable(_) | Observation::Status(400)) =>
                {
                    bare = bare.or((index == 0).then_some(observation))
                }
                Some((0, observation)) => return observation,
                // A server that expects no header may answer one with anything, so the bare request decides.
                Some((_, observation)) => behind_header = Some(observation),
                None if others.is_none() => {
                    return bare.unwrap_or_else(|| Observation::Unreachable("no answer".to_owned()));
                }
                None => {}
            }
            if let Some(observation) = behind_header.take_if(|_| bare.is_some()) {
                return observation;
            }
            tries.extend(others.take().into_iter().flatten().map(attempt));
        }
    }

    async fn streak(&self, probe: &Probe, via: Via, preamble: Preamble, length: usize) -> Observation {
        let mut observations = stream::iter(0..length)
            .map(|_| self.fetcher.fetch(probe, via, preamble))
            .buffer_unordered(length.div_ceil(STREAK_ROUNDS).max(1));
        while let Some(observation) = observations.next().await {
            match observation {
                Observation::Pass => {}
                // The address has answered before, so do not report it as unreachable: a router's answer would overrule
                // that.
                Observation::Unreachable(_) if via != Via::Proxy => return Observation::Unsteady,
                other => return other,
            }
        }
        Observation::Pass
    }
}

/// Combines the observations of a host's addresses. All must pass, since the CA may pick any, and prefers IPv6.
fn combine(mut observations: Vec<(IpAddr, Observation)>) -> Observation {
    // A cluster with no IPv6 of its own can say nothing about an AAAA record.
    if observations.iter().any(|(address, _)| address.is_ipv4()) {
        observations.retain(|(address, observation)| address.is_ipv4() || *observation != fetch::no_route());
    }
    let ipv4_passes =
        observations.iter().any(|(address, observation)| address.is_ipv4() && *observation == Observation::Pass);
    let failing = observations.into_iter().filter(|(_, observation)| *observation != Observation::Pass);
    let seen = failing.map(|(address, observation)| match observation {
        Observation::Unreachable(_) | Observation::PortClosed if address.is_ipv6() && ipv4_passes => {
            Observation::SilentIpv6(address)
        }
        observation => observation,
    });
    seen.min_by_key(|observation| matches!(observation, Observation::Unreachable(_))).unwrap_or(Observation::Pass)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::io::net::AddressGuard;

    #[tokio::test]
    async fn a_header_that_another_host_needed_does_not_fail_one_that_dislikes_it() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut stream, mut head) = (BufReader::new(stream), Vec::new());
                while !head.ends_with(b"close\r\n") && stream.read_until(b'\n', &mut head).await.unwrap_or(0) > 0 {}
                let status = if head.starts_with(b"GET") { 200 } else { 501 };
                _ = stream.write_all(format!("HTTP/1.1 {status} \r\ncontent-length: 2\r\n\r\nok").as_bytes()).await;
            }
        });
        let prober = Prober::new(
            Net::new(&[address], AddressGuard::new(Vec::new()), None).unwrap(),
            address.port(),
            address.port(),
            Vec::new(),
        );
        prober.worked[0].store(1, Ordering::Relaxed);
        let probe = Probe { host: "shop.test".into(), path: "/token".into(), answer: "ok".into(), ..Probe::default() };

        assert_eq!(prober.at(&probe, Via::Public(address), 2, || ()).await, Observation::Pass);
    }
}
