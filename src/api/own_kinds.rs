//! What the API server would refuse in an object of our own kinds, by the schema in its CRD.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::certificate_spec::AcmeCertificate;
use super::issuer::SPEC_SCHEMA;
use super::manifest::{items, text};
use super::resource::is_object_name;
use super::strict::Fault;
use super::template::UNKNOWN;
use crate::model::text::{printable, quoted, suggestion};
use crate::model::{Kind, TargetKind};

static CERTIFICATE_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    json!(AcmeCertificate::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
});

/// Checks an object of our own kinds. Other kinds are left to `oc apply --dry-run=server`.
pub fn faults(kind: Kind, object: &Value) -> Vec<Fault> {
    let schema: &Value = match kind {
        Kind::ACME_ISSUER | Kind::CLUSTER_ISSUER => &SPEC_SCHEMA,
        Kind::Target(TargetKind::AcmeCertificate) => &CERTIFICATE_SCHEMA,
        _ => return Vec::new(),
    };
    let name_fault = match text(&object["metadata"]["name"]) {
        "" => text(&object["metadata"]["generateName"]).is_empty().then(|| missing("metadata.name")),
        name => (!is_object_name(name)).then(|| {
            let fix = "Use lower-case letters, digits, hyphens and dots";
            (format!("The API server will refuse the name {}", quoted(name)), fix.to_owned())
        }),
    };
    name_fault.into_iter().chain(against_schema(&object["spec"], schema, "spec").err()).collect()
}

fn missing(field: &str) -> Fault {
    (format!("{field} is missing"), "Add it".to_owned())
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

/// Checks a value as strictly as the API server does. Unlike the controller, it accepts no wrong case or type.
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
