//! The Namespaces that were read in the last few seconds, so that many new records in one need one read.

use std::collections::HashMap;

use arcstr::ArcStr;

use crate::engine::cache::Cache;
use crate::model::{Duration, ObjectKey, Target, Time, seconds};

const KEPT: Duration = seconds(5);

#[derive(Default)]
pub struct NamespaceUids {
    reads: HashMap<ArcStr, Read>,
    /// When all of `reads` are forgotten.
    until: Time,
}

struct Read {
    /// None if we may not read the Namespace.
    uid: Option<ArcStr>,
    /// The key and UID of a target that was known before the read began.
    target: (ObjectKey, ArcStr),
}

impl NamespaceUids {
    pub fn store(&mut self, target: (ObjectKey, ArcStr), uid: Option<ArcStr>, now: Time) {
        if now >= self.until {
            *self = Self { reads: HashMap::new(), until: now + KEPT };
        }
        self.reads.insert(target.0.namespace.clone(), Read { uid, target });
    }

    /// The UID of the target's Namespace, if a read for another target has shown it.
    ///
    /// A Namespace's objects are deleted before it can be made again, and a watch keeps that order. So two targets
    /// that one watch shows together are in the same Namespace.
    pub fn of(&self, cache: &Cache, target: &Target, now: Time) -> Option<&Option<ArcStr>> {
        let Read { uid, target: (key, known) } = self.reads.get(&target.key.namespace).filter(|_| now < self.until)?;
        let is_still_there = cache.target(key).is_some_and(|other| other.preconditions.uid == *known);
        let by_the_same_watch =
            key.role == target.key.role && cache.store.has_watched(&target.key, target.preconditions.version);
        (is_still_there && by_the_same_watch).then_some(uid)
    }
}
