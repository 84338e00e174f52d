//! The Routes, Ingresses, Gateways and AcmeCertificates that take certificates over, and how each comes to ask us.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::certificate::{Certificate, names_of, secret_of};
use super::moves::Stays;
use crate::api::annotations::{self, ALT_NAMES, DELIVERY, ISSUED_BY, ISSUER, SECRET_NAME, SKIP_LISTENERS, STATUS};
use crate::api::targets::{self, adapter, settings};
use crate::api::{Decoder, Manifest, Resource, items, text};
use crate::cli::migrate::survey::Survey;
use crate::cli::migrate::write::{Stage, Write, difference, gitops_tool, title_of};
use crate::model::{Delivery, HostRouting, Kind, Labels, Names, ObjectKey, Target, TargetKind};

/// An object that asks cert-manager or us for a certificate, or that could.
pub struct Object<'a> {
    pub kind: TargetKind,
    pub manifest: &'a Manifest,
    pub asks_cert_manager: bool,
    /// The object as our controller reads it now, if it asks us and not cert-manager.
    pub ours: Option<Target>,
    /// The Secrets that it would fill once it asks us.
    pub secrets: BTreeSet<ObjectKey>,
}

pub struct Objects<'a> {
    survey: &'a Survey,
    pub all: Vec<Object<'a>>,
    /// By namespace and host, each object that may route it, whether or not it has a certificate.
    by_host: BTreeMap<(&'a str, &'a str), Vec<(TargetKind, &'a Manifest)>>,
}

/// An object as it is once it asks us.
pub struct Claim {
    pub title: String,
    pub target: Target,
    pub write: Option<Write>,
}

fn external_secret(route: &Manifest) -> Option<ObjectKey> {
    Some(route.key(Kind::ROUTE).secret_beside(route.spec["tls"]["externalCertificate"]["name"].as_str()?))
}

impl<'a> Objects<'a> {
    pub fn new(survey: &'a Survey) -> Self {
        let (mut owned, mut by_secret) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for certificate in &survey.certificates {
            by_secret.insert(secret_of(certificate), certificate);
            let owners = certificate.metadata.owner_references.iter();
            owners.for_each(|owner| owned.entry(&*owner.uid).or_default().push(secret_of(certificate)));
        }
        let (mut readers, mut by_host) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
        for (kind, manifest) in &survey.targets {
            external_secret(manifest).into_iter().for_each(|secret| *readers.entry(secret).or_default() += 1);
            let ruled = items(&manifest.spec["rules"]).iter().map(|rule| text(&rule["host"]));
            let listened = items(&manifest.spec["listeners"]).iter().map(|listener| text(&listener["hostname"]));
            for host in adapter(*kind).hosts(manifest).into_iter().chain(ruled).chain(listened).collect::<BTreeSet<_>>()
            {
                by_host.entry((&*manifest.metadata.namespace, host)).or_default().push((*kind, manifest));
            }
        }
        // A Route takes over its `externalCertificate` only if that is for this Route alone.
        let is_sole_reader = |route: &Manifest| {
            let certificate = external_secret(route).filter(|it| readers[it] == 1).and_then(|it| by_secret.get(&it));
            certificate.is_some_and(|it| names_of(it).is_ok_and(|names| names == hosts_of(route)))
                && route.annotation(&survey.decoder.annotation).is_none()
                && certificate.is_some_and(|it| gitops_tool(it).is_some() || gitops_tool(route).is_none())
        };
        let object = |(kind, manifest): &'a (TargetKind, Manifest)| {
            let asks_cert_manager = targets::cert_manager_annotation(*kind, manifest).is_some();
            let asks_us = *kind == TargetKind::AcmeCertificate || targets::asks(&survey.decoder, manifest) == Ok(true);
            let ours =
                if asks_us && !asks_cert_manager { adapter(*kind).read(&survey.decoder, manifest) } else { None };
            let mut secrets: BTreeSet<_> = owned.get(&*manifest.metadata.uid).into_iter().flatten().cloned().collect();
            let read = |target: &Target| Vec::from_iter(target.wants.iter().filter_map(|want| want.secret.clone()));
            match &ours {
                Some(target) => secrets.extend(read(target)),
                None if *kind == TargetKind::Route && (asks_cert_manager || !secrets.is_empty()) => {}
                None if asks_cert_manager || !secrets.is_empty() || is_sole_reader(manifest) => {
                    secrets.extend(
                        adapter(*kind).read(&survey.decoder, &asking(&survey.decoder, manifest)).iter().flat_map(read),
                    );
                }
                None => return None,
            }
            Some(Object { kind: *kind, manifest, asks_cert_manager, ours, secrets })
        };
        Self { survey, all: survey.targets.iter().filter_map(object).collect(), by_host }
    }

    /// How an object in the namespace routes the host, and that object's kind.
    pub fn routing(&self, namespace: &str, host: &String) -> Option<(TargetKind, HostRouting)> {
        let objects = self.by_host.get(&(namespace, host.as_str())).into_iter().flatten();
        let routings = objects.filter_map(|(kind, manifest)| {
            Some((*kind, adapter(*kind).routings(&self.survey.decoder, manifest, std::slice::from_ref(host)).pop()?))
        });
        routings.min_by_key(|(kind, routing)| (routing.obstacle.is_some(), *kind))
    }
}

