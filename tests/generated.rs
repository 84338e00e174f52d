//! Generates the manifests that are another form of one written by hand, and keeps the two in step.
//! With `UPDATE=1`, as `make generate` sets it, the files are written and not only compared.

use std::collections::BTreeMap;
use std::fs;

use lab::Json;
use lab::base::json::{documents, merge};
use lab::base::process::repository;
use serde_json::{Value, json};

const NOTICE: &str = "# Written by `make generate`. Edit its source, which tests/generated.rs names.\n";

fn read(path: &str) -> Vec<Value> {
    documents(&fs::read_to_string(repository().join("deploy").join(path)).unwrap())
}

fn keep_current(path: &str, object: &Value) {
    let (file, yaml) = (repository().join("deploy").join(path), serde_yaml::to_string(object).unwrap());
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&file, format!("{NOTICE}{yaml}")).unwrap();
    }
    assert!(read(path) == [object.clone()], "deploy/{path} is out of date: run `make generate`");
}

/// The bundle is the cluster-wide layout, less what OLM would give wider rights or cannot hold.
/// It has no CRDs: OLM lets the roles `admin` and `edit` write every kind that a bundle owns.
#[test]
fn the_olm_bundle_is_made_from_the_cluster_wide_layout() {
    let version = env!("CARGO_PKG_VERSION");
    let mut deployment = read("common/deployment.yaml").remove(0);
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    let image = container["image"].clone();
    // A bundle cannot hold the NetworkPolicy that keeps tenants from the metrics, so they stay inside the pod.
    container["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "ROUTE_ACME_METRICS_LISTEN", "value": "127.0.0.1:9090"}));
    let account = &deployment["spec"]["template"]["spec"]["serviceAccountName"];

    let mut csv = read("olm/clusterserviceversion.base.yaml").remove(0);
    let generated = json!({
        "metadata": {
            "name": format!("route-acme.v{version}"),
            "annotations": {"containerImage": image, "olm.skipRange": format!("<{version}")},
        },
        "spec": {
            "version": version,
            "relatedImages": [{"name": "route-acme", "image": image}],
            "install": {"spec": {
                "clusterPermissions": [{"serviceAccountName": account, "rules": read("cluster-wide/clusterrole.yaml")[0]["rules"]}],
                "deployments": [{"name": deployment.name(), "label": deployment["metadata"]["labels"], "spec": deployment["spec"]}],
            }},
        },
    });
    merge(&mut csv, generated);

    // The Role is a plain object: OLM would turn the CSV's `permissions` into a ClusterRole, with the right to delete Secrets.
    let plain =
        ["role", "rolebinding", "services", "poddisruptionbudget"].map(|name| read(&format!("common/{name}.yaml")));
    let file_of = |object: &Value| format!("{}.{}.yaml", object.name(), object["kind"].text().to_lowercase());
    let mut files: BTreeMap<_, _> = plain.concat().into_iter().map(|object| (file_of(&object), object)).collect();
    files.insert("route-acme.clusterserviceversion.yaml".into(), csv);
    files.iter().for_each(|(name, object)| keep_current(&format!("olm/manifests/{name}"), object));
    for entry in fs::read_dir(repository().join("deploy/olm/manifests")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(files.contains_key(&name), "deploy/olm/manifests/{name} has no source: delete it");
    }
}

#[test]
fn the_consoles_dashboard_is_made_from_grafanas() {
    let grafana = read("grafana-dashboard.json").remove(0);
    let variables = grafana["templating"]["list"].items().iter().filter(|variable| variable["type"] == "query");
    let variable = |it: &Value| json!({"name": it["name"], "type": "query", "query": it["query"], "hide": 0});
    let dashboard = json!({
        "title": grafana["title"],
        "templating": {"list": variables.map(variable).collect::<Vec<_>>()},
        "panels": grafana["panels"].items().iter().map(for_console).collect::<Vec<_>>(),
    });
    let mut labels = read("common/deployment.yaml")[0]["metadata"]["labels"].take();
    labels["console.openshift.io/dashboard"] = json!("true");
    let config_map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "openshift-acme-dashboard", "namespace": "openshift-config-managed", "labels": labels},
        "data": {"route-acme.json": format!("{dashboard:#}\n")},
    });
    keep_current("chart/console/dashboard.yaml", &config_map);
}

/// The console draws only Grafana's older kinds of panel, on a grid of 12 columns where Grafana has 24.
fn for_console(panel: &Value) -> Value {
    let (unit, targets) = (&panel["fieldConfig"]["defaults"]["unit"], &panel["targets"]);
    let mut drawn = match panel["type"].text() {
        "stat" => json!({"type": "singlestat", "format": unit}),
        "timeseries" => json!({"type": "graph", "yaxes": [{"format": unit}], "legend": {"show": true}}),
        "bargauge" => {
            let labels = targets[0]["legendFormat"].text().split("{{").skip(1).filter_map(|it| it.split("}}").next());
            let column = |label: &str| json!({"pattern": label, "alias": label.trim_start_matches("exported_"), "type": "string"});
            let value = json!({"pattern": "Value", "alias": "in", "type": "number", "unit": unit});
            json!({"type": "table", "styles": labels.map(column).chain([value]).collect::<Vec<_>>()})
        }
        other => panic!("the console cannot draw a {other} panel: choose a kind that it can here"),
    };
    let span = panel["gridPos"]["w"].as_u64().unwrap() / 2;
    merge(&mut drawn, json!({"id": panel["id"], "title": panel["title"], "span": span, "targets": targets}));
    drawn
}
