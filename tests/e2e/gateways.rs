//! Gateways, through the real Traefik and through a stand-in on the schemas of OpenShift 4.19.

use std::time::Instant;

use anyhow::ensure;
use lab::gateway::{CLASS, http_listener, https_listener, reference_grant};
use lab::outside::Traefik;
use lab::test_host::TestHost;
use lab::{
    Authority, Certificate, Fault, Json, Lab, Object, Step, User, app, assert_says, eventually, secs, throughout,
};
use serde_json::{Value, json};

use crate::endurance::{QUICK_RETRY, is_soak, this_moment, wait_settled};
use crate::harness::Test;
use crate::kill_points::{ORDER, kill_at_each_write};

const WITH_TRAEFIK: &str = "traefik_serves_a_gateway_and_its_renewal";

pub fn tests() -> Vec<Test> {
    if TestHost::is_inside() {
        return vec![Test::new(module_path!(), WITH_TRAEFIK, with_traefik).alone()];
    }
    let mut tests = tests![every_case_holds_with_the_stand_in: alone];
    tests.push(Test::new(module_path!(), WITH_TRAEFIK, |_| match TestHost::create() {
        _ if std::env::var_os("LAB_CRDS").is_none_or(|folder| folder.is_empty()) => {
            println!("SKIPPED {WITH_TRAEFIK}: it needs the upstream CRDs in LAB_CRDS")
        }
        Ok(host) => host.run_test(&format!("gateways::{WITH_TRAEFIK}")),
        Err(why) => println!("SKIPPED {WITH_TRAEFIK}: it needs a network namespace, and {why}"),
    }));
    if is_soak() {
        tests.extend(tests![a_gateway_survives_each_kill: alone]);
    }
    tests
}

fn secret(name: &str) -> Value {
    json!({"name": name})
}

#[track_caller]
fn wait_served(lab: &Lab, host: &str, accept: impl Fn(&Certificate) -> bool) -> Certificate {
    eventually(&format!("{host} to be served"), || {
        let (reply, served) = lab.fetch(host, "/")?;
        ensure!(reply.text() == app::PAGE && accept(&served), "{} with {served:?}", reply.status);
        Ok(served)
    })
}

fn with_traefik(lab: &Lab) {
    let (traefik, host) = (lab.traefik_for_gateways().expect("the upstream CRDs"), "shop.example.org");
    lab.dns.point(host, traefik.direct);
    lab.install().component("gateway").start();
    let gateway = lab.gateway(
        &lab.shop,
        "shop",
        Traefik::CLASS,
        &[http_listener("http", ""), https_listener("https", host, secret("shop-tls"))],
    );
    gateway.annotate("self-check", "required");
    let port = lab.kube.get("services", &lab.shop, app::SERVICE).unwrap()["spec"]["ports"][0]["port"].take();
    let redirect =
        json!({"filters": [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}]});
    for (section, rule) in
        [("http", redirect), ("https", json!({"backendRefs": [{"name": app::SERVICE, "port": port}]}))]
    {
        let spec =
            json!({"parentRefs": [{"name": "shop", "sectionName": section}], "hostnames": [host], "rules": [rule]});
        lab.kube.create(&json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": section, "namespace": lab.shop}, "spec": spec}));
    }
    let first = wait_served(lab, host, |_| true);
    assert_eq!(lab.fetch_plain(host, "/").unwrap().status, 301);
    gateway.annotate("renew", this_moment());
    wait_served(lab, host, |served| *served != first);
    lab.wait_tidy();
    assert_eq!(
        (lab.ca.issued(), lab.ca.failed_validations(), gateway.get()["metadata"]["generation"].take()),
        (2, 0, json!(1))
    );
}

/// The cases share one cluster, which is slow to start.
fn every_case_holds_with_the_stand_in(lab: &Lab) {
    let controller = lab.install().component("gateway").arg("--self-check-timeout=5s").start();
    let process = controller.leader().process_id();
    lab.add_gateway_api();
    let front = lab.gateway_controller();
    lab.dns.point("*.example.org", front.address);
    listeners_share_a_secret_behind_a_redirect(lab);
    assert_says(&controller.metrics(), &["host=\"www.example.org\"} 1"]);
    std::thread::scope(|scope| {
        scope.spawn(|| each_obstacle_is_named_and_fixing_it_is_enough(lab));
        another_namespaces_secret_needs_a_grant_that_allows_writing(lab);
    });
    another_namespaces_host_gets_no_certificate(lab);
    a_catch_all_route_and_a_skipped_listener_are_left_as_they_are(lab);
    a_listener_with_no_hostname_keeps_the_names_of_a_company_certificate(lab);
    a_grant_concerns_only_its_gateways_and_ends_at_once(lab);
    assert_eq!((controller.leader().process_id(), lab.ca.failed_validations()), (process, 0));
}

