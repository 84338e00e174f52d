//! A certificate's durable state. These types are stored: docs/architecture.md describes format 1,
//! and a change to them must keep reading tests/formats.

use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::revocation_reason::RevocationReason;
use super::{
    AriWindow, Authorization, Certificate, CertificateKey, Diagnostic, Duration, KeyAlgorithm, Names, ObjectKey,
    OfferedChallenge, Preconditions, Provenance, Rank, TextList, Time, TxtValue, challenge_path, is_staging_url,
    minutes,
};
use crate::model::KeyVisibility;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredRecord {
    pub preconditions: Preconditions,
    /// The error says why this release cannot read it.
    pub content: Result<Record, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    pub namespace: ArcStr,
    pub names: Names,
    /// None where we may not read the Namespace.
    pub namespace_uid: Option<ArcStr>,
    /// The targets that may have the key.
    pub targets: Vec<Member>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unused_since: Option<Time>,
    pub choice: Option<Arc<Choice>>,
    pub current: Option<Current>,
    /// Serial numbers of the latest certificates that were replaced. None of them is adopted again.
    #[serde(skip_serializing_if = "TextList::is_empty")]
    pub replaced: TextList,
    /// Those of `replaced` that neither we nor openshift-acme ordered. Each is backed up before it is overwritten.
    #[serde(skip_serializing_if = "TextList::is_empty")]
    pub foreign: TextList,
    /// Each is stored before the CA is asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revocations: Vec<Revocation>,
    /// Serial numbers of the latest certificates that were revoked.
    #[serde(skip_serializing_if = "TextList::is_empty")]
    pub revoked: TextList,
    /// The kind of the key that waits in the Secret for the next certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_key: Option<KeyAlgorithm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Box<Order>>,
    /// The exposer names of recent challenge paths. A later order with the same path keeps the name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    /// TXT values of ended orders that may still be published.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<Leftover>,
    /// URLs of the latest authorizations that this namespace validated itself.
    #[serde(rename = "earned", skip_serializing_if = "TextList::is_empty")]
    pub own_authorizations: TextList,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Box<Dropped>>,
    pub last_attempt: Time,
    /// When the latest certificates of the current CA were issued.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub issued: Vec<Time>,
    /// When a CA last issued a certificate for these names that was no renewal. CAs limit how many there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_issued: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Box<Backoff>>,
    /// Set while orders go to a fallback issuer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Box<Fallback>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_refusal: Option<Box<KeyRefusal>>,
    /// The names that DNS-01 has validated, where `pins` would suggest that only HTTP-01 has.
    #[serde(skip_serializing_if = "TextList::is_empty")]
    pub dns01_names: TextList,
}

impl Record {
    pub fn key(&self) -> CertificateKey {
        CertificateKey::new(self.namespace.clone(), self.names.clone())
    }

    pub fn member(&self, uid: &str) -> Option<&Member> {
        self.targets.iter().find(|member| &*member.uid == uid)
    }

    /// Whether the CA has revoked it, or may have by now.
    pub fn has_revoked(&self, serial: &str) -> bool {
        self.revoked.contains(serial) || self.pending_revocations().any(|it| it.serial == serial && !it.after_replacing)
    }

    /// Whether we or openshift-acme are known to have ordered the certificate with this serial number.
    pub fn has_ordered(&self, serial: &str) -> bool {
        match self.current.as_ref().filter(|current| current.certificate.serial == serial) {
            Some(current) => current.is_ours(),
            None => self.replaced.contains(serial) && !self.foreign.contains(serial),
        }
    }

    /// Whether it is known that neither we nor openshift-acme ordered the certificate with this serial number.
    pub fn knows_as_foreign(&self, serial: &str) -> bool {
        self.foreign.contains(serial)
            || self.current.as_ref().is_some_and(|current| current.certificate.serial == serial && !current.is_ours())
    }

    pub fn pending_revocations(&self) -> impl Iterator<Item = &Revocation> {
        self.revocations.iter().filter(|revocation| revocation.done.is_none())
    }

    pub fn challenges(&self) -> &[Challenge] {
        self.order.as_ref().map_or(&[], |order| &order.challenges)
    }
}

/// Appends to one of a record's lists, and keeps the last `most`.
pub fn push_recent<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub uid: ArcStr,
    pub since: Time,
}

/// While it is pending, the record's Secret keeps the certificate and its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revocation {
    pub serial: String,
    pub not_after: Time,
    /// Where it was ordered, and by whom.
    pub directory: ArcStr,
    pub account: ArcStr,
    /// Whether it waits until no target holds the certificate.
    pub after_replacing: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<RevocationReason>,
    pub done: Option<Time>,
}

