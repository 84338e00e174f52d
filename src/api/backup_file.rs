//! The file that `backup` writes and `restore` reads. It is stored: every later release must read format 1.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Manifest, RECORD_LABEL, is_object_name, text};
use crate::model::{Time, is_dns_label};

const KIND: &str = "RouteAcmeBackup";
const FORMAT: u32 = 1;
/// Room for 100,000 records with RSA keys.
pub const MAX_FILE: usize = 2 << 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub made_at: Time,
    /// The controller's namespace.
    pub install: String,
    /// The oldest first, since age settles ties between them.
    pub issuers: Vec<Value>,
    /// The issuers' Secrets and the records.
    pub secrets: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    kind: String,
    format: u32,
    sha256: String,
    content: T,
}

impl Backup {
    /// The digest is of the content and not of its layout, so an editor's line endings do no harm.
    fn digest(&self) -> String {
        let digest = Sha256::digest(serde_json::to_vec(self).unwrap_or_default());
        digest.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn write(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&Envelope { kind: KIND.into(), format: FORMAT, sha256: self.digest(), content: self })
    }

    /// The error never quotes the file, which holds keys.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error: serde_json::Error| match error.classify() {
            serde_json::error::Category::Eof => "it is cut short".to_owned(),
            _ => {
                format!("it is damaged, or no backup of route-acme (line {}, column {})", error.line(), error.column())
            }
        };
        let envelope: Envelope<&serde_json::value::RawValue> = serde_json::from_slice(bytes).map_err(damaged)?;
        if envelope.kind != KIND {
            return Err("it is no backup of route-acme".to_owned());
        } else if envelope.format != FORMAT {
            return Err(format!(
                "it has format {}, so restore it with the later release that wrote it",
                envelope.format
            ));
        }
        let backup: Self = serde_json::from_str(envelope.content.get()).map_err(damaged)?;
        let is_named = |object: &Value| {
            let namespace = text(&object["metadata"]["namespace"]);
            is_object_name(text(&object["metadata"]["name"])) && (namespace.is_empty() || is_dns_label(namespace))
        };
        if backup.digest() != envelope.sha256 || !backup.issuers.iter().chain(&backup.secrets).all(is_named) {
            return Err("it is damaged, since its content does not match its checksum".to_owned());
        }
        Ok(backup)
    }
}

/// The object without what only its own cluster can use.
pub fn portable(mut object: Value) -> Value {
    let mut metadata = object["metadata"].take();
    let kept = ["name", "namespace", "labels", "annotations"]
        .into_iter()
        .filter_map(|key| Some((key, metadata.get_mut(key)?.take())));
    object["metadata"] = kept.collect();
    object.as_object_mut().map(|fields| fields.remove("status"));
    object
}

pub fn is_record(secret: &Value) -> bool {
    secret["metadata"]["labels"][RECORD_LABEL] == json!("true")
}

pub fn manifest(object: &Value) -> Manifest {
    Manifest::deserialize(object).unwrap_or_default()
}

/// The names of the Secrets that an issuer's spec refers to, in a webhook solver's own settings too.
pub fn secrets_named_in(spec: &Value) -> Vec<&str> {
    match spec {
        Value::Array(items) => items.iter().flat_map(secrets_named_in).collect(),
        Value::Object(fields) => {
            let references = fields.iter().filter(|(key, _)| key.to_ascii_lowercase().ends_with("secretref"));
            let names = references.map(|(_, reference)| text(&reference["name"])).filter(|name| is_object_name(name));
            names.chain(fields.values().flat_map(secrets_named_in)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_survives_another_layout_and_no_damage() {
        let secret = json!({"metadata": {"name": "live", "namespace": "acme"}, "data": {"tls.key": "c2VjcmV0"}});
        let backup =
            Backup { made_at: Time::default(), install: "acme".into(), issuers: vec![], secrets: vec![secret] };
        let written = String::from_utf8(backup.write().unwrap()).unwrap();
        let pretty = serde_json::to_string_pretty(&serde_json::from_str::<Value>(&written).unwrap()).unwrap();
        for typed in [&written, &format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n"))] {
            assert_eq!(Backup::read(typed.as_bytes()).unwrap().secrets, backup.secrets);
        }
        for (typed, why) in [
            (written[..written.len() - 9].to_owned(), "cut short"),
            (written.replace("c2VjcmV0", "c2VjcmV1"), "checksum"),
            (written.replace("\"format\":1", "\"format\":2"), "later release"),
            ("kind: Secret".to_owned(), "no backup"),
        ] {
            let error = Backup::read(typed.as_bytes()).err().unwrap();
            assert!(error.contains(why) && !error.contains("c2Vj"), "{error}");
        }
    }
}
