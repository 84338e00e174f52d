//! What must hold before the CA is asked for an order.

use super::backoff::{next_validation, room_from};
use super::renewal::Need;
use crate::model::{
    Backoff, CertificateKey, Current, Diagnostic, Reason, Record, RenewWindow, Scope, SelfCheck, Time, days, doubling,
    hours, registered_domain, seconds, wording,
};

/// Let's Encrypt issues 5 certificates a week for one set of names, and gives one back every 34 hours.
pub const CERTIFICATES_A_WEEK: usize = 5;

/// A CA's rate limit, as stored in the record of the certificate that met it.
#[derive(Clone, Copy)]
pub struct StoredLimit<'a> {
    pub holder: &'a CertificateKey,
    pub backoff: &'a Backoff,
    pub scope: &'a Scope,
}

impl StoredLimit<'_> {
    fn holds_new_order(&self, candidate: &Candidate<'_>) -> bool {
        let key = candidate.key;
        match self.scope {
            // Only its user knows that a pause has been lifted.
            _ if self.backoff.is_open_ended && candidate.renew_request > Some(self.backoff.at) => false,
            // Try a renewal despite another certificate's limit: Let's Encrypt exempts renewals from most limits, and
            // one request shows whether this CA does.
            _ if candidate.renews_at_same_ca => self.holds_recorded_order(key),
            Scope::Requests | Scope::Account => true,
            Scope::Domain(domain) => key.names.iter().any(|name| registered_domain(name) == domain),
            Scope::Name(name) => key.names.contains(name),
            Scope::Certificate => self.holder.names == key.names,
        }
    }

    /// Whether this limit holds back an existing order: only if the order hit it itself, or it is on all requests.
    pub fn holds_recorded_order(&self, key: &CertificateKey) -> bool {
        self.holder == key || *self.scope == Scope::Requests
    }

    /// The problem to show for this certificate.
    /// Other namespaces get generic text, since the CA's message may name the holder's hosts.
    pub fn problem_for(&self, key: &CertificateKey) -> Diagnostic {
        let problem = &self.backoff.problem;
        if self.holder.namespace == key.namespace {
            return problem.clone();
        }
        wording::rate_limited(self.scope, None)
    }
}

/// A certificate that needs an order.
pub struct Candidate<'a> {
    pub key: &'a CertificateKey,
    pub record: &'a Record,
    pub need: Need,
    /// Whether the record's certificate is from the CA that would be asked, as far as we know.
    pub renews_at_same_ca: bool,
    /// Whether the record's certificate is known to be from another CA.
    pub leaves_ca: bool,
    /// Whether the request is the same as the one that failed last.
    pub asks_the_same: bool,
    /// The latest `renew` annotation whose time has come.
    pub renew_request: Option<Time>,
    /// When the namespace may order again, if this order counts against its share of a shared account.
    pub next_for_namespace: Option<Time>,
    /// When the namespace's weekly quota of new certificates has room, and that quota, if this order counts against it.
    pub next_new_certificate: Option<(Time, usize)>,
    /// The window that the order must wait for. None if none is set, or if a reason to order cannot wait.
    pub renew_window: Option<RenewWindow>,
}

/// A gate that holds an order back.
pub struct Closed {
    pub gate: Gate,
    pub until: Time,
    pub problem: Diagnostic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    RateLimit,
    CertificatesAWeek,
    RenewWindow,
    NamespaceShare,
    /// From `preflight_from` on, a preflight that passes ends the wait early.
    Backoff {
        preflight_from: Option<Time>,
    },
}

/// The first gate that holds the order back. `limits` are those in force on the account that would order.
pub fn first_closed<'a>(
    candidate: &Candidate<'_>,
    limits: impl Iterator<Item = StoredLimit<'a>>,
    now: Time,
) -> Option<Closed> {
    let gates = [
        renew_window(candidate, now),
        new_certificates(candidate),
        rate_limit(candidate, limits),
        certificates_a_week(candidate),
        namespace_share(candidate),
        backoff(candidate),
    ];
    gates.into_iter().flatten().find(|closed| now < closed.until)
}

fn renew_window(candidate: &Candidate<'_>, now: Time) -> Option<Closed> {
    let current = candidate.record.current.as_ref()?;
    let cause = format!(
        "A new certificate is needed, since {}. It waits for acme.openshift.io/renew-window to open",
        candidate.need
    );
    Some(Closed {
        gate: Gate::RenewWindow,
        until: super::schedule::within_window(candidate.renew_window, current, now),
        problem: Diagnostic::new(Reason::Paused, cause, "To order it now, run `route-acme renew`"),
    })
}

fn new_certificates(candidate: &Candidate<'_>) -> Option<Closed> {
    let (until, most) = candidate.next_new_certificate?;
    let cause = format!("This namespace has had its {most} new certificates of the week from shared issuers");
    let fix = "Renewals go on. To get more, ask for --max-new-certificates-per-namespace to be raised";
    Some(Closed { gate: Gate::NamespaceShare, until, problem: Diagnostic::new(Reason::RateLimited, cause, fix) })
}

