//! Ingresses on OpenShift, where the exposers are Routes.

use lab::ingress::Ingress;
use lab::{
    Authority, Controller, Identity, Json, Lab, STATUS, TLS_ACME, app, assert_says, eventually, secs, throughout,
};
use serde_json::{Value, json};

use crate::endurance::wait_settled;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        routes_generated_from_it_are_served_and_never_written_to,
        one_whose_route_no_router_selects_is_not_ready,
        a_live_one_keeps_its_routes_when_tls_is_added_and_the_order_fails,
        copies_of_the_pair_in_a_taken_secret_are_renewed_or_named,
        each_of_three_names_has_its_own_state_until_all_is_mended,
        a_bad_name_added_later_is_named_and_the_old_certificate_stays,
        each_secret_gets_one_certificate_for_all_that_name_it,
        a_secret_is_adopted_only_if_nothing_else_manages_it,
        one_that_asks_cert_manager_is_left_alone,
        without_the_flag_it_is_left_alone_and_its_route_says_why,
        an_incomplete_one_is_told_what_to_add,
        no_exposer_is_made_beside_one_of_another_kind_that_no_watch_has_shown,
    ]
}

const SHOP: &str = "shop.apps.example.com";
const WWW: &str = "www.apps.example.com";
const API: &str = "api.apps.example.com";

fn start(lab: &Lab) -> Controller<'_> {
    lab.install().component("ingress").start()
}

/// One pass of OpenShift's controller: a Route for each rule, with the Ingress's annotations and its
/// Secret's certificate. Applying it again undoes any edit. While that Secret is missing, the Routes are deleted.
fn generate_routes(lab: &Lab, ingress: &Ingress) {
    let object = ingress.get();
    let owner = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "name": ingress.name,
        "uid": object["metadata"]["uid"],
        "controller": true,
    });
    let secret = object["spec"]["tls"][0]["secretName"].as_str().map(|name| lab.kube.get("secrets", &lab.shop, name));
    if secret == Some(None) {
        let numbers = 0..object["spec"]["rules"].items().len();
        return numbers.for_each(|number| lab.kube.delete("routes", &lab.shop, &format!("{}-{number}", ingress.name)));
    }
    let secret = secret.flatten();
    let tls = secret.map(|secret| {
        json!({"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect", "certificate": secret.secret_value("tls.crt"), "key": secret.secret_value("tls.key")})
    });
    for (number, rule) in object["spec"]["rules"].items().iter().enumerate() {
        let metadata = json!({"ownerReferences": [owner], "annotations": object["metadata"]["annotations"]});
        let route = lab.route(&format!("{}-{number}", ingress.name)).host(rule["host"].text());
        let route = route.with(json!({"metadata": metadata, "spec": {"tls": tls}}));
        lab.kube.as_manager("ingress-to-route").apply(&route.manifest);
    }
}

fn name_in<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["names"].items().iter().find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

fn put_tls_secret(lab: &Lab, metadata: Value, identity: &Identity) -> Value {
    let data = json!({"tls.crt": identity.chain, "tls.key": identity.key});
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "stringData": data});
    secret["metadata"] = metadata;
    secret["metadata"]["namespace"] = json!(lab.shop);
    lab.developer.create(&secret)
}

fn routes_generated_from_it_are_served_and_never_written_to(lab: &Lab) {
    start(lab);
    let ingress = lab.ingress("shop", &[SHOP, WWW]).create();

    for host in [SHOP, WWW] {
        let (reply, served) = eventually("the router to serve it", || {
            generate_routes(lab, &ingress);
            lab.fetch(host, "/")
        });
        assert_eq!((reply.text().as_str(), served), (app::PAGE, ingress.wait_certificate(0, &[SHOP, WWW])));
    }

    ingress.wait_event("Issued", &[SHOP, WWW]);
    ingress.wait_status("Ready", |status| status["state"] == "Ready");
    throughout(secs(3), "no Route but an exposer is written", || {
        generate_routes(lab, &ingress);
        lab.api.writes().iter().all(|write| write.resource != "routes" || !write.name.starts_with("shop-"))
    });
    assert_eq!((lab.ca.orders(), lab.router.rejections()), (1, Vec::new()));
    assert_eq!(lab.kube.get("secrets", &lab.shop, "shop-tls").expect("the Secret")["type"], "kubernetes.io/tls");
    assert_says(&lab.route_acme("explain shop-0").success(), &[SHOP, WWW]);
}

