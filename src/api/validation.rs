//! What the API server would refuse in an object that `check` judges.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::issuer::SPEC_SCHEMA;
use super::manifest::{Manifest, Metadata, items, text};
use super::resource::is_object_name;
use super::strict::Fault;
use super::template::UNKNOWN;
use super::{schemas, syntax};
use crate::model::text::{printable, quoted, suggestion};
use crate::model::{Role, TargetKind, is_dns_label, is_wildcard};

const MAX_ANNOTATIONS: usize = 256 * 1024;

pub fn faults(role: Role, manifest: &Manifest) -> Vec<Fault> {
    let (mut faults, spec) = (metadata(&manifest.metadata), &manifest.spec);
    let fits = |schema: &Value| against_schema(spec, schema, "spec").err();
    match role {
        Role::ROUTE => faults.extend(fits(&schemas::ROUTE).into_iter().chain(route(spec))),
        Role::INGRESS => faults.extend(fits(&schemas::INGRESS).into_iter().chain(ingress(spec))),
        Role::Target(TargetKind::Gateway) => faults.extend(fits(&schemas::GATEWAY).into_iter().chain(gateway(spec))),
        Role::ACME_ISSUER | Role::CLUSTER_ISSUER => faults.extend(fits(&SPEC_SCHEMA)),
        Role::Target(TargetKind::AcmeCertificate) => faults.extend(fits(&schemas::CERTIFICATE)),
        _ => {}
    }
    faults
}

fn missing(field: &str) -> Fault {
    (format!("{field} is missing"), "Add it".to_owned())
}

fn refused(what: &str, value: &str, fix: &str) -> Fault {
    (format!("The API server will refuse the {what} {}", quoted(value)), fix.to_owned())
}

fn metadata(metadata: &Metadata) -> Vec<Fault> {
    let Metadata { name, namespace, labels, annotations, .. } = metadata;
    let mut faults = Vec::new();
    if name.is_empty() {
        faults.push(missing("metadata.name"));
    } else if !is_object_name(name) {
        faults.push(refused("name", name, "Use lower-case letters, digits, hyphens and dots"));
    }
    if !namespace.is_empty() && !is_dns_label(namespace) {
        faults.push(refused("namespace", namespace, "Use lower-case letters, digits and hyphens"));
    }
    let keys = labels.keys().cloned().chain(annotations.keys().map(|key| key.to_lowercase()));
    faults.extend(
        keys.filter(|key| !syntax::is_key(key))
            .take(5)
            .map(|key| refused("key", &key, "Write a key such as example.com/team")),
    );
    let values = labels.values().filter(|value| !syntax::is_label_value(value) && !value.contains(UNKNOWN));
    faults.extend(
        values.take(5).map(|value| {
            refused("label value", value, "Use at most 63 letters, digits, hyphens, underscores and dots")
        }),
    );
    if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATIONS {
        faults.push((
            format!("The annotations are larger than the limit of {} KiB", MAX_ANNOTATIONS / 1024),
            "Shorten them".to_owned(),
        ));
    }
    faults
}

fn bad_host(host: &str, may_be_wildcard: bool) -> Option<Fault> {
    let (bare, is_wild) = (host.strip_prefix("*.").unwrap_or(host), is_wildcard(host));
    if is_wild && !may_be_wildcard {
        return Some(refused(
            "host",
            host,
            "For a wildcard, give any one host under the domain, and set wildcardPolicy: Subdomain",
        ));
    }
    (!host.is_empty() && !is_object_name(bare))
        .then(|| refused("host", host, "Write it in lower-case ASCII, with no spaces and no final dot"))
}

fn unknown_field(object: &Value, place: &str, valid: &[&str]) -> Option<Fault> {
    let typed = object.as_object()?.keys().find(|key| !valid.contains(&key.as_str()))?;
    Some((format!("Unknown field {} in {place}", quoted(typed)), suggestion(typed, valid)))
}

fn unknown_value(value: &Value, place: &str, valid: &[&str]) -> Option<Fault> {
    let typed =
        value.as_str().filter(|typed| !valid.contains(typed) && !typed.is_empty() && !typed.contains(UNKNOWN))?;
    Some((format!("{place} has the unknown value {}", quoted(typed)), suggestion(typed, valid)))
}

/// `is_broken` makes it a fault.
fn rule(is_broken: bool, cause: &str, fix: &str) -> Option<Fault> {
    is_broken.then(|| (format!("The API server will refuse {cause}"), fix.to_owned()))
}

fn route(spec: &Value) -> impl Iterator<Item = Fault> {
    let (tls, path) = (&spec["tls"], text(&spec["path"]));
    let (is_passthrough, has) = (tls["termination"] == "passthrough", |field: &str| !text(&tls[field]).is_empty());
    [
        bad_host(text(&spec["host"]), false),
        (!path.is_empty() && !path.starts_with(['/']) && !path.starts_with(UNKNOWN))
            .then(|| refused("path", path, "Begin it with /")),
        (is_passthrough && !path.is_empty()).then(|| refused("path", path, "A passthrough Route has none")),
        rule(
            is_passthrough && tls["insecureEdgeTerminationPolicy"] == "Allow",
            "a passthrough Route that allows plain HTTP",
            "Use None or Redirect",
        ),
        rule(
            is_passthrough && ["certificate", "key", "caCertificate"].into_iter().any(has),
            "a passthrough Route that holds a certificate or key",
            "Remove them",
        ),
        rule(
            (is_passthrough || tls["termination"] == "edge") && has("destinationCACertificate"),
            "a destinationCACertificate with this termination",
            "Use reencrypt, or remove it",
        ),
        rule(
            has("certificate") && tls["externalCertificate"].is_object(),
            "both a certificate and an externalCertificate",
            "Remove one",
        ),
    ]
    .into_iter()
    .flatten()
}

