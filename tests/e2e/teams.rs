//! Running it for many teams: seeing every certificate, acting on many at once, and policy.

use lab::{Authority, DOMAIN, Fault, Json, Lab, Step, TLS_ACME, User, assert_says, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        status_all_finds_each_fault_with_no_controller,
        status_all_problems_judges_a_route_that_a_stopped_controller_calls_ready,
        a_namespace_manages_and_pauses_its_routes,
        many_are_renewed_and_revoked_after_a_confirmation,
        a_bulk_run_stops_asking_at_a_rate_limit,
        policy_keeps_tenants_to_the_shared_issuers_and_to_their_quota,
        messages_say_what_is_really_wrong,
    ]
}

fn status_all_finds_each_fault_with_no_controller(lab: &Lab) {
    let authority = Authority::new("Bought Root");
    let host = |name: &str| format!("{name}.{DOMAIN}");
    let mismatched = lab::Identity { key: authority.issue("x.example.com").key, ..authority.issue(&host("mismatch")) };
    for (name, identity) in [
        ("fine", authority.issue_valid(&host("fine"), -1..200)),
        ("soon", authority.issue_valid(&host("soon"), -80..10)),
        ("expired", authority.issue_valid(&host("expired"), -90..-1)),
        ("wrong", authority.issue_valid("other.example.com", -1..200)),
        ("mismatch", mismatched),
    ] {
        lab.route(name).unmanaged().holding(&identity).create();
    }
    lab.route("plain").unmanaged().create();
    lab.route("pod").unmanaged().passthrough().create();
    lab.put_pair(&lab.shop, "blog-tls", &authority.issue_valid(&host("blog"), -1..20));
    for name in ["blog", "lost"] {
        lab.ingress(name, &[host(name)]).annotation(TLS_ACME, "false").create();
    }

    let faults = |rows: &Value| {
        rows.items().iter().map(|row| (row["name"].text().to_owned(), row["faults"].clone())).collect::<Value>()
    };
    let want = json!({
        "fine": [], "soon": [], "expired": ["Expired"], "wrong": ["WrongHost"], "mismatch": ["KeyMismatch", "RefusedByRouter"],
        "pod": [], "blog": [], "lost": ["SecretMissing"],
    });
    let trusting = format!("status --all --trust-bundle {}", lab.scratch.write("root.pem", authority.root()).display());
    eventually("each fault", || {
        Some(faults(&lab.route_acme(&format!("{trusting} -o json")).json()))
            .filter(|got| *got == want)
            .ok_or_else(|| lab.route_acme("status --all").stdout)
    });
    assert_says(
        &lab.route_acme("status --all").success(),
        &["Bought Root", "wrong host", "(the pod's own)", "ingress/blog", "not trusted"],
    );
    let expiring = lab.route_acme("status --all --expiring 30d").failure();
    assert!(
        ["expired", "soon", "ingress/blog"].iter().all(|name| expiring.contains(name)) && !expiring.contains("fine"),
        "{expiring}"
    );
    lab.kube.delete("routes", &lab.shop, "expired");
    assert_eq!(lab.route_acme("status --all --expiring 1d").success(), "");

    for command in ["status -n shpo", "status --all --expiring 1d -n shpo", "doctor -n shpo"] {
        assert_says(&lab.cli().user(User::ClusterAdmin).words(command).run().failure(), &["no namespace shpo"]);
    }
    let narrow = lab
        .tool("script")
        .words("-qe /dev/null -c")
        .arg("stty cols 80; route-acme status --all")
        .env("NO_COLOR", "1")
        .run()
        .success();
    assert!(
        narrow.contains("wrong host") && narrow.lines().all(|line| line.trim_end().chars().count() <= 80),
        "{narrow}"
    );
}

fn status_all_problems_judges_a_route_that_a_stopped_controller_calls_ready(lab: &Lab) {
    let (controller, authority) = (lab.start(), Authority::new("Bought Root"));
    let problems =
        format!("status --all --problems --trust-bundle {}", lab.scratch.write("root.pem", authority.root()).display());
    let pair = |days| authority.issue_valid(&format!("shop.{DOMAIN}"), days);
    let route = lab.route("shop").holding(&pair(-1..90)).create();
    route.wait_status("reason", "Adopted");
    assert_eq!(lab.route_acme(&problems).success(), "");

    controller.stop();
    let old = pair(-88..2);
    route.patch(json!({"spec": {"tls": {"certificate": old.chain, "key": old.key}}}));

    assert_says(&lab.route_acme(&problems).failure(), &["shop", "Expiring"]);
}

