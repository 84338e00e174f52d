//! `doctor`, as an admin and as a project admin.

use hickory_proto::rr::rdata::CAA;
use hickory_proto::rr::{Name, RData};
use lab::base::process::Signal;
use lab::{DOMAIN, Fault, Json, Lab, Layout, Step, User, assert_says, eventually};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_project_admin_proves_the_installation_and_nothing_is_left,
        each_fault_is_found_with_its_fix,
        a_flag_without_its_rights_is_a_fault: alone,
        secret_delivery_without_its_rights_is_a_fault,
        what_could_not_be_read_is_not_called_sound,
        a_host_is_checked_against_the_issuer_that_its_route_would_take,
        a_full_quota_on_secrets_is_a_fault,
    ]
}

fn a_project_admin_proves_the_installation_and_nothing_is_left(lab: &Lab) {
    lab.install().layout(Layout::SingleNamespace).start();
    let report = lab.route_acme(&format!("doctor --issue https://Test.{DOMAIN}/")).success();
    assert_says(
        &report,
        &[
            "Looking from this machine",
            "2 of 2 are ready",
            "holds the Lease",
            "has what it needs",
            "its CA answers",
            "http01",
            "serves test.",
            "is deleted",
            "Faults: 0",
        ],
    );
    assert_eq!(
        (lab.kube.list("routes", &lab.shop, "acme.openshift.io/temporary!=true").len(), lab.ca.issued()),
        (0, 1)
    );

    lab.route("shop").unmanaged().create();
    assert_says(
        &lab.route_acme(&format!("doctor --issue shop.{DOMAIN}")).failure(),
        &["Route shop already has the host"],
    );

    let held = lab.ca.always(Step::NewOrder, Fault::Hold);
    let (process, output) = lab.cli().words(&format!("doctor --issue slow.{DOMAIN}")).start();
    held.wait_for_hit();
    process.signal(Signal::SIGINT);
    assert_eq!(eventually("doctor to end", || process.exit_status()).code(), Some(1));
    assert_says(&std::fs::read_to_string(output).unwrap(), &["interrupted", "is deleted"]);
    assert_eq!(lab.kube.list("routes", &lab.shop, "").len(), 1);
    held.lift();
}

fn each_fault_is_found_with_its_fix(lab: &Lab) {
    let controller = lab.start();
    controller.stop();
    let (other, down) = (lab.namespace("other"), lab.add_ca(lab::CaOptions::default()));
    down.down();
    lab.ca.skew_clock(3600);
    lab.ca.imitate(lab::Personality::Boulder);
    lab.issuer("down").priority(-1).ca(&down).apply();
    lab.issuer("typo").priority(-1).acme(json!({"solver": []})).apply();
    let mut unlabelled = lab.issuer("unlabelled").manifest();
    unlabelled["metadata"]["labels"] = Value::Null;
    lab.kube.create(&unlabelled);
    lab.kube.delete("rolebindings", &lab.home, "openshift-acme");
    let lock =
        json!({"holderIdentity": "old", "leaseDurationSeconds": 600, "renewTime": lab::now().to_string()}).to_string();
    let metadata = json!({"name": "acme-controller-locks", "namespace": other, "annotations": {"control-plane.alpha.kubernetes.io/leader": lock}});
    lab.kube.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    lab.dns.remove(&format!("gone.{DOMAIN}"));
    lab.dns.point("closed.example.org", lab.closed_address());
    let addresses =
        [lab::dns::address_record(lab.router.public), lab::dns::address_record(std::net::Ipv6Addr::LOCALHOST)];
    lab.dns.set("six.example.org", &addresses);
    lab.dns.set(
        "caa.example.org",
        &[
            addresses[0].clone(),
            RData::CAA(CAA::new_issue(false, Name::from_ascii("another-ca.example").ok(), Vec::new())),
        ],
    );

    let hosts = format!("gone.{DOMAIN} closed.example.org six.example.org caa.example.org *.example.org");
    let run = |more: &str| {
        lab.cli()
            .user(User::ClusterAdmin)
            .words(&format!("doctor --controller-namespace {} -o json {more}", lab.home))
            .run()
    };
    let faults = |output: lab::Output| {
        assert_eq!(output.code, 1, "{}", output.stderr);
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        let faults = report["checks"].items().iter().filter(|check| check["result"] == "fault");
        faults
            .inspect(|fault| assert_ne!(fault["fix"].text(), "", "{fault}"))
            .map(|fault| format!("{}: {}\n", fault["check"].text(), fault["message"].text()))
            .collect::<String>()
    };
    assert_says(
        &faults(run(&hosts)),
        &[
            "Pods: 0 of 0",
            "Leader: No controller",
            "may not delete secrets",
            "/down: ",
            "Unknown field \"solver\"",
            "unlabelled holds an issuer",
            "Clock: ",
            &format!("still running in namespace {other}"),
            "DNS: There is no such name",
            "Port 80: Port 80 is closed",
            "CAA: The CAA records of caa.example.org",
            "Solver: *.example.org is a wildcard",
            "IPv6: The AAAA record",
        ],
    );
    assert_says(&faults(run(&format!("-n {other}"))), &[&format!("does not serve namespace {other}")]);
    lab.kube.delete("configmaps", &other, "acme-controller-locks");

    // Whoever may read nothing is told what was not checked, and no fault is made up.
    let visitor = lab.cli().user(User::Visitor).words(&format!("doctor shop.{DOMAIN}")).run().success();
    assert_says(&visitor, &["Not checked: you may not", "accepts connections"]);
}

