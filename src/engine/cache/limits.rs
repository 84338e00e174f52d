//! What one namespace may have in the cache. An object that does not fit is kept without its costly part and
//! with a warning, and is read again once there is room. What is on record always fits.

use std::collections::HashSet;
use std::sync::Arc;

use arcstr::ArcStr;

use super::budgets::{Cut, Kind};
use super::objects::Cache;
use crate::model::{
    CertificateKey, Change, Issuer, Object, ObjectKey, Problem, Reason, RouteTls, Target, Want, wildcard_over,
};

const MAX_OTHER_NAMES: usize = 15_000;
const MAX_ISSUER_BYTES: usize = 4 << 20;

fn limit(cache: &Cache, kind: Kind) -> usize {
    match kind {
        Kind::WantedNames => cache.config.max_names,
        Kind::OtherNames => MAX_OTHER_NAMES,
        Kind::IssuerBytes => MAX_ISSUER_BYTES,
    }
}

fn room(cache: &Cache, namespace: &ArcStr, kind: Kind) -> usize {
    limit(cache, kind).saturating_sub(cache.budgets.get(namespace, kind).map_or(0, |budget| budget.used))
}

fn cost(object: &Object) -> Option<(Kind, usize)> {
    match object {
        Object::Target(target) if target.managed => {
            Some((Kind::WantedNames, target.wants.iter().map(|want| want.names.len()).sum()))
        }
        Object::Target(target) => {
            Some((Kind::OtherNames, target.relies_on.iter().map(|(_, hosts)| hosts.len().max(1)).sum()))
        }
        Object::Issuer(issuer) if !issuer.is_shared() => {
            // Each text in it takes some 60 bytes beside its own. One issuer alone always fits.
            let text = issuer.spec.iter().filter_map(|spec| serde_json::to_string(spec).ok());
            let bytes: usize = text.map(|text| text.len() + 30 * text.matches('"').count()).sum();
            Some((Kind::IssuerBytes, bytes.min(MAX_ISSUER_BYTES)))
        }
        _ => None,
    }
}

/// Counts a change that the store is about to take, and cuts its object down if need be.
/// With `only_on_record`, there is no room for anything else.
pub fn fit(cache: &mut Cache, change: &mut Change, only_on_record: bool) {
    let key = &change.key;
    let only_on_record = only_on_record || cache.budgets.is_incomplete(&key.namespace);
    if let Some((kind, before)) = cache.store.get(key).and_then(cost) {
        cache.budgets.edit(&key.namespace, kind, |budget| {
            budget.used -= before;
            budget.cuts.remove(key);
        });
    }
    let Some(object) = &mut change.object else { return };
    let Some((kind, whole)) = cost(object) else { return };
    let room = if only_on_record && kind == Kind::WantedNames { 0 } else { room(cache, &key.namespace, kind) };
    let needs = match object {
        _ if whole <= room => None,
        Object::Target(target) if target.managed => cut_wants(cache, Arc::make_mut(target), room),
        Object::Target(target) => {
            Arc::make_mut(target).relies_on = Box::default();
            Some(whole)
        }
        Object::Issuer(issuer) => {
            cut_issuer(Arc::make_mut(issuer));
            Some(whole)
        }
        _ => None,
    };
    let kept = cost(object).map_or(0, |(_, kept)| kept);
    cache.budgets.edit(&key.namespace, kind, |budget| {
        budget.used += kept;
        budget.cuts.extend(needs.map(|needs| (key.clone(), Cut { needs, is_on_record: false })));
    });
}

/// Returns the size of the smallest want that did not fit.
fn cut_wants(cache: &Cache, target: &mut Target, room: usize) -> Option<usize> {
    let (mut wants, new): (Vec<_>, Vec<_>) =
        std::mem::take(&mut target.wants).into_iter().partition(|want| is_on_record(cache, target, want));
    let mut room = room.saturating_sub(wants.iter().map(|want| want.names.len()).sum());
    let mut refused = Vec::new();
    for want in new {
        match room.checked_sub(want.names.len()) {
            Some(left) => {
                room = left;
                wants.push(want);
            }
            None => refused.push(want.names.len()),
        }
    }
    target.wants = wants;
    let needs = refused.into_iter().min()?;
    let cause = format!(
        "The namespace asks for more than its limit of {} names, so a new certificate is refused",
        cache.config.max_names
    );
    let fix =
        "Remove hosts or annotations that are not needed, or have the controller's --max-names-per-namespace raised";
    let problem = Problem::new(Reason::NotAllowed, cause, fix);
    if target.wants.is_empty() {
        (target.sites, target.tls, target.exposer_style) = (None, RouteTls::default(), Default::default());
        target.fault.get_or_insert(Box::new(problem));
    } else if !target.warnings.contains(&problem) {
        target.warnings.push(problem);
    }
    Some(needs)
}

