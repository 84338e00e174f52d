//! Random histories: users edit and things break at any moment, and the promises must hold throughout.

mod checks;
mod edits;
mod expiry;
mod faults;
mod issuers;

use std::panic::{AssertUnwindSafe, catch_unwind};

use route_acme::model::*;

use self::issuers::Issuers;
use crate::model::{Body, CaBehaviour, FaultRates, World};

const HOSTS: [&str; 3] = ["a.shop.test", "b.shop.test", "a.blog.test"];
/// The namespace that asks for hosts which are not its own.
const ATTACKER: &str = "attacker";

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|typed| typed.trim().parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

#[test]
fn any_history_keeps_the_promises_and_converges() {
    if let Some(seed) = number_from("SEED") {
        let world = run(seed, true);
        println!("{}", world.trace.unwrap_or_default().join("\n"));
        return assert_eq!(world.violation, None);
    }
    let (first, count) = (number_from("FIRST_SEED").unwrap_or(0), number_from("SEEDS").unwrap_or(40));
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = |thread: usize| -> Vec<(u64, String)> {
        let seeds = (first..first + count).skip(thread).step_by(threads);
        let failing = seeds.filter_map(|seed| Some((seed, run(seed, false).violation?)));
        // A long run takes half an hour, so each is shown as it is found.
        failing.inspect(|(seed, violation)| println!("seed {seed} fails: {violation}")).take(10).collect()
    };
    let mut failing: Vec<_> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    failing.sort();
    if let Some((seed, _)) = failing.first() {
        let trace = run(*seed, true).end_of_trace();
        panic!("{trace}\n\nReplay with SEED={seed}. The first seeds that fail: {failing:#?}");
    }
    println!("{count} seeds from {first} kept the promises");
}

fn run(seed: u64, traced: bool) -> World {
    let mut world = World::new(seed, 2);
    world.trace = traced.then(Vec::new);
    if seed % 8 == 7 {
        world.cluster.without_routes = true;
        (0..2).for_each(|replica| world.restart(replica));
    }
    if catch_unwind(AssertUnwindSafe(|| play(&mut world))).is_err() {
        world.violate("a panic".into());
    }
    world
}

fn play(world: &mut World) {
    let mut issuers = Issuers::default();
    set_up(world);
    for _ in 0..world.rng.usize(3..30) {
        match world.rng.u8(0..9) {
            0..4 => edits::edit_a_target(world, &mut issuers),
            4..8 => faults::inject(world),
            _ => issuers.change_one(world),
        }
        // Mostly short, so that the next thing happens in the middle of an order.
        let longest =
            *world.rng.choice(&[millis(50), millis(300), millis(300), seconds(3), seconds(20), minutes(4)]).unwrap();
        let pause = world.up_to(longest);
        world.run_for(pause);
    }
    faults::mend_the_cluster(world);
    world.run_for(minutes(3));
    checks::never_silent(world);
    expiry::is_announced(world);
    faults::mend_the_rest(world);
    issuers.mend_all(world);
    checks::convergence(world);
    expiry::outlast(world, &mut issuers);
}

fn set_up(world: &mut World) {
    for ca in issuers::CAS {
        world.cas.add_if_missing(ca).behaviour = CaBehaviour {
            reuses_orders: world.rng.bool(),
            reuses_authorizations: world.rng.bool(),
            repeats_tokens: world.rng.bool(),
            ignores_deactivation: false,
            validation_takes: world.up_to(seconds(2)),
            issuing_takes: world.up_to(seconds(2)),
            backdates: hours(world.rng.u64(0..2)),
            refuses_ecdsa: None,
            ari_interval: world.chance(70).then_some(hours(1)),
            refuses_replaces: world.chance(30),
            profiles: vec![edits::PROFILE],
        };
    }
    world.cluster.router.reload = *world.rng.choice(&[Duration::ZERO, seconds(1), seconds(5)]).unwrap();
    world.network.unreachable = world.chance(10);
    world.cluster.drops_exposer_annotations = world.chance(10);
    if world.chance(15) {
        world.cluster.router.admission_lag = world.up_to(minutes(1));
    }
    let mut rate = |most: u8| if world.rng.bool() { world.rng.u8(0..=most) } else { 0 };
    let (lost_requests, lost_replies, late_writes, crashes, lag) = (rate(10), rate(15), rate(50), rate(8), rate(200));
    world.faults = FaultRates { lost_requests, lost_replies, late_writes, crashes, watch_lag: millis(20) * lag.into() };
    edits::add_target(world, "shop", HOSTS[0]);
}

fn any_object(world: &mut World, fits: impl Fn(&Body) -> bool) -> Option<ObjectKey> {
    let keys = world.cluster.keys(|_, body| fits(body));
    world.rng.choice(keys)
}
