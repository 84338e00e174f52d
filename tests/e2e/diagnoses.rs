//! Each cause of a missing certificate is named on the Route, and fixing it is all that it takes.

use std::net::Ipv6Addr;

use lab::base::addresses::HTTP_PORT;
use lab::dns::address_record;
use lab::{
    Authority, CaOptions, DOMAIN, Fault, Json, Lab, Reply, Route, Step, TLS_ACME, eventually, let_a_second_pass,
    promptly, router_service, secs, throughout,
};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        each_fault_of_a_hosts_address_is_named,
        another_server_answers,
        the_router_cannot_reach_the_responder,
        no_router_admits_the_route,
        no_router_admits_the_exposer,
        another_namespace_has_claimed_the_host,
        the_issuer_does_not_parse,
        the_issuer_has_https01_for_http01,
        caa_forbids_the_ca,
        the_host_is_an_ip_address_or_too_long,
        the_right_to_create_services_is_missing,
        the_right_to_set_a_host_is_missing,
        the_cas_own_words_are_passed_on_and_cut_short,
        a_problem_that_lasts_is_counted_in_one_event,
        the_ca_is_down,
        the_ca_answers_with_an_error_page_and_then_a_bare_429,
        the_cas_certificate_is_not_trusted,
        the_clock_is_skewed,
        an_annotation_has_a_mistyped_value_or_key,
    ]
}

const HOST: &str = "shop.apps.example.com";

/// The warning comes soon, the status agrees, and the Route's spec is as the user wrote it.
#[track_caller]
fn diagnosed(route: &Route, reason: &str, parts: &[&str]) -> Value {
    let spec = route.spec();
    promptly(secs(15), &format!("{reason} {parts:?}"), || route.wait_warning(reason, parts));
    let status = route.wait_status("reason", reason);
    assert_ne!(status["state"], "Ready");
    assert_eq!(route.spec(), spec);
    assert!(spec["tls"].is_null());
    status
}

fn host_of(route: &str) -> String {
    format!("{route}.{DOMAIN}")
}

/// Each case is a Route's name and the words of its warning. Only the self check sees these faults, so
/// no validation is spent.
#[track_caller]
fn seen_by_the_self_check_until_dns_is_mended(lab: &Lab, cases: &[(&str, &[&str])]) {
    lab.start();
    let routes: Vec<_> = cases.iter().map(|(name, _)| lab.route(name).create()).collect();

    for (route, (_, parts)) in routes.iter().zip(cases) {
        let status = diagnosed(route, "SelfCheckFailed", parts);
        assert!(status["nextAttemptAt"].is_string(), "{status}");
        assert!(!format!("{status} {:?}", route.events()).contains("Parked"), "a fetched body must not be echoed");
    }

    routes.iter().for_each(|route| lab.dns.restore(&route.host()));
    routes.iter().for_each(|route| _ = route.wait_served());
    assert_eq!(lab.ca.failed_validations(), 0);
}

fn each_fault_of_a_hosts_address_is_named(lab: &Lab) {
    let elsewhere = lab.web_server(|_| Reply::html(404, "Parked"));
    let drops_the_path = lab.web_server(|request| match request.uri().path() {
        "/" => Reply::html(200, "Parked"),
        _ => Reply::redirect(&format!("http://{}:{HTTP_PORT}/", host_of("redirect-drops-path"))),
    });
    let to_odd_port = lab.web_server(|request| {
        Reply::redirect(&format!("http://{}:28081{}", host_of("redirect-to-odd-port"), request.uri()))
    });
    lab.dns.remove(&host_of("no-such-name"));
    lab.dns.point("parking.example.net", elsewhere);
    lab.dns.alias(&host_of("points-elsewhere"), "parking.example.net");
    lab.dns.set(&host_of("silent-ipv6"), &[address_record(lab.router.public), address_record(Ipv6Addr::LOCALHOST)]);
    lab.dns.point(&host_of("port-closed"), lab.closed_address());
    lab.dns.point(&host_of("redirect-drops-path"), drops_the_path);
    lab.dns.point(&host_of("redirect-to-odd-port"), to_odd_port);

    seen_by_the_self_check_until_dns_is_mended(
        lab,
        &[
            ("no-such-name", &["no such name", &host_of("no-such-name")]),
            ("points-elsewhere", &["points elsewhere", &elsewhere.to_string(), "404"]),
            ("silent-ipv6", &["AAAA", "::1"]),
            ("port-closed", &["points elsewhere", "port 80", &format!("the router is at {}", lab.router.public)]),
            ("redirect-drops-path", &["redirect that drops the path"]),
            ("redirect-to-odd-port", &["will not follow", "port"]),
        ],
    );
}

fn another_server_answers(lab: &Lab) {
    lab.dns.point(HOST, lab.web_server(|_| Reply::html(200, "Parked")));
    lab.dns.cluster.restore(&router_service("default"));
    seen_by_the_self_check_until_dns_is_mended(lab, &[("shop", &["Another server", "wrong body"])]);
}

