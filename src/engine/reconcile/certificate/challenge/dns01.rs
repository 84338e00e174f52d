//! DNS-01: a provider publishes a TXT value, which is removed again once the name is validated.

use std::collections::BTreeMap;

use super::check::{Check, CheckVerdict, Checks, offered};
use crate::engine::policy::solver::{ChosenSolver, Solvers};
use crate::engine::runtime::{Context, Operation};
use crate::engine::shared::NameReports;
use crate::engine::wait::{Flow, Wait, wait_for};
use crate::model::{
    Authorization, Challenge, Diagnostic, DnsAccess, DnsEffect, Duration, Leftover, Method, Order, Reason, Record,
    Reply, Time, TxtPlace, TxtValue, days, hours, millis, minutes, seconds, txt_value,
};

/// How long we try to remove a TXT value. After this, the provider's credentials are taken to be gone for good.
const GIVE_UP_CLEANUP: Duration = days(1);
/// Each TXT value is removed a second time after this long, since a write that timed out, or that a former leader sent,
/// can land after the first removal.
const SECOND_REMOVAL: Duration = seconds(30);

/// Where each name's TXT value goes.
#[derive(Default)]
pub struct TxtPlaces {
    /// The places found in DNS that the provider has not confirmed yet.
    found: BTreeMap<String, (DnsAccess, TxtPlace)>,
    /// The places that the provider has confirmed, and when.
    confirmed: BTreeMap<String, (DnsAccess, TxtPlace, Time)>,
}

impl TxtPlaces {
    pub fn hides(&self, name: &str) -> bool {
        self.confirmed.get(name).is_some_and(|(_, place, _)| place.hides_host)
    }

    /// Locates the name again each minute. Call it while a change in DNS could fix the name's problem.
    pub fn poll(&self, ctx: &mut Context<'_>, name: &str) {
        if let Some((access, _, at)) = self.confirmed.get(name)
            && ctx.due_or_requeue(*at + minutes(1))
        {
            self.next_step(ctx, name, access);
        }
    }

    fn next_step(&self, ctx: &mut Context<'_>, name: &str, access: &DnsAccess) -> Wait {
        let (name, access) = (name.to_owned(), access.clone());
        let confirming = Operation::ConfirmTxt(name.clone());
        match self.found.get(&name).filter(|(used, _)| *used == access) {
            Some((_, place)) => ctx.start_on_dns(confirming, DnsEffect::Confirm { access, name, place: place.clone() }),
            None => ctx.wait_until_idle(&confirming).break_value().unwrap_or_else(|| {
                let wait = ctx.start_on_dns(Operation::LocateTxt(name.clone()), DnsEffect::Locate { access, name });
                wait.or(ctx.operations.wait_of(&confirming))
            }),
        }
    }

    /// Forgets a place that the provider did not confirm. The fix may be in DNS, so the name is located again.
    pub fn forget_found(&mut self, name: &str) {
        self.found.remove(name);
    }
}

/// When each TXT value was first removed, and when last.
#[derive(Default)]
pub struct TxtRemovals(BTreeMap<String, (Time, Time)>);

/// Finds each name's zone before ordering, so that a missing zone costs nothing.
pub fn locate(ctx: &mut Context<'_>, places: &TxtPlaces, solvers: &Solvers, names: &mut NameReports) -> Flow {
    let mut waits = Vec::new();
    for (name, solver) in solvers {
        if let ChosenSolver::Dns01(access) = solver
            && places.confirmed.get(name).is_none_or(|(used, _, at)| *used != **access || ctx.now > *at + hours(1))
        {
            let wait = places.next_step(ctx, name, access);
            names.note(name, &wait);
            waits.push(wait);
        }
    }
    wait_for(waits)
}

