//! Takes changes into the cache, and works out which keys each one affects.

use super::links::{Affected, certificates_in, certificates_with_name, target_changed};
use super::objects::Cache;
use super::{budget, grants};
use crate::engine::key::ReconcileKey;
use crate::model::{CertificateKey, Change, ExposerManager, Kind, Object, ObjectKey, Record};

/// Every key to reconcile. Certificates come before targets, since targets report on them.
pub fn all_keys(cache: &Cache) -> Vec<ReconcileKey> {
    let mut keys: Vec<_> = cache.index.certificates(None).cloned().map(ReconcileKey::Certificate).collect();
    for kind in
        Kind::ISSUERS.into_iter().chain(Kind::targets()).chain([Kind::HttpRoute, Kind::Backend, Kind::TlsSecret])
    {
        keys.extend(cache.store.range(kind, None).filter_map(|(key, object)| own_key(key, object)));
    }
    keys
}

/// Takes a change into the cache, and returns the keys to reconcile.
pub fn apply(cache: &mut Cache, mut change: Change) -> Vec<ReconcileKey> {
    let (kind, namespace) = (change.key.kind, change.key.namespace.clone());
    grants::restrict(cache, &mut change);
    budget::fit(cache, &mut change);
    let mut keys = put(cache, change);
    if kind == Kind::ReferenceGrant {
        keys.extend(grants::depending_on(cache, &namespace).into_iter().flat_map(|gateway| apply(cache, gateway)));
    } else if kind.target_kind().is_some() {
        keys.extend(budget::due_for_reread(cache, &namespace).cloned().map(ReconcileKey::Target));
    }
    keys
}

fn put(cache: &mut Cache, change: Change) -> Vec<ReconcileKey> {
    let (key, after) = (change.key.clone(), change.object.clone());
    let before = cache.store.put(change);
    let (before, after, mut affected) = (before.as_ref(), after.as_ref(), Affected::default());
    match key.kind {
        // Most changes to a target do not affect the other targets of its certificate, so those are not requeued.
        Kind::Target(_) if same_to_siblings(before, after) => {
            affected.others.extend(cache.index.wanted_by(&key).iter().cloned().map(ReconcileKey::Certificate));
        }
        Kind::Target(_) => target_changed(cache, &key, before, &mut affected),
        Kind::Issuer(_) => {
            let substance = |object: Option<&Object>| {
                object?
                    .as_issuer()
                    .map(|issuer| (issuer.rank, issuer.staging, issuer.revision.clone(), issuer.schedule.clone()))
            };
            if substance(before) != substance(after) {
                let namespace = (!cache.is_shared(&key)).then_some(&key.namespace);
                affected.certificates.extend(cache.index.certificates(namespace).cloned());
                // Requeue the issuers that have a fallback: it may be this one, and they report its faults.
                let with_fallback = cache.issuers().filter(|issuer| {
                    issuer.fallback().is_some() && namespace.is_none_or(|own| *own == issuer.key.namespace)
                });
                affected.others.extend(with_fallback.map(|issuer| ReconcileKey::Issuer(issuer.key.clone())));
            }
        }
        Kind::Record => {
            let records = [before, after].map(|object| object.and_then(Object::as_record));
            record_changed(cache, &key, records, &mut affected);
        }
        Kind::TlsSecret => {
            affected.certificates.extend(certificates_in(cache, &key));
            if let Some(Object::TlsSecret(secret)) = after
                && secret.backup().is_some()
                && !cache.store.is_listing(&key)
            {
                affected
                    .others
                    .extend(cache.backups_beside(&key, secret).into_iter().cloned().map(ReconcileKey::Sweep));
            }
        }
        Kind::Replicas => {
            let backends = cache.store.range(Kind::Backend, None);
            affected.others.extend(backends.map(|(key, _)| ReconcileKey::Backend(key.clone())));
        }
        Kind::PredecessorLock if before.is_some() != after.is_some() => predecessor_changed(cache, &mut affected),
        Kind::IngressClass if before != after => affected.others = all_keys(cache),
        Kind::Namespace if before != after => {
            affected.certificates.extend(cache.index.certificates(Some(&key.name)).cloned())
        }
        Kind::Backend
        | Kind::PredecessorLock
        | Kind::IngressClass
        | Kind::RouterDomain
        | Kind::Namespace
        | Kind::HttpRoute
        | Kind::Infrastructure
        | Kind::RouterRole
        | Kind::RouterRoleBinding
        | Kind::ReferenceGrant => {}
    }
    let Affected { mut certificates, mut others } = affected;
    for (object, exists) in [(before, false), (after, true)] {
        others.extend(object.and_then(|object| own_key(&key, object)));
        if let Some(Object::GeneratedRoute(route)) = object {
            cache.index.set_generated(&key, &route.ingress, exists);
            others.push(ReconcileKey::Target(route.ingress.clone()));
        }
        if let Some(Object::RouterGrant { secret }) = object.filter(|_| after.is_none()) {
            others.extend(cache.index.secret_users(secret).iter().cloned().map(ReconcileKey::Target));
        }
        if let Some(Object::Exposer(exposer)) = object {
            cache.index.set_exposer(&key, exposer, exists);
            others.push(ReconcileKey::Backend(ObjectKey::new(Kind::Backend, key.namespace.clone(), &*exposer.service)));
            if exposer.manager == ExposerManager::Predecessor {
                certificates.extend(certificates_with_name(cache, &key.namespace, &exposer.host).cloned());
            }
        }
    }
    Affected { certificates, others }.into_keys(cache)
}

