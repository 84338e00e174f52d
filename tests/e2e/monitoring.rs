//! The alerts and the dashboard, under the real promtool and Prometheus.

use std::fs;

use lab::base::json::documents;
use lab::base::process::repository;
use lab::{Json, Lab, assert_says, eventually};
use serde_json::Value;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        alerts_fire_when_they_should_and_link_to_the_manual,
        the_dashboard_and_the_alerts_find_their_data_in_prometheus,
    ]
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn rule_file() -> Value {
    documents(&read("deploy/chart/monitoring/prometheusrule.yaml"))[0]["spec"].take()
}

fn alerts_fire_when_they_should_and_link_to_the_manual(lab: &Lab) {
    let (rules, cases) = (rule_file(), read("tests/e2e/fixtures/alerts.yaml"));
    lab.scratch.write("rules.yaml", rules.to_string());
    lab.tool("promtool").words("test rules").arg(lab.scratch.write("cases.yaml", &cases)).run().success();

    for rule in rules["groups"][0]["rules"].items() {
        assert_says(&cases, &[rule["alert"].text()]);
        assert_says(&read("docs/operate/monitor.md"), &[rule["alert"].text()]);
        let (page, anchor) = rule["annotations"]["runbook"].text().split_once('#').expect("an anchor");
        let as_anchor =
            |heading: &str| heading.trim_start_matches('#').trim().to_lowercase().replace('`', "").replace(' ', "-");
        assert!(
            read(page).lines().any(|line| line.starts_with('#') && as_anchor(line) == anchor),
            "{page} has no #{anchor}"
        );
    }
}

fn the_dashboard_and_the_alerts_find_their_data_in_prometheus(lab: &Lab) {
    let controller = lab.start();
    lab.route("before").create().wait_served();
    crate::half_down::add_lets_encrypt_record(lab, "old.example.com");
    let prometheus = lab.prometheus(&controller);
    // Rates need something to happen between two scrapes.
    lab.route("after").create().wait_served();
    lab.route("orphan").annotation("cert-issuer-name", "missing").create().wait_status("reason", "NoIssuer");

    let dashboard: Value = serde_json::from_str(&read("deploy/grafana-dashboard.json")).expect("JSON");
    let queries: Vec<&Value> = dashboard["panels"].items().iter().flat_map(|panel| panel["targets"].items()).collect();
    assert!(!queries.is_empty());
    for query in queries {
        let expression = query["expr"].text().replace("$install", &lab.home);
        let series = eventually(&format!("numbers from {expression}"), || {
            Some(prometheus.query(&expression)).filter(|series| series.iter().any(|(_, value)| value.is_finite()))
        });
        for label in query["legendFormat"].text().split("{{").skip(1).filter_map(|rest| rest.split("}}").next()) {
            assert!(series[0].0[label].is_string(), "{expression} has no label {label} for its legend");
        }
    }

    let rules = rule_file();
    let rules = rules["groups"][0]["rules"].items();
    for rule in rules {
        let words = rule["expr"].text().split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for metric in words.filter(|word| word.starts_with("route_acme_")) {
            assert!(!prometheus.query(metric).is_empty(), "{} reads {metric}, which is not there", rule["alert"]);
        }
    }
    eventually("only the orphan to be heading for an alert", || {
        let pending = rules.iter().flat_map(|rule| prometheus.query(rule["expr"].text()));
        let mut pending: Vec<String> = pending
            .map(|(labels, _)| format!("{}/{}", labels["exported_namespace"].text(), labels["host"].text()))
            .collect();
        pending.dedup();
        (pending == [format!("{}/orphan.{}", lab.shop, lab::DOMAIN)]).then_some(()).ok_or(pending.join(", "))
    });
}
