//! A model of one CA. Like Let's Encrypt, it can hand an account the same order and authorization again.

use std::collections::{BTreeMap, BTreeSet};

use lab::promises::Fact;
use route_acme::model::*;

use super::cas::BAD_CHAIN;

#[derive(Clone, Default)]
pub struct CaBehaviour {
    pub reuses_orders: bool,
    pub reuses_authorizations: bool,
    /// Gives a new order the token of the last one that was left open.
    pub repeats_tokens: bool,
    /// As step-ca does.
    pub ignores_deactivation: bool,
    pub validation_takes: Duration,
    pub issuing_takes: Duration,
    /// As Let's Encrypt does by an hour.
    pub backdates: Duration,
    /// It offers renewal information (ARI), and wants to be asked this often.
    pub ari_interval: Option<Duration>,
    pub refuses_replaces: bool,
    pub profiles: Vec<&'static str>,
    /// Its answer to a finalize with any other key than RSA.
    pub refuses_ecdsa: Option<Failure>,
}

/// The ways in which one step of an order fails while the rest of the CA works.
#[derive(Clone, Copy, Debug)]
pub enum Breakdown {
    Answers(Matcher, u16),
    ValidatorsDown,
    StaysValidating,
    /// Finalize gets 500, and the order turns invalid.
    SignerDown,
    StaysProcessing,
}

pub struct CaAuthorization {
    pub name: String,
    pub token: String,
    /// The thumbprint of the account that it belongs to.
    pub account: String,
    pub status: AuthorizationStatus,
    pub by_dns: bool,
    error: Option<CaError>,
    expires: Time,
}

pub struct CaOrder {
    pub at: Time,
    pub names: Names,
    pub profile: Option<String>,
    pub replaces: Option<String>,
    account: String,
    authorizations: Vec<usize>,
    /// Its place in `Ca::issued`.
    issued: Option<usize>,
    error: Option<CaError>,
}

pub struct Issued {
    pub at: Time,
    pub certificate: Certificate,
    pub key: u64,
    account: String,
    window: AriWindow,
}

#[derive(Default)]
pub struct Ca {
    pub name: String,
    pub behaviour: CaBehaviour,
    pub down: bool,
    pub breakdown: Option<Breakdown>,
    /// What it issues now comes with a chain that leads to no root.
    pub sends_bad_chains: bool,
    /// When its intermediate expires, and with it every chain.
    pub chain_ends: Option<Time>,
    /// Until then it refuses new orders.
    pub limited_until: Time,
    /// Until then it refuses every request about an order that exists.
    pub throttled_until: Time,
    /// It does so with a 429 that has no problem document.
    pub throttles_with_bare_429: bool,
    pub throttled: usize,
    /// Every validation fails with this, whatever the host answers.
    pub validation_error: Option<CaError>,
    /// Thumbprints.
    pub accounts: BTreeSet<String>,
    pub orders: Vec<CaOrder>,
    pub authorizations: Vec<CaAuthorization>,
    pub failed_validations: Vec<Time>,
    pub issued: Vec<Issued>,
    /// Serial numbers.
    pub revoked: BTreeSet<String>,
    /// Every request that was sent to it, whether or not it was granted.
    pub requests: Vec<(Time, CaRequest)>,
    pub facts: Vec<Fact>,
    /// Its serial numbers begin with this, so that no two CAs share one.
    serial_prefix: usize,
    latest_order: BTreeMap<(String, Names), usize>,
    latest_authorization: BTreeMap<(String, String), usize>,
    next_failures: Vec<(Matcher, Failure)>,
}

pub type Matcher = fn(&CaRequest) -> bool;

/// By the host's first letters: `day6`, `day45`, or else 90 days.
fn lifetime(names: &Names) -> Duration {
    let typed = names[0].strip_prefix("day").and_then(|rest| rest.split('-').next()?.parse().ok());
    days(typed.unwrap_or(90))
}

/// The index with which the URL of an order, authorization or challenge ends.
pub fn index_in(url: &str) -> usize {
    url.rsplit('/').next().unwrap().parse().unwrap()
}

pub fn refusal(status: u16, kind: AcmeError, detail: &str) -> Failure {
    Failure::Ca { status, error: Box::new(CaError::new(kind, detail)), retry_after: None }
}