fn rate_limit<'a>(candidate: &Candidate<'_>, limits: impl Iterator<Item = StoredLimit<'a>>) -> Option<Closed> {
    let longest = limits.filter(|limit| limit.holds_new_order(candidate)).max_by_key(|limit| limit.backoff.until)?;
    Some(Closed { gate: Gate::RateLimit, until: longest.backoff.until, problem: longest.problem_for(candidate.key) })
}

/// When the names may have another certificate that is not due.
pub fn next_early(record: &Record) -> Time {
    room_from(&record.issued, CERTIFICATES_A_WEEK, days(7)).min(room_from(&record.issued, 1, hours(34)))
}

/// When a revoked certificate may be replaced. One a day is spared the wait for [`next_early`].
pub fn next_after_revocation(record: &Record) -> Time {
    record.spared_at.map_or(Time::default(), |last| next_early(record).min(last + days(1)))
}

fn certificates_a_week(candidate: &Candidate<'_>) -> Option<Closed> {
    let record = candidate.record;
    (candidate.need.is_early() && !candidate.leaves_ca).then(|| {
        let cause = format!(
            "{CERTIFICATES_A_WEEK} certificates for these names were issued within a week, so the next must wait"
        );
        Closed {
            gate: Gate::CertificatesAWeek,
            until: if record.is_revoking_current() { next_after_revocation(record) } else { next_early(record) },
            problem: Diagnostic::new(Reason::RateLimited, cause, "The present certificate is served until then"),
        }
    })
}

fn namespace_share(candidate: &Candidate<'_>) -> Option<Closed> {
    let cause = "This namespace has used up its share of the shared account on orders that brought no certificate";
    Some(Closed {
        gate: Gate::NamespaceShare,
        until: candidate.next_for_namespace?,
        problem: Diagnostic::new(Reason::RateLimited, cause, "Fix or unannotate its failing Routes"),
    })
}

fn backoff(candidate: &Candidate<'_>) -> Option<Closed> {
    let backoff = candidate.record.backoff.as_deref()?;
    let asked_anew =
        !candidate.asks_the_same || candidate.renew_request.is_some_and(|time| time > candidate.record.last_attempt);
    let scheduled = if asked_anew { backoff.at } else { backoff.until };
    let preflight_from = backoff.check_failed.then(|| {
        let soonest = backoff.at + doubling(seconds(1), backoff.failures.saturating_sub(1), hours(1));
        soonest.max(next_validation(&backoff.failed_validations, true))
    });
    Some(Closed {
        gate: Gate::Backoff { preflight_from },
        until: scheduled.max(next_validation(&backoff.failed_validations, asked_anew)),
        problem: backoff.problem.clone(),
    })
}

/// Whether the order is a due renewal, or replaces a revoked certificate. The limits on a namespace spare those.
pub fn is_renewal(record: &Record, need: Need) -> bool {
    record.current.as_ref().is_some_and(Current::is_from_shared_issuer)
        && (record.is_revoking_current() || matches!(need, Need::Missing | Need::Due | Need::Advised))
}

