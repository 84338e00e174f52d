//! One namespace does its worst, and another still gets its certificates. `make bench` shows how soon.

use lab::noise::{Noise, SHORT_CHECK, slow_status};
use lab::{Fault, Lab, STATUS, assert_says, eventually, secs, within};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        failing_routes_a_hanging_ca_and_oversized_input_hold_up_nobody_else,
        objects_that_are_slow_to_read_wait_for_their_turn_and_none_is_lost,
        a_start_does_not_wait_for_a_namespace_that_is_slow_to_read,
    ]
}

/// The most that one namespace may waste of the 300 orders that Let's Encrypt allows an account.
const SHARE_OF_ORDERS: usize = 100;

fn assert_served_with_no_warning(lab: &Lab, name: &str, excused: &[&str]) {
    let route = lab.route(name).create();
    route.wait_served();
    let mut warnings = route.warnings();
    warnings.retain(|event| !excused.contains(&event.reason.as_str()));
    assert_eq!(warnings, []);
}

fn failing_routes_a_hanging_ca_and_oversized_input_hold_up_nobody_else(lab: &Lab) {
    let noisy = lab.namespace("noisy");
    lab.install().arg(SHORT_CHECK).start();

    let noise = Noise::make(lab, &noisy, 120);

    // In a rush the router itself can take over 5 s to admit a Route, and it is right to say so.
    assert_served_with_no_warning(lab, "in-the-rush", &["NotAdmitted", "ExposerRejected"]);
    within(secs(400), "the failures", || noise.has_played_out());
    assert_served_with_no_warning(lab, "afterwards", &[]);
    assert!(noise.wasted_orders() <= SHARE_OF_ORDERS, "they spent {} orders", noise.wasted_orders());
}

fn objects_that_are_slow_to_read_wait_for_their_turn_and_none_is_lost(lab: &Lab) {
    let noisy = lab.namespace("noisy");
    let controller = lab.start();
    // A postponed object is fetched by a list, and while that fails the namespace's other objects wait too.
    let namespace = noisy.clone();
    let mut failures = 0..2;
    lab.api.hook(move |request| {
        let is_fetch = request.verb == "list" && request.resource == "routes" && request.namespace == namespace;
        (is_fetch && failures.next().is_some()).then_some(Fault::HangUp)
    });
    let slow = |name: &str| {
        lab.route(name)
            .namespace(&noisy)
            .annotation(STATUS, &slow_status())
            .annotation("key-algorithm", "none")
            .create()
    };
    let mut routes = Vec::new();
    eventually("a fetch to fail", || {
        let first = routes.len();
        routes.extend((first..first + 10).map(|number| slow(&format!("r{number}"))));
        controller.log().contains("whose reading was postponed")
    });
    let (edited, deleted) = (slow("edited"), slow("deleted"));
    edited.unannotate("key-algorithm");
    deleted.delete();

    assert_served_with_no_warning(lab, "shop", &[]);

    edited.wait_served();
    routes.iter().for_each(|route| _ = route.wait_warning("InvalidAnnotation", &["key-algorithm"]));
    assert_eq!((lab.ca.orders(), deleted.warnings()), (2, Vec::new()));
}

fn a_start_does_not_wait_for_a_namespace_that_is_slow_to_read(lab: &Lab) {
    let noisy = lab.namespace("noisy");
    let route = |name: &str| lab.route(name).namespace(&noisy);
    for number in 0..60 {
        route(&format!("r{number}")).unmanaged().annotation(STATUS, &slow_status()).create();
    }
    // Listed last, so it is among those that are postponed.
    let last = route("z").create();
    // The first list is the watch's own. The others fetch what it has postponed.
    let (namespace, mut has_listed) = (noisy.clone(), false);
    let failing = lab.api.hook(move |request| {
        let is_list = request.verb == "list" && request.resource == "routes" && request.namespace == namespace;
        (is_list && std::mem::replace(&mut has_listed, true)).then_some(Fault::HangUp)
    });

    let controller = lab.install().replicas(1).start();

    assert_served_with_no_warning(lab, "shop", &[]);
    assert_says(&controller.log(), &["Route objects are slow to read"]);
    assert_eq!(lab.ca.orders(), 1);
    let has_read_all = || controller.leader().metrics().lines().any(|line| line == "route_acme_unread_objects 0");
    assert!(!has_read_all());
    failing.lift();
    within(secs(120), "its own order", || lab.ca.orders() == 2);
    assert!(has_read_all());
    last.wait_served();
}
