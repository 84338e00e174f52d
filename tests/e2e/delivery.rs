//! Getting an issued certificate to where it is wanted, and keeping it there.

use lab::{Authority, Certificate, Json, Lab, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        secret_name_keeps_a_copy_that_goes_with_the_route,
        secret_delivery_keeps_the_key_out_of_the_route,
        secret_delivery_without_its_component_names_the_missing_right,
        a_cluster_that_drops_external_certificates_is_explained,
        a_route_made_again_gets_its_certificate_back,
        a_good_certificate_that_is_there_already_is_adopted,
        a_certificate_that_the_router_refuses_is_taken_back,
    ]
}

const HOST: &str = "shop.apps.example.com";

fn wait_secret(lab: &Lab, name: &str) -> (Value, Certificate) {
    let secret = eventually("the TLS Secret", || lab.kube.get("secrets", &lab.shop, name));
    assert_eq!(secret["type"], "kubernetes.io/tls");
    let certificate = Certificate::leaf(&secret.secret_value("tls.crt")).unwrap();
    (secret, certificate)
}

fn secret_name_keeps_a_copy_that_goes_with_the_route(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("secret-name", "shop-tls").create();
    let served = route.wait_served();
    assert_eq!(wait_secret(lab, "shop-tls").1, served);

    lab.kube.delete("secrets", &lab.shop, "shop-tls");
    assert_eq!(wait_secret(lab, "shop-tls").1, served);

    route.delete();
    eventually("the Secret to go", || lab.kube.get("secrets", &lab.shop, "shop-tls").is_none());
    assert_eq!(lab.ca.orders(), 1);
}

fn secret_delivery_keeps_the_key_out_of_the_route(lab: &Lab) {
    lab.install().component("secret-delivery").start();
    let route = lab.route("shop").annotation("delivery", "secret").annotation("secret-name", "shop-tls").create();

    let served = route.wait_served();

    let (tls, (secret, kept)) = (&route.spec()["tls"], wait_secret(lab, "shop-tls"));
    assert_eq!(kept, served);
    assert_eq!([&tls["externalCertificate"]["name"], &tls["key"]], [&json!("shop-tls"), &Value::Null]);
    assert!(secret["metadata"]["ownerReferences"].is_null(), "the Secret must outlive the Route");
    let role = lab.kube.list("roles", &lab.shop, "").pop().unwrap();
    assert!(role["rules"].items().iter().all(|rule| rule["resourceNames"] == json!(["shop-tls"])), "{role}");

    route.annotate("key-algorithm", "ecdsa-p384");
    route.wait_replaced(&served);
}

fn secret_delivery_without_its_component_names_the_missing_right(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("delivery", "secret").create();

    route.wait_warning("Forbidden", &["create", "roles"]);

    lab.install().component("secret-delivery").apply();
    route.wait_served();
    assert_eq!(lab.ca.orders(), 1);
}

fn a_cluster_that_drops_external_certificates_is_explained(lab: &Lab) {
    lab.drop_external_certificates(&lab.shop);
    lab.install().component("secret-delivery").start();
    let route = lab.route("shop").annotation("delivery", "secret").create();

    route.wait_warning("InvalidAnnotation", &["externalCertificate", "delivery"]);
    let patches = || lab.api.writes().iter().filter(|write| write.resource == "routes" && write.name == "shop").count();
    throughout(secs(3), "it does not write in a loop", || patches() < 10);

    route.annotate("delivery", "inline");
    route.wait_served();
    assert_eq!(lab.ca.orders(), 1);
}

fn a_route_made_again_gets_its_certificate_back(lab: &Lab) {
    let controller = lab.start();
    let route = lab.route("shop").create();
    let certificate = route.wait_served();

    route.patch(json!({"spec": {"tls": null}}));
    assert_eq!(route.wait_certificate(), certificate);
    route.delete();
    controller.restart();
    let route = lab.route("shop-again").host(HOST).create();

    assert_eq!(route.wait_certificate(), certificate);
    route.wait_event("Restored", &[HOST]);
    assert_eq!(lab.ca.orders(), 1);
}

fn a_good_certificate_that_is_there_already_is_adopted(lab: &Lab) {
    lab.start();
    let bought = Authority::new("Old CA").issue(HOST);
    let route = lab.route("shop").holding(&bought).create();
    route.wait_event("Adopted", &[HOST]);

    route.patch(json!({"spec": {"tls": null}}));

    assert_eq!(route.wait_certificate(), bought.certificate());
    assert_eq!(lab.ca.orders(), 0);
}

fn a_certificate_that_the_router_refuses_is_taken_back(lab: &Lab) {
    lab.router.set(|router| router.rsa_only = true);
    lab.start();
    let route = lab.route("shop").create();

    route.wait_warning("CertificateRejected", &["ExtendedValidationFailed", "given back"]);

    eventually("the Route to be as it was", || route.spec()["tls"].is_null());
    eventually("the app to be reachable again", || lab.fetch_plain(HOST, "/").is_ok_and(|reply| reply.status == 200));
    route.annotate("key-algorithm", "rsa-2048");
    let accepted = route.wait_served();

    route.annotate("key-algorithm", "ecdsa-p384");
    eventually("a second refusal", || lab.ca.issued() == 3 && route.status()["reason"] == "CertificateRejected");
    assert_eq!(route.wait_served(), accepted);
}
