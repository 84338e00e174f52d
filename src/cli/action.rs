//! What `renew` and `revoke` ask of one object, as annotations.

use anyhow::ensure;
use serde_json::json;

use super::client::Subject;
use super::following::Ask;
use super::output::safe;
use crate::api::annotations::{RENEW, REVOKE, REVOKE_AFTER_REPLACING, REVOKE_REASON};
use crate::io::now;
use crate::model::{Reason, RevocationReason, seconds};

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Renew,
    Revoke { after_replacing: bool, reason: Option<RevocationReason> },
}

impl Action {
    /// The request to the object. `only` names some of its certificates, where not all are meant.
    pub fn ask(self, subject: &Subject, only: Option<Vec<String>>) -> anyhow::Result<Ask> {
        let asks = subject.status.is_some() || subject.target().is_some_and(|target| target.managed);
        ensure!(asks, "{} does not ask for a certificate; `route-acme explain` says how to", subject.title());
        let status = subject.status.as_ref();
        let held = status.map(|status| status.all_serials().to_vec()).unwrap_or_default();
        if self == Self::Renew {
            // The request must be later than the last attempt, even if this machine's clock is behind.
            let last_attempt = status.and_then(|status| status.provisioning_status.started_at);
            let time = last_attempt.map_or(now(), |time| now().max(time + seconds(1)));
            let (annotations, what) = (json!({RENEW: time.to_string()}), "a new certificate".to_owned());
            return Ok(Ask { annotations, what, replace: only.unwrap_or(held), revoke: Vec::new() });
        }
        let serials = only.unwrap_or_else(|| held.clone());
        ensure!(
            !serials.is_empty() && !subject.is_covered_by_default(),
            "{} has no certificate to revoke",
            subject.title()
        );
        let replace = held.into_iter().filter(|serial| serials.contains(serial)).collect();
        Ok(Ask { replace, ..self.revocation(serials) })
    }

    pub fn revocation(self, serials: Vec<String>) -> Ask {
        let Self::Revoke { after_replacing, reason } = self else { return Ask::default() };
        let annotation = if after_replacing { REVOKE_AFTER_REPLACING } else { REVOKE };
        Ask {
            annotations: json!({annotation: serials.join(","), REVOKE_REASON: reason.map(|reason| reason.to_string())}),
            what: format!("the revocation of serial {}", safe(&serials.join(" and serial "))),
            replace: Vec::new(),
            revoke: serials,
        }
    }

    /// Why the object would go on serving a revoked certificate, if its status shows that it would.
    pub fn held_up(self, subject: &Subject, ask: &Ask) -> Option<String> {
        let is_at_once = matches!(self, Self::Revoke { after_replacing: false, .. }) && !ask.replace.is_empty();
        let status = subject.status.as_ref().filter(|_| is_at_once)?;
        let blocks = |reason: Reason| {
            (reason.is_warning() && !matches!(reason, Reason::NotServed | Reason::CertificateRevoked))
                || reason == Reason::Paused
        };
        let why = match status.replaceable_at.filter(|time| now() < *time) {
            _ if status.reason.is_some_and(blocks) => status.message.clone(),
            time => format!("It has had too many new certificates, and the next must wait until {}.", time?),
        };
        Some(format!("{} would serve a revoked certificate until it can be replaced. {why}", subject.title()))
    }

    /// The refusals of the object's last request, which this one overwrites. Unless they are shown, a second run would
    /// report success while those certificates are still valid.
    pub fn refused_before<'a>(self, subject: &'a Subject, ask: &Ask) -> Vec<&'a str> {
        let Some((target, status)) = subject.target().zip(subject.status.as_ref()) else { return Vec::new() };
        let asked = target.settings.revoke.iter().chain(&target.settings.revoke_after_replacing);
        let overwritten = asked.filter(|serial| self != Self::Renew && !ask.revoke.contains(serial));
        overwritten.filter_map(|serial| status.refusal_to_revoke(serial)).collect()
    }

    pub fn is_for_leaked_key(self) -> bool {
        matches!(self, Self::Revoke { reason: Some(RevocationReason::KeyCompromise), .. })
    }
}
