//! `renew` and `revoke`: their flags, and the request for one object.

use std::process::ExitCode;

use anyhow::anyhow;
use clap::Args;
use strum::VariantNames;

use super::action::Action;
use super::bulk::{self, Selection};
use super::client::Place;
use super::following::{self};
use super::leaks;
use super::output::{safe, say, warn};
use crate::api::targets;
use crate::model::text::suggestion;
use crate::model::{Duration, Reason, RevocationReason, parse_duration};

/// Order a new certificate now, within the rate limits
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme renew shop --wait\n  route-acme renew -A --issuer letsencrypt --dry-run\n  route-acme renew --serials-from affected.txt"
)]
pub struct Renew {
    #[command(flatten)]
    request: Request,
}

/// Revoke the object's certificates at once, and order new ones
#[derive(Args)]
#[command(
    after_help = "Examples:\n  route-acme revoke shop --reason keyCompromise --wait\n  route-acme revoke -l team=web --after-replacing\n  route-acme revoke --serial 3a:f1:0c:9e"
)]
pub struct Revoke {
    /// Revoke only once nothing holds or serves the certificate, so that clients never get a revoked one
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
    /// NAME, or KIND/NAME such as ingress/blog. For many objects, use --all, -A, -l, --issuer or --serial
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
        self.request.run(Action::Renew).await
    }
}

impl Revoke {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.request.run(Action::Revoke { after_replacing: self.after_replacing, reason: self.reason }).await
    }
}

impl Request {
    async fn run(&self, action: Action) -> anyhow::Result<ExitCode> {
        let Some(name) = &self.name else { return self.selection.run(&self.place, action, self.timeout).await };
        let (cluster, subject) = self.place.find(name).await?;
        let ask = action.ask(&subject, None)?;
        action.refused_before(&subject, &ask).into_iter().for_each(warn);
        let held_up = action.held_up(&subject, &ask);
        held_up.iter().for_each(|why| warn(why));
        if self.selection.dry_run {
            return say(&format!("Would ask for {} for {}.", ask.what, subject.title())).map(|()| ExitCode::SUCCESS);
        } else if held_up.is_some() {
            eprintln!("With --after-replacing, the revocation waits for the new certificate.");
            if !self.selection.yes {
                bulk::confirm()?;
            }
        }
        // Only the CA can tell whether it is able to revoke an adopted certificate.
        let is_adopted = subject.status.as_ref().is_some_and(|status| status.reason == Some(Reason::Adopted));
        let waits = self.wait || (is_adopted && !ask.revoke.is_empty());
        let shown = if waits { subject.events(&cluster).await } else { Vec::new() };
        ask.send(&cluster, targets::adapter(subject.kind).resource(), &subject.manifest).await?;
        say(&format!("Asked for {} for {}.", ask.what, subject.title()))?;
        if subject.controller_is_running(&cluster).await == Some(false) {
            warn("no controller is running, so the request waits until one does");
        }
        if !waits {
            let status = subject.status.iter().filter(|it| it.next_attempt_at.is_none() && held_up.is_none());
            status.filter(|it| it.reason == Some(Reason::Paused)).for_each(|paused| warn(&paused.message));
            return Ok(ExitCode::SUCCESS);
        }
        let ended = following::wait(&cluster, &subject, &ask, Some(shown), self.timeout).await;
        let is_still_held = action.is_for_leaked_key() && leaks::name_holders(&cluster, [(&subject, &ask)]).await?;
        let status = ended.map_err(|unfinished| anyhow!(unfinished.why))?;
        // A pod serves what it last read, so only the Secret is known to be new.
        let verb = if subject.manifest.spec["tls"]["termination"] == "passthrough" { "has" } else { "serves" };
        let verb = if is_still_held { "has" } else { verb };
        say(&format!("{} {verb} a new certificate. {}", subject.title(), safe(&status.message)))?;
        Ok(if is_still_held { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
