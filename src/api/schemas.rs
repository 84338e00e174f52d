//! The schemas of the specs that `check` judges. Those of Routes and Gateways are ours, and leave out the parts that
//! have nothing to do with hosts, backends or TLS.

use std::sync::LazyLock;

use k8s_openapi::api::networking::v1::IngressSpec;
use kube::CustomResourceExt;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::certificate_spec::AcmeCertificate;

pub static CERTIFICATE: LazyLock<Value> = LazyLock::new(|| {
    json!(AcmeCertificate::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
});

pub static INGRESS: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<IngressSpec>().to_value()
});

pub static ROUTE: LazyLock<Value> = LazyLock::new(|| {
    let text = one_of(&[]);
    let backend = object(&["name"], json!({"kind": one_of(&["Service"]), "name": text, "weight": between(0, 256)}));
    let tls = json!({
        "termination": one_of(&["edge", "reencrypt", "passthrough"]),
        "insecureEdgeTerminationPolicy": one_of(&["Allow", "None", "Redirect"]),
        "certificate": text,
        "key": text,
        "caCertificate": text,
        "destinationCACertificate": text,
        "externalCertificate": object(&[], json!({"name": text})),
    });
    let spec = json!({
        "host": text,
        "subdomain": text,
        "path": text,
        "to": backend,
        "alternateBackends": list_of(&backend),
        "port": object(&["targetPort"], json!({"targetPort": {}})),
        "tls": object(&["termination"], tls),
        "wildcardPolicy": one_of(&["None", "Subdomain"]),
        "httpHeaders": {},
    });
    object(&["to"], spec)
});

pub static GATEWAY: LazyLock<Value> = LazyLock::new(|| {
    let text = one_of(&[]);
    let reference = object(&["name"], json!({"group": text, "kind": text, "name": text, "namespace": text}));
    let tls =
        json!({"mode": one_of(&["Terminate", "Passthrough"]), "certificateRefs": list_of(&reference), "options": {}});
    let namespaces = object(&[], json!({"from": one_of(&["All", "Selector", "Same"]), "selector": {}}));
    let kinds = list_of(&object(&["kind"], json!({"group": text, "kind": text})));
    let listener = json!({
        "name": text,
        "hostname": text,
        "port": between(1, 65535),
        "protocol": text,
        "tls": object(&[], tls),
        "allowedRoutes": object(&[], json!({"namespaces": namespaces, "kinds": kinds})),
    });
    let spec = json!({
        "gatewayClassName": text,
        "listeners": list_of(&object(&["name", "port", "protocol"], listener)),
        "addresses": {},
        "infrastructure": {},
        "allowedListeners": {},
        "tls": {},
    });
    object(&["gatewayClassName", "listeners"], spec)
});

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties})
}

fn list_of(item: &Value) -> Value {
    json!({"type": "array", "items": item})
}

/// With no words, any text will do.
fn one_of(words: &[&str]) -> Value {
    json!({"type": "string", "enum": words})
}

fn between(least: i64, most: i64) -> Value {
    json!({"type": "integer", "minimum": least, "maximum": most})
}
