//! A model of a CA that, like Let's Encrypt, hands one account the same order and authorization again.

use std::collections::BTreeMap;

use lab::promises::Fact;
use route_acme::model::*;

pub const THUMBPRINT: &str = "thumbprint";

#[derive(Clone, Default)]
pub struct Habits {
    pub reuses_orders: bool,
    pub reuses_authorizations: bool,
    /// Gives a new order the token of the last one that was left open.
    pub repeats_tokens: bool,
    pub validation_takes: Duration,
    pub issuing_takes: Duration,
    /// As Let's Encrypt does by an hour.
    pub backdates: Duration,
}

pub struct Grant {
    pub name: String,
    pub token: String,
    pub status: AuthorizationStatus,
    pub by_dns: bool,
    expires: Time,
}

struct CaOrder {
    names: Names,
    grants: Vec<usize>,
    expires: Time,
    /// The key, the certificate and when it is ready.
    issued: Option<(u64, Certificate, Time)>,
}

#[derive(Default)]
pub struct Ca {
    pub habits: Habits,
    pub down: bool,
    /// Until then it refuses new orders.
    pub limited_until: Time,
    /// Until then it refuses every request about an order that exists.
    pub throttled_until: Time,
    /// It does so with a bare 429.
    pub throttles_tersely: bool,
    pub throttled: usize,
    pub grants: Vec<Grant>,
    orders: Vec<CaOrder>,
    latest_order: BTreeMap<Names, usize>,
    latest_grant: BTreeMap<String, usize>,
    pub failed_validations: Vec<Time>,
    pub issued: Vec<(Time, Names)>,
    pub facts: Vec<Fact>,
}

/// By the host's first letters: `day6`, `day45`, or else 90 days.
fn lifetime(names: &Names) -> Duration {
    let typed = names[0].strip_prefix("day").and_then(|rest| rest.split('-').next()?.parse().ok());
    days(typed.unwrap_or(90))
}

pub fn number(url: &str) -> usize {
    url.rsplit('/').next().unwrap().parse().unwrap()
}

pub fn refusal(status: u16, kind: AcmeError, detail: &str, retry_after: Option<Duration>) -> Failure {
    Failure::Ca { status, error: Box::new(CaError::new(kind, detail)), retry_after }
}

impl Ca {
    pub fn orders(&self) -> usize {
        self.orders.len()
    }

    pub fn throttle(&mut self, request: &CaRequest, now: Time) -> Result<(), Failure> {
        if now >= self.throttled_until
            || matches!(request, CaRequest::OpenAccount { .. } | CaRequest::PlaceOrder { .. })
        {
            return Ok(());
        }
        self.throttled += 1;
        let retry_after = Some(self.throttled_until.since(now));
        if self.throttles_tersely {
            return Err(Failure::Unavailable {
                problem: Problem::new(Reason::RateLimited, "Status 429", "Wait"),
                retry_after,
            });
        }
        Err(refusal(429, AcmeError::RateLimited, "too many certificates already issued", retry_after))
    }

    pub fn place(&mut self, names: &Names, now: Time) -> Result<OrderView, Failure> {
        if now < self.limited_until {
            return Err(refusal(
                429,
                AcmeError::RateLimited,
                "too many new orders from this account",
                Some(self.limited_until.since(now)),
            ));
        }
        let is_open = |index: &usize| matches!(self.status(*index, now), OrderStatus::Pending | OrderStatus::Ready);
        let reused = self.latest_order.get(names).copied().filter(|index| self.habits.reuses_orders && is_open(index));
        let index = reused.unwrap_or_else(|| {
            let grants = names.iter().map(|name| self.grant_for(name, now)).collect();
            self.orders.push(CaOrder { names: names.clone(), grants, expires: now + days(7), issued: None });
            self.orders.len() - 1
        });
        self.latest_order.insert(names.clone(), index);
        let view = self.view(index, true, now);
        let authorizations = view.authorizations.iter().flatten().map(|given| given.url.clone()).collect();
        self.facts.push(Fact::OrderPlaced {
            url: view.url.clone(),
            account: "account".into(),
            names: names.to_vec(),
            authorizations,
        });
        Ok(view)
    }

