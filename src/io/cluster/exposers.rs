//! Making an exposer, with nothing else on its path.

use kube::api::ListParams;
use strum::VariantArray;

use super::{ApiResult, ClusterIo};
use crate::api::exposers::http_route;
use crate::api::{Manifest, TEMPORARY_LABEL, exposers, resource_of};
use crate::io::cluster::Resource;
use crate::model::{
    Diagnostic, ExposerKind, ExposerManager, ExposerPlan, Failure, ObjectKey, Outcome, Reason, wording,
};

impl ClusterIo {
    /// Creates the exposer. Finding it already there gives `Stale`.
    pub(super) async fn create_exposer(&self, plan: &ExposerPlan) -> Outcome {
        let (key, collection) = (&plan.key, self.at(&plan.key));
        self.check_no_other_kind(key).await?;
        let exists = self.clear_path(plan).await?;
        if !exists {
            let mut manifest = exposers::manifest(&self.decoder.get().install, plan);
            if plan.kind == ExposerKind::HttpRoute {
                http_route::share_hostname(&mut manifest, &plan.host, self.hostnames_in_use(plan).await?);
            }
            let created = collection.create(&manifest).await;
            if !created.as_ref().is_err_and(|error| error.is_conflict()) {
                return self.wrote(key, created, Reason::ExposerRejected).await;
            }
        }
        match collection.find(&key.name).await? {
            Some(manifest) if manifest.label(TEMPORARY_LABEL) != Some("true") => {
                let cause = format!("Something else has the name {key}");
                Err(Diagnostic::new(Reason::Conflict, cause, "Delete that object").into())
            }
            found => Err(self.stale_from(key, found.as_ref())),
        }
    }

    /// The hostnames under which other HTTPRoutes serve the plan's host.
    /// They may be in any namespace, but an install that may not list them all looks only in the plan's.
    async fn hostnames_in_use(&self, plan: &ExposerPlan) -> ApiResult<Vec<String>> {
        let list = async |namespace| {
            let (routes, all) = (self.cluster.at(Resource::HTTP_ROUTE, namespace), ListParams::default());
            routes.list_with(&all, |route: Manifest| http_route::hostname_for(&route, plan)).await
        };
        match list("").await {
            Err(error) if error.is_forbidden() => list(&plan.key.namespace).await,
            listed => listed,
        }
    }

    /// Fails if an exposer of another kind has this name. A second leader with another view may have created one.
    async fn check_no_other_kind(&self, key: &ObjectKey) -> Result<(), Failure> {
        let in_use = ExposerKind::VARIANTS.iter().filter(|kind| self.decoder.get().kinds.contains(&kind.target_kind()));
        for kind in in_use.filter(|kind| kind.watched_as() != key.kind) {
            match self.cluster.at(resource_of(kind.watched_as()), &key.namespace).get::<Manifest>(&key.name).await {
                // The sweep deletes that exposer once the watch shows it.
                Ok(_) => return Err(Failure::Blocked(wording::earlier_exposer_remains(&key.name))),
                Err(error) if error.is_not_found() || error.is_forbidden() => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Lists exposers live, and deletes our earlier ones on the plan's path. Returns whether the planned one exists.
    async fn clear_path(&self, plan: &ExposerPlan) -> Result<bool, Failure> {
        let (key, collection) = (&plan.key, self.at(&plan.key));
        let on_the_path = |manifest: Manifest| {
            let there = exposers::read(&self.decoder.get(), plan.kind, &manifest);
            (there.host == plan.host && there.path == plan.path).then_some((manifest.metadata.name, there))
        };
        let temporary = ListParams::default().labels(&format!("{TEMPORARY_LABEL}=true"));
        for (name, there) in &collection.list_with(&temporary, on_the_path).await? {
            if **name == *key.name {
                return Ok(true);
            } else if there.manager == ExposerManager::Predecessor {
                // The sweep deletes that exposer once openshift-acme has stopped.
                return Err(Failure::Blocked(wording::earlier_exposer_remains(name)));
            } else if there.manager != ExposerManager::ThisInstall {
                let cause = format!("{name} is already on the challenge's path, and this install did not make it");
                return Err(Diagnostic::new(Reason::Conflict, cause, "Delete it if nothing else needs it").into());
            }
            match collection.delete(name, &there.preconditions).await {
                Err(error) if error.is_conflict() => {
                    return Err(Failure::Blocked(wording::earlier_exposer_remains(name)));
                }
                Err(error) if !error.is_gone() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(false)
    }
}
