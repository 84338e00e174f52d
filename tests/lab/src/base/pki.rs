//! Making certificates for the lab's own servers and fixtures, and reading those of others.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;
use x509_parser::extensions::GeneralName;
use x509_parser::public_key::PublicKey;

/// A CA that signs whatever it is asked to.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A chain and its key, in PEM.
#[derive(Clone, Debug)]
pub struct Identity {
    pub chain: String,
    pub key: String,
}

/// For the lab's own plumbing, which makes thousands of handshakes. rcgen's default, P-384, costs several times as much.
pub fn fast_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).expect("a key")
}

impl Authority {
    pub fn new(name: &str) -> Self {
        Self::with_key(name, KeyPair::generate().expect("a key"))
    }

    pub(crate) fn with_key(name: &str, key: KeyPair) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, key).expect("a root"))
    }

    pub fn root(&self) -> String {
        self.0.pem()
    }

    /// A certificate for a DNS name or IP address, made yesterday and good for 89 more days.
    pub fn issue(&self, name: &str) -> Identity {
        self.issue_valid(name, -1..89)
    }

    /// The same, valid over a range of days from now.
    pub fn issue_valid(&self, name: &str, days: Range<i64>) -> Identity {
        self.issue_for_key(name, days, &KeyPair::generate().expect("a key"))
    }

    /// A certificate for one of the lab's own servers.
    pub(crate) fn issue_to_server(&self, name: &str) -> Identity {
        self.issue_for_key(name, -1..89, &fast_key())
    }

    /// Like `issue`, for several names and with a P-256 key.
    pub fn issue_for_names(&self, names: &[&str]) -> Identity {
        self.sign(names, -1..89, &fast_key())
    }

    pub fn issue_for_key(&self, name: &str, days: Range<i64>, key: &KeyPair) -> Identity {
        self.sign(&[name], days, key)
    }

    fn sign(&self, names: &[&str], days: Range<i64>, key: &KeyPair) -> Identity {
        let day = |days: i64| {
            let seconds = Timestamp::now().as_second() + days * 86_400;
            rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.unsigned_abs())
        };
        let mut params =
            CertificateParams::new(Vec::from_iter(names.iter().map(|it| it.to_string()))).expect("a valid name");
        params.distinguished_name = rcgen::DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "Lab");
        params.use_authority_key_identifier_extension = true;
        (params.not_before, params.not_after) = (day(days.start), day(days.end));
        let leaf = params.signed_by(key, &self.0).expect("a certificate");
        Identity { chain: leaf.pem() + &self.root(), key: key.serialize_pem() }
    }
}

impl Identity {
    /// Fails unless all of the chain parses and the key is the leaf's.
    pub fn load(&self) -> Result<Arc<CertifiedKey>> {
        Certificate::chain(&self.chain)?;
        let chain = CertificateDer::pem_slice_iter(self.chain.as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).context("no private key")?;
        Ok(Arc::new(CertifiedKey::from_der(chain, key, &default_provider())?))
    }

    /// Whether its chain leads to one of these roots, at the time at which it became valid.
    pub fn leads_to(&self, roots: &str) -> bool {
        let mut store = rustls::RootCertStore::empty();
        store.add_parsable_certificates(CertificateDer::pem_slice_iter(roots.as_bytes()).flatten());
        let chain: Vec<_> = CertificateDer::pem_slice_iter(self.chain.as_bytes()).flatten().collect();
        let since = std::time::Duration::from_secs(self.certificate().not_before.unsigned_abs());
        let algorithms = rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms.all;
        let at = rustls::pki_types::UnixTime::since_unix_epoch(since);
        rustls::server::ParsedCertificate::try_from(&chain[0]).is_ok_and(|leaf| {
            rustls::client::verify_server_cert_signed_by_trust_anchor(&leaf, &store, &chain[1..], at, algorithms)
                .is_ok()
        })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        server_config(self.load().expect("a sound key pair")).into()
    }

    pub fn certificate(&self) -> Certificate {
        Certificate::leaf(&self.chain).expect("a certificate")
    }
}

pub fn server_config(key: Arc<CertifiedKey>) -> Arc<ServerConfig> {
    Arc::new(
        ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the provider's own versions")
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
    )
}

/// What tests ask about a certificate. Times are Unix seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    /// In lower-case hexadecimal, without leading zeros.
    pub serial: String,
    pub names: Vec<String>,
    pub subject: String,
    pub issuer: String,
    pub not_before: i64,
    pub not_after: i64,
    /// As the `key-algorithm` annotation spells it.
    pub key_algorithm: String,
    pub public_key: String,
}

impl Certificate {
    pub fn leaf(pem: &str) -> Result<Self> {
        Ok(Self::chain(pem)?.swap_remove(0))
    }

    pub fn chain(pem: &str) -> Result<Vec<Self>> {
        let chain: Vec<Self> =
            CertificateDer::pem_slice_iter(pem.as_bytes()).map(|der| Self::from_der(&der?)).collect::<Result<_>>()?;
        ensure!(!chain.is_empty(), "no certificate");
        Ok(chain)
    }

    pub fn from_der(der: &[u8]) -> Result<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der)?;
        let alternatives = certificate.subject_alternative_name()?;
        let names =
            alternatives.iter().flat_map(|extension| &extension.value.general_names).filter_map(|name| match name {
                GeneralName::DNSName(name) => Some(name.to_lowercase()),
                _ => None,
            });
        let key_algorithm = match certificate.public_key().parsed()? {
            PublicKey::RSA(key) => format!("rsa-{}", key.key_size()),
            PublicKey::EC(point) => format!("ecdsa-p{}", point.key_size()),
            _ => "other".into(),
        };
        Ok(Self {
            serial: hex_number(certificate.raw_serial()),
            names: names.collect(),
            subject: certificate.subject().to_string(),
            issuer: certificate.issuer().to_string(),
            not_before: certificate.validity().not_before.timestamp(),
            not_after: certificate.validity().not_after.timestamp(),
            key_algorithm,
            public_key: hex_number(&certificate.public_key().subject_public_key.data),
        })
    }
}

pub(crate) fn hex_number(bytes: &[u8]) -> String {
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    digits.trim_start_matches('0').into()
}
