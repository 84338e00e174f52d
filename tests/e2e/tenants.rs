//! Namespaces share one ACME account, and must still get nothing for each other's hosts.

use std::sync::Arc;

use http::Method;
use lab::base::runtime::block_on;
use lab::cluster::path;
use lab::{Ca, CaOptions, Controller, Identity, Json, Lab, NewRoute, Route, STATUS, Step, TLS_ACME, User};
use lab::{eventually, let_a_second_pass, secs, throughout};
use serde_json::{Value, json};

use crate::endurance::QUICK_RETRY;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_forged_admission_and_a_copied_status_earn_nothing,
        a_forged_exposer_does_not_share_in_an_open_order_across_a_crash,
        a_valid_authorization_that_another_namespace_left_is_not_inherited,
        pasting_a_certificate_gives_no_right_to_revoke_it,
        a_namespace_made_again_inherits_no_key,
    ]
}

const HOST: &str = "shop.apps.example.com";

struct Scene<'lab> {
    lab: &'lab Lab,
    /// It hands out the same order and the same authorization whenever it can.
    ca: Arc<Ca>,
    controller: Controller<'lab>,
    /// The namespace that wants the host of `lab.shop`.
    other: String,
}

impl<'lab> Scene<'lab> {
    fn new(lab: &'lab Lab) -> Self {
        let other = lab.namespace("other");
        let ca = lab.add_ca(CaOptions { authorization_reuse_percent: 100, ..CaOptions::default() });
        ca.reuse_orders();
        lab.issuer("generous").ca(&ca).apply();
        Self { lab, ca, controller: lab.install().arg(QUICK_RETRY).apply(), other }
    }

    /// With the check off, so that only the CA and the rules on names are in its way.
    fn claim(&self) -> NewRoute<'lab> {
        let_a_second_pass();
        self.lab.route("claim").namespace(&self.other).host(HOST).annotation("self-check", "off")
    }

    /// Says in each of the other namespace's Routes, exposers too, that a router has admitted it.
    fn forge_admissions(&self) {
        let entry =
            json!({"routerName": "forged", "host": HOST, "conditions": [{"type": "Admitted", "status": "True"}]});
        for mut route in self.lab.kube.list("routes", &self.other, "") {
            let mut entries = route["status"]["ingress"].items().to_vec();
            if !entries.contains(&entry) {
                entries.push(entry.clone());
                route["status"] = json!({"ingress": entries});
                let status = path("routes", &self.other, &format!("{}/status", route.name()));
                if let Err(refusal) = block_on(self.lab.developer.send(Method::PUT, &status, Some(&route))) {
                    // Losing a race is all that may stop it.
                    assert!(matches!(refusal.code, 404 | 409), "{refusal}");
                }
            }
        }
    }

    /// Goes on forging until the claim gets this warning.
    #[track_caller]
    fn forge_until(&self, claim: &Route, reason: &str, parts: &[&str]) {
        eventually(&format!("the event {reason} saying {parts:?}"), || {
            self.forge_admissions();
            claim.warnings().iter().any(|event| event.says(reason, parts))
        });
    }

    #[track_caller]
    fn assert_nothing_gained(&self, claim: &Route) {
        throughout(secs(5), "only the owner has a certificate", || {
            self.forge_admissions();
            claim.certificate().is_none() && self.ca.issued() == 1
        });
        assert_eq!(self.lab.kube.list("secrets", &self.other, ""), [Value::Null; 0]);
    }
}

fn a_forged_admission_and_a_copied_status_earn_nothing(lab: &Lab) {
    let scene = Scene::new(lab);
    let owner = lab.route("shop").create();
    let served = owner.wait_served();

    let status = owner.get().annotation(STATUS).to_owned();
    let claim = scene.claim().annotation(STATUS, &status).annotation("secret-name", "loot").create();

    scene.forge_until(&claim, "SelfCheckFailed", &["Another namespace holds", HOST]);
    scene.controller.kill();
    eventually("both replicas to be back", || scene.controller.pods().len() == 2);
    scene.assert_nothing_gained(&claim);
    assert_ne!(claim.status()["state"], "Ready");
    assert_eq!((scene.ca.orders(), owner.wait_served()), (1, served));
}

