//! Turns what the cluster and the CAs have logged into facts for the promise checker.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::base::json::{Json, merge};
use crate::base::pki::{Certificate, Identity};
use crate::base::runtime::lock;
use crate::install::NAME;
use crate::internet::CHALLENGE_PATH;
use crate::promises::{
    Actor, Checker, Current, Fact, KeyPair, ObjectId, Record, Requests, Target, Temporary, Tls, Violation,
};
use crate::route::STATUS;
use crate::{Ca, Lab, Step, User};

const CHOICES: [&str; 4] = ["cert-issuer-name", "key-algorithm", "profile", "paused"];

/// The controller's flags, as far as they change what a target asks for.
#[derive(Clone)]
pub(crate) struct Flags {
    annotation: String,
    router_names: String,
    managed_namespaces: Vec<String>,
    /// The roots that the controller trusts, as PEM.
    roots: String,
}

impl Default for Flags {
    fn default() -> Self {
        let (router_names, managed_namespaces, roots) = Default::default();
        Self { annotation: crate::TLS_ACME.into(), router_names, managed_namespaces, roots }
    }
}

impl Lab {
    /// Tells the checker that the controller was given another `--annotation`.
    pub fn expect_main_annotation(&self, key: &str) {
        lock(&self.flags).annotation = key.into();
    }

    /// Tells the checker that the controller was given `--router-name`.
    pub fn expect_router_names(&self, names: &str) {
        lock(&self.flags).router_names = names.into();
    }

    /// Tells the checker that this Namespace says `manage-routes`.
    pub fn expect_managed_namespace(&self, namespace: &str) {
        lock(&self.flags).managed_namespaces.push(namespace.into());
    }

    /// Replays all that has happened in this lab through the checker.
    pub fn check_promises(&self) -> Result<Checker, Violation> {
        let mut checker = Checker::default();
        for (at, fact) in self.history() {
            checker.observe(at.as_second(), &fact)?;
        }
        Ok(checker)
    }

    /// Ordered by when each request arrived, which keeps a cause before its effect.
    pub fn history(&self) -> Vec<(Timestamp, Fact)> {
        // The CAs first: whatever led to a request of theirs is then in the audit log already.
        let mut facts: Vec<_> = self.cas().iter().flat_map(|ca| ca_facts(ca)).collect();
        let roots = std::fs::read_to_string(self.scratch.path().join("roots.pem")).expect("read the roots");
        let flags = Flags { roots, ..lock(&self.flags).clone() };
        facts.extend(
            self.audit_entries().iter().filter_map(|entry| Some((entry.at, audit_fact(&entry.event, &flags)?))),
        );
        facts.sort_by_key(|(at, _)| *at);
        facts
    }

    /// What the product has changed in the cluster, from a pod or from a terminal, as `verb path`.
    /// Told by the user agent, since routers and Kubernetes itself write at times of their own.
    pub fn changes_by_the_product(&self) -> Vec<String> {
        let events = self.audit_entries().into_iter().map(|entry| entry.event);
        let ours = events.filter(|event| event["userAgent"].text().starts_with("route-acme/"));
        ours.map(|event| format!("{} {}", event["verb"].text(), event["requestURI"].text())).collect()
    }

    fn audit_entries(&self) -> Vec<Entry> {
        let mut log = File::open(self.cluster.audit_log()).expect("open the audit log");
        log.seek(SeekFrom::Start(self.audit_start)).expect("seek in the audit log");
        let lines = BufReader::new(log).lines().map_while(Result::ok).filter(|line| line.contains(&self.prefix));
        let mut entries: Vec<Entry> = lines.filter_map(|line| Entry::parse(&line)).collect();
        entries.sort_by_key(|entry| entry.at);
        order_by_version(&mut entries);
        entries
    }
}

struct Entry {
    at: Timestamp,
    event: Value,
}

