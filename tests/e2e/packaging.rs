//! The Helm chart and the example overlays.

mod add_on;
mod release;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use lab::base::json::documents;
use lab::base::process::repository;
use lab::{Json, Lab, Layout, Shell, User, assert_says, eventually};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    let own = tests![
        helm_installs_issues_upgrades_and_uninstalls: alone,
        a_project_admin_installs_the_chart_for_specific_namespaces,
        the_chart_makes_the_same_objects_as_the_layouts,
        the_chart_refuses_values_that_cannot_work,
        every_example_overlay_builds_and_passes_check,
        the_chart_needs_no_values_and_takes_the_usual_ones,
        the_manuals_overlays_build,
    ];
    [own, add_on::tests(), release::tests()].into_iter().flatten().collect()
}

/// Each kustomize component, its Helm value, and whether served namespaces need it too.
const OPTIONS: [(&str, &str, bool); 12] = [
    ("cluster-certificates", "clusterCertificates", false),
    ("gateway", "gateway", true),
    ("ingress", "ingress", true),
    ("secret-delivery", "secretDelivery", true),
    ("issuer-crds", "issuerCRDs", true),
    ("tenant-issuers", "tenantIssuers", false),
    ("egress", "egressPolicy", false),
    ("trust-bundle", "trustBundle.inject", false),
    ("monitoring", "monitoring.enabled", false),
    ("secure-metrics", "secureMetrics", false),
    ("cloud-identity", "cloudIdentity", false),
    ("console", "console", false),
];

fn helm<'lab>(lab: &'lab Lab, verb: &str, values: &Value) -> Shell<'lab> {
    let chart = lab.tool("helm").arg(verb).arg("route-acme").arg(repository().join("deploy/chart"));
    let image = "--set image.repository=route-acme --set image.tag=lab";
    chart.words(&format!("--namespace {} {image} --values -", lab.home)).stdin(&values.to_string())
}

fn helm_installs_issues_upgrades_and_uninstalls(lab: &Lab) {
    let issuer = json!({"directoryURL": lab.ca.directory_url, "priority": 7, "contacts": ["mailto:ops@example.com"], "accountSecretName": "account"});
    let mut values = json!({"issuers": {"pebble": issuer}});
    helm(lab, "install", &values).user(User::ClusterAdmin).run().success();
    let controller = lab.install().controller().wait_ready();
    let shop = lab.route("shop").create();
    let certificate = shop.wait_served();
    assert!(lab.kube.get("secrets", &lab.home, "account").is_some());
    assert_eq!(lab.ca.accepted(lab::Step::NewAccount)[0].json["contact"], issuer["contacts"]);

    let before = controller.leader().name.clone();
    values["args"] = json!(["--log-format=json"]);
    helm(lab, "upgrade", &values).user(User::ClusterAdmin).run().success();
    let controller = controller.wait_ready();
    assert_ne!(controller.leader().name, before);
    lab.route("blog").create().wait_served();
    lab.wait_tidy();

    lab.tool("helm").user(User::ClusterAdmin).words("uninstall route-acme --namespace").arg(&lab.home).run().success();
    eventually("the pods to end", || controller.pods().is_empty());
    assert!(lab.kube.get("clusterroles", "", "openshift-acme").is_none());
    assert_eq!(shop.wait_served().serial, certificate.serial);
    assert_eq!((lab.ca.orders(), controller.records().len()), (2, 2));
}

fn a_project_admin_installs_the_chart_for_specific_namespaces(lab: &Lab) {
    let issuers = json!({"pebble": {"directoryURL": lab.ca.directory_url}});
    let values = json!({"layout": "specific-namespaces", "namespaces": [lab.shop], "issuers": issuers, "ingress": true, "secretDelivery": true, "egressPolicy": true});
    helm(lab, "install", &values).run().success();
    lab.route("shop").create().wait_served();
    lab.route("home").namespace(&lab.home).create().wait_served();
}

