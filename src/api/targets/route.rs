//! A Route as a target, and our writes to it.

use serde_json::{Value, json};

use super::{TargetAdapter, TlsSource, common};
use crate::api::admission::Routers;
use crate::api::annotations::{self, ALT_NAMES, DELIVERY, ROUTER_NAME, SECRET_NAME, invalid};
use crate::api::pem::{self, KeyCheck, KeyPairPem};
use crate::api::pool::CERTIFICATES;
use crate::api::{Decoder, Manifest, Resource, admission, is_object_name, text};
use crate::model::text::{bounded, printable, quoted};
use crate::model::{
    Admission, AskedDelivery, Delivery, Diagnostic, ExposerKind, Extras, HostRouting, MAX_NAMES, Names, Reason,
    RouteTls, SecretOptions, Target, TargetKind, Want, normal_host, wildcard_over, wording,
};

/// The fields of `spec.tls` that are ours.
const OWN_FIELDS: [&str; 4] = ["certificate", "key", "caCertificate", "externalCertificate"];

pub struct Route;

impl TargetAdapter for Route {
    fn resource(&self) -> Resource {
        Resource::ROUTE
    }

    fn command_name(&self) -> &'static str {
        "route"
    }

    fn routings(&self, decoder: &Decoder, manifest: &Manifest, hosts: &[String]) -> Vec<HostRouting> {
        let mut sites = admission::sites(manifest, &Routers::new(&decoder.routers, &decoder.facts)).into_vec();
        sites.retain(|site| hosts.contains(&site.host));
        let mut routings =
            common::routings(decoder, manifest, &[ExposerKind::Route], sites.iter().map(|site| &site.host));
        for (routing, site) in routings.iter_mut().zip(sites) {
            routing.admission = Admission::Admitted(site.routers);
            routing.style.plain_http = is_passthrough(manifest);
        }
        routings
    }

    fn read(&self, decoder: &Decoder, manifest: &Manifest) -> Option<Target> {
        let external = manifest.spec["tls"]["externalCertificate"]["name"].as_str();
        let mut target = common::read(decoder, TargetKind::Route, &[ExposerKind::Route], external.is_some(), manifest)?;
        if let Some((_, ingress)) = self.generated_from(manifest) {
            return generated(decoder, target, ingress);
        }
        if let Some(key) = common::cert_manager_annotation(TargetKind::Route, manifest).filter(|_| target.managed) {
            let cause = format!("This Route is left to cert-manager, since it has the annotation {key} too");
            let fix = "Run `route-acme migrate cert-manager`, or remove one of the two annotations";
            (target.managed, target.warnings) = (false, vec![Diagnostic::new(Reason::Conflict, cause, fix)]);
        }
        if target.managed {
            read_spec(decoder, manifest, &mut target);
        } else if let Some((secret, hosts)) = external.zip(names(manifest, &Routers::default()).ok()) {
            target.relies_on = [(target.key.secret_beside(&bounded(secret)), hosts)].into();
        }
        Some(target)
    }

    fn hosts<'a>(&self, manifest: &'a Manifest) -> Vec<&'a str> {
        admission::hosts(manifest, &Routers::default())
    }

    fn warnings_for_file(&self, manifest: &Manifest) -> Vec<Diagnostic> {
        let empty: Vec<_> = OWN_FIELDS.into_iter().filter(|field| manifest.spec["tls"][field] == "").collect();
        let cause = format!(
            "spec.tls sets {} to an empty text, so each apply of this file wipes the certificate for a moment",
            empty.join(" and ")
        );
        Vec::from_iter(
            (!empty.is_empty()).then(|| Diagnostic::new(Reason::Disruptive, cause, "Leave those fields out")),
        )
    }

    fn generated_from<'a>(&self, manifest: &'a Manifest) -> Option<(TargetKind, &'a str)> {
        manifest.owner("Ingress").map(|owner| (TargetKind::Ingress, &*owner.name))
    }

    /// If `certificate` holds only the leaf, the rest of the chain is taken from `caCertificate`.
    fn key_pair(&self, manifest: &Manifest) -> Option<KeyPairPem> {
        let tls = &manifest.spec["tls"];
        let certificate = text(&tls["certificate"]);
        let alone = pem::certificates(certificate)?.len() == 1;
        let with_chain =
            alone.then(|| pem::clean_chain(&format!("{certificate}\n{}", text(&tls["caCertificate"])))).flatten();
        let chain = with_chain.or_else(|| pem::clean_chain(certificate))?;
        Some(KeyPairPem { chain, key: key_text(tls).to_owned() })
    }

    fn raw_pair(&self, manifest: &Manifest) -> Option<KeyPairPem> {
        let tls = &manifest.spec["tls"];
        let certificate = text(&tls["certificate"]);
        let without_key = certificate.replace(pem::key_block(certificate).unwrap_or_default(), "");
        let chain = match [&without_key, text(&tls["caCertificate"])] {
            [certificate, ""] => certificate.to_owned(),
            [certificate, rest] => format!("{}\n{rest}", certificate.trim_end()),
        };
        Some(KeyPairPem { chain, key: key_text(tls).to_owned() })
    }

    fn tls(&self, manifest: &Manifest) -> Value {
        let tls = &manifest.spec["tls"];
        if tls.is_object() { own_fields(tls) } else { Value::Null }
    }

    fn tls_patch(&self, had: &Value, source: TlsSource<'_>) -> Value {
        let mut tls = match source {
            TlsSource::Inline(pair) => own_fields(&json!({"certificate": pair.chain, "key": pair.key})),
            TlsSource::External(name) => own_fields(&json!({"externalCertificate": {"name": name}})),
            TlsSource::Earlier(Value::Null) => return json!({"spec": {"tls": null}}),
            TlsSource::Earlier(earlier) => own_fields(earlier),
        };
        if had.is_null() {
            (tls["termination"], tls["insecureEdgeTerminationPolicy"]) = ("edge".into(), "Redirect".into());
        }
        json!({"spec": {"tls": tls}})
    }
}

