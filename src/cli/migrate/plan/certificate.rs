//! One Certificate: whether we can do all that it asks for, and the settings that say the same.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::exposure::Exposure;
use super::issuer::{Draft, Issuers, Validation};
use super::moves::Stays;
use super::solver;
use crate::api::annotations::*;
use crate::api::pem::KeyCheck;
use crate::api::{Manifest, items, secret, text};
use crate::cli::migrate::survey::Survey;
use crate::model::text::quoted;
use crate::model::{self, KeyAlgorithm, Kind, Labels, Names, ObjectKey, Time, normal_host, origin, parse_duration};

/// The fields that we have a counterpart for, or that make no difference to a certificate from an ACME CA.
const UNDERSTOOD: [&str; 15] = [
    "additionalOutputFormats",
    "commonName",
    "dnsNames",
    "duration",
    "encodeUsagesInRequest",
    "issuerRef",
    "keystores",
    "privateKey",
    "renewBefore",
    "renewBeforePercentage",
    "revisionHistoryLimit",
    "secretName",
    "secretTemplate",
    "signatureAlgorithm",
    "usages",
];
const SERVER_USAGES: [&str; 4] = ["digital signature", "key encipherment", "server auth", "signing"];
const OWNER_KINDS: [&str; 3] = ["Route", "Ingress", "Gateway"];

/// A Certificate that we can take over, as far as it alone shows.
pub struct Certificate<'a> {
    pub theirs: &'a Manifest,
    pub names: Names,
    pub secret: ObjectKey,
    /// The position of its issuer, and of that issuer's solver for each name.
    pub issuer: usize,
    pub solvers: Vec<usize>,
    /// Those of its names that are validated by HTTP-01, each with where its challenges go today.
    pub by_http01: BTreeMap<String, Exposure>,
    /// Our annotations for what it asks.
    pub settings: Labels,
    /// The certificate in its Secret, if we can adopt that.
    pub held: Option<model::Certificate>,
    /// The entry of `issued-by` for the held certificate.
    pub issued_by: Option<(String, String)>,
    pub differences: Vec<String>,
}

pub fn secret_of(certificate: &Manifest) -> ObjectKey {
    certificate.key(Kind::TlsSecret).secret_beside(text(&certificate.spec["secretName"]))
}

pub fn names_of(certificate: &Manifest) -> Result<Names, Stays> {
    let typed = items(&certificate.spec["dnsNames"]).iter().chain([&certificate.spec["commonName"]]).map(text);
    let names = typed.filter(|name| !name.is_empty());
    let names = names.map(|name| normal_host(name).map_err(|why| format!("{} is no DNS name: {why}", quoted(name))));
    names.collect::<Result<Vec<_>, _>>().map(Names::new)
}