impl Entry {
    /// Only writes that took effect.
    fn parse(line: &str) -> Option<Self> {
        let event: Value = serde_json::from_str(line).ok()?;
        let took_effect =
            event["responseStatus"]["code"].as_u64()? < 300 && !event["requestURI"].text().contains("dryRun");
        took_effect.then_some(Self { at: event["requestReceivedTimestamp"].text().parse().ok()?, event })
    }
}

/// Two requests for one object may be stored in the other order than they arrived.
fn order_by_version(entries: &mut [Entry]) {
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, entry) in entries.iter().enumerate() {
        let object = &entry.event["responseObject"];
        let uid = object["metadata"]["uid"].as_str().or(object["details"]["uid"].as_str());
        places.entry(uid.unwrap_or(entry.event["auditID"].text()).into()).or_default().push(place);
    }
    for places in places.into_values() {
        let mut events: Vec<Value> = places.iter().map(|place| entries[*place].event.take()).collect();
        events.sort_by_key(|event| {
            (
                event["verb"] == "delete",
                event["responseObject"]["metadata"]["resourceVersion"].text().parse::<u64>().ok(),
            )
        });
        for (place, event) in places.into_iter().zip(events) {
            entries[place].event = event;
        }
    }
}

fn audit_fact(event: &Value, flags: &Flags) -> Option<Fact> {
    let (reference, object) = (&event["objectRef"], &event["responseObject"]);
    let by = actor(event["user"]["username"].text());
    let resource = reference["resource"].text();
    let id =
        ObjectId::new(resource, reference["namespace"].text(), reference["name"].as_str().unwrap_or(object.name()));
    let is_issuer = resource.ends_with("acmeissuers") || object.label("type") == "CertIssuer";
    let is_other_target = ["gateways", "acmecertificates", "ingresscontrollers"].contains(&resource)
        || reference["apiGroup"] == "config.openshift.io";
    // A webhook may have removed its labels.
    let is_our_exposer =
        by.is_controller() && event["verb"] == "create" && object["spec"]["path"].text().starts_with(CHALLENGE_PATH);
    Some(match (event["verb"].text(), resource) {
        ("create", "namespaces") => Fact::NamespaceMadeAgain { namespace: id.name },
        ("delete", "configmaps" | "acmeissuers" | "clusteracmeissuers") => Fact::IssuerEdited { namespace: None },
        ("delete", _) => Fact::Deleted { by, id },
        _ if is_issuer && !by.is_controller() => Fact::IssuerEdited { namespace: None },
        // The checker follows only Routes and Ingresses. Of other targets it learns when they ask for another certificate.
        _ if is_other_target => Fact::Asked { id, requests: requests(object) },
        _ if is_our_exposer || object.label("acme.openshift.io/temporary") == "true" => {
            Fact::TemporaryWritten { by, id, temporary: temporary(resource, object) }
        }
        ("create" | "update" | "patch", "routes" | "ingresses") => {
            Fact::TargetWritten { by, id, target: target(object, flags) }
        }
        (_, "secrets") if object.label("acme.openshift.io/record") == "true" => {
            Fact::RecordWritten { by, id, record: record(object, flags)? }
        }
        // A backup holds whatever was there, sound or not.
        (_, "secrets") if !object.label("acme.openshift.io/replaced").is_empty() => return None,
        (_, "secrets") if object["type"] == "kubernetes.io/tls" => {
            Fact::SecretWritten { by, id, key_pair: pair_in_secret(object, flags)? }
        }
        _ => return None,
    })
}

fn actor(user: &str) -> Actor {
    match user.split(':').collect::<Vec<_>>()[..] {
        ["system", "serviceaccount", install, NAME] => Actor::controller(install),
        [name] if name == User::Predecessor.name() => Actor::Predecessor,
        _ => Actor::Other,
    }
}

