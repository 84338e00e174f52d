//! A certificate's durable state. These types are stored: docs/dev/architecture.md describes format 1,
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
    /// The record, or why this release cannot read it.
    pub content: Result<Record, String>,
    /// The revocations that an admin has asked for, in annotations on the record itself.
    pub requests: Option<Box<super::Settings>>,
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
    /// The serial numbers in `replaced` that neither we nor openshift-acme ordered.
    /// Such a certificate is backed up before it is overwritten.
    #[serde(skip_serializing_if = "TextList::is_empty")]
    pub foreign: TextList,
    /// The latest certificates that we ordered and have replaced. The Secret keeps them, with no key, for revocation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub superseded: Vec<Superseded>,
    /// When a key was erased, because its namespace had been deleted and created again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discarded_at: Option<Time>,
    /// Requested revocations. Each is stored here before the CA is asked.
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
    /// Whether the certificate of `first_issued` was new only to its CA, and renewed one of ours from another.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub first_was_renewal: bool,
    /// When a revoked certificate was last replaced despite the limit on early renewals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spared_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Box<Backoff>>,
    /// Set while orders go to a fallback issuer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Box<Fallback>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_refusal: Option<Box<KeyRefusal>>,
    /// Names that DNS-01 has validated and that also have a pin. A pin alone is taken to mean that HTTP-01 was used.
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

    /// Whether the certificate with this serial number must not be served: it is revoked, or its owner wanted that.
    pub fn has_revoked(&self, serial: &str) -> bool {
        self.revoked.contains(serial) || self.revocation_of(serial).is_some_and(|it| !it.after_replacing)
    }

    pub fn revocation_of(&self, serial: &str) -> Option<&Revocation> {
        self.revocations.iter().find(|it| it.serial == serial)
    }

    /// Whether the record still has what it takes to revoke this serial number.
    pub fn can_revoke(&self, serial: &str) -> bool {
        self.current.as_ref().is_some_and(|it| it.certificate.serial == serial)
            || self.superseded.iter().any(|it| *it.serial == *serial)
    }

    /// The issuer that made the current certificate, or else the one that is to renew it.
    pub fn issuer(&self) -> Option<&ObjectKey> {
        let by_fallback = self.current.as_ref().and_then(|current| Some(&current.fallback.as_ref()?.issuer));
        by_fallback.or(self.choice.as_ref().map(|choice| &choice.issuer))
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

    /// Whether the current certificate is revoked, or is to be once it has been replaced.
    pub fn is_revoking_current(&self) -> bool {
        self.current.as_ref().is_some_and(|current| {
            current.revoked || self.pending_revocations().any(|it| it.serial == current.certificate.serial)
        })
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Superseded {
    pub serial: Box<str>,
    pub not_after: Time,
    pub key_id: u64,
    pub directory: ArcStr,
    pub account: ArcStr,
}

/// A request to revoke a certificate. While it is pending, the record's Secret keeps that certificate and its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revocation {
    pub serial: String,
    pub not_after: Time,
    /// The directory of the CA that issued the certificate or, if it was adopted, of the CA to ask next.
    pub directory: ArcStr,
    /// The account that ordered it. None if it was adopted, and then only its own key may sign the request.
    pub account: Option<ArcStr>,
    /// Whether the revocation waits until nothing holds or serves the certificate.
    pub after_replacing: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<RevocationReason>,
    pub done: Option<Time>,
    /// See [`Certificate::key_id`].
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub key_id: u64,
    /// Whether the key was gone when the revocation was asked for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_keyless: bool,
    /// The directories of the CAs that have refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<ArcStr>,
    /// Why it is not revoked, once no CA is left to ask.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

impl Revocation {
    /// Whether this revocation takes the certificate out of service too, since it has the same key.
    pub fn condemns(&self, certificate: &Certificate) -> bool {
        !self.after_replacing
            && self.key_id != 0
            && self.key_id == certificate.key_id
            && (self.reason == Some(RevocationReason::KeyCompromise) || self.serial == certificate.serial)
    }
}

/// The last order that ended while its HTTP-01 challenges were open. Routers may serve them a while longer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub account: String,
    pub at: Time,
    /// The accounts of other orders that were dropped shortly before, each with the time of its drop.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<(String, Time)>,
}

impl Dropped {
    /// How long a drop counts as recent. This is well past the minute for which a dropped order locks its names.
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
    /// Whether to make an RSA key next. False if the last key that the CA refused was RSA.
    pub use_rsa: bool,
}

/// The issuer that was chosen for a certificate, and the facts that decide whether a later issuer replaces it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub issuer: ObjectKey,
    pub rank: Rank,
    pub directory: String,
    /// Whether an annotation named it.
    pub named: bool,
    /// The rank of the best issuer at the time, if a lower one was chosen.
    /// Only an issuer that outranks it counts as new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<Rank>,
    /// If a staging issuer was chosen: the creation time of the newest production issuer that existed then.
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
    /// The directory URL of the CA that issued the certificate or, if it was adopted, of the CA that is to renew it.
    pub directory: Option<ArcStr>,
    pub order_url: Option<ArcStr>,
    pub profile: Option<String>,
    #[serde(rename = "window")]
    pub ari_window: Option<AriWindow>,
    /// Whether the ARI window was already open at issuance. Following such a window would renew in a loop.
    #[serde(default)]
    pub born_due: bool,
    /// The CA has brought its window forward, as it does before it revokes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", rename = "windowIsUrgent")]
    pub ari_is_urgent: bool,
    /// Whether the certificate counts as revoked. It is set before the CA is asked.
    #[serde(default)]
    pub revoked: bool,
    /// Where an adopted certificate came from. None if we ordered it, or if an earlier release adopted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Arc<Provenance>>,
    /// Whether a staging issuer made the certificate.
    /// `Record::choice` cannot tell once a later order goes to another CA.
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
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub rejections: u8,
    /// Whether this renewal ends when the last certificate did, because the CA's chain ends then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_capped: bool,
    /// Whether a tenant's own issuer made it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_tenant: bool,
    /// The second of each hour at which the install's waves of renewals start. None if an earlier release stored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wave: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missed_chain: Option<Box<MissedChain>>,
    /// For the audit trail: the URL of `account`, and why the certificate was ordered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account_url: Option<ArcStr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<ArcStr>,
    /// The page on which the CA explains its renewal window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ari_explanation: Option<ArcStr>,
}

