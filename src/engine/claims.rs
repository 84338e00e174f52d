//! Who may use a name now. Namespaces share an account, and the CA hands one account the same order
//! and authorization again, so without these rules one namespace could ride on another's validation.
//!
//! A claim is a recorded order. Two leaders could each record one, so a certificate publishes
//! nothing until the watch has echoed its own record: by then it has seen every earlier claim.

use super::board::Board;
use super::world::World;
use crate::model::{
    CertificateKey, Change, Dropped, Duration, ExposerManager, Object, ObjectKey, Record, Time, minutes,
};

/// Routers go on serving a deleted exposer until they reload.
const LINGER: Duration = minutes(1);

fn others<'a>(world: &'a World, key: &'a CertificateKey) -> impl Iterator<Item = (&'a String, &'a CertificateKey)> {
    let pairs = key.names.iter().flat_map(|name| world.index.with_name(name).map(move |other| (name, other)));
    pairs.filter(move |(_, other)| *other != key)
}

/// A name on which another record has an order with this account.
pub fn recorded_rival<'a>(world: &'a World, key: &'a CertificateKey, account: &str) -> Option<&'a String> {
    let claims = |record: &Record| record.order.as_ref().is_some_and(|order| order.account == account);
    others(world, key).find(|(_, other)| world.record(other).is_some_and(claims)).map(|(name, _)| name)
}

/// A name that cannot be claimed now.
pub fn taken<'a>(
    world: &'a World,
    board: &Board,
    key: &'a CertificateKey,
    account: &str,
    now: Time,
) -> Option<&'a String> {
    let in_use = |other: &CertificateKey| {
        let placing = board.placing.get(other).is_some_and(|theirs| theirs == account);
        let lingering = other.namespace != key.namespace
            && world.record(other).is_some_and(|record| lingers(world, board, other, record, account, now));
        placing || lingering
    };
    recorded_rival(world, key, account)
        .or_else(|| others(world, key).find(|(_, other)| in_use(other)).map(|(name, _)| name))
}

/// For a change that is about to be taken in.
pub fn note_drop(world: &World, board: &mut Board, change: &Change, now: Time) {
    let Some(Object::Record(stored)) = &change.object else { return };
    let Some(record) = stored.content.as_ref().ok().filter(|record| record.dropped.is_some()) else { return };
    let key = record.key();
    if world.record(&key).is_none_or(|before| before.dropped != record.dropped) {
        board.drops_seen.retain(|_, seen| now < *seen + LINGER);
        board.drops_seen.insert(key, now);
    }
}

/// Counted from when this process learnt of it too, since the writer's clock may have been behind.
pub fn lingers_until(board: &Board, key: &CertificateKey, dropped: &Dropped) -> Time {
    dropped.at.max(board.drops_seen.get(key).copied().unwrap_or(board.working_since)) + LINGER
}

/// Whether the challenges of a dropped order may still be answered.
fn lingers(world: &World, board: &Board, key: &CertificateKey, record: &Record, account: &str, now: Time) -> bool {
    let Some(dropped) = record.dropped.as_ref().filter(|dropped| dropped.account == account) else {
        return false;
    };
    let still_there = |exposer: &str| {
        let key = ObjectKey::new(world.exposer_kind(), record.namespace.clone(), exposer);
        world.exposer(&key).is_some_and(|exposer| exposer.manager == ExposerManager::ThisInstall)
    };
    now < lingers_until(board, key, dropped) || record.pins.iter().any(|pin| still_there(&pin.exposer))
}

/// A name that another namespace has proved and still uses, while this one has not.
pub fn held_elsewhere<'a>(world: &'a World, key: &'a CertificateKey, account: &str) -> Option<&'a String> {
    let holds = |holder: &CertificateKey| {
        let current = world.record(holder).and_then(|record| record.current.as_ref());
        current.is_some_and(|current| current.account.as_deref() == Some(account))
            && !world.index.targets_of(holder).is_empty()
    };
    key.names.iter().find(|name| {
        let holders: Vec<_> = world.index.with_name(name).filter(|holder| holds(holder)).collect();
        !holders.is_empty() && holders.iter().all(|holder| holder.namespace != key.namespace)
    })
}

/// Whether this namespace itself proved the authorization, for this certificate or another.
pub fn is_earned(world: &World, record: &Record, name: &str, authorization: &str) -> bool {
    let siblings = world.index.with_name(name).filter(|other| other.namespace == record.namespace);
    // A record of an earlier namespace of the same name is no sibling.
    let same_namespace = |other: &&Record| other.namespace_uid.is_some() && other.namespace_uid == record.namespace_uid;
    let mut records = siblings.filter_map(|other| world.record(other)).filter(same_namespace).chain([record]);
    records.any(|record| record.own_authorizations.contains(authorization))
}
