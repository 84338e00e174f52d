use serde_json::{Value, json};

use super::{Plan, plan};
use crate::api::annotations::{ALT_NAMES, DELIVERY, ISSUED_BY, ISSUER, SECRET_NAME, SKIP_LISTENERS, TLS_ACME};
use crate::api::{Decoder, Resource, items, secret_value, text};
use crate::cli::migrate::survey::{CertManager, Survey};
use crate::cli::migrate::write::{Change, Stage};

const HOST: &str = "shop.example.com";
const ASKS: &str = "cert-manager.io/cluster-issuer";

fn with(mut object: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else { return patch };
    for (key, value) in fields {
        let merged = with(object[&key].take(), value);
        object.as_object_mut().unwrap().remove(&key);
        if !merged.is_null() {
            object[&key] = merged;
        }
    }
    object
}

fn object(version: &str, kind: &str, namespace: &str, name: &str, fields: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "uid": format!("{kind}-{name}")});
    with(json!({"apiVersion": version, "kind": kind, "metadata": metadata}), fields)
}

fn annotated(object: Value, annotations: Value) -> Value {
    with(object, json!({"metadata": {"annotations": annotations}}))
}

fn owned(object: Value, kind: &str, name: &str) -> Value {
    with(
        object,
        json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "uid": format!("{kind}-{name}")}]}}),
    )
}

fn opaque(namespace: &str, name: &str, key: &str, value: &str) -> Value {
    object("v1", "Secret", namespace, name, json!({"data": {key: secret_value(value)}}))
}

fn issuer(solvers: Value) -> Value {
    let acme =
        json!({"server": "https://ca.example/dir", "privateKeySecretRef": {"name": "account"}, "solvers": solvers});
    object("cert-manager.io/v1", "ClusterIssuer", "", "live", json!({"spec": {"acme": acme}}))
}

fn http01() -> Value {
    json!({"http01": {"ingress": {}}})
}

fn token() -> Value {
    json!({"name": "dns", "key": "token"})
}

fn dns01(selector: Value) -> Value {
    json!({"selector": selector, "dns01": {"cloudflare": {"apiTokenSecretRef": token()}}})
}

fn certificate(name: &str, spec: Value) -> Value {
    let usual = json!({"dnsNames": [HOST], "secretName": name, "issuerRef": {"kind": "ClusterIssuer", "name": "live"}});
    object("cert-manager.io/v1", "Certificate", "shop", name, json!({"spec": with(usual, spec)}))
}

/// The Secret that cert-manager keeps for a Certificate, with a P-256 key.
fn secret_for(certificate: &Value) -> Value {
    let key = || rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let mut root = rcgen::CertificateParams::default();
    root.distinguished_name.push(rcgen::DnType::CommonName, "Root");
    let names: Vec<_> = items(&certificate["spec"]["dnsNames"]).iter().map(|name| text(name).to_owned()).collect();
    let (mut leaf, own) = (rcgen::CertificateParams::new(names).unwrap(), key());
    (leaf.not_before, leaf.not_after) = (rcgen::date_time_ymd(2030, 1, 1), rcgen::date_time_ymd(2030, 4, 1));
    let chain = leaf.signed_by(&own, &rcgen::Issuer::new(root, key())).unwrap().pem();
    let data = json!({"tls.crt": secret_value(&chain), "tls.key": secret_value(&own.serialize_pem())});
    let (namespace, name) = (text(&certificate["metadata"]["namespace"]), text(&certificate["spec"]["secretName"]));
    let secret = object("v1", "Secret", namespace, name, json!({"type": "kubernetes.io/tls", "data": data}));
    annotated(secret, json!({"cert-manager.io/certificate-name": name}))
}

fn ingress(name: &str, secrets: &[(&str, &str)]) -> Value {
    let tls: Vec<_> = secrets.iter().map(|(secret, host)| json!({"secretName": secret, "hosts": [host]})).collect();
    let rules: Vec<_> = secrets.iter().map(|(_, host)| json!({"host": host})).collect();
    let ingress =
        object("networking.k8s.io/v1", "Ingress", "shop", name, json!({"spec": {"tls": tls, "rules": rules}}));
    annotated(ingress, json!({ASKS: "live"}))
}

fn route(name: &str, tls: Value) -> Value {
    let admitted =
        json!([{"host": HOST, "routerName": "default", "conditions": [{"type": "Admitted", "status": "True"}]}]);
    let fields = json!({"spec": {"host": HOST, "tls": with(json!({"termination": "edge"}), tls)}, "status": {"ingress": admitted}});
    object("route.openshift.io/v1", "Route", "shop", name, fields)
}

