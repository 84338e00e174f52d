//! Every kind of Route gets its certificate. The router and the API server enforce what makes each hard.

use lab::app::PAGE;
use lab::{
    Authority, Certificate, Json, Lab, NewRoute, Route, RouterOptions, eventually, let_a_second_pass, secs, throughout,
};
use serde_json::json;

use crate::harness::Test;

const HOST: &str = "shop.apps.example.com";

type Kind = (&'static str, for<'lab> fn(&'lab Lab, NewRoute<'lab>) -> NewRoute<'lab>);

const KINDS: &[Kind] = &[
    ("no_tls", |_, route| route),
    ("edge_that_allows_http", |_, route| {
        route.spec(json!({"tls": {"termination": "edge", "insecureEdgeTerminationPolicy": "Allow"}}))
    }),
    ("edge_that_redirects_http", |_, route| {
        route.spec(json!({"tls": {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"}}))
    }),
    ("edge_with_http_closed", |_, route| {
        route.spec(json!({"tls": {"termination": "edge", "insecureEdgeTerminationPolicy": "None"}}))
    }),
    ("reencrypt", |_, route| route.reencrypt()),
    ("a_path", |_, route| route.path("/basket")),
    ("a_subdomain", |_, route| route.spec(json!({"host": null, "subdomain": "shop"}))),
    ("a_generated_host", |_, route| route.spec(json!({"host": null}))),
    ("a_host_over_64_characters", |_, route| route.host(&format!("{}.apps.example.com", "long".repeat(15)))),
    ("an_upper_case_host", |_, route| route.host("Shop.Apps.Example.COM")),
    ("a_punycode_host", |_, route| route.host("xn--bcher-kva.apps.example.com")),
    ("a_rewrite_target", |_, route| {
        route.path("/old").annotation("haproxy.router.openshift.io/rewrite-target", "/new")
    }),
    ("a_shard", |lab, route| {
        lab.router.set(|router| router.selector = Some(("shard".into(), "other".into())));
        lab.add_router(RouterOptions::shard("blue"));
        route.host("shop.blue.example.com").label("shard", "blue")
    }),
    ("required_hsts", |lab, route| {
        lab.require_hsts(&lab.shop);
        route
            .spec(json!({"tls": {"termination": "edge"}}))
            .annotation("haproxy.router.openshift.io/hsts_header", "max-age=31536000")
    }),
    ("an_expired_certificate_and_its_ca_certificate", |_, route| {
        let old_ca = Authority::new("Old CA");
        route.holding(&old_ca.issue_valid(HOST, -100..-10)).spec(json!({"tls": {"caCertificate": old_ca.root()}}))
    }),
    ("a_certificate_for_another_host", |_, route| route.holding(&Authority::new("Old CA").issue("other.example.com"))),
];

pub fn tests() -> Vec<Test> {
    let table = KINDS.iter().map(|(name, shape)| {
        Test::new(module_path!(), &format!("a_route_with_{name}_is_served"), move |lab| {
            lab.start();
            let route = shape(lab, lab.route("shop")).create();

            assert_eq!(route.wait_served().names, [route.host()]);
            assert_no_trouble(lab, &route);
        })
    });
    let others = tests![
        an_ip_allow_list_does_not_keep_the_ca_out,
        a_passthrough_route_gets_a_secret_and_stays_as_it_is,
        a_subdomain_on_two_routers_gets_one_certificate_for_both,
        router_name_narrows_a_subdomain_to_one_router,
        the_router_name_flag_does_the_same_for_every_route,
        one_admitting_router_is_enough,
        a_route_generated_from_an_ingress_is_never_written_to,
    ];
    table.chain(others).collect()
}

/// The promise checker adds that the user's own fields are untouched.
#[track_caller]
fn assert_no_trouble(lab: &Lab, route: &Route) {
    lab.wait_tidy();
    assert_eq!(route.warnings(), []);
    assert_eq!(lab.router.rejections(), []);
    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (1, 0));
}

fn an_ip_allow_list_does_not_keep_the_ca_out(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("haproxy.router.openshift.io/ip_allowlist", "203.0.113.0/24").create();

    assert_eq!(route.wait_certificate().names, [HOST]);

    assert_no_trouble(lab, &route);
    assert!(lab.fetch(HOST, "/").is_err(), "the list still keeps browsers out");
}

fn a_passthrough_route_gets_a_secret_and_stays_as_it_is(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").passthrough().create();

    let secret = eventually("a Secret of the Route's name", || lab.kube.get("secrets", &lab.shop, "shop"));

    assert_eq!(lab.ca.certificates(), [Certificate::leaf(&secret.secret_value("tls.crt")).unwrap()]);
    route.wait_status("state", "Ready");
    assert_eq!(route.spec()["tls"], json!({"termination": "passthrough"}));
    assert_no_trouble(lab, &route);
}

fn subdomain_on_two_routers(lab: &Lab) -> NewRoute<'_> {
    lab.add_router(RouterOptions::shard("blue"));
    lab.route("shop").label("shard", "blue").spec(json!({"host": null, "subdomain": "shop"}))
}

fn wait_for_both_routers(route: &Route) {
    eventually("both routers' verdicts", || route.get()["status"]["ingress"].items().len() == 2);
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
    assert_no_trouble(lab, &route);
}

fn router_name_narrows_a_subdomain_to_one_router(lab: &Lab) {
    lab.start();

    let route = subdomain_on_two_routers(lab).annotation("router-name", "blue").create();

    assert_eq!(route.wait_certificate().names, ["shop.blue.example.com"]);
    assert_no_trouble(lab, &route);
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
