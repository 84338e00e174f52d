//! The one table of the annotations that a target can have: where each applies, and how it is read.

use self::Read::{Elsewhere, Request, Setting};
use crate::api::annotations::*;
use crate::api::{Decoder, Manifest, cluster_facts, schedule, secret_options};
use crate::model::text::{nearest, quoted};
use crate::model::{
    AskedDelivery, Diagnostic, Kind, Labels, RenewBefore, RevocationReason, Settings, TargetKind, Time, normal_serial,
    parse_duration,
};

const MAX_WARNINGS: usize = 5;
/// The most serial numbers in one annotation. With a public CA's long ones, the length limit is reached first.
const MAX_SERIALS: usize = 128;

/// Reads the annotation with the given key from the object into the settings.
type ReadFn = fn(&Manifest, &str, &mut Settings) -> Result<(), Diagnostic>;

enum Read {
    /// A setting. While it is invalid, nothing is ordered for the object.
    Setting(ReadFn),
    /// A request for an action. An invalid one is ignored with a warning, and stops nothing else.
    Request(ReadFn),
    /// Read by the kind's adapter, by `exposer_style`, or together with another row of the table.
    Elsewhere,
}

struct Annotation {
    key: &'static str,
    read: Read,
    /// The only kind that the annotation applies to. None means every kind.
    only_on: Option<TargetKind>,
    /// The JSON pointer of the field that stands for this annotation in an AcmeCertificate's spec.
    field: Option<&'static str>,
}

impl Annotation {
    const fn new(key: &'static str, read: Read) -> Self {
        Self { key, read, only_on: None, field: None }
    }

    const fn only_on(mut self, kind: TargetKind) -> Self {
        self.only_on = Some(kind);
        self
    }

    const fn field(mut self, path: &'static str) -> Self {
        self.field = Some(path);
        self
    }
}

#[rustfmt::skip]
const TABLE: &[Annotation] = &[
    Annotation::new(TLS_ACME, Elsewhere),
    Annotation::new(RENEW, Request(|it, key, to| time(it, key).map(|time| to.renew = time))),
    Annotation::new(REVOKE_REASON, Request(|it, key, to| revoke_reason(it, key).map(|why| to.revoke_reason = why))),
    Annotation::new(REVOKE, Request(|it, key, to| serials(it, key).map(|serials| to.revoke = serials))),
    Annotation::new(
        REVOKE_AFTER_REPLACING,
        Request(|it, key, to| serials(it, key).map(|serials| to.revoke_after_replacing = serials)),
    ),
    Annotation::new(REPLACE, Request(|it, key, to| boolean(it, key).map(|is_on| to.replace = is_on))),
    Annotation::new(ISSUER, Setting(|it, key, to| object_name(it, key).map(|name| to.issuer = name)))
        .field("/issuerName"),
    Annotation::new(KEY_ALGORITHM, Setting(|it, key, to| one_of(it, key).map(|kind| to.key_algorithm = kind)))
        .field("/keyAlgorithm"),
    Annotation::new(PROFILE, Setting(|it, key, to| profile(it, key).map(|name| to.profile = name)))
        .field("/profile"),
    Annotation::new(RENEW_BEFORE, Setting(|it, key, to| renew_before(it, key).map(|span| to.renew_before = span)))
        .field("/renewBefore"),
    Annotation::new(
        SELF_CHECK,
        Setting(|it, key, to| one_of(it, key).map(|mode| to.self_check = mode.unwrap_or_default())),
    ),
    Annotation::new(PAUSED, Setting(|it, _, to| { to.schedule = schedule::read(it); Ok(()) })),
    Annotation::new(RENEW_WINDOW, Elsewhere),
    Annotation::new(KEYSTORE, Setting(|it, _, to| secret_options::asked(it).map(|asked| to.secret_options = asked)))
        .field("/keystore"),
    Annotation::new(KEYSTORE_PASSWORD, Elsewhere).field("/keystorePasswordSecret"),
    Annotation::new(KEYSTORE_PASSWORD_KEY, Elsewhere).field("/keystorePasswordKey"),
    Annotation::new(KEYSTORE_ALIAS, Elsewhere).field("/keystoreAlias"),
    Annotation::new(SECRET_FORMATS, Elsewhere).field("/secretFormats"),
    Annotation::new(SECRET_LABELS, Elsewhere).field("/secretTemplate/labels"),
    Annotation::new(SECRET_ANNOTATIONS, Elsewhere).field("/secretTemplate/annotations"),
    Annotation::new(DELIVERY, Setting(|it, key, _| one_of::<AskedDelivery>(it, key).map(drop)))
        .only_on(TargetKind::Route),
    Annotation::new(SECRET_NAME, Elsewhere).only_on(TargetKind::Route),
    Annotation::new(ROUTER_NAME, Setting(|it, key, _| value(it, key).map(drop))).only_on(TargetKind::Route),
    Annotation::new(ALT_NAMES, Elsewhere).only_on(TargetKind::Route),
    Annotation::new(SKIP_LISTENERS, Elsewhere).only_on(TargetKind::Gateway),
    Annotation::new(HTTP_LISTENER, Elsewhere).only_on(TargetKind::Gateway),
    Annotation::new(ISSUED_BY, Setting(|it, key, to| issued_by(it, key).map(|cas| to.issued_by = cas))),
    Annotation::new(EXPOSER_LABELS, Elsewhere),
    Annotation::new(EXPOSER_ANNOTATIONS, Elsewhere),
    Annotation::new(FILTER_LABELS, Elsewhere),
    Annotation::new(FILTER_ANNOTATIONS, Elsewhere),
    Annotation::new(SWITCHED, Elsewhere),
    Annotation::new(UNDO, Elsewhere),
    Annotation::new(STATUS, Elsewhere),
];

