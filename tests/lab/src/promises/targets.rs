//! Only sound certificates are written, and only to the fields that are the controller's.

use std::collections::BTreeMap;

use super::pairs::WATCH_LAG;
use super::{Checked, Fact, KeyPair, ObjectId, Promise, Target, Tls};

#[derive(Clone, Debug, Default)]
pub(super) struct Targets {
    current: BTreeMap<ObjectId, Target>,
    /// What a controller's last change of `spec.tls` replaced. It may put that back, sound or not.
    replaced: BTreeMap<ObjectId, Option<Tls>>,
    secrets: BTreeMap<ObjectId, KeyPair>,
    /// What a controller's last write to each Secret replaced.
    replaced_in_secrets: BTreeMap<ObjectId, KeyPair>,
    /// When someone else last wrote over each Secret's pair.
    overwritten: BTreeMap<ObjectId, i64>,
}

impl Targets {
    pub fn get(&self, id: &ObjectId) -> Option<&Target> {
        self.current.get(id)
    }

    pub fn secret(&self, id: &ObjectId) -> Option<&KeyPair> {
        self.secrets.get(id)
    }

    pub fn all(&self) -> impl Iterator<Item = (&ObjectId, &Target)> {
        self.current.iter()
    }

    /// The pairs in a target and in its Secrets.
    pub fn held_by<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a KeyPair> {
        let in_secrets = target.secrets.iter().filter_map(|(secret, _)| self.secrets.get(secret));
        target.tls.iter().flat_map(|tls| &tls.inline).chain(in_secrets)
    }

    pub fn secrets_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a KeyPair> {
        self.secrets.iter().filter(move |(id, _)| id.namespace == namespace).map(|(_, pair)| pair)
    }

    /// Whether this is what a controller's last write to the target's `spec.tls` replaced.
    pub fn is_put_back(&self, id: &ObjectId, tls: &Option<Tls>) -> bool {
        self.replaced.get(id) == Some(tls)
    }

    pub fn managed(&self) -> impl Iterator<Item = (&ObjectId, &Target)> {
        self.current.iter().filter(|(_, target)| target.managed)
    }

    pub fn observe(&mut self, now: i64, fact: &Fact) -> Checked {
        let (id, result) = match fact {
            Fact::TargetWritten { by, id, target } => {
                let before = self.current.insert(id.clone(), target.clone());
                if !by.is_controller() {
                    return Ok(());
                }
                (id, self.check_write(now, id, before, target))
            }
            Fact::SecretWritten { by, id, key_pair } => {
                let before = self.secrets.insert(id.clone(), key_pair.clone());
                if !by.is_controller() && before.is_some() {
                    self.overwritten.insert(id.clone(), now);
                }
                if !by.is_controller() || before.as_ref() == Some(key_pair) {
                    return Ok(());
                }
                // Like a Route, a Secret may be given back what it had.
                let earlier = before.and_then(|before| self.replaced_in_secrets.insert(id.clone(), before));
                (id, if earlier.as_ref() == Some(key_pair) { Ok(()) } else { check_key_pair(now, key_pair, &[]) })
            }
            Fact::Deleted { id, .. } => {
                self.current.remove(id);
                self.replaced.remove(id);
                self.secrets.remove(id);
                return Ok(());
            }
            _ => return Ok(()),
        };
        result.or_else(|fault| Promise::NeverWorse.broken(format!("a write to {id} {fault}")))
    }

    fn check_write(&mut self, now: i64, id: &ObjectId, before: Option<Target>, after: &Target) -> Result<(), String> {
        let before = before.ok_or("created it, and it is not labelled as temporary")?;
        let (tls, status, secrets) = (after.tls.clone(), after.status.clone(), after.secrets.clone());
        let expected = Target { tls, status, secrets, ..before.clone() };
        if *after != expected {
            return Err(format!("changed the user's fields from {before:?} to {after:?}"));
        }
        let changed_status = after.status.is_some() && after.status != before.status;
        if !before.managed && (changed_status || after.tls != before.tls) {
            return Err("did more than remove the status of an object that is not managed".into());
        }
        if after.tls == before.tls {
            return Ok(());
        }

        let replaced = self.replaced.insert(id.clone(), before.tls.clone());
        if replaced.as_ref() == Some(&after.tls) {
            return Ok(());
        }
        // With `--use-default-certificate`, a Route that had no TLS gets it with no certificate of its own.
        let is_covered = after.status.as_ref().is_some_and(|status| status.contains("CoveredByDefault"));
        if is_covered && before.tls.is_none() && after.tls == Some(Tls::edge_redirect()) {
            return Ok(());
        }
        let old = before.tls.unwrap_or_else(Tls::edge_redirect);
        let new = after.tls.as_ref().ok_or("removed spec.tls")?;
        if (&new.termination, &new.insecure_policy) != (&old.termination, &old.insecure_policy) {
            return Err(format!("set the termination to {} with {:?}", new.termination, new.insecure_policy));
        }
        let is_unseen = |name: &str| {
            self.overwritten.get(&ObjectId::new("secrets", &id.namespace, name)).is_some_and(|at| *at > now - WATCH_LAG)
        };
        let key_pair = match &new.external {
            Some(name) if is_unseen(name) => return Ok(()),
            Some(name) => self
                .secrets
                .get(&ObjectId::new("secrets", &id.namespace, name))
                .ok_or(format!("named the Secret {name}, which does not exist"))?,
            None => new.inline.as_ref().ok_or("left it with no certificate")?,
        };
        check_key_pair(now, key_pair, &after.hosts)
    }
}

fn check_key_pair(now: i64, key_pair: &KeyPair, hosts: &[String]) -> Result<(), String> {
    if !key_pair.chain_parses {
        Err("holds a chain that does not parse".into())
    } else if !key_pair.key_matches {
        Err("holds a key that is not the certificate's".into())
    } else if key_pair.not_after < now {
        Err("holds an expired certificate".into())
    } else if let Some(host) = hosts.iter().find(|host| !key_pair.covers(host)) {
        Err(format!("holds a certificate for {:?}, not for {host}", key_pair.names))
    } else {
        Ok(())
    }
}
