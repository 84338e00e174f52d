//! Sharing a cluster with an openshift-acme that runs in another namespace.

use route_acme::model::*;

use super::{HOST, add_shop};
use crate::model::{Body, World, simulate};

fn add_lock_and_exposer(world: &mut World, lock_lasts: Duration) -> (ObjectKey, ObjectKey) {
    let lock = ObjectKey::new(Kind::PredecessorLock, "elsewhere", "lock");
    let exposer = ObjectKey::new(Kind::ROUTE, "shop", "exposer-old");
    world.put(&lock, Body::PredecessorLock(world.now + lock_lasts));
    world.put(&exposer, Body::PredecessorsExposer(HOST.into(), world.now));
    (lock, exposer)
}

#[test]
fn its_exposers_stay_and_the_route_is_told_until_its_lock_runs_out() {
    simulate(|world| {
        let (_, exposer) = add_lock_and_exposer(world, minutes(9));
        let (both, ours) = (add_shop(world), world.add_route("blog", "blog", "www.blog.test"));

        world.wait_event(&both, Reason::Conflict, &["openshift-acme", "still running"]);
        world.throughout(minutes(8), "the exposer stays", |world| world.cluster.objects.contains_key(&exposer));
        assert_eq!((world.has_good_certificate(&ours), world.warnings(&ours)), (true, Vec::new()));

        world.wait_until("the exposer to go", |world| !world.cluster.objects.contains_key(&exposer));
        world.wait_status(&both, |status| status.warnings.is_empty());
    });
}

#[test]
fn its_exposers_and_the_warning_go_as_soon_as_its_lock_is_deleted() {
    simulate(|world| {
        let (lock, exposer) = add_lock_and_exposer(world, minutes(9));
        let route = add_shop(world);
        world.wait_status(&route, |status| !status.warnings.is_empty());
        world.run_for(minutes(5));

        world.delete(&lock);

        world.wait_within(seconds(30), "both to go", |world| {
            !world.cluster.objects.contains_key(&exposer) && world.status(&route).warnings.is_empty()
        });
    });
}

#[test]
fn a_lock_that_a_tenant_has_dated_far_ahead_counts_for_nothing() {
    simulate(|world| {
        let (_, exposer) = add_lock_and_exposer(world, days(365));
        let route = add_shop(world);

        world.wait_served(&route);

        world.wait_until("the exposer to go", |world| !world.cluster.objects.contains_key(&exposer));
        assert_eq!(world.warnings(&route), []);
    });
}
