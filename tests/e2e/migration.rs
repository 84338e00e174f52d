//! `migrate cert-manager`, on clusters that are set up as cert-manager leaves them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use lab::base::json::{documents, merge};
use lab::base::process::Process;
use lab::cert_manager::{self, NAMESPACE, owned_by};
use lab::gateway::{CLASS, https_listener};
use lab::outside::Knot;
use lab::{
    Authority, DOMAIN, Fault, Identity, Json, Lab, Output, TLS_ACME, User, assert_says, eventually, secs, throughout,
    within,
};
use serde_json::{Value, json};

use crate::endurance::this_moment;
use crate::harness::Test;

const APPLY: &str = "-A --apply --undo-file undo.json --yes";
const UNDO: &str = "--undo undo.json --yes";
const WILDCARD: &str = "*.apps.example.org";

pub fn tests() -> Vec<Test> {
    tests![
        every_case_moves_with_no_order_renews_and_moves_back: alone,
        a_run_that_is_killed_at_any_write_is_finished_by_the_next: alone,
        what_git_tracks_moves_only_through_git: alone,
        moving_back_keeps_a_copy_that_is_still_needed: alone,
    ]
}

fn migrate(lab: &Lab, arguments: &str) -> Output {
    lab.cli().user(User::ClusterAdmin).words("migrate cert-manager").words(arguments).run()
}

fn http01() -> Value {
    json!({"http01": {"ingress": {"ingressClassName": "openshift-default"}}})
}

/// Puts a Certificate and its Secret into the cluster. No root of the controller's trusts the pair, as with a private CA.
fn issued(lab: &Lab, ca: &Authority, certificate: &Value, is_owned: bool) -> Identity {
    let certificate = lab.kube.create(certificate);
    let hosts: Vec<_> = certificate["spec"]["dnsNames"].items().iter().map(Json::text).collect();
    let pair = ca.issue_for_names(&hosts);
    let mut secret = cert_manager::secret(&certificate, &pair);
    if is_owned {
        secret["metadata"]["ownerReferences"] = owned_by(&certificate);
    }
    lab.kube.create(&secret);
    pair
}

/// An Ingress that asks cert-manager, with its Certificate and a Secret which that owns.
fn ingress(lab: &Lab, ca: &Authority, name: &str, labels: Value) {
    let host = format!("{name}.{DOMAIN}");
    let new = lab.ingress(name, &[&host]).annotation("cert-manager.io/cluster-issuer", "live").create();
    new.patch(json!({"metadata": {"annotations": {TLS_ACME: null}, "labels": labels}}));
    let metadata = json!({"name": format!("{name}-tls"), "ownerReferences": owned_by(&new.get()), "labels": labels});
    issued(lab, ca, &cert_manager::certificate(&lab.shop, name, &[&host], json!({"metadata": metadata})), true);
}

/// All that a move may change and an undo must restore, by kind and name.
fn snapshot(lab: &Lab) -> BTreeMap<String, Value> {
    let kinds =
        ["certificates", "ingresses", "routes", "gateways", "acmecertificates", "acmeissuers", "clusteracmeissuers"];
    let objects = kinds
        .into_iter()
        .chain(["secrets"])
        .flat_map(|kind| lab.kube.list(kind, "", "").into_iter().map(move |it| (kind, it)));
    let is_ours = |it: &Value| {
        ["record", "replaced"].iter().any(|label| !it.label(&format!("acme.openshift.io/{label}")).is_empty())
    };
    let kept = objects.filter(|(_, it)| !is_ours(it) && !it.name().contains("account")).map(|(kind, mut it)| {
        // Renewals change these.
        merge(&mut it, json!({"spec": {"tls": null}}));
        let keys: Vec<_> = it["data"].as_object().into_iter().flatten().map(|(key, _)| key).collect();
        let (metadata, owners) = (&it["metadata"], (kind != "secrets").then(|| &it["metadata"]["ownerReferences"]));
        let state = json!([metadata["annotations"], metadata["labels"], owners, it["spec"], keys]);
        (format!("{kind} {}/{}", it.namespace(), it.name()), state)
    });
    kept.collect()
}

