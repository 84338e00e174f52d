//! Any Kubernetes object, read so loosely that no tenant's object can fail a whole list.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::pool::shared;
use super::{TEMPORARY_LABEL, json};
use crate::model::{ExposerKind, Kind, Labels, ObjectKey, Preconditions, Time};

/// A Kubernetes object. It does not derive `Debug`, since it may be a Secret.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub kind: String,
    #[serde(deserialize_with = "null_as_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "json::deserialize")]
    pub spec: Value,
    #[serde(deserialize_with = "json::deserialize")]
    pub status: Value,
    #[serde(deserialize_with = "null_as_default")]
    pub data: BTreeMap<String, String>,
    #[serde(rename = "type")]
    pub secret_type: Value,
    pub immutable: Value,
    pub endpoints: Value,
    pub ports: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    #[serde(deserialize_with = "null_as_default")]
    pub labels: Labels,
    #[serde(deserialize_with = "null_as_default")]
    pub annotations: Labels,
    #[serde(deserialize_with = "null_as_default")]
    pub owner_references: Vec<Owner>,
    #[serde(deserialize_with = "null_as_default")]
    pub managed_fields: Vec<Editor>,
    /// The token for a list's next page.
    #[serde(rename = "continue")]
    pub next_page: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Editor {
    pub manager: String,
    pub subresource: String,
    pub time: Option<String>,
    /// Parsed only on demand, since it is large and a tenant can nest it too deeply to read.
    #[serde(rename = "fieldsV1")]
    fields: Option<Box<RawValue>>,
}

impl Editor {
    /// Whether the editor owns the field at this JSON pointer, such as `/f:spec/f:host`.
    pub fn owns(&self, field: &str) -> bool {
        self.fields.as_ref().and_then(|raw| json::parse(raw.get())).is_some_and(|all| all.pointer(field).is_some())
    }
}

fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Manifest {
    pub fn key(&self, kind: Kind) -> ObjectKey {
        ObjectKey::new(kind, shared(&self.metadata.namespace), &*self.metadata.name)
    }

    pub fn version(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or(0)
    }

    pub fn preconditions(&self) -> Preconditions {
        Preconditions { uid: self.metadata.uid.as_str().into(), version: self.version() }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    /// The kind of exposer that this object is, if it is one.
    pub fn exposer_kind(&self, kind: Kind) -> Option<ExposerKind> {
        kind.exposer_kind().filter(|_| self.label(TEMPORARY_LABEL) == Some("true"))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    pub fn owner(&self, kind: &str) -> Option<&Owner> {
        self.metadata.owner_references.iter().find(|owner| owner.kind == kind)
    }

    /// One value of a Secret, if it is text.
    pub fn secret_text(&self, key: &str) -> Option<String> {
        String::from_utf8(BASE64_STANDARD.decode(self.data.get(key)?).ok()?).ok()
    }
}

pub fn secret_value(text: &str) -> Value {
    BASE64_STANDARD.encode(text).into()
}

/// The value as a string, or an empty string if it is anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The value as a list, or an empty list if it is anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The condition of this type in a status.
pub fn condition<'a>(status: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == kind)
}

/// The metadata fields that make a write fail if the object has changed or been replaced.
pub fn precondition_fields(preconditions: &Preconditions) -> Value {
    json!({"uid": preconditions.uid, "resourceVersion": preconditions.version.to_string()})
}
