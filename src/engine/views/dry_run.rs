//! What the controller would do first, for `route-acme plan`.

use crate::engine::cache::Cache;
use crate::engine::reconcile::Snapshot;
use crate::engine::shared::Shared;
use crate::model::{Admission, ExposerManager, Names, ObjectKey, Problem, Reason, Target, Time, wording};

/// What the controller would do for some objects.
#[derive(Debug)]
pub struct PlannedAction {
    pub intent: Intent,
    pub objects: Vec<ObjectKey>,
    pub names: Names,
    pub issuer: Option<ObjectKey>,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Intent {
    Keep,
    Adopt,
    Order,
    Delete,
    Wait,
}

pub fn wanted_secrets(cache: &Cache) -> impl Iterator<Item = &ObjectKey> {
    cache.managed_targets().flat_map(|target| &target.wants).filter_map(|want| want.secret.as_ref())
}

pub fn plan(cache: &Cache, now: Time) -> Vec<PlannedAction> {
    let mut shared = Shared::new(cache, now);
    wanted_secrets(cache).for_each(|key| shared.secrets.remember(key.clone(), None, now));
    let snapshots = cache.index.certificates(None).map(|key| Snapshot::take(cache, &shared, key));
    let wanted = snapshots.filter(|snapshot| !snapshot.targets.is_empty());
    let mut actions: Vec<_> = wanted.flat_map(|snapshot| for_certificate(snapshot, now)).collect();

    let lone = |intent, key: &ObjectKey, names, why| PlannedAction {
        intent,
        objects: vec![key.clone()],
        names,
        issuer: None,
        why,
    };
    for target in cache.managed_targets() {
        let why = match &target.status.install {
            Some(install) if !shared.installations.is_ours(cache, target) => {
                format!("The install in namespace {install} serves it.")
            }
            _ if target.wants.is_empty() => obstacle(target).to_string(),
            _ => continue,
        };
        actions.push(lone(Intent::Wait, &target.key, Names::default(), why));
    }
    for (key, exposer) in cache.exposers(None).filter(|(_, exposer)| exposer.manager == ExposerManager::Predecessor) {
        let why = "openshift-acme left this exposer; its Service, Secret and pods go with it".to_owned();
        actions.push(lone(Intent::Delete, key, Names::new([exposer.host.clone()]), why));
    }
    actions
}

fn for_certificate(mut snapshot: Snapshot<'_>, now: Time) -> Vec<PlannedAction> {
    let mut steps = Vec::new();
    if let Some(found) = snapshot.adopt(now) {
        steps.push((Intent::Adopt, format!("its certificate is valid until {}", found.certificate.not_after)));
    }
    let (request, usable) = (snapshot.request(), snapshot.check_usable());
    match (snapshot.need(request.as_ref().ok(), now), usable.as_ref().err().or(request.as_ref().err())) {
        (None, _) if !steps.is_empty() => {}
        (None, _) => steps.push((Intent::Keep, "nothing is due".to_owned())),
        (Some(_), _) if snapshot.orderable.is_empty() => {
            steps.push((Intent::Wait, obstacle(snapshot.targets[0]).to_string()));
        }
        (Some(_), Some(problem)) => steps.push((Intent::Wait, problem.to_string())),
        (Some(need), None) => steps.push((Intent::Order, need.to_string())),
    }
    let objects: Vec<_> = snapshot.targets.iter().map(|target| target.key.clone()).collect();
    let issuer = request.ok().map(|request| request.issuer.key.clone());
    let action = |(intent, why)| PlannedAction {
        intent,
        objects: objects.clone(),
        names: snapshot.key.names.clone(),
        issuer: issuer.clone(),
        why,
    };
    steps.into_iter().map(action).collect()
}

fn obstacle(target: &Target) -> Problem {
    match (&target.fault, &target.admission) {
        (Some(fault), _) => (**fault).clone(),
        (None, Admission::Admitted(_)) => {
            Problem::new(Reason::Conflict, "Its Secret is not ours to write", "Name another Secret")
        }
        (None, admission) => wording::not_admitted(admission),
    }
}
