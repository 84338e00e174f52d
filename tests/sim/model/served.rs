//! What a TLS client is shown, at the router and at the public address.

use route_acme::model::*;

use super::cas::issuer_of;
use super::objects::TargetObject;
use super::router::host_owner;
use super::world::World;

impl World {
    /// A router has one certificate for each host: that of the oldest target that holds one.
    fn presented_by_replica(&self, on_host: &[(&ObjectKey, &TargetObject)], delay: Duration) -> Presented {
        let router = &self.cluster.router;
        let loaded = on_host.iter().filter_map(|(key, target)| {
            let pod_started = router.pods_started.filter(|_| target.delivery == Delivery::OwnSecret);
            Some((target.created, router.loaded_at(key, pod_started.unwrap_or(self.now - delay))?))
        });
        loaded.min_by_key(|(created, _)| *created).map_or_else(
            || Presented {
                names_left_out: 0,
                certificate: Certificate { names: Names::new(["*.apps.test".into()]), ..Certificate::default() },
                issued_by: "CN=ingress-operator@1".into(),
            },
            |(_, certificate)| presented(certificate),
        )
    }

    /// Each connection meets a replica at random.
    pub(super) fn probe_served(&mut self, probe: &ServedProbe) -> Vec<Handshakes> {
        self.network.served_checks += 1;
        let delays = [&[self.cluster.router.reload], &self.cluster.router.other_replicas[..]].concat();
        let mut all = Vec::new();
        for Site { host, routers, .. } in &probe.sites {
            let on_host: Vec<_> =
                self.cluster.targets_in(host_owner(host)).filter(|(_, target)| target.hosts.contains(host)).collect();
            for endpoint in routers.iter().cloned().map(Endpoint::Router).chain([Endpoint::Public]) {
                let met: Vec<_> = (0..probe.connections).map(|_| *self.rng.choice(&delays).unwrap()).collect();
                let presented = match &self.network.cdn {
                    _ if self.network.unreachable => Vec::new(),
                    Some(certificate) if endpoint == Endpoint::Public => vec![presented(certificate)],
                    _ => met.into_iter().map(|delay| self.presented_by_replica(&on_host, delay)).collect(),
                };
                all.push(Handshakes { host: host.clone(), endpoint, presented });
            }
        }
        all
    }
}

fn presented(certificate: &Certificate) -> Presented {
    Presented {
        certificate: certificate.clone(),
        issued_by: format!("CN={}", issuer_of(certificate)),
        names_left_out: 0,
    }
}