fn temporary(resource: &str, object: &Value) -> Temporary {
    let spec = &object["spec"];
    let (host, path) = match resource {
        "routes" => (&spec["host"], &spec["path"]),
        "ingresses" => (&spec["rules"][0]["host"], &spec["rules"][0]["http"]["paths"][0]["path"]),
        "httproutes" => {
            let host = object["metadata"]["annotations"].get("acme.openshift.io/exposer-host");
            (host.unwrap_or(&spec["hostnames"][0]), &spec["rules"][0]["matches"][0]["path"]["value"])
        }
        _ => return Temporary::Backend,
    };
    Temporary::Exposer {
        host: host.text().to_lowercase(),
        path: path.text().into(),
        has_key: !spec["tls"]["key"].text().is_empty(),
    }
}

fn target(object: &Value, flags: &Flags) -> Target {
    let (metadata, tls) = (&object["metadata"], &object["spec"]["tls"]);
    let setting = |name: &str| object.annotation(&format!("acme.openshift.io/{name}"));
    let is_generated = metadata["ownerReferences"].items().iter().any(|owner| owner["kind"] == "Ingress");

    let mut rest = json!([
        {},
        object["spec"],
        metadata["labels"],
        metadata["ownerReferences"],
        metadata["finalizers"],
        tls["destinationCACertificate"]
    ]);
    merge(&mut rest[0], metadata["annotations"].clone());
    merge(&mut rest[0], json!({STATUS: null}));
    if object["kind"] == "Route" {
        merge(&mut rest[1], json!({"tls": null}));
    }
    let asks = object.annotation(&flags.annotation).trim();
    let by_namespace =
        asks.is_empty() && tls.is_object() && flags.managed_namespaces.iter().any(|name| name == object.namespace());
    let hosts =
        hosts(object, Some(setting("router-name")).filter(|own| !own.is_empty()).unwrap_or(&flags.router_names));
    let mut conditions = object["status"]["ingress"].items().iter().map(|entry| &entry["conditions"][0]);
    Target {
        managed: (asks.eq_ignore_ascii_case("true") || by_namespace) && !is_generated,
        secrets: secrets(object, &hosts),
        hosts,
        refused: conditions.any(|admitted| admitted["reason"] == "ExtendedValidationFailed"),
        is_for_cluster: false,
        names_an_issuer: !setting("cert-issuer-name").is_empty(),
        replaces: setting("replace") == "true",
        requests: requests(object),
        tls: tls.is_object().then(|| Tls {
            termination: tls["termination"].text().into(),
            insecure_policy: tls["insecureEdgeTerminationPolicy"].text().into(),
            inline: key_pair(tls["certificate"].text(), tls["key"].text(), flags),
            external: tls["externalCertificate"]["name"].as_str().map(Into::into),
        }),
        status: metadata["annotations"][STATUS].as_str().map(Into::into),
        settings: CHOICES.map(setting).join(" "),
        renews_early: !setting("renew-before").is_empty(),
        rest: rest.to_string(),
    }
}

fn requests(object: &Value) -> Requests {
    let setting = |name: &str| object.annotation(&format!("acme.openshift.io/{name}"));
    let serials = ["revoke", "revoke-after-replacing"].into_iter().flat_map(|name| setting(name).split(','));
    Requests {
        renew: setting("renew").trim().parse().ok().map(Timestamp::as_millisecond),
        revoke: serials
            .map(|typed| typed.to_lowercase().replace([':', ' '], "").trim_start_matches('0').into())
            .collect(),
    }
}

/// The Secrets of an Ingress, of a passthrough Route, or of a Route's `externalCertificate`.
fn secrets(object: &Value, hosts: &[String]) -> Vec<(ObjectId, Vec<String>)> {
    let (tls, named) = (&object["spec"]["tls"], object.annotation("acme.openshift.io/secret-name"));
    let secret = |name: &str| ObjectId::new("secrets", object.namespace(), name);
    let of_entry = |entry: &Value| {
        let hosts = entry["hosts"].items().iter().map(|host| host.text().to_lowercase());
        (secret(entry["secretName"].text()), hosts.collect())
    };
    let own = (tls["termination"] == "passthrough").then(|| if named.is_empty() { object.name() } else { named });
    let of_route = tls["externalCertificate"]["name"].as_str().or(own).map(|name| (secret(name), hosts.to_vec()));
    tls.items().iter().map(of_entry).chain(of_route).collect()
}

