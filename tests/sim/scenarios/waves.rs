//! Renewals come in waves, so that routers reload seldom.

use route_acme::model::*;

use crate::model::{Body, LIVE, World};

/// 10,000 Routes with 45-day certificates renew 333 a day. They arrive at that rate for this many days.
/// Returns the renewals and the router's reloads on one day.
fn one_day(days_of_arrivals: u32, has_waves: bool) -> (usize, usize) {
    let mut world = World::new(1, 1);
    world.configure(|config| config.served_check_interval = Duration::ZERO);
    (world.checker, world.cluster.router.reload) = (None, seconds(5));
    world.cas[LIVE].behaviour.validation_takes = seconds(2);
    world.cas[LIVE].behaviour.ari_interval = Some(days(1));
    let start = world.now;
    for number in 0..days_of_arrivals * 1000 / 3 {
        let namespace = format!("team{}", number % 20);
        world.add_route(&namespace, &format!("route{number}"), &format!("day45-{number}.{namespace}.test"));
        world.run_for(days(3) / 1000);
    }
    // The records of earlier releases have no wave.
    for key in world.cluster.keys(|key, _| key.kind == Kind::Record && !has_waves) {
        let mut stored = world.cluster.records().find(|(own, _)| **own == key).unwrap().1.clone();
        stored.record.current.iter_mut().for_each(|current| current.wave = None);
        world.put(&key, Body::Record(Box::new(stored)));
    }
    world.run_for((start + days(31) + hours(6)).since(world.now));
    let before = (world.cas[LIVE].issued.len(), world.cluster.router.reloads.len());
    world.run_for(days(1));
    assert_eq!(world.violation, None);
    (world.cas[LIVE].issued.len() - before.0, world.cluster.router.reloads.len() - before.1)
}

fn waves_cause_a_fifth_of_the_reloads(days_of_arrivals: u32) {
    let [alone, in_waves] = [false, true].map(|has_waves| one_day(days_of_arrivals, has_waves));
    println!("renewals and reloads in a day: {alone:?} each at its own time, {in_waves:?} in waves");
    assert!(alone.0 > 280 && in_waves.0 > 280 && in_waves.1 * 5 <= alone.1, "{alone:?} {in_waves:?}");
}

#[test]
fn a_days_renewals_cause_a_fifth_of_the_reloads() {
    waves_cause_a_fifth_of_the_reloads(3);
}

#[test]
#[ignore = "takes minutes without optimisation; `make soak` runs it"]
fn the_same_holds_for_ten_thousand_routes() {
    waves_cause_a_fifth_of_the_reloads(30);
}