/// The Route's private key, or an empty string. Like the router, this also finds a key inside `certificate`.
pub fn key_text(tls: &Value) -> &str {
    let own = Some(text(&tls["key"])).filter(|key| !key.trim().is_empty());
    own.or_else(|| pem::key_block(text(&tls["certificate"]))).unwrap_or_default()
}

/// Our fields of `tls`. A missing one becomes null, so that a merge patch clears it.
fn own_fields(tls: &Value) -> Value {
    OWN_FIELDS.into_iter().map(|field| (field, tls[field].clone())).collect()
}

fn read_spec(decoder: &Decoder, manifest: &Manifest, target: &mut Target) {
    let tls = &manifest.spec["tls"];
    let router_names = routers_that_count(decoder, manifest);
    let routers = Routers::new(&router_names, &decoder.facts);
    target.admission = admission::read(manifest, &routers);
    target.exposer_style.plain_http = is_passthrough(manifest);
    // Check the whole key if a router has refused the Route's TLS, since the fault may be in the private part.
    let key_check = if target.admission.refused_for_tls() { KeyCheck::Full } else { decoder.key_check };
    let mut certificate = pem::inspect(text(&tls["certificate"]), key_text(tls), key_check);
    if let (Ok(found), false) = (&mut certificate, text(&tls["caCertificate"]).is_empty()) {
        let chain = Route.key_pair(manifest).and_then(|pair| pem::certificates(&pair.chain));
        found.not_after = chain.map_or(found.not_after, |chain| pem::expiry_of(&chain));
    }
    let own_names = names(manifest, &routers);
    let other_names = alt_names(manifest).map(|mut others| {
        others.retain(|name| !own_names.as_ref().is_ok_and(|own| own.cover_name(name)));
        others
    });
    let names = own_names.and_then(|own| with_other_names(own, other_names.as_ref().map_err(Clone::clone)?));
    if let Some(other_names) = other_names.ok().filter(|names| !names.is_empty()) {
        target.extras = Some(Box::new(Extras { other_names, ..Extras::default() }));
    }
    target.warnings.extend(admission::unknown_domain(manifest, &routers).map(|it| wording::no_routers_domain(&it)));
    let (delivery, secret) = delivery(decoder, manifest, &mut target.warnings).unwrap_or_else(|fault| {
        target.fault.get_or_insert(Box::new(fault));
        (Delivery::Inline, None)
    });
    if secret.is_none() && target.settings.secret_options != SecretOptions::default() {
        let cause = "The Route has no Secret, so its keystore, secret-formats, secret-labels and secret-annotations have no effect";
        target.warnings.push(Diagnostic::new(Reason::InvalidAnnotation, cause, format!("Name one with {SECRET_NAME}")));
    }
    target.tls = RouteTls {
        present: tls.is_object(),
        certificate: certificate.ok().map(|mut found| {
            found.drop_excess_names(names.as_ref().unwrap_or(&Names::default()));
            CERTIFICATES.share(found)
        }),
        has_key: !key_text(tls).is_empty(),
        external: tls["externalCertificate"]["name"].as_str().map(|name| bounded(name).into()),
    };
    // List the sites only if the hosts can differ from the certificate's names, or from router to router.
    if text(&manifest.spec["host"]).is_empty()
        || manifest.spec["wildcardPolicy"] == "Subdomain"
        || target.extras.is_some()
    {
        target.sites = Some(admission::sites(manifest, &routers));
    }
    match names {
        Ok(names) if names.is_empty() => {}
        Ok(names) => {
            // If the held certificate has the same names, share its list to save memory.
            let served = target.tls.certificate.as_ref().map(|served| &served.names);
            let names = served.filter(|served| **served == names).cloned().unwrap_or(names);
            target.wants = vec![Want { names, secret: secret.map(|name| target.key.secret_beside(&name)), delivery }];
        }
        Err(fault) => target.fault = Some(Box::new(fault)),
    }
}

