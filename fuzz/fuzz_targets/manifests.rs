//! Whole Routes, Ingresses and issuers, through the reading that the controller and `check` share.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    for finding in route_acme::api::offline::check(file).unwrap_or_default() {
        assert!(finding.problems.iter().all(|problem| !problem.to_string().contains(char::is_control)));
    }
});
