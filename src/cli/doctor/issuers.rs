//! Whether each issuer can be read and is seen, whether its CA answers, and whether the clock is right.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::credentials;
use super::report::Report;
use crate::cli::client;
use crate::cli::deployment::Deployment;
use crate::cli::issuers::{Found, find};
use crate::engine::policy::issuer::{self as choice, Preference};
use crate::io::acme;
use crate::io::cluster::Cluster;
use crate::io::dns::Dns;
use crate::io::net::Net;
use crate::model::{Duration, Issuer, Reason, minutes, roughly, seconds};

/// The controller warns at the same skew.
const MAX_SKEW: Duration = minutes(5);

/// An issuer that a new Route in the namespace may take.
pub struct Taken {
    pub issuer: Arc<Issuer>,
    pub caa_identities: Vec<String>,
    pub account_url: Option<String>,
}

#[derive(Default)]
pub struct Usable {
    issuers: Vec<Taken>,
    sees_shared: bool,
}

impl Usable {
    /// The one that the controller would choose, if that can be told.
    pub fn choose(&self, preference: &Preference<'_>) -> Option<&Taken> {
        let issuers: Vec<_> = self.issuers.iter().map(|taken| &taken.issuer).collect();
        let chosen = choice::choose(&issuers, preference, [].into_iter()).ok()?.issuer;
        self.issuers.iter().find(|it| it.issuer.key == chosen.key).filter(|_| self.sees_shared || !chosen.is_shared())
    }
}

pub async fn check(
    report: &mut Report,
    cluster: &Cluster,
    (net, dns): (&Net, &Dns),
    has_hosts: bool,
    install: Option<&str>,
    namespace: &str,
    deployment: Option<&Deployment>,
) -> anyhow::Result<Usable> {
    let shared_issuers_only = deployment.is_some_and(|it| it.is_on("shared-issuers-only"));
    let near: BTreeSet<_> = install.into_iter().chain([namespace]).collect();
    let Found { issuers: all, sees_shared, .. } = match find(cluster, install, namespace).await {
        Ok(found) => found,
        Err(error) => return report.unreadable("Issuer", &error).map(|()| Usable::default()),
    };
    let (mut usable, elsewhere): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| it.is_shared() || *it.key.namespace == *namespace);
    usable.sort_by_key(|issuer| issuer.is_shared());

    let (mut identities, mut skews) = (BTreeMap::new(), Vec::new());
    let directories = futures::future::join_all(usable.iter().map(|issuer| acme::read_directory(net, issuer))).await;
    for (issuer, directory) in usable.iter().zip(directories) {
        let said = issuer.condition.as_ref().filter(|said| !said.ready && said.generation == issuer.generation);
        match (directory, said) {
            (Err(problem), _) if problem.reason == Reason::NotAllowed && shared_issuers_only => {
                report.warning("Issuer", format!("{}: {}", issuer.key, problem.cause), &problem.fix)?
            }
            (Err(problem), _) => report.problem("Issuer", &problem.within(&issuer.key.to_string()))?,
            (Ok(_), Some(said)) => report.fault(
                "Issuer",
                format!("{}: its CA answers, but the controller says: {}", issuer.key, said.message),
                "Fix what that names",
            )?,
            (Ok(directory), None) => {
                let staging = if issuer.staging { " It is a staging issuer, which browsers do not trust." } else { "" };
                report.ok("Issuer", format!("{}: its CA answers.{staging}", issuer.key))?;
                skews.extend(directory.clock_skew);
                let account_url = credentials::account(report, cluster, issuer, &directory).await?;
                credentials::solvers(report, dns, issuer, has_hosts).await?;
                identities.insert(&issuer.key, (directory.caa_identities, account_url));
            }
        }
    }
    // A ConfigMap that is applied with no namespace often lands in `default`.
    for namespace in near.iter().copied().chain(["default"]).collect::<BTreeSet<_>>() {
        for (_, problem) in client::unlabelled_issuers(cluster, namespace).await {
            report.problem("Issuer", &problem)?;
        }
    }
    usable.retain(|issuer| issuer.is_shared() || !shared_issuers_only);
    let place =
        install.map_or_else(|| "the controller's namespace".to_owned(), |install| format!("namespace {install}"));
    if !usable.iter().any(|issuer| issuer.is_shared()) {
        for issuer in elsewhere.iter().take(5) {
            report.warning(
                "Issuer",
                format!("{} serves only its own namespace.", issuer.key),
                &format!("To share it, create it in {place}"),
            )?;
        }
    }
    if usable.is_empty() && sees_shared {
        report.fault(
            "Issuer",
            format!("No issuer serves namespace {namespace}."),
            &format!("Create one in {place}; deploy/issuers has some for Let's Encrypt"),
        )?;
    } else if !sees_shared {
        report.not_checked("Issuer", format!("you may not read the shared issuers in {place}."))?;
    }
    match skews.into_iter().min() {
        Some(skew) if skew > MAX_SKEW => report.fault(
            "Clock",
            format!("The clock here is about {} away from the CA's.", roughly(skew + seconds(5))),
            "Check time synchronisation",
        )?,
        Some(skew) => {
            report.ok("Clock", format!("The clock here is within {} of the CA's.", roughly(skew + seconds(1))))?
        }
        None => report.not_checked("Clock", "no CA has told the time.")?,
    }
    let issuers = usable.into_iter().map(|issuer| {
        let (caa_identities, account_url) = identities.remove(&issuer.key).unwrap_or_default();
        Taken { issuer: issuer.clone(), caa_identities, account_url }
    });
    Ok(Usable { issuers: issuers.collect(), sees_shared })
}
