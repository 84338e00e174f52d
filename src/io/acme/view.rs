//! What a CA's replies say, in the model's terms. A tenant may run the CA, so none of it is trusted.

use http::HeaderMap;
use http::header::{DATE, LINK, RETRY_AFTER};
use instant_acme as library;
use serde_json::{Value, json};

use crate::api::{items, text};
use crate::io::now;
use crate::model::text::printable;
use crate::model::{
    Authorization, AuthorizationStatus, CaError, Duration, OfferedChallenge, OrderStatus, OrderView, Time, Window,
    seconds,
};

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

pub fn ca_error(document: &Value) -> CaError {
    let one = |document: &Value| CaError {
        kind: printable(text(&document["type"]).rsplit(':').next().unwrap_or_default(), 60).as_str().into(),
        detail: printable(text(&document["detail"]), 900),
        name: document["identifier"]["value"].as_str().map(|name| printable(name, 253)),
        subproblems: Vec::new(),
    };
    CaError { subproblems: items(&document["subproblems"]).iter().take(100).map(one).collect(), ..one(document) }
}

/// The URLs of a certificate's other chains: RFC 8555 section 7.4.2.
pub fn alternates(headers: &HeaderMap) -> Vec<String> {
    let values = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let links = values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let alternates = links.filter(|(_, parameters)| parameters.contains("alternate"));
    alternates.map(|(url, _)| url.to_owned()).take(MAX_ALTERNATES).collect()
}

pub fn window(document: &Value) -> Option<Window> {
    let time = |end: &str| text(&document["suggestedWindow"][end]).parse::<Time>().ok();
    time("start").zip(time("end")).filter(|(start, end)| start <= end).map(|(start, end)| Window { start, end })
}

/// Without its authorizations.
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

/// Read loosely: CAs leave out tokens, challenges and statuses where the library insists on them.
pub fn authorization(url: &str, document: &Value) -> Authorization {
    let challenges = items(&document["challenges"]);
    let offered = |kind: &str| {
        let challenge = challenges.iter().find(|challenge| challenge["type"] == kind)?;
        let url = challenge["url"].as_str().filter(|url| url.len() <= 2048)?;
        Some(OfferedChallenge { url: url.to_owned(), token: printable(text(&challenge["token"]), 300) })
    };
    let prefix = if document["wildcard"] == true { "*." } else { "" };
    let name = printable(text(&document["identifier"]["value"]), 253).to_ascii_lowercase();
    Authorization {
        url: url.to_owned(),
        name: if name.starts_with("*.") { name } else { format!("{prefix}{name}") },
        status: match text(&document["status"]) {
            // step-ca validates once, and leaves the authorization pending if that fails.
            "pending"
                if challenges
                    .iter()
                    .any(|challenge| challenge["status"] != "processing" && challenge["error"].is_object()) =>
            {
                AuthorizationStatus::Invalid
            }
            "pending" if challenges.iter().all(|challenge| challenge["status"] != "processing") => {
                AuthorizationStatus::Pending
            }
            "pending" | "processing" => AuthorizationStatus::Validating,
            "valid" => AuthorizationStatus::Valid,
            "invalid" => AuthorizationStatus::Invalid,
            _ => AuthorizationStatus::Ended,
        },
        http01: offered("http-01"),
        dns01: offered("dns-01"),
        error: challenges.iter().map(|challenge| &challenge["error"]).find(|error| error.is_object()).map(ca_error),
    }
}
