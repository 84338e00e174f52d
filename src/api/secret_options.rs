//! The labels, annotations and keystore that a target asks for in its TLS Secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, VariantNames};

use super::annotations::{
    self, KEYSTORE, KEYSTORE_PASSWORD, PREFIX, SECRET_ANNOTATIONS, SECRET_LABELS, TLS_ACME, invalid,
};
use super::manifest::Manifest;
use super::pem::KeyPairPem;
use super::pool::SECRET_OPTIONS;
use super::{is_object_name, keystore, syntax};
use crate::model::text::quoted;
use crate::model::{Added, Diagnostic, KEYSTORE_KEY, Labels, SecretOptions};

pub const PASSWORD_KEY: &str = "password";
/// The Secret's annotation that lists what we have added, as a [`Note`].
const NOTE: &str = "acme.openshift.io/added";
const MAX_BYTES: usize = 6 * 1024;
const MAX_ENTRIES: usize = 64;

#[derive(EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
enum Format {
    Pkcs12,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Note {
    #[serde(flatten)]
    options: SecretOptions,
    /// The fingerprint of the certificate in the keystore.
    #[serde(skip_serializing_if = "Option::is_none")]
    keystore_of: Option<String>,
}

/// What the target's annotations ask for.
pub fn asked(target: &Manifest) -> Result<SecretOptions, Diagnostic> {
    let password = annotations::object_name(target, KEYSTORE_PASSWORD)?;
    let keystore_password_secret = match (annotations::one_of::<Format>(target, KEYSTORE)?, password) {
        (Some(Format::Pkcs12), None) => {
            let fix = format!("Set {KEYSTORE_PASSWORD} to the name of a Secret that has the key {PASSWORD_KEY}");
            return Err(invalid(KEYSTORE, "needs a password", fix));
        }
        (format, password) => format.and(password),
    };
    Ok(SecretOptions {
        labels: pairs(target, SECRET_LABELS)?,
        annotations: pairs(target, SECRET_ANNOTATIONS)?,
        keystore_password_secret,
    })
}

/// Checks the size after parsing, since YAML aliases can expand a short annotation.
fn is_within_limits(pairs: &Labels) -> bool {
    pairs.len() <= MAX_ENTRIES && pairs.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() <= MAX_BYTES
}

fn pairs(target: &Manifest, annotation: &str) -> Result<Labels, Diagnostic> {
    let pairs = annotations::pairs(target, annotation)?;
    if !is_within_limits(&pairs) {
        let what =
            format!("has more than the limit of {MAX_ENTRIES} entries, or expands to more than {MAX_BYTES} bytes");
        return Err(invalid(annotation, &what, "Shorten it"));
    }
    for (key, value) in &pairs {
        let (what, fix) = if key.to_lowercase().starts_with(PREFIX) || key == TLS_ACME {
            ("is one of route-acme's own", "Remove it")
        } else if !syntax::is_key(key) {
            ("the API server would refuse", "Write a key such as example.com/restart")
        } else if annotation == SECRET_LABELS && !syntax::is_label_value(value) {
            ("has a value that no label can have", "Use at most 63 letters, digits, hyphens, underscores and dots")
        } else {
            continue;
        };
        return Err(invalid(annotation, &format!("has the key {}, which {what}", quoted(key)), fix));
    }
    Ok(pairs)
}

/// Reads our note on the Secret. A note that we cannot have written counts as empty, since the owner can forge it.
fn note(secret: &Manifest) -> Option<Note> {
    let could_be_ours = |Note { options, .. }: &Note| {
        is_within_limits(&options.labels)
            && is_within_limits(&options.annotations)
            && options.keystore_password_secret.as_deref().is_none_or(is_object_name)
    };
    secret.annotation(NOTE).map(|text| {
        Some(text)
            .filter(|text| text.len() < 8 * MAX_BYTES)
            .and_then(|text| serde_json::from_str(text).ok())
            .filter(could_be_ours)
            .unwrap_or_default()
    })
}

/// What we have added to this Secret. `fingerprint` is that of the certificate in it.
pub fn added(secret: &Manifest, fingerprint: Option<&str>) -> Option<Added> {
    let Note { options, keystore_of } = note(secret)?;
    let has_all = |ours: &Labels, there: &Labels| ours.iter().all(|(key, value)| there.get(key) == Some(value));
    let has_keystore = secret.data.contains_key(KEYSTORE_KEY) && keystore_of.as_deref() == fingerprint;
    let is_intact = has_all(&options.labels, &secret.metadata.labels)
        && has_all(&options.annotations, &secret.metadata.annotations)
        && (has_keystore || options.keystore_password_secret.is_none());
    Some(Added { options: SECRET_OPTIONS.share(options), is_intact })
}

/// Adds the options to a write of the Secret, and removes what an earlier write added and is no longer wanted.
/// `keystore` has the pair, its fingerprint and the password.
pub fn add_to_write(
    write: &mut Value,
    before: Option<&Manifest>,
    options: &SecretOptions,
    keystore: Option<(&KeyPairPem, &str, &str)>,
) -> Result<(), Diagnostic> {
    let earlier = before.and_then(note).unwrap_or_default();
    let metadata = &mut write["metadata"];
    for (field, old, new) in [
        ("labels", &earlier.options.labels, &options.labels),
        ("annotations", &earlier.options.annotations, &options.annotations),
    ] {
        old.keys().filter(|key| !key.starts_with(PREFIX)).for_each(|key| metadata[field][key] = Value::Null);
        new.iter().for_each(|(key, value)| metadata[field][key] = value.as_str().into());
    }
    let note =
        Note { options: options.clone(), keystore_of: keystore.map(|(_, fingerprint, _)| fingerprint.to_owned()) };
    metadata["annotations"][NOTE] =
        serde_json::to_string(&note).ok().filter(|_| *options != SecretOptions::default()).into();
    if let Some((pair, _, password)) = keystore {
        let unreadable = || {
            invalid(
                KEYSTORE,
                "asks for a keystore, but the certificate and key cannot be converted to PKCS #12",
                "Run `route-acme renew`",
            )
        };
        write["data"][KEYSTORE_KEY] =
            BASE64_STANDARD.encode(keystore::pkcs12(pair, password).ok_or_else(unreadable)?).into();
    } else if earlier.keystore_of.is_some() {
        write["data"][KEYSTORE_KEY] = Value::Null;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_target_nor_a_secrets_note_can_have_more_entries_than_the_limit() {
        for (count, kept) in [(MAX_ENTRIES, Some(MAX_ENTRIES)), (MAX_ENTRIES + 1, None)] {
            let labels: Labels = (0..count).map(|number| (format!("k{number}"), String::new())).collect();
            let mut object = Manifest::default();
            object.metadata.annotations.insert(SECRET_LABELS.to_owned(), serde_json::json!(labels).to_string());
            object.metadata.annotations.insert(NOTE.to_owned(), serde_json::json!({"labels": labels}).to_string());

            assert_eq!(asked(&object).ok().map(|options| options.labels.len()), kept);
            assert_eq!(added(&object, None).unwrap().options.labels.len(), kept.unwrap_or(0));
        }
    }
}
