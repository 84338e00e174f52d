//! Delivery to the cluster's own objects. No staging certificate is written, and the object points at the Secret last.

use super::part::{Offer, Part};
use super::writes::RecentWrites;
use crate::engine::reconcile::evidence::Evidence;
use crate::engine::runtime::Context;
use crate::model::{Problem, Target, TlsChange, wording};

/// Why the cluster may not be given the offer, even if its root has been added to the trusted ones.
pub fn staging_fault(ctx: &Context<'_>, part: &Part<'_>, offer: &Offer<'_>) -> Option<Problem> {
    let (choice, evidence) =
        (offer.record.choice.as_deref()?, Evidence { cache: ctx.cache, namespace: &part.key.namespace });
    let is_staging = offer.current.account.is_some() && !evidence.is_production(offer.current, Some(choice));
    (is_staging && !offer.is(part.held.as_deref())).then(|| wording::staging_for_cluster(&choice.issuer.to_string()))
}

/// For a Secret that holds the offer.
pub fn switch(target: &Target, writes: &RecentWrites, offer: &Offer<'_>, part: &mut Part<'_>) {
    let Some(switch) = part.want.secret.as_ref().and_then(|secret| target.switch_to(secret)) else { return };
    let mut delivered = offer.delivery_to(target, writes, None);
    let cause = format!("{} The cluster is switched to it. To undo that, run: {}", delivered.event.cause, switch.undo);
    // It is not made a sentence, since a full stop would become part of the command.
    delivered.event = Problem { cause, ..delivered.event };
    part.tls = TlsChange::Switch(vec![switch.secret.clone()]);
    (part.delivers, part.held_after) = (Some(delivered), Some(offer.current.certificate.clone()));
}
