//! What a cluster that comes from cert-manager relies on: Namespace defaults, Secret formats, and living side by side.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Authority, DOMAIN, Json, Lab, TLS_ACME, User, assert_says, eventually, secs, throughout, within};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_namespace_sets_the_defaults_of_its_objects,
        the_default_delivery_gives_way_to_a_route,
        a_secret_has_each_format_and_its_keystore_follows_the_password,
        a_route_that_asks_both_is_left_alone_and_plan_names_the_hosts_that_it_would_lose,
        an_annotated_kind_that_we_do_not_serve_is_named: alone,
    ]
}

fn annotate_namespace(lab: &Lab, annotations: Value) {
    lab.kube.patch("namespaces", "", &lab.shop, &json!({"metadata": {"annotations": annotations}}));
}

fn a_namespace_sets_the_defaults_of_its_objects(lab: &Lab) {
    lab.issuer("named").priority(9).acme(json!({"byNameOnly": true})).apply();
    lab.install().component("ingress").start();
    let route = lab.route("shop").create();
    route.wait_served();
    route.wait_status("issuer", "pebble");

    annotate_namespace(lab, json!({"acme.openshift.io/key-algorithm": "rsa-1"}));
    route.wait_warning("InvalidAnnotation", &[&format!("Namespace {}'s annotation", lab.shop), "rsa-1"]);
    annotate_namespace(
        lab,
        json!({"acme.openshift.io/key-algorithm": " ECDSA-P384", "acme.openshift.io/cert-issuer-name": "named"}),
    );
    route.wait_served_with("the Namespace's key", |it| it.key_algorithm == "ecdsa-p384");

    let host = format!("blog.{DOMAIN}");
    let ingress = lab.ingress("blog", &[&host]).annotation("acme.openshift.io/key-algorithm", "rsa-2048").create();
    assert_eq!(ingress.wait_certificate(0, &[&host]).key_algorithm, "rsa-2048");
    ingress.wait_status("the Namespace's issuer", |status| status["issuer"] == "named");

    let typos = json!({"acme.openshift.io/manage-route": "true", "acme.openshift.io/delivery": "secrets", "acme.openshift.io/alt-names": "a.b"});
    let file = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": typos}});
    let said = lab.cli().words("check -").stdin(&file.to_string()).run().failure();
    assert_says(
        &said,
        &["Did you mean \"acme.openshift.io/manage-routes\"", "\"secrets\"", "no effect on a Namespace"],
    );
}

fn the_default_delivery_gives_way_to_a_route(lab: &Lab) {
    lab.install().component("secret-delivery").arg("--default-delivery=Secret").start();
    let (hidden, inline) =
        (lab.route("hidden").create(), lab.route("inline").annotation("delivery", "inline").create());
    [&hidden, &inline].iter().for_each(|route| _ = route.wait_served());
    assert_eq!((hidden.certificate(), &hidden.spec()["tls"]["externalCertificate"]["name"]), (None, &json!("hidden")));
    assert!(inline.certificate().is_some());

    annotate_namespace(lab, json!({"acme.openshift.io/delivery": "inline"}));
    throughout(secs(2), "a key that is in a Secret stays there", || hidden.certificate().is_none());
    lab.route("later").create().wait_certificate();
}

fn a_secret_has_each_format_and_its_keystore_follows_the_password(lab: &Lab) {
    let set_password = |password: &str| {
        let metadata = json!({"name": "store", "namespace": lab.shop});
        lab.kube.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"pass": password}}),
        );
    };
    set_password("première");
    lab.start();
    let settings = [
        ("keystore", "pkcs12"),
        ("keystore-password-secret", "store"),
        ("keystore-password-key", "pass"),
        ("keystore-alias", "tomcat"),
        ("secret-formats", "Combined-PEM, der,ca truststore"),
    ];
    let route = settings
        .iter()
        .fold(lab.route("broker").passthrough(), |route, (key, value)| route.annotation(key, value))
        .create();
    route.wait_warning("InvalidAnnotation", &["Java cannot open the keystore"]);

    let secret = || lab.kube.get("secrets", &lab.shop, "broker").unwrap();
    let file = |key: &str| lab.scratch.write(key, BASE64_STANDARD.decode(secret()["data"][key].text()).unwrap());
    let open = |key: &str| lab.tool("openssl").words("pkcs12 -nodes -passin pass:second -in").arg(file(key)).run();
    let (first, pair) = (secret()["data"]["keystore.p12"].take(), lab.pair_in(&lab.shop, "broker").unwrap());
    set_password("second");
    within(secs(90), "the keystore to follow", || secret()["data"]["keystore.p12"] != first);
    assert_says(&open("keystore.p12").success(), &["friendlyName: tomcat", "PRIVATE KEY"]);
    let (trusted, authorities) = (open("truststore.p12").success(), secret().secret_value("ca.crt"));
    assert!(trusted.contains("BEGIN CERTIFICATE") && !trusted.contains("PRIVATE KEY"));
    assert!(
        authorities.contains("BEGIN CERTIFICATE") && pair.chain.ends_with(&authorities) && pair.chain != authorities
    );
    assert_says(&secret().secret_value("tls-combined.pem"), &[pair.key.trim(), &pair.chain]);
    assert_eq!(lab.tool("openssl").words("pkey -inform DER -noout -in").arg(file("key.der")).run().code, 0);
    eventually("the warning to go", || !route.status().to_string().contains("Java"));

    route.annotate("secret-formats", "ca");
    eventually("what is no longer asked for to go", || secret()["data"].as_object().unwrap().len() == 4);
    assert_eq!(lab.ca.orders(), 1);
}

fn a_route_that_asks_both_is_left_alone_and_plan_names_the_hosts_that_it_would_lose(lab: &Lab) {
    lab.start();
    let pair = Authority::new("Theirs").issue_for_names(&[&format!("shop.{DOMAIN}"), "www.example.org"]);
    let route = lab.route("shop").holding(&pair).annotation("cert-manager.io/issuer-name", "live").create();
    route.wait_warning("Conflict", &["left to cert-manager", "migrate"]);
    assert!(route.status().is_null());

    route.unannotate("cert-manager.io/issuer-name");
    route.wait_event("Adopted", &[]);
    let plan = lab.cli().user(User::ClusterAdmin).words("plan --controller-namespace").arg(&lab.home).run().success();
    assert_says(&plan, &["renewal will not be valid for www.example.org"]);
    assert_eq!(lab.ca.orders(), 0);
}

fn an_annotated_kind_that_we_do_not_serve_is_named(lab: &Lab) {
    let version = "gateway.networking.k8s.io/v1";
    lab.add_api(("listenersets", "ListenerSet", version, "Namespaced"));
    let metadata = json!({"name": "team", "namespace": lab.shop, "annotations": {TLS_ACME: "true"}});
    lab.kube.create(&json!({"apiVersion": version, "kind": "ListenerSet", "metadata": metadata}));
    for command in ["doctor", "status --all"] {
        let output = lab.cli().user(User::ClusterAdmin).words(command).run();
        assert_says(
            &(output.stdout + &output.stderr),
            &["ListenerSet shop/team", "does not serve that kind", "AcmeCertificate"],
        );
    }
}
