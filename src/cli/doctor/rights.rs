//! Whether the controller has the rights that its flags, and the Routes in a namespace, call for.

use serde_json::json;

use super::report::Report;
use crate::api::{LEASE_NAME, Resource};
use crate::cli::client::{self, Subject};
use crate::cli::deployment::Deployment;
use crate::cli::flags;
use crate::io::cluster::{ApiError, ApiResult, Cluster};
use crate::model::Delivery;

/// A resource and its verbs.
type Rule = (Resource, &'static [&'static str]);

const READ_AND_PATCH: &[&str] = &["get", "list", "watch", "patch"];

const IN_OWN_NAMESPACE: &[Rule] = &[
    (Resource::SECRET, &["get", "list", "watch", "create", "patch", "delete"]),
    (Resource::LEASE, &["get", "create", "update"]),
    (Resource::ENDPOINT_SLICE, &["list", "watch"]),
];
const IN_SERVED_NAMESPACE: &[Rule] = &[
    (Resource::SECRET, &["get", "list", "watch", "create", "patch"]),
    (Resource::CONFIG_MAP, &["list", "watch"]),
    (Resource::SERVICE, &["get", "list", "watch", "create", "update", "delete"]),
    (Resource::EVENT, &["create", "patch"]),
];
const FOR_ROUTES: &[Rule] = &[
    (Resource::ROUTE, &["get", "list", "watch", "patch", "create", "delete"]),
    (Resource { plural: "routes/custom-host", ..Resource::ROUTE }, &["create"]),
];
/// By the flag that calls for them. The kustomize component of the same name grants them.
const FOR_FLAGS: [(&str, &[Rule]); 3] = [
    ("ingress", &[(Resource::INGRESS, &["get", "list", "watch", "create", "patch", "delete"])]),
    (
        "gateway",
        &[
            (Resource::GATEWAY, READ_AND_PATCH),
            (Resource::HTTP_ROUTE, &["get", "list", "watch", "create", "delete"]),
            (Resource::REFERENCE_GRANT, &["list", "watch"]),
        ],
    ),
    (
        "cluster-certificates",
        &[
            (Resource::INGRESS_CONTROLLER, READ_AND_PATCH),
            (Resource::API_SERVER, READ_AND_PATCH),
            (Resource::INGRESS_CONFIG, READ_AND_PATCH),
            (Resource::INFRASTRUCTURE, &["list", "watch"]),
        ],
    ),
];
const FOR_SECRET_DELIVERY: &[Rule] = &[
    (Resource::ROLE, &["create", "list", "watch"]),
    (Resource::ROLE_BINDING, &["create", "list", "watch"]),
    (Resource::SECRET, &["delete"]),
];
/// A backend needs only one of these: it lists the controller's pods, or else starts a responder pod.
const FOR_BACKENDS: &[Rule] = &[(Resource::ENDPOINT_SLICE, &["create"]), (Resource::REPLICA_SET, &["create"])];

const APPLY_AGAIN: &str = "Apply the manifests of its layout again; docs/reference.md lists each right";

pub struct Rights<'a> {
    cluster: &'a Cluster,
    install: &'a str,
    deployment: Option<&'a Deployment>,
    /// None in the controller's pod, where the caller's own rights are asked about.
    user: Option<String>,
}

impl<'a> Rights<'a> {
    pub fn new(cluster: &'a Cluster, install: &'a str, deployment: Option<&'a Deployment>, is_in_pod: bool) -> Self {
        let account = deployment
            .and_then(|it| it.0.spec["template"]["spec"]["serviceAccountName"].as_str())
            .unwrap_or("openshift-acme");
        let user = (!is_in_pod).then(|| format!("system:serviceaccount:{install}:{account}"));
        Self { cluster, install, deployment, user }
    }

    pub async fn check_own_namespace(&self, report: &mut Report) -> anyhow::Result<()> {
        let faults =
            self.missing(self.install, IN_OWN_NAMESPACE).await.map(|missing| vec![(missing, APPLY_AGAIN.to_owned())]);
        show(report, self.install, faults)
    }

    pub async fn check_served_namespace(&self, report: &mut Report, namespace: &str) -> anyhow::Result<()> {
        show(report, namespace, self.missing_where_served(namespace).await)
    }

