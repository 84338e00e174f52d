//! DNS-01 against the real Knot and Pebble, and the providers that stand in front of Knot.

use hickory_proto::rr::rdata::{NS, SOA};
use hickory_proto::rr::{Name, RData};
use lab::base::addresses::all_but_loopback;
use lab::outside::{Cloudflare, Knot, Moto};
use lab::{Controller, Install, Lab, NewRoute, Step, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_host_that_the_internet_cannot_reach_is_issued_and_a_strangers_value_survives,
        a_wildcard_route_gets_the_wildcard_certificate,
        a_cname_that_delegates_is_followed_and_a_wildcards_is_not,
        validation_waits_for_every_name_server,
        given_resolvers_stand_in_for_a_name_server_out_of_reach,
        the_public_servers_are_waited_for_behind_private_zones,
        the_value_goes_when_the_route_went_while_the_controller_was_down,
        a_namespace_outside_the_policy_gets_no_order_and_no_write,
        a_tenants_issuer_cannot_read_another_namespaces_secret,
        a_tenants_solver_is_kept_from_denied_addresses,
        each_refusal_by_the_name_server_is_named_and_costs_no_order,
        route53_takes_keys_and_keeps_its_web_identity_from_tenants,
        cloudflare_is_paged_and_waited_for_and_its_refusals_are_named,
    ]
}

pub const ZONE: &str = "example.org";
pub const TXT_NAME: &str = "_acme-challenge.shop.example.org";

pub fn put_secret(lab: &Lab, namespace: &str, name: &str, data: Value) {
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"acme.openshift.io/issuer-use": "true"}});
    lab.kube.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
}

pub fn rfc2136(knot: &Knot, key: &str) -> Value {
    json!({"rfc2136": {"nameserver": knot.address, "tsigKeyName": key, "tsigSecretRef": {"name": "tsig", "key": "secret"}}})
}

/// The shared issuer `dns`, which grants every name to `lab.shop`.
pub fn shared_issuer(lab: &Lab, dns01: Value) {
    lab.issuer("dns").acme(json!({"solvers": [{"namespaces": [lab.shop], "dns01": without_settling(dns01)}]})).apply();
}

/// The lab's name servers are not anycast, so waiting for them to settle would only slow the tests.
fn without_settling(mut dns01: Value) -> Value {
    dns01["settleTime"] = json!("0s");
    dns01
}

pub fn own_issuer(lab: &Lab, namespace: &str, dns01: Value) {
    lab.issuer("own").namespace(namespace).acme(json!({"solvers": [{"dns01": without_settling(dns01)}]})).apply();
}

fn use_knot(lab: &Lab, knot: &Knot) {
    put_secret(lab, &lab.home, "tsig", json!({"secret": Knot::SECRET}));
    shared_issuer(lab, rfc2136(knot, Knot::KEY));
}

pub fn install(lab: &Lab) -> Install<'_> {
    lab.install().arg(&format!("--authoritative-dns-port={}", Knot::PORT))
}

/// Makes the cluster see the name as Route 53 shows a private zone.
fn shadow(lab: &Lab, zone: &str) {
    let server = Name::from_ascii("ns-0.awsdns-00.com.").expect("a name");
    let soa = SOA::new(server.clone(), Name::root(), 1, 1, 1, 1, 1);
    lab.dns.cluster.set(zone, &[RData::SOA(soa), RData::NS(NS(server))]);
}

fn start<'lab>(lab: &'lab Lab, knot: &Knot) -> Controller<'lab> {
    use_knot(lab, knot);
    install(lab).apply()
}

/// A Route for `<name>.example.org`, which browsers can find.
pub fn route<'lab>(lab: &'lab Lab, name: &str) -> NewRoute<'lab> {
    let host = format!("{name}.{ZONE}");
    lab.dns.point(&host, lab.router.public);
    lab.route(name).host(&host)
}

pub fn wait_texts(knot: &Knot, name: &str, wanted: &[&str]) {
    eventually(&format!("just {wanted:?} at {name}"), || knot.texts(name) == wanted);
}

pub fn assert_never_shown(lab: &Lab, controller: &Controller, secret: &str) {
    let visible = ["events", "routes"].map(|resource| json!(lab.kube.list(resource, "", "")).to_string());
    assert!(!(visible.concat() + &controller.log()).contains(secret), "a credential was shown");
}

fn a_host_that_the_internet_cannot_reach_is_issued_and_a_strangers_value_survives(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "_acme-challenge.shop TXT theirs")]);
    start(lab, &knot);
    let route = lab.route("shop").host("shop.example.org").create();

    assert_eq!(route.wait_certificate().names, ["shop.example.org"]);
    wait_texts(&knot, TXT_NAME, &["theirs"]);
    assert_eq!(knot.changes(ZONE), 2, "one value added, and one removed");
    assert_eq!(route.warnings(), []);
}