fn hosts(object: &Value, router_names: &str) -> Vec<String> {
    let spec = &object["spec"];
    let counts = |entry: &&Value| {
        let has_subdomain = entry["host"].text().starts_with(&format!("{}.", spec["subdomain"].text()));
        has_subdomain
            && entry["conditions"][0]["status"] == "True"
            && (router_names.is_empty() || router_names.split(',').any(|name| entry["routerName"] == name.trim()))
    };
    let hosts: Vec<String> = match spec["host"].text() {
        _ if object["kind"] == "Ingress" => {
            spec["tls"].items().iter().flat_map(|entry| entry["hosts"].items()).map(|host| host.text().into()).collect()
        }
        "" => {
            object["status"]["ingress"].items().iter().filter(counts).map(|entry| entry["host"].text().into()).collect()
        }
        host if spec["wildcardPolicy"] == "Subdomain" => {
            vec![format!("*.{}", host.split_once('.').unwrap_or_default().1)]
        }
        host => vec![host.into()],
    };
    hosts.iter().map(|host| host.to_lowercase()).collect()
}

fn pair_in_secret(secret: &Value, flags: &Flags) -> Option<KeyPair> {
    key_pair(&secret.secret_value("tls.crt"), &secret.secret_value("tls.key"), flags)
}

fn key_pair(chain: &str, key: &str, flags: &Flags) -> Option<KeyPair> {
    if chain.is_empty() && key.is_empty() {
        return None;
    }
    let Ok(leaf) = Certificate::leaf(chain) else {
        return Some(KeyPair { serial: chain.into(), ..KeyPair::default() });
    };
    let identity = Identity { chain: chain.into(), key: key.into() };
    Some(KeyPair {
        serial: leaf.serial,
        names: leaf.names,
        not_before: leaf.not_before,
        not_after: leaf.not_after,
        chain_parses: true,
        key_matches: identity.load().is_ok(),
        ca: leaf.issuer,
        trusted: identity.leads_to(&flags.roots),
    })
}

fn record(secret: &Value, flags: &Flags) -> Option<Record> {
    let content: Value = serde_json::from_str(secret.annotation("acme.openshift.io/record")).ok()?;
    Some(Record {
        namespace: content["namespace"].text().into(),
        names: content["names"].items().iter().map(|name| name.text().into()).collect(),
        order: content["order"]["url"].as_str().map(Into::into),
        next_key: secret["data"]["next.key"].as_str().map(Into::into),
        kind: format!("{} {}", content["nextKey"], content["order"]["profile"]),
        current: pair_in_secret(secret, flags)
            .map(|key_pair| Current { key_pair, order: content["current"]["orderUrl"].as_str().map(Into::into) }),
    })
}

fn ca_facts(ca: &Ca) -> Vec<(Timestamp, Fact)> {
    let lifetime = ca.options.lifetime.as_secs().cast_signed();
    let exchanges = ca.log().into_iter().filter(|exchange| exchange.reply.status.is_success()).filter_map(|exchange| {
        let request = &exchange.request;
        let fact = match request.step {
            Step::NewOrder => Fact::OrderPlaced {
                url: exchange.order_url()?,
                account: request.account.clone(),
                names: request.names(),
                authorizations: exchange.json["authorizations"].items().iter().map(|url| url.text().into()).collect(),
            },
            Step::Validate => Fact::ValidationRequested { authorization: ca.authorization_of(&request.url)? },
            Step::Finalize => Fact::Finalized { order: exchange.order_url()?, lifetime },
            _ => return None,
        };
        Some((request.at, fact))
    });
    let pulled = ca.windows_pulled_at().into_iter().map(|(serial, at)| (at, Fact::RenewalAdvised { serial }));
    exchanges.chain(pulled).collect()
}
