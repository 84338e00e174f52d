//! Taking turns at a provider that keeps only the latest one or two values of a name.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use crate::io::recent::Recent;
use crate::model::{Duration, minutes};

/// How long a value counts as in use if it is never removed. After that, another may push it out.
const IN_USE_AT_MOST: Duration = minutes(30);
/// How many values are remembered for one name.
const REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Turns(Mutex<Recent<String, Arc<Mutex<Written>>, 1024>>);

impl Turns {
    /// Locks what is known about one name. Several issuers may write it, and the engine serializes only each of them.
    pub async fn at(&self, key: String) -> OwnedMutexGuard<Written> {
        let names = self.0.lock().await;
        let written = names.find(&key).unwrap_or_default();
        names.keep(key, written.clone());
        drop(names);
        written.lock_owned().await
    }
}

/// What this process has written at one name.
#[derive(Default)]
pub struct Written {
    /// The oldest first, each with the time until which it is in use. A removed value has no time.
    values: Vec<(String, Option<Instant>)>,
    /// When the last request to write ended, whatever its result.
    pub last_request: Option<Instant>,
}

impl Written {
    /// Whether `value` is among the `kept` latest, which the provider still has.
    pub fn holds(&self, value: &str, kept: usize) -> bool {
        self.values.iter().rev().take(kept).any(|(other, _)| other == value)
    }

    /// Whether writing `value` would push out another that is in use, at a provider that keeps `kept` values.
    pub fn would_displace(&self, value: &str, kept: usize) -> bool {
        let oldest_kept = self.values.iter().rev().nth(kept - 1);
        oldest_kept.is_some_and(|(other, until)| other != value && until.is_some_and(|until| Instant::now() < until))
    }

    pub fn was_removed(&self, value: &str) -> bool {
        self.values.iter().any(|(other, until)| other == value && until.is_none())
    }

    pub fn note_added(&mut self, value: &str, kept: usize) {
        if !self.holds(value, kept) {
            self.values.retain(|(other, _)| other != value);
            self.values.drain(..self.values.len().saturating_sub(REMEMBERED - 1));
            self.values.push((value.to_owned(), None));
        }
        self.set_in_use(value, Some(Instant::now() + IN_USE_AT_MOST));
    }

    pub fn note_removed(&mut self, value: &str) {
        self.set_in_use(value, None);
    }

    fn set_in_use(&mut self, value: &str, until: Option<Instant>) {
        self.values.iter_mut().filter(|(other, _)| other == value).for_each(|entry| entry.1 = until);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_waits_only_for_the_one_that_it_would_push_out() {
        for (case, kept, added, removed, waits) in [
            ("the first value", 1, &[][..], &[][..], false),
            ("the same value again", 1, &["new"], &[], false),
            ("the only place is taken", 1, &["a"], &[], true),
            ("the only place is free again", 1, &["a"], &["a"], false),
            ("one of two places is taken", 2, &["a"], &[], false),
            ("the newer of two is done", 2, &["a", "b"], &["b"], true),
            ("the older of two is done", 2, &["a", "b"], &["a"], false),
            ("adding the older again does not make it newer", 2, &["a", "b", "a"], &["a"], false),
        ] {
            let mut written = Written::default();
            added.iter().for_each(|value| written.note_added(value, kept));
            removed.iter().for_each(|value| written.note_removed(value));
            assert_eq!(written.would_displace("new", kept), waits, "{case}");
        }
    }
}
