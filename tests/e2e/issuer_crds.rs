//! AcmeIssuer and ClusterAcmeIssuer on the real API server, and the examples in the manual.

use std::fs;

use lab::base::process::repository;
use lab::{Json, Lab, Layout, User, assert_says, eventually};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        crds_that_arrive_late_are_noticed_and_report_readiness: alone,
        a_project_admin_uses_an_acme_issuer_and_typos_are_refused: alone,
    ]
}

fn issuer(kind: &str, namespace: Option<&str>, spec: Value) -> Value {
    json!({"apiVersion": "acme.openshift.io/v1alpha1", "kind": kind, "metadata": {"name": "pebble", "namespace": namespace}, "spec": spec})
}

/// Waits for the Ready condition to describe the current spec, and returns the status.
fn wait_ready(lab: &Lab, resource: &str, namespace: &str, wanted: &str) -> Value {
    eventually(&format!("Ready={wanted}"), || {
        let mut issuer = lab.kube.get(resource, namespace, "pebble")?;
        let ready = issuer["status"]["conditions"].items().iter().find(|condition| condition["type"] == "Ready")?;
        let is_current = ready["status"] == wanted && ready["observedGeneration"] == issuer["metadata"]["generation"];
        is_current.then(|| issuer["status"].take())
    })
}

/// Each YAML block of a page that is a whole object of the cluster's.
fn examples(page: &str) -> Vec<String> {
    let text = fs::read_to_string(repository().join("docs").join(page)).expect("read the page");
    let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.filter(|block| block.contains("\nmetadata:")).map(String::from).collect()
}

fn crds_that_arrive_late_are_noticed_and_report_readiness(lab: &Lab) {
    let controller = lab.install().apply();
    let process = controller.leader().process_id();
    let route = lab.route("shop").create();
    route.wait_warning("NoIssuer", &[]);

    lab.add_own_crds();
    let mut spec = json!({"directoryURL": lab.ca.directory_url, "caBundle": "not PEM", "accountSecretName": "account"});
    lab.kube.apply(&issuer("ClusterAcmeIssuer", None, spec.clone()));
    assert_says(&wait_ready(lab, "clusteracmeissuers", "", "False").to_string(), &["caBundle"]);

    spec["caBundle"] = json!(lab.ca.bundle);
    lab.kube.apply(&issuer("ClusterAcmeIssuer", None, spec));
    let status = wait_ready(lab, "clusteracmeissuers", "", "True");
    route.wait_served();
    assert_says(&status.to_string(), &[&lab.ca.accepted(lab::Step::NewOrder)[0].request.account]);
    assert!(lab.kube.get("secrets", &lab.home, "account").is_some());
    assert_eq!(controller.leader().process_id(), process, "no restart was needed");

    let table = lab.tool("oc").user(User::ClusterAdmin).words("get clusteracmeissuers").run().success();
    assert_says(&table, &["READY", "True"]);

    // A tenant's issuer that is nested deeper than JSON parsers go stops neither the watch nor a start.
    let config = (0..200).fold(json!({}), |inner, _| json!({"a": inner}));
    let solver = json!({"dns01": {"webhook": {"groupName": "example.com", "solverName": "deep", "config": config}}});
    let (tenant, spec) = (lab.namespace("tenant"), json!({"directoryURL": lab.ca.directory_url, "solvers": [solver]}));
    let file = lab.scratch.write("deep.json", issuer("AcmeIssuer", Some(&tenant), spec).to_string());
    lab.tool("oc").user(User::ClusterAdmin).words("create -f").arg(file).run().success();
    eventually("the refusal", || {
        let words = format!("get acmeissuers -n {tenant} -o jsonpath={{..conditions..message}}");
        lab.tool("oc").user(User::ClusterAdmin).words(&words).run().success().contains("127 levels")
    });
    controller.restart();
    lab.route("later").create().wait_served();
}

fn a_project_admin_uses_an_acme_issuer_and_typos_are_refused(lab: &Lab) {
    lab.add_own_crds();
    let own = |spec| issuer("AcmeIssuer", Some(&lab.shop), spec);
    let sound = own(json!({"directoryURL": lab.ca.directory_url}));
    assert_eq!(lab.developer.try_create(&sound).expect_err("no rights yet").code, 403);
    let roles = repository().join("deploy/components/tenant-issuers");
    lab.tool("oc").user(User::ClusterAdmin).words("apply -k").arg(roles).run().success();
    eventually("the aggregated role", || lab.developer.try_create(&sound));

    lab.install().layout(Layout::SingleNamespace).component("issuer-crds").apply();
    wait_ready(lab, "acmeissuers", &lab.shop, "True");
    lab.route("shop").create().wait_served();
    assert_says(&lab.oc("explain acmeissuer.spec.solvers.dns01").success(), &["rfc2136", "Publish a TXT record"]);

    let with_solver = |solver| own(json!({"directoryURL": lab.ca.directory_url, "solvers": [solver]})).to_string();
    let apply = |validate: &str, manifest: &str| lab.tool("oc").words("apply -f -").arg(validate).stdin(manifest).run();
    let typo = with_solver(json!({"https01": {}}));
    assert_says(&apply("--validate=strict", &typo).failure(), &["https01"]);
    assert_says(&apply("--validate=false", &typo).failure(), &["exactly one of http01"]);
    assert_says(&lab.cli().words("check -").stdin(&typo).run().failure(), &["https01", "Did you mean \"http01\"?"]);
    for solver in [json!({"http01": {}, "preauthorized": {}}), json!({"dns01": {}})] {
        assert_says(&apply("--validate=false", &with_solver(solver)).failure(), &["exactly one of"]);
    }

    for example in ["tasks/issuers.md", "tasks/dns01.md", "operate/security.md"].map(examples).concat() {
        let admin = lab.tool("oc").user(User::ClusterAdmin);
        admin.words("apply --dry-run=server --validate=strict -f -").stdin(&example).run().success();
    }
}
