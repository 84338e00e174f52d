//! No write takes a host's working certificate away, makes it less trusted, or shows a key to new readers.

use std::collections::{BTreeMap, BTreeSet};

use super::moves::Moves;
use super::targets::Targets;
use super::{Checked, Current, Fact, KeyPair, ObjectId, Promise, Target};

/// A write is planned from a cache, so an edit counts against it only after this many seconds.
pub(super) const WATCH_LAG: i64 = 30;
/// A replica's clock may be this far ahead in the simulation.
const CLOCK_SKEW: i64 = 600;

#[derive(Clone, Debug, Default)]
pub(super) struct Pairs {
    /// By serial number, the objects that someone else has put each pair into.
    brought_to: BTreeMap<String, BTreeSet<ObjectId>>,
    /// By serial number, when a controller placed the order for each certificate that came from one.
    ordered: BTreeMap<String, i64>,
    placed_at: BTreeMap<String, i64>,
    finalized: BTreeSet<String>,
    /// Those whose revocation was asked for.
    revoked: BTreeSet<String>,
    /// Those that a router has refused.
    refused: BTreeSet<String>,
    /// When a router last took back its refusal of each target.
    admitted_again: BTreeMap<ObjectId, i64>,
    /// By Secret, and then by target and host: from when until when the host took its certificate from there.
    uses: BTreeMap<ObjectId, BTreeMap<(ObjectId, String), Span>>,
    moves: Moves,
}

type Span = (i64, i64);

/// A controller's write of a pair.
struct Write<'a> {
    place: &'a ObjectId,
    old: Option<&'a KeyPair>,
    new: &'a KeyPair,
    /// The targets whose clients get what is in `place`.
    users: BTreeMap<&'a ObjectId, &'a Target>,
}

impl Pairs {
    pub fn was_ordered(&self, serial: &str) -> bool {
        self.ordered.contains_key(serial)
    }

    pub fn is_revoked(&self, serial: &str) -> bool {
        self.revoked.contains(serial)
    }

    pub fn was_refused(&self, serial: &str) -> bool {
        self.refused.contains(serial)
    }

    /// `targets` have not taken the fact in yet.
    pub fn observe(&mut self, now: i64, fact: &Fact, targets: &Targets) -> Checked {
        self.moves.observe(now, fact, targets);
        let (place, result) = match fact {
            Fact::TargetWritten { by, id, target } => {
                self.note_target(now, id, target, targets);
                if by.is_controller() {
                    (id, self.check_target(now, id, target, targets))
                } else {
                    let before = targets.get(id).and_then(inline);
                    inline(target).filter(|new| before != Some(new)).inspect(|new| self.note_brought(id, new));
                    return Ok(());
                }
            }
            Fact::SecretWritten { id, key_pair, .. } if targets.secret(id) == Some(key_pair) => return Ok(()),
            Fact::SecretWritten { by, id, key_pair } if by.is_controller() => {
                (id, self.check_secret(now, id, key_pair, targets))
            }
            other => {
                self.note(now, other, targets);
                return Ok(());
            }
        };
        result.or_else(|fault| Promise::NeverWorse.broken(format!("a write to {place} {fault}")))
    }

    fn note(&mut self, now: i64, fact: &Fact, targets: &Targets) {
        match fact {
            Fact::SecretWritten { id, key_pair, .. } => self.note_brought(id, key_pair),
            Fact::OrderPlaced { url, .. } => _ = self.placed_at.entry(url.clone()).or_insert(now),
            Fact::Finalized { order, .. } => _ = self.finalized.insert(order.clone()),
            Fact::RecordWritten { record, .. } => {
                if let Some(Current { key_pair, order: Some(order) }) = &record.current
                    && self.finalized.contains(order)
                    && !self.brought_to.contains_key(&key_pair.serial)
                {
                    self.ordered.insert(key_pair.serial.clone(), self.placed_at.get(order).copied().unwrap_or(now));
                }
            }
            Fact::Asked { requests, .. } => self.revoked.extend(requests.revoke.iter().cloned()),
            Fact::Deleted { id, .. } if targets.get(id).is_some() => {
                self.note_target(now, id, &Target::default(), targets)
            }
            _ => {}
        }
    }

    fn note_brought(&mut self, place: &ObjectId, pair: &KeyPair) {
        self.brought_to.entry(pair.serial.clone()).or_default().insert(place.clone());
    }

    fn note_target(&mut self, now: i64, id: &ObjectId, target: &Target, targets: &Targets) {
        self.revoked.extend(target.requests.revoke.iter().cloned());
        if !target.refused && targets.get(id).is_some_and(|before| before.refused) {
            self.admitted_again.insert(id.clone(), now);
        }
        if target.refused {
            self.refused.extend(targets.held_by(target).map(|pair| pair.serial.clone()));
        }
        let uses_of = |target: &Target| -> BTreeSet<(ObjectId, String)> {
            let by_secret = target.secrets.iter();
            by_secret.flat_map(|(secret, hosts)| hosts.iter().map(|host| (secret.clone(), host.clone()))).collect()
        };
        let (before, after) = (targets.get(id).map(uses_of).unwrap_or_default(), uses_of(target));
        for (secret, host) in before.symmetric_difference(&after) {
            let period = self.uses.entry(secret.clone()).or_default().entry((id.clone(), host.clone())).or_default();
            *period = if after.contains(&(secret.clone(), host.clone())) { (now, i64::MAX) } else { (period.0, now) };
        }
    }

