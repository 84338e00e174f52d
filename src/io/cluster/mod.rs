//! The API server: plain requests, each with a deadline and no hidden retry.

mod backend;
mod checked;
mod effects;
mod error;
mod exposers;
mod held;
mod hosts;
mod pages;
mod records;
mod restores;
mod shared_decoder;
mod targets;
pub mod watch;

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, PropagationPolicy};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::request::Error as RequestError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::effects::ClusterIo;
use self::error::ALTERED;
pub use self::error::ApiError;
pub use self::held::pair_in;
use self::pages::{PageOptions, Pages};
pub use self::restores::{Restores, VersionObserver};
pub use self::shared_decoder::SharedDecoder;
use crate::api::{FIELD_MANAGER, Manifest, RECORD_LABEL, Resource, TEMPORARY_LABEL, altered, text};
use crate::model::text::{quoted, trimmed, with_causes};
use crate::model::{Diagnostic, Duration, Failure, Preconditions, Reason, SecretRef, seconds};

const DEADLINE: Duration = seconds(30);
/// The size limit for one object or one page of a list. etcd stores at most 1.5 MiB, and JSON can take six times that.
const MAX_REPLY: usize = 16 << 20;

pub type ApiResult<T = Manifest> = Result<T, ApiError>;

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    proofs: Arc<checked::Proofs>,
}

/// The objects of one kind in one namespace or, if that is empty, in the whole cluster.
#[derive(Clone, Copy)]
pub struct Collection<'a> {
    cluster: &'a Cluster,
    resource: Resource,
    namespace: &'a str,
}

impl Cluster {
    /// Connects with the file given, else `KUBECONFIG`, else the pod's service account, else `~/.kube/config`.
    pub async fn for_controller(kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        Self::connect(kubeconfig, None, true).await
    }

    /// Connects as `oc` does: a pod's service account is the last resort, and is never used if a context is named.
    pub async fn for_user(kubeconfig: Option<&Path>, context: Option<String>) -> anyhow::Result<Self> {
        let logged_in =
            context.is_some() || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        Self::connect(kubeconfig, context, !logged_in).await
    }

    async fn connect(kubeconfig: Option<&Path>, context: Option<String>, may_use_pod: bool) -> anyhow::Result<Self> {
        let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config = match kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path)
                    .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(file, &options).await?
            }
            None if may_use_pod && !is_set("KUBECONFIG") && is_set("KUBERNETES_SERVICE_HOST") => {
                kube::Config::incluster()
                    .context("cannot use the pod's service account; mount its token or give --kubeconfig")?
            }
            None => kube::Config::from_kubeconfig(&options)
                .await
                .context("found no cluster; log in with `oc login` or give --kubeconfig")?,
        };
        // The engine decides when to try again.
        config.default_retry = false;
        config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(super::net::USER_AGENT)));
        Ok(Self { client: config.try_into()?, proofs: Arc::default() })
    }

    /// Whether the API server offers any of OpenShift's own API groups.
    pub async fn is_openshift(&self) -> bool {
        let groups = self.client.list_api_groups().await.map(|list| list.groups).unwrap_or_default();
        groups.iter().any(|group| group.name.ends_with(".openshift.io") && group.name != "acme.openshift.io")
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn at<'a>(&'a self, resource: Resource, namespace: &'a str) -> Collection<'a> {
        Collection { cluster: self, resource, namespace }
    }

    pub async fn call_solver(&self, group: &str, solver: &str, request: &Value) -> ApiResult<Value> {
        let payload = Resource::CHALLENGE_PAYLOAD.object(serde_json::json!({"request": request}));
        let requests = kube::core::Request::new(format!("/apis/{group}/v1alpha1/{solver}"));
        let request = requests.create(&PostParams::default(), payload.to_string().into());
        self.at(Resource::CHALLENGE_PAYLOAD, "").send("create", request).await
    }

    /// All texts in a Secret, so that they can be masked. None if there is no such Secret, or it cannot be read.
    pub async fn secret_values(&self, namespace: &str, name: &str) -> Vec<String> {
        if !crate::api::is_object_name(name) {
            return Vec::new();
        }
        let Ok(Some(secret)) = self.at(Resource::SECRET, namespace).find(name).await else { return Vec::new() };
        secret.data.keys().filter_map(|key| Some(trimmed(&secret.secret_text(key)?).to_owned())).collect()
    }

    /// One value of an issuer's Secret. It is read live each time, so that a changed credential takes effect at once.
    pub async fn secret_value(
        &self,
        namespace: &str,
        reference: &SecretRef,
        needed_label: Option<&str>,
    ) -> Result<String, Failure> {
        let missing = |cause: String, fix: &str| Failure::from(Diagnostic::new(Reason::InvalidIssuer, cause, fix));
        let name = format!("{namespace}/{}", reference.name);
        let secret = self.at(Resource::SECRET, namespace).find(&reference.name).await?;
        let secret = secret
            .ok_or_else(|| missing(format!("The issuer needs Secret {name}, which does not exist"), "Create it"))?;
        if let Some(label) =
            needed_label.filter(|label| !secret.label(label).is_some_and(|it| it.eq_ignore_ascii_case("true")))
        {
            let cause =
                format!("The issuer sets an endpoint, and Secret {name} is not marked as one that may be sent there");
            let fix = format!("If it may, run `oc label secret {} -n {namespace} {label}=true`", reference.name);
            return Err(Diagnostic::new(Reason::NotAllowed, cause, fix).into());
        }
        let value = secret.secret_text(&reference.key).map(|value| trimmed(&value).to_owned());
        value.filter(|value| !value.is_empty()).ok_or_else(|| {
            missing(
                format!("Secret {name} has no text under the key {}", quoted(&reference.key)),
                "Add it, or correct the key in the issuer",
            )
        })
    }
}

