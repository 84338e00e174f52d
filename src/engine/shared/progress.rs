//! What each certificate is waiting for, so that its targets can report it.

use std::collections::BTreeMap;
use std::mem::discriminant;

use crate::engine::wait::Wait;
use crate::model::{CertificateKey, Diagnostic, ObjectKey, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub wait: Wait,
    /// Since when the certificate has had this kind of wait.
    pub since: Time,
    /// Since when the certificate has been in progress or queued, with no problem in between.
    pub began: Time,
    pub issuer: Option<ObjectKey>,
    pub names: NameReports,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NameProgress {
    Validated,
    Blocked(Diagnostic),
}

/// The progress of each name of one certificate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NameReports(BTreeMap<String, NameProgress>);

impl NameReports {
    pub fn set(&mut self, name: &str, progress: NameProgress) {
        self.0.insert(name.to_owned(), progress);
    }

    /// Marks the name as blocked if the wait has a problem.
    pub fn note(&mut self, name: &str, wait: &Wait) {
        if let Some(problem) = wait.problem() {
            self.set(name, NameProgress::Blocked(problem.clone()));
        }
    }

    pub fn get(&self, name: &str) -> Option<&NameProgress> {
        self.0.get(name)
    }

    pub fn problems(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.values().filter_map(|progress| match progress {
            NameProgress::Blocked(problem) => Some(problem),
            NameProgress::Validated => None,
        })
    }
}

/// The progress of each certificate that is waiting for something.
#[derive(Default)]
pub struct ProgressReports(BTreeMap<CertificateKey, Progress>);

impl ProgressReports {
    pub fn get(&self, key: &CertificateKey) -> Option<&Progress> {
        self.0.get(key)
    }

    /// Returns whether this is a change.
    pub fn set(
        &mut self,
        key: &CertificateKey,
        wait: Option<Wait>,
        issuer: Option<&ObjectKey>,
        names: &NameReports,
        now: Time,
    ) -> bool {
        let before = self.0.remove(key);
        let after = wait.map(|wait| {
            let same_kind = before.as_ref().filter(|before| discriminant(&before.wait) == discriminant(&wait));
            let unblocked = before.as_ref().filter(|before| before.wait.problem().is_none());
            Progress {
                since: same_kind.map_or(now, |before| before.since),
                began: unblocked.map_or(now, |before| before.began),
                wait,
                issuer: issuer.cloned(),
                names: names.clone(),
            }
        });
        let changed = before != after;
        self.0.extend(after.map(|progress| (key.clone(), progress)));
        changed
    }
}
