//! The API server fails for a while, or the CA refuses nonces. The same processes must finish the work, and stay polite.

use std::thread::sleep;
use std::time::Duration;

use lab::{CaOptions, Fault, Lab, Route, Step, eventually, secs, within};

use crate::endurance::{QUICK_RETRY, process_ids};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![the_api_server_is_gone_for_a_minute, half_of_all_nonces_are_refused, watches_expire_and_miss_a_deletion: alone,]
}

const OUTAGE: Duration = secs(60);

fn wait_all_served(routes: &[Route]) {
    // The longest pause between two tries is a minute.
    within(secs(150), "every certificate", || routes.iter().all(|route| route.certificate().is_some()));
    for route in routes {
        assert_eq!(route.wait_served().names, [route.host()]);
    }
}

fn the_api_server_is_gone_for_a_minute(lab: &Lab) {
    let controller = lab.install().arg(QUICK_RETRY).start();
    let processes = process_ids(&controller);
    let finalizing = lab.ca.always(Step::Finalize, Fault::Hold);
    let mut routes = lab.routes(5);
    finalizing.wait_for_hit();

    // Requests are cut off, not refused at the port, so that they can be counted.
    let outage = lab.api.hook(|_| Some(Fault::HangUp));
    lab.api.expire_watches();
    finalizing.lift();
    routes.push(lab.route("meanwhile").create());
    sleep(OUTAGE);
    let tries = outage.hits();
    lab.api.down();
    sleep(secs(2));
    lab.api.heal();

    wait_all_served(&routes);
    println!("two replicas tried the API server {tries} times in {OUTAGE:?}");
    assert!((1..1000).contains(&tries), "{tries} tries");
    assert_eq!((lab.ca.issued(), process_ids(&controller)), (6, processes));
}

fn half_of_all_nonces_are_refused(lab: &Lab) {
    let ca = lab.add_ca(CaOptions { bad_nonce_percent: 50, ..CaOptions::default() });
    lab.issuer("flaky").ca(&ca).apply();
    let controller = lab.install().apply();
    let processes = process_ids(&controller);

    wait_all_served(&lab.routes(10));

    let log = ca.log();
    let refused = log.iter().filter(|seen| seen.json["type"] == "urn:ietf:params:acme:error:badNonce").count();
    println!("10 certificates took {} requests, {refused} of them refused for their nonce", log.len());
    assert!(refused > 10 && log.len() < 500, "{refused} of {} requests were refused", log.len());
    assert_eq!((ca.orders(), ca.issued(), process_ids(&controller)), (10, 10, processes));
}

/// It runs alone, since another test's Namespace settings would cost one more list.
fn watches_expire_and_miss_a_deletion(lab: &Lab) {
    let controller = lab.install().replicas(1).start();
    let processes = process_ids(&controller);
    let reads_of_routes = || {
        let is_routes = |seen: &lab::ApiRequest| seen.resource == "routes" && seen.namespace.is_empty();
        lab.api.requests().into_iter().filter(is_routes).map(|seen| seen.verb).collect::<Vec<_>>()
    };
    let lists = || reads_of_routes().iter().filter(|verb| **verb == "list").count();
    // Only an open watch can expire.
    let is_watching = || reads_of_routes().last() == Some(&"watch");
    eventually("the first watch", is_watching);
    lab.router.set(|router| router.backends_blocked = true);
    let deleted = lab.route("deleted").create();
    lab.wait_exposer();

    // While no list is answered, the deletion passes unseen.
    let held_lists = lab.api.always("list", "routes", Fault::Hold);
    lab.api.expire_watches();
    held_lists.wait_for_hit();
    deleted.delete();
    let routes = lab.routes(5);
    held_lists.lift();
    // Any sooner, and the deleted Route's challenge could still be answered.
    eventually("exposers for the new Routes alone", || {
        let exposers = lab.exposers();
        exposers.len() == 5 && exposers.iter().all(|exposer| exposer["spec"]["host"] != "deleted.apps.example.com")
    });
    lab.router.set(|router| router.backends_blocked = false);
    for expiries in 1..=3 {
        eventually("a new list and watch", || lists() > expiries && is_watching());
        sleep(secs(1));
        lab.api.expire_watches();
    }

    wait_all_served(&routes);
    lab.wait_tidy();
    assert!(lists() <= 5, "{} lists for one start and four expiries", lists());
    assert_eq!((lab.ca.issued(), process_ids(&controller)), (5, processes));
}