impl Collection<'_> {
    fn requests(&self) -> kube::core::Request {
        kube::core::Request::new(self.resource.path(self.namespace))
    }

    fn error(&self, verb: &'static str, code: u16, message: String) -> ApiError {
        ApiError {
            code,
            message,
            verb,
            resource: self.resource.plural,
            namespace: self.namespace.into(),
            retry_after: None,
            names_an_object: false,
        }
    }

    /// The body of a successful reply, still to be read.
    async fn open(&self, verb: &'static str, request: Result<Request<Vec<u8>>, RequestError>) -> ApiResult<Body> {
        let request = request.map_err(|error| self.error(verb, 400, error.to_string()))?;
        let response = self.cluster.client.send(request.map(Body::from)).await;
        let (head, body) = response.map_err(|error| self.error(verb, 0, with_causes(&error)))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let status: Value = serde_json::from_slice(&body.collect_bytes().await.unwrap_or_default()).unwrap_or_default();
        let message = status["message"].as_str().map_or_else(|| head.status.to_string(), str::to_owned);
        let retry_after =
            head.headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let names_an_object = !text(&status["details"]["name"]).is_empty();
        Err(ApiError {
            retry_after: retry_after.map(seconds),
            names_an_object,
            ..self.error(verb, head.status.as_u16(), message)
        })
    }

    async fn next_data(&self, verb: &'static str, body: &mut Body) -> ApiResult<Option<Bytes>> {
        let frame = body.frame().await.transpose().map_err(|error| self.error(verb, 0, with_causes(&error)))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    fn too_large(&self, verb: &'static str) -> ApiError {
        self.error(verb, 413, format!("an object is larger than {} MiB", MAX_REPLY >> 20))
    }

    async fn read(&self, verb: &'static str, mut body: Body) -> ApiResult<Vec<u8>> {
        let mut text = Vec::new();
        while let Some(data) = self.next_data(verb, &mut body).await? {
            text.extend_from_slice(&data);
            if text.len() > MAX_REPLY {
                return Err(self.too_large(verb));
            }
        }
        Ok(text)
    }

    async fn in_time<T>(&self, verb: &'static str, exchange: impl Future<Output = ApiResult<T>>) -> ApiResult<T> {
        self.within(DEADLINE, verb, exchange).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        verb: &'static str,
        exchange: impl Future<Output = ApiResult<T>>,
    ) -> ApiResult<T> {
        let late = |_| Err(self.error(verb, 0, "no answer in time".to_owned()));
        tokio::time::timeout(limit, exchange).await.unwrap_or_else(late)
    }

    /// Decodes a reply. kube's own decoding is avoided, since it logs a body that it cannot parse.
    fn decode<'body, T: Deserialize<'body>>(&self, verb: &'static str, body: &'body [u8]) -> ApiResult<T> {
        serde_json::from_slice(body)
            .map_err(|error| self.error(verb, 0, format!("unreadable reply, at column {}", error.column())))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        verb: &'static str,
        request: Result<Request<Vec<u8>>, RequestError>,
    ) -> ApiResult<T> {
        let text = self.in_time(verb, async { self.read(verb, self.open(verb, request).await?).await }).await?;
        self.decode(verb, &text)
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> ApiResult<T> {
        self.send("get", self.requests().get(name, &GetParams::default())).await
    }

    pub async fn find(&self, name: &str) -> ApiResult<Option<Manifest>> {
        match self.get(name).await {
            Err(error) if error.is_gone() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Lists objects, and passes each through `keep` before decoding the next, which saves memory.
    pub async fn list_with<T: DeserializeOwned, U>(
        &self,
        parameters: &ListParams,
        mut keep: impl FnMut(T) -> Option<U>,
    ) -> ApiResult<Vec<U>> {
        let (mut all, mut pages) = (Vec::new(), Pages::new(*self, parameters.clone(), PageOptions::default()));
        while let Some(objects) = pages.next().await? {
            for object in objects {
                all.extend(keep(object?));
                // Yield after each object, since a tenant's objects can be slow to decode and this thread has other
                // work.
                tokio::task::yield_now().await;
            }
        }
        Ok(all)
    }

    pub async fn list<T: DeserializeOwned>(&self, parameters: &ListParams) -> ApiResult<Vec<T>> {
        self.list_with(parameters, Some).await
    }

    /// Like `find`, but it needs only the rights of a watch, and finds only what one with this selector would show.
    async fn find_by_list(&self, name: &str, label_selector: Option<&str>) -> ApiResult<Option<Manifest>> {
        let parameters = ListParams { label_selector: label_selector.map(str::to_owned), ..ListParams::default() };
        Ok(self.list(&parameters.fields(&format!("metadata.name={name}"))).await?.pop())
    }

    pub async fn labelled(&self, selector: &str) -> ApiResult<Vec<Manifest>> {
        self.list(&ListParams::default().labels(selector)).await
    }

    fn post_parameters() -> PostParams {
        PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false }
    }

    /// Fails if a webhook has changed a field that we depend on.
    fn check_unaltered(&self, verb: &'static str, sent: &Value, kept: &Manifest) -> ApiResult<()> {
        altered::field(sent, kept).map_or(Ok(()), |field| Err(self.error(verb, ALTERED, field)))
    }

    async fn write(
        &self,
        verb: &'static str,
        sent: &Value,
        request: Result<Request<Vec<u8>>, RequestError>,
    ) -> ApiResult {
        let kept = self.send(verb, request).await?;
        self.check_unaltered(verb, sent, &kept).map(|()| kept)
    }

    pub async fn create(&self, object: &Value) -> ApiResult {
        if [TEMPORARY_LABEL, RECORD_LABEL].iter().any(|label| object["metadata"]["labels"][label] == "true") {
            return self.create_checked(object).await;
        }
        self.write("create", object, self.create_request(object, false)).await
    }

    fn create_request(&self, object: &Value, dry_run: bool) -> Result<Request<Vec<u8>>, RequestError> {
        self.requests().create(&PostParams { dry_run, ..Self::post_parameters() }, object.to_string().into())
    }

    /// `object` must carry the resourceVersion that it replaces.
    pub async fn replace(&self, name: &str, object: &Value) -> ApiResult {
        self.write("update", object, self.requests().replace(name, &Self::post_parameters(), object.to_string().into()))
            .await
    }

    pub async fn patch(&self, name: &str, patch: &Value) -> ApiResult {
        let kept = self.patch_as(FIELD_MANAGER, name, patch, false).await?;
        self.check_unaltered("patch", patch, &kept).map(|()| kept)
    }

    /// Patches as the given field manager. Unlike `patch`, it leaves checking the result to the caller.
    pub async fn patch_as(&self, manager: &str, name: &str, patch: &Value, dry_run: bool) -> ApiResult {
        let parameters = PatchParams { field_manager: Some(manager.to_owned()), dry_run, ..PatchParams::default() };
        self.send("patch", self.requests().patch(name, &parameters, &Patch::Merge(patch))).await
    }

    /// Asks a question, such as an access review, that is sent as an object and stored nowhere.
    pub async fn review(&self, object: &Value) -> ApiResult {
        self.send("create", self.create_request(object, false)).await
    }

    pub async fn patch_status(&self, name: &str, patch: &Value) -> ApiResult {
        let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        self.write("patch", patch, self.requests().patch_subresource("status", name, &parameters, &Patch::Merge(patch)))
            .await
    }

    /// Deletes the object. Its dependents are garbage-collected in the background.
    pub async fn delete(&self, name: &str, preconditions: &Preconditions) -> ApiResult<()> {
        self.delete_version(name, &preconditions.uid, Some(preconditions.version)).await
    }

    pub async fn delete_version(&self, name: &str, uid: &str, version: Option<u64>) -> ApiResult<()> {
        let parameters = DeleteParams {
            preconditions: Some(kube::api::Preconditions {
                uid: Some(uid.to_owned()),
                resource_version: version.map(|version| version.to_string()),
            }),
            propagation_policy: Some(PropagationPolicy::Background),
            ..DeleteParams::default()
        };
        self.send::<serde::de::IgnoredAny>("delete", self.requests().delete(name, &parameters)).await.map(drop)
    }
}
