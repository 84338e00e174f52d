//! The one bound on what a namespace has in the cache: `--max-names-per-namespace`.
//!
//! A target that does not fit is cached without its names and with a warning, and is read again once there is room.
//! Names that a record already has always fit, which is why records are listed before targets.

use std::sync::Arc;

use arcstr::ArcStr;

use super::objects::{Budget, Cache};
use crate::model::{
    CertificateKey, Change, Diagnostic, Object, ObjectKey, Reason, RouteTls, Target, Want, wildcard_over,
};

fn names_in(target: &Target) -> usize {
    let wanted = target.wants.iter().chain(target.left_out()).map(|want| want.names.len());
    wanted.chain(target.relies_on.iter().map(|(_, hosts)| hosts.len().max(1))).sum()
}

/// Counts a change against its namespace's budget before the store takes it, and truncates a target that does not fit.
pub fn fit(cache: &mut Cache, change: &mut Change) {
    let key = &change.key;
    let records = [cache.store.get(key), change.object.as_ref()].map(|object| object.and_then(Object::as_record));
    if let Some(namespace) = records.iter().flatten().next().map(|record| record.namespace.clone()) {
        let [before, after] = records.map(|record| record.map_or(0, |record| record.names.len()));
        let mut budget = cache.budgets.remove(&namespace).unwrap_or_default();
        budget.on_record = (budget.on_record + after).saturating_sub(before);
        return keep(cache, namespace, budget);
    } else if key.kind.target_kind().is_none() {
        return;
    }
    let mut budget = cache.budgets.remove(&key.namespace).unwrap_or_default();
    budget.used -= cache.target(key).map_or(0, |before| names_in(before));
    budget.truncated.remove(key);
    if let Some(Object::Target(target)) = &mut change.object {
        // During a list, reserve room for the names in the records, since their targets may come later in the list.
        let reserved = if cache.store.is_listing(key) { budget.on_record } else { 0 };
        let (whole, room) = (names_in(target), cache.config.max_names.saturating_sub(budget.used + reserved));
        if whole > room
            && let Some(extras) = &mut Arc::make_mut(target).extras
        {
            extras.left_out.clear();
        }
        let needs = match target.managed {
            _ if whole <= room => None,
            true => drop_new_wants(cache, Arc::make_mut(target), room),
            false => {
                Arc::make_mut(target).relies_on = Box::default();
                Some(whole)
            }
        };
        budget.used += names_in(target);
        budget.truncated.extend(needs.map(|needs| (key.clone(), needs)));
    }
    keep(cache, key.namespace.clone(), budget);
}

fn keep(cache: &mut Cache, namespace: ArcStr, budget: Budget) {
    if budget != Budget::default() {
        cache.budgets.insert(namespace, budget);
    }
}

/// Drops the wants that have no record and do not fit in `room`. Returns the size of the smallest one dropped.
fn drop_new_wants(cache: &Cache, target: &mut Target, room: usize) -> Option<usize> {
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
    let problem = Diagnostic::new(Reason::NotAllowed, cause, fix);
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
    // A re-created target has a new UID, so also accept a record for these names that no other target uses.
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

/// The truncated targets in the namespace for which there is room now.
pub fn due_for_reread<'a>(cache: &'a Cache, namespace: &str) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
    let budget = cache.budgets.get(namespace);
    let mut room = cache.config.max_names.saturating_sub(budget.map_or(0, |budget| budget.used));
    budget.into_iter().flat_map(|budget| &budget.truncated).filter_map(move |(key, needs)| {
        room = room.checked_sub(*needs)?;
        Some(key)
    })
}
