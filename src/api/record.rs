//! The record as a Secret. What is not secret is in an annotation, so a metadata watch is enough.

use serde_json::{Value, json};

use super::annotations::{REVOKE, REVOKE_AFTER_REPLACING};
use super::pem::KeyPairPem;
use super::pool::{CERTIFICATES, CHOICES, PROVENANCES, shared};
use super::{Manifest, RECORD_LABEL, Resource, precondition_fields, secret, secret_value};
use crate::model::text::quoted;
use crate::model::{ObjectKey, Preconditions, Record, StoredRecord};

const FORMAT: &str = "acme.openshift.io/format";
const CONTENT: &str = "acme.openshift.io/record";
const THIS_FORMAT: &str = "1";
/// The label selector for all records.
pub const SELECTOR: &str = "acme.openshift.io/record=true";
pub const NEXT_KEY: &str = "next.key";
const SUPERSEDED: &str = "superseded.crt";

pub fn read(manifest: &Manifest) -> StoredRecord {
    let content = match manifest.annotation(FORMAT) {
        Some(THIS_FORMAT) => serde_json::from_str::<Record>(manifest.annotation(CONTENT).unwrap_or_default())
            .ok()
            .filter(|record| *record.key().record_name == manifest.metadata.name)
            .map(compact)
            .ok_or_else(|| "it is damaged".to_owned()),
        other => Err(format!(
            "it has format {}, and this release reads format {THIS_FORMAT}",
            quoted(other.unwrap_or_default())
        )),
    };
    let has_requests = [REVOKE, REVOKE_AFTER_REPLACING].iter().any(|key| manifest.annotation(key).is_some());
    let requests = has_requests.then(|| Box::new(super::targets::settings::requests(manifest)));
    StoredRecord { preconditions: manifest.preconditions(), content, requests }
}

/// Shares repeated values and frees spare capacity, since thousands of records are held at once.
fn compact(mut record: Record) -> Record {
    let origin = record.current.iter_mut().flat_map(|it| {
        [
            &mut it.account,
            &mut it.account_url,
            &mut it.directory,
            &mut it.order_url,
            &mut it.cause,
            &mut it.ari_explanation,
        ]
    });
    let superseded = record.superseded.iter_mut().flat_map(|it| [&mut it.account, &mut it.directory]);
    let members = record.targets.iter_mut().map(|member| &mut member.uid);
    for text in origin
        .flatten()
        .chain(superseded)
        .chain(members)
        .chain(&mut record.namespace_uid)
        .chain([&mut record.namespace])
    {
        *text = shared(text);
    }
    record.choice = record.choice.map(|choice| CHOICES.share(choice));
    if let Some(current) = &mut record.current {
        current.certificate = CERTIFICATES.share(current.certificate.clone());
        current.provenance = current.provenance.take().map(|provenance| PROVENANCES.share(provenance));
        if current.certificate.names == record.names {
            record.names = current.certificate.names.clone();
        }
    }
    record.targets.shrink_to_fit();
    record.pins.shrink_to_fit();
    record.issued.shrink_to_fit();
    record.superseded.shrink_to_fit();
    record
}

pub fn next_key(manifest: &Manifest) -> Option<String> {
    manifest.secret_text(NEXT_KEY)
}

fn revocation_fields(serial: &str) -> [String; 2] {
    ["crt", "key"].map(|part| format!("revoke-{serial}.{part}"))
}

pub fn pair_to_revoke(manifest: &Manifest, serial: &str) -> Option<KeyPairPem> {
    let [chain, key] = revocation_fields(serial).map(|field| manifest.secret_text(&field));
    Some(KeyPairPem { chain: chain?, key: key.unwrap_or_default() })
}

/// The Secret's current and superseded certificates whose serial numbers are wanted.
pub fn certificates(manifest: &Manifest, is_wanted: impl Fn(&str) -> bool) -> String {
    let all = [SUPERSEDED, secret::CERTIFICATE].map(|field| manifest.secret_text(field).unwrap_or_default());
    super::pem::with_serials(&all.join("\n"), is_wanted)
}

/// A change to the Secret's data. The outer None leaves a value as it is.
#[derive(Default)]
pub struct Keys {
    pub current: Option<Option<KeyPairPem>>,
    pub next: Option<Option<String>>,
    /// The superseded certificates. An empty text removes them.
    pub superseded: Option<String>,
    /// A serial number, and the copy of its pair to keep for revocation. No pair removes that copy.
    pub revoking: Option<(String, Option<KeyPairPem>)>,
}

/// The whole Secret if there are no preconditions; otherwise a merge patch.
pub fn write(key: &ObjectKey, preconditions: Option<&Preconditions>, record: &Record, keys: Keys) -> Value {
    let mut data = keys.current.map_or_else(|| json!({}), |pair| secret::data(pair.as_ref()));
    if let Some(next) = keys.next {
        data[NEXT_KEY] = next.map_or(Value::Null, |key| secret_value(&key));
    }
    if let Some(superseded) = keys.superseded {
        data[SUPERSEDED] = if superseded.is_empty() { Value::Null } else { secret_value(&superseded) };
    }
    if let Some((serial, pair)) = keys.revoking {
        let [chain, key] = revocation_fields(&serial);
        (data[chain], data[key]) =
            pair.map(|pair| (secret_value(&pair.chain), secret_value(&pair.key))).unwrap_or_default();
    }
    let annotations = json!({FORMAT: THIS_FORMAT, CONTENT: serde_json::to_string(record).unwrap_or_default()});
    let mut metadata = preconditions.map_or_else(|| json!({"name": key.name}), precondition_fields);
    metadata["annotations"] = annotations;
    metadata["labels"] = json!({RECORD_LABEL: "true"});
    let fields = json!({"metadata": metadata, "data": data});
    if preconditions.is_some() { fields } else { Resource::SECRET.object(fields) }
}
