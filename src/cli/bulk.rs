//! `renew` and `revoke` for many objects: choosing them, asking the user, and pacing the requests.

use std::collections::BTreeSet;
use std::io::{BufRead, IsTerminal};
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::client::{self, Place, Subject};
use super::following::{self, Ask, Unfinished};
use super::output::{self, safe, say};
use crate::engine::policy::rate_limit_usage::Limit;
use crate::io::cluster::Cluster;
use crate::io::now;
use crate::model::{Duration, Names, Time, origin, roughly};

/// Those that choose many objects.
pub const FLAGS: [&str; 4] = ["all", "all_namespaces", "selector", "issuer"];
const AT_ONCE: usize = 10;
/// One certificate can meet a limit of its own. This many in a row mean that the rest would meet one too.
const LIMITED_IN_A_ROW: usize = 3;
/// Of Let's Encrypt's 300 orders, some are left for new Routes.
const UNPACED: usize = 250;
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
    /// Show what would be asked for, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Selection {
    pub async fn run(
        &self,
        place: &Place,
        verb: &str,
        prepare: impl Fn(&Subject) -> anyhow::Result<Ask>,
        timeout: Duration,
    ) -> anyhow::Result<ExitCode> {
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
        let (cluster, namespace) = place.open().await?;
        let mut subjects = client::subjects(
            &cluster,
            if self.all_namespaces { "" } else { &namespace },
            self.selector.as_deref().map(str::trim),
        )
        .await?;
        let issuer_of = |subject: &Subject| subject.status.as_ref()?.issuer.clone();
        subjects.retain(|subject| {
            let name = self.issuer.as_deref().map(str::trim);
            name.is_none_or(|name| issuer_of(subject).is_some_and(|own| own.eq_ignore_ascii_case(name)))
        });
        let chosen = choose(subjects, &prepare)?;
        ensure!(
            !chosen.is_empty(),
            "there is nothing to {verb}; `route-acme status` lists the managed objects and their issuers"
        );
        self.summarize(verb, &chosen)?;
        if self.dry_run {
            return say("Nothing was changed, since this is a dry run.").map(|()| ExitCode::SUCCESS);
        }
        if !self.yes {
            confirm()?;
        }
        let failed = ask_each(&cluster, &chosen, prepare, timeout).await?;
        say(&format!("\n{} of {} done.", chosen.len() - failed.len(), chosen.len()))?;
        for (title, why) in &failed {
            say(&output::wrapped(&format!("  {} ", output::bad("✗")), &safe(&format!("{title}: {why}")), 4))?;
        }
        Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn summarize(&self, verb: &str, chosen: &[Subject]) -> anyhow::Result<()> {
        let shown = if self.dry_run { chosen.len() } else { LISTED };
        let rows = chosen.iter().take(shown).map(|subject| {
            let issuer = subject.status.as_ref().and_then(|status| status.issuer.as_deref()).unwrap_or("-");
            [&subject.manifest.metadata.namespace, &subject.name(), &Names::new(subject.hosts()).to_string(), issuer]
                .map(safe)
                .to_vec()
        });
        output::table([output::heading(&["NAMESPACE", "NAME", "HOST", "ISSUER"])].into_iter().chain(rows))?;
        if chosen.len() > shown {
            say(&format!("and {} more; --dry-run lists them all", chosen.len() - shown))?;
        }
        let namespaces: BTreeSet<_> = chosen.iter().map(|subject| &subject.manifest.metadata.namespace).collect();
        say(&format!(
            "\nTo {verb}: {}, {AT_ONCE} at a time. Namespaces affected: {}.",
            chosen.len(),
            namespaces.len()
        ))?;
        let paced = chosen.iter().filter(|subject| is_at_lets_encrypt(subject)).count().saturating_sub(UNPACED);
        if paced > 0 {
            say(&format!(
                "Let's Encrypt's limit on orders makes this take about {}.",
                roughly(order_gap() * paced as u32)
            ))?;
        }
        Ok(())
    }
}

