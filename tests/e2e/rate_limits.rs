//! A CA's 429 is waited out, and orders and requests in flight are capped.

use lab::{CaOptions, Fault, Lab, Reply, Route, Step, eventually, secs, throughout};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_limit_on_an_order_under_way_is_waited_out_across_a_restart,
        orders_in_flight_are_capped_and_namespaces_take_turns,
        a_tenants_own_ca_gets_eight_requests_at_once,
    ]
}

fn a_limit_on_an_order_under_way_is_waited_out_across_a_restart(lab: &Lab) {
    let controller = lab.install().replicas(1).start();
    let wait = secs(12);
    let bare = Fault::Answer(Reply::new(429, "").with_header("retry-after", wait.as_secs()));
    let refusals = [(Step::Finalize, Fault::rate_limited(wait, "too many certificates")), (Step::Certificate, bare)];
    for (number, (step, refusal)) in refusals.into_iter().enumerate() {
        lab.ca.once(step, refusal);
        let route = lab.route(&format!("shop{number}")).create();
        route.wait_warning("RateLimited", &[]);

        controller.restart();

        route.wait_served();
        let log = lab.ca.log();
        let refused = log.iter().rposition(|seen| seen.reply.status == 429).expect("a refusal");
        let next = log[refused + 1..].iter().find(|seen| seen.request.step == Step::Order).expect("another poll");
        assert!(next.request.at >= log[refused].request.at + wait, "it asked again too soon after {step:?}");
        assert_eq!((lab.ca.orders(), lab.ca.issued()), (number + 1, number + 1));
    }
}

fn orders_in_flight_are_capped_and_namespaces_take_turns(lab: &Lab) {
    let blog = lab.namespace("blog");
    let finalizing = lab.ca.always(Step::Finalize, Fault::Hold);
    // Before the start, since an order that is held for 15 s no longer counts against the cap.
    let mut routes = lab.routes(8);
    lab.install().replicas(1).arg("--max-orders=2").start();
    eventually("the first orders", || lab.ca.orders() >= 2);
    routes.push(lab.route("late").namespace(&blog).create());
    routes[8].wait_admitted();

    throughout(secs(2), "two orders are in flight", || lab.ca.orders() == 2);
    finalizing.lift();

    routes.iter().for_each(|route| _ = route.wait_served());
    let orders = lab.ca.accepted(Step::NewOrder);
    let turn = orders.iter().position(|order| order.request.names() == [routes[8].host()]);
    assert!(matches!(turn, Some(2..=3)), "the other namespace's turn was {turn:?}");
}

fn a_tenants_own_ca_gets_eight_requests_at_once(lab: &Lab) {
    let own_ca = lab.add_ca(CaOptions::default());
    lab.issuer("own").namespace(&lab.shop).ca(&own_ca).apply();
    let placing = own_ca.always(Step::NewOrder, Fault::Hold);
    let routes = lab.routes(12);
    routes.iter().for_each(Route::wait_admitted);
    lab.install().replicas(1).start();

    eventually("the first requests", || placing.hits() >= 8);
    throughout(secs(2), "the others wait their turn", || placing.hits() == 8);
    placing.lift();

    routes.iter().for_each(|route| _ = route.wait_served());
    assert_eq!(own_ca.orders(), 12);
}
