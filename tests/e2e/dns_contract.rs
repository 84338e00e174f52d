//! What every DNS provider must do, tried through the product. Only RFC 2136 has a real server here.

use std::any::Any;
use std::sync::Arc;

use lab::outside::{AcmeDns, Azure, Cloudflare, Disturbances, Google, Knot, WebhookSolver};
use lab::{Fault, Lab, Step, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::dns_providers::shadow;
use crate::dns01::{TXT_NAME, ZONE, assert_never_shown, install, put_secret, route, shared_issuer, wait_texts};
use crate::harness::Test;

/// They push ours onto a second page where values are listed one by one.
const THEIRS: [&str; 3] = ["theirs-1", "theirs-2", "theirs-3"];
const RIVAL: &str = "theirs-4";
const WRONG: &str = "bm90IHRoZSByaWdodCBzZWNyZXQ=";

struct Provider {
    dns01: Value,
    /// For the key `secret` of the Secret `provider`.
    right: String,
    wrong: String,
    /// What the warning says about the wrong one.
    rejection: &'static str,
    /// None for a name server, which has no API to disturb.
    disturbances: Option<Arc<Disturbances>>,
    reports_on_changes: bool,
    /// Whether it gives us the public zone and its name servers.
    finds_public_zone: bool,
    _service: Box<dyn Any>,
}

type Start = fn(&Lab, &Arc<Knot>) -> Provider;

/// Which values a provider keeps at one name.
#[derive(Clone, Copy, PartialEq)]
enum Keeps {
    All,
    /// At a name of its own, which nobody else writes and from which nothing can be removed.
    LatestTwo,
    Latest,
}

pub fn tests() -> Vec<Test> {
    let providers: [(&str, Start, Keeps); 8] = [
        ("rfc2136", rfc2136, Keeps::All),
        ("route53", route53, Keeps::All),
        ("route53_role", route53_role, Keeps::All),
        ("cloudflare", cloudflare, Keeps::All),
        ("azure", azure, Keeps::All),
        ("google", google, Keeps::All),
        ("acme_dns", acme_dns, Keeps::LatestTwo),
        ("webhook", webhook, Keeps::Latest),
    ];
    providers.map(|(name, start, keeps)| Test::new(module_path!(), name, move |lab| contract(lab, start, keeps))).into()
}

fn contract(lab: &Lab, start: Start, keeps: Keeps) {
    let is_delegated = keeps == Keeps::LatestTwo;
    let elsewhere = lab.knot(&[("away.example.org", "")]);
    let mut records = format!("away NS ns.away\nns.away A {}\n", elsewhere.address.ip());
    if is_delegated {
        records +=
            &["shop", "blog"].map(|it| format!("_acme-challenge.{it} CNAME {}.\n", AcmeDns::FULL_DOMAIN)).concat();
    }
    let knot = lab.knot(&[(ZONE, &records), (AcmeDns::ZONE, "")]);
    let (provider, name) = (start(lab, &knot), if is_delegated { AcmeDns::FULL_DOMAIN } else { TXT_NAME });
    let use_secret = |secret: &str| put_secret(lab, &lab.home, "provider", json!({"secret": secret}));
    use_secret(&provider.wrong);
    shared_issuer(lab, provider.dns01.clone());
    let controller = install(lab).component("ingress").apply();

    // A wildcard and its apex need two values at one name.
    let hosts = ["*.shop.example.org", "shop.example.org"];
    let ingress = lab.ingress("shop", &hosts).create();
    ingress.wait_event("DNSUpdateFailed", &[provider.rejection]);

    let mut theirs = knot.texts(name);
    if let Some(disturbances) = &provider.disturbances {
        disturbances.throttle_next(1);
        disturbances.keep_pending(provider.reports_on_changes);
        if keeps == Keeps::All {
            disturbances.race_next_write(RIVAL);
            theirs.push(RIVAL.into());
        }
    }
    let held = lab.ca.always(Step::Validate, Fault::Hold);
    use_secret(&provider.right);
    let ours = if keeps == Keeps::Latest { 1 } else { 2 };
    eventually("our values beside the strangers'", || knot.texts(name).len() == theirs.len() + ours);
    if let Some(disturbances) = &provider.disturbances {
        assert!(disturbances.have_all_happened());
        if provider.reports_on_changes {
            throughout(secs(3), "the CA is not asked while the change is pending", || held.hits() == 0);
            disturbances.keep_pending(false);
        }
    }

    // The next leader cannot know what was added, and adds both again.
    held.wait_for_hit();
    controller.restart();
    held.lift();
    ingress.wait_certificate(0, &hosts);
    assert_eq!((lab.ca.orders(), lab.ca.failed_validations()), (1, 0));
    if !is_delegated {
        assert_eq!(theirs.len() >= THEIRS.len(), keeps == Keeps::All);
        wait_texts(&knot, name, &theirs.iter().map(String::as_str).collect::<Vec<_>>());
    }
    if provider.finds_public_zone {
        only_a_zone_that_the_world_sees_is_written(lab, &knot);
    }
    if !provider.reports_on_changes {
        the_value_settles_by_default(lab, &provider);
    }
    if keeps == Keeps::Latest {
        assert!(controller.log().contains(WebhookSolver::REFUSAL), "the operator is told");
        let tenants_view = ["events", "ingresses"].map(|kind| json!(lab.kube.list(kind, &lab.shop, "")).to_string());
        assert!(!tenants_view.concat().contains(WebhookSolver::REFUSAL));
    }
    for secret in [&provider.right, &provider.wrong] {
        assert_never_shown(lab, &controller, secret);
    }
}

/// The cluster sees two zones that the provider lacks. One is private, and the other is delegated elsewhere.
fn only_a_zone_that_the_world_sees_is_written(lab: &Lab, knot: &Knot) {
    let changes = knot.changes(ZONE);
    let away = route(lab, "shop.away").create();
    away.wait_warning("DNSUpdateFailed", &["away.example.org", "delegates to other name servers"]);
    assert_eq!((lab.ca.orders(), knot.changes(ZONE)), (1, changes));

    shadow(lab, "cluster.example.org");
    route(lab, "shop.cluster").create().wait_served();
}

fn the_value_settles_by_default(lab: &Lab, provider: &Provider) {
    lab.issuer("defaults").acme(json!({"solvers": [{"namespaces": [lab.shop], "dns01": provider.dns01}]})).apply();
    let (orders, validations) = (lab.ca.orders(), lab.ca.accepted(Step::Validate).len());
    let blog = route(lab, "blog").annotation("cert-issuer-name", "defaults").create();
    eventually("the order", || lab.ca.orders() > orders);
    throughout(secs(4), "the CA is not asked", || lab.ca.accepted(Step::Validate).len() == validations);
    blog.wait_served();
}

pub fn secret() -> Value {
    json!({"name": "provider", "key": "secret"})
}

fn rfc2136(_: &Lab, knot: &Arc<Knot>) -> Provider {
    knot.set_texts(TXT_NAME, &THEIRS.map(String::from));
    Provider {
        dns01: json!({"rfc2136": {"nameserver": knot.address, "tsigKeyName": Knot::KEY, "tsigSecretRef": secret()}}),
        right: Knot::SECRET.into(),
        wrong: WRONG.into(),
        rejection: "rejects the secret of the TSIG key",
        disturbances: None,
        reports_on_changes: false,
        finds_public_zone: false,
        _service: Box::new(()),
    }
}

fn route53(lab: &Lab, knot: &Arc<Knot>) -> Provider {
    let moto = lab.moto(knot, ZONE);
    THEIRS.iter().for_each(|value| moto.add_text(TXT_NAME, value));
    put_secret(lab, &lab.home, "aws", json!({"id": moto.access_key_id}));
    let id = json!({"name": "aws", "key": "id"});
    Provider {
        dns01: json!({"route53": {"endpoint": moto.url, "accessKeyIDSecretRef": id, "secretAccessKeySecretRef": secret()}}),
        right: moto.secret_access_key.clone(),
        wrong: WRONG.into(),
        rejection: "Route 53 rejects the credentials",
        disturbances: Some(moto.disturbances.clone()),
        reports_on_changes: true,
        finds_public_zone: false,
        _service: Box::new(moto),
    }
}

fn route53_role(lab: &Lab, knot: &Arc<Knot>) -> Provider {
    let moto = lab.moto(knot, ZONE);
    THEIRS.iter().for_each(|value| moto.add_text(TXT_NAME, value));
    ["away", "cluster"].iter().for_each(|zone| moto.add_private_zone(&format!("{zone}.{ZONE}")));
    put_secret(lab, &lab.home, "aws", json!({"id": moto.key_for_role.0}));
    Provider {
        dns01: json!({"route53": {
            "endpoint": moto.url,
            "stsEndpoint": moto.url,
            "roleARN": moto.role,
            "accessKeyIDSecretRef": {"name": "aws", "key": "id"},
            "secretAccessKeySecretRef": secret(),
        }}),
        right: moto.key_for_role.1.clone(),
        wrong: WRONG.into(),
        rejection: "Cannot assume the AWS role",
        disturbances: Some(moto.disturbances.clone()),
        reports_on_changes: true,
        finds_public_zone: true,
        _service: Box::new(moto),
    }
}

fn cloudflare(lab: &Lab, knot: &Arc<Knot>) -> Provider {
    let cloudflare = lab.cloudflare(knot, ZONE);
    THEIRS.iter().for_each(|value| cloudflare.add_text(TXT_NAME, value));
    Provider {
        dns01: json!({"cloudflare": {"endpoint": cloudflare.url, "apiTokenSecretRef": secret()}}),
        right: Cloudflare::TOKEN.into(),
        wrong: WRONG.into(),
        rejection: "Cloudflare rejects the API token",
        disturbances: Some(cloudflare.disturbances.clone()),
        reports_on_changes: false,
        finds_public_zone: true,
        _service: Box::new(cloudflare),
    }
}

fn azure(lab: &Lab, knot: &Arc<Knot>) -> Provider {
    let azure = lab.azure(knot, ZONE);
    knot.set_texts(TXT_NAME, &THEIRS.map(String::from));
    Provider {
        dns01: json!({"azureDNS": {
            "subscriptionID": Azure::SUBSCRIPTION,
            "resourceGroup": Azure::GROUP,
            "tenantID": Azure::TENANT,
            "clientID": Azure::CLIENT,
            "clientSecretSecretRef": secret(),
            "endpoint": azure.url,
        }}),
        right: Azure::SECRET.into(),
        wrong: WRONG.into(),
        rejection: "AADSTS7000215",
        disturbances: Some(azure.disturbances.clone()),
        reports_on_changes: false,
        finds_public_zone: true,
        _service: Box::new(azure),
    }
}

fn google(lab: &Lab, knot: &Arc<Knot>) -> Provider {
    let google = lab.google(knot, ZONE);
    knot.set_texts(TXT_NAME, &THEIRS.map(String::from));
    Provider {
        dns01: json!({"cloudDNS": {"project": Google::PROJECT, "serviceAccountSecretRef": secret(), "endpoint": google.url}}),
        right: format!("\u{feff}{:#}\r\n", google.key()),
        wrong: google.deleted_key().to_string(),
        rejection: "rejects the credentials (invalid_grant)",
        disturbances: Some(google.disturbances.clone()),
        reports_on_changes: true,
        finds_public_zone: true,
        _service: Box::new(google),
    }
}

fn acme_dns(lab: &Lab, knot: &Arc<Knot>) -> Provider {
    let server = lab.acme_dns(knot);
    Provider {
        dns01: json!({"acmeDNS": {"url": server.url, "accountSecretRef": secret()}}),
        right: AcmeDns::accounts("shop.example.org", AcmeDns::PASSWORD).to_string(),
        wrong: AcmeDns::accounts("shop.example.org", WRONG).to_string(),
        rejection: "acme-dns rejects the credentials",
        disturbances: Some(server.disturbances.clone()),
        reports_on_changes: false,
        finds_public_zone: false,
        _service: Box::new(server),
    }
}

fn webhook(lab: &Lab, knot: &Arc<Knot>) -> Provider {
    Provider {
        dns01: json!({"webhook": {"groupName": WebhookSolver::GROUP, "solverName": WebhookSolver::NAME, "config": {"secretName": "provider"}}}),
        right: WebhookSolver::TOKEN.into(),
        wrong: WRONG.into(),
        rejection: "Present failed at the webhook solver",
        disturbances: Some(lab.webhook_solver(knot, ZONE).disturbances),
        reports_on_changes: false,
        finds_public_zone: false,
        _service: Box::new(()),
    }
}
