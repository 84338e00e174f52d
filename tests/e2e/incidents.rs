//! The recipes of docs/operate/incidents.md, and what tenants cannot do with them.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use lab::{
    Authority, CaOptions, DOMAIN, Fault, Json, Lab, Personality, Step, User, assert_says, eventually, secs, throughout,
};
use serde_json::{Value, json};

use crate::endurance::this_moment;
use crate::harness::Test;
use crate::recipes::follow;

pub fn tests() -> Vec<Test> {
    tests![
        a_leaked_key_is_blocked_and_replaced_whatever_its_history,
        what_no_ca_revokes_is_replaced_and_listed_and_its_key_never_comes_back,
        a_revocation_that_would_be_served_asks_first,
        after_replacing_waits_for_every_holder,
        a_list_of_serials_reaches_renewed_and_deleted_certificates_and_no_other_tenants,
        a_bulk_run_rides_out_a_busy_api_server,
        the_account_key_changes_and_survives_each_kill,
        a_ca_that_refuses_a_key_change_costs_nothing,
        an_account_key_that_another_tool_would_put_back_is_not_changed,
        a_copy_of_our_secret_is_named_as_holding_the_leaked_key,
        keys_go_to_no_controller_that_a_tenant_could_have_put_there: alone,
        a_lost_cluster_serves_its_old_certificates_with_no_order,
        a_damaged_backup_and_a_tenant_change_nothing,
        the_audit_trail_has_the_serial_issuer_account_and_cause,
    ]
}

const PAGE: &str = "operate/incidents";

fn admin(lab: &Lab, arguments: &str) -> lab::Output {
    lab.cli().user(User::ClusterAdmin).words(arguments).run()
}

/// Labs share a cluster, so the recipes are told which install is theirs.
fn at_home(lab: &Lab, arguments: &str) -> lab::Output {
    admin(lab, &format!("{arguments} -n {}", lab.home))
}

fn forget_records(lab: &Lab) {
    for record in lab.kube.list("secrets", &lab.home, "acme.openshift.io/record=true") {
        lab.kube.delete("secrets", &lab.home, record.name());
    }
}

fn a_leaked_key_is_blocked_and_replaced_whatever_its_history(lab: &Lab) {
    lab.ca.imitate(Personality::Boulder);
    let controller = lab.start();
    let adopted = lab.route("adopted").create();
    let mut leaked = vec![adopted.wait_served()];
    controller.stop();
    forget_records(lab);
    controller.scale(1);
    let routes = ["shop", "blog"].map(|name| lab.route(name).create());
    leaked.extend(routes.iter().map(|route| route.wait_served()));
    eventually("three records", || controller.records().len() == 3);
    routes.iter().for_each(|route| _ = route.wait_status("state", "Ready"));

    follow(lab, PAGE, "A leaked key");

    let blocked = lab.ca.blocked();
    assert!(leaked.iter().all(|it| blocked.contains(it)), "{blocked:?}");
    assert_eq!(blocked.len(), lab.ca.accepted(Step::Revoke).len(), "no account has signed");
    assert_ne!(adopted.wait_replaced(&leaked[0]).public_key, leaked[0].public_key);
    assert_says(
        &controller.metrics(),
        &[&format!("revocations_total{{issuer=\"{}/pebble\",result=\"revoked\"}} 4", lab.home)],
    );
}

fn what_no_ca_revokes_is_replaced_and_listed_and_its_key_never_comes_back(lab: &Lab) {
    lab.start();
    let (shop, key) = (Authority::new("A shop"), lab::base::pki::fast_key());
    let bought = |days| shop.issue_for_key(&format!("*.{DOMAIN}"), days..90, &key);
    let first = bought(-2);
    let routes = ["a", "b"].map(|name| lab.route(name).holding(&first).create());
    routes.iter().for_each(|route| _ = route.wait_status("reason", "Adopted"));

    lab.route("copy").unmanaged().holding(&first).create();

    let report = lab.route_acme("revoke --all --reason keyCompromise --yes").failure();

    let serial = first.certificate().serial;
    assert_says(
        &report,
        &[
            "of 2 done",
            &format!("Serial {serial} cannot be revoked"),
            "A backup holds a leaked key",
            "a-replaced-",
            "/copy holds a leaked key",
        ],
    );
    let replaced = routes.each_ref().map(|route| route.wait_served());
    assert!(lab.ca.log().iter().all(|seen| seen.request.step != Step::Revoke || seen.request.account.is_empty()));

    let reissued = bought(0);
    routes[0].patch(json!({"spec": {"tls": {"certificate": reissued.chain, "key": reissued.key}}}));
    eventually("our pair to be back", || routes[0].certificate().as_ref() == Some(&replaced[0]));
    let other = lab.route("c").holding(&reissued).create();
    assert_ne!(other.wait_served().public_key, reissued.certificate().public_key);

    let again = lab.route_acme("revoke --all --yes").stderr;
    assert_says(&again, &[&format!("Serial {serial} cannot be revoked")]);
}

