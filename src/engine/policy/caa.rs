//! Whether CAA records let a CA issue (RFC 8659), also by account and challenge type (RFC 8657).

use crate::model::text::quoted;
use crate::model::{CaaQuery, CaaSet, Diagnostic, Reason, is_wildcard};

/// Why the CA will refuse, if it will.
pub fn forbids(set: &CaaSet, query: &CaaQuery) -> Option<Diagnostic> {
    let values =
        |tag: &'static str| set.records.iter().filter(move |record| record.tag == tag).map(|record| &record.value);
    let tag = if is_wildcard(&query.name) && values("issuewild").next().is_some() { "issuewild" } else { "issue" };
    if values(tag).next().is_none() || values(tag).any(|value| allows(value, query)) {
        return None;
    }
    let listed: Vec<_> = values(tag).take(5).map(|value| quoted(value)).collect();
    let cause = format!(
        "The CAA records of {} do not let this CA issue for {}: they allow {}",
        set.at,
        query.name,
        listed.join(", ")
    );
    // A bare record would let every account of this CA issue, by any method, and so undo the owner's restrictions.
    let mut value = query.identities.first()?.clone();
    for (parameter, own) in [("accounturi", Some(&*query.account_url)), ("validationmethods", query.method)] {
        if let Some(own) = own.filter(|_| values(tag).any(|value| value.to_ascii_lowercase().contains(parameter))) {
            value += &format!("; {parameter}={}", if own.is_empty() { "ACCOUNT-URL" } else { own });
        }
    }
    let fix = format!("Add the record `{} CAA 0 {tag} \"{value}\"`, or use another issuer", set.at);
    Some(Diagnostic::new(Reason::SelfCheckFailed, cause, fix))
}

/// The accounts to which the records tie this CA.
pub fn accounts_named<'a>(set: &'a CaaSet, query: &'a CaaQuery) -> impl Iterator<Item = &'a str> {
    let for_this_ca =
        set.records.iter().filter(|record| record.tag.starts_with("issue") && names_this_ca(&record.value, query));
    let parameters = for_this_ca.flat_map(|record| record.value.split(';').filter_map(|part| part.split_once('=')));
    parameters.filter(|(key, _)| key.trim().eq_ignore_ascii_case("accounturi")).map(|(_, account)| account.trim())
}

fn names_this_ca(value: &str, query: &CaaQuery) -> bool {
    let ca = value.split(';').next().unwrap_or_default().trim();
    query.identities.iter().any(|own| own.eq_ignore_ascii_case(ca))
}

fn allows(value: &str, query: &CaaQuery) -> bool {
    let holds = |(key, value): (&str, &str)| match key.trim().to_ascii_lowercase().as_str() {
        "accounturi" => value.trim() == query.account_url,
        "validationmethods" => query.method.is_none_or(|method| value.split(',').any(|it| it.trim() == method)),
        _ => true,
    };
    names_this_ca(value, query) && value.split(';').filter_map(|part| part.split_once('=')).all(holds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::CaaRecord;

    #[test]
    fn the_advised_record_is_as_strict_as_those_that_are_there() {
        let (identities, account_url) = (vec!["ca.test".into()], "https://ca.test/1".into());
        let query = CaaQuery { name: "shop.example.com".into(), identities, account_url, method: Some("http-01") };
        for (there, advised) in [
            ("other.test", "ca.test"),
            ("ca.test; accounturi=https://ca.test/2", "ca.test; accounturi=https://ca.test/1"),
            ("other.test; AccountURI=https://other.test/2", "ca.test; accounturi=https://ca.test/1"),
            ("ca.test; validationmethods=dns-01", "ca.test; validationmethods=http-01"),
            (
                "ca.test; validationmethods=dns-01; accounturi=https://ca.test/1",
                "ca.test; accounturi=https://ca.test/1; validationmethods=http-01",
            ),
        ] {
            let record = |value: &str| CaaRecord { tag: "issue".into(), value: value.into() };
            let mut set = CaaSet { at: "example.com".into(), records: vec![record(there)] };
            assert!(forbids(&set, &query).unwrap().fix.contains(&format!("issue \"{advised}\"")), "{there}");
            set.records.push(record(advised));
            assert_eq!(forbids(&set, &query), None, "{there}");
        }
    }

    #[test]
    fn a_ca_may_issue_unless_the_records_name_only_others() {
        const HOST: &str = "shop.example.com";
        const WILDCARD: &str = "*.example.com";
        for (case, name, records, allowed) in [
            ("no record forbids nothing", HOST, vec![], true),
            ("nor does an address for reports", HOST, vec!["iodef mailto:a@example.com"], true),
            ("a record for another CA forbids", HOST, vec!["issue other.test"], false),
            ("one more for ours allows, in any case", HOST, vec!["issue other.test", "issue  CA.test "], true),
            ("an empty name forbids all", HOST, vec!["issue ;"], false),
            ("a wildcard goes by issue", WILDCARD, vec!["issue other.test"], false),
            ("unless there is an issuewild", WILDCARD, vec!["issue other.test", "issuewild ca.test"], true),
            ("which a host ignores", HOST, vec!["issuewild ;"], true),
            ("our account is allowed", HOST, vec!["issue ca.test; accounturi=https://ca.test/1"], true),
            ("another account is not", HOST, vec!["issue ca.test; accounturi=https://ca.test/2"], false),
            ("our challenge type is allowed", HOST, vec!["issue ca.test; validationmethods=dns-01,http-01"], true),
            ("another type is not", HOST, vec!["issue ca.test; validationmethods=dns-01"], false),
        ] {
            let record = |line: &str| {
                line.split_once(' ').map(|(tag, value)| CaaRecord { tag: tag.into(), value: value.into() })
            };
            let set = CaaSet { at: "example.com".into(), records: records.into_iter().filter_map(record).collect() };
            let (identities, account_url) = (vec!["ca.test".into()], "https://ca.test/1".into());
            let query = CaaQuery { name: name.into(), identities, account_url, method: Some("http-01") };
            assert_eq!(forbids(&set, &query).is_none(), allowed, "{case}");
        }
    }
}
