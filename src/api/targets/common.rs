//! What every kind of target has in common: its metadata, and the settings in its annotations.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use super::exposer_style;
use crate::api::annotations::{
    ALL, EXPOSER_REVISION, ISSUER, KEY_ALGORITHM, PREFIX, PROFILE, RENEW, RENEW_BEFORE, REPLACE, REVOKE,
    REVOKE_AFTER_REPLACING, ROUTER_NAME, SELF_CHECK, STATUS, TLS_ACME, invalid, object_name, one_of, parsed, value,
};

use crate::api::pool::shared;
use crate::api::{FIELD_MANAGER, Manifest, Reader, status};
use crate::model::text::{nearest, quoted, trimmed};
use crate::model::{
    Admission, ExposerKind, ExposerStyle, KeyAlgorithm, Problem, RenewBefore, Role, RouteTls, SelfCheck, Settings,
    Target, TargetKind, normal_serial, parse_duration,
};

const MAX_WARNINGS: usize = 5;

/// Shared by the many targets that set nothing.
static DEFAULT_SETTINGS: LazyLock<Arc<Settings>> = LazyLock::new(Arc::default);

/// A target that wants nothing yet. None if the object is nothing to us. `uses_secret` is whether it takes a
/// certificate from a Secret, which we must then not take away from it.
pub fn read(
    reader: &Reader,
    kind: TargetKind,
    exposer_kinds: &'static [ExposerKind],
    uses_secret: bool,
    manifest: &Manifest,
) -> Option<Target> {
    let mut warnings = Vec::new();
    let managed = asks(reader, manifest).unwrap_or_else(|warning| {
        warnings.push(warning);
        false
    });
    warnings.extend(near_misses(reader, manifest));
    if !managed && !uses_secret && warnings.is_empty() && manifest.annotation(STATUS).is_none() {
        return None;
    }
    let mut target = Target {
        key: manifest.key(Role::Target(kind)),
        preconditions: manifest.preconditions(),
        created: manifest.metadata.creation_timestamp.unwrap_or_default(),
        managed,
        wants: Vec::new(),
        relies_on: Box::default(),
        sites: None,
        settings: DEFAULT_SETTINGS.clone(),
        fault: None,
        warnings,
        admission: Admission::Admitted(Arc::default()),
        tls: RouteTls::default(),
        exposer_kinds,
        class: None,
        exposer_style: ExposerStyle::default(),
        status: status::hint(manifest),
        last_editors: last_editors(manifest),
    };
    if managed {
        match settings(manifest, &mut target.warnings)
            .and_then(|settings| Ok((settings, exposer_style::read(reader, manifest, &mut target.warnings)?)))
        {
            Ok((settings, style)) if settings == **DEFAULT_SETTINGS => target.exposer_style = style,
            Ok((settings, style)) => (target.settings, target.exposer_style) = (Arc::new(settings), style),
            Err(fault) => target.fault = Some(Box::new(fault)),
        }
    }
    Some(target)
}

pub fn asks(reader: &Reader, manifest: &Manifest) -> Result<bool, Problem> {
    let key = &reader.annotation;
    match manifest.annotation(key).map(trimmed) {
        Some(typed) if typed.eq_ignore_ascii_case("true") => Ok(true),
        Some(typed) if typed.eq_ignore_ascii_case("false") => Ok(false),
        Some(typed) => Err(invalid(
            key,
            &format!("is {}, so no certificate is ordered", quoted(typed)),
            "Set it to \"true\" or \"false\"",
        )),
        None if manifest.label(key).is_some() => {
            Err(invalid(key, "is set as a label, which has no effect", "Use `oc annotate`, not `oc label`"))
        }
        None => Ok(false),
    }
}

