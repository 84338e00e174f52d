//! An ACME Issuer or ClusterIssuer as an issuer of ours. The original is never changed, since certificates may stay on it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::credentials::{Credential, Credentials};
use super::moves::{Move, Row, Stays, Verdict};
use super::provider::without_blanks;
use super::solver::{self, Solver, Uses};
use crate::api::annotations::MIGRATED_FROM;
use crate::api::{self, Manifest, Resource, items, resource_of, text};
use crate::cli::migrate::survey::Survey;
use crate::cli::migrate::write::{CLUSTER_ISSUER, ISSUER, Stage, Write, gitops_tool, title, title_of};
use crate::engine::policy::solver::ChosenSolver;
use crate::model::text::quoted;
use crate::model::{self, Dns01, IssuerKind, Kind, ObjectKey};

/// cert-manager's issuers that the survey is about, each with its conversion as far as that needs no certificate.
pub struct Issuers<'a> {
    survey: &'a Survey,
    all: Vec<(&'a Manifest, Result<Draft<'a>, Stays>)>,
}

pub struct Draft<'a> {
    pub key: ObjectKey,
    kind: IssuerKind,
    /// All but the solvers.
    pub spec: Value,
    pub solvers: Vec<Solver>,
    credentials: Vec<Credential>,
    /// The issuer that an earlier run made, or that came through Git.
    existing: Option<&'a Manifest>,
    /// Whether cert-manager passes a Certificate's `duration` on to the CA.
    pub asks_for_duration: bool,
}

/// A name that moves, with the positions of the issuer and the solver that validate it today.
pub struct Validation<'a> {
    pub issuer: usize,
    pub solver: usize,
    pub namespace: &'a str,
    pub name: &'a str,
}

pub struct Converted<'a> {
    theirs: &'a Manifest,
    ours: Result<Ours, Stays>,
}

struct Ours {
    /// As the controller will read it.
    issuer: model::Issuer,
    /// What each of cert-manager's solvers should turn into.
    solvers: Vec<Option<Dns01>>,
    writes: Vec<Write>,
    differences: Vec<String>,
}

fn resource(theirs: &Manifest) -> Resource {
    if theirs.metadata.namespace.is_empty() { CLUSTER_ISSUER } else { ISSUER }
}

/// The namespace and name of the issuer that a Certificate refers to.
fn referred_to(certificate: &Manifest) -> Result<(&str, &str), Stays> {
    let reference = &certificate.spec["issuerRef"];
    match (text(&reference["group"]), text(&reference["kind"]), text(&reference["name"])) {
        ("" | "cert-manager.io", "" | "Issuer", name) => Ok((&certificate.metadata.namespace, name)),
        ("" | "cert-manager.io", "ClusterIssuer", name) => Ok(("", name)),
        (_, kind, _) => Err(format!("its issuer is of the kind {}, which does not speak ACME", quoted(kind))),
    }
}

impl<'a> Issuers<'a> {
    pub fn new(survey: &'a Survey) -> Self {
        let is_used =
            |issuer: &Manifest| survey.certificates.iter().any(|it| referred_to(it) == Ok(("", &issuer.metadata.name)));
        let in_scope = survey.issuers.iter().filter(|it| {
            it.metadata.namespace == survey.namespace
                || survey.namespace.is_empty()
                || (resource(it) == CLUSTER_ISSUER && is_used(it))
        });
        Self { survey, all: in_scope.map(|theirs| (theirs, Draft::new(survey, theirs))).collect() }
    }

    pub fn wanted_secrets(&self) -> Vec<ObjectKey> {
        let drafts = self.all.iter().filter_map(|(_, draft)| draft.as_ref().ok());
        let all = drafts.flat_map(|it| it.credentials.iter().chain(it.solvers.iter().flat_map(|it| &it.credentials)));
        all.flat_map(Credential::secrets).collect()
    }

