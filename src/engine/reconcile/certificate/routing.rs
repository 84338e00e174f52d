//! Where the exposer for each of a certificate's names goes.

use std::collections::BTreeSet;

use super::working_copy::WorkingCopy;
use crate::engine::Shared;
use crate::engine::policy::solver;
use crate::engine::policy::solver::Reach;
use crate::engine::wait::Wait;
use crate::model::{Diagnostic, ExposerKind, HostRouting, Labels, Reason, Target, is_wildcard, wording};

pub struct ExposerPlace<'a> {
    /// The target that owns the exposer. Deleting it deletes the exposer too.
    pub owner: &'a Target,
    pub kind: ExposerKind,
    pub routing: HostRouting,
}

impl<'a> WorkingCopy<'a> {
    /// The exposer's owner, and how the host is routed: by the oldest target that has it, or else by
    /// another object in the namespace.
    fn routing(&self, host: &str) -> Option<(&'a Target, HostRouting)> {
        let own = self.orderable.iter().find_map(|target| Some((&***target, target.routing(host)?)));
        own.or_else(|| {
            let found = self.found_hosts.as_ref()?.iter().find(|routing| routing.host == host)?;
            Some((&***self.orderable.first()?, found.clone()))
        })
    }

    /// Where the host's exposer goes. None if nothing routes the host, or the cluster has no API for its exposer.
    pub fn exposer_place(&self, host: &str) -> Option<ExposerPlace<'a>> {
        let (owner, mut routing) = self.routing(host)?;
        // Use plain HTTP if any target on the host needs it: a TLS Route cannot share a host with a passthrough Route.
        routing.style.plain_http |=
            self.targets.iter().any(|target| target.exposer_style.plain_http && target.routing(host).is_some());
        Some(ExposerPlace { owner, kind: self.cache.exposer_kind_for(&routing)?, routing })
    }

    /// What would stop the next order if it were due now, as far as that shows without a request.
    /// `labels` are the Namespace's, if they are known.
    pub fn foreseen_obstacle(&self, shared: &Shared, labels: Option<&Labels>) -> Option<Diagnostic> {
        self.orderable.first()?;
        let issuer = match self.request() {
            Ok(request) => request.issuer,
            Err(problem) => return Some(problem),
        };
        if let Some(current) = self.record.current.as_ref().filter(|it| it.is_capped) {
            return Some(wording::chain_ends(current.certificate.not_after));
        }
        let refused =
            shared.accounts.failure(&issuer).and_then(Wait::problem).filter(|it| it.reason == Reason::InvalidIssuer);
        if refused.is_some() || (labels.is_none() && solver::needs_labels(&issuer)) {
            return refused.cloned();
        }
        let (solvers, unsolved) = solver::choose_all(&issuer, self.key, labels, |name| self.reach(name));
        let unexposed = || solver::http01_names(&solvers).find_map(|name| self.exposer_place(name)?.routing.obstacle);
        unsolved.into_iter().next().map(|(_, problem)| problem).or_else(unexposed)
    }

    /// The names that no target routes, and that another object might.
    pub fn names_to_look_up(&self) -> Vec<String> {
        let others: BTreeSet<_> = self.orderable.iter().flat_map(|target| target.other_names()).collect();
        let is_open = |name: &&String| {
            !is_wildcard(name)
                && self.key.names.contains(name)
                && self.orderable.iter().all(|target| target.routing(name).is_none())
        };
        others.into_iter().filter(is_open).cloned().collect()
    }

    /// Whether an object in the namespace routes the name.
    /// An alt-name that has not been looked up yet counts as routed.
    pub fn reach(&self, name: &str) -> Reach {
        let is_other_name =
            || self.orderable.iter().any(|target| target.other_names().iter().any(|other| other == name));
        match self.routing(name) {
            Some(_) => Reach::Routed,
            None if is_other_name() && self.found_hosts.is_none() => Reach::Routed,
            None if self.is_for_cluster() => Reach::NeverRouted,
            None => Reach::NotRouted,
        }
    }
}
