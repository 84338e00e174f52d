//! A live upgrade from the binary in `BASELINE`, such as the last release's. Without that variable there is no test.

use std::path::PathBuf;

use lab::gateway::{CLASS, http_listener, https_listener};
use lab::kubelet::IMAGE;
use lab::{Authority, DOMAIN, Json, Lab, secs, throughout};
use serde_json::{Value, json};

use crate::cluster_certificates::{admin, api_server, component, configuration, ingress_controller, prepare};
use crate::harness::Test;

const COMPONENTS: [&str; 5] = ["cluster-certificates", "ingress", "gateway", "secret-delivery", "issuer-crds"];

pub fn tests() -> Vec<Test> {
    baseline().map_or_else(Vec::new, |_| tests![nothing_is_ordered_early_and_every_set_up_renews: alone])
}

fn baseline() -> Option<PathBuf> {
    std::env::var_os("BASELINE").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn host(name: &str) -> String {
    format!("{name}.{DOMAIN}")
}

fn nothing_is_ordered_early_and_every_set_up_renews(lab: &Lab) {
    let knot = lab.knot(&[("example.org", &format!("*.wild A {}", lab.router.public))]);
    lab.add_own_crds();
    lab.add_gateway_api();
    let front = lab.gateway_controller();
    lab.dns.point("gateway.example.com", front.address);
    let mut solvers = prepare(lab, &knot);
    solvers["solvers"][1]["namespaces"].as_array_mut().expect("a list").push(json!(lab.shop));
    lab.issuer("older").priority(10).apply();
    lab::let_a_second_pass();
    lab.issuer("live").priority(10).acme(solvers).apply();
    lab.trust_ca();
    lab.add_router(lab::RouterOptions::shard("wild")).set(|options| options.domain = "router.example.org".into());
    ingress_controller(lab, "default", DOMAIN, json!({})).annotate(lab::TLS_ACME, Value::Null);
    lab.kubelet.add_image(IMAGE, &baseline().expect("BASELINE"));
    let controller = COMPONENTS.into_iter().fold(lab.install(), |install, name| install.component(name)).start();
    let objects = add_routes(lab) + add_other_kinds(lab);
    let serials = || {
        let rows: Value = serde_json::from_str(&admin(lab, "status -A -o json").success()).expect("JSON");
        assert!(rows.items().len() == objects && rows.items().iter().all(|row| row["state"] == "Ready"), "{rows:#}");
        rows.items().iter().map(|row| row["serial"].text().to_owned()).collect::<Vec<_>>()
    };
    lab.wait_tidy();
    let (before, orders) = (serials(), lab.ca.orders());

    lab.kubelet.add_image(IMAGE, &lab.product);
    controller.restart();

    throughout(secs(15), "nothing is ordered", || lab.ca.orders() == orders);
    assert!(controller.metrics().contains("route_acme_build_info") && serials() == before);
    admin(lab, "renew -A --yes").success();
    assert!(serials().iter().all(|serial| !serial.is_empty() && !before.contains(serial)));
    assert_eq!(lab.ca.orders(), orders + objects);
}

/// Returns how many, once each is ready.
fn add_routes(lab: &Lab) -> usize {
    let (team, company) = (lab.namespace("team"), Authority::new("Example Company CA"));
    let managed = json!({"metadata": {"annotations": {"acme.openshift.io/manage-routes": "true"}}});
    lab.kube.patch("namespaces", "", &team, &managed);
    lab.expect_managed_namespace(&team);
    let metadata = json!({"name": "own", "namespace": team});
    lab.kube.create(&json!({"apiVersion": "acme.openshift.io/v1alpha1", "kind": "AcmeIssuer", "metadata": metadata, "spec": {"directoryURL": lab.ca.directory_url}}));
    crate::dns01::put_secret(lab, &lab.shop, "store", json!({"password": "changeit"}));
    let keystore = lab.route("broker").passthrough().annotation("keystore", "pkcs12");
    let by_namespace = lab.route("by-namespace").namespace(&team).unmanaged();
    let routes = [
        lab.route("plain"),
        lab.route("named").annotation("cert-issuer-name", "older").annotation("key-algorithm", "rsa-2048"),
        lab.route("external").annotation("delivery", "secret"),
        lab.route("copied").annotation("secret-name", "copy"),
        lab.route("subdomain").spec(json!({"host": null, "subdomain": "sub"})),
        lab.route("by-dns").host("shop.wild.example.org"),
        lab.route("bought").holding(&company.issue_valid(&host("bought"), -10..80)),
        keystore.annotation("keystore-password-secret", "store"),
        by_namespace.spec(json!({"tls": {"termination": "edge"}})).annotation("delivery", "secret"),
    ];
    routes.map(|route| route.create().wait_status("state", "Ready")).len()
}

/// Returns how many, once each is ready.
fn add_other_kinds(lab: &Lab) -> usize {
    lab.ingress("web", &[host("web"), host("www")]).create().wait_status("ready", |it| it["state"] == "Ready");
    let (metadata, spec) =
        (json!({"name": "db", "namespace": lab.shop}), json!({"dnsNames": ["db.example.org"], "secretName": "db-tls"}));
    let certificate = json!({"apiVersion": "acme.openshift.io/v1alpha1", "kind": "AcmeCertificate", "metadata": metadata, "spec": spec});
    let listeners =
        [http_listener("http", ""), https_listener("https", "gateway.example.com", json!({"name": "gateway"}))];
    let components = json!({"componentRoutes": [component("console", "console", &host("console"))]});
    let others = [
        lab.create("acmecertificates", &certificate),
        lab.gateway(&lab.shop, "shop", CLASS, &listeners),
        ingress_controller(lab, "wild", "router.example.org", json!({})),
        api_server(lab, &[]),
        configuration(lab, "ingresses.config", "Ingress", components),
    ];
    1 + others.map(|object| object.wait_event("Issued", &[])).len()
}
