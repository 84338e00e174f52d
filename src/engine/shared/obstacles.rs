//! What each target's last reconcile found in the way of its certificates, so that the gauges can show it.

use std::collections::HashMap;

use crate::model::{Names, ObjectKey, Reason};

/// Holds only the targets that have an obstacle.
#[derive(Default)]
pub struct Obstacles(HashMap<ObjectKey, Box<[(Names, Reason)]>>);

impl Obstacles {
    pub fn set(&mut self, target: &ObjectKey, found: Vec<(Names, Reason)>) {
        if found.is_empty() {
            self.0.remove(target);
        } else {
            self.0.insert(target.clone(), found.into());
        }
    }

    /// The obstacle of the target's certificate for these names.
    pub fn of(&self, target: &ObjectKey, names: &Names) -> Option<Reason> {
        self.0.get(target)?.iter().find(|(own, _)| own == names).map(|(_, reason)| *reason)
    }
}