/// Only the requests among the annotations. One that cannot be read is left out.
pub fn requests(manifest: &Manifest) -> Settings {
    let mut settings = Settings::default();
    for annotation in TABLE {
        if let Request(read) = annotation.read {
            _ = read(manifest, annotation.key, &mut settings);
        }
    }
    settings
}

pub fn keys() -> impl Iterator<Item = &'static str> + Clone {
    TABLE.iter().map(|annotation| annotation.key)
}

/// Each field of an AcmeCertificate's spec that stands for an annotation, with that annotation's key.
pub fn fields() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.iter().filter_map(|annotation| Some((annotation.field?, annotation.key)))
}

/// The problems in a Namespace's annotations: unreadable defaults, and keys that mean nothing there.
pub fn faults_of_namespace(namespace: &Manifest) -> Vec<Diagnostic> {
    let inherited = TABLE.iter().filter(|annotation| INHERITED.contains(&annotation.key));
    let unreadable = inherited.filter_map(|it| match it.read {
        Setting(read) => read(namespace, it.key, &mut Settings::default()).err(),
        Request(_) | Elsewhere => None,
    });
    let known = INHERITED.into_iter().chain([MANAGE_ROUTES, PAUSED, RENEW_WINDOW]);
    let misplaced = keys().filter(|key| namespace.annotation(key).is_some() && !known.clone().any(|it| it == *key));
    let misplaced = misplaced.map(|key| invalid(key, "has no effect on a Namespace", "Put it on each object"));
    let unknown = unknown_keys(namespace, known.clone(), |key| keys().any(|it| it == key));
    unreadable.chain(misplaced).chain(unknown).collect()
}