fn ingress(spec: &Value) -> impl Iterator<Item = Fault> {
    let rules = items(&spec["rules"]);
    let in_tls = items(&spec["tls"]).iter().flat_map(|entry| items(&entry["hosts"]));
    let hosts = rules.iter().map(|rule| &rule["host"]).chain(in_tls).filter_map(|host| bad_host(text(host), true));
    let paths = rules.iter().flat_map(|rule| items(&rule["http"]["paths"])).flat_map(|entry| {
        let (path, port) = (text(&entry["path"]), &entry["backend"]["service"]["port"]);
        let is_literal = ["Exact", "Prefix"].contains(&text(&entry["pathType"]));
        [
            unknown_value(&entry["pathType"], "pathType", &["Exact", "Prefix", "ImplementationSpecific"]),
            (is_literal && !path.starts_with('/') && !path.starts_with(UNKNOWN))
                .then(|| refused("path", path, "Begin it with /")),
            rule(
                entry["backend"]["service"].is_object() && port["name"].is_null() == port["number"].is_null(),
                "a backend's port",
                "Give it either a name or a number",
            ),
        ]
    });
    let is_empty = rules.is_empty() && spec["defaultBackend"].is_null();
    hosts.chain(paths.flatten()).take(5).chain(rule(
        is_empty,
        "a spec with neither rules nor a defaultBackend",
        "Add a rule for each host",
    ))
}

fn gateway(spec: &Value) -> impl Iterator<Item = Fault> {
    let (listeners, mut names, mut places) = (items(&spec["listeners"]), BTreeSet::new(), BTreeSet::new());
    let each = listeners.iter().flat_map(move |listener| {
        let (name, protocol, tls) = (text(&listener["name"]), text(&listener["protocol"]), &listener["tls"]);
        let broken = |is_broken, why: &str, fix| rule(is_broken, &format!("listener {}, {why}", quoted(name)), fix);
        let (is_passthrough, place) =
            (tls["mode"] == "Passthrough", json!([listener["port"], protocol, listener["hostname"]]).to_string());
        [
            bad_host(text(&listener["hostname"]), true),
            broken(
                !name.is_empty() && !is_object_name(name),
                "for its name",
                "Use lower-case letters, digits and hyphens",
            ),
            broken(!names.insert(name) && !name.contains(UNKNOWN), "whose name is used twice", "Rename one"),
            broken(
                !place.contains(UNKNOWN) && !places.insert(place),
                "whose port, protocol and hostname are another's",
                "Remove one",
            ),
            broken(
                ["HTTP", "TCP", "UDP"].contains(&protocol) && tls.is_object(),
                "whose protocol takes no tls",
                "Use HTTPS or TLS",
            ),
            broken(
                ["TCP", "UDP"].contains(&protocol) && listener["hostname"].is_string(),
                "whose protocol takes no hostname",
                "Remove it",
            ),
            broken(protocol == "HTTPS" && is_passthrough, "since HTTPS must terminate TLS", "Use the protocol TLS"),
            broken(
                tls.is_object()
                    && !is_passthrough
                    && items(&tls["certificateRefs"]).is_empty()
                    && tls["options"].is_null(),
                "which names no certificate",
                "Add tls.certificateRefs",
            ),
        ]
    });
    each.flatten().take(5).chain(rule(
        !(1..=64).contains(&listeners.len()),
        "this number of listeners",
        "Give from 1 to 64",
    ))
}

/// Unlike the controller, the API server forgives no slip of case or type.
fn against_schema(value: &Value, schema: &Value, place: &str) -> Result<(), Fault> {
    if text(value).contains(UNKNOWN) {
        return Ok(());
    }
    let (fits, wanted) = match schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default() {
        "object" => (value.is_object(), "a set of fields"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "text in quotes"),
        "integer" => (value.is_i64(), "a whole number with no quotes"),
        "boolean" => (value.is_boolean(), "true or false with no quotes"),
        _ => (true, ""),
    };
    if !fits {
        return Err((format!("{place} must be {wanted}"), "Correct it".to_owned()));
    }
    let bounds = schema["minimum"].as_i64().zip(schema["maximum"].as_i64()).zip(value.as_i64());
    if let Some(((least, most), _)) = bounds.filter(|((least, most), number)| !(least..=most).contains(&number)) {
        return Err((format!("{place} must be from {least} to {most}"), "Correct it".to_owned()));
    }
    let words: Vec<_> = items(&schema["enum"]).iter().filter_map(Value::as_str).collect();
    let fields: Option<Vec<_>> =
        schema["properties"].as_object().map(|fields| fields.keys().map(String::as_str).collect());
    let absent = items(&schema["required"]).iter().map(text).find(|name| value[*name].is_null());
    let fault = unknown_value(value, place, &words).filter(|_| !words.is_empty());
    fault
        .or_else(|| unknown_field(value, place, &fields?))
        .or(absent.map(|name| missing(&format!("{place}.{name}"))))
        .map_or(Ok(()), Err)?;
    for (position, item) in items(value).iter().enumerate() {
        against_schema(item, &schema["items"], &format!("{place}[{position}]"))?;
    }
    // The API server drops a field that has no value.
    for (name, field) in value.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null()) {
        let own = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
        against_schema(field, own, &format!("{place}.{}", printable(name, 80)))?;
    }
    let methods = ["http01", "dns01", "preauthorized"];
    if schema["properties"].get("http01").is_some()
        && let Some(empty) = methods.into_iter().find(|name| value.get(name) == Some(&Value::Null))
    {
        return Err((
            format!("{place}.{empty} has no value, so the API server drops it"),
            format!("Write {empty}: {{}}"),
        ));
    }
    Ok(())
}
