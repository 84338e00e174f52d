//! Two installs in one cluster: split by namespaces as they should be, and overlapping by mistake.

use lab::promises::{Actor, Fact};
use lab::{Controller, Lab, eventually, secs, throughout};

use crate::endurance::{ca_writes, wait_settled};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        split_by_namespaces_each_keeps_to_its_own: alone,
        two_that_see_a_new_route_together_settle_on_one,
    ]
}

/// The namespaces in which an install has written Routes, Services or Secrets.
fn touched_by(lab: &Lab, install: &Controller) -> Vec<String> {
    let places = lab.history().into_iter().filter_map(|(_, fact)| match fact {
        Fact::TargetWritten { by, id, .. }
        | Fact::TemporaryWritten { by, id, .. }
        | Fact::RecordWritten { by, id, .. }
        | Fact::Deleted { by, id } => (by == Actor::controller(&install.namespace)).then_some(id.namespace),
        _ => None,
    });
    let mut places: Vec<String> = places.collect();
    places.sort();
    places.dedup();
    places
}

fn split_by_namespaces_each_keeps_to_its_own(lab: &Lab) {
    let (blog, annex) = (lab.namespace("blog"), lab.namespace("annex"));
    let most = lab.install().replicas(1).arg("--exclude-namespace=blog,annex").start();
    let rest = lab.install().replicas(1).namespace(&annex).serving(&[&blog]).start();
    lab.router.set(|router| router.backends_blocked = true);
    let routes = [(lab.route("shop").create(), &most), (lab.route("blog").namespace(&blog).create(), &rest)];
    eventually("an exposer of each", || lab.exposers().len() == 2);

    // A start is when an install sweeps up what no record of its own wants.
    most.restart();
    rest.restart();
    lab.router.set(|router| router.backends_blocked = false);

    for (route, install) in &routes {
        route.wait_served();
        route.wait_status("install", &install.namespace);
    }
    wait_settled(lab);
    assert_eq!(touched_by(lab, &most), [&*lab.home, &*lab.shop]);
    assert_eq!(touched_by(lab, &rest), [annex, blog]);
    assert_eq!((lab.ca.orders(), most.records().len(), rest.records().len()), (2, 1, 1));
}

fn two_that_see_a_new_route_together_settle_on_one(lab: &Lab) {
    let annex = lab.namespace("annex");
    for home in [&lab.home, &annex] {
        lab.install().replicas(1).namespace(home).serving(&[&lab.shop]).start();
    }
    let route = lab.route("shop").create();

    route.wait_warning("Conflict", &["stands back"]);
    let served = route.wait_served();
    wait_settled(lab);
    // The warning is repeated for as long as the conflict lasts.
    let work = || (lab.api.writes().iter().filter(|write| write.resource != "events").count(), ca_writes(lab));
    let (before, install) = (work(), route.status()["install"].take());
    throughout(secs(5), "neither writes", || work() == before);
    assert_eq!((route.wait_served(), route.status()["install"].take()), (served, install));
    assert_eq!((lab.ca.issued(), lab.router.rejections()), (1, Vec::new()));

    // Which of the two is first is chance, and so is by how much.
    lab.routes(8).iter().for_each(|route| _ = route.wait_served());
    wait_settled(lab);
    assert_eq!((lab.ca.issued(), lab.router.rejections()), (9, Vec::new()));
}
