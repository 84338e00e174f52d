//! What a plan consists of.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::api::{Manifest, Resource};
use crate::cli::migrate::write::{Stage, Write};
use crate::model::ObjectKey;

/// Why something stays with cert-manager, as a clause that follows "because".
pub type Stays = String;

pub struct Plan {
    pub issuers: Vec<Move>,
    pub certificates: Vec<Move>,
    /// What must be changed before anything may move, each with its fix.
    pub obstacles: Vec<String>,
}

/// An issuer, or certificates that can only move together.
#[derive(Default)]
pub struct Move {
    pub rows: Vec<Row>,
    pub writes: Vec<Write>,
    /// Whether it moves through Git, and never by our own writes.
    pub is_for_git: bool,
    /// The objects that our controller reports on once it has taken over.
    pub reporters: Vec<ObjectKey>,
    /// The positions in [`Plan::issuers`] of those that must have moved first.
    pub needs: BTreeSet<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", rename_all = "camelCase")]
pub enum Verdict {
    Moves { to: Vec<String>, differences: Vec<String> },
    Moved { to: String },
    Stays { because: Stays },
}

impl Row {
    pub(super) fn new(resource: Resource, object: &Manifest, verdict: Verdict) -> Self {
        let (namespace, name) = (object.metadata.namespace.clone(), object.metadata.name.clone());
        Self { kind: resource.kind, namespace, name, verdict }
    }
}

impl Move {
    /// Leaves the move to Git if a GitOps tool would take one of its writes back.
    pub(super) fn unless_tracked(mut self, issuers: &[Move]) -> Self {
        let tracked = self.writes.iter().find_map(|write| Some((write.tracked_by?, write)));
        let because = match tracked {
            Some((tool, write)) if write.stage == Stage::Issuer => format!("{tool} tracks it"),
            Some((tool, write)) => format!("{tool} tracks {}", write.title()),
            None if self.needs.iter().any(|issuer| issuers[*issuer].is_for_git) => "its issuer is in Git".to_owned(),
            None => return self,
        };
        let because = format!("{because}; -o yaml prints the change for Git");
        self.rows.iter_mut().for_each(|row| row.verdict = Verdict::Stays { because: because.clone() });
        Self { is_for_git: true, ..self }
    }
}

impl Plan {
    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.issuers.iter().chain(&self.certificates)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.moves().flat_map(|it| &it.rows)
    }

    /// The writes that `--apply` makes.
    pub fn own_writes(&self) -> impl Iterator<Item = &Write> {
        self.moves().filter(|it| !it.is_for_git).flat_map(|it| &it.writes)
    }

    pub fn moves_a_cluster_issuer(&self) -> bool {
        self.moves().flat_map(|it| &it.writes).any(|write| write.resource == Resource::CLUSTER_ISSUER)
    }
}

impl Verdict {
    pub fn sentence(&self) -> String {
        match self {
            Verdict::Moves { to, differences } => {
                let to = if to.is_empty() { String::new() } else { format!(" (to {})", to.join(", ")) };
                match &differences[..] {
                    [] => format!("moves as it is{to}"),
                    _ => format!("moves with this difference: {}{to}", differences.join("; ")),
                }
            }
            Verdict::Moved { to } => format!("has moved (to {to})"),
            Verdict::Stays { because } => format!("stays, because {because}"),
        }
    }
}