/// The last order that ended with its challenges open. Routers may serve them a while longer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub account: String,
    pub at: Time,
    /// The accounts of other orders that were dropped shortly before, each with the time of its drop.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<(String, Time)>,
}

impl Dropped {
    /// Well past the minute for which a dropped order locks its names.
    const EARLIER_KEPT_FOR: Duration = minutes(10);
    const MOST_EARLIER: usize = 8;

    pub fn after(before: Option<&Self>, account: &str, at: Time) -> Self {
        let others = before.into_iter().flat_map(|it| it.recent(at)).filter(|(other, _)| *other != account);
        let mut earlier = Vec::new();
        others.for_each(|(other, time)| push_recent(&mut earlier, (other.to_owned(), time), Self::MOST_EARLIER));
        Self { account: account.to_owned(), at, earlier }
    }

    /// Whether an order of some other account was dropped lately.
    pub fn concerns_other_than(&self, account: &str, now: Time) -> bool {
        self.recent(now).any(|(other, _)| other != account)
    }

    /// Whether the last order, or one that was dropped lately, is this account's.
    pub fn concerns(&self, account: &str, now: Time) -> bool {
        self.account == account || self.recent(now).any(|(other, _)| other == account)
    }

    /// The account and the time of each recent drop, the oldest first.
    fn recent(&self, now: Time) -> impl Iterator<Item = (&str, Time)> {
        let all = self.earlier.iter().map(|(account, at)| (&**account, *at)).chain([(&*self.account, self.at)]);
        all.filter(move |(_, at)| now < *at + Self::EARLIER_KEPT_FOR)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fallback {
    pub issuer: ObjectKey,
    /// The directory of the issuer that it stands in for.
    pub instead_of: String,
}

/// An issuer's CA has refused a key whose kind no user chose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyRefusal {
    pub issuer: ObjectKey,
    /// False if RSA was refused last.
    pub use_rsa: bool,
}

/// Which issuer was taken, and why it stays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub issuer: ObjectKey,
    pub rank: Rank,
    pub directory: String,
    /// Whether an annotation named it.
    pub named: bool,
    /// The rank of a better issuer that was already there. Only one above it counts as appearing later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<Rank>,
    /// Set for a staging issuer: when the newest production issuer that was already there had been created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest_production: Option<Time>,
}

impl Choice {
    pub fn is_staging(&self) -> bool {
        self.newest_production.is_some() || is_staging_url(&self.directory)
    }
}

/// The certificate in the record's Secret, and how it got there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Current {
    #[serde(flatten)]
    pub certificate: Arc<Certificate>,
    pub obtained: Time,
    /// The account that ordered it; None if it was adopted.
    pub account: Option<ArcStr>,
    /// For an adopted one, the CA that is to renew it.
    pub directory: Option<ArcStr>,
    pub order_url: Option<ArcStr>,
    pub profile: Option<String>,
    #[serde(rename = "window")]
    pub ari_window: Option<AriWindow>,
    /// The CA wanted it renewed as soon as it was issued. Obeying that would loop.
    #[serde(default)]
    pub born_due: bool,
    /// The CA has brought its window forward, as it does before it revokes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", rename = "windowIsUrgent")]
    pub ari_is_urgent: bool,
    /// Set before the CA is asked to revoke it.
    #[serde(default)]
    pub revoked: bool,
    /// None if we ordered it, or an earlier release adopted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Arc<Provenance>>,
    /// Whether a staging issuer made it. The record's choice cannot tell once an order has gone to another CA.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub staging: bool,
    /// Set if a fallback issuer made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Box<Fallback>>,
    /// Where an adopted key was found. None if we made the key, or if an earlier release adopted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_in: Option<KeyVisibility>,
    /// Whether the user's settings sent this order to another CA than the last certificate's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moved: bool,
    /// How many certificates in a row, just before this one, a router or the trust check refused.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rejections: u8,
}

fn is_zero(count: &u8) -> bool {
    *count == 0
}

impl Current {
    /// Whether this record or another of ours ordered it. Unlike a status, a tenant cannot forge that.
    pub fn is_made_by_us(&self) -> bool {
        self.account.is_some() || (self.order_url.is_some() && self.provenance.is_none())
    }

    /// Whether we or openshift-acme made its key. An adoption with no `found_in` took any order in the status for
    /// evidence, even one that had failed.
    pub fn is_ours(&self) -> bool {
        self.is_made_by_us() || (self.order_url.is_some() && self.found_in.is_some())
    }