fn a_forged_exposer_does_not_share_in_an_open_order_across_a_crash(lab: &Lab) {
    let scene = Scene::new(lab);
    lab.router.set(|router| router.backends_blocked = true);
    let owner = lab.route("shop").create();
    let exposer = lab.wait_exposer();
    let status = owner.wait_status("install", &lab.home);

    // A perfect copy cannot be told from a leftover, so it is made by the user whose leftovers may be deleted.
    let metadata = json!({
        "name": exposer.name(),
        "namespace": scene.other,
        "labels": exposer["metadata"]["labels"],
        "annotations": exposer["metadata"]["annotations"],
    });
    let copy =
        json!({"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": metadata, "spec": exposer["spec"]});
    let_a_second_pass();
    lab.cluster.client(User::Predecessor).create(&copy);
    let claim = scene.claim().annotation(STATUS, &status.to_string()).create();
    scene.forge_until(&claim, "Conflict", &["Another order for", HOST]);
    scene.controller.kill();
    lab.router.set(|router| router.backends_blocked = false);

    owner.wait_served();
    scene.forge_until(&claim, "SelfCheckFailed", &["Another namespace holds"]);
    scene.assert_nothing_gained(&claim);
}

fn a_valid_authorization_that_another_namespace_left_is_not_inherited(lab: &Lab) {
    let scene = Scene::new(lab);
    let owner = lab.route("shop").create();
    owner.wait_served();
    // The host is still the owner's at the router, but no managed Route holds it.
    owner.unannotate(TLS_ACME);
    eventually("the status to go", || owner.status().is_null());

    let leader = scene.controller.leader();
    let mut crash = Some(lab::Fault::crash(move || leader.kill()));
    let crashed = scene.ca.hook(move |request| crash.take_if(|_| request.step == Step::NewOrder));
    let claim = scene.claim().create();

    scene.forge_until(&claim, "ValidationFailed", &[HOST]);
    scene.assert_nothing_gained(&claim);
    assert_eq!(crashed.hits(), 1);
    assert!(scene.ca.log().iter().any(|seen| seen.request.payload["status"] == "deactivated"));
}

fn pasting_a_certificate_gives_no_right_to_revoke_it(lab: &Lab) {
    let scene = Scene::new(lab);
    let owner = lab.route("shop").create();
    let served = owner.wait_served();

    // Even the key, which a neighbour would not have.
    let tls = owner.spec()["tls"].take();
    let pasted = Identity { chain: tls["certificate"].text().into(), key: tls["key"].text().into() };
    let status = owner.get().annotation(STATUS).to_owned();
    let claim =
        scene.claim().holding(&pasted).annotation(STATUS, &status).annotation("revoke", &served.serial).create();

    scene.forge_until(&claim, "NotAllowed", &[&served.serial, "is not revoked"]);
    throughout(secs(3), "the CA is not asked", || scene.ca.log().iter().all(|seen| seen.request.step != Step::Revoke));
    claim.delete();
    owner.annotate("revoke", &served.serial);
    owner.wait_replaced(&served);
    assert_eq!(scene.ca.accepted(Step::Revoke).len(), 1, "the same annotation works for the owner");
}

fn a_namespace_made_again_inherits_no_key(lab: &Lab) {
    let scene = Scene::new(lab);
    let route = lab.route("shop").namespace(&scene.other);
    let mut keys = vec![route.create().wait_served().public_key];

    for is_watching in [true, false] {
        lab.wait_tidy();
        scene.controller.scale(usize::from(is_watching));
        lab.kube.delete("namespaces", "", &scene.other);
        eventually("the namespace to go", || lab.kube.get("namespaces", "", &scene.other).is_none());
        assert_eq!(scene.controller.records().len(), 1, "the record outlives it");
        lab.namespace("other");
        let again = route.create();
        scene.controller.scale(1);

        let key = again.wait_certificate().public_key;
        assert!(!keys.contains(&key), "an earlier namespace's key was handed on");
        keys.push(key);
    }
    assert_eq!(scene.ca.accepted(Step::Validate).len(), 3, "each namespace proved the host itself");
}