/// An issuer's `preferredChain` that the CA did not offer, and the roots that it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissedChain {
    pub wanted: String,
    pub offered: Vec<String>,
}

impl Current {
    /// Whether we ordered the certificate, for this record or another. Unlike a status, a tenant cannot forge this.
    pub fn is_made_by_us(&self) -> bool {
        self.account.is_some() || (self.order_url.is_some() && self.provenance.is_none())
    }

    /// Whether we or openshift-acme made the key. An order URL counts only with `found_in`, since releases without that
    /// field copied the URL from the status even if that order had failed.
    pub fn is_ours(&self) -> bool {
        self.is_made_by_us() || (self.order_url.is_some() && self.found_in.is_some())
    }

    /// Whether we ordered it from a shared issuer. Anyone can paste a certificate in, or have their own CA issue one.
    pub fn is_from_shared_issuer(&self) -> bool {
        self.account.is_some() && !self.by_tenant
    }

    /// Whether the certificate was issued by the CA that is to renew it. A bought certificate belongs to no issuer.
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
    /// Why this order goes to another CA than the present certificate's, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer_change: Option<String>,
    /// Why it was placed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// One for each name that needs validating.
    #[serde(rename = "proofs")]
    pub challenges: Vec<Challenge>,
}

impl Order {
    /// What our own check found wrong with a challenge that the CA was asked about all the same.
    pub fn self_check_failure(&self) -> Option<&Diagnostic> {
        self.challenges.iter().find_map(|challenge| challenge.self_check_failure.as_ref())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub name: String,
    pub authorization: String,
    #[serde(rename = "challenge")]
    pub url: String,
    pub method: Method,
    /// Whether the CA may have been asked to validate. It is stored before the request is sent.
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
    /// A challenge that the CA has not been asked to validate yet.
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
    /// The resourceVersion of the record that first held this pin. None until that record is written again.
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
    /// A digest of the target's settings and the whole issuer. During an upgrade, an older replica reads only this one.
    #[serde(rename = "request")]
    pub whole: String,
    /// A digest of only the settings that an order for these names depends on.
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
    /// The problem of each name that failed individually.
    #[serde(default)]
    pub names: Vec<(String, Diagnostic)>,
    pub at: Time,
    pub until: Time,
    /// Attempts that failed in a row.
    pub failures: u32,
    /// When the latest validations failed.
    #[serde(default)]
    pub failed_validations: Vec<Time>,
    /// What the failed attempt asked for. The back-off ends early when the request changes.
    #[serde(flatten)]
    pub request: RequestDigest,
    /// Whether the self check was failing too. If so, a check that passes can end the back-off early.
    pub check_failed: bool,
    pub limit: Option<RateLimit>,
    /// The account that made the attempt. Another account need not wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// Whether the CA named no end for `limit`, so that `until` is only our guess.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_open_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateLimit {
    pub account: String,
    pub scope: Scope,
}

/// What a CA's rate limit blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    /// Every request of the account, and so orders that are under way too.
    Requests,
    /// All new orders of the account.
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
