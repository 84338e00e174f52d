//! The one judgement of how an object is doing. It goes by the certificate that the object holds, and not by the one in
//! its record. The status, the events, the gauges and the commands all show this result.

use std::sync::Arc;

use crate::model::{Certificate, Delivery, Names, Reason, State, Target, Time, Want, minutes};

/// The certificate that the target gives the router for this want. `in_secret` is the one in the want's Secret.
pub fn held(target: &Target, want: &Want, in_secret: Option<Arc<Certificate>>) -> Option<Arc<Certificate>> {
    if is_read_from_secret(target, want) { in_secret } else { target.tls.certificate.clone() }
}

/// Whether the target serves the certificate in the want's Secret.
/// Until a Route's `externalCertificate` names that Secret, the Route serves its inline certificate.
pub fn is_read_from_secret(target: &Target, want: &Want) -> bool {
    match want.delivery {
        Delivery::Inline => false,
        Delivery::External => target.tls.external.as_ref() == want.secret.as_ref().map(|secret| &secret.name),
        Delivery::OwnSecret | Delivery::SharedSecret | Delivery::GrantedSecret => true,
        Delivery::Cluster { linked } => linked,
    }
}

/// Why a target is not ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NotReady {
    NoGoodCertificate,
    Revoked,
    Refused,
    NotServed,
}

/// What is known about one of an object's certificates.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub names: &'a Names,
    pub held: Option<&'a Certificate>,
    /// When the controller means to replace `held`. None if it has no such plan, as when no record has adopted it.
    pub scheduled: Option<Time>,
    pub is_revoked: bool,
    /// Whether a router refuses the object, or OpenShift makes no Route of it.
    pub is_refused: bool,
    /// Whether the served check has found that clients get another certificate.
    pub is_not_served: bool,
    /// The reason of whatever keeps the next certificate from being ordered or written.
    pub obstacle: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Health {
    pub readiness: Result<(), NotReady>,
    /// When the held chain expires. None if nothing is held for these names.
    pub good_until: Option<Time>,
    /// When the held certificate is due for renewal, whether or not anything can renew it.
    pub renew_at: Option<Time>,
    /// From when the owner is warned that it will expire.
    pub warn_from: Option<Time>,
    /// What stands in the way of serving or renewing it.
    pub problem: Option<Reason>,
}

impl Health {
    pub fn is_ready(&self) -> bool {
        self.readiness.is_ok()
    }

    pub fn is_expiring(&self, now: Time) -> bool {
        self.warn_from.is_some_and(|time| time <= now)
    }

    pub fn is_overdue(&self, now: Time) -> bool {
        self.renew_at.is_some_and(|time| time <= now)
    }

    /// Whether it is served, and nothing suggests that it will not be renewed in time. An order may take minutes.
    pub fn is_on_course(&self, now: Time) -> bool {
        self.is_ready() && self.problem.is_none() && !self.is_expiring(now) && !self.is_overdue(now - minutes(15))
    }
}

pub fn judge(facts: Facts<'_>, now: Time) -> Health {
    let faults = [
        (NotReady::NoGoodCertificate, !facts.held.is_some_and(|held| held.is_good_for(facts.names, now))),
        (NotReady::Revoked, facts.is_revoked),
        (NotReady::Refused, facts.is_refused),
        (NotReady::NotServed, facts.is_not_served),
    ];
    let readiness = faults.into_iter().find_map(|(fault, holds)| holds.then_some(fault)).map_or(Ok(()), Err);
    // A certificate that covers only some of the names still serves those, so its expiry matters.
    let held = facts.held.filter(|held| !held.self_signed && facts.names.iter().any(|it| held.names.cover_name(it)));
    let renew_at = held.map(|held| facts.scheduled.unwrap_or_else(|| held.usual_renewal()));
    // With nothing in the way, a renewal that is scheduled late is no cause for a warning until its time has passed.
    let warn_from = held.zip(renew_at).map(|(held, renew_at)| match facts.obstacle {
        Some(_) => held.expiring_from(),
        None => held.expiring_from().max(renew_at),
    });
    // A pause is wanted, so it is a problem only once it holds something up.
    let is_due = renew_at.is_none_or(|time| time <= now) || readiness.is_err();
    let obstacle = facts.obstacle.filter(|reason| reason.is_warning() || (*reason == Reason::Paused && is_due));
    let problem = match readiness {
        Err(NotReady::Revoked) => Some(Reason::CertificateRevoked),
        Err(NotReady::NotServed) => Some(Reason::NotServed),
        Err(NotReady::Refused) => obstacle.or(Some(Reason::NotAdmitted)),
        Ok(()) | Err(NotReady::NoGoodCertificate) => obstacle,
    };
    let problem = problem.or(warn_from.filter(|time| *time <= now).map(|_| Reason::Expiring));
    Health { readiness, good_until: held.map(|held| held.not_after), renew_at, warn_from, problem }
}

