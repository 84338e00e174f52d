//! Writes that come back changed, or are refused. The simulation and `make bench` try every kind of write.

use lab::webhooks::Webhook;
use lab::{Fault, Json, Lab, Layout, assert_says, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::doctor::set_quota;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        replacing_an_exposers_annotations_changes_nothing,
        an_exposer_that_loses_our_labels_is_deleted_and_reported,
        an_exposer_that_a_webhook_has_changed_is_not_called_someone_elses,
        a_record_that_a_webhook_has_changed_is_not_called_another_releases,
        no_changed_exposer_is_ever_made,
        a_refused_deletion_is_reported,
        an_exposer_that_a_finalizer_holds_is_deleted_once,
        a_backend_that_the_watch_has_not_shown_is_finished_after_a_refusal,
        exposer_labels_reach_the_backend,
        a_full_quota_is_not_put_down_to_a_label,
        explain_shows_what_holds_up_a_renewal,
        a_responder_pod_gets_no_label_that_would_bring_it_users_requests,
    ]
}

fn replacing_an_exposers_annotations_changes_nothing(lab: &Lab) {
    lab.start();
    lab.api.always("create", "routes", Webhook::drops_annotations());
    let route = lab.route("shop").create();
    route.wait_served();
    let creates = lab.api.sent("create", "routes").into_iter().filter(|write| !write.is_dry_run);
    assert_eq!((creates.count(), route.warnings()), (1, Vec::new()));
}

fn an_exposer_that_loses_our_labels_is_deleted_and_reported(lab: &Lab) {
    lab.start();
    let trial = Webhook::new("drops labels in", "create", "routes", Webhook::drops_labels()).try_a_route(lab, secs(0));
    assert!(!trial.has_certificate);
    let warning = eventually("a warning", || lab.events(&lab.shop, "shop").into_iter().find(|event| event.is_warning));
    assert_says(&warning.message, &["removes or changes the label acme.openshift.io/", "webhook"]);
    lab.api.heal();
    eventually(
        "the certificate, and no other Route",
        || matches!(&lab.kube.list("routes", &lab.shop, "")[..], [route] if route["spec"]["tls"]["key"].is_string()),
    );
}

/// The watch and the reply to our write race, so the write is tried a few times.
fn blames_only_the_webhook(lab: &Lab, resource: &'static str, change: fn(&mut Value)) {
    lab.start();
    Webhook::new("changes", "create", resource, Fault::Mutate(change)).try_a_route(lab, secs(7));
    let warnings = eventually("a warning", || {
        let warnings: Vec<_> =
            lab.events(&lab.shop, "shop").into_iter().filter(|event| event.reason == "Conflict").collect();
        (!warnings.is_empty()).then_some(warnings)
    });
    warnings.iter().for_each(|warning| assert_says(&warning.message, &["admission webhook"]));
}

fn an_exposer_that_a_webhook_has_changed_is_not_called_someone_elses(lab: &Lab) {
    blames_only_the_webhook(lab, "routes", |route| route["spec"]["path"] = "/other".into());
}

fn a_record_that_a_webhook_has_changed_is_not_called_another_releases(lab: &Lab) {
    blames_only_the_webhook(lab, "secrets", |secret| {
        if let Some(format) = secret.pointer_mut("/metadata/annotations/acme.openshift.io~1format") {
            *format = "0".into();
        }
    });
}

fn no_changed_exposer_is_ever_made(lab: &Lab) {
    lab.start();
    lab.api.always("create", "routes", Fault::Mutate(|route| route["spec"]["path"] = Value::Null));
    let route = lab.route("shop").create();
    let creates = |is_dry_run| lab.api.sent("create", "routes").iter().filter(|it| it.is_dry_run == is_dry_run).count();
    eventually("two more tries", || creates(true) >= 2);
    assert_eq!(creates(false), 0);
    lab.api.heal();
    route.wait_served();
}

