//! The main job: annotate a Route, and it is served with a certificate.

use lab::{Json, Lab, Layout, TLS_ACME, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        the_cluster_wide_layout_serves_a_namespace_made_later: alone,
        a_project_admin_installs_the_single_namespace_layout,
        the_route_reports_its_certificate,
        a_route_without_the_annotation_is_left_alone,
        five_paths_on_one_host_share_one_order,
        a_restart_with_all_in_order_writes_and_orders_nothing,
    ]
}

fn the_cluster_wide_layout_serves_a_namespace_made_later(lab: &Lab) {
    lab.start();
    let blog = lab.namespace("blog");
    let route = lab.route("blog").namespace(&blog).unmanaged().create();

    lab.oc(&format!("annotate route blog -n {blog} {TLS_ACME}=true")).success();

    assert_eq!(route.wait_served().names, [route.host()]);
    lab.wait_tidy();
    assert!(!lab.api.writes().iter().any(|write| write.resource == "replicasets"), "no pod is needed");
}

fn a_project_admin_installs_the_single_namespace_layout(lab: &Lab) {
    // The API server lets nobody create a Role with a right that they lack themselves.
    lab.install().layout(Layout::SingleNamespace).start();

    let route = lab.route("shop").create();

    assert_eq!(route.wait_served().names, [route.host()]);
    lab.wait_tidy();
    assert!(!lab.api.writes().iter().any(|write| write.resource == "services"), "its own Service is the backend");
}

fn the_route_reports_its_certificate(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").create();

    let certificate = route.wait_served();

    assert_eq!(certificate.key_algorithm, "ecdsa-p256");
    let (tls, status) = (&route.spec()["tls"], route.wait_status("state", "Ready"));
    assert_eq!([&tls["termination"], &tls["insecureEdgeTerminationPolicy"]], ["edge", "Redirect"]);
    assert_eq!(status["install"], lab.home);
    assert_eq!(status["certificateMeta"]["domains"], json!([route.host()]));
    assert!(status["issuer"].text().ends_with("pebble"), "{status}");
    assert!(status["renewAt"].text() < status["certificateMeta"]["notAfter"].text(), "{status}");
    route.wait_event("Issuing", &[&route.host()]);
    route.wait_event("Issued", &[&route.host()]);
    assert_eq!(route.warnings(), []);
}

fn a_route_without_the_annotation_is_left_alone(lab: &Lab) {
    lab.start();
    let bystanders =
        [lab.route("bare").unmanaged().create(), lab.route("declined").annotation(TLS_ACME, "false").create()];

    lab.route("shop").create().wait_served();

    for route in bystanders {
        assert!(lab.api.writes().iter().all(|write| write.name != route.name));
        assert_eq!(route.events(), []);
    }
    assert_eq!(lab.ca.orders(), 1);
}

fn five_paths_on_one_host_share_one_order(lab: &Lab) {
    lab.start();

    let routes = ["a", "b", "c", "d", "e"]
        .map(|name| lab.route(name).host("shop.apps.example.com").path(&format!("/{name}")).create());

    let served = routes[0].wait_served();
    for route in &routes {
        assert_eq!(route.wait_certificate(), served);
    }
    assert_eq!((lab.ca.orders(), lab.ca.issued()), (1, 1));
}

fn a_restart_with_all_in_order_writes_and_orders_nothing(lab: &Lab) {
    let controller = lab.start();
    for route in lab.routes(3) {
        route.wait_served();
        route.wait_event("Issued", &[]);
    }
    lab.wait_tidy();
    controller.stop();
    let writes = lab.api.writes().len();

    controller.scale(2);

    throughout(secs(6), "nothing is written", || lab.api.writes().len() == writes);
    assert_eq!(lab.ca.orders(), 3);
}
