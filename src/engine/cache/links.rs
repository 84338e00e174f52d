//! Which certificate serves each want of a target.
//!
//! Targets that share a Secret share one certificate for all their hosts, so a change to one target can move a thousand
//! to a new certificate. [`relink`] does that once for many changes, before anything is reconciled. Until then the
//! changed target keeps the certificate that it had for the Secret, or else gets one for its own hosts.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use indexmap::IndexSet;

use super::index::Age;
use super::objects::Cache;
use super::store::Store;
use crate::engine::key::ReconcileKey;
use crate::model::{CertificateKey, Delivery, MAX_NAMES, Names, Object, ObjectKey, Target, Want};

#[derive(Default)]
pub struct Affected {
    /// Each of these is reconciled together with all its targets.
    pub certificates: BTreeSet<CertificateKey>,
    pub others: Vec<ReconcileKey>,
}

impl Affected {
    pub fn into_keys(self, cache: &Cache) -> Vec<ReconcileKey> {
        let targets: IndexSet<_> = self.certificates.iter().flat_map(|key| cache.index.targets_of(key)).collect();
        let targets = targets.into_iter().cloned().map(ReconcileKey::Target);
        self.certificates.iter().cloned().map(ReconcileKey::Certificate).chain(targets).chain(self.others).collect()
    }
}

pub fn target_changed(cache: &mut Cache, key: &ObjectKey, before: Option<&Object>, affected: &mut Affected) {
    let versions = [before.and_then(Object::as_target).cloned(), cache.target(key).cloned()];
    for (target, uses) in versions.iter().zip([false, true]).filter_map(|(target, uses)| Some((target.as_ref()?, uses)))
    {
        for (secret, _) in &target.relies_on {
            cache.index.set_secret_reader(secret, key, uses);
            cache.index.mark_for_relinking(secret, key);
        }
        for secret in target.wants.iter().filter_map(|want| want.secret.as_ref()) {
            cache.index.set_secret_user(secret.clone(), key, uses, &age_in(&cache.store));
            cache.index.mark_for_relinking(secret, key);
        }
    }
    // Routes may join, or leave, a certificate that has their host among its alt-names.
    let lenders = versions.iter().flatten().filter(|target| lends_names(target));
    let names = lenders.flat_map(|lender| lender.wants.iter().flat_map(|want| want.names.iter()));
    let holders: BTreeSet<_> = names.flat_map(|name| certificates_with_name(cache, &key.namespace, name)).collect();
    let mut joiners: BTreeSet<_> = holders.into_iter().flat_map(|it| cache.index.targets_of(it)).cloned().collect();
    joiners.retain(|other| other != key && cache.target(other).is_some_and(|it| !shares_secrets(it)));

    let earlier: Vec<_> =
        versions[0].iter().flat_map(|it| &it.wants).zip(cache.index.wanted_by(key).to_vec()).collect();
    let for_now = |cache: &Cache, secret: &ObjectKey, want: &Want| {
        let kept = earlier.iter().find(|(old, _)| old.secret == want.secret && cache.index.awaits_relinking(secret));
        kept.map_or_else(|| certificate_for(secret, want.names.iter()), |(_, certificate)| certificate.clone())
    };
    link(cache, [key.clone()], for_now, affected);
    link(cache, joiners, certificate_of_all_users, affected);
}

/// Links all users of each changed Secret to their common certificate. Returns the keys to reconcile.
pub fn relink(cache: &mut Cache) -> Vec<ReconcileKey> {
    let (secrets, mut affected) = (cache.index.take_marked_for_relinking(), Affected::default());
    let users: BTreeSet<_> = secrets.iter().flat_map(|secret| cache.index.secret_users(secret)).cloned().collect();
    link(cache, users, certificate_of_all_users, &mut affected);
    affected.into_keys(cache)
}

