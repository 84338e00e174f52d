//! `backup`: the issuers, their Secrets, the accounts and the records, in one file.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use kube::api::ListParams;
use serde_json::Value;

use super::client::{self, Connection};
use super::issuers::Found;
use super::progress::Progress;
use super::{flags, issuers, output, private_file};
use crate::api::backup_file::{Backup, portable};
use crate::api::{Resource, record, resource_of};
use crate::io::now;

/// Write the issuers, their Secrets, the accounts and the records to a file. It holds every key, so keep it safe
#[derive(Args)]
#[command(
    name = "backup",
    after_help = "Examples:\n  route-acme backup acme.json\n  route-acme backup - | gpg -e -r ops > acme.gpg"
)]
pub struct MakeBackup {
    /// Only its owner may read it; - is standard output
    file: PathBuf,
    /// The controller's own namespace [default: where its Deployment is]
    #[arg(long, short = 'n', alias = "namespace", value_name = "NAME", value_parser = flags::namespace)]
    controller_namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl MakeBackup {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let is_stdout = self.file == Path::new("-");
        ensure!(!is_stdout || !std::io::stdout().is_terminal(), "a backup holds keys, so send it to a file or a pipe");
        let cluster = self.connection.open().await?;
        let install = client::install_or_default(&cluster, self.controller_namespace).await;
        let (labelled, mut progress) =
            (ListParams::default().labels(record::SELECTOR), Progress::new("Records read", None));
        let keep = |record: Value| {
            progress.step();
            Some(portable(Resource::SECRET.object(record)))
        };
        let records = cluster.at(Resource::SECRET, &install).list_with(&labelled, keep).await;
        let mut secrets = records.with_context(|| format!("only an admin of namespace {install} can make a backup"))?;
        drop(progress);

        let Found { issuers: mut found, sees_all, deployment, .. } =
            issuers::find(&cluster, Some(&install), &install).await?;
        // Other namespaces' issuers, and their credentials, belong to another install.
        found.retain(|it| it.is_shared() || deployment.as_ref().is_none_or(|own| own.serves(&it.key.namespace)));
        found.sort_by_key(|issuer| issuer.rank.created);
        // Without this, the wrong namespace would give a backup that restores nothing.
        ensure!(
            !secrets.is_empty() || found.iter().any(|issuer| *issuer.key.namespace == *install),
            "namespace {install} has no record and no issuer; name the controller's own namespace with -n"
        );
        let (records, mut issuers, mut wanted) = (secrets.len(), Vec::new(), BTreeSet::new());
        for issuer in &found {
            issuers.push(portable(
                cluster.at(resource_of(issuer.key.kind), &issuer.key.namespace).get(&issuer.key.name).await?,
            ));
            wanted.extend(issuers::secrets_of(issuer).into_iter().map(|name| (&*issuer.secret_namespace, name)));
            if let Err(problem) = &issuer.spec {
                output::warn(&format!(
                    "Secrets of issuer {} may be left out, since it is broken: {}",
                    issuer.key, problem.cause
                ));
            }
        }
        for (namespace, name) in wanted {
            match cluster.at(Resource::SECRET, namespace).get(&name).await {
                // An issuer that has never been used has no account.
                Err(error) if error.is_gone() => {}
                secret => secrets.push(portable(secret?)),
            }
        }
        let summary =
            format!("{records} records, {} issuers and {} of their Secrets", issuers.len(), secrets.len() - records);
        let bytes = Backup { made_at: now().whole_seconds(), install, issuers, secrets }.write()?;
        if is_stdout {
            std::io::stdout().write_all(&bytes).and_then(|()| std::io::stdout().flush())?;
        } else {
            private_file::write(&self.file, &bytes)
                .with_context(|| format!("cannot write {}; name another file, or - for a pipe", self.file.display()))?;
        }
        eprintln!("Backed up {summary}.");
        ensure!(
            sees_all,
            "the backup lacks the issuers that you may not list, and their accounts; make it as a cluster admin"
        );
        Ok(ExitCode::SUCCESS)
    }
}
