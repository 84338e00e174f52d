//! What a start reads: lists that are long, too large for one reply, or out of date.

use http::Method;
use lab::base::runtime::block_on;
use lab::base::server::Reply;
use lab::cluster::path;
use lab::{Fault, Json, Lab, secs, throughout};
use serde_json::json;

use crate::endurance::{this_moment, wait_settled};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        long_and_oversized_lists_are_read_to_their_end: alone,
        tls_secrets_from_a_stale_cache_cost_no_order_and_undo_nothing,
    ]
}

fn long_and_oversized_lists_are_read_to_their_end(lab: &Lab) {
    // The first page of Routes, and all the Secrets together, are over 8 MiB.
    for number in 0..330 {
        let filler = "x".repeat(if number < 36 { 250 * 1024 } else { 0 });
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

fn tls_secrets_from_a_stale_cache_cost_no_order_and_undo_nothing(lab: &Lab) {
    let controller = lab.install().replicas(1).serving(&[&lab.shop]).start();
    let route = lab.route("shop").annotation("secret-name", "shop-tls").create();
    let first = route.wait_served();
    wait_settled(lab);
    let ours = format!("{}?labelSelector=acme.openshift.io/tls", path("secrets", &lab.shop, ""));
    let stale = block_on(lab.kube.send(Method::GET, &ours, None)).expect("a list");
    route.annotate("renew", &this_moment());
    let renewed = route.wait_replaced(&first);
    wait_settled(lab);
    let secret = || lab.kube.get("secrets", &lab.shop, "shop-tls").expect("the Secret");
    let (held, shop) = (secret(), lab.shop.clone());
    assert_ne!(held.secret_value("tls.crt"), stale["items"][0].secret_value("tls.crt"));

    lab.api.delay_watches("secrets", secs(3));
    let cache = lab.api.hook(move |request| {
        let is_the_list = (request.verb, &*request.resource, &request.namespace) == ("list", "secrets", &shop);
        is_the_list.then(|| Fault::Answer(Reply::json(200, &stale)))
    });
    controller.restart();

    cache.wait_for_hit();
    throughout(secs(6), "the Secret stays as it is", || secret() == held);
    assert_eq!((route.wait_served(), lab.ca.orders()), (renewed, 2));
}