fn is_passthrough(manifest: &Manifest) -> bool {
    text(&manifest.spec["tls"]["termination"]).eq_ignore_ascii_case("passthrough")
}

fn alt_names(manifest: &Manifest) -> Result<Vec<String>, Diagnostic> {
    let list = annotations::value(manifest, ALT_NAMES)?.unwrap_or_default();
    let typed = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty());
    let refusal = |typed: &str, why| {
        invalid(ALT_NAMES, &format!("has {}: {why}", quoted(typed)), "Give DNS names, separated by commas")
    };
    typed.map(|typed| normal_host(typed).map_err(|why| refusal(typed, why))).collect()
}

/// Adds the `alt-names` to the Route's own names. A Route that has no host yet gets no names at all.
fn with_other_names(own: Names, others: &[String]) -> Result<Names, Diagnostic> {
    if own.is_empty() || others.is_empty() {
        return Ok(own);
    }
    let all = Names::new(own.iter().chain(others).cloned());
    if all.len() > MAX_NAMES {
        return Err(invalid(
            ALT_NAMES,
            &format!("makes {} names, and the limit is {MAX_NAMES}", all.len()),
            "Remove some",
        ));
    }
    Ok(all)
}

/// The routers whose admission counts: those in `router-name`, or else the controller's setting. Empty means all.
pub fn routers_that_count(decoder: &Decoder, manifest: &Manifest) -> Vec<String> {
    let own = annotations::value(manifest, ROUTER_NAME).ok().flatten();
    own.map_or_else(|| decoder.routers.clone(), |list| list.split(',').map(|name| name.trim().to_lowercase()).collect())
}

/// Never manages a Route that is generated from an Ingress, since OpenShift reverts each edit.
/// If the Route asks for a certificate and we do not manage Ingresses, it gets a warning.
fn generated(decoder: &Decoder, mut target: Target, ingress: &str) -> Option<Target> {
    let cause = format!(
        "This Route is made from Ingress {}, and route-acme is not set to manage Ingresses",
        printable(ingress, 253)
    );
    let fix = "Run the controller with --ingress: deploy/components/ingress does that";
    target.warnings = vec![Diagnostic::new(Reason::IngressDisabled, cause, fix)];
    target.status = Default::default();
    (std::mem::take(&mut target.managed) && !decoder.kinds.contains(&TargetKind::Ingress)).then_some(target)
}

