//! How each of cert-manager's objects would move: a pure function of a [`Survey`].
//!
//! The plan does not copy the controller's rules. It reads what it would write as the controller would, and an object
//! stays unless that gives the same Secrets, names and solvers that cert-manager has.

mod certificate;
mod claim;
mod credentials;
mod group;
mod issuer;
mod obstacles;
mod provider;
mod secret;
mod solver;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use self::group::{Group, Moving};
use self::issuer::Issuers;
pub use self::secret::is_marked;
use super::survey::Survey;
use super::write::{Stage, Write};
use crate::api::{Manifest, Resource, is_object_name, text};
use crate::model::{Kind, ObjectKey, Time};

/// Why something stays with cert-manager, as a clause that follows "because".
type Stays = String;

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
    fn new(resource: Resource, object: &Manifest, verdict: Verdict) -> Self {
        let (namespace, name) = (object.metadata.namespace.clone(), object.metadata.name.clone());
        Self { kind: resource.kind, namespace, name, verdict }
    }
}

impl Move {
    /// Leaves the move to Git if a GitOps tool would take one of its writes back.
    fn unless_tracked(mut self, issuers: &[Move]) -> Self {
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

    /// The writes that `--apply` makes.
    pub fn own_writes(&self) -> impl Iterator<Item = &Write> {
        self.moves().filter(|it| !it.is_for_git).flat_map(|it| &it.writes)
    }
}

pub fn plan(survey: &Survey, now: Time) -> Plan {
    let issuers = Issuers::new(survey);
    let objects = claim::Objects::new(survey);
    let groups = group::all(survey, &objects);
    let mut outcomes: Vec<_> = groups.iter().map(|group| group.judge(survey, &issuers, &objects, now)).collect();
    group::keep_one_for_each_set_of_names(&objects, &mut outcomes);

    // Grants follow the certificates that move, and a grant can change which solver another name gets.
    let converted = loop {
        let moving = outcomes.iter().flatten().flat_map(|moving| &moving.certificates);
        let converted = issuers.convert(moving);
        let mut is_settled = true;
        for outcome in &mut outcomes {
            if let Some(stays) = outcome.as_ref().ok().and_then(|moving| moving.check_solvers(&converted).err()) {
                (*outcome, is_settled) = (Err(stays), false);
            }
        }
        if is_settled {
            break converted;
        }
    };

    let issuers: Vec<_> = converted.into_iter().map(|issuer| issuer.into_move().unless_tracked(&[])).collect();
    let obstacles = obstacles::find(survey, &issuers, outcomes.iter().flatten());
    let to_move =
        |(group, outcome): (&Group<'_>, Result<Moving<'_>, _>)| group.to_move(outcome).unless_tracked(&issuers);
    let certificates = groups.iter().zip(outcomes).map(to_move).collect();
    Plan { issuers, certificates, obstacles }
}

/// The Secrets that a plan depends on, beside those that have cert-manager's marks.
pub fn wanted_secrets(survey: &Survey) -> BTreeSet<ObjectKey> {
    let of_certificates = survey.certificates.iter().flat_map(|it| {
        let names = [&it.spec["secretName"], &it.spec["keystores"]["pkcs12"]["passwordSecretRef"]["name"]];
        names.map(|name| it.key(Kind::TlsSecret).secret_beside(text(name)))
    });
    let all = of_certificates.chain(Issuers::new(survey).wanted_secrets());
    all.filter(|key| !key.namespace.is_empty() && is_object_name(&key.name)).collect()
}