/// The challenge to record.
pub fn prepare(places: &TxtPlaces, given: &Authorization, thumbprint: &str) -> Result<Challenge, Diagnostic> {
    let (name, offered) = (&given.name, offered(given.dns01.as_ref(), &given.name, "dns-01")?);
    let changed =
        || Diagnostic::new(Reason::OrderRejected, format!("The solver for {name} changed during the order"), "");
    let (access, place, _) = places.confirmed.get(name).cloned().ok_or_else(changed)?;
    let value = txt_value(&format!("{}.{thumbprint}", offered.token));
    Ok(Challenge::new(given, offered, Method::Dns01(Box::new(TxtValue { access, place, value }))))
}

/// Whether the open challenge needs `txt` to be left alone. With one token for all names, a wildcard and its apex share
/// a value. And a solver that keeps one value would clean up the challenge's own, which the CA may be reading.
pub fn is_needed_by(open: &Challenge, txt: &TxtValue) -> bool {
    open.txt().is_some_and(|own| own == txt || (open.accepted && own.excludes(txt)))
}

/// Presents and checks the challenge, one of the order's. Deadlines run from `started`, or from when its turn came.
pub fn readiness(
    ctx: &mut Context<'_>,
    state: &Check,
    removals: &mut TxtRemovals,
    order: &Order,
    challenge: &Challenge,
    txt: &TxtValue,
    mut started: Time,
) -> CheckVerdict {
    let name = &challenge.name;
    let earlier = order.challenges.iter().filter_map(Challenge::txt).take_while(|other| *other != txt);
    for other in earlier.filter(|other| !challenge.accepted && txt.excludes(other)) {
        let Some((removed, _)) = removals.0.get(&other.id()) else {
            return CheckVerdict::Wait(ctx.operations.wait_of(&Operation::RemoveTxt(other.id())));
        };
        started = started.max(*removed);
    }
    let deadline = started + ctx.cache.config.dns_timeout;
    match state.published {
        None => {
            let wait = present(ctx, removals, txt);
            CheckVerdict::give_up_at(ctx, deadline.max(started + minutes(2)), wait)
        }
        Some(_) if state.passed && ctx.due_or_requeue(state.probed_at + txt.access.provider.settle_time()) => {
            CheckVerdict::Ready(None)
        }
        Some(_) if state.passed => CheckVerdict::Wait(Wait::InProgress),
        Some(published) => check(ctx, state, name, txt, published, deadline.max(published + seconds(2))),
    }
}

fn present(ctx: &mut Context<'_>, removals: &mut TxtRemovals, txt: &TxtValue) -> Wait {
    if ctx.operations.is_in_flight(&Operation::RemoveTxt(txt.id())) {
        return Wait::InProgress;
    }
    // Forget earlier removals: from here on the value may be published, even if the request fails.
    removals.0.remove(&txt.id());
    ctx.start_on_dns(Operation::Present(txt.id()), DnsEffect::Add(txt.clone()))
}

fn check(
    ctx: &mut Context<'_>,
    state: &Check,
    name: &str,
    txt: &TxtValue,
    published: Time,
    deadline: Time,
) -> CheckVerdict {
    let operation = Operation::Probe(txt.id());
    if ctx.due_or_requeue(state.next_probe) {
        // Once DNS shows the value, ask the provider too: an anycast service can show it to us before the CA sees it.
        let effect = match state.change.clone().filter(|_| state.is_visible) {
            Some(change) => DnsEffect::AskAbout(txt.clone(), change),
            None => DnsEffect::Check(txt.clone()),
        };
        ctx.start_on_dns(operation.clone(), effect);
    }
    let problem = ctx.operations.wait_of(&operation).problem().cloned().unwrap_or_else(|| {
        let servers = state.missing_on.join(", ");
        let cause = format!("The TXT record {} for {name} is not yet visible on {servers}", txt.place.name);
        let fix = "If the cluster cannot reach those name servers, give the solver dns01.resolvers";
        Diagnostic::new(Reason::SelfCheckFailed, cause, fix)
    });
    if ctx.due_or_requeue(deadline) {
        CheckVerdict::Ready(Some(problem))
    } else if ctx.due_or_requeue(published + minutes(1).min(ctx.cache.config.dns_timeout / 4)) {
        CheckVerdict::Wait(Wait::Blocked { problem, next_try: Some(deadline) })
    } else {
        CheckVerdict::Wait(Wait::InProgress)
    }
}

