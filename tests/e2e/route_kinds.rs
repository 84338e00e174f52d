//! Every kind of Route gets its certificate. The router and the API server enforce what makes each hard.

use lab::app::PAGE;
use lab::{
    Authority, Certificate, Json, Lab, NewRoute, Route, RouterOptions, eventually, let_a_second_pass, secs, throughout,
};
use serde_json::json;

use crate::harness::Test;

const HOST: &str = "shop.apps.example.com";

pub fn tests() -> Vec<Test> {
    tests![
        every_kind_of_route_is_served,
        a_route_on_a_shard_is_served,
        a_route_is_served_where_hsts_is_required,
        an_ip_allow_list_does_not_keep_the_ca_out,
        a_passthrough_route_gets_a_secret_and_stays_as_it_is,
        a_subdomain_on_two_routers_gets_one_certificate_for_both,
        router_name_narrows_a_subdomain_to_one_router,
        the_router_name_flag_does_the_same_for_every_route,
        one_admitting_router_is_enough,
        a_route_generated_from_an_ingress_is_never_written_to,
    ]
}

#[track_caller]
fn assert_each_is_served(lab: &Lab, routes: &[NewRoute]) {
    lab.start();
    let routes: Vec<_> = routes.iter().map(NewRoute::create).collect();

    for route in &routes {
        assert_eq!(route.wait_served().names, [route.host()], "{}", route.name);
    }
    assert_no_trouble(lab, &routes);
}

fn every_kind_of_route_is_served(lab: &Lab) {
    let edge = |policy: &str| json!({"tls": {"termination": "edge", "insecureEdgeTerminationPolicy": policy}});
    let old_ca = Authority::new("Old CA");
    assert_each_is_served(
        lab,
        &[
            lab.route("no-tls"),
            lab.route("edge-that-allows-http").spec(edge("Allow")),
            lab.route("edge-that-redirects-http").spec(edge("Redirect")),
            lab.route("edge-with-http-closed").spec(edge("None")),
            lab.route("reencrypt").reencrypt(),
            lab.route("with-a-path").path("/basket"),
            lab.route("with-a-subdomain").spec(json!({"host": null, "subdomain": "sub"})),
            lab.route("generated-host").spec(json!({"host": null})),
            lab.route("host-over-64-characters").host(&format!("{}.apps.example.com", "long".repeat(15))),
            lab.route("upper-case-host").host("Shop.Apps.Example.COM"),
            lab.route("punycode-host").host("xn--bcher-kva.apps.example.com"),
            lab.route("with-a-rewrite-target")
                .path("/old")
                .annotation("haproxy.router.openshift.io/rewrite-target", "/new"),
            lab.route("expired-with-ca-certificate")
                .holding(&old_ca.issue_valid("expired-with-ca-certificate.apps.example.com", -100..-10))
                .spec(json!({"tls": {"caCertificate": old_ca.root()}})),
            lab.route("certificate-for-another-host").holding(&old_ca.issue("other.example.com")),
        ],
    );
}

fn a_route_on_a_shard_is_served(lab: &Lab) {
    lab.router.set(|router| router.selector = Some(("shard".into(), "other".into())));
    lab.add_router(RouterOptions::shard("blue"));

    assert_each_is_served(lab, &[lab.route("shop").host("shop.blue.example.com").label("shard", "blue")]);
}

fn a_route_is_served_where_hsts_is_required(lab: &Lab) {
    lab.require_hsts(&lab.shop);
    let route = lab.route("shop").spec(json!({"tls": {"termination": "edge"}}));

    assert_each_is_served(lab, &[route.annotation("haproxy.router.openshift.io/hsts_header", "max-age=31536000")]);
}

/// The promise checker adds that the user's own fields are untouched.
#[track_caller]
fn assert_no_trouble(lab: &Lab, routes: &[Route]) {
    lab.wait_tidy();
    for route in routes {
        assert_eq!(route.warnings(), [], "{}", route.name);
    }
    assert_eq!(lab.router.rejections(), []);
    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (routes.len(), 0));
}

