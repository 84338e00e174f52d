//! How much of the cache each namespace takes, and which of its objects were cut down to stay within its limits.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use crate::model::ObjectKey;

/// Each is counted apart, so that objects which we do not manage cannot crowd out those that we do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The names that targets ask certificates for.
    WantedNames,
    /// The names that unmanaged objects take from Secrets.
    OtherNames,
    IssuerBytes,
}

#[derive(Clone, Copy)]
pub struct Cut {
    /// The least room in which more of the object would fit.
    pub needs: usize,
    /// It was cut before the records were known, and a record lists it. So it is read again whatever room there is.
    pub is_on_record: bool,
}

#[derive(Default)]
pub struct Budget {
    pub used: usize,
    pub cuts: BTreeMap<ObjectKey, Cut>,
}

#[derive(Default)]
pub struct Budgets(BTreeMap<(ArcStr, Kind), Budget>);

impl Kind {
    pub const ALL: [Self; 3] = [Self::WantedNames, Self::OtherNames, Self::IssuerBytes];
}

impl Budgets {
    pub fn get(&self, namespace: &ArcStr, kind: Kind) -> Option<&Budget> {
        self.0.get(&(namespace.clone(), kind))
    }

    pub fn edit<T>(&mut self, namespace: &ArcStr, kind: Kind, edit: impl FnOnce(&mut Budget) -> T) -> T {
        let key = (namespace.clone(), kind);
        let budget = self.0.entry(key.clone()).or_default();
        let result = edit(budget);
        if budget.used == 0 && budget.cuts.is_empty() {
            self.0.remove(&key);
        }
        result
    }

    pub fn namespaces_with_cuts(&self, kind: Kind) -> Vec<ArcStr> {
        let cut = self.0.iter().filter(|((_, own), budget)| *own == kind && !budget.cuts.is_empty());
        cut.map(|((namespace, _), _)| namespace.clone()).collect()
    }

    pub fn has_cut_targets_in(&self, namespace: &ArcStr) -> bool {
        [Kind::WantedNames, Kind::OtherNames]
            .into_iter()
            .filter_map(|kind| self.get(namespace, kind))
            .any(|budget| !budget.cuts.is_empty())
    }

    /// Whether a target that is on record has yet to be read again. Until then, nothing can be decided in the namespace.
    pub fn is_incomplete(&self, namespace: &ArcStr) -> bool {
        self.get(namespace, Kind::WantedNames).is_some_and(|budget| budget.cuts.values().any(|cut| cut.is_on_record))
    }
}
