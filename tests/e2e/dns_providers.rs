//! What is particular to one DNS provider: identities, private zones and limits. `dns_contract` has the rest.

use hickory_proto::rr::rdata::{NS, SOA};
use hickory_proto::rr::{Name, RData};
use lab::base::addresses::all_but_loopback;
use lab::outside::{AcmeDns, Azure, Cloudflare, Google, Knot, WebhookSolver};
use lab::{Lab, Step};
use serde_json::json;

use crate::dns01::{ZONE, assert_never_shown, install, own_issuer, put_secret, rfc2136, route, shared_issuer};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        workload_identities_find_the_public_zone_and_are_kept_from_tenants,
        a_tenants_google_key_names_no_file_and_no_denied_address,
        cloudflare_finds_an_international_zone_behind_a_private_one,
        acme_dns_names_the_missing_cname_and_serves_three_names_from_one_account,
        queries_to_an_rfc2136_primary_are_signed,
        two_orders_for_one_name_take_turns_at_a_webhook_solver,
    ]
}

/// Makes the cluster see a private zone, whose name server does not exist.
pub fn shadow(lab: &Lab, zone: &str) {
    let server = Name::from_ascii("private.invalid.").expect("a name");
    lab.dns
        .cluster
        .set(zone, &[RData::SOA(SOA::new(server.clone(), Name::root(), 1, 1, 1, 1, 1)), RData::NS(NS(server))]);
}

fn workload_identities_find_the_public_zone_and_are_kept_from_tenants(lab: &Lab) {
    let (blog, knot) = (lab.namespace("blog"), lab.knot(&[(ZONE, "")]));
    let (azure, google, webhook) = (lab.azure(&knot, ZONE), lab.google(&knot, ZONE), WebhookSolver::NAME);
    shadow(lab, "cluster.example.org");
    let file = |name: &str, content: &str| lab.scratch.write(name, content).display().to_string();
    let settings = google.external_account(&file("google-token", Google::FEDERATED_TOKEN));
    let controller = install(lab)
        .env("AZURE_FEDERATED_TOKEN_FILE", &file("azure-token", Azure::FEDERATED_TOKEN))
        .env("AZURE_TENANT_ID", Azure::TENANT)
        .env("AZURE_CLIENT_ID", Azure::CLIENT)
        .env("GOOGLE_APPLICATION_CREDENTIALS", &file("google.json", &settings.to_string()))
        .apply();
    let by_azure = json!({"azureDNS": {"subscriptionID": Azure::SUBSCRIPTION, "resourceGroup": Azure::GROUP, "endpoint": azure.url}});
    let by_google = json!({"cloudDNS": {"project": Google::PROJECT, "endpoint": google.url}});
    let by_webhook = json!({"webhook": {"groupName": WebhookSolver::GROUP, "solverName": webhook}});

    let tenants = route(lab, "blog").namespace(&blog).create();
    for (dns01, what) in
        [(&by_azure, "Azure identity"), (&by_google, "Google identity"), (&by_webhook, "webhook solver")]
    {
        own_issuer(lab, &blog, dns01.clone());
        tenants.wait_warning("NotAllowed", &[what]);
    }
    assert_eq!((lab.ca.orders(), knot.changes(ZONE)), (0, 0));

    for (dns01, name) in [(by_azure, "azure"), (by_google, "google")] {
        lab.issuer(name).acme(json!({"solvers": [{"namespaces": [lab.shop], "dns01": dns01}]})).apply();
        route(lab, &format!("{name}.cluster")).annotation("cert-issuer-name", name).create().wait_served();
    }
    assert_never_shown(lab, &controller, "the-pods-token");
    assert_never_shown(lab, &controller, "-access-token");

    // The API server itself answers for a solver that nobody has granted.
    shared_issuer(lab, by_webhook);
    route(lab, "shop")
        .annotation("cert-issuer-name", "dns")
        .create()
        .wait_warning("DNSUpdateFailed", &["may not call", "ClusterRole"]);
}

