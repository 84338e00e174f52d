//! Making a namespace's backend, in either form.

use serde_json::Value;

use super::ClusterIo;
use super::error::Denial;
use crate::api::{Manifest, Resource, backend, condition, items, precondition_fields, text};
use crate::model::{BackendForm, Diagnostic, ExposerStyle, Failure, ObjectKey, Outcome, Reason, Replicas, Reply};

fn rejected(error: super::ApiError) -> Failure {
    error.into_failure(Reason::ExposerRejected)
}

impl ClusterIo {
    pub(super) async fn ensure_backend(
        &self,
        key: &ObjectKey,
        form: &BackendForm,
        style: &ExposerStyle,
        exists: bool,
    ) -> Outcome {
        let wanted = backend::service(&self.decoder.get().install, key, form, style);
        let (service, is_new) = self.ensure_service(key, wanted, exists).await?;
        let waiting = match form {
            BackendForm::Endpoints(replicas) => match self.ensure_slice(&service, is_new, replicas, style).await {
                Err(error) if error.is_forbidden() || error.denial() == Some(Denial::RestrictedEndpoints) => return Ok(Reply::EndpointsForbidden),
                result => result.map(|()| None).map_err(rejected)?,
            },
            BackendForm::Pod { thumbprint } => self.ensure_pod(&service, thumbprint, style).await.map_err(|failure| match failure {
                Failure::Refused(problem) => {
                    problem.within("It may not create endpointslices here, so the controller needs a pod to answer the challenge").into()
                }
                other => other,
            })?,
        };
        Ok(Reply::Backend { service: self.decoder.get().read(key.kind, &service), waiting })
    }

    /// Returns the Service, and whether it has just been created.
    async fn ensure_service(&self, key: &ObjectKey, wanted: Value, exists: bool) -> Result<(Manifest, bool), Failure> {
        let services = self.at(key);
        let found = if exists { services.find(&key.name).await? } else { None };
        let service = match found {
            Some(service) => service,
            None => match services.create(&wanted).await {
                Ok(created) => return Ok((created, true)),
                // Look for the Service after a 403 too, since a full quota refuses a create even if the name exists.
                Err(error) if error.is_conflict() || error.is_forbidden() => {
                    services.find(&key.name).await?.ok_or_else(|| rejected(error))?
                }
                Err(error) => return Err(rejected(error)),
            },
        };
        if !backend::is_ours(&self.decoder.get().install, &service) {
            return Err(Diagnostic::new(
                Reason::Conflict,
                format!("Something else has the name of Service {key}"),
                "Delete that Service",
            )
            .into());
        }
        if service.spec["selector"] == wanted["spec"]["selector"] {
            return Ok((service, false));
        }
        Ok((services.replace(&key.name, &replacing(wanted, &service)).await.map_err(rejected)?, false))
    }

    async fn ensure_slice(
        &self,
        service: &Manifest,
        is_new: bool,
        replicas: &Replicas,
        style: &ExposerStyle,
    ) -> super::ApiResult<()> {
        let slices = self.cluster.at(Resource::ENDPOINT_SLICE, &service.metadata.namespace);
        let (name, wanted) = (
            backend::part_name(service),
            backend::endpoint_slice(&self.decoder.get().install, service, replicas, style),
        );
        // A new Service cannot have a slice yet, since the slice's name includes the Service's UID.
        match if is_new { None } else { slices.find(&name).await? } {
            None => slices.create(&wanted).await.map(drop),
            Some(slice) if backend::read_replicas(&slice) == *replicas => Ok(()),
            Some(slice) => slices.replace(&name, &replacing(wanted, &slice)).await.map(drop),
        }
    }

    /// Returns why the pod is not ready, if it is not.
    async fn ensure_pod(
        &self,
        service: &Manifest,
        thumbprint: &str,
        style: &ExposerStyle,
    ) -> Result<Option<Diagnostic>, Failure> {
        let namespace = &service.metadata.namespace;
        let sets = self.cluster.at(Resource::REPLICA_SET, namespace);
        let set = match sets.find(&backend::part_name(service)).await? {
            Some(set) => set,
            None => {
                let image = self.image.get_or_try_init(|| self.own_image()).await?;
                let ranges = self.cluster.at(Resource::LIMIT_RANGE, namespace).labelled("").await.unwrap_or_default();
                let services = self.cluster.at(Resource::SERVICE, namespace).labelled("").await?;
                let labels = backend::pod_labels(style, &services);
                sets.create(&backend::replica_set(
                    &self.decoder.get().install,
                    service,
                    image,
                    thumbprint,
                    &ranges,
                    style,
                    labels,
                ))
                .await
                .map_err(rejected)?
            }
        };
        if set.status["readyReplicas"].as_u64() > Some(0) {
            return Ok(None);
        }
        let why = match condition(&set.status, "ReplicaFailure") {
            // Cut off the pod's random name, or each try would make a new event.
            Some(failure) => text(&failure["message"]).rsplit("is forbidden: ").next().map(str::to_owned),
            None => self.why_not_started(service).await,
        };
        let cause = format!(
            "The pod that answers the challenge cannot start: {}",
            why.as_deref().unwrap_or("it is not ready yet")
        );
        let fix = format!(
            "Check the namespace's quota, and that it may pull the controller's image: oc describe replicaset {}",
            set.metadata.name
        );
        Ok(Some(Diagnostic::new(Reason::ExposerRejected, cause, fix)))
    }

    async fn why_not_started(&self, service: &Manifest) -> Option<String> {
        let pods = self
            .cluster
            .at(Resource::POD, &service.metadata.namespace)
            .labelled(&backend::pod_selector(service))
            .await
            .ok()?;
        let status = &pods.first()?.status;
        let unscheduled = condition(status, "PodScheduled").filter(|scheduled| scheduled["status"] == "False");
        let obstacle = unscheduled.unwrap_or(&status["containerStatuses"][0]["state"]["waiting"]);
        Some(format!("{} {}", obstacle["reason"].as_str()?, text(&obstacle["message"])))
    }

    async fn own_image(&self) -> Result<String, Failure> {
        let unknown = || {
            Failure::from(Diagnostic::new(
                Reason::ExposerRejected,
                "The controller does not know its own image",
                "Give it --responder-image",
            ))
        };
        let pod: Manifest = self
            .cluster
            .at(Resource::POD, &self.decoder.get().install)
            .get(self.pod_name.as_deref().ok_or_else(unknown)?)
            .await?;
        let containers = items(&pod.spec["containers"]);
        let own = containers.iter().find(|container| container["name"] == "openshift-acme").or(containers.first());
        own.and_then(|container| container["image"].as_str()).map(str::to_owned).ok_or_else(unknown)
    }
}

fn replacing(mut wanted: Value, existing: &Manifest) -> Value {
    let preconditions = precondition_fields(&existing.preconditions());
    for field in ["uid", "resourceVersion"] {
        wanted["metadata"][field] = preconditions[field].clone();
    }
    wanted
}
