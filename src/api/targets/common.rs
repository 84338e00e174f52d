//! What every kind of target has in common: its metadata, and the settings in its annotations.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;

use super::exposer_style;
use crate::api::annotations::{
    ALL, ALT_NAMES, DELIVERY, EXPOSER_REVISION, ISSUER, KEY_ALGORITHM, PREFIX, PROFILE, RENEW, RENEW_BEFORE, REPLACE,
    REVOKE, REVOKE_AFTER_REPLACING, REVOKE_REASON, ROUTER_NAME, SECRET_NAME, SELF_CHECK, SKIP_LISTENERS, STATUS,
    TLS_ACME, invalid, object_name, one_of, parsed, value,
};
use crate::api::json::too_large;
use crate::api::pool::shared;
use crate::api::{FIELD_MANAGER, Manifest, Reader, schedule, secret_options, status, text};
use crate::model::text::{nearest, quoted, trimmed};
use crate::model::{
    Admission, CHALLENGE_PATH, ExposerKind, ExposerStyle, HostRouting, KeyAlgorithm, Names, Preconditions, Problem,
    Reason, RenewBefore, Role, RouteTls, SelfCheck, Settings, Target, TargetKind, Want, normal_serial, parse_duration,
};

const MAX_WARNINGS: usize = 5;
/// More than fit in an annotation if they are as long as a public CA's.
const MAX_SERIALS: usize = 128;
static SERIALS_FIX: LazyLock<String> = LazyLock::new(|| {
    format!(
        "Give at most {MAX_SERIALS} serial numbers in hexadecimal, with commas between them, or use `route-acme revoke`"
    )
});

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
    let by_namespace = kind == TargetKind::Route && is_asked_by_namespace(reader, manifest);
    let managed = by_namespace
        || asks(reader, manifest).unwrap_or_else(|warning| {
            warnings.push(warning);
            false
        });
    warnings.extend(near_misses(reader, manifest));
    if !managed && !uses_secret && warnings.is_empty() && manifest.annotation(STATUS).is_none() {
        return None;
    }
    let mut target = Target {
        key: manifest.key(Role::Target(kind)),
        // Its record and its Secret hold the UID too.
        preconditions: Preconditions { uid: shared(&manifest.metadata.uid), version: manifest.version() },
        created: manifest.metadata.creation_timestamp.unwrap_or_default(),
        managed,
        by_namespace,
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
        extras: None,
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
        target.fault = oversized(manifest).map(Box::new).or(target.fault);
    }
    Some(target)
}

/// Whether its Namespace says `manage-routes`, and it is a Route that this applies to.
fn is_asked_by_namespace(reader: &Reader, route: &Manifest) -> bool {
    reader.facts.managed_namespaces.contains(&route.metadata.namespace) && exemption(reader, route).is_none()
}

/// Why `manage-routes` does not apply to a Route that does not ask by itself.
pub fn exemption(reader: &Reader, route: &Manifest) -> Option<&'static str> {
    let tls = &route.spec["tls"];
    [
        (route.annotation(&reader.annotation).is_some(), "its own annotation says \"false\""),
        (route.owner("Ingress").is_some(), "it is made from an Ingress"),
        (text(&route.spec["path"]).starts_with(CHALLENGE_PATH), "it serves an ACME challenge"),
        (!["edge", "reencrypt"].contains(&text(&tls["termination"])), "it is neither an edge nor a reencrypt Route"),
        (
            tls["externalCertificate"].is_object() && route.annotation(DELIVERY).is_none() && !is_linked_by_us(route),
            "it has its own externalCertificate",
        ),
    ]
    .into_iter()
    .find_map(|(applies, why)| applies.then_some(why))
}

/// Whether our status says that we gave the Route the `externalCertificate` that it has.
fn is_linked_by_us(route: &Manifest) -> bool {
    let named = route.spec["tls"]["externalCertificate"]["name"].as_str();
    status::read_small(route).is_some_and(|status| status.secret.is_some() && status.secret.as_deref() == named)
}

/// The annotation by which an Ingress or a Gateway asks cert-manager for its certificates.
pub fn cert_manager_annotation(manifest: &Manifest) -> Option<&'static str> {
    ["cert-manager.io/issuer", "cert-manager.io/cluster-issuer"]
        .into_iter()
        .find(|key| manifest.annotation(key).is_some())
}

/// Leaves the object to cert-manager if it has one of its annotations.
pub fn yield_to_cert_manager(target: &mut Target, manifest: &Manifest) {
    if cert_manager_annotation(manifest).is_some() {
        (target.managed, target.warnings) = (false, Vec::new());
    }
}

