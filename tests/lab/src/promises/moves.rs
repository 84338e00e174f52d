//! When a user's settings may have sent a certificate to another CA, which is an excuse for a less trusted one.

use std::collections::BTreeMap;

use super::pairs::WATCH_LAG;
use super::targets::Targets;
use super::{Fact, ObjectId, Target};

#[derive(Clone, Debug, Default)]
pub(super) struct Moves {
    /// Whether a target has ever been managed. Setting up the issuers before that moves nothing.
    has_begun: bool,
    /// When the choice of issuer was last edited, for a namespace or for all.
    edited_at: BTreeMap<Option<String>, i64>,
    /// When each target last stopped naming an issuer.
    named_until: BTreeMap<ObjectId, i64>,
}

impl Moves {
    /// `targets` have not taken the fact in yet.
    pub fn observe(&mut self, now: i64, fact: &Fact, targets: &Targets) {
        match fact {
            Fact::IssuerEdited { namespace } if self.has_begun => _ = self.edited_at.insert(namespace.clone(), now),
            Fact::TargetWritten { id, target, .. } => self.note_target(now, id, targets.get(id), Some(target)),
            Fact::Deleted { id, .. } => self.note_target(now, id, targets.get(id), None),
            _ => {}
        }
    }

    fn note_target(&mut self, now: i64, id: &ObjectId, before: Option<&Target>, after: Option<&Target>) {
        self.has_begun |= after.is_some_and(|it| it.managed);
        let [before, after] = [before, after]
            .map(|target| target.filter(|it| it.managed && it.names_an_issuer).map(|it| (&it.settings, &it.hosts)));
        if before != after {
            self.edited_at.insert(Some(id.namespace.clone()), now);
        }
        if before.is_some() && after.is_none() {
            self.named_until.insert(id.clone(), now);
        }
    }

    /// Whether an edit came too late for an order that was placed at this time.
    pub fn is_edited_since(&self, namespace: &str, placed_at: i64) -> bool {
        let mut edits = [None, Some(namespace.to_owned())].into_iter().filter_map(|scope| self.edited_at.get(&scope));
        edits.any(|at| *at >= placed_at - WATCH_LAG)
    }

    /// Whether a controller may still see the target name an issuer.
    pub fn names_an_issuer(&self, now: i64, id: &ObjectId, target: &Target) -> bool {
        target.names_an_issuer || self.named_until.get(id).is_some_and(|until| *until >= now - WATCH_LAG)
    }
}
