//! Whether a target counts as ready. Its status, the gauges and `explain` all go by this.

use std::sync::Arc;

use crate::model::{Certificate, Delivery, Reason, State, Target, Time, Want};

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

/// What is known of the held certificate beyond its own content.
#[derive(Clone, Copy, Default)]
pub struct Findings {
    pub revoked: bool,
    pub not_served: bool,
}

impl Findings {
    /// The findings that the target's status reports.
    pub fn in_status(target: &Target, want: &Want, held: Option<&Certificate>) -> Self {
        let (status, serial) = (&target.status, held.map(|held| &*held.serial));
        let revoked = status.reason == Some(Reason::CertificateRevoked) && status.serial.as_deref() == serial;
        Self { revoked, not_served: status.not_served.as_ref().is_some_and(|it| it.affects(&want.names)) }
    }
}

/// Checks one of the target's wants, and fails with the first reason why it is not ready.
pub fn check(
    target: &Target,
    want: &Want,
    held: Option<&Certificate>,
    findings: Findings,
    now: Time,
) -> Result<(), NotReady> {
    let faults = [
        (NotReady::NoGoodCertificate, !held.is_some_and(|certificate| certificate.is_good_for(&want.names, now))),
        (NotReady::Revoked, findings.revoked),
        (NotReady::Refused, target.admission.refusal().is_some()),
        (NotReady::NotServed, findings.not_served),
    ];
    faults.into_iter().find_map(|(fault, holds)| holds.then_some(fault)).map_or(Ok(()), Err)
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
    use crate::model::{Admission, Refusal, RefusalReason};

    #[test]
    fn a_target_is_ready_with_a_good_certificate_where_the_router_reads_it() {
        use Delivery::{External, Inline, OwnSecret};
        let good = || Some(certificate("1", 0., 90.));
        let flawed = |edit: fn(&mut Certificate)| good().map(|good| with(good, edit));
        let linked = with(target(External), |target| target.tls.external = Some("tls".into()));
        for (case, target, inline, in_secret, ready) in [
            ("a good inline certificate is ready", target(Inline), good(), None, true),
            ("no certificate is not", target(Inline), None, None, false),
            ("an expired one is not", target(Inline), flawed(|it| it.not_after = day(10.)), None, false),
            ("one for another host is not", target(Inline), flawed(|it| it.names = names(&["a.b"])), None, false),
            ("a self-signed one is not", target(Inline), flawed(|it| it.self_signed = true), None, false),
            ("a copy in a Secret does not count for an inline Route", target(Inline), None, good(), false),
            ("a passthrough Route goes by its Secret", target(OwnSecret), None, good(), true),
            ("an external certificate counts once the Route names it", linked, None, good(), true),
            ("it does not count before that", target(External), None, good(), false),
            ("until then the inline one does", target(External), good(), None, true),
        ] {
            let target = with(target, |target| target.tls.certificate = inline.map(Arc::new));
            let held = held(&target, &target.wants[0], in_secret.map(Arc::new));
            let checked = check(&target, &target.wants[0], held.as_deref(), Findings::default(), day(10.));
            assert_eq!(checked, if ready { Ok(()) } else { Err(NotReady::NoGoodCertificate) }, "{case}");
        }
    }

    #[test]
    fn a_good_certificate_is_not_enough() {
        let refused =
            |reason| Admission::Refused(Refusal { router: "default".into(), reason, message: String::new() }.into());
        let (admitted, found) =
            (|| target(Delivery::Inline).admission, |revoked, not_served| Findings { revoked, not_served });
        for (case, admission, findings, want) in [
            ("a revoked one is not ready", admitted(), found(true, false), Err(NotReady::Revoked)),
            (
                "nor is one that a router refuses",
                refused(RefusalReason::ExtendedValidationFailed),
                found(false, false),
                Err(NotReady::Refused),
            ),
            (
                "nor a Route whose host another has claimed",
                refused(RefusalReason::HostAlreadyClaimed),
                found(false, false),
                Err(NotReady::Refused),
            ),
            ("nor one that clients do not get", admitted(), found(false, true), Err(NotReady::NotServed)),
            ("a router that has not spoken yet refuses nothing", Admission::Pending, found(false, false), Ok(())),
        ] {
            let target = Target { admission, ..target(Delivery::Inline) };
            assert_eq!(
                check(&target, &target.wants[0], Some(&certificate("1", 0., 90.)), findings, day(10.)),
                want,
                "{case}"
            );
        }
    }
}
