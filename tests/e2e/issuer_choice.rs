//! Which issuer a Route gets, and that it never slides down to a lesser one.

use std::sync::Arc;

use lab::{Authority, Ca, CaOptions, DOMAIN, Lab, Step, eventually, secs, throughout};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_named_issuer_beats_the_namespaces_own_which_beats_a_shared_one,
        going_from_staging_to_live_issues_once,
        deleting_the_live_issuer_yields_no_staging_certificate,
        an_adopted_certificate_stays_with_the_ca_that_its_status_names,
        a_broken_issuer_sends_nothing_to_a_lower_one,
        the_account_is_made_once_and_outlives_a_restart,
    ]
}

/// `lab.ca` plays the live CA.
fn add_staging(lab: &Lab) -> Arc<Ca> {
    let staging = lab.add_ca(CaOptions::default());
    lab.issuer("staging").ca(&staging).priority(50).apply();
    staging
}

fn a_named_issuer_beats_the_namespaces_own_which_beats_a_shared_one(lab: &Lab) {
    let (blog, own_ca) = (lab.namespace("blog"), lab.add_ca(CaOptions::default()));
    lab.issuer("live").priority(100).apply();
    let staging = add_staging(lab);
    lab.issuer("own").namespace(&blog).ca(&own_ca).priority(1).apply();
    lab.install().apply();

    let by_priority = lab.route("shop").create().wait_served();
    let by_namespace = lab.route("blog").namespace(&blog).create().wait_served();
    let by_name = lab.route("draft").namespace(&blog).annotation("cert-issuer-name", "staging").create().wait_served();

    assert_eq!(lab.ca.certificates(), [by_priority]);
    assert_eq!(own_ca.certificates(), [by_namespace]);
    assert_eq!(staging.certificates(), [by_name]);
}

fn going_from_staging_to_live_issues_once(lab: &Lab) {
    let staging = add_staging(lab);
    lab.install().apply();
    let route = lab.route("shop").create();
    let trial = route.wait_served();

    lab.issuer("live").priority(100).apply();

    let real = route.wait_replaced(&trial);
    throughout(secs(3), "nothing more is ordered", || (staging.orders(), lab.ca.orders()) == (1, 1));
    assert_eq!(lab.ca.certificates(), [real]);
}

fn deleting_the_live_issuer_yields_no_staging_certificate(lab: &Lab) {
    let staging = add_staging(lab);
    let live = lab.issuer("live").priority(100);
    live.apply();
    let controller = lab.install().apply();
    let route = lab.route("shop").create();
    let first = route.wait_served();
    let knows_live = || {
        controller.metrics().lines().any(|line| line.starts_with("route_acme_issuer_ready{") && line.contains("live"))
    };
    assert!(knows_live());

    lab.kube.delete("configmaps", &lab.home, "live");
    eventually("the deletion to be seen", || !knows_live());
    lab.route_acme("renew shop").success();

    route.wait_warning("NoIssuer", &["live", "staging"]);
    let newcomer = lab.route("new").create();
    newcomer.wait_warning("NoIssuer", &["live"]);
    throughout(secs(3), "the live certificate stays", || route.certificate().as_ref() == Some(&first));
    live.apply();
    route.wait_replaced(&first);
    newcomer.wait_served();
    assert_eq!((staging.orders(), lab.ca.orders()), (0, 3));
}

fn an_adopted_certificate_stays_with_the_ca_that_its_status_names(lab: &Lab) {
    let staging = add_staging(lab);
    lab.issuer("live").priority(100).apply();
    let status = format!("provisioningStatus: {{orderURI: '{}/order/1'}}", staging.directory_url);
    let due = Authority::new("Staging").issue_valid(&format!("shop.{DOMAIN}"), -80..10);
    let route = lab.route("shop").holding(&due).annotation("status", &status).create();

    lab.install().apply();

    eventually("the renewal", || route.certificate().is_some_and(|served| served != due.certificate()));
    throughout(secs(3), "only staging is asked", || (staging.orders(), lab.ca.orders()) == (1, 0));
}

fn a_broken_issuer_sends_nothing_to_a_lower_one(lab: &Lab) {
    let staging = add_staging(lab);
    lab.issuer("live").priority(100).acme(json!({"directoryURL": null, "directoryURI": lab.ca.directory_url})).apply();
    lab.install().apply();

    let route = lab.route("shop").create();

    route.wait_warning("InvalidIssuer", &["live", "directoryURI", "directoryURL"]);
    throughout(secs(3), "staging is not asked", || staging.log().is_empty());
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
