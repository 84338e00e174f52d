//! The cluster's own certificates. OpenShift's operators do not run, so the tests do their part.

use lab::outside::Knot;
use lab::{Controller, DOMAIN, Fault, Json, Lab, Object, TLS_ACME, User, assert_says, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::endurance::{QUICK_RETRY, is_soak, wait_settled};
use crate::harness::Test;
use crate::kill_points::{ORDER, kill_at_each_write};

const API: &str = "api.cluster.example.org";
const INGRESS: &str = "openshift-ingress";
const CONFIG: &str = "openshift-config";

pub fn tests() -> Vec<Test> {
    let mut tests = tests![each_kind_is_issued_switched_renewed_and_undone: alone, no_safety_rule_lets_the_cluster_be_changed: alone];
    if is_soak() {
        tests.extend(tests![each_kind_survives_each_kill: alone]);
    }
    tests
}

/// Returns the solvers of an issuer that grants the zone to the namespaces of the cluster's Secrets.
pub fn prepare(lab: &Lab, knot: &Knot) -> Value {
    lab.add_cluster_apis();
    let metadata = json!({"name": "cluster"});
    lab.kube.create(
        &json!({"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure", "metadata": metadata, "spec": {}}),
    );
    set_api_host(lab, API);
    let mut dns = lab.dns_solver(knot, "example.org");
    dns["namespaces"] = json!([INGRESS, CONFIG]);
    json!({"solvers": [{"http01": {}}, dns]})
}

fn set_api_host(lab: &Lab, host: &str) {
    let status = json!({"apiServerURL": format!("https://{host}:26443"), "apiServerInternalURI": "https://internal.cluster.example.org:6443"});
    lab.kube.patch("infrastructures", "", "cluster/status", &json!({"status": status}));
}

fn install(lab: &Lab) -> Controller<'_> {
    lab.install().component("cluster-certificates").arg("--use-default-certificate").arg(QUICK_RETRY).apply()
}

pub fn ingress_controller<'lab>(lab: &'lab Lab, name: &str, domain: &str, spec: Value) -> Object<'lab> {
    let metadata = json!({"name": name, "namespace": "openshift-ingress-operator"});
    let object = lab.create("ingresscontrollers", &json!({"apiVersion": "operator.openshift.io/v1", "kind": "IngressController", "metadata": metadata, "spec": spec}));
    object.set_status(json!({"domain": domain, "availableReplicas": 2, "selector": "router"}));
    object.annotate(TLS_ACME, "true");
    object
}

pub fn configuration<'lab>(lab: &'lab Lab, resource: &'static str, kind: &str, spec: Value) -> Object<'lab> {
    lab.kube.delete(resource, "", "cluster");
    let metadata = json!({"name": "cluster", "annotations": {TLS_ACME: "true"}});
    lab.create(
        resource,
        &json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": metadata, "spec": spec}),
    )
}

pub fn api_server<'lab>(lab: &'lab Lab, entries: &[Value]) -> Object<'lab> {
    configuration(lab, "apiservers", "APIServer", json!({"servingCerts": {"namedCertificates": entries}}))
}

fn entry(names: &[&str], secret: &str) -> Value {
    json!({"names": names, "servingCertificate": {"name": secret}})
}

pub fn component(namespace: &str, name: &str, host: &str) -> Value {
    json!({"namespace": format!("openshift-{namespace}"), "name": name, "hostname": host})
}

pub fn admin(lab: &Lab, arguments: &str) -> lab::Output {
    lab.cli().user(User::ClusterAdmin).words(arguments).run()
}

/// Runs the command in each event that announced a switch.
fn undo(lab: &Lab, object: &Object, secret: &str) {
    let message = object.wait_event("Issued", &["To undo that", secret]).message;
    let command = message.split_once("run: ").expect("a command").1;
    let shown = object.get();
    let name =
        format!("{}/{}", if shown["kind"] == "Ingress" { "ingressconfig" } else { shown["kind"].text() }, shown.name());
    assert_says(&admin(lab, &format!("explain {name}")).stdout, &[command]);
    lab.tool("sh").user(User::ClusterAdmin).arg("-c").arg(command).run().success();
}

