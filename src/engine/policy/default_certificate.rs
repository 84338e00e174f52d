//! Whether the routers' default certificate will do for a Route, under `--use-default-certificate`.

use std::sync::Arc;

use crate::model::{Admission, Certificate, DefaultCertificate, Duration, Target, Time, Want, hours};

/// How long a Route that was covered goes on trusting a router that cannot be reached.
const UNREACHABLE_FOR: Duration = hours(1);

/// What is known of one router.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouterView {
    /// The router's default certificate. None until the router has answered, and `Some(None)` if it is not trusted.
    presents: Option<Option<Arc<Certificate>>>,
    unreachable_since: Option<Time>,
}

impl RouterView {
    pub fn note(&mut self, seen: DefaultCertificate, now: Time) {
        match seen {
            DefaultCertificate::Unreachable => _ = self.unreachable_since.get_or_insert(now),
            DefaultCertificate::Untrusted => *self = Self { presents: Some(None), unreachable_since: None },
            DefaultCertificate::Trusted(found) => *self = Self { presents: Some(Some(found)), unreachable_since: None },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    /// The Route is covered. `by` is the routers' certificate that expires first. Judge it again at `until`.
    Covered {
        by: Arc<Certificate>,
        until: Time,
    },
    Unknown,
    None,
}

/// The routers whose default certificate might cover the target.
/// Empty if the target holds a certificate, or asks for something that a shared one cannot give.
pub fn routers_to_ask(target: &Target) -> &[String] {
    let (settings, tls) = (&target.settings, &target.tls);
    let is_plain = matches!(&*target.wants, [Want { secret: None, .. }])
        && target.other_names().is_empty()
        && target.fault.is_none();
    let asks_for_own = settings.issuer.is_some()
        || settings.key_algorithm.is_some()
        || settings.profile.is_some()
        || settings.renew.is_some();
    match &target.admission {
        Admission::Admitted(routers) if is_plain && !asks_for_own && !tls.has_key && tls.external.is_none() => routers,
        _ => &[],
    }
}

/// Whether the default certificate of every router covers the target. `routers` are those of [`routers_to_ask`].
pub fn coverage(target: &Target, routers: &[&RouterView], wildcard_is_coming: bool, now: Time) -> Coverage {
    let was_covered = target.status.is_covered(&target.tls);
    let at = |router: &&RouterView| {
        let given_up = router.unreachable_since.map(|since| if was_covered { since + UNREACHABLE_FOR } else { since });
        match &router.presents {
            Some(Some(by)) if target.wants.iter().all(|want| by.is_good_for(&want.names, now)) => {
                let until = by
                    .expiring_from()
                    .min(router.unreachable_since.map_or(by.not_after, |since| since + UNREACHABLE_FOR));
                if now < until { Coverage::Covered { by: by.clone(), until } } else { Coverage::None }
            }
            _ if wildcard_is_coming => Coverage::Unknown,
            None if given_up.is_none_or(|time| now < time) => Coverage::Unknown,
            _ => Coverage::None,
        }
    };
    let worst = routers.iter().map(at).min_by_key(|coverage| match coverage {
        Coverage::None => (0, Time::default()),
        Coverage::Unknown => (1, Time::default()),
        Coverage::Covered { until, .. } => (2, *until),
    });
    worst.unwrap_or(Coverage::None)
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::{Delivery, Reason};

    #[test]
    fn a_route_is_covered_only_while_every_router_presents_a_good_trusted_certificate() {
        use DefaultCertificate::*;
        let good = || Trusted(with(certificate("w", 0., 90.), |it| it.names = names(&["*.example.com"])).into());
        let other = || Trusted(with(certificate("w", 0., 90.), |it| it.names = names(&["*.example.org"])).into());
        for (case, routers, was_covered, is_coming, on_day, want) in [
            ("a trusted wildcard covers it", vec![vec![good()]], false, false, 10., "covered"),
            (
                "a router that has not been asked is waited for",
                vec![vec![good()], vec![]],
                false,
                false,
                10.,
                "unknown",
            ),
            (
                "one router with another domain is enough to order",
                vec![vec![good()], vec![other()]],
                false,
                false,
                10.,
                "none",
            ),
            ("an untrusted one covers nothing", vec![vec![good(), Untrusted]], true, false, 10., "none"),
            ("our own wildcard is waited for", vec![vec![Untrusted]], false, true, 10., "unknown"),
            ("in its last sixth it no longer counts", vec![vec![good()]], true, false, 75., "none"),
            (
                "a new Route does not wait for a router that is out of reach",
                vec![vec![Unreachable]],
                false,
                false,
                10.,
                "none",
            ),
            ("after a restart a covered one does", vec![vec![Unreachable]], true, false, 10.01, "unknown"),
            (
                "a router that is away for a moment still covers it",
                vec![vec![good(), Unreachable]],
                true,
                false,
                10.01,
                "covered",
            ),
            ("after an hour it does not", vec![vec![good(), Unreachable]], true, false, 10.05, "none"),
            ("with no router there is no cover", vec![], false, true, 10., "none"),
        ] {
            let views: Vec<_> = routers
                .into_iter()
                .map(|seen| with(RouterView::default(), |view| seen.into_iter().for_each(|it| view.note(it, day(10.)))))
                .collect();
            let target =
                with(target(Delivery::Inline), |it| it.status.reason = was_covered.then_some(Reason::CoveredByDefault));
            let got = match coverage(&target, &views.iter().collect::<Vec<_>>(), is_coming, day(on_day)) {
                Coverage::Covered { .. } => "covered",
                Coverage::Unknown => "unknown",
                Coverage::None => "none",
            };
            assert_eq!(got, want, "{case}");
        }
    }

    #[test]
    fn a_route_that_holds_or_asks_for_its_own_certificate_is_never_covered() {
        let plain = || target(Delivery::Inline);
        assert_eq!(routers_to_ask(&plain()), ["default"]);
        for (case, target) in [
            ("it holds a key", with(plain(), |it| it.tls.has_key = true)),
            ("it is a passthrough Route", target(Delivery::OwnSecret)),
            ("it names an issuer", with(plain(), |it| Arc::make_mut(&mut it.settings).issuer = Some("live".into()))),
            ("a renewal was asked for", with(plain(), |it| Arc::make_mut(&mut it.settings).renew = Some(day(1.)))),
        ] {
            assert!(routers_to_ask(&target).is_empty(), "{case}");
        }
    }
}
