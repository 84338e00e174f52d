//! The labels and annotations that a target's exposers get.

use regex_lite::{Regex, RegexBuilder};

use crate::api::annotations::{
    EXPOSER_ANNOTATIONS, EXPOSER_LABELS, FILTER_ANNOTATIONS, FILTER_LABELS, PREFIX, TLS_ACME, invalid, value,
};
use crate::api::{Manifest, Reader, annotations};
use crate::model::text::quoted;
use crate::model::{ExposerStyle, Labels, Problem, Reason, TextList};

const MAX_FILTER: usize = 1024;
/// In bytes of a compiled filter. Each is tried in turn, since the library does not tell a filter's size.
const FILTER_SIZES: [usize; 7] = [1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10];
/// A search can take as long as the filter's size times the key's length. This much of that product takes about 10 ms.
const MAX_FILTER_WORK: usize = 64 << 20;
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
        let mut entries: Vec<String> = own.iter().filter(|(key, _)| is_copied(key)).filter_map(entry).collect();
        if let Some((filter, most_bytes)) = filter(manifest, filter_key)? {
            let untried = split_off_longest(&mut entries, |entry| key_of(entry).len(), most_bytes);
            if !untried.is_empty() {
                let why = format!("{filter_key} is so complex that it is tried on only {most_bytes} bytes of keys");
                warnings.push(not_copied(&untried, &why, "Make it simpler, or remove some labels"));
            }
            entries.retain(|entry| !filter.is_match(key_of(entry)));
        }
        let dropped = split_off_longest(&mut entries, str::len, MAX_COPIED);
        if !dropped.is_empty() {
            let why = format!("Its labels or annotations pass the limit of {MAX_COPIED} bytes");
            warnings.push(not_copied(&dropped, &why, &format!("Leave some out with {filter_key}")));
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

/// An entry is `key=value`.
fn key_of(entry: &str) -> &str {
    entry.split_once('=').map_or(entry, |(key, _)| key)
}

/// Leaves the shortest entries whose sizes add up to no more than `most`, and returns the others.
fn split_off_longest(entries: &mut Vec<String>, size: fn(&str) -> usize, most: usize) -> Vec<String> {
    if entries.iter().map(|entry| size(entry)).sum::<usize>() > most {
        entries.sort_by_cached_key(|entry| size(entry));
    }
    let mut sum = 0;
    let fitting = entries.iter().take_while(|entry| {
        sum += size(entry);
        sum <= most
    });
    entries.split_off(fitting.count())
}

fn not_copied(dropped: &[String], why: &str, fix: &str) -> Problem {
    let keys = dropped.iter().map(|entry| key_of(entry));
    let mut named = keys.take(NAMED_IN_WARNING).map(quoted).collect::<Vec<_>>().join(", ");
    if dropped.len() > NAMED_IN_WARNING {
        named += &format!(" and {} more", dropped.len() - NAMED_IN_WARNING);
    }
    Problem::new(Reason::InvalidAnnotation, format!("{why}, so the longest are not copied to exposers: {named}"), fix)
}

/// The filter, and on how many bytes of keys it may be tried.
fn filter(manifest: &Manifest, key: &str) -> Result<Option<(Regex, usize)>, Problem> {
    let Some(pattern) = value(manifest, key)? else { return Ok(None) };
    if pattern.len() > MAX_FILTER {
        return Err(invalid(key, &format!("is longer than the limit of {MAX_FILTER} bytes"), "Shorten it"));
    }
    let build = |size| RegexBuilder::new(pattern).size_limit(size).build().map(|it| Some((it, MAX_FILTER_WORK / size)));
    let [smallest, larger @ ..] = FILTER_SIZES;
    let built = larger.into_iter().fold(build(smallest), |built, size| built.or_else(|_| build(size)));
    built.map_err(|error| invalid(key, &format!("is not a usable regular expression: {error}"), "Correct it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_more_complex_a_filter_is_the_fewer_labels_it_is_tried_on() {
        let many_words = (0..20).map(|number| format!("word{number}|")).collect::<String>() + "^k";
        // Each of the labels that the filter leaves out has a key of 10 bytes.
        for (filter, left_out, warning) in [
            ("^k", 6000, None),
            ("^k", 7000, Some("only 65536 bytes")),
            (&*many_words, 400, None),
            ("(?:.?){400}Z|^k", 100, None),
            (
                "(?:.?){400}Z|^k",
                103,
                Some(r#"only 1024 bytes of keys, so the longest are not copied to exposers: "k000000102"."#),
            ),
        ] {
            let mut manifest = Manifest::default();
            let labels = (0..left_out).map(|number| (format!("k{number:09}"), String::new()));
            manifest.metadata.labels = labels.chain([("team".to_owned(), "shop".to_owned())]).collect();
            manifest.metadata.annotations.insert(FILTER_LABELS.to_owned(), filter.to_owned());
            let mut warnings = Vec::new();

            let copied = read(&Reader::new("acme"), &manifest, &mut warnings).unwrap().copied_labels;

            assert_eq!(Vec::from_iter(copied.iter()), ["team=shop"], "{filter} on {left_out}");
            let warnings: String = warnings.iter().map(ToString::to_string).collect();
            assert!(
                warning.map_or(warnings.is_empty(), |it| warnings.contains(it)),
                "{filter} on {left_out}: {warnings}"
            );
        }
    }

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
