//! Tenants whose small objects ask for slow cryptography.

use lab::{Authority, Lab, TLS_ACME};
use serde_json::{Value, json};

use crate::neighbour::time_beside;

const OBJECTS: usize = 1000;

pub fn certificate_keys(lab: &Lab) {
    time_beside(lab, "1,000 Routes that ask for RSA 4096", "-----BEGIN PRIVATE KEY", |namespace| {
        let route = |number| lab.route(&format!("r{number}")).namespace(namespace);
        (0..OBJECTS).map(|number| ("routes", route(number).annotation("key-algorithm", "rsa-4096").manifest)).collect()
    });
}

pub fn account_keys(lab: &Lab) {
    time_beside(lab, "500 issuers with RSA 4096 accounts, and a Route for each", "account-url", |namespace| {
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
    time_beside(lab, "1,000 Ingresses that ask for 50 keystores each", "keystore.p12", |_| {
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