/// The objects, a Secret for each Certificate, and a ClusterIssuer with DNS-01. Later objects replace earlier ones.
fn cluster(objects: &[Value]) -> Vec<Value> {
    let mut all = vec![issuer(json!([dns01(json!({}))])), object("v1", "Namespace", "", "shop", json!({}))];
    all.extend([opaque("cert-manager", "account", "tls.key", "KEY"), opaque("cert-manager", "dns", "token", "TOKEN")]);
    all.extend(objects.iter().filter(|it| it["kind"] == "Certificate").map(secret_for));
    for object in objects {
        all.retain(|it| id(it) != id(object));
        all.push(object.clone());
    }
    all
}

fn id(object: &Value) -> [&str; 3] {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(text)
}

fn survey(all: &[Value]) -> Survey {
    let cert_manager = CertManager { namespace: Some("cert-manager".into()), takes_annotations: Vec::new() };
    let mut survey = Survey::new(Decoder::new("acme"), "", cert_manager);
    all.iter().for_each(|object| survey.add_object(object));
    survey
}

fn planned(survey: &Survey) -> Plan {
    plan(survey, "2030-01-10T00:00:00Z".parse().unwrap())
}

fn said_of(name: &str, objects: &[Value]) -> String {
    let plan = planned(&survey(&cluster(objects)));
    plan.rows().find(|row| row.name == name).unwrap().verdict.sentence()
}

/// Makes the first `count` writes of the plan for these objects. Returns how many it has.
fn apply(all: &mut Vec<Value>, count: usize) -> usize {
    let plan = planned(&survey(all));
    let mut writes: Vec<_> = plan.own_writes().collect();
    writes.sort_by_key(|write| write.stage);
    for write in writes.iter().take(count) {
        let position = all.iter().position(|it| id(it) == [write.resource.kind, &write.namespace, &write.name]);
        match (&write.change, position) {
            (Change::Create(object), None) => all.push(object.clone()),
            (Change::Patch(patch), Some(at)) => all[at] = with(all[at].take(), patch.clone()),
            (Change::Delete { .. }, Some(at)) => _ = all.remove(at),
            _ => assert_eq!(write.stage, Stage::Credentials, "{}", write.title()),
        }
    }
    writes.len()
}

fn after_moving(objects: &[Value], kind: &str) -> Value {
    let mut all = cluster(objects);
    apply(&mut all, usize::MAX);
    all.into_iter().find(|it| it["kind"] == kind).unwrap_or_default()
}

#[test]
fn a_certificate_moves_only_if_we_can_do_all_that_it_asks() {
    let pkcs12 = |name: &str| json!({"keystores": {"pkcs12": {"create": true, "passwordSecretRef": {"name": name, "key": "p"}}}});
    for (spec, want) in [
        (json!({}), "moves as it is (to AcmeCertificate shop/a)"),
        (
            json!({"duration": "2160h", "subject": {"countries": []}, "isCA": false, "renewBefore": "360h0m0s"}),
            "as it is",
        ),
        (
            json!({"privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Always"}, "usages": ["server auth"]}),
            "as it is",
        ),
        (json!({"privateKey": {"encoding": "PKCS1"}}), "difference: its next key is in PKCS #8"),
        (json!({"privateKey": {"size": 4096}}), "difference: a certificate is ordered at once"),
        (pkcs12("clean"), "difference: its keystore is encrypted with AES-256"),
        (pkcs12("echoed"), "stays, because its keystore's password ends in a line break"),
        (pkcs12("gone"), "stays, because its keystore's password is missing"),
        (json!({"ipAddresses": ["192.0.2.1"]}), "stays, because it is for IP addresses"),
        (json!({"usages": ["client auth"]}), "stays, because it is for client authentication"),
        (json!({"keystores": {"jks": {"create": true}}}), "stays, because it has a JKS"),
        (json!({"privateKey": {"rotationPolicy": "Never"}}), "stays, because its key is pinned"),
        (json!({"privateKey": {"algorithm": "Ed25519"}}), "stays, because route-acme makes no key"),
        (json!({"aLaterField": 1}), "stays, because route-acme has no counterpart for its \"aLaterField\""),
        (json!({"issuerRef": {"group": "awspca.example"}}), "does not speak ACME"),
        (json!({"issuerRef": {"kind": "Issuer"}}), "stays, because Issuer shop/live is missing"),
    ] {
        let objects = [certificate("a", spec), opaque("shop", "clean", "p", "x"), opaque("shop", "echoed", "p", "x\n")];
        let said = said_of("a", &objects);
        assert!(said.contains(want), "{want}: {said}");
    }
}