fn a_revocation_that_would_be_served_asks_first(lab: &Lab) {
    lab.start();
    let route = lab.route("shop").create();
    route.wait_status("state", "Ready");
    route.annotate("paused", "true");
    route.wait_status("reason", "Paused");
    assert_says(&lab.route_acme("revoke shop").failure(), &["would serve a revoked", "paused", "nothing was changed"]);
    assert_says(&lab.route_acme("revoke --all").failure(), &["would serve a revoked", "nothing was changed"]);
    route.unannotate("paused");
    route.wait_status("reason", "Issued");

    (0..4).for_each(|_| _ = lab.route_acme("renew shop --wait").success());
    lab.route_acme("revoke shop --wait").success();

    assert_says(&lab.route_acme("revoke shop").failure(), &["too many new certificates", "nothing was changed"]);
    assert_eq!((lab.ca.issued(), lab.ca.accepted(Step::Revoke).len()), (6, 1));
}

fn after_replacing_waits_for_every_holder(lab: &Lab) {
    let controller = lab.start();
    let route = lab.route("shop").annotation("secret-name", "shop-tls").create();
    let first = route.wait_served();
    lab.wait_secret(&lab.shop, "shop-tls", |_| true);
    route.wait_status("state", "Ready");
    lab.put_pair(&lab.shop, "copy", &lab.pair_in(&lab.shop, "shop-tls").unwrap());

    lab.route_acme("revoke shop --after-replacing").success();

    route.wait_replaced(&first);
    route.wait_warning("Conflict", &["copy still holds it"]);
    assert!(lab.ca.accepted(Step::Revoke).is_empty());
    lab.kube.delete("secrets", &lab.shop, "copy");
    controller.restart();
    route.wait_event("Revoked", &[&first.serial]);
}

fn a_list_of_serials_reaches_renewed_and_deleted_certificates_and_no_other_tenants(lab: &Lab) {
    let other = lab.namespace("other");
    let controller = lab.start();
    let [shop, gone] = ["shop", "gone"].map(|name| lab.route(name).create());
    let theirs = lab.route("theirs").namespace(&other).create().wait_served();
    let (first, orphan) = (shop.wait_served(), gone.wait_served());
    shop.annotate("renew", &this_moment());
    let second = shop.wait_replaced(&first);
    shop.wait_status("serial", &second.serial);
    gone.delete();
    let keys = |record: &Value| record["data"].as_object().unwrap().keys().filter(|key| key.ends_with(".key")).count();
    assert!(controller.records().iter().all(|record| keys(record) == 1), "an old key is kept");

    let mut binding = lab.kube.get("rolebindings", &lab.shop, "admin").unwrap();
    binding["metadata"] = json!({"name": "tenant", "namespace": lab.shop});
    binding["subjects"][0]["name"] = json!(User::Visitor.name());
    lab.kube.create(&binding);
    let tenant = |arguments: &str| lab.cli().user(User::Visitor).words(arguments).run();
    eventually("the tenant's rights", || tenant("status shop").code == 0);
    let refusal = |serial: &str| tenant(&format!("revoke --yes --serial {serial}")).failure().replace(serial, "");
    assert_eq!(refusal(&theirs.serial), refusal("abcdef0123"), "a tenant can tell that another's serial exists");
    shop.annotate("revoke", &theirs.serial);
    shop.wait_warning("NotAllowed", &[&theirs.serial, "cannot be revoked"]);
    assert!(lab.ca.accepted(Step::Revoke).is_empty());

    let by_tenant = format!("revoke --yes --serial {}", first.serial.to_uppercase());
    assert_says(&tenant(&by_tenant).success(), &["1 of 1 done"]);
    assert_says(&tenant(&by_tenant).success(), &["revoked already"]);
    let by_admin = format!("revoke --yes --serial {} --controller-namespace {}", orphan.serial, lab.home);
    assert_says(&admin(lab, &by_admin).success(), &["(record)", "1 of 1 done"]);
    let revoked: Vec<_> = lab.ca.accepted(Step::Revoke).iter().map(|seen| seen.request.certificate()).collect();
    assert_eq!((revoked, shop.certificate()), (vec![first.clone(), orphan], Some(second.clone())));

    lab.scratch.write("affected.txt", format!("\u{feff}{}\r\n{}\r\n", first.serial, second.serial));
    follow(lab, PAGE, "A CA's list of serial numbers");
    assert_eq!((shop.certificate() == Some(second), lab.ca.issued()), (false, 5));
}

