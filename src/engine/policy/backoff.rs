//! How long to wait after a failure: of one operation, or of a whole order.

use crate::engine::config::Config;
use crate::model::{
    Backoff, Diagnostic, Duration, Failure, RateLimit, Reason, RequestDigest, Time, days, doubling, hours, millis,
    minutes, push_recent, seconds, wording,
};

/// Enough history for [`next_validation`].
const FAILURES_KEPT: usize = 10;
/// Longer than any limit of Let's Encrypt.
const LONGEST_RETRY_AFTER: Duration = days(8);

/// The wait after a failure with `retry_soon`. It gives a killed replica time to answer again.
const SOON: Duration = seconds(5);

/// The longest wait after a failure of the CA's own. Nothing but another order shows that it has recovered.
const LONGEST_FOR_CA: Duration = minutes(30);

/// Why an order failed, or could not be placed.
#[derive(Clone)]
pub struct OrderFailure {
    pub at: Time,
    pub problem: Diagnostic,
    /// What was wrong with single names.
    pub names: Vec<(String, Diagnostic)>,
    pub cost: Cost,
    /// Whether our own self check was failing too.
    pub check_failed: bool,
    /// Whether the next try is likely to pass, and so follows after a moment and does not lengthen later waits.
    pub retry_soon: bool,
    pub blames_key: Option<KeyBlame>,
}

/// Why a CA's refusal to sign may be about the kind of key.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyBlame {
    ByErrorType,
    /// Dogtag answers 500 to a key that it does not take.
    ByServerError,
}

/// What a failure has used up at the CA.
#[derive(Clone)]
pub enum Cost {
    /// The CA was never asked to validate.
    Nothing,
    Order,
    Validation,
    /// The request hit a rate limit. The duration is the CA's Retry-After.
    Limit(RateLimit, Option<Duration>),
}

impl OrderFailure {
    pub fn new(problem: Diagnostic, cost: Cost, now: Time) -> Self {
        Self { at: now, problem, names: Vec::new(), cost, check_failed: false, retry_soon: false, blames_key: None }
    }
}

/// The back-off to record.
pub fn after(failure: &OrderFailure, request: RequestDigest, before: Option<&Backoff>, config: &Config) -> Backoff {
    let failures = before.map_or(0, |backoff| backoff.failures);
    let mut failed_validations = before.map(|backoff| backoff.failed_validations.clone()).unwrap_or_default();
    let usual = doubling(config.backoff_initial, failures, config.backoff_max).max(seconds(1));
    let usual = if failure.retry_soon { usual.min(SOON) } else { usual };
    let is_cas_fault = failure.problem.reason == Reason::CAUnavailable;
    // A long outage must not lengthen the wait after the user's first mistake.
    let is_counted = !failure.retry_soon
        && !matches!(failure.cost, Cost::Limit(_, Some(_)))
        && (!is_cas_fault || usual < LONGEST_FOR_CA);
    let (delay, limit) = match &failure.cost {
        _ if is_cas_fault => (usual.min(LONGEST_FOR_CA), None),
        Cost::Nothing => (usual.min(hours(1)), None),
        Cost::Order => (usual, None),
        Cost::Validation => {
            push_recent(&mut failed_validations, failure.at, FAILURES_KEPT);
            (usual, None)
        }
        Cost::Limit(limit, asked) => {
            (asked.map_or(usual, |asked| asked.clamp(seconds(1), LONGEST_RETRY_AFTER)), Some(limit.clone()))
        }
    };
    Backoff {
        problem: failure.problem.clone(),
        names: failure.names.clone(),
        at: failure.at,
        until: failure.at + delay,
        failures: failures + u32::from(is_counted),
        failed_validations,
        request,
        check_failed: failure.check_failed,
        limit,
        account: None,
        is_open_ended: matches!(failure.cost, Cost::Limit(_, None)),
    }
}

