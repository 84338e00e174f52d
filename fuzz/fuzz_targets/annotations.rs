//! A value for each annotation of each kind of target, and a renew window by itself.
#![no_main]

use route_acme::api::targets::settings;
use route_acme::api::{Decoder, Manifest, annotations};
use route_acme::model::{Kind, RenewWindow, Time, days};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|typed: &str| {
    if let Ok(window) = typed.parse::<RenewWindow>() {
        let from = Time::from_unix_seconds(1_800_000_000);
        let open = window.next_open(from);
        assert!(from <= open && open < from + days(7) && window.next_open(open) == open);
    }
    let key = settings::keys().cycle().nth(typed.len()).unwrap();
    let tls = json!({"certificateRefs": [{"name": typed}]});
    let spec = json!({
        "host": "shop.example.com",
        "dnsNames": [typed],
        "secretName": "tls",
        "listeners": [{"protocol": "HTTPS", "hostname": typed, "tls": tls}],
        "componentRoutes": [{"namespace": typed, "name": "console", "hostname": typed}],
    });
    let metadata = json!({"name": "cluster", "annotations": {annotations::TLS_ACME: "true", key: typed}});
    let manifest: Manifest = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    for kind in Kind::targets() {
        Decoder::new("acme").read(kind, &manifest);
    }
});