    fn grant_for(&mut self, name: &str, now: Time) -> usize {
        let mut token = format!("token{}", self.grants.len());
        if let Some(index) = self.latest_grant.get(name).filter(|index| now < self.grants[**index].expires) {
            match self.grants[*index].status {
                AuthorizationStatus::Valid if self.habits.reuses_authorizations => return *index,
                AuthorizationStatus::Pending if self.habits.repeats_tokens => {
                    token.clone_from(&self.grants[*index].token)
                }
                _ => {}
            }
        }
        let status = AuthorizationStatus::Pending;
        self.grants.push(Grant { name: name.to_owned(), token, status, by_dns: false, expires: now + days(30) });
        self.latest_grant.insert(name.to_owned(), self.grants.len() - 1);
        self.grants.len() - 1
    }

    fn status(&self, index: usize, now: Time) -> OrderStatus {
        let order = &self.orders[index];
        let any = |wanted: &[AuthorizationStatus]| {
            order.grants.iter().any(|grant| wanted.contains(&self.grants[*grant].status))
        };
        match &order.issued {
            Some((_, _, ready)) if now < *ready => OrderStatus::Processing,
            Some(_) => OrderStatus::Valid,
            None if now >= order.expires || any(&[AuthorizationStatus::Invalid, AuthorizationStatus::Ended]) => {
                OrderStatus::Invalid
            }
            None if any(&[AuthorizationStatus::Pending, AuthorizationStatus::Validating]) => OrderStatus::Pending,
            None => OrderStatus::Ready,
        }
    }

    pub fn view(&self, index: usize, with_authorizations: bool, now: Time) -> OrderView {
        let status = self.status(index, now);
        let authorization = |index: &usize| {
            let grant = &self.grants[*index];
            let challenge = |kind: &str| {
                Some(OfferedChallenge { url: format!("https://ca/{kind}/{index}"), token: grant.token.clone() })
            };
            let error = CaError::new(AcmeError::Connection, "no answer");
            Authorization {
                url: format!("https://ca/authz/{index}"),
                name: grant.name.clone(),
                status: grant.status,
                http01: challenge("http"),
                dns01: challenge("dns"),
                error: (grant.status == AuthorizationStatus::Invalid).then_some(error),
            }
        };
        let authorizations = (with_authorizations || status == OrderStatus::Invalid)
            .then(|| self.orders[index].grants.iter().map(authorization).collect());
        OrderView { url: format!("https://ca/order/{index}"), status, authorizations, error: None, retry_after: None }
    }

    /// Returns whether a validation begins.
    pub fn accept(&mut self, challenge: &str) -> bool {
        let index = number(challenge);
        let grant = &mut self.grants[index];
        let begins = grant.status == AuthorizationStatus::Pending;
        if begins {
            (grant.status, grant.by_dns) = (AuthorizationStatus::Validating, challenge.contains("/dns/"));
            self.facts.push(Fact::ValidationRequested { authorization: format!("https://ca/authz/{index}") });
        }
        begins
    }

    pub fn conclude(&mut self, index: usize, proved: bool, now: Time) {
        let grant = &mut self.grants[index];
        if grant.status == AuthorizationStatus::Validating {
            grant.status = if proved { AuthorizationStatus::Valid } else { AuthorizationStatus::Invalid };
            self.failed_validations.extend((!proved).then_some(now));
        }
    }

    pub fn finalize(
        &mut self,
        url: &str,
        key: u64,
        key_algorithm: Option<KeyAlgorithm>,
        now: Time,
    ) -> Result<OrderView, Failure> {
        let index = number(url);
        if self.status(index, now) != OrderStatus::Ready {
            return Err(refusal(403, AcmeError::OrderNotReady, "the order is not ready", None));
        }
        let names = self.orders[index].names.clone();
        let (serial, lifetime) = (format!("{:x}", self.issued.len() + 1), lifetime(&names));
        let not_before = (now - self.habits.backdates).whole_seconds();
        let certificate = Certificate {
            fingerprint: serial.clone(),
            serial,
            names: names.clone(),
            not_before,
            not_after: not_before + lifetime,
            key_algorithm,
            ..Certificate::default()
        };
        self.orders[index].issued = Some((key, certificate, now + self.habits.issuing_takes));
        self.issued.push((now, names));
        self.facts.push(Fact::Finalized { order: url.to_owned(), lifetime: lifetime.as_secs() as i64 });
        Ok(self.view(index, false, now))
    }

    /// The key that it was issued for, and the certificate.
    pub fn certificate(&self, url: &str) -> Option<(u64, Certificate)> {
        self.orders[number(url)].issued.clone().map(|(key, certificate, _)| (key, certificate))
    }
}
