//! When a certificate is renewed, and why one is needed now.

use strum::Display;

use super::adoption::is_from_elsewhere;
use super::request::Request;
use crate::model::{
    CertificateKey, Current, Duration, Record, RenewBefore, RenewWindow, Settings, Time, doubling, minutes, seconds,
    spread,
};

/// The earliest time to renew: after a quarter of the validity that the certificate began with, so that no setting can
/// cause a renewal loop. Only the CA can ask for a renewal sooner.
pub fn earliest(current: &Current) -> Time {
    // An adopted certificate has been around since it became valid; an ordered one may be backdated.
    let start = if current.account.is_some() { current.obtained } else { current.certificate.not_before };
    (start + current.certificate.not_after.since(start) / 4).whole_seconds()
}

/// When the certificate is renewed, taking the user's renew window into account.
pub fn scheduled_at(
    key: &CertificateKey,
    current: &Current,
    renew_before: Option<RenewBefore>,
    window: Option<RenewWindow>,
) -> Time {
    let wanted = renew_at(key, current, renew_before);
    // A time before `earliest` can only come from the CA, so it does not wait for the user's window.
    if wanted < earliest(current) {
        wanted
    } else {
        super::schedule::within_window(window, current, wanted).whole_seconds()
    }
}

fn renew_at(key: &CertificateKey, current: &Current, renew_before: Option<RenewBefore>) -> Time {
    let certificate = &current.certificate;
    let (lifetime, expiry) = (certificate.lifetime(), certificate.not_after);
    let offset = spread(&key.record_name);
    let by_user = renew_before.map(|before| match before {
        RenewBefore::Span(span) => expiry - span,
        RenewBefore::Share(share) => expiry - lifetime.mul_f64(share),
    });
    let by_lifetime = certificate.usual_renewal() - lifetime / 30 + lifetime.mul_f64(offset / 15.0);
    let earliest = earliest(current);
    let by_ca = current.ari_window.map(|window| {
        let chosen = window.start + window.end.since(window.start).mul_f64(offset);
        if current.born_due { chosen.max(earliest) } else { chosen }
    });
    let latest = (expiry - lifetime / 20).max(earliest);
    let own = by_user.or(by_ca.is_none().then_some(by_lifetime)).map(|time| time.max(earliest));
    let wanted = own.into_iter().chain(by_ca).fold(latest, Time::min).whole_seconds();
    let window = current.ari_window.filter(|window| window.start <= wanted && own.is_none_or(|own| wanted < own));
    let allowed = window.map_or(earliest..=wanted, |window| window.start.max(earliest)..=window.end.min(latest));
    let is_urgent = current.ari_is_urgent || wanted < earliest;
    waves_around(current, wanted).find(|wave| !is_urgent && allowed.contains(wave)).unwrap_or(wanted)
}