#[track_caller]
fn assert_is_back(lab: &Lab, before: &BTreeMap<String, Value>) {
    eventually("all to be as it was", || {
        let now = snapshot(lab);
        let differing = now.keys().chain(before.keys()).find(|key| now.get(*key) != before.get(*key));
        differing.map_or(Ok(()), |key| Err(format!("{key}: {:?}, and was {:?}", now.get(key), before.get(key))))
    });
}

fn chains(lab: &Lab) -> BTreeMap<(String, String), String> {
    let secrets = lab.kube.list("secrets", "", "").into_iter().filter(|it| it.name().ends_with("-tls"));
    secrets
        .map(|it| ((it.namespace().into(), it.name().into()), it.secret_value("tls.crt") + &it.secret_value("tls.key")))
        .collect()
}

fn certificates(lab: &Lab) -> Vec<String> {
    lab.kube.list("certificates", "", "").iter().map(|it| it.name().to_owned()).collect()
}

fn routes(lab: &Lab, ca: &Authority) {
    let (host, other) = (format!("front.{DOMAIN}"), "front.example.org");
    let front = lab.route("front").unmanaged().annotation("cert-manager.io/issuer-name", "live");
    let front = front
        .annotation("cert-manager.io/issuer-kind", "ClusterIssuer")
        .annotation("cert-manager.io/alt-names", other)
        .create();
    let more = json!({"metadata": {"ownerReferences": owned_by(&front.get())}, "spec": {"duration": "2160h0m0s", "subject": {}}});
    let pair = issued(lab, ca, &cert_manager::certificate(&lab.shop, "front", &[&host, other], more), false);
    front.patch(json!({"spec": {"tls": {"termination": "edge", "certificate": pair.chain, "key": pair.key}}}));

    let own_issuer = json!({"spec": {"issuerRef": {"kind": "Issuer"}}});
    issued(lab, ca, &cert_manager::certificate(&lab.shop, "linked", &[&format!("linked.{DOMAIN}")], own_issuer), false);
    let (api, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "routers", "namespace": lab.shop}));
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["linked-tls"], "verbs": ["get", "list", "watch"]});
    let router = json!({"kind": "ServiceAccount", "name": "router", "namespace": "openshift-ingress"});
    lab.kube.create(&json!({"apiVersion": api, "kind": "Role", "metadata": metadata, "rules": [rule]}));
    let role = json!({"kind": "Role", "name": "routers"});
    lab.kube.create(
        &json!({"apiVersion": api, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": [router]}),
    );
    lab.route("linked").unmanaged().create();
    let link = json!({"spec": {"tls": {"termination": "edge", "externalCertificate": {"name": "linked-tls"}}}});
    eventually("the API server to know of the grant", || {
        lab.kube.try_patch("routes", &lab.shop, "linked", &link).is_ok()
    });
}

/// As in Traefik's chart, its HTTP listener is not on port 80.
fn gateway(lab: &Lab, ca: &Authority) {
    let host = "gate.example.net";
    let listeners = json!([{"name": "web", "port": 8000, "protocol": "HTTP"}, https_listener("https", host, json!({"name": "gate-tls"}))]);
    let metadata =
        json!({"name": "gate", "namespace": lab.shop, "annotations": {"cert-manager.io/cluster-issuer": "live"}});
    let spec = json!({"gatewayClassName": CLASS, "listeners": listeners});
    let gateway = lab.create(
        "gateways",
        &json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata, "spec": spec}),
    );
    eventually("the Gateway to be accepted", || !gateway.get()["status"].is_null());
    let owned = json!({"metadata": {"ownerReferences": owned_by(&gateway.get())}});
    issued(lab, ca, &cert_manager::certificate(&lab.shop, "gate", &[host], owned), false);
}

