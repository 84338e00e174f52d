//! What a tenant's own DNS provider cannot make the controller hold, or take from another tenant.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use lab::base::addresses::HTTP_PORT;
use lab::base::server::Server;
use lab::outside::AcmeDns;
use lab::{Json, Lab, Reply, eventually, secs, throughout};
use serde_json::{Value, json};

use crate::dns_contract::secret;
use crate::dns01::{ZONE, install, own_issuer, put_secret, route};
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    tests![
        a_list_at_route53_is_given_up_at_its_limit,
        a_namespace_has_four_requests_at_its_own_providers,
        a_tenant_cannot_use_up_the_two_values_of_anothers_acme_dns_name,
    ]
}

fn a_list_at_route53_is_given_up_at_its_limit(lab: &Lab) {
    let _knot = lab.knot(&[(ZONE, "")]);
    let filler = "x".repeat(300 * 1024);
    let address = lab.web_server(move |_| {
        Reply::new(200, format!("<R><HostedZones/><NextDNSName>{ZONE}.</NextDNSName><Filler>{filler}</Filler></R>"))
    });
    put_secret(lab, &lab.shop, "provider", json!({"secret": "any"}));
    let endpoint = format!("http://{address}:{HTTP_PORT}");
    let route53 = json!({"endpoint": endpoint, "accessKeyIDSecretRef": secret(), "secretAccessKeySecretRef": secret()});
    own_issuer(lab, &lab.shop, json!({"route53": route53}));
    install(lab).apply();

    route(lab, "shop").create().wait_warning("DNSUpdateFailed", &["Route 53 lists more than 1 MiB"]);
}

fn a_namespace_has_four_requests_at_its_own_providers(lab: &Lab) {
    let (blog, _knot) = (lab.namespace("blog"), lab.knot(&[(ZONE, "")]));
    let add_silent_providers = |namespace: &str, count: usize| {
        let requests = Arc::<AtomicUsize>::default();
        let counter = requests.clone();
        let server = Server::http((lab.block.fresh(), HTTP_PORT), None, move |_| {
            counter.fetch_add(1, SeqCst);
            std::future::pending::<Option<Reply>>()
        });
        put_secret(lab, namespace, "provider", json!({"secret": "any"}));
        for name in (0..count).map(|number| format!("{namespace}-{number}")) {
            let cloudflare =
                json!({"endpoint": format!("http://{}/{name}", server.address), "apiTokenSecretRef": secret()});
            lab.issuer(&name)
                .namespace(namespace)
                .acme(json!({"solvers": [{"dns01": {"cloudflare": cloudflare}}]}))
                .apply();
            route(lab, &name).namespace(namespace).annotation("cert-issuer-name", &name).create();
        }
        (requests, server)
    };
    install(lab).apply();

    let (crowds, _server) = add_silent_providers(&lab.shop, 6);
    eventually("the first requests", || crowds.load(SeqCst) >= 4);
    let (others, _server) = add_silent_providers(&blog, 1);

    eventually("the other namespace's request", || others.load(SeqCst) == 1);
    throughout(secs(2), "the rest wait", || crowds.load(SeqCst) == 4);
}

fn a_tenant_cannot_use_up_the_two_values_of_anothers_acme_dns_name(lab: &Lab) {
    let aliases = ["a", "b", "shop"].map(|host| format!("_acme-challenge.{host} CNAME {}.\n", AcmeDns::FULL_DOMAIN));
    let (blog, _knot) = (lab.namespace("blog"), lab.knot(&[(ZONE, &aliases.concat()), (AcmeDns::ZONE, "")]));
    // It takes every value and publishes none, so each stays in use.
    let writers = Arc::new(Mutex::new(Vec::new()));
    let noted = writers.clone();
    let address = lab.web_server(move |request| {
        let update: Value = serde_json::from_slice(request.body()).expect("JSON");
        if !update["txt"].text().is_empty() {
            noted.lock().expect("no panic").push(request.headers()["x-api-user"].clone());
        }
        Reply::json(200, &json!({}))
    });
    let values_of = |user: &str| writers.lock().expect("no panic").iter().filter(|writer| *writer == user).count();
    for namespace in [&blog, &lab.shop] {
        let mut accounts = AcmeDns::accounts(ZONE, AcmeDns::PASSWORD);
        accounts[ZONE]["username"] = json!(namespace);
        put_secret(lab, namespace, "provider", json!({"secret": accounts.to_string()}));
        let url = format!("http://{address}:{HTTP_PORT}");
        own_issuer(lab, namespace, json!({"acmeDNS": {"url": url, "accountSecretRef": secret()}}));
    }
    install(lab).apply();
    for name in ["a", "b"] {
        route(lab, name).namespace(&blog).create();
    }
    eventually("the first tenant's values", || values_of(&blog) == 2);

    route(lab, "shop").create();

    eventually("the second tenant's value", || values_of(&lab.shop) == 1);
}
