//! `renew` and `revoke` for many certificates: choosing them, asking the user, and following each request.

use std::collections::BTreeSet;
use std::io::{BufRead, IsTerminal};
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::action::Action;
use super::client::{self, Place, Subject};
use super::following::{self, Unfinished};
use super::job::{Addressee, Job};
use super::leaks;
use super::output::{self, safe, say};
use super::serials::Serials;
use crate::io::cluster::{ApiError, Cluster};
use crate::io::now;
use crate::model::{Duration, millis, seconds};

/// Those that choose many objects.
pub const FLAGS: [&str; 6] = ["all", "all_namespaces", "selector", "issuer", "serial", "serials_from"];
/// The requests in flight. Each that succeeds makes room for one more, so that a run which is going wrong harms few.
const AT_FIRST: usize = 10;
const AT_MOST: usize = 128;
/// One certificate can meet a limit of its own. This many in a row mean that the rest would meet one too.
const LIMITED_IN_A_ROW: usize = 3;
const LISTED: usize = 20;

#[derive(Args)]
pub struct Selection {
    /// Every managed object in the namespace
    #[arg(long)]
    all: bool,
    /// Every managed object in every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Only those with these labels, such as team=web
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<String>,
    /// Only those whose certificate is from this issuer, as `status` shows it
    #[arg(long, value_name = "NAME")]
    issuer: Option<String>,
    #[command(flatten)]
    serials: Serials,
    /// Show what would be asked for, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
}

pub fn confirm() -> anyhow::Result<()> {
    ensure!(std::io::stdin().is_terminal(), "nothing was changed, since there is no terminal to confirm on; add --yes");
    eprint!("Go on? [y/N] ");
    let answer = std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was changed");
    Ok(())
}

