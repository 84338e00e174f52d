//! Which certificates that we find are taken into a record, and which Secrets we may write.

use std::sync::Arc;

use crate::model::{Certificate, Delivery, ObjectKey, Record, SecretManager, Target, Time, TlsSecret, Want};

/// A certificate that a target holds.
#[derive(Clone)]
pub struct Found {
    /// The target itself, or its Secret.
    pub place: ObjectKey,
    pub certificate: Arc<Certificate>,
}

/// Whether a certificate found on a target should take the place of the record's.
pub fn is_adoptable(record: &Record, found: &Certificate, now: Time) -> bool {
    let newer = record.current.as_ref().map(|current| &current.certificate).is_none_or(|held| {
        found.not_before > held.not_before || (found.not_before == held.not_before && found.serial != held.serial)
    });
    newer && found.is_good_for(&record.names, now) && !record.replaced.contains(&found.serial)
}

/// The newest of the adoptable certificates.
pub fn choose<'a>(record: &Record, found: &'a [Found], now: Time) -> Option<&'a Found> {
    let adoptable = found.iter().filter(|found| is_adoptable(record, &found.certificate, now));
    adoptable.max_by_key(|found| found.certificate.not_before)
}

/// Why a Secret is not this target's to write. None if it is.
pub fn why_foreign(secret: &TlsSecret, target: &Target, want: &Want) -> Option<String> {
    match &secret.manager {
        SecretManager::Us => None,
        SecretManager::Other(why) => Some(why.clone()),
        // openshift-acme marked its Secrets only by making the Route their owner.
        SecretManager::Nobody if secret.owner.as_ref() == Some(&target.preconditions.uid) => None,
        SecretManager::Nobody if want.delivery == Delivery::SharedSecret && secret.owner.is_none() => None,
        SecretManager::Nobody => Some("route-acme did not make it".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;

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
            let found: Vec<_> =
                found.into_iter().map(|it| Found { place: place.clone(), certificate: it.into() }).collect();
            assert_eq!(choose(&record, &found, day(10.)).map(|found| &*found.certificate.serial), adopted, "{case}");
        }
    }

    #[test]
    fn a_secret_is_written_only_if_it_is_ours_or_nobodys() {
        use Delivery::{OwnSecret, SharedSecret};
        use SecretManager::{Nobody, Other, Us};
        for (case, manager, owner, delivery, writable) in [
            ("one with our label is ours", Us, None, OwnSecret, true),
            ("one that another tool manages is not", Other("Helm manages it".into()), None, SharedSecret, false),
            ("one that the Route owns was left by openshift-acme", Nobody, Some("route"), OwnSecret, true),
            ("a Route cannot take over an unmarked one", Nobody, None, OwnSecret, false),
            ("an Ingress can take over an unmarked one", Nobody, None, SharedSecret, true),
            ("an Ingress cannot take over a Route's", Nobody, Some("other"), SharedSecret, false),
        ] {
            let secret = TlsSecret {
                preconditions: preconditions("secret"),
                manager,
                owner: owner.map(Into::into),
                certificate: None,
            };
            let target = target(delivery);
            assert_eq!(why_foreign(&secret, &target, &target.wants[0]).is_none(), writable, "{case}");
        }
    }
}