/// The install's waves before and after `time`. A router reloads once for all the renewals of one wave.
/// Each period divides the longer ones, so the waves of short-lived certificates include the hourly ones.
fn waves_around(current: &Current, time: Time) -> impl Iterator<Item = Time> {
    let period = [60, 15, 5, 1].map(minutes).into_iter().find(|period| *period <= current.certificate.lifetime() / 480);
    current.wave.zip(period).into_iter().flat_map(move |(offset, period)| {
        let past = (time.unix_seconds() - i64::from(offset)).rem_euclid(period.as_secs() as i64);
        let before = time - seconds(past.unsigned_abs());
        [before, before + period]
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Need {
    #[strum(to_string = "there is no good certificate")]
    Missing,
    #[strum(to_string = "the certificate is due for renewal")]
    Due,
    #[strum(to_string = "the CA asks for an early renewal")]
    Advised,
    #[strum(to_string = "the certificate was revoked")]
    Revoked,
    #[strum(to_string = "a router refuses the certificate")]
    Refused,
    #[strum(to_string = "a router or the trust check has refused the last renewal")]
    Rejected,
    #[strum(to_string = "the certificate that was found may not be given to every object with these names")]
    Unshareable,
    #[strum(to_string = "a renewal was asked for")]
    Asked,
    #[strum(to_string = "the issuer has changed")]
    OtherCa,
    #[strum(to_string = "the certificate is not from the issuer that is named")]
    NotFromNamedIssuer,
    #[strum(to_string = "the key algorithm has changed")]
    OtherKey,
    #[strum(to_string = "the profile has changed")]
    OtherProfile,
}

impl Need {
    /// Whether the order waits for the renew window.
    /// It does not if the certificate is unusable, or if its owner or the CA wants a new one now.
    pub fn waits_for_window(self) -> bool {
        self == Self::Due || self.follows_an_edit()
    }

    /// Whether the certificate is sound, and only differs from what its target or issuer now asks for.
    pub fn follows_an_edit(self) -> bool {
        matches!(self, Self::OtherCa | Self::NotFromNamedIssuer | Self::OtherKey | Self::OtherProfile)
    }

    /// Whether the order comes before the usual renewal. A user or the CA could cause such orders again and again.
    pub fn is_early(self) -> bool {
        !matches!(self, Self::Missing | Self::Due)
    }
}

/// What the certificate's targets, and the records beside its own, say about it.
#[derive(Default)]
pub struct RenewalSignals {
    /// The latest `renew` annotation whose time has come.
    pub renew_request: Option<Time>,
    /// Whether a router refuses a target that holds the certificate.
    pub refused: bool,
    /// Whether the pair was withheld from a target, or taken back, because of a fault in the pair.
    pub rejected: bool,
    /// Whether a target needs a pair and may not have this one.
    pub unshareable: bool,
    pub revoked: bool,
    pub renew_window: Option<RenewWindow>,
}

/// Why a certificate is ordered, for the audit trail. `needs` are all the reasons that hold.
pub fn cause(needs: &[Need], current: Option<&Current>) -> Option<String> {
    let need = *needs.iter().min_by_key(|need| **need != Need::Revoked)?;
    let is_advised = need == Need::Advised || (need == Need::Due && current.is_some_and(|it| it.ari_is_urgent));
    let explanation = current.and_then(|it| it.ari_explanation.as_ref()).map(|url| format!(" (see {url} )"));
    Some(if is_advised { format!("{}{}", Need::Advised, explanation.unwrap_or_default()) } else { need.to_string() })
}

/// When a renewal that was refused is ordered again. The next chain may be no better, so the waits grow quickly.
pub fn reorder_at(current: &Current, first_wait: Duration) -> Time {
    let longest = current.certificate.lifetime() / 24;
    // After a move to another CA, wait the longest: that CA most likely has a private root, which no new order cures.
    current.obtained
        + if current.moved { longest } else { doubling(first_wait, 4 * u32::from(current.rejections), longest) }
}

/// Every reason to order, starting with the one to report. `request` is None while no issuer can be used.
pub fn needs(
    key: &CertificateKey,
    record: &Record,
    settings: &Settings,
    signals: &RenewalSignals,
    request: Option<&Request>,
    now: Time,
) -> Vec<Need> {
    let Some(current) = record.current.as_ref().filter(|current| now < current.certificate.not_after) else {
        return vec![Need::Missing];
    };
    let asked = signals.renew_request.is_some_and(|time| {
        let still_failing = record.backoff.is_some() && time > current.obtained;
        time > record.last_attempt || still_failing
    });
    // What a fallback issued is kept until it is due.
    let stands_in = |request: &&Request| {
        current.fallback.as_ref().is_some_and(|it| Some(&*it.instead_of) == request.issuer.directory())
    };
    let request = request.filter(|request| !stands_in(request));
    let follows_issuer = current.belongs_to_its_issuer() || settings.issuer.is_some();
    let other_ca = |request: &Request| {
        follows_issuer && current.directory.as_deref().is_some_and(|ca| Some(ca) != request.issuer.directory())
    };
    let to_be_revoked = record.pending_revocations().any(|revocation| revocation.serial == current.certificate.serial);
    let not_from_issuer = |request: &Request| {
        let found = current.provenance.as_deref().zip(request.issuer.directory());
        settings.issuer.is_some()
            && found.is_some_and(|(provenance, directory)| is_from_elsewhere(provenance, directory))
    };
    let due = now >= scheduled_at(key, current, settings.renew_before, signals.renew_window);
    let wanted_key = settings.key_algorithm;
    [
        (Need::Due, due && now >= earliest(current)),
        (Need::Advised, due && now < earliest(current)),
        (Need::Revoked, current.revoked || signals.revoked),
        (Need::Refused, signals.refused && current.account.is_none()),
        (Need::Rejected, signals.rejected),
        (Need::Unshareable, signals.unshareable),
        (Need::Asked, asked || to_be_revoked),
        (Need::OtherCa, request.is_some_and(other_ca)),
        (Need::NotFromNamedIssuer, request.is_some_and(not_from_issuer)),
        (Need::OtherKey, wanted_key.is_some() && wanted_key != current.certificate.key_algorithm),
        (
            Need::OtherProfile,
            current.directory.is_some()
                && request.is_some_and(|request| {
                    request.profile != current.profile && current.directory.as_deref() == request.issuer.directory()
                }),
        ),
    ]
    .into_iter()
    .filter_map(|(need, holds)| holds.then_some(need))
    .collect()
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::engine::policy::issuer::{Preference, choose};
    use crate::model::Trust::{self, IssuerBundle, OurRoots, Untrusted};
    use crate::model::{AriWindow, Certificate, ChainVerification, KeyAlgorithm, Names, Provenance, days, seconds};

    fn current(lifetime: f64, obtained: f64, window: Option<(f64, f64)>) -> Current {
        let certificate = Certificate { not_after: day(lifetime), ..Certificate::default() }.into();
        let window = window.map(|(start, end)| AriWindow { start: day(start), end: day(end) });
        let born_due = window.is_some_and(|window| window.start <= day(obtained));
        Current {
            certificate,
            obtained: day(obtained),
            account: Some("a".into()),
            ari_window: window,
            born_due,
            ..Current::default()
        }
    }

    #[test]
    fn the_first_reason_that_holds_is_why_a_certificate_is_ordered() {
        struct Case {
            record: Record,
            settings: Settings,
            request: Request,
            refused: bool,
            now: Time,
        }
        impl Case {
            fn current(&mut self) -> &mut Current {
                self.record.current.as_mut().unwrap()
            }

            /// Makes it an adopted certificate, with this evidence and chain, on a Route that may name the issuer.
            fn adopt(&mut self, ca: Option<&str>, trust: Trust, named: bool) {
                let chain = Some(ChainVerification { issued_by: "CN=Other".into(), trust });
                self.current().provenance = Some(Provenance { ca: ca.map(Into::into), chain }.into());
                (self.current().account, self.settings.issuer) = (None, named.then(|| "live".into()));
            }
        }
        let rows: [(_, fn(&mut Case), _); _] = [
            ("a young certificate needs nothing", |_| (), None),
            ("no certificate is missing", |it| it.record.current = None, Some(Need::Missing)),
            ("an expired one is missing too", |it| it.now = day(90.), Some(Need::Missing)),
            ("it is due after two thirds of its life", |it| it.now = day(64.), Some(Need::Due)),
            (
                "the CA can ask earlier",
                |it| it.current().ari_window = Some(AriWindow { start: day(1.), end: day(2.) }),
                Some(Need::Advised),
            ),
            ("a revoked one is replaced", |it| it.current().revoked = true, Some(Need::Revoked)),
            (
                "an adopted one that a router refuses is replaced",
                |it| {
                    it.adopt(Some("https://live"), OurRoots, false);
                    it.refused = true
                },
                Some(Need::Refused),
            ),
            ("an ordered one that a router refuses is not", |it| it.refused = true, None),
            (
                "one that the named issuer made is kept, trusted or not",
                |it| it.adopt(Some("https://live"), Untrusted, true),
                None,
            ),
            (
                "one that another CA made gives way to the named issuer",
                |it| it.adopt(Some("https://test"), OurRoots, true),
                Some(Need::NotFromNamedIssuer),
            ),
            ("so does an untrusted one", |it| it.adopt(None, Untrusted, true), Some(Need::NotFromNamedIssuer)),
            ("missing evidence alone orders nothing", |it| it.adopt(None, OurRoots, true), None),
            ("the issuer's caBundle counts as trust", |it| it.adopt(None, IssuerBundle, true), None),
            (
                "with no issuer named, an untrusted one is kept",
                |it| it.adopt(Some("https://test"), Untrusted, false),
                None,
            ),
            (
                "one that an earlier release adopted is not judged again",
                |it| (it.current().account, it.settings.issuer) = (None, Some("live".into())),
                None,
            ),
            ("`renew` asks for a new one", |it| it.settings.renew = Some(day(5.)), Some(Need::Asked)),
            (
                "`renew` is served by a later attempt",
                |it| (it.settings.renew, it.record.last_attempt) = (Some(day(5.)), day(6.)),
                None,
            ),
            (
                "`renew` is not served by an attempt that failed",
                |it| {
                    (it.settings.renew, it.record.last_attempt, it.record.backoff) =
                        (Some(day(5.)), day(6.), Some(backoff().into()))
                },
                Some(Need::Asked),
            ),
            ("another CA means a new one", |it| it.request.issuer = issuer("other", 0).into(), Some(Need::OtherCa)),
            (
                "one from the issuer's fallback stays",
                |it| {
                    let fallback =
                        crate::model::Fallback { issuer: issuer("other", 0).key, instead_of: directory("live") };
                    (it.current().directory, it.current().fallback) =
                        (Some(directory("other").into()), Some(fallback.into()))
                },
                None,
            ),
            ("so does another key", |it| it.settings.key_algorithm = Some(KeyAlgorithm::Rsa2048), Some(Need::OtherKey)),
            (
                "naming the key that it has does not",
                |it| it.settings.key_algorithm = Some(KeyAlgorithm::EcdsaP256),
                None,
            ),
            ("another profile does", |it| it.request.profile = Some("shortlived".into()), Some(Need::OtherProfile)),
        ];
        for (case, edit, want) in rows {
            let chosen = choose(&[&issuer("live", 0).into()], &Preference::default(), [].iter()).unwrap();
            let request = Request::new(chosen, &Settings::default(), &record(), KeyAlgorithm::default()).unwrap();
            let it = with(
                Case { record: record(), settings: Settings::default(), request, refused: false, now: day(10.) },
                edit,
            );
            let signals =
                RenewalSignals { renew_request: it.settings.renew, refused: it.refused, ..RenewalSignals::default() };
            assert_eq!(
                needs(&key(), &it.record, &it.settings, &signals, Some(&it.request), it.now).first().copied(),
                want,
                "{case}"
            );
        }
    }

    #[test]
    fn renewals_fall_on_the_installs_waves_unless_they_are_urgent() {
        let urgent = with(current(90., 0., Some((40., 41.))), |it| it.ari_is_urgent = true);
        for (case, current, period, range) in [
            ("45 days renew on the hour", current(45., 0., None), Some(3600), 28.4..31.5),
            ("6 days on the quarter", current(6., 0., None), Some(900), 2.7..3.2),
            ("a wave stays inside the CA's window", current(90., 0., Some((70., 70.05))), Some(3600), 70.0..70.05),
            ("a window between two waves has none", current(90., 0., Some((70.01, 70.02))), None, 70.01..70.02),
            ("nor has one that was brought forward", urgent, None, 40.0..41.),
        ] {
            for number in 0..50 {
                let key = CertificateKey::new("shop".into(), Names::new([format!("{number}.example.com")]));
                let time = renew_at(&key, &Current { wave: Some(100), ..current.clone() }, None);
                assert!((day(range.start) - seconds(1)..=day(range.end)).contains(&time), "{case}: {time}");
                match period {
                    Some(period) => assert_eq!(time.unix_seconds() % period, 100, "{case}"),
                    None => assert_eq!(time, renew_at(&key, &current, None), "{case}"),
                }
            }
        }
    }

    #[test]
    fn each_certificate_is_renewed_within_its_range() {
        let span = |count| Some(RenewBefore::Span(days(count)));
        for (case, current, before, earliest, latest) in [
            ("two thirds of 90 days", current(90., 0., None), None, 57., 63.),
            ("half of 6 days", current(6., 0., None), None, 2.8, 3.2),
            ("the CA's window", current(90., 0., Some((70., 72.))), None, 70., 72.),
            ("a window pulled forward", current(90., 0., Some((1., 2.))), None, 1., 2.),
            ("a window that was always due does not loop", current(90., 2., Some((0., 1.))), None, 24., 24.),
            ("expiry overrules the window", current(90., 0., Some((95., 99.))), None, 85.5, 85.5),
            ("renew-before", current(90., 0., None), span(10), 80., 80.),
            ("renew-before as a share", current(90., 0., None), Some(RenewBefore::Share(0.5)), 45., 45.),
            ("renew-before beyond the lifetime does not loop", current(8., 0., None), span(30), 2., 2.),
            ("an earlier window beats renew-before", current(90., 0., Some((60., 61.))), span(10), 60., 61.),
            ("a backdated certificate does not loop", current(90., 86., None), None, 87., 87.),
        ] {
            for number in 0..50 {
                let key = CertificateKey::new("shop".into(), Names::new([format!("{number}.example.com")]));
                let time = renew_at(&key, &current, before);
                assert!((day(earliest)..=day(latest)).contains(&time), "{case}: {time}");
            }
        }
    }
}
