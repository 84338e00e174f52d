//! What a start reads: lists that are long, too large for one reply, or out of date.

use lab::Lab;
use serde_json::json;

use crate::endurance::wait_settled;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        long_and_oversized_lists_are_read_to_their_end: alone,
    ]
}

fn long_and_oversized_lists_are_read_to_their_end(lab: &Lab) {
    // The first 250 Routes come to more than one page may have.
    for number in 0..330 {
        let filler = "x".repeat(if number < 70 { 250 * 1024 } else { 0 });
        let route = lab.route(&format!("a{number:03}")).unmanaged().annotation("example.com/filler", &filler);
        lab.kube.create(&route.manifest);
    }
    for number in 0..8 {
        let metadata =
            json!({"name": format!("a{number}"), "namespace": lab.shop, "labels": {"acme.openshift.io/tls": "true"}});
        let data = json!({"filler": "x".repeat(900 * 1024)});
        lab.kube.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    }
    let last = lab.route("last").annotation("secret-name", "last-tls").create();
    last.wait_admitted();

    let controller = lab.install().replicas(1).start();
    last.wait_served();
    wait_settled(lab);
    let before = lab.api.requests().len();
    controller.restart();
    wait_settled(lab);

    // A Secret that the list had missed would be read by its name.
    assert!(lab.api.requests()[before..].iter().all(|request| request.name != "last-tls"));
    assert!(!controller.log().contains("watch interrupted"), "{}", controller.log());
    assert_eq!(lab.ca.orders(), 1);
}
