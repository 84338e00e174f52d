//! Namespaces share one ACME account, and must still get nothing for each other's hosts.

use std::sync::Arc;

use http::Method;
use lab::base::runtime::block_on;
use lab::cluster::path;
use lab::{
    Ca, CaOptions, Controller, Json, Lab, NewRoute, Route, Step, TLS_ACME, eventually, let_a_second_pass, secs,
    throughout, within,
};
use serde_json::{Value, json};

use crate::endurance::QUICK_RETRY;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_valid_authorization_that_another_namespace_left_is_not_inherited,
        an_exposer_that_may_not_be_deleted_answers_for_no_other_namespace,
        a_namespace_made_again_inherits_no_key,
        a_route_that_only_a_late_watch_shows_gets_no_secret,
    ]
}

const HOST: &str = "shop.apps.example.com";

struct Setup<'lab> {
    lab: &'lab Lab,
    /// It hands out the same order and the same authorization whenever it can.
    ca: Arc<Ca>,
    controller: Controller<'lab>,
    /// The namespace that wants the host of `lab.shop`.
    other: String,
}

impl<'lab> Setup<'lab> {
    fn new(lab: &'lab Lab) -> Self {
        let other = lab.namespace("other");
        let ca = lab.add_ca(CaOptions { authorization_reuse_percent: 100, ..CaOptions::default() });
        ca.reuse_orders();
        lab.issuer("reusing").ca(&ca).apply();
        Self { lab, ca, controller: lab.install().arg(QUICK_RETRY).apply(), other }
    }

    /// With the check off, so that only the CA and the name locks are in its way.
    fn forged_route(&self) -> NewRoute<'lab> {
        let_a_second_pass();
        self.lab.route("forged").namespace(&self.other).host(HOST).annotation("self-check", "off")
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

    /// Goes on forging until the Route gets this warning.
    #[track_caller]
    fn forge_until(&self, forged: &Route, reason: &str, parts: &[&str]) {
        eventually(&format!("the event {reason} saying {parts:?}"), || {
            self.forge_admissions();
            forged.warnings().iter().any(|event| event.says(reason, parts))
        });
    }

    #[track_caller]
    fn assert_nothing_gained(&self, forged: &Route) {
        throughout(secs(5), "only the owner has a certificate", || {
            self.forge_admissions();
            forged.certificate().is_none() && self.ca.issued() == 1
        });
        assert_eq!(self.lab.kube.list("secrets", &self.other, ""), [Value::Null; 0]);
    }
}

fn a_valid_authorization_that_another_namespace_left_is_not_inherited(lab: &Lab) {
    let setup = Setup::new(lab);
    let owner = lab.route("shop").create();
    owner.wait_served();
    // The host is still the owner's at the router, but no managed Route holds it.
    owner.unannotate(TLS_ACME);
    eventually("the status to go", || owner.status().is_null());

    let leader = setup.controller.leader();
    let mut crash = Some(lab::Fault::crash(move || leader.kill()));
    let crashed = setup.ca.hook(move |request| crash.take_if(|_| request.step == Step::NewOrder));
    let forged = setup.forged_route().create();

    setup.forge_until(&forged, "ValidationFailed", &[HOST]);
    setup.assert_nothing_gained(&forged);
    assert_eq!(crashed.hits(), 1);
    assert!(setup.ca.log().iter().any(|seen| seen.request.payload["status"] == "deactivated"));
}

fn an_exposer_that_may_not_be_deleted_answers_for_no_other_namespace(lab: &Lab) {
    let setup = Setup::new(lab);
    let exposers = || lab.kube.list("routes", &lab.shop, "acme.openshift.io/temporary=true");
    lab.router.set(|router| router.backends_blocked = true);
    let policy = lab.api.always("delete", "routes", lab::Fault::denied("Routes stay"));
    let owner = lab.route("shop").create();
    let exposer = eventually("the exposer", || exposers().pop());
    owner.unannotate(TLS_ACME);
    policy.wait_for_hit();
    lab.router.set(|router| router.backends_blocked = false);

    let forged = setup.forged_route().create();

    setup.forge_until(&forged, "Conflict", &["has dropped its order for", HOST]);
    within(secs(120), "the CA to refuse the other namespace", || {
        setup.forge_admissions();
        assert_eq!(setup.ca.issued(), 0);
        forged.warnings().iter().any(|event| event.reason == "ValidationFailed")
    });
    assert!(setup.ca.log().iter().any(|seen| seen.request.payload["status"] == "deactivated"));
    policy.lift();
    forged.delete();
    lab.kube.delete("routes", &lab.shop, exposer.name());
}

fn a_namespace_made_again_inherits_no_key(lab: &Lab) {
    let setup = Setup::new(lab);
    let route = lab.route("shop").namespace(&setup.other);
    let mut keys = vec![route.create().wait_served().public_key];

    for is_watching in [true, false] {
        lab.wait_tidy();
        setup.controller.scale(usize::from(is_watching));
        lab.kube.delete("namespaces", "", &setup.other);
        eventually("the namespace to go", || lab.kube.get("namespaces", "", &setup.other).is_none());
        assert_eq!(setup.controller.records().len(), 1, "the record outlives it");
        lab.namespace("other");
        let again = route.create();
        setup.controller.scale(1);

        let key = again.wait_certificate().public_key;
        assert!(!keys.contains(&key), "an earlier namespace's key was handed on");
        keys.push(key);
    }
    assert_eq!(setup.ca.accepted(Step::Validate).len(), 3, "each namespace validated the host itself");
}

/// Its namespace could by then be a new one of the same name.
fn a_route_that_only_a_late_watch_shows_gets_no_secret(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").annotation("secret-name", "shop-tls").create();
    route.wait_status("state", "Ready");
    let creates = || lab.api.sent("create", "secrets").iter().filter(|it| it.namespace == lab.shop).count();
    eventually("the Secret", || creates() == 1);
    lab.api.delay_watches("routes", secs(8));

    route.delete();

    eventually("the Secret to go", || lab.kube.get("secrets", &lab.shop, "shop-tls").is_none());
    throughout(secs(5), "it is not written again", || creates() == 1);
}