fn names(manifest: &Manifest, routers: &Routers<'_>) -> Result<Names, Diagnostic> {
    let wildcard = manifest.spec["wildcardPolicy"] == "Subdomain";
    let normal = admission::hosts(manifest, routers).into_iter().take(MAX_NAMES + 1).map(|typed| {
        let host = normal_host(typed).map_err(|why| wording::invalid_host(typed, why))?;
        Ok(if wildcard { wildcard_over(&host).unwrap_or(host) } else { host })
    });
    normal.collect::<Result<Vec<_>, _>>().map(Names::new)
}

/// Where the Route's certificate goes, and the name of its Secret if it has one.
/// A Route keeps its `externalCertificate` by default, so that a key which is in a Secret stays there.
fn delivery(
    decoder: &Decoder,
    manifest: &Manifest,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Delivery, Option<String>), Diagnostic> {
    let asked = annotations::one_of::<AskedDelivery>(manifest, DELIVERY)?;
    let named = annotations::object_name(manifest, SECRET_NAME)?;
    let external = manifest.spec["tls"]["externalCertificate"]["name"].as_str().filter(|name| is_object_name(name));
    if let Some(external) = external
        && (asked.is_none() || (asked == Some(AskedDelivery::Secret) && named.is_none()))
    {
        if named.is_some_and(|named| named != external) {
            let what = format!("has no effect, since the Route's externalCertificate names Secret {external}");
            warnings.push(invalid(SECRET_NAME, &what, format!("Remove it, or set {DELIVERY} to \"secret\" to move")));
        }
        return Ok((Delivery::External, Some(external.to_owned())));
    }
    let default = || {
        let namespace = decoder.facts.defaults_of(&manifest.metadata.namespace).unwrap_or_default();
        annotations::one_of(&namespace, DELIVERY).ok().flatten().unwrap_or(decoder.default_delivery)
    };
    let delivery = match (is_passthrough(manifest), asked) {
        (true, Some(AskedDelivery::Inline)) => {
            return Err(invalid(
                DELIVERY,
                "is \"inline\", but a passthrough Route holds no certificate",
                "Remove it: the certificate goes to a Secret",
            ));
        }
        (true, _) => Delivery::OwnSecret,
        (false, _) if asked.unwrap_or_else(default) == AskedDelivery::Secret => Delivery::External,
        (false, _) => Delivery::Inline,
    };
    // An empty secret-name means the Route's own name.
    let needs_secret = delivery != Delivery::Inline || manifest.annotation(SECRET_NAME).is_some();
    Ok((delivery, named.or_else(|| needs_secret.then(|| manifest.metadata.name.clone()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_the_certificates_field_counts_as_the_routes_key() {
        let key = rcgen::KeyPair::generate().unwrap();
        let chain = rcgen::CertificateParams::new(["shop.test".to_owned()]).unwrap().self_signed(&key).unwrap().pem();
        let key = key.serialize_pem();
        for both in [format!("{chain}{key}"), format!("{key}{chain}").replace('\n', "\r\n")] {
            let metadata = json!({"name": "shop", "annotations": {annotations::TLS_ACME: "true"}});
            let spec = json!({"host": "shop.test", "tls": {"certificate": both}});
            let manifest = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();

            let held = Route.read(&Decoder::new("acme"), &manifest).unwrap().tls;

            assert!(held.has_key && held.certificate.is_some());
            for pair in [Route.key_pair(&manifest).unwrap(), Route.raw_pair(&manifest).unwrap()] {
                assert!(pair.inspect().is_ok() && !pair.chain.contains("KEY") && !pair.key.contains("CERTIFICATE"));
            }
        }
    }

    #[test]
    fn only_our_fields_of_a_route_are_read_back() {
        let tls = |spec| Route.tls(&Manifest { spec, ..Manifest::default() });
        let kept = tls(json!({"tls": {"certificate": "old", "destinationCACertificate": "theirs"}}));
        assert_eq!((&kept["certificate"], kept.get("destinationCACertificate")), (&json!("old"), None));
        assert_eq!(tls(json!({})), Value::Null);
    }
}