/// Whether a preflight must pass before ordering: when a failed order would harm other namespaces, or a required self
/// check has failed before.
pub fn needs_preflight(
    record: &Record,
    self_check: SelfCheck,
    held_elsewhere: bool,
    namespace_wastes_orders: bool,
) -> bool {
    let failed_before = record.backoff.as_ref().is_some_and(|backoff| backoff.check_failed);
    held_elsewhere || namespace_wastes_orders || (self_check == SelfCheck::Required && failed_before)
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{self, HOST, day, key, names, record, with};
    use super::*;
    use crate::model::minutes;

    fn candidate<'a>(key: &'a CertificateKey, record: &'a Record, need: Need) -> Candidate<'a> {
        Candidate {
            leaves_ca: false,
            next_new_certificate: None,
            renew_window: None,
            key,
            record,
            need,
            renews_at_same_ca: false,
            asks_the_same: true,
            renew_request: None,
            next_for_namespace: None,
        }
    }

    fn closed(candidate: &Candidate<'_>, limit: Option<StoredLimit<'_>>) -> Option<(Gate, Time)> {
        first_closed(candidate, limit.into_iter(), day(10.5)).map(|closed| (closed.gate, closed.until))
    }

    #[test]
    fn a_rate_limit_holds_back_only_what_it_is_about() {
        let (key, record, backoff) = (key(), record(), fixtures::backoff());
        let other = CertificateKey::new("blog".into(), names(&["blog.example.com"]));
        for (case, holder, scope, held) in [
            ("a limit on the account holds every order", &other, Scope::Account, true),
            ("a limit on a domain holds the names in it", &other, Scope::Domain("example.com".into()), true),
            ("a limit on another domain holds nothing", &other, Scope::Domain("example.org".into()), false),
            ("a limit on a name holds that name", &other, Scope::Name(HOST.into()), true),
            ("a limit on another name holds nothing", &other, Scope::Name("blog.example.com".into()), false),
            ("a limit on a set of names holds that set", &key, Scope::Certificate, true),
            ("a limit on another set holds nothing", &other, Scope::Certificate, false),
        ] {
            let limit = StoredLimit { holder, backoff: &backoff, scope: &scope };
            let want = held.then_some((Gate::RateLimit, day(11.)));
            assert_eq!(closed(&candidate(&key, &record, Need::Missing), Some(limit)), want, "{case}");
            assert_eq!(limit.problem_for(&key) == backoff.problem, *holder == key, "{case}");
        }
    }

    #[test]
    fn a_renewal_is_tried_despite_a_limit_that_another_certificate_met() {
        let (key, record, backoff) = (key(), record(), fixtures::backoff());
        let other = CertificateKey::new("blog".into(), names(&["blog.example.com"]));
        let renewal = Candidate { renews_at_same_ca: true, ..candidate(&key, &record, Need::Due) };
        for (case, holder, scope, held) in [
            ("a limit on its domain does not hold it", &other, Scope::Domain("example.com".into()), false),
            ("nor does a limit on the account's new orders", &other, Scope::Account, false),
            ("a throttle on all requests does", &other, Scope::Requests, true),
            ("so does a limit that it met itself", &key, Scope::Domain("example.com".into()), true),
        ] {
            let limit = StoredLimit { holder, backoff: &backoff, scope: &scope };
            assert_eq!(closed(&renewal, Some(limit)).is_some(), held, "{case}");
        }
    }

    #[test]
    fn the_first_closed_gate_says_how_long_an_order_waits() {
        let five_this_week = || with(record(), |record| record.issued = [6., 7., 8., 9., 10.].map(day).into());
        let revoked = |spared_at| {
            with(Record { spared_at, ..five_this_week() }, |it| it.current.as_mut().unwrap().revoked = true)
        };
        let failed = |edit: fn(&mut Backoff)| {
            let backoff = Some(Box::new(with(fixtures::backoff(), edit)));
            Record { backoff, last_attempt: day(10.), ..record() }
        };
        let plain_backoff = |until| Some((Gate::Backoff { preflight_from: None }, until));
        let four_failures = |backoff: &mut Backoff| backoff.failed_validations = vec![day(10.5) - minutes(1); 4];
        type Edit = fn(&mut Candidate<'_>);
        let rows: [(_, _, _, Edit, _); _] = [
            ("a first order passes", record(), Need::Missing, |_| (), None),
            (
                "a sixth early certificate waits 34 hours",
                five_this_week(),
                Need::Asked,
                |_| (),
                Some((Gate::CertificatesAWeek, day(10.) + hours(34))),
            ),
            ("a renewal that is due is not counted so", five_this_week(), Need::Due, |_| (), None),
            ("nor is the replacement of a revoked certificate", revoked(None), Need::Revoked, |_| (), None),
            (
                "but a second one waits for a day",
                revoked(Some(day(10.))),
                Need::Revoked,
                |_| (),
                Some((Gate::CertificatesAWeek, day(11.))),
            ),
            (
                "a namespace waits for its share",
                record(),
                Need::Missing,
                |it| it.next_for_namespace = Some(day(12.)),
                Some((Gate::NamespaceShare, day(12.))),
            ),
            ("a back-off holds the same request", failed(|_| ()), Need::Missing, |_| (), plain_backoff(day(11.))),
            ("a back-off that is over holds nothing", failed(|it| it.until = day(10.2)), Need::Missing, |_| (), None),
            ("another request ends a back-off", failed(|_| ()), Need::Missing, |it| it.asks_the_same = false, None),
            (
                "a new `renew` ends a back-off",
                failed(|_| ()),
                Need::Asked,
                |it| it.renew_request = Some(day(10.4)),
                None,
            ),
            (
                "nothing lifts the limit on failed validations",
                failed(four_failures),
                Need::Missing,
                |it| it.asks_the_same = false,
                plain_backoff(day(10.5) + minutes(59)),
            ),
            (
                "after a failed self check a preflight may end it",
                failed(|it| it.check_failed = true),
                Need::Missing,
                |_| (),
                Some((Gate::Backoff { preflight_from: Some(day(10.) + seconds(1)) }, day(11.))),
            ),
        ];
        for (case, record, need, edit, want) in rows {
            assert_eq!(closed(&with(candidate(&key(), &record, need), edit), None), want, "{case}");
        }
    }

    #[test]
    fn a_preflight_comes_first_where_an_order_may_be_wasted() {
        let backoff = Some(Box::new(with(fixtures::backoff(), |backoff| backoff.check_failed = true)));
        let (fresh, failed) = (record(), Record { backoff, ..record() });
        for (case, record, self_check, held_elsewhere, wasteful, want) in [
            ("an ordinary order needs none", &fresh, SelfCheck::Required, false, false, false),
            ("a name that another namespace holds needs one", &fresh, SelfCheck::Off, true, false, true),
            ("a namespace that wastes orders needs one", &fresh, SelfCheck::Auto, false, true, true),
            ("a required self check that has failed needs one", &failed, SelfCheck::Required, false, false, true),
            ("an advisory one that has failed needs none", &failed, SelfCheck::Auto, false, false, false),
        ] {
            assert_eq!(needs_preflight(record, self_check, held_elsewhere, wasteful), want, "{case}");
        }
    }
}
