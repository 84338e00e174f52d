//! Issuers' priorities and accounts. The simulation has the other rules of choosing an issuer.

use lab::{CaOptions, Lab, Step, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![going_from_staging_to_live_issues_once, the_account_is_made_once_and_outlives_a_restart,]
}

fn going_from_staging_to_live_issues_once(lab: &Lab) {
    let staging = lab.add_ca(CaOptions::default());
    lab.issuer("staging").ca(&staging).priority(50).apply();
    lab.install().apply();
    let route = lab.route("shop").create();
    let trial = route.wait_served();

    lab.issuer("live").priority(100).apply();

    let real = route.wait_replaced(&trial);
    throughout(secs(3), "nothing more is ordered", || (staging.orders(), lab.ca.orders()) == (1, 1));
    assert_eq!(lab.ca.certificates(), [real]);
}

fn the_account_is_made_once_and_outlives_a_restart(lab: &Lab) {
    lab.issuer("pebble").acme(json!({"account": {"contacts": ["ops@example.com"]}})).apply();
    let controller = lab.install().apply();
    lab.route("shop").create().wait_served();

    controller.restart();
    lab.route("blog").create().wait_served();

    let created: Vec<_> =
        lab.ca.accepted(Step::NewAccount).into_iter().filter(|seen| seen.reply.status == 201).collect();
    assert_eq!(created.len(), 1);
    assert_eq!(created[0].json["contact"], json!(["mailto:ops@example.com"]));
    assert!(lab.kube.get("secrets", &lab.home, "pebble").unwrap()["data"]["tls.key"].is_string());
}
