//! Certificates and keys as text.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::crypto::aws_lc_rs::sign::{any_ecdsa_type, any_supported_type};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate};
use x509_parser::public_key::PublicKey;

use super::rsa;
use crate::model::{Certificate, KeyAlgorithm, Names, Time, normal_host, short_digest};

/// Far more than any chain with its key.
const MAX_PEM: usize = 128 * 1024;

/// A chain and its private key. No `Debug`.
#[derive(Clone, PartialEq)]
pub struct KeyPairPem {
    pub chain: String,
    pub key: String,
}

/// None unless there is at least one and all of them parse.
pub fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().ok()?;
    (!all.is_empty() && all.iter().all(|der| X509Certificate::from_der(der).is_ok())).then_some(all)
}

/// The common name of the root that a chain leads to.
pub fn root_name(chain: &str) -> Option<String> {
    let last = certificates(chain)?.pop()?;
    let (_, top) = X509Certificate::from_der(&last).ok()?;
    top.issuer().iter_common_name().next()?.as_str().ok().map(str::to_owned)
}

/// Describes the leaf, if a router would accept the pair; otherwise says why not.
pub fn inspect(chain: &str, key: &str) -> Result<Certificate, &'static str> {
    if chain.len() + key.len() > MAX_PEM {
        return Err("is larger than 128 KiB");
    }
    let chain = certificates(chain).ok_or("is not a chain of PEM certificates")?;
    let (_, leaf) = X509Certificate::from_der(&chain[0]).map_err(|_| "cannot be parsed")?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "has no private key")?;
    let public_key = leaf.public_key().parsed();
    if !is_key_for(&key, leaf.public_key().raw, public_key.as_ref().ok())? {
        return Err("does not match the key");
    }
    let key_algorithm = match public_key {
        Ok(PublicKey::RSA(key)) => {
            [(2048, KeyAlgorithm::Rsa2048), (3072, KeyAlgorithm::Rsa3072), (4096, KeyAlgorithm::Rsa4096)]
                .into_iter()
                .find_map(|(bits, algorithm)| (key.key_size() == bits).then_some(algorithm))
        }
        Ok(PublicKey::EC(point)) => [(256, KeyAlgorithm::EcdsaP256), (384, KeyAlgorithm::EcdsaP384)]
            .into_iter()
            .find_map(|(bits, algorithm)| (point.key_size() == bits).then_some(algorithm)),
        _ => return Err("has a key that is neither RSA nor ECDSA"),
    };
    let mut names = Vec::new();
    let mut ari_id = None;
    for extension in leaf.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::SubjectAlternativeName(alternatives) => {
                names.extend(alternatives.general_names.iter().filter_map(|name| match name {
                    GeneralName::DNSName(name) => normal_host(name).ok(),
                    _ => None,
                }));
            }
            ParsedExtension::AuthorityKeyIdentifier(authority) => {
                let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
                ari_id = authority
                    .key_identifier
                    .as_ref()
                    .map(|id| format!("{}.{}", encode(id.0), encode(leaf.raw_serial())));
            }
            _ => {}
        }
    }
    Ok(Certificate {
        fingerprint: short_digest(&[&chain[0]]),
        serial: leaf.serial.to_str_radix(16),
        names: Names::new(names),
        not_before: Time::from_unix_seconds(leaf.validity().not_before.timestamp()),
        not_after: Time::from_unix_seconds(leaf.validity().not_after.timestamp()),
        key_algorithm,
        ari_id: ari_id.filter(|id| id.len() <= 200),
        self_signed: leaf.issuer().as_raw() == leaf.subject().as_raw(),
    })
}

/// The likely kind of key comes first: each try checks the whole key, and a start does this for every Route.
fn is_key_for(
    key: &PrivateKeyDer<'_>,
    public_der: &[u8],
    public: Option<&PublicKey<'_>>,
) -> Result<bool, &'static str> {
    let likely = match public {
        Some(PublicKey::RSA(_)) if rsa::is_surely_key_for(key, public_der) => return Ok(true),
        Some(PublicKey::EC(_)) => any_ecdsa_type(key).ok(),
        _ => None,
    };
    let signer = likely.or_else(|| any_supported_type(key).ok()).ok_or("has a key of an unknown kind")?;
    Ok(signer.public_key().is_some_and(|own| own.as_ref() == public_der))
}

impl KeyPairPem {
    pub fn inspect(&self) -> Result<Certificate, &'static str> {
        inspect(&self.chain, &self.key)
    }
}

/// The certificates alone, each once, in clean PEM. Anything else in the text could fail a router's check.
pub fn clean_chain(pem: &str) -> Option<String> {
    let mut seen = Vec::new();
    let mut chain = String::new();
    for der in certificates(pem)? {
        if !seen.contains(&der) {
            chain += &::pem::encode_config(&::pem::Pem::new("CERTIFICATE", &*der), UNIX_LINES);
            seen.push(der);
        }
    }
    Some(chain)
}

const UNIX_LINES: ::pem::EncodeConfig = ::pem::EncodeConfig::new().set_line_ending(::pem::LineEnding::LF);
