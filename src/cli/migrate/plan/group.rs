//! Certificates and objects that share Secrets. They move together or not at all, since cert-manager makes a
//! Certificate again for as long as any object that names the Secret has its annotation.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::certificate::{Certificate, secret_of};
use super::claim::{self, Claim, Object, Objects};
use super::issuer::{Converted, Issuers};
use super::moves::{Move, Row, Stays, Verdict};
use super::secret;
use crate::api::{Manifest, Resource};
use crate::cli::migrate::survey::Survey;
use crate::cli::migrate::write::{CERTIFICATE, Write, gitops_tool, title_of};
use crate::engine::policy::solver::{self, Reach};
use crate::model::{CertificateKey, HostRouting, Names, ObjectKey, Target, TargetKind, Time, Want};

#[derive(Default)]
pub struct Group<'a> {
    certificates: Vec<&'a Manifest>,
    objects: Vec<&'a Object<'a>>,
    /// Those that exist, and have a Certificate or its marks.
    secrets: Vec<&'a Manifest>,
}

/// A group that can move.
pub struct Moving<'a> {
    pub certificates: Vec<Certificate<'a>>,
    pub claims: Vec<Claim>,
    /// The names that an object in the namespace routes, each with that object's kind.
    pub routed: BTreeMap<String, TargetKind>,
    writes: Vec<Write>,
}

/// Why a group stays, and the name of the Certificate that this is about, if it is about one.
pub struct Held {
    certificate: Option<String>,
    because: Stays,
}

impl From<Stays> for Held {
    fn from(because: Stays) -> Self {
        Self { certificate: None, because }
    }
}

fn held_by(certificate: &Manifest) -> impl Fn(Stays) -> Held {
    |because| Held { certificate: Some(certificate.metadata.name.clone()), because }
}

pub fn all<'a>(survey: &'a Survey, objects: &'a Objects<'a>) -> Vec<Group<'a>> {
    let (mut certificates, mut users) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    survey.certificates.iter().for_each(|it| certificates.entry(secret_of(it)).or_default().push(it));
    for (position, object) in objects.all.iter().enumerate() {
        object.secrets.iter().for_each(|secret| users.entry(secret).or_default().push(position));
    }
    // A marked Secret with no Certificate is what a stopped run or a merge in Git leaves.
    let marked = survey.secrets.iter().filter(|(key, it)| secret::is_marked(it) && users.contains_key(key));
    let mut open: BTreeSet<_> = certificates.keys().chain(marked.map(|(key, _)| key)).collect();
    let (mut groups, mut placed) = (Vec::new(), BTreeSet::new());
    while let Some(first) = open.pop_first() {
        let (mut group, mut next) = (Group::default(), vec![first]);
        while let Some(secret) = next.pop() {
            group.certificates.extend(certificates.get(secret).into_iter().flatten());
            group.secrets.extend(survey.secrets.get(secret));
            for object in users.get(secret).into_iter().flatten().filter(|it| placed.insert(**it)) {
                group.objects.push(&objects.all[*object]);
                next.extend(objects.all[*object].secrets.iter().filter_map(|secret| open.take(secret)));
            }
        }
        groups.push(group);
    }
    let lone =
        objects.all.iter().enumerate().filter(|(position, it)| it.asks_cert_manager && !placed.contains(position));
    groups.extend(lone.map(|(_, object)| Group { objects: vec![object], ..Group::default() }));
    groups
}

fn wants_in<'c>(claims: &'c [Claim], secret: &ObjectKey) -> impl Iterator<Item = (&'c Claim, &'c Want)> {
    let wants = claims.iter().flat_map(|claim| claim.target.wants.iter().map(move |want| (claim, want)));
    wants.filter(move |(_, want)| want.secret.as_ref() == Some(secret))
}

fn names_in(claims: &[Claim], secret: &ObjectKey) -> Names {
    Names::new(wants_in(claims, secret).flat_map(|(_, want)| want.names.iter().cloned()))
}

