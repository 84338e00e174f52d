//! The evidence in the cluster of where a certificate came from. A tenant can forge all of it, but harms only itself.

use std::sync::Arc;

use arcstr::ArcStr;

use crate::engine::cache::Cache;
use crate::engine::shared::Shared;
use crate::model::{
    Certificate, ChainVerification, Choice, Current, Issuer, Record, Target, Trust, is_staging_url, origin,
};

/// The evidence in one namespace.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub cache: &'a Cache,
    pub namespace: &'a ArcStr,
}

/// The URL in a target's status, if it is that of the order for this certificate.
pub fn order_url<'t>(target: &'t Target, certificate: &Certificate) -> Option<&'t str> {
    target.status.order_url_of(certificate)
}

/// A URL at the CA that made the certificate: that of an order, or else what `issued-by` says.
/// A status describes only one of an Ingress's certificates, so the order of another that the same key signed will do.
pub fn url_at_same_ca<'t>(
    cache: &Cache,
    shared: &Shared,
    target: &'t Target,
    certificate: &Certificate,
) -> Option<&'t str> {
    let held = target.wants.iter().filter_map(|want| shared.secrets.certificate_for(cache, want));
    let mut alike =
        held.filter(|held| held.authority_key().is_some() && held.authority_key() == certificate.authority_key());
    let annotated = || target.settings.issued_by.get(certificate.signer()).map(String::as_str);
    order_url(target, certificate).or_else(|| alike.find_map(|held| order_url(target, &held))).or_else(annotated)
}

impl<'a> Evidence<'a> {
    pub fn record_holding(self, certificate: &Certificate) -> Option<&'a Record> {
        self.cache.record_holding(self.namespace, certificate)
    }

    /// Whether a record says that we or openshift-acme ordered the certificate. `own` need not be stored yet.
    pub fn was_ordered(self, own: &Record, certificate: &Certificate) -> bool {
        self.cache
            .records_near(self.namespace, certificate)
            .chain([own])
            .any(|record| record.has_ordered(&certificate.serial))
    }

    /// The directory of an issuer whose CA signed both this certificate and one that we ordered, with the same key.
    pub fn directory_by_chain(self, certificate: &Certificate) -> Option<&'a str> {
        let mut directories =
            self.cache.issuers_for(self.namespace).into_iter().filter_map(|issuer| issuer.directory());
        directories.find(|directory| self.cache.index.has_signed_for(certificate, directory))
    }

    /// The issuers for a CA, given as a directory or as an origin.
    pub fn issuers_at(self, ca: &str) -> impl Iterator<Item = &'a Arc<Issuer>> {
        let issuers = self.cache.issuers_for(self.namespace).into_iter();
        issuers.filter(move |issuer| issuer.directory().is_some_and(|directory| is_at(directory, ca)))
    }

    /// Whether the CA is a production one. A CA of which nothing is known counts as one.
    pub fn is_production_ca(self, ca: &str, choice: Option<&Choice>) -> bool {
        if let Some(choice) = choice.filter(|choice| is_at(&choice.directory, ca)) {
            return !choice.is_staging();
        }
        self.issuers_at(ca).map(|issuer| !issuer.staging).max().unwrap_or(!is_staging_url(ca))
    }

    pub fn is_production(self, current: &Current, choice: Option<&Choice>) -> bool {
        match ca_of(current) {
            Some(ca) => self.is_production_ca(ca, choice),
            None => current.provenance.iter().flat_map(|provenance| &provenance.chain).all(may_be_production),
        }
    }

    /// The name of the issuer that the evidence credits with the certificate, or else its X.509 issuer.
    pub fn issued_by(self, current: &Current, choice: Option<&Choice>) -> Option<String> {
        let credited = ca_of(current).and_then(|ca| {
            let chosen = choice.filter(|choice| is_at(&choice.directory, ca)).map(|choice| &choice.issuer);
            let by_fallback = current.fallback.as_ref().map(|fallback| &fallback.issuer);
            by_fallback.or(chosen).or_else(|| self.issuers_at(ca).next().map(|issuer| &issuer.key))
        });
        let by_chain = || Some(current.provenance.as_ref()?.chain.as_ref()?.issued_by.clone());
        credited.map(|issuer| issuer.name.to_string()).or_else(by_chain).or_else(|| ca_of(current).map(str::to_owned))
    }
}

/// Whether the chain may be from a production CA.
/// An untrusted one may be a company's own, so it counts unless it has Let's Encrypt's staging mark.
fn may_be_production(chain: &ChainVerification) -> bool {
    match chain.trust {
        Trust::OurRoots => true,
        // Such a chain is from the issuer chosen for it, and the record remembers that choice.
        Trust::IssuerBundle => false,
        Trust::Untrusted => !chain.issued_by.contains("(STAGING)"),
    }
}

fn is_at(directory: &str, ca: &str) -> bool {
    directory == ca || origin(directory) == ca
}

/// The directory or the origin of the CA that made the certificate, if that is known.
pub fn ca_of(current: &Current) -> Option<&str> {
    current.provenance.as_ref().map_or(current.directory.as_deref(), |provenance| provenance.ca.as_deref())
}
