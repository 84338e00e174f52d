//! Which issuer stands in for one whose CA is failing, and for which certificates.

use std::iter::successors;
use std::sync::Arc;

use crate::model::{Diagnostic, Issuer, Reason, Record, Time};

const MOST_IN_A_ROW: usize = 5;

/// The issuer that this one names as its fallback.
/// A shared issuer can name only shared ones, or a tenant could redirect its orders.
fn named_by<'a>(issuers: &[&'a Arc<Issuer>], issuer: &Issuer) -> Option<&'a Arc<Issuer>> {
    let name = &issuer.fallback()?.issuer;
    let named =
        issuers.iter().copied().filter(|other| *other.key.name == **name && (other.is_shared() || !issuer.is_shared()));
    named.min_by_key(|other| other.key == issuer.key)
}

/// The issuer's fallback, if it has one. `issuers` are those that its namespace may use, its own first.
pub fn of<'a>(issuers: &[&'a Arc<Issuer>], issuer: &Issuer) -> Result<Option<&'a Arc<Issuer>>, Diagnostic> {
    let Some(spec) = issuer.fallback() else { return Ok(None) };
    let mut chain = successors(named_by(issuers, issuer), |last| named_by(issuers, last));
    let (fault, fix) = match named_by(issuers, issuer) {
        None => ("does not exist among the issuers that it may name", "Create it, or correct fallback.issuer"),
        Some(next) if next.spec.is_err() => ("is broken", "Correct that issuer"),
        Some(next) if next.staging => {
            ("is a staging issuer, whose certificates no browser trusts", "Name a production issuer")
        }
        Some(_) if chain.nth(MOST_IN_A_ROW).is_some() => {
            ("leads into a loop, or through more than five fallbacks", "Remove fallback from one of them")
        }
        next => return Ok(next),
    };
    Err(Diagnostic::new(
        Reason::InvalidIssuer,
        format!("The fallback of issuer {} is not used: {} {fault}", issuer.key, spec.issuer),
        fix,
    ))
}

/// From when the certificate may use a fallback: at once if it is missing or revoked, and otherwise in the last sixth
/// of its lifetime.
pub fn urgent_from(record: &Record) -> Time {
    let usable = record.current.as_ref().filter(|current| !current.revoked);
    usable.map_or(Time::default(), |current| current.certificate.not_after - current.certificate.lifetime() / 6)
}

/// The fallback that the record has switched to, if the chain of fallbacks from `first` still includes it.
pub fn in_use<'a>(issuers: &[&'a Arc<Issuer>], first: &Issuer, record: &Record) -> Option<&'a Arc<Issuer>> {
    let taken = record.fallback.as_ref().filter(|taken| Some(&*taken.instead_of) == first.directory())?;
    let next = |issuer: &Issuer| of(issuers, issuer).ok().flatten();
    successors(next(first), |last| next(last)).find(|issuer| issuer.key == taken.issuer)
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::FallbackSpec;

    fn to(issuer: Issuer, name: &str) -> Issuer {
        with(issuer, |it| it.spec.as_mut().unwrap().fallback = Some(FallbackSpec { issuer: name.into(), after: None }))
    }

    #[test]
    fn a_fallback_is_another_sound_production_issuer() {
        let (a, b) = (|| to(issuer("a", 0), "b"), || issuer("b", 0));
        for (case, issuers, want) in [
            ("a shared issuer may name a shared one", vec![a(), b()], Some("acme/b")),
            ("a tenant's issuer does not take its place", vec![a(), own_issuer("b")], None),
            (
                "a tenant's issuer names its own first",
                vec![to(own_issuer("a"), "b"), own_issuer("b"), b()],
                Some("shop/b"),
            ),
            ("it may name a shared one of its own name", vec![to(own_issuer("b"), "b"), b()], Some("acme/b")),
            ("a staging issuer is refused", vec![a(), with(b(), |it| it.staging = true)], None),
            ("so is a broken one", vec![a(), with(b(), |it| it.spec = Err(backoff().problem))], None),
            ("so is the issuer itself", vec![to(b(), "b")], None),
            ("so is a loop", vec![a(), to(b(), "a")], None),
            ("and a loop further on", vec![a(), to(b(), "c"), to(issuer("c", 0), "b")], None),
            ("a fallback whose own is missing still serves", vec![a(), to(b(), "c")], Some("acme/b")),
        ] {
            let issuers: Vec<_> = issuers.into_iter().map(Arc::new).collect();
            let found = of(&issuers.iter().collect::<Vec<_>>(), &issuers[0]);
            assert_eq!(found.ok().map(|it| it.unwrap().key.to_string()).as_deref(), want, "{case}");
        }
    }

    #[test]
    fn only_a_missing_revoked_or_nearly_expired_certificate_is_urgent() {
        assert_eq!(urgent_from(&Record::default()), day(0.));
        assert_eq!(urgent_from(&with(record(), |it| it.current.as_mut().unwrap().revoked = true)), day(0.));
        assert_eq!(urgent_from(&record()), day(75.));
    }
}
