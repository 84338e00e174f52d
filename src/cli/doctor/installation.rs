//! Whether the controller runs, leads and has its rights, and whether openshift-acme still runs.

use std::collections::BTreeSet;

use kube::api::ListParams;
use serde_json::json;

use super::report::Report;
use crate::api::{LEASE_NAME, Manifest, Resource, lock};
use crate::cli::client;
use crate::cli::deployment::Deployment;
use crate::io::cluster::{ApiError, Cluster};
use crate::io::now;

/// In each namespace that is served: the group, the resource and its verbs.
const IN_SERVED_NAMESPACE: [(&str, &str, &[&str]); 6] = [
    ("route.openshift.io", "routes", &["get", "list", "watch", "patch", "create", "delete"]),
    ("route.openshift.io", "routes/custom-host", &["create"]),
    ("", "secrets", &["get", "list", "watch", "create", "patch"]),
    ("", "configmaps", &["list", "watch"]),
    ("", "services", &["get", "list", "watch", "create", "update", "delete"]),
    ("", "events", &["create", "patch"]),
];
const IN_OWN_NAMESPACE: [(&str, &str, &[&str]); 2] = [
    ("", "secrets", &["get", "list", "watch", "create", "patch", "delete"]),
    ("coordination.k8s.io", "leases", &["get", "create", "update"]),
];

pub async fn check(
    report: &mut Report,
    cluster: &Cluster,
    install: Option<&str>,
    namespace: &str,
    is_in_pod: bool,
) -> anyhow::Result<Option<Deployment>> {
    let Some(install) = install else {
        let everywhere = cluster
            .at(Resource::DEPLOYMENT, "")
            .list::<Manifest>(&ListParams::default().fields("metadata.name=openshift-acme"))
            .await;
        let fix = "Install route-acme, or name its namespace with --controller-namespace";
        match everywhere {
            Ok(found) if found.is_empty() => {
                report.fault("Pods", "No namespace has the Deployment openshift-acme.".to_owned(), fix)?
            }
            Ok(_) => report.fault(
                "Pods",
                "Several namespaces have the Deployment openshift-acme.".to_owned(),
                "Name one with --controller-namespace",
            )?,
            Err(_) => report.not_checked(
                "Pods",
                "you may not look for the controller; name its namespace with --controller-namespace.",
            )?,
        }
        return predecessor(report, cluster, &[namespace]).await.map(|()| None);
    };
    let deployment = pods(report, cluster, install, is_in_pod).await?;
    match client::leader(cluster, install).await {
        Ok(Some(leader)) => report.ok("Leader", format!("{leader} holds the Lease."))?,
        Ok(None) => {
            let fix = format!("Read why with `oc logs -n {install} deploy/openshift-acme`");
            report.fault(
                "Leader",
                format!("No controller holds the Lease in namespace {install}, so nothing is renewed."),
                &fix,
            )?;
        }
        Err(error) => unreadable(report, "Leader", &error)?,
    }
    let mut is_served = deployment.as_ref().is_none_or(|it| it.serves(namespace));
    if !is_served && namespace != install {
        let fix = "Add it to the controller's --namespace, or take it out of --exclude-namespace";
        report.fault("Namespace", format!("The controller does not serve namespace {namespace}."), fix)?;
    }
    // Its own pod may not read the Deployment, and need not serve its own namespace.
    is_served &= deployment.is_some() || namespace != install;
    let account = deployment
        .as_ref()
        .and_then(|it| it.0.spec["template"]["spec"]["serviceAccountName"].as_str())
        .unwrap_or("openshift-acme");
    let user = (!is_in_pod).then(|| format!("system:serviceaccount:{install}:{account}"));
    rights(report, cluster, user.as_deref(), install, &IN_OWN_NAMESPACE).await?;
    if is_served {
        rights(report, cluster, user.as_deref(), namespace, &IN_SERVED_NAMESPACE).await?;
    }
    predecessor(report, cluster, &[install, namespace]).await.map(|()| deployment)
}

fn unreadable(report: &mut Report, check: &'static str, error: &ApiError) -> anyhow::Result<()> {
    if error.is_forbidden() {
        return report.not_checked(
            check,
            format!("you may not {} {} in namespace {}.", error.verb, error.resource, error.namespace),
        );
    }
    report.fault(check, error.to_string(), "Try again, and check the API server")
}