/// Warns of each annotation that only Routes have, and of one that only Gateways have.
pub fn warn_of_route_annotations(target: &mut Target, manifest: &Manifest) {
    let present =
        [DELIVERY, SECRET_NAME, ROUTER_NAME, ALT_NAMES].into_iter().filter(|key| manifest.annotation(key).is_some());
    let what = format!("is for Routes, and has no effect on this {}", target.key.role);
    target.warnings.extend(present.map(|key| invalid(key, &what, "Remove it")));
    warn_of_gateway_annotations(target, manifest);
}

pub fn warn_of_gateway_annotations(target: &mut Target, manifest: &Manifest) {
    if manifest.annotation(SKIP_LISTENERS).is_some() && target.key.role != Role::Target(TargetKind::Gateway) {
        let what = format!("is for Gateways, and has no effect on this {}", target.key.role);
        target.warnings.push(invalid(SKIP_LISTENERS, &what, "Remove it"));
    }
}

/// Wants that name one Secret become one.
pub fn add_want(wants: &mut Vec<Want>, new: Want) {
    match wants.iter_mut().find(|want| want.secret == new.secret) {
        Some(want) => want.names = Names::new(want.names.iter().chain(new.names.iter()).cloned()),
        None => wants.push(new),
    }
}

/// For an object that need not be managed. If its own exposer settings cannot be read, it has none.
pub fn routings<'a>(
    reader: &Reader,
    manifest: &Manifest,
    exposer_kinds: &'static [ExposerKind],
    hosts: impl Iterator<Item = &'a String>,
) -> Vec<HostRouting> {
    let style = LazyCell::new(|| exposer_style::read(reader, manifest, &mut Vec::new()).unwrap_or_default());
    let routing = |host: &String| HostRouting {
        host: host.clone(),
        namespace: shared(&manifest.metadata.namespace),
        exposer_kinds,
        class: None,
        style: ExposerStyle::clone(&style),
        admission: Admission::Admitted(Arc::default()),
        router_domain: None,
        obstacle: None,
    };
    hosts.map(routing).collect()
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

fn oversized(manifest: &Manifest) -> Option<Problem> {
    [("spec", &manifest.spec), ("status", &manifest.status)].into_iter().find_map(|(part, decoded)| {
        let cause = format!("Its {part} is not read, since it {}", too_large(decoded)?);
        Some(Problem::new(Reason::InvalidHost, cause, "Make it shorter, or split the object"))
    })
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
    let revoke_reason = one_of(manifest, REVOKE_REASON);
    let [revoke, revoke_after_replacing] = [REVOKE, REVOKE_AFTER_REPLACING].map(|key| {
        parsed(manifest, key, &SERIALS_FIX, |typed| {
            let serials = typed.split(',').filter(|one| !one.trim().is_empty()).map(normal_serial);
            serials.collect::<Option<Vec<_>>>().filter(|serials| serials.len() <= MAX_SERIALS)
        })
    });
    let replace =
        parsed(manifest, REPLACE, "Set it to \"true\" or \"false\"", |typed| typed.to_lowercase().parse().ok());
    warnings.extend(
        [renew.as_ref().err(), revoke.as_ref().err(), revoke_after_replacing.as_ref().err(), replace.as_ref().err()]
            .into_iter()
            .flatten()
            .cloned(),
    );
    warnings.extend(revoke_reason.as_ref().err().map(|problem| problem.within("Nothing is revoked")));
    // A revocation cannot be repeated with the right reason.
    let [revoke, revoke_after_replacing] = [revoke, revoke_after_replacing]
        .map(|serials| serials.unwrap_or_default().filter(|_| revoke_reason.is_ok()).unwrap_or_default());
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
        revoke,
        revoke_after_replacing,
        replace: replace == Ok(Some(true)),
        revoke_reason: revoke_reason.unwrap_or_default().unwrap_or_default(),
        schedule: schedule::read(manifest),
        secret_options: secret_options::asked(manifest)?,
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
fn last_editors(manifest: &Manifest) -> Option<ArcStr> {
    let editors = manifest.metadata.managed_fields.iter();
    let others = editors.filter(|editor| editor.manager != FIELD_MANAGER && editor.subresource.is_empty());
    let latest = others.clone().map(|editor| &editor.time).max()?;
    let names: BTreeSet<_> =
        others.filter(|editor| editor.time == *latest).map(|editor| quoted(&editor.manager)).collect();
    Some(shared(&names.into_iter().take(3).collect::<Vec<_>>().join(" or ")))
}