fn a_catch_all_route_and_a_skipped_listener_are_left_as_they_are(lab: &Lab) {
    let (namespace, host) = (lab.namespace("company"), "open.example.org");
    let company = Authority::new("Company").issue_valid("inside.example.org", -89..1);
    lab.put_pair(&namespace, "company", &company);
    lab.put_pair(&namespace, "open", &Authority::new("Old").issue_valid(host, -9..-1));
    let metadata = |name| json!({"name": name, "namespace": namespace});
    lab.kube.create(
        &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata("site"), "spec": {"ports": [{"port": 80}]}}),
    );
    let spec = json!({"parentRefs": [{"name": "company", "sectionName": "http"}], "rules": [{"backendRefs": [{"name": "site", "port": 80}]}]});
    lab.kube.create(&json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": metadata("all"), "spec": spec}));
    let listeners = [
        http_listener("http", ""),
        https_listener("inside", "inside.example.org", secret("company")),
        https_listener("open", host, secret("open")),
    ];
    let mut metadata = metadata("company");
    metadata["annotations"] = json!({lab::TLS_ACME: "true", "acme.openshift.io/skip-listeners": "insde"});
    let spec = json!({"gatewayClassName": CLASS, "listeners": listeners});
    let gateway = lab.create(
        "gateways",
        &json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata, "spec": spec}),
    );
    gateway.wait_event("InvalidAnnotation", &["insde", "Did you mean \"inside\""]);
    let is_up = || lab.fetch_plain(host, "/").is_ok_and(|reply| reply.status == 200);
    eventually("the site", is_up);

    let validating = lab.ca.always(Step::Validate, Fault::Hold);
    gateway.annotate("skip-listeners", " Inside,");
    validating.wait_for_hit();
    throughout(secs(1), "the site is served beside the exposer", is_up);
    validating.lift();

    wait_served(lab, host, |_| true);
    gateway.wait_status("state", "Ready");
    assert_eq!(lab.pair_in(&namespace, "company").map(|pair| pair.chain), Some(company.chain));
}

fn a_listener_with_no_hostname_keeps_the_names_of_a_company_certificate(lab: &Lab) {
    let (namespace, host) = (lab.namespace("fallback"), "named.example.org");
    let company = Authority::new("Company").issue_valid("*.example.org", -89..1);
    lab.put_pair(&namespace, "company", &company);
    let mut any = https_listener("any", "", secret("company"));
    any["hostname"] = Value::Null;
    let listeners = [http_listener("http", host), any, https_listener("named", host, secret("company"))];

    let gateway = lab.gateway(&namespace, "fallback", CLASS, &listeners);

    gateway.wait_event("Conflict", &["uses it for *.example.org", "Name another Secret for the hosts"]);
    assert_eq!(lab.pair_in(&namespace, "company").map(|pair| pair.chain), Some(company.chain));
    lab.kube.delete("gateways", &namespace, "fallback");
}