fn a_wildcard_route_gets_the_wildcard_certificate(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    lab.start();
    let route = route(lab, "wildcard").spec(json!({"wildcardPolicy": "Subdomain"})).create();
    route.wait_warning("NeedsDNS01", &["*.example.org"]);

    put_secret(lab, &lab.home, "tsig", json!({"secret": Knot::SECRET}));
    let solver = json!({"dnsZones": [ZONE], "namespaces": [lab.shop], "dns01": rfc2136(&knot, Knot::KEY)});
    lab.issuer("pebble").acme(json!({"solvers": [{"http01": {}}, solver]})).apply();
    assert_eq!(route.wait_served().names, ["*.example.org"]);
    lab.dns.point("any.example.org", lab.router.public);
    lab.fetch("any.example.org", "/").expect("any host under the wildcard verifies");
    wait_texts(&knot, "_acme-challenge.example.org", &[]);

    lab.route("by-http").create().wait_served();
    assert_eq!(knot.changes(ZONE), 2, "a host outside the zone uses the other solver");
}

fn a_cname_that_delegates_is_followed_and_a_wildcards_is_not(lab: &Lab) {
    let aliases = "_acme-challenge.shop CNAME shop.challenges.example.net.\n\
                   *.apps CNAME router.example.net.\n\
                   _acme-challenge.loop CNAME _acme-challenge.loop";
    let knot = lab.knot(&[(ZONE, aliases), ("example.net", "")]);
    start(lab, &knot);
    let changes = || [ZONE, "example.net"].map(|zone| knot.changes(zone));

    route(lab, "shop").create().wait_served();
    wait_texts(&knot, "shop.challenges.example.net", &[]);
    assert_eq!(changes(), [0, 2]);

    let blog = route(lab, "blog.apps").create();
    blog.wait_warning("NotAllowed", &["only through a wildcard"]);
    let mut allowing = rfc2136(&knot, Knot::KEY);
    allowing["allowHidingHosts"] = json!(true);
    shared_issuer(lab, allowing);
    blog.wait_served();
    wait_texts(&knot, "_acme-challenge.blog.apps.example.org", &[]);
    assert_eq!(changes(), [2, 2]);

    route(lab, "loop").create().wait_warning("DNSUpdateFailed", &["_acme-challenge.loop.example.org", "CNAMEs"]);
}

fn validation_waits_for_every_name_server(lab: &Lab) {
    let secondary = lab.knot(&[(ZONE, "")]);
    let primary = lab.knot(&[(ZONE, &format!("@ NS ns2\nns2 A {}", secondary.address.ip()))]);
    start(lab, &primary);
    let route = route(lab, "shop").create();

    let value = eventually("the value on the primary", || primary.texts(TXT_NAME).pop());
    throughout(secs(5), "the CA is not asked", || lab.ca.accepted(Step::Validate).is_empty());
    secondary.add_text(TXT_NAME, &value);
    route.wait_served();
}

fn given_resolvers_stand_in_for_a_name_server_out_of_reach(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, &format!("@ NS ns2\nns2 A {}", lab.closed_address()))]);
    use_knot(lab, &knot);
    let mut dns01 = rfc2136(&knot, Knot::KEY);
    dns01["resolvers"] = json!([lab.dns.public.address]);
    shared_issuer(lab, dns01);
    install(lab).apply();
    route(lab, "shop").create().wait_served();
}

fn the_public_servers_are_waited_for_behind_private_zones(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    let _parent = lab.knot(&[("org", &format!("example NS ns.example\nns.example A {}", knot.address.ip()))]);
    let cloudflare = lab.cloudflare(&knot, ZONE);
    shadow(lab, ZONE);
    shadow(lab, "cluster.example.org");
    // This token cannot ask Cloudflare for the zone's servers.
    put_secret(lab, &lab.home, "cloudflare", json!({"token": Cloudflare::TOKEN_THAT_LISTS_NO_ZONE}));
    let token = json!({"name": "cloudflare", "key": "token"});
    let settings = json!({"endpoint": cloudflare.url, "zoneID": Cloudflare::ZONE_ID, "apiTokenSecretRef": token});
    shared_issuer(lab, json!({"cloudflare": settings}));
    install(lab).apply();

    for route in ["shop", "wiki.cluster"].map(|name| route(lab, name).create()) {
        route.wait_served();
        assert_eq!(route.warnings(), []);
    }
}