/// When one more event fits under a limit of `most` in each `window`. `times` are the earlier events, oldest first.
pub fn room_from(times: &[Time], most: usize, window: Duration) -> Time {
    times.len().checked_sub(most).map_or(Time::default(), |oldest| times[oldest] + window)
}

/// When the next validation may be tried: at most four failures an hour, and after ten failures one a day, or two if
/// the self check passes. Let's Encrypt allows 5 an hour, and pauses a name that keeps failing more than daily.
pub fn next_validation(failed: &[Time], check_passes: bool) -> Time {
    let hourly = room_from(failed, 4, hours(1));
    if failed.len() < FAILURES_KEPT {
        return hourly;
    }
    hourly.max(room_from(failed, if check_passes { 2 } else { 1 }, days(1)))
}

/// How long one operation waits before it is tried again. At the API server, a write that keeps failing is
/// made at most nine times in the first minute, since each one runs the cluster's webhooks.
pub fn retry_delay(failure: &Failure, at_api_server: bool, failures_before: u32) -> Duration {
    let asked = failure.retry_after().unwrap_or_default().min(hours(24));
    let quadrupling = |first, most| doubling(first, failures_before.saturating_mul(2), most);
    // After 20 failures the wait grows again, since the cause may be left unfixed for days.
    let later = |most| doubling(seconds(1), failures_before.saturating_sub(20), most);
    match failure {
        Failure::Stale(_) | Failure::Blocked(_) if failures_before == 0 => Duration::ZERO,
        Failure::Stale(_) | Failure::Blocked(_) => {
            doubling(millis(100), (failures_before - 1).saturating_mul(3), seconds(30))
        }
        Failure::Unavailable { .. } if at_api_server => quadrupling(millis(250), seconds(20)).max(asked),
        Failure::Unavailable { .. } => doubling(seconds(1), failures_before, minutes(1)).max(asked),
        Failure::Refused(_) if at_api_server => {
            (seconds(4) * failures_before.min(5)).max(seconds(1)).max(later(minutes(1)))
        }
        Failure::Refused(_) => doubling(seconds(1), failures_before, seconds(10)).max(later(minutes(2))),
        Failure::Ca { .. } | Failure::ServerError(_) => doubling(seconds(1), failures_before, minutes(5)).max(asked),
    }
}

/// What to report of an operation's failure. A failure that is likely to be brief is reported only if it repeats.
pub fn problem_to_report(failure: &Failure, failures_before: u32) -> Option<Diagnostic> {
    match failure {
        Failure::Stale(_) | Failure::Blocked(_) if failures_before < 4 => None,
        Failure::Stale(_) => Some(wording::write_keeps_conflicting()),
        Failure::Unavailable { .. } | Failure::ServerError(_) if failures_before == 0 => None,
        _ => failure.problem(),
    }
}

