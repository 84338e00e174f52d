//! Decoding JSON that others wrote, within limits on memory and depth. Decoded, tiny objects take a hundred times the
//! room of their text, and both the API server and a tenant's CA can send a megabyte of them.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// For a `spec` or a `status`: about 28 MB. An Ingress with a rule for each of 5,000 names fits.
const MAX_VALUES: usize = 400_000;
/// For any other text: about 7 MB.
const MAX_VALUES_IN_A_TEXT: usize = 100_000;
/// How many plain values take the room of one nested object.
const VALUES_IN_AN_OBJECT: usize = 10;
/// The API server stores 10,000 levels. serde_json fails at 128, and one such object would fail its whole list.
const MAX_DEPTH: usize = 100;
/// It stands in for a field that is past the limit.
const TOO_LARGE: &str = "(too large for route-acme)";

/// A field that does not fit is left out, and the others are still read.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Counted { values: &mut 0, most: MAX_VALUES, depth: 0 }.deserialize(deserializer)
}

/// For a reply or a file. None if it is not JSON, or past the limits.
pub fn parse(text: impl AsRef<[u8]>) -> Option<Value> {
    parse_within(text.as_ref(), MAX_VALUES_IN_A_TEXT)
}

pub fn parse_within(text: &[u8], most_values: usize) -> Option<Value> {
    let (mut deserializer, mut values) = (serde_json::Deserializer::from_slice(text), 0);
    // Below the outermost level no field is left out, so whatever is past a limit spoils the whole.
    let decoded = Counted { values: &mut values, most: most_values, depth: 1 }.deserialize(&mut deserializer).ok()?;
    (values <= most_values && deserializer.end().is_ok()).then_some(decoded)
}

/// In words, for a message.
pub fn limits() -> String {
    format!("{} nested objects, {MAX_VALUES} values or {MAX_DEPTH} levels", MAX_VALUES / VALUES_IN_AN_OBJECT)
}

/// The name of a field that was left out.
pub fn left_out(decoded: &Value) -> Option<&str> {
    decoded.as_object()?.iter().find(|(_, value)| *value == TOO_LARGE).map(|(name, _)| name.as_str())
}

/// Builds a value as serde_json does, and skips all that comes past the limit.
struct Counted<'a> {
    values: &'a mut usize,
    most: usize,
    depth: usize,
}

impl Counted<'_> {
    fn inner(&mut self) -> Counted<'_> {
        Counted { values: self.values, most: self.most, depth: self.depth + 1 }
    }

    fn fits(&self) -> bool {
        *self.values <= self.most
    }
}

impl<'de> DeserializeSeed<'de> for Counted<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        *self.values += if self.depth <= MAX_DEPTH { 1 } else { self.most };
        if self.fits() {
            deserializer.deserialize_any(self)
        } else {
            IgnoredAny::deserialize(deserializer).map(|_| Value::Null)
        }
    }
}

impl<'de> Visitor<'de> for Counted<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.inner())? {
            items.extend(self.fits().then_some(item));
        }
        // A list of one would keep room for four.
        items.shrink_to_fit();
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Value, A::Error> {
        *self.values += VALUES_IN_AN_OBJECT - 1;
        let mut fields = Map::new();
        while let Some(name) = object.next_key::<String>()? {
            let before = *self.values;
            let value = object.next_value_seed(self.inner())?;
            if self.fits() {
                fields.insert(name, value);
            } else if self.depth == 0 {
                *self.values = before;
                fields.insert(name, TOO_LARGE.into());
            }
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_field_that_would_take_too_much_memory_is_left_out() {
        let backend = json!({"service": {"name": "app", "port": {"number": 80}}});
        let rule = json!({"host": "a", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
        for (case, rules, fits) in [
            ("a whole rule for each of 5,000 names", json!(vec![rule; 5000]), true),
            ("every kind of value", json!([null, true, -1, u64::MAX, 0.5, f64::MAX, "\"", [], {}]), true),
            ("a long text", json!("x".repeat(1 << 20)), true),
            ("many tiny objects", json!(vec![json!({"host": "a"}); 40_000]), false),
            ("very many values", json!(vec![0; MAX_VALUES + 1]), false),
        ] {
            let spec = json!({"rules": rules, "tls": [{"hosts": vec!["a"; 5000]}]});

            let decoded = deserialize(&mut serde_json::Deserializer::from_str(&spec.to_string())).unwrap();

            assert_eq!(left_out(&decoded), (!fits).then_some("rules"), "{case}");
            assert!(decoded["tls"] == spec["tls"] && (decoded == spec) == fits, "{case}");
        }
    }

    #[test]
    fn a_text_is_read_whole_or_not_at_all() {
        let record = json!({"id": "1", "type": "TXT", "name": "a.example.com", "meta": {}, "rrdatas": ["value"]});
        let deep = (0..MAX_DEPTH).fold(json!(0), |inner, _| json!([inner]));
        for (case, result, fits) in [
            ("a page of 2,000 records", json!(vec![record; 2000]), true),
            ("many tiny objects", json!(vec![json!({"": {}}); 5000]), false),
            ("too many levels", deep, false),
        ] {
            let reply = json!({"result": result, "success": true});
            assert!(parse(reply.to_string()) == fits.then_some(reply), "{case}");
        }
        assert_eq!([" {}\r\n", "{} {}", "{", ""].map(parse), [Some(json!({})), None, None, None]);
    }

    #[test]
    fn a_field_that_is_nested_too_deep_is_left_out() {
        for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
            for (depth, fits) in [(MAX_DEPTH - 1, true), (MAX_DEPTH, false), (128, false), (10_000, false)] {
                let spec = format!(r#"{{"deep": {}0{}, "next": 1}}"#, open.repeat(depth), close.repeat(depth));

                let decoded = deserialize(&mut serde_json::Deserializer::from_str(&spec)).unwrap();

                assert_eq!((left_out(&decoded), &decoded["next"]), ((!fits).then_some("deep"), &json!(1)), "{depth}");
            }
        }
    }
}