#[test]
fn a_renew_before_beyond_the_lifetime_is_left_out_as_cert_manager_ignores_it() {
    for (span, want) in [("360h", json!("360h")), ("2880h", Value::Null)] {
        let moved = after_moving(&[certificate("a", json!({"renewBefore": span}))], "AcmeCertificate");
        assert_eq!((&moved["spec"]["renewBefore"], &moved["spec"]["secretName"]), (&want, &json!("a")), "{span}");
    }
}

#[test]
fn http01_moves_only_if_our_exposer_goes_where_the_solvers_did() {
    let labelled = json!({"ingressTemplate": {"metadata": {"labels": {"shard": "public"}}}});
    let exposer_labels = json!({"metadata": {"annotations": {"acme.openshift.io/exposer-labels": "shard=public"}}});
    let of_class = |class: &str| json!({"spec": {"ingressClassName": class}});
    for (solver, own, want) in [
        (json!({"ingressClassName": "nginx"}), of_class("nginx"), "moves as it is"),
        (json!({"class": "openshift-default"}), of_class("openshift-blue"), "moves as it is"),
        (
            json!({"ingressClassName": "public"}),
            of_class("internal"),
            "stays, because its HTTP-01 solver uses the class",
        ),
        (labelled.clone(), json!({}), "stays, because its HTTP-01 solver adds the label \"shard=public\""),
        (labelled.clone(), json!({"metadata": {"labels": {"shard": "public"}}}), "moves as it is"),
        (labelled, exposer_labels, "moves as it is"),
    ] {
        let issuer = issuer(json!([{"http01": {"ingress": solver}}]));
        let said = said_of("a", &[issuer, certificate("a", json!({})), with(ingress("site", &[("a", HOST)]), own)]);
        assert!(said.contains(want), "{want}: {said}");
    }
}

#[test]
fn http01_on_a_gateway_moves_only_if_the_solver_uses_that_gateway() {
    let https =
        json!({"name": "a", "protocol": "HTTPS", "hostname": HOST, "tls": {"certificateRefs": [{"name": "a"}]}});
    let fields = json!({
        "spec": {"listeners": [{"name": "http", "protocol": "HTTP", "port": 80}, https]},
        "status": {"listeners": [{"name": "http"}]},
    });
    let gateway =
        annotated(object("gateway.networking.k8s.io/v1", "Gateway", "shop", "gate", fields), json!({ASKS: "live"}));
    for (parent, want) in [("gate", "moves as it is"), ("public", "its HTTP-01 solver uses another Gateway than gate")]
    {
        let issuer = issuer(json!([{"http01": {"gatewayHTTPRoute": {"parentRefs": [{"name": parent}]}}}]));
        let said = said_of("a", &[issuer, certificate("a", json!({})), gateway.clone()]);
        assert!(said.contains(want), "{parent}: {said}");
    }
}