fn a_live_one_keeps_its_routes_when_tls_is_added_and_the_order_fails(lab: &Lab) {
    start(lab);
    let ingress = lab.ingress("shop", &[SHOP]).spec(json!({"tls": null})).create();
    generate_routes(lab, &ingress);
    lab.ca.down();

    ingress.patch(json!({"spec": {"tls": [{"hosts": [SHOP], "secretName": "shop-tls"}]}}));

    let placeholder = eventually("the placeholder", || lab.kube.get("secrets", &lab.shop, "shop-tls"));
    assert_eq!((placeholder["type"].text(), &*placeholder.secret_value("tls.key")), ("kubernetes.io/tls", ""));
    ingress.wait_event("CAUnavailable", &[]);
    generate_routes(lab, &ingress);
    eventually("the site", || lab.fetch_plain(SHOP, "/").is_ok_and(|reply| reply.status != 503));
    assert!(lab.kube.get("routes", &lab.shop, "shop-0").is_some());
    lab.ca.heal();
    ingress.wait_certificate(0, &[SHOP]);
    assert_eq!(lab.kube.list("secrets", &lab.shop, "").iter().filter(|it| it.name().contains("replaced")).count(), 0);
}

fn copies_of_the_pair_in_a_taken_secret_are_renewed_or_named(lab: &Lab) {
    start(lab);
    let old = Authority::new("Elsewhere").issue_valid(SHOP, -80..10);
    put_tls_secret(lab, json!({"name": "shop-tls"}), &old);
    let copies = json!({"tls-combined.pem": format!("{}{}", old.key, old.chain), "keystore.p12": "theirs"});
    lab.kube.patch("secrets", &lab.shop, "shop-tls", &json!({"stringData": copies}));

    let ingress = lab.ingress("shop", &[SHOP]).create();

    ingress.wait_event("Issued", &[]);
    ingress.wait_event("Conflict", &["does not renew keystore.p12"]);
    let secret = lab.kube.get("secrets", &lab.shop, "shop-tls").unwrap();
    let [combined, key, chain] = ["tls-combined.pem", "tls.key", "tls.crt"].map(|key| secret.secret_value(key));
    assert!(chain != old.chain && combined.contains(key.trim()) && combined.contains(chain.trim()));
}

fn each_of_three_names_has_its_own_state_until_all_is_mended(lab: &Lab) {
    let (missing, wildcard) = ("missing.example.net", "*.shop.example.org");
    let knot = lab.knot(&[("example.org", "")]);
    let set_solvers = |solvers: Value| lab.issuer("pebble").acme(json!({"solvers": solvers})).apply();
    set_solvers(json!([{"https01": {}}]));
    lab.install().component("ingress").apply();
    let ingress = lab.ingress("shop", &[SHOP, missing, wildcard]).create();
    ingress.wait_event("InvalidIssuer", &["https01", "http01"]);

    set_solvers(json!([{"http01": {}}]));
    let status = ingress.wait_status("both faults", |status| {
        name_in(status, missing)["reason"] == "SelfCheckFailed" && name_in(status, wildcard)["reason"] == "NeedsDNS01"
    });
    assert_says(name_in(&status, missing)["message"].text(), &["no such name"]);
    assert_says(name_in(&status, SHOP)["message"].text(), &["waits for the other names"]);
    ingress.wait_event("NeedsDNS01", &[wildcard]);
    ingress.wait_event("SelfCheckFailed", &[missing]);
    assert_says(
        &lab.route_acme("explain ingress/shop").failure(),
        &[SHOP, missing, "no such name", wildcard, "DNS-01"],
    );
    assert_eq!(lab.ca.orders(), 0);

    set_solvers(json!([{"http01": {}}, lab.dns_solver(&knot, "example.org")]));
    ingress.wait_status("one fault", |status| {
        let is_proved = |name| name_in(status, name)["message"].text().contains("validated");
        is_proved(SHOP) && is_proved(wildcard) && name_in(status, missing)["reason"] == "SelfCheckFailed"
    });
    lab.dns.point(missing, lab.router.public);

    ingress.wait_certificate(0, &[SHOP, missing, wildcard]);
    ingress.wait_status("three ready names", |status| {
        [SHOP, missing, wildcard].iter().all(|name| name_in(status, name)["state"] == "Ready")
    });
    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (1, 0));
}

