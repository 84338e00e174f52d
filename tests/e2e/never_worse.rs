//! What default settings must never do: take a host down, lose a key, or let a tenant at what is not theirs.

use lab::outside::{AcmeDns, Knot};
use lab::{Authority, Fault, Json, Lab, Step, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::dns01::{self, TXT_NAME, ZONE, put_secret};
use crate::endurance::{this_moment, wait_settled};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_second_routes_throw_away_pair_never_reaches_the_live_route,
        an_external_certificate_stays_in_its_secret_and_is_renewed_there,
        a_managed_namespace_keeps_a_route_that_we_have_pointed_at_its_secret,
        a_host_that_only_a_wildcard_answers_for_gets_no_txt_record,
        a_grant_for_the_wildcard_leaves_its_zone_to_everyone_else,
        a_tenants_endpoint_is_sent_only_a_secret_that_is_labelled_for_it,
        a_tenants_acme_dns_account_goes_to_another_server_only_if_it_is_labelled,
        a_host_that_a_tenant_writes_into_a_status_gets_no_certificate,
        a_subdomain_host_counts_only_under_an_ingress_controllers_domain: alone,
        a_tls_secret_never_becomes_an_account_key,
        only_namespaces_that_no_user_can_create_may_read_the_metrics,
    ]
}

const HOST: &str = "shop.apps.example.com";

fn a_second_routes_throw_away_pair_never_reaches_the_live_route(lab: &Lab) {
    lab.start();
    let live = lab.route("shop").create();
    let ours = live.wait_served();
    lab::let_a_second_pass();

    let chart = lab.route("chart").host(HOST).path("/api").holding(&Authority::new("Helm").issue(HOST)).create();

    chart.wait_event("Replaced", &["chart-replaced"]);
    wait_settled(lab);
    assert_eq!([live.certificate(), chart.certificate()], [Some(ours.clone()), Some(ours)]);
    assert_eq!(lab.ca.orders(), 1);
}

fn an_external_certificate_stays_in_its_secret_and_is_renewed_there(lab: &Lab) {
    lab.start();
    let bought = Authority::new("Bought").issue(HOST);
    lab.put_pair(&lab.shop, "bought", &bought);
    let (api, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "theirs", "namespace": lab.shop}));
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["bought"], "verbs": ["get", "list", "watch"]});
    lab.kube.create(&json!({"apiVersion": api, "kind": "Role", "metadata": metadata, "rules": [rule]}));
    let (role, router) = (
        json!({"kind": "Role", "name": "theirs"}),
        json!({"kind": "ServiceAccount", "name": "router", "namespace": "openshift-ingress"}),
    );
    lab.kube.create(
        &json!({"apiVersion": api, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": [router]}),
    );
    let tls = json!({"termination": "edge", "externalCertificate": {"name": "bought"}});

    let route = lab.route("shop").unmanaged().create();
    let link = json!({"spec": {"tls": tls}});
    eventually("the API server to know of the grant", || {
        lab.kube.try_patch("routes", &lab.shop, "shop", &link).is_ok()
    });
    route.annotate(lab::TLS_ACME, "true");

    route.wait_event("Adopted", &[HOST]);
    assert_eq!((lab.pair_in(&lab.shop, "bought").unwrap().chain, lab.ca.orders()), (bought.chain.clone(), 0));
    route.annotate("renew", &this_moment());
    route.wait_replaced(&bought.certificate());
    route.wait_event("Replaced", &["bought-replaced"]);
    route.wait_status("state", "Ready");
    assert_eq!((&route.spec()["tls"], lab.kube.list("roles", &lab.shop, "").len()), (&tls, 1));
}

fn a_managed_namespace_keeps_a_route_that_we_have_pointed_at_its_secret(lab: &Lab) {
    lab.expect_managed_namespace(&lab.shop);
    let managed = json!({"metadata": {"annotations": {"acme.openshift.io/manage-routes": "true"}}});
    lab.kube.patch("namespaces", "", &lab.shop, &managed);
    lab.install().layout(lab::Layout::ClusterWide).component("secret-delivery").start();
    let edge = json!({"tls": {"termination": "edge"}});
    let route = lab.route("shop").unmanaged().spec(edge).annotation("delivery", "secret").create();
    let first = route.wait_served();
    route.wait_status("state", "Ready");

    route.unannotate("delivery");
    route.annotate("renew", &this_moment());

    let second = route.wait_replaced(&first);
    route.wait_status("serial", &second.serial);

    route.annotate(lab::TLS_ACME, "false");
    eventually("our status to go", || route.get()["metadata"]["annotations"]["acme.openshift.io/status"].is_null());
    route.unannotate(lab::TLS_ACME);
    route.annotate("renew", &this_moment());

    route.wait_replaced(&second);
    assert_eq!(route.spec()["tls"]["key"], Value::Null);
}

fn a_host_that_only_a_wildcard_answers_for_gets_no_txt_record(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "* A 192.0.2.1\nown A 192.0.2.1")]);
    put_secret(lab, &lab.home, "tsig", json!({"secret": Knot::SECRET}));
    let mut solver = json!({"dnsZones": [ZONE], "namespaces": [lab.shop], "dns01": dns01::rfc2136(&knot, Knot::KEY)});
    let set_solvers = |solvers: Value| lab.issuer("dns").acme(json!({"solvers": solvers})).apply();
    set_solvers(json!([solver]));
    dns01::install(lab).apply();

    dns01::route(lab, "own").create().wait_served();
    let shop = dns01::route(lab, "shop").create();
    shop.wait_warning("NotAllowed", &["only through a wildcard", "allowHidingHosts"]);
    assert_eq!(lab.ca.orders(), 1);

    let validating = lab.ca.always(Step::Validate, Fault::Hold);
    set_solvers(json!([{"http01": {}}, solver]));
    validating.wait_for_hit();
    assert_eq!((knot.texts(TXT_NAME), lab.exposers().len()), (Vec::new(), 1));
    validating.lift();
    shop.wait_served();

    solver["dns01"]["allowHidingHosts"] = json!(true);
    set_solvers(json!([solver]));
    assert_eq!(dns01::route(lab, "allowed").create().wait_served().names, ["allowed.example.org"]);
}