fn listeners_share_a_secret_behind_a_redirect(lab: &Lab) {
    let validating = lab.ca.always(Step::Validate, Fault::Hold);
    let listeners = [
        http_listener("any", ""),
        http_listener("wide", "*.example.org"),
        http_listener("exact", "shop.example.org"),
        https_listener("shop", "shop.example.org", secret("shop-tls")),
        https_listener("www", "www.example.org", secret("shop-tls")),
        json!({"name": "bare", "port": 8443, "protocol": "HTTPS", "tls": {"mode": "Terminate", "certificateRefs": [secret("bare")]}}),
        json!({"name": "through", "port": 9443, "protocol": "TLS", "hostname": "db.example.org", "tls": {"mode": "Passthrough"}}),
    ];
    let gateway = lab.gateway(&lab.shop, "shop", CLASS, &listeners);
    let mut exposers =
        eventually("two exposers", || Some(lab.kube.list("httproutes", &lab.shop, "")).filter(|all| all.len() == 2));
    exposers.sort_by_key(|exposer| exposer["spec"]["hostnames"].to_string());
    assert_eq!(
        exposers
            .iter()
            .map(|it| (it["spec"]["parentRefs"][0]["sectionName"].text(), it.name().len()))
            .collect::<Vec<_>>(),
        [("exact", 60), ("wide", 60)]
    );
    validating.lift();
    let first = wait_served(lab, "www.example.org", |served| served.names.len() == 2);
    gateway.wait_event("InvalidHost", &["Listener \"bare\"", "no hostname"]);
    gateway.wait_status("state", "Ready");
    assert_says(&lab.cli().user(User::ClusterAdmin).words("status").run().success(), &["gateway/shop", "Ready"]);
    for command in ["explain gateway/shop", "revoke gateway/shop --wait"] {
        lab.cli().user(User::ClusterAdmin).words(command).run().success();
    }
    // It takes --gateway from the running controller.
    assert_says(&lab.cli().user(User::ClusterAdmin).words("plan").run().success(), &["gateway/shop"]);
    wait_served(lab, "shop.example.org", |served| *served != first);
    assert_eq!(gateway.get()["metadata"]["generation"], 1);

    let mixed = [
        http_listener("any", ""),
        https_listener("all", "*.wild.example.org", secret("wild")),
        https_listener("one", "one.example.org", secret("one")),
        https_listener("two", "two.example.org", secret("two")),
    ];
    let mixed = lab.gateway(&lab.shop, "mixed", CLASS, &mixed);
    mixed.wait_event("NeedsDNS01", &["*.wild.example.org"]);
    let both = ["one.example.org", "two.example.org"].map(|host| (host, wait_served(lab, host, |_| true)));
    eventually("both serial numbers", || mixed.status()["serials"].items().len() == 2);
    lab.cli().user(User::ClusterAdmin).words("revoke gateway/mixed --wait --yes").run().success();
    for (host, old) in both {
        mixed.wait_event("Revoked", &[&old.serial]);
        wait_served(lab, host, |served| *served != old);
    }

    let mut theirs = gateway.get();
    theirs["metadata"] = json!({"name": "theirs", "namespace": lab.shop, "annotations": {lab::TLS_ACME: "true", "cert-manager.io/issuer": "x"}});
    theirs["spec"]["listeners"] =
        json!([listeners[0], https_listener("theirs", "theirs.example.org", secret("theirs"))]);
    let (orders, theirs) = (lab.ca.orders(), lab.create("gateways", &theirs));
    throughout(secs(2), "cert-manager's Gateway is left alone", || {
        lab.ca.orders() == orders && theirs.status().is_null()
    });
    assert_says(
        &lab.cli().user(User::ClusterAdmin).words("explain gateway/theirs").run().failure(),
        &["left to cert-manager"],
    );
}

fn each_obstacle_is_named_and_fixing_it_is_enough(lab: &Lab) {
    let open = http_listener("http", "");
    let with_allowed =
        |allowed: Value| json!({"name": "http", "port": 80, "protocol": "HTTP", "allowedRoutes": allowed});
    let cases = [
        ("closed", CLASS, json!({"name": "http", "port": 80, "protocol": "TCP"}), "no HTTP listener on port 80"),
        ("elsewhere", CLASS, http_listener("http", "*.example.net"), "has a hostname that matches"),
        ("kinds", CLASS, with_allowed(json!({"kinds": [{"kind": "GRPCRoute"}]})), "refuses HTTPRoutes"),
        (
            "selector",
            CLASS,
            with_allowed(json!({"namespaces": {"from": "Selector", "selector": {"matchLabels": {"a": "b"}}}})),
            "allowedRoutes",
        ),
        ("orphan", "nobody", open.clone(), "No controller has taken up"),
    ];
    let https = |name: &str| https_listener("https", &format!("{name}.example.org"), secret(name));
    let began = Instant::now();
    let gateways: Vec<Object> = cases
        .iter()
        .map(|(name, class, http, _)| lab.gateway(&lab.shop, name, class, &[http.clone(), https(name)]))
        .collect();
    for (gateway, (.., words)) in gateways.iter().zip(&cases) {
        lab::promptly(secs(15), "the diagnosis", || gateway.status()["message"].text().contains(words));
    }
    println!("the five diagnoses of Gateways took {:.1?}", began.elapsed());
    for gateway in &gateways {
        gateway.patch(json!({"spec": {"gatewayClassName": CLASS, "listeners": [open, https(&gateway.name)]}}));
    }
    gateways.iter().for_each(|gateway| _ = wait_served(lab, &format!("{}.example.org", gateway.name), |_| true));
}

