//! No key or credential shows in a log, an event, a status, a metric or a command's output.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Authority, CaOptions, Fault, Identity, Json, Lab, Step, assert_says};
use serde_json::{Value, json};

use crate::endurance::this_moment;
use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    let formats = ["text", "json"].map(|format| {
        let name = format!("nothing_secret_is_shown_at_the_highest_level_of_the_{format}_log");
        Test::new(module_path!(), &name, move |lab| nothing_secret_is_shown(lab, format))
    });
    formats.into()
}

const HMAC: &str = "YS1iaW5kaW5nLWtleS10aGF0LW9ubHktdGhpcy10ZXN0LWhhcw";
const MISPLACED: &str = "a-credential-typed-into-the-wrong-field";

/// The forms in which a secret could leak: its lines, and the base64 of a Secret's data.
fn traces(secret: &str) -> Vec<String> {
    // A key's last line can be so short that it turns up by chance.
    let lines = secret.lines().filter(|line| !line.starts_with("-----") && line.len() >= 30);
    lines.map(String::from).chain([BASE64_STANDARD.encode(secret)]).collect()
}

/// Every secret value that the controller has sent to the API server, those since replaced too.
fn secrets_written(lab: &Lab) -> Vec<String> {
    let bodies = lab.api.writes().into_iter().filter(|write| write.resource == "secrets");
    let bodies = bodies.filter_map(|write| serde_json::from_slice::<Value>(&write.body).ok());
    let keys = bodies.flat_map(|body| ["tls.key", "next.key"].map(|key| body.secret_value(key)));
    keys.filter(|key| !key.is_empty()).collect()
}

fn nothing_secret_is_shown(lab: &Lab, format: &str) {
    let knot = lab.knot(&[("example.org", "")]);
    let ca = lab.add_ca(CaOptions { external_account: Some(("kid".into(), HMAC.into())), ..CaOptions::default() });
    let metadata = json!({"name": "eab", "namespace": lab.home});
    lab.kube.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"hmac": HMAC}}));
    let solver = lab.dns_solver(&knot, "example.org");
    let binding = json!({"keyID": "kid", "keySecretRef": {"name": "eab", "key": "hmac"}});
    let solvers = json!([{"http01": {}}, solver]);
    lab.issuer("bound").ca(&ca).acme(json!({"externalAccountBinding": binding, "solvers": solvers})).apply();
    let controller = lab.install().arg("--loglevel=10").arg(&format!("--log-format={format}")).apply();

    // Each write that carries a key fails once.
    lab.api.once("patch", "routes", Fault::api_status(500));
    let mut refusal = Some(Fault::api_status(500));
    lab.api.hook(move |request| refusal.take_if(|_| request.verb == "patch" && request.name.starts_with("record-")));
    ca.once(Step::Finalize, Fault::html_page(503));
    let by_http = lab.route("by-http").annotation("secret-name", "copy").create();
    let first = by_http.wait_served();
    by_http.annotate("renew", &this_moment());
    let second = by_http.wait_replaced(&first);
    by_http.annotate("revoke", &second.serial);
    by_http.wait_replaced(&second);
    lab.route("by-dns").host("shop.example.org").create().wait_certificate();

    // What users get wrong: a key that is not the certificate's, and secrets in the wrong place.
    let authority = Authority::new("Elsewhere");
    let (stray, host) = (authority.issue("stray.example.com").key, "mismatched.apps.example.com");
    lab.route("mismatched").holding(&Identity { key: stray.clone(), ..authority.issue(host) }).create().wait_served();
    let mistakes = [
        json!({"caBundle": stray}),
        json!({"externalAccountBinding": {"keyID": "kid", "keySecretRef": MISPLACED}}),
        json!({"externalAccountBinding": {"keyID": "kid", "hmac": MISPLACED}}),
    ];
    let mut issuers: Vec<_> = mistakes.into_iter().map(|fields| lab.issuer("mistaken").acme(fields)).collect();
    issuers.push(lab.issuer("mistaken").text(&format!("type: ACME\nhmac: \"{MISPLACED}\n")));
    for (number, issuer) in issuers.into_iter().enumerate() {
        let (mut manifest, name) = (issuer.priority(-1).manifest(), format!("mistaken-{number}"));
        manifest["metadata"]["name"] = json!(name);
        lab.kube.apply(&manifest);
        lab.route(&name).annotation("cert-issuer-name", &name).create().wait_warning("InvalidIssuer", &[]);
    }

    let annotations = |resource: &str, namespace: &str| {
        let objects = lab.kube.list(resource, namespace, "");
        objects.iter().map(|object| object["metadata"].to_string()).collect::<String>()
    };
    let events = [&lab.shop, &lab.home].map(|namespace| json!(lab.kube.list("events", namespace, "")).to_string());
    let commands = ["status -o yaml", "explain by-http", "explain mismatched -o json"];
    let shown = [
        ("the log", controller.log(), "/finalize-order/"),
        ("the metrics", controller.pods().iter().map(|pod| pod.metrics()).collect(), "route_acme_orders_total"),
        ("the events", events.concat(), "Revoked"),
        ("a status", annotations("routes", &lab.shop), "certificateMeta"),
        ("a Secret's metadata", annotations("secrets", &lab.home), "account-url"),
        ("a command's output", commands.map(|command| lab.route_acme(command).success()).concat(), "by-http"),
    ];
    let mut secrets = secrets_written(lab);
    assert!(secrets.len() >= 6, "the account's key and those of five certificates");
    secrets.extend([HMAC, MISPLACED, lab::outside::Knot::SECRET, &stray].map(String::from));
    for (place, text, expected) in &shown {
        assert_says(text, &[expected]);
        // A service account's token is a JWT, and so begins with this.
        let tokens = ["PRIVATE KEY-----", "eyJhbGciOi"].map(String::from);
        for trace in secrets.iter().flat_map(|secret| traces(secret)).chain(tokens) {
            assert!(!text.contains(&trace), "{trace} is in {place}");
        }
    }
}