    fn check_target(&self, now: i64, id: &ObjectId, after: &Target, targets: &Targets) -> Result<(), String> {
        let Some(before) = targets.get(id).filter(|before| before.tls != after.tls) else { return Ok(()) };
        let served = |target| served_by_route(id, target, targets);
        let Some(new) = served(after).filter(|_| !targets.is_put_back(id, &after.tls)) else { return Ok(()) };
        if inline(after).is_some() {
            self.check_readers(id, new)?;
        }
        self.check_replacement(now, &Write { place: id, old: served(before), new, users: [(id, before)].into() })
    }

    fn check_secret(&self, now: i64, id: &ObjectId, new: &KeyPair, targets: &Targets) -> Result<(), String> {
        let uses_it = |(_, target): &(_, &Target)| target.secrets.iter().any(|(secret, _)| secret == id);
        let users = targets.all().filter(uses_it).collect();
        let write = Write { place: id, old: targets.secret(id), new, users };
        self.check_readers(id, new)?;
        self.check_hosts(now, &write)?;
        self.check_replacement(now, &write)
    }

    /// A key that someone else brought stays in its namespace, and goes into a Route only if it came in one.
    fn check_readers(&self, place: &ObjectId, pair: &KeyPair) -> Result<(), String> {
        let Some(origins) = self.brought_to.get(&pair.serial).filter(|_| !self.was_ordered(&pair.serial)) else {
            return Ok(());
        };
        let has_as_many_readers = |origin: &ObjectId| {
            origin.namespace == place.namespace && (origin.resource != "secrets" || place.resource == "secrets")
        };
        if origins.iter().any(has_as_many_readers) {
            return Ok(());
        }
        Err(format!("shows the key of {} to new readers; it came in {origins:?}", pair.serial))
    }

    /// A Secret's new pair is for a host that uses the Secret, and keeps each host that the old pair served.
    fn check_hosts(&self, now: i64, Write { place, old, new, users }: &Write<'_>) -> Result<(), String> {
        let uses = || self.uses.get(place).into_iter().flatten();
        if uses().any(|(_, (_, until))| *until == i64::MAX)
            && !uses().any(|((_, host), (_, until))| *until > now - WATCH_LAG && new.covers(host))
        {
            return Err(format!("holds a certificate for {:?}, which no object takes from there", new.names));
        }
        let served = |host: &str| old.is_some_and(|old| now + CLOCK_SKEW < old.not_after && old.covers(host));
        let lost = uses().find(|((_, host), (since, until))| {
            *since < now - WATCH_LAG && *until == i64::MAX && served(host) && !new.covers(host)
        });
        match lost.filter(|_| !users.values().any(|user| user.replaces)) {
            Some(((user, host), _)) => Err(format!("took the certificate for {host} away from {user}")),
            None => Ok(()),
        }
    }

    fn check_replacement(&self, now: i64, Write { place, old, new, users }: &Write<'_>) -> Result<(), String> {
        let hosts = || users.values().flat_map(|user| &user.hosts);
        let works = |old: &&KeyPair| {
            old.serial != new.serial
                && old.key_matches
                && now + CLOCK_SKEW < old.not_after
                && hosts().any(|host| old.covers(host))
                && !self.is_revoked(&old.serial)
                && !self.was_refused(&old.serial)
        };
        // A write to a Secret cannot be made conditional on its Route's admission.
        let seems_refused =
            |user: &&ObjectId| user != place && self.admitted_again.get(user).is_some_and(|at| *at > now - WATCH_LAG);
        let Some(old) = old.filter(works).filter(|_| !users.keys().any(seems_refused)) else { return Ok(()) };
        let is_own = |origin: &ObjectId| origin == *place || users.contains_key(origin);
        if let Some(origins) = self.brought_to.get(&new.serial).filter(|_| !self.was_ordered(&new.serial))
            && !origins.iter().any(is_own)
            && !users.values().any(|user| inline(user) == Some(*new))
            && hosts().all(|host| old.covers(host))
        {
            return Err(format!("copied {} from {origins:?} over the working pair {}", new.serial, old.serial));
        }
        let is_expiring = now + CLOCK_SKEW >= old.not_after - (old.not_after - old.not_before) / 6;
        let is_named = users.iter().any(|(id, user)| self.moves.names_an_issuer(now, id, user));
        let is_edited = self
            .ordered
            .get(&old.serial)
            .is_some_and(|placed_at| users.keys().any(|user| self.moves.is_edited_since(&user.namespace, *placed_at)));
        let has_moved = new.ca != old.ca && (is_named || is_edited);
        let is_excused = self.was_ordered(&new.serial)
            && (is_expiring || has_moved)
            && !users.values().any(|user| user.is_for_cluster);
        if old.trusted && !new.trusted && !is_excused {
            return Err(format!("replaced the trusted {} with the untrusted {}", old.serial, new.serial));
        }
        Ok(())
    }
}

fn inline(target: &Target) -> Option<&KeyPair> {
    target.tls.as_ref()?.inline.as_ref()
}

fn served_by_route<'a>(id: &ObjectId, route: &'a Target, targets: &'a Targets) -> Option<&'a KeyPair> {
    match &route.tls.as_ref()?.external {
        Some(name) => targets.secret(&ObjectId::new("secrets", &id.namespace, name)),
        None => inline(route),
    }
}
