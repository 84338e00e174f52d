//! SIGKILL after the Nth write to the API server or the CA, for every N.
//!
//! One install serves all of a test's rounds, each with a host of its own. The promise checker
//! sees to it that no path ever had two exposers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use lab::{Controller, Fault, Lab, Rule, Step, eventually};
use serde_json::json;

use crate::endurance::{QUICK_RETRY, is_ca_write, is_soak, this_moment, wait_settled};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    let mut tests = tests![a_first_issuance_survives_each];
    if is_soak() {
        tests.extend(tests![a_renewal_survives_each, a_dns01_order_survives_each, an_ingress_survives_each]);
    }
    tests
}

pub const ORDER: [&str; 4] = ["NewOrder", "Validate", "Finalize", "patch secrets"];
const EXPOSURE: [&str; 4] = ["create services", "create routes", "delete routes", "delete services"];

#[derive(Clone, Copy)]
enum ChosenWrite {
    Nth(usize),
    First(&'static str),
}

/// Kills the leader once the chosen write has taken effect, before the leader hears so.
struct KillPoint {
    rules: [Rule; 2],
    killed_after: Arc<OnceLock<String>>,
}

impl KillPoint {
    fn set(lab: &Lab, controller: &Controller, chosen: ChosenWrite) -> Self {
        let (leader, seen, killed_after) = (controller.leader(), AtomicUsize::new(0), Arc::<OnceLock<_>>::default());
        let note = killed_after.clone();
        let on_write = Arc::new(move |write: String| {
            let is_chosen = match chosen {
                ChosenWrite::Nth(nth) => seen.fetch_add(1, Ordering::SeqCst) + 1 == nth,
                ChosenWrite::First(kind) => write == kind,
            };
            let leader = leader.clone();
            (is_chosen && note.set(write).is_ok()).then(|| Fault::crash(move || leader.kill()))
        });
        let at_ca = on_write.clone();
        let rules = [
            lab.api.hook(move |seen| seen.is_write().then(|| on_write(format!("{} {}", seen.verb, seen.resource)))?),
            lab.ca.hook(move |seen| is_ca_write(seen.step).then(|| at_ca(format!("{:?}", seen.step)))?),
        ];
        Self { rules, killed_after }
    }

    /// The write after which it killed the leader, if there were enough.
    fn remove(self) -> Option<String> {
        self.rules.iter().for_each(Rule::lift);
        self.killed_after.get().cloned()
    }
}

/// Runs `order` on something freshly prepared, with the kill one write later each time, until no write is left.
/// Writes that run side by side can swap places and so escape: those of `must_cover` then get a round of their own.
pub fn kill_at_each_write<T>(
    lab: &Lab,
    controller: &Controller,
    must_cover: &[&[&'static str]],
    prepare: impl Fn(&str) -> T,
    order: impl Fn(T),
) {
    let mut rounds = 0;
    let mut play = |chosen: ChosenWrite| loop {
        rounds += 1;
        let prepared = prepare(&format!("site-{rounds}"));
        let (issued, validations) = (lab.ca.issued(), lab.ca.accepted(Step::Validate).len());
        let kill_point = KillPoint::set(lab, controller, chosen);
        order(prepared);
        wait_settled(lab);
        let write = kill_point.remove();

        assert_eq!(lab.ca.issued() - issued, 1, "certificates in round {rounds}, with a kill after {write:?}");
        // Now and then Pebble reuses an authorization, and that order has fewer writes.
        if write.is_some() || lab.ca.accepted(Step::Validate).len() > validations {
            break write;
        }
    };
    let mut killed_after: Vec<String> = (1..).map_while(|nth| play(ChosenWrite::Nth(nth))).collect();
    for kind in must_cover.concat() {
        if !killed_after.iter().any(|write| write == kind) {
            killed_after
                .push(play(ChosenWrite::First(kind)).unwrap_or_else(|| panic!("the order has no write {kind:?}")));
        }
    }
    println!("{} kill points: {}", killed_after.len(), killed_after.join(", "));
    assert_eq!(lab.router.rejections(), []);
}

fn a_first_issuance_survives_each(lab: &Lab) {
    let controller = lab.install().arg(QUICK_RETRY).apply();
    // A new issuer each time makes the account's writes part of every round.
    let prepare = |name: &str| {
        lab.issuer(name).apply();
        lab.route(name).annotation("cert-issuer-name", name)
    };
    let writes: [&[&str]; 3] = [&ORDER, &EXPOSURE, &["NewAccount", "create secrets", "patch routes"]];
    kill_at_each_write(lab, &controller, &writes, prepare, |route| {
        let route = route.create();
        assert_eq!(route.wait_served().names, [route.host()]);
        route.wait_status("state", "Ready");
    });
}

fn a_renewal_survives_each(lab: &Lab) {
    let controller = lab.install().arg(QUICK_RETRY).start();
    let prepare = |name: &str| {
        let route = lab.route(name).create();
        let old = route.wait_served();
        wait_settled(lab);
        (route, old)
    };
    kill_at_each_write(lab, &controller, &[&ORDER, &EXPOSURE, &["patch routes"]], prepare, |(route, old)| {
        route.annotate("renew", &this_moment());
        assert_ne!(route.wait_replaced(&old).public_key, old.public_key);
    });
}

fn a_dns01_order_survives_each(lab: &Lab) {
    let knot = lab.knot(&[("example.org", "")]);
    lab.issuer("dns").acme(json!({"solvers": [lab.dns_solver(&knot, "example.org")]})).apply();
    let controller = lab.install().arg(QUICK_RETRY).apply();
    lab.route("makes-the-account").host("first.example.org").create().wait_certificate();
    wait_settled(lab);

    kill_at_each_write(lab, &controller, &[&ORDER, &["patch routes"]], str::to_owned, |name| {
        let host = format!("{name}.example.org");
        lab.dns.point(&host, lab.router.public);
        lab.route(&name).host(&host).create().wait_served();
        eventually("the TXT value to go", || knot.texts(&format!("_acme-challenge.{host}")).is_empty());
    });
}

fn an_ingress_survives_each(lab: &Lab) {
    let controller = lab.install().component("ingress").arg(QUICK_RETRY).start();
    lab.route("makes-the-account").create().wait_served();
    wait_settled(lab);

    let writes: [&[&str]; 3] = [&ORDER, &EXPOSURE, &["create secrets", "patch ingresses"]];
    kill_at_each_write(lab, &controller, &writes, str::to_owned, |name| {
        let hosts = [format!("{name}.apps.example.com"), format!("www-{name}.apps.example.com")];
        let ingress = lab.ingress(&name, &hosts).create();
        ingress.wait_certificate(0, &hosts);
        ingress.wait_status("Ready", |status| status["state"] == "Ready");
    });
}
