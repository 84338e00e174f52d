//! One namespace does its worst, and another still gets its certificates. `make bench` shows how soon.

use lab::noise::{Noise, SHORT_CHECK};
use lab::{Lab, secs, within};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![failing_routes_a_hanging_ca_and_oversized_input_hold_up_nobody_else,]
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