fn each_kind_is_issued_switched_renewed_and_undone(lab: &Lab) {
    let knot = lab.knot(&[("example.org", "")]);
    lab.issuer("live").acme(prepare(lab, &knot)).apply();
    lab.trust_ca();
    let router = lab.add_router(lab::RouterOptions::shard("wild"));
    router.set(|options| options.domain = "wild.example.org".into());
    let wildcard = ingress_controller(lab, "wild", "wild.example.org", json!({}));
    let theirs = entry(&["other.example.net"], "theirs");
    let api = api_server(lab, std::slice::from_ref(&theirs));
    let hosts = ["console", "login"].map(|name| format!("{name}.{DOMAIN}"));
    lab.route("oauth").namespace("openshift-authentication").host(&hosts[1]).unmanaged().passthrough().create();
    let entries =
        [component("console", "console", &hosts[0]), component("authentication", "oauth-openshift", &hosts[1])];
    let components = configuration(lab, "ingresses.config", "Ingress", json!({"componentRoutes": entries}));
    let objects = [&wildcard, &api, &components];
    let before = objects.map(Object::spec);

    let plan = admin(lab, &format!("plan -A --cluster-certificates --controller-namespace {}", lab.home)).success();
    assert_says(
        &plan,
        &[
            "4 to order",
            "restarts the router pods",
            "restarts kube-apiserver",
            "Kubeconfigs that pin",
            "restart the OAuth",
        ],
    );

    // Routes under the wildcard wait for it, and need no order of their own.
    let under = |number| {
        lab.route(&format!("site-{number}")).host(&format!("site-{number}.wild.example.org")).label("shard", "wild")
    };
    let routes: Vec<_> = (0..120).map(|number| under(number).annotation("router-name", "wild").create()).collect();
    let controller = install(lab);
    objects.iter().for_each(|object| _ = object.wait_status("state", "Ready"));
    let secrets = [(INGRESS, "route-acme-wild"), (CONFIG, "route-acme-api"), (CONFIG, "route-acme-console-console")];
    let first = secrets.map(|(namespace, name)| lab.wait_secret(namespace, name, |_| true));
    assert_eq!(first.each_ref().map(|it| it.names.concat()), ["*.wild.example.org", API, &hosts[0]]);
    let pair = lab.pair_in(INGRESS, "route-acme-wild").unwrap();
    assert!(pair.key.len() > 1600, "the wildcard's key is RSA");
    assert_eq!(wildcard.spec()["defaultCertificate"]["name"], "route-acme-wild");
    assert_eq!(api.spec()["servingCerts"]["namedCertificates"], json!([theirs, entry(&[API], "route-acme-api")]));
    assert_eq!(
        components.spec()["componentRoutes"][1]["servingCertKeyPairSecret"]["name"],
        "route-acme-authentication-oauth-openshift"
    );
    assert!(!lab.router.rejections().iter().any(|(name, _)| name.starts_with("exposer")));

    router.set_default_certificate(&pair);
    routes.iter().for_each(|route| assert_eq!(route.wait_status("reason", "CoveredByDefault")["state"], "Ready"));
    let new = || under(120).annotation("router-name", "wild");
    let plan_for = |route: Value| {
        let file = lab.scratch.write("route.json", route.to_string());
        let words = format!("plan -o json --controller-namespace {} -f {}", lab.home, file.display());
        let rows: Value = serde_json::from_str(&admin(lab, &words).success()).unwrap();
        let row = rows.items().iter().find(|row| row["objects"][0] == "route/site-120").unwrap();
        row["action"].text().to_owned()
    };
    assert_eq!(plan_for(new().manifest), "keep");
    assert_ne!(plan_for(new().annotation("key-algorithm", "rsa-2048").manifest), "keep");
    assert_eq!(
        (lab.ca.orders(), routes[0].spec()["tls"]["termination"].text(), routes[0].certificate()),
        (4, "edge", None)
    );
    lab.route_acme("explain site-0").success();
    assert_says(
        &controller.metrics(),
        &[
            &format!("route_acme_certificate_ready{{namespace=\"{}\",host=\"site-0.wild.example.org\"}} 1", lab.shop),
            &format!("host=\"{API}\"}} 1"),
        ],
    );
    assert_says(
        &admin(lab, "status -A").success(),
        &["ingresscontroller/wild", "apiserver/cluster", "ingressconfig/cluster", "covered by the default"],
    );

    routes[1..].iter().for_each(lab::Route::delete);

    let switched = objects.map(Object::spec);
    for (name, (secret, old)) in ["ingresscontroller/wild", "apiserver/cluster", "ingress.config/cluster"]
        .into_iter()
        .zip(secrets.into_iter().zip(&first))
    {
        admin(lab, &format!("explain {name}")).success();
        admin(lab, &format!("renew {name} --wait")).success();
        lab.wait_secret(secret.0, secret.1, |new| new.serial != old.serial);
    }
    admin(lab, "revoke apiserver/cluster --wait").success();
    assert_eq!(objects.map(Object::spec), switched);

    undo(lab, &wildcard, "defaultCertificate");
    undo(lab, &api, "route-acme-api");
    undo(lab, &components, "route-acme-console-console");
    components.annotate(TLS_ACME, Value::Null);
    for object in [&wildcard, &api] {
        object.wait_event("Conflict", &["has been undone"]);
    }
    eventually("the status to go", || components.status().is_null());
    assert_eq!([wildcard.spec(), api.spec()], before[..2]);
    assert_eq!(components.spec()["componentRoutes"], json!([entries[0], switched[2]["componentRoutes"][1]]));

    // A wildcard that we do not manage covers the Route too, for as long as it is trusted.
    wildcard.annotate(TLS_ACME, Value::Null);
    eventually("the status to go", || wildcard.status().is_null());
    assert_eq!(
        under(1).annotation("router-name", "wild").create().wait_status("reason", "CoveredByDefault")["state"],
        "Ready"
    );
    router.set_default_certificate(&lab::Authority::new("Nobody's").issue("*.wild.example.org"));
    routes[0].wait_event("NotAllowed", &["site-0.wild.example.org"]);
}

