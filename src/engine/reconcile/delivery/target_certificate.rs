//! How one of a target's wants stands, and the certificate that its record has for it.

use std::sync::Arc;

use super::writes::{Delivered, RecentWrites};
use crate::engine::Operation;
use crate::engine::cache::Cache;
use crate::engine::policy::health;
use crate::engine::reconcile::facts;
use crate::engine::runtime::Context;
use crate::engine::wait::Wait;
use crate::model::{
    Admission, Certificate, CertificateKey, ClusterEffect, Current, Diagnostic, ObjectKey, Reason, Record, Stored,
    Target, Time, TlsChange, Want, wording,
};

pub struct TargetCertificate<'a> {
    pub key: &'a CertificateKey,
    pub want: &'a Want,
    /// The certificate's record. None until that lists the target as a member.
    pub record: Option<&'a Record>,
    /// What the target holds now, and what it will once `tls` is written.
    pub held: Option<Arc<Certificate>>,
    pub held_after: Option<Arc<Certificate>>,
    pub tls: TlsChange,
    pub delivers: Option<Delivered>,
    /// What keeps the certificate from the target.
    pub wait: Option<Wait>,
    /// A problem that does not block delivery, such as a failure to write an extra Secret.
    pub warning: Option<Diagnostic>,
    pub pause: Option<Wait>,
    /// Whether `held` is the routers' default certificate.
    pub is_covered: bool,
    /// Whether the record's pair is kept from the target for a fault in the pair itself.
    pub is_rejected: bool,
}

impl<'a> TargetCertificate<'a> {
    pub fn new(ctx: &Context<'a>, target: &Target, want: &'a Want, key: &'a CertificateKey) -> Self {
        let held = health::held(target, want, ctx.shared.secrets.certificate_for(ctx.cache, want));
        let record = ctx.cache.record(key).filter(|record| record.member(&target.preconditions.uid).is_some());
        Self {
            key,
            want,
            record,
            held_after: held.clone(),
            held,
            tls: TlsChange::Keep,
            delivers: None,
            wait: None,
            warning: None,
            pause: None,
            is_covered: false,
            is_rejected: false,
        }
    }

    /// The record's certificate, if the target holds it now.
    pub fn current(&self) -> Option<&'a Current> {
        self.current_if(self.held.as_deref())
    }

    pub fn current_if(&self, held: Option<&Certificate>) -> Option<&'a Current> {
        self.record?
            .current
            .as_ref()
            .filter(|current| held.is_some_and(|held| held.fingerprint == current.certificate.fingerprint))
    }

    /// The records that served the target before its names changed.
    pub fn earlier_records(
        &self,
        cache: &'a Cache,
        target: &'a Target,
    ) -> impl Iterator<Item = (&'a CertificateKey, &'a Record)> + use<'a> {
        let records = cache.index.overlapping(self.key).filter_map(|key| Some((key, cache.record(key)?)));
        records.filter(|(_, record)| record.member(&target.preconditions.uid).is_some())
    }

    pub fn renewal_time(&self, ctx: &Context<'_>, current: &Current) -> Time {
        ctx.cache.renewal_time(self.key, current, self.deciding_target(ctx))
    }

    /// The target whose settings the certificate follows.
    pub fn deciding_target<'c>(&self, ctx: &Context<'c>) -> Option<&'c Target> {
        facts::deciding_target(ctx.cache, ctx.shared, self.key)
    }
}

/// The record's certificate, if it may be delivered.
pub struct Deliverable<'a> {
    pub record: &'a Record,
    pub current: &'a Current,
    pub stored: Stored,
}

impl<'a> Deliverable<'a> {
    pub fn of(ctx: &mut Context<'_>, cert: &TargetCertificate<'a>) -> Option<Self> {
        let record = cert.record?;
        let current = record.current.as_ref().filter(|it| !ctx.due_or_requeue(it.certificate.not_after))?;
        let is_revoked = current.revoked || ctx.cache.is_revoked(&cert.key.namespace, &current.certificate);
        if is_revoked || (current.account.is_none() && is_refused(ctx, cert.key, &current.certificate)) {
            return None;
        }
        let stored = Stored {
            record: ctx.cache.record_key(cert.key),
            preconditions: ctx.cache.stored_record(cert.key)?.preconditions.clone(),
            fingerprint: current.certificate.fingerprint.clone(),
        };
        Some(Self { record, current, stored })
    }

    pub fn is(&self, there: Option<&Certificate>) -> bool {
        there.is_some_and(|there| there.fingerprint == self.stored.fingerprint)
    }

    /// What to remember and report once the certificate is written to the target.
    pub fn delivery_to(&self, target: &Target, writes: &RecentWrites, warning: Option<Diagnostic>) -> Delivered {
        let certificate = &self.current.certificate;
        let came_later =
            self.record.member(&target.preconditions.uid).is_some_and(|member| member.since > self.current.obtained);
        let had_it = target.status.serial.as_deref() == Some(&certificate.serial)
            || writes.delivery_of(&certificate.fingerprint).is_some();
        let (reason, verb) = if came_later || had_it || self.current.account.is_none() {
            (Reason::Restored, "Restored, with no new order, the")
        } else {
            (Reason::Issued, "Issued a")
        };
        let staging = if self.current.staging { wording::FROM_STAGING } else { "" };
        let mut trail = format!("Its serial is {}", certificate.serial);
        if let Some((issuer, account)) = self.record.issuer().zip(self.current.account_url.as_ref()) {
            trail += &format!(", from issuer {} with account {account}", issuer.name);
        }
        if let Some(cause) = self.current.cause.as_ref().filter(|_| reason == Reason::Issued) {
            let replaced = target.status.serial.as_ref().map(|old| format!(". It replaces serial {old}"));
            trail += &format!(", ordered since {cause}{}", replaced.unwrap_or_default());
        }
        let (names, expiry) = (&self.record.names, certificate.not_after);
        let text = format!("{verb} certificate for {names}, valid until {expiry}{staging}. {trail}");
        Delivered {
            fingerprint: certificate.fingerprint.clone(),
            event: wording::notice(reason, text),
            warning,
            was_admitted: !matches!(target.admission, Admission::Refused(_)),
        }
    }
}

/// Whether a router refuses a Route that holds this certificate. It must not spread to the others on the host.
fn is_refused(ctx: &Context<'_>, key: &CertificateKey, certificate: &Certificate) -> bool {
    let mut targets = ctx.cache.index.targets_of(key).iter().filter_map(|target| ctx.cache.target(target));
    targets.any(|target| {
        target.admission.refused_for_tls()
            && target.tls.certificate.as_ref().is_some_and(|held| held.fingerprint == certificate.fingerprint)
    })
}

/// Starts a live read of a Secret that no watch shows.
pub fn read_secret(ctx: &mut Context<'_>, key: &ObjectKey) -> Wait {
    ctx.start_on_cluster(Operation::ReadSecret(key.name.to_string()), ClusterEffect::ReadSecret(key.clone()))
}