impl<'a> Certificate<'a> {
    pub fn validations(&self) -> impl Iterator<Item = Validation<'_>> {
        let (issuer, namespace) = (self.issuer, &*self.secret.namespace);
        self.names.iter().zip(&self.solvers).map(move |(name, &solver)| Validation { issuer, solver, namespace, name })
    }

    pub fn new(survey: &Survey, issuers: &Issuers<'_>, theirs: &'a Manifest, now: Time) -> Result<Self, Stays> {
        let (issuer, draft) = issuers.of(theirs)?;
        check_fields(theirs, draft)?;
        let (names, secret, spec) = (names_of(theirs)?, secret_of(theirs), &theirs.spec);
        let solver_for = |name: &String| {
            let position = solver::pick(&draft.solvers, name, &theirs.metadata.labels);
            let position = position.ok_or_else(|| format!("its issuer has no solver for {name}"))?;
            draft.solver(survey, position).map_err(|why| format!("the solver for {name} cannot move: {why}"))?;
            Ok(position)
        };
        let solvers: Vec<_> = names.iter().map(solver_for).collect::<Result<_, Stays>>()?;
        let by_http01 = names.iter().zip(&solvers).filter(|(_, solver)| draft.solvers[**solver].is_http01);
        let by_http01 =
            by_http01.map(|(name, it)| (name.clone(), draft.solvers[*it].exposure.for_certificate(theirs))).collect();

        let (mut differences, algorithm) = (Vec::new(), key_algorithm(&spec["privateKey"])?);
        let mut settings = Labels::from([(ISSUER.to_owned(), draft.key.name.to_string())]);
        let more = [(KEY_ALGORITHM, algorithm.map(|it| it.to_string())), (RENEW_BEFORE, renew_before(spec))];
        let more = more.into_iter().chain(secret_settings(spec)).chain(keystore(survey, theirs, &mut differences)?);
        settings.extend(more.filter_map(|(key, value)| Some((key.to_owned(), value?))));
        if spec["privateKey"]["encoding"] == "PKCS1" {
            differences.push("its next key is in PKCS #8".to_owned());
        }
        if !text(&spec["commonName"]).is_empty() && names.len() > 1 {
            differences.push("the CA chooses its next common name".to_owned());
        }

        let held = survey.secrets.get(&secret).and_then(|it| secret::read(it, KeyCheck::PublicKeysOnly).certificate);
        let held = held
            .filter(|held| held.is_good_for(&names, now) && algorithm.is_none_or(|it| held.key_algorithm == Some(it)));
        // cert-manager ignores a `renewBefore` that is beyond the lifetime, where we would renew as early as we may.
        let span = settings.get(RENEW_BEFORE).and_then(|typed| parse_duration(typed).ok());
        if span.zip(held.as_ref()).is_some_and(|(span, held)| span >= held.lifetime()) {
            settings.remove(RENEW_BEFORE);
        }
        match &held {
            None => {
                differences.push("a certificate is ordered at once, since its Secret holds none that fits".to_owned())
            }
            Some(held) if held.usual_renewal() <= now => {
                differences.push("it is due, and so is renewed at once".to_owned())
            }
            Some(_) => {}
        }
        let ca = origin(text(&draft.spec["directoryURL"]));
        let ca = url::Url::parse(ca).map_or_else(|_| ca.to_owned(), |url| origin(url.as_str()).to_owned());
        let issued_by = held.as_ref().map(|held| (held.signer().to_owned(), ca));
        let held = held.as_deref().cloned();
        Ok(Self { theirs, names, secret, issuer, solvers, by_http01, settings, held, issued_by, differences })
    }
}

/// Whether a field asks for anything. Tools write empty values for what is not set.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Array(list) => !list.is_empty(),
        Value::Object(fields) => fields.values().any(is_set),
        _ => !(value.is_null() || *value == false || *value == ""),
    }
}

fn check_fields(theirs: &Manifest, issuer: &Draft<'_>) -> Result<(), Stays> {
    let spec = &theirs.spec;
    let fields = spec.as_object().into_iter().flatten();
    let unknown = fields
        .filter(|(name, value)| !UNDERSTOOD.contains(&name.as_str()) && is_set(value))
        .map(|(name, _)| name)
        .next();
    // openshift-routes adds client authentication for every reencrypt Route, though no router uses it so.
    let is_served =
        |usage: &&str| SERVER_USAGES.contains(usage) || (*usage == "client auth" && theirs.owner("Route").is_some());
    let usage = items(&spec["usages"]).iter().map(text).find(|usage| !is_served(usage));
    let owner = theirs.metadata.owner_references.iter().find(|owner| !OWNER_KINDS.contains(&&*owner.kind));
    Err(match (unknown.map(String::as_str), usage, owner) {
        (Some("ipAddresses"), ..) => "it is for IP addresses".to_owned(),
        (Some(field), ..) => format!("route-acme has no counterpart for its {}", quoted(field)),
        (_, Some("client auth"), _) => "it is for client authentication".to_owned(),
        (_, Some(usage), _) => format!("it has the usage {}", quoted(usage)),
        (.., Some(owner)) => format!("it is made for {} {}, which route-acme does not serve", owner.kind, owner.name),
        _ if spec["keystores"]["jks"]["create"] == true => "it has a JKS keystore".to_owned(),
        _ if spec["privateKey"]["rotationPolicy"] == "Never" => {
            "its key is pinned, with rotationPolicy: Never".to_owned()
        }
        _ if issuer.asks_for_duration && is_set(&spec["duration"]) => "it asks the CA for a duration".to_owned(),
        _ => return Ok(()),
    })
}

