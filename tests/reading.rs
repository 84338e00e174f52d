//! How names are derived, and how what users write is read.

use std::collections::BTreeSet;

use fastrand::Rng;
use route_acme::api::{Decoder, FIELD_MANAGER, Manifest, offline, status};
use route_acme::model::*;
use serde_json::{Value, json};

#[test]
fn exposer_names_have_known_answers() {
    // printf 'A\nB\nC\nD' | openssl dgst -sha256 -binary | basenc --base32hex -w0 | tr -d = | tr A-Z a-z
    assert_eq!(exposer_name("A", "B", "C", "D"), "exposer-natvoorhgqsrk8m6tmg0heaje1406ajbnntk31qjbd6ctqq5o75g");
    let urls = ["https://ca.example/order/1", "https://ca.example/authz/2", "https://ca.example/chall/3"];
    assert_eq!(
        exposer_name(urls[0], urls[1], urls[2], "/.well-known/acme-challenge/token"),
        "exposer-egge3lo6h3uhv7hjn7paqc36n9gl66eba5jn8pnrq1pc7srt0620"
    );
}

#[test]
fn an_exposer_name_is_stable_a_dns_label_and_different_for_different_input() {
    let mut rng = Rng::with_seed(1);
    let (mut inputs, mut names) = (BTreeSet::new(), BTreeSet::new());
    for _ in 0..5000 {
        // Short parts from few letters, so that many inputs differ only in where one part ends.
        let parts: [String; 4] =
            std::array::from_fn(|_| (0..rng.usize(0..4)).map(|_| rng.choice(['a', '/', 'é']).unwrap()).collect());
        let name = || exposer_name(&parts[0], &parts[1], &parts[2], &parts[3]);
        assert!(name() == name() && name().len() == 60 && is_dns_label(&name()));
        assert_eq!(names.insert(name()), inputs.insert(parts));
    }
}

fn route(annotations: Value) -> Manifest {
    let metadata = json!({"name": "shop", "namespace": "shop", "annotations": annotations});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"host": "Shop.Example.com"}})).unwrap()
}

fn target(key: &str, value: &str) -> Target {
    let annotations = json!({"kubernetes.io/tls-acme": " True\r\n", format!("acme.openshift.io/{key}"): value});
    match Decoder::new("acme").read(Kind::ROUTE, &route(annotations)).object {
        Some(Object::Target(target)) => (*target).clone(),
        other => panic!("{other:?}"),
    }
}

