//! What a target remembers while it is not at rest.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use super::backup::Backups;
use super::keystore::CheckedKeystore;
use super::other_installation::OtherInstallation;
use super::served::Probed;
use super::writes::RecentWrites;
use crate::engine::reconcile::events::Events;
use crate::model::{ChainVerification, Diagnostic, ObjectKey, Time, VerifyChain};

#[derive(Default, PartialEq)]
pub struct State {
    /// The UID of the target that this state is for. A new object of the same name starts afresh.
    pub(super) uid: Option<ArcStr>,
    pub(super) unadmitted_since: Option<Time>,
    /// Since when OpenShift has served one of an Ingress's hosts by no Route.
    pub(super) unrouted_since: Option<Time>,
    /// Since when a target that `migrate` has annotated has waited for its Secret.
    pub(super) moving_since: Option<Time>,
    pub(super) expiring_since: Option<Time>,
    pub(super) writes: RecentWrites,
    pub(super) rejected: Option<Rejected>,
    pub(super) granted: Option<Grant>,
    pub(super) backups: Backups,
    pub(super) keystores: BTreeMap<ObjectKey, CheckedKeystore>,
    pub(super) chains: Chains,
    pub(super) probed: Option<Probed>,
    /// Since when the status has said `Ready` though the target is not.
    pub(super) unready_since: Option<Time>,
    pub(super) wanted_by_predecessor: bool,
    pub(super) other_installation: Option<OtherInstallation>,
    pub(super) events: Events,
}

/// A certificate that a router would not take.
#[derive(Clone, PartialEq)]
pub struct Rejected {
    pub fingerprint: String,
    pub problem: Diagnostic,
    pub until: Time,
    pub times: u32,
    /// Whether the router is known to have refused this pair. Someone else may have written a Secret unseen, which
    /// only a successful undo rules out.
    pub is_certain: bool,
}

/// The routers' right to read a Secret, as this process last made it.
#[derive(PartialEq)]
pub struct Grant {
    /// The Secret's UID.
    pub secret: ArcStr,
    pub at: Time,
    /// How often the grant has been made again while a router went on refusing.
    pub repeats: u32,
}

/// The chains that have been verified for the writes that are under way, by where each is.
#[derive(Default, PartialEq)]
pub struct Chains {
    verified: BTreeMap<ObjectKey, (VerifyChain, ChainVerification, Time)>,
    pub is_in_use: bool,
}

impl Chains {
    pub fn store(&mut self, asked: VerifyChain, result: ChainVerification, now: Time) {
        self.verified.insert(asked.place.clone(), (asked, result, now));
    }

    /// Forgets the chains if this reconcile used none. Call it once the target's deliveries are worked out.
    pub fn forget_if_unused(&mut self) {
        if !std::mem::take(&mut self.is_in_use) {
            self.verified.clear();
        }
    }

    pub fn get(&self, wanted: &VerifyChain) -> Option<(&ChainVerification, Time)> {
        self.verified.get(&wanted.place).filter(|(asked, ..)| asked == wanted).map(|(_, result, at)| (result, *at))
    }
}