fn plain_certificates(lab: &Lab, ca: &Authority) {
    let plain = |namespace: &str, name: &str, host: &str, spec: Value| {
        issued(lab, ca, &cert_manager::certificate(namespace, name, &[host], json!({"spec": spec})), name == "db");
    };
    plain("openshift-ingress", "wildcard", WILDCARD, json!({}));
    plain(
        "openshift-config",
        "api",
        "api.example.org",
        json!({"privateKey": {"algorithm": "ECDSA"}, "renewBefore": "360h0m0s"}),
    );
    let metadata = json!({"name": "store", "namespace": lab.shop});
    lab.kube.create(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"pass": "changeit"}}),
    );
    let keystores = json!({"pkcs12": {"create": true, "passwordSecretRef": {"name": "store", "key": "pass"}}});
    let template = json!({"labels": {"app": "db"}});
    plain(
        &lab.shop,
        "db",
        "db.example.org",
        json!({"keystores": keystores, "additionalOutputFormats": [{"type": "DER"}], "secretTemplate": template}),
    );
    let more = json!({"metadata": {"labels": {"app": "db"}}, "stringData": {"keystore.p12": "old", "key.der": "old", "ca.crt": "their root"}});
    lab.kube.patch("secrets", &lab.shop, "db-tls", &more);

    let own_ca = json!({"apiVersion": "cert-manager.io/v1", "kind": "ClusterIssuer", "metadata": {"name": "own-ca"}, "spec": {"ca": {"secretName": "root"}}});
    lab.kube.create(&own_ca);
    plain(&lab.shop, "stays-ca", "a.example.org", json!({"issuerRef": {"name": "own-ca"}}));
    plain(&lab.shop, "stays-ip", "b.example.org", json!({"ipAddresses": ["192.0.2.1"]}));
    plain(&lab.shop, "stays-client", "c.example.org", json!({"usages": ["server auth", "client auth"]}));
    plain(&lab.shop, "stays-jks", "d.example.org", json!({"keystores": {"jks": {"create": true}}}));
    plain(&lab.shop, "stays-pinned", "e.example.org", json!({"privateKey": {"rotationPolicy": "Never"}}));
}

