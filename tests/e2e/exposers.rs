//! The temporary Routes that carry challenges: never two on a path, and never one left behind.

use lab::kubelet::LISTEN_PORT;
use lab::promises::{Fact, Temporary};
use lab::{Fault, Json, Lab, Route, Step, TLS_ACME, eventually, secs, throughout};

use crate::harness::Test;
use crate::predecessor;

pub fn tests() -> Vec<Test> {
    tests![
        two_orders_with_one_token_share_an_exposer_despite_a_stale_cache,
        a_lost_record_does_not_put_a_second_exposer_on_the_path,
        the_predecessors_exposer_makes_way,
        a_restarted_replica_holds_a_challenge_until_it_knows_the_answer,
        a_load_balancer_that_checks_the_root_path_finds_the_responder_healthy,
        deleting_the_route_mid_order_leaves_nothing,
        removing_the_annotation_leaves_the_certificate_served,
        an_exposer_copies_labels_but_not_those_of_gitops_tools,
        exposers_take_extra_labels_and_annotations,
    ]
}

const HOST: &str = "shop.apps.example.com";

/// An order that stays in its self check until `release`.
fn stall(lab: &Lab) {
    lab.router.set(|router| router.backends_blocked = true);
}

fn release(lab: &Lab) {
    lab.router.set(|router| router.backends_blocked = false);
}

fn stalled_route(lab: &Lab) -> Route<'_> {
    stall(lab);
    let route = lab.route("shop").create();
    lab.wait_exposer();
    route
}

/// The promise checker adds that there were never two exposers on a path, and that none got a key.
fn assert_served_with_no_refusal(lab: &Lab, route: &Route) {
    route.wait_served();
    lab.wait_tidy();
    assert_eq!(lab.router.rejections(), []);
    assert_eq!(lab.ca.issued(), 1);
}

fn two_orders_with_one_token_share_an_exposer_despite_a_stale_cache(lab: &Lab) {
    lab.ca.offer_profiles(&["tlsserver"]);
    let path = lab.share_token(HOST);
    lab.start();
    let delays = ["routes", "secrets"].map(|resource| lab.api.delay_watches(resource, secs(2)));
    let route = stalled_route(lab);

    route.annotate("profile", "tlsserver");
    eventually("a second order", || lab.ca.orders() == 2);
    release(lab);

    assert_served_with_no_refusal(lab, &route);
    assert!(delays[0].hits() > 0);
    let mut names: Vec<String> = (lab.history().into_iter())
        .filter_map(|(_, fact)| match fact {
            Fact::TemporaryWritten { id, temporary: Temporary::Exposer { path: exposed, .. }, .. }
                if exposed == path =>
            {
                Some(id.name)
            }
            _ => None,
        })
        .collect();
    names.dedup();
    assert_eq!(names.len(), 1, "{names:?}");
}

fn a_lost_record_does_not_put_a_second_exposer_on_the_path(lab: &Lab) {
    lab.share_token(HOST);
    let controller = lab.start();
    lab.api.delay_watches("routes", secs(3));
    let route = stalled_route(lab);

    lab.kube.delete("secrets", &lab.home, controller.records()[0].name());
    eventually("a second order", || lab.ca.orders() == 2);
    release(lab);

    assert_served_with_no_refusal(lab, &route);
}

fn the_predecessors_exposer_makes_way(lab: &Lab) {
    let path = lab.share_token(HOST);
    let route = lab.route("shop").create();
    predecessor::leave_exposer(lab, &route, &path, 'a');

    lab.start();

    assert_served_with_no_refusal(lab, &route);
    assert_eq!(lab.ca.orders(), 1, "the annotation on the old exposer must not start an order");
}

