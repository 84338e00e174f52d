//! The objects that the lists at a start have named, but have not read yet.
//!
//! Each may be the target that a record is for, or the issuer that a certificate follows. So nothing is decided in
//! its namespace. A later list is different: the cache still has each object's earlier version, as when a watch lags.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;

use crate::model::{ObjectKey, Source};

#[derive(Default)]
pub struct Unread {
    by_namespace: BTreeMap<ArcStr, BTreeSet<ObjectKey>>,
}

impl Unread {
    pub fn has_some_in(&self, namespace: &str) -> bool {
        self.by_namespace.contains_key(namespace)
    }

    pub fn count(&self) -> usize {
        self.by_namespace.values().map(BTreeSet::len).sum()
    }

    /// For a list that has ended. Returns the namespaces that have none left.
    pub fn note_list(
        &mut self,
        source: &Source,
        postponed: &BTreeMap<ObjectKey, ArcStr>,
        is_first: bool,
    ) -> Vec<ArcStr> {
        if is_first {
            for key in postponed.keys() {
                self.by_namespace.entry(key.namespace.clone()).or_default().insert(key.clone());
            }
        }
        self.forget(source, |key| !postponed.contains_key(key))
    }

    /// For a watch that can read no more. Returns the namespaces that have none left.
    pub fn note_unavailable(&mut self, source: &Source) -> Vec<ArcStr> {
        self.forget(source, |_| true)
    }

    /// For an object that is read, or is gone. Returns its namespace if that has none left.
    pub fn note_change(&mut self, key: &ObjectKey) -> Option<ArcStr> {
        let keys = self.by_namespace.get_mut(&key.namespace)?;
        keys.remove(key);
        if !keys.is_empty() {
            return None;
        }
        self.by_namespace.remove(&key.namespace).map(|_| key.namespace.clone())
    }

    fn forget(&mut self, source: &Source, is_done: impl Fn(&ObjectKey) -> bool) -> Vec<ArcStr> {
        let emptied = self.by_namespace.extract_if(.., |_, keys| {
            keys.retain(|key| !(source.shows(key) && is_done(key)));
            keys.is_empty()
        });
        emptied.map(|(namespace, _)| namespace).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Role;

    #[derive(Debug)]
    enum Step {
        List(Role, &'static [&'static str]),
        Read(&'static str),
        Lose(Role),
    }

    #[test]
    fn a_namespace_waits_for_just_what_a_first_list_has_postponed() {
        use Step::*;
        const ROUTE: Role = Role::ROUTE;
        for (steps, waits) in [
            (vec![List(ROUTE, &["a", "b"]), Read("a")], true),
            (vec![List(ROUTE, &["a", "b"]), Read("a"), Read("b")], false),
            (vec![List(ROUTE, &[]), List(ROUTE, &["a"])], false),
            (vec![List(ROUTE, &["a"]), List(ROUTE, &["a"])], true),
            (vec![List(ROUTE, &["a"]), List(ROUTE, &["b"])], false),
            (vec![List(ROUTE, &["a"]), List(Role::INGRESS, &[]), Lose(Role::INGRESS)], true),
            (vec![List(ROUTE, &["a"]), Lose(ROUTE)], false),
        ] {
            let (mut unread, mut listed) = (Unread::default(), BTreeSet::new());
            let (key, source) =
                (|role, name| ObjectKey::new(role, "shop", name), |role| Source { role, namespace: None });
            for step in &steps {
                let waited = unread.has_some_in("shop");
                let done = match *step {
                    List(role, names) => {
                        let postponed = names.iter().map(|name| (key(role, *name), "uid".into())).collect();
                        unread.note_list(&source(role), &postponed, listed.insert(role))
                    }
                    Read(name) => unread.note_change(&key(ROUTE, name)).into_iter().collect(),
                    Lose(role) => unread.note_unavailable(&source(role)),
                };
                assert_eq!(done == ["shop"], waited && !unread.has_some_in("shop"), "{steps:?}");
            }
            assert_eq!(unread.has_some_in("shop"), waits, "{steps:?}");
        }
    }
}
