//! Reading CAA records before an order. Like the self check, this warns and delays, and then lets the CA decide.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use crate::engine::policy::caa;
use crate::engine::policy::solver::{ChosenSolver, Solvers};
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::NameReports;
use crate::engine::wait::{Flow, Wait, wait_for};
use crate::model::{Account, CaaQuery, CaaSet, Diagnostic, DnsEffect, Duration, Time, seconds};

const READ_AGAIN: Duration = seconds(5);

#[derive(Default)]
pub struct CaaChecks {
    account_url: String,
    since: Time,
    /// By name: why the CA will refuse, and when that was read.
    results: BTreeMap<String, (Option<Diagnostic>, Time)>,
}

impl CaaChecks {
    pub fn wait(
        &mut self,
        ctx: &mut Context<'_>,
        account: &Account,
        solvers: &Solvers,
        names: &mut NameReports,
    ) -> Flow {
        if self.account_url != account.url {
            *self = Self { account_url: account.url.clone(), since: ctx.now, results: BTreeMap::new() };
        }
        let deadline = self.since + ctx.cache.config.self_check_timeout;
        if account.caa_identities.is_empty() || ctx.now >= deadline {
            return Continue(());
        }
        let mut waits = Vec::new();
        for (name, solver) in solvers {
            let (wait, is_due) = match self.results.get(name) {
                None => (Wait::InProgress, true),
                Some((None, _)) => continue,
                Some((Some(problem), read)) => (
                    Wait::Blocked { problem: problem.clone(), next_try: Some(deadline) },
                    ctx.due_or_requeue(*read + READ_AGAIN),
                ),
            };
            if is_due {
                let method = match solver {
                    ChosenSolver::Http01 => Some("http-01"),
                    ChosenSolver::Dns01(_) => Some("dns-01"),
                    ChosenSolver::Preauthorized => None,
                };
                let query = CaaQuery {
                    name: name.clone(),
                    identities: account.caa_identities.clone(),
                    account_url: account.url.clone(),
                    method,
                };
                ctx.start_on_dns(Operation::ReadCaa(name.clone()), DnsEffect::ReadCaa(query));
            }
            ctx.requeue_at(deadline);
            names.note(name, &wait);
            waits.push(wait);
        }
        wait_for(waits)
    }

    pub fn absorb(&mut self, query: &CaaQuery, set: &CaaSet, now: Time) {
        if query.account_url == self.account_url {
            self.results.insert(query.name.clone(), (caa::forbids(set, query), now));
        }
    }
}
