//! Decoding JSON that others wrote, within a limit on memory. Decoded, tiny objects take a hundred times the room of
//! their text, and both the API server and a tenant's CA can send a megabyte of them.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// This many JSON objects take about 25 MB once decoded. An Ingress with a rule for each of 5,000 names fits.
const MAX_OBJECTS: usize = 40_000;
const MAX_VALUES: usize = 400_000;
/// Stands in for a `spec` or a `status` that is past the limits.
const TOO_LARGE: &str = "(too large for route-acme)";

/// Parses JSON. None if the text is invalid, exceeds the limits, or is nested deeper than serde_json allows.
pub fn parse(text: impl AsRef<[u8]>) -> Option<Value> {
    let count = |wanted: u8| text.as_ref().iter().filter(|byte| **byte == wanted).count();
    let fits =
        text.as_ref().len() <= MAX_OBJECTS || (count(b'{') <= MAX_OBJECTS && count(b',') + count(b'[') <= MAX_VALUES);
    serde_json::from_slice(Some(text.as_ref()).filter(|_| fits)?).ok()
}

/// Deserializes a field within the limits. One that exceeds them becomes a marker, so that it cannot fail a whole list.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Ok(parse(Box::<RawValue>::deserialize(deserializer)?.get()).unwrap_or_else(|| json!({TOO_LARGE: true})))
}

/// The end of an error message, if [`deserialize`] has replaced this field with its marker.
pub fn too_large(decoded: &Value) -> Option<String> {
    decoded
        .get(TOO_LARGE)
        .map(|_| format!("has more than the limit of {MAX_OBJECTS} objects, {MAX_VALUES} values or 127 levels"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Manifest;

    #[test]
    fn a_field_past_a_limit_is_left_out_and_the_rest_of_its_object_is_read() {
        let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
        for (case, spec, fits) in [
            ("as many objects as are allowed", list("{}", MAX_OBJECTS), true),
            ("one more", list("{}", MAX_OBJECTS + 1), false),
            ("too many values", list("0", MAX_VALUES + 1), false),
            ("as deep as the API server stores", "[".repeat(10_000) + &"]".repeat(10_000), false),
        ] {
            let text = format!(r#"{{"spec": {spec}, "metadata": {{"name": "shop"}}, "status": {{"a": 1}}}}"#);
            let read: Manifest = serde_json::from_str(&text).unwrap();
            assert_eq!(
                (too_large(&read.spec).is_none(), &*read.metadata.name, read.status),
                (fits, "shop", json!({"a": 1})),
                "{case}"
            );
        }
    }
}
