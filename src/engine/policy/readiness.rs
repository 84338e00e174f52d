//! Whether a target counts as ready. Its status, the gauges and `explain` all go by this.

use std::sync::Arc;

use crate::model::{Certificate, Delivery, Names, Reason, State, Target, Time, Want};

/// The certificate that the target gives the router for this want. `in_secret` is the one in the want's Secret.
pub fn held(target: &Target, want: &Want, in_secret: Option<Arc<Certificate>>) -> Option<Arc<Certificate>> {
    if is_read_from_secret(target, want) { in_secret } else { target.tls.certificate.clone() }
}

/// Until a Route names its external certificate, it serves what it holds inline.
pub fn is_read_from_secret(target: &Target, want: &Want) -> bool {
    match want.delivery {
        Delivery::Inline => false,
        Delivery::External => target.tls.external.as_ref() == want.secret.as_ref().map(|secret| &secret.name),
        Delivery::OwnSecret | Delivery::SharedSecret => true,
    }
}

pub fn is_ready(held: Option<&Certificate>, names: &Names, now: Time) -> bool {
    held.is_some_and(|certificate| certificate.is_good_for(names, now))
}

/// The state of a target or a name that is not ready for this reason.
pub fn state_for(reason: Reason) -> State {
    use Reason::*;
    match reason {
        Issuing | Issued | Adopted | Restored | Revoked => State::Issuing,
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
            assert_eq!(is_ready(held.as_deref(), &key().names, day(10.)), ready, "{case}");
        }
    }
}