fn a_grant_for_the_wildcard_leaves_its_zone_to_everyone_else(lab: &Lab) {
    let (knot, other) = (lab.knot(&[(ZONE, "")]), lab.namespace("other"));
    put_secret(lab, &lab.home, "tsig", json!({"secret": Knot::SECRET}));
    lab.issuer("first").apply();
    lab::let_a_second_pass();
    let solver =
        json!({"dnsNames": ["*.example.org"], "namespaces": [other], "dns01": dns01::rfc2136(&knot, Knot::KEY)});
    lab.issuer("wildcard").acme(json!({"solvers": [solver]})).apply();
    dns01::install(lab).serving(&[&lab.shop, &other]).apply();

    let tenants = dns01::route(lab, "shop").create();
    let wildcard = dns01::route(lab, "any").namespace(&other).spec(json!({"wildcardPolicy": "Subdomain"}));

    tenants.wait_status("issuer", "first");
    tenants.wait_served();
    tenants.delete();
    assert_eq!(wildcard.create().wait_certificate().names, ["*.example.org"]);
}

fn a_tenants_endpoint_is_sent_only_a_secret_that_is_labelled_for_it(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    let cloudflare = lab.cloudflare(&knot, ZONE);
    let data = json!({"token": lab::outside::Cloudflare::TOKEN});
    let metadata = json!({"name": "database", "namespace": lab.shop});
    lab.kube.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    let settings = json!({"endpoint": cloudflare.url, "apiTokenSecretRef": {"name": "database", "key": "token"}});
    dns01::own_issuer(lab, &lab.shop, json!({"cloudflare": settings}));
    dns01::install(lab).apply();

    let route = dns01::route(lab, "shop").create();

    route.wait_warning("NotAllowed", &["database", "issuer-use=true"]);
    assert_eq!(lab.ca.orders(), 0);
    let label = json!({"metadata": {"labels": {"acme.openshift.io/issuer-use": "true"}}});
    lab.kube.patch("secrets", &lab.shop, "database", &label);
    route.wait_served();
}

