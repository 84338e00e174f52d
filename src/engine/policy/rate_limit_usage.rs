//! How much of Let's Encrypt's rate limits the records show as used. Other clients of the same domain or account are
//! not seen, so each figure is a lower bound.

use std::collections::{BTreeMap, BTreeSet};

use strum::Display;

use super::gates::CERTIFICATES_A_WEEK;
use crate::model::{Duration, Names, ObjectKey, Record, Time, days, hours, origin, registered_domain};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    /// For one registered domain. Renewals are exempt.
    NewCertificates,
    /// For one exact set of names.
    DuplicateCertificates,
    /// For one account and name.
    FailedValidations,
    /// For one account. Renewals are exempt.
    NewOrders,
}

impl Limit {
    /// How many are allowed in what time.
    pub fn allows(self) -> (usize, Duration) {
        match self {
            Self::NewCertificates => (50, days(7)),
            Self::DuplicateCertificates => (CERTIFICATES_A_WEEK, days(7)),
            Self::FailedValidations => (5, hours(1)),
            Self::NewOrders => (300, hours(3)),
        }
    }

    /// How long the CA takes to allow one more.
    pub fn refill(self) -> Duration {
        self.allows().1 / self.allows().0 as u32
    }

    /// How much is used after events at these times. Each limit is a bucket that refills evenly.
    pub fn used(self, mut times: Vec<Time>, now: Time) -> usize {
        times.sort();
        let full_at = times
            .iter()
            .fold(Time::default(), |full_at, time| (full_at.max(*time) + self.refill()).min(*time + self.allows().1));
        full_at.since(now).div_duration_f64(self.refill()).ceil() as usize
    }
}

/// Whether the CA with this directory has these limits. Those of its staging CA are too high to meet.
pub fn has_limits(directory: &str) -> bool {
    origin(directory) == "https://acme-v02.api.letsencrypt.org"
}

/// The registered domains that a certificate for these names counts against.
pub fn domains(names: &Names) -> BTreeSet<&str> {
    names.iter().map(|name| registered_domain(name.trim_start_matches("*."))).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    pub issuer: ObjectKey,
    pub limit: Limit,
    /// The registered domain. Empty for a limit on the whole account.
    pub domain: String,
    /// How much of the limit is used. For a limit on names, this is the highest count in the domain.
    pub used: usize,
}

/// The usage of each limit, leaving out those that are unused.
pub fn usage<'a>(records: impl Iterator<Item = &'a Record>, now: Time) -> Vec<Usage> {
    let mut used = BTreeMap::<(&ObjectKey, Limit, &str), usize>::new();
    let mut orders = BTreeMap::<&ObjectKey, Vec<Time>>::new();
    // The CA counts a domain's certificates across its accounts.
    let mut by_domain = BTreeMap::<&str, (BTreeSet<&ObjectKey>, Vec<Time>)>::new();
    for record in records {
        let Some(choice) = record.choice.as_deref() else { continue };
        let by_fallback = record
            .current
            .as_ref()
            .and_then(|current| Some((&current.fallback.as_ref()?.issuer, current.directory.as_deref()?)));
        let (issuer, directory) = by_fallback.unwrap_or((&choice.issuer, &choice.directory));
        if !has_limits(directory) {
            continue;
        }
        let failed = record.backoff.as_ref().map_or(&[][..], |backoff| &backoff.failed_validations);
        let unfinished = failed.iter().copied().chain(record.order.iter().map(|order| order.started));
        let is_renewal = record.current.as_ref().is_some_and(|current| current.directory.as_deref() == Some(directory));
        orders
            .entry(issuer)
            .or_default()
            .extend(record.first_issued.into_iter().chain(unfinished.filter(|_| !is_renewal)));

        let by_name = [(Limit::DuplicateCertificates, &*record.issued), (Limit::FailedValidations, failed)]
            .map(|(limit, times)| (limit, limit.used(times.to_vec(), now)));
        for domain in domains(&record.names) {
            for (limit, count) in by_name {
                let most = used.entry((issuer, limit, domain)).or_default();
                *most = count.max(*most);
            }
            let (issuers, times) = by_domain.entry(domain).or_default();
            issuers.insert(issuer);
            times.extend(record.first_issued);
        }
    }
    used.extend(
        orders.into_iter().map(|(issuer, times)| ((issuer, Limit::NewOrders, ""), Limit::NewOrders.used(times, now))),
    );
    for (domain, (issuers, times)) in by_domain {
        let count = Limit::NewCertificates.used(times, now);
        used.extend(issuers.into_iter().map(|issuer| ((issuer, Limit::NewCertificates, domain), count)));
    }
    let rows = used.into_iter().filter(|(_, used)| *used > 0);
    rows.map(|((issuer, limit, domain), used)| Usage { issuer: issuer.clone(), limit, domain: domain.to_owned(), used })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::*;
    use crate::model::Choice;

    fn issued(by: &str, hosts: &[&str], times: &[f64]) -> Record {
        let issuer = issuer(by, 0);
        let choice = Choice {
            issuer: issuer.key,
            rank: issuer.rank,
            directory: if by == "private" {
                directory(by)
            } else {
                "https://acme-v02.api.letsencrypt.org/directory".into()
            },
            named: false,
            passed_over: None,
            newest_production: None,
        };
        let issued: Vec<_> = times.iter().copied().map(day).collect();
        Record {
            names: names(hosts),
            choice: Some(choice.into()),
            first_issued: issued.first().copied(),
            issued,
            ..record()
        }
    }

    #[test]
    fn each_limit_counts_what_the_ca_counts() {
        use Limit::*;
        let shop = |times| issued("a", &["shop.example.com"], times);
        let blog = |by, time| issued(by, &["blog.example.com", "*.example.com"], &[time]);
        let each_day = |count: u32| (0..10 * count).map(|it| blog("a", f64::from(it + 1) / f64::from(count))).collect();
        for (case, records, limit, want) in [
            ("a certificate counts once for its domain", vec![shop(&[10.]), blog("a", 10.)], NewCertificates, vec![2]),
            ("two accounts share a domain's limit", vec![shop(&[10.]), blog("b", 10.)], NewCertificates, vec![2, 2]),
            ("a renewal is no new certificate", vec![shop(&[1., 10.])], NewCertificates, vec![]),
            ("nor a new order", vec![shop(&[1., 10.])], NewOrders, vec![]),
            ("six a day are refilled as they are used", each_day(6), NewCertificates, vec![1]),
            ("ten a day are not", each_day(10), NewCertificates, vec![30]),
            ("a burst is given back one by one", vec![blog("a", 9.); 50], NewCertificates, vec![43]),
            (
                "duplicates are the busiest names'",
                vec![shop(&[1., 9., 10.]), blog("a", 10.)],
                DuplicateCertificates,
                vec![2],
            ),
            ("another CA has none of these limits", vec![blog("private", 10.)], NewCertificates, vec![]),
        ] {
            let got: Vec<_> =
                usage(records.iter(), day(10.)).into_iter().filter(|it| it.limit == limit).map(|it| it.used).collect();
            assert_eq!(got, want, "{case}");
        }
    }
}
