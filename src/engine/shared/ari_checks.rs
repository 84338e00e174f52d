//! When to ask the CA for each certificate's renewal window (ARI) next.

use std::collections::HashMap;

use arcstr::ArcStr;

use crate::model::{CertificateKey, Time};

/// The time of each certificate's next check, by record name.
/// Nearly every certificate has one, so they are kept apart from the larger reconcile state.
#[derive(Default)]
pub struct AriChecks(HashMap<ArcStr, Time>);

impl AriChecks {
    /// The time of the next check. If none is scheduled, `first` gives it.
    pub fn next_or_schedule(&mut self, key: &CertificateKey, first: impl FnOnce() -> Time) -> Time {
        *self.0.entry(key.record_name.clone()).or_insert_with(first)
    }

    pub fn schedule(&mut self, key: &CertificateKey, time: Time) {
        self.0.insert(key.record_name.clone(), time);
    }

    pub fn cancel(&mut self, key: &CertificateKey) {
        self.0.remove(&key.record_name);
    }
}
