//! The specific-namespaces layout: no cluster rights, so a pod in the Route's namespace answers challenges.

use lab::kubelet::IMAGE;
use lab::{Lab, Layout, eventually};
use serde_json::{Value, json};

use crate::harness::Test;
use crate::predecessor;

pub fn tests() -> Vec<Test> {
    tests![
        one_restricted_pod_answers_for_a_namespace_and_then_goes,
        the_pod_fits_a_limit_range_and_a_quota,
        a_pod_that_cannot_pull_its_image_is_explained,
        a_pod_that_the_quota_refuses_is_explained,
        the_predecessors_role_is_enough,
        a_namespace_that_it_may_not_read_stops_no_other,
    ]
}

fn create(lab: &Lab, kind: &str, spec: Value) {
    lab.kube.create(
        &json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "limits", "namespace": lab.shop}, "spec": spec}),
    );
}

fn responders(lab: &Lab) -> usize {
    lab.kubelet.pods().iter().filter(|pod| !pod.is_controller).count()
}

fn one_restricted_pod_answers_for_a_namespace_and_then_goes(lab: &Lab) {
    let routes = lab.routes(3);
    lab.router.set(|router| (router.backends_blocked, router.health_checks) = (true, true));
    lab.install().layout(Layout::SpecificNamespaces).start();

    // The namespace enforces the restricted profile, so a pod that exists meets it.
    let pod = eventually("a responder pod", || lab.kube.list("pods", &lab.shop, "").pop());
    assert_eq!(pod["spec"]["containers"][0]["image"], IMAGE);
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    lab.router.set(|router| router.backends_blocked = false);

    for route in routes {
        route.wait_served();
    }
    lab.wait_tidy();
    assert_eq!(responders(lab), 1);
}

fn the_pod_fits_a_limit_range_and_a_quota(lab: &Lab) {
    let range = json!({"type": "Container", "min": {"cpu": "150m", "memory": "100Mi"}, "max": {"cpu": "200m", "memory": "120Mi"}, "maxLimitRequestRatio": {"cpu": "1"}});
    create(lab, "LimitRange", json!({"limits": [range]}));
    create(lab, "ResourceQuota", json!({"hard": {"pods": "1", "limits.cpu": "200m", "limits.memory": "120Mi"}}));
    lab.install().layout(Layout::SpecificNamespaces).start();

    let route = lab.route("shop").create();

    route.wait_served();
    assert_eq!(responders(lab), 1);
}

fn a_pod_that_cannot_pull_its_image_is_explained(lab: &Lab) {
    lab.install().layout(Layout::SpecificNamespaces).start();
    lab.kubelet.fail_pulls(true);
    let route = lab.route("shop").create();

    route.wait_warning("ExposerRejected", &["ImagePullBackOff"]);

    lab.kubelet.fail_pulls(false);
    route.wait_served();
    assert_eq!(lab.ca.failed_validations(), 0);
}

fn a_pod_that_the_quota_refuses_is_explained(lab: &Lab) {
    create(lab, "ResourceQuota", json!({"hard": {"pods": "0"}}));
    lab.install().layout(Layout::SpecificNamespaces).start();
    let route = lab.route("shop").create();

    route.wait_warning("ExposerRejected", &["quota"]);

    lab.kube.delete("resourcequotas", &lab.shop, "limits");
    route.wait_served();
}

fn the_predecessors_role_is_enough(lab: &Lab) {
    predecessor::grant_by_hand(lab, &lab.shop, &lab.home);
    lab.install().layout(Layout::SpecificNamespaces).serving(&[]).arg(&format!("--namespace={}", lab.shop)).start();

    let route = lab.route("shop").create();

    route.wait_served();
    route.wait_status("state", "Ready");
    lab.wait_tidy();
    eventually("an event to be refused, since that Role has no right to them", || {
        lab.api.writes().iter().any(|write| write.resource == "events" && write.status == 403)
    });
}

fn a_namespace_that_it_may_not_read_stops_no_other(lab: &Lab) {
    let closed = lab.namespace("closed");
    let waiting = lab.route("closed").namespace(&closed).create();
    let install = lab.install().layout(Layout::SpecificNamespaces).serving(&[&lab.shop]);
    let controller = install.arg(&format!("--namespace={closed}")).start();

    lab.route("shop").create().wait_served();

    assert!(waiting.status().is_null());
    assert!(controller.log().contains(&closed), "the log names the namespace");
    predecessor::grant_by_hand(lab, &closed, &lab.home);
    waiting.wait_served();
}
