//! Writing the record's certificate to a target's Secret.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::backup::Overwritten;
use super::part::{Offer, Part};
use super::state::State;
use crate::engine::policy::readiness;
use crate::engine::policy::secrets::{self, Access};
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    ClusterEffect, Delivery, Duration, ObjectKey, Problem, Reason, SecretLookup, SecretManager, SecretOptions, Target,
    TlsSecret, seconds,
};

/// Nothing watches a Secret that is not ours.
const REREAD: Duration = seconds(10);

/// Continues with the Secret once it holds the offer, or with nothing if there is no offer.
pub fn fill(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    part: &Part<'_>,
    key: &ObjectKey,
    offer: Option<&Offer<'_>>,
) -> Flow<Option<Arc<TlsSecret>>> {
    let (cache, want, writes) = (ctx.cache, part.want, &mut state.writes);
    let secret = match ctx.shared.secrets.lookup(cache, key) {
        SecretLookup::Unread => return Break(read(ctx, key)),
        known => known.found(),
    };
    let access = secret.as_ref().map_or(Access::Own, |secret| {
        let surroundings = ctx.shared.secrets.surroundings(cache, key, secret, &part.key.names, ctx.now);
        secrets::access(key, secret, (target, want), &surroundings)
    });
    if let Access::Conflict(problem) = access {
        if ctx.shared.secrets.read_at(key).is_some_and(|time| time + REREAD <= ctx.now) {
            read(ctx, key);
        }
        ctx.requeue_after(REREAD);
        return Break(problem.into());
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
    let is_elsewhere = want.delivery == Delivery::GrantedSecret;
    let is_taken = is_elsewhere || matches!(access, Access::Taken);
    let wanted = if is_elsewhere { &SecretOptions::default() } else { &writer.settings.secret_options };
    let added = secret.as_ref().and_then(|secret| secret.added.as_deref());
    let has_options =
        added.map_or(*wanted == SecretOptions::default(), |added| added.is_intact && *added.options == *wanted);
    let options = (added.is_some() || !has_options).then(|| Box::new(wanted.clone()));
    let marked = |secret: &Arc<TlsSecret>| {
        (secret.taken && !secret.holds_foreign_pair)
            || (!is_taken && secret.manager == SecretManager::Us && (owner.is_some() || secret.owner.is_none()))
    };
    if holds_offer && has_options && secret.as_ref().is_some_and(marked) {
        return Continue(secret);
    }
    let operation = Operation::WriteSecret(key.name.to_string());
    let delivers = (!holds_offer && !matches!(want.delivery, Delivery::Inline | Delivery::Cluster { linked: false }))
        .then(|| offer.delivery_to(target, writes));
    let is_never_adopted =
        is_taken || (target.admission.refused_for_tls() && readiness::is_read_from_secret(target, want));
    let ours_to_write = writer.key == target.key && (holds_offer || is_never_adopted || offer.replaces(there, ctx.now));
    if let Some(old) = secret.as_ref().filter(|old| ours_to_write && !holds_offer && old.has_key) {
        let old = Overwritten { place: key, preconditions: &old.preconditions, certificate: old.certificate.as_ref() };
        state.backups.ensure(ctx, target, offer.record, &old)?;
    }
    if ours_to_write {
        let taken = is_taken || secret.as_ref().is_some_and(|secret| secret.taken);
        let preconditions = secret.map(|secret| secret.preconditions.clone());
        ctx.start_on_cluster(
            operation.clone(),
            ClusterEffect::WriteSecret {
                key: key.clone(),
                preconditions,
                from: offer.stored.clone(),
                target: (target.key.clone(), target.preconditions.uid.clone()),
                owner,
                taken,
                options,
            },
        );
        if ctx.has_started(&operation) {
            writes.begin(key, delivers);
        }
    }
    Break(ctx.operations.wait_of(&operation))
}

fn read(ctx: &mut Context<'_>, key: &ObjectKey) -> Wait {
    ctx.start_on_cluster(Operation::ReadSecret(key.name.to_string()), ClusterEffect::ReadSecret(key.clone()))
}

fn conflict(key: &ObjectKey, why: &str) -> Wait {
    let cause = format!("Secret {} is left alone: {why}", key.name);
    Problem::new(Reason::Conflict, cause, "Name another Secret").into()
}
