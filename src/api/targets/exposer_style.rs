//! The labels and annotations that a target's exposers get.

use regex_lite::{Regex, RegexBuilder};

use crate::api::annotations::{
    EXPOSER_ANNOTATIONS, EXPOSER_LABELS, FILTER_ANNOTATIONS, FILTER_LABELS, PREFIX, TLS_ACME, invalid, value,
};
use crate::api::{Manifest, Reader, annotations};
use crate::model::{ExposerStyle, Labels, Problem, Reason, TextList};

const MAX_FILTER: usize = 1024;
const MAX_COPIED: usize = 6 * 1024;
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
            let cause = format!(
                "Its labels or annotations pass the limit of {MAX_COPIED} bytes, so the longest are not copied to exposers"
            );
            warnings.push(Problem::new(Reason::InvalidAnnotation, cause, format!("Leave some out with {filter_key}")));
            entries.sort_by_key(String::len);
        }
        let mut bytes = 0;
        entries.retain(|entry| {
            bytes += entry.len();
            bytes <= MAX_COPIED
        });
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

fn filter(manifest: &Manifest, key: &str) -> Result<Option<Regex>, Problem> {
    let Some(pattern) = value(manifest, key)? else { return Ok(None) };
    if pattern.len() > MAX_FILTER {
        return Err(invalid(key, &format!("is longer than the limit of {MAX_FILTER} bytes"), "Shorten it"));
    }
    let regex = RegexBuilder::new(pattern).size_limit(64 * 1024).build();
    regex.map(Some).map_err(|error| invalid(key, &format!("is not a usable regular expression: {error}"), "Correct it"))
}
