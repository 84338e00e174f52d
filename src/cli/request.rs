//! `renew` and `revoke`: their flags, and the annotations by which they ask the controller.

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use serde_json::json;
use strum::VariantNames;

use super::bulk::{self, Selection};
use super::client::{Place, Subject};
use super::following::{self, Ask};
use super::output;
use super::output::{safe, say};
use crate::api::annotations::{RENEW, REVOKE, REVOKE_AFTER_REPLACING, REVOKE_REASON};
use crate::io::now;
use crate::model::text::suggestion;
use crate::model::{Duration, Reason, RevocationReason, parse_duration, seconds};

/// Order a new certificate now, within the rate limits
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme renew shop --wait\n  route-acme renew -A --issuer letsencrypt --dry-run"
)]
pub struct Renew {
    #[command(flatten)]
    request: Request,
}

/// Revoke the object's certificates at once, and order new ones
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme revoke shop --reason keyCompromise --wait\n  route-acme revoke -l team=web --after-replacing"
)]
pub struct Revoke {
    /// Revoke only once the new certificate is served, so that clients never get a revoked one
    #[arg(long)]
    after_replacing: bool,
    /// What to tell the CA, such as keyCompromise, superseded or cessationOfOperation
    #[arg(long, value_name = "REASON", value_parser = reason)]
    reason: Option<RevocationReason>,
    #[command(flatten)]
    request: Request,
}

#[derive(Args)]
struct Request {
    /// NAME, or KIND/NAME such as ingress/blog. For many objects, use --all, -A, -l or --issuer
    #[arg(required_unless_present_any = bulk::FLAGS, conflicts_with_all = bulk::FLAGS)]
    name: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Show the progress until the new certificate is served
    #[arg(long)]
    wait: bool,
    /// How long to wait for each
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    place: Place,
}

fn reason(typed: &str) -> Result<RevocationReason, String> {
    typed.trim().replace(['-', '_'], "").parse().map_err(|_| suggestion(typed, RevocationReason::VARIANTS))
}

impl Renew {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.request
            .run("renew", |subject| {
                ensure_managed(subject)?;
                // The request must be later than the last attempt, even if this machine's clock is behind.
                let last_attempt = subject.status.as_ref().and_then(|status| status.provisioning_status.started_at);
                let time = last_attempt.map_or(now(), |time| now().max(time + seconds(1)));
                Ok(Ask { annotations: json!({RENEW: time.to_string()}), what: "a new certificate".to_owned() })
            })
            .await
    }
}

impl Revoke {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.request.run("revoke", |subject| {
            ensure_managed(subject)?;
            let status = subject.status.as_ref().filter(|it| !subject.is_covered_by_default() && !it.all_serials().is_empty());
            let status = status.with_context(|| format!("{} has no certificate to revoke", subject.title()))?;
            if status.reason == Some(Reason::Adopted) && status.all_serials().len() == 1 {
                bail!("the certificate of {} was adopted, not ordered; revoke it with the client that ordered it, and use `renew`", subject.title());
            }
            let (annotation, serials) = (if self.after_replacing { REVOKE_AFTER_REPLACING } else { REVOKE }, status.all_serials());
            let annotations = json!({annotation: serials.join(","), REVOKE_REASON: self.reason.map(|reason| reason.to_string())});
            Ok(Ask { annotations, what: format!("the revocation of serial {}", safe(&serials.join(" and serial "))) })
        }).await
    }
}

fn ensure_managed(subject: &Subject) -> anyhow::Result<()> {
    let asks = subject.status.is_some() || subject.target().is_some_and(|target| target.managed);
    ensure!(asks, "{} does not ask for a certificate; `route-acme explain` says how to", subject.title());
    Ok(())
}

impl Request {
    async fn run(&self, verb: &str, prepare: impl Fn(&Subject) -> anyhow::Result<Ask>) -> anyhow::Result<ExitCode> {
        let Some(name) = &self.name else { return self.selection.run(&self.place, verb, prepare, self.timeout).await };
        let (cluster, subject) = self.place.find(name).await?;
        let ask = prepare(&subject)?;
        if self.selection.dry_run {
            return say(&format!("Would ask for {} for {}.", ask.what, subject.title())).map(|()| ExitCode::SUCCESS);
        }
        let shown = if self.wait { subject.events(&cluster).await } else { Vec::new() };
        ask.send(&cluster, &subject).await?;
        say(&format!("Asked for {} for {}.", ask.what, subject.title()))?;
        if subject.controller_is_running(&cluster).await == Some(false) {
            anstream::eprintln!(
                "{} no controller is running, so the request waits until one does",
                output::pending("warning:")
            );
        }
        if let Some(status) = subject
            .status
            .as_ref()
            .filter(|status| status.reason == Some(Reason::Paused) && status.next_attempt_at.is_none() && !self.wait)
        {
            anstream::eprintln!("{} {}", output::pending("warning:"), safe(&status.message));
        }
        if self.wait {
            let status = following::wait(&cluster, &subject, Some(shown), self.timeout)
                .await
                .map_err(|unfinished| anyhow!(unfinished.why))?;
            say(&format!("{} serves a new certificate. {}", subject.title(), safe(&status.message)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
