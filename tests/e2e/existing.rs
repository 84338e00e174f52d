//! Certificates and Secrets that were there before us, and writes that do not arrive as sent.

use lab::promises::Fact;
use lab::{Authority, CaOptions, Identity, Json, Lab, assert_says, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_bought_pair_is_backed_up_and_can_be_put_back,
        the_chain_decides_who_is_credited_and_what_is_replaced,
        a_route_exported_from_staging_gets_one_live_certificate,
        a_refused_certificate_is_replaced_and_the_route_is_admitted,
        secrets_that_others_need_or_keep_are_left_alone_until_replace,
        a_webhook_that_strips_the_certificate_never_leaves_ready,
    ]
}

fn a_bought_pair_is_backed_up_and_can_be_put_back(lab: &Lab) {
    lab.trust_ca();
    lab.start();
    let bought = lab.cluster.authority.issue_valid("shop.apps.example.com", -260..105);
    let route = lab.route("shop").holding(&bought).create();

    route.wait_replaced(&bought.certificate());

    let event = route.wait_event("Replaced", &[&bought.certificate().serial]);
    let [backup] = &lab.developer.list("secrets", &lab.shop, "acme.openshift.io/replaced")[..] else {
        panic!("there is not one backup")
    };
    assert_says(&event.message, &[backup.name()]);
    assert_eq!(
        (backup.secret_value("tls.crt"), backup.secret_value("tls.key")),
        (bought.chain.clone(), bought.key.clone())
    );

    route.unannotate(lab::TLS_ACME);
    route.patch(json!({"spec": {"tls": {"certificate": bought.chain, "key": bought.key}}}));
    throughout(secs(2), "it stays", || route.certificate() == Some(bought.certificate()));
}

fn the_chain_decides_who_is_credited_and_what_is_replaced(lab: &Lab) {
    lab.start();
    let throw_away = Authority::new("Throw-away CA");
    let holding = |name: &str, authority: &Authority| {
        lab.route(name).holding(&authority.issue_valid(&format!("{name}.apps.example.com"), -1..3650))
    };
    let trusted = holding("trusted", &lab.cluster.authority).annotation("cert-issuer-name", "pebble").create();
    let unnamed = holding("unnamed", &throw_away).create();
    let named = holding("named", &throw_away).annotation("cert-issuer-name", "pebble").create();

    named.wait_served();
    unnamed.wait_warning("Untrusted", &["Throw-away CA", "cert-issuer-name"]);
    trusted.wait_event("Adopted", &["Lab servers", "will be replaced at"]);

    assert_says(unnamed.wait_status("state", "Ready")["warnings"][0].text(), &["Untrusted"]);
    assert_eq!(
        [&trusted, &unnamed, &named].map(|route| route.status()["issuer"].take()),
        ["CN=Lab servers", "CN=Throw-away CA", "pebble"]
    );
    assert_eq!((lab.ca.orders(), trusted.warnings().len()), (1, 0));
}

fn a_route_exported_from_staging_gets_one_live_certificate(lab: &Lab) {
    let (staging, production) = (lab.add_ca(CaOptions::default()), lab.namespace("production"));
    lab.issuer("live").apply();
    lab::let_a_second_pass();
    lab.issuer("staging").ca(&staging).acme(json!({"staging": true})).apply();
    lab.install().apply();
    lab.route("unnamed").create().wait_served();
    let original = lab.route("shop").annotation("cert-issuer-name", "staging").create();
    let trial = original.wait_served();
    let exported = original.get();
    original.delete();

    let copy = lab
        .route("shop")
        .with(json!({"metadata": {"annotations": exported["metadata"]["annotations"]}, "spec": exported["spec"]}));
    let copy = copy.namespace(&production).annotation("cert-issuer-name", "live").create();

    copy.wait_replaced(&trial);
    copy.wait_event("IssuerChanged", &["issuer live"]);
    assert_eq!((copy.status()["issuer"].text(), staging.orders(), lab.ca.orders()), ("live", 1, 2));
}

