//! The self check: asking for a challenge by every way there is, since a pod often cannot
//! take the way that the CA will.

mod fetch;
mod unverified;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures::future::{Either, join_all, select};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};
use tokio::time::sleep;

use self::fetch::{Fetcher, Preamble, Via};
use super::net::{ChosenBy, Net, NetError};
use super::turns::Turns;
use crate::model::{Duration, Look, Sight, Sighting, millis};

/// Router replicas reload apart, so one right answer says little.
const STREAK: usize = 30;
const STREAK_AT_ONCE: usize = 5;
const MAX_ADDRESSES: usize = 8;
/// How long the way that worked last time has to itself.
const HEAD_START: Duration = millis(200);
const PREAMBLES: [Preamble; 3] = [Preamble::None, Preamble::ProxyV1, Preamble::ProxyV2];

/// From `--router-address`.
#[derive(Clone, Debug, PartialEq)]
pub struct RouterAddress {
    /// None for any router.
    pub router: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

pub struct Prober {
    fetcher: Fetcher,
    routers: Vec<RouterAddress>,
    /// Which of `PREAMBLES` last worked, at the public address and at the router.
    worked: [AtomicUsize; 2],
    turns: Turns,
}

impl Prober {
    pub fn new(net: Net, port: u16, routers: Vec<RouterAddress>) -> Self {
        Self { fetcher: Fetcher::new(net, port), routers, worked: Default::default(), turns: Turns::new(128, 32) }
    }

    pub async fn look(&self, namespace: &Arc<str>, look: &Look) -> Sighting {
        let _turn = self.turns.take(namespace).await;
        let has_passed = AtomicBool::new(false);
        let public = self.public(look, &has_passed);
        tokio::pin!(public);
        // The router is asked only once the public address has failed, or is slow to give a first answer.
        let seen = match tokio::time::timeout(HEAD_START * 2, &mut public).await {
            Err(_) if has_passed.load(Ordering::Relaxed) => Ok((&mut public).await),
            seen => seen,
        };
        let ((addresses, public), router) = match seen {
            Ok((addresses, Sight::Pass)) => return Sighting { addresses, public: Sight::Pass, router: None },
            Ok(seen) => (seen, self.at_routers(look).await),
            Err(_) => {
                let routers = self.at_routers(look);
                tokio::pin!(routers);
                match select(public, routers).await {
                    Either::Left((seen @ (_, Sight::Pass), _)) => (seen, None),
                    Either::Left((seen, routers)) => (seen, routers.await),
                    Either::Right((router, public)) => (public.await, router),
                }
            }
        };
        Sighting { addresses, public, router }
    }

    async fn public(&self, look: &Look, has_passed: &AtomicBool) -> (Vec<IpAddr>, Sight) {
        let found = self.fetcher.net.addresses(&format!("{}.", look.host), ChosenBy::Tenant).await;
        // Behind a proxy, the cluster's own DNS may know no public name.
        if self.fetcher.is_proxied(&look.host) && !self.fetcher.net.has_denied_address(&format!("{}.", look.host)).await
        {
            let sight = self.streak(look, Via::Proxy, Preamble::None, STREAK).await;
            let unknown = found == Err(NetError::NoSuchName) && matches!(sight, Sight::Blind(_));
            return (
                found.unwrap_or_default(),
                if unknown {
                    Sight::Blind("the proxy cannot reach it, and it is not in the cluster's DNS".into())
                } else {
                    sight
                },
            );
        }
        let mut addresses = match found {
            Ok(addresses) => addresses,
            Err(NetError::NoSuchName) => return (Vec::new(), Sight::NoSuchName),
            Err(error) => return (Vec::new(), Sight::Blind(error.to_string())),
        };
        // Sorted with IPv4 first; keep some of each family.
        if addresses.len() > MAX_ADDRESSES {
            addresses.drain(MAX_ADDRESSES / 2..addresses.len() - MAX_ADDRESSES / 2);
        }
        let each = STREAK.div_ceil(addresses.len());
        let at = |address: &IpAddr| {
            self.at(look, Via::Public(SocketAddr::new(*address, self.fetcher.port)), each, || {
                has_passed.store(true, Ordering::Relaxed)
            })
        };
        let sights = join_all(addresses.iter().map(at)).await;
        let sight = combine(addresses.iter().copied().zip(sights).collect());
        (addresses, sight)
    }

    /// None if no router's address is known.
    async fn at_routers(&self, look: &Look) -> Option<Sight> {
        let sights = join_all(self.router_hosts(look).into_iter().map(|(host, port, chosen_by)| async move {
            match self.fetcher.net.addresses(&host, chosen_by).await {
                Ok(found) => self.at(look, Via::Router(SocketAddr::new(found[0], port)), STREAK, || ()).await,
                Err(error) => Sight::Blind(error.to_string()),
            }
        }));
        // A router that we cannot see does not outvote one that we can.
        sights.await.into_iter().min_by_key(|sight| match sight {
            Sight::Blind(_) => 2,
            Sight::Pass => 1,
            _ => 0,
        })
    }

