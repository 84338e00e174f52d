//! The labels and annotations that a target's exposers get.

use regex_lite::{Regex, RegexBuilder};

use crate::api::annotations::{
    EXPOSER_ANNOTATIONS, EXPOSER_LABELS, FILTER_ANNOTATIONS, FILTER_LABELS, PREFIX, TLS_ACME, invalid, value,
};
use crate::api::{Decoder, Manifest, annotations};
use crate::model::text::quoted;
use crate::model::{Diagnostic, ExposerStyle, Labels, Reason, TextList};

/// The size limit of a compiled filter, in bytes. Filters run only when an exposer is made, so they delay no watch.
const MAX_FILTER: usize = 64 << 10;
const MAX_COPIED: usize = 6 * 1024;
const NAMED_IN_WARNING: usize = 3;
/// The only annotations that are copied. Others could break validation: allow lists, rewrites, rate limits, logins.
const COPIED_ANNOTATIONS: [&str; 2] = ["haproxy.router.openshift.io/hsts_header", "kubernetes.io/ingress.class"];

/// Whether a GitOps tool tracks objects by this label. Such labels are not copied, or the tool would prune the exposer.
fn is_tracking_label(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    matches!(key, "app.kubernetes.io/instance" | "app.kubernetes.io/managed-by")
        || ["argoproj.io", "fluxcd.io", "helm.sh", "k14s.io", "applyset.kubernetes.io"]
            .iter()
            .any(|tool| domain.ends_with(tool))
}

/// `warnings` gets a note if the target has more labels than are copied.
pub fn read(
    decoder: &Decoder,
    manifest: &Manifest,
    warnings: &mut Vec<Diagnostic>,
) -> Result<ExposerStyle, Diagnostic> {
    let is_free = |key: &str| !key.starts_with(PREFIX) && key != decoder.annotation && key != TLS_ACME;
    let entry = |(key, value): (&String, &String)| is_free(key).then(|| format!("{key}={value}"));
    let mut copy = |own: &Labels, is_copied: fn(&str) -> bool| {
        let mut entries: Vec<String> = own.iter().filter(|(key, _)| is_copied(key)).filter_map(entry).collect();
        let dropped = split_off_longest(&mut entries);
        warnings.extend((!dropped.is_empty()).then(|| not_copied(&dropped)));
        entries.into_iter().collect()
    };
    let filters = [filter(manifest, FILTER_LABELS)?, filter(manifest, FILTER_ANNOTATIONS)?];
    let add = |by_flags: &Labels, key: &str| {
        let own: Vec<String> = annotations::pairs(manifest, key)?.iter().filter_map(entry).collect();
        // Check the size after parsing, since YAML aliases can expand a short annotation.
        if own.iter().map(String::len).sum::<usize>() > MAX_COPIED {
            return Err(invalid(key, &format!("expands to more than the limit of {MAX_COPIED} bytes"), "Shorten it"));
        }
        Ok(by_flags.iter().filter_map(entry).chain(own).collect())
    };
    let metadata = &manifest.metadata;
    Ok(ExposerStyle {
        copied_labels: copy(&metadata.labels, |key| !is_tracking_label(key)),
        copied_annotations: copy(&metadata.annotations, |key| COPIED_ANNOTATIONS.contains(&key)),
        filters: filters.iter().any(Option::is_some).then(|| Box::new(filters)),
        added_labels: add(&decoder.exposer_labels, EXPOSER_LABELS)?,
        added_annotations: add(&decoder.exposer_annotations, EXPOSER_ANNOTATIONS)?,
        ..ExposerStyle::default()
    })
}

pub fn labels(style: &ExposerStyle) -> Labels {
    filtered(&style.copied_labels, style.filters.as_deref().and_then(|[labels, _]| labels.as_deref()))
        .chain(style.added_labels.pairs())
        .collect()
}

pub fn annotations(style: &ExposerStyle) -> Labels {
    filtered(&style.copied_annotations, style.filters.as_deref().and_then(|[_, annotations]| annotations.as_deref()))
        .chain(style.added_annotations.pairs())
        .collect()
}

