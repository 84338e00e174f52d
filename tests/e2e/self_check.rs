//! How the self check reaches a host, however the network is laid out.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lab::base::addresses::HTTP_PORT;
use lab::{Lab, ProxyProtocol, Reply, assert_says, promptly, router_service, secs};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    let mut tests = tests![
        with_no_hairpin_the_router_is_asked_directly,
        with_no_hairpin_the_router_is_asked_with_a_proxy_header,
        the_routers_address_can_be_given,
        routers_that_reload_apart_cost_no_failed_validation,
        a_redirect_that_keeps_the_path_is_followed,
        a_denied_address_is_never_dialled,
        an_egress_proxy_carries_the_check_and_the_requests_to_the_ca,
    ];
    for (name, version) in [("v1", ProxyProtocol::V1), ("v2", ProxyProtocol::V2)] {
        let name = format!("a_router_that_expects_proxy_{name}_needs_no_setting");
        tests.push(Test::new(module_path!(), &name, move |lab| proxy_protocol_needs_no_setting(lab, version)));
    }
    tests
}

const HOST: &str = "shop.apps.example.com";

fn assert_served_soon_with_no_warning(lab: &Lab, situation: &str) {
    let route = lab.route("shop").create();
    promptly(secs(10), &format!("the certificate {situation}"), || route.wait_served());
    assert_eq!(route.warnings(), []);
    assert_eq!(lab.ca.failed_validations(), 0);
}

/// A web server in the cluster's view of the host, and the count of its requests.
fn other_server(lab: &Lab) -> (Ipv4Addr, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    let address = lab.web_server(move |_| {
        count.fetch_add(1, Ordering::SeqCst);
        Reply::html(404, "Not Found")
    });
    lab.dns.cluster.point(HOST, address);
    (address, requests)
}

fn proxy_protocol_needs_no_setting(lab: &Lab, version: ProxyProtocol) {
    lab.router.set(|router| router.proxy_protocol = Some(version));
    // From inside, the load balancer that would add the header is short-cut.
    lab.dns.cluster.point(HOST, lab.router.internal);
    lab.dns.cluster.restore(&router_service("default"));
    lab.start();

    assert_served_soon_with_no_warning(lab, &format!("behind PROXY {version:?}"));
}

fn with_no_hairpin_the_router_is_asked_directly(lab: &Lab) {
    lab.dns.cluster.point(HOST, lab.black_hole());
    lab.start();

    assert_served_soon_with_no_warning(lab, "with no hairpin");
}

fn with_no_hairpin_the_router_is_asked_with_a_proxy_header(lab: &Lab) {
    lab.router.set(|router| router.proxy_protocol = Some(ProxyProtocol::Either));
    lab.dns.cluster.point(HOST, lab.black_hole());
    lab.start();

    assert_served_soon_with_no_warning(lab, "with no hairpin and PROXY");
}

fn the_routers_address_can_be_given(lab: &Lab) {
    lab.dns.cluster.point(HOST, lab.black_hole());
    lab.dns.cluster.restore(&router_service("default"));
    lab.install().arg(&format!("--router-address=default={}", lab.router.internal)).start();

    assert_served_soon_with_no_warning(lab, "by --router-address");
}

fn routers_that_reload_apart_cost_no_failed_validation(lab: &Lab) {
    lab.router.set(|router| router.reload_delays = vec![secs(0), secs(3), secs(6)]);
    lab.start();

    for route in lab.routes(20) {
        route.wait_served();
    }

    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (20, 0));
}

fn a_redirect_that_keeps_the_path_is_followed(lab: &Lab) {
    let front = lab.front_end(|request| {
        let location = format!("http://{HOST}:{HTTP_PORT}{}?redirected", request.uri().path());
        request.uri().query().is_none().then(|| Reply::redirect(&location))
    });
    lab.dns.point(HOST, front);
    lab.dns.cluster.restore(&router_service("default"));
    lab.start();

    assert_served_soon_with_no_warning(lab, "behind a redirect");
}

fn a_denied_address_is_never_dialled(lab: &Lab) {
    let (denied, requests) = other_server(lab);
    let redirector =
        lab.web_server(move |request| Reply::redirect(&format!("http://{HOST}:{HTTP_PORT}{}", request.uri())));
    lab.dns.cluster.point("blog.apps.example.com", redirector);
    lab.install().deny(denied).arg("--self-check-timeout=5s").start();

    for route in [lab.route("shop").create(), lab.route("blog").create()] {
        route.wait_served();
    }

    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

fn an_egress_proxy_carries_the_check_and_the_requests_to_the_ca(lab: &Lab) {
    let proxy = lab.egress_proxy();
    let api_server = lab.api.origin.trim_start_matches("https://").split(':').next().unwrap();
    let variables = format!(
        "--from-literal=HTTP_PROXY={0} --from-literal=HTTPS_PROXY={0} --from-literal=NO_PROXY={api_server}",
        proxy.url
    );
    lab.oc(&format!("create configmap openshift-acme-proxy -n {} {variables}", lab.home)).success();
    lab.dns.cluster.point(HOST, lab.black_hole());
    lab.dns.cluster.restore(&router_service("default"));
    lab.install().component("proxy").start();

    assert_served_soon_with_no_warning(lab, "through a proxy");

    let ca = lab.ca.directory_url.split('/').nth(2).unwrap();
    assert_says(&proxy.requests().join("\n"), &[&format!("CONNECT {ca}"), &format!("GET http://{HOST}")]);
}
