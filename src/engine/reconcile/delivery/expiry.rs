//! The `Expiring` warning. It depends on nothing but what the target holds, so it is given whatever else goes wrong.

use super::state::State;
use super::target_certificate::read_secret;
use crate::engine::policy::health;
use crate::engine::reconcile::facts;
use crate::engine::runtime::Context;
use crate::model::{Diagnostic, Duration, SecretLookup, Target, minutes, seconds, wording};

/// How long a renewal with nothing in its way may take before the warning is given.
const PATIENCE: Duration = seconds(20);

const REREAD: Duration = minutes(5);

/// The warning about the target's certificate that expires first, if one is due.
pub fn warning(ctx: &mut Context<'_>, target: &Target, state: &mut State) -> Option<Diagnostic> {
    let mut expiring = Vec::new();
    for held in facts::all_held(ctx.cache, ctx.shared, target, ctx.now) {
        let facts = held.facts(ctx.cache, ctx.shared, target, &held.want.names);
        let health = health::judge(facts, ctx.now);
        let is_due = health.warn_from.is_some_and(|time| ctx.due_or_requeue(time));
        // No watch shows someone else's Secret, and a target with a fault has no other reason to read it.
        if let Some(key) = held.want.secret.as_ref().filter(|_| held.key.is_none() || target.fault.is_some()) {
            let is_old = ctx.shared.secrets.read_at(key).is_some_and(|at| is_due && ctx.due_or_requeue(at + REREAD));
            if is_old || matches!(ctx.shared.secrets.lookup(ctx.cache, key), SecretLookup::Unread) {
                read_secret(ctx, key);
            }
        }
        if is_due {
            expiring.extend(health.good_until.map(|expiry| (expiry, facts.obstacle.is_some())));
        }
    }
    let first = expiring.iter().map(|(expiry, _)| *expiry).min();
    state.expiring_since = first.map(|_| state.expiring_since.unwrap_or(ctx.now));
    let (expiry, since) = first.zip(state.expiring_since)?;
    let is_certain = expiring.iter().any(|(_, is_blocked)| *is_blocked) || target.status.has_warnings;
    // The warning must come before the expiry. If that has passed, a first order gets its usual time.
    let patience = if since < expiry { PATIENCE.min(expiry.since(since) / 2) } else { PATIENCE };
    (is_certain || ctx.due_or_requeue(since + patience)).then(|| wording::expiring(expiry, ctx.now))
}
