//! The Service that a namespace's exposers point at, kept while that namespace has orders.

use std::ops::ControlFlow::{Break, Continue};

use super::cleanup::Cleanup;
use crate::engine::key::ReconcileKey;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::{Flow, Wait};
use crate::model::{
    BackendForm, ClusterEffect, Diagnostic, Duration, Effect, Exposer, Failure, Object, ObjectKey, Reason, Reply, Time,
    millis, seconds,
};

/// How long an unused backend is kept, so that a burst of orders does not create it again for each.
const LINGER: Duration = seconds(1);
const LINGER_FOR_ORDERS: Duration = seconds(15);
/// The backend's EndpointSlice or pod is read again when no self check has passed for this long. Nothing watches them.
const RECHECK: Duration = seconds(10);
const POD_START: Duration = seconds(10);

#[derive(Default, PartialEq)]
pub struct State {
    wanted_since: Option<Time>,
    idle_since: Option<Time>,
    ensured: Option<Ensured>,
    cleanup: Cleanup,
}

#[derive(PartialEq)]
struct Ensured {
    form: BackendForm,
    at: Time,
    waiting: Option<Diagnostic>,
}

pub fn reconcile(ctx: &mut Context<'_>, key: &ObjectKey, state: &mut State) {
    for finished in ctx.operations.take_finished() {
        state.cleanup.absorb(ctx, &finished);
        let Effect::Cluster(ClusterEffect::EnsureBackend { form, .. }) = finished.effect else { continue };
        match finished.outcome {
            Ok(Reply::Backend { waiting, .. }) => state.ensured = Some(Ensured { form, at: ctx.now, waiting }),
            Ok(Reply::EndpointsForbidden) => ctx.shared.backends.set_needs_pod(&key.namespace, true),
            // After a refusal, try an EndpointSlice again: that may be the permission that the admin fixes.
            Err(Failure::Refused(_)) => ctx.shared.backends.set_needs_pod(&key.namespace, false),
            Ok(_) | Err(_) => {}
        }
    }
    let Some(thumbprint) = ctx.shared.backends.thumbprint(key).map(str::to_owned) else {
        return remove_when_idle(ctx, key, state);
    };
    state.idle_since = None;
    let mut wait = ensure(ctx, key, thumbprint, state).break_value();
    if let Some(Wait::Blocked { problem, .. }) = &mut wait
        && let Some(user) = ctx.shared.backends.oldest_user(key).filter(|_| problem.reason == Reason::ExposerRejected)
    {
        problem.fix += &format!(" The backend has the labels of {} {}.", user.target.kind, user.target);
    }
    ctx.queue.extend(ctx.shared.backends.set_wait(key, wait).into_iter().map(ReconcileKey::Certificate));
}

fn ensure(ctx: &mut Context<'_>, key: &ObjectKey, thumbprint: String, state: &mut State) -> Flow {
    let wanted_since = *state.wanted_since.get_or_insert(ctx.now);
    let (operation, form) = match ctx.cache.replicas() {
        Some(replicas) if !ctx.shared.backends.needs_pod(&key.namespace) => {
            (Operation::Write, BackendForm::Endpoints(replicas))
        }
        _ => (Operation::EnsurePod, BackendForm::Pod { thumbprint }),
    };
    let exists = ctx.cache.store.get(key).is_some();
    let ensured = state.ensured.as_ref().filter(|ensured| exists && ensured.form == form);
    let due = ensured.map(|ensured| match ensured.waiting {
        Some(_) => ensured.at + (ctx.now.since(wanted_since) / 4).clamp(millis(100), seconds(3)),
        None => ensured.at.max(ctx.shared.backends.last_answer(key).unwrap_or_default()) + RECHECK,
    });
    let deleting = operation == Operation::EnsurePod && ctx.operations.is_in_flight(&Operation::Write);
    let mut wait = ctx.operations.wait_of(&Operation::EnsurePod);
    if !deleting && due.is_none_or(|time| ctx.due_or_requeue(time)) {
        let style = Box::new(ctx.shared.backends.oldest_user(key).map(|user| user.style.clone()).unwrap_or_default());
        let effect = ClusterEffect::EnsureBackend { key: key.clone(), form, style, exists };
        wait = ctx.start_on_cluster(operation, effect).or(wait);
    }
    match ensured.map(|ensured| &ensured.waiting) {
        Some(None) => Continue(()),
        Some(Some(problem)) if ctx.due_or_requeue(wanted_since + POD_START) => Break(problem.clone().into()),
        _ => Break(wait),
    }
}

fn remove_when_idle(ctx: &mut Context<'_>, key: &ObjectKey, state: &mut State) {
    let Some(Object::Backend(backend)) = ctx.cache.store.get(key) else {
        *state = State::default();
        ctx.shared.backends.forget_answer(key);
        return;
    };
    state.wanted_since = None;
    let idle_since = *state.idle_since.get_or_insert(ctx.now);
    if ctx.order_limit.has_orders_in(&key.namespace) && ctx.now < idle_since + LINGER_FOR_ORDERS {
        ctx.requeue_after(LINGER);
        return;
    }
    // Delete the backend only after its exposers. Each of their deletions requeues this key.
    let uses_it = |exposer: &Exposer| exposer.service == *key.name && exposer.terminating_since.is_none();
    if ctx.due_or_requeue(idle_since + LINGER)
        && !ctx.operations.is_in_flight(&Operation::EnsurePod)
        && !ctx.cache.exposers(Some(&key.namespace)).any(|(_, exposer)| uses_it(exposer))
    {
        state.ensured = None;
        let told = (key, &backend.preconditions.uid);
        state.cleanup.delete(ctx, key, &backend.preconditions, backend.terminating_since, told);
    }
}
