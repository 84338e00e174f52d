//! `migrate cert-manager`: moves cert-manager's ACME issuers and certificates to us, and back.
//!
//! `reading` fills a `Survey`, `plan` turns it into writes, and `apply` makes them. A run keeps no state of its own:
//! one that was stopped is finished by planning again.

mod apply;
mod git;
pub mod plan;
mod reading;
mod report;
mod sending;
pub mod survey;
pub mod undo;
mod waiting;
mod write;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use clap::{ArgGroup, Args, Subcommand};

use self::plan::Plan;
use self::reading::Source;
use self::undo::UndoFile;
use self::write::Stage;
use super::bulk;
use super::client::{self, Place};
use super::deployment::Deployment;
use super::flags;
use super::output::{self, Format, safe, say, warn};
use super::selection::Selection;
use crate::api::Decoder;
use crate::io::now;
use crate::model::{Duration, parse_duration};

const USUAL_INSTALL: &str = "route-acme";
const EXAMPLES: &str = "Examples:
  route-acme migrate cert-manager -A                                Show what would move
  route-acme migrate cert-manager -A --apply --undo-file undo.json  Move it
  route-acme migrate cert-manager -A -o yaml                        Print the change for Git
  route-acme migrate cert-manager --undo undo.json                  Move it back";

/// Move issuers and certificates here from another controller
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Migrate {
    #[command(subcommand)]
    from: From,
}

#[derive(Subcommand)]
enum From {
    CertManager(CertManager),
}

/// Show how cert-manager's issuers and certificates would move. Only --apply and --undo write anything
#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("mode").args(["apply", "undo", "output"]))]
struct CertManager {
    /// In every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Move them, and wait until the controller reports each one
    #[arg(long, requires = "undo_file")]
    apply: bool,
    /// Where --apply saves what --undo needs; give the same file to each run
    #[arg(long, value_name = "FILE", requires = "apply")]
    undo_file: Option<PathBuf>,
    /// Move back all that this file lists
    #[arg(long, value_name = "FILE")]
    undo: Option<PathBuf>,
    /// yaml prints the new objects and patches for Git; json prints the plan for scripts
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    /// Where the ClusterIssuers' Secrets are [default: as cert-manager's Deployment says]
    #[arg(long, value_name = "NAME", value_parser = flags::namespace)]
    cert_manager_namespace: Option<String>,
    /// [default: where the controller's Deployment is]
    #[arg(long, value_name = "NAME", value_parser = flags::namespace)]
    controller_namespace: Option<String>,
    /// How long to wait while the controller reports nothing new
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    place: Place,
}

