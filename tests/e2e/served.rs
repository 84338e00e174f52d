//! The served check, with real TLS. The simulation has its timing and its other causes.

use std::sync::atomic::Ordering;

use lab::{Authority, Lab, ProxyProtocol, assert_says, let_a_second_pass, promptly, secs, throughout};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        an_older_routes_expired_certificate_is_reported_until_it_is_removed,
        late_reloads_and_a_cdn_give_no_false_alarm,
    ]
}

fn gauge(lab: &Lab, name: &str, host: &str, value: u8) -> String {
    format!("route_acme_certificate_{name}{{namespace=\"{}\",host=\"{host}\"}} {value}", lab.shop)
}

fn an_older_routes_expired_certificate_is_reported_until_it_is_removed(lab: &Lab) {
    const HOST: &str = "shop.apps.example.com";
    lab.router.set(|router| router.proxy_protocol = Some(ProxyProtocol::V2));
    let expired = Authority::new("Long ago").issue_valid(HOST, -100..-10);
    let api = lab.route("api").host(HOST).path("/api").unmanaged().holding(&expired).create();
    let_a_second_pass();
    let controller = lab.start();
    let route = lab.route("shop").create();
    route.wait_certificate();

    let status = promptly(secs(30), "NotServed", || route.wait_status("reason", "NotServed"));

    assert_eq!(status["state"], "Waiting");
    route.wait_warning("NotServed", &["Route \"api\"", "Long ago", "router default"]);
    assert_says(&controller.metrics(), &[&gauge(lab, "served", HOST, 0), &gauge(lab, "ready", HOST, 0)]);
    assert_says(
        &lab.route_acme("explain shop").failure(),
        &["✓ Certificate", "✗ Served", "router default: NotServed", "public address: NotServed"],
    );
    assert_says(&lab.route_acme("status").success(), &["NotServed"]);
    controller.restart();
    throughout(secs(2), "the result stands", || route.status() == status);

    api.delete();
    route.wait_status("state", "Ready");
    assert_says(&controller.metrics(), &[&gauge(lab, "served", HOST, 1), &gauge(lab, "ready", HOST, 1)]);
    assert_says(&lab.route_acme("explain shop").success(), &["Served", "no mismatch"]);
    assert_eq!(lab.ca.orders(), 1);
}

fn late_reloads_and_a_cdn_give_no_false_alarm(lab: &Lab) {
    const ROUTES: usize = 100;
    lab.router.set(|router| router.reload_delays = [0, 3, 6].map(secs).into());
    let cdn = Authority::new("A CDN").issue("site-0.apps.example.com");
    let (address, handshakes) = lab.cdn(&cdn);
    lab.dns.cluster.point("site-0.apps.example.com", address);
    let controller = lab.install().arg("--served-check-interval=20s").start();

    let routes = lab.routes(ROUTES);

    lab::within(secs(180), "every host to be confirmed", || {
        let metrics = controller.metrics();
        metrics
            .lines()
            .filter(|line| line.starts_with("route_acme_certificate_served{") && line.ends_with(" 1"))
            .count()
            == ROUTES
    });
    throughout(secs(15), "none is NotServed", || !controller.log().contains("NotServed"));
    assert!(routes.iter().all(|route| route.status()["state"] == "Ready"));
    assert!(handshakes.load(Ordering::Relaxed) > 0, "the CDN was never asked");
}