/// How long to delay a write that has been repeated this often because something undoes it.
/// The delay for a certificate grows more slowly, since a site is down without it.
pub fn repeat_delay(repeats: u32, delivers_certificate: bool) -> Duration {
    match (delivers_certificate, repeats) {
        (true, ..5) | (false, ..3) => Duration::ZERO,
        (true, ..20) => millis(250) * (repeats - 4),
        (true, _) => doubling(seconds(5), repeats - 20, minutes(5)),
        (false, _) => doubling(seconds(4), repeats - 3, minutes(5)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::Scope;

    #[test]
    fn an_order_waits_by_what_its_failure_cost() {
        let limit = |asked| Cost::Limit(RateLimit { account: "account".into(), scope: Scope::Account }, asked);
        // The wait, then the failures in a row and the failed validations on record.
        for (case, cost, failures_before, want) in [
            ("a first failure waits five minutes", Cost::Order, 0, (minutes(5), 1, 0)),
            ("each further failure doubles the wait", Cost::Order, 3, (minutes(40), 4, 0)),
            ("the wait is at most a day", Cost::Order, 30, (days(1), 31, 0)),
            ("a failure that cost nothing waits at most an hour", Cost::Nothing, 30, (hours(1), 31, 0)),
            ("a failed validation is counted", Cost::Validation, 0, (minutes(5), 1, 1)),
            ("a rate limit waits as asked, and is no failure", limit(Some(hours(3))), 2, (hours(3), 2, 0)),
            ("a rate limit waits at most eight days", limit(Some(days(400))), 0, (days(8), 0, 0)),
            ("a rate limit with no end waits like a failure", limit(None), 1, (minutes(10), 2, 0)),
        ] {
            let before = with(backoff(), |backoff| backoff.failures = failures_before);
            let failure = OrderFailure::new(backoff().problem, cost, day(20.));
            let next = after(&failure, RequestDigest::default(), Some(&before), &Config::new("acme"));
            assert_eq!((next.until.since(day(20.)), next.failures, next.failed_validations.len()), want, "{case}");
        }
    }

    #[test]
    fn a_failure_of_the_cas_own_waits_at_most_half_an_hour_and_is_no_failed_validation() {
        let (mut last, mut waits) = (None, Vec::new());
        for _ in 0..6 {
            let failure = OrderFailure::new(wording::ca_failed("no"), Cost::Validation, day(20.));
            let next =
                last.insert(after(&failure, RequestDigest::default(), last.clone().as_ref(), &Config::new("acme")));
            waits.push(next.until.since(day(20.)));
        }
        assert_eq!(waits, [5, 10, 20, 30, 30, 30].map(minutes));
        assert_eq!(last.map(|it| (it.failures, it.failed_validations.len())), Some((3, 0)));
    }

    #[test]
    fn validations_may_fail_four_times_an_hour_and_then_once_a_day() {
        let at = |minute: u64| Time::default() + minutes(minute);
        let hourly: Vec<Time> = (0..10).map(|hour| at(hour * 60)).collect();
        for (case, failed, check_passes, want) in [
            ("three failures hold nothing back", &[at(1), at(2), at(3)][..], false, at(0)),
            ("the fifth try waits for the hour to end", &[at(1), at(2), at(3), at(4)], true, at(61)),
            ("after ten failures there is one try a day", &hourly, false, at(33 * 60)),
            ("a self check that passes earns a second", &hourly, true, at(32 * 60)),
        ] {
            assert_eq!(next_validation(failed, check_passes), want, "{case}");
        }
    }

    #[test]
    fn a_write_that_is_undone_is_repeated_ever_more_slowly() {
        for (case, repeats, delivers, want) in [
            ("a certificate is restored five times at once", 4, true, Duration::ZERO),
            ("and then within seconds", 19, true, millis(3750)),
            ("any other write slows down sooner", 3, false, seconds(4)),
            ("none waits for more than five minutes", 99, true, minutes(5)),
        ] {
            assert_eq!(repeat_delay(repeats, delivers), want, "{case}");
        }
    }

    #[test]
    fn an_operation_is_retried_by_the_kind_of_its_failure() {
        let down = |retry_after| Failure::Unavailable { problem: backoff().problem, retry_after };
        let (refused, blocked) = (|| Failure::Refused(backoff().problem), || Failure::Blocked(backoff().problem));
        for (case, failure, at_api_server, failures_before, want) in [
            ("a first conflict is retried at once", blocked(), true, 0, Duration::ZERO),
            ("repeated conflicts slow down to 30 s", blocked(), true, 20, seconds(30)),
            ("an API server that is down is asked every 20 s", down(None), true, 20, seconds(20)),
            ("a CA that is down is asked every minute", down(None), false, 20, minutes(1)),
            ("Retry-After is obeyed", down(Some(hours(2))), false, 0, hours(2)),
            ("Retry-After counts for at most a day", down(Some(days(9))), false, 0, days(1)),
            ("a refusal is retried soon at first", refused(), true, 1, seconds(4)),
            ("a refusal that lasts is retried every minute", refused(), true, 40, minutes(1)),
        ] {
            assert_eq!(retry_delay(&failure, at_api_server, failures_before), want, "{case}");
        }
    }
}