fn the_value_goes_when_the_route_went_while_the_controller_was_down(lab: &Lab) {
    // The silent second server keeps the order waiting.
    let knot =
        lab.knot(&[(ZONE, &format!("_acme-challenge.shop TXT theirs\n@ NS ns2\nns2 A {}", lab.closed_address()))]);
    let controller = start(lab, &knot);
    let route = route(lab, "shop").create();
    eventually("our value", || knot.texts(TXT_NAME).len() == 2);

    controller.kill();
    controller.stop();
    route.delete();
    lab.kube.delete("configmaps", &lab.home, "dns");
    assert_eq!(knot.texts(TXT_NAME).len(), 2);
    controller.scale(1);
    wait_texts(&knot, TXT_NAME, &["theirs"]);
}

fn a_namespace_outside_the_policy_gets_no_order_and_no_write(lab: &Lab) {
    let blog = lab.namespace("blog");
    let knot = lab.knot(&[(ZONE, "")]);
    put_secret(lab, &lab.home, "tsig", json!({"secret": Knot::SECRET}));
    let selector = json!({"matchLabels": {"zone": ZONE}});
    let solver = json!({"dnsZones": [ZONE], "namespaces": [lab.shop], "namespaceSelector": selector, "dns01": rfc2136(&knot, Knot::KEY)});
    lab.issuer("dns").acme(json!({"solvers": [solver]})).apply();
    install(lab).apply();

    let outsider = route(lab, "blog").namespace(&blog).create();
    outsider.wait_warning("NotAllowed", &["blog.example.org", &blog]);
    lab.route("other-zone").create().wait_warning("NotAllowed", &["other-zone.apps.example.com"]);
    throughout(secs(2), "nothing is ordered or written", || lab.ca.orders() == 0 && knot.changes(ZONE) == 0);

    lab.label_namespace(&blog, "zone", ZONE);
    outsider.wait_served();
}

fn a_tenants_issuer_cannot_read_another_namespaces_secret(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    own_issuer(lab, &lab.shop, rfc2136(&knot, Knot::KEY));
    start(lab, &knot);
    let route = route(lab, "shop").create();

    eventually("a warning about the Secret", || route.warnings().iter().any(|event| event.message.contains("tsig")));
    assert_eq!((lab.ca.orders(), knot.changes(ZONE)), (0, 0));
    put_secret(lab, &lab.shop, "tsig", json!({"secret": Knot::SECRET}));
    route.wait_served();
}

fn a_tenants_solver_is_kept_from_denied_addresses(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    let cloudflare = lab.cloudflare(&knot, ZONE);
    let endpoint = url::Url::parse(&cloudflare.url).expect("a URL");
    let mut denied: Vec<String> = all_but_loopback().iter().map(ToString::to_string).collect();
    denied.extend([format!("{}/32", knot.address.ip()), format!("{}/32", endpoint.host_str().expect("a host"))]);
    use_knot(lab, &knot);
    put_secret(lab, &lab.shop, "tsig", json!({"secret": Knot::SECRET, "token": Cloudflare::TOKEN}));
    own_issuer(lab, &lab.shop, rfc2136(&knot, Knot::KEY));
    install(lab).env("ROUTE_ACME_DENY_CIDR", &denied.join(",")).apply();

    let by_api = json!({"endpoint": endpoint.as_str(), "apiTokenSecretRef": {"name": "tsig", "key": "token"}});
    let route = route(lab, "shop").create();
    route.wait_warning("DNSUpdateFailed", &["the name server", "--deny-cidr"]);
    own_issuer(lab, &lab.shop, json!({"cloudflare": by_api}));
    route.wait_warning("DNSUpdateFailed", &["Cloudflare", "--deny-cidr"]);
    own_issuer(lab, &lab.shop, json!({"cloudflare": by_api, "resolvers": [knot.address]}));
    route.wait_warning("DNSUpdateFailed", &["the resolver", "--deny-cidr"]);
    assert_eq!((lab.ca.orders(), knot.changes(ZONE)), (0, 0));

    // The operator's issuer may use the same server.
    route.annotate("cert-issuer-name", "dns");
    route.wait_served();
}

fn each_refusal_by_the_name_server_is_named_and_costs_no_order(lab: &Lab) {
    const WRONG: &str = "bm90IHRoZSByaWdodCBzZWNyZXQ=";
    let knot = lab.knot(&[(ZONE, "")]);
    let controller = start(lab, &knot);
    lab.route("nowhere")
        .host("shop.example.net")
        .create()
        .wait_warning("DNSUpdateFailed", &["No zone holds", "shop.example.net"]);

    put_secret(lab, &lab.home, "tsig", json!({"secret": WRONG}));
    let route = route(lab, "shop").create();
    route.wait_warning("DNSUpdateFailed", &["rejects the secret of the TSIG key", "tsigSecretRef"]);

    shared_issuer(lab, rfc2136(&knot, Knot::KEY_WITHOUT_RIGHTS));
    put_secret(lab, &lab.home, "tsig", json!({"secret": Knot::SECRET}));
    route.wait_warning("DNSUpdateFailed", &[ZONE, "refuses", Knot::KEY_WITHOUT_RIGHTS]);
    assert_eq!(lab.ca.orders(), 0);

    use_knot(lab, &knot);
    route.wait_served();
    assert_never_shown(lab, &controller, WRONG);
    assert_never_shown(lab, &controller, Knot::SECRET);
}