impl<'a> Group<'a> {
    pub fn judge(
        &self,
        survey: &Survey,
        issuers: &Issuers<'_>,
        objects: &Objects<'_>,
        now: Time,
    ) -> Result<Moving<'a>, Held> {
        let convert = |theirs: &&'a Manifest| Certificate::new(survey, issuers, theirs, now).map_err(held_by(theirs));
        let mut certificates: Vec<_> = self.certificates.iter().map(convert).collect::<Result<_, _>>()?;
        let mut secrets = BTreeSet::new();
        if let Some(second) = certificates.iter().find(|it| !secrets.insert(&it.secret)) {
            return Err(format!("several Certificates write Secret {}", second.secret.name).into());
        }
        let claim = |object: &&Object<'_>| {
            let own: Vec<_> = certificates.iter().filter(|it| object.secrets.contains(&it.secret)).collect();
            object.claim(&survey.decoder, &own)
        };
        let mut claims: Vec<_> = self.objects.iter().map(claim).collect::<Result<_, _>>()?;
        let mut routed = BTreeMap::new();
        for certificate in &mut certificates {
            complete(survey, objects, certificate, &mut claims).map_err(held_by(certificate.theirs))?;
            for name in certificate.names.iter() {
                let own =
                    claims.iter().find_map(|it| Some((it.target.key.kind.target_kind()?, it.target.routing(name)?)));
                let routing = own.or_else(|| objects.routing(&certificate.secret.namespace, name));
                check_http01(certificate, name, routing.as_ref().map(|(_, it)| it))
                    .map_err(held_by(certificate.theirs))?;
                routed.extend(routing.map(|(kind, _)| (name.clone(), kind)));
            }
            certificate.differences.extend(self.installed_by_helm(certificate));
        }

        let mut writes: Vec<_> = claims.iter_mut().filter_map(|claim| claim.write.take()).collect();
        writes.extend(self.certificates.iter().map(|it| Write::delete(it)));
        for theirs in &self.secrets {
            let certificate = self.certificates.iter().find(|it| it.spec["secretName"] == *theirs.metadata.name);
            writes.extend(secret::take(
                survey,
                theirs,
                certificate.map_or(&Value::Null, |it| &it.spec["secretTemplate"]),
            )?);
        }
        writes.sort_by_key(|write| write.stage);
        Ok(Moving { certificates, claims, routed, writes })
    }

    fn installed_by_helm(&self, certificate: &Certificate<'_>) -> Option<String> {
        let objects = self.objects.iter().filter(|it| it.asks_cert_manager).map(|it| it.manifest);
        let mut untracked = objects.chain([certificate.theirs]).filter(|it| gitops_tool(it).is_none());
        let release = untracked.find_map(|it| it.annotation("meta.helm.sh/release-name"))?;
        Some(format!("Helm release {release} needs the same change, or its next upgrade brings cert-manager back"))
    }

    pub fn to_move(&self, outcome: Result<Moving<'_>, Held>) -> Move {
        // With no Certificate, the rows are about the objects.
        let subjects: Vec<(Resource, &Manifest)> = match &self.certificates[..] {
            [] => self.objects.iter().map(|it| (it.resource(), it.manifest)).collect(),
            certificates => certificates.iter().map(|it| (CERTIFICATE, *it)).collect(),
        };
        let verdict = |position: usize, subject: &Manifest| match &outcome {
            Err(Held { certificate: Some(other), .. }) if *other != subject.metadata.name => {
                Verdict::Stays { because: format!("Certificate {other} cannot move, and one object uses both") }
            }
            Err(held) => Verdict::Stays { because: held.because.clone() },
            Ok(moving) => match moving.certificates.get(position) {
                Some(it) => Verdict::Moves {
                    to: wants_in(&moving.claims, &it.secret).map(|(claim, _)| claim.title.clone()).collect(),
                    differences: it.differences.clone(),
                },
                None => Verdict::Moves { to: Vec::new(), differences: Vec::new() },
            },
        };
        let rows = subjects
            .iter()
            .enumerate()
            .map(|(position, (resource, it))| Row::new(*resource, it, verdict(position, it)));
        let rows = rows.collect();
        let Ok(Moving { certificates, claims, writes, .. }) = outcome else { return Move { rows, ..Move::default() } };
        let reporters = claims.into_iter().map(|claim| claim.target.key).collect();
        Move { rows, writes, is_for_git: false, reporters, needs: certificates.iter().map(|it| it.issuer).collect() }
    }
}