impl Selection {
    pub async fn run(&self, place: &Place, action: Action, timeout: Duration) -> anyhow::Result<ExitCode> {
        // An unset shell variable must not widen the selection to everything.
        ensure!(
            [&self.selector, &self.issuer].into_iter().flatten().all(|typed| !typed.trim().is_empty()),
            "-l and --issuer need a value; for every object, use --all"
        );
        // A status has only the issuer's name, so dropping the namespace would select too much.
        ensure!(
            self.issuer.as_ref().is_none_or(|typed| !typed.contains('/')),
            "--issuer takes a name with no namespace, and matches every issuer of that name; narrow it down with -n or -l"
        );
        let serials = self.serials.read()?;
        let (cluster, own) = place.open().await?;
        let is_anywhere = serials.is_some() && !place.names_a_namespace();
        let namespace = if self.all_namespaces || is_anywhere { "" } else { &own };
        let subjects = match self.subjects(&cluster, namespace).await {
            Err(error) if is_anywhere && error.downcast_ref().is_some_and(ApiError::is_forbidden) => {
                self.subjects(&cluster, &own).await?
            }
            subjects => subjects?,
        };
        let mut unknown = serials.clone().unwrap_or_default();
        let jobs = match serials {
            Some(_) => self.serials.find(&cluster, (namespace, subjects), action, &mut unknown).await?,
            None => choose(subjects, action)?,
        };
        ensure!(
            !jobs.is_empty() || serials.is_some(),
            "there is nothing to {action}; `route-acme status` lists the managed objects and their issuers"
        );
        let why = "nothing that you may see has it, or it has expired";
        let mut failed: Vec<_> = unknown.iter().map(|serial| (format!("Serial {serial}"), why.to_owned())).collect();
        if !jobs.is_empty() {
            self.summarize(action, &jobs)?;
        }
        if self.dry_run {
            say("Nothing was changed, since this is a dry run.")?;
        } else if !jobs.is_empty() {
            if !self.yes {
                confirm()?;
            }
            failed.extend(run_each(&cluster, &jobs, action, timeout).await?);
            let all = jobs.len() + unknown.len();
            say(&format!("\n{} of {all} done.", all - failed.len()))?;
        }
        for (title, why) in &failed {
            say(&output::wrapped(&format!("  {} ", output::bad("✗")), &safe(&format!("{title}: {why}")), 4))?;
        }
        let asked = jobs.iter().filter_map(|job| Some((job.subject()?, &job.ask)));
        let is_still_held = action.is_for_leaked_key() && !self.dry_run && leaks::name_holders(&cluster, asked).await?;
        Ok(if failed.is_empty() && !is_still_held { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn subjects(&self, cluster: &Cluster, namespace: &str) -> anyhow::Result<Vec<Subject>> {
        let began = now();
        let mut subjects = loop {
            match client::subjects(cluster, namespace, self.selector.as_deref().map(str::trim)).await {
                // No answer at all more likely means a wrong kubeconfig, so that fails at once.
                Err(error)
                    if error.downcast_ref().is_some_and(|it: &ApiError| it.is_passing() && it.code != 0)
                        && now() < began + seconds(10) =>
                {
                    following::pause(began, millis(500)).await
                }
                listed => break listed?,
            }
        };
        if let Some(name) = self.issuer.as_deref().map(str::trim) {
            let issuer_of = |subject: &Subject| subject.status.as_ref()?.issuer.clone();
            subjects.retain(|subject| issuer_of(subject).is_some_and(|own| own.eq_ignore_ascii_case(name)));
        }
        Ok(subjects)
    }

    fn summarize(&self, action: Action, jobs: &[Job]) -> anyhow::Result<()> {
        let shown = if self.dry_run { jobs.len() } else { LISTED };
        let rows = jobs.iter().take(shown).map(|job| job.cells().map(|cell| safe(&cell)).to_vec());
        output::table([output::heading(&["NAMESPACE", "NAME", "HOST", "ISSUER"])].into_iter().chain(rows))?;
        if jobs.len() > shown {
            say(&format!("and {} more; --dry-run lists them all", jobs.len() - shown))?;
        }
        let namespaces: BTreeSet<_> = jobs.iter().map(|job| job.cells()[0].clone()).collect();
        say(&format!("\nTo {action}: {}. Namespaces affected: {}.", jobs.len(), namespaces.len()))?;
        let refusals = jobs.iter().filter_map(|job| Some(action.refused_before(job.subject()?, &job.ask)));
        BTreeSet::from_iter(refusals.flatten()).into_iter().for_each(output::warn);
        jobs.iter().filter_map(|job| action.held_up(job.subject()?, &job.ask)).for_each(|why| output::warn(&why));
        Ok(())
    }
}

/// Leaves out what cannot be asked for, and all but one of the objects that share a certificate.
fn choose(subjects: Vec<Subject>, action: Action) -> anyhow::Result<Vec<Job>> {
    let (mut jobs, mut certificates) = (Vec::new(), BTreeSet::new());
    // Asking would give each Route under the routers' default certificate one of its own.
    for subject in subjects.into_iter().filter(|subject| !subject.is_covered_by_default()) {
        match action.ask(&subject, None) {
            Err(why) => say(&format!("{} {}", output::pending("Skipped:"), safe(&why.to_string())))?,
            Ok(ask)
                if !ask.replace.is_empty()
                    && !certificates.insert((
                        subject.manifest.metadata.namespace.clone(),
                        subject.hosts(),
                        ask.replace.clone(),
                    )) =>
            {
                say(&safe(&format!("{} shares its certificate with one that is listed.", subject.title())))?
            }
            Ok(ask) => jobs.push(Job { to: Addressee::Object(subject.into()), ask }),
        }
    }
    Ok(jobs)
}

/// Returns each request that was not met, and why.
async fn run_each(
    cluster: &Cluster,
    jobs: &[Job],
    action: Action,
    timeout: Duration,
) -> anyhow::Result<Vec<(String, String)>> {
    let (mut waiting, mut running) = (jobs.iter(), FuturesUnordered::new());
    let (mut failed, mut ended, mut limited) = (Vec::new(), 0, 0);
    loop {
        // A leaked key must go even if its replacement has to wait.
        let room = if action.is_for_leaked_key() { AT_MOST } else { AT_MOST.min(AT_FIRST + ended - failed.len()) };
        while running.len() < room
            && (limited < LIMITED_IN_A_ROW || action.is_for_leaked_key())
            && let Some(job) = waiting.next()
        {
            running.push(async move { (job.title(), job.run(cluster, timeout).await) });
        }
        let Some((title, result)) = running.next().await else { break };
        ended += 1;
        let mark = if result.is_ok() { output::good("✓") } else { output::bad("✗") };
        say(&format!("[{ended}/{}] {mark} {}", jobs.len(), safe(&title)))?;
        if limited < LIMITED_IN_A_ROW {
            limited = if let Err(Unfinished { is_rate_limited: true, .. }) = result { limited + 1 } else { 0 };
        }
        failed.extend(result.err().map(|unfinished| (title, unfinished.why)));
    }
    failed.extend(waiting.map(|job| (job.title(), "not asked for, since the CA is rate-limiting".to_owned())));
    Ok(failed)
}
