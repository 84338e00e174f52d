//! `renew` and `revoke`: asking the controller through an annotation, and watching it act.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde_json::json;

use super::client::{Event, Named, Subject};
use super::output::{self, safe, say};
use crate::api::annotations::{RENEW, REVOKE, REVOKE_AFTER_REPLACING};
use crate::api::targets::adapter;
use crate::io::cluster::Cluster;
use crate::io::now;
use crate::model::{Duration, Reason, State, Status, millis, parse_duration, roughly, seconds};

/// Order a new certificate now, within the rate limits
#[derive(Args)]
#[command(after_help = "Examples:\n  route-acme renew shop --wait")]
pub struct Renew {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    patience: Patience,
}

/// Revoke the certificate at once, and order a new one
#[derive(Args)]
#[command(after_help = "Examples:\n  route-acme revoke shop --wait\n  route-acme revoke shop --after-replacing")]
pub struct Revoke {
    #[command(flatten)]
    named: Named,
    /// Revoke only once the new certificate is written, so that clients never get a revoked one
    #[arg(long)]
    after_replacing: bool,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Args)]
struct Patience {
    /// Show the progress until the new certificate is served
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
}

impl Renew {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, subject) = self.named.find().await?;
        if subject.status.is_none() && !subject.target().is_some_and(|target| target.managed) {
            bail!("{} does not ask for a certificate; `route-acme explain` says how to", subject.title());
        }
        // The request must be later than the last attempt, even if this machine's clock is behind.
        let last_attempt = subject.status.as_ref().and_then(|status| status.provisioning_status.started_at);
        let time = last_attempt.map_or(now(), |time| now().max(time + seconds(1)));
        ask(&cluster, &subject, (RENEW, time.to_string()), "a new certificate", &self.patience).await
    }
}

impl Revoke {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, subject) = self.named.find().await?;
        let status = subject.status.as_ref();
        let serial = status
            .and_then(|status| status.serial.clone())
            .with_context(|| format!("{} has no certificate to revoke", subject.title()))?;
        if status.is_some_and(|status| status.reason == Some(Reason::Adopted)) {
            bail!(
                "the certificate of {} was adopted, not ordered; revoke it with the client that ordered it, and use `renew`",
                subject.title()
            );
        }
        let what = format!("the revocation of serial {}", safe(&serial));
        let annotation = if self.after_replacing { REVOKE_AFTER_REPLACING } else { REVOKE };
        ask(&cluster, &subject, (annotation, serial), &what, &self.patience).await
    }
}

async fn ask(
    cluster: &Cluster,
    subject: &Subject,
    (key, value): (&str, String),
    what: &str,
    patience: &Patience,
) -> anyhow::Result<ExitCode> {
    let metadata = &subject.manifest.metadata;
    let shown = if patience.wait { subject.events(cluster).await } else { Vec::new() };
    let patch = json!({"metadata": {"uid": metadata.uid, "annotations": {key: value}}});
    cluster
        .at(adapter(subject.kind).resource(), &metadata.namespace)
        .patch_as("route-acme-cli", &metadata.name, &patch, false)
        .await?;
    say(&format!("Asked for {what} for {}.", subject.title()))?;
    if patience.wait {
        wait(cluster, subject, shown, patience.timeout).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn wait(cluster: &Cluster, before: &Subject, mut shown: Vec<Event>, timeout: Duration) -> anyhow::Result<()> {
    let (began, earlier) = (now(), before.status.clone().unwrap_or_default());
    loop {
        let status: Status = before.refreshed(cluster).await?.status.unwrap_or_default();
        let events = before.events(cluster).await;
        for event in events
            .iter()
            .filter(|event| shown.iter().all(|old| old.metadata.resource_version != event.metadata.resource_version))
        {
            let paint = if event.kind == "Warning" { output::pending } else { output::good };
            say(&format!(
                "{:>6.1}s  {}  {}",
                now().since(began).as_secs_f64(),
                paint(&event.reason),
                safe(&event.message)
            ))?;
        }
        shown = events;
        let is_revoking = earlier.serial.as_ref().is_some_and(|serial| status.revoking.contains(serial));
        if status.state == Some(State::Ready) && status.serial != earlier.serial && !is_revoking {
            return say(&format!("{} serves a new certificate. {}", before.title(), safe(&status.message)));
        }
        let refused = status
            .warnings
            .iter()
            .find(|warning| warning.reason == Some(Reason::NotAllowed) && !earlier.warnings.contains(warning));
        if let Some(warning) = refused {
            bail!("{warning}");
        }
        if let Some(time) = status.next_attempt_at.filter(|time| *time > began + timeout && status != earlier) {
            bail!("{} The next try is at {time}.", status.message);
        }
        if now() >= began + timeout {
            ensure!(
                !is_revoking || status.serial == earlier.serial,
                "the certificate is replaced, but not revoked after {}; the request stands. {}",
                roughly(timeout),
                status.message
            );
            bail!(
                "no new certificate after {}; the request stands, and `route-acme explain` shows how",
                roughly(timeout)
            );
        }
        tokio::time::sleep((now().since(began) / 10).clamp(millis(200), seconds(2))).await;
    }
}
