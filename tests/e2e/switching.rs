//! Applying route-acme over a running openshift-acme.

use lab::internet::CHALLENGE_PATH;
use lab::{Controller, Install, Json, Lab, Layout, Step, User, assert_says, eventually, secs, throughout};
use serde_json::json;

use crate::harness::Test;
use crate::predecessor;

pub fn tests() -> Vec<Test> {
    let mut tests = tests![nothing_is_done_while_its_lock_is_fresh, its_arguments_and_variables_work_as_they_are, one_that_runs_in_another_namespace_keeps_its_exposers: alone];
    for (manner, apply) in [("client_side", "apply"), ("server_side", "apply --server-side")] {
        let name = format!("a_cluster_converges_as_planned_by_{manner}_apply");
        tests.push(Test::new(module_path!(), &name, move |lab| converges_as_planned(lab, apply)).alone());
        for layout in [Layout::SingleNamespace, Layout::SpecificNamespaces] {
            let name = format!("a_project_admin_switches_{}_by_{manner}_apply", layout.folder().replace('-', "_"));
            tests.push(Test::new(module_path!(), &name, move |lab| a_project_admin_switches(lab, layout, apply)));
        }
    }
    tests
}

fn switch<'lab>(lab: &'lab Lab, install: &Install<'lab>, user: User, apply: &str) -> Controller<'lab> {
    lab.tool("oc").user(user).words(apply).arg("-k").arg(install.overlay()).run().success();
    install.controller().wait_ready()
}

fn converges_as_planned(lab: &Lab, apply: &str) {
    predecessor::install(lab, Layout::ClusterWide, &lab.home);
    let account = predecessor::leave_issuer(lab, &lab.home);
    let valid: Vec<_> =
        (0..20).map(|number| predecessor::leave_route(lab, &format!("valid-{number}"), -10..80)).collect();
    let due = predecessor::leave_route(lab, "due", -75..15);
    let stuck = lab.route("stuck").annotation("status", &predecessor::status(lab, "pending")).create();
    for digit in ['a', 'b'] {
        predecessor::leave_exposer(lab, &stuck, &format!("{CHALLENGE_PATH}one-token"), digit);
    }
    // `plan` lists a Route that no router has admitted as one to wait for.
    due.wait_admitted();
    stuck.wait_admitted();
    let certificates: Vec<_> = valid.iter().map(lab::Route::certificate).collect();

    let plan = |options: &str| lab.cli().user(User::ClusterAdmin).words("plan -A").words(options).run();
    // The due certificate is adopted too, and served until its renewal.
    assert_says(&plan("").success(), &[": 21 to adopt, 2 to order, 2 to delete,"]);
    let rows = plan("-o json").json();
    let planned = |action: &str| json!(rows.items().iter().filter(|row| row["action"] == action).collect::<Vec<_>>());
    assert_says(&planned("order").to_string(), &["route/due", "route/stuck", "letsencrypt-live"]);
    assert_says(&planned("delete").to_string(), &["route/exposer-aaa", "route/exposer-bbb"]);
    assert_eq!(lab.changes_by_the_product(), [""; 0], "plan writes nothing");

    switch(lab, &lab.install().arg("--loglevel=4"), User::ClusterAdmin, apply);

    due.wait_served();
    stuck.wait_served();
    for (route, certificate) in valid.iter().zip(certificates) {
        route.wait_status("state", "Ready");
        assert_eq!(route.certificate(), certificate);
    }
    lab.wait_tidy();
    assert_says(&lab.changes_by_the_product().join("\n"), &["patch ", "/routes/due", "delete ", "/routes/exposer-aaa"]);
    let accounts: Vec<_> = lab.ca.accepted(Step::NewOrder).into_iter().map(|order| order.request.account).collect();
    assert_eq!(accounts, [account.url.as_str(); 2]);
    let secret = lab.kube.get("secrets", &lab.home, "letsencrypt-live").unwrap();
    assert_eq!(secret.secret_value("tls.key"), account.key, "the way back needs the same key");
}

fn a_project_admin_switches(lab: &Lab, layout: Layout, apply: &str) {
    let install = lab.install().layout(layout);
    let home = install.controller().namespace;
    predecessor::install(lab, layout, &home);
    if home != lab.shop {
        predecessor::grant_by_hand(lab, &lab.shop, &home);
    }
    let account = predecessor::leave_issuer(lab, &home);
    let (valid, due) = (predecessor::leave_route(lab, "valid", -10..80), predecessor::leave_route(lab, "due", -75..15));

    switch(lab, &install, User::Developer, apply);

    valid.wait_event("Adopted", &[]);
    due.wait_served();
    let accounts: Vec<_> = lab.ca.accepted(Step::NewOrder).into_iter().map(|order| order.request.account).collect();
    assert_eq!(accounts, [account.url]);
}

fn nothing_is_done_while_its_lock_is_fresh(lab: &Lab) {
    predecessor::renew_lock(lab, &lab.home, 60);
    lab.issuer("pebble").apply();
    let route = lab.route("shop").create();
    let install = lab.install();
    for object in install.objects() {
        lab.kube.apply(&object);
    }

    // Ready all the same, or the rollout would never end the predecessor's pods.
    eventually("ready replicas", || {
        lab.kube.get("deployments", &lab.home, "openshift-acme").unwrap()["status"]["readyReplicas"] == 2
    });
    throughout(secs(12), "route-acme stands back", || {
        predecessor::renew_lock(lab, &lab.home, 8);
        lab.api.writes().is_empty() && lab.ca.log().is_empty()
    });

    route.wait_served();
}

fn one_that_runs_in_another_namespace_keeps_its_exposers(lab: &Lab) {
    let elsewhere = lab.namespace("acme-controller");
    predecessor::renew_lock(lab, &elsewhere, 600);
    let route = lab.route("shop").create();
    predecessor::leave_exposer(lab, &route, &format!("{CHALLENGE_PATH}its-token"), 'a');
    let has_its_exposer = || lab.exposers().iter().any(|exposer| exposer.name().starts_with("exposer-aaa"));

    lab.start();

    route.wait_warning("Conflict", &["openshift-acme", "still running"]);
    throughout(secs(4), "its exposer stays", has_its_exposer);
    lab.kube.delete("configmaps", &elsewhere, "acme-controller-locks");
    lab.wait_tidy();
}

fn its_arguments_and_variables_work_as_they_are(lab: &Lab) {
    let arguments = [
        "--exposer-image=openshift-acme:exposer",
        "-v=4",
        "--workers=10",
        "--cert-order-backoff-max=1h30m",
        "--cert-default-rsa-key-bit-size=2048",
        &format!("--controller-namespace={}", lab.home),
    ];
    let no_subcommand = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": arguments}]);
    let install = lab
        .install()
        .patch("Deployment", no_subcommand)
        .env("OPENSHIFT_ACME_CONTROLLER_ANNOTATION", "example.com/certificate");
    lab.expect_main_annotation("example.com/certificate");
    let controller = install.start();
    let ignored = lab.route("blog").create();

    let route = lab.route("shop").unmanaged().annotation("example.com/certificate", "true").create();

    assert_eq!(route.wait_served().key_algorithm, "rsa-2048");
    assert_eq!(ignored.certificate(), None);
    assert_says(&controller.log(), &["exposer-image"]);
}