fn a_bulk_run_rides_out_a_busy_api_server(lab: &Lab) {
    lab.start();
    lab.routes(4).iter().for_each(|route| _ = route.wait_status("state", "Ready"));
    let kubeconfig = lab.cluster.kubeconfig(&lab.api.origin, &lab.cluster.token(User::Developer), &lab.shop);
    let seen = AtomicUsize::new(0);
    let busy = lab.api.hook(move |request| {
        let is_the_commands =
            !request.is_from_pod && request.resource == "routes" && ["get", "patch"].contains(&request.verb);
        (is_the_commands && seen.fetch_add(1, Ordering::Relaxed).is_multiple_of(3)).then(|| Fault::api_status(503))
    });
    let run =
        lab.cli().env("KUBECONFIG", lab.scratch.write("busy.kubeconfig", kubeconfig)).words("renew --all --yes").run();
    assert_says(&run.success(), &["4 of 4 done"]);
    assert!(busy.hits() > 3);
    busy.lift();
}

fn account_key(lab: &Lab, name: &str) -> String {
    lab.kube.get("secrets", &lab.home, name).unwrap().secret_value("tls.key")
}

fn the_account_key_changes_and_survives_each_kill(lab: &Lab) {
    lab.issuer("letsencrypt-live").apply();
    let controller = lab.install().apply();
    lab.route("first").create().wait_served();
    let mut keys = vec![account_key(lab, "letsencrypt-live")];
    let secret = lab.kube.get("secrets", &lab.home, "letsencrypt-live").unwrap();
    let outdated = json!({"data": secret["data"], "metadata": {"annotations": secret["metadata"]["annotations"]}});
    let validating = lab.ca.always(Step::Validate, Fault::Hold);
    let in_flight = lab.route("in-flight").create();
    validating.wait_for_hit();
    crate::recipes::follow_with(lab, PAGE, "A leaked account key", ("-n route-acme", format!("-n {}", lab.home)));
    validating.lift();
    in_flight.wait_served();

    for step in ["the new key is stored", "the CA has it", "the old key is gone"] {
        keys.push(account_key(lab, "letsencrypt-live"));
        let (crash, nth) = (Fault::crash(controller.killer()), if step == "the old key is gone" { 2 } else { 1 });
        let seen = AtomicUsize::new(0);
        let kill = match step {
            "the CA has it" => lab.ca.once(Step::KeyChange, crash),
            _ => lab.api.hook(move |it| {
                let is_it = it.verb == "patch" && it.name == "letsencrypt-live";
                (is_it && seen.fetch_add(1, Ordering::Relaxed) + 1 == nth).then(|| crash.clone())
            }),
        };
        at_home(lab, "rotate-account-key letsencrypt-live --wait").success();
        assert_eq!(kill.hits(), 1, "{step}");
        assert!(!keys.contains(&account_key(lab, "letsencrypt-live")), "{step}");
    }

    let last = lab.route("last").create();
    last.wait_served();
    let accounts: std::collections::BTreeSet<_> =
        lab.ca.accepted(Step::NewOrder).into_iter().map(|it| it.request.account).collect();
    assert_eq!((accounts.len(), lab.ca.accepted(Step::KeyChange).len()), (1, 4));
    assert!(lab.events(&lab.home, "letsencrypt-live").iter().any(|event| event.reason == "AccountKeyChanged"));

    // As a restore from before the change would leave it.
    lab.kube.patch("secrets", &lab.home, "letsencrypt-live", &outdated);
    controller.restart();
    last.annotate("renew", &this_moment());
    last.wait_warning(
        "InvalidIssuer",
        &["another key than the one in its Secret", "Delete the issuer's account Secret"],
    );
}

