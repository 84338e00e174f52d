//! Finding the targets that must be read again after a change of a related object.
//!
//! Listing them all again would stop the watch, and any tenant can change a ReferenceGrant.

use std::collections::BTreeMap;

use futures::future::BoxFuture;

use super::Watch;
use super::quota::ObjectVersion;
use crate::api::related::Dependents;
use crate::api::{Manifest, resource_of, targets};
use crate::io::cluster::ApiResult;
use crate::io::cluster::pages::Manner;

/// A target that names Secrets in more namespaces than this is taken to depend on all.
const MAX_SECRET_NAMESPACES: usize = 64;

pub struct Outdated<'a> {
    watch: &'a Watch,
    /// By namespace and name, the targets that name a Secret in another namespace.
    referrers: BTreeMap<(String, String), Referrer>,
    /// It is kept here so that an event does not cancel it.
    listing: Option<BoxFuture<'a, ApiResult<Vec<ObjectVersion>>>>,
}

struct Referrer {
    version: u64,
    /// None for all.
    secret_namespaces: Option<Vec<String>>,
}

impl<'a> Outdated<'a> {
    pub fn new(watch: &'a Watch) -> Self {
        Self { watch, referrers: BTreeMap::new(), listing: None }
    }

    /// For each object that is read, or is gone.
    pub fn note(&mut self, object: &Manifest, exists: bool) {
        let Some(kind) = self.watch.source.role.target_kind() else { return };
        let key = || (object.metadata.namespace.clone(), object.metadata.name.clone());
        let named = targets::adapter(kind).other_secret_namespaces(object);
        if exists && !named.is_empty() {
            let secret_namespaces =
                (named.len() <= MAX_SECRET_NAMESPACES).then(|| named.into_iter().map(str::to_owned).collect());
            self.referrers.insert(key(), Referrer { version: object.version(), secret_namespaces });
        } else if !self.referrers.is_empty() {
            self.referrers.remove(&key());
        }
    }

    /// Waits for a change, and returns the targets that it concerns. Nothing is lost if the wait is cancelled.
    pub async fn next(&mut self) -> ApiResult<Vec<ObjectVersion>> {
        let listing = match &mut self.listing {
            Some(listing) => listing,
            None => match self.watch.dependencies.take_outdated(&self.watch.source).await {
                Dependents { namespace, with_secret_in: Some(other) } => return Ok(self.referring(&namespace, &other)),
                Dependents { namespace, .. } => self.listing.insert(Box::pin(all_in(self.watch, namespace))),
            },
        };
        let listed = listing.await;
        self.listing = None;
        listed
    }

    fn referring(&self, from: &str, to: &String) -> Vec<ObjectVersion> {
        let own = self.referrers.range((from.to_owned(), String::new())..).take_while(|(key, _)| key.0 == from);
        own.filter(|(_, referrer)| referrer.secret_namespaces.as_ref().is_none_or(|named| named.contains(to)))
            .map(|((namespace, name), referrer)| ObjectVersion {
                namespace: namespace.clone(),
                name: name.clone(),
                version: referrer.version,
            })
            .collect()
    }
}

async fn all_in(watch: &Watch, namespace: String) -> ApiResult<Vec<ObjectVersion>> {
    let collection = watch.cluster.at(resource_of(watch.source.role), &namespace);
    let manner = Manner { metadata_only: true, close_connections: true };
    let keep = |object: Manifest| watch.may_postpone(&object).then(|| ObjectVersion::of(&object));
    collection.list_in(manner, &watch.parameters, keep).await
}
