//! Checks what a user wrote against a JSON schema, and corrects harmless differences in form.
//!
//! Case, spaces and a lone value in place of a list are fixed. An unknown field or value is refused
//! with its place and the nearest valid one. No value of a wrong type is quoted: it may be a credential.

use serde_json::{Map, Value};

use super::items;
use crate::model::text::{quoted, suggestion, trimmed};

/// What is wrong, and how to fix it.
pub type Fault = (String, String);

pub fn conform(value: &mut Value, schema: &Value, path: &str) -> Result<(), Fault> {
    let kind = schema["type"].as_str().or_else(|| schema["type"][0].as_str()).unwrap_or_default();
    let place = if path.is_empty() { "The issuer" } else { path };
    let wrong_type = |wanted: &str| {
        (
            format!("{place} must be {wanted}"),
            "Correct it: docs/tasks/issuers.md and docs/tasks/dns01.md have examples".to_owned(),
        )
    };
    match (kind, &mut *value) {
        ("object", Value::Object(fields)) => return conform_fields(fields, schema, path),
        ("object", _) => return Err(wrong_type("a set of fields")),
        ("array", Value::Array(list)) => {
            if let Some(most) = schema["maxItems"].as_u64().filter(|most| list.len() as u64 > *most) {
                return Err((
                    format!("{place} has {} entries, and the limit is {most}", list.len()),
                    "Merge some".to_owned(),
                ));
            }
            for (position, item) in list.iter_mut().enumerate() {
                conform(item, &schema["items"], &format!("{path}[{position}]"))?;
            }
        }
        ("array", lone) => {
            *lone = Value::Array(vec![lone.take()]);
            return conform(value, schema, path);
        }
        ("boolean", Value::String(typed)) => {
            *value = trimmed(typed).to_lowercase().parse::<bool>().map_err(|_| wrong_type("true or false"))?.into()
        }
        ("boolean", other) if !other.is_boolean() => return Err(wrong_type("true or false")),
        ("integer", Value::String(typed)) => {
            *value = trimmed(typed).parse::<i64>().map_err(|_| wrong_type("a whole number"))?.into()
        }
        ("integer", number) if !number.is_i64() => return Err(wrong_type("a whole number")),
        ("string", Value::String(typed)) => *value = conform_text(trimmed(typed), schema, place)?.into(),
        ("string", scalar @ (Value::Number(_) | Value::Bool(_))) => {
            *scalar = conform_text(&scalar.to_string(), schema, place)?.into()
        }
        ("string", _) => return Err(wrong_type("text")),
        _ => {}
    }
    Ok(())
}

fn conform_text(typed: &str, schema: &Value, place: &str) -> Result<String, Fault> {
    let valid: Vec<&str> = items(&schema["enum"]).iter().filter_map(Value::as_str).collect();
    // Ignore a final dot, since BIND writes a TSIG algorithm's name with one.
    match valid.iter().find(|word| word.eq_ignore_ascii_case(typed.trim_end_matches('.'))) {
        Some(word) => Ok((*word).to_owned()),
        None if valid.is_empty() => Ok(typed.to_owned()),
        None => Err((format!("{place} has the unknown value {}", quoted(typed)), suggestion(typed, &valid))),
    }
}

fn conform_fields(fields: &mut Map<String, Value>, schema: &Value, path: &str) -> Result<(), Fault> {
    let within = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    if schema["additionalProperties"].is_object() {
        return fields
            .iter_mut()
            .try_for_each(|(name, value)| conform(value, &schema["additionalProperties"], &within(name)));
    }
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        return Ok(());
    }
    let valid: Vec<&str> =
        schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    let place = if path.is_empty() { "the top level" } else { path };
    for (typed, mut value) in std::mem::take(fields) {
        let Some(name) = valid.iter().find(|name| name.eq_ignore_ascii_case(trimmed(&typed))) else {
            return Err((format!("Unknown field {} in {place}", quoted(&typed)), suggestion(&typed, &valid)));
        };
        let own = &schema["properties"][name];
        // `http01:` with nothing after it means `http01: {}`; any other empty field is as good as absent.
        if value.is_null() && own["type"][0] == "object" && own["properties"].is_null() {
            value = Value::Object(Map::new());
        }
        if !value.is_null() {
            conform(&mut value, own, &within(name))?;
            if fields.insert((*name).to_owned(), value).is_some() {
                return Err((format!("{} is given twice", within(name)), "Remove one".to_owned()));
            }
        }
    }
    let mut required = items(&schema["required"]).iter().filter_map(Value::as_str);
    match required.find(|name| fields.get(*name).is_none_or(|value| value == "")) {
        Some(missing) => Err((format!("{} is missing", within(missing)), "Add it".to_owned())),
        None => Ok(()),
    }
}