fn a_bad_name_added_later_is_named_and_the_old_certificate_stays(lab: &Lab) {
    start(lab);
    let ingress = lab.ingress("shop", &[SHOP]).create();
    let old = ingress.wait_certificate(0, &[SHOP]);
    let missing = "missing.example.net";

    let rules = [SHOP, missing].map(|host| json!({"host": host}));
    ingress.patch(json!({"spec": {"tls": [{"hosts": [SHOP, missing], "secretName": "shop-tls"}], "rules": rules}}));

    ingress.wait_event("SelfCheckFailed", &[missing, "no such name"]);
    assert_eq!(ingress.certificate(0), Some(old));
    lab.dns.point(missing, lab.router.public);
    ingress.wait_certificate(0, &[SHOP, missing]);
    assert_eq!(lab.ca.issued(), 2);
}

fn each_secret_gets_one_certificate_for_all_that_name_it(lab: &Lab) {
    let (blog, entry) = ("blog.apps.example.com", |host, secret| json!({"hosts": [host], "secretName": secret}));
    let entries = [entry(SHOP, "shared"), entry(WWW, "shared"), entry(blog, "own")];
    let first = lab.ingress("first", &[SHOP, WWW, blog]).spec(json!({"tls": entries})).create();
    let second = lab.ingress("second", &[API]).spec(json!({"tls": [entry(API, "shared")]})).create();

    start(lab);

    let shared = second.wait_certificate(0, &[SHOP, WWW, API]);
    first.wait_certificate(2, &[blog]);
    for ingress in [&first, &second] {
        ingress.wait_status("Ready", |status| status["state"] == "Ready");
    }
    wait_settled(lab);
    assert_eq!((first.certificate(0), lab.ca.orders()), (Some(shared), 2));
}

fn a_secret_is_adopted_only_if_nothing_else_manages_it(lab: &Lab) {
    start(lab);
    let authority = Authority::new("Elsewhere");
    let (good, expired) = (authority.issue(SHOP), authority.issue_valid(WWW, -90..-1));
    put_tls_secret(lab, json!({"name": "good-tls"}), &good);
    put_tls_secret(lab, json!({"name": "expired-tls"}), &expired);
    let metadata = json!({"name": "taken-tls", "annotations": {"cert-manager.io/certificate-name": "api"}});
    let taken = put_tls_secret(lab, metadata, &authority.issue_valid(API, -90..-1));

    let [adopted, renewed, refused] =
        [("good", SHOP), ("expired", WWW), ("taken", API)].map(|(name, host)| lab.ingress(name, &[host]).create());

    adopted.wait_event("Adopted", &[SHOP]);
    renewed.wait_event("Issued", &[WWW]);
    refused.wait_event("Conflict", &["taken-tls", "cert-manager"]);
    wait_settled(lab);
    assert_eq!(adopted.certificate(0), Some(good.certificate()));
    assert_eq!((lab.kube.get("secrets", &lab.shop, "taken-tls"), lab.ca.orders()), (Some(taken), 1));
    lab.kube.delete("secrets", &lab.shop, "taken-tls");
    refused.wait_certificate(0, &[API]);
}