fn the_router_cannot_reach_the_responder(lab: &Lab) {
    lab.router.set(|router| router.backends_blocked = true);
    lab.start();
    let route = lab.route("shop").create();

    diagnosed(&route, "SelfCheckFailed", &["503", "NetworkPolicy"]);

    lab.router.set(|router| router.backends_blocked = false);
    route.wait_served();
}

fn no_router_admits_the_route(lab: &Lab) {
    lab.router.set(|router| router.selector = Some(("shard".into(), "public".into())));
    lab.start();
    let route = lab.route("shop").create();

    diagnosed(&route, "NotAdmitted", &["No router"]);
    assert_eq!(lab.ca.orders(), 0);

    lab.oc("label route shop shard=public").success();
    route.wait_served();
}

fn no_router_admits_the_exposer(lab: &Lab) {
    // The shard selects on a label that exposers do not copy.
    lab.router.set(|router| router.selector = Some(("app.kubernetes.io/instance".into(), "shop".into())));
    lab.start();
    let route = lab.route("shop").label("app.kubernetes.io/instance", "shop").create();

    // The warning comes only after 70 s, so the simulation tests that.
    lab.wait_exposer();
    throughout(secs(2), "the CA is not asked", || lab.ca.accepted(Step::Validate).is_empty());

    route.annotate("exposer-labels", "app.kubernetes.io/instance: shop");
    route.wait_served();
}

fn another_namespace_has_claimed_the_host(lab: &Lab) {
    let older = lab.route("shop").namespace(&lab.namespace("blog")).unmanaged().create();
    let_a_second_pass();
    lab.start();
    let route = lab.route("shop").create();

    diagnosed(&route, "NotAdmitted", &["HostAlreadyClaimed", "another namespace"]);
    assert_eq!(lab.ca.orders(), 0);

    older.delete();
    route.wait_served();
}

fn the_issuer_does_not_parse(lab: &Lab) {
    lab.issuer("pebble").text("type: ACME\nacmeCertIssuer: [unclosed").apply();
    lab.install().apply();
    let route = lab.route("shop").create();

    diagnosed(&route, "InvalidIssuer", &["pebble", "line 2"]);

    lab.issuer("pebble").apply();
    route.wait_served();
}

fn the_issuer_has_https01_for_http01(lab: &Lab) {
    let issuer = |method: &str| lab.issuer("pebble").acme(json!({"solvers": [{method: {}}]}));
    issuer("https01").apply();
    lab.install().apply();
    let route = lab.route("shop").create();

    let parts = ["solvers[0]", "https01", "http01"];
    diagnosed(&route, "InvalidIssuer", &parts);
    eventually("the same on the issuer", || {
        lab.events(&lab.home, "pebble").iter().any(|event| event.says("InvalidIssuer", &parts))
    });

    issuer("http01").apply();
    route.wait_served();
}

fn caa_forbids_the_ca(lab: &Lab) {
    let caa = lab.ca.fail_validations("caa", "CAA record for example.com prevents issuance");
    // Nothing but the CA can see this fixed, so the next try comes with the back-off.
    lab.install().arg("--cert-order-backoff-initial=8s").start();
    let route = lab.route("shop").create();

    diagnosed(&route, "ValidationFailed", &["prevents issuance", "A CAA record forbids"]);

    caa.lift();
    route.wait_served();
}

fn the_host_is_an_ip_address_or_too_long(lab: &Lab) {
    lab.start();
    // The API server limits a host, but not a subdomain and the router's domain together.
    let subdomain = vec!["a".repeat(60); 4].join(".");
    let by_address = lab.route("address").host("127.0.0.1").create();
    let too_long = lab.route("long").spec(json!({"host": null, "subdomain": subdomain})).create();

    diagnosed(&by_address, "InvalidHost", &["IP address"]);
    diagnosed(&too_long, "InvalidHost", &["longer than 253"]);

    for route in [by_address, too_long] {
        route.patch(json!({"spec": {"host": host_of(&route.name), "subdomain": null}}));
        route.wait_served();
    }
    assert_eq!(lab.ca.orders(), 2);
}

#[track_caller]
fn forbidden_until_granted(lab: &Lab, verb: &str, resource: &str) {
    lab.start();
    let role = format!("openshift-acme-{}", lab.home);
    let rules = lab.kube.get("clusterroles", "", &role).unwrap()["rules"].take();
    let mut fewer = rules.clone();
    for rule in
        fewer.as_array_mut().unwrap().iter_mut().filter(|rule| rule["resources"].items().contains(&json!(resource)))
    {
        rule["verbs"] = rule["verbs"]
            .items()
            .iter()
            .map(|granted| if granted == verb { json!("get") } else { granted.clone() })
            .collect();
    }
    lab.kube.patch("clusterroles", "", &role, &json!({"rules": fewer}));
    let route = lab.route("shop").create();

    diagnosed(&route, "Forbidden", &[verb, resource, &lab.shop]);

    lab.kube.patch("clusterroles", "", &role, &json!({"rules": rules}));
    route.wait_served();
}