fn hosts_of(route: &Manifest) -> Names {
    Names::new(adapter(TargetKind::Route).hosts(route).into_iter().map(str::to_lowercase))
}

/// The object with our annotation in place of cert-manager's.
fn asking(decoder: &Decoder, manifest: &Manifest) -> Manifest {
    let mut asking = manifest.clone();
    let annotations = &mut asking.metadata.annotations;
    annotations.retain(|key, _| !key.starts_with("cert-manager.io/") && !key.starts_with("acme.cert-manager.io/"));
    annotations.insert(decoder.annotation.clone(), "true".to_owned());
    asking
}

/// Adds where the certificates came from, so that a private CA's are not taken for someone else's and replaced.
fn add_issued_by(manifest: &mut Manifest, certificates: &[&Certificate<'_>]) {
    let earlier = annotations::pairs(manifest, ISSUED_BY).unwrap_or_default();
    let mut all = earlier.clone();
    all.extend(certificates.iter().filter_map(|it| it.issued_by.clone()));
    if all != earlier {
        let entries: Vec<_> = all.iter().map(|(signer, ca)| format!("{signer}={ca}")).collect();
        manifest.metadata.annotations.insert(ISSUED_BY.to_owned(), entries.join(","));
    }
}

fn read(decoder: &Decoder, kind: TargetKind, manifest: &Manifest, title: &str) -> Result<Target, Stays> {
    let target = adapter(kind).read(decoder, manifest).ok_or_else(|| format!("route-acme would pass over {title}"))?;
    match &target.fault {
        Some(fault) => Err(format!("route-acme would refuse {title}: {}", fault.cause.trim_end_matches('.'))),
        None => Ok(target),
    }
}

impl Object<'_> {
    pub fn resource(&self) -> Resource {
        adapter(self.kind).resource()
    }

    /// Whether it has its settings already: from an earlier run, through Git, or by hand.
    fn has_moved(&self) -> bool {
        self.ours.is_some() && (self.kind == TargetKind::AcmeCertificate || self.manifest.annotation(ISSUER).is_some())
    }

    /// Makes the object ask us for these certificates, which are those of its Secrets.
    pub fn claim(&self, decoder: &Decoder, certificates: &[&Certificate<'_>]) -> Result<Claim, Stays> {
        let title = title_of(self.resource(), self.manifest);
        let keeps_settings = self.has_moved() || (self.ours.is_some() && certificates.is_empty());
        let mut after =
            if keeps_settings { self.manifest.clone() } else { self.with_settings(decoder, certificates, &title)? };
        add_issued_by(&mut after, certificates);
        let target = read(decoder, self.kind, &after, &title)?;
        let has_certificate = |secret: &ObjectKey| certificates.iter().any(|it| it.secret == *secret);
        let extra =
            target.wants.iter().find(|want| !keeps_settings && !want.secret.as_ref().is_some_and(has_certificate));
        if let Some(want) = extra {
            return Err(format!("{title} also has a certificate for {}, which is not cert-manager's", want.names));
        }
        let (old, new) = (&self.manifest.metadata.annotations, &after.metadata.annotations);
        let write = (old != new).then(|| {
            let [patch, mut back] =
                [difference(old, new), difference(new, old)].map(|it| json!({"metadata": {"annotations": it}}));
            if self.ours.is_none() {
                back["metadata"]["annotations"][STATUS] = Value::Null;
            }
            Write::patch(Stage::Claim, self.resource(), self.manifest, patch, back)
        });
        Ok(Claim { title, target, write })
    }

    fn with_settings(
        &self,
        decoder: &Decoder,
        certificates: &[&Certificate<'_>],
        title: &str,
    ) -> Result<Manifest, Stays> {
        let [first, rest @ ..] = certificates else {
            return Err(format!("cert-manager has no Certificate for {title}"));
        };
        if rest.iter().any(|other| other.settings != first.settings) {
            return Err(format!("the Certificates of {title} differ in their issuer or settings"));
        }
        let mut after = asking(decoder, self.manifest);
        after.metadata.annotations.extend(first.settings.clone());
        let more = match self.kind {
            TargetKind::Route => route_settings(decoder, &after, first, title)?,
            TargetKind::Gateway => gateway_settings(self.manifest, certificates),
            _ => Labels::new(),
        };
        after.metadata.annotations.extend(more);
        Ok(after)
    }
}

/// What keeps a Route's names and Secret, and its key where it is.
fn route_settings(
    decoder: &Decoder,
    route: &Manifest,
    certificate: &Certificate<'_>,
    title: &str,
) -> Result<Labels, Stays> {
    let (target, mut settings) = (read(decoder, TargetKind::Route, route, title)?, Labels::new());
    let want = target.wants.first().ok_or_else(|| format!("{title} has no host yet"))?;
    let others = certificate.names.iter().filter(|name| !want.names.has(name)).chain(target.other_names());
    let others: Vec<_> = others.map(String::as_str).collect();
    if !others.is_empty() {
        settings.insert(ALT_NAMES.to_owned(), others.join(","));
    }
    if target.tls.external.is_none() {
        settings.insert(SECRET_NAME.to_owned(), certificate.secret.name.to_string());
        if want.delivery == Delivery::External {
            settings.insert(DELIVERY.to_owned(), "inline".to_owned());
        }
    }
    Ok(settings)
}

/// Skips the listeners that cert-manager passes over.
fn gateway_settings(gateway: &Manifest, certificates: &[&Certificate<'_>]) -> Labels {
    let has_certificate = |listener: &Value, secret: &Value| {
        let namespace = secret["namespace"].as_str().unwrap_or(&gateway.metadata.namespace);
        let is_it = |it: &&Certificate<'_>| *it.secret.namespace == *namespace && secret["name"] == *it.secret.name;
        certificates.iter().any(|it| is_it(it) && it.names.has(text(&listener["hostname"])))
    };
    let skipped = items(&gateway.spec["listeners"]).iter().filter(|listener| {
        items(&listener["tls"]["certificateRefs"]).iter().any(|secret| !has_certificate(listener, secret))
    });
    let names = skipped.map(|listener| text(&listener["name"])).collect::<Vec<_>>().join(",");
    Labels::from_iter((!names.is_empty()).then(|| (SKIP_LISTENERS.to_owned(), names)))
}

/// A new AcmeCertificate that says what the Certificate does.
pub fn acme_certificate(decoder: &Decoder, certificate: &Certificate<'_>) -> Result<Claim, Stays> {
    let mut spec = json!({"dnsNames": certificate.names.to_vec(), "secretName": certificate.secret.name});
    for (path, key) in settings::fields() {
        let Some(typed) = certificate.settings.get(key) else { continue };
        let value = match key {
            annotations::SECRET_FORMATS => typed.split(',').collect(),
            annotations::SECRET_LABELS | annotations::SECRET_ANNOTATIONS => typed.parse().unwrap_or_default(),
            _ => json!(typed),
        };
        *path.split('/').skip(1).fold(&mut spec, |parent, field| &mut parent[field]) = value;
    }
    let mut manifest = Manifest { spec, ..Manifest::default() };
    let theirs = &certificate.theirs.metadata;
    (manifest.metadata.namespace, manifest.metadata.name) = (theirs.namespace.clone(), theirs.name.clone());
    add_issued_by(&mut manifest, &[certificate]);
    let title = title_of(Resource::CERTIFICATE, &manifest);
    let target = read(decoder, TargetKind::AcmeCertificate, &manifest, &title)?;
    let metadata =
        json!({"name": theirs.name, "namespace": theirs.namespace, "annotations": manifest.metadata.annotations});
    let write =
        Write::create(Stage::Claim, Resource::CERTIFICATE, json!({"metadata": metadata, "spec": manifest.spec}));
    Ok(Claim { title, target, write: Some(write) })
}
