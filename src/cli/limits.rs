//! `limits`: how much of the CA's rate limits the records show as used.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use kube::api::ListParams;
use serde::Serialize;

use super::client::{self, Connection};
use super::flags;
use super::output::{self, Format, safe, say};
use crate::api::{LEASE_NAME, Resource, record};
use crate::engine::policy::rate_limit_usage::{self, Limit, Usage};
use crate::io::now;
use crate::model::roughly;

/// Show how much of Let's Encrypt's rate limits is used. It needs to read the Secrets in the controller's namespace
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme limits\n  route-acme limits --controller-namespace acme-controller -o json"
)]
pub struct Limits {
    /// The controller's own namespace [default: where its Deployment is]
    #[arg(long, short = 'n', alias = "namespace", value_name = "NAME", value_parser = flags::namespace)]
    controller_namespace: Option<String>,
    /// For scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    issuer: String,
    limit: String,
    domain: Option<String>,
    used: usize,
    allowed: usize,
    period_seconds: u64,
}

impl Limits {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.open().await?;
        let install = client::install_or_default(&cluster, self.controller_namespace).await;
        let labelled = ListParams::default().labels(record::SELECTOR);
        let records = cluster
            .at(Resource::SECRET, &install)
            .list_with(&labelled, |secret| record::read(&secret).content.ok())
            .await;
        let records = records.with_context(|| {
            format!(
                "the figures come from the records in namespace {install}; an admin of the controller can read them"
            )
        })?;
        // Without this, the wrong namespace would pass for an unused limit.
        ensure!(
            !records.is_empty() || !matches!(cluster.at(Resource::LEASE, &install).find(LEASE_NAME).await, Ok(None)),
            "no controller has run in namespace {install}; name the controller's own namespace with -n"
        );
        let usage = rate_limit_usage::usage(records.iter(), now());
        match self.output {
            Some(format) => format.print(&usage.iter().map(row).collect::<Vec<_>>())?,
            None if usage.is_empty() => {
                say(&format!("The records in namespace {install} show no recent order at Let's Encrypt."))?
            }
            None => print(&usage)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(usage: &Usage) -> Row {
    let (allowed, period) = usage.limit.allows();
    let domain = Some(usage.domain.clone()).filter(|domain| !domain.is_empty());
    Row {
        issuer: usage.issuer.to_string(),
        limit: usage.limit.to_string(),
        domain,
        used: usage.used,
        allowed,
        period_seconds: period.as_secs(),
    }
}

fn print(usage: &[Usage]) -> anyhow::Result<()> {
    for of_issuer in usage.chunk_by(|a, b| a.issuer == b.issuer) {
        say(&output::strong(&format!("Issuer {}", of_issuer[0].issuer)))?;
        for Usage { limit, domain, used, .. } in of_issuer {
            let what = match limit {
                Limit::NewCertificates => "new certificates",
                Limit::DuplicateCertificates => "certificates for the same names",
                Limit::FailedValidations => "failed validations of one name",
                Limit::NewOrders => "new orders",
            };
            let (allowed, whose) = (limit.allows().0, if domain.is_empty() { "the account" } else { domain });
            let paint = if used * 5 >= allowed * 4 { output::bad } else { safe };
            let line =
                format!("{whose}: at least {used} of {allowed} {what}; one more every {}", roughly(limit.refill()));
            say(&format!("  {}", paint(&line)))?;
        }
    }
    say("\nWhat other clients have ordered is not counted.")
}
