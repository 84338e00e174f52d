//! Scripted scenarios, one file for each topic. They test decisions; `tests/e2e` tests the I/O.

mod admission;
mod adoption;
mod backoff;
mod backups;
mod blocked_work;
mod delivery;
mod dns01;
mod exposers;
mod fairness;
mod fallback;
mod half_down;
mod issuance;
mod issuer_choice;
mod issuer_status;
mod name_locks;
mod namespace_limits;
mod never_worse;
mod other_cas;
mod other_targets;
mod outages;
mod predecessor;
mod rate_limits;
mod records;
mod renewal;
mod revocation;
mod schedules;
mod secrets;
mod self_check;
mod served;
mod tenants;
mod two_installs;
mod waves;
mod webhooks;
mod years;

use route_acme::model::*;

use crate::model::{LIVE, World};

const HOST: &str = "www.shop.test";

fn add_shop(world: &mut World) -> ObjectKey {
    world.add_route("shop", "shop", HOST)
}

fn world_with_route() -> (World, ObjectKey) {
    let mut world = World::new(1, 1);
    let route = add_shop(&mut world);
    (world, route)
}

/// Its order stays in the self check until the router's backends are unblocked.
fn stalled_route(world: &mut World) -> ObjectKey {
    world.cluster.router.backends_blocked = true;
    let route = add_shop(world);
    world.wait_exposer();
    route
}

/// The certificate with a key such as openshift-acme makes.
fn with_predecessors_key(certificate: Certificate) -> Certificate {
    Certificate { key_algorithm: Some(KeyAlgorithm::Rsa4096), ..certificate }
}

/// What openshift-acme leaves on a Route after it has got this certificate from this CA.
fn predecessors_status(ca: &str, certificate: &Certificate) -> Status {
    let provisioning_status = ProvisioningStatus {
        order_uri: Some(format!("https://{ca}/order/1")),
        order_status: Some("valid".to_owned()),
        started_at: Some(certificate.not_before),
        ..ProvisioningStatus::default()
    };
    Status { provisioning_status, ..Status::default() }
}

/// How many the live CA has made.
fn orders(world: &World) -> usize {
    world.cas[LIVE].orders.len()
}

fn issued(world: &World) -> usize {
    world.cas[LIVE].issued.len()
}

fn is_new_order(request: &CaRequest) -> bool {
    matches!(request, CaRequest::PlaceOrder { .. })
}

fn is_validation(request: &CaRequest) -> bool {
    matches!(request, CaRequest::Accept { .. })
}

fn is_finalize(request: &CaRequest) -> bool {
    matches!(request, CaRequest::Finalize { .. })
}

fn is_revocation(request: &CaRequest) -> bool {
    matches!(request, CaRequest::Revoke { .. })
}

fn finalizes(effect: &Effect) -> bool {
    matches!(effect, Effect::Ca { request, .. } if is_finalize(request))
}

/// The warning comes soon, the status agrees, and the Route is given no `spec.tls`.
#[track_caller]
fn diagnosed(world: &mut World, route: &ObjectKey, reason: Reason, words: &[&str]) -> Status {
    let began = world.now;
    world.wait_event(route, reason, words);
    assert!(world.now.since(began) <= seconds(15), "the warning took {:?}", world.now.since(began));
    let status = world.wait_status(route, |status| status.reason == Some(reason));
    assert_ne!(status.state, Some(State::Ready));
    assert_eq!(world.cluster.target(route).unwrap().tls, crate::model::TargetTls::Absent);
    status
}
