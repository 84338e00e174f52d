//! Notices when we make the same write again, because something undoes it, and slows that write down.

use std::collections::HashMap;

use crate::engine::policy::backoff::repeat_delay;
use crate::model::{
    ClusterEffect, Diagnostic, Duration, Effect, Kind, ObjectKey, Outcome, Reply, Time, TlsChange, hash, minutes,
    seconds, wording,
};

/// Writes of different kinds to one object are counted apart.
#[derive(Clone, Copy, Hash, PartialEq)]
enum Written {
    Certificate,
    Status,
    Content,
    Deletion,
}

struct Write<'a> {
    object: &'a ObjectKey,
    /// The object's UID. Empty for a write that may create the object.
    uid: &'a str,
    written: Written,
    content: u64,
    /// The version that the write replaces. Set only for records, which nobody but us should write.
    own_version: Option<u64>,
}

struct Last {
    content: u64,
    /// The version that the write produced.
    version: u64,
    at: Time,
    repeats: u32,
    repeated_at: Time,
    delivers: bool,
}

/// The last write of each kind to each object. The key is a hash, to save memory.
#[derive(Default)]
pub struct RepeatedWrites {
    last: HashMap<u64, Last>,
    prune_at: Time,
}

impl<'a> Write<'a> {
    /// Describes the effect's write. None for a read, and for a write that is paced elsewhere.
    fn of(effect: &'a Effect) -> Option<Self> {
        use ClusterEffect::*;
        let Effect::Cluster(cluster_effect) = effect else { return None };
        let (object, written, content) = match cluster_effect {
            // Ignore the content of a create: a record that keeps being deleted comes back with a new order each time.
            WriteRecord { key, preconditions: None, .. } => (key, Written::Content, 0),
            WriteRecord { key, record, .. } => (key, Written::Content, hash(serde_json::to_vec(record).ok())),
            CreateExposer { plan } => (&plan.key, Written::Content, hash(plan.revision())),
            EnsureBackend { key, form, .. } => (key, Written::Content, hash(format!("{form:?}"))),
            WriteSecret { key, from, owner, options, .. } => {
                return Some(Self {
                    object: key,
                    uid: "",
                    written: Written::Certificate,
                    content: hash((&from.fingerprint, owner, options)),
                    own_version: None,
                });
            }
            PatchTarget { key, tls, status, .. } => match tls {
                TlsChange::Keep => (key, Written::Status, hash(status)),
                TlsChange::Inline(from) | TlsChange::First(from) => {
                    (key, Written::Certificate, hash(&from.fingerprint))
                }
                TlsChange::External(name) => (key, Written::Certificate, hash(name)),
                TlsChange::Switch(secrets) => (key, Written::Certificate, hash(secrets)),
                TlsChange::Edge => (key, Written::Certificate, 1),
                TlsChange::Undo => (key, Written::Certificate, 0),
            },
            WriteIssuerStatus { key, condition, .. } => {
                (key, Written::Status, hash((condition.generation, &condition.message)))
            }
            EmptyBackup { key, .. } | CreatePlaceholder { key, .. } | UndoSecret { key, .. } => {
                (key, Written::Content, 0)
            }
            Delete { key, .. } => (key, Written::Deletion, 0),
            BackUp { .. } | GrantRouter { .. } | WriteEvent(_) => return None,
            ReadNamespace(_)
            | ReadInstall(_)
            | ReadSecret(_)
            | Reread(_)
            | FindSibling { .. }
            | CheckKeystore { .. }
            | FindHosts { .. }
            | FindHolder { .. }
            | TryWrite { .. } => {
                return None;
            }
        };
        let known = effect.preconditions();
        let own_version = known.filter(|_| object.kind == Kind::Record).map(|known| known.version);
        Some(Self { object, uid: known.map_or("", |known| &known.uid), written, content, own_version })
    }

    fn slot(&self, written: Written) -> u64 {
        hash((self.object, self.uid, written))
    }
}

impl Last {
    /// Whether `write` repeats this one. For a record, any change by someone else in between counts too: records hold
    /// timestamps, so a reverted one is rewritten with different content.
    fn is_repeated_by(&self, write: &Write<'_>) -> bool {
        self.content == write.content || write.own_version.is_some_and(|version| version != self.version)
    }

    fn delay(&self) -> Duration {
        repeat_delay(self.repeats, self.delivers)
    }

    /// Whether `time` is recent enough to count toward repeats.
    /// A certificate counts for longer, since GitOps tools may take minutes to remove it again.
    fn is_recent(&self, time: Time, now: Time) -> bool {
        now < time + if self.delivers { minutes(10) } else { self.delay() + seconds(30) }
    }

    fn is_slowed(&self, now: Time) -> bool {
        !self.delay().is_zero() && self.is_recent(self.repeated_at, now)
    }
}

impl RepeatedWrites {
    pub fn note_outcome(&mut self, effect: &Effect, outcome: &Outcome, now: Time) {
        let (Some(write), Ok(Reply::Wrote(change) | Reply::Backend { service: change, .. })) =
            (Write::of(effect), outcome)
        else {
            return;
        };
        if now >= self.prune_at {
            self.last.retain(|_, last| last.is_recent(last.at, now));
            self.last.shrink_to_fit();
            self.prune_at = now + seconds(10);
        }
        match write.written {
            // Delivering a certificate writes the status too, so the next status write is not a repeat.
            Written::Certificate => _ = self.last.remove(&write.slot(Written::Status)),
            // Creating a backend or record again after we deleted it is not a repeat: they come and go with orders.
            // For an exposer it is, since its name belongs to one challenge.
            Written::Deletion if write.object.kind.exposer_kind().is_none() => {
                self.last.remove(&Write { uid: "", ..write }.slot(Written::Content));
            }
            _ => {}
        }
        let (content, version, delivers) = (write.content, change.version, write.written == Written::Certificate);
        let mut new = Last { content, version, at: now, repeats: 0, repeated_at: now, delivers };
        if let Some(last) = self.last.get(&write.slot(write.written)) {
            if last.is_recent(last.repeated_at, now) {
                (new.repeats, new.repeated_at) = (last.repeats, last.repeated_at);
            }
            // `EnsureBackend` only reads a backend that is already correct, and that is not a write.
            let wrote = last.version != version || !matches!(outcome, Ok(Reply::Backend { .. }));
            if wrote && last.is_repeated_by(&write) && last.is_recent(last.at, now) {
                (new.repeats, new.repeated_at) = (new.repeats + 1, now);
            }
        }
        self.last.insert(write.slot(write.written), new);
    }

    /// If the effect repeats a write too soon: until when it must wait, and why.
    pub fn delay_of(&self, effect: &Effect, now: Time) -> Option<(Time, Diagnostic)> {
        let write = Write::of(effect)?;
        let last = self
            .last
            .get(&write.slot(write.written))
            .filter(|last| last.is_repeated_by(&write) && last.is_slowed(now))?;
        Some((last.at + last.delay(), wording::write_is_undone(&write.object.kind.to_string(), &write.object.name)))
    }

    /// Whether something keeps undoing the certificate or the status in a target, or in a Secret if `uid` is empty.
    pub fn is_undone(&self, object: &ObjectKey, uid: &str, now: Time) -> bool {
        let slots = [Written::Certificate, Written::Status].map(|written| hash((object, uid, written)));
        slots.iter().filter_map(|slot| self.last.get(slot)).any(|last| last.is_slowed(now))
    }
}
