//! The keys of our annotations, and strict readers for their values. `targets::settings` has the table of them.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::Value;
use strum::VariantNames;

use super::{Manifest, is_object_name, yaml};
use crate::model::text::{quoted, suggestion, trimmed};
use crate::model::{Diagnostic, Labels, Reason};

pub const TLS_ACME: &str = "kubernetes.io/tls-acme";
pub const PREFIX: &str = "acme.openshift.io/";
pub const ISSUER: &str = "acme.openshift.io/cert-issuer-name";
pub const SECRET_NAME: &str = "acme.openshift.io/secret-name";
pub const DELIVERY: &str = "acme.openshift.io/delivery";
pub const KEY_ALGORITHM: &str = "acme.openshift.io/key-algorithm";
pub const PROFILE: &str = "acme.openshift.io/profile";
pub const RENEW_BEFORE: &str = "acme.openshift.io/renew-before";
pub const SELF_CHECK: &str = "acme.openshift.io/self-check";
pub const ROUTER_NAME: &str = "acme.openshift.io/router-name";
pub const RENEW: &str = "acme.openshift.io/renew";
pub const REVOKE: &str = "acme.openshift.io/revoke";
pub const REVOKE_AFTER_REPLACING: &str = "acme.openshift.io/revoke-after-replacing";
pub const REPLACE: &str = "acme.openshift.io/replace";
pub const ALT_NAMES: &str = "acme.openshift.io/alt-names";
pub const PAUSED: &str = "acme.openshift.io/paused";
pub const RENEW_WINDOW: &str = "acme.openshift.io/renew-window";
pub const REVOKE_REASON: &str = "acme.openshift.io/revoke-reason";
pub const SECRET_LABELS: &str = "acme.openshift.io/secret-labels";
pub const SECRET_ANNOTATIONS: &str = "acme.openshift.io/secret-annotations";
pub const KEYSTORE: &str = "acme.openshift.io/keystore";
pub const KEYSTORE_PASSWORD: &str = "acme.openshift.io/keystore-password-secret";
pub const KEYSTORE_PASSWORD_KEY: &str = "acme.openshift.io/keystore-password-key";
pub const KEYSTORE_ALIAS: &str = "acme.openshift.io/keystore-alias";
pub const SECRET_FORMATS: &str = "acme.openshift.io/secret-formats";
pub const HTTP_LISTENER: &str = "acme.openshift.io/http-listener";
pub const ISSUED_BY: &str = "acme.openshift.io/issued-by";
/// On a converted issuer: the name of cert-manager's issuer that it was made from.
pub const MIGRATED_FROM: &str = "acme.openshift.io/migrated-from";
pub const SKIP_LISTENERS: &str = "acme.openshift.io/skip-listeners";
/// On an issuer.
pub const ROTATE_ACCOUNT_KEY: &str = "acme.openshift.io/rotate-account-key";
pub const UNDO: &str = "acme.openshift.io/undo";
pub const SWITCHED: &str = "acme.openshift.io/switched";
pub const STATUS: &str = "acme.openshift.io/status";
pub const EXPOSER_LABELS: &str = "acme.openshift.io/exposer-labels";
pub const EXPOSER_ANNOTATIONS: &str = "acme.openshift.io/exposer-annotations";
pub const FILTER_LABELS: &str = "http.exposer.acme.openshift.io/filter-out-labels";
pub const FILTER_ANNOTATIONS: &str = "http.exposer.acme.openshift.io/filter-out-annotations";

/// On a Namespace, these are the defaults for its objects.
pub const INHERITED: [&str; 5] = [ISSUER, KEY_ALGORITHM, PROFILE, RENEW_BEFORE, DELIVERY];
/// On a Namespace.
pub const MANAGE_ROUTES: &str = "acme.openshift.io/manage-routes";
/// On a ReferenceGrant.
pub const ALLOW_WRITE: &str = "acme.openshift.io/allow-write";
/// On exposers, and not for users to set.
pub const EXPOSER_REVISION: &str = "acme.openshift.io/exposer-revision";
/// On an HTTPRoute exposer whose `hostnames` is wider than the host that it is for.
pub const EXPOSER_HOST: &str = "acme.openshift.io/exposer-host";

const MAX_VALUE: usize = 4096;

pub fn invalid(key: &str, what: &str, fix: impl AsRef<str>) -> Diagnostic {
    Diagnostic::new(Reason::InvalidAnnotation, format!("The annotation {key} {what}"), fix)
}

/// The annotation's trimmed value, or None if it is absent or empty.
pub fn value<'a>(manifest: &'a Manifest, key: &str) -> Result<Option<&'a str>, Diagnostic> {
    match manifest.annotation(key).map(trimmed) {
        Some(long) if long.len() > MAX_VALUE => {
            Err(invalid(key, &format!("is longer than the limit of {MAX_VALUE} bytes"), "Shorten it"))
        }
        typed => Ok(typed.filter(|typed| !typed.is_empty())),
    }
}

pub fn parsed<T>(
    manifest: &Manifest,
    key: &str,
    fix: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Diagnostic> {
    let refusal = |typed: &str| invalid(key, &format!("is {}", quoted(typed)), fix);
    value(manifest, key)?.map(|typed| parse(typed).ok_or_else(|| refusal(typed))).transpose()
}

pub fn one_of<T: FromStr + VariantNames>(manifest: &Manifest, key: &str) -> Result<Option<T>, Diagnostic> {
    value(manifest, key)?.map(|typed| word(key, typed)).transpose()
}

/// Reads one word of an annotation's value.
pub fn word<T: FromStr + VariantNames>(key: &str, typed: &str) -> Result<T, Diagnostic> {
    let refusal = |_| invalid(key, &format!("has the unknown value {}", quoted(typed)), suggestion(typed, T::VARIANTS));
    typed.to_lowercase().parse().map_err(refusal)
}

/// Reads a list of words, in lower case. They may be separated by commas or spaces, or be a YAML or JSON list.
pub fn list(manifest: &Manifest, key: &str) -> Result<Vec<String>, Diagnostic> {
    let typed = value(manifest, key)?.unwrap_or_default().to_lowercase();
    let words = typed.split(|it: char| it.is_whitespace() || ",[]\"'".contains(it));
    Ok(words.filter(|word| !["", "-"].contains(word)).map(str::to_owned).collect())
}

pub fn object_name(manifest: &Manifest, key: &str) -> Result<Option<String>, Diagnostic> {
    let fix = "Give a name alone: letters, digits, hyphens and dots";
    parsed(manifest, key, fix, |typed| Some(typed.to_lowercase()).filter(|name| is_object_name(name)))
}

/// Reads a YAML or JSON map, or `key=value` pairs separated by commas.
pub fn pairs(manifest: &Manifest, key: &str) -> Result<Labels, Diagnostic> {
    let Some(typed) = value(manifest, key)? else { return Ok(Labels::new()) };
    let plain = |value: Value| match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    let pairs: Option<Labels> = match yaml::parse::<BTreeMap<String, Value>>(typed) {
        Ok(map) => map.into_iter().map(|(key, value)| Some((key, plain(value)?))).collect(),
        Err(_) => typed
            .split(',')
            .map(|pair| pair.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())))
            .collect(),
    };
    pairs.ok_or_else(|| {
        invalid(
            key,
            "is not a map of text",
            "Write it as {\"shard\": \"public\"} or shard=public. A value with a comma needs the first form",
        )
    })
}

pub fn is_true(manifest: &Manifest, key: &str) -> bool {
    manifest.annotation(key).is_some_and(|typed| trimmed(typed).eq_ignore_ascii_case("true"))
}
