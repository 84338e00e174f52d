//! `migrate cert-manager` among 1,000 Ingresses, beside the same writes with no product.

use http::Method;
use lab::cert_manager::{self, owned_by};
use lab::cluster::path;
use lab::{Authority, DOMAIN, Json, Lab, User, assert_says, secs};
use serde_json::{Value, json};

use crate::measure::{Write, poll, ratio, row, timed, write_all};

const COUNT: usize = 1000;

pub fn run(lab: &Lab) {
    lab.add_own_crds();
    lab.add_cert_manager();
    lab.cert_manager_issuer("", "live", json!([{"http01": {"ingress": {}}}]));
    let bare = lab.namespace("bare");
    [&bare, &lab.shop].into_iter().for_each(|namespace| populate(lab, namespace));
    lab.install().serving(&[&lab.shop]).component("ingress").default_lease().replicas(1).apply();

    // `script` gives the command a terminal.
    let command = "route-acme migrate cert-manager --apply --undo-file undo.json --yes";
    let terminal =
        lab.tool("script").user(User::ClusterAdmin).words("--quiet --return /dev/null --command").arg(command);
    let (process, output) = terminal.start();
    let took = timed(|| poll(secs(900), "the move", || !process.is_running()));
    let shown = std::fs::read_to_string(output).expect("read the output");
    assert_says(&shown, &["Handing Secrets over: 500 of 1000", "taken over: 1000"]);

    let own = timed(|| assert_eq!(write_all(&lab.kube, (0..COUNT).map(|number| by_the_command(&bare, number))), 0));
    let chains = by_the_controller(lab, &bare);
    let both = own + timed(|| assert_eq!(write_all(&lab.kube, chains.into_iter()), 0));
    let measured = format!(
        "{took:.1?}, with {} orders; the bare writes take {both:.1?}: {:.2}×; the command's alone take {own:.1?}",
        lab.ca.orders(),
        ratio(took, both)
    );
    row("1,000 Ingresses move from cert-manager, until the controller reports each", measured, "at most 2×");
}

fn name(number: usize) -> String {
    format!("site-{number}")
}

fn populate(lab: &Lab, namespace: &str) {
    let post = |resource: &str, object: Value| (Method::POST, path(resource, namespace, ""), Some(object));
    let host = |name: &str| format!("{name}-{namespace}.{DOMAIN}");
    let ingress = |name: String| {
        let metadata = json!({"name": name, "annotations": {"cert-manager.io/cluster-issuer": "live"}});
        let tls = json!([{"hosts": [host(&name)], "secretName": format!("{name}-tls")}]);
        let spec = json!({"ingressClassName": "other", "tls": tls, "rules": [{"host": host(&name)}]});
        vec![post(
            "ingresses",
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec}),
        )]
    };
    assert_eq!(write_all(&lab.kube, (0..COUNT).map(name).map(ingress)), 0);
    let ca = Authority::new("Company");
    let issued = |mut ingress: Value| {
        (ingress["apiVersion"], ingress["kind"]) = (json!("networking.k8s.io/v1"), json!("Ingress"));
        let (host, owned) = (host(ingress.name()), json!({"metadata": {"ownerReferences": owned_by(&ingress)}}));
        let certificate = cert_manager::certificate(namespace, ingress.name(), &[&host], owned);
        let secret = cert_manager::secret(&certificate, &ca.issue_for_names(&[&host]));
        vec![post("certificates", certificate), post("secrets", secret)]
    };
    assert_eq!(write_all(&lab.kube, lab.kube.list("ingresses", namespace, "").into_iter().map(issued)), 0);
}

fn by_the_command(namespace: &str, number: usize) -> Vec<Write> {
    let name = name(number);
    let claim = json!({"metadata": {"annotations": {"cert-manager.io/cluster-issuer": null, lab::TLS_ACME: "true"}}});
    let release = json!({"metadata": {"annotations": null, "labels": {"acme.openshift.io/tls": "true"}}});
    vec![
        (Method::PATCH, path("ingresses", namespace, &name), Some(claim)),
        (Method::DELETE, path("certificates", namespace, &name), None),
        (Method::PATCH, path("secrets", namespace, &format!("{name}-tls")), Some(release)),
    ]
}

/// The least that an adoption takes: a record, a status and an event. They are copies of the real ones.
fn by_the_controller(lab: &Lab, namespace: &str) -> Vec<Vec<Write>> {
    let record = lab.kube.list("secrets", &lab.home, "acme.openshift.io/record=true").swap_remove(0);
    let status = lab.kube.get("ingresses", &lab.shop, &name(0)).expect("an Ingress").annotation(lab::STATUS).to_owned();
    let chain = |name: String| {
        let metadata = json!({"name": format!("record-{name}"), "annotations": record["metadata"]["annotations"]});
        let about = json!({"kind": "Ingress", "namespace": namespace, "name": name});
        let event =
            json!({"metadata": {"name": name}, "involvedObject": about, "reason": "Adopted", "message": "Adopted"});
        vec![
            (Method::POST, path("secrets", namespace, ""), Some(json!({"metadata": metadata, "data": record["data"]}))),
            (
                Method::PATCH,
                path("ingresses", namespace, &name),
                Some(json!({"metadata": {"annotations": {lab::STATUS: status}}})),
            ),
            (Method::POST, path("events", namespace, ""), Some(event)),
        ]
    };
    (0..COUNT).map(name).map(chain).collect()
}