/// Adds an AcmeCertificate if no object asks for all of the Certificate's names, and checks that nothing is ordered.
fn complete(
    survey: &Survey,
    objects: &Objects<'_>,
    certificate: &Certificate<'_>,
    claims: &mut Vec<Claim>,
) -> Result<(), Stays> {
    let wanted = names_in(claims, &certificate.secret);
    if wanted.is_empty() || certificate.names.iter().any(|name| !wanted.has(name)) {
        let claim = claim::acme_certificate(&survey.decoder, certificate)?;
        if objects.all.iter().flat_map(|it| &it.ours).any(|it| it.key == claim.target.key) {
            return Err(format!("{} exists, and has other names or another Secret", claim.title));
        }
        claims.push(claim);
    }
    for (claim, want) in wants_in(claims, &certificate.secret) {
        if let Some(name) = want.names.iter().find(|name| !certificate.names.has(name)) {
            return Err(format!("{} uses its Secret for {name}, which it does not list", claim.title));
        }
        let asked = claim.target.settings.key_algorithm;
        if certificate.held.as_ref().is_some_and(|held| asked.is_some() && asked != held.key_algorithm) {
            return Err(format!("the key-algorithm of {} or its Namespace would replace it at once", claim.title));
        }
    }
    Ok(())
}

fn check_http01(certificate: &Certificate<'_>, name: &String, routing: Option<&HostRouting>) -> Result<(), Stays> {
    let Some(exposure) = certificate.by_http01.get(name) else { return Ok(()) };
    let routing =
        routing.ok_or_else(|| format!("HTTP-01 needs a Route, Ingress or Gateway for {name} in its namespace"))?;
    match &routing.obstacle {
        Some(obstacle) => Err(format!("HTTP-01 would fail for {name}: {}", obstacle.cause.trim_end_matches('.'))),
        None => exposure.check(routing),
    }
}

impl Moving<'_> {
    /// Fails unless each name is validated as it is today.
    pub fn check_solvers(&self, issuers: &[Converted<'_>]) -> Result<(), Held> {
        let reach = |name: &str| if self.routed.contains_key(name) { Reach::Routed } else { Reach::NotRouted };
        for certificate in &self.certificates {
            let (converted, held) = (&issuers[certificate.issuer], held_by(certificate.theirs));
            let key = CertificateKey::new(certificate.secret.namespace.clone(), certificate.names.clone());
            let (chosen, _) = solver::choose_all(converted.issuer().map_err(&held)?, &key, None, reach);
            for (name, theirs) in certificate.names.iter().zip(&certificate.solvers) {
                if !chosen.get(name).is_some_and(|ours| converted.is_same_solver(*theirs, ours)) {
                    return Err(held(format!("route-acme would not choose the same solver for {name}")));
                }
            }
        }
        Ok(())
    }
}

/// We keep one certificate for a set of names in a namespace, so a second with another issuer or key would be replaced.
pub fn keep_one_for_each_set_of_names(objects: &Objects<'_>, outcomes: &mut [Result<Moving<'_>, Held>]) {
    let asked = |target: &Target| (target.settings.issuer.clone(), target.settings.key_algorithm);
    let claimed: BTreeSet<_> =
        outcomes.iter().flatten().flat_map(|it| &it.claims).map(|it| it.target.key.clone()).collect();
    let mut first = BTreeMap::new();
    for (object, target) in objects.all.iter().filter_map(|it| Some((it, it.ours.as_ref()?))) {
        for want in target.wants.iter().filter(|_| !claimed.contains(&target.key)) {
            let title = title_of(object.resource(), object.manifest);
            first.entry((target.key.namespace.clone(), want.names.to_vec())).or_insert((asked(target), title));
        }
    }
    for outcome in outcomes {
        let Ok(moving) = outcome else { continue };
        let clash = moving.certificates.iter().find_map(|certificate| {
            let (claim, _) = wants_in(&moving.claims, &certificate.secret).next()?;
            let names = (certificate.secret.namespace.clone(), certificate.names.to_vec());
            let (settings, title) = first.entry(names).or_insert((asked(&claim.target), claim.title.clone()));
            let because = format!("{title} has the same names with another issuer or kind of key");
            (*settings != asked(&claim.target)).then(|| held_by(certificate.theirs)(because))
        });
        if let Some(held) = clash {
            *outcome = Err(held);
        }
    }
}