    /// Whether the CA that is to renew it has made it. A bought certificate belongs to no issuer.
    pub fn belongs_to_its_issuer(&self) -> bool {
        self.provenance.as_ref().zip(self.directory.as_ref()).is_none_or(|(found, directory)| found.is_from(directory))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub url: String,
    pub issuer: ObjectKey,
    pub account: String,
    pub thumbprint: String,
    pub profile: Option<String>,
    #[serde(flatten)]
    pub request: RequestDigest,
    pub started: Time,
    /// How many seconds the CA's clock was from ours.
    #[serde(default)]
    pub clock_skew: u64,
    /// Why the certificate leaves the CA that it had, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer_change: Option<String>,
    /// One for each name that needs validating.
    #[serde(rename = "proofs")]
    pub challenges: Vec<Challenge>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub name: String,
    pub authorization: String,
    #[serde(rename = "challenge")]
    pub url: String,
    pub method: Method,
    /// Set before the CA is asked to validate.
    pub accepted: bool,
    /// What the self check saw, if the CA was asked all the same.
    #[serde(rename = "doubt", default, skip_serializing_if = "Option::is_none")]
    pub self_check_failure: Option<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Method {
    Http01(Http01Challenge),
    Dns01(Box<TxtValue>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Http01Challenge {
    pub token: String,
    pub answer: String,
    pub exposer: String,
}

impl Http01Challenge {
    pub fn path(&self) -> String {
        challenge_path(&self.token)
    }
}

impl Challenge {
    /// One that the CA has not been asked to validate yet.
    pub fn new(given: &Authorization, offered: &OfferedChallenge, method: Method) -> Self {
        let (name, authorization, url) = (given.name.clone(), given.url.clone(), offered.url.clone());
        Self { name, authorization, url, method, accepted: false, self_check_failure: None }
    }

    pub fn http(&self) -> Option<&Http01Challenge> {
        match &self.method {
            Method::Http01(http) => Some(http),
            Method::Dns01(_) => None,
        }
    }

    pub fn txt(&self) -> Option<&TxtValue> {
        match &self.method {
            Method::Http01(_) => None,
            Method::Dns01(txt) => Some(txt),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub host: String,
    pub token: String,
    pub exposer: String,
    /// The version of the record that first held this name. None until that record is written again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftover {
    pub txt: TxtValue,
    pub since: Time,
}

/// Digests of what was asked of the CA.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestDigest {
    /// Of the target's settings and the whole issuer. An older replica reads only this during an upgrade.
    #[serde(rename = "request")]
    pub whole: String,
    /// Of only what an order for these names depends on.
    #[serde(rename = "requestEssentials", default, skip_serializing_if = "Option::is_none")]
    pub essentials: Option<String>,
}

impl RequestDigest {
    pub fn matches(&self, other: &Self) -> bool {
        self.whole == other.whole || (self.essentials.is_some() && self.essentials == other.essentials)
    }
}

/// Why the last attempt failed, and when the next may be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backoff {
    pub problem: Diagnostic,
    /// What was wrong with single names.
    #[serde(default)]
    pub names: Vec<(String, Diagnostic)>,
    pub at: Time,
    pub until: Time,
    /// Attempts that failed in a row.
    pub failures: u32,
    /// When the latest validations failed.
    #[serde(default)]
    pub failed_validations: Vec<Time>,
    /// Asking for something else ends the wait.
    #[serde(flatten)]
    pub request: RequestDigest,
    /// Whether our own check was failing, so that its passing is news.
    pub check_failed: bool,
    pub limit: Option<RateLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateLimit {
    pub account: String,
    pub scope: Scope,
}

/// What a CA's limit holds back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    /// Every request of the account, and so orders that are under way too.
    Requests,
    /// All its new orders.
    Account,
    Domain(String),
    Name(String),
    /// This exact set of names.
    Certificate,
}

impl Scope {
    pub fn is_whole_account(&self) -> bool {
        matches!(self, Self::Requests | Self::Account)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drop_is_remembered_for_a_while_after_one_of_another_account() {
        let at = |minute: u64| Time::default() + minutes(minute);
        let first = Dropped::after(None, "live", at(0));
        let second = Dropped::after(Some(&first), "own", at(5));
        let again = Dropped::after(Some(&second), "own", at(6));

        assert_eq!(again.earlier, [("live".to_owned(), at(0))]);
        assert_eq!([9, 10].map(|minute| again.concerns("live", at(minute))), [true, false]);
        assert!(again.concerns("own", at(60)) && !again.concerns("third", at(6)));
        assert_eq!(["live", "own"].map(|account| first.concerns_other_than(account, at(1))), [false, true]);
        assert!(!first.concerns_other_than("own", at(10)));
    }
}