/// The state of a target or a name that is not ready for this reason.
pub fn state_for(reason: Reason) -> State {
    use Reason::*;
    match reason {
        Paused => State::Waiting,
        _ if !reason.is_warning() => State::Issuing,
        InvalidIssuer | InvalidAnnotation | InvalidHost | ValidationFailed | NeedsDNS01 | NotAllowed
        | OrderRejected | CertificateRejected => State::Failed,
        _ => State::Waiting,
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;

    #[test]
    fn the_held_certificate_is_the_one_where_the_router_reads_it() {
        use Delivery::{External, Inline, OwnSecret};
        let linked = with(target(External), |target| target.tls.external = Some("tls".into()));
        for (case, target, serial) in [
            ("a copy in a Secret does not count for an inline Route", target(Inline), "1"),
            ("a passthrough Route goes by its Secret", target(OwnSecret), "2"),
            ("an external certificate counts once the Route names it", linked, "2"),
            ("until then the inline one does", target(External), "1"),
        ] {
            let target = with(target, |target| target.tls.certificate = Some(certificate("1", 0., 90.).into()));
            let held = held(&target, &target.wants[0], Some(certificate("2", 0., 90.).into()));
            assert_eq!(held.unwrap().serial, serial, "{case}");
        }
    }

    #[test]
    fn health_follows_from_the_facts() {
        use NotReady::{NoGoodCertificate, Refused, Revoked};
        use Reason::{CertificateRevoked, Expiring, NoIssuer, NotAdmitted, NotServed, Paused};
        let good = certificate("1", 0., 90.);
        let foreign = with(good.clone(), |it| it.names = names(&["a.b"]));
        let self_signed = with(good.clone(), |it| it.self_signed = true);
        let well = Facts {
            names: &good.names,
            held: Some(&good),
            scheduled: Some(day(58.)),
            is_revoked: false,
            is_refused: false,
            is_not_served: false,
            obstacle: None,
        };
        let (unplanned, late) = (Facts { scheduled: None, ..well }, Facts { scheduled: Some(day(85.)), ..well });
        let blocked = |reason, facts| Facts { obstacle: Some(reason), ..facts };
        let holding = |held| Facts { held, ..well };
        #[rustfmt::skip]
        let rows = [
            // The case, the facts, today; readiness, the days of renewal and of the warning, and the problem.
            ("all is well", well, 10., Ok(()), Some((58., 75.)), None),
            ("an obstacle is a problem long before the renewal", blocked(NoIssuer, well), 10., Ok(()), Some((58., 75.)), Some(NoIssuer)),
            ("one that no record has adopted has its dates too", blocked(NoIssuer, unplanned), 86., Ok(()), Some((60., 75.)), Some(NoIssuer)),
            ("with no known cause, the last sixth is the problem", well, 75., Ok(()), Some((58., 75.)), Some(Expiring)),
            ("a late renewal is on course until its time", late, 80., Ok(()), Some((85., 85.)), None),
            ("unless something is in its way", blocked(NoIssuer, late), 80., Ok(()), Some((85., 75.)), Some(NoIssuer)),
            ("a pause is no problem while nothing is due", blocked(Paused, well), 10., Ok(()), Some((58., 75.)), None),
            ("then it is", blocked(Paused, well), 58., Ok(()), Some((58., 75.)), Some(Paused)),
            ("an expired one keeps its dates", well, 90., Err(NoGoodCertificate), Some((58., 75.)), Some(Expiring)),
            ("a first order is no problem", holding(None), 10., Err(NoGoodCertificate), None, None),
            ("one for another host counts as none", holding(Some(&foreign)), 80., Err(NoGoodCertificate), None, None),
            ("so does a self-signed one", holding(Some(&self_signed)), 80., Err(NoGoodCertificate), None, None),
            ("a revoked one", Facts { is_revoked: true, ..well }, 10., Err(Revoked), Some((58., 75.)), Some(CertificateRevoked)),
            ("one that a router refuses", Facts { is_refused: true, ..well }, 10., Err(Refused), Some((58., 75.)), Some(NotAdmitted)),
            ("one that clients do not get", Facts { is_not_served: true, ..well }, 10., Err(NotReady::NotServed), Some((58., 75.)), Some(NotServed)),
        ];
        for (case, facts, today, readiness, days, problem) in rows {
            let (renew_at, warn_from) = days.map(|(renewal, warning)| (day(renewal), day(warning))).unzip();
            let want = Health { readiness, good_until: days.map(|_| day(90.)), renew_at, warn_from, problem };
            assert_eq!(judge(facts, day(today)), want, "{case}");
        }
    }
}
