//! Writing the record's certificate to a target's Secret.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::keystore;
use super::permission::{self, Permission};
use super::state::State;
use super::target_certificate::{Deliverable, TargetCertificate, read_secret};
use crate::engine::policy::secrets::{self, Access};
use crate::engine::reconcile::pairs::Place;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    ClusterEffect, Delivery, Diagnostic, Duration, KEYSTORE_KEY, ObjectKey, Reason, SecretFormat, SecretLookup,
    SecretManager, SecretOptions, Target, TlsSecret, Want, minutes, seconds, wording,
};

/// How often a Secret that is not ours is read again, since nothing watches it.
const REREAD: Duration = seconds(10);
/// The same for one that is missing, which its owner may create while we have no certificate for it.
const REREAD_MISSING: Duration = minutes(5);

/// How long `migrate` may take from annotating a target to handing its Secret over, before that is a `Conflict`.
const HANDOVER: Duration = seconds(30);

/// Whether the target is in the middle of a move from cert-manager, of which nothing needs to be reported yet.
pub fn awaits_handover(ctx: &mut Context<'_>, target: &Target, state: &mut State) -> bool {
    let mut secrets =
        target.wants.iter().filter_map(|want| ctx.shared.secrets.lookup(ctx.cache, want.secret.as_ref()?).found());
    let is_moving = !target.settings.issued_by.is_empty() && secrets.any(|secret| secret.manager.is_cert_manager());
    state.moving_since = is_moving.then(|| state.moving_since.unwrap_or(ctx.now));
    target.status.install.is_none() && state.moving_since.is_some_and(|since| !ctx.due_or_requeue(since + HANDOVER))
}

/// Writes the deliverable to the Secret. Continues with the Secret once it holds that, or is to keep what it has.
pub fn fill(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    cert: &mut TargetCertificate<'_>,
    key: &ObjectKey,
    deliverable: Option<&Deliverable<'_>>,
) -> Flow<Option<Arc<TlsSecret>>> {
    let (cache, want) = (ctx.cache, cert.want);
    let secret = match ctx.shared.secrets.lookup(cache, key) {
        SecretLookup::Unread => return Break(read_secret(ctx, key)),
        known => known.found(),
    };
    let read_at = ctx.shared.secrets.read_at(key).filter(|_| cache.store.get(key).is_none());
    let pause = if secret.is_some() { REREAD } else { REREAD_MISSING };
    if read_at.is_some_and(|time| ctx.due_or_requeue(time + pause)) {
        read_secret(ctx, key);
    }
    let access = secret.as_ref().map_or(Access::Own, |secret| {
        let usage = ctx.shared.secrets.usage(cache, key, secret, &cert.key.names, ctx.now);
        secrets::access(key, secret, (target, want), &usage)
    });
    if let Access::Conflict(problem) = access {
        ctx.requeue_after(REREAD);
        return Break(problem.into());
    }
    // Of the targets that name this Secret, the oldest writes it.
    let users = ctx.shared.installations.ours(cache, cache.index.secret_users(key));
    let users: Vec<_> = users.filter(|user| user.fault.is_none()).collect();
    let writer = users.first().map_or(target, |user| user);
    let certificate_in_it = |user: &Target| {
        cache.wants_of(user).find(|(other, _)| other.secret == want.secret).map(|(_, certificate)| certificate)
    };
    if certificate_in_it(writer) != certificate_in_it(target) {
        return Break(conflict(key, &format!("the older {} uses it for other hosts", writer.key.name)));
    }
    let is_elsewhere = want.delivery == Delivery::GrantedSecret;
    let wanted = if is_elsewhere { &SecretOptions::default() } else { &writer.settings.secret_options };
    cert.warning = secret.as_deref().and_then(|secret| stale_copies(key, secret, wanted));
    let Some(deliverable) = deliverable else { return Continue(secret) };
    let outlives = users.iter().flat_map(|user| &user.wants).any(|want| want.delivery.secret_outlives_target());
    let owner = (!outlives).then(|| (writer.key.clone(), writer.preconditions.uid.clone()));
    let there = secret.as_ref().and_then(|secret| secret.certificate.as_deref());
    let holds_deliverable = deliverable.is(there);
    let is_taken = is_elsewhere || matches!(access, Access::Taken);
    let added = secret.as_ref().and_then(|secret| secret.added.as_deref());
    let has_options =
        added.map_or(*wanted == SecretOptions::default(), |added| added.is_intact && *added.options == *wanted);
    let checked = secret.as_deref().filter(|_| has_options && writer.key == target.key);
    let keystore = checked.and_then(|secret| keystore::check(ctx, &mut state.keystores, (key, secret), wanted));
    let has_options = has_options && !keystore.as_ref().is_some_and(|it| it.is_outdated);
    cert.warning = cert.warning.take().or(keystore.and_then(|it| it.warning));
    let options = (added.is_some() || !has_options).then(|| Box::new(wanted.clone()));
    let marked = |secret: &Arc<TlsSecret>| {
        (secret.taken && !secret.holds_foreign_pair)
            || (!is_taken && secret.manager == SecretManager::Us && (owner.is_some() || secret.owner.is_none()))
    };
    if holds_deliverable && has_options && secret.as_ref().is_some_and(marked) {
        return Continue(secret);
    }
    let operation = Operation::WriteSecret(key.name.to_string());
    let mut warning = None;
    if !holds_deliverable {
        if want.delivery == Delivery::External {
            super::tls::wait_after_rejection(ctx, state, cert, &deliverable.stored.fingerprint)?;
        }
        let place = Place::secret(writer, want, key, secret.as_deref(), is_taken);
        let preconditions = secret.as_ref().map(|secret| &secret.preconditions).filter(|_| writer.key == target.key);
        match permission::ask(ctx, writer, state, cert, deliverable, (&place, preconditions))? {
            Permission::Granted(own) => warning = own,
            Permission::Denied => return Continue(secret),
        }
    }
    let delivers = (!holds_deliverable
        && !matches!(want.delivery, Delivery::Inline | Delivery::Cluster { linked: false }))
    .then(|| deliverable.delivery_to(target, &state.writes, warning))
    .map(|mut delivered| {
        // The router may not have judged what someone has just put into the Secret.
        delivered.was_admitted &= there.is_none_or(|it| target.status.serial.as_deref() == Some(&it.serial));
        delivered
    });
    if writer.key == target.key {
        let formats = secret.iter().flat_map(|secret| secret.copies.iter()).filter_map(SecretFormat::of_copy).collect();
        state.writes.created_secret |= secret.is_none();
        let taken = is_taken || secret.as_ref().is_some_and(|secret| secret.taken);
        let preconditions = secret.map(|secret| secret.preconditions.clone());
        ctx.start_on_cluster(
            operation.clone(),
            ClusterEffect::WriteSecret {
                key: key.clone(),
                preconditions,
                from: deliverable.stored.clone(),
                target: (target.key.clone(), target.preconditions.uid.clone()),
                owner,
                taken,
                options,
                formats,
            },
        );
        if ctx.has_started(&operation) {
            state.writes.begin(key, delivers);
        }
    }
    Break(ctx.operations.wait_of(&operation))
}