fn is_on_record(cache: &Cache, target: &Target, want: &Want) -> bool {
    let namespace = &target.key.namespace;
    // A target that is deleted and made again has a new UID.
    let own = CertificateKey::new(namespace.clone(), want.names.clone());
    let is_left_over =
        cache.record(&own).is_some() && cache.index.targets_of(&own).iter().all(|other| *other == target.key);
    // Targets that share a Secret have one record, with all their names.
    let first_names: Vec<String> =
        want.names.iter().take(1).flat_map(|name| [Some(name.clone()), wildcard_over(name)]).flatten().collect();
    let keys =
        first_names.iter().flat_map(|name| cache.index.with_name(name)).filter(|key| key.namespace == *namespace);
    is_left_over
        || keys
            .filter_map(|key| cache.record(key))
            .any(|record| record.member(&target.preconditions.uid).is_some() && record.names.cover(&want.names))
}

fn cut_issuer(issuer: &mut Issuer) {
    let cause = format!(
        "The namespace's issuers together take more than the limit of {} MiB in memory",
        MAX_ISSUER_BYTES >> 20
    );
    issuer.spec = Err(Problem::new(Reason::InvalidIssuer, cause, "Delete or shorten some"));
    issuer.revision.clear();
}

/// The objects in the namespace that were cut down and should be read again now.
pub fn due_for_reread(cache: &Cache, namespace: &ArcStr) -> Vec<ObjectKey> {
    let is_incomplete = cache.budgets.is_incomplete(namespace);
    let mut due = Vec::new();
    for kind in Kind::ALL {
        let mut room = room(cache, namespace, kind);
        for (key, cut) in cache.budgets.get(namespace, kind).into_iter().flat_map(|budget| &budget.cuts) {
            if cut.is_on_record || (!is_incomplete && cut.needs <= room) {
                room = room.saturating_sub(cut.needs);
                due.push(key.clone());
            }
        }
    }
    due
}

/// Whether an object that was cut down now reads as just what was kept of it, as after the withdrawal of a grant.
pub fn ends_cut(cache: &Cache, change: &Change) -> bool {
    let mut budgets = Kind::ALL.into_iter().filter_map(|kind| cache.budgets.get(&change.key.namespace, kind));
    budgets.any(|budget| budget.cuts.contains_key(&change.key))
        && cache.store.get(&change.key) == change.object.as_ref()
}

/// Puts back the cuts from before the records were known, and marks those of targets that a record lists.
pub fn restore_cuts(cache: &mut Cache, namespace: &ArcStr, earlier: Vec<(ObjectKey, Cut)>) {
    let records = cache.index.certificates(Some(namespace)).filter_map(|key| cache.record(key));
    let members: HashSet<_> = records.flat_map(|record| &record.targets).map(|member| &member.uid).collect();
    let marked = earlier.into_iter().map(|(key, cut)| {
        let is_on_record = cache.target(&key).is_some_and(|target| members.contains(&target.preconditions.uid));
        (key, Cut { is_on_record, ..cut })
    });
    let marked: Vec<_> = marked.collect();
    cache.budgets.edit(namespace, Kind::WantedNames, |budget| budget.cuts.extend(marked));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::policy::fixtures::{day, target};
    use crate::engine::{Config, Engine};
    use crate::model::{ClusterEffect, Delivery, Effect, Input, Names, Reply};

    fn relying_on(name: &str, hosts: usize) -> Change {
        let mut target = Target { managed: false, wants: Vec::new(), ..target(Delivery::Inline) };
        target.key.name = name.into();
        let names = Names::new((0..hosts).map(|number| format!("h{number}.test")));
        target.relies_on = (hosts > 0).then(|| (target.key.secret_beside("tls"), names)).into_iter().collect();
        Change { key: target.key.clone(), version: 1, object: Some(Object::Target(target.into())) }
    }

    fn rereads(engine: &mut Engine) -> Vec<u64> {
        let tasks = engine.poll(day(1.)).into_iter();
        tasks.filter(|task| matches!(task.effect, Effect::Cluster(ClusterEffect::Reread(_)))).map(|it| it.id).collect()
    }

    #[test]
    fn an_object_that_has_lost_what_was_cut_is_read_again_only_once() {
        let (mut engine, large) = (Engine::new(Config::new("acme"), []), relying_on("large", MAX_OTHER_NAMES));
        let gone = Change { version: 2, object: None, ..large.clone() };
        for change in [large, relying_on("cut", 1), gone] {
            engine.handle(Input::Changed(change), day(1.));
        }
        engine.handle(Input::Leading(true), day(1.));
        let [task] = rereads(&mut engine)[..] else { panic!("there is room for it now") };

        engine.handle(Input::Finished { task, outcome: Ok(Reply::Wrote(relying_on("cut", 0))) }, day(1.));

        assert_eq!(rereads(&mut engine), Vec::<u64>::new());
    }
}
