//! Delivery to the cluster's own objects. Only a trusted chain is written, and the object points at the Secret last.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

use super::part::{Offer, Part};
use super::writes::RecentWrites;
use crate::engine::reconcile::evidence::Evidence;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{
    ChainVerification, Duration, Effect, ObjectKey, Problem, Stored, Target, Time, TlsChange, Trust, VerifyChain,
    seconds, wording,
};

/// How soon a root that has been added takes effect.
const RECHECK: Duration = seconds(30);

/// Which of the records' chains lead to our own roots.
#[derive(Default, PartialEq)]
pub struct TrustChecks(BTreeMap<ObjectKey, (String, ChainVerification, Time)>);

impl TrustChecks {
    pub fn store(&mut self, asked: VerifyChain, result: ChainVerification, now: Time) {
        self.0.insert(asked.place, (asked.fingerprint, result, now));
    }

    /// Continues if the cluster may be given the offer, or serves it already.
    pub fn require(&self, ctx: &mut Context<'_>, part: &Part<'_>, offer: &Offer<'_>) -> Flow {
        if offer.is(part.held.as_deref()) {
            return Continue(());
        }
        let choice = offer.record.choice.as_deref();
        let evidence = Evidence { cache: ctx.cache, namespace: &part.key.namespace };
        if let Some(choice) =
            choice.filter(|_| offer.current.account.is_some() && !evidence.is_production(offer.current, choice))
        {
            return Break(wording::staging_for_cluster(&choice.issuer.to_string()).into());
        }
        let Stored { record, fingerprint, .. } = &offer.stored;
        let known = self.0.get(record).filter(|(checked, ..)| checked == fingerprint);
        if known.is_some_and(|(_, result, _)| result.trust == Trust::OurRoots) {
            return Continue(());
        }
        if known.is_none_or(|(.., at)| ctx.due_or_requeue(*at + RECHECK)) {
            let wanted = VerifyChain { place: record.clone(), fingerprint: fingerprint.clone(), ca_bundle: None };
            ctx.start(Operation::VerifyChain, Effect::VerifyChain(wanted));
        }
        Break(match known {
            Some((_, result, _)) => wording::untrusted_for_cluster(&result.issued_by).into(),
            None => ctx.operations.wait_of(&Operation::VerifyChain),
        })
    }
}

/// For a Secret that holds the offer.
pub fn switch(target: &Target, writes: &RecentWrites, offer: &Offer<'_>, part: &mut Part<'_>) {
    let Some(switch) = part.want.secret.as_ref().and_then(|secret| target.switch_to(secret)) else { return };
    let mut delivered = offer.delivery_to(target, writes);
    let cause = format!("{} The cluster is switched to it. To undo that, run: {}", delivered.event.cause, switch.undo);
    // It is not made a sentence, since a full stop would become part of the command.
    delivered.event = Problem { cause, ..delivered.event };
    part.tls = TlsChange::Switch(vec![switch.secret.clone()]);
    (part.delivers, part.held_after) = (Some(delivered), Some(offer.current.certificate.clone()));
}
