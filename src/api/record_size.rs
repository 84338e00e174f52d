//! Keeps a record within what the API server stores, by leaving out what it can do without.

use std::borrow::Cow;

use crate::model::{Diagnostic, Reason, Record};

/// An object's annotations may have 256 KiB together.
const MAX: usize = 250 * 1024;
/// Past this, the problems of single names are shortened, since records are held in memory too.
const WITH_ALL_PROBLEMS: usize = 48 * 1024;
const PROBLEMS_KEPT: usize = 5;

/// A size, and how to shrink a record that exceeds it. `STEPS` has the least harmful first.
type Step = (usize, fn(&mut Record));
const STEPS: [Step; 4] = [
    (WITH_ALL_PROBLEMS, shorten_problems),
    (MAX, forget_name_problems),
    (MAX, forget_old_authorizations),
    (MAX, forget_old_pins),
];

pub fn fit(record: &Record) -> Result<Cow<'_, Record>, Diagnostic> {
    let size = |record: &Record| serde_json::to_vec(record).map_or(0, |text| text.len());
    let (mut bytes, mut record) = (size(record), Cow::Borrowed(record));
    for (most, step) in STEPS {
        if bytes > most {
            step(record.to_mut());
            bytes = size(&record);
        }
    }
    if bytes > MAX {
        let cause = format!("The certificate's record would be larger than the limit of {} KiB", MAX / 1024);
        return Err(Diagnostic::new(Reason::InvalidHost, cause, "Split the hosts among several Secrets"));
    }
    Ok(record)
}

fn shorten_problems(record: &mut Record) {
    let shorten = |problem: &mut Diagnostic| *problem = Diagnostic::new(problem.reason, "It failed too", "");
    let of_last_order = record.backoff.iter_mut().flat_map(|backoff| &mut backoff.names).map(|(_, problem)| problem);
    of_last_order.skip(PROBLEMS_KEPT).for_each(shorten);
    let challenges = record.order.iter_mut().flat_map(|order| &mut order.challenges);
    challenges.flat_map(|challenge| &mut challenge.self_check_failure).skip(PROBLEMS_KEPT).for_each(shorten);
}

fn forget_name_problems(record: &mut Record) {
    record.backoff.iter_mut().for_each(|backoff| backoff.names.truncate(PROBLEMS_KEPT));
}

/// Keeps only as many authorizations as there are names. At worst, a name is then validated again.
fn forget_old_authorizations(record: &mut Record) {
    let surplus = record.own_authorizations.iter().count().saturating_sub(record.names.len());
    record.own_authorizations = record.own_authorizations.iter().skip(surplus).collect();
}

fn forget_old_pins(record: &mut Record) {
    record.pins.drain(..record.pins.len().saturating_sub(record.names.len()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::*;

    /// A record whose certificate has been renewed, has failed three times, and is being ordered again.
    fn worst_record(count: usize, url_length: usize) -> Record {
        let names = Names::new((0..count).map(|number| format!("{number:a>253}")));
        let problem = Diagnostic::new(Reason::ValidationFailed, "c".repeat(900), "f".repeat(400));
        let (url, token, exposer) = ("u".repeat(url_length), "t".repeat(43), "e".repeat(60));
        let challenge = |name: &String| {
            let http = Http01Challenge { token: token.clone(), answer: token.repeat(2), exposer: exposer.clone() };
            Challenge {
                name: name.clone(),
                authorization: url.clone(),
                url: url.clone(),
                method: Method::Http01(http),
                accepted: true,
                self_check_failure: Some(problem.clone()),
            }
        };
        let pin = |host: &String| Pin {
            host: host.clone(),
            token: token.clone(),
            exposer: exposer.clone(),
            version: Some(1 << 40),
        };
        let order = serde_json::json!({
            "url": url, "issuer": {"kind": "ConfigMap", "namespace": "acme", "name": "live"}, "account": "", "thumbprint": "",
            "request": "", "started": Time::default(), "proofs": names.iter().map(challenge).collect::<Vec<_>>(),
        });
        let backoff = serde_json::json!({
            "problem": problem, "names": names.iter().map(|name| (name, &problem)).collect::<Vec<_>>(),
            "at": Time::default(), "until": Time::default(), "failures": 3, "request": "", "checkFailed": true,
        });
        Record {
            current: Some(Current {
                certificate: Certificate { names: names.clone(), ..Certificate::default() }.into(),
                ..Current::default()
            }),
            order: serde_json::from_value(order).unwrap(),
            backoff: serde_json::from_value(backoff).unwrap(),
            pins: names.iter().cycle().take(3 * count).map(pin).collect(),
            own_authorizations: std::iter::repeat_n(&url, 4 * count).collect(),
            names,
            ..Record::default()
        }
    }

    #[test]
    fn a_small_record_is_left_as_it_is() {
        let record = worst_record(8, 90);
        assert_eq!(*fit(&record).unwrap(), record);
    }

    #[test]
    fn a_hundred_of_the_longest_names_fit_with_their_order() {
        let record = worst_record(100, 90);
        let kept = fit(&record).unwrap();
        assert!(serde_json::to_vec(&kept).unwrap().len() <= MAX);
        assert_eq!((kept.challenges().len(), &kept.pins[..]), (100, &record.pins[200..]));
        assert_eq!(kept.challenges()[0], record.challenges()[0]);
    }

    #[test]
    fn what_cannot_fit_is_refused_with_the_limit() {
        assert!(fit(&worst_record(100, 2000)).unwrap_err().cause.contains("limit of 250 KiB"));
    }
}
