//! Sharing a cluster with an openshift-acme that runs in another namespace.

use route_acme::model::*;

use super::{HOST, add_shop};
use crate::model::{Body, simulate};

#[test]
fn its_exposers_stay_and_the_route_is_told_until_its_lock_runs_out() {
    simulate(|world| {
        let (lock, exposer) = (
            ObjectKey::new(Role::PredecessorLock, "elsewhere", "lock"),
            ObjectKey::new(Role::ROUTE, "shop", "exposer-old"),
        );
        world.put(&lock, Body::PredecessorLock(world.now + minutes(10)));
        world.put(&exposer, Body::PredecessorsExposer(HOST.into()));
        let (both, ours) = (add_shop(world), world.add_route("blog", "blog", "www.blog.test"));

        world.wait_event(&both, Reason::Conflict, &["openshift-acme", "still running"]);
        world.throughout(minutes(9), "the exposer stays", |world| world.cluster.objects.contains_key(&exposer));
        assert_eq!((world.has_good_certificate(&ours), world.warnings(&ours)), (true, Vec::new()));

        world.wait_until("the exposer to go", |world| !world.cluster.objects.contains_key(&exposer));
        world.wait_status(&both, |status| status.warnings.is_empty());
    });
}
