//! A Route as a target, and our writes to it.

use serde_json::{Value, json};
use strum::{EnumString, VariantNames};

use super::annotations::{self, DELIVERY, SECRET_NAME, STATUS, invalid};
use super::pem::{self, KeyPairPem};
use super::pool::{CERTIFICATES, ROUTERS};
use super::{Manifest, Reader, condition, items, precondition_fields, status, text};
use crate::model::text::printable;
use crate::model::{
    Admission, Delivery, Kind, Names, Preconditions, Problem, Reason, Refusal, RouteTls, Status, Target, Want,
    is_dns_label, normal_host, wildcard_over, wording,
};

/// The fields of `spec.tls` that are ours.
const OWN_FIELDS: [&str; 4] = ["certificate", "key", "caCertificate", "externalCertificate"];
const MAX_ROUTERS: usize = 16;

#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
enum AskedDelivery {
    Inline,
    Secret,
}

pub fn read(reader: &Reader, manifest: &Manifest) -> Option<Target> {
    let mut target = annotations::target(reader, Kind::Route, manifest)?;
    if let Some(ingress) = manifest.owner("Ingress") {
        return generated(reader, target, &ingress.name);
    }
    if !target.managed {
        return Some(target);
    }
    let tls = &manifest.spec["tls"];
    let routers = annotations::routers(reader, manifest);
    target.admission = admission(manifest, &routers);
    target.exposer_style.plain_http = text(&tls["termination"]).eq_ignore_ascii_case("passthrough");
    target.tls = RouteTls {
        present: tls.is_object(),
        certificate: pem::inspect(text(&tls["certificate"]), text(&tls["key"]))
            .ok()
            .map(|found| CERTIFICATES.share(found)),
        external: tls["externalCertificate"]["name"].as_str().map(Into::into),
    };
    match names(manifest, &routers) {
        Ok(names) if names.is_empty() => {}
        Ok(names) => {
            let (delivery, secret) = delivery(manifest, target.exposer_style.plain_http).unwrap_or_else(|fault| {
                target.fault.get_or_insert(Box::new(fault));
                (Delivery::Inline, None)
            });
            // Where the certificate has the same names, its copy serves for both.
            let served = target.tls.certificate.as_ref().map(|served| &served.names);
            let names = served.filter(|served| **served == names).cloned().unwrap_or(names);
            target.wants = vec![Want { names, secret: secret.map(Into::into), delivery }];
        }
        Err(fault) => target.fault = Some(Box::new(fault)),
    }
    Some(target)
}

/// Edits to a Route made from an Ingress are reverted, so writing to it would loop.
fn generated(reader: &Reader, mut target: Target, ingress: &str) -> Option<Target> {
    let cause = format!(
        "This Route is made from Ingress {}, and route-acme is not set to manage Ingresses",
        printable(ingress, 253)
    );
    let fix = "Run the controller with --ingress: deploy/components/ingress does that";
    target.warnings = vec![Problem::new(Reason::IngressDisabled, cause, fix)];
    target.status = Default::default();
    (std::mem::take(&mut target.managed) && !reader.ingress).then_some(target)
}

/// Each counting router's entry for the present host, with its `Admitted` condition.
fn router_entries<'a>(manifest: &'a Manifest, routers: &'a [String]) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    let host = text(&manifest.spec["host"]);
    items(&manifest.status["ingress"])
        .iter()
        .filter(move |entry| {
            routers.is_empty() || routers.iter().any(|name| name.eq_ignore_ascii_case(text(&entry["routerName"])))
        })
        .filter(move |entry| host.is_empty() || host.eq_ignore_ascii_case(text(&entry["host"])))
        .filter_map(|entry| Some((entry, condition(entry, "Admitted")?)))
}

