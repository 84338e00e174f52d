//! Noticing that a running openshift-acme wants the same target.

use crate::engine::runtime::Context;
use crate::model::{Diagnostic, ExposerManager, Reason, Target};

/// The warning that a running openshift-acme wants this target too.
/// `seen` remembers that, since the evidence is lost when its exposer is deleted or we write a status.
pub fn conflict(ctx: &mut Context<'_>, target: &Target, seen: &mut bool) -> Option<Diagnostic> {
    let cache = ctx.cache;
    let holds_a_lock = cache.predecessor_leads_until(None, ctx.now).is_some();
    let wrote_the_status = target.status.predecessors_order().is_some();
    let has_an_exposer = (holds_a_lock || ctx.shared.predecessor.has_new_exposers())
        && cache.exposers(Some(&target.key.namespace)).any(|(key, exposer)| {
            exposer.manager == ExposerManager::Predecessor
                && target.wants.iter().any(|want| want.names.contains(&exposer.host))
                && ctx.shared.predecessor.may_use(cache, key, exposer, ctx.now)
        });
    *seen = has_an_exposer || (holds_a_lock && (*seen || wrote_the_status));
    seen.then(|| {
        ctx.requeue_at(cache.predecessor_leads_until(None, ctx.now).unwrap_or_default());
        let cause = format!(
            "An openshift-acme that is still running wants this {} too, so both may order certificates for it",
            target.key.kind
        );
        Diagnostic::new(
            Reason::Conflict,
            cause,
            "Stop openshift-acme, or give the two different namespaces: see docs/start/from-openshift-acme.md",
        )
    })
}