fn read_with(decoder: &Decoder, kind: Kind, object: Value) -> Option<Target> {
    match decoder.read(kind, &serde_json::from_value(object).unwrap()).object? {
        Object::Target(target) => Some((*target).clone()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_subdomain_host_counts_only_under_a_routers_domain_wherever_it_stands_in_the_status() {
    let mut decoder = Decoder::new("acme");
    decoder.facts.router_domains.insert("default".into(), "apps.example.com".into());
    let entry = |host| json!({"host": host, "conditions": [{"type": "Admitted", "status": "True"}]});
    for real in [0, 1, 100] {
        let entries = [vec![entry("shop.Apps.example.com"); real], vec![entry("shop.bank.example")]].concat();
        let metadata = json!({"name": "shop", "namespace": "shop", "annotations": {"kubernetes.io/tls-acme": "true"}});
        let route = json!({"metadata": metadata, "spec": {"subdomain": "shop"}, "status": {"ingress": entries}});

        let target = read_with(&decoder, Kind::ROUTE, route).unwrap();

        let names: Vec<_> = target.wants.iter().flat_map(|want| want.names.iter()).collect();
        assert_eq!((names.len(), target.fault), (real.min(1), None));
        assert!(names.iter().all(|name| *name == "shop.apps.example.com"), "{names:?}");
        assert!(target.warnings.iter().any(|warning| warning.cause.contains("bank.example")));
    }
}

#[test]
fn a_managed_namespace_takes_an_external_certificate_only_if_it_is_our_doing() {
    let mut decoder = Decoder::new("acme");
    decoder.facts.managed_namespaces.insert("shop".into());
    let link = json!({"f:spec": {"f:tls": {"f:externalCertificate": {}}}});
    let deep = (0..200).fold(json!({}), |inner, _| json!({"f:spec": inner}));
    for (case, manager, fields, status, is_managed) in [
        ("the user set it", "oc", &link, "", false),
        ("we set it", FIELD_MANAGER, &link, "", true),
        ("we set only the termination", FIELD_MANAGER, &json!({"f:spec": {"f:tls": {"f:termination": {}}}}), "", false),
        ("we fill the Secret that the user named", "oc", &link, "secret: tls", true),
        ("the user has named another since", "oc", &link, "secret: earlier", false),
        ("the fields are too deep to read", FIELD_MANAGER, &deep, "", false),
    ] {
        let metadata = json!({
            "name": "shop",
            "namespace": "shop",
            "annotations": {"acme.openshift.io/status": status},
            "managedFields": [{"manager": manager, "fieldsV1": fields}],
        });
        let tls = json!({"termination": "edge", "externalCertificate": {"name": "tls"}});
        let route = json!({"metadata": metadata, "spec": {"host": "shop.example.com", "tls": tls}}).to_string();

        let read = decoder.read(Kind::ROUTE, &serde_json::from_str(&route).unwrap()).object;

        assert_eq!(matches!(read, Some(Object::Target(target)) if target.managed), is_managed, "{case}");
    }
}

#[test]
fn a_gateway_is_warned_if_istio_would_copy_our_status_into_its_pods() {
    let decoder = Decoder { kinds: [TargetKind::Gateway].into(), ..Decoder::new("acme") };
    for (class, infrastructure, is_warned) in [
        ("istio", Value::Null, true),
        ("istio", json!({"annotations": {"team": "shop"}}), false),
        ("openshift-default", Value::Null, false),
    ] {
        let metadata = json!({"name": "shop", "namespace": "shop", "annotations": {"kubernetes.io/tls-acme": "true"}});
        let tls = json!({"certificateRefs": [{"name": "tls"}]});
        let listener =
            json!({"name": "https", "hostname": "shop.example.com", "port": 443, "protocol": "HTTPS", "tls": tls});
        let spec = json!({"gatewayClassName": class, "infrastructure": infrastructure, "listeners": [listener]});

        let target =
            read_with(&decoder, Kind::Target(TargetKind::Gateway), json!({"metadata": metadata, "spec": spec}));

        let warnings = target.unwrap().warnings;
        assert_eq!(warnings.iter().any(|it| it.cause.contains("restarts Envoy")), is_warned, "{class}: {warnings:?}");
    }
}

#[test]
fn all_who_edited_a_route_in_the_last_second_are_named() {
    let edit = |manager, second| json!({"manager": manager, "time": format!("2026-01-01T00:00:0{second}Z")});
    let by_router = json!({"manager": "router", "subresource": "status", "time": "2026-01-01T00:00:09Z"});
    for (edits, named) in [
        (json!([edit("oc", 1), edit("argocd", 2), edit(FIELD_MANAGER, 3), by_router]), Some(r#""argocd""#)),
        (json!([edit("helm", 1), edit("argocd", 2), edit("oc", 2), edit("oc", 2)]), Some(r#""argocd" or "oc""#)),
        (json!([edit(FIELD_MANAGER, 1)]), None),
    ] {
        let mut route = route(json!({"kubernetes.io/tls-acme": "true"}));
        route.metadata.managed_fields = serde_json::from_value(edits).unwrap();
        let Some(Object::Target(target)) = Decoder::new("acme").read(Kind::ROUTE, &route).object else { panic!() };
        assert_eq!(target.last_editors.as_deref(), named);
    }
}

#[test]
fn annotations_read_the_same_however_they_are_typed() {
    for (key, clean, typed) in [
        ("key-algorithm", "rsa-2048", " RSA-2048\n"),
        ("cert-issuer-name", "live", "\u{feff}Live "),
        ("self-check", "off", "Off"),
        ("renew-before", "720h", "30 days"),
        ("renew-before", "33%", " 33 % "),
        ("renew", "2030-01-01T00:00:00Z", "2030-01-01 01:00:00+01:00"),
        ("revoke", "a1b", "serial=0A:1B"),
        ("exposer-labels", "{\"shard\": \"blue\"}", "shard = blue"),
        ("exposer-labels", "shard=blue", "shard: blue\r\n"),
        ("delivery", "secret", "SECRET"),
    ] {
        let want = target(key, clean);
        assert!(want.fault.is_none() && want.warnings.is_empty() && want != target("profile", ""), "{key}");
        assert_eq!(target(key, typed), want, "{key}");
    }
}

#[test]
fn a_bad_annotation_is_refused_with_its_key_and_a_fix() {
    for (key, typed, fix) in [
        ("key-algorithm", "rsa2048", "Did you mean \"rsa-2048\"?"),
        ("self-check", "requierd", "Did you mean \"required\"?"),
        ("renew-before", "30", "such as 30d"),
        ("renew-before", "NaN%", "such as 33%"),
        ("secret-name", "other/secret", "Give a name alone"),
        ("exposer-labels", "[a]", "shard=public"),
    ] {
        let fault = target(key, typed).fault.unwrap();
        assert!(fault.cause.contains(key) && fault.fix.contains(fix), "{fault}");
    }
    assert_eq!(target("key-algoritm", "rsa-2048").warnings[0].fix, "Did you mean \"acme.openshift.io/key-algorithm\"?");
}

#[test]
fn nothing_is_revoked_while_its_reason_cannot_be_read() {
    for (reason, serials) in [("keyCompromise", 1), ("compromised", 0)] {
        let asked = json!({
            "kubernetes.io/tls-acme": "true",
            "acme.openshift.io/revoke": "a1b",
            "acme.openshift.io/revoke-reason": reason,
        });
        let read = Decoder::new("acme").read(Kind::ROUTE, &route(asked)).object.unwrap();
        let target = read.as_target().unwrap();
        assert_eq!((target.settings.revoke.len(), &target.fault), (serials, &None), "{reason}");
        assert_eq!(target.warnings.iter().any(|it| it.cause.contains("Nothing is revoked")), serials == 0, "{reason}");
    }
}

#[test]
fn more_serial_numbers_than_the_limit_are_refused_and_stop_no_renewal() {
    for (count, kept) in [(128, 128), (129, 0)] {
        let asked = json!({"kubernetes.io/tls-acme": "true", "acme.openshift.io/revoke": vec!["a1"; count].join(",")});
        let read = Decoder::new("acme").read(Kind::ROUTE, &route(asked)).object.unwrap();
        let target = read.as_target().unwrap();
        assert_eq!((target.settings.revoke.len(), &target.fault), (kept, &None));
        assert_eq!(target.warnings.iter().any(|it| it.fix.contains("at most 128")), kept == 0);
    }
}

/// Otherwise the controller would find its own status changed, and write it again for ever.
#[test]
fn any_status_reads_back_as_it_was_written() {
    let mut rng = Rng::with_seed(2);
    let pieces = [
        "null", "~", "true", "1e5", "007", "0x1f", ": ", " #", "- ", "'", "\"", "\\", "é", "\u{feff}", "\u{85}",
        "\u{fffe}", "*a", "&a", "!!", "<<", "{", "---", "\n",
    ];
    for _ in 0..2000 {
        let mut words =
            || text::printable(&(0..rng.usize(0..4)).map(|_| rng.choice(pieces).unwrap()).collect::<String>(), 99);
        let names = vec![NameStatus { name: words(), state: State::Failed, reason: None, message: words() }];
        let written = Status {
            message: words(),
            warnings: vec![words().into(), format!("Conflict: {}", words()).into()],
            issuer: Some(words()),
            serial: Some(words()),
            names,
            ..Status::default()
        };
        assert_eq!(status::read(&route(json!({"acme.openshift.io/status": status::write(&written)}))), Some(written));
    }
}

#[test]
fn what_is_copied_to_an_exposer_is_bounded_and_the_short_labels_go_first() {
    let mut route = route(json!({"kubernetes.io/tls-acme": "true"}));
    route.metadata.labels = (0..2000).map(|number| (format!("label{number}"), "x".repeat(63))).collect();
    route.metadata.labels.insert("shard".into(), "public".into());
    let Some(Object::Target(target)) = Decoder::new("acme").read(Kind::ROUTE, &route).object else { panic!() };
    let labels = route_acme::api::targets::exposer_style::labels(&target.exposer_style);
    assert!(labels.len() < 100 && labels["shard"] == "public");
    assert!(target.warnings[0].to_string().contains("exposer-labels"));
}

#[test]
fn an_ingress_entry_concerns_the_rules_that_its_hosts_cover() {
    let rules =
        ["a.shop.test", "b.shop.test", "deep.a.shop.test", "*.blog.test", "shop.test"].map(|it| json!({"host": it}));
    for (hosts, relied_on, checked, warns) in [
        (vec!["a.shop.test"], "a.shop.test", "a.shop.test", false),
        (vec!["*.shop.test"], "a.shop.test, b.shop.test", "a.shop.test, b.shop.test", false),
        (vec!["*.blog.test", "shop.test"], "*.blog.test, shop.test", "shop.test", false),
        (vec!["www.blog.test"], "www.blog.test", "", false),
        (vec!["b.shop.test", "other.test"], "b.shop.test", "b.shop.test", true),
    ] {
        let read = |asks: &str| {
            let metadata = json!({"name": "web", "annotations": {"kubernetes.io/tls-acme": asks}});
            let spec = json!({"rules": rules, "tls": [{"hosts": hosts, "secretName": "web"}]});
            let manifest = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            Decoder::new("acme").read(Kind::INGRESS, &manifest).object.unwrap().as_target().unwrap().clone()
        };
        let managed = read("true");
        let sites: Vec<_> = managed.sites().iter().map(|site| site.host.clone()).collect();
        assert_eq!(read("false").relies_on[0].1.to_string(), relied_on);
        assert_eq!((&*sites.join(", "), !managed.warnings.is_empty()), (checked, warns), "{hosts:?}");
    }
}

#[test]
fn an_entry_that_gets_no_certificate_still_relies_on_its_secret() {
    let rules = json!([{"host": "a.shop.test"}, {"host": "b.shop.test"}]);
    for (hosts, relied_on) in [(json!([]), "a.shop.test, b.shop.test"), (json!(["b.shop.test", "b_"]), "b.shop.test")] {
        let metadata = json!({"name": "web", "annotations": {"kubernetes.io/tls-acme": "true"}});
        let tls = json!([{"hosts": ["a.shop.test"], "secretName": "web"}, {"hosts": hosts, "secretName": "web"}]);
        let manifest = serde_json::from_value(json!({"metadata": metadata, "spec": {"rules": rules, "tls": tls}}));

        let read = Decoder::new("acme").read(Kind::INGRESS, &manifest.unwrap()).object.unwrap();

        let hosts: Vec<_> = read.as_target().unwrap().relies_on.iter().map(|(_, hosts)| hosts.to_string()).collect();
        assert_eq!(hosts, [relied_on]);
    }
}

#[test]
fn an_ingress_with_too_many_rules_to_read_is_told_so_and_keeps_its_certificate() {
    let metadata = json!({"name": "web", "annotations": {"kubernetes.io/tls-acme": "true"}});
    let spec =
        json!({"rules": vec![json!({"host": "a.test"}); 40_000], "tls": [{"hosts": ["a.test"], "secretName": "web"}]});
    let manifest = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    let Some(Object::Target(target)) = Decoder::new("acme").read(Kind::INGRESS, &manifest).object else { panic!() };
    assert!(target.fault.as_ref().unwrap().cause.starts_with("Its spec is not read"), "{:?}", target.fault);
}

#[test]
fn replace_is_true_only_when_it_says_so() {
    for (typed, replaces, warnings) in
        [("true", true, 0), (" TRUE\r\n", true, 0), ("false", false, 0), ("yes", false, 1)]
    {
        let target = target("replace", typed);
        assert_eq!((target.settings.replace, target.warnings.len()), (replaces, warnings), "{typed:?}");
    }
}

#[test]
fn a_secret_is_another_tools_by_its_marks_and_never_by_its_field_manager() {
    let ours = json!({"acme.openshift.io/tls": "true"});
    for (case, metadata, want) in [
        ("a field manager is no mark", json!({"managedFields": [{"manager": "cert-manager"}]}), "Nobody"),
        (
            "the source of a copy is not a copy",
            json!({"annotations": {"replicator.v1.mittwald.de/replicate-to": "*"}}),
            "Nobody",
        ),
        (
            "a copy is its tool's",
            json!({"annotations": {"reflector.v1.k8s.emberstack.com/reflects": "a/b"}}),
            "Reflector",
        ),
        ("even with our label", json!({"labels": ours, "annotations": {"kubed.appscode.com/origin": "{}"}}), "kubed"),
        (
            "a mark that is turned off is none",
            json!({"annotations": {"sealedsecrets.bitnami.com/managed": "false"}}),
            "Nobody",
        ),
        ("Helm's counts", json!({"annotations": {"meta.helm.sh/release-name": "shop"}}), "Helm"),
        (
            "but not beside our label",
            json!({"labels": ours, "annotations": {"meta.helm.sh/release-name": "shop"}}),
            "Us",
        ),
        ("an owner counts", json!({"ownerReferences": [{"kind": "ExternalSecret"}]}), "ExternalSecret"),
    ] {
        let secret = serde_json::from_value(json!({"metadata": metadata, "type": "kubernetes.io/tls"})).unwrap();
        let Some(Object::TlsSecret(read)) = Decoder::new("acme").read(Kind::TlsSecret, &secret).object else {
            panic!()
        };
        assert!(format!("{:?}", read.manager).contains(want), "{case}: {:?}", read.manager);
    }
}

#[test]
fn an_issuer_is_a_staging_one_by_its_word_or_its_directory() {
    for (spec, want) in [
        (json!({"directoryURL": "https://ca.example/d"}), false),
        (json!({"directoryURL": "https://ca.example/d", "staging": " True"}), true),
        (json!({"directoryURL": "https://ACME-staging-v02.api.letsencrypt.org/directory"}), true),
        (json!({"directoryURL": "https://acme-v02.api.letsencrypt.org/directory"}), false),
    ] {
        let manifest = Manifest { spec: spec.clone(), ..Manifest::default() };
        let Some(Object::Issuer(issuer)) = Decoder::new("acme").read(Kind::CLUSTER_ISSUER, &manifest).object else {
            panic!()
        };
        assert_eq!((issuer.spec.is_ok(), issuer.staging), (true, want), "{spec}");
    }
}

fn issuer_problem(spec: &str) -> String {
    let file = format!(
        "apiVersion: acme.openshift.io/v1alpha1\nkind: ClusterAcmeIssuer\nmetadata: {{name: ca}}\nspec: {{directoryURL: 'https://ca.example/', {spec}}}"
    );
    offline::check(file.as_bytes()).unwrap()[0].problems.iter().map(ToString::to_string).collect()
}

#[test]
fn an_issuer_is_refused_with_the_place_and_the_fix() {
    assert_eq!(issuer_problem("contacts: [ops@example.com], priority: 5, solvers: [{http01: {}}]"), "");
    let loose = "acmeCertIssuer: {DirectoryURL: ' https://ca.example/ ', account: {Contacts: ops@example.com}, solvers: [{HTTP01: }]}";
    assert_eq!(offline::check(loose.as_bytes()).unwrap()[0].problems, []);
    for (spec, want) in [
        ("solvers: [{https01: {}}]", "Unknown field \"https01\" in spec.solvers[0]. Did you mean \"http01\"?"),
        ("solvers: [{}]", "spec.solvers[0] has none of http01, dns01 and preauthorized"),
        ("solvers: [{preauthorized: {}}]", "Add namespaces or namespaceSelector"),
        ("contacts: ['a@example.com, b@example.com']", "one address an entry"),
        ("caBundle: LS0t", "not its base64"),
        ("externalAccountBinding: {keyID: a}", "spec.externalAccountBinding.keySecretRef is missing"),
    ] {
        assert!(issuer_problem(spec).contains(want), "{}", issuer_problem(spec));
    }
}

#[test]
fn a_credential_in_the_wrong_place_is_not_quoted() {
    let problem = issuer_problem("externalAccountBinding: {keyID: a, keySecretRef: hunter2}");
    assert!(problem.contains("keySecretRef must be a set of fields") && !problem.contains("hunter2"), "{problem}");
    let echoed = Diagnostic::new(Reason::ClusterError, "Invalid value: \"-----BEGIN PRIVATE KEY-----\nMIG", "");
    assert_eq!(echoed.cause, "Invalid value: \".");
}

#[test]
fn check_passes_over_nothing_that_is_meant_for_us() {
    let finding = |file: &str| offline::check(file.as_bytes()).unwrap().remove(0);
    let misspelt = finding("kind: Rout\nmetadata: {annotations: {kubernetes.io/tls-acme: 'true'}}");
    assert!(misspelt.problems[0].fix.starts_with("Did you mean \"Route\"?"));
    let issuer =
        "apiVersion: acme.openshift.io/v1alpha1\nkind: AcmeIssuer\nspec: {directoryURL: 'https://ca/', priority: '5'}";
    assert_eq!(finding(issuer).summary, "https://ca/, priority 5");
    assert!(finding(&format!("{issuer}\nmetadata: {{name: My CA}}")).problems[0].cause.contains("refuse the name"));
}

#[test]
fn check_names_only_the_first_of_many_certificates() {
    let summary = |count: usize| {
        let entry = |number| json!({"hosts": [format!("h{number}.test")], "secretName": format!("s{number}")});
        let metadata = json!({"name": "web", "annotations": {"kubernetes.io/tls-acme": "true"}});
        let spec = json!({"tls": (0..count).map(entry).collect::<Vec<_>>()});
        let ingress =
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec});
        offline::check(ingress.to_string().as_bytes()).unwrap().remove(0).summary
    };
    assert_eq!(summary(4), "a certificate for h0.test; h1.test; h2.test; h3.test");
    assert_eq!(summary(9), "a certificate for h0.test; h1.test; h2.test; and 6 more certificates");
}

#[test]
fn an_exposer_copies_the_hsts_header_unless_a_filter_says_not_to() {
    let copied = |filter: &str| {
        let annotations = json!({
            "kubernetes.io/tls-acme": "true",
            "haproxy.router.openshift.io/hsts_header": "max-age=1",
            "haproxy.router.openshift.io/ip_whitelist": "192.0.2.1",
            "http.exposer.acme.openshift.io/filter-out-annotations": filter,
        });
        let Some(Object::Target(target)) = Decoder::new("acme").read(Kind::ROUTE, &route(annotations)).object else {
            panic!()
        };
        route_acme::api::targets::exposer_style::annotations(&target.exposer_style).into_values().collect::<Vec<_>>()
    };
    assert_eq!((copied("other"), copied("hsts")), (vec!["max-age=1".to_owned()], vec![]));
}

#[test]
fn a_namespace_selector_needs_all_of_its_conditions() {
    let labels = Labels::from([("team".into(), "shop".into())]);
    for (operator, key, value, want) in [
        ("In", "team", "shop", true),
        ("In", "team", "blog", false),
        ("NotIn", "team", "shop", false),
        ("NotIn", "tier", "free", true),
        ("Exists", "tier", "", false),
        ("DoesNotExist", "tier", "", true),
    ] {
        let selector =
            json!({"matchLabels": labels, "matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
        let selector: Selector = serde_json::from_value(selector).unwrap();
        assert_eq!((selector.matches(&labels), selector.matches(&Labels::new())), (want, false), "{operator} {key}");
    }
}

#[test]
fn a_template_is_judged_as_far_as_its_parameters_are_known() {
    let problems = |parameters: Value, annotations: Value, host: &str| {
        let spec = json!({"host": host, "to": {"name": "${NAME}"}, "tls": {"termination": "${TLS}"}});
        let route = json!({"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": {"name": "${NAME}", "annotations": annotations}, "spec": spec});
        let parameters = [json!({"name": "NAME"}), json!({"name": "TLS"}), parameters];
        let template = json!({"apiVersion": "template.openshift.io/v1", "kind": "Template", "objects": [route], "parameters": parameters});
        offline::check(template.to_string().as_bytes()).unwrap().remove(0).problems.len()
    };
    let asking = |key: &str| json!({"kubernetes.io/tls-acme": "true", format!("acme.openshift.io/{key}"): "${P}"});
    let (open, valued) = (|| json!({"name": "P"}), |value| json!({"name": "P", "value": value}));
    for (case, parameter, annotations, host, want) in [
        ("a parameter as the host", open(), asking("profile"), "${P}", 0),
        ("one within the host", open(), asking("key-algorithm"), "shop.${P}.example.com", 0),
        ("one as the main annotation", open(), json!({"kubernetes.io/tls-acme": "${P}"}), "a.example.com", 0),
        ("a sound default", valued("rsa-2048"), asking("key-algorithm"), "a.example.com", 0),
        ("a wrong default", valued("rsa"), asking("key-algorithm"), "a.example.com", 1),
        ("a name that is no parameter", open(), json!({"kubernetes.io/tls-acme": "${Q}"}), "a.example.com", 1),
    ] {
        assert_eq!(problems(parameter, annotations, host), want, "{case}");
    }
}

/// OpenShift's own API server fills in and corrects fields, which the lab's CRD does not.
#[test]
fn check_takes_a_route_that_openshift_and_the_controller_take() {
    for (metadata, spec, rest) in [
        ("", "tls: {termination: Reencrypt}", ""),
        ("", "tls: {}", ""),
        ("", "httpHeaders: {}, aFieldOfTomorrow: 1", ""),
        ("namespace: null, uid: null, creationTimestamp: ''", "host: ''", ""),
        ("", "host: shop.example.com", "status: {ingress: [{host: ''}]}"),
        ("", "subdomain: shop", "status: {ingress: [{host: 'shop.', conditions: [{type: Admitted, status: 'True'}]}]}"),
    ] {
        let file = format!(
            "apiVersion: route.openshift.io/v1\nkind: Route\nspec: {{to: {{name: app}}, {spec}}}\n{rest}\n\
             metadata: {{name: shop, annotations: {{kubernetes.io/tls-acme: 'true'}}, {metadata}}}"
        );
        assert_eq!(offline::check(file.as_bytes()).unwrap()[0].problems, [], "{file}");
    }
}

#[test]
fn check_warns_of_a_chart_that_sets_an_empty_certificate() {
    let warnings = |tls: Value| {
        let metadata = json!({"name": "shop", "annotations": {"kubernetes.io/tls-acme": "true"}});
        let spec = json!({"host": "shop.example.com", "to": {"kind": "Service", "name": "shop"}, "tls": tls});
        let route = json!({"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": metadata, "spec": spec});
        let finding = route_acme::api::offline::check(route.to_string().as_bytes()).unwrap().remove(0);
        assert_eq!(finding.problems, []);
        finding.warnings
    };
    assert_eq!(warnings(json!({"termination": "edge"})), []);
    assert!(
        warnings(json!({"termination": "edge", "certificate": "", "key": ""}))[0].cause.contains("certificate and key")
    );
}