fn a_ca_that_refuses_a_key_change_costs_nothing(lab: &Lab) {
    lab.start();
    lab.route("first").create().wait_served();
    let before = account_key(lab, "pebble");
    lab.ca.always(Step::KeyChange, Fault::problem(400, "malformed", "not here"));

    assert_says(&at_home(lab, "rotate-account-key pebble --wait").failure(), &["was not changed", "not here"]);

    lab.route("second").create().wait_served();
    assert_eq!(account_key(lab, "pebble"), before);
}

fn an_account_key_that_another_tool_would_put_back_is_not_changed(lab: &Lab) {
    lab.start();
    lab.route("first").create().wait_served();
    let (before, mark) = (account_key(lab, "pebble"), json!({"reconcile.external-secrets.io/data-hash": "abc"}));
    lab.kube.patch("secrets", &lab.home, "pebble", &json!({"metadata": {"annotations": mark}}));

    assert_says(&at_home(lab, "rotate-account-key pebble --wait").failure(), &["External Secrets keeps its Secret"]);

    assert_eq!((account_key(lab, "pebble"), lab.ca.accepted(Step::KeyChange).len()), (before, 0));
}

fn a_copy_of_our_secret_is_named_as_holding_the_leaked_key(lab: &Lab) {
    lab.install().component("secret-delivery").start();
    lab.route("shop").passthrough().create().wait_status("state", "Ready");
    let mut copy = lab.kube.get("secrets", &lab.shop, "shop").unwrap();
    copy["metadata"] = json!({"name": "copy", "namespace": lab.shop, "labels": copy["metadata"]["labels"]});
    lab.kube.create(&copy);

    let report = lab.route_acme("revoke shop --reason keyCompromise --wait").failure();

    assert_says(&report, &["/copy holds a leaked key"]);
    assert!(!report.contains("/shop holds"), "{report}");
}

fn keys_go_to_no_controller_that_a_tenant_could_have_put_there(lab: &Lab) {
    lab.add_own_crds();
    lab.add_cert_manager();
    lab.cert_manager_issuer("", "live", json!([{"http01": {"ingress": {}}}]));
    lab.start();
    lab.route("shop").create().wait_served();
    at_home(lab, "backup all.json").success();
    let by_project_admin = lab.route_acme(&format!("backup part.json -n {}", lab.home)).failure();
    assert_says(&by_project_admin, &["lacks the issuers that you may not list"]);
    let mut own = lab.kube.get("deployments", &lab.home, "openshift-acme").unwrap();
    own["metadata"] = json!({"name": "openshift-acme", "namespace": lab.shop});
    own["spec"]["replicas"] = json!(0);
    own["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["--namespace", lab.shop]);
    lab.kube.create(&own);
    lab.issuer("own").namespace(&lab.shop).priority(-1).apply();
    let secrets = || lab.kube.list("secrets", &lab.shop, "").len();
    let before = secrets();

    // Both commands run in the tenant's project.
    assert_says(&admin(lab, "restore all.json --yes").failure(), &["nothing was changed", "with -n"]);
    let moved = admin(lab, "migrate cert-manager -A -o yaml").failure();
    assert_says(&moved, &["may be a tenant's", "--controller-namespace"]);
    assert_eq!(secrets(), before);

    let of_tenant: Value = serde_json::from_str(&admin(lab, &format!("backup - -n {}", lab.shop)).success()).unwrap();
    assert!(of_tenant.to_string().contains("\"own\"") && !of_tenant.to_string().contains("\"pebble\""));
}

/// Deletes the namespace and makes it again, with a new UID.
fn lose(lab: &Lab, short_name: &str, namespace: &str) {
    lab.kube.delete("namespaces", "", namespace);
    eventually("the namespace to go", || lab.kube.get("namespaces", "", namespace).is_none());
    lab.namespace(short_name);
}

fn a_lost_cluster_serves_its_old_certificates_with_no_order(lab: &Lab) {
    let web = lab.namespace("web");
    let controller = lab.start();
    let from_git = ["early", "late", "kept"].map(|name| lab.route(name).namespace(&web));
    let old = from_git.each_ref().map(|route| route.create().wait_served());
    let (account, own) = (account_key(lab, "pebble"), || ("-n route-acme", format!("-n {}", lab.home)));
    lab.wait_tidy();
    crate::recipes::follow_with(lab, PAGE, "Back up", own());
    let file = lab.scratch.path().join("acme-backup.json");
    assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);

    controller.stop();
    lose(lab, "web", &web);
    let records =
        controller.records().into_iter().filter(|it| !it.annotation("acme.openshift.io/record").contains("kept."));
    records.for_each(|record| lab.kube.delete("secrets", &lab.home, record.name()));
    lab.kube.delete("secrets", &lab.home, "pebble");
    lab.kube.delete("configmaps", &lab.home, "pebble");
    lab.ca.down();
    controller.scale(1);
    let early = from_git[0].create();
    early.wait_status("reason", "NoIssuer");
    from_git[2].create().wait_warning("KeyDiscarded", &["route-acme restore"]);

    crate::recipes::follow_with(lab, PAGE, "A lost cluster", own());

    assert_eq!([early.wait_served(), from_git[1].create().wait_served()], old[..2]);
    eventually("the discarded key", || {
        lab.fetch(&format!("kept.{DOMAIN}"), "/").is_ok_and(|(_, served)| served == old[2])
    });
    assert_eq!((account_key(lab, "pebble"), lab.ca.orders()), (account, 3));

    lab.ca.heal();
    early.annotate("renew", &this_moment());
    let newer = early.wait_replaced(&old[0]);
    assert_says(&at_home(lab, "restore acme-backup.json --yes").success(), &["0 restored", "0 failed"]);
    throughout(secs(2), "the newer certificate stays", || early.certificate().as_ref() == Some(&newer));
}