fn the_right_to_create_services_is_missing(lab: &Lab) {
    forbidden_until_granted(lab, "create", "services");
}

fn the_right_to_set_a_host_is_missing(lab: &Lab) {
    forbidden_until_granted(lab, "create", "routes/custom-host");
}

fn the_cas_own_words_are_passed_on_and_cut_short(lab: &Lab) {
    let kind = "urn:ietf:params:acme:error:rejectedIdentifier";
    let subproblem =
        json!({"type": kind, "detail": "on a list of risky names", "identifier": {"type": "dns", "value": HOST}});
    let problem = json!({"type": kind, "status": 400, "detail": format!("\x1b[31mNo{}", "o".repeat(20_000)), "subproblems": [subproblem]});
    lab.ca.always(Step::NewOrder, Fault::Answer(Reply::json(400, &problem)));
    lab.start();
    let route = lab.route("shop").create();

    let status = diagnosed(&route, "InvalidHost", &["Nooo", "risky names"]);

    assert!(status["names"][0]["message"].text().contains("risky names"), "{status}");
    let message = &route.warnings()[0].message;
    assert!(message.len() < 2000 && !message.contains('\x1b'), "{message}");
}

fn a_problem_that_lasts_is_counted_in_one_event(lab: &Lab) {
    lab.install().apply();
    let route = lab.route("shop").create();

    eventually("a repeat", || route.warnings().iter().any(|event| event.count > 1));

    assert_eq!(route.events().len(), 1);
}

fn the_ca_is_down(lab: &Lab) {
    lab.ca.down();
    lab.start();
    let route = lab.route("shop").create();

    let status = diagnosed(&route, "CAUnavailable", &["refused"]);
    assert!(status["nextAttemptAt"].is_string(), "{status}");

    lab.ca.heal();
    route.wait_served();
}

fn the_ca_answers_with_an_error_page_and_then_a_bare_429(lab: &Lab) {
    let outage = lab.ca.always(Step::NewOrder, Fault::html_page(502));
    lab.install().arg("--cert-order-backoff-initial=1s").start();
    let route = lab.route("shop").create();

    let status = diagnosed(&route, "CAUnavailable", &["502"]);
    assert!(!status.to_string().contains("<html>"), "{status}");
    let warning = route.wait_warning("CAUnavailable", &["502"]);
    assert!(!warning.message.contains("maintenance"), "a fetched page was echoed: {warning}");

    lab.ca.once(Step::NewOrder, Fault::Answer(Reply::new(429, "")));
    outage.lift();
    route.wait_warning("RateLimited", &[]);
    route.wait_served();
    assert_eq!(lab.ca.orders(), 1);
}

fn the_cas_certificate_is_not_trusted(lab: &Lab) {
    let ca = lab.add_ca(CaOptions { untrusted: true, ..CaOptions::default() });
    let issuer = lab.issuer("private").ca(&ca);
    issuer.apply();
    lab.install().apply();
    let route = lab.route("shop").create();

    diagnosed(&route, "CAUnavailable", &["certificate", "caBundle"]);
    assert!(ca.log().is_empty());

    // Not the first of the bundle, since some clients read no further.
    issuer.acme(json!({"caBundle": Authority::new("Another root").root() + &ca.bundle})).apply();
    route.wait_served();
}

fn the_clock_is_skewed(lab: &Lab) {
    lab.ca.skew_clock(3 * 3600);
    lab.start();
    let route = lab.route("shop").create();

    promptly(secs(15), "ClockSkewed", || route.wait_warning("ClockSkewed", &["clock", "3h"]));

    route.wait_served();
}

fn an_annotation_has_a_mistyped_value_or_key(lab: &Lab) {
    lab.start();
    let bad_value = lab.route("bad-value").annotation("key-algorithm", "rsa-2084").create();
    let yes_for_true = lab.route("yes-for-true").annotation(TLS_ACME, "yes").create();

    diagnosed(&bad_value, "InvalidAnnotation", &["key-algorithm", "rsa-2084", "rsa-2048"]);
    yes_for_true.wait_warning("InvalidAnnotation", &["yes", "true"]);
    assert_eq!(lab.ca.orders(), 0);
    let bad_key = lab.route("bad-key").annotation("secretname", "shop-tls").create();
    bad_key.wait_warning("InvalidAnnotation", &["acme.openshift.io/secretname", "secret-name"]);

    bad_value.annotate("key-algorithm", "rsa-2048");
    yes_for_true.annotate(TLS_ACME, " True ");
    bad_key.unannotate("secretname");
    assert_eq!(bad_value.wait_served().key_algorithm, "rsa-2048");
    yes_for_true.wait_served();
    bad_key.wait_served();
}
