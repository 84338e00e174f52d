//! Which certificates use each backend. A backend is kept while it has a user.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use crate::engine::wait::Wait;
use crate::model::{CertificateKey, ExposerStyle, ObjectKey, Time};

struct Usage {
    thumbprint: String,
    users: BTreeMap<CertificateKey, ExposerStyle>,
    /// None once it is ready.
    wait: Option<Wait>,
    /// Those of the users' styles that it has been refused with, the latest last. A policy may accept only some.
    refused_styles: Vec<ExposerStyle>,
    /// Whether the last try was refused.
    is_refused: bool,
}

impl Usage {
    fn untried_style(&self) -> Option<&ExposerStyle> {
        self.users.values().find(|style| !self.refused_styles.contains(style))
    }
}

#[derive(Default)]
pub struct Backends {
    in_use: BTreeMap<ObjectKey, Usage>,
    /// Namespaces in which we may not write EndpointSlices.
    needing_pods: BTreeSet<ArcStr>,
    /// When a self check last passed through each. It outlasts the users, as the backend does.
    answered: BTreeMap<ObjectKey, Time>,
}

impl Backends {
    /// Returns whether the user or its style is new.
    pub fn add_user(
        &mut self,
        backend: &ObjectKey,
        thumbprint: String,
        user: &CertificateKey,
        style: ExposerStyle,
    ) -> bool {
        let unready = || Usage {
            thumbprint,
            users: BTreeMap::new(),
            wait: Some(Wait::InProgress),
            refused_styles: Vec::new(),
            is_refused: false,
        };
        let users = &mut self.in_use.entry(backend.clone()).or_insert_with(unready).users;
        let is_new = users.get(user) != Some(&style);
        users.insert(user.clone(), style);
        is_new
    }

    /// Returns whether that was its last user.
    pub fn remove_user(&mut self, backend: &ObjectKey, user: &CertificateKey) -> bool {
        let Some(usage) = self.in_use.get_mut(backend) else { return false };
        usage.users.remove(user);
        usage.users.is_empty() && self.in_use.remove(backend).is_some()
    }

    /// The account that it answers for. None if it has no user.
    pub fn thumbprint(&self, backend: &ObjectKey) -> Option<&str> {
        self.in_use.get(backend).map(|usage| &*usage.thumbprint)
    }

    /// None once it is ready. A user is not told of a refusal until its own style has been tried.
    pub fn wait_of(&self, backend: &ObjectKey, user: &CertificateKey) -> Option<Wait> {
        let Some(usage) = self.in_use.get(backend) else { return Some(Wait::InProgress) };
        let is_tried = usage.users.get(user).is_some_and(|style| usage.refused_styles.contains(style));
        usage.wait.clone().map(|wait| if usage.is_refused && !is_tried { Wait::InProgress } else { wait })
    }

    /// Returns the users to reconcile: all of them if this is a change.
    pub fn set_wait(&mut self, backend: &ObjectKey, wait: Option<Wait>) -> Vec<CertificateKey> {
        let Some(usage) = self.in_use.get_mut(backend).filter(|usage| usage.wait != wait) else { return Vec::new() };
        usage.wait = wait;
        usage.users.keys().cloned().collect()
    }

    /// The labels and annotations of one of its users: any that have not been refused, or else each in turn.
    pub fn style(&self, backend: &ObjectKey) -> ExposerStyle {
        let next = |usage: &Usage| {
            let is_used = |style: &&ExposerStyle| usage.users.values().any(|used| used == *style);
            usage.untried_style().or_else(|| usage.refused_styles.iter().find(is_used)).cloned()
        };
        self.in_use.get(backend).and_then(next).unwrap_or_default()
    }

    /// Whether it was just refused, and a user has a style that has not been.
    pub fn has_style_left_to_try(&self, backend: &ObjectKey) -> bool {
        self.in_use.get(backend).is_some_and(|usage| usage.is_refused && usage.untried_style().is_some())
    }

    /// Returns the users that have this style.
    pub fn note_refused(&mut self, backend: &ObjectKey, style: &ExposerStyle) -> Vec<CertificateKey> {
        let Some(Usage { users, refused_styles, is_refused, .. }) = self.in_use.get_mut(backend) else {
            return Vec::new();
        };
        refused_styles.retain(|earlier| earlier != style && users.values().any(|used| used == earlier));
        refused_styles.push(style.clone());
        *is_refused = true;
        users.iter().filter(|(_, used)| *used == style).map(|(user, _)| user.clone()).collect()
    }

    pub fn note_not_refused(&mut self, backend: &ObjectKey) {
        if let Some(usage) = self.in_use.get_mut(backend) {
            usage.is_refused = false;
        }
    }

    pub fn note_answer(&mut self, backend: &ObjectKey, now: Time) {
        self.answered.insert(backend.clone(), now);
    }

    pub fn last_answer(&self, backend: &ObjectKey) -> Option<Time> {
        self.answered.get(backend).copied()
    }

    pub fn forget_answer(&mut self, backend: &ObjectKey) {
        self.answered.remove(backend);
    }

    pub fn needs_pod(&self, namespace: &str) -> bool {
        self.needing_pods.contains(namespace)
    }

    pub fn set_needs_pod(&mut self, namespace: &ArcStr, needed: bool) {
        if needed {
            self.needing_pods.insert(namespace.clone());
        } else {
            self.needing_pods.remove(namespace);
        }
    }
}
