//! What a target remembers while it is not at rest.

use std::sync::Arc;

use super::events::Events;
use super::other_installation::OtherInstallation;
use super::writes::RecentWrites;
use crate::model::{Problem, Time};

#[derive(Default, PartialEq)]
pub struct State {
    /// The object that this is about. A new one of the same name starts afresh.
    pub(super) uid: Option<Arc<str>>,
    pub(super) unadmitted_since: Option<Time>,
    pub(super) writes: RecentWrites,
    pub(super) rejected: Option<Rejected>,
    /// The UID of the Secret that the routers have been allowed to read.
    pub(super) granted: Option<Arc<str>>,
    pub(super) other_installation: Option<OtherInstallation>,
    pub(super) events: Events,
}

/// A certificate that a router would not take.
#[derive(Clone, PartialEq)]
pub struct Rejected {
    pub fingerprint: String,
    pub problem: Problem,
    pub until: Time,
    pub times: u32,
}