fn the_chart_makes_the_same_objects_as_the_layouts(lab: &Lab) {
    std::os::unix::fs::symlink(repository().join("deploy"), lab.scratch.path().join("deploy"))
        .expect("link to deploy/");
    let build = |namespace: &str, base: &str, components: Vec<&str>, patches: Value| {
        let components: Vec<String> = components.iter().map(|name| format!("../deploy/components/{name}")).collect();
        let images = json!([{"name": "route-acme", "newTag": "lab"}]);
        let overlay = json!({"namespace": namespace, "resources": [format!("../deploy/{base}")], "components": components, "images": images, "patches": patches});
        lab.scratch.write("overlay/kustomization.yaml", overlay.to_string());
        documents(&lab.tool("kustomize").words("build overlay").run().success())
    };
    let adding = |kind: &str, path: &str, value: &str| json!([{"target": {"kind": kind}, "patch": json!([{"op": "add", "path": path, "value": value}]).to_string()}]);

    for layout in [Layout::ClusterWide, Layout::SingleNamespace, Layout::SpecificNamespaces] {
        // The first is only for the cluster-wide layout.
        for options in [&[][..], &OPTIONS[usize::from(layout != Layout::ClusterWide)..]] {
            let mut values = json!({"layout": layout.folder()});
            let components = options.iter().map(|(component, ..)| *component).collect();
            let kustomized = if layout == Layout::SpecificNamespaces {
                values["namespaces"] = json!([lab.shop]);
                let argument = adding(
                    "Deployment",
                    "/spec/template/spec/containers/0/args/-",
                    &format!("--namespace={}", lab.shop),
                );
                let in_served =
                    options.iter().filter(|(.., served)| *served).map(|(component, ..)| *component).collect();
                let subject = adding("RoleBinding", "/subjects/0/namespace", &lab.home);
                let served = build(&lab.shop, "specific-namespaces/served-namespace", in_served, subject);
                [build(&lab.home, layout.folder(), components, argument), served].concat()
            } else {
                build(&lab.home, layout.folder(), components, json!([]))
            };
            let set = |helm: Shell<'_>| {
                options.iter().fold(helm, |helm, (_, value, _)| helm.arg(format!("--set={value}=true"))).run()
            };
            let charted = comparable(documents(&set(helm(lab, "template", &values)).success()));

            let kustomized = comparable(kustomized);
            assert_eq!(charted.keys().collect::<Vec<_>>(), kustomized.keys().collect::<Vec<_>>());
            for (id, object) in &kustomized {
                assert_eq!(charted[id], *object, "{id} in {layout:?}");
            }
        }
    }
}

/// By kind and name, with rules as single rights, variables and volumes in order, and Lists unpacked.
fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let normal = |mut object: Value| {
        let mut rights = BTreeSet::new();
        for rule in object["rules"].items() {
            for resource in rule["resources"].items() {
                let right =
                    |verb| format!("{verb} {resource} in {} named {}", rule["apiGroups"], rule["resourceNames"]);
                rights.extend(rule["verbs"].items().iter().map(right));
            }
        }
        object["rules"] = json!(rights);
        for list in ["containers/0/env", "containers/0/volumeMounts", "volumes"] {
            if let Some(Value::Array(items)) = object.pointer_mut(&format!("/spec/template/spec/{list}")) {
                items.sort_by_key(|item| item["name"].to_string());
            }
        }
        // kustomize gives a namespace to every kind that it does not know, and the API server ignores it.
        if object["kind"].text().starts_with("Console") {
            object["metadata"]["namespace"] = Value::Null;
        }
        (format!("{} {}/{}", object["kind"], object.namespace(), object.name()), object)
    };
    let unpacked =
        |object: Value| if object["kind"] == "List" { object["items"].items().to_vec() } else { vec![object] };
    objects.into_iter().flat_map(unpacked).map(normal).collect()
}

fn the_chart_refuses_values_that_cannot_work(lab: &Lab) {
    let typo = json!({"directoryURL": lab.ca.directory_url, "solvers": [{"https01": {}}]});
    for (values, named) in [
        (json!({"layuot": "cluster-wide"}), "layuot"),
        (json!({"layout": "everywhere"}), "single-namespace"),
        (json!({"namespaces": ["shop"]}), "layout=specific-namespaces"),
        (json!({"issuers": {"pebble": typo}}), "https01"),
        (json!({"trustBundle": {"inject": true, "configMap": "roots"}}), "not both"),
        (json!({"image": {"digest": "0.1.0"}}), "digest"),
        (json!({"monitoring": {"sourceURL": "docs"}}), "sourceURL"),
    ] {
        assert_says(&helm(lab, "template", &values).run().failure(), &[named]);
    }
}

