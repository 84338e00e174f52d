//! Which roots a certificate's chain leads to.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;

use super::roots::Roots;
use crate::api::pem;
use crate::model::{ChainVerification, DefaultCertificate, Names, Time, Trust, seconds};

pub struct ChainVerifier(pub(super) Arc<Roots>);

impl ChainVerifier {
    pub fn new(trust_bundle: Option<PathBuf>) -> Self {
        Self(Roots::new(trust_bundle).into())
    }

    /// Judges a router's default certificate by the `chains` that its replicas present.
    /// All must be trusted, and the one that expires first counts.
    pub fn judge_default(&self, chains: &[Vec<CertificateDer<'static>>], now: Time) -> DefaultCertificate {
        let roots = self.0.with(None);
        let trusted = |chain: &Vec<CertificateDer<'static>>| {
            let mut leaf = pem::presented(chain.first()?)?.certificate;
            leaf.drop_excess_names(&Names::default());
            leads_to(chain, &roots, now.max(leaf.not_before)).then_some(leaf)
        };
        match chains.iter().map(trusted).collect::<Option<Vec<_>>>() {
            Some(leaves) => leaves
                .into_iter()
                .min_by_key(|leaf| leaf.not_after)
                .map_or(DefaultCertificate::Unreachable, |leaf| DefaultCertificate::Trusted(leaf.into())),
            None => DefaultCertificate::Untrusted,
        }
    }

    /// Finds which roots the chain leads to. None if the chain does not parse.
    pub fn verify(&self, chain: &str, ca_bundle: Option<&str>, now: Time) -> Option<ChainVerification> {
        let chain = pem::certificates(chain)?;
        let leaf = pem::presented(&chain[0])?;
        // Verify no earlier than `not_before`, since the CA's clock may be a little ahead of ours.
        let at = now.max(leaf.certificate.not_before);
        let mut issuers_own = RootCertStore::empty();
        issuers_own.add_parsable_certificates(ca_bundle.and_then(pem::certificates).unwrap_or_default());
        let trust = if leads_to(&chain, &self.0.with(None), at) {
            Trust::OurRoots
        } else if leads_to(&chain, &issuers_own, at) {
            Trust::IssuerBundle
        } else {
            Trust::Untrusted
        };
        Some(ChainVerification { issued_by: leaf.issued_by, trust })
    }
}

fn leads_to(chain: &[CertificateDer<'_>], roots: &RootCertStore, at: Time) -> bool {
    let at = UnixTime::since_unix_epoch(seconds(at.unix_seconds().unsigned_abs()));
    let algorithms = rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms.all;
    ParsedCertificate::try_from(&chain[0])
        .is_ok_and(|leaf| verify_server_cert_signed_by_trust_anchor(&leaf, roots, &chain[1..], at, algorithms).is_ok())
}
