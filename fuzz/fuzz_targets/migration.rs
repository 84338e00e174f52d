//! cert-manager's objects through the plan of `migrate`, and the same bytes as an undo file.
#![no_main]

use route_acme::api::{Decoder, offline};
use route_acme::cli::migrate::survey::{CertManager, Survey};
use route_acme::cli::migrate::{plan, undo};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    _ = undo::UndoFile::parse(&String::from_utf8_lossy(file));
    let cert_manager = CertManager { namespace: Some("cert-manager".into()), takes_annotations: Vec::new() };
    let mut survey = Survey::new(Decoder::new("acme"), "", cert_manager);
    offline::objects(file).unwrap_or_default().iter().for_each(|object| survey.add_object(object));
    plan::wanted_secrets(&survey);
    for planned in plan::plan(&survey, Default::default()).moves().filter(|it| !it.is_for_git) {
        let stays = planned.rows.iter().any(|row| matches!(row.verdict, plan::Verdict::Stays { .. }));
        assert!(!stays || planned.writes.is_empty(), "what stays is not written to");
    }
});