fn a_tenants_google_key_names_no_file_and_no_denied_address(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    let (google, forbidden) = (lab.google(&knot, ZONE), lab.closed_address());
    let denied: Vec<_> =
        all_but_loopback().iter().map(ToString::to_string).chain([format!("{forbidden}/32")]).collect();
    let use_key = |key: &serde_json::Value| put_secret(lab, &lab.shop, "google", json!({"key": key.to_string()}));
    use_key(&google.external_account(&lab.scratch.write("token", Google::FEDERATED_TOKEN).display().to_string()));
    let reference = json!({"name": "google", "key": "key"});
    let solver = |zone: &str| json!({"cloudDNS": {"project": Google::PROJECT, "serviceAccountSecretRef": reference, "managedZone": zone, "endpoint": google.url}});
    own_issuer(lab, &lab.shop, solver("inner"));
    install(lab).env("ROUTE_ACME_DENY_CIDR", &denied.join(",")).apply();
    let route = route(lab, "shop").create();
    route.wait_warning("DNSUpdateFailed", &["type service_account"]);

    let mut key = google.key();
    key["token_uri"] = json!(format!("http://{forbidden}/token"));
    use_key(&key);
    route.wait_warning("DNSUpdateFailed", &["token service", "--deny-cidr"]);

    use_key(&google.key());
    route.wait_warning("DNSUpdateFailed", &["inner is private"]);
    own_issuer(lab, &lab.shop, solver("outer"));
    route.wait_served();
}

fn cloudflare_finds_an_international_zone_behind_a_private_one(lab: &Lab) {
    let knot = lab.knot(&[("xn--bcher-kva.org", "")]);
    let cloudflare = lab.cloudflare(&knot, "bücher.org");
    shadow(lab, "cluster.xn--bcher-kva.org");
    put_secret(lab, &lab.home, "cloudflare", json!({"token": Cloudflare::TOKEN}));
    shared_issuer(
        lab,
        json!({"cloudflare": {"endpoint": cloudflare.url, "apiTokenSecretRef": {"name": "cloudflare", "key": "token"}}}),
    );
    install(lab).apply();
    let route = lab.route("shop").host("shop.cluster.xn--bcher-kva.org").create();
    route.wait_certificate();
    assert_eq!(route.warnings(), []);
}

fn acme_dns_names_the_missing_cname_and_serves_three_names_from_one_account(lab: &Lab) {
    let aliases = ["a", "b", "c"].map(|host| format!("_acme-challenge.{host} CNAME {}.\n", AcmeDns::FULL_DOMAIN));
    let knot = lab.knot(&[(ZONE, &aliases.concat()), (AcmeDns::ZONE, "")]);
    let server = lab.acme_dns(&knot);
    put_secret(
        lab,
        &lab.home,
        "acme-dns",
        json!({"file": AcmeDns::accounts("shop.example.org", AcmeDns::PASSWORD).to_string()}),
    );
    shared_issuer(
        lab,
        json!({"acmeDNS": {"url": server.url, "accountSecretRef": {"name": "acme-dns", "key": "file"}}}),
    );
    install(lab).component("ingress").apply();
    route(lab, "shop")
        .create()
        .wait_warning("DNSUpdateFailed", &["_acme-challenge.shop.example.org", "CNAME", AcmeDns::FULL_DOMAIN]);

    let hosts = ["a.example.org", "b.example.org", "c.example.org"];
    lab.ingress("three", &hosts).create().wait_certificate(0, &hosts);
    assert_eq!((lab.ca.orders(), lab.ca.accepted(Step::Validate).len()), (1, 3));
}

fn queries_to_an_rfc2136_primary_are_signed(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    // So only the primary can say where the zone is.
    lab.dns.cluster.fail(ZONE);
    put_secret(lab, &lab.home, "tsig", json!({"secret": Knot::SECRET}));
    let mut dns01 = rfc2136(&knot, Knot::KEY);
    dns01["rfc2136"]["nameserver"] = json!(lab.view_by_key(&knot));
    shared_issuer(lab, dns01);
    install(lab).apply();
    route(lab, "shop").create().wait_served();
}

fn two_orders_for_one_name_take_turns_at_a_webhook_solver(lab: &Lab) {
    let knot = lab.knot(&[(ZONE, "")]);
    lab.webhook_solver(&knot, ZONE);
    put_secret(lab, &lab.home, "provider", json!({"secret": WebhookSolver::TOKEN}));
    let config = json!({"secretName": "provider"});
    shared_issuer(
        lab,
        json!({"webhook": {"groupName": WebhookSolver::GROUP, "solverName": WebhookSolver::NAME, "config": config}}),
    );
    install(lab).component("ingress").apply();
    let held = lab.ca.always(Step::Validate, lab::Fault::Hold);
    let apex = route(lab, "shop").create();
    held.wait_for_hit();

    let wildcard = lab.ingress("wildcard", &["*.shop.example.org"]).create();
    wildcard.wait_event("DNSUpdateFailed", &["one value at a time"]);
    held.lift();

    apex.wait_served();
    wildcard.wait_certificate(0, &["*.shop.example.org"]);
    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (2, 0));
}
