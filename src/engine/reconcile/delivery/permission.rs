//! Getting the verdict of `policy::replacement` for one write: its chains are verified, and its backup is made.

use std::ops::ControlFlow::{Break, Continue};

use super::state::State;
use super::target_certificate::{Deliverable, TargetCertificate};
use crate::engine::policy::replacement::{self, Side, Verdict};
use crate::engine::reconcile::pairs::{Pairs, Place};
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{Diagnostic, Duration, Effect, ObjectKey, Preconditions, Target, VerifyChain, seconds};

/// How often an untrusted chain is verified again, so that a newly added root takes effect.
const RECHECK: Duration = seconds(30);

pub enum Permission {
    /// The pair may be written. Holds any warning to send afterwards.
    Granted(Option<Diagnostic>),
    /// What the place holds stays. If it needs a pair, its certificate orders one.
    Denied,
}

/// Asks whether the deliverable may be written to the place, and first makes any backup that is needed.
/// `preconditions` are those of the object whose key the write destroys.
pub fn ask(
    ctx: &mut Context<'_>,
    target: &Target,
    state: &mut State,
    cert: &mut TargetCertificate<'_>,
    deliverable: &Deliverable<'_>,
    (place, preconditions): (&Place, Option<&Preconditions>),
) -> Flow<Permission> {
    let pairs = Pairs::of(ctx.cache, ctx.shared, cert.key, ctx.now);
    let mut replacement = pairs.replacement((deliverable.record, deliverable.current), (target, cert.want), place);
    let by_fallback = deliverable.current.fallback.as_ref().map(|fallback| &fallback.issuer);
    let issuer = by_fallback.or(deliverable.record.choice.as_ref().map(|choice| &choice.issuer));
    let ca_bundle = issuer.and_then(|key| ctx.cache.issuer(key)?.spec.as_ref().ok()?.ca_bundle.as_ref());
    let chain_in = |place: &ObjectKey, fingerprint: &str| VerifyChain {
        place: place.clone(),
        fingerprint: fingerprint.to_owned(),
        ca_bundle: ca_bundle.cloned(),
    };
    let new = chain_in(&deliverable.stored.record, &deliverable.stored.fingerprint);
    let chain_at = |place: &Place| chain_in(&place.key, place.certificate.as_ref().map_or("", |it| &it.fingerprint));
    let (held, beside) = (chain_at(place), chain_at(pairs.sharing_the_host(target, &place.key).unwrap_or(place)));
    state.chains.is_in_use = true;
    let (of_new, of_held) = (state.chains.get(&new), state.chains.get(&held));
    (replacement.new.chain, replacement.held.chain) = (of_new.map(|it| it.0), of_held.map(|it| it.0));
    replacement.beside.iter_mut().for_each(|pair| pair.chain = state.chains.get(&beside).map(|it| it.0));

    match replacement::decide(&replacement, ctx.now) {
        Verdict::NeedsChain(side) => {
            let chain = match side {
                Side::New => new,
                Side::Held => held,
                Side::Beside => beside,
            };
            Break(ctx.start(Operation::VerifyChain, Effect::VerifyChain(chain)))
        }
        Verdict::Keep(until) => {
            ctx.requeue_at(until.unwrap_or_default());
            Continue(Permission::Denied)
        }
        Verdict::NeedsOrder => Continue(Permission::Denied),
        Verdict::Untrusted(problem) => {
            if of_new.is_some_and(|(_, at)| ctx.due_or_requeue(at + RECHECK)) {
                ctx.start(Operation::VerifyChain, Effect::VerifyChain(new));
            }
            cert.is_rejected = true;
            Break(problem.into())
        }
        Verdict::Write { backup, warning } => {
            if let Some(preconditions) = preconditions.filter(|_| backup) {
                state.backups.ensure(ctx, target, deliverable.record, place, preconditions)?;
            }
            Continue(Permission::Granted(warning))
        }
    }
}
