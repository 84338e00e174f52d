//! Decoding an object's `spec` or `status` within a limit on memory. Decoded, a list of tiny objects takes fifty times
//! the room of its text, and the API server stores over a megabyte of them.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// About 28 MB. An Ingress with a rule for each of 5,000 names fits.
pub const MAX_VALUES: usize = 400_000;
/// How many plain values take the room of one nested object.
pub const VALUES_IN_AN_OBJECT: usize = 10;
/// It stands in for a field that is past the limit.
const TOO_LARGE: &str = "(too large for route-acme)";

/// A field that does not fit is left out, and the others are still read.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Counted { values: &mut 0, is_outermost: true }.deserialize(deserializer)
}

/// The name of a field that was left out.
pub fn left_out(decoded: &Value) -> Option<&str> {
    decoded.as_object()?.iter().find(|(_, value)| *value == TOO_LARGE).map(|(name, _)| name.as_str())
}

/// Builds a value as serde_json does, and skips all that comes past the limit.
struct Counted<'a> {
    values: &'a mut usize,
    is_outermost: bool,
}

impl Counted<'_> {
    fn inner(&mut self) -> Counted<'_> {
        Counted { values: self.values, is_outermost: false }
    }

    fn fits(&self) -> bool {
        *self.values <= MAX_VALUES
    }
}

impl<'de> DeserializeSeed<'de> for Counted<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        *self.values += 1;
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
            } else if self.is_outermost {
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
            ("every kind of value", json!([null, true, -1, u64::MAX, 0.5, "\"", [], {}]), true),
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
}
