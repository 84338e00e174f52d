//! The certificate of the metrics server. It is read for each handshake, so a rotated one is served at once.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

/// Serves `tls.crt` and `tls.key` from the folder. Fails unless they are a sound pair now.
pub fn acceptor(folder: &Path) -> anyhow::Result<TlsAcceptor> {
    let last = Mutex::new(Last { sound: load(folder)?, problem: None });
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Reloading { folder: folder.to_owned(), last }));
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct Reloading {
    folder: PathBuf,
    last: Mutex<Last>,
}

#[derive(Debug)]
struct Last {
    sound: Arc<CertifiedKey>,
    /// What was logged about the files, so that it is not logged again for each scrape.
    problem: Option<String>,
}

impl ResolvesServerCert for Reloading {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (loaded, mut last) = (load(&self.folder), self.last.lock());
        match loaded.map_err(|error| format!("{error:#}")) {
            Ok(sound) => *last = Last { sound, problem: None },
            Err(problem) if last.problem.as_ref() == Some(&problem) => {}
            Err(problem) => {
                tracing::warn!("The metrics keep their earlier certificate: {problem}");
                last.problem = Some(problem);
            }
        }
        Some(last.sound.clone())
    }
}

fn load(folder: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let (chain_file, key_file) = (folder.join("tls.crt"), folder.join("tls.key"));
    let read = |file: &Path| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&read(&chain_file)?).flatten().collect();
    ensure!(!chain.is_empty(), "{} holds no certificate in PEM", chain_file.display());
    // Drop the parser's message, since it could quote the key.
    let key = PrivateKeyDer::from_pem_slice(&read(&key_file)?)
        .map_err(|_| anyhow!("{} holds no unencrypted private key in PEM", key_file.display()))?;
    let pair = CertifiedKey::from_der(chain, key, &default_provider());
    pair.map(Arc::new).with_context(|| format!("tls.crt and tls.key in {} are not a pair", folder.display()))
}
