//! How much may be spent: failed validations, orders, certificates and router reloads.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::world::World;
use crate::model::{
    Backoff, CertificateKey, Duration, Names, Scope, Time, days, hours, minutes, registered_domain, seconds,
};

/// Enough history for every rule below.
pub const FAILURES_KEPT: usize = 10;
pub const ISSUES_KEPT: usize = 5;

/// When the window that holds the last `most` of `times` has room for one more.
fn room_from(times: &[Time], most: usize, window: Duration) -> Time {
    times.len().checked_sub(most).map_or(Time::default(), |oldest| times[oldest] + window)
}

/// Let's Encrypt allows 5 failures an hour, and pauses a name that keeps failing more than daily.
/// The second try of a day is for the moment at which the self check starts to pass.
pub fn next_validation(failed: &[Time], check_passes: bool) -> Time {
    let hourly = room_from(failed, 4, hours(1));
    if failed.len() < FAILURES_KEPT {
        return hourly;
    }
    hourly.max(room_from(failed, if check_passes { 2 } else { 1 }, days(1)))
}

/// Let's Encrypt issues 5 certificates a week for one set of names, and gives one back every 34 hours.
pub fn next_early_certificate(issued: &[Time]) -> Time {
    room_from(issued, ISSUES_KEPT, days(7)).min(room_from(issued, 1, hours(34)))
}

/// The stored rate limits on this account that have not run out.
pub fn limits<'a>(
    world: &'a World,
    account: &'a str,
    now: Time,
) -> impl Iterator<Item = (&'a CertificateKey, &'a Backoff, &'a Scope)> {
    world.index.rate_limited.range(now..).flat_map(|(_, keys)| keys).filter_map(move |key| {
        let backoff = world.record(key)?.backoff.as_deref()?;
        let limit = backoff.limit.as_ref().filter(|limit| limit.account == account && now < backoff.until)?;
        Some((key, backoff, &limit.scope))
    })
}

/// Just after a limit on the whole account there is likely room for one order only.
pub fn is_near_limit(world: &World, account: &str, now: Time) -> bool {
    limits(world, account, now - minutes(10)).any(|(_, _, scope)| scope.is_whole_account())
}

/// The longest of the limits that hold these names back, and whose record has it.
pub fn limit_on<'a>(
    world: &'a World,
    account: &'a str,
    names: &Names,
    now: Time,
) -> Option<(&'a CertificateKey, &'a Backoff)> {
    longest_limit(world, account, now, |key, scope| match scope {
        Scope::Requests | Scope::Account => true,
        Scope::Domain(domain) => names.iter().any(|name| registered_domain(name) == domain),
        Scope::Name(name) => names.contains(name),
        Scope::Certificate => key.names == *names,
    })
}

/// The longest of the limits that hold a recorded order back: one that it met itself, or one on all requests.
pub fn limit_on_order<'a>(
    world: &'a World,
    key: &CertificateKey,
    now: Time,
) -> Option<(&'a CertificateKey, &'a Backoff)> {
    let account = &world.record(key)?.order.as_ref()?.account;
    longest_limit(world, account, now, |holder, scope| holder == key || *scope == Scope::Requests)
}

fn longest_limit<'a>(
    world: &'a World,
    account: &'a str,
    now: Time,
    applies: impl Fn(&CertificateKey, &Scope) -> bool,
) -> Option<(&'a CertificateKey, &'a Backoff)> {
    let applying = limits(world, account, now).filter(|(holder, _, scope)| applies(holder, scope));
    applying.map(|(holder, backoff, _)| (holder, backoff)).max_by_key(|(_, backoff)| backoff.until)
}

/// Each namespace's recent orders at shared issuers that have brought no certificate. Let's Encrypt
/// allows an account 300 orders in 3 hours, and no namespace should waste them all.
#[derive(Default)]
pub struct UnfruitfulOrders(BTreeMap<Arc<str>, VecDeque<Time>>);

impl UnfruitfulOrders {
    const WINDOW: Duration = hours(3);
    const BEFORE_CHECKING_FIRST: usize = 50;
    const MOST: usize = 100;

    /// As much as the records tell a new leader: the orders that failed, and those under way.
    pub fn on_record(world: &World) -> Self {
        let mut orders = Self::default();
        for record in world.index.backing_off.union(&world.index.ordering).filter_map(|key| world.record(key)) {
            if record.choice.as_ref().is_none_or(|choice| choice.rank.tenant_owned) {
                continue;
            }
            let times = orders.0.entry(record.namespace.clone()).or_default();
            times.extend(record.order.iter().map(|order| order.started));
            if let Some(backoff) = &record.backoff {
                times.extend(&backoff.failed_validations);
                let failed_otherwise =
                    backoff.limit.is_none() && backoff.failed_validations.last() != Some(&backoff.at);
                times.extend(failed_otherwise.then_some(backoff.at));
            }
        }
        orders.0.values_mut().for_each(|times| times.make_contiguous().sort());
        orders
    }

    pub fn placed(&mut self, namespace: &Arc<str>, now: Time) {
        self.0.retain(|_, times| {
            times.retain(|time| now < *time + Self::WINDOW);
            !times.is_empty()
        });
        self.0.entry(namespace.clone()).or_default().push_back(now);
    }

    /// For an order that brought its certificate, or that the CA never made.
    pub fn discount(&mut self, namespace: &Arc<str>) {
        self.0.get_mut(namespace).and_then(VecDeque::pop_back);
    }

    /// Whether the namespace must pass a self check before each order.
    pub fn must_check_first(&self, namespace: &Arc<str>, now: Time) -> bool {
        let recent = self.0.get(namespace).into_iter().flatten().filter(|time| now < **time + Self::WINDOW);
        recent.count() >= Self::BEFORE_CHECKING_FIRST
    }

    pub fn next_order(&mut self, namespace: &Arc<str>) -> Time {
        let times = self.0.get_mut(namespace).map_or(&[][..], |times| times.make_contiguous());
        room_from(times, Self::MOST, Self::WINDOW)
    }
}

/// Each status written reloads the routers. Those that can wait go in waves, with quiet between.
#[derive(Default)]
pub struct StatusPacer {
    wave_began: Time,
    written: usize,
}

impl StatusPacer {
    const WAVE: usize = 200;
    const PERIOD: Duration = seconds(30);

    /// Counts one write, or says when the next wave is.
    pub fn take(&mut self, now: Time) -> Result<(), Time> {
        if now >= self.wave_began + Self::PERIOD || now < self.wave_began {
            (self.wave_began, self.written) = (now, 0);
        }
        if self.written == Self::WAVE {
            return Err(self.wave_began + Self::PERIOD);
        }
        self.written += 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_allowed_four_an_hour_and_then_one_a_day() {
        let at = |minute: u64| Time::default() + minutes(minute);
        assert_eq!(next_validation(&[at(1), at(2), at(3)], false), Time::default());
        assert_eq!(next_validation(&[at(1), at(2), at(3), at(4)], true), at(61));
        let hourly: Vec<Time> = (0..10).map(|hour| at(hour * 60)).collect();
        assert_eq!(next_validation(&hourly, false), at(33 * 60));
        assert_eq!(next_validation(&hourly, true), at(32 * 60));
    }

    #[test]
    fn statuses_go_in_waves() {
        let (mut pacer, start) = (StatusPacer::default(), Time::from_unix_seconds(1000));
        assert_eq!((0..500).filter(|_| pacer.take(start).is_ok()).count(), 200);
        assert_eq!(pacer.take(start + seconds(29)), Err(start + seconds(30)));
        assert_eq!(pacer.take(start + seconds(30)), Ok(()));
    }
}
