//! A tenant that keeps changing a ReferenceGrant on which its many Gateways depend.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use lab::gateway::{CLASS, https_listener, reference_grant};
use lab::noise::slow_status;
use lab::outside::Knot;
use lab::{Lab, STATUS, TLS_ACME, secs};
use serde_json::json;

use crate::measure::{median, poll, timed};
use crate::neighbour;

const GATEWAYS: usize = 999;
const ZONE: &str = "example.org";

/// The timed Gateways use DNS-01, since the stand-in for a Gateway controller would itself be slowed by the tenant.
pub fn run(lab: &Lab) {
    let [noisy, noisy_vault, vault] = ["noisy", "noisy-vault", "vault"].map(|name| lab.namespace(name));
    lab.add_gateway_api();
    let knot = lab.knot(&[(ZONE, "")]);
    lab.issuer("dns").priority(1).acme(json!({"solvers": [lab.dns_solver(&knot, ZONE)]})).apply();
    let install = lab.install().serving(&[]).default_lease().replicas(1).component("gateway");
    let controller = install.arg(&format!("--authoritative-dns-port={}", Knot::PORT)).start();
    let time = |name: String| time_a_new_gateway(lab, &name, &vault);
    let alone = median((0..3).map(|number| time(format!("alone{number}"))).collect());

    for number in 0..GATEWAYS {
        let metadata = json!({"name": format!("g{number}"), "namespace": noisy, "annotations": {STATUS: slow_status(), TLS_ACME: "true"}});
        let listener = https_listener(
            "https",
            "noisy.example.net",
            json!({"name": format!("s{number}"), "namespace": noisy_vault}),
        );
        let spec = json!({"gatewayClassName": CLASS, "listeners": [listener]});
        lab.kube.create(&json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata, "spec": spec}));
    }
    let (began, mut times) = (Instant::now(), Vec::new());
    scope(|scope| {
        let noise = scope.spawn(|| {
            for allows_write in [true, false].into_iter().cycle().take_while(|_| began.elapsed() < secs(60)) {
                lab.kube.apply(&reference_grant(&noisy_vault, &noisy, None, allows_write));
                sleep(Duration::from_millis(100));
            }
        });
        while !noise.is_finished() {
            times.push(time(format!("beside{}", times.len())));
        }
    });
    neighbour::report(&controller, "999 slow Gateways, and a grant that changes ten times a second", times, alone);
}

/// Its grant comes after it, so that it is read both for its own event and for the grant's.
fn time_a_new_gateway(lab: &Lab, name: &str, vault: &str) -> Duration {
    sleep(secs(2));
    timed(|| {
        let listener = https_listener("https", &format!("{name}.{ZONE}"), json!({"name": name, "namespace": vault}));
        let gateway = lab.gateway(&lab.shop, name, CLASS, &[listener]);
        let wait = |what: &str, is_there: &dyn Fn() -> bool| {
            poll(secs(120), what, || {
                sleep(Duration::from_millis(10));
                is_there()
            })
        };
        wait("the refusal", &|| !gateway.status().is_null());
        lab.kube.apply(&reference_grant(vault, &lab.shop, Some(name), true));
        wait("the certificate", &|| lab.pair_in(vault, name).is_some());
    })
}
