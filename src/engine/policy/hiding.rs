//! How to validate a host that exists only through a wildcard.
//! A TXT record below such a host makes the host stop resolving (RFC 4592).

use crate::model::{Reason, Record, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Validation {
    Http01,
    /// Use DNS-01 and warn, since the host does not resolve while the TXT record exists.
    Dns01,
    /// Nothing is ordered until the user has chosen a fix.
    Wait,
}

/// Chooses how to validate the name.
/// `has_http01` is whether the issuer allows HTTP-01 for it, and an exposer could reach it.
pub fn choose(record: &Record, name: &str, has_http01: bool, now: Time) -> Validation {
    let is_expiring = record.current.as_ref().is_some_and(|current| now >= current.certificate.expiring_from());
    match (has_http01, was_validated_by_dns01(record, name)) {
        (true, true) if has_failed_validation(record) || is_expiring => Validation::Dns01,
        // Once nothing else is left, a minute out of DNS harms the host less than an expired certificate.
        (_, false) if is_expiring && (!has_http01 || has_failed_validation(record)) => Validation::Dns01,
        (true, _) => Validation::Http01,
        (false, true) => Validation::Dns01,
        (false, false) => Validation::Wait,
    }
}

/// Whether DNS-01 has validated the name for a certificate that we ordered.
/// Each HTTP-01 challenge leaves a pin in the record, so a name with no pin counts too.
pub fn was_validated_by_dns01(record: &Record, name: &str) -> bool {
    record.current.as_ref().is_some_and(|current| current.is_made_by_us())
        && (record.dns01_names.contains(name) || record.pins.iter().all(|pin| pin.host != name))
}

pub fn has_failed_validation(record: &Record) -> bool {
    use Reason::{ExposerRejected, SelfCheckFailed, ValidationFailed};
    record
        .backoff
        .as_ref()
        .is_some_and(|it| matches!(it.problem.reason, ExposerRejected | SelfCheckFailed | ValidationFailed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::policy::fixtures::{HOST, backoff, day, record, with};
    use crate::model::Pin;

    #[test]
    fn a_host_is_hidden_only_to_renew_what_dns01_has_validated_before_or_is_about_to_expire() {
        let new = with(record(), |it| it.current = None);
        let pin = Pin { host: HOST.into(), token: "t".into(), exposer: "e".into(), version: None };
        let spared = with(record(), |it| it.pins = vec![pin]);
        let both = with(spared.clone(), |it| it.dns01_names = [HOST].into_iter().collect());
        assert_eq!(choose(&record(), HOST, true, day(80.)), Validation::Dns01, "about to expire");
        let failed = |record: &Record| with(record.clone(), |it| it.backoff = Some(backoff().into()));
        let adopted = with(record(), |it| it.current.as_mut().unwrap().provenance = Some(Default::default()));
        let adopted = with(adopted, |it| it.current.as_mut().unwrap().account = None);
        for (record, has_http01, expected) in [
            (&adopted, false, [Validation::Wait, Validation::Dns01]),
            (&adopted, true, [Validation::Http01, Validation::Http01]),
            (&failed(&adopted), true, [Validation::Http01, Validation::Dns01]),
        ] {
            assert_eq!([60., 80.].map(|it| choose(record, HOST, has_http01, day(it))), expected);
        }
        for (case, record, has_http01, expected) in [
            ("a new certificate", new.clone(), true, Validation::Http01),
            ("with no HTTP-01", new.clone(), false, Validation::Wait),
            ("whose HTTP-01 has failed", failed(&new), true, Validation::Http01),
            ("a renewal of what DNS-01 validated", record(), true, Validation::Http01),
            ("the same with no HTTP-01", record(), false, Validation::Dns01),
            ("the same once HTTP-01 has failed", failed(&record()), true, Validation::Dns01),
            ("a renewal of what only HTTP-01 validated", failed(&spared), true, Validation::Http01),
            ("the same with no HTTP-01 left", spared, false, Validation::Wait),
            ("both have validated it before", failed(&both), true, Validation::Dns01),
        ] {
            assert_eq!(choose(&record, HOST, has_http01, day(60.)), expected, "{case}");
        }
    }
}
