//! What `oc apply` would make of an object, worked out with no write and so with no right to write.

use serde_json::{Map, Value, json};

use super::annotations::STATUS;
use super::decoder::Decoder;
use super::kinds::kind_among;
use super::manifest::{Manifest, Metadata, secret_value, text};
use super::targets::{adapter, routers_that_count};
use super::template::UNKNOWN;
use crate::model::{Kind, TargetKind, Time};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The kind of an object in a file. None if no decision depends on that kind.
pub fn kind_of(object: &Value) -> Option<Kind> {
    kind_among(
        Kind::targets().chain(Kind::ISSUERS).chain([Kind::TlsSecret, Kind::Namespace, Kind::ReferenceGrant]),
        object,
    )
}

/// The object as it would be once `given` is applied, with a resourceVersion above any real one.
/// `live` is the object in the cluster, if any. `apps_domain` is the domain for Routes that name no host, if known.
pub fn applied(
    decoder: &Decoder,
    kind: Kind,
    given: &Value,
    live: Option<Value>,
    namespace: &str,
    apps_domain: Option<&str>,
    now: Time,
) -> Result<Manifest, String> {
    let mut object =
        live.unwrap_or_else(|| json!({"metadata": {"uid": "planned", "creationTimestamp": now.whole_seconds()}}));
    let (status, metadata) = (object["status"].take(), object["metadata"].clone());
    let last = serde_json::from_str(text(&metadata["annotations"][LAST_APPLIED])).unwrap_or_default();
    let host = object["spec"]["host"].clone();
    merge(&mut object, &last, given);

    let mut manifest: Manifest = serde_json::from_value(object)
        .map_err(|_| "its metadata or data has a field of the wrong type; `route-acme check` shows which")?;
    // The API server sets these itself, whatever an exported file says.
    manifest.metadata.namespace = namespace.to_owned();
    manifest.metadata.uid = text(&metadata["uid"]).to_owned();
    manifest.metadata.creation_timestamp = text(&metadata["creationTimestamp"]).parse().ok();
    manifest.metadata.resource_version = u64::MAX.to_string();
    manifest.status = status;
    for (key, value) in given["stringData"].as_object().into_iter().flatten() {
        manifest.data.insert(key.clone(), text(&secret_value(text(value))).to_owned());
    }
    if kind == Kind::ROUTE && manifest.spec.is_object() {
        default_termination(&mut manifest.spec);
        assume_admitted(decoder, &mut manifest, host, apps_domain);
    } else if kind == Kind::Target(TargetKind::Gateway) && manifest.status.is_null() {
        // Assume that a new Gateway is accepted, since no controller can have seen it yet.
        manifest.status = json!({"conditions": [{"type": "Accepted", "status": "True"}]});
    }
    Ok(manifest)
}

/// Why the plan for an object in a file cannot be known yet, if it cannot.
pub fn unknown_until_applied(kind: Kind, manifest: &Manifest) -> Option<&'static str> {
    let hosts = kind.target_kind().map(|kind| adapter(kind).hosts(manifest));
    let settings = manifest.metadata.annotations.iter().filter(|(key, _)| key.contains("acme") && *key != STATUS);
    let mut texts = hosts.iter().flatten().copied().chain(settings.map(|(_, value)| &**value));
    let has_parameter = texts.any(|text| text.contains(UNKNOWN))
        || manifest.metadata.namespace.contains(UNKNOWN)
        || (matches!(kind, Kind::Issuer(_)) && json!([manifest.spec, manifest.data]).to_string().contains(UNKNOWN));
    if has_parameter {
        Some("It depends on a Template parameter that has no value. Give plan the output of `oc process`.")
    } else if kind == Kind::ROUTE && manifest.status.is_null() && hosts.is_some_and(|hosts| hosts.is_empty()) {
        Some("The cluster gives it a host when it is created, and the plan depends on that. Set spec.host to see it.")
    } else {
        None
    }
}

/// A three-way merge: what was applied last and is no longer given is removed. Lists are replaced whole.
fn merge(live: &mut Value, last: &Value, given: &Value) {
    let Value::Object(fields) = given else { return live.clone_from(given) };
    let mut merged = if let Value::Object(fields) = live.take() { fields } else { Map::new() };
    for (key, earlier) in last.as_object().into_iter().flatten().filter(|(key, _)| !fields.contains_key(*key)) {
        match merged.get_mut(key) {
            // Others' labels and annotations stay.
            Some(kept) if key == "annotations" || key == "labels" => merge(kept, earlier, &json!({})),
            _ => _ = merged.remove(key),
        }
    }
    for (key, value) in fields {
        match value {
            Value::Null => _ = merged.remove(key),
            value => merge(merged.entry(key).or_insert(Value::Null), &last[key], value),
        }
    }
    *live = merged.into();
}

/// Normalizes `tls.termination` as the API server does: lower case, and `edge` if it is empty.
fn default_termination(spec: &mut Value) {
    if let Some(tls) = spec.get_mut("tls").filter(|tls| tls.is_object()) {
        let typed = text(&tls["termination"]).to_lowercase();
        tls["termination"] = if typed.is_empty() { "edge".into() } else { typed.into() };
    }
}

/// Marks a Route with a new host as admitted, since no router has seen it yet.
/// A Route that names no host keeps its old one, or gets one under `apps_domain`.
fn assume_admitted(decoder: &Decoder, route: &mut Manifest, earlier_host: Value, apps_domain: Option<&str>) {
    let (Metadata { name, namespace, .. }, subdomain) = (&route.metadata, text(&route.spec["subdomain"]));
    let host = match (text(&route.spec["host"]), apps_domain) {
        ("", _) if !route.status.is_null() || earlier_host.is_string() => return route.spec["host"] = earlier_host,
        ("", None) => return,
        ("", Some(domain)) if !subdomain.is_empty() => format!("{subdomain}.{domain}"),
        ("", Some(domain)) => {
            let generated = format!("{}-{namespace}.{domain}", name.replace('.', "-"));
            route.spec["host"] = generated.as_str().into();
            generated
        }
        (given, _) if earlier_host == given => return,
        (given, _) => given.to_owned(),
    };
    let admitted = json!([{"type": "Admitted", "status": "True"}]);
    let counting = routers_that_count(decoder, route);
    let router = counting.first().map_or("default", String::as_str);
    route.status = json!({"ingress": [{"host": host, "routerName": router, "conditions": admitted}]});
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_removes_only_what_was_applied_before() {
        for (case, mut live, last, given, merged) in [
            ("a given field wins", json!({"a": 1}), json!({"a": 1}), json!({"a": 2}), json!({"a": 2})),
            (
                "another's field stays",
                json!({"tls": {"key": 1}}),
                json!({}),
                json!({"tls": {"a": 2}}),
                json!({"tls": {"key": 1, "a": 2}}),
            ),
            (
                "a field that is no longer given goes",
                json!({"a": 1, "b": 1}),
                json!({"a": 1}),
                json!({}),
                json!({"b": 1}),
            ),
            ("null removes", json!({"a": 1}), Value::Null, json!({"a": null}), json!({})),
            ("a list is replaced", json!({"a": [1, 2]}), Value::Null, json!({"a": [3]}), json!({"a": [3]})),
            (
                "another's annotation outlives the last given one",
                json!({"annotations": {"a": 1, "b": 1}}),
                json!({"annotations": {"a": 1}}),
                json!({}),
                json!({"annotations": {"b": 1}}),
            ),
        ] {
            merge(&mut live, &last, &given);
            assert_eq!(live, merged, "{case}");
        }
    }
}
