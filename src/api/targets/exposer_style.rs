//! The labels and annotations that a target's exposers get.

use regex_lite::{Regex, RegexBuilder};

use crate::api::annotations::{
    EXPOSER_ANNOTATIONS, EXPOSER_LABELS, FILTER_ANNOTATIONS, FILTER_LABELS, PREFIX, TLS_ACME, invalid, value,
};
use crate::api::{Manifest, Reader, annotations};
use crate::model::text::quoted;
use crate::model::{ExposerStyle, Labels, Problem, Reason, TextList};

const MAX_FILTER: usize = 1024;
const MAX_COPIED: usize = 6 * 1024;
const NAMED_IN_WARNING: usize = 3;
/// All else could break validation: allow lists, rewrites, rate limits, authentication.
const COPIED_ANNOTATIONS: [&str; 2] = ["haproxy.router.openshift.io/hsts_header", "kubernetes.io/ingress.class"];

/// GitOps tools prune what carries their labels.
fn is_tracking_label(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    matches!(key, "app.kubernetes.io/instance" | "app.kubernetes.io/managed-by")
        || ["argoproj.io", "fluxcd.io", "helm.sh", "k14s.io", "applyset.kubernetes.io"]
            .iter()
            .any(|tool| domain.ends_with(tool))
}

/// `warnings` gets a note if the target has more labels than are copied.
pub fn read(reader: &Reader, manifest: &Manifest, warnings: &mut Vec<Problem>) -> Result<ExposerStyle, Problem> {
    let is_free = |key: &str| !key.starts_with(PREFIX) && key != reader.annotation && key != TLS_ACME;
    let entry = |(key, value): (&String, &String)| is_free(key).then(|| format!("{key}={value}"));
    let mut copy = |own: &Labels, is_copied: fn(&str) -> bool, filter_key: &str| {
        let filter = filter(manifest, filter_key)?;
        let kept = own.iter().filter(|(key, _)| is_copied(key) && !filter.as_ref().is_some_and(|it| it.is_match(key)));
        let mut entries: Vec<String> = kept.filter_map(entry).collect();
        if entries.iter().map(String::len).sum::<usize>() > MAX_COPIED {
            entries.sort_by_key(String::len);
            let mut bytes = 0;
            let fitting = entries.iter().take_while(|entry| {
                bytes += entry.len();
                bytes <= MAX_COPIED
            });
            let dropped = entries.split_off(fitting.count());
            warnings.push(not_copied(&dropped, filter_key));
        }
        Ok::<TextList, Problem>(entries.into_iter().collect())
    };
    let add = |by_flags: &Labels, key: &str| {
        let own: Vec<String> = annotations::pairs(manifest, key)?.iter().filter_map(entry).collect();
        // YAML's aliases can make a short value long.
        if own.iter().map(String::len).sum::<usize>() > MAX_COPIED {
            return Err(invalid(key, &format!("expands to more than the limit of {MAX_COPIED} bytes"), "Shorten it"));
        }
        Ok(by_flags.iter().filter_map(entry).chain(own).collect())
    };
    let metadata = &manifest.metadata;
    Ok(ExposerStyle {
        copied_labels: copy(&metadata.labels, |key| !is_tracking_label(key), FILTER_LABELS)?,
        copied_annotations: copy(&metadata.annotations, |key| COPIED_ANNOTATIONS.contains(&key), FILTER_ANNOTATIONS)?,
        added_labels: add(&reader.exposer_labels, EXPOSER_LABELS)?,
        added_annotations: add(&reader.exposer_annotations, EXPOSER_ANNOTATIONS)?,
        ..ExposerStyle::default()
    })
}

/// Each of `dropped` is `key=value`.
fn not_copied(dropped: &[String], filter_key: &str) -> Problem {
    let keys = dropped.iter().filter_map(|entry| entry.split('=').next());
    let mut named = keys.take(NAMED_IN_WARNING).map(quoted).collect::<Vec<_>>().join(", ");
    if dropped.len() > NAMED_IN_WARNING {
        named += &format!(" and {} more", dropped.len() - NAMED_IN_WARNING);
    }
    let cause = format!(
        "Its labels or annotations pass the limit of {MAX_COPIED} bytes, so the longest are not copied to exposers: {named}"
    );
    Problem::new(Reason::InvalidAnnotation, cause, format!("Leave some out with {filter_key}"))
}

fn filter(manifest: &Manifest, key: &str) -> Result<Option<Regex>, Problem> {
    let Some(pattern) = value(manifest, key)? else { return Ok(None) };
    if pattern.len() > MAX_FILTER {
        return Err(invalid(key, &format!("is longer than the limit of {MAX_FILTER} bytes"), "Shorten it"));
    }
    let regex = RegexBuilder::new(pattern).size_limit(64 * 1024).build();
    regex.map(Some).map_err(|error| invalid(key, &format!("is not a usable regular expression: {error}"), "Correct it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_shortest_labels_are_copied_and_the_warning_names_the_others() {
        // Each entry has 64 bytes, so 95 fit beside the short one.
        for (long_ones, named) in [(95, None), (96, Some(r#": "k095"."#)), (100, Some(r#""k097" and 2 more."#))] {
            let mut manifest = Manifest::default();
            let long = (0..long_ones).map(|number| (format!("k{number:03}"), "v".repeat(59)));
            manifest.metadata.labels = long.chain([("team".to_owned(), "shop".to_owned())]).collect();
            let mut warnings = Vec::new();

            let copied = read(&Reader::new("acme"), &manifest, &mut warnings).unwrap().copied_labels;

            assert!(copied.iter().count() == 96 && copied.contains("team=shop"), "{long_ones}");
            assert_eq!(warnings.len(), usize::from(named.is_some()), "{long_ones}");
            assert!(
                warnings.iter().zip(named).all(|(warning, named)| warning.to_string().contains(named)),
                "{warnings:?}"
            );
        }
    }
}
