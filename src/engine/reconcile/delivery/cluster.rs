//! Delivery to the cluster's own objects. No staging certificate is written, and the object points at the Secret last.

use super::target_certificate::{Deliverable, TargetCertificate};
use super::writes::RecentWrites;
use crate::engine::reconcile::evidence::Evidence;
use crate::engine::runtime::Context;
use crate::model::{Diagnostic, Target, TlsChange, wording};

/// Refuses a staging certificate for the cluster's own objects, even if its root has been added to the trusted ones.
pub fn staging_fault(
    ctx: &Context<'_>,
    cert: &TargetCertificate<'_>,
    deliverable: &Deliverable<'_>,
) -> Option<Diagnostic> {
    let (choice, evidence) =
        (deliverable.record.choice.as_deref()?, Evidence { cache: ctx.cache, namespace: &cert.key.namespace });
    let is_staging =
        deliverable.current.account.is_some() && !evidence.is_production(deliverable.current, Some(choice));
    (is_staging && !deliverable.is(cert.held.as_deref()))
        .then(|| wording::staging_for_cluster(&choice.issuer.to_string()))
}

/// Plans the change that points the cluster's object at its Secret, which must already hold the deliverable.
pub fn switch(target: &Target, writes: &RecentWrites, deliverable: &Deliverable<'_>, cert: &mut TargetCertificate<'_>) {
    let Some(switch) = cert.want.secret.as_ref().and_then(|secret| target.switch_to(secret)) else { return };
    let mut delivered = deliverable.delivery_to(target, writes, None);
    let cause = format!("{} The cluster is switched to it. To undo that, run: {}", delivered.event.cause, switch.undo);
    // Set the text directly, since the full stop that ends a sentence would become part of the command.
    delivered.event = Diagnostic { cause, ..delivered.event };
    cert.tls = TlsChange::Switch(vec![switch.secret.clone()]);
    (cert.delivers, cert.held_after) = (Some(delivered), Some(deliverable.current.certificate.clone()));
}