/// With their fixes. Other faults are left out, since an admin also sees the other tests in this cluster.
fn missing_rights(lab: &Lab) -> String {
    let words = format!("doctor --controller-namespace {} -o json", lab.home);
    let report: Value = serde_json::from_str(&lab.cli().user(User::ClusterAdmin).words(&words).run().stdout).unwrap();
    let rights = report["checks"].items().iter().filter(|check| check["check"] == "Rights");
    let faults = rights.filter(|check| check["result"] != "ok").inspect(|check| assert_eq!(check["result"], "fault"));
    faults.map(|fault| format!("{} {}\n", fault["message"].text(), fault["fix"].text())).collect()
}

fn a_flag_without_its_rights_is_a_fault(lab: &Lab) {
    let controller = lab.install().component("ingress").start();
    let doctor = lab.cli().user(User::ClusterAdmin).words(&format!("doctor --controller-namespace {}", lab.home));
    assert_says(&doctor.run().success(), &["Faults: 0"]);

    controller.stop();
    let mut deployment = lab.kube.get("deployments", &lab.home, "openshift-acme").unwrap();
    let containers = &mut deployment["spec"]["template"]["spec"]["containers"];
    containers[0]["args"].as_array_mut().unwrap().push("--gateway".into());
    let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    lab.kube.patch("deployments", &lab.home, "openshift-acme", &patch);

    let report = missing_rights(lab);
    assert_says(&report, &["may not get gateways", "create httproutes", "deploy/components/gateway"]);
    assert!(!report.contains("ingresses"), "{report}");
}

fn secret_delivery_without_its_rights_is_a_fault(lab: &Lab) {
    lab.start();
    lab.route("inline").create();
    assert_eq!(missing_rights(lab), "");

    lab.route("shop").annotation("delivery", "secret").create();
    let expected =
        ["may not create roles, list roles", "watch rolebindings, delete secrets", "components/secret-delivery"];
    assert_says(&missing_rights(lab), &expected);

    lab.install().component("secret-delivery").apply();
    eventually("no missing right", || missing_rights(lab).is_empty());
}

fn a_full_quota_on_secrets_is_a_fault(lab: &Lab) {
    lab.install().layout(Layout::SingleNamespace).start();
    let limit = |most: &str| set_quota(lab, "count/secrets", most);

    limit("0");
    assert_says(&lab.route_acme("doctor").failure(), &["✗ Quota", "objects allows 0 Secrets", "Faults: 1"]);
    limit("2k");
    assert_says(&lab.route_acme("doctor").success(), &["✓ Quota"]);
}

fn what_could_not_be_read_is_not_called_sound(lab: &Lab) {
    lab.start();
    for view in [&lab.dns.cluster, &lab.dns.public] {
        view.fail("broken.example.org");
    }
    let words = format!(
        "doctor --controller-namespace {} --trust-bundle missing.pem -o json shop.broken.example.org",
        lab.home
    );
    let output = lab.cli().user(User::ClusterAdmin).words(&words).run();

    assert_says(&output.stderr, &["--trust-bundle missing.pem is left out"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let caa = report["checks"].items().iter().find(|check| check["check"] == "CAA").expect("a CAA check");
    assert_says(caa["message"].text(), &["DNS gave no answer"]);
}

fn a_host_is_checked_against_the_issuer_that_its_route_would_take(lab: &Lab) {
    lab.issuer("narrow").acme(json!({"solvers": [{"http01": {}, "dnsZones": ["example.org"]}]})).apply();
    lab::let_a_second_pass();
    lab.issuer("wide").apply();
    lab.issuer("low").priority(-1).apply();
    lab.install().apply();
    let words = format!("doctor --controller-namespace {} shop.{} shop.example.org", lab.home, lab::DOMAIN);
    let report = || lab.cli().user(User::ClusterAdmin).words(&words).run().stdout;
    let takes = |host: &str, name: &str| {
        format!("{host} in namespace {} takes http01 from issuer {}/{name}", lab.shop, lab.home)
    };
    // Among the tests' many installs, `issuers` knows this one only by the status of a managed object.
    lab.route("blog").create().wait_served();
    let first_listed = || {
        let listed = lab.cli().user(User::ClusterAdmin).words("issuers -o json").run().success();
        serde_json::from_str::<Value>(&listed).unwrap()[0]["name"].take()
    };

    assert_says(&report(), &[&takes(lab::DOMAIN, "wide"), &takes("example.org", "narrow")]);
    assert_eq!(first_listed(), "narrow");

    let named = json!({"metadata": {"annotations": {"acme.openshift.io/cert-issuer-name": "low"}}});
    lab.kube.patch("namespaces", "", &lab.shop, &named);
    assert_says(&report(), &[&takes(lab::DOMAIN, "low"), &takes("example.org", "low")]);
    assert_eq!(first_listed(), "low");
}

/// The ResourceQuota `objects` in `lab.shop`. It is in force once this returns.
pub fn set_quota(lab: &Lab, resource: &str, most: &str) {
    let metadata = json!({"name": "objects", "namespace": lab.shop});
    let spec = json!({"hard": {resource: most}});
    lab.kube.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec}));
    eventually("the quota to be counted", || {
        let status = &lab.kube.get("resourcequotas", &lab.shop, "objects").unwrap()["status"];
        status["hard"] == spec["hard"] && status["used"][resource].is_string()
    });
}
