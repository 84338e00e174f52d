//! Whatever stops a renewal, the object is told, and a real scrape makes the shipped rules fire in time.

use std::time::Duration;

use lab::base::json::documents;
use lab::base::process::repository;
use lab::{Authority, CaOptions, Controller, DOMAIN, Fault, Json, Lab, assert_says, eventually};
use serde_json::{Value, json};

use crate::dns01::put_secret;
use crate::endurance::this_moment;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        each_obstacle_alerts_in_time_with_6_day_certificates,
        each_obstacle_alerts_in_time_with_45_day_certificates,
        each_obstacle_alerts_in_time_with_90_day_certificates,
        a_deleted_role_binding_is_made_again,
    ]
}

fn each_obstacle_alerts_in_time_with_6_day_certificates(lab: &Lab) {
    each_obstacle_alerts_in_time(lab, 6);
}

fn each_obstacle_alerts_in_time_with_45_day_certificates(lab: &Lab) {
    each_obstacle_alerts_in_time(lab, 45);
}

fn each_obstacle_alerts_in_time_with_90_day_certificates(lab: &Lab) {
    each_obstacle_alerts_in_time(lab, 90);
}

fn host(name: &str) -> String {
    format!("{name}.{DOMAIN}")
}

fn each_obstacle_alerts_in_time(lab: &Lab, days: i64) {
    let ca = lab.add_ca(CaOptions { lifetime: Duration::from_secs(days as u64 * 86_400), ..CaOptions::default() });
    let (main, edited) = (lab.issuer("main").priority(9).ca(&ca), lab.issuer("edited").priority(-1).ca(&ca));
    main.apply();
    edited.apply();
    let controller = lab.install().component("ingress").start();
    put_secret(lab, &lab.shop, "store", json!({"password": "secret"}));
    let keystore = lab.route("keystore").passthrough().annotation("keystore", "PKCS12");
    let keystore = keystore.annotation("keystore-password-secret", "store").create();
    let routes = [lab.route("well"), lab.route("frozen"), lab.route("solver").annotation("cert-issuer-name", "edited")];
    let [_, frozen, solver] = routes.map(|route| route.create()).map(|route| (route.wait_served(), route).1);
    keystore.wait_status("state", "Ready");
    let exact = lab.ingress("exact", &[host("exact")]).create();
    exact.wait_certificate(0, &[host("exact")]);
    let issued = ca.issued();

    lab.api.hook(|it| (it.verb == "patch" && it.name == "frozen").then(|| Fault::denied("this Route is frozen")));
    frozen.annotate("renew", &this_moment());
    lab.kube.delete("secrets", &lab.shop, "store");
    keystore.annotate("renew", &this_moment());
    edited.acme(json!({"solvers": [{"dnsZones": ["elsewhere.example"], "http01": {}}]})).apply();
    let mut rules = exact.get()["spec"]["rules"].take();
    rules[0]["http"]["paths"][0]["pathType"] = json!("Exact");
    exact.patch(json!({"spec": {"rules": rules}}));
    let bought = |name: &str| Authority::new("Old CA").issue_valid(&host(name), 0..days);
    lab.route("orphan").annotation("cert-issuer-name", "missing").holding(&bought("orphan")).create();
    solver.wait_warning("NotAllowed", &[]);

    let troubled = ["exact", "frozen", "keystore", "orphan", "solver"].map(host);
    eventually("a problem for each troubled host", || {
        let metrics = controller.metrics();
        let problems: Vec<_> = metrics.lines().filter(|line| line.starts_with("route_acme_object_problem")).collect();
        let is_named = |host: &String| problems.iter().any(|line| line.contains(&format!("\"{host}\"")));
        troubled.iter().all(is_named).then_some(()).ok_or(problems.join("\n"))
    });
    assert!(ca.issued() <= issued + 2, "a renewal that cannot be written is ordered at most once");
    exact.wait_status("NotAdmitted", |status| status["reason"] == "NotAdmitted");
    keystore.wait_status("reason", "InvalidAnnotation");
    let listed = lab.route_acme("status --problems").failure();
    assert_says(&listed, &["exact", "keystore", "orphan", "solver"]);
    assert!(!listed.contains("well"), "{listed}");

    // The scrape stays as it is, so the healthy host is never renewed either, and joins the others at the end.
    let (hours, all) = (days * 24, [&troubled[..], &[host("well")]].concat());
    assert_alerts(
        lab,
        &controller,
        &[
            (7, "RouteAcmeObjectProblem", &troubled),
            (7, "RouteAcmeCertificateExpiring", &[]),
            (hours - hours / 8, "RouteAcmeCertificateExpiring", &all),
            (hours - 3, "RouteAcmeCertificateNearlyExpired", &all),
        ],
    );
    lab.api.heal();
}

/// Gives promtool one scrape as a series that never changes, and checks for which hosts an alert fires after some hours.
fn assert_alerts(lab: &Lab, controller: &Controller, wanted: &[(i64, &str, &[String])]) {
    let (now, last) = (jiff::Timestamp::now().as_second() as f64, wanted.iter().map(|it| it.0).max().unwrap());
    let metrics = controller.metrics();
    let samples = metrics.lines().filter(|line| line.contains("host=")).map(|line| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let value = value.parse::<f64>().unwrap() - if series.contains("_timestamp_") { now } else { 0. };
        json!({"series": series.replace("namespace=", "exported_namespace="), "values": format!("{value}+0x{last}")})
    });
    let checks = wanted.iter().map(|(hour, alert, hosts)| {
        let firing: Value =
            hosts.iter().map(|host| json!({"labels": format!("{{host='{host}'}}"), "value": 1})).collect();
        let expression = format!("group by (host) (ALERTS{{alertname='{alert}',alertstate='firing'}})");
        json!({"expr": expression, "eval_time": format!("{hour}h"), "exp_samples": firing})
    });
    let test = json!({"interval": "1h", "input_series": samples.collect::<Value>(), "promql_expr_test": checks.collect::<Value>()});
    let cases = json!({"rule_files": ["rules.yaml"], "evaluation_interval": "1h", "tests": [test]});
    let rules = std::fs::read_to_string(repository().join("deploy/chart/monitoring/prometheusrule.yaml")).unwrap();
    lab.scratch.write("rules.yaml", documents(&rules)[0]["spec"].to_string());
    lab.tool("promtool").words("test rules").arg(lab.scratch.write("cases.yaml", cases.to_string())).run().success();
}

fn a_deleted_role_binding_is_made_again(lab: &Lab) {
    lab.install().component("secret-delivery").start();
    let route = lab.route("shop").annotation("delivery", "secret").create();
    let first = route.wait_served();
    let ours =
        || lab.kube.list("rolebindings", &lab.shop, "").into_iter().find(|it| it.name().starts_with("route-acme-"));

    lab.kube.delete("rolebindings", &lab.shop, ours().unwrap().name());

    eventually("the RoleBinding", ours);
    route.annotate("key-algorithm", "ecdsa-p384");
    route.wait_replaced(&first);
}