/// One router that admits it is enough.
pub fn admission(manifest: &Manifest, routers: &[String]) -> Admission {
    let (admitting, refusing): (Vec<_>, Vec<_>) =
        router_entries(manifest, routers).partition(|(_, admitted)| admitted["status"] == "True");
    if !admitting.is_empty() {
        // A Route's owner can write its status, and a router's name becomes part of an address.
        let names = admitting.iter().map(|(entry, _)| text(&entry["routerName"])).filter(|name| is_dns_label(name));
        let names: Vec<String> = names.take(MAX_ROUTERS).map(str::to_owned).collect();
        return Admission::Admitted(ROUTERS.share(names));
    }
    refusing.iter().find(|(_, admitted)| admitted["status"] == "False").map_or(
        Admission::Pending,
        |(entry, admitted)| {
            Admission::Refused(Box::new(Refusal {
                router: printable(text(&entry["routerName"]), 80),
                reason: printable(text(&admitted["reason"]), 80),
                message: printable(text(&admitted["message"]), 300),
            }))
        },
    )
}

/// `spec.host`, or with `spec.subdomain` the hosts that routers gave it.
pub fn hosts<'a>(manifest: &'a Manifest, routers: &'a [String]) -> Vec<&'a str> {
    match text(&manifest.spec["host"]) {
        "" => {
            let serving =
                |admitted: &Value| admitted["status"] == "True" || admitted["reason"] == "ExtendedValidationFailed";
            router_entries(manifest, routers)
                .filter(|(_, admitted)| serving(admitted))
                .map(|(entry, _)| text(&entry["host"]))
                .collect()
        }
        host => vec![host],
    }
}

fn names(manifest: &Manifest, routers: &[String]) -> Result<Names, Problem> {
    let wildcard = manifest.spec["wildcardPolicy"] == "Subdomain";
    let normal = hosts(manifest, routers).into_iter().map(|typed| {
        let host = normal_host(typed).map_err(|why| wording::invalid_host(typed, why))?;
        Ok(if wildcard { wildcard_over(&host).unwrap_or(host) } else { host })
    });
    normal.collect::<Result<Vec<_>, _>>().map(Names::new)
}

fn delivery(manifest: &Manifest, passthrough: bool) -> Result<(Delivery, Option<String>), Problem> {
    let asked = annotations::one_of::<AskedDelivery>(manifest, DELIVERY)?;
    let delivery = match (passthrough, asked) {
        (true, Some(AskedDelivery::Inline)) => {
            return Err(invalid(
                DELIVERY,
                "is \"inline\", but a passthrough Route holds no certificate",
                "Remove it: the certificate goes to a Secret",
            ));
        }
        (true, _) => Delivery::SecretOnly,
        (false, Some(AskedDelivery::Secret)) => Delivery::External,
        (false, _) => Delivery::Inline,
    };
    // An empty secret-name means the Route's own name.
    let needs_secret = delivery != Delivery::Inline || manifest.annotation(SECRET_NAME).is_some();
    let named = annotations::object_name(manifest, SECRET_NAME)?;
    Ok((delivery, named.or_else(|| needs_secret.then(|| manifest.metadata.name.clone()))))
}

/// What the Route serves. Its `caCertificate` may hold the rest of the chain.
pub fn key_pair(manifest: &Manifest) -> Option<KeyPairPem> {
    let tls = &manifest.spec["tls"];
    let certificate = text(&tls["certificate"]);
    let alone = pem::certificates(certificate)?.len() == 1;
    let with_chain =
        alone.then(|| pem::clean_chain(&format!("{certificate}\n{}", text(&tls["caCertificate"])))).flatten();
    Some(KeyPairPem { chain: with_chain.or_else(|| pem::clean_chain(certificate))?, key: text(&tls["key"]).to_owned() })
}

/// A merge patch for the `spec.tls` in `had` that sets our fields as in `wanted` and clears the rest of them.
pub fn tls_patch(had: &Value, wanted: &Value) -> Value {
    let mut patch = if had.is_object() {
        json!({})
    } else {
        json!({"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"})
    };
    for field in OWN_FIELDS {
        patch[field] = wanted[field].clone();
    }
    patch
}

/// One merge patch for a Route or Ingress. With no status, it removes ours.
pub fn patch(preconditions: &Preconditions, tls: Option<Value>, status: Option<&Status>) -> Value {
    let mut patch = json!({"metadata": precondition_fields(preconditions)});
    patch["metadata"]["annotations"] = json!({STATUS: status.map(status::write)});
    if let Some(tls) = tls {
        patch["spec"] = json!({"tls": tls});
    }
    patch
}
