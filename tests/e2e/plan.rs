//! `plan`, which must say what the controller then does.

use lab::{CaOptions, Fault, Json, Lab, Step, User, assert_says, secs};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_file_is_planned_as_if_it_were_applied,
        a_host_that_is_not_known_yet_is_not_guessed: alone,
        it_waits_where_the_controller_waits,
        it_goes_by_the_running_controllers_flags
    ]
}

/// Each row as `action object`, with the reasons beside them.
fn plan(lab: &Lab, files: &[Value]) -> (Vec<String>, String) {
    let mut command = lab
        .cli()
        .user(User::ClusterAdmin)
        .words(&format!("plan -o json -n {} --controller-namespace {}", lab.shop, lab.home));
    for (number, file) in files.iter().enumerate() {
        command = command.arg("-f").arg(lab.scratch.write(&format!("plan{number}.json"), file.to_string()));
    }
    let rows = command.run().json();
    let actions = rows.items().iter().map(|row| format!("{} {}", row["action"].text(), row["objects"][0].text()));
    (actions.collect(), rows.items().iter().map(|row| row["why"].text()).collect())
}

fn a_file_is_planned_as_if_it_were_applied(lab: &Lab) {
    let other = lab.add_ca(CaOptions::default());
    lab.start();
    let route = lab.route("shop").create();
    let first = route.wait_served();
    let issuer = |priority| lab.issuer("other").ca(&other).priority(priority);

    assert_eq!(plan(lab, &[issuer(0).manifest(), lab.route("shop").manifest]).0, ["keep route/shop"]);
    assert_eq!(plan(lab, &[lab.route("blog").manifest]).0, ["order route/blog", "keep route/shop"]);
    assert_eq!(
        plan(lab, &[lab.route("shop").annotation("key-algorithm", "rsa-2048").manifest]).0,
        ["order route/shop"]
    );
    let (_, why) = plan(lab, &[lab.route("shop").annotation("key-algorithm", "none").manifest]);
    assert_says(&why, &["could not be renewed: The annotation"]);
    let (actions, why) = plan(lab, &[issuer(1).manifest()]);
    assert_eq!(actions, ["order route/shop"]);
    assert_says(&why, &["higher rank"]);
    assert_says(&lab.cli().words("plan -f -").stdin("kind: [").run().failure(), &["not valid YAML"]);
    assert_eq!((lab.ca.orders(), other.orders()), (1, 0));

    issuer(1).apply();
    route.wait_replaced(&first);
}

fn a_host_that_is_not_known_yet_is_not_guessed(lab: &Lab) {
    lab.start();
    let mut hostless = lab.route("shop").manifest;
    hostless["spec"].as_object_mut().unwrap().remove("host");
    let mut with_parameter = hostless.clone();
    with_parameter["spec"]["host"] = "${HOST}".into();
    let template = json!({"kind": "Template", "objects": [with_parameter], "parameters": [{"name": "HOST"}]});
    for (file, says) in [(&hostless, "gives it a host"), (&template, "oc process")] {
        let (actions, why) = plan(lab, std::slice::from_ref(file));
        assert_eq!(actions, ["wait route/shop"]);
        assert_says(&why, &[says]);
    }

    lab.add_cluster_apis();
    let (version, name) = ("config.openshift.io/v1", json!({"name": "cluster"}));
    lab.kube.create(
        &json!({"apiVersion": version, "kind": "Ingress", "metadata": name, "spec": {"domain": "apps.example.com"}}),
    );
    let server = json!({"apiVersion": version, "kind": "APIServer", "metadata": name, "spec": {}});
    let words = format!("plan -f - -n {} --controller-namespace {}", lab.shop, lab.home);
    let run = lab.cli().user(User::ClusterAdmin).words(&words).stdin(&json!([hostless, server]).to_string()).run();
    assert_says(&run.stdout, &["order", &format!("shop-{}.apps.example.com", lab.shop)]);
    assert_says(&run.stderr, &["APIServer cluster is left out"]);
}

fn it_waits_where_the_controller_waits(lab: &Lab) {
    lab.start();
    lab.ca.always(Step::NewOrder, Fault::rate_limited(secs(3600), "too many new orders from this account"));
    lab.route("limited").create().wait_status("reason", "RateLimited");
    lab.route("held").create().wait_status("reason", "RateLimited");
    lab.route("wild").spec(json!({"wildcardPolicy": "Subdomain"})).create().wait_status("reason", "NeedsDNS01");

    let (actions, why) = plan(lab, &[]);

    assert_eq!(actions, ["wait route/held", "wait route/limited", "wait route/wild"]);
    assert_says(&why, &["too many new orders", "Next try at", "no dns01 solver"]);
}

fn it_goes_by_the_running_controllers_flags(lab: &Lab) {
    lab.install().arg("--annotation=example.com/TLS").arg("--max-names-per-namespace=1").start();
    let other = lab.namespace("other");
    let asking = |name: &str| {
        lab.route(name).unmanaged().with(json!({"metadata": {"annotations": {"example.com/TLS": "true"}}}))
    };

    let (mut actions, why) = plan(lab, &[asking("a").manifest, asking("b").manifest, lab.route("c").manifest]);

    actions.iter_mut().for_each(|action| action.truncate(action.find(' ').unwrap()));
    actions.sort();
    assert_eq!(actions, ["order", "wait"]);
    assert_says(&why, &["--max-names-per-namespace"]);

    asking("d").namespace(&other).create();
    let words = format!("plan -n {other} --controller-namespace {}", lab.home);
    let output = lab.cli().user(User::ClusterAdmin).words(&words).run();
    assert_says(&output.stderr, &["does not serve", &other]);
}