fn a_namespace_manages_and_pauses_its_routes(lab: &Lab) {
    let annotate = |key: &str, value: Value| {
        lab.kube.patch(
            "namespaces",
            "",
            &lab.shop,
            &json!({"metadata": {"annotations": {format!("acme.openshift.io/{key}"): value}}}),
        )
    };
    let edge = |name: &str| lab.route(name).unmanaged().spec(json!({"tls": {"termination": "edge"}}));
    let (old, bought) = (edge("old").create(), Authority::new("A shop").issue(&format!("bought.{DOMAIN}")));
    let others = [
        edge("bought").holding(&bought),
        edge("declined").annotation(TLS_ACME, "false"),
        lab.route("plain").unmanaged(),
        lab.route("pod").unmanaged().passthrough(),
    ]
    .map(|it| it.create());
    lab.namespace("neighbour");
    let controller = lab.start();
    lab.expect_managed_namespace(&lab.shop);
    annotate("manage-routes", "True".into());
    let first = old.wait_served();
    edge("new").create().wait_served();
    lab.route_acme("explain old").success();
    for (name, why) in [("bought", "did not order"), ("declined", "=true --overwrite"), ("pod", "neither an edge")] {
        assert_says(
            &lab.route_acme(&format!("explain {name} -o json")).stdout,
            &["manage-routes leaves this Route alone", why],
        );
    }

    // It is still ours after a tool has wiped the status, and after a restart.
    old.unannotate("status");
    controller.restart();
    old.wait_status("state", "Ready");
    assert!(others.iter().all(|route| route.status().is_null()) && lab.ca.orders() == 2);

    annotate("paused", "true".into());
    assert_eq!(old.wait_status("reason", "Paused")["state"], "Ready");
    assert_says(&lab.route_acme("doctor").stdout, &["the Namespace is paused"]);
    assert_says(&lab.route_acme("renew old").stderr, &["the Namespace is paused"]);
    old.annotate("paused", "false");

    let waiting = edge("waiting").create();
    assert!(!waiting.wait_event("Paused", &["the Namespace is paused"]).is_warning);
    throughout(secs(2), "nothing is ordered", || lab.ca.orders() == 2);
    assert_says(
        &controller.metrics(),
        &[&format!("certificate_expiry_timestamp_seconds{{namespace=\"{}\",host=\"old.", lab.shop)],
    );
    annotate("paused", Value::Null);
    waiting.wait_served();
    let second = old.wait_replaced(&first);

    // Neither replica finds the namespace's Routes at its first try.
    let mut failures = 0..2;
    lab.api.hook(move |request| {
        let is_for_routes = request.verb == "list" && request.resource == "routes";
        (is_for_routes && failures.next().is_some()).then_some(Fault::HangUp)
    });
    annotate("manage-routes", Value::Null);
    eventually("the status to go", || old.status().is_null());
    assert_eq!(old.certificate(), Some(second));
}

fn many_are_renewed_and_revoked_after_a_confirmation(lab: &Lab) {
    lab.start();
    let routes =
        ["a", "b", "c"].map(|name| lab.route(name).label("team", if name == "c" { "db" } else { "web" }).create());
    lab.route("a-api").host(&routes[0].host()).path("/api").label("team", "web").create().wait_status("state", "Ready");
    let serials = || routes.each_ref().map(|route| route.wait_status("state", "Ready")["serial"].take());
    let first = serials();

    assert_says(
        &lab.route_acme("renew --all --dry-run").success(),
        &["To renew: 3", "shares its certificate", "dry run"],
    );
    assert_says(&lab.route_acme("renew --all").failure(), &["nothing was changed", "--yes"]);
    assert_says(&lab.route_acme("renew --issuer other --yes").failure(), &["nothing to renew"]);
    assert_says(&lab.route_acme("revoke --issuer other/pebble --yes").failure(), &["no namespace", "-n or -l"]);
    assert_says(&lab.cli().words("revoke --yes -l").arg(" ").run().failure(), &["need a value"]);
    let in_terminal = |answer: &str| {
        lab.tool("script").words("-qe /dev/null -c").arg("route-acme renew -l team=web").stdin(answer).run()
    };
    assert_says(&in_terminal("n\n").failure(), &["Go on?", "nothing was changed"]);
    assert_eq!(lab.ca.orders(), 3);

    assert_says(&in_terminal("Y\n").success(), &["[2/2]", "2 of 2 done"]);
    let second = serials();
    assert_eq!(
        (first[0] == second[0], first[1] == second[1], first[2] == second[2], lab.ca.orders()),
        (false, false, true, 5)
    );

    assert_says(&lab.route_acme("revoke --issuer Pebble --reason keycompromise --yes").success(), &["3 of 3 done"]);
    let reasons: Vec<_> = lab.ca.accepted(Step::Revoke).iter().map(|it| it.request.payload["reason"].clone()).collect();
    assert_eq!(reasons, [1, 1, 1]);
}

