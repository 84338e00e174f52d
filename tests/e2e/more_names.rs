//! Names beyond a Route's own host, certificates with no Route, and what else a TLS Secret can hold.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{DOMAIN, Json, Lab, assert_says, eventually, secs, throughout};
use serde_json::json;

use crate::dns01::put_secret;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        two_routes_share_one_certificate_through_alt_names,
        a_name_with_no_route_and_no_grant_gets_no_exposer_and_no_order,
        a_secret_gets_its_labels_and_a_keystore_that_real_tools_open,
        a_project_admin_gets_a_certificate_with_no_route: alone,
    ]
}

fn two_routes_share_one_certificate_through_alt_names(lab: &Lab) {
    let www = lab.route("www").create();
    let shop = lab.route("shop").annotation("alt-names", &format!(" WWW.{DOMAIN}., ")).create();
    [&www, &shop].iter().for_each(|route| route.wait_admitted());
    lab.start();
    let certificate = shop.wait_served();
    assert_eq!((www.wait_served(), certificate.names.len(), lab.ca.orders()), (certificate.clone(), 2, 1));

    // Each keeps the certificate that it has, since that still covers it.
    shop.unannotate("alt-names");
    for route in [&www, &shop] {
        eventually("a certificate for its own host", || route.status()["names"].items().len() == 1);
    }
    assert_eq!((www.wait_served(), lab.ca.orders()), (certificate, 1));
}

fn a_name_with_no_route_and_no_grant_gets_no_exposer_and_no_order(lab: &Lab) {
    let (other, name) = (lab.namespace("other"), format!("bank.{DOMAIN}"));
    let victim = lab.route("bank").namespace(&other).unmanaged().create();
    victim.wait_admitted();
    lab.start();
    let shop = lab.route("shop").annotation("alt-names", &name).create();
    shop.wait_warning("NotAllowed", &["No admitted Route", &name]);
    lab::let_a_second_pass();
    // A Route that the router refuses proves nothing.
    let own = lab.route("bank").unmanaged().passthrough().create();
    assert_says(
        &lab.route_acme(&format!("plan --controller-namespace {}", lab.home)).success(),
        &["No admitted Route"],
    );
    throughout(secs(3), "nothing is ordered or exposed", || lab.ca.orders() == 0);
    assert!(lab.api.sent("create", "routes").is_empty());

    victim.delete();
    assert_eq!(shop.wait_served().names.len(), 2);
    assert!(own.status().is_null());
}

fn a_secret_gets_its_labels_and_a_keystore_that_real_tools_open(lab: &Lab) {
    lab.start();
    let route = lab
        .route("broker")
        .passthrough()
        .annotation("keystore", "PKCS12")
        .annotation("keystore-password-secret", "store");
    let marks = "replicator.v1.mittwald.de/replicated-at: never";
    let route = route.annotation("secret-labels", "reload=yes,team=a").annotation("secret-annotations", marks).create();
    route.wait_warning("InvalidAnnotation", &["The keystore needs the key password"]);
    put_secret(lab, &lab.shop, "store", json!({"password": "pass word\n"}));
    let secret = || lab.kube.get("secrets", &lab.shop, "broker").unwrap_or_default();
    let opened = || {
        let certificate = lab.wait_secret(&lab.shop, "broker", |_| true);
        let file =
            lab.scratch.write("keystore.p12", BASE64_STANDARD.decode(secret()["data"]["keystore.p12"].text()).unwrap());
        let pem = lab
            .tool("openssl")
            .words("pkcs12 -nodes -in")
            .arg(&file)
            .arg("-passin")
            .arg("pass:pass word")
            .run()
            .success();
        assert_eq!(
            lab::Identity { chain: pem.clone(), key: pem }
                .load()
                .map(|pair| lab::Certificate::from_der(&pair.cert[0]).unwrap())
                .unwrap(),
            certificate
        );
        if std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|folder| folder.join("keytool").exists()) {
            let listing = lab
                .tool("keytool")
                .words("-list -keystore")
                .arg(&file)
                .arg("-storepass")
                .arg("pass word")
                .run()
                .success();
            assert_says(&listing, &["certificate,", "PrivateKeyEntry"]);
        } else {
            println!("SKIPPED keytool: Java is not installed");
        }
        certificate
    };
    let first = opened();
    assert_eq!(
        (secret().label("reload"), secret().annotation("replicator.v1.mittwald.de/replicated-at")),
        ("yes", "never")
    );

    route.annotate("key-algorithm", "rsa-2048");
    lab.wait_secret(&lab.shop, "broker", |new| *new != first);
    opened();

    lab.kube.patch("secrets", &lab.shop, "broker", &json!({"metadata": {"labels": {"theirs": "kept"}}}));
    route.annotate("secret-labels", "team=b");
    route.unannotate("keystore");
    eventually("what is no longer asked for to go", || {
        secret()["data"]["keystore.p12"].is_null() && secret().label("team") == "b"
    });
    assert_eq!((secret().label("reload"), secret().label("theirs"), lab.ca.orders()), ("", "kept", 2));
    route.annotate("secret-labels", "acme.openshift.io/record=true");
    route.wait_warning("InvalidAnnotation", &["route-acme's own"]);
}