#[test]
fn certificates_and_objects_that_share_a_secret_move_together_or_stay() {
    const WWW: &str = "www.example.com";
    let (a, site) = (|| certificate("a", json!({})), || ingress("site", &[("a", HOST)]));
    let b = |spec| certificate("b", with(json!({"dnsNames": [WWW]}), spec));
    let both = || ingress("site", &[("a", HOST), ("b", WWW)]);
    let linked = |name| route(name, json!({"externalCertificate": {"name": "a"}}));
    let marked = |marks| annotated(secret_for(&a()), marks);
    let flux = |it| with(it, json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "x"}}}));
    let namespace = annotated(
        object("v1", "Namespace", "", "shop", json!({})),
        json!({"acme.openshift.io/key-algorithm": "rsa-2048"}),
    );
    let ours = |kind, namespace| object("acme.openshift.io/v1alpha1", kind, namespace, "live", json!({}));
    let converted = annotated(ours("ClusterAcmeIssuer", ""), json!({"acme.openshift.io/migrated-from": "live"}));
    let own_issuer = ours("AcmeIssuer", "shop");
    for (case, objects, want) in [
        ("an Ingress's own", vec![owned(a(), "Ingress", "site"), site()], "as it is (to Ingress shop/site)"),
        (
            "a second Ingress would get a Certificate",
            vec![a(), site(), ingress("twin", &[("a", HOST)])],
            "site, Ingress shop/twin)",
        ),
        (
            "no name is lost",
            vec![certificate("a", json!({"dnsNames": [HOST, WWW]})), site()],
            "site, AcmeCertificate shop/a)",
        ),
        (
            "none is added",
            vec![a(), site(), ingress("more", &[("a", WWW)])],
            "Ingress shop/more uses its Secret for www",
        ),
        ("another's Secret is not taken", vec![a(), both()], "which is not cert-manager's"),
        (
            "one that stays holds the other",
            vec![a(), b(json!({"isCA": true})), both()],
            "because Certificate b cannot move",
        ),
        ("an Ingress has one set of settings", vec![a(), b(json!({"renewBefore": "1h"})), both()], "differ in"),
        ("two writers", vec![a(), certificate("b", json!({"secretName": "a"}))], "several Certificates write"),
        (
            "the same names with two keys",
            vec![certificate("0", json!({"privateKey": {"size": 2048}})), a()],
            "the same names",
        ),
        ("an externalCertificate", vec![a(), linked("site")], "as it is (to Route shop/site)"),
        ("one that two Routes share", vec![a(), linked("one"), linked("two")], "as it is (to AcmeCertificate shop/a)"),
        ("a ListenerSet's", vec![owned(a(), "ListenerSet", "team")], "made for ListenerSet team"),
        ("HTTP-01 with no Route", vec![issuer(json!([http01()])), a()], "HTTP-01 needs a Route"),
        ("HTTP-01 with one", vec![issuer(json!([http01()])), a(), route("site", json!({}))], "as it is"),
        ("a Namespace's default", vec![a(), namespace], "would replace it at once"),
        ("a copied Secret", vec![a(), marked(json!({"clustersecret.io/version": "1"}))], "ClusterSecret manages it"),
        ("an issuer that hides the converted one", vec![a(), converted, own_issuer], "issuer shop/live would hide"),
        ("Helm's", vec![annotated(a(), json!({"meta.helm.sh/release-name": "db"}))], "difference: Helm release db"),
        ("Flux's", vec![flux(a())], "Flux tracks Certificate shop/a"),
        ("labels that a Certificate inherits", vec![flux(owned(a(), "Ingress", "site")), site()], "as it is"),
        ("an issuer in Git", vec![flux(issuer(json!([dns01(json!({}))]))), a()], "its issuer is in Git"),
    ] {
        let said = said_of("a", &objects);
        assert!(said.contains(want), "{case}: {said}");
    }
    assert!(said_of("site", &[site()]).contains("stays, because cert-manager has no Certificate"));
}

#[test]
fn an_object_keeps_its_names_its_secret_and_the_place_of_its_key() {
    let theirs = certificate("a", json!({"dnsNames": [HOST, "www.example.com"], "usages": ["client auth"]}));
    let secretive = annotated(object("v1", "Namespace", "", "shop", json!({})), json!({DELIVERY: "secret"}));
    let site = annotated(route("site", json!({})), json!({"cert-manager.io/issuer-name": "live", "note": "kept"}));
    let mut annotations =
        after_moving(&[owned(theirs, "Route", "site"), site, secretive], "Route")["metadata"]["annotations"].take();
    assert!(text(&annotations.as_object_mut().unwrap().remove(ISSUED_BY).unwrap()).ends_with("=https://ca.example"));
    let ours =
        json!({TLS_ACME: "true", ISSUER: "live", ALT_NAMES: "www.example.com", SECRET_NAME: "a", DELIVERY: "inline"});
    assert_eq!(annotations, with(ours, json!({"note": "kept"})));

    let listener = |name: &str, host: &str| json!({"name": name, "protocol": "HTTPS", "hostname": host, "tls": {"certificateRefs": [{"name": name}]}});
    let spec = json!({"spec": {"listeners": [listener("a", HOST), listener("bought", "b.example.com")]}});
    let gateway =
        annotated(object("gateway.networking.k8s.io/v1", "Gateway", "shop", "gate", spec), json!({ASKS: "live"}));
    assert_eq!(
        after_moving(&[certificate("a", json!({})), gateway], "Gateway")["metadata"]["annotations"][SKIP_LISTENERS],
        "bought"
    );
}