fn a_bulk_run_stops_asking_at_a_rate_limit(lab: &Lab) {
    lab.start();
    let routes = lab.routes(14);
    routes.iter().for_each(|route| _ = route.wait_status("state", "Ready"));
    lab.ca.always(Step::NewOrder, Fault::rate_limited(secs(3600), "too many new orders recently"));
    assert_says(
        &lab.route_acme("renew --all --yes").failure(),
        &["0 of 14 done", "The next try is at", "not asked for, since the CA is rate-limiting"],
    );
    assert_eq!(routes.iter().filter(|route| route.get().annotation("acme.openshift.io/renew").is_empty()).count(), 2);
}

fn policy_keeps_tenants_to_the_shared_issuers_and_to_their_quota(lab: &Lab) {
    let own_ca = lab.add_ca(lab::CaOptions::default());
    lab.issuer("own").namespace(&lab.shop).ca(&own_ca).apply();
    let routes = lab.routes(5);
    let controller =
        lab.install().arg("--shared-issuers-only").env("ROUTE_ACME_MAX_NEW_CERTIFICATES_PER_NAMESPACE", "3").start();
    let with = |reason: &str| routes.iter().filter(|route| route.status()["reason"] == reason).collect::<Vec<_>>();
    eventually("three certificates and two refusals", || (with("Issued").len(), with("RateLimited").len()) == (3, 2));
    with("RateLimited")[0].wait_warning("RateLimited", &["3 new certificates of the week"]);
    eventually("the issuer's event", || {
        lab.events(&lab.shop, "own").iter().any(|event| event.says("NotAllowed", &["--shared-issuers-only"]))
    });

    controller.restart();
    lab.route_acme(&format!("renew {} --wait", with("Issued")[0].name)).success();
    assert_eq!((lab.ca.orders(), own_ca.orders()), (4, 0));

    let limits = lab.cli().user(User::ClusterAdmin).words(&format!("limits -n {}", lab.home)).run().success();
    assert_says(&limits, &["no recent order at Let's Encrypt"]);
    assert_says(
        &lab.cli().user(User::ClusterAdmin).words("limits -n default").run().failure(),
        &["no controller has run in namespace default"],
    );
    lab.route("named")
        .annotation("cert-issuer-name", "own")
        .create()
        .wait_warning("NoIssuer", &["--shared-issuers-only"]);
    assert_says(
        &lab.cli().user(User::Visitor).words(&format!("limits -n {}", lab.home)).run().failure(),
        &["an admin of the controller"],
    );
}

fn messages_say_what_is_really_wrong(lab: &Lab) {
    let mut unlabelled = lab.issuer("mine").namespace(&lab.shop).manifest();
    unlabelled["metadata"]["labels"] = json!({"type": "CertIssuer"});
    lab.kube.create(&unlabelled);
    lab.ca.down();
    lab.start();

    lab.route("yes").annotation(TLS_ACME, "yes").create().wait_warning("InvalidAnnotation", &[]);
    let status = lab.route_acme("status").success();
    assert!(status.contains("InvalidAnnotation") && !status.contains("no controller has reported"), "{status}");

    lab.route("plain").unmanaged().create();
    let explained = lab.route_acme("explain plain").failure();
    assert!(explained.contains("is not managed") && !explained.contains("InvalidAnnotation"), "{explained}");
    assert_says(&lab.route_acme("revoke plain").failure(), &["does not ask for a certificate"]);

    lab.route("named").annotation("cert-issuer-name", "mine").create().wait_status("reason", "NoIssuer");
    assert_says(
        &lab.route_acme("explain named").failure(),
        &["lacks the labels", "oc label configmap mine", "managed-by=openshift-acme"],
    );

    let status = lab.route("down").create().wait_status("reason", "CAUnavailable");
    assert!(!status["message"].text().contains("has no account"), "{status}");
    eventually("a next try that is due", || lab.route_acme("explain down").failure().contains("Next try: due now"));

    let kubeconfig = lab.scratch.write("expired", lab.cluster.kubeconfig(&lab.cluster.origin, "expired", &lab.shop));
    for command in ["status", "status --all", "explain down", "doctor", "limits", "plan", "renew --all"] {
        assert_says(&lab.cli().env("KUBECONFIG", &kubeconfig).words(command).run().failure(), &["oc login"]);
    }
    assert_says(
        &lab.oc(&format!("acme --kubeconfig={}", lab.kubeconfig(User::Developer).display())).success(),
        &["Usage: oc acme"],
    );

    // An account's Secret is no TLS Secret, and deleting it would lose the account.
    crate::dns01::put_secret(lab, &lab.shop, "account", json!({"tls.key": "key"}));
    let conflict =
        lab.route("account").passthrough().create().wait_warning("Conflict", &["Secret account is left alone"]);
    assert!(!conflict.message.to_lowercase().contains("delete"), "{conflict}");
}
