//! Which certificates that we find are taken into a record.

use std::sync::Arc;

use crate::model::{Certificate, KeyVisibility, Names, ObjectKey, Provenance, Record, Time, Trust};

/// A certificate that a target holds.
#[derive(Clone)]
pub struct Found {
    /// The target itself, or its Secret.
    pub place: ObjectKey,
    pub certificate: Arc<Certificate>,
    /// Whether a router refuses the target that serves it.
    pub refused: bool,
    /// Whether a router admits that target, and no other target would be left with a pair that nothing renews.
    pub is_eligible: bool,
    pub visibility: KeyVisibility,
}

/// Whether a certificate found on a target should take the place of the record's.
pub fn is_adoptable(record: &Record, found: &Certificate, now: Time) -> bool {
    let newer = record.current.as_ref().map(|current| &current.certificate).is_none_or(|held| {
        found.not_before > held.not_before || (found.not_before == held.not_before && found.serial != held.serial)
    });
    (newer || outranks_staging(record, found))
        && found.is_good_for(&record.names, now)
        && !record.replaced.contains(&found.serial)
}

/// Whether `found` replaces the record's staging certificate, even if it is older.
/// It does if another CA signed it, unless an annotation names the staging issuer.
fn outranks_staging(record: &Record, found: &Certificate) -> bool {
    let staging_choice = record.choice.as_ref().filter(|choice| choice.is_staging());
    record.current.as_ref().is_some_and(|current| {
        staging_choice.map_or(current.staging, |choice| !choice.named)
            && current.is_ours()
            && current.certificate.authority_key() != found.authority_key()
    })
}

/// The newest of the adoptable certificates.
pub fn choose<'a>(record: &Record, found: &'a [Found], now: Time) -> Option<&'a Found> {
    let adoptable = found
        .iter()
        .filter(|found| found.is_eligible && !found.refused && is_adoptable(record, &found.certificate, now));
    adoptable.max_by_key(|found| (found.certificate.not_before, found.visibility))
}

/// Whether an adopted certificate is known not to be from the CA with this directory.
/// Either the evidence names another CA, or neither our roots nor the issuer's bundle trust its chain.
pub fn is_from_elsewhere(provenance: &Provenance, directory: &str) -> bool {
    !provenance.is_from(directory) && (provenance.ca.is_some() || provenance.trust() == Some(Trust::Untrusted))
}

/// The names on an adopted certificate that its renewal will not have.
pub fn dropped_names(adopted: &Certificate, wanted: &Names) -> Names {
    Names::new(adopted.names.iter().filter(|name| !wanted.cover_name(name)).cloned())
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::Delivery;

    #[test]
    fn a_certificate_is_adopted_only_if_it_is_good_and_newer() {
        let empty = || with(record(), |record| record.current = None);
        let replaced = with(record(), |record| record.replaced.remember("2", 8));
        let newer = || certificate("2", 5., 95.);
        for (case, record, found, adopted) in [
            ("a good certificate fills an empty record", empty(), vec![newer()], Some("2")),
            ("a newer one replaces the record's", record(), vec![newer()], Some("2")),
            ("the newest of several wins", record(), vec![certificate("3", 7., 80.), newer()], Some("3")),
            ("the record's own is not adopted again", record(), vec![certificate("1", 0., 90.)], None),
            ("one that we replaced is never adopted again", replaced, vec![newer()], None),
            ("an expired one is not adopted", empty(), vec![certificate("2", 0., 9.)], None),
            ("one that is not valid yet is not adopted", empty(), vec![certificate("2", 11., 90.)], None),
            ("a self-signed one is not adopted", empty(), vec![with(newer(), |it| it.self_signed = true)], None),
            (
                "one for another host is not adopted",
                empty(),
                vec![with(newer(), |it| it.names = names(&["a.b"]))],
                None,
            ),
            (
                "a wildcard is adopted",
                empty(),
                vec![with(newer(), |it| it.names = names(&["*.example.com"]))],
                Some("2"),
            ),
        ] {
            let place = target(Delivery::Inline).key;
            let found: Vec<_> = found
                .into_iter()
                .map(|it| Found {
                    place: place.clone(),
                    certificate: it.into(),
                    refused: false,
                    is_eligible: true,
                    visibility: KeyVisibility::Route,
                })
                .collect();
            assert_eq!(choose(&record, &found, day(10.)).map(|found| &*found.certificate.serial), adopted, "{case}");
        }
    }
}