fn route53_takes_keys_and_keeps_its_web_identity_from_tenants(lab: &Lab) {
    let blog = lab.namespace("blog");
    let knot = lab.knot(&[(ZONE, ""), ("example.net", "")]);
    let moto = lab.moto(&knot, ZONE);
    moto.add_text(TXT_NAME, "theirs");
    // As OpenShift sets itself up on AWS: a private zone that only the cluster sees.
    moto.add_private_zone("cluster.example.org");
    shadow(lab, "cluster.example.org");
    let token = lab.scratch.write("web-identity-token", Moto::FEDERATED_TOKEN);
    let controller = install(lab)
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", &token.display().to_string())
        .env("AWS_ROLE_ARN", &moto.role)
        .apply();

    let keyless = json!({"route53": {"endpoint": moto.url, "stsEndpoint": moto.url}});
    own_issuer(lab, &blog, keyless.clone());
    let tenants = route(lab, "blog").namespace(&blog).create();
    eventually("a warning that keys are needed", || {
        tenants.warnings().iter().any(|event| event.message.contains("accessKeyIDSecretRef"))
    });
    assert_eq!((moto.roles_assumed(), lab.ca.orders()), (0, 0));

    put_secret(lab, &blog, "aws", json!({"id": moto.access_key_id, "secret": "not-the-secret"}));
    let part = |key| json!({"name": "aws", "key": key});
    own_issuer(
        lab,
        &blog,
        json!({"route53": {"endpoint": moto.url, "accessKeyIDSecretRef": part("id"), "secretAccessKeySecretRef": part("secret")}}),
    );
    tenants.wait_warning("DNSUpdateFailed", &["Route 53 rejects the credentials"]);
    put_secret(lab, &blog, "aws", json!({"id": moto.access_key_id, "secret": moto.secret_access_key}));
    tenants.wait_served();
    wait_texts(&knot, "_acme-challenge.blog.example.org", &[]);

    shared_issuer(lab, keyless);
    moto.disturbances.throttle_next(2);
    let operators = route(lab, "shop").create();
    operators.wait_served();
    assert!(operators.warnings().iter().all(|event| event.reason != "DNSUpdateFailed"), "brief throttling is sat out");
    wait_texts(&knot, TXT_NAME, &["theirs"]);
    assert_eq!(moto.texts(), ["theirs"]);
    route(lab, "wiki.cluster").create().wait_served();
    assert_eq!(moto.roles_assumed(), 1);

    lab.route("no-zone")
        .host("shop.example.net")
        .create()
        .wait_warning("DNSUpdateFailed", &["example.net", "no such public zone"]);
    assert_never_shown(lab, &controller, &moto.secret_access_key);
    assert_never_shown(lab, &controller, Moto::FEDERATED_TOKEN);
}

fn cloudflare_is_paged_and_waited_for_and_its_refusals_are_named(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    let cloudflare = lab.cloudflare(&knot, ZONE);
    // They push ours onto the second page.
    let theirs = ["theirs-1", "theirs-2", "theirs-3"];
    theirs.iter().for_each(|value| cloudflare.add_text(TXT_NAME, value));
    let use_token = |token| put_secret(lab, &lab.home, "cloudflare", json!({"token": token}));
    let mut dns01 = json!({"cloudflare": {"endpoint": cloudflare.url, "apiTokenSecretRef": {"name": "cloudflare", "key": "token"}}});
    use_token("a-revoked-token");
    shared_issuer(lab, dns01.clone());
    let controller = install(lab).apply();

    let first = route(lab, "shop").create();
    first.wait_warning("DNSUpdateFailed", &["Cloudflare rejects the API token"]);
    cloudflare.disturbances.throttle_next(1);
    use_token(Cloudflare::TOKEN);
    first.wait_served();
    eventually("our record to go", || cloudflare.texts() == theirs);

    use_token(Cloudflare::TOKEN_THAT_LISTS_NO_ZONE);
    let second = route(lab, "blog").create();
    second.wait_warning("DNSUpdateFailed", &["no such public zone", "zoneID"]);
    dns01["cloudflare"]["zoneID"] = json!(Cloudflare::ZONE_ID);
    shared_issuer(lab, dns01);
    second.wait_served();
    eventually("our record to go", || cloudflare.texts() == theirs);
    assert_never_shown(lab, &controller, "a-token-for");
}
