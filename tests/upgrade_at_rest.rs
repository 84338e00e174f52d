//! What today's engine plans for the cluster in `tests/upgrades/114dec6`, which has one of each set-up.

use std::sync::Arc;

use lab::base::json::documents;
use route_acme::api::{self, Decoder, Manifest, pem, record, status};
use route_acme::engine::{Config, Engine, Intent, Lookups, PlannedAction};
use route_acme::model::*;
use serde_json::Value;
use strum::VariantArray;

const INSTALL: &str = "route-acme";
const STOPPED_AT: &str = "2027-01-02T11:58:49Z";
const CERTIFICATES: usize = 15;
const FILES: [(Kind, &str); 11] = [
    (Kind::Namespace, "namespaces"),
    (Kind::Infrastructure, "infrastructures"),
    (Kind::CONFIG_MAP_ISSUER, "issuers"),
    (Kind::Record, "records"),
    (Kind::TlsSecret, "secrets"),
    (Kind::ROUTE, "routes"),
    (Kind::INGRESS, "ingresses"),
    (Kind::Target(TargetKind::AcmeCertificate), "acmecertificates"),
    (Kind::Target(TargetKind::IngressController), "ingresscontrollers"),
    (Kind::Target(TargetKind::APIServer), "apiservers"),
    (Kind::Target(TargetKind::IngressConfig), "ingressconfigs"),
];

fn stored(file: &str) -> Vec<Manifest> {
    let path = format!("{}/tests/upgrades/114dec6/{file}.yaml", env!("CARGO_MANIFEST_DIR"));
    let objects = documents(&std::fs::read_to_string(path).unwrap());
    objects.into_iter().map(|object| serde_json::from_value(object).unwrap()).collect()
}

/// No private key is here, and without its key a certificate is not read.
fn leaf(chain: &str) -> Option<Arc<Certificate>> {
    Some(pem::presented(pem::certificates(chain)?.first()?)?.certificate.into())
}

fn plan_after(span: Duration) -> Vec<PlannedAction> {
    let now = STOPPED_AT.parse::<Time>().unwrap() + span;
    let mut decoder = Decoder { kinds: TargetKind::VARIANTS.into(), ..Decoder::new(INSTALL) };
    let mut engine = Engine::new(Config::new(INSTALL), []);
    for (kind, file) in FILES {
        for manifest in stored(file) {
            decoder.facts.note(kind, &manifest, true);
            let mut change = decoder.read(kind, &manifest);
            match &mut change.object {
                Some(Object::Target(target)) => {
                    Arc::make_mut(target).tls.certificate = leaf(api::text(&manifest.spec["tls"]["certificate"]));
                }
                Some(Object::TlsSecret(secret)) => {
                    Arc::make_mut(secret).certificate = leaf(&manifest.secret_text("tls.crt").unwrap());
                }
                _ => {}
            }
            engine.handle(Input::Changed(change), now);
        }
        engine.handle(Input::Listed { source: Source { kind, namespace: None }, version: 0 }, now);
    }
    engine.link_all();
    engine.dry_run(&Lookups::default(), now)
}

#[test]
fn nothing_is_ordered_early_and_every_certificate_is_renewed() {
    for (span, intent) in [(minutes(1), Intent::Keep), (days(40), Intent::Keep), (days(70), Intent::Order)] {
        let plan = plan_after(span);
        assert_eq!(plan.len(), CERTIFICATES, "{plan:#?}");
        for action in plan {
            assert!(action.intent == intent && !action.why.contains("could not"), "after {span:?}: {action:?}");
        }
    }
}

#[test]
fn a_certificate_stays_with_the_newer_of_two_equal_issuers() {
    let issuer_of = |name: &str| {
        let action = plan_after(days(70)).into_iter().find(|action| *action.objects[0].name == *name).unwrap();
        action.issuer.unwrap().name
    };
    assert_eq!(["plain", "by-dns", "named"].map(issuer_of), ["live", "live", "older"]);
}

#[test]
fn records_and_statuses_open_whole() {
    for manifest in stored("records") {
        let text = manifest.annotation("acme.openshift.io/record").unwrap();
        let written_again = serde_json::to_value(record::read(&manifest).content.unwrap()).unwrap();
        assert_eq!(written_again, serde_json::from_str::<Value>(text).unwrap());
    }
    for manifest in FILES[5..].iter().flat_map(|(_, file)| stored(file)) {
        assert_eq!(status::read_small(&manifest).unwrap().state, Some(State::Ready), "{}", manifest.metadata.name);
    }
}