/// Handles an openshift-acme lock that has appeared or gone.
/// Any tenant can cause that, so only what openshift-acme may have touched is requeued.
fn predecessor_changed(cache: &Cache, affected: &mut Affected) {
    for (key, exposer) in cache.exposers(None).filter(|(_, exposer)| exposer.manager == ExposerManager::Predecessor) {
        affected.others.push(ReconcileKey::Sweep(key.clone()));
        affected.certificates.extend(certificates_with_name(cache, &key.namespace, &exposer.host).cloned());
    }
    let objects = Kind::targets().flat_map(|kind| cache.store.range(kind, None));
    let targets = objects.filter_map(|(_, object)| object.as_target());
    let concerned = targets.filter(|target| {
        target.status.has_warnings || (target.status.install.is_none() && target.status.order_url.is_some())
    });
    affected.others.extend(concerned.map(|target| ReconcileKey::Target(target.key.clone())));
}

fn record_changed(cache: &mut Cache, key: &ObjectKey, [before, after]: [Option<&Record>; 2], affected: &mut Affected) {
    let Some(record) = after.or(before) else {
        // This release cannot read the record, so find its certificate by the record's name.
        if !cache.store.is_listing(key) {
            affected
                .certificates
                .extend(cache.index.certificates(None).find(|owner| owner.record_name == key.name).cloned());
        }
        return;
    };
    let certificate = record.key();
    let choices = cache.index.shared_choices.len();
    cache.index.set_record(&certificate, before, after);
    // The last user of an issuer choice has gone. New certificates may have been waiting for that issuer to return.
    if cache.index.shared_choices.len() < choices {
        affected.certificates.extend(cache.index.certificates(None).cloned());
    }
    let sharing_a_name = record.names.iter().flat_map(|name| cache.index.with_name(name));
    affected.certificates.extend(sharing_a_name.cloned().chain([certificate]));
    // An adopted certificate, or its key, may be in use for any other names too.
    let revocations = [before, after].map(|record| record.map_or(&[][..], |record| &record.revocations));
    for changed in revocations[1].iter().filter(|it| it.account.is_none() && !revocations[0].contains(it)) {
        let has_key = |key: &&CertificateKey| {
            let inline = cache.index.targets_of(key).iter().filter_map(|it| cache.target(it)?.tls.certificate.as_ref());
            let current = cache.record(key).and_then(|record| Some(&record.current.as_ref()?.certificate));
            inline.chain(current).any(|held| held.key_id == changed.key_id)
        };
        affected.certificates.extend(cache.index.certificates(None).filter(has_key).cloned());
    }
    // Requeue every issuer: each reports the rate limits on its account, and we do not know whose account this is.
    let mut backoffs = before.into_iter().chain(after).flat_map(|record| &record.backoff);
    if backoffs.any(|backoff| backoff.limit.is_some()) {
        affected.others.extend(cache.issuers().map(|issuer| ReconcileKey::Issuer(issuer.key.clone())));
    }
}

fn same_to_siblings(before: Option<&Object>, after: Option<&Object>) -> bool {
    let (Some(Object::Target(a)), Some(Object::Target(b))) = (before, after) else { return false };
    (&a.preconditions.uid, a.managed, &a.wants, &a.settings, &a.fault)
        == (&b.preconditions.uid, b.managed, &b.wants, &b.settings, &b.fault)
        && (&a.relies_on, a.admission.refused_for_tls()) == (&b.relies_on, b.admission.refused_for_tls())
        && (&a.extras, a.by_namespace, &a.tls.certificate) == (&b.extras, b.by_namespace, &b.tls.certificate)
        && (a.status.install == b.status.install || a.status.install.is_none())
}

/// The key that reconciles the object itself.
fn own_key(key: &ObjectKey, object: &Object) -> Option<ReconcileKey> {
    let reconcile = match object {
        Object::Target(_) => ReconcileKey::Target,
        Object::Exposer(_) => ReconcileKey::Sweep,
        Object::TlsSecret(secret) if secret.backup().is_some() => ReconcileKey::Sweep,
        Object::Issuer(_) => ReconcileKey::Issuer,
        Object::Backend(_) => ReconcileKey::Backend,
        _ => return None,
    };
    Some(reconcile(key.clone()))
}