fn a_file_that_names_our_secret_is_never_changed(lab: &Lab) {
    let mut entry = component("authentication", "oauth-openshift", "login.example.org");
    let file = |entry: &Value| {
        let metadata = json!({"name": "cluster", "annotations": {TLS_ACME: "true"}});
        json!({"apiVersion": "config.openshift.io/v1", "kind": "Ingress", "metadata": metadata, "spec": {"componentRoutes": [entry]}})
    };
    let check = |entry: &Value| lab.cli().words("check -").stdin(&file(entry).to_string()).run().success();
    let secret = "route-acme-authentication-oauth-openshift";
    assert_says(&check(&entry), &["warning", "logins", secret]);
    entry["servingCertKeyPairSecret"] = json!({"name": secret});
    assert!(!check(&entry).contains("warning"));

    let components = configuration(lab, "ingresses.config", "Ingress", file(&entry)["spec"].take());

    components.wait_status("state", "Ready");
    assert_eq!(lab.wait_secret(CONFIG, secret, |_| true).names, ["login.example.org"]);
    assert_eq!(components.get()["metadata"]["generation"], 1);
}

fn no_safety_rule_lets_the_cluster_be_changed(lab: &Lab) {
    let knot = lab.knot(&[("example.org", "")]);
    let solvers = prepare(lab, &knot);
    lab.issuer("test").acme(solvers.clone()).acme(json!({"staging": true})).apply();
    let controller = install(lab);
    let is_refused = |object: &Object, reason: &str, words: &[&str]| {
        let spec = object.spec();
        object.wait_event(reason, words);
        assert_eq!((object.spec(), object.get()["metadata"]["generation"].take()), (spec, json!(1)), "{words:?}");
        assert_ne!(object.status()["state"], "Ready");
    };

    let wildcard = ingress_controller(lab, "default", "apps.example.org", json!({}));
    is_refused(&wildcard, "NotAllowed", &["staging issuer"]);
    assert_eq!(lab.ca.orders(), 0);

    // The issuer's own bundle trusts the chain, and does not count.
    lab.issuer("live").acme(solvers.clone()).acme(json!({"caBundle": lab.ca.roots().concat()})).apply();
    is_refused(&wildcard, "Untrusted", &["is not written", "spec.trustedCA"]);
    assert!(lab.pair_in(INGRESS, "route-acme-default").is_none());

    let refusing = lab.api.hook(|request| {
        (request.verb == "patch" && request.resource == "ingresscontrollers")
            .then(|| Fault::denied("this is a managed cluster"))
    });
    lab.trust_ca();
    controller.restart();
    is_refused(&wildcard, "Conflict", &["is not switched", "this is a managed cluster"]);
    refusing.lift();
    wildcard.wait_status("state", "Ready");
    assert_eq!(lab.ca.issued(), 1);

    // Nor does a renewal bring an untrusted chain.
    let (trusted, private) =
        (lab.wait_secret(INGRESS, "route-acme-default", |_| true), lab.add_ca(lab::CaOptions::default()));
    lab.issuer("private").priority(-1).ca(&private).acme(solvers).apply();
    wildcard.annotate("cert-issuer-name", "private");
    assert_eq!(wildcard.wait_status("reason", "Untrusted")["state"], "Ready");
    assert_eq!((private.issued(), lab.wait_secret(INGRESS, "route-acme-default", |_| true)), (1, trusted));

    is_refused(
        &ingress_controller(lab, "wide", "cluster.example.org", json!({})),
        "NotAllowed",
        &["the nodes reach the API server"],
    );
    set_api_host(lab, "api-int.cluster.example.org");
    is_refused(&api_server(lab, &[]), "NotAllowed", &["api-int"]);
    lab.kube.delete("apiservers", "", "cluster");
    set_api_host(lab, API);

    let bought =
        ingress_controller(lab, "bought", "bought.example.org", json!({"defaultCertificate": {"name": "bought"}}));
    is_refused(&bought, "Conflict", &["already names Secret \"bought\"", "replace"]);
    bought.patch(json!({"metadata": {"labels": {"hive.openshift.io/managed": "true"}, "annotations": {"acme.openshift.io/replace": "true"}}}));
    is_refused(&bought, "Conflict", &["A managed service owns"]);

    a_file_that_names_our_secret_is_never_changed(lab);

    let full: Vec<_> = (0..10).map(|number| entry(&[&format!("n{number}.example.net")], "theirs")).collect();
    is_refused(&api_server(lab, &full), "Conflict", &["at most 10"]);
    let api = api_server(lab, &[entry(&[API, "other.example.net"], "theirs")]);
    is_refused(&api, "Conflict", &["already names Secret \"theirs\""]);
    throughout(secs(1), "nothing is ordered for what is refused", || lab.ca.issued() == 2);

    // Someone adds an entry between our read and our write.
    let held =
        lab.api.hook(|request| (request.verb == "patch" && request.resource == "apiservers").then_some(Fault::Hold));
    api.annotate("replace", "true");
    lab.wait_secret(CONFIG, "route-acme-api", |_| true);
    held.wait_for_hit();
    let late = entry(&["late.example.net"], "late");
    api.patch(
        json!({"spec": {"servingCerts": {"namedCertificates": [entry(&[API, "other.example.net"], "theirs"), late]}}}),
    );
    held.lift();
    api.wait_status("state", "Ready");
    let entries = || api.spec()["servingCerts"]["namedCertificates"].take();
    assert_eq!(entries(), json!([entry(&["other.example.net"], "theirs"), late, entry(&[API], "route-acme-api")]));
    undo(lab, &api, "route-acme-api");
    assert_eq!(entries(), json!([entry(&["other.example.net", API], "theirs"), late]));
}

