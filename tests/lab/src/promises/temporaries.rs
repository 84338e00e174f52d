//! One exposer for a host and path, nothing left, and nothing foreign deleted.

use std::collections::{BTreeMap, BTreeSet};

use super::{Actor, Checked, Fact, ObjectId, Promise, Temporary};

#[derive(Clone, Debug, Default)]
pub(super) struct Temporaries {
    alive: BTreeMap<ObjectId, Temporary>,
    /// Who created each temporary object, record and TLS Secret that exists.
    makers: BTreeMap<ObjectId, Actor>,
    txt_values: BTreeSet<(String, String)>,
}

impl Temporaries {
    pub fn observe(&mut self, fact: &Fact) -> Checked {
        match fact {
            Fact::TemporaryWritten { by, id, temporary } => {
                self.note_maker(id, by);
                self.alive.insert(id.clone(), temporary.clone());
                if by.is_controller() {
                    return self.check_exposer(id, temporary);
                }
            }
            Fact::SecretWritten { by, id, .. } => self.note_maker(id, by),
            // A record restored from a backup still belongs to the install whose namespace it is in.
            Fact::RecordWritten { id, .. } => self.note_maker(id, &Actor::controller(&id.namespace)),
            Fact::Deleted { by, id } => {
                self.alive.remove(id);
                let manager = self.makers.remove(id).unwrap_or(Actor::Other);
                if by.is_controller() && manager != *by && manager != Actor::Predecessor {
                    return Promise::NothingLeft.broken(format!("{by:?} deleted {id}, made by {manager:?}"));
                }
            }
            Fact::TxtAdded { host, value } => {
                self.txt_values.insert((host.clone(), value.clone()));
            }
            Fact::TxtRemoved { host, value } if !self.txt_values.remove(&(host.clone(), value.clone())) => {
                return Promise::NothingLeft.broken(format!("someone else's TXT value for {host} was removed"));
            }
            _ => {}
        }
        Ok(())
    }

    fn note_maker(&mut self, id: &ObjectId, by: &Actor) {
        self.makers.entry(id.clone()).or_insert_with(|| by.clone());
    }

    fn check_exposer(&self, id: &ObjectId, temporary: &Temporary) -> Checked {
        let Temporary::Exposer { host, path, has_key } = temporary else {
            return Ok(());
        };
        if *has_key {
            return Promise::NeverWorse.broken(format!("the exposer {id} was given a key"));
        }
        let competing = self.alive.iter().find(|(other_id, other)| {
            *other_id != id
                && other_id.namespace == id.namespace
                && self.makers[*other_id] != Actor::Other
                && matches!(other, Temporary::Exposer { host: h, path: p, .. } if h == host && p == path)
        });
        match competing {
            Some((competing, _)) => Promise::OneExposer.broken(format!("{id} and {competing} both claim {host}{path}")),
            None => Ok(()),
        }
    }

    /// `has_work` says whether a host still awaits a certificate, in the given namespace or in any.
    pub fn nothing_left(&self, has_work: impl Fn(Option<&str>, &str) -> bool) -> Checked {
        let is_needed_exposer = |id: &ObjectId, temporary: &Temporary| matches!(temporary, Temporary::Exposer { host, .. } if has_work(Some(&id.namespace), host));
        let busy: BTreeSet<&str> = self
            .alive
            .iter()
            .filter(|(id, temporary)| is_needed_exposer(id, temporary))
            .map(|(id, _)| id.namespace.as_str())
            .collect();
        let objects = self
            .alive
            .iter()
            .filter(|(id, _)| self.makers[*id].is_controller())
            .filter(|(id, temporary)| match temporary {
                Temporary::Exposer { .. } => !is_needed_exposer(id, temporary),
                Temporary::Backend => !busy.contains(id.namespace.as_str()),
            })
            .map(|(id, _)| id.to_string());
        let values = self
            .txt_values
            .iter()
            .filter(|(host, _)| !has_work(None, host))
            .map(|(host, _)| format!("a TXT value for {host}"));

        let left: Vec<String> = objects.chain(values).collect();
        if left.is_empty() {
            return Ok(());
        }
        Promise::NothingLeft.broken(format!("left behind: {}", left.join(", ")))
    }
}
