//! The command line, run by a project admin who cannot see the controller's namespace.

use lab::{Fault, Json, Lab, Step, User, assert_says, secs};
use serde_json::json;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        status_lists_managed_routes_as_a_table_json_and_yaml,
        explain_succeeds_only_for_a_route_with_a_good_certificate,
        explain_says_when_no_controller_has_seen_the_route,
        renew_waits_for_the_new_certificate,
        renew_reports_a_failure_instead_of_waiting_for_ever,
        revoke_has_the_certificate_revoked_and_replaced,
        revoke_needs_neither_the_account_nor_a_gap,
        a_command_that_is_cut_off_fails_unless_it_only_prints,
        status_says_when_no_controller_is_running,
        check_finds_typos_offline,
        it_is_a_plugin_of_oc,
        kubeconfig_and_context_choose_the_cluster,
        completions_and_help_need_no_cluster,
    ]
}

/// Starts the controller where the developer has no rights.
fn start_out_of_reach(lab: &Lab) {
    lab.start();
    lab.kube.delete("rolebindings", &lab.home, "admin");
}

fn row<'a>(table: &'a str, name: &str) -> &'a str {
    let found = table.lines().find(|line| line.contains(&format!("{name}.apps.example.com")));
    found.unwrap_or_else(|| panic!("no row for {name} in:\n{table}"))
}

fn status_lists_managed_routes_as_a_table_json_and_yaml(lab: &Lab) {
    start_out_of_reach(lab);
    lab.route("bare").unmanaged().create();
    lab.route("shop").create().wait_status("state", "Ready");
    lab.route("blog").annotation("cert-issuer-name", "missing").create().wait_status("reason", "NoIssuer");

    let table = lab.route_acme("status").success();

    assert_says(table.lines().next().unwrap(), &["HOST", "STATE", "ISSUER"]);
    assert_says(row(&table, "shop"), &["Ready", "pebble"]);
    assert_says(row(&table, "blog"), &["NoIssuer"]);
    assert_eq!(row(&table, "shop").find("Ready"), table.find("STATE"), "columns line up:\n{table}");
    assert!(!table.contains("bare") && !table.contains('\x1b'), "{table}");

    let listed = lab.route_acme("status -o json").json();
    let states: Vec<_> = listed.items().iter().map(|item| (item["name"].text(), item["state"] == "Ready")).collect();
    assert_eq!(states, [("blog", false), ("shop", true)]);
    assert_eq!(lab::base::json::documents(&lab.route_acme("status -o yaml").success()), [listed]);
    assert_says(&lab.cli().user(User::ClusterAdmin).words("status -A").run().success(), &["NAMESPACE", &lab.shop]);
}

fn explain_succeeds_only_for_a_route_with_a_good_certificate(lab: &Lab) {
    lab.dns.remove("shop.apps.example.com");
    start_out_of_reach(lab);
    let route = lab.route("shop").create();
    route.wait_status("reason", "SelfCheckFailed");

    assert_says(
        &lab.route_acme("explain shop").failure(),
        &["✓ Issuer", "pebble", "✗ Self check", "no such name", "Add a DNS record"],
    );

    lab.dns.restore("shop.apps.example.com");
    route.wait_status("state", "Ready");
    assert_says(
        &lab.route_acme(&format!("explain shop -n {}", lab.shop)).success(),
        &["shop.apps.example.com", "valid"],
    );
}

fn explain_says_when_no_controller_has_seen_the_route(lab: &Lab) {
    lab.route("shop").create().wait_admitted();
    lab.route("bare").unmanaged().create();

    assert_says(&lab.route_acme("explain shop").failure().to_lowercase(), &["no controller"]);
    assert_says(
        &lab.route_acme("explain bare").failure(),
        &[&format!("oc annotate route bare -n {}", lab.shop), "kubernetes.io/tls-acme"],
    );
    assert_says(&lab.route_acme("explain absent").failure(), &["absent"]);
}

fn renew_waits_for_the_new_certificate(lab: &Lab) {
    start_out_of_reach(lab);
    let route = lab.route("shop").create();
    let first = route.wait_served();

    assert_says(&lab.route_acme("renew shop --wait").success(), &["Issuing", "serves a new certificate"]);

    assert_ne!(route.certificate().unwrap().serial, first.serial);
    assert_eq!(lab.ca.issued(), 2);
}

fn renew_reports_a_failure_instead_of_waiting_for_ever(lab: &Lab) {
    start_out_of_reach(lab);
    let route = lab.route("shop").create();
    let first = route.wait_served();
    lab.ca.always(Step::NewOrder, Fault::rate_limited(secs(86_400), "too many certificates already issued"));

    assert_says(&lab.route_acme("renew shop --wait").failure(), &["too many certificates"]);

    assert_eq!(route.wait_served(), first);
}

fn revoke_has_the_certificate_revoked_and_replaced(lab: &Lab) {
    start_out_of_reach(lab);
    let route = lab.route("shop").create();
    let first = route.wait_served();

    lab.route_acme("revoke shop").success();

    route.wait_event("Revoked", &[&first.serial]);
    assert_ne!(route.wait_replaced(&first).public_key, first.public_key);
    assert_eq!((lab.ca.accepted(Step::Revoke).len(), lab.ca.issued()), (1, 2));
}