/// Leaves out what cannot be asked for, and all but one of the objects that share a certificate.
fn choose(subjects: Vec<Subject>, prepare: impl Fn(&Subject) -> anyhow::Result<Ask>) -> anyhow::Result<Vec<Subject>> {
    let (mut chosen, mut certificates) = (Vec::new(), BTreeSet::new());
    for subject in subjects {
        let serial = subject.status.as_ref().map(|status| status.all_serials().to_vec()).filter(|all| !all.is_empty());
        match prepare(&subject) {
            // Asking would give each a certificate of its own.
            _ if subject.is_covered_by_default() => {}
            Err(why) => say(&format!("{} {}", output::pending("Skipped:"), safe(&why.to_string())))?,
            Ok(_)
                if serial.is_some_and(|serial| {
                    !certificates.insert((subject.manifest.metadata.namespace.clone(), subject.hosts(), serial))
                }) =>
            {
                say(&safe(&format!("{} shares its certificate with one that is listed.", subject.title())))?
            }
            Ok(_) => chosen.push(subject),
        }
    }
    Ok(chosen)
}

fn confirm() -> anyhow::Result<()> {
    ensure!(std::io::stdin().is_terminal(), "nothing was changed, since there is no terminal to confirm on; add --yes");
    eprint!("Go on? [y/N] ");
    let answer = std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was changed");
    Ok(())
}

fn is_at_lets_encrypt(subject: &Subject) -> bool {
    let url = subject.status.as_ref().and_then(|status| status.provisioning_status.order_uri.as_deref());
    url.is_some_and(|url| origin(url) == "https://acme-v02.api.letsencrypt.org")
}

/// How long Let's Encrypt takes to allow one more order.
fn order_gap() -> Duration {
    let (count, period) = Limit::NewOrders.allows();
    period / count as u32
}

/// Returns each object that did not get a new certificate, and why.
async fn ask_each(
    cluster: &Cluster,
    chosen: &[Subject],
    prepare: impl Fn(&Subject) -> anyhow::Result<Ask>,
    timeout: Duration,
) -> anyhow::Result<Vec<(String, String)>> {
    let prepare = &prepare;
    let one = |subject: Subject, not_before: Time| async move {
        tokio::time::sleep(not_before.since(now())).await;
        let result = async {
            // The run may have taken hours, so the object is read again.
            let fresh = subject.refreshed(cluster).await?;
            prepare(&fresh)?.send(cluster, &fresh).await?;
            following::wait(cluster, &fresh, None, timeout).await
        };
        (subject.title(), result.await)
    };
    let (mut waiting, mut running) = (chosen.iter(), FuturesUnordered::new());
    let (mut failed, mut ended, mut limited, mut orders, began) = (Vec::new(), 0, 0, 0_usize, now());
    loop {
        while running.len() < AT_ONCE
            && limited < LIMITED_IN_A_ROW
            && let Some(subject) = waiting.next()
        {
            orders += usize::from(is_at_lets_encrypt(subject));
            let paced = if is_at_lets_encrypt(subject) { orders.saturating_sub(UNPACED) } else { 0 };
            running.push(one(subject.clone(), began + order_gap() * paced as u32));
        }
        let Some((title, result)) = running.next().await else { break };
        ended += 1;
        say(&format!(
            "[{ended}/{}] {} {}",
            chosen.len(),
            if result.is_ok() { output::good("✓") } else { output::bad("✗") },
            safe(&title)
        ))?;
        if limited < LIMITED_IN_A_ROW {
            limited = if let Err(Unfinished { is_rate_limited: true, .. }) = result { limited + 1 } else { 0 };
        }
        failed.extend(result.err().map(|unfinished| (title, unfinished.why)));
    }
    failed.extend(waiting.map(|subject| (subject.title(), "not asked for, since the CA is rate-limiting".to_owned())));
    Ok(failed)
}