    fn router_hosts(&self, look: &Look) -> Vec<(String, u16, ChosenBy)> {
        let given = |router: Option<&String>| {
            let own = self.routers.iter().filter(|address| address.router.as_ref() == router);
            own.map(|address| (address.host.clone(), address.port.unwrap_or(self.fetcher.port), ChosenBy::Operator))
                .collect::<Vec<_>>()
        };
        let mut hosts = if look.routers.is_empty() && !look.is_glance() { given(None) } else { Vec::new() };
        for router in &look.routers {
            let usual = || {
                vec![(format!("router-internal-{router}.openshift-ingress.svc"), self.fetcher.port, ChosenBy::Tenant)]
            };
            hosts.extend(
                [given(Some(router)), given(None)].into_iter().find(|hosts| !hosts.is_empty()).unwrap_or_else(usual),
            );
        }
        hosts.dedup();
        hosts
    }

    /// One address, bare and with each PROXY header. They overlap, so one that hangs delays no other.
    async fn at(&self, look: &Look, via: Via, streak: usize, on_first_pass: impl FnOnce()) -> Sight {
        let worked = &self.worked[usize::from(matches!(via, Via::Router(_)))];
        let favourite = worked.load(Ordering::Relaxed);
        let attempt = |index: usize| async move { (index, self.fetcher.fetch(look, via, PREAMBLES[index]).await) };
        let mut tries: FuturesUnordered<_> = [attempt(favourite)].into_iter().collect();
        let mut others = Some((0..PREAMBLES.len()).filter(|index| *index != favourite));
        let (mut bare, mut behind_header) = (None, None);
        loop {
            let next = tokio::select! {
                next = tries.next() => next,
                () = sleep(HEAD_START), if others.is_some() => None,
            };
            match next {
                Some((index, Sight::Pass)) => {
                    worked.store(index, Ordering::Relaxed);
                    on_first_pass();
                    return self.streak(look, via, PREAMBLES[index], streak - 1).await;
                }
                // A server that wants another preamble hangs up, or answers 400.
                Some((index, sight)) if matches!(sight, Sight::Blind(_) | Sight::Status(400)) => {
                    bare = bare.or((index == 0).then_some(sight))
                }
                Some((0, sight)) => return sight,
                // A server that expects no header may answer one with anything, so the bare request decides.
                Some((_, sight)) => behind_header = Some(sight),
                None if others.is_none() => return bare.unwrap_or_else(|| Sight::Blind("no answer".to_owned())),
                None => {}
            }
            if let Some(sight) = behind_header.take_if(|_| bare.is_some()) {
                return sight;
            }
            tries.extend(others.take().into_iter().flatten().map(attempt));
        }
    }

    async fn streak(&self, look: &Look, via: Via, preamble: Preamble, length: usize) -> Sight {
        let mut sights =
            stream::iter(0..length).map(|_| self.fetcher.fetch(look, via, preamble)).buffer_unordered(STREAK_AT_ONCE);
        while let Some(sight) = sights.next().await {
            match sight {
                Sight::Pass => {}
                // It has answered before, so this is no blindness that a router's word could make up for.
                Sight::Blind(_) if via != Via::Proxy => return Sight::Unsteady,
                other => return other,
            }
        }
        Sight::Pass
    }
}

/// The CA may pick any address, and prefers IPv6.
fn combine(mut sights: Vec<(IpAddr, Sight)>) -> Sight {
    // A cluster with no IPv6 of its own can say nothing about an AAAA record.
    if sights.iter().any(|(address, _)| address.is_ipv4()) {
        sights.retain(|(address, sight)| address.is_ipv4() || *sight != fetch::no_route());
    }
    let ipv4_passes = sights.iter().any(|(address, sight)| address.is_ipv4() && *sight == Sight::Pass);
    let failing = sights.into_iter().filter(|(_, sight)| *sight != Sight::Pass);
    let seen = failing.map(|(address, sight)| match sight {
        Sight::Blind(_) | Sight::PortClosed if address.is_ipv6() && ipv4_passes => Sight::SilentIpv6(address),
        sight => sight,
    });
    seen.min_by_key(|sight| matches!(sight, Sight::Blind(_))).unwrap_or(Sight::Pass)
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
        let prober =
            Prober::new(Net::new(&[address], AddressGuard::new(Vec::new()), None).unwrap(), address.port(), Vec::new());
        prober.worked[0].store(1, Ordering::Relaxed);
        let look = Look { host: "shop.test".into(), path: "/token".into(), answer: "ok".into(), routers: Vec::new() };

        assert_eq!(prober.at(&look, Via::Public(address), 2, || ()).await, Sight::Pass);
    }
}