fn a_tenants_acme_dns_account_goes_to_another_server_only_if_it_is_labelled(lab: &Lab) {
    let knot =
        lab.knot(&[(ZONE, &format!("_acme-challenge.shop CNAME {}.", AcmeDns::FULL_DOMAIN)), (AcmeDns::ZONE, "")]);
    let server = lab.acme_dns(&knot);
    let data = json!({"file": AcmeDns::accounts("shop.example.org", AcmeDns::PASSWORD).to_string()});
    let metadata = json!({"name": "accounts", "namespace": lab.shop});
    lab.kube.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    let settings = json!({"url": server.url, "accountSecretRef": {"name": "accounts", "key": "file"}});
    dns01::own_issuer(lab, &lab.shop, json!({"acmeDNS": settings}));
    dns01::install(lab).apply();

    let route = dns01::route(lab, "shop").create();

    route.wait_warning("NotAllowed", &["accounts", "issuer-use=true"]);
    let label = json!({"metadata": {"labels": {"acme.openshift.io/issuer-use": "true"}}});
    lab.kube.patch("secrets", &lab.shop, "accounts", &label);
    route.wait_served();
}

/// An annotated Route with `subdomain: shop`, whose status also claims this host.
fn route_that_claims<'lab>(lab: &'lab Lab, host: &str) -> lab::Route<'lab> {
    let route = lab.route("shop").unmanaged().spec(json!({"host": null, "subdomain": "shop"})).create();
    route.wait_admitted();
    let mut entries = route.get()["status"]["ingress"].take();
    let mut forged = entries[0].clone();
    (forged["routerName"], forged["host"]) = (json!("forged"), json!(host));
    entries.as_array_mut().unwrap().push(forged);
    lab.kube.patch("routes", &lab.shop, "shop/status", &json!({"status": {"ingress": entries}}));
    route.annotate(lab::TLS_ACME, "true");
    route
}

fn a_host_that_a_tenant_writes_into_a_status_gets_no_certificate(lab: &Lab) {
    lab.start();

    assert_eq!(route_that_claims(lab, "bank.apps.example.com").wait_certificate().names, [HOST]);
}

fn a_subdomain_host_counts_only_under_an_ingress_controllers_domain(lab: &Lab) {
    lab.expect_router_names("default,blue");
    lab.add_cluster_apis();
    let add_ingress_controller = |name: &str, domain: &str| {
        let metadata = json!({"name": name, "namespace": "openshift-ingress-operator"});
        let manifest = json!({"apiVersion": "operator.openshift.io/v1", "kind": "IngressController", "metadata": metadata, "spec": {}});
        lab.create("ingresscontrollers", &manifest).set_status(json!({"domain": domain}));
    };
    add_ingress_controller("default", lab::DOMAIN);
    lab.install().layout(lab::Layout::ClusterWide).start();

    let route = route_that_claims(lab, "shop.blue.example.com");

    let first = route.wait_certificate();
    assert_eq!(first.names, [HOST]);
    route.wait_warning("NotAllowed", &["blue.example.com", "no IngressController"]);

    lab.add_router(lab::RouterOptions::shard("blue"));
    route.patch(json!({"metadata": {"labels": {"shard": "blue"}}}));
    add_ingress_controller("blue", "blue.example.com");

    assert_eq!(route.wait_replaced(&first).names, [HOST, "shop.blue.example.com"]);
}

fn only_namespaces_that_no_user_can_create_may_read_the_metrics(lab: &Lab) {
    let objects = lab.install().objects();
    let policies = objects.iter().filter(|object| object["kind"] == "NetworkPolicy");
    let mut rules = policies.flat_map(|policy| policy["spec"]["ingress"].items());
    let metrics = rules.find(|rule| rule["ports"][0]["port"] == 9090).expect("a rule for the metrics");

    let [peer] = metrics["from"].items() else { panic!("{metrics}") };
    let names = peer["namespaceSelector"]["matchExpressions"][0]["values"].items();
    assert!(!names.is_empty() && names.iter().all(|name| name.text().starts_with("openshift-")), "{metrics}");
}

fn a_tls_secret_never_becomes_an_account_key(lab: &Lab) {
    lab.start();
    lab.put_pair(&lab.shop, "own", &Authority::new("Bought").issue(HOST));
    let before = lab.kube.get("secrets", &lab.shop, "own");
    lab.issuer("own").namespace(&lab.shop).apply();

    let route = lab.route("shop").create();

    route.wait_warning("InvalidIssuer", &["holds a TLS certificate", "Name another Secret"]);
    throughout(secs(1), "the Secret is untouched", || lab.kube.get("secrets", &lab.shop, "own") == before);
    lab.kube.delete("secrets", &lab.shop, "own");
    eventually("a certificate", || route.certificate());
}
