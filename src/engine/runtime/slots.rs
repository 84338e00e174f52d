//! How many effects may be in flight. `Context::start` checks this one table, and `io` limits nothing, so an effect's
//! deadline never includes a wait of our own making.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use arcstr::ArcStr;

use crate::engine::key::ReconcileKey;
use crate::model::{ClusterEffect, DnsEffect, Effect, KeyAlgorithm, RSA_KEYS_AT_ONCE, TlsChange, origin};

/// A kind of effect. Each kind has its own slots, so that one that hangs holds up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Work {
    ApiRequest,
    /// An event or a status. A flood of them must delay no order.
    Report,
    /// A search for the object that has a host. It lists a whole namespace, which can take the API server seconds.
    HostSearch,
    RsaKey,
    SharedCa,
    TenantsCa,
    DnsLookup,
    DnsProvider,
    SelfCheck,
    ServedCheck,
}

impl Work {
    /// The most effects of this kind in flight: at one server, and for one namespace.
    fn limits(self) -> (usize, usize) {
        match self {
            Self::ApiRequest => (18, 6),
            Self::Report => (6, 2),
            Self::HostSearch => (6, 1),
            Self::RsaKey => (RSA_KEYS_AT_ONCE, 1),
            Self::SharedCa => (64, 24),
            Self::TenantsCa => (256, 8),
            Self::DnsLookup => (256, 16),
            Self::DnsProvider => (1, 4),
            Self::SelfCheck => (128, 32),
            Self::ServedCheck => (48, 8),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    work: Work,
    /// A hash that identifies the shared CA or the DNS provider's account. Any other kind of work has just one server.
    server: u64,
}

impl Slot {
    pub const API: Self = Self { work: Work::ApiRequest, server: 0 };

    pub fn of(effect: &Effect) -> Self {
        let mut server = DefaultHasher::new();
        let work = match effect {
            _ if effect.key_to_make().is_some_and(KeyAlgorithm::is_rsa) => Work::RsaKey,
            Effect::Cluster(ClusterEffect::WriteEvent(_) | ClusterEffect::PatchTarget { tls: TlsChange::Keep, .. }) => {
                Work::Report
            }
            Effect::Cluster(
                ClusterEffect::FindHosts { .. } | ClusterEffect::FindSibling { .. } | ClusterEffect::FindHolder { .. },
            ) => Work::HostSearch,
            Effect::Cluster(_) | Effect::VerifyChain(_) => return Self::API,
            Effect::Ca { issuer, .. } if issuer.is_shared() => {
                issuer.directory().map(origin).hash(&mut server);
                Work::SharedCa
            }
            Effect::Ca { .. } => Work::TenantsCa,
            Effect::Dns(effect) => match &**effect {
                DnsEffect::Locate { .. } | DnsEffect::Check(_) | DnsEffect::ReadCaa(_) => Work::DnsLookup,
                DnsEffect::Confirm { access, .. }
                | DnsEffect::Add(crate::model::TxtValue { access, .. })
                | DnsEffect::AskAbout(crate::model::TxtValue { access, .. }, _)
                | DnsEffect::Remove(crate::model::TxtValue { access, .. }) => {
                    format!("{access:?}").hash(&mut server);
                    Work::DnsProvider
                }
            },
            Effect::Probe(_) => Work::SelfCheck,
            Effect::ProbeServed(_) | Effect::ProbeDefault(_) => Work::ServedCheck,
        };
        Self { work, server: server.finish() }
    }
}

/// The keys of one namespace that wait for one slot.
#[derive(Default)]
struct Line {
    /// Keys whose work has begun. They go first, so that work which holds memory ends before more begins.
    begun: VecDeque<ReconcileKey>,
    at_rest: VecDeque<ReconcileKey>,
    members: HashSet<ReconcileKey>,
}

#[derive(Default)]
struct Waiting {
    lines: HashMap<ArcStr, Line>,
    turns: VecDeque<ArcStr>,
}

#[derive(Default)]
struct Used {
    at_server: HashMap<Slot, usize>,
    by_namespace: HashMap<(Work, ArcStr), usize>,
}

#[derive(Default)]
pub struct Slots {
    used: Used,
    waiting: BTreeMap<Slot, Waiting>,
}

impl Used {
    fn has_room_at(&self, slot: Slot) -> bool {
        self.at_server.get(&slot).is_none_or(|used| *used < slot.work.limits().0)
    }

    fn has_room_for(&self, slot: Slot, namespace: &ArcStr) -> bool {
        self.by_namespace.get(&(slot.work, namespace.clone())).is_none_or(|used| *used < slot.work.limits().1)
    }
}

fn count_down<K: Eq + Hash>(counts: &mut HashMap<K, usize>, key: K) {
    if let Some(left) = counts.remove(&key).filter(|count| *count > 1) {
        counts.insert(key, left - 1);
    }
}

impl Slots {
    pub fn has_room(&self, slot: Slot, namespace: &ArcStr) -> bool {
        self.used.has_room_at(slot) && self.used.has_room_for(slot, namespace)
    }

    pub fn take(&mut self, slot: Slot, namespace: ArcStr) {
        *self.used.at_server.entry(slot).or_default() += 1;
        *self.used.by_namespace.entry((slot.work, namespace)).or_default() += 1;
    }

    pub fn give_back(&mut self, slot: Slot, namespace: ArcStr) {
        count_down(&mut self.used.at_server, slot);
        count_down(&mut self.used.by_namespace, (slot.work, namespace));
    }

    /// Puts the key in line for the slot. [`Self::next_with_room`] returns it once there is room.
    pub fn wait_for(&mut self, slot: Slot, key: &ReconcileKey, has_begun: bool) {
        let Waiting { lines, turns } = self.waiting.entry(slot).or_default();
        let line = lines.entry(key.namespace()).or_insert_with_key(|namespace| {
            turns.push_back(namespace.clone());
            Line::default()
        });
        if line.members.insert(key.clone()) {
            if has_begun { &mut line.begun } else { &mut line.at_rest }.push_back(key.clone());
        }
    }

    /// A key that has waited for a slot which is free now. Namespaces take turns.
    pub fn next_with_room(&mut self) -> Option<ReconcileKey> {
        let mut free = self.waiting.iter_mut().filter(|(slot, _)| self.used.has_room_at(**slot));
        let (slot, waiting, turn) = free.find_map(|(slot, waiting)| {
            let turn = waiting.turns.iter().position(|namespace| self.used.has_room_for(*slot, namespace))?;
            Some((*slot, waiting, turn))
        })?;
        let namespace = waiting.turns.remove(turn)?;
        let line = waiting.lines.get_mut(&namespace)?;
        let key = line.begun.pop_front().or_else(|| line.at_rest.pop_front())?;
        line.members.remove(&key);
        if !line.members.is_empty() {
            waiting.turns.push_back(namespace);
        } else if waiting.lines.remove(&namespace).is_some() && waiting.lines.is_empty() {
            self.waiting.remove(&slot);
        }
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, ObjectKey};

    #[test]
    fn namespaces_take_turns_for_a_slot_and_begun_work_goes_first() {
        let key = |namespace: &str, name: &str| ReconcileKey::Target(ObjectKey::new(Kind::ROUTE, namespace, name));
        let (mut slots, only) = (Slots::default(), Slot { work: Work::DnsProvider, server: 0 });
        slots.take(only, "noisy".into());
        for (namespace, name, has_begun) in [
            ("noisy", "a", false),
            ("noisy", "b", false),
            ("noisy", "a", false),
            ("noisy", "c", true),
            ("shop", "d", false),
        ] {
            slots.wait_for(only, &key(namespace, name), has_begun);
        }
        assert_eq!(slots.next_with_room(), None);

        slots.give_back(only, "noisy".into());

        let order: Vec<_> = std::iter::from_fn(|| slots.next_with_room()).collect();
        assert_eq!(order, [key("noisy", "c"), key("shop", "d"), key("noisy", "a"), key("noisy", "b")]);
    }
}
