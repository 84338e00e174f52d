//! Two years of renewals.

use std::collections::BTreeMap;

use route_acme::model::*;

use crate::model::{LIVE, World};

/// All are first issued at one moment, the worst case for bunching. The CA is away one day in every 37.
fn two_years(count: usize) {
    let mut world = World::new(2, 1);
    (world.checker, world.cas[LIVE].behaviour.backdates) = (None, hours(1));
    let route = |number: usize| {
        let namespace = format!("team{}", number % 20);
        let host = format!("day{}-{number}.{namespace}.test", [90, 45, 6][number % 3]);
        world.add_route(&namespace, &format!("route{number}"), &host)
    };
    let routes: Vec<_> = (0..count).map(route).collect();
    let start = world.now;
    let mut least_left = Duration::MAX;
    for half_day in 0..2 * 730 {
        world.cas[LIVE].down = half_day / 2 % 37 == 36;
        world.run_for(hours(12));
        world.events.clear();
        world.cas[LIVE].requests.clear();
        // With more than the step left at every check, none can have expired in between.
        let left = routes.iter().map(|route| world.cluster.served(route).unwrap().not_after.since(world.now));
        least_left = least_left.min(left.min().unwrap());
    }
    assert!(least_left > hours(12), "{least_left:?}");
    assert_eq!(world.violation, None);
    println!(
        "{count} certificates, {} issued; the least time left was {}",
        world.cas[LIVE].issued.len(),
        roughly(least_left)
    );

    for (lifetime, period) in [(90, 60.0), (45, 30.0), (6, 3.0)] {
        let own = world.cas[LIVE]
            .issued
            .iter()
            .filter(|issued| issued.certificate.names[0].starts_with(&format!("day{lifetime}-")));
        let renewals: Vec<Time> = own.map(|issued| issued.at).filter(|time| *time > start + hours(1)).collect();
        let each = renewals.len() as f64 / (count / 3) as f64;
        assert!((0.88..1.1).contains(&(each * period / 730.0)), "{each} renewals each of {lifetime}-day certificates");
        // What fell due during an outage is bunched at its end, as it must be.
        let after_outage = |time: &Time| (time.since(start).as_secs() / 3600).is_multiple_of(37 * 24);
        let mut by_hour = BTreeMap::<u64, usize>::new();
        renewals
            .iter()
            .filter(|time| !after_outage(time))
            .for_each(|time| *by_hour.entry(time.since(start).as_secs() / 3600).or_default() += 1);
        let busiest = *by_hour.values().max().unwrap();
        println!("{lifetime} days: {each:.1} renewals each; at most {busiest} of {} in one hour", count / 3);
        assert!(
            busiest <= (count / 3 * 3 / 10).max(3),
            "{busiest} renewals of {lifetime}-day certificates in one hour"
        );
    }
}

#[test]
fn no_certificate_expires_in_two_years_and_renewals_are_spread() {
    two_years(9);
}

#[test]
#[ignore = "takes minutes without optimisation; `make soak` runs it"]
fn the_same_holds_for_a_thousand_certificates() {
    two_years(1000);
}