fn revoke_needs_neither_the_account_nor_a_gap(lab: &Lab) {
    let controller = lab.start();
    let routes =
        ["ecdsa-p256", "ecdsa-p384", "rsa-2048"].map(|key| lab.route(key).annotation("key-algorithm", key).create());
    let first = routes.each_ref().map(|route| route.wait_served());
    lab.kube.delete("secrets", &lab.home, "pebble");
    controller.restart();

    let limit = lab.ca.always(Step::NewOrder, Fault::rate_limited(secs(6), "too many new orders"));
    lab.route_acme("revoke rsa-2048 --after-replacing").success();
    lab.route_acme("revoke ecdsa-p384").success();
    routes[1].wait_event("Revoked", &[&first[1].serial]);
    routes[1].wait_warning("CertificateRevoked", &["not been replaced"]);
    assert_says(&lab.route_acme("explain ecdsa-p384").failure(), &["CertificateRevoked"]);
    assert_eq!((routes[2].status()["state"].text(), lab.ca.accepted(Step::Revoke).len()), ("Ready", 1));

    limit.lift();
    routes[2].wait_replaced(&first[2]);
    lab.route_acme("revoke ecdsa-p256 --wait --after-replacing").success();
    routes[2].wait_event("Revoked", &[&first[2].serial]);
    assert_eq!(lab.ca.accepted(Step::Revoke).len(), 3);
    assert_eq!(lab.events(&lab.home, "pebble").iter().filter(|event| event.reason == "AccountCreated").count(), 2);
}

fn a_command_that_is_cut_off_fails_unless_it_only_prints(lab: &Lab) {
    lab.start();
    lab.route("shop").create().wait_status("state", "Ready");

    for (command, code) in [("status", 0), ("revoke --all --yes", 1), ("renew --all --yes", 1), ("doctor", 1)] {
        assert_eq!(lab.cli().words(command).run_cut_off(), Some(code), "{command}");
    }
}

fn status_says_when_no_controller_is_running(lab: &Lab) {
    let controller = lab.start();
    let route = lab.route("shop").create();
    route.wait_status("state", "Ready");
    assert_eq!(lab.route_acme("status -o json").json()[0]["controllerRunning"], true);

    controller.stop();

    let table = lab.route_acme("status").success();
    assert!(table.contains("no controller is running") && !table.contains("renews"), "{table}");
    assert_says(&lab.route_acme("explain shop").success(), &["No controller is running"]);

    lab.kube.delete("rolebindings", &lab.home, "admin");
    let mut status = route.status();
    status["renewAt"] = json!("2020-01-01T00:00:00Z");
    route.annotate("status", &status.to_string());
    assert_says(&lab.route_acme("status").success(), &["renewal was due"]);
    route.patch(json!({"spec": {"tls": null}}));
    assert_eq!(lab.route_acme("status -o json").json()[0]["state"], "Waiting");
}

fn check_finds_typos_offline(lab: &Lab) {
    let check = |manifest: &serde_json::Value| {
        lab.cli().env("KUBECONFIG", "no-such-file").words("check -").stdin(&manifest.to_string()).run()
    };
    let issuer = |method: &str| lab.issuer("pebble").acme(json!({"solvers": [{method: {}}]})).manifest();
    let route = |algorithm| lab.route("shop").annotation("key-algorithm", algorithm).manifest;

    check(&issuer("http01")).success();
    check(&route("rsa-2048")).success();
    assert_says(&check(&issuer("https01")).failure(), &["solvers[0]", "https01", "http01"]);
    assert_says(&check(&route("rsa2048")).failure(), &["key-algorithm", "rsa-2048"]);

    lab.scratch.write("both.yaml", format!("{}\n---\n{}\n", issuer("https01"), route("rsa2048")));
    assert_says(&lab.route_acme("check both.yaml").failure(), &["both.yaml", "https01", "rsa2048"]);
    assert_says(&lab.route_acme("check absent.yaml").failure(), &["absent.yaml"]);
}

fn it_is_a_plugin_of_oc(lab: &Lab) {
    start_out_of_reach(lab);
    lab.route("shop").create().wait_status("state", "Ready");

    assert_says(row(&lab.oc("acme status").success(), "shop"), &["Ready"]);
    lab.oc("acme explain shop").success();
    assert_says(&lab.oc("acme --help").success(), &["oc acme"]);
}

fn kubeconfig_and_context_choose_the_cluster(lab: &Lab) {
    lab.route("shop").create();
    let status = |context| {
        lab.cli()
            .user(User::Visitor)
            .words("status --context")
            .arg(context)
            .arg("--kubeconfig")
            .arg(lab.kubeconfig(User::Developer))
            .run()
    };

    assert_says(&status("lab").success(), &["shop.apps.example.com"]);
    assert_says(&status("elsewhere").failure(), &["elsewhere"]);
    assert_says(&lab.cli().user(User::Visitor).arg("status").run().failure(), &["routes"]);
}

fn completions_and_help_need_no_cluster(lab: &Lab) {
    let offline = |arguments: &str| lab.cli().env("KUBECONFIG", "no-such-file").words(arguments).run();

    for shell in ["bash", "zsh", "fish"] {
        assert_says(&offline(&format!("completions {shell}")).success(), &["route-acme", "explain", "kubeconfig"]);
    }
    let script = offline("completions bash").success();
    lab.tool("bash").arg("-n").stdin(&script).run().success();

    let bare = offline("");
    assert_says(&(bare.stdout + &bare.stderr), &["Usage", "status", "explain", "plan"]);
    assert_says(&offline("explain --help").success(), &["Example"]);
}
