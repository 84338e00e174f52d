//! Records that are lost, or from a later release.

use lab::{Certificate, Controller, Json, Lab, Route, Step, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::endurance::{this_moment, wait_settled};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_cluster_restored_without_records_or_account_orders_nothing,
        a_record_of_a_later_format_is_reported_and_left_alone,
    ]
}

/// Leaves both requests on the Route, as the commands do, and returns the third certificate.
fn renew_and_revoke(lab: &Lab, route: &Route) -> Certificate {
    let first = route.wait_served();
    route.annotate("renew", &this_moment());
    let second = route.wait_replaced(&first);
    route.annotate("revoke", &second.serial);
    let third = route.wait_replaced(&second);
    wait_settled(lab);
    third
}

/// What a backup holds of an object: restoring it gives a new UID.
fn backed_up(mut object: Value, api_version: &str, kind: &str) -> Value {
    let kept = ["name", "namespace", "labels", "annotations"].map(|key| (key.into(), object["metadata"][key].take()));
    object["metadata"] = Value::Object(kept.into_iter().collect());
    (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
    object
}

#[track_caller]
fn assert_adopted_at_no_cost(lab: &Lab, controller: &Controller, route: &Route, served: &Certificate) {
    eventually("a record of the served certificate", || {
        let mut held =
            controller.records().into_iter().map(|record| Certificate::leaf(&record.secret_value("tls.crt")));
        held.any(|certificate| certificate.is_ok_and(|certificate| certificate == *served))
    });
    throughout(secs(4), "the CA is asked for nothing", || {
        let revocations = lab.ca.log().iter().filter(|seen| seen.request.step == Step::Revoke).count();
        (lab.ca.orders(), revocations) == (3, 1)
    });
    assert_eq!(route.wait_served(), *served);
    route.wait_status("state", "Ready");
}

fn a_cluster_restored_without_records_or_account_orders_nothing(lab: &Lab) {
    let controller = lab.start();
    let route = lab.route("shop").create();
    let served = renew_and_revoke(lab, &route);
    let backup = backed_up(route.get(), "route.openshift.io/v1", "Route");
    controller.stop();

    route.delete();
    for secret in lab.kube.list("secrets", &lab.home, "") {
        lab.kube.delete("secrets", &lab.home, secret.name());
    }
    lab.kube.create(&backup);
    controller.scale(1);

    assert_adopted_at_no_cost(lab, &controller, &route, &served);
}

fn a_record_of_a_later_format_is_reported_and_left_alone(lab: &Lab) {
    let controller = lab.start();
    let route = lab.route("shop").create();
    let served = route.wait_served();
    wait_settled(lab);
    let name = controller.records()[0].name().to_owned();
    let set_format = |format: &str| {
        let patch = json!({"metadata": {"annotations": {"acme.openshift.io/format": format}}});
        lab.kube.patch("secrets", &lab.home, &name, &patch)
    };

    let later = set_format("2");
    route.wait_warning("Conflict", &[&name, "format \"2\"", "left alone"]);
    route.annotate("renew", &this_moment());
    controller.restart();

    throughout(secs(4), "the record is as it was", || {
        lab.kube.get("secrets", &lab.home, &name).as_ref() == Some(&later)
    });
    assert_eq!((lab.ca.orders(), &route.wait_served()), (1, &served));
    set_format("1");
    route.wait_replaced(&served);
}
