//! A cluster as cert-manager leaves it. cert-manager itself does not run, and its kinds have no schema here.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::base::json::merge;
use crate::cluster::crds::{self, Api};
use crate::{Identity, Json, Lab};

const API_VERSION: &str = "cert-manager.io/v1";
const APIS: [Api; 3] = [
    ("certificates", "Certificate", API_VERSION, "Namespaced"),
    ("issuers", "Issuer", API_VERSION, "Namespaced"),
    ("clusterissuers", "ClusterIssuer", API_VERSION, "Cluster"),
];
pub const NAMESPACE: &str = "cert-manager";

/// The `ownerReferences` of an object that `owner` controls.
pub fn owned_by(owner: &Value) -> Value {
    let (version, kind, uid) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": version, "kind": kind, "name": owner.name(), "uid": uid, "controller": true}])
}

/// A Certificate from the ClusterIssuer `live` for the Secret `NAME-tls`, with `more` merged in.
pub fn certificate(namespace: &str, name: &str, hosts: &[&str], more: Value) -> Value {
    let issuer = json!({"group": "cert-manager.io", "kind": "ClusterIssuer", "name": "live"});
    let spec = json!({"dnsNames": hosts, "secretName": format!("{name}-tls"), "issuerRef": issuer});
    let metadata = json!({"name": name, "namespace": namespace});
    let mut certificate = json!({"apiVersion": API_VERSION, "kind": "Certificate", "metadata": metadata, "spec": spec});
    merge(&mut certificate, more);
    certificate
}

/// The Secret that cert-manager writes for a Certificate.
pub fn secret(certificate: &Value, pair: &Identity) -> Value {
    let issuer = &certificate["spec"]["issuerRef"];
    let annotations = json!({
        "cert-manager.io/certificate-name": certificate.name(),
        "cert-manager.io/issuer-name": issuer["name"],
        "cert-manager.io/issuer-kind": issuer["kind"],
    });
    let metadata = json!({
        "name": certificate["spec"]["secretName"],
        "namespace": certificate.namespace(),
        "annotations": annotations,
        "labels": {"controller.cert-manager.io/fao": "true"},
    });
    let data = json!({"tls.crt": STANDARD.encode(&pair.chain), "tls.key": STANDARD.encode(&pair.key)});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "data": data})
}

impl Lab {
    /// Adds cert-manager's APIs, its namespace and a Deployment with no replicas.
    pub fn add_cert_manager(&self) {
        self.add_crds(APIS.map(crds::without_schema));
        self.namespace(NAMESPACE);
        self.set_cert_manager_flags(&[]);
    }

    pub fn set_cert_manager_flags(&self, flags: &[&str]) {
        let labels = json!({"app.kubernetes.io/name": "cert-manager", "app.kubernetes.io/component": "controller"});
        let args = [&["--cluster-resource-namespace=$(POD_NAMESPACE)"], flags].concat();
        let pod = json!({"containers": [{"name": "controller", "image": "none", "args": args}]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        self.kube.apply(&json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "release-cert-manager", "namespace": NAMESPACE, "labels": labels},
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
        }));
    }

    /// An Issuer for `lab.ca` or, with no namespace, a ClusterIssuer. Returns the URL of its account.
    pub fn cert_manager_issuer(&self, namespace: &str, name: &str, solvers: Value) -> String {
        let (account, secret) = (self.ca.register_rsa_account(), format!("{name}-account"));
        let (kind, home) = if namespace.is_empty() { ("ClusterIssuer", NAMESPACE) } else { ("Issuer", namespace) };
        let metadata = json!({"name": secret, "namespace": home});
        self.kube.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"tls.key": account.key}}));
        let acme =
            json!({"server": self.ca.directory_url, "privateKeySecretRef": {"name": secret}, "solvers": solvers});
        let metadata = json!({"name": name, "namespace": namespace});
        self.kube
            .create(&json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": {"acme": acme}}));
        account.url
    }
}
