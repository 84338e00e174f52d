//! The root certificates by which we verify CAs and DNS providers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::model::{Duration, seconds};

const SYSTEM_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// How long the roots are cached. Reading them takes milliseconds, and each DNS job and adoption needs them.
/// The time is short so that a changed bundle needs no restart.
const KEPT: Duration = seconds(5);

/// The system's roots and those of `--trust-bundle`.
pub struct Roots {
    trust_bundle: Option<PathBuf>,
    kept: Mutex<Option<(Arc<RootCertStore>, Instant)>>,
}

impl Roots {
    pub fn new(trust_bundle: Option<PathBuf>) -> Self {
        Self { trust_bundle, kept: Mutex::default() }
    }

    /// The roots, plus those in an issuer's `ca_bundle`.
    pub fn with(&self, ca_bundle: Option<&str>) -> Arc<RootCertStore> {
        let mut kept = self.kept.lock();
        kept.take_if(|(_, read)| read.elapsed() > KEPT);
        let mut store = kept.get_or_insert_with(|| (self.read().into(), Instant::now())).0.clone();
        drop(kept);
        if let Some(pem) = ca_bundle {
            Arc::make_mut(&mut store).add_parsable_certificates(parse_roots(pem.as_bytes()));
        }
        store
    }

    fn read(&self) -> RootCertStore {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        // Add the system's bundle ourselves, since the library reads SSL_CERT_FILE in place of it.
        if std::env::var_os("SSL_CERT_FILE").is_some() {
            store.add_parsable_certificates(parse_roots(&std::fs::read(SYSTEM_BUNDLE).unwrap_or_default()));
        }
        if let Some(path) = &self.trust_bundle {
            match std::fs::read(path) {
                Ok(pem) => _ = store.add_parsable_certificates(parse_roots(&pem)),
                Err(error) => tracing::warn!(path = %path.display(), %error, "cannot read --trust-bundle"),
            }
        }
        store
    }
}

fn parse_roots(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issuers_own_root_is_trusted_for_no_other_issuer() {
        let (roots, own) = (Roots::new(None), rcgen::generate_simple_self_signed([]).unwrap().cert.pem());

        let [before, with, after] = [None, Some(&*own), None].map(|bundle| roots.with(bundle).len());

        assert_eq!((with, after), (before + 1, before));
    }
}
