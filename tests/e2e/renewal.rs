//! When a new certificate replaces a served one, and when it must not.

use lab::ca::serial_in;
use lab::{Authority, CaOptions, Certificate, Fault, Json, Lab, Route, Step, eventually, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_short_lived_certificate_is_renewed_with_a_new_key_before_it_expires,
        renew_before_beyond_the_lifetime_makes_no_loop,
        a_window_pulled_forward_renews_at_once_and_names_the_old_certificate,
        a_ca_that_refuses_replaces_gets_an_order_without_it,
        the_old_certificate_is_served_with_a_warning_while_renewal_fails,
        a_new_key_algorithm_issues_once,
        a_new_profile_issues_once,
        a_new_host_issues_once,
        an_unknown_profile_is_explained,
        a_rate_limit_is_obeyed_across_a_restart,
    ]
}

fn a_short_lived_certificate_is_renewed_with_a_new_key_before_it_expires(lab: &Lab) {
    let ca = lab.add_ca(CaOptions { lifetime: secs(40), ..CaOptions::default() });
    lab.issuer("brief").ca(&ca).apply();
    lab.install().apply();
    let route = lab.route("shop").create();
    let first = route.wait_served();

    let second = route.wait_replaced(&first);

    assert!((first.not_before + 15..first.not_after).contains(&second.not_before), "{first:?} then {second:?}");
    assert_ne!(second.public_key, first.public_key);
    assert_eq!(ca.issued(), 2);
}

fn renew_before_beyond_the_lifetime_makes_no_loop(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").create();
    route.wait_served();
    let usual = route.wait_status("state", "Ready")["renewAt"].take();

    route.annotate("renew-before", "8760h");

    eventually("an earlier renewal time", || route.status()["renewAt"].text() < usual.text());
    throughout(secs(3), "nothing more is ordered", || lab.ca.orders() == 1);
}

/// Returns the Route, and the certificate that it had first.
fn renew_on_advice(lab: &Lab) -> (Route<'_>, Certificate) {
    lab.ca.offer_renewal_info(secs(1));
    lab.start();
    let route = lab.route("shop").create();
    let first = route.wait_served();
    eventually("a request for renewal information", || !lab.ca.accepted(Step::RenewalInfo).is_empty());
    lab.ca.pull_renewal_forward(&first);
    route.wait_replaced(&first);
    (route, first)
}

fn a_window_pulled_forward_renews_at_once_and_names_the_old_certificate(lab: &Lab) {
    let (_, first) = renew_on_advice(lab);

    let orders = lab.ca.accepted(Step::NewOrder);
    assert_eq!(orders.len(), 2);
    assert_eq!(serial_in(orders[1].request.payload["replaces"].text()), first.serial);
}

fn a_ca_that_refuses_replaces_gets_an_order_without_it(lab: &Lab) {
    let refusal = Fault::problem(409, "alreadyReplaced", "this certificate has a replacement order");
    let refused = lab.ca.hook(move |request| request.payload["replaces"].is_string().then(|| refusal.clone()));

    let (route, _) = renew_on_advice(lab);

    assert_eq!((refused.hits(), lab.ca.orders()), (1, 2));
    assert_eq!(route.warnings(), []);
}

fn the_old_certificate_is_served_with_a_warning_while_renewal_fails(lab: &Lab) {
    let (old_ca, host) = (Authority::new("Old CA"), "shop.apps.example.com");
    let old = old_ca.issue_valid(host, -87..3);
    lab.ca.down();
    lab.start();
    let route = lab.route("shop").holding(&old).create();

    route.wait_warning("CAUnavailable", &[]);
    route.wait_warning("Expiring", &["expires"]);

    assert_eq!(lab.fetch_trusting(&old_ca.root(), host, "/").unwrap().1, old.certificate());
    route.wait_status("state", "Ready");
    lab.ca.heal();
    route.wait_served();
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

fn a_new_host_issues_once(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").create();
    route.wait_served();

    route.patch(json!({"spec": {"host": "store.apps.example.com"}}));

    assert_eq!(route.wait_served().names, ["store.apps.example.com"]);
    throughout(secs(3), "nothing more is ordered", || lab.ca.orders() == 2);
}

fn an_unknown_profile_is_explained(lab: &Lab) {
    lab.ca.offer_profiles(&["classic"]);
    lab.start();
    let route = lab.route("shop").annotation("profile", "forever").create();

    route.wait_warning("OrderRejected", &["forever", "profile"]);

    route.annotate("profile", "classic");
    route.wait_served();
}

fn a_rate_limit_is_obeyed_across_a_restart(lab: &Lab) {
    let controller = lab.start();
    lab.ca.once(Step::NewOrder, Fault::rate_limited(secs(15), "too many new orders from this account"));
    let route = lab.route("shop").create();
    route.wait_warning("RateLimited", &["too many new orders"]);

    controller.restart();

    route.wait_served();
    let asked: Vec<_> = lab
        .ca
        .log()
        .into_iter()
        .filter(|seen| seen.request.step == Step::NewOrder)
        .map(|seen| seen.request.at)
        .collect();
    assert!(asked[1].duration_since(asked[0]).as_secs() >= 14, "{asked:?}");
}
