//! The labels, annotations and keystore that a target asks for in its TLS Secret.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, VariantNames};

use super::annotations::{
    self, KEYSTORE, KEYSTORE_ALIAS, KEYSTORE_PASSWORD, KEYSTORE_PASSWORD_KEY, PREFIX, SECRET_ANNOTATIONS,
    SECRET_FORMATS, SECRET_LABELS, TLS_ACME, invalid,
};
use super::manifest::Manifest;
use super::pem::KeyPairPem;
use super::pool::SECRET_OPTIONS;
use super::{is_object_name, keystore, secret_formats, syntax};
use crate::model::text::quoted;
use crate::model::{Added, Diagnostic, KEYSTORE_KEY, KeystoreCheck, Labels, Reason, SecretFormat, SecretOptions};

/// The Secret's annotation that lists what we have added, as a [`Note`].
pub const NOTE: &str = "acme.openshift.io/added";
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
            let fix = format!("Set {KEYSTORE_PASSWORD} to the name of a Secret that has the key password");
            return Err(invalid(KEYSTORE, "needs a password", fix));
        }
        (format, password) => format.and(password),
    };
    let formats = annotations::list(target, SECRET_FORMATS)?;
    let formats: BTreeSet<_> =
        formats.iter().map(|it| annotations::word(SECRET_FORMATS, it)).collect::<Result<_, _>>()?;
    if formats.contains(&SecretFormat::Truststore) && keystore_password_secret.is_none() {
        let fix = format!("Set {KEYSTORE} to \"pkcs12\", and name the password's Secret in {KEYSTORE_PASSWORD}");
        return Err(invalid(SECRET_FORMATS, "asks for a truststore, which needs the keystore's password", fix));
    }
    let of_keystore = |key| {
        let fix = "Use at most 253 letters, digits, hyphens, underscores and dots";
        let word = annotations::parsed(target, key, fix, |typed| is_word(typed).then(|| typed.to_owned()));
        word.map(|word| word.filter(|_| keystore_password_secret.is_some()))
    };
    Ok(SecretOptions {
        formats,
        keystore_password_key: of_keystore(KEYSTORE_PASSWORD_KEY)?,
        keystore_alias: of_keystore(KEYSTORE_ALIAS)?,
        labels: pairs(target, SECRET_LABELS)?,
        annotations: pairs(target, SECRET_ANNOTATIONS)?,
        keystore_password_secret,
    })
}

/// Whether it can be a Secret's data key. An alias is held to the same, since Java's tools mangle much else.
fn is_word(typed: &str) -> bool {
    typed.len() <= 253 && typed.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The keystore's password, from the Secret that `options` name in `namespace`.
pub fn password(options: &SecretOptions, namespace: &str, secret: Option<&Manifest>) -> Result<String, Diagnostic> {
    let (name, key) = (options.keystore_password_secret.as_deref().unwrap_or_default(), options.password_key());
    // A file's final line break is no part of the password.
    let found =
        secret.and_then(|secret| secret.secret_text(key)).map(|it| it.trim_end_matches(['\r', '\n']).to_owned());
    found.ok_or_else(|| {
        let cause = format!("The keystore needs the key {key} in Secret {namespace}/{name}");
        let fix = format!("Create it: oc create secret generic {name} --from-literal={key}=PASSWORD");
        Diagnostic::new(Reason::InvalidAnnotation, cause, fix)
    })
}

/// Compares the keystore in a TLS Secret with its present password.
pub fn check_keystore(secret: &Manifest, options: &SecretOptions, with_password: Option<&Manifest>) -> KeystoreCheck {
    let password_version = with_password.map_or(0, Manifest::version);
    let password = match password(options, &secret.metadata.namespace, with_password) {
        Ok(password) => password,
        Err(missing) => return KeystoreCheck { password_version, is_outdated: false, warning: Some(missing) },
    };
    let keystore = secret.data.get(KEYSTORE_KEY).and_then(|it| BASE64_STANDARD.decode(it).ok()).unwrap_or_default();
    let suits_java = !password.is_empty() && password.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let warning = (!suits_java).then(|| {
        let cause = "Java cannot open the keystore, since its password is empty or is not printable ASCII";
        Diagnostic::new(Reason::InvalidAnnotation, cause, "Change the password; the keystore follows within a minute")
    });
    KeystoreCheck { password_version, is_outdated: !keystore::opens(&keystore, &password), warning }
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
            && is_word(options.password_key())
            && is_word(options.alias())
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
        && options.formats.iter().all(|format| secret.data.contains_key(format.key()))
        && (has_keystore || options.keystore_password_secret.is_none());
    Some(Added { options: SECRET_OPTIONS.share(options), is_intact })
}

/// Adds the options to a write of the Secret, and removes what an earlier write added and is no longer wanted.
/// `password` is there if a keystore is wanted.
pub fn add_to_write(
    write: &mut Value,
    before: Option<&Manifest>,
    options: &SecretOptions,
    (pair, fingerprint): (&KeyPairPem, &str),
    password: Option<&str>,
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
    let note = Note { options: options.clone(), keystore_of: password.map(|_| fingerprint.to_owned()) };
    metadata["annotations"][NOTE] =
        serde_json::to_string(&note).ok().filter(|_| *options != SecretOptions::default()).into();
    earlier.options.formats.iter().for_each(|format| write["data"][format.key()] = Value::Null);
    secret_formats::add_to_write(write, &options.formats, pair, password);
    if let Some(password) = password {
        let unreadable = || {
            invalid(
                KEYSTORE,
                "asks for a keystore, but the certificate and key cannot be converted to PKCS #12",
                "Run `route-acme renew`",
            )
        };
        write["data"][KEYSTORE_KEY] =
            BASE64_STANDARD.encode(keystore::pkcs12(pair, options.alias(), password).ok_or_else(unreadable)?).into();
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