fn filtered(copied: &TextList, filter: Option<&str>) -> impl Iterator<Item = (String, String)> {
    let filter = filter.and_then(|pattern| compile(pattern).ok());
    copied.pairs().filter(move |(key, _)| !filter.as_ref().is_some_and(|filter| filter.is_match(key)))
}

/// Leaves the shortest entries that fit, and returns the others.
fn split_off_longest(entries: &mut Vec<String>) -> Vec<String> {
    if entries.iter().map(String::len).sum::<usize>() > MAX_COPIED {
        entries.sort_by_key(String::len);
    }
    let mut sum = 0;
    let fitting = entries.iter().take_while(|entry| {
        sum += entry.len();
        sum <= MAX_COPIED
    });
    entries.split_off(fitting.count())
}

/// The warning about labels or annotations that were not copied. Each entry of `dropped` is `key=value`.
fn not_copied(dropped: &[String]) -> Diagnostic {
    let keys = dropped.iter().filter_map(|entry| entry.split('=').next());
    let mut named = keys.take(NAMED_IN_WARNING).map(quoted).collect::<Vec<_>>().join(", ");
    if dropped.len() > NAMED_IN_WARNING {
        named += &format!(" and {} more", dropped.len() - NAMED_IN_WARNING);
    }
    let cause = format!(
        "Its labels or annotations pass the limit of {MAX_COPIED} bytes, so the longest are not copied to exposers: {named}"
    );
    Diagnostic::new(
        Reason::InvalidAnnotation,
        cause,
        format!("If a router needs one of those, add it with {EXPOSER_LABELS}"),
    )
}

fn compile(pattern: &str) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(pattern).size_limit(MAX_FILTER).build()
}

fn filter(manifest: &Manifest, key: &str) -> Result<Option<String>, Diagnostic> {
    let Some(pattern) = value(manifest, key)? else { return Ok(None) };
    let unusable = |error| invalid(key, &format!("is not a usable regular expression: {error}"), "Correct it");
    compile(pattern).map(|_| Some(pattern.to_owned())).map_err(unusable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_leaves_out_copied_labels_and_no_added_ones() {
        let pairs =
            |pairs: &[(&str, &str)]| pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        let mut manifest = Manifest::default();
        manifest.metadata.labels = pairs(&[("team", "shop"), ("kind", "web")]);
        manifest.metadata.annotations = pairs(&[(FILTER_LABELS, "^k"), (EXPOSER_LABELS, "keep=this")]);

        let style = read(&Decoder::new("acme"), &manifest, &mut Vec::new()).unwrap();

        assert_eq!(labels(&style), pairs(&[("keep", "this"), ("team", "shop")]));
        manifest.metadata.annotations = pairs(&[(FILTER_LABELS, "(?:.?){4000}")]);
        assert!(read(&Decoder::new("acme"), &manifest, &mut Vec::new()).unwrap_err().cause.contains("size limit"));
    }

    #[test]
    fn past_the_limit_the_shortest_labels_are_copied_and_the_warning_names_the_others() {
        // Each entry has 64 bytes, so 95 fit beside the short one.
        for (long_ones, named) in [(95, None), (96, Some(r#": "k095"."#)), (100, Some(r#""k097" and 2 more."#))] {
            let mut manifest = Manifest::default();
            let long = (0..long_ones).map(|number| (format!("k{number:03}"), "v".repeat(59)));
            manifest.metadata.labels = long.chain([("team".to_owned(), "shop".to_owned())]).collect();
            let mut warnings = Vec::new();

            let copied = read(&Decoder::new("acme"), &manifest, &mut warnings).unwrap().copied_labels;

            assert!(copied.iter().count() == 96 && copied.contains("team=shop"), "{long_ones}");
            assert_eq!(warnings.len(), usize::from(named.is_some()), "{long_ones}");
            assert!(
                warnings.iter().zip(named).all(|(warning, named)| warning.to_string().contains(named)),
                "{warnings:?}"
            );
        }
    }
}
