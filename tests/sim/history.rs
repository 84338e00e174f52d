//! Random histories: users edit and things break at any moment, and the promises must hold throughout.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lab::promises::{Actor, Fact};
use route_acme::model::*;

use crate::ca::Habits;
use crate::cluster::{Body, rightful_namespace};
use crate::world::{Weather, World};

const HOSTS: [&str; 3] = ["a.shop.test", "b.shop.test", "a.blog.test"];
const INGRESS_HOSTS: [&[&str]; 3] =
    [&["a.shop.test", "c.shop.test"], &["*.dns.shop.test", "dns.shop.test"], &["b.shop.test", "x.dns.shop.test"]];
/// Few histories have a CA give two orders one token. These do, so they always run.
const SHARING_A_TOKEN: [u64; 3] = [306, 2664, 2712];
const TRACE_SHOWN: usize = 60;

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|typed| typed.trim().parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

#[test]
fn any_history_keeps_the_promises_and_converges() {
    if let Some(seed) = number_from("SEED") {
        let (violation, trace) = run(seed, true);
        println!("{}", trace.join("\n"));
        return assert_eq!(violation, None);
    }
    let (first, count) = (number_from("FIRST_SEED").unwrap_or(0), number_from("SEEDS").unwrap_or(40));
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = |thread: usize| -> Vec<(u64, String)> {
        let seeds = (first..first + count).skip(thread).step_by(threads);
        seeds.filter_map(|seed| Some((seed, run(seed, false).0?))).take(5).collect()
    };
    let mut failing: Vec<_> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    failing.sort();
    if let Some((seed, _)) = failing.first() {
        let trace = run(*seed, true).1;
        panic!(
            "{}\n\nReplay with SEED={seed}. The first seeds that fail: {failing:#?}",
            trace[trace.len().saturating_sub(TRACE_SHOWN)..].join("\n")
        );
    }
    println!("{count} seeds from {first} kept the promises");
}

#[test]
fn histories_that_need_a_pin_keep_the_promises() {
    for seed in SHARING_A_TOKEN {
        assert_eq!(run(seed, false).0, None, "replay with SEED={seed}");
    }
}

fn run(seed: u64, traced: bool) -> (Option<String>, Vec<String>) {
    let mut world = World::new(seed, 2);
    world.trace = traced.then(Vec::new);
    if seed % 8 == 7 {
        world.without_routes = true;
        (0..2).for_each(|replica| world.relist(replica, Role::ROUTE));
    }
    if catch_unwind(AssertUnwindSafe(|| live(&mut world))).is_err() {
        world.violate("a panic".into());
    }
    (world.violation, world.trace.unwrap_or_default())
}

fn live(world: &mut World) {
    set_the_scene(world);
    for _ in 0..world.rng.usize(3..30) {
        if world.rng.bool() {
            edit(world)
        } else {
            upset(world)
        }
        // Mostly short, so that the next thing happens in the middle of an order.
        let longest =
            *world.rng.choice(&[millis(50), millis(300), millis(300), seconds(3), seconds(20), minutes(4)]).unwrap();
        let pause = world.up_to(longest);
        world.run_for(pause);
    }
    calm_down(world);
    world.run_for(minutes(3));
    check_never_silent(world);
    (world.ca.down, world.unreachable) = (false, world.unreachable && world.rng.bool());
    world.unresolvable.clear();
    check_convergence(world);
}

fn set_the_scene(world: &mut World) {
    world.ca.habits = Habits {
        reuses_orders: world.rng.bool(),
        reuses_authorizations: world.rng.bool(),
        repeats_tokens: world.rng.bool(),
        validation_takes: world.up_to(seconds(2)),
        issuing_takes: world.up_to(seconds(2)),
        backdates: hours(world.rng.u64(0..2)),
    };
    world.reload = *world.rng.choice(&[Duration::ZERO, seconds(1), seconds(5)]).unwrap();
    world.unreachable = world.chance(10);
    let mut rate = |most: u8| if world.rng.bool() { world.rng.u8(0..=most) } else { 0 };
    let (lost_requests, lost_replies, late_writes, crashes, lag) = (rate(10), rate(15), rate(50), rate(8), rate(200));
    world.weather = Weather { lost_requests, lost_replies, late_writes, crashes, watch_lag: millis(20) * lag.into() };
    world.add_site(Role::ROUTE, "shop", "first", &[HOSTS[0]]);
}

fn any_of(world: &mut World, fits: impl Fn(&Body) -> bool) -> Option<ObjectKey> {
    let keys: Vec<_> =
        world.cluster.objects.iter().filter(|(_, entry)| fits(&entry.body)).map(|(key, _)| key.clone()).collect();
    world.rng.choice(keys)
}

