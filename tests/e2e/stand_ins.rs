//! The lab's stand-ins refuse what OpenShift refuses. Were they lenient, the other tests would prove little.

use lab::app::PAGE;
use lab::promises::Promise;
use lab::{
    Authority, Identity, Json, Lab, ProxyProtocol, Route, RouterOptions, User, eventually, let_a_second_pass, secs,
};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        the_router_refuses_younger_claims_and_bad_certificates,
        the_router_serves_by_path_policy_and_server_name,
        the_router_demands_the_proxy_header_and_reloads_late,
        the_api_server_keeps_openshifts_rules,
        the_checker_sees_a_broken_promise_in_the_audit_log,
    ]
}

fn wait_refused(lab: &Lab, route: &Route, reason: &str) {
    eventually(&format!("{} to be refused with {reason}", route.name), || {
        lab.router.rejections().iter().any(|(name, rejection)| *name == route.name && rejection.reason == reason)
    });
}

fn wait_plain_status(lab: &Lab, host: &str, path: &str, status: u16) {
    eventually(&format!("{status} for {host}{path}"), || {
        lab.fetch_plain(host, path).is_ok_and(|reply| reply.status == status)
    });
}

fn the_router_refuses_younger_claims_and_bad_certificates(lab: &Lab) {
    let blog = lab.namespace("blog");
    let host = lab.route("shop").passthrough().create().host();
    let_a_second_pass();

    let on_host = |name| lab.route(name).host(&host);
    wait_refused(lab, &on_host("same-path").create(), "HostAlreadyClaimed");
    wait_refused(lab, &on_host("other-namespace").path("/a").namespace(&blog).create(), "HostAlreadyClaimed");
    wait_refused(
        lab,
        &on_host("edge").path("/b").spec(json!({"tls": {"termination": "edge"}})).create(),
        "HostAlreadyClaimed",
    );
    on_host("plain").path("/c").create().wait_admitted();

    let authority = Authority::new("Some CA");
    let (one, other) = (authority.issue("one.example.com"), authority.issue("other.example.com"));
    let stale = json!({"tls": {"caCertificate": Authority::new("Another CA").root()}});
    wait_refused(lab, &lab.route("stale").holding(&one).spec(stale).create(), "ExtendedValidationFailed");
    wait_refused(
        lab,
        &lab.route("mismatch").holding(&Identity { key: other.key, ..one }).create(),
        "ExtendedValidationFailed",
    );
}

fn the_router_serves_by_path_policy_and_server_name(lab: &Lab) {
    let (authority, host) = (Authority::new("Some CA"), "shop.apps.example.com");
    let identity = authority.issue(host);
    lab.route("shop")
        .reencrypt()
        .holding(&identity)
        .spec(json!({"tls": {"termination": "reencrypt", "insecureEdgeTerminationPolicy": "Redirect"}}))
        .create();
    lab.route("open").host(host).path("/open").create();
    lab.route("broken").host(host).path("/open/broken").spec(json!({"to": {"name": "no-such-service"}})).create();
    let walled = lab.route("walled").annotation("haproxy.router.openshift.io/ip_allowlist", "203.0.113.0/24").create();
    walled.wait_admitted();

    wait_plain_status(lab, host, "/opening", 302);
    wait_plain_status(lab, host, "/open/door", 200);
    wait_plain_status(lab, host, "/open/broken", 503);
    wait_plain_status(lab, "unknown.apps.example.com", "/", 503);
    assert!(lab.fetch_plain(&walled.host(), "/").is_err());

    let (page, served) = lab.fetch_trusting(&authority.root(), host, "/").unwrap();
    assert_eq!((page.text().as_str(), served), (PAGE, identity.certificate()));
    assert!(lab.fetch(host, "/").is_err(), "a browser must not trust that certificate");
}

fn the_router_demands_the_proxy_header_and_reloads_late(lab: &Lab) {
    let shard =
        lab.add_router(RouterOptions { proxy_protocol: Some(ProxyProtocol::V2), ..RouterOptions::shard("blue") });
    let route = lab.route("shop").label("shard", "blue").spec(json!({"host": null, "subdomain": "shop"})).create();
    let host = "shop.blue.example.com";
    wait_plain_status(lab, host, "/", 200);
    lab.dns.point(host, shard.internal);
    assert!(lab.fetch_plain(host, "/").is_err());

    lab.dns.restore(host);
    shard.set(|router| router.reload_delays = vec![secs(0), secs(3600)]);
    route.delete();
    wait_plain_status(lab, host, "/", 503);
    wait_plain_status(lab, host, "/", 200);
}

fn the_api_server_keeps_openshifts_rules(lab: &Lab) {
    // New rights count a little late, so the first refusals may be for the want of them.
    let refused = |user: User, object: Value, words: &[&str]| {
        eventually(&format!("a refusal that says {words:?}"), || {
            let refusal = lab.cluster.client(user).try_create(&object).unwrap_err().to_string();
            words.iter().all(|word| refusal.contains(word)).then_some(()).ok_or(refusal)
        });
    };
    lab.oc("create role editor --verb=create --resource=routes").success();
    lab.oc("create rolebinding editor --role=editor --user=visitor").success();
    refused(User::Visitor, lab.route("chosen").manifest, &["422", "spec.host"]);
    let generated =
        lab.cluster.client(User::Visitor).create(&lab.route("generated").spec(json!({"host": null})).manifest);
    assert_eq!(generated["spec"]["host"], format!("generated-{}.apps.example.com", lab.shop));

    let edge = |tls| lab.route("edge").spec(json!({"tls": {"termination": "edge"}})).spec(json!({"tls": tls})).manifest;
    refused(User::Developer, edge(json!({"externalCertificate": {"name": "tls"}})), &["422", "router serviceaccount"]);
    lab.require_hsts(&lab.shop);
    let mut slice = lab.kube.get("endpointslices", &lab.shop, "app").unwrap();
    slice["metadata"] = json!({"name": "copy", "namespace": lab.shop});
    refused(User::Developer, slice.clone(), &["403", "cannot create"]);

    lab.tool("oc")
        .user(User::ClusterAdmin)
        .words("create role slicer --verb=create --resource=endpointslices")
        .run()
        .success();
    lab.tool("oc")
        .user(User::ClusterAdmin)
        .words("create rolebinding slicer --role=slicer --user=visitor")
        .run()
        .success();
    refused(User::Visitor, slice, &["403", "address is not allowed"]);
    refused(User::Developer, edge(json!({})), &["403", "HSTS"]);
}

fn the_checker_sees_a_broken_promise_in_the_audit_log(outer: &Lab) {
    // A lab of its own, since this one's history is checked when the test ends.
    let lab = Lab::sharing(&outer.cluster, &outer.product);
    let route = lab.route("shop").create();
    route.wait_admitted();
    lab.oc("create serviceaccount openshift-acme").success();
    lab.oc(&format!("create rolebinding acme --clusterrole=admin --serviceaccount={}:openshift-acme", lab.shop))
        .success();
    let token = lab.oc("create token openshift-acme").success();
    assert!(lab.check_promises().is_ok());

    let label = format!("--token={} label route shop touched=yes", token.trim());
    eventually("the new rights to count", || lab.oc(&label).code == 0);

    assert_eq!(route.get().label("touched"), "yes");
    let violation = eventually("the write in the audit log", || lab.check_promises().err());
    assert_eq!(violation.promise, Promise::NeverWorse);
}
