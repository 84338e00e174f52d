//! How much of Let's Encrypt's rate limits the records show as used. Other clients of the same domain or account are
//! not seen, so each figure is a lower bound.

use std::collections::{BTreeMap, BTreeSet};

use strum::Display;

use super::gates::CERTIFICATES_A_WEEK;
use crate::model::{Duration, ObjectKey, Record, Time, days, hours, registered_domain};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    /// For one registered domain. Renewals are exempt.
    NewCertificates,
    /// For one exact set of names.
    DuplicateCertificates,
    /// For one account and name.
    FailedValidations,
    /// For one account.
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
    // A CA counts a domain's certificates across its accounts.
    let (mut by_ca, mut directories) = (BTreeMap::<(&str, &str), usize>::new(), BTreeMap::new());
    for record in records {
        let Some(choice) = record.choice.as_deref() else { continue };
        let by_fallback = record
            .current
            .as_ref()
            .and_then(|current| Some((&current.fallback.as_ref()?.issuer, current.directory.as_deref()?)));
        let (issuer, directory) = by_fallback.unwrap_or((&choice.issuer, &choice.directory));
        let recent = |limit: Limit, times: &[Time]| times.iter().filter(|time| now < **time + limit.allows().1).count();
        let failed = record.backoff.as_ref().map_or(&[][..], |backoff| &backoff.failed_validations);
        let orders = recent(Limit::NewOrders, &record.issued)
            + recent(Limit::NewOrders, failed)
            + usize::from(record.order.is_some());
        *used.entry((issuer, Limit::NewOrders, "")).or_default() += orders;

        let by_name = [(Limit::DuplicateCertificates, &*record.issued), (Limit::FailedValidations, failed)]
            .map(|(limit, times)| (limit, recent(limit, times)));
        let is_new = recent(Limit::NewCertificates, record.first_issued.as_slice()) > 0;
        if !is_new && by_name.iter().all(|(_, count)| *count == 0) {
            continue;
        }
        for domain in
            record.names.iter().map(|name| registered_domain(name.trim_start_matches("*."))).collect::<BTreeSet<_>>()
        {
            for (limit, count) in by_name {
                let most = used.entry((issuer, limit, domain)).or_default();
                *most = count.max(*most);
            }
            *by_ca.entry((directory, domain)).or_default() += usize::from(is_new);
            directories.insert((issuer, domain), directory);
        }
    }
    used.extend(
        directories.into_iter().map(|((issuer, domain), directory)| {
            ((issuer, Limit::NewCertificates, domain), by_ca[&(directory, domain)])
        }),
    );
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
            directory: directory("live"),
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
        let (shop, blog) = (
            |times| issued("a", &["shop.example.com"], times),
            |by| issued(by, &["blog.example.com", "*.example.com"], &[9.]),
        );
        for (case, records, limit, want) in [
            ("a certificate counts once for its domain", vec![shop(&[9.]), blog("a")], NewCertificates, vec![2]),
            (
                "two accounts at one CA share a domain's limit",
                vec![shop(&[9.]), blog("b")],
                NewCertificates,
                vec![2, 2],
            ),
            ("a renewal is no new certificate", vec![shop(&[1., 9.])], NewCertificates, vec![]),
            (
                "duplicates are those of the busiest names",
                vec![shop(&[1., 8., 9.]), blog("a")],
                DuplicateCertificates,
                vec![2],
            ),
            ("orders count for three hours", vec![shop(&[9., 9.9, 9.95])], NewOrders, vec![2]),
        ] {
            let got: Vec<_> =
                usage(records.iter(), day(10.)).into_iter().filter(|it| it.limit == limit).map(|it| it.used).collect();
            assert_eq!(got, want, "{case}");
        }
    }
}