/// With no detail, a bare 429.
pub fn rate_limit(retry_after: Duration, detail: Option<&str>) -> Failure {
    let retry_after = Some(retry_after);
    match detail {
        Some(detail) => {
            Failure::Ca { status: 429, error: CaError::new(AcmeError::RateLimited, detail).into(), retry_after }
        }
        None => {
            Failure::Unavailable { problem: Diagnostic::new(Reason::RateLimited, "Status 429", "Wait"), retry_after }
        }
    }
}

fn server_internal() -> CaError {
    CaError::new("serverInternal".into(), "a part of the CA is down")
}

fn server_error() -> Failure {
    Failure::ServerError(wording::ca_failed("status 500"))
}

fn unauthorized() -> Failure {
    refusal(403, AcmeError::from("unauthorized"), "it belongs to another account")
}

impl Ca {
    pub fn new(name: &str, serial_prefix: usize) -> Self {
        Self { name: name.to_owned(), serial_prefix, ..Self::default() }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}/{path}", self.name)
    }

    pub fn certificates(&self) -> Vec<Certificate> {
        self.issued.iter().map(|issued| issued.certificate.clone()).collect()
    }

    /// When it was sent each request of this kind.
    pub fn times_of(&self, matches: Matcher) -> Vec<Time> {
        self.requests.iter().filter(|(_, request)| matches(request)).map(|(at, _)| *at).collect()
    }

    pub fn fail_next(&mut self, matches: Matcher, failure: Failure) {
        self.next_failures.push((matches, failure));
    }

    /// Logs the request, and fails it if an outage, a rate limit or a test says so.
    pub fn receive(&mut self, request: &CaRequest, now: Time) -> Result<(), Failure> {
        self.requests.push((now, request.clone()));
        if self.down {
            return Err(Failure::unavailable(Diagnostic::new(Reason::CAUnavailable, "It does not answer", "Wait")));
        } else if let Some(Breakdown::Answers(matches, status)) = self.breakdown
            && matches(request)
        {
            return Err(if status == 500 {
                server_error()
            } else {
                Failure::unavailable(wording::ca_failed("status 503"))
            });
        } else if let Some(index) = self.next_failures.iter().position(|(matches, _)| matches(request)) {
            return Err(self.next_failures.remove(index).1);
        }
        match request {
            CaRequest::PlaceOrder { .. } if now < self.limited_until => {
                Err(rate_limit(self.limited_until.since(now), Some("too many new orders from this account")))
            }
            CaRequest::OpenAccount { .. } | CaRequest::PlaceOrder { .. } | CaRequest::ReadAri { .. } => Ok(()),
            _ if now < self.throttled_until => {
                self.throttled += 1;
                let detail = (!self.throttles_with_bare_429).then_some("too many certificates already issued");
                Err(rate_limit(self.throttled_until.since(now), detail))
            }
            _ => Ok(()),
        }
    }

    pub fn place(
        &mut self,
        account: &str,
        names: Names,
        profile: Option<String>,
        replaces: Option<String>,
        now: Time,
    ) -> Result<OrderView, Failure> {
        // `io` leaves the field out for a CA that has no ARI.
        let replaces = replaces.filter(|_| self.behaviour.ari_interval.is_some());
        if replaces.is_some() && self.behaviour.refuses_replaces {
            return Err(refusal(409, AcmeError::from("alreadyReplaced"), "this certificate has a replacement order"));
        } else if let Some(unknown) = profile.as_deref().filter(|profile| !self.behaviour.profiles.contains(profile)) {
            return Err(refusal(400, AcmeError::InvalidProfile, &format!("there is no profile {unknown}")));
        }
        let can_reuse = |index: &usize| {
            self.behaviour.reuses_orders
                && self.orders[*index].profile == profile
                && matches!(self.status(*index, now), OrderStatus::Pending | OrderStatus::Ready)
        };
        let key = (account.to_owned(), names.clone());
        let index = self.latest_order.get(&key).copied().filter(can_reuse).unwrap_or_else(|| {
            let authorizations = names.iter().map(|name| self.authorization_for(account, name, now)).collect();
            let (account, names) = key.clone();
            self.orders.push(CaOrder {
                at: now,
                names,
                profile,
                replaces,
                account,
                authorizations,
                issued: None,
                error: None,
            });
            self.orders.len() - 1
        });
        self.latest_order.insert(key, index);
        let view = self.view(index, true, now);
        self.facts.push(Fact::OrderPlaced {
            url: view.url.clone(),
            account: self.url(account),
            names: names.to_vec(),
            authorizations: view.authorizations.iter().flatten().map(|given| given.url.clone()).collect(),
        });
        Ok(view)
    }

    fn authorization_for(&mut self, account: &str, name: &str, now: Time) -> usize {
        let (key, next) = ((account.to_owned(), name.to_owned()), self.authorizations.len());
        let mut token = format!("{}{next}", self.name);
        if let Some(index) =
            self.latest_authorization.get(&key).filter(|index| now < self.authorizations[**index].expires)
        {
            let latest = &self.authorizations[*index];
            match latest.status {
                AuthorizationStatus::Valid if self.behaviour.reuses_authorizations => return *index,
                AuthorizationStatus::Pending if self.behaviour.repeats_tokens => token.clone_from(&latest.token),
                _ => {}
            }
        }
        let ((account, name), status, expires) = (key.clone(), AuthorizationStatus::Pending, now + days(30));
        self.authorizations.push(CaAuthorization { name, token, account, status, by_dns: false, error: None, expires });
        self.latest_authorization.insert(key, next);
        next
    }

    fn status(&self, index: usize, now: Time) -> OrderStatus {
        use AuthorizationStatus::{Ended, Invalid, Pending, Validating};
        let order = &self.orders[index];
        let any = |wanted: &[AuthorizationStatus]| {
            order.authorizations.iter().any(|index| wanted.contains(&self.authorizations[*index].status))
        };
        match order.issued {
            Some(issued) if now < self.issued[issued].at + self.behaviour.issuing_takes => OrderStatus::Processing,
            Some(_) if matches!(self.breakdown, Some(Breakdown::StaysProcessing)) => OrderStatus::Processing,
            Some(_) => OrderStatus::Valid,
            None if order.error.is_some() => OrderStatus::Invalid,
            None if now >= order.at + days(7) || any(&[Invalid, Ended]) => OrderStatus::Invalid,
            None if any(&[Pending, Validating]) => OrderStatus::Pending,
            None => OrderStatus::Ready,
        }
    }

    /// The index of the order at this URL, which must be this CA's and this account's.
    pub fn find_order(&self, account: &str, url: &str) -> Result<usize, Failure> {
        let index = index_in(url);
        let is_own = url.starts_with(&self.url("")) && self.orders[index].account == account;
        is_own.then_some(index).ok_or_else(unauthorized)
    }

    /// The same for the URL of an authorization or of one of its challenges.
    pub fn find_authorization(&self, account: &str, url: &str) -> Result<usize, Failure> {
        let index = index_in(url);
        let is_own = url.starts_with(&self.url("")) && self.authorizations[index].account == account;
        is_own.then_some(index).ok_or_else(unauthorized)
    }

    pub fn view(&self, index: usize, with_authorizations: bool, now: Time) -> OrderView {
        let status = self.status(index, now);
        let describe = |index: &usize| {
            let authorization = &self.authorizations[*index];
            let challenge = |kind: &str| {
                Some(OfferedChallenge { url: self.url(&format!("{kind}/{index}")), token: authorization.token.clone() })
            };
            Authorization {
                url: self.url(&format!("authz/{index}")),
                name: authorization.name.clone(),
                status: authorization.status,
                http01: challenge("http"),
                dns01: challenge("dns"),
                error: authorization.error.clone(),
            }
        };
        let authorizations = (with_authorizations || status == OrderStatus::Invalid)
            .then(|| self.orders[index].authorizations.iter().map(describe).collect());
        let error = self.orders[index].error.clone();
        OrderView { url: self.url(&format!("order/{index}")), status, authorizations, error, retry_after: None }
    }

    /// Returns whether a validation begins.
    pub fn accept(&mut self, index: usize, by_dns: bool) -> bool {
        let authorization = &mut self.authorizations[index];
        let begins = authorization.status == AuthorizationStatus::Pending;
        if begins {
            (authorization.status, authorization.by_dns) = (AuthorizationStatus::Validating, by_dns);
            self.facts.push(Fact::ValidationRequested { authorization: self.url(&format!("authz/{index}")) });
        }
        begins
    }

    pub fn end_validation(&mut self, index: usize, answered: bool, now: Time) {
        let authorization = &mut self.authorizations[index];
        let is_stuck = matches!(self.breakdown, Some(Breakdown::StaysValidating));
        if authorization.status == AuthorizationStatus::Validating && !is_stuck {
            let internal = matches!(self.breakdown, Some(Breakdown::ValidatorsDown)).then(server_internal);
            let no_answer = (!answered).then(|| CaError::new(AcmeError::Connection, "no answer"));
            authorization.error = internal.or(self.validation_error.clone()).or(no_answer);
            let failed = authorization.error.is_some();
            authorization.status = if failed { AuthorizationStatus::Invalid } else { AuthorizationStatus::Valid };
            self.failed_validations.extend(failed.then_some(now));
        }
    }

    pub fn finalize(
        &mut self,
        index: usize,
        key: u64,
        key_algorithm: Option<KeyAlgorithm>,
        now: Time,
    ) -> Result<OrderView, Failure> {
        if self.status(index, now) != OrderStatus::Ready {
            return Err(refusal(403, AcmeError::OrderNotReady, "the order is not ready"));
        } else if let Some(refusal) =
            self.behaviour.refuses_ecdsa.clone().filter(|_| !key_algorithm.is_some_and(KeyAlgorithm::is_rsa))
        {
            return Err(refusal);
        }
        let order = &mut self.orders[index];
        if matches!(self.breakdown, Some(Breakdown::SignerDown)) {
            order.error = Some(server_internal());
            return Err(server_error());
        }
        let (serial, lifetime) = (format!("{:x}{:06x}", self.serial_prefix, self.issued.len()), lifetime(&order.names));
        let not_before = (now - self.behaviour.backdates).whole_seconds();
        let lifetime = self.chain_ends.map_or(lifetime, |end| lifetime.min(end.since(not_before)));
        let certificate = Certificate {
            fingerprint: if self.sends_bad_chains { format!("{serial}{BAD_CHAIN}") } else { serial.clone() },
            ari_id: Some(format!("{}.{serial}", self.name)),
            serial,
            names: order.names.clone(),
            not_before,
            not_after: not_before + lifetime,
            key_algorithm,
            key_id: key,
            self_signed: false,
        };
        let start = not_before + lifetime * 2 / 3;
        let window = AriWindow { start, end: start + lifetime / 45 };
        order.issued = Some(self.issued.len());
        self.issued.push(Issued { at: now, certificate, key, account: order.account.clone(), window });
        let view = self.view(index, false, now);
        self.facts.push(Fact::Finalized { order: view.url.clone(), lifetime: lifetime.as_secs() as i64 });
        Ok(view)
    }

    pub fn issued_for(&self, order: usize) -> Option<&Issued> {
        Some(&self.issued[self.orders[order].issued?])
    }

    /// The place in `issued` of the certificate with this serial number.
    pub fn position(&self, serial: &str) -> Option<usize> {
        let digits = serial.strip_prefix(&format!("{:x}", self.serial_prefix))?;
        let index = usize::from_str_radix(digits, 16).ok()?;
        (self.issued.get(index)?.certificate.serial == serial).then_some(index)
    }

    /// With no account, the certificate's own key has signed the request.
    pub fn revoke(&mut self, account: Option<&String>, serial: &str) -> Result<(), Failure> {
        self.position(serial)
            .filter(|index| account.is_none_or(|account| self.issued[*index].account == *account))
            .ok_or_else(unauthorized)?;
        let is_news = self.revoked.insert(serial.to_owned());
        is_news.then_some(()).ok_or_else(|| refusal(400, AcmeError::AlreadyRevoked, "it is revoked already"))
    }

    /// Empty if it has no ARI, or did not issue that certificate.
    pub fn advice(&self, ari_id: &str) -> AriAdvice {
        let retry_after = self.behaviour.ari_interval;
        let known = ari_id.split_once('.').and_then(|(_, serial)| self.position(serial));
        AriAdvice {
            window: retry_after.and(known).map(|index| self.issued[index].window),
            retry_after,
            explanation: Some(self.url("why").into()),
        }
    }

    /// As a CA does before it revokes a batch of certificates.
    pub fn pull_window_forward(&mut self, certificate: &Certificate, now: Time) {
        let index = self.position(&certificate.serial).expect("this CA issued it");
        self.issued[index].window = AriWindow { start: now - hours(2), end: now - hours(1) };
        self.facts.push(Fact::RenewalAdvised { serial: certificate.serial.clone() });
    }
}
