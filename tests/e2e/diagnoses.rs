//! Each cause of a missing certificate is named on the Route, and mending it is all that it takes.

use std::net::Ipv6Addr;

use lab::base::addresses::HTTP_PORT;
use lab::dns::address_record;
use lab::{
    CaOptions, Fault, Json, Lab, Reply, Route, Step, TLS_ACME, eventually, let_a_second_pass, promptly, router_service,
    secs,
};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        no_such_name_in_dns,
        dns_points_elsewhere,
        an_aaaa_record_does_not_answer,
        port_80_is_closed,
        a_redirect_drops_the_path,
        a_redirect_goes_to_a_port_that_no_ca_follows,
        another_server_answers,
        the_router_cannot_reach_the_responder,
        no_router_admits_the_route,
        no_router_admits_the_exposer,
        another_namespace_has_claimed_the_host,
        there_is_no_issuer,
        the_named_issuer_is_missing_and_the_usable_ones_are_listed,
        the_issuer_does_not_parse,
        the_issuer_has_https01_for_http01,
        a_wildcard_needs_dns01,
        caa_forbids_the_ca,
        the_ca_refuses_a_local_name,
        the_host_is_an_ip_address,
        the_host_is_too_long,
        the_right_to_create_services_is_missing,
        the_right_to_set_a_host_is_missing,
        the_cas_own_words_are_passed_on_and_cut_short,
        a_problem_that_lasts_is_counted_in_one_event,
        the_ca_is_down,
        the_ca_answers_with_an_error_page,
        the_cas_certificate_is_not_trusted,
        the_clock_is_skewed,
        an_annotation_has_a_mistyped_value,
        an_annotation_has_a_mistyped_key,
        the_main_annotation_says_yes_for_true,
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

/// For a fault of the host's address: only the self check sees it, so no validation is spent.
#[track_caller]
fn seen_by_the_self_check_until_dns_is_mended(lab: &Lab, parts: &[&str]) {
    lab.start();
    let route = lab.route("shop").create();

    let status = diagnosed(&route, "SelfCheckFailed", parts);
    assert!(status["nextAttemptAt"].is_string(), "{status}");
    assert!(!format!("{status} {:?}", route.events()).contains("Parked"), "a fetched body must not be echoed");

    lab.dns.restore(HOST);
    route.wait_served();
    assert_eq!(lab.ca.failed_validations(), 0);
}

fn no_such_name_in_dns(lab: &Lab) {
    lab.dns.remove(HOST);
    seen_by_the_self_check_until_dns_is_mended(lab, &["no such name", HOST]);
}

fn dns_points_elsewhere(lab: &Lab) {
    let elsewhere = lab.web_server(|_| Reply::html(404, "Parked"));
    lab.dns.point("parking.example.net", elsewhere);
    lab.dns.alias(HOST, "parking.example.net");
    seen_by_the_self_check_until_dns_is_mended(lab, &["points elsewhere", &elsewhere.to_string(), "404"]);
}

fn an_aaaa_record_does_not_answer(lab: &Lab) {
    lab.dns.set(HOST, &[address_record(lab.router.public), address_record(Ipv6Addr::LOCALHOST)]);
    seen_by_the_self_check_until_dns_is_mended(lab, &["AAAA", "::1"]);
}

fn port_80_is_closed(lab: &Lab) {
    lab.dns.point(HOST, lab.closed_address());
    seen_by_the_self_check_until_dns_is_mended(lab, &["Port 80 is closed"]);
}

fn a_redirect_drops_the_path(lab: &Lab) {
    let front = lab.web_server(|request| match request.uri().path() {
        "/" => Reply::html(200, "Parked"),
        _ => Reply::redirect(&format!("http://{HOST}:{HTTP_PORT}/")),
    });
    lab.dns.point(HOST, front);
    seen_by_the_self_check_until_dns_is_mended(lab, &["redirect that drops the path"]);
}

fn a_redirect_goes_to_a_port_that_no_ca_follows(lab: &Lab) {
    lab.dns.point(HOST, lab.web_server(|request| Reply::redirect(&format!("http://{HOST}:28081{}", request.uri()))));
    seen_by_the_self_check_until_dns_is_mended(lab, &["will not follow", "port"]);
}

fn another_server_answers(lab: &Lab) {
    lab.dns.point(HOST, lab.web_server(|_| Reply::html(200, "Parked")));
    lab.dns.cluster.restore(&router_service("default"));
    seen_by_the_self_check_until_dns_is_mended(lab, &["Another server", "wrong body"]);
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

    diagnosed(&route, "ExposerRejected", &["exposer-labels"]);

    route.annotate("exposer-labels", "app.kubernetes.io/instance: shop");
    route.wait_served();
}

fn another_namespace_has_claimed_the_host(lab: &Lab) {
    let squatter = lab.route("shop").namespace(&lab.namespace("blog")).unmanaged().create();
    let_a_second_pass();
    lab.start();
    let route = lab.route("shop").create();

    diagnosed(&route, "NotAdmitted", &["HostAlreadyClaimed", "another namespace"]);
    assert_eq!(lab.ca.orders(), 0);

    squatter.delete();
    route.wait_served();
}