fn the_chart_needs_no_values_and_takes_the_usual_ones(lab: &Lab) {
    let render = |values: Value| {
        let chart =
            lab.tool("helm").words("template --namespace acme --values -").arg(repository().join("deploy/chart"));
        documents(&chart.stdin(&values.to_string()).run().success())
    };
    let pod = |objects: &[Value]| {
        objects.iter().find(|it| it["kind"] == "Deployment").expect("a Deployment")["spec"]["template"].clone()
    };
    assert_says(pod(&render(json!({})))["spec"]["containers"][0]["image"].text(), &["svc:5000/acme/route-acme:latest"]);

    // `helm upgrade --reuse-values` leaves out the defaults of values that the earlier chart lacked.
    let monitoring = json!({"enabled": true, "labels": null, "sourceURL": null});
    let earlier = json!({"crds": null, "commonLabels": null, "podLabels": null, "image": {"digest": null, "pullPolicy": null}, "monitoring": monitoring});
    assert_eq!(pod(&render(earlier)), pod(&render(json!({}))));

    let digest = format!("sha256:{}", "1".repeat(64));
    let mut values = json!({
        "image": {"repository": "registry.test/acme", "tag": "1", "digest": digest, "pullPolicy": "Never"},
        "commonLabels": {"team": "true", "app": "theirs"},
        "podLabels": {"tier": "1", "app": "theirs"},
        "monitoring": {"labels": {"release": "stack"}, "sourceURL": "https://git.test/acme/"},
        "crds": {"install": true},
        "issuers": {"ca": {"directoryURL": lab.ca.directory_url}},
        "layout": "cluster-wide",
    });
    for (_, value, _) in OPTIONS {
        lab::base::json::merge(&mut values, value.rsplit('.').fold(json!(true), |inner, key| json!({key: inner})));
    }
    let objects = render(values);

    let (pod, count) = (pod(&objects), |kind: &str| objects.iter().filter(|it| it["kind"] == kind).count());
    let container = &pod["spec"]["containers"][0];
    assert_eq!(
        [container["image"].text(), container["imagePullPolicy"].text()],
        [&format!("registry.test/acme@{digest}"), "Never"]
    );
    assert_eq!(["team", "tier", "app"].map(|key| pod.label(key)), ["true", "1", "openshift-acme"]);
    assert_eq!((count("CustomResourceDefinition"), count("PrometheusRule")), (3, 1));
    for object in &objects {
        assert_eq!(object.label("team"), "true", "{} {}", object["kind"], object.name());
        assert!(!object["spec"]["selector"].to_string().contains("team"), "a selector cannot change");
        assert_eq!(object.label("release") == "stack", object["apiVersion"] == "monitoring.coreos.com/v1");
        for notes in object["spec"]["groups"][0]["rules"].items().iter().map(|rule| &rule["annotations"]) {
            assert_eq!(notes["runbook_url"], format!("https://git.test/acme/{}", notes["runbook"].text()));
        }
    }
}

fn the_manuals_overlays_build(lab: &Lab) {
    lab.tool("cp").arg("-rL").arg(repository().join("deploy")).arg("copy").run().success();
    let page = fs::read_to_string(repository().join("docs/start/install.md")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut built = String::new();
    for block in blocks.filter(|block| block.contains("components:")) {
        let base = if block.contains("resources:") { "" } else { "resources: [../../cluster-wide]\n" };
        lab.scratch.write("copy/examples/own/kustomization.yaml", format!("{base}{block}"));
        built += &lab.oc("kustomize copy/examples/own").success();
    }
    assert_says(
        &built,
        &["- --shared-issuers-only", "image: registry.example.com/route-acme:", "HTTPS_PROXY: http://proxy"],
    );
}

fn every_example_overlay_builds_and_passes_check(lab: &Lab) {
    for example in fs::read_dir(repository().join("deploy/examples")).expect("list the examples") {
        let built = lab.tool("oc").arg("kustomize").arg(example.expect("an entry").path()).run().success();
        lab.cli().words("check -").stdin(&built).run().success();

        let objects = documents(&built);
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").expect("a Deployment");
        let image = &deployment["spec"]["template"]["spec"]["containers"][0]["image"];
        assert_says(image.text(), &[&format!("/{}/route-acme:", deployment.namespace())]);
        for subject in objects.iter().flat_map(|object| object["subjects"].items()) {
            assert_eq!(subject["namespace"], deployment.namespace());
        }
    }
}