/// Starts the TXT value's first removal, unless that is done.
pub fn clean_up(ctx: &mut Context<'_>, removals: &TxtRemovals, txt: &TxtValue) {
    if !removals.0.contains_key(&txt.id()) {
        remove(ctx, txt);
    }
}

fn remove(ctx: &mut Context<'_>, txt: &TxtValue) {
    if !ctx.operations.is_in_flight(&Operation::Present(txt.id())) {
        ctx.start_on_dns(Operation::RemoveTxt(txt.id()), DnsEffect::Remove(txt.clone()));
    }
}

/// Removes the TXT values of ended orders. Returns whether a leftover was taken out of the record.
pub fn clean_up_leftovers(ctx: &mut Context<'_>, record: &mut Record, removals: &TxtRemovals) -> bool {
    let before = record.leftovers.len();
    let in_use: Vec<String> = record.challenges().iter().filter_map(|challenge| Some(challenge.txt()?.id())).collect();
    record.leftovers.retain(|leftover| {
        let reused = in_use.contains(&leftover.txt.id());
        !(reused || remove_twice(ctx, removals, leftover) || ctx.due_or_requeue(leftover.since + GIVE_UP_CLEANUP))
    });
    record.leftovers.len() < before
}

/// Starts the removal that is due, and returns whether both are done.
fn remove_twice(ctx: &mut Context<'_>, removals: &TxtRemovals, leftover: &Leftover) -> bool {
    let Some((first, last)) = removals.0.get(&leftover.txt.id()) else {
        remove(ctx, &leftover.txt);
        return false;
    };
    let settled = leftover.since.max(*first) + SECOND_REMOVAL;
    if *last < settled && ctx.due_or_requeue(settled) {
        remove(ctx, &leftover.txt);
    }
    *last >= settled
}

/// The problem of a removal that keeps failing.
pub fn failing_cleanup(ctx: &Context<'_>, record: &Record) -> Option<Wait> {
    let removals = record.leftovers.iter().map(|leftover| Operation::RemoveTxt(leftover.txt.id()));
    removals.map(|removal| ctx.operations.wait_of(&removal)).find(|wait| wait.problem().is_some())
}

/// Takes in the reply to an effect that this module started.
pub fn absorb(
    places: &mut TxtPlaces,
    checks: &mut Checks,
    removals: &mut TxtRemovals,
    effect: DnsEffect,
    reply: Reply,
    now: Time,
) {
    use DnsEffect::*;
    match (effect, reply) {
        (Locate { access, name }, Reply::Located(place)) => _ = places.found.insert(name, (access, place)),
        (Confirm { access, name, .. }, Reply::Located(place)) => {
            places.found.remove(&name);
            places.confirmed.insert(name, (access, place, now));
        }
        (Add(txt), Reply::TxtAdded(change)) => {
            let state = checks.of(&txt.id(), now);
            (state.published, state.change) = (Some(now), change);
        }
        (AskAbout(txt, _), Reply::TxtMissingOn(servers)) => {
            let state = checks.of(&txt.id(), now);
            state.probed(servers.is_empty(), millis(250), now);
            state.missing_on = servers;
        }
        (Remove(txt), _) => {
            checks.remove(&txt.id());
            removals.0.entry(txt.id()).or_insert((now, now)).1 = now;
        }
        (Check(txt), Reply::TxtMissingOn(servers)) => {
            let state = checks.of(&txt.id(), now);
            state.is_visible = servers.is_empty();
            if !state.is_visible || state.change.is_none() {
                state.probed(state.is_visible, millis(250), now);
            }
            state.missing_on = servers;
        }
        (Locate { .. } | Confirm { .. } | Add(_) | AskAbout(..) | Check(_) | ReadCaa(_), _) => {}
    }
}
