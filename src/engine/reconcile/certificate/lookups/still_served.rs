//! Whether anything still holds or serves a certificate that is to be revoked after its replacement.

use std::collections::BTreeMap;

use crate::engine::reconcile::certificate::working_copy::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Wait;
use crate::model::{ClusterEffect, Diagnostic, Duration, ObjectKey, Reason, Time, seconds};

/// How often the namespace is searched. It is also how long routers get to load the replacement, or to refuse it.
const LOOK_AGAIN: Duration = seconds(10);
/// The Routes that OpenShift makes from an Ingress hold the old certificate a moment longer than its Secret.
const HOLDER_REPORTED_AFTER: Duration = seconds(30);

/// By serial number, the last search for a holder.
#[derive(Default)]
pub struct StillServed(BTreeMap<String, Search>);

struct Search {
    holder: Option<ObjectKey>,
    /// When the search first had this result, and when it last did.
    since: Time,
    at: Time,
}

impl StillServed {
    pub fn is_idle(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keep_only(&mut self, serials: &[&String]) {
        self.0.retain(|serial, _| serials.contains(&serial));
    }

    pub fn store(&mut self, serial: String, holder: Option<ObjectKey>, now: Time) {
        let since = self.0.get(&serial).filter(|last| last.holder == holder).map_or(now, |last| last.since);
        self.0.insert(serial, Search { holder, since, at: now });
    }

    pub fn is_out_of_service(&mut self, ctx: &mut Context<'_>, cert: &WorkingCopy<'_>, serial: &str) -> bool {
        let current = cert.record.current.as_ref();
        if cert.may_hold(serial)
            || (!cert.targets.is_empty() && current.is_some_and(|it| it.certificate.serial == serial))
        {
            self.0.remove(serial);
            return false;
        }
        let Some(last) = self.0.get(serial).filter(|last| !ctx.due_or_requeue(last.at + LOOK_AGAIN)) else {
            let (namespace, serial) = (cert.key.namespace.clone(), serial.to_owned());
            ctx.start_on_cluster(Operation::FindHolder, ClusterEffect::FindHolder { namespace, serial });
            return false;
        };
        // A pod that has not reloaded its Secret holds the certificate where only the served check can see it.
        let may_be_served = !ctx.cache.config.served_check_interval.is_zero()
            && current.is_some_and(|it| {
                cert.targets.iter().any(|target| ctx.shared.served.may_serve_earlier(target, it.obtained))
            });
        last.holder.is_none() && last.at >= last.since + LOOK_AGAIN && !may_be_served
    }

    /// The problem to report if another object keeps a revocation waiting.
    pub fn obstacle(&self, ctx: &Context<'_>, cert: &WorkingCopy<'_>) -> Option<Wait> {
        let replaced = cert.record.current.as_ref().map(|current| current.obtained).unwrap_or_default();
        let lasting = self.0.iter().filter(|(_, last)| last.at >= replaced + HOLDER_REPORTED_AFTER);
        let held = lasting.filter_map(|(serial, last)| Some((serial, last.holder.as_ref()?))).next().map(
            |(serial, holder)| {
                let cause =
                    format!("Serial {serial} is not revoked yet, since {} {} still holds it", holder.kind, holder.name);
                Diagnostic::new(Reason::Conflict, cause, "Give that object another certificate, or delete it").into()
            },
        );
        // After a start, the status stays as it is until the first search has ended.
        let is_first = self.0.is_empty() && ctx.operations.is_in_flight(&Operation::FindHolder);
        held.or(Some(ctx.operations.wait_of(&Operation::FindHolder)).filter(|wait| is_first || wait.problem().is_some()))
    }
}