/// Reads the object's settings. What it leaves out comes from its Namespace, except for the cluster's own objects.
pub fn read(
    decoder: &Decoder,
    kind: TargetKind,
    manifest: &Manifest,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Settings, Diagnostic> {
    let (mut settings, name) = (Settings::default(), &manifest.metadata.namespace);
    let defaults = decoder
        .facts
        .defaults_of(name)
        .filter(|_| cluster_facts::needed_by(Kind::Target(kind)).contains(&Kind::Namespace));
    for Annotation { key, read, only_on, .. } in TABLE {
        match (read, only_on.filter(|only| *only != kind)) {
            (_, Some(only)) => warnings.extend(manifest.annotation(key).map(|_| {
                let (only, this) = (Kind::Target(only), Kind::Target(kind));
                invalid(key, &format!("is for {only}s, and has no effect on this {this}"), "Remove it")
            })),
            (Setting(read), None)
                if let Some(namespace) = defaults.as_ref().filter(|it| it.annotation(key).is_some())
                    && value(manifest, key) == Ok(None) =>
            {
                read(namespace, key, &mut settings).map_err(|mut fault| {
                    fault.cause = fault.cause.replacen("The annotation", &format!("Namespace {name}'s annotation"), 1);
                    fault
                })?;
            }
            (Setting(read), None) => read(manifest, key, &mut settings)?,
            (Request(read), None) => warnings.extend(read(manifest, key, &mut settings).err()),
            (Elsewhere, None) => {}
        }
    }
    Ok(settings)
}

pub fn near_misses(decoder: &Decoder, manifest: &Manifest) -> Vec<Diagnostic> {
    // Accept `exposer-revision` too, since an exposer is decoded as a target if a webhook has removed its labels.
    unknown_keys(manifest, keys(), |key| key == decoder.annotation || key == EXPOSER_REVISION)
}

/// Warns of each annotation that looks meant for us, and is neither `known` nor excused.
fn unknown_keys(
    manifest: &Manifest,
    known: impl Iterator<Item = &'static str> + Clone,
    is_excused: impl Fn(&str) -> bool,
) -> Vec<Diagnostic> {
    let keys = || known.clone();
    let unknown = manifest.metadata.annotations.keys().filter(|key| keys().all(|it| it != *key) && !is_excused(key));
    let misses = unknown.take(100).filter_map(|key| {
        let lower = key.to_lowercase();
        let is_close =
            |known: &&str| known.len().abs_diff(lower.len()) <= 3 && strsim::osa_distance(known, &lower) <= 3;
        let last_part = |key: &'static str| key.rsplit('/').next().unwrap_or(key);
        let meant = if let Some(name) = lower.strip_prefix(PREFIX) {
            nearest(name, keys().map(last_part)).and_then(|part| keys().find(|known| last_part(known) == part))
        } else if lower == "tls-acme" {
            Some(TLS_ACME)
        } else {
            Some(keys().filter(is_close).min_by_key(|known| strsim::osa_distance(known, &lower))?)
        };
        let fix = meant.map_or_else(
            || "docs/reference.md lists them all".to_owned(),
            |meant| format!("Did you mean \"{meant}\"?"),
        );
        Some(invalid(&quoted(key), "is unknown and has no effect", fix))
    });
    misses.take(MAX_WARNINGS).collect()
}

fn issued_by(manifest: &Manifest, key: &str) -> Result<Labels, Diagnostic> {
    let fix = "Remove it; `route-acme migrate` writes it";
    let cas =
        pairs(manifest, key).ok().filter(|cas| cas.len() <= MAX_SERIALS && cas.values().all(|ca| ca.len() <= 300));
    cas.ok_or_else(|| invalid(key, "is no list of CAs", fix))
}

fn time(manifest: &Manifest, key: &str) -> Result<Option<Time>, Diagnostic> {
    parsed(manifest, key, "Give a time such as 2030-01-31T12:00:00Z, or use `route-acme renew`", |typed| {
        typed.parse().ok()
    })
}

fn boolean(manifest: &Manifest, key: &str) -> Result<bool, Diagnostic> {
    let value = parsed(manifest, key, "Set it to \"true\" or \"false\"", |typed| typed.to_lowercase().parse().ok())?;
    Ok(value == Some(true))
}

fn revoke_reason(manifest: &Manifest, key: &str) -> Result<RevocationReason, Diagnostic> {
    one_of(manifest, key).map(Option::unwrap_or_default).map_err(|problem| problem.within("Nothing is revoked"))
}

/// The serial numbers to revoke.
/// Empty while `revoke-reason` is invalid, since a revocation cannot be redone with the right reason.
fn serials(manifest: &Manifest, key: &str) -> Result<Vec<String>, Diagnostic> {
    if manifest.annotation(key).is_none() {
        return Ok(Vec::new());
    }
    let fix = format!(
        "Give at most {MAX_SERIALS} serial numbers in hexadecimal, with commas between them, or use `route-acme revoke`"
    );
    let serials = parsed(manifest, key, &fix, |typed| {
        let serials = typed.split(',').filter(|one| !one.trim().is_empty()).map(normal_serial);
        serials.collect::<Option<Vec<_>>>().filter(|serials| serials.len() <= MAX_SERIALS)
    })?;
    Ok(serials.filter(|_| revoke_reason(manifest, REVOKE_REASON).is_ok()).unwrap_or_default())
}

fn profile(manifest: &Manifest, key: &str) -> Result<Option<String>, Diagnostic> {
    let is_profile = |typed: &str| typed.len() <= 100 && typed.bytes().all(|byte| byte.is_ascii_graphic());
    parsed(manifest, key, "Give a profile's name, such as tlsserver", |typed| {
        is_profile(typed).then(|| typed.to_owned())
    })
}

fn renew_before(manifest: &Manifest, key: &str) -> Result<Option<RenewBefore>, Diagnostic> {
    let fix = "Give a duration such as 30d or 720h, or a share such as 33%";
    parsed(manifest, key, fix, |typed| match typed.strip_suffix('%') {
        Some(number) => {
            let percent: f64 = number.trim().parse().ok()?;
            (percent > 0.0 && percent <= 100.0).then(|| RenewBefore::Share(percent / 100.0))
        }
        None => parse_duration(typed).ok().filter(|span| !span.is_zero()).map(RenewBefore::Span),
    })
}