fn there_is_no_issuer(lab: &Lab) {
    lab.install().apply();
    let route = lab.route("shop").create();

    diagnosed(&route, "NoIssuer", &["no issuer", "Create"]);

    lab.issuer("pebble").apply();
    route.wait_served();
}

fn the_named_issuer_is_missing_and_the_usable_ones_are_listed(lab: &Lab) {
    lab.issuer("our-own").namespace(&lab.shop).apply();
    lab.start();
    let route = lab.route("shop").annotation("cert-issuer-name", "letsencrypt").create();

    diagnosed(&route, "NoIssuer", &["letsencrypt", "pebble", "our-own"]);

    route.annotate("cert-issuer-name", "pebble");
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

fn a_wildcard_needs_dns01(lab: &Lab) {
    lab.start();
    let wildcard =
        lab.route("shop").host("any.shop.apps.example.com").spec(json!({"wildcardPolicy": "Subdomain"})).create();

    let status = diagnosed(&wildcard, "NeedsDNS01", &["*.shop.apps.example.com", "dns01 solver"]);

    assert_eq!(status["names"][0]["name"], "*.shop.apps.example.com");
    assert_eq!(lab.ca.orders(), 0);
}

fn caa_forbids_the_ca(lab: &Lab) {
    let caa = lab.ca.fail_validations("caa", "CAA record for example.com prevents issuance");
    // Nothing but the CA can see this mended, so the next try comes with the back-off.
    lab.install().arg("--cert-order-backoff-initial=8s").start();
    let route = lab.route("shop").create();

    diagnosed(&route, "ValidationFailed", &["prevents issuance", "CAA records"]);

    caa.lift();
    route.wait_served();
}

#[track_caller]
fn refused_until_the_host_is_changed(lab: &Lab, spec: Value, parts: &[&str]) {
    lab.start();
    let route = lab.route("shop").spec(spec).create();

    diagnosed(&route, "InvalidHost", parts);

    route.patch(json!({"spec": {"host": HOST, "subdomain": null}}));
    route.wait_served();
    assert_eq!(lab.ca.orders(), 1);
}

fn the_ca_refuses_a_local_name(lab: &Lab) {
    let refusal =
        Fault::problem(400, "rejectedIdentifier", "Cannot issue for \"shop.local\": not under a public suffix");
    lab.ca.hook(move |request| (request.names() == ["shop.local"]).then(|| refusal.clone()));
    refused_until_the_host_is_changed(lab, json!({"host": "shop.local"}), &["shop.local"]);
}

fn the_host_is_an_ip_address(lab: &Lab) {
    refused_until_the_host_is_changed(lab, json!({"host": "127.0.0.1"}), &["IP address"]);
}

fn the_host_is_too_long(lab: &Lab) {
    // The API server limits a host, but not a subdomain and the router's domain together.
    let subdomain = vec!["a".repeat(60); 4].join(".");
    refused_until_the_host_is_changed(lab, json!({"host": null, "subdomain": subdomain}), &["longer than 253"]);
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

fn the_ca_answers_with_an_error_page(lab: &Lab) {
    let outage = lab.ca.always(Step::NewOrder, Fault::html_page(502));
    lab.start();
    let route = lab.route("shop").create();

    let status = diagnosed(&route, "CAUnavailable", &["502"]);
    assert!(!status.to_string().contains("<html>"), "{status}");

    outage.lift();
    route.wait_served();
}

fn the_cas_certificate_is_not_trusted(lab: &Lab) {
    let ca = lab.add_ca(CaOptions { untrusted: true, ..CaOptions::default() });
    let issuer = lab.issuer("private").ca(&ca);
    issuer.apply();
    lab.install().apply();
    let route = lab.route("shop").create();

    diagnosed(&route, "CAUnavailable", &["certificate", "caBundle"]);

    issuer.acme(json!({"caBundle": ca.bundle})).apply();
    route.wait_served();
}

fn the_clock_is_skewed(lab: &Lab) {
    lab.ca.skew_clock(3 * 3600);
    lab.start();
    let route = lab.route("shop").create();

    promptly(secs(15), "ClockSkewed", || route.wait_warning("ClockSkewed", &["clock", "3h"]));

    route.wait_served();
}

fn an_annotation_has_a_mistyped_value(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("key-algorithm", "rsa-2084").create();

    diagnosed(&route, "InvalidAnnotation", &["key-algorithm", "rsa-2084", "rsa-2048"]);
    assert_eq!(lab.ca.orders(), 0);

    route.annotate("key-algorithm", "rsa-2048");
    assert_eq!(route.wait_served().key_algorithm, "rsa-2048");
}

fn an_annotation_has_a_mistyped_key(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("secretname", "shop-tls").create();

    route.wait_warning("InvalidAnnotation", &["acme.openshift.io/secretname", "secret-name"]);

    route.unannotate("secretname");
    route.wait_served();
}

fn the_main_annotation_says_yes_for_true(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation(TLS_ACME, "yes").create();

    route.wait_warning("InvalidAnnotation", &["yes", "true"]);
    assert_eq!(lab.ca.orders(), 0);

    route.annotate(TLS_ACME, " True ");
    route.wait_served();
}
