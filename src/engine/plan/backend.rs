//! The Service that a namespace's exposers point at, kept while that namespace has work.

use crate::engine::lanes::Lane;
use crate::engine::queue::Work;
use crate::engine::step::{Flow, Step};
use crate::model::{
    BackendForm, ClusterEffect, Duration, Effect, Failure, Object, ObjectKey, Preconditions, Problem, Reply, Time,
    millis, seconds,
};

/// Spares a burst of orders from making it again for each.
const LINGER: Duration = seconds(1);
const LINGER_FOR_ORDERS: Duration = seconds(15);
/// Nothing watches its EndpointSlice or its pod.
const RECHECK: Duration = seconds(10);
const POD_START: Duration = seconds(10);

#[derive(Default, PartialEq)]
pub struct Scratch {
    wanted_since: Option<Time>,
    idle_since: Option<Time>,
    ensured: Option<Ensured>,
}

#[derive(PartialEq)]
struct Ensured {
    form: BackendForm,
    at: Time,
    waiting: Option<Problem>,
}

pub fn plan(step: &mut Step<'_>, key: &ObjectKey, scratch: &mut Scratch) {
    for finished in step.lanes.take_finished() {
        let Effect::Cluster(ClusterEffect::EnsureBackend { form, .. }) = finished.effect else { continue };
        match finished.outcome {
            Ok(Reply::Backend { waiting, .. }) => scratch.ensured = Some(Ensured { form, at: step.now, waiting }),
            Ok(Reply::EndpointsForbidden) => _ = step.board.pod_namespaces.insert(key.namespace.clone()),
            // The right that gets mended may be the one for EndpointSlices.
            Err(Failure::Refused(_)) => _ = step.board.pod_namespaces.remove(&key.namespace),
            _ => {}
        }
    }
    let Some(thumbprint) = step.board.backends.get(key).map(|usage| usage.thumbprint.clone()) else {
        return remove_when_idle(step, key, scratch);
    };
    scratch.idle_since = None;
    let pause = ensure(step, key, thumbprint, scratch).err();
    if let Some(usage) = step.board.backends.get_mut(key).filter(|usage| usage.pause != pause) {
        usage.pause = pause;
        usage.users.iter().for_each(|user| step.queue.push(Work::Certificate(user.clone())));
    }
}

fn ensure(step: &mut Step<'_>, key: &ObjectKey, thumbprint: String, scratch: &mut Scratch) -> Flow {
    let wanted_since = *scratch.wanted_since.get_or_insert(step.now);
    let (lane, form) = match step.world.replicas() {
        Some(replicas) if !step.board.pod_namespaces.contains(&key.namespace) => {
            (Lane::Write, BackendForm::Endpoints(replicas))
        }
        _ => (Lane::Pod, BackendForm::Pod { thumbprint }),
    };
    let exists = step.world.store.get(key).is_some();
    let ensured = scratch.ensured.as_ref().filter(|ensured| exists && ensured.form == form);
    let interval = match ensured.and_then(|ensured| ensured.waiting.as_ref()) {
        Some(_) => (step.now.since(wanted_since) / 4).clamp(millis(100), seconds(3)),
        None => RECHECK,
    };
    let deleting = lane == Lane::Pod && step.lanes.is_busy(&Lane::Write);
    let mut pause = step.pause_of(&Lane::Pod);
    if !deleting && ensured.is_none_or(|ensured| step.reached(ensured.at + interval)) {
        pause = step.cluster(lane, ClusterEffect::EnsureBackend { key: key.clone(), form }).or(pause);
    }
    match ensured.map(|ensured| &ensured.waiting) {
        Some(None) => Ok(()),
        Some(Some(problem)) if step.reached(wanted_since + POD_START) => Err(problem.clone().into()),
        _ => Err(pause),
    }
}

fn remove_when_idle(step: &mut Step<'_>, key: &ObjectKey, scratch: &mut Scratch) {
    let Some(Object::Backend(preconditions)) = step.world.store.get(key) else {
        *scratch = Scratch::default();
        return;
    };
    scratch.wanted_since = None;
    let idle_since = *scratch.idle_since.get_or_insert(step.now);
    if step.board.slots.has_orders_in(&key.namespace) && step.now < idle_since + LINGER_FOR_ORDERS {
        step.reached(step.now + LINGER);
        return;
    }
    // Its exposers go first, and wake this work as they do.
    if step.reached(idle_since + LINGER)
        && !step.lanes.is_busy(&Lane::Pod)
        && !step.world.exposers(Some(&key.namespace)).any(|(_, exposer)| exposer.service == *key.name)
    {
        scratch.ensured = None;
        step.cluster(
            Lane::Write,
            ClusterEffect::Delete { key: key.clone(), preconditions: Preconditions::clone(preconditions) },
        );
    }
}