async fn pods(
    report: &mut Report,
    cluster: &Cluster,
    install: &str,
    is_in_pod: bool,
) -> anyhow::Result<Option<Deployment>> {
    let found = match Deployment::find(cluster, install).await {
        Ok(Some(Deployment(found))) => found,
        // A controller may run under another name, or outside the cluster.
        Ok(None) if is_in_pod || matches!(client::leader(cluster, install).await, Ok(Some(_))) => {
            return report
                .not_checked("Pods", format!("namespace {install} has no Deployment openshift-acme."))
                .map(|()| None);
        }
        Ok(None) => {
            let fix = "Install route-acme, or name its namespace with --controller-namespace";
            return report
                .fault("Pods", format!("Namespace {install} has no Deployment openshift-acme."), fix)
                .map(|()| None);
        }
        Err(error) => return unreadable(report, "Pods", &error).map(|()| None),
    };
    let (ready, wanted) =
        (found.status["readyReplicas"].as_u64().unwrap_or(0), found.spec["replicas"].as_u64().unwrap_or(1));
    let message = format!("{ready} of {wanted} are ready in namespace {install}.");
    let fix = format!(
        "Look with `oc describe pods -n {install}`. For ImagePullBackOff, check that the image was built and pushed"
    );
    match ready {
        0 if wanted == 0 => {
            report.fault("Pods", message, &format!("Run `oc scale -n {install} deploy/openshift-acme --replicas=2`"))?
        }
        0 => report.fault("Pods", message, &fix)?,
        _ if ready < wanted => report.warning("Pods", message, &fix)?,
        _ => report.ok("Pods", message)?,
    }
    Ok(Some(Deployment(found)))
}

/// With no `user`, the caller's own rights are asked about.
async fn rights(
    report: &mut Report,
    cluster: &Cluster,
    user: Option<&str>,
    namespace: &str,
    needed: &[(&str, &str, &[&str])],
) -> anyhow::Result<()> {
    let (resource, place) =
        if user.is_some() { (Resource::LOCAL_ACCESS_REVIEW, namespace) } else { (Resource::SELF_ACCESS_REVIEW, "") };
    let has_routes = !cluster.at(Resource::ROUTE, namespace).find("any").await.is_err_and(|error| error.is_not_found());
    let all = needed.iter().filter(|(group, ..)| has_routes || *group != Resource::ROUTE.group());
    let reviews = all.flat_map(|(group, path, verbs)| verbs.iter().map(move |verb| (group, path, verb))).map(|(group, path, verb)| async move {
        let (plural, subresource) = path.split_once('/').unwrap_or((path, ""));
        // The manifests grant the Lease by its name.
        let name = if *path == "leases" && *verb != "create" { LEASE_NAME } else { "" };
        let mut spec = json!({"resourceAttributes": {"namespace": namespace, "verb": verb, "group": group, "resource": plural, "subresource": subresource, "name": name}});
        if let Some(user) = user {
            (spec["user"], spec["groups"]) = (user.into(), json!(["system:serviceaccounts", "system:authenticated"]));
        }
        let review = cluster.at(resource, place).review(&resource.object(json!({"metadata": {"namespace": place}, "spec": spec}))).await?;
        Ok::<_, ApiError>((review.status["allowed"] != true).then(|| format!("{verb} {path}")))
    });
    match futures::future::try_join_all(reviews).await.map(|missing| missing.into_iter().flatten().collect::<Vec<_>>())
    {
        Ok(missing) if missing.is_empty() => {
            report.ok("Rights", format!("The controller has what it needs in namespace {namespace}."))
        }
        Ok(missing) => {
            let message = format!("In namespace {namespace}, the controller may not {}.", missing.join(", "));
            report.fault(
                "Rights",
                message,
                "Apply the manifests of its layout again; docs/security.md lists each right",
            )
        }
        Err(error) => unreadable(report, "Rights", &error),
    }
}

async fn predecessor(report: &mut Report, cluster: &Cluster, near: &[&str]) -> anyhow::Result<()> {
    let named = ListParams::default().fields(&format!("metadata.name={}", lock::PREDECESSOR));
    let (mut running, mut looked_in) = (BTreeSet::new(), BTreeSet::new());
    for namespace in [""].iter().chain(near) {
        let Ok(locks) = cluster.at(Resource::CONFIG_MAP, namespace).list::<Manifest>(&named).await else { continue };
        running.extend(
            locks
                .into_iter()
                .filter(|it| lock::held_until(it).is_some_and(|until| now() < until))
                .map(|it| it.metadata.namespace),
        );
        looked_in.insert(*namespace);
    }
    for namespace in &running {
        let fix =
            format!("Stop it: `oc scale -n {namespace} deploy/openshift-acme --replicas=0`, or see docs/migrating.md");
        report.fault("Migration", format!("openshift-acme is still running in namespace {namespace}."), &fix)?;
    }
    match looked_in.first() {
        _ if !running.is_empty() => Ok(()),
        None => report.not_checked("Migration", "you may not look for openshift-acme's lock."),
        Some(&"") => report.ok("Migration", "No openshift-acme is running.".to_owned()),
        Some(_) => report
            .ok("Migration", format!("No openshift-acme is running in {}.", Vec::from_iter(looked_in).join(" or "))),
    }
}
