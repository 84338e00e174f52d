//! Our annotations on a target, read strictly.

use std::str::FromStr;

use strum::VariantNames;

use super::{Manifest, is_object_name};
use crate::model::text::{quoted, suggestion, trimmed};
use crate::model::{Problem, Reason};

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
pub const STATUS: &str = "acme.openshift.io/status";
pub const EXPOSER_LABELS: &str = "acme.openshift.io/exposer-labels";
pub const EXPOSER_ANNOTATIONS: &str = "acme.openshift.io/exposer-annotations";
pub const FILTER_LABELS: &str = "http.exposer.acme.openshift.io/filter-out-labels";
pub const FILTER_ANNOTATIONS: &str = "http.exposer.acme.openshift.io/filter-out-annotations";

/// On exposers, and not for users to set.
pub const EXPOSER_REVISION: &str = "acme.openshift.io/exposer-revision";

pub const ALL: [&str; 18] = [
    TLS_ACME,
    ISSUER,
    SECRET_NAME,
    DELIVERY,
    KEY_ALGORITHM,
    PROFILE,
    RENEW_BEFORE,
    SELF_CHECK,
    ROUTER_NAME,
    RENEW,
    REVOKE,
    REVOKE_AFTER_REPLACING,
    REPLACE,
    STATUS,
    EXPOSER_LABELS,
    EXPOSER_ANNOTATIONS,
    FILTER_LABELS,
    FILTER_ANNOTATIONS,
];

const MAX_VALUE: usize = 4096;

pub fn invalid(key: &str, what: &str, fix: impl AsRef<str>) -> Problem {
    Problem::new(Reason::InvalidAnnotation, format!("The annotation {key} {what}"), fix)
}

/// Its trimmed value; None if it is absent or empty.
pub fn value<'a>(manifest: &'a Manifest, key: &str) -> Result<Option<&'a str>, Problem> {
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
) -> Result<Option<T>, Problem> {
    let refusal = |typed: &str| invalid(key, &format!("is {}", quoted(typed)), fix);
    value(manifest, key)?.map(|typed| parse(typed).ok_or_else(|| refusal(typed))).transpose()
}

pub fn one_of<T: FromStr + VariantNames>(manifest: &Manifest, key: &str) -> Result<Option<T>, Problem> {
    let refusal =
        |typed: &str| invalid(key, &format!("has the unknown value {}", quoted(typed)), suggestion(typed, T::VARIANTS));
    value(manifest, key)?.map(|typed| typed.to_lowercase().parse().map_err(|_| refusal(typed))).transpose()
}

pub fn object_name(manifest: &Manifest, key: &str) -> Result<Option<String>, Problem> {
    let fix = "Give a name alone: letters, digits, hyphens and dots";
    parsed(manifest, key, fix, |typed| Some(typed.to_lowercase()).filter(|name| is_object_name(name)))
}