/// None if the Certificate names none, in which case its kind of key is kept.
fn key_algorithm(key: &Value) -> Result<Option<KeyAlgorithm>, Stays> {
    let name = match (text(&key["algorithm"]).to_lowercase().as_str(), key["size"].as_u64().filter(|size| *size > 0)) {
        ("", None) => return Ok(None),
        ("" | "rsa", size) => format!("rsa-{}", size.unwrap_or(2048)),
        ("ecdsa", size) => format!("ecdsa-p{}", size.unwrap_or(256)),
        (other, _) => other.to_owned(),
    };
    name.parse().map(Some).map_err(|_| format!("route-acme makes no key of the kind {}", quoted(&name)))
}

fn renew_before(spec: &Value) -> Option<String> {
    let span = spec["renewBefore"].as_str().filter(|span| !["", "0s"].contains(span)).map(str::to_owned);
    span.or_else(|| Some(format!("{}%", spec["renewBeforePercentage"].as_u64()?)))
}

fn secret_settings(spec: &Value) -> [(&'static str, Option<String>); 3] {
    let template = |field: &str| {
        spec["secretTemplate"][field].as_object().filter(|it| !it.is_empty()).map(|it| json!(it).to_string())
    };
    let has = |format: &str| items(&spec["additionalOutputFormats"]).iter().any(|it| it["type"] == format);
    let formats = [("CombinedPEM", "combined-pem"), ("DER", "der")].into_iter().filter(|(theirs, _)| has(theirs));
    let formats = formats.map(|(_, ours)| ours).collect::<Vec<_>>().join(",");
    [
        (SECRET_LABELS, template("labels")),
        (SECRET_ANNOTATIONS, template("annotations")),
        (SECRET_FORMATS, Some(formats).filter(|it| !it.is_empty())),
    ]
}

fn keystore(
    survey: &Survey,
    theirs: &Manifest,
    differences: &mut Vec<String>,
) -> Result<Vec<(&'static str, Option<String>)>, Stays> {
    let pkcs12 = &theirs.spec["keystores"]["pkcs12"];
    if pkcs12["create"] != true {
        return Ok(Vec::new());
    }
    let [name, key] = ["name", "key"].map(|field| text(&pkcs12["passwordSecretRef"][field]));
    if name.is_empty() {
        return Err("its keystore's password is not in a Secret".to_owned());
    }
    let password = survey.secret(&theirs.metadata.namespace, name).and_then(|secret| secret.secret_text(key));
    let password =
        password.ok_or_else(|| format!("its keystore's password is missing from Secret {}", quoted(name)))?;
    if password.ends_with(['\r', '\n']) {
        return Err("its keystore's password ends in a line break, which route-acme would leave out".to_owned());
    }
    if !text(&pkcs12["profile"]).starts_with("Modern") {
        differences.push("its keystore is encrypted with AES-256, which old releases of Java 8 cannot read".to_owned());
    }
    // cert-manager gives the entry no alias, and Java then calls it 1.
    let settings =
        [(KEYSTORE, "pkcs12"), (KEYSTORE_PASSWORD, name), (KEYSTORE_PASSWORD_KEY, key), (KEYSTORE_ALIAS, "1")];
    Ok(settings.map(|(key, value)| (key, Some(value.to_owned()))).into())
}
