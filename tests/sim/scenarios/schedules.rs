//! `paused` and `renew-window`.

use route_acme::model::*;

use super::{add_shop, issued};
use crate::model::{LIVE, simulate};

#[test]
fn a_pause_stops_orders_and_writes_but_not_the_warning_of_expiry() {
    simulate(|world| {
        let route = add_shop(world);
        let (first, end) = (world.wait_served(&route), world.now + days(80));
        world.edit(&route, |route| route.settings.schedule.pause = Some(PauseEnd::At(end)));
        world.throughout(days(77), "nothing is ordered", |world| issued(world) == 1);
        world.wait_event(&route, Reason::Expiring, &[]);
        assert_eq!(
            (world.status(&route).state, world.status(&route).reason),
            (Some(State::Ready), Some(Reason::Paused))
        );

        world.edit(&route, |route| route.tls = crate::model::TargetTls::Empty);
        world.throughout(days(2), "nothing is written", |world| !world.has_good_certificate(&route));
        world.run_for(days(1));
        world.wait_replaced(&route, &first);
    });
}

#[test]
fn a_renewal_waits_for_its_window_unless_the_certificate_is_revoked() {
    simulate(|world| {
        let (route, window) = (add_shop(world), "Sun 02:00-05:00".parse::<RenewWindow>().unwrap());
        world.edit(&route, |route| route.settings.schedule.window = Some(window));
        world.wait_served(&route);
        let announced = world.wait_status(&route, |status| status.renew_at.is_some()).renew_at.unwrap();
        world.wait_within(days(75), "the renewal", |world| issued(world) == 2);
        let at = world.cas[LIVE].issued[1].at;
        assert!(window.next_open(at) == at && window.next_open(announced) == announced, "renewed at {at}");

        world.run_for(days(1));
        let second = world.wait_served(&route);
        world.ask_for_revocation(&route, &second);
        world.wait_replaced(&route, &second);
    });
}

#[test]
fn once_a_renewal_has_missed_its_window_renew_and_revoke_still_act_at_once() {
    for revokes in [false, true] {
        simulate(|world| {
            let (route, window) = (add_shop(world), "Sun 02:00-05:00".parse::<RenewWindow>().unwrap());
            world.edit(&route, |route| route.settings.schedule.window = Some(window));
            let first = world.wait_served(&route);
            let due = world.wait_status(&route, |status| status.renew_at.is_some()).renew_at.unwrap();
            world.run_for(due.since(world.now) - hours(1));
            world.cas[LIVE].down = true;
            world.run_for(hours(6));
            world.cas[LIVE].down = false;
            world.throughout(days(1), "it waits for the next window", |world| issued(world) == 1);

            if revokes {
                world.ask_for_revocation(&route, &first)
            } else {
                world.ask_for_renewal(&route)
            }

            world.wait_replaced(&route, &first);
        });
    }
}
