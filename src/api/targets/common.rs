//! What every kind of target has in common: its metadata, and the settings in its annotations.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;

use super::{exposer_style, settings};
use crate::api::annotations::{DELIVERY, STATUS, invalid};
use crate::api::json::too_large;
use crate::api::pool::shared;
use crate::api::{Decoder, FIELD_MANAGER, Manifest, status, text};
use crate::model::text::{quoted, trimmed};
use crate::model::{
    Admission, CHALLENGE_PATH, Diagnostic, ExposerKind, ExposerStyle, HostRouting, Kind, Names, Preconditions, Reason,
    RouteTls, Settings, Target, TargetKind, Want,
};

/// Shared by the many targets that set nothing.
static DEFAULT_SETTINGS: LazyLock<Arc<Settings>> = LazyLock::new(Arc::default);

/// Decodes what all targets have in common; the adapter adds the wants. None if the object is of no interest.
/// With `uses_secret` it is kept even if unmanaged, so that we do not take away a certificate that it relies on.
pub fn read(
    decoder: &Decoder,
    kind: TargetKind,
    exposer_kinds: &'static [ExposerKind],
    uses_secret: bool,
    manifest: &Manifest,
) -> Option<Target> {
    let mut warnings = Vec::new();
    let by_namespace = kind == TargetKind::Route && is_asked_by_namespace(decoder, manifest);
    let managed = by_namespace
        || asks(decoder, manifest).unwrap_or_else(|warning| {
            warnings.push(warning);
            false
        });
    warnings.extend(settings::near_misses(decoder, manifest));
    if !managed && !uses_secret && warnings.is_empty() && manifest.annotation(STATUS).is_none() {
        return None;
    }
    let mut target = Target {
        key: manifest.key(Kind::Target(kind)),
        // Pool the UID, since the target's record and Secret hold it too.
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
        router_host: crate::api::admission::router_host(manifest).map(crate::api::pool::shared),
    };
    if managed {
        match settings::read(decoder, kind, manifest, &mut target.warnings)
            .and_then(|settings| Ok((settings, exposer_style::read(decoder, manifest, &mut target.warnings)?)))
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
fn is_asked_by_namespace(decoder: &Decoder, route: &Manifest) -> bool {
    decoder.facts.managed_namespaces.contains(&route.metadata.namespace) && exemption(decoder, route).is_none()
}

/// Why `manage-routes` does not apply to a Route that does not ask by itself.
pub fn exemption(decoder: &Decoder, route: &Manifest) -> Option<&'static str> {
    let tls = &route.spec["tls"];
    [
        (route.annotation(&decoder.annotation).is_some(), "its own annotation says \"false\""),
        (route.owner("Ingress").is_some(), "it is made from an Ingress"),
        (cert_manager_annotation(TargetKind::Route, route).is_some(), "it asks cert-manager for its certificate"),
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

/// Whether the Route's `externalCertificate` is our doing. Our status tells even if the user wrote that field, and the
/// field's manager tells even if the status has been removed.
fn is_linked_by_us(route: &Manifest) -> bool {
    let named = route.spec["tls"]["externalCertificate"]["name"].as_str();
    let mut ours = route.metadata.managed_fields.iter().filter(|editor| editor.manager == FIELD_MANAGER);
    ours.any(|editor| editor.owns("/f:spec/f:tls/f:externalCertificate"))
        || status::read_small(route).is_some_and(|status| status.secret.is_some() && status.secret.as_deref() == named)
}

/// The annotation by which the object asks cert-manager, or its add-on openshift-routes, for its certificates.
pub fn cert_manager_annotation(kind: TargetKind, manifest: &Manifest) -> Option<&'static str> {
    let keys = match kind {
        TargetKind::Route => ["cert-manager.io/issuer-name", "cert-manager.io/issuer"],
        TargetKind::Ingress | TargetKind::Gateway => ["cert-manager.io/issuer", "cert-manager.io/cluster-issuer"],
        _ => return None,
    };
    keys.into_iter().find(|key| manifest.annotation(key).is_some())
}

/// Leaves the object to cert-manager if it has one of its annotations.
pub fn yield_to_cert_manager(target: &mut Target, manifest: &Manifest) {
    if target.key.kind.target_kind().is_some_and(|kind| cert_manager_annotation(kind, manifest).is_some()) {
        (target.managed, target.warnings) = (false, Vec::new());
    }
}

/// Adds a want, or merges its names into an earlier want for the same Secret.
pub fn add_want(wants: &mut Vec<Want>, new: Want) {
    match wants.iter_mut().find(|want| want.secret == new.secret) {
        Some(want) => want.names = Names::new(want.names.iter().chain(new.names.iter()).cloned()),
        None => wants.push(new),
    }
}

/// The routing of each host, for an object that need not be managed. Unreadable exposer settings are ignored.
pub fn routings<'a>(
    decoder: &Decoder,
    manifest: &Manifest,
    exposer_kinds: &'static [ExposerKind],
    hosts: impl Iterator<Item = &'a String>,
) -> Vec<HostRouting> {
    let style = LazyCell::new(|| exposer_style::read(decoder, manifest, &mut Vec::new()).unwrap_or_default());
    let routing = |host: &String| HostRouting {
        host: host.clone(),
        namespace: shared(&manifest.metadata.namespace),
        exposer_kinds,
        class: None,
        style: ExposerStyle::clone(&style),
        admission: Admission::Admitted(Arc::default()),
        obstacle: None,
    };
    hosts.map(routing).collect()
}

pub fn asks(decoder: &Decoder, manifest: &Manifest) -> Result<bool, Diagnostic> {
    let key = &decoder.annotation;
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

fn oversized(manifest: &Manifest) -> Option<Diagnostic> {
    [("spec", &manifest.spec), ("status", &manifest.status)].into_iter().find_map(|(part, decoded)| {
        let cause = format!("Its {part} is not read, since it {}", too_large(decoded)?);
        Some(Diagnostic::new(Reason::InvalidHost, cause, "Make it shorter, or split the object"))
    })
}

/// The field managers that edited the object last, apart from us. Several can tie, since the times are whole seconds.
fn last_editors(manifest: &Manifest) -> Option<ArcStr> {
    let editors = manifest.metadata.managed_fields.iter();
    let others = editors.filter(|editor| editor.manager != FIELD_MANAGER && editor.subresource.is_empty());
    let latest = others.clone().map(|editor| &editor.time).max()?;
    let names: BTreeSet<_> =
        others.filter(|editor| editor.time == *latest).map(|editor| quoted(&editor.manager)).collect();
    Some(shared(&names.into_iter().take(3).collect::<Vec<_>>().join(" or ")))
}
