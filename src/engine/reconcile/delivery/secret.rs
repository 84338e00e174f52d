//! Writing the record's certificate to a target's Secret.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::part::Offer;
use super::writes::RecentWrites;
use crate::engine::policy::adoption;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    ClusterEffect, Delivery, Duration, ObjectKey, Problem, Reason, SecretLookup, SecretManager, Target, TlsSecret,
    Want, seconds,
};

/// Nothing watches a Secret that is not ours.
const REREAD: Duration = seconds(10);

/// Continues with the Secret once it holds the offer, or with nothing if there is no offer.
pub fn fill(
    ctx: &mut Context<'_>,
    target: &Target,
    writes: &mut RecentWrites,
    want: &Want,
    key: &ObjectKey,
    offer: Option<&Offer<'_>>,
) -> Flow<Option<Arc<TlsSecret>>> {
    let cache = ctx.cache;
    let secret = match ctx.shared.secrets.lookup(cache, key) {
        SecretLookup::Unread => return Break(read(ctx, key)),
        known => known.found(),
    };
    if let Some(why) = secret.as_ref().and_then(|secret| adoption::why_foreign(secret, target, want)) {
        if ctx.shared.secrets.read_at(key).is_some_and(|time| time + REREAD <= ctx.now) {
            read(ctx, key);
        }
        ctx.requeue_after(REREAD);
        return Break(conflict(key, &why));
    }
    // Of all that name this Secret, the oldest writes it.
    let users = ctx.shared.installations.ours(cache, cache.index.secret_users(key));
    let users: Vec<_> = users.filter(|user| user.fault.is_none()).collect();
    let writer = users.first().map_or(target, |user| user);
    let certificate_in_it = |user: &Target| {
        cache.wants_of(user).find(|(other, _)| other.secret == want.secret).map(|(_, certificate)| certificate)
    };
    if certificate_in_it(writer) != certificate_in_it(target) {
        return Break(conflict(key, &format!("the older {} uses it for other hosts", writer.key.name)));
    }
    let Some(offer) = offer else { return Continue(None) };
    let outlives = users.iter().flat_map(|user| &user.wants).any(|want| want.delivery.secret_outlives_target());
    let owner = (!outlives).then(|| (writer.key.clone(), writer.preconditions.uid.clone()));
    let there = secret.as_ref().and_then(|secret| secret.certificate.as_deref());
    let holds_offer = offer.is(there);
    let marked =
        |secret: &Arc<TlsSecret>| secret.manager == SecretManager::Us && (owner.is_some() || secret.owner.is_none());
    if holds_offer && secret.as_ref().is_some_and(marked) {
        return Continue(secret);
    }
    let operation = Operation::WriteSecret(key.name.to_string());
    let delivers = (!holds_offer && want.delivery != Delivery::Inline).then(|| offer.delivery_to(target, writes));
    let restores = !holds_offer
        && writes.delivery_of(&offer.stored.fingerprint).is_some()
        && (delivers.is_some() || secret.is_some());
    let ours_to_write = writer.key == target.key && (holds_offer || offer.replaces(there, ctx.now));
    if ours_to_write && ctx.can_start_or_requeue(&operation) && writes.may_write_or_requeue(ctx, target, restores) {
        writes.begin(key, delivers);
        let (key, preconditions) = (key.clone(), secret.map(|secret| secret.preconditions.clone()));
        ctx.start_on_cluster(
            operation.clone(),
            ClusterEffect::WriteSecret { key, preconditions, from: offer.stored.clone(), owner },
        );
    }
    Break(ctx.operations.wait_of(&operation))
}

fn read(ctx: &mut Context<'_>, key: &ObjectKey) -> Wait {
    ctx.start_on_cluster(Operation::ReadSecret(key.name.to_string()), ClusterEffect::ReadSecret(key.clone()))
}

fn conflict(key: &ObjectKey, why: &str) -> Wait {
    let cause = format!("Secret {} is left alone: {why}", key.name);
    Problem::new(Reason::Conflict, cause, "Name another Secret, or delete that one").into()
}