fn a_project_admin_gets_a_certificate_with_no_route(lab: &Lab) {
    let knot = lab.knot(&[("example.org", "")]);
    lab.add_own_crds();
    lab.issuer("live").acme(json!({"solvers": [{"http01": {}}, lab.dns_solver(&knot, "example.org")]})).apply();
    let controller = lab.install().component("tenant-issuers").apply();
    let create = |name: &str, namespace: &str, host: &str| {
        let spec = json!({"dnsNames": [host], "secretName": format!("{name}-tls"), "secretTemplate": {"labels": {"app": name}}});
        let manifest = json!({"apiVersion": "acme.openshift.io/v1alpha1", "kind": "AcmeCertificate", "metadata": {"name": name, "namespace": namespace}, "spec": spec});
        lab.object("acmecertificates", &eventually("the aggregated role", || lab.developer.try_create(&manifest)))
    };
    let wait_ready = || lab.oc("wait --for=condition=Ready --timeout=50s acmecertificate/db").success();

    let database = create("db", &lab.shop, "DB.example.org");
    wait_ready();
    let first = lab.wait_secret(&lab.shop, "db-tls", |it| it.names == ["db.example.org"]);
    assert_eq!(lab.kube.get("secrets", &lab.shop, "db-tls").unwrap().label("app"), "db");
    assert_says(&lab.oc("get acmecertificates").success(), &["READY", "True", "db-tls", "live"]);
    assert_says(&lab.route_acme("status").success(), &["acmecertificate/db", "Ready"]);
    assert_says(&controller.metrics(), &["host=\"db.example.org\"} 1"]);
    lab.route_acme("explain db").success();
    lab.route_acme("revoke db --wait").success();
    lab.wait_secret(&lab.shop, "db-tls", |new| *new != first);

    // `oc wait` never takes the old generation's Ready for the new one's.
    database.patch(json!({"spec": {"dnsNames": ["db.example.org", "replica.example.org"]}}));
    wait_ready();
    assert_eq!(lab.pair_in(&lab.shop, "db-tls").unwrap().certificate().names.len(), 2);
    database.patch(json!({"spec": {"renewBefore": "soon"}}));
    database.wait_event("InvalidAnnotation", &["The field spec.renewBefore"]);

    let (other, orders) = (lab.namespace("other"), lab.ca.orders());
    create("ungranted", &other, "db.example.org").wait_event("NotAllowed", &["db.example.org"]);
    let by_route = create("web", &other, &format!("web.{DOMAIN}"));
    by_route.wait_event("NotAllowed", &["No admitted Route"]);
    assert_eq!((lab.ca.orders(), lab.exposers().len()), (orders, 0));
    lab.route("web").namespace(&other).unmanaged().create();
    by_route.wait_status("state", "Ready");
}
