//! The problems of a target that stop nothing.

use std::cell::LazyCell;

use super::target_certificate::TargetCertificate;
use super::writes;
use crate::engine::key::ReconcileKey;
use crate::engine::runtime::Context;
use crate::model::text::printable;
use crate::model::{Diagnostic, Reason, Record, Target, days, wording};

pub fn collect(ctx: &mut Context<'_>, target: &Target, certs: &[TargetCertificate<'_>]) -> Vec<Diagnostic> {
    let mut warnings = target.warnings.clone();
    warnings.extend(
        target.extras.iter().filter_map(|it| it.on_openshift.clone()).filter(|_| ctx.cache.is_served_by_routes(target)),
    );
    warnings.extend(certs.iter().filter_map(|cert| cert.warning.clone()).chain(writes::conflict(ctx, target)));
    for cert in certs {
        warnings.extend(
            ctx.cache
                .schedules_for(target, cert.key)
                .faults()
                .filter(|fault| !warnings.contains(fault))
                .collect::<Vec<_>>(),
        );
        warnings.extend(cert.record.and_then(|record| missed_chain(ctx, record)));
        let is_short_lived = cert
            .record
            .and_then(|record| record.current.as_ref())
            .is_some_and(|it| it.certificate.lifetime() < days(10));
        warnings.extend((is_short_lived && cert.want.delivery.is_for_cluster()).then(wording::short_lived_for_cluster));
    }
    for decider in certs.iter().filter_map(|cert| cert.deciding_target(ctx)).filter(|_| target.fault.is_none()) {
        let differences = target.settings.differences(&decider.settings);
        if !differences.is_empty() {
            let cause = format!(
                "It shares its certificate with the older {}, whose {} applies",
                decider.key.name,
                differences.join(" and ")
            );
            warnings.push(Diagnostic::new(Reason::Conflict, cause, "Give both the same annotations"));
        }
    }
    warnings.extend(unmet_revocations(ctx, target, certs));
    warnings.dedup();
    warnings
}

/// The warning about a `preferredChain` that was not offered, for as long as the issuer still asks for it.
fn missed_chain(ctx: &Context<'_>, record: &Record) -> Option<Diagnostic> {
    let current = record.current.as_ref()?;
    let missed = current.missed_chain.as_deref()?;
    let issuer = current.fallback.as_ref().map(|it| &it.issuer).or(record.choice.as_ref().map(|it| &it.issuer))?;
    let wanted = ctx.cache.issuer(issuer)?.spec.as_ref().ok()?.preferred_chain.as_ref()?;
    (printable(wanted, 80) == missed.wanted).then(|| wording::chain_not_offered(missed))
}

/// Warns of the revocation requests that cannot be met. If the serial number is in the record of the target's earlier
/// names, that record is requeued, since changes to the target do not wake it.
fn unmet_revocations(ctx: &mut Context<'_>, target: &Target, certs: &[TargetCertificate<'_>]) -> Vec<Diagnostic> {
    let (cache, settings, mut unmet) = (ctx.cache, &target.settings, Vec::new());
    let own = || certs.iter().filter_map(|cert| cert.record);
    let earlier = LazyCell::new(|| Vec::from_iter(certs.iter().flat_map(|cert| cert.earlier_records(cache, target))));
    let at_once = settings.revoke.iter().map(|serial| (serial, false));
    for (serial, after_replacing) in at_once.chain(settings.revoke_after_replacing.iter().map(|serial| (serial, true)))
    {
        let has_begun = |record: &Record| {
            record.revoked.contains(serial) || record.revocations.iter().any(|it| it.serial == *serial)
        };
        let can_begin = |record: &Record| {
            record.current.as_ref().is_some_and(|it| it.certificate.serial == *serial && it.account.is_some())
        };
        if own().any(|record| has_begun(record) || can_begin(record))
            || earlier.iter().any(|(_, record)| has_begun(record))
        {
            continue;
        }
        let holder = earlier.iter().copied().find(|(_, record)| can_begin(record));
        let annotation = if after_replacing { "revoke-after-replacing" } else { "revoke" };
        match holder {
            Some((key, _)) if !after_replacing => ctx.queue.push(ReconcileKey::Certificate(key.clone())),
            Some(_) => {
                let cause = format!(
                    "Serial {serial} cannot be revoked after its replacement, since the object's names have changed"
                );
                unmet.push(Diagnostic::new(Reason::NotAllowed, cause, "Revoke it at once"));
            }
            None if own().any(|record| record.current.is_some()) => {
                let cause = format!(
                    "Serial {serial} cannot be revoked now, since it is not a current certificate that this install ordered for this object. If it was revoked earlier, that stands"
                );
                unmet.push(Diagnostic::new(
                    Reason::NotAllowed,
                    cause,
                    format!("Remove the annotation acme.openshift.io/{annotation}"),
                ));
            }
            None => {}
        }
    }
    unmet.truncate(5);
    unmet
}
