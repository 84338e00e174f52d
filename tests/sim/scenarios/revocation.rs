//! Revoking a certificate, which its own CA must hear of.

use route_acme::model::*;

use super::{add_shop, is_revocation, orders};
use crate::model::{LIVE, NewIssuer, simulate};

#[test]
fn a_revoked_certificate_is_replaced_once_even_across_a_crash() {
    for crashes in [false, true] {
        simulate(|world| {
            let route = add_shop(world);
            let first = world.wait_served(&route);
            if crashes {
                world.scripted.crash_after =
                    Some(|effect| matches!(effect, Effect::Ca { request, .. } if is_revocation(request)));
            }

            world.ask_for_revocation(&route, &first);

            let second = world.wait_replaced(&route, &first);
            world.wait_event(&route, Reason::Revoked, &[&first.serial]);
            assert_eq!([&first, &second].map(|certificate| world.cas.is_revoked(certificate)), [true, false]);
            world.throughout(days(1), "nothing more is ordered", |world| orders(world) == 2);
            assert_eq!(world.cas[LIVE].times_of(is_revocation).len(), 1 + usize::from(crashes));
        });
    }
}

#[test]
fn a_certificate_is_revoked_at_the_ca_that_issued_it_while_its_route_moves_to_another() {
    simulate(|world| {
        world.apply_issuer(&NewIssuer::named("other").ca("other").priority(-1));
        let route = add_shop(world);
        let first = world.wait_served(&route);

        world.edit(&route, |route| route.settings.issuer = Some("other".into()));
        world.ask_for_revocation(&route, &first);

        let second = world.wait_replaced(&route, &first);
        assert_eq!((world.cas.is_revoked(&first), world.cas.that_issued(&second)), (true, Some("other")));
        assert_eq!(world.cas["other"].times_of(is_revocation), []);
    });
}
