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
    let missed = record.current.as_ref()?.missed_chain.as_deref()?;
    let wanted = ctx.cache.issuer(record.issuer()?)?.spec.as_ref().ok()?.preferred_chain.as_ref()?;
    (printable(wanted, 80) == missed.wanted).then(|| wording::chain_not_offered(missed))
}

/// Warns of the revocation requests that cannot be met. If the serial number is in the record of the target's earlier
/// names, that record is requeued, since changes to the target do not wake it.
fn unmet_revocations(ctx: &mut Context<'_>, target: &Target, certs: &[TargetCertificate<'_>]) -> Vec<Diagnostic> {
    let (cache, settings, mut unmet) = (ctx.cache, &target.settings, Vec::new());
    let own = || certs.iter().filter_map(|cert| cert.record);
    let earlier = LazyCell::new(|| Vec::from_iter(certs.iter().flat_map(|cert| cert.earlier_records(cache, target))));
    for serial in settings.revoke.iter().chain(&settings.revoke_after_replacing) {
        let mut records = own().chain(earlier.iter().map(|(_, record)| *record));
        // A certificate that many objects held is revoked once, through any of their records.
        let was_held = own().any(|record| record.replaced.contains(serial));
        let elsewhere = || cache.revocations_of(serial).find(|_| was_held).map(|(_, revocation)| revocation);
        if let Some(begun) = records.find_map(|record| record.revocation_of(serial)).or_else(elsewhere) {
            unmet.extend(begun.refusal.as_ref().map(|why| wording::not_revoked(serial, why)));
        } else if let Some((key, _)) = earlier.iter().find(|(_, record)| record.can_revoke(serial)) {
            ctx.queue.push(ReconcileKey::Certificate((*key).clone()));
        } else if own().any(|record| record.current.is_some())
            && !own().any(|record| record.can_revoke(serial) || record.revoked.contains(serial))
            && !certs.iter().any(|cert| cert.held.as_ref().is_some_and(|held| held.serial == *serial))
        {
            let why = "This object does not hold it, and its record has no such unexpired certificate. If it was revoked earlier, that stands.";
            unmet.push(wording::not_revoked(serial, why));
        }
    }
    unmet.truncate(5);
    unmet
}