fn link(
    cache: &mut Cache,
    targets: impl IntoIterator<Item = ObjectKey>,
    for_shared_secret: impl Fn(&Cache, &ObjectKey, &Want) -> CertificateKey,
    affected: &mut Affected,
) {
    let (mut by_secret, mut by_names, mut moved) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for key in targets {
        let certificate = |want: &Want| match want.secret.clone().filter(|_| want.delivery == Delivery::SharedSecret) {
            Some(secret) => by_secret.entry(secret).or_insert_with_key(|it| for_shared_secret(cache, it, want)).clone(),
            None if may_join(cache, &key, want) => by_names
                .entry((key.namespace.clone(), want.names.clone()))
                .or_insert_with_key(|(namespace, names)| joined_or_own(cache, namespace, names))
                .clone(),
            None => {
                let secret = want.secret.as_ref().filter(|_| want.delivery.is_for_cluster());
                CertificateKey::new(secret.unwrap_or(&key).namespace.clone(), want.names.clone())
            }
        };
        let wanted: Vec<_> = cache.target(&key).iter().flat_map(|target| &target.wants).map(certificate).collect();
        affected.others.extend(cache.target(&key).map(|_| ReconcileKey::Target(key.clone())));
        moved.push((key, wanted));
    }
    affected.certificates.extend(cache.index.set_wants(moved, &age_in(&cache.store)));
}

fn shares_secrets(target: &Target) -> bool {
    target.wants.iter().any(|want| want.delivery == Delivery::SharedSecret)
}

/// Whether the target is a Route with alt-names.
fn lends_names(target: &Target) -> bool {
    !target.other_names().is_empty() && !shares_secrets(target)
}

/// Whether the want may take the certificate of a Route that has its names among its alt-names.
fn may_join(cache: &Cache, target: &ObjectKey, want: &Want) -> bool {
    !want.delivery.is_for_cluster()
        && want.delivery != Delivery::GrantedSecret
        && cache.target(target).is_some_and(|own| !lends_names(own))
}

/// The certificate of a Route whose alt-names cover `names`, or else a certificate for just these names.
fn joined_or_own(cache: &Cache, namespace: &ArcStr, names: &Names) -> CertificateKey {
    let with_name = names.first().into_iter().flat_map(|name| certificates_with_name(cache, namespace, name));
    let wider = with_name.filter(|key| key.names != *names && key.names.cover(names));
    let is_lent = |key: &&CertificateKey| {
        cache.index.targets_of(key).iter().filter_map(|it| cache.target(it)).any(|it| lends_names(it))
    };
    wider.filter(is_lent).min().cloned().unwrap_or_else(|| CertificateKey::new(namespace.clone(), names.clone()))
}

pub fn certificates_with_name<'a>(
    cache: &'a Cache,
    namespace: &'a ArcStr,
    name: &'a str,
) -> impl Iterator<Item = &'a CertificateKey> {
    cache.index.with_name(name).filter(move |key| key.namespace == *namespace)
}

/// The certificates of all targets that want this Secret.
pub fn certificates_in(cache: &Cache, secret: &ObjectKey) -> impl Iterator<Item = CertificateKey> {
    cache.index.secret_users(secret).iter().flat_map(|user| cache.index.wanted_by(user)).cloned()
}

/// The one certificate for all hosts that share this Secret.
fn certificate_of_all_users(cache: &Cache, secret: &ObjectKey, _: &Want) -> CertificateKey {
    let wants =
        cache.index.secret_users(secret).iter().filter_map(|user| cache.target(user)).flat_map(|user| &user.wants);
    let shared = wants.filter(|want| want.delivery == Delivery::SharedSecret && want.secret.as_ref() == Some(secret));
    certificate_for(secret, shared.flat_map(|want| want.names.iter()))
}

fn certificate_for<'a>(secret: &ObjectKey, hosts: impl Iterator<Item = &'a String>) -> CertificateKey {
    let hosts: BTreeSet<&String> = hosts.collect();
    // Keep at most one name over the limit, which is enough for the certificate to be refused.
    let names = Names::new(Names::new(hosts.into_iter().cloned()).iter().take(MAX_NAMES + 1).cloned());
    CertificateKey::new(secret.namespace.clone(), names)
}

fn age_in(store: &Store) -> impl Age {
    |key: &ObjectKey| store.get(key)?.as_target().map(|target| target.created)
}
