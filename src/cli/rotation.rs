//! `rotate-account-key`: asking the controller to give an ACME account a new key.

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use serde_json::json;

use super::client::{self, Place};
use super::following::{self, Ask, patiently};
use super::issuers;
use super::output::{safe, say};
use crate::api::annotations::ROTATE_ACCOUNT_KEY;
use crate::api::{Resource, resource_of};
use crate::io::acme::{account_secret_name, key_change};
use crate::io::now;
use crate::model::text::quoted;
use crate::model::{Duration, Issuer, millis, parse_duration, roughly, seconds};

/// Give an issuer's ACME account a new key. The account and its certificates stay
#[derive(Args)]
#[command(after_help = "Examples:\n  route-acme rotate-account-key letsencrypt --wait")]
pub struct RotateAccountKey {
    /// The issuer's name. One in the namespace comes before a shared one
    issuer: String,
    /// Wait until the CA has the new key
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    place: Place,
}

impl RotateAccountKey {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (cluster, namespace) = self.place.open().await?;
        let install = client::find_install(&cluster, None, Some(&namespace)).await;
        let all = issuers::find(&cluster, install.as_deref(), &namespace).await?.issuers;
        let name = self.issuer.trim().to_lowercase();
        let named =
            all.iter().filter(|it| *it.key.name == *name && (it.is_shared() || *it.key.namespace == *namespace));
        let issuer = named.min_by_key(|it| *it.key.namespace != *namespace).with_context(|| {
            format!(
                "you may see no issuer named {} for namespace {namespace}; `route-acme issuers` lists them",
                quoted(&name)
            )
        })?;
        let spec = issuer.spec.as_ref().map_err(|problem| anyhow!("issuer {} is broken: {problem}", issuer.key))?;
        let secret = account_secret_name(issuer, spec);
        let has_same_key = |other: &Issuer| {
            other.secret_namespace == issuer.secret_namespace
                && other.spec.as_ref().is_ok_and(|spec| account_secret_name(other, spec) == secret)
        };
        if let Some(other) = all.iter().find(|it| has_same_key(it) && it.directory() != issuer.directory()) {
            bail!(
                "issuer {} has the same key at another CA, and would lose its account; first copy Secret {secret} and give it the copy as accountSecretName",
                other.key
            );
        }
        // The request must be later than the last one, even if this machine's clock is behind.
        let last = all.iter().filter(|it| has_same_key(it)).filter_map(|it| it.rotate_key).max();
        let asked = last.map_or(now(), |last| now().max(last + seconds(1)));
        let resource = resource_of(issuer.key.kind);
        let object = cluster.at(resource, &issuer.key.namespace).get(&issuer.key.name).await?;
        let ask = Ask { annotations: json!({ROTATE_ACCOUNT_KEY: asked.to_string()}), ..Ask::default() };
        ask.send(&cluster, resource, &object).await?;
        say(&safe(&format!("Asked for a new account key for issuer {}.", issuer.key)))?;
        if !self.wait {
            return Ok(ExitCode::SUCCESS);
        }
        ensure!(!issuer.secret_namespace.is_empty(), "no controller was found to wait for; give its namespace with -n");
        let (began, secrets) = (now(), cluster.at(Resource::SECRET, &issuer.secret_namespace));
        while now() < began + self.timeout {
            let found = patiently(self.timeout, || secrets.find(secret)).await?;
            if let Some(outcome) = found.as_ref().and_then(|found| key_change::outcome(found, asked)) {
                outcome.map_err(|why| anyhow!("{why}"))?;
                return say("The account has a new key, and the old one is of no use. Make a new backup.")
                    .map(|()| ExitCode::SUCCESS);
            }
            following::pause(began, millis(200)).await;
        }
        bail!(
            "the key is not changed after {}; the request stands, and `route-acme issuers` shows what is wrong",
            roughly(self.timeout)
        )
    }
}
