//! Tenants whose small objects ask for slow cryptography.

use std::time::Instant;

use http::Method;
use lab::cluster::path;
use lab::{Authority, Lab, TLS_ACME, secs};
use serde_json::{Value, json};

use crate::measure::{median, write_all};
use crate::neighbour;
use crate::single::time_a_new_route_with_key;

const OBJECTS: usize = 1000;

pub fn certificate_keys(lab: &Lab) {
    beside(lab, "1,000 Routes that ask for RSA 4096", "-----BEGIN PRIVATE KEY", |namespace| {
        let route = |number| lab.route(&format!("r{number}")).namespace(namespace);
        (0..OBJECTS).map(|number| ("routes", route(number).annotation("key-algorithm", "rsa-4096").manifest)).collect()
    });
}

pub fn account_keys(lab: &Lab) {
    beside(lab, "500 issuers with RSA 4096 accounts, and a Route for each", "account-url", |namespace| {
        let pair = |number| {
            let name = format!("i{number}");
            let issuer = lab.issuer(&name).namespace(namespace).acme(json!({"accountKeyAlgorithm": "rsa-4096"}));
            let route = lab.route(&name).namespace(namespace).annotation("cert-issuer-name", &name);
            [("configmaps", issuer.manifest()), ("routes", route.manifest)]
        };
        (0..OBJECTS / 2).flat_map(pair).collect()
    });
}

pub fn keystores(lab: &Lab) {
    const HOST: &str = "broker.example.net";
    beside(lab, "1,000 Ingresses that ask for 50 keystores each", "keystore.p12", |_| {
        let held = Authority::new("An earlier CA").issue(HOST);
        let secret = |name: &str, kind: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": {"name": name}, "stringData": data});
        let secrets = [
            secret("store", "Opaque", json!({"password": "changeit"})),
            secret("s0-0", "kubernetes.io/tls", json!({"tls.crt": held.chain, "tls.key": held.key})),
        ];
        let annotations = json!({
            TLS_ACME: "true",
            "acme.openshift.io/keystore": "pkcs12",
            "acme.openshift.io/keystore-password-secret": "store",
        });
        let ingress = |number| {
            let entry = |entry| json!({"hosts": [HOST], "secretName": format!("s{number}-{entry}")});
            let backend = json!({"service": {"name": "app", "port": {"number": 80}}});
            json!({
                "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
                "metadata": {"name": format!("i{number}"), "annotations": annotations},
                "spec": {"defaultBackend": backend, "tls": (0..50).map(entry).collect::<Vec<_>>()},
            })
        };
        let ingresses = (0..OBJECTS).map(|number| ("ingresses", ingress(number)));
        secrets.map(|secret| ("secrets", secret)).into_iter().chain(ingresses).collect()
    });
}

/// Times new Routes in another namespace for a minute. They ask for RSA, so that they too need a slow key.
/// `sign_of_work` is in each write that holds a result for the busy namespace.
fn beside(lab: &Lab, what: &str, sign_of_work: &str, objects: impl Fn(&str) -> Vec<(&'static str, Value)>) {
    let noisy = lab.namespace("noisy");
    let controller = lab.install().serving(&[]).default_lease().replicas(1).component("ingress").start();
    let time = |name: String| time_a_new_route_with_key(lab, &name, "rsa-2048");
    let alone = median((0..5).map(|number| time(format!("alone{number}"))).collect());

    let creates = objects(&noisy)
        .into_iter()
        .map(|(resource, manifest)| (Method::POST, path(resource, &noisy, ""), Some(manifest)));
    // One at a time, or the API server alone would take both cores.
    assert_eq!(write_all(&lab.kube, [creates.collect()].into_iter()), 0);
    let results = || {
        let writes = lab.api.writes().into_iter().filter(|write| write.namespace == noisy && !write.is_dry_run);
        writes.filter(|write| String::from_utf8_lossy(&write.body).contains(sign_of_work)).count()
    };
    let (began, results_before, mut times) = (Instant::now(), results(), Vec::new());
    while began.elapsed() < secs(60) {
        times.push(time(format!("beside{}", times.len())));
    }
    let made = results() - results_before;
    assert!(made > 0, "the busy namespace got nothing meanwhile");

    neighbour::report(&controller, &format!("{what}, which got {made} in that minute"), times, alone);
}
