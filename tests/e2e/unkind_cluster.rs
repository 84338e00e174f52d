//! Where OpenShift is less kind than a plain API server, and where its history goes backwards.

use lab::{Fault, Json, Lab, eventually, promptly, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        an_exposer_that_is_served_and_not_yet_admitted_is_enough,
        a_parent_that_lawfully_lacks_the_hsts_header_gets_its_certificate,
        a_deleted_secret_role_or_binding_is_made_again,
        an_edited_role_is_reported_with_a_fix_that_works,
        an_ingresss_class_chooses_its_exposer,
        a_404_from_the_route_api_drops_no_order,
        a_hundred_long_hosts_are_issued_once_their_dns_is_fixed,
        a_restore_of_etcd_is_noticed: alone,
    ]
}

fn an_exposer_that_is_served_and_not_yet_admitted_is_enough(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").unmanaged().create();
    route.wait_admitted();
    lab.router.set(|router| router.writes_no_status = true);
    route.annotate(lab::TLS_ACME, "true");
    route.wait_served();
    assert_eq!(route.warnings(), []);
}

fn a_parent_that_lawfully_lacks_the_hsts_header_gets_its_certificate(lab: &Lab) {
    let edge = |name: &str| lab.route(name).spec(json!({"tls": {"termination": "edge"}})).unmanaged();
    let route = edge("shop").create();
    lab.require_hsts(&lab.shop);
    lab.start();
    assert!(lab.developer.try_create(&edge("new").manifest).is_err(), "the policy is not in force");
    route.annotate(lab::TLS_ACME, "true");
    route.wait_served();
    assert_eq!(route.warnings(), []);
}

fn an_edited_role_is_reported_with_a_fix_that_works(lab: &Lab) {
    lab.install().component("secret-delivery").start();
    let route = lab.route("shop").annotation("delivery", "secret").create();
    let certificate = route.wait_served();
    let role = lab.kube.list("roles", &lab.shop, "").pop().expect("the routers' Role");

    lab.kube.patch("roles", &lab.shop, role.name(), &json!({"rules": []}));
    route.wait_warning("NotAdmitted", &["Role or RoleBinding named route-acme-", "delete it"]);

    lab.kube.delete("roles", &lab.shop, role.name());
    assert_eq!(route.wait_served(), certificate);
}

fn a_deleted_secret_role_or_binding_is_made_again(lab: &Lab) {
    lab.install().component("secret-delivery").start();
    let route =
        lab.route("shop").annotation("delivery", "secret").spec(json!({"host": null, "subdomain": "shop"})).create();
    let certificate = route.wait_served();
    for resource in ["roles", "rolebindings", "secrets"] {
        let ours = || {
            lab.kube
                .list(resource, &lab.shop, "")
                .into_iter()
                .find(|it| it.name().contains("shop") && it.name() != "admin")
        };
        let deleted = ours().expect("the object");
        lab.kube.delete(resource, &lab.shop, deleted.name());
        eventually("it to be made again", || {
            ours().is_some_and(|new| new["metadata"]["uid"] != deleted["metadata"]["uid"])
        });
        assert_eq!(route.wait_served(), certificate);
        route.wait_status("state", "Ready");
    }
    assert_eq!(lab.ca.orders(), 1);
}

fn an_ingresss_class_chooses_its_exposer(lab: &Lab) {
    let classes = [("nginx", "k8s.io/ingress-nginx"), ("public", "openshift.io/ingress-to-route")].map(|(name, controller)| {
        let metadata = json!({"name": format!("{}-{name}", lab.shop)});
        lab.kube.create(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": metadata, "spec": {"controller": controller}}))
    });
    lab.install().component("ingress").start();
    let [by_nginx, by_router] = [0, 1].map(|number| {
        let ingress = lab.ingress(&format!("site{number}"), &[format!("site{number}.apps.example.com")]);
        ingress.spec(json!({"ingressClassName": classes[number].name()})).create()
    });
    by_router.wait_certificate(0, &["site1.apps.example.com"]);
    let exposer = eventually("an Ingress as the exposer", || {
        lab.kube.list("ingresses", &lab.shop, "acme.openshift.io/temporary=true").pop()
    });
    assert_eq!(
        [&exposer["spec"]["ingressClassName"], &exposer["spec"]["rules"][0]["host"]],
        [classes[0].name(), "site0.apps.example.com"]
    );
    lab.kube.delete("ingresses", &lab.shop, &by_nginx.name);
}

fn a_404_from_the_route_api_drops_no_order(lab: &Lab) {
    let controller = lab.install().replicas(1).serving(&[&lab.shop]).start();
    lab.route("settled").create().wait_served();
    lab.wait_tidy();
    lab.router.set(|router| router.backends_blocked = true);
    let route = lab.route("shop").create();
    lab.wait_exposer();
    let records = controller.records();
    let missing = lab.api.hook(|request| (request.resource == "routes").then(|| Fault::api_status(404)));
    lab.api.expire_watches();
    missing.wait_for_hit();
    throughout(secs(7), "the records stay as they are", || controller.records() == records);
    missing.lift();
    lab.router.set(|router| router.backends_blocked = false);
    route.wait_served();
    assert_eq!(lab.ca.orders(), 2);
}

fn a_hundred_long_hosts_are_issued_once_their_dns_is_fixed(lab: &Lab) {
    let zone = format!("{0}.{0}.{0}.example.net", "x".repeat(63));
    let hosts: Vec<String> = (0..100).map(|number| format!("{number:a>48}.{zone}")).collect();
    lab.install().component("ingress").arg("--self-check-timeout=2s").start();
    let ingress = lab.ingress("long", &hosts).create();
    lab::within(secs(180), "the failure", || ingress.status()["reason"] == "ValidationFailed");
    lab.dns.point(&format!("*.{zone}"), lab.router.public);
    lab::within(secs(240), "the certificate", || ingress.certificate(0));
    assert!(lab.api.writes().iter().all(|write| write.status != 422), "a write was refused");
}

fn a_restore_of_etcd_is_noticed(lab: &Lab) {
    let controller = lab.start();
    let kept = lab.route("kept").create();
    let certificate = kept.wait_served();
    lab.wait_tidy();
    lab.cluster.back_up();
    for count in 0..400 {
        lab.label_namespace(&lab.shop, "lab/count", &count.to_string());
    }
    lab.route("lost").create().wait_served();
    lab.wait_tidy();
    lab.cluster.restore();
    promptly(secs(60), "a new Route's certificate", || lab.route("new").create().wait_served());
    assert_eq!((kept.wait_served(), lab.ca.orders()), (certificate, 3));
    assert!(controller.log().contains("resourceVersion has gone back"));
}
