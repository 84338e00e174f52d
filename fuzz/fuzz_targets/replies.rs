//! One text as the headers and the body of a CA's reply. What is kept of it must be safe to show and to store.
#![no_main]

use http::{HeaderMap, HeaderName};
use route_acme::api::pem;
use route_acme::io::acme::view;
use route_acme::model::{Time, wording};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|reply: &str| {
    let (head, body) = reply.split_once("\n\n").unwrap_or(("", reply));
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((name.parse::<HeaderName>().ok()?, value.parse().ok()?))
    };
    let headers: HeaderMap = head.lines().filter_map(header).take(100).collect();
    let document: Value = serde_json::from_str(body).unwrap_or_default();

    view::alternates(&headers);
    let order = view::tidy_order(&document);
    assert_eq!(view::tidy_order(&order), order);
    let retry_at = view::retry_after(&headers).map(|pause| view::date(&headers).unwrap_or_default() + pause);
    let window = view::window(&document).into_iter().flat_map(|window| [window.start, window.end]);
    for time in window.chain(retry_at) {
        time.to_string().parse::<Time>().expect("a record that holds it can be read again");
    }

    let (error, given) = (view::ca_error(&document), view::authorization("https://ca/1", &document));
    let problems = [wording::ca_refused(&error), wording::validation_failed(&given.name, given.error.as_ref(), None)];
    for shown in problems.map(|problem| problem.to_string()) {
        assert!(!shown.contains(char::is_control) && shown.chars().count() < 2000, "{shown:?}");
    }

    if let Some(chain) = pem::clean_chain(body) {
        assert_eq!(pem::clean_chain(&chain).as_ref(), Some(&chain));
        pem::root_name(&chain);
    }
});