    /// The rights that are missing, in groups that each have one fix.
    async fn missing_where_served(&self, namespace: &str) -> ApiResult<Vec<(Vec<String>, String)>> {
        let mut basic = self.missing(namespace, IN_SERVED_NAMESPACE).await?;
        if !self.cluster.at(Resource::ROUTE, namespace).find("any").await.is_err_and(|error| error.is_not_found()) {
            basic.extend(self.missing(namespace, FOR_ROUTES).await?);
        }
        if namespace != self.install {
            let for_backends = self.missing(namespace, FOR_BACKENDS).await?;
            basic.extend((for_backends.len() == FOR_BACKENDS.len()).then(|| for_backends.join(" or ")));
        }
        let mut groups = vec![(basic, APPLY_AGAIN.to_owned())];
        for (flag, rules) in FOR_FLAGS.iter().filter(|(flag, _)| self.is_on(flag)) {
            let fix = format!(
                "--{flag} needs this. Turn it on with deploy/components/{flag} or the Helm value, which also grant the rights"
            );
            groups.push((self.missing(namespace, rules).await?, fix));
        }
        match self.has_secret_delivery(namespace).await {
            Ok(true) => {
                let fix = "A Route here has delivery: secret. Grant this with deploy/components/secret-delivery or the Helm value";
                groups.push((self.missing(namespace, FOR_SECRET_DELIVERY).await?, fix.to_owned()));
            }
            // A fault that was found is worth more than the news that this could not be read.
            Err(error) if groups.iter().all(|(missing, _)| missing.is_empty()) => {
                error.downcast().map_or(Ok(()), Err::<(), ApiError>)?
            }
            _ => {}
        }
        Ok(groups)
    }

    /// No flag turns it on, so only the Routes tell whether its rights are needed.
    async fn has_secret_delivery(&self, namespace: &str) -> anyhow::Result<bool> {
        let subjects = client::subjects(self.cluster, namespace, None).await?;
        let mut targets = subjects.iter().filter_map(Subject::target);
        Ok(targets.any(|target| target.wants.iter().any(|want| want.delivery == Delivery::External)))
    }

    /// The controller's pod may not read its Deployment, but it has the variables.
    fn is_on(&self, flag: &str) -> bool {
        match self.deployment {
            Some(deployment) => deployment.is_on(flag),
            None => {
                let value = flags::variable(flag).and_then(|name| flags::setting(&name));
                self.user.is_none() && value.is_some_and(|value| flags::boolean(&value) == Ok(true))
            }
        }
    }

    /// Each as `VERB RESOURCE`.
    async fn missing(&self, namespace: &str, rules: &[Rule]) -> ApiResult<Vec<String>> {
        let wanted = rules.iter().flat_map(|(resource, verbs)| verbs.iter().map(move |verb| (*resource, verb)));
        let reviews = wanted.map(|(resource, verb)| async move {
            let is_allowed = self.is_allowed(namespace, resource, verb).await?;
            ApiResult::Ok((!is_allowed).then(|| format!("{verb} {}", resource.plural)))
        });
        Ok(futures::future::try_join_all(reviews).await?.into_iter().flatten().collect())
    }

    async fn is_allowed(&self, namespace: &str, wanted: Resource, verb: &str) -> ApiResult<bool> {
        let (plural, subresource) = wanted.plural.split_once('/').unwrap_or((wanted.plural, ""));
        // The manifests grant the Lease by its name.
        let name = if wanted == Resource::LEASE && verb != "create" { LEASE_NAME } else { "" };
        let mut spec = json!({"resourceAttributes": {"namespace": namespace, "verb": verb, "group": wanted.group(), "resource": plural, "subresource": subresource, "name": name}});
        let (resource, place) = match &self.user {
            Some(user) => {
                spec["user"] = user.as_str().into();
                spec["groups"] = json!(["system:serviceaccounts", "system:authenticated"]);
                (Resource::LOCAL_ACCESS_REVIEW, namespace)
            }
            None => (Resource::SELF_ACCESS_REVIEW, ""),
        };
        let review = resource.object(json!({"metadata": {"namespace": place}, "spec": spec}));
        Ok(self.cluster.at(resource, place).review(&review).await?.status["allowed"] == true)
    }
}

fn show(report: &mut Report, namespace: &str, groups: ApiResult<Vec<(Vec<String>, String)>>) -> anyhow::Result<()> {
    let mut groups = match groups {
        Ok(groups) => groups,
        Err(error) => return report.unreadable("Rights", &error),
    };
    groups.retain(|(missing, _)| !missing.is_empty());
    if groups.is_empty() {
        return report.ok("Rights", format!("The controller has what it needs in namespace {namespace}."));
    }
    groups.iter().try_for_each(|(missing, fix)| {
        report.fault("Rights", format!("In namespace {namespace}, the controller may not {}.", missing.join(", ")), fix)
    })
}