fn every_case_moves_with_no_order_renews_and_moves_back(lab: &Lab) {
    let (knot, ca) = (lab.knot(&[("example.org", "")]), Authority::new("Company"));
    lab.add_own_crds();
    lab.add_cert_manager();
    lab.add_gateway_api();
    lab.add_cluster_apis();
    let front = lab.gateway_controller();
    lab.dns.point("*.example.net", front.address);
    let metadata = json!({"name": "tsig", "namespace": NAMESPACE});
    lab.kube.create(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": Knot::SECRET}}),
    );
    let key = json!({"name": "tsig", "key": "key"});
    let rfc2136 = json!({"nameserver": knot.address, "tsigKeyName": Knot::KEY, "tsigAlgorithm": "HMACSHA256", "tsigSecretSecretRef": key});
    let dns01 = json!({"selector": {"dnsZones": ["example.org"]}, "dns01": {"rfc2136": rfc2136}});
    let account = lab.cert_manager_issuer("", "live", json!([http01(), dns01]));
    lab.cert_manager_issuer(&lab.shop, "live", json!([http01()]));
    ingress(lab, &ca, "blog", json!({}));
    routes(lab, &ca);
    gateway(lab, &ca);
    plain_certificates(lab, &ca);
    let (before, pairs) = (snapshot(lab), chains(lab));

    let shown = migrate(lab, "-A").success();
    println!("{shown}");
    assert_says(
        &shown,
        &[
            "shop/blog-tls moves as it is",
            "shop/db moves with this difference",
            "own-ca stays, because it does not speak ACME",
        ],
    );
    assert_says(&shown, &["for IP addresses", "client authentication", "JKS", "pinned", "Staying: 6"]);
    assert_says(&migrate(lab, APPLY).failure(), &["no controller is running"]);
    assert_eq!(lab.changes_by_the_product(), [""; 0]);

    lab.install().apply();
    lab.set_cert_manager_flags(&["--default-issuer-name=live"]);
    assert_says(
        &migrate(lab, APPLY).failure(),
        &["--auto-certificate-annotations", "without --ingress", "without --gateway"],
    );
    lab.set_cert_manager_flags(&[]);
    lab.install().component("ingress").component("gateway").apply();
    assert_says(&migrate(lab, "-A --apply --undo-file undo.json").failure(), &["add --yes"]);
    assert_eq!(snapshot(lab), before);

    while_hosts_stay_served(lab, &ca, || assert_says(&migrate(lab, APPLY).success(), &["taken over: 7"]));
    throughout(secs(2), "nothing is ordered", || lab.ca.orders() == 0);
    assert_eq!(chains(lab), pairs);
    assert!(lab.kube.list("events", "", "").iter().all(|event| event["reason"] != "Conflict"));
    assert_eq!(certificates(lab), ["stays-ca", "stays-client", "stays-ip", "stays-jks", "stays-pinned"]);
    let after = snapshot(lab);
    before.iter().filter(|(key, _)| key.contains("stays")).for_each(|(key, was)| assert_eq!(&after[key], was));
    let issuer = lab.kube.get("clusteracmeissuers", "", "live").unwrap();
    assert_eq!(issuer["status"]["accountURL"], account);
    assert_eq!(issuer["spec"]["solvers"][1]["namespaces"], json!(["openshift-config", "openshift-ingress", lab.shop]));
    assert!(!std::fs::read_to_string(lab.scratch.path().join("undo.json")).unwrap().contains("tls.key"));
    let unnamed = lab.route("unnamed").create();
    unnamed.wait_warning("NoIssuer", &["byNameOnly"]);
    unnamed.delete();
    assert_says(&migrate(lab, APPLY).success(), &["To move: 0 as they are, 0 with", "taken over: 7"]);

    renew_all(lab, &pairs);
    let db = lab.kube.get("secrets", &lab.shop, "db-tls").unwrap();
    assert_eq!((db.secret_value("ca.crt"), db.label("app")), ("their root".into(), "db"));
    let renewed = chains(lab);
    assert_says(&migrate(lab, "-n shop --undo undo.json --yes").failure(), &["other namespaces too"]);
    lab.scratch.write("notes.txt", "mine");
    assert_says(
        &migrate(lab, "-A --apply --undo-file notes.txt --yes").failure(),
        &["no undo file", "name a new file"],
    );
    assert_says(&migrate(lab, UNDO).success(), &["has again: 7"]);
    assert_is_back(lab, &before);
    assert_eq!((chains(lab), lab.ca.issued()), (renewed, 7));
}

