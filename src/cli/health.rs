//! An object's health as a command sees it. The object and its Secrets are believed first, and the status about what
//! only the controller knows.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::policy::health::{self, Facts, Health};
use crate::model::{Certificate, Names, ObjectKey, Reason, State, Status, Target, Time};

/// The certificate in each Secret that could be read.
pub type Secrets = BTreeMap<ObjectKey, Option<Arc<Certificate>>>;

/// The health of the object's worst certificate. None if it asks for none.
pub fn of_target(target: &Target, status: Option<&Status>, secrets: &Secrets, now: Time) -> Option<Health> {
    let is_covered = status.is_some() && target.status.is_covered(&target.tls) && !target.tls.has_key;
    let wants = if target.wants.is_empty() { target.left_out() } else { &target.wants };
    let all = wants.iter().map(|want| {
        let in_secret =
            want.secret.as_ref().filter(|_| health::is_read_from_secret(target, want)).map(|it| secrets.get(it));
        let held = match in_secret {
            Some(Some(read)) => read.clone(),
            None if !is_covered => health::held(target, want, None),
            _ => status.and_then(|status| described_by(status, &want.names)),
        };
        let facts = facts(status, &want.names, held.as_deref());
        let fault = target.fault.as_ref().map(|fault| fault.reason);
        let is_refused = facts.is_refused || target.admission.refusal().is_some();
        health::judge(Facts { obstacle: fault.or(facts.obstacle), is_refused, ..facts }, now)
    });
    all.min_by_key(|health| (health.is_ready(), health.problem.is_none(), health.good_until))
}

/// What the status says about the certificate that is held for these names.
pub fn facts<'a>(status: Option<&Status>, names: &'a Names, held: Option<&'a Certificate>) -> Facts<'a> {
    let reason = status.and_then(|status| status.reason);
    let about_it =
        status.filter(|status| status.serial.is_some() && status.serial.as_ref() == held.map(|it| &it.serial));
    let not_served = status.and_then(|status| status.hint().not_served);
    Facts {
        names,
        held,
        // The routers' default certificate has no time of renewal, and stands in until its last sixth.
        scheduled: about_it.and_then(|status| status.renew_at.or(held.map(Certificate::expiring_from))),
        is_revoked: about_it.is_some() && reason == Some(Reason::CertificateRevoked),
        is_refused: about_it.is_some_and(|it| it.state != Some(State::Ready)) && reason == Some(Reason::NotAdmitted),
        is_not_served: not_served.is_some_and(|found| found.affects(names)),
        obstacle: reason.filter(|reason| reason.is_warning() || *reason == Reason::Paused),
    }
}

/// The certificate that the status describes, unless the status says that it is no good.
fn described_by(status: &Status, names: &Names) -> Option<Arc<Certificate>> {
    let meta = status.certificate_meta.as_ref()?;
    let has_other_cause =
        matches!(status.reason, Some(Reason::NotServed | Reason::CertificateRevoked | Reason::NotAdmitted));
    (status.state == Some(State::Ready) || has_other_cause).then(|| {
        Arc::new(Certificate {
            serial: status.serial.clone().unwrap_or_default(),
            names: names.clone(),
            not_before: meta.not_before,
            not_after: meta.not_after,
            ..Certificate::default()
        })
    })
}