fn near_misses(reader: &Reader, manifest: &Manifest) -> Vec<Problem> {
    // An exposer is read as a target if a webhook has removed its labels.
    let is_known = |key: &str| ALL.contains(&key) || key == reader.annotation || key == EXPOSER_REVISION;
    let keys = manifest.metadata.annotations.keys().filter(|key| !is_known(key));
    let misses = keys.take(100).filter_map(|key| {
        let lower = key.to_lowercase();
        let is_close =
            |known: &&str| known.len().abs_diff(lower.len()) <= 3 && strsim::osa_distance(known, &lower) <= 3;
        let last_part = |key: &'static str| key.rsplit('/').next().unwrap_or(key);
        let meant = if let Some(name) = lower.strip_prefix(PREFIX) {
            nearest(name, ALL.map(last_part)).and_then(|part| ALL.into_iter().find(|known| last_part(known) == part))
        } else if lower == "tls-acme" {
            Some(TLS_ACME)
        } else {
            Some(ALL.into_iter().filter(is_close).min_by_key(|known| strsim::osa_distance(known, &lower))?)
        };
        let fix = meant.map_or_else(
            || "docs/reference.md lists them all".to_owned(),
            |meant| format!("Did you mean \"{meant}\"?"),
        );
        Some(invalid(&quoted(key), "is unknown and has no effect", fix))
    });
    misses.take(MAX_WARNINGS).collect()
}

fn settings(manifest: &Manifest, warnings: &mut Vec<Problem>) -> Result<Settings, Problem> {
    value(manifest, ROUTER_NAME)?;
    // A request that cannot be read is not carried out, and stops nothing else.
    let renew =
        parsed(manifest, RENEW, "Give a time such as 2030-01-31T12:00:00Z, or use `route-acme renew`", |typed| {
            typed.parse().ok()
        });
    let [revoke, revoke_after_replacing] = [REVOKE, REVOKE_AFTER_REPLACING].map(|key| {
        parsed(manifest, key, "Give the serial number in hexadecimal, or use `route-acme revoke`", normal_serial)
    });
    let replace =
        parsed(manifest, REPLACE, "Set it to \"true\" or \"false\"", |typed| typed.to_lowercase().parse().ok());
    warnings.extend(
        [renew.as_ref().err(), revoke.as_ref().err(), revoke_after_replacing.as_ref().err(), replace.as_ref().err()]
            .into_iter()
            .flatten()
            .cloned(),
    );
    let is_profile = |typed: &str| typed.len() <= 100 && typed.bytes().all(|byte| byte.is_ascii_graphic());
    Ok(Settings {
        issuer: object_name(manifest, ISSUER)?,
        key_algorithm: one_of::<KeyAlgorithm>(manifest, KEY_ALGORITHM)?,
        profile: parsed(manifest, PROFILE, "Give a profile's name, such as tlsserver", |typed| {
            is_profile(typed).then(|| typed.to_owned())
        })?,
        renew_before: parsed(
            manifest,
            RENEW_BEFORE,
            "Give a duration such as 30d or 720h, or a share such as 33%",
            renew_before,
        )?,
        self_check: one_of::<SelfCheck>(manifest, SELF_CHECK)?.unwrap_or_default(),
        renew: renew.unwrap_or_default(),
        revoke: revoke.unwrap_or_default(),
        revoke_after_replacing: revoke_after_replacing.unwrap_or_default(),
        replace: replace == Ok(Some(true)),
    })
}

fn renew_before(typed: &str) -> Option<RenewBefore> {
    match typed.strip_suffix('%') {
        Some(number) => {
            let percent: f64 = number.trim().parse().ok()?;
            (percent > 0.0 && percent <= 100.0).then(|| RenewBefore::Share(percent / 100.0))
        }
        None => parse_duration(typed).ok().filter(|span| !span.is_zero()).map(RenewBefore::Span),
    }
}

/// Times of edits are whole seconds, so several can be the last.
fn last_editors(manifest: &Manifest) -> Option<Arc<str>> {
    let editors = manifest.metadata.managed_fields.iter();
    let others = editors.filter(|editor| editor.manager != FIELD_MANAGER && editor.subresource.is_empty());
    let latest = others.clone().map(|editor| &editor.time).max()?;
    let names: BTreeSet<_> =
        others.filter(|editor| editor.time == *latest).map(|editor| quoted(&editor.manager)).collect();
    Some(shared(&names.into_iter().take(3).collect::<Vec<_>>().join(" or ")))
}