fn while_hosts_stay_served(lab: &Lab, ca: &Authority, work: impl FnOnce()) {
    let hosts = [format!("front.{DOMAIN}"), format!("linked.{DOMAIN}")];
    hosts.iter().for_each(|host| _ = eventually("a host to be served", || lab.fetch_trusting(&ca.root(), host, "/")));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                hosts
                    .iter()
                    .for_each(|host| assert_eq!(lab.fetch_trusting(&ca.root(), host, "/").unwrap().0.status, 200));
                std::thread::sleep(secs(1) / 20);
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

fn renew_all(lab: &Lab, old: &BTreeMap<(String, String), String>) {
    let kinds = ["routes", "ingresses", "gateways", "acmecertificates"];
    let objects: Vec<_> =
        kinds.iter().flat_map(|kind| lab.kube.list(kind, "", "").into_iter().map(|it| lab.object(kind, &it))).collect();
    objects.iter().for_each(|object| object.annotate("renew", this_moment()));
    for (key, pair) in old.iter().filter(|((_, name), _)| !name.starts_with("stays")) {
        let names = lab::Certificate::leaf(&pair[..pair.find("-----BEGIN PRIVATE").unwrap()]).unwrap();
        let mut renewed = lab.wait_secret(&key.0, &key.1, |new| new.serial != names.serial).names;
        renewed.sort();
        assert_eq!(renewed, Vec::from_iter(std::collections::BTreeSet::from_iter(names.names)));
    }
    lab.wait_tidy();
    objects.iter().for_each(|object| object.annotate("renew", Value::Null));
}

/// Runs the command through the proxy, and kills it once its `nth` write has taken effect. False if it has fewer.
fn is_killed_at(lab: &Lab, nth: usize, arguments: &str) -> bool {
    let kubeconfig = lab.cluster.kubeconfig(&lab.api.origin, &lab.cluster.token(User::ClusterAdmin), &lab.shop);
    let kubeconfig = lab.scratch.write("proxied.kubeconfig", kubeconfig);
    let (running, mut seen) = (Arc::<OnceLock<Process>>::default(), 0);
    let victim = running.clone();
    let rule = lab.api.hook(move |request| {
        let is_the_commands = request.is_write() && !request.is_from_pod;
        seen += usize::from(is_the_commands);
        let victim = victim.clone();
        (is_the_commands && seen == nth).then(|| Fault::crash(move || victim.wait().kill()))
    });
    let (process, output) =
        lab.cli().env("KUBECONFIG", kubeconfig).words("migrate cert-manager").words(arguments).start();
    let status = eventually("the command to end", {
        let process = running.get_or_init(|| process);
        || process.exit_status()
    });
    rule.lift();
    assert!(rule.hits() == 1 || status.success(), "{}", std::fs::read_to_string(output).unwrap());
    rule.hits() == 1
}

fn a_run_that_is_killed_at_any_write_is_finished_by_the_next(lab: &Lab) {
    let ca = Authority::new("Company");
    lab.add_own_crds();
    lab.add_cert_manager();
    lab.cert_manager_issuer("", "live", json!([http01()]));
    ingress(lab, &ca, "blog", json!({}));
    lab.route("db").unmanaged().create();
    issued(lab, &ca, &cert_manager::certificate(&lab.shop, "db", &[&format!("db.{DOMAIN}")], json!({})), false);
    lab.install().component("ingress").apply();
    let (before, pairs) = (snapshot(lab), chains(lab));

    let mut kills = [0, 0];
    for nth in 1.. {
        // As cert-manager does with --enable-certificate-owner-ref.
        let owner = owned_by(&lab.kube.get("certificates", &lab.shop, "blog-tls").unwrap());
        lab.kube.patch("secrets", &lab.shop, "blog-tls", &json!({"metadata": {"ownerReferences": owner}}));
        let was_killed = is_killed_at(lab, nth, APPLY);
        assert_says(&migrate(lab, APPLY).success(), &["taken over: 2"]);
        assert_eq!((certificates(lab).len(), chains(lab) == pairs), (0, true), "after write {nth}");
        let secret = lab.kube.get("secrets", &lab.shop, "blog-tls").unwrap();
        assert!(
            !secret["metadata"].to_string().contains("\"ownerReferences\"")
                && secret.annotation("cert-manager.io/certificate-name").is_empty()
        );

        kills[1] += usize::from(is_killed_at(lab, nth, UNDO));
        migrate(lab, UNDO).success();
        assert_is_back(lab, &before);
        if !was_killed {
            break;
        }
        kills[0] += 1;
    }
    // The account, the issuer, one protection, and three writes for each certificate.
    assert_eq!((kills, lab.ca.orders(), chains(lab)), ([9, 9], 0, pairs));
}

fn what_git_tracks_moves_only_through_git(lab: &Lab) {
    let (ca, flux) = (Authority::new("Company"), json!({"kustomize.toolkit.fluxcd.io/name": "apps"}));
    lab.add_own_crds();
    lab.add_cert_manager();
    lab.cert_manager_issuer("", "live", json!([http01()]));
    lab.kube.patch("clusterissuers", "", "live", &json!({"metadata": {"labels": flux}}));
    ingress(lab, &ca, "blog", flux);
    lab.route("db").unmanaged().create();
    let tracked = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "db"}}});
    let db = cert_manager::certificate(&lab.shop, "db", &[&format!("db.{DOMAIN}")], tracked);
    issued(lab, &ca, &db, true);
    lab.install().component("ingress").apply();
    let (before, pairs) = (snapshot(lab), chains(lab));

    assert_says(
        &migrate(lab, APPLY).success(),
        &["Flux tracks it", "Flux tracks Ingress shop/blog", "Argo CD tracks Certificate shop/db"],
    );
    assert_eq!(snapshot(lab), before);

    let printed = migrate(lab, "-A -o YAML").success();
    println!("{printed}");
    assert!(!printed.contains("tls.key:") && !printed.contains("LS0tLS1CRUdJT"));
    let commands: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("#   ")).collect();
    lab.tool("sh").user(User::ClusterAdmin).arg("-ec").arg(commands.join("\n")).run().success();
    let mut new: Vec<_> = documents(&printed).into_iter().filter(|it| !it.is_null()).collect();
    lab.scratch.write("git/move/kustomization.yaml", new.pop().unwrap().to_string());
    let mut blog = lab.kube.get("ingresses", &lab.shop, "blog").unwrap();
    merge(&mut blog, json!({"status": null, "metadata": {"managedFields": null}}));
    let files = new.iter().chain([&blog, &db]).map(|it| format!("---\n{it}\n"));
    lab.scratch.write("git/objects.yaml", files.collect::<String>());
    lab.scratch.write("git/kustomization.yaml", "resources: [objects.yaml]\ncomponents: [move]\n");

    // A sync that prunes.
    let built = documents(&lab.tool("kustomize").words("build git").run().success());
    assert_eq!(
        Vec::from_iter(built.iter().map(|it| it["kind"].text()).collect::<std::collections::BTreeSet<_>>()),
        ["AcmeCertificate", "ClusterAcmeIssuer", "Ingress"]
    );
    for object in &built {
        let verb = if object["kind"] == "Ingress" { "replace" } else { "create" };
        lab.tool("oc").user(User::ClusterAdmin).words(verb).words("-f -").stdin(&object.to_string()).run().success();
    }
    lab.kube.delete("certificates", &lab.shop, "db");
    within(secs(90), "the unfinished move to be reported", || {
        lab.events(&lab.shop, "db").iter().any(|event| event.says("Conflict", &["route-acme migrate cert-manager"]))
    });

    assert_says(&migrate(lab, APPLY).success(), &["Staying: 0", "taken over: 2"]);
    assert_eq!((certificates(lab).len(), lab.ca.orders(), chains(lab)), (0, 0, pairs));

    assert_says(&migrate(lab, UNDO).stderr, &["nothing renews Secret shop/db-tls until you revert its move in Git"]);
    assert_says(&migrate(lab, UNDO).success(), &["has moved back already"]);
}

fn moving_back_keeps_a_copy_that_is_still_needed(lab: &Lab) {
    lab.add_own_crds();
    lab.add_cert_manager();
    for name in ["rotated", "shared", "plain"] {
        lab.cert_manager_issuer("", name, json!([http01()]));
    }
    lab.install().apply();
    migrate(lab, APPLY).success();
    let account_of =
        |name: &str| lab.kube.get("clusteracmeissuers", "", name).unwrap()["spec"]["accountSecretName"].take();
    let copies = ["rotated", "shared", "plain"].map(account_of);
    lab.cli().user(User::ClusterAdmin).words("rotate-account-key rotated --wait").run().success();
    let spec = json!({"directoryURL": lab.ca.directory_url, "accountSecretName": copies[1]});
    lab.kube.create(&json!({"apiVersion": "acme.openshift.io/v1alpha1", "kind": "ClusterAcmeIssuer", "metadata": {"name": "later"}, "spec": spec}));

    let report = migrate(lab, UNDO);

    assert_says(&report.stderr, &["a new key was asked for", "later uses it"]);
    assert_eq!(
        (copies.map(|name| lab.kube.get("secrets", &lab.home, name.text()).is_some()), report.code),
        ([true, true, false], 0)
    );
}
