//! Carrying a plan out: stage by stage, with a move that fails left where it is.

use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;
use tokio::time::Instant;

use super::plan::{self, Move, Plan};
use super::reading::Source;
use super::undo::UndoFile;
use super::write::Stage;
use super::{sending, waiting};
use crate::api::annotations::ISSUED_BY;
use crate::io::now;
use crate::model::{Duration, Kind, ObjectKey, seconds};

/// How long cert-manager is given to see one write before the next. It watches each kind apart, so it could otherwise
/// make a Certificate again for an annotation that is gone, or mark a Secret again for a Certificate that is gone.
const SETTLE: Duration = seconds(1);
/// If cert-manager was slower than that, the next round takes back what it did.
const ROUNDS: usize = 3;

pub struct Outcome {
    /// How many objects our controller has reported on.
    pub reported: usize,
    pub failures: Vec<String>,
}

pub async fn run(source: &Source, mut plan: Plan, undo: &mut UndoFile, timeout: Duration) -> anyhow::Result<Outcome> {
    let (mut awaited, mut failures) = (BTreeSet::new(), Vec::new());
    for round in 0.. {
        if plan.own_writes().next().is_some() && round == ROUNDS {
            let left = plan.own_writes().map(|write| format!("{}: something keeps undoing the change", write.title()));
            failures.extend(left);
            break;
        }
        undo.add(plan.own_writes())?;
        awaited.extend(write(source, &plan, timeout, &mut failures).await?);
        if !failures.is_empty() {
            break;
        }
        let survey = source.survey().await?;
        // An earlier run may have been stopped while it waited.
        let moved = survey.targets.iter().filter(|(_, it)| it.annotation(ISSUED_BY).is_some());
        let mut moved: BTreeSet<_> = moved.map(|(kind, it)| it.key(Kind::Target(*kind))).collect();
        plan = plan::plan(&survey, now());
        plan.certificates.iter().flat_map(|it| &it.reporters).for_each(|key| _ = moved.remove(key));
        awaited.extend(moved);
        if plan.own_writes().next().is_none() {
            break;
        }
    }
    let unreported = waiting::until_reported(&source.cluster, &source.namespace, &awaited, timeout).await?;
    let reported = awaited.len() - unreported.len();
    failures.extend(unreported.into_values());
    Ok(Outcome { reported, failures })
}

/// Makes the plan's writes. Returns the objects that our controller should now report on.
async fn write(
    source: &Source,
    plan: &Plan,
    timeout: Duration,
    failures: &mut Vec<String>,
) -> anyhow::Result<Vec<ObjectKey>> {
    let mut issuers = Running::new(&plan.issuers, |_| true);
    issuers.write(source, failures).await;
    // No certificate leaves cert-manager for an issuer whose account does not work.
    let needed: BTreeSet<_> = plan.certificates.iter().filter(|it| !it.is_for_git).flat_map(|it| &it.needs).collect();
    issuers.going.retain(|position, (it, _)| needed.contains(position) || !it.writes.is_empty());
    let unready =
        waiting::until_reported(&source.cluster, &source.namespace, &issuers.reporters().collect(), timeout).await?;
    issuers.going.retain(|_, (it, _)| it.reporters.iter().all(|key| !unready.contains_key(key)));
    failures.extend(unready.into_values().map(|why| format!("{why} Its certificates stay with cert-manager.")));

    let mut certificates =
        Running::new(&plan.certificates, |it| it.needs.iter().all(|issuer| issuers.going.contains_key(issuer)));
    certificates.write(source, failures).await;
    Ok(certificates.reporters().collect())
}

/// The moves that nothing has stopped, by position, each with the time of its last write.
struct Running<'a> {
    going: BTreeMap<usize, (&'a Move, Option<Instant>)>,
}

impl<'a> Running<'a> {
    fn new(moves: &'a [Move], may_start: impl Fn(&Move) -> bool) -> Self {
        let own = moves.iter().enumerate().filter(|(_, it)| !it.is_for_git && may_start(it));
        Self { going: own.map(|(position, it)| (position, (it, None))).collect() }
    }

    fn reporters(&self) -> impl Iterator<Item = ObjectKey> {
        self.going.values().flat_map(|(it, _)| it.reporters.iter().cloned())
    }

    async fn write(&mut self, source: &Source, failures: &mut Vec<String>) {
        for &stage in Stage::VARIANTS {
            let (mut owners, mut writes) = (Vec::new(), Vec::new());
            for (position, (it, last)) in &self.going {
                let not_before =
                    last.filter(|_| stage >= Stage::Delete).map_or_else(Instant::now, |last| last + SETTLE);
                for write in it.writes.iter().filter(|write| write.stage == stage) {
                    owners.push(*position);
                    writes.push((write, not_before));
                }
            }
            for (position, result) in
                owners.into_iter().zip(sending::send_all(&source.cluster, doing(stage), &writes).await)
            {
                match result {
                    Ok(time) => self.going.entry(position).and_modify(|(_, last)| *last = (*last).max(Some(time))),
                    Err(why) => {
                        failures.push(why);
                        self.going.remove(&position);
                        continue;
                    }
                };
            }
        }
    }
}

fn doing(stage: Stage) -> &'static str {
    match stage {
        Stage::Credentials => "Copying the issuers' Secrets",
        Stage::Issuer => "Converting issuers",
        Stage::Protect => "Protecting Secrets",
        Stage::Claim => "Asking route-acme",
        Stage::Delete => "Deleting Certificates",
        Stage::Release => "Handing Secrets over",
    }
}