fn a_restarted_replica_holds_a_challenge_until_it_knows_the_answer(lab: &Lab) {
    let path = lab.share_token(HOST);
    let pod = lab.install().replicas(1).start().leader();
    stalled_route(lab);
    let get = |path: &str| pod.get(LISTEN_PORT, path).map(|reply| (reply.status.as_u16(), reply.text()));
    let answer = get(&path).unwrap();
    let held_lists = lab.api.always("list", "secrets", Fault::Hold);

    pod.kill();
    held_lists.wait_for_hit();

    std::thread::scope(|scope| {
        let known = scope.spawn(|| get(&path));
        let unknown = scope.spawn(|| get(&format!("{path}x")));
        throughout(secs(2), "both are held", || !known.is_finished() && !unknown.is_finished());
        held_lists.lift();
        assert_eq!(known.join().unwrap(), Some((200, answer.1)));
        assert_eq!(unknown.join().unwrap().unwrap().0, 404);
    });
}

fn a_load_balancer_that_checks_the_root_path_finds_the_responder_healthy(lab: &Lab) {
    lab.router.set(|router| router.health_checks = true);
    let controller = lab.start();
    let route = lab.route("shop").create();

    route.wait_certificate();

    assert!(lab.router.health_checks() > 0);
    assert_eq!(lab.ca.failed_validations(), 0);
    for pod in controller.pods() {
        let status = |path| pod.get(LISTEN_PORT, path).unwrap().status.as_u16();
        assert_eq!(
            ["/", "/healthz", "/.well-known/acme-challenge/unknown", "/metrics"].map(status),
            [200, 200, 404, 404]
        );
    }
}

fn deleting_the_route_mid_order_leaves_nothing(lab: &Lab) {
    lab.start();
    let route = stalled_route(lab);

    route.delete();

    lab.wait_tidy();
    release(lab);
    throughout(secs(2), "the CA is not asked to validate", || lab.ca.accepted(Step::Validate).is_empty());
    assert_eq!((lab.ca.orders(), lab.ca.issued(), lab.exposers()), (1, 0, Vec::new()));
}

fn removing_the_annotation_leaves_the_certificate_served(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").create();
    let certificate = route.wait_served();

    route.unannotate(TLS_ACME);

    eventually("the status to go", || route.status().is_null());
    assert_eq!(route.certificate(), Some(certificate.clone()));
    assert_eq!(route.wait_served(), certificate);
}

fn an_exposer_copies_labels_but_not_those_of_gitops_tools(lab: &Lab) {
    lab.start();
    stall(lab);
    let dropped =
        ["app.kubernetes.io/instance", "argocd.argoproj.io/instance", "kustomize.toolkit.fluxcd.io/name", "private"];
    let route = dropped.iter().fold(lab.route("shop"), |route, label| route.label(label, "shop"));
    let route = (route.label("team", "sales"))
        .annotation("argocd.argoproj.io/tracking-id", "shop")
        .annotation("http.exposer.acme.openshift.io/filter-out-labels", "^priv")
        .create();

    let exposer = lab.wait_exposer();

    assert_eq!(dropped.map(|label| exposer.label(label)), [""; 4]);
    assert_eq!([exposer.label("team"), exposer.label("acme.openshift.io/install")], ["sales", &lab.home]);
    assert_eq!([exposer.annotation("argocd.argoproj.io/tracking-id"), exposer.annotation(TLS_ACME)], [""; 2]);
    assert_eq!(exposer["metadata"]["ownerReferences"][0]["uid"], route.get()["metadata"]["uid"]);
    assert_eq!(exposer.name().strip_prefix("exposer-").map(str::len), Some(52));
}

fn exposers_take_extra_labels_and_annotations(lab: &Lab) {
    lab.install()
        .arg("--exposer-label=install=label")
        .arg("--exposer-annotation=example.com/install=annotation")
        .start();
    stall(lab);
    let route = lab.route("shop").annotation("exposer-labels", "{route: label}");
    route.annotation("exposer-annotations", r#"{"example.com/route": "annotation"}"#).create();

    let exposer = lab.wait_exposer();

    assert_eq!(["install", "route"].map(|key| exposer.label(key)), ["label"; 2]);
    assert_eq!(["example.com/install", "example.com/route"].map(|key| exposer.annotation(key)), ["annotation"; 2]);
}
