//! What becomes of a record from a backup. A restore never replaces something newer.

use arcstr::ArcStr;

use crate::model::{Leftover, Record, Time};

#[derive(Debug, PartialEq)]
pub enum Restored {
    /// The record that is there stays as it is.
    Kept,
    /// The certificate that is there stays, and is given to the namespace that now has its name.
    Reassigned(Record),
    /// This record is written, with the backup's keys.
    FromBackup(Record),
}

/// `there` is the cluster's own record for the same names, and `uid` that of the Namespace as it is now.
pub fn decide(backup: Record, there: Option<Record>, uid: &ArcStr, now: Time) -> Restored {
    let Some(there) = there else { return Restored::FromBackup(for_namespace(backup, uid, now)) };
    let is_better = backup.current.as_ref().is_some_and(|old| {
        let serial = &old.certificate.serial;
        there.current.as_ref().is_none_or(|own| own.certificate.not_before < old.certificate.not_before)
            && !there.has_revoked(serial)
            && !there.replaced.contains(serial)
    });
    let is_for_this_namespace = there.namespace_uid.as_ref() == Some(uid);
    if !is_better {
        let stays = is_for_this_namespace || there.current.is_none() || there.namespace_uid.is_none();
        return if stays { Restored::Kept } else { Restored::Reassigned(for_namespace(there, uid, now)) };
    }
    let mut record = for_namespace(backup, uid, now);
    let there = for_namespace(there, uid, now);
    // What this cluster has published or revoked must still be cleaned up or remembered.
    record.leftovers.extend(there.leftovers);
    record.revocations.retain(|it| there.revocations.iter().all(|own| own.serial != it.serial));
    record.revocations.extend(there.revocations);
    Restored::FromBackup(Record { pins: there.pins, ..record })
}

/// The record with no order and no member, as after its objects were deleted.
fn for_namespace(mut record: Record, uid: &ArcStr, now: Time) -> Record {
    let published = record.challenges().iter().filter_map(|it| Some(Leftover { txt: it.txt()?.clone(), since: now }));
    record.leftovers.extend(published.collect::<Vec<_>>());
    Record {
        namespace_uid: Some(uid.clone()),
        targets: Vec::new(),
        unused_since: Some(now),
        order: None,
        next_key: None,
        backoff: None,
        dropped: None,
        pins: record.pins.into_iter().map(|pin| crate::model::Pin { version: None, ..pin }).collect(),
        ..record
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;

    #[test]
    fn a_restore_replaces_only_what_is_missing_or_older() {
        let holding = |serial, from, uid: &str| {
            let mut record = Record { namespace_uid: Some(uid.into()), ..record() };
            record.current.as_mut().unwrap().certificate = certificate(serial, from, 90.).into();
            record
        };
        let empty = Record { current: None, backoff: Some(backoff().into()), ..holding("", 0., "new") };
        let revoked = with(empty.clone(), |it| it.revoked.remember("backup", 8));
        for (case, there, want) in [
            ("a new cluster has no record", None, Some("backup")),
            ("or one whose orders fail until DNS has moved", Some(empty), Some("backup")),
            ("an older certificate gives way", Some(holding("old", 1., "new")), Some("backup")),
            ("a newer one stays", Some(holding("newer", 9., "new")), None),
            ("so does the same one", Some(holding("backup", 5., "new")), None),
            ("a newer one of the earlier namespace is handed over", Some(holding("newer", 9., "old")), Some("newer")),
            ("one that has been revoked since stays away", Some(revoked), None),
        ] {
            let record = match decide(holding("backup", 5., "old"), there, &"new".into(), day(10.)) {
                Restored::Kept => None,
                Restored::Reassigned(record) | Restored::FromBackup(record) => Some(record),
            };
            assert!(record.iter().all(|it| it.namespace_uid == Some("new".into()) && it.backoff.is_none()), "{case}");
            assert_eq!(record.map(|it| it.current.unwrap().certificate.serial.clone()).as_deref(), want, "{case}");
        }
    }
}