fn a_damaged_backup_and_a_tenant_change_nothing(lab: &Lab) {
    lab.issuer("own").namespace(&lab.shop).priority(-1).ca(&lab.add_ca(CaOptions::default())).apply();
    let controller = lab.start();
    lab.route("shop").create().wait_served();
    let whole = at_home(lab, "backup -").success();
    controller.stop();
    forget_records(lab);

    for damaged in [&whole[..whole.len() / 2], &whole.replacen("LS0t", "LS0u", 1), ""] {
        let run =
            lab.cli().user(User::ClusterAdmin).words(&format!("restore - --yes -n {}", lab.home)).stdin(damaged).run();
        assert_says(&run.failure(), &["nothing was changed"]);
    }
    let by_visitor =
        |command: &str| lab.cli().user(User::Visitor).words(&format!("{command} -n {}", lab.home)).stdin(&whole).run();
    by_visitor("restore - --yes").failure();
    assert!(!by_visitor("backup -").failure().contains("tls.key"));
    assert_says(
        &lab.cli().user(User::ClusterAdmin).words(&format!("restore - -n {}", lab.home)).stdin(&whole).run().failure(),
        &["MADE BY", "--yes"],
    );
    assert!(controller.records().is_empty());
}

fn the_audit_trail_has_the_serial_issuer_account_and_cause(lab: &Lab) {
    lab.ca.offer_renewal_info(secs(1));
    lab.ca.rewrite(|request, reply| {
        if request.step == Step::RenewalInfo {
            reply.edit_json(|advice| advice["explanationURL"] = json!("https://ca.example/incident"));
        }
    });
    let controller = lab.install().arg("--log-format=json").start();
    let route = lab.route("shop").create();
    let first = route.wait_served();
    lab.ca.pull_renewal_forward(&first);
    let second = route.wait_replaced(&first);
    let account = lab.ca.accepted(Step::NewOrder)[0].request.account.clone();
    route.wait_event(
        "Issued",
        &[&second.serial, &first.serial, "pebble", &account, "the CA asks", "https://ca.example/incident"],
    );
    route.annotate("revoke", &first.serial);
    route.wait_event("Revoked", &[&first.serial, "pebble", &account, "unspecified"]);

    let log = controller.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(&line[line.find('{')?..]).ok());
    let trail: Vec<_> = lines.filter(|line| line["audit"].is_string()).collect();
    let told: Vec<_> = trail.iter().map(|line| (line["audit"].text(), line["serial"].text())).collect();
    assert_eq!(
        told,
        [("account-created", ""), ("issued", &first.serial), ("issued", &second.serial), ("revoked", &first.serial)]
    );
    assert!(
        trail
            .iter()
            .all(|it| it["account"] == account && it["issuer"].text().ends_with("pebble") && it["cause"].is_string())
    );
    follow(lab, PAGE, "An audit");
}
