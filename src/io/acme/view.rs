//! What a CA's replies say, in the model's terms. A tenant may run the CA, so none of it is trusted.

use http::HeaderMap;
use http::header::{DATE, LINK, RETRY_AFTER};
use instant_acme as library;
use serde_json::{Value, json};

use crate::api::{items, json, text};
use crate::io::now;
use crate::model::text::printable;
use crate::model::{
    AriWindow, Authorization, AuthorizationStatus, CaError, Duration, MAX_NAMES, OfferedChallenge, OrderStatus,
    OrderView, Time, seconds,
};

pub const MAX_URL: usize = 2048;
const MAX_ALTERNATES: usize = 5;

pub fn header(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn http_date(text: &str) -> Option<Time> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok().map(Time::from)
}

pub fn date(headers: &HeaderMap) -> Option<Time> {
    http_date(header(headers, DATE)?)
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = header(headers, RETRY_AFTER)?;
    let their_now = date(headers).unwrap_or_else(now);
    value.parse().map(seconds).ok().or_else(|| Some(http_date(value)?.since(their_now)))
}

/// Reads an `error` field as a problem document. Dogtag sends it as a string of JSON, and others send only a sentence.
fn problem_document(error: &Value) -> Option<Value> {
    match error {
        Value::Object(fields) if !fields.is_empty() => Some(error.clone()),
        Value::String(words) if !words.trim().is_empty() => {
            let inner = json::parse(words).filter(Value::is_object);
            Some(inner.unwrap_or_else(|| json!({"type": "error", "detail": words})))
        }
        _ => None,
    }
}

/// Reduces an order to the fields that we use, in the form of RFC 8555 section 7.1.3. Only `status` is required.
pub fn tidy_order(document: &Value) -> Value {
    let words = |problem: &Value| json!({"type": text(&problem["type"]), "detail": text(&problem["detail"])});
    let error = problem_document(&document["error"]).map(|problem| {
        let subproblem = |sub: &Value| {
            let mut one = words(sub);
            one["identifier"] =
                json!(sub["identifier"]["value"].as_str().map(|name| json!({"type": "dns", "value": name})));
            one
        };
        let mut whole = words(&problem);
        whole["subproblems"] = items(&problem["subproblems"]).iter().take(MAX_NAMES).map(subproblem).collect();
        whole
    });
    let status = status_of(document);
    json!({
        "status": if matches!(&*status, "expired" | "deactivated" | "revoked") { "invalid" } else { &status },
        "authorizations": items(&document["authorizations"]).iter().filter_map(Value::as_str).collect::<Vec<_>>(),
        "finalize": text(&document["finalize"]),
        "certificate": document["certificate"].as_str().filter(|url| !url.is_empty()),
        "error": error,
    })
}

fn status_of(document: &Value) -> String {
    text(&document["status"]).trim().to_ascii_lowercase()
}

pub fn ca_error(document: &Value) -> CaError {
    let one = |document: &Value, longest| CaError {
        kind: printable(text(&document["type"]).rsplit(':').next().unwrap_or_default(), 60).as_str().into(),
        detail: printable(text(&document["detail"]), longest),
        name: document["identifier"]["value"].as_str().map(|name| printable(name, 253)),
        subproblems: Vec::new(),
    };
    let subproblems = items(&document["subproblems"]).iter().take(MAX_NAMES).map(|sub| one(sub, 900)).collect();
    let is_limit = text(&document["type"]).ends_with(":rateLimited");
    CaError { subproblems, ..one(document, if is_limit { crate::model::MAX_LINK } else { 900 }) }
}

/// The URLs of a certificate's other chains: RFC 8555 section 7.4.2.
pub fn alternates(headers: &HeaderMap) -> Vec<String> {
    let values = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let links = values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let alternates = links.filter(|(_, parameters)| parameters.contains("alternate"));
    alternates.map(|(url, _)| url.to_owned()).take(MAX_ALTERNATES).collect()
}

pub fn window(document: &Value) -> Option<AriWindow> {
    let time = |end: &str| text(&document["suggestedWindow"][end]).parse::<Time>().ok();
    time("start").zip(time("end")).filter(|(start, end)| start <= end).map(|(start, end)| AriWindow { start, end })
}

/// Converts the library's order, leaving out its authorizations.
pub fn order(order: &mut library::Order, retry_after: Option<Duration>) -> OrderView {
    let url = order.url().to_owned();
    let state = order.state();
    OrderView {
        url,
        status: order_status(state.status),
        authorizations: None,
        error: state.error.as_ref().map(order_error),
        retry_after,
    }
}