fn a_refused_certificate_is_replaced_and_the_route_is_admitted(lab: &Lab) {
    lab.router.set(|router| router.rsa_only = true);
    lab.install().arg("--cert-default-rsa-key-bit-size=2048").start();
    let refused = lab.cluster.authority.issue("shop.apps.example.com");
    let route = lab.route("shop").holding(&refused).unmanaged().create();
    eventually("the refusal", || route.get()["status"]["ingress"][0]["conditions"][0]["status"] == "False");

    route.annotate(lab::TLS_ACME, "true");

    route.wait_served();
    assert_eq!(route.wait_status("state", "Ready")["reason"], "Issued");
    route.wait_event("Replaced", &[&refused.certificate().serial]);
    assert_eq!((lab.ca.orders(), route.warnings().len()), (1, 0));
}

fn create_secret(lab: &Lab, name: &str, identity: &Identity, annotations: Value) -> Value {
    let (metadata, data) = (
        json!({"name": name, "namespace": lab.shop, "annotations": annotations}),
        json!({"tls.crt": identity.chain, "tls.key": identity.key}),
    );
    lab.kube.as_manager("cert-manager-certificates-issuing").create(&json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "stringData": data}))
}

fn secrets_that_others_need_or_keep_are_left_alone_until_replace(lab: &Lab) {
    let due = |name: &str| lab.cluster.authority.issue_valid(&format!("{name}.apps.example.com"), -80..10);
    let wildcard = create_secret(lab, "annotated-tls", &due("*"), json!({}));
    let copied = create_secret(
        lab,
        "copied-tls",
        &due("copied"),
        json!({"replicator.v1.mittwald.de/replicate-from": "certs/source"}),
    );
    create_secret(lab, "migrated-tls", &due("migrated"), json!({}));
    let tls = json!({"tls": [{"hosts": ["other.apps.example.com"], "secretName": "annotated-tls"}]});
    lab.ingress("other", &["other.apps.example.com"]).spec(tls).annotation(lab::TLS_ACME, "false").create();
    lab.install().component("ingress").start();

    let [annotated, replicated, migrated] = ["annotated", "copied", "migrated"]
        .map(|name| lab.ingress(name, &[format!("{name}.apps.example.com")]).create());

    annotated.wait_event("Conflict", &["Ingress \"other\"", "acme.openshift.io/replace"]);
    replicated.wait_event("Conflict", &["kubernetes-replicator"]);
    migrated.wait_event("Replaced", &["migrated-tls-replaced"]);
    for secret in [wildcard, copied] {
        assert_eq!(lab.kube.get("secrets", &lab.shop, secret.name()), Some(secret));
    }
    assert_eq!(lab.ca.orders(), 1);

    for ingress in [annotated, replicated] {
        ingress.patch(json!({"metadata": {"annotations": {"acme.openshift.io/replace": " True"}}}));
        ingress.wait_event("Replaced", &["-tls-replaced"]);
        ingress.wait_status("Issued", |status| status["reason"] == "Issued" && status["state"] == "Ready");
    }
    assert_eq!(lab.ca.orders(), 3);
}

fn a_webhook_that_strips_the_certificate_never_leaves_ready(lab: &Lab) {
    lab.start();
    lab.label_namespace(&lab.shop, "lab/inline-certificates", "off");
    let route = lab.route("shop").create();

    route.wait_warning("Conflict", &["removes or changes the certificate", "webhook"]);

    assert_eq!(route.wait_status("reason", "Conflict")["state"], "Waiting");
    lab.route_acme("explain shop").failure();
    let says_ready = |fact: &Fact| matches!(fact, Fact::TargetWritten { target, .. } if target.status.iter().any(|status| status.contains("state: Ready")));
    assert!(!lab.history().iter().any(|(_, fact)| says_ready(fact)));

    lab.label_namespace(&lab.shop, "lab/inline-certificates", "on");
    route.wait_served();
    assert_eq!(lab.ca.orders(), 1);
}
