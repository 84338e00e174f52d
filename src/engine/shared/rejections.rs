//! The pairs that targets have refused for a fault in the pair itself, so that their certificates order again.

use std::collections::BTreeMap;

use crate::model::ObjectKey;

/// For each target, the fingerprints of the pairs that it has refused.
#[derive(Default)]
pub struct Rejections(BTreeMap<ObjectKey, Vec<String>>);

impl Rejections {
    pub fn has(&self, target: &ObjectKey, fingerprint: &str) -> bool {
        self.0.get(target).is_some_and(|refused| refused.iter().any(|it| it == fingerprint))
    }

    /// Returns whether this is a change.
    pub fn set(&mut self, target: &ObjectKey, fingerprints: Vec<String>) -> bool {
        let is_changed = self.0.remove(target).unwrap_or_default() != fingerprints;
        self.0.extend((!fingerprints.is_empty()).then(|| (target.clone(), fingerprints)));
        is_changed
    }
}