fn an_exposer_that_a_finalizer_holds_is_deleted_once(lab: &Lab) {
    lab.start();
    lab.api.always(
        "create",
        "routes",
        Fault::Mutate(|route| route["metadata"]["finalizers"] = json!(["example.com/hold"])),
    );
    lab.route("shop").create().wait_served();
    let exposer = eventually("the exposer's deletion", || {
        lab.kube
            .list("routes", &lab.shop, "")
            .into_iter()
            .find(|route| route["metadata"]["deletionTimestamp"].is_string())
    });
    let deletions = || lab.api.sent("delete", "routes").iter().filter(|write| write.status == 200).count();
    throughout(secs(3), "no second deletion", || deletions() <= 1);
    lab.kube.patch("routes", &lab.shop, exposer.name(), &json!({"metadata": {"finalizers": null}}));
}

fn a_refused_deletion_is_reported(lab: &Lab) {
    lab.start();
    lab.api.always("delete", "routes", Fault::denied("Routes stay"));
    let route = lab.route("shop").create();
    route.wait_warning("CleanupFailed", &["Route exposer-", "Routes stay"]);
    route.wait_served();
}

fn require_team_label(lab: &Lab) {
    lab.api.hook(|request| {
        let is_temporary = ["routes", "services", "endpointslices", "replicasets"].contains(&&*request.resource);
        let body: Value =
            serde_json::from_slice(&request.body).ok().filter(|_| is_temporary && request.verb == "create")?;
        (body.label("team").is_empty() || body.annotation("example.com/owner").is_empty())
            .then(|| Fault::denied("team is required"))
    });
}

fn a_backend_that_the_watch_has_not_shown_is_finished_after_a_refusal(lab: &Lab) {
    lab.start();
    lab.api.delay_watches("services", secs(5));
    lab.api.once("create", "endpointslices", Fault::api_status(500));
    let route = lab.route("shop").create();
    route.wait_served();
    let creates = lab.api.sent("create", "services").into_iter().filter(|write| !write.is_dry_run);
    assert_eq!(creates.map(|write| write.status).collect::<Vec<_>>(), [201, 409]);
    assert_eq!(route.warnings(), []);
}

fn exposer_labels_reach_the_backend(lab: &Lab) {
    lab.install().arg("--exposer-annotation=example.com/owner=admin").start();
    require_team_label(lab);
    let route = lab.route("shop").create();
    route.wait_warning("ExposerRejected", &["team is required"]);
    route.patch(json!({"metadata": {"labels": {"team": "sales"}}}));
    route.wait_served();
}

fn a_responder_pod_gets_no_label_that_would_bring_it_users_requests(lab: &Lab) {
    lab.install().layout(Layout::SpecificNamespaces).arg("--exposer-annotation=example.com/owner=admin").start();
    require_team_label(lab);
    let spec = json!({"selector": {"app": "cart"}, "ports": [{"port": 80}]});
    lab.kube.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "cart", "namespace": lab.shop}, "spec": spec}));
    lab.route("shop").label("tier", "web").annotation("exposer-labels", "team=sales,app=cart").create().wait_served();
    let created = lab.api.sent("create", "replicasets").remove(0);
    let set: Value = serde_json::from_slice(&created.body).unwrap();
    let pod = &set["spec"]["template"];
    assert_eq!(
        [pod.label("team"), pod.label("app"), pod.label("tier"), pod.annotation("example.com/owner")],
        ["sales", "", "", "admin"]
    );
}

fn explain_shows_what_holds_up_a_renewal(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").create();
    route.wait_served();
    let explanation = || lab.oc("acme explain shop").success();
    assert!(!explanation().contains("Last warning"));
    let refusal = lab.api.always("patch", "routes", Fault::denied("annotations are frozen"));

    lab.oc("acme renew shop").success();

    eventually("the refusal", || explanation().contains("Last warning"));
    assert_says(&explanation(), &["ClusterError", "annotations are frozen", "exempt the controller's service account"]);
    refusal.lift();
    eventually("the warning to go", || !explanation().contains("Last warning"));

    route.patch(json!({"metadata": {"annotations": {"acme.openshift.io/key-algorithm": "none"}}}));
    eventually("a word on the renewal", || explanation().contains("renewal is held up: InvalidAnnotation"));
}

fn a_full_quota_is_not_put_down_to_a_label(lab: &Lab) {
    lab.start();
    set_quota(lab, "services", "0");

    let route = lab.route("shop").create();

    route.wait_warning("ExposerRejected", &["exceeded quota", "raise the quota"]);
    lab.kube.delete("resourcequotas", &lab.shop, "objects");
    route.wait_served();
}
