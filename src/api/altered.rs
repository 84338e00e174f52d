//! Whether a write came back as it was sent.
//!
//! Only the fields that we depend on count. Defaults are added to every object, and a webhook that
//! adds a label or rewrites an image does no harm.

use serde_json::Value;

use super::annotations::{EXPOSER_REVISION, PREFIX};
use super::manifest::Manifest;
use crate::model::Labels;

/// The spec fields that decide where a challenge is routed.
const SPEC_FIELDS: [&str; 7] = ["/host", "/hostnames", "/parentRefs", "/path", "/to/name", "/rules", "/selector"];

/// Names the first field that we depend on and that differs in `kept`. `sent` is a whole object or a merge patch.
pub fn field(sent: &Value, kept: &Manifest) -> Option<String> {
    let is_our_label = |key: &str| key.starts_with(PREFIX) || key == "kubernetes.io/service-name";
    // An exposer works without its revision.
    let is_our_annotation = |key: &str| key.starts_with(PREFIX) && key != EXPOSER_REVISION;
    let (metadata, is_sent) = (&sent["metadata"], |name: &str| !sent[name].is_null());
    if let Some(key) = entry(&metadata["labels"], &kept.metadata.labels, is_our_label) {
        Some(format!("the label {key}"))
    } else if let Some(key) = entry(&metadata["annotations"], &kept.metadata.annotations, is_our_annotation) {
        Some(format!("the annotation {key}"))
    } else if let Some(key) = entry(&sent["data"], &kept.data, |_| true) {
        Some(format!("the value of {key}"))
    } else if is_sent("endpoints") && !is_within(&sent["endpoints"], &kept.endpoints) {
        Some("the endpoints".to_owned())
    } else if is_sent("status") && !is_within(&sent["status"], &kept.status) {
        Some("the status".to_owned())
    } else {
        let differs = |path: &&str| {
            sent["spec"].pointer(path).is_some_and(|sent| !is_within(sent, kept.spec.pointer(path).unwrap_or_default()))
        };
        SPEC_FIELDS.into_iter().find(differs).map(|path| format!("the field spec{}", path.replace('/', ".")))
    }
}

fn entry<'a>(sent: &'a Value, kept: &Labels, counts: impl Fn(&str) -> bool) -> Option<&'a String> {
    let differs =
        |(key, value): &(&String, &Value)| counts(key) && value.as_str() != kept.get(*key).map(String::as_str);
    sent.as_object()?.iter().find(differs).map(|(key, _)| key)
}

/// Whether `kept` is `sent` with at most some fields added.
fn is_within(sent: &Value, kept: &Value) -> bool {
    match (sent, kept) {
        (Value::Object(fields), _) => fields.iter().all(|(name, value)| is_within(value, &kept[name])),
        (Value::Array(sent), Value::Array(kept)) => {
            sent.len() == kept.len() && sent.iter().zip(kept).all(|(sent, kept)| is_within(sent, kept))
        }
        _ => sent == kept,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_to_what_we_depend_on_counts() {
        let sent = json!({
            "metadata": {
                "labels": {"acme.openshift.io/temporary": "true", "team": "sales"},
                "annotations": {"acme.openshift.io/status": "state: Ready", EXPOSER_REVISION: "1"},
            },
            "data": {"tls.key": "a2V5", "next.key": null},
            "spec": {"host": "shop.test", "rules": [{"host": "shop.test"}], "tls": {"termination": "edge"}},
        });
        for (case, path, value, want) in [
            ("a user's label may change", "/metadata/labels/team", json!("other"), None),
            ("so may an exposer's TLS", "/spec/tls", json!(null), None),
            ("a default may be added", "/spec/rules/0", json!({"host": "shop.test", "http": {}}), None),
            ("the revision may go", "/metadata/annotations", json!({"acme.openshift.io/status": "state: Ready"}), None),
            ("our label may not", "/metadata/labels", json!({}), Some("the label acme.openshift.io/temporary")),
            ("nor may the status", "/metadata/annotations", json!({}), Some("the annotation acme.openshift.io/status")),
            ("a key is named and not shown", "/data/tls.key", json!("eA=="), Some("the value of tls.key")),
            (
                "what we remove must go",
                "/data",
                json!({"tls.key": "a2V5", "next.key": "eA=="}),
                Some("the value of next.key"),
            ),
            ("the host must stay", "/spec/host", json!("other.test"), Some("the field spec.host")),
            ("no rule may be dropped", "/spec/rules", json!([]), Some("the field spec.rules")),
        ] {
            let mut kept = sent.clone();
            kept["data"] = json!({"tls.key": "a2V5"});
            *kept.pointer_mut(path).unwrap() = value;
            assert_eq!(field(&sent, &serde_json::from_value(kept).unwrap()).as_deref(), want, "{case}");
        }
    }
}