fn another_namespaces_secret_needs_a_grant_that_allows_writing(lab: &Lab) {
    let (vault, host) = (lab.namespace("vault"), "granted.example.org");
    // It would be adopted in the Gateway's own namespace.
    let theirs = Authority::new("A shop").issue(host);
    lab.put_pair(&vault, "tls", &theirs);
    let gateway = lab.gateway(
        &lab.shop,
        "granted",
        CLASS,
        &[http_listener("http", ""), https_listener("https", host, json!({"name": "tls", "namespace": vault}))],
    );
    gateway.annotate("replace", "true");
    gateway.wait_event("NotAllowed", &["no ReferenceGrant", "allow-write"]);
    let grant =
        |name: Option<&str>, allows: bool| _ = lab.kube.apply(&reference_grant(&vault, &lab.shop, name, allows));
    let is_untouched = || lab.pair_in(&vault, "tls").is_some_and(|pair| pair.key == theirs.key);
    for (name, allows) in [(Some("tls"), false), (None, true)] {
        grant(name, allows);
        throughout(secs(2), "the Secret is left alone", is_untouched);
    }
    let mark = |value: Value| {
        lab.kube.patch(
            "secrets",
            &vault,
            "tls",
            &json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": value}}}),
        )
    };
    mark("tls".into());
    grant(Some("tls"), true);
    gateway.wait_event("Conflict", &["cert-manager manages it"]);
    assert!(is_untouched());

    mark(Value::Null);
    wait_served(lab, host, |_| true);
    let holders =
        lab.kube.list("secrets", "", "").into_iter().filter(|secret| secret.secret_value("tls.key") == theirs.key);
    assert_eq!(
        holders.map(|secret| secret.namespace().to_owned()).collect::<Vec<_>>(),
        [&*vault],
        "only its backup has the old key"
    );

    // A Gateway's keystore settings do not reach into another namespace, so they renew no keystore there.
    gateway.annotate("keystore-password-secret", "password");
    gateway.annotate("keystore", "pkcs12");
    lab.kube.patch("secrets", &vault, "tls", &json!({"stringData": {"keystore.p12": "theirs"}}));
    gateway.wait_event("Conflict", &["does not renew keystore.p12"]);

    lab.kube.delete("referencegrants", &vault, "grant");
    gateway.wait_status("reason", "NotAllowed");
}

fn a_grant_concerns_only_its_gateways_and_ends_at_once(lab: &Lab) {
    let ([team, bystander, safe], host) =
        (["team", "bystander", "safe"].map(|name| lab.namespace(name)), "team.example.org");
    let listeners = |host: &str| {
        [http_listener("http", ""), https_listener("https", host, json!({"name": "tls", "namespace": safe}))]
    };
    let gateway = lab.gateway(&team, "team", CLASS, &listeners(host));
    gateway.wait_status("reason", "NotAllowed");
    lab.gateway(&bystander, "idle", CLASS, &listeners("idle.example.org")).wait_status("reason", "NotAllowed");

    lab.kube.apply(&reference_grant(&safe, &team, Some("tls"), true));

    let first = wait_served(lab, host, |_| true);
    // The grant goes while a renewal is under way, and the watch is slow to show that.
    let finalizing = lab.ca.always(Step::Finalize, Fault::Hold);
    gateway.annotate("renew", this_moment());
    finalizing.wait_for_hit();
    lab.api.delay_watches("referencegrants", secs(4));
    lab.kube.delete("referencegrants", &safe, "grant");
    finalizing.lift();

    gateway.wait_status("reason", "NotAllowed");
    assert_eq!(wait_served(lab, host, |_| true), first);
}

fn another_namespaces_host_gets_no_certificate(lab: &Lab) {
    let (other, issued) = (lab.namespace("other"), lab.ca.issued());
    let listeners = [http_listener("http", ""), https_listener("https", "shop.example.org", secret("stolen"))];
    lab.gateway(&other, "thief", CLASS, &listeners)
        .wait_event("SelfCheckFailed", &["Another namespace holds shop.example.org"]);
    assert!(lab.pair_in(&other, "stolen").is_none() && lab.ca.issued() == issued);
    lab.kube.delete("gateways", &other, "thief");
}

fn a_gateway_survives_each_kill(lab: &Lab) {
    lab.add_gateway_api();
    let front = lab.gateway_controller();
    lab.dns.point("*.example.org", front.address);
    let controller = lab.install().component("gateway").arg(QUICK_RETRY).start();
    lab.route("makes-the-account").create().wait_served();
    wait_settled(lab);
    let writes = ["create httproutes", "delete httproutes", "create secrets", "patch gateways"];
    kill_at_each_write(lab, &controller, &[&ORDER, &writes], str::to_owned, |name| {
        let https = |prefix: &str| https_listener(prefix, &format!("{prefix}-{name}.example.org"), secret(&name));
        lab.gateway(&lab.shop, &name, CLASS, &[http_listener("http", ""), https("a"), https("b")])
            .wait_status("state", "Ready");
        wait_served(lab, &format!("b-{name}.example.org"), |_| true);
    });
}