fn one_that_asks_cert_manager_is_left_alone(lab: &Lab) {
    start(lab);
    let theirs = [("issuer", WWW), ("cluster-issuer", API)]
        .map(|(key, host)| lab.ingress(key, &[host]).annotation(&format!("cert-manager.io/{key}"), "theirs").create());

    lab.ingress("ours", &[SHOP]).create().wait_certificate(0, &[SHOP]);

    wait_settled(lab);
    for ingress in theirs {
        assert_eq!((ingress.status(), ingress.events(), ingress.certificate(0)), (Value::Null, Vec::new(), None));
    }
    assert_eq!(lab.ca.orders(), 1);
}

fn without_the_flag_it_is_left_alone_and_its_route_says_why(lab: &Lab) {
    // With the rights, so that only the flag keeps it away.
    lab.install().component("ingress").arg("--ingress=false").start();
    let ingress = lab.ingress("shop", &[SHOP]).spec(json!({"tls": null})).create();

    generate_routes(lab, &ingress);

    eventually("the Route's event", || {
        lab.events(&lab.shop, "shop-0").iter().any(|event| event.says("IngressDisabled", &["shop", "--ingress"]))
    });
    wait_settled(lab);
    assert!(lab.api.requests().iter().all(|request| request.resource != "ingresses"));
    assert_eq!((ingress.get().annotation(TLS_ACME), ingress.get().annotation(STATUS)), ("true", ""));
    assert_eq!(lab.ca.orders(), 0);
}

fn an_incomplete_one_is_told_what_to_add(lab: &Lab) {
    start(lab);
    let create = |name: &str, tls: Value| lab.ingress(name, &[SHOP]).spec(json!({"tls": tls})).create();

    let no_tls = create("no-tls", Value::Null);
    let no_secret = create("no-secret", json!([{"hosts": [SHOP]}]));
    let no_hosts = create("no-hosts", json!([{"secretName": "no-hosts"}]));

    no_tls.wait_event("InvalidHost", &["no spec.tls", "Add spec.tls with the hosts and a secretName"]);
    no_secret.wait_event("InvalidHost", &["spec.tls[0] has no secretName", "Add the name"]);
    no_hosts.wait_event("InvalidHost", &["spec.tls[0] has no hosts", "List the hosts"]);
    assert_eq!(lab.ca.orders(), 0);
    let no_rule = create("no-rule", json!([{"hosts": [WWW], "secretName": "no-rule"}]));
    no_rule.wait_event("InvalidHost", &[WWW, "no rule serves it", "Add a rule"]);
    no_secret.patch(json!({"spec": {"tls": [{"hosts": [SHOP], "secretName": "fixed"}]}}));
    no_secret.wait_certificate(0, &[SHOP]);
}

fn no_exposer_is_made_beside_one_of_another_kind_that_no_watch_has_shown(lab: &Lab) {
    start(lab);
    let found = lab::Reply::json(200, &json!({"metadata": {"name": "exposer-of-another-leader"}}));
    let other_kind = lab.api.always("get", "ingresses", lab::Fault::Answer(found));
    let route = lab.route("shop").create();

    eventually("a second look", || other_kind.hits() >= 2);

    assert!(lab.api.sent("create", "routes").is_empty());
    other_kind.lift();
    route.wait_served();
}

fn one_whose_route_no_router_selects_is_not_ready(lab: &Lab) {
    start(lab);
    let ingress = lab.ingress("shop", &[SHOP]).create();
    ingress.wait_status("Ready", |status| status["state"] == "Ready");
    lab.router.set(|options| options.selector = Some(("shard".into(), "public".into())));

    generate_routes(lab, &ingress);

    let status = ingress.wait_status("NotAdmitted", |status| status["reason"] == "NotAdmitted");
    assert!(status["state"] != "Ready" && status["message"].text().contains("No router has admitted"), "{status}");
}
