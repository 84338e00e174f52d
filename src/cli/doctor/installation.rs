//! Whether the controller runs, leads and has its rights, and whether openshift-acme still runs.

use std::collections::BTreeSet;

use kube::api::ListParams;

use super::quota;
use super::report::Report;
use super::rights::Rights;
use crate::api::{Manifest, Resource, lock};
use crate::cli::client;
use crate::cli::deployment::Deployment;
use crate::io::cluster::Cluster;
use crate::io::now;

pub async fn check(
    report: &mut Report,
    cluster: &Cluster,
    install: Option<&str>,
    namespace: &str,
    is_in_pod: bool,
) -> anyhow::Result<Option<Deployment>> {
    let Some(install) = install else {
        let everywhere = Deployment::all(cluster, "").await;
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
        Err(error) => report.unreadable("Leader", &error)?,
    }
    quota::check(report, cluster, install).await?;
    let mut is_served = deployment.as_ref().is_none_or(|it| it.serves(namespace));
    if !is_served && namespace != install {
        let fix = "Add it to the controller's --namespace, or take it out of --exclude-namespace";
        report.fault("Namespace", format!("The controller does not serve namespace {namespace}."), fix)?;
    }
    // Its own pod may not read the Deployment, and need not serve its own namespace.
    is_served &= deployment.is_some() || namespace != install;
    let rights = Rights::new(cluster, install, deployment.as_ref(), is_in_pod);
    rights.check_own_namespace(report).await?;
    if is_served {
        rights.check_served_namespace(report, namespace).await?;
    }
    predecessor(report, cluster, &[install, namespace]).await.map(|()| deployment)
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
        Err(error) => return report.unreadable("Pods", &error).map(|()| None),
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
        let fix = format!(
            "Stop it: `oc scale -n {namespace} deploy/openshift-acme --replicas=0`, or see docs/start/from-openshift-acme.md"
        );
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