fn order_status(status: library::OrderStatus) -> OrderStatus {
    match status {
        library::OrderStatus::Pending => OrderStatus::Pending,
        library::OrderStatus::Ready => OrderStatus::Ready,
        library::OrderStatus::Processing => OrderStatus::Processing,
        library::OrderStatus::Valid => OrderStatus::Valid,
        library::OrderStatus::Invalid => OrderStatus::Invalid,
    }
}

fn order_error(problem: &library::Problem) -> CaError {
    let document = |kind: &Option<String>, detail: &Option<String>| json!({"type": kind, "detail": detail});
    let mut whole = document(&problem.r#type, &problem.detail);
    let subproblems = problem.subproblems.iter().map(|sub| {
        let mut one = document(&sub.r#type, &sub.detail);
        one["identifier"] = json!(sub.identifier);
        one
    });
    whole["subproblems"] = subproblems.collect();
    ca_error(&whole)
}

/// Reads an authorization leniently, since CAs leave out tokens, challenges and statuses that the library requires.
pub fn authorization(url: &str, document: &Value) -> Authorization {
    let challenges = items(&document["challenges"]);
    let offered = |kind: &str| {
        let challenge = challenges.iter().find(|challenge| challenge["type"] == kind)?;
        let url = challenge["url"].as_str().filter(|url| url.len() <= MAX_URL)?;
        Some(OfferedChallenge { url: url.to_owned(), token: printable(text(&challenge["token"]), 300) })
    };
    let error = challenges.iter().find_map(|challenge| problem_document(&challenge["error"])).as_ref().map(ca_error);
    let prefix = if document["wildcard"] == true { "*." } else { "" };
    let name = printable(text(&document["identifier"]["value"]), 253).to_ascii_lowercase();
    Authorization {
        url: url.to_owned(),
        name: if name.starts_with("*.") { name } else { format!("{prefix}{name}") },
        status: match &*status_of(document) {
            "pending" if challenges.iter().any(|challenge| status_of(challenge) == "processing") => {
                AuthorizationStatus::Validating
            }
            // step-ca validates once, and leaves the authorization pending if that fails.
            "pending" if error.is_some() => AuthorizationStatus::Invalid,
            "pending" => AuthorizationStatus::Pending,
            "processing" => AuthorizationStatus::Validating,
            "valid" => AuthorizationStatus::Valid,
            "invalid" => AuthorizationStatus::Invalid,
            _ => AuthorizationStatus::Ended,
        },
        http01: offered("http-01"),
        dns01: offered("dns-01"),
        error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_needs_only_a_status() {
        let read = |document: &Value| serde_json::from_value::<library::OrderState>(tidy_order(document));
        let odd = json!({"detail": 1, "status": "403", "subproblems": [{"identifier": {"type": "x"}}, null]});
        for field in
            ["authorizations", "finalize", "certificate", "error", "identifiers", "expires", "profile", "replaces"]
        {
            for value in [json!(null), json!(""), json!(0), json!([null]), json!({}), odd.clone()] {
                assert!(read(&json!({"status": "Ready", field: value})).is_ok(), "{field}: {value}");
            }
        }
        assert_eq!(read(&json!({"status": "expired"})).unwrap().status, library::OrderStatus::Invalid);
        assert!(read(&json!({"finalize": "https://ca/1"})).is_err());
    }

    #[test]
    fn a_challenges_error_is_read_in_every_form() {
        use AuthorizationStatus::{Invalid, Pending, Validating};
        let problem = json!({"type": "urn:ietf:params:acme:error:connection", "detail": "refused"});
        for (case, status, error, want) in [
            ("a problem document", "pending", problem.clone(), (Invalid, Some("refused"))),
            ("one while the CA retries", "processing", problem.clone(), (Validating, Some("refused"))),
            ("one in a string", "invalid", json!(problem.to_string()), (Invalid, Some("refused"))),
            ("a bare sentence", "invalid", json!("refused"), (Invalid, Some("refused"))),
            ("an empty document is none", "pending", json!({}), (Pending, None)),
        ] {
            let read =
                authorization("", &json!({"status": "pending", "challenges": [{"status": status, "error": error}]}));
            assert_eq!((read.status, read.error.as_ref().map(|error| &*error.detail)), want, "{case}");
        }
    }
}