    /// The position and the draft of a Certificate's issuer.
    pub fn of(&self, certificate: &Manifest) -> Result<(usize, &Draft<'a>), Stays> {
        let (namespace, name) = referred_to(certificate)?;
        let is_it = |it: &Manifest| it.metadata.namespace == namespace && it.metadata.name == name;
        let Some(position) = self.all.iter().position(|(theirs, _)| is_it(theirs)) else {
            let kind = if namespace.is_empty() { CLUSTER_ISSUER } else { ISSUER };
            return Err(format!("{} is missing, or you may not read it", title(kind.kind, namespace, name)));
        };
        let (theirs, draft) = &self.all[position];
        let draft = draft.as_ref().map_err(|why| stays_too(theirs, why))?;
        // A run for another namespace may have chosen the name without seeing this one's issuers.
        let mut own = self.survey.own_issuers.iter().map(|(kind, own)| own.key(*kind));
        let hides = |own: &ObjectKey| {
            *own != draft.key && own.name == draft.key.name && *own.namespace == *certificate.metadata.namespace
        };
        match own.find(hides) {
            Some(own) => Err(format!("route-acme's issuer {own} would hide the converted one; rename it")),
            None => Ok((position, draft)),
        }
    }

    /// Converts each issuer, with grants for these names.
    pub fn convert(&self, validations: &[Validation<'_>]) -> Vec<Converted<'a>> {
        let convert = |(position, (theirs, draft)): (usize, &(&'a Manifest, Result<Draft<'a>, Stays>))| {
            let own = validations.iter().filter(|it| it.issuer == position);
            let ours = draft.as_ref().map_err(Clone::clone).and_then(|draft| draft.convert(self.survey, theirs, own));
            Converted { theirs, ours }
        };
        self.all.iter().enumerate().map(convert).collect()
    }
}

fn stays_too(theirs: &Manifest, why: &str) -> Stays {
    format!("{} cannot move: {why}", title_of(resource(theirs), theirs))
}

impl<'a> Draft<'a> {
    fn new(survey: &'a Survey, theirs: &Manifest) -> Result<Self, Stays> {
        let (acme, namespace) = (&theirs.spec["acme"], &*theirs.metadata.namespace);
        if !acme.is_object() {
            return Err("it does not speak ACME".to_owned());
        }
        let is_shared = namespace.is_empty();
        let (from, to) = match &survey.cert_manager.namespace {
            _ if !is_shared => (namespace, namespace),
            Some(from) => (&**from, &*survey.decoder.install),
            None => return Err("it is not known where its Secrets are; give --cert-manager-namespace".to_owned()),
        };
        let kind = if is_shared { IssuerKind::ClusterAcmeIssuer } else { IssuerKind::AcmeIssuer };
        let is_earlier = |(own_kind, own): &&(Kind, Manifest)| {
            *own_kind == kind.into()
                && own.metadata.namespace == namespace
                && own.annotation(MIGRATED_FROM) == Some(&theirs.metadata.name)
        };
        let existing = survey.own_issuers.iter().find(is_earlier).map(|(_, own)| own);
        let name = existing.map_or_else(|| free_name(survey, theirs), |it| Ok(it.metadata.name.clone()))?;

        let mut credentials = Credentials::new(from, to);
        let bundle = BASE64_STANDARD.decode(text(&acme["caBundle"])).map_err(|_| "its caBundle is not base64")?;
        let binding = Some(&acme["externalAccountBinding"]).filter(|it| it.is_object());
        let spec = without_blanks(json!({
            "byNameOnly": true,
            "directoryURL": acme["server"],
            "contacts": acme["email"].as_str().filter(|email| !email.is_empty()).map(|email| [email]),
            "accountSecretName": credentials.account(&acme["privateKeySecretRef"]),
            "externalAccountBinding":
                binding.map(|it| json!({"keyID": it["keyID"], "keySecretRef": credentials.reference(&it["keySecretRef"])})),
            "caBundle": String::from_utf8_lossy(&bundle),
            "preferredChain": acme["preferredChain"],
            "profile": acme["profile"],
            // cert-manager's default.
            "keyAlgorithm": "rsa-2048",
        }));
        let solvers = items(&acme["solvers"]).iter().map(|it| Solver::new(it, is_shared, Credentials::new(from, to)));
        Ok(Self {
            key: ObjectKey::new(kind.into(), namespace, name),
            kind,
            spec,
            solvers: solvers.collect(),
            credentials: credentials.all,
            existing,
            asks_for_duration: acme["enableDurationFeature"] == true,
        })
    }

    /// Our form of one of the solvers, and the copies that it needs.
    pub fn solver(&self, survey: &Survey, position: usize) -> Result<(&Value, Vec<Write>), Stays> {
        let solver = &self.solvers[position];
        Ok((solver.method.as_ref()?, copies(survey, &solver.credentials)?))
    }

    fn convert<'c>(
        &self,
        survey: &Survey,
        theirs: &Manifest,
        validations: impl Iterator<Item = &'c Validation<'c>>,
    ) -> Result<Ours, Stays> {
        let mut uses = vec![Uses::new(); self.solvers.len()];
        for Validation { solver, namespace, name, .. } in validations {
            uses[*solver].entry(namespace).or_default().insert(name);
        }
        let mut writes = copies(survey, &self.credentials)?;
        let mut differences: Vec<_> = self.credentials.iter().filter_map(|it| it.difference(survey)).collect();
        if *self.key.name != *theirs.metadata.name {
            differences.push(format!("its name is {}, since another issuer has this one", self.key.name));
        }
        if theirs.spec["acme"]["skipTLSVerify"] == true {
            differences.push("the CA's own certificate is verified, so the controller must trust it".to_owned());
        }
        let mut solvers = self.existing.map_or_else(Vec::new, |it| items(&it.spec["solvers"]).to_vec());
        solver::merge(&mut solvers, self.our_solvers(survey, &uses, &mut writes, &mut differences));
        if solvers.is_empty() {
            return Err(format!(
                "it would have no solver{}",
                differences.iter().map(|it| format!("; {it}")).collect::<String>()
            ));
        }

        let mut spec = self.existing.map_or(&self.spec, |it| &it.spec).clone();
        spec["solvers"] = solvers.into();
        let issuer = self.as_read(survey, &spec)?;
        let resource = resource_of(self.key.kind);
        match self.existing {
            Some(existing) if existing.spec == spec => {}
            Some(existing) => {
                let [new, old] = [&spec, &existing.spec].map(|spec| json!({"spec": {"solvers": spec["solvers"]}}));
                writes.push(Write::patch(Stage::Issuer, resource, existing, new, old));
            }
            None => {
                let annotations = json!({MIGRATED_FROM: theirs.metadata.name});
                let metadata =
                    json!({"name": self.key.name, "namespace": self.key.namespace, "annotations": annotations});
                let fields = json!({"metadata": without_blanks(metadata), "spec": spec});
                writes
                    .push(Write { tracked_by: gitops_tool(theirs), ..Write::create(Stage::Issuer, resource, fields) });
            }
        }
        let dns01 = |solver: &Solver| serde_json::from_value(solver.method.as_ref().ok()?["dns01"].clone()).ok();
        Ok(Ours { issuer, solvers: self.solvers.iter().map(dns01).collect(), writes, differences })
    }

    fn our_solvers(
        &self,
        survey: &Survey,
        uses: &[Uses<'_>],
        writes: &mut Vec<Write>,
        differences: &mut Vec<String>,
    ) -> Vec<Value> {
        // All HTTP-01 solvers are alike to us, so labels matter only where they can select DNS-01.
        let labels_matter = self.solvers.iter().any(|solver| !solver.is_http01);
        // An issuer in the controller's namespace is shared, which cert-manager's was not.
        let is_beside_controller = self.key.namespace == survey.decoder.install && !self.key.namespace.is_empty();
        let mut all = Vec::new();
        for (position, (solver, uses)) in self.solvers.iter().zip(uses).enumerate() {
            let mut differs = |what: &str| differences.push(format!("solver {} {what}", position + 1));
            let (method, copies) = match self.solver(survey, position) {
                Ok(converted) => converted,
                Err(why) => {
                    differs(&format!("is left out, since {why}"));
                    continue;
                }
            };
            let by_labels = labels_matter && solver.has_labels();
            let needs_grant = is_beside_controller || (self.key.namespace.is_empty() && !solver.is_http01);
            let ours = solver.ours(method, uses, by_labels, needs_grant);
            let namespaces = uses.keys().copied().collect::<Vec<_>>().join(", ");
            if ours.is_empty() {
                differs("is left out, since no certificate that moves uses it");
                continue;
            } else if by_labels {
                differs(&format!("is for the names that its labels select today, in {namespaces}"));
            } else if needs_grant {
                differs(&format!("is granted only to {namespaces}"));
            }
            differences.extend(solver.differences.iter().cloned());
            differences.extend(solver.credentials.iter().filter_map(|it| it.difference(survey)));
            writes.extend(copies);
            all.extend(ours);
        }
        all
    }

    fn as_read(&self, survey: &Survey, spec: &Value) -> Result<model::Issuer, Stays> {
        let mut manifest = Manifest { spec: spec.clone(), ..Manifest::default() };
        (manifest.metadata.namespace, manifest.metadata.name) =
            (self.key.namespace.to_string(), self.key.name.to_string());
        let issuer = api::issuer::read(&survey.decoder, self.kind, &manifest);
        match &issuer.spec {
            Ok(_) => Ok(issuer),
            Err(problem) => Err(format!("route-acme would refuse it: {}", problem.cause.trim_end_matches('.'))),
        }
    }
}

fn copies(survey: &Survey, credentials: &[Credential]) -> Result<Vec<Write>, Stays> {
    credentials.iter().filter_map(|credential| credential.copy(survey).transpose()).collect()
}

/// A name under which the issuer neither hides another nor is hidden. Objects name an issuer of ours without its kind.
fn free_name(survey: &Survey, theirs: &Manifest) -> Result<String, Stays> {
    let (namespace, name) = (&*theirs.metadata.namespace, &theirs.metadata.name);
    let is_shared = |namespace: &str| namespace.is_empty() || *namespace == *survey.decoder.install;
    let is_taken = |name: &String| {
        let ours = survey.own_issuers.iter().map(|(_, own)| own);
        let to_come = survey.issuers.iter().filter(|it| !namespace.is_empty() && resource(it) == CLUSTER_ISSUER);
        ours.chain(to_come).map(|it| &it.metadata).any(|other| {
            other.name == *name && (is_shared(namespace) || is_shared(&other.namespace) || other.namespace == namespace)
        })
    };
    let other = format!("{name}-{}", if namespace.is_empty() { "cluster" } else { "local" });
    let free = [name, &other].into_iter().find(|name| !is_taken(name)).cloned();
    free.ok_or_else(|| format!("other issuers have the names {name} and {other}"))
}

impl Converted<'_> {
    pub fn issuer(&self) -> Result<&model::Issuer, Stays> {
        self.ours.as_ref().map(|ours| &ours.issuer).map_err(|why| stays_too(self.theirs, why))
    }

    /// Whether our choice does what cert-manager's solver at this position does.
    pub fn is_same_solver(&self, position: usize, chosen: &ChosenSolver) -> bool {
        match (self.ours.as_ref().ok().and_then(|ours| ours.solvers[position].as_ref()), chosen) {
            (Some(theirs), ChosenSolver::Dns01(ours)) => ours.provider == *theirs,
            (theirs, ours) => theirs.is_none() && *ours == ChosenSolver::Http01,
        }
    }

    pub fn into_move(self) -> Move {
        let row = |verdict| vec![Row::new(resource(self.theirs), self.theirs, verdict)];
        match self.ours {
            Err(because) => Move { rows: row(Verdict::Stays { because }), ..Move::default() },
            Ok(Ours { issuer, writes, differences, .. }) => {
                let to = title(resource_of(issuer.key.kind).kind, &issuer.key.namespace, &issuer.key.name);
                let verdict = if writes.is_empty() {
                    Verdict::Moved { to }
                } else {
                    Verdict::Moves { to: vec![to], differences }
                };
                Move { rows: row(verdict), writes, reporters: vec![issuer.key], ..Move::default() }
            }
        }
    }
}
