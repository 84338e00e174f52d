//! The objects of an OpenShift Template, as far as they are known before `oc process`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::manifest::{items, text};

/// The placeholder for a parameter that has no value yet. It is valid in a name, a host and a label.
pub const UNKNOWN: &str = "unknown-parameter";
/// The most bytes that substitution may add, since a parameter's value can be used many times.
const MAX_GROWTH: usize = 16 << 20;

pub fn objects(mut template: Value) -> Result<Vec<Value>, String> {
    let Value::Array(mut objects) = template["objects"].take() else { return Ok(Vec::new()) };
    let parameters = items(&template["parameters"]).iter().map(|it| (text(&it["name"]), text(&it["value"]))).collect();
    let mut room = MAX_GROWTH;
    objects.iter_mut().try_for_each(|object| fill(object, &parameters, &mut room))?;
    Ok(objects)
}

fn fill(value: &mut Value, parameters: &BTreeMap<&str, &str>, room: &mut usize) -> Result<(), String> {
    match value {
        Value::Array(list) => list.iter_mut().try_for_each(|item| fill(item, parameters, room)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| fill(field, parameters, room)),
        Value::String(typed) if typed.contains("${") => {
            // `${{NAME}}` stands for a value of any type.
            let whole =
                typed.strip_prefix("${{").and_then(|rest| rest.strip_suffix("}}")).map(|name| format!("${{{name}}}"));
            let filled = substitute(whole.as_ref().unwrap_or(typed), parameters, room)?;
            *value = whole
                .and_then(|_| serde_json::from_str(&filled).ok())
                .filter(|it: &Value| !it.is_object() && !it.is_array())
                .unwrap_or(filled.into());
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Replaces each `${NAME}` with its value. An unknown name stays as it is, as with `oc process`.
fn substitute(typed: &str, parameters: &BTreeMap<&str, &str>, room: &mut usize) -> Result<String, String> {
    let mut pieces = typed.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((*parameters.get(name)?, rest))) {
            Some((value, rest)) => {
                let too_large = || format!("its parameters expand to more than the limit of {} MiB", MAX_GROWTH >> 20);
                *room = room.checked_sub(value.len()).ok_or_else(too_large)?;
                filled.extend([if value.is_empty() { UNKNOWN } else { value }, rest]);
            }
            None => filled.extend(["${", piece]),
        }
    }
    Ok(filled)
}