#[test]
fn a_dns_solver_is_granted_to_the_namespaces_that_use_it_and_picks_the_same_names() {
    let zone = || dns01(json!({"dnsZones": ["example.com"]}));
    let elsewhere =
        with(certificate("b", json!({"dnsNames": ["b.example.org"]})), json!({"metadata": {"namespace": "blog"}}));
    let labelled = with(certificate("a", json!({})), json!({"metadata": {"labels": {"dns": "yes"}}}));
    for (case, solvers, want) in [
        ("one for every name", json!([dns01(json!({}))]), json!([[null, null, ["blog", "shop"]]])),
        ("a zone", json!([http01(), zone()]), json!([[null, null, null], [null, ["example.com"], ["shop"]]])),
        (
            "one that nobody uses",
            json!([dns01(json!({"dnsZones": ["net"]})), zone()]),
            json!([[null, ["example.com"], ["shop"]]]),
        ),
        (
            "names and zones must both match",
            json!([dns01(json!({"dnsNames": [HOST, "b.example.org"], "dnsZones": ["com"]}))]),
            json!([[[HOST], null, ["shop"]]]),
        ),
        (
            "labels",
            json!([http01(), dns01(json!({"matchLabels": {"dns": "yes"}}))]),
            json!([[null, null, null], [[HOST], null, ["shop"]]]),
        ),
    ] {
        let ours = after_moving(&[issuer(solvers), labelled.clone(), elsewhere.clone()], "ClusterAcmeIssuer");
        let scopes =
            items(&ours["spec"]["solvers"]).iter().map(|it| json!([it["dnsNames"], it["dnsZones"], it["namespaces"]]));
        assert_eq!((scopes.collect::<Value>(), &ours["spec"]["byNameOnly"]), (want, &json!(true)), "{case}");
    }

    let mut all = cluster(&[certificate("a", json!({}))]);
    apply(&mut all, usize::MAX);
    let stored = all.iter_mut().find(|it| it["kind"] == "ClusterAcmeIssuer").unwrap();
    // A default of the CRD.
    stored["spec"]["solvers"][0]["dns01"]["resolvers"] = json!([]);
    all.extend([secret_for(&elsewhere), elsewhere]);
    apply(&mut all, usize::MAX);
    let ours = all.iter().find(|it| it["kind"] == "ClusterAcmeIssuer").unwrap();
    assert_eq!(ours["spec"]["solvers"][0]["namespaces"], json!(["shop", "blog"]), "a later run adds its namespaces");
}

#[test]
fn each_dns_provider_is_converted_or_keeps_its_certificates_with_cert_manager() {
    let keys = json!({"region": "eu-west-1", "accessKeyID": "AKIA1", "secretAccessKeySecretRef": token()});
    let azure = json!({"subscriptionID": "s", "resourceGroupName": "g", "managedIdentity": {"clientID": "c"}});
    let tsig = |algorithm: &str| json!({"nameserver": "ns:53", "tsigKeyName": "k", "tsigAlgorithm": algorithm, "tsigSecretSecretRef": token()});
    for (provider, want) in [
        (json!({"rfc2136": tsig("HMACSHA512")}), Ok(("/rfc2136/tsigAlgorithm", "hmac-sha512"))),
        (json!({"route53": keys}), Ok(("/route53/accessKeyIDSecretRef/key", "access-key-id"))),
        (
            json!({"route53": {"role": "arn", "secretAccessKeySecretRef": {"name": ""}}}),
            Ok(("/route53/roleARN", "arn")),
        ),
        (json!({"azureDNS": azure}), Ok(("/azureDNS/clientID", "c"))),
        (
            json!({"cloudDNS": {"project": "p", "hostedZoneName": "z"}, "cnameStrategy": "Follow"}),
            Ok(("/cloudDNS/managedZone", "z")),
        ),
        (
            json!({"acmeDNS": {"host": "https://a.example", "accountSecretRef": token()}}),
            Ok(("/acmeDNS/url", "https://a.example")),
        ),
        (
            json!({"webhook": {"groupName": "a.example", "solverName": "s", "config": {"a": ""}}}),
            Ok(("/webhook/config/a", "")),
        ),
        (json!({"rfc2136": tsig("")}), Err("TSIG algorithm")),
        (json!({"route53": with(keys.clone(), json!({"role": "arn"}))}), Ok(("/route53/roleARN", "arn"))),
        (json!({"cloudflare": {"apiKeySecretRef": token()}}), Err("API token")),
        (
            json!({"cloudflare": {"apiTokenSecretRef": {"name": "gone", "key": "k"}}}),
            Err("cert-manager/gone is missing"),
        ),
        (json!({"akamai": {}}), Err("no DNS provider \"akamai\"")),
    ] {
        let objects = [issuer(json!([{"dns01": provider}])), certificate("a", json!({}))];
        let (said, ours) = (
            said_of("a", &objects),
            after_moving(&objects, "ClusterAcmeIssuer")["spec"]["solvers"][0]["dns01"].clone(),
        );
        match want {
            Ok((path, value)) => {
                assert!(said.starts_with("moves"), "{said}");
                assert_eq!((ours.pointer(path), &ours["allowHidingHosts"]), (Some(&json!(value)), &json!(true)));
            }
            Err(why) => assert!(said.starts_with("stays") && said.contains(why) && ours.is_null(), "{why}: {said}"),
        }
    }
}