/// The warning about copies of the pair that we cannot write again.
fn stale_copies(key: &ObjectKey, secret: &TlsSecret, wanted: &SecretOptions) -> Option<Diagnostic> {
    let is_renewed = |copy: &str| {
        SecretFormat::of_copy(copy).is_some() || (copy == KEYSTORE_KEY && wanted.keystore_password_secret.is_some())
    };
    let stale: Vec<_> = secret.copies.iter().filter(|copy| !is_renewed(copy)).collect();
    (!stale.is_empty()).then(|| wording::copies_not_renewed(key, &stale))
}

/// Creates an empty Secret for an Ingress that has none. OpenShift deletes the Ingress's Routes while its Secret is
/// missing; with an empty one, they stay and use the default certificate.
pub fn ensure_placeholder(ctx: &mut Context<'_>, target: &Target, want: &Want) -> Flow {
    let Some(key) = want.secret.as_ref().filter(|_| ctx.cache.is_served_by_routes(target)) else { return Continue(()) };
    match ctx.shared.secrets.lookup(ctx.cache, key) {
        SecretLookup::Found(_) => Continue(()),
        SecretLookup::Unread => Break(read_secret(ctx, key)),
        SecretLookup::Missing => {
            let target = (target.key.clone(), target.preconditions.uid.clone());
            let operation = Operation::WriteSecret(key.name.to_string());
            Break(ctx.start_on_cluster(operation, ClusterEffect::CreatePlaceholder { key: key.clone(), target }))
        }
    }
}

fn conflict(key: &ObjectKey, why: &str) -> Wait {
    let cause = format!("Secret {} is left alone: {why}", key.name);
    Diagnostic::new(Reason::Conflict, cause, "Name another Secret").into()
}