/// Something that a user does.
fn edit(world: &mut World) {
    let (action, host) = (world.rng.u8(0..13), *world.rng.choice(&HOSTS).unwrap());
    let name = format!("site{}", world.cluster.version);
    let Some(key) = any_of(world, |body| matches!(body, Body::Site(_))).filter(|_| action > 3) else {
        let key = match action {
            0 => world.add_site(Role::ROUTE, "thief", &name, &[host]),
            1 => {
                let hosts = *world.rng.choice(&INGRESS_HOSTS).unwrap();
                world.add_site(Role::INGRESS, "shop", &name, hosts)
            }
            _ => world.add_site(Role::ROUTE, rightful_namespace(host), &name, &[host]),
        };
        return world.note(|| format!("user adds {key}"));
    };
    let mut site = world.cluster.site(&key).unwrap();
    let what = match action {
        4 => "deletes",
        5 => "deletes and makes again",
        6 | 7 => "toggles the annotation of",
        8 => "wipes spec.tls and the status of",
        9 => "changes the host of",
        10 => "asks for a renewal of",
        11 => "changes the key algorithm of",
        _ => "deletes and makes again the namespace of",
    };
    world.note(|| format!("user {what} {key}"));
    match action {
        4 => return world.cluster.delete(Actor::Other, &key, world.now),
        6 | 7 => site.managed = !site.managed,
        9 if key.role == Role::ROUTE && rightful_namespace(host) == &*key.namespace => {
            site.hosts = vec![host.to_owned()]
        }
        10 => site.settings.renew = Some(world.now),
        11 => site.settings.key_algorithm = Some(KeyAlgorithm::Rsa2048),
        5 | 8 | 12 => (site.certificate, site.has_tls, site.status) = (None, false, None),
        _ => {}
    }
    if action == 12 {
        let inside: Vec<_> =
            world.cluster.objects.keys().filter(|other| other.namespace == key.namespace).cloned().collect();
        inside.iter().for_each(|other| world.cluster.delete(Actor::Other, other, world.now));
        *world.cluster.namespace_births.entry(key.namespace.clone()).or_default() += 1;
        world.cluster.facts.push(Fact::ReissueJustified { namespace: Some(key.namespace.to_string()) });
    } else if action == 5 {
        world.cluster.delete(Actor::Other, &key, world.now);
    }
    world.put_site(&key, site);
}

/// Something that goes wrong.
fn upset(world: &mut World) {
    let (replica, host) = (world.rng.usize(0..2), *world.rng.choice(&HOSTS).unwrap());
    let what = match world.rng.u8(0..13) {
        0 | 1 => return world.restart(replica),
        2 => {
            world.set_leading(1 - replica, false);
            return world.set_leading(replica, true);
        }
        // The old leader does not know yet that it has been replaced.
        3 => return world.set_leading(replica, true),
        4 => {
            let role = *world.rng.choice(&[Role::ROUTE, Role::Record]).unwrap();
            world.relist(replica, role);
            "a watch expires"
        }
        5 => {
            world.ca.down = !world.ca.down;
            "the CA goes down or comes back"
        }
        6 => {
            world.api_down = !world.api_down;
            "the API server goes down or comes back"
        }
        7 => {
            _ = world.unresolvable.remove(host) || world.unresolvable.insert(host.to_owned());
            "a name leaves DNS or comes back"
        }
        8 => {
            world.replicas[replica].skew = world.up_to(minutes(10));
            world.tell(replica, Input::ClockJumped);
            "a clock jumps"
        }
        9 => {
            world.ca.limited_until = world.now + world.up_to(minutes(10));
            "the CA limits new orders"
        }
        10 => {
            world.ca.throttled_until = world.now + world.up_to(minutes(10));
            world.ca.throttles_tersely = world.rng.bool();
            "the CA limits requests about orders"
        }
        _ => {
            let Some(key) = any_of(world, |body| matches!(body, Body::Exposer(_) | Body::Backend | Body::Secret(_)))
            else {
                return;
            };
            world.cluster.delete(Actor::Other, &key, world.now);
            "someone deletes an exposer, a backend or a Secret"
        }
    };
    world.note(|| what.to_owned());
}

/// The cluster is sound again. The CA and DNS may not be.
fn calm_down(world: &mut World) {
    world.note(|| "the faults stop".to_owned());
    (world.weather, world.api_down) = (Weather::default(), false);
    world.set_leading(1, false);
    world.set_leading(0, true);
}

fn lacking(world: &World) -> Vec<ObjectKey> {
    world
        .cluster
        .sites()
        .filter(|(key, site)| site.managed && !world.has_good_certificate(key))
        .map(|(key, _)| key.clone())
        .collect()
}

/// Whatever state it has come to, it works or waits with a deadline, and says why.
fn check_never_silent(world: &mut World) {
    for key in lacking(world) {
        let explained = |world: &World| {
            let status = world.cluster.site(&key).and_then(|site| site.status).unwrap_or_default();
            // The others are looked at again within seconds, or at most a minute.
            let is_long_wait = matches!(
                status.reason,
                Some(Reason::CAUnavailable | Reason::RateLimited | Reason::ValidationFailed | Reason::OrderRejected)
            );
            let has_deadline = !is_long_wait || status.next_attempt_at.is_some_and(|time| time < world.now + hours(25));
            let told = status
                .reason
                .is_some_and(|reason| !reason.is_warning() || world.events.contains(&(key.clone(), reason)));
            world.has_good_certificate(&key)
                || (status.state.is_some_and(|state| state != State::Ready)
                    && !status.message.is_empty()
                    && told
                    && has_deadline)
        };
        if !world.run_until(seconds(40), explained) {
            world.violate(format!("{key} has no certificate, and is not told why or until when"));
        }
    }
}

fn check_convergence(world: &mut World) {
    world.note(|| "every cause is mended".to_owned());
    world.run_for(minutes(3));
    // Thieves try for ever, and would never let things rest.
    while let Some(key) = lacking(world).into_iter().find(|key| &*key.namespace == "thief") {
        world.cluster.delete(Actor::Other, &key, world.now);
    }
    let end = world.now + hours(26);
    while let (Some(key), None) = (lacking(world).pop(), &world.violation) {
        if world.now > end {
            return world.violate(format!("{key} never got its certificate"));
        }
        world.run_for(minutes(5));
    }
    world.run_for(hours(40));
    let writes = world.writes;
    world.restart(0);
    world.run_for(hours(1));
    let temporary = any_of(world, |body| matches!(body, Body::Exposer(_) | Body::Backend));
    if let Some(left) = temporary.map(|key| key.to_string()).or(world.txt.first().cloned()) {
        world.violate(format!("{left} is left behind"));
    } else if world.writes > writes {
        world.violate("it writes although all is in order".into());
    }
}