#[test]
fn an_issuer_keeps_its_account_and_binding_under_a_name_that_hides_no_other() {
    let more = json!({"email": "ops@example.com", "externalAccountBinding": {"keyID": "id", "keySecretRef": token()}});
    let theirs = with(issuer(json!([http01()])), json!({"spec": {"acme": more}}));
    let taken = object("acme.openshift.io/v1alpha1", "AcmeIssuer", "blog", "live", json!({}));
    let mut all = cluster(&[theirs, taken]);
    apply(&mut all, usize::MAX);

    let ours = all.iter().find(|it| it["kind"] == "ClusterAcmeIssuer").unwrap();
    let (spec, copy) =
        (
            &ours["spec"],
            |name: &Value| &all.iter().find(|it| id(it) == ["Secret", "acme", text(name)]).unwrap()["data"],
        );
    assert_eq!((id(ours)[2], &spec["contacts"]), ("live-cluster", &json!(["ops@example.com"])));
    assert_eq!(copy(&spec["accountSecretName"]), &json!({"tls.key": secret_value("KEY")}));
    assert_eq!(copy(&spec["externalAccountBinding"]["keySecretRef"]["name"]), &json!({"token": secret_value("TOKEN")}));
}

#[test]
fn a_plan_that_is_stopped_after_any_write_comes_to_the_same_end() {
    let host = |name: &str| json!({"dnsNames": [format!("{name}.example.com")]});
    let (one, two) = (owned(certificate("one", host("one")), "Ingress", "site"), certificate("two", host("two")));
    let start = cluster(&[
        owned(secret_for(&one), "Certificate", "one"),
        one,
        two,
        ingress("site", &[("one", "one.example.com"), ("two", "two.example.com")]),
        certificate("plain", host("plain")),
        owned(certificate("front", json!({})), "Route", "front"),
        annotated(route("front", json!({})), json!({"cert-manager.io/issuer-name": "live"})),
    ]);
    let mut end = start.clone();
    let count = apply(&mut end, usize::MAX);
    assert_eq!((count, apply(&mut end, 0)), (15, 0));
    for stop in 0..count {
        let mut all = start.clone();
        apply(&mut all, stop);
        assert_eq!(apply(&mut all, usize::MAX), count - stop, "after write {stop}");
        assert!(all == end, "after write {stop}");
    }
}

#[test]
fn each_obstacle_names_what_to_change() {
    let args = |args: Value| json!({"spec": {"template": {"spec": {"containers": [{"args": args}]}}}});
    for (flags, takes_ours, missing, want) in [
        (json!(["--ingress"]), false, None, ""),
        (json!([]), false, None, "without --ingress"),
        (json!(["--ingress", "--namespace=blog"]), false, None, "does not serve these namespaces: shop"),
        (json!(["--ingress"]), true, None, "--auto-certificate-annotations"),
        (json!(["--ingress"]), false, Some(Resource::CLUSTER_ISSUER), "CRDs are missing"),
    ] {
        let mut survey = survey(&cluster(&[certificate("a", json!({})), ingress("site", &[("a", HOST)])]));
        survey.controller = serde_json::from_value(args(flags)).ok();
        survey.cert_manager.takes_annotations.extend(takes_ours.then(|| TLS_ACME.to_owned()));
        survey.missing_apis.extend(missing);
        let obstacles = planned(&survey).obstacles;
        assert!(obstacles.len() == usize::from(!want.is_empty()) && obstacles.concat().contains(want), "{obstacles:?}");
    }
}
