//! When a new certificate replaces a served one, and when it must not.

use lab::ca::serial_in;
use lab::{Json, Lab, Step, eventually, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_window_pulled_forward_renews_at_once_and_names_the_old_certificate,
        a_new_key_algorithm_issues_once,
        a_new_profile_issues_once,
        an_unknown_profile_is_explained,
    ]
}

fn a_window_pulled_forward_renews_at_once_and_names_the_old_certificate(lab: &Lab) {
    lab.ca.offer_renewal_info(secs(1));
    lab.start();
    let route = lab.route("shop").create();
    let first = route.wait_served();
    eventually("a request for renewal information", || !lab.ca.accepted(Step::RenewalInfo).is_empty());

    lab.ca.pull_renewal_forward(&first);

    assert_ne!(route.wait_replaced(&first).public_key, first.public_key);
    let orders = lab.ca.accepted(Step::NewOrder);
    assert_eq!(orders.len(), 2);
    assert_eq!(serial_in(orders[1].request.payload["replaces"].text()), first.serial);
}

fn a_new_key_algorithm_issues_once(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("key-algorithm", "ecdsa-p384").create();
    let first = route.wait_served();

    route.annotate("key-algorithm", "rsa-2048");

    assert_eq!([first.key_algorithm.as_str(), &route.wait_replaced(&first).key_algorithm], ["ecdsa-p384", "rsa-2048"]);
    throughout(secs(3), "nothing more is ordered", || lab.ca.orders() == 2);
}

fn a_new_profile_issues_once(lab: &Lab) {
    lab.ca.offer_profiles(&["classic", "shortlived"]);
    lab.issuer("pebble").acme(json!({"profile": "classic"})).apply();
    lab.install().apply();
    let route = lab.route("shop").create();
    let first = route.wait_served();

    route.annotate("profile", "shortlived");

    route.wait_replaced(&first);
    throughout(secs(3), "nothing more is ordered", || lab.ca.orders() == 2);
    let profiles: Vec<_> =
        lab.ca.accepted(Step::NewOrder).into_iter().map(|order| order.request.payload["profile"].clone()).collect();
    assert_eq!(profiles, ["classic", "shortlived"]);
}

fn an_unknown_profile_is_explained(lab: &Lab) {
    lab.ca.offer_profiles(&["classic"]);
    lab.start();
    let route = lab.route("shop").annotation("profile", "forever").create();

    route.wait_warning("OrderRejected", &["forever", "profile annotation or else the issuer"]);

    route.annotate("profile", "classic");
    route.wait_served();
}