impl Migrate {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let From::CertManager(command) = self.from;
        if let Some(path) = &command.undo {
            return command.undo(path).await;
        }
        let source = command.source().await?;
        let mut plan = plan::plan(&source.survey().await?, now());
        if plan.moves_a_cluster_issuer() && !command.is_sure_of_install(&source).await {
            plan.obstacles.push(format!(
                "A ClusterIssuer's keys are copied to the controller's namespace, and {} may be a tenant's. Name it with --controller-namespace.",
                source.decoder.install
            ));
        }
        match command.output {
            Some(Format::Json) => Format::Json.print(&plan.rows().collect::<Vec<_>>())?,
            Some(Format::Yaml) => {}
            None if plan.rows().next().is_none() => {
                client::ensure_namespace_exists(&source.cluster, &source.namespace).await?;
                let hint = if command.all_namespaces { "" } else { "; -A looks at every namespace" };
                say(&format!("cert-manager has no issuer or certificate here{hint}."))?;
            }
            None => report::print(&plan)?,
        }
        let refuses = command.apply || matches!(command.output, Some(Format::Yaml));
        for obstacle in &plan.obstacles {
            let label = if refuses { output::bad("Change this first:") } else { output::pending("Before --apply:") };
            anstream::eprintln!("{label} {}", safe(obstacle));
        }
        ensure!(!refuses || plan.obstacles.is_empty(), "nothing was changed");
        match (&command.undo_file, command.output) {
            (Some(path), _) => return command.apply(&source, plan, path).await,
            (_, Some(Format::Yaml)) => git::print(&plan)?,
            (_, None) if plan.own_writes().next().is_some() => {
                say("Nothing was changed. To move them, add --apply --undo-file FILE.")?
            }
            _ => {}
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_failures(failures: &[String]) -> anyhow::Result<()> {
    failures.iter().try_for_each(|why| say(&output::wrapped(&format!("{} ", output::bad("✗")), &safe(why), 4)))
}

impl CertManager {
    async fn source(&self) -> anyhow::Result<Source> {
        let (cluster, near) = self.place.open().await?;
        let install = client::find_install(&cluster, self.controller_namespace.as_deref(), Some(&near)).await;
        let install = install.unwrap_or_else(|| {
            warn("no controller was found, so this is for one in namespace route-acme; name another with --controller-namespace");
            USUAL_INSTALL.to_owned()
        });
        let (mut flags, controller) = (Selection::default(), Deployment::find(&cluster, &install).await.ok().flatten());
        match &controller {
            Some(running) => flags.complete_from(running),
            None if self.apply => warn("the controller's options are not checked, since its Deployment cannot be seen"),
            None => {}
        }
        let mut cert_manager = reading::cert_manager(&cluster).await.unwrap_or_else(|| {
            warn("cert-manager's Deployment cannot be seen; make sure that it has no --default-issuer-name");
            Default::default()
        });
        cert_manager.namespace =
            self.cert_manager_namespace.clone().filter(|name| !name.is_empty()).or(cert_manager.namespace);
        let decoder = Decoder { shared_issuers_only: false, ..flags.decoder(&install) };
        let namespace = if self.all_namespaces { String::new() } else { near };
        Ok(Source { cluster, namespace, decoder, controller: controller.map(|it| it.0), cert_manager })
    }

    /// Whether the user has named the controller's namespace, or the cluster has one controller for all namespaces.
    /// Anyone can have a Deployment of our name in their project.
    async fn is_sure_of_install(&self, source: &Source) -> bool {
        if self.controller_namespace.as_ref().is_some_and(|given| !given.is_empty()) {
            return true;
        }
        match Deployment::all(&source.cluster, "").await.as_deref() {
            Ok([]) => source.decoder.install == USUAL_INSTALL,
            Ok([only]) => only.flag("namespace").is_empty(),
            _ => false,
        }
    }

    async fn apply(&self, source: &Source, plan: Plan, path: &Path) -> anyhow::Result<ExitCode> {
        let install = &source.decoder.install;
        // A project admin may not see the Lease. The issuer's status then shows whether a controller runs.
        ensure!(
            !matches!(client::leader(&source.cluster, install).await, Ok(None)),
            "nothing was changed, since no controller is running in namespace {install}; install it first"
        );
        let mut undo = UndoFile::open(&source.cluster, path, true).await?;
        if !self.yes && plan.own_writes().next().is_some() {
            bulk::confirm()?;
        }
        let outcome = apply::run(source, plan, &mut undo, self.timeout).await?;
        print_failures(&outcome.failures)?;
        let back = format!("route-acme migrate cert-manager --undo {}", path.display());
        ensure!(
            outcome.failures.is_empty(),
            "the move is not finished; fix that and run the same command again, or move back with `{back}`"
        );
        say(&safe(&format!("Objects that route-acme has taken over: {}. To move back: {back}", outcome.reported)))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn undo(&self, path: &Path) -> anyhow::Result<ExitCode> {
        let (cluster, namespace) = self.place.open().await?;
        let mut file = UndoFile::open(&cluster, path, false).await?;
        // The same objects may have moved again since, under another file.
        if file.undone {
            let text = format!("Nothing was changed, since all that {} lists has moved back already.", path.display());
            return say(&safe(&text)).map(|()| ExitCode::SUCCESS);
        }
        ensure!(
            !self.place.names_a_namespace()
                || file.writes.iter().all(|it| it.stage <= Stage::Issuer || it.namespace == namespace),
            "nothing was changed, since the file is about other namespaces too; leave -n out to move all of them back"
        );
        let listed = file.writes.iter().filter(|write| matches!(write.stage, Stage::Delete | Stage::Issuer));
        for write in listed.clone() {
            let what = if write.stage == Stage::Delete { "goes back to cert-manager" } else { "is taken back" };
            say(&safe(&format!("{} {what}", write.title())))?;
        }
        if !self.yes && !file.writes.is_empty() {
            bulk::confirm()?;
        }
        let (failures, kept) = file.run(&cluster).await?;
        kept.iter().for_each(|why| warn(why));
        for secret in file.moved_through_git() {
            warn(&format!("nothing renews {} until you revert its move in Git", secret.title()));
        }
        print_failures(&failures)?;
        ensure!(failures.is_empty(), "not all has moved back; fix that and run the same command again");
        let count = listed.filter(|write| write.stage == Stage::Delete).count();
        if let Err(error) = file.mark_as_undone() {
            warn(&format!("give the next move a new undo file, since this one cannot be written: {error}"));
        }
        say(&format!("\nCertificates that cert-manager has again: {count}.")).map(|()| ExitCode::SUCCESS)
    }
}
