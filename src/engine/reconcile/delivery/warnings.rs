//! The problems of a target that stop nothing.

use super::part::Part;
use super::writes;
use crate::engine::runtime::Context;
use crate::model::{Current, Problem, Reason, Record, Target};

pub fn collect(ctx: &Context<'_>, target: &Target, parts: &[Part<'_>]) -> Vec<Problem> {
    let mut warnings = target.warnings.clone();
    warnings.extend(parts.iter().filter_map(|part| part.warning.clone()).chain(writes::conflict(ctx, target)));
    for decider in parts.iter().filter_map(|part| part.deciding_target(ctx)).filter(|_| target.fault.is_none()) {
        let differences = target.settings.differences(&decider.settings);
        if !differences.is_empty() {
            let cause = format!(
                "It shares its certificate with the older {}, whose {} applies",
                decider.key.name,
                differences.join(" and ")
            );
            warnings.push(Problem::new(Reason::Conflict, cause, "Give both the same annotations"));
        }
    }
    let records = || parts.iter().filter_map(|part| part.record);
    let settings = &target.settings;
    for (annotation, asked) in
        [("revoke", &settings.revoke), ("revoke-after-replacing", &settings.revoke_after_replacing)]
    {
        let Some(serial) = asked.as_ref().filter(|_| records().any(|record| record.current.is_some())) else {
            continue;
        };
        let ordered = |current: &Current| current.certificate.serial == *serial && current.account.is_some();
        let is_accepted = |record: &Record| {
            record.revoked.contains(serial)
                || record.revocations.iter().any(|it| it.serial == *serial)
                || record.current.as_ref().is_some_and(ordered)
        };
        if !records().any(is_accepted) {
            let cause = format!(
                "Serial {serial} is not revoked: only the current certificate, ordered by this install for these names, can be"
            );
            warnings.push(Problem::new(
                Reason::NotAllowed,
                cause,
                format!("Remove the annotation acme.openshift.io/{annotation}"),
            ));
        }
    }
    warnings.dedup();
    warnings
}
