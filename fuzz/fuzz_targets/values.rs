//! One text as each of our annotations, as a host and as a certificate.
#![no_main]

use route_acme::api::targets::settings;
use route_acme::api::{Decoder, Manifest, annotations, status};
use route_acme::model::{Kind, Status, normal_host, text};
use serde_json::json;

fn route(key: &str, value: &str) -> Manifest {
    let metadata = json!({"labels": {"app": "shop"}, "annotations": {annotations::TLS_ACME: "true", key: value}});
    let spec = json!({"host": value, "tls": {"certificate": value, "key": value}});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

libfuzzer_sys::fuzz_target!(|value: &str| {
    for key in settings::keys().map(|key| -> &str { key }).chain([annotations::STATUS, value]) {
        Decoder::new("acme").read(Kind::ROUTE, &route(key, value));
    }
    if let Ok(host) = normal_host(value) {
        assert_eq!(normal_host(&host).as_ref(), Ok(&host));
    }
    let written = Status { message: text::printable(value, 900), ..Status::default() };
    assert_eq!(status::read(&route(annotations::STATUS, &status::write(&written))), Some(written));
});
