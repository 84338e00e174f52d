//! The counters that io keeps. Every label has a bounded set of values.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use crate::model::{Duration, ProbeResult};

type ByIssuerAndResult = Family<[(&'static str, String); 2], Counter>;

pub struct Metrics {
    pub orders: ByIssuerAndResult,
    pub acme_requests: ByIssuerAndResult,
    pub revocations: ByIssuerAndResult,
    pub self_checks: Family<[(&'static str, &'static str); 1], Counter>,
    pub issuance_duration: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            orders: Family::default(),
            acme_requests: Family::default(),
            revocations: Family::default(),
            self_checks: Family::default(),
            issuance_duration: Histogram::new([
                0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0,
            ]),
        }
    }
}

fn count(family: &ByIssuerAndResult, issuer: &str, result: &str) {
    family.get_or_create(&[("issuer", issuer.to_owned()), ("result", result.to_owned())]).inc();
}

const ORDER_RESULTS: [&str; 3] = ["issued", "failed", "rate_limited"];
const REVOCATION_RESULTS: [&str; 2] = ["failed", "revoked"];
const REQUEST_RESULTS: [&str; 5] = ["ok", "client_error", "server_error", "rate_limited", "no_answer"];

impl Metrics {
    pub fn count_issued(&self, issuer: &str, took: Duration) {
        self.count_order(issuer, "issued");
        self.issuance_duration.observe(took.as_secs_f64());
    }

    pub fn count_failed_order(&self, issuer: &str, rate_limited: bool) {
        self.count_order(issuer, if rate_limited { "rate_limited" } else { "failed" });
    }

    /// Counts an order, and creates the other results' series at 0.
    /// Prometheus sees no increase in one that starts at 1.
    fn count_order(&self, issuer: &str, result: &str) {
        for each in ORDER_RESULTS {
            let labels = [("issuer", issuer.to_owned()), ("result", each.to_owned())];
            self.orders.get_or_create(&labels).inc_by((each == result).into());
        }
    }

    pub fn count_acme_request(&self, issuer: &str, status: Option<u16>) {
        let result = match status {
            None => "no_answer",
            Some(429) => "rate_limited",
            Some(500..) => "server_error",
            Some(400..) => "client_error",
            Some(_) => "ok",
        };
        count(&self.acme_requests, issuer, result);
    }

    pub fn count_revocation(&self, issuer: &str, is_revoked: bool) {
        count(&self.revocations, issuer, REVOCATION_RESULTS[usize::from(is_revoked)]);
    }

    pub fn count_self_check(&self, result: &ProbeResult) {
        let result = match result {
            _ if result.passes() => "pass",
            _ if result.is_unreachable() => "blind",
            _ => "wrong",
        };
        self.self_checks.get_or_create(&[("result", result)]).inc();
    }

    /// Removes a deleted issuer's series, since tenants can create any number of issuers.
    pub fn forget_issuer(&self, issuer: &str) {
        for (family, results) in [
            (&self.orders, &ORDER_RESULTS[..]),
            (&self.acme_requests, &REQUEST_RESULTS),
            (&self.revocations, &REVOCATION_RESULTS),
        ] {
            for result in results {
                family.remove(&[("issuer", issuer.to_owned()), ("result", (*result).to_owned())]);
            }
        }
    }
}