fn each_kind_survives_each_kill(lab: &Lab) {
    let knot = lab.knot(&[("example.org", "")]);
    lab.issuer("live").acme(prepare(lab, &knot)).apply();
    lab.trust_ca();
    let controller =
        lab.install().component("cluster-certificates").arg("--served-check-interval=0").arg(QUICK_RETRY).apply();
    lab.route("makes-the-account").create().wait_served();
    wait_settled(lab);
    let is_ready = |object: Object| _ = object.wait_status("state", "Ready");
    kill_at_each_write(lab, &controller, &[&ORDER, &["patch ingresscontrollers"]], str::to_owned, |name| {
        is_ready(ingress_controller(lab, &name, &format!("{name}.example.org"), json!({})));
    });
    let new_api_host = |name: &str| {
        lab.kube.delete("apiservers", "", "cluster");
        set_api_host(lab, &format!("api.{name}.example.org"));
        wait_settled(lab);
        wait_settled(lab);
    };
    kill_at_each_write(lab, &controller, &[&ORDER, &["patch apiservers"]], new_api_host, |()| {
        is_ready(api_server(lab, &[]))
    });
    kill_at_each_write(lab, &controller, &[&ORDER, &["patch ingresses", "create routes"]], str::to_owned, |name| {
        let spec = json!({"componentRoutes": [component("console", "console", &format!("console-{name}.{DOMAIN}"))]});
        is_ready(configuration(lab, "ingresses.config", "Ingress", spec));
    });
}