fn an_ip_allow_list_does_not_keep_the_ca_out(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("haproxy.router.openshift.io/ip_allowlist", "203.0.113.0/24").create();

    assert_eq!(route.wait_certificate().names, [HOST]);

    assert_no_trouble(lab, &[route]);
    assert!(lab.fetch(HOST, "/").is_err(), "the list still keeps browsers out");
}

fn a_passthrough_route_gets_a_secret_and_stays_as_it_is(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").passthrough().create();

    let secret = eventually("a Secret of the Route's name", || lab.kube.get("secrets", &lab.shop, "shop"));

    assert_eq!(lab.ca.certificates(), [Certificate::leaf(&secret.secret_value("tls.crt")).unwrap()]);
    route.wait_status("state", "Ready");
    assert_eq!(route.spec()["tls"], json!({"termination": "passthrough"}));
    assert_no_trouble(lab, &[route]);
}

fn subdomain_on_two_routers(lab: &Lab) -> NewRoute<'_> {
    lab.add_router(RouterOptions::shard("blue"));
    lab.route("shop").label("shard", "blue").spec(json!({"host": null, "subdomain": "shop"}))
}

fn wait_for_both_routers(route: &Route) {
    eventually("both routers' status entries", || route.get()["status"]["ingress"].items().len() == 2);
}

fn a_subdomain_on_two_routers_gets_one_certificate_for_both(lab: &Lab) {
    let route = subdomain_on_two_routers(lab).create();
    wait_for_both_routers(&route);

    lab.start();

    let certificate = route.wait_served();
    for host in [HOST, "shop.blue.example.com"] {
        let (page, served) = eventually("the certificate on each router", || lab.fetch(host, "/"));
        assert_eq!((page.text().as_str(), &served), (PAGE, &certificate));
    }
    assert_no_trouble(lab, &[route]);
}

fn router_name_narrows_a_subdomain_to_one_router(lab: &Lab) {
    lab.start();

    let route = subdomain_on_two_routers(lab).annotation("router-name", "blue").create();

    assert_eq!(route.wait_certificate().names, ["shop.blue.example.com"]);
    assert_no_trouble(lab, &[route]);
}

fn the_router_name_flag_does_the_same_for_every_route(lab: &Lab) {
    lab.install().arg("--router-name=blue").start();
    lab.expect_router_names("blue");

    let route = subdomain_on_two_routers(lab).create();

    assert_eq!(route.wait_certificate().names, ["shop.blue.example.com"]);
}

fn one_admitting_router_is_enough(lab: &Lab) {
    // Only the second router sees both Routes, and it refuses the younger.
    lab.router.set(|router| router.selector = Some(("shard".into(), "public".into())));
    let all_seeing = lab.add_router(RouterOptions { selector: None, ..RouterOptions::shard("internal") });
    lab.route("older").host(HOST).unmanaged().create();
    let_a_second_pass();
    let route = lab.route("shop").label("shard", "public").create();
    wait_for_both_routers(&route);

    lab.start();

    route.wait_served();
    assert!(all_seeing.rejections().iter().any(|(name, _)| name == "shop"));
}

fn a_route_generated_from_an_ingress_is_never_written_to(lab: &Lab) {
    lab.start();
    let backend = json!({"service": {"name": "app", "port": {"name": "http"}}});
    let metadata = json!({"name": "shop", "namespace": lab.shop});
    let ingress = lab.kube.create(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": {"defaultBackend": backend}}));
    let owner = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "name": "shop", "uid": ingress["metadata"]["uid"], "controller": true});

    let route = lab.route("generated").with(json!({"metadata": {"ownerReferences": [owner]}})).create();

    route.wait_event("IngressDisabled", &["--ingress"]);
    throughout(secs(2), "no Route is written", || lab.api.writes().iter().all(|write| write.resource != "routes"));
    assert_eq!(lab.ca.orders(), 0);
}
