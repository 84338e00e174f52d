//! Certificates and keys as text.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::crypto::aws_lc_rs::sign::{any_ecdsa_type, any_supported_type};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha2::{Digest, Sha256};
use x509_parser::der_parser::parse_der;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate};
use x509_parser::public_key::{PublicKey, RSAPublicKey};

use crate::model::text::printable;
use crate::model::{Certificate, KeyAlgorithm, Names, Presented, Time, normal_host, short_digest};

/// The size limit for a chain and its key together. Real ones are far smaller.
const MAX_PEM: usize = 128 * 1024;

/// A chain and its private key. It does not derive `Debug`, so that the key cannot be logged.
#[derive(Clone, PartialEq)]
pub struct KeyPairPem {
    pub chain: String,
    pub key: String,
}

/// How a private key is checked against its certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyCheck {
    /// Compares only the public part of an RSA key. Lists use this, since thousands of full checks would slow a start.
    PublicKeysOnly,
    /// aws-lc loads the key, as a router would. Every pair passes this before we adopt or write it.
    Full,
}

/// The certificates in a PEM text. None if there are none, or if any fails to parse.
pub fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().ok()?;
    (!all.is_empty() && all.iter().all(|der| X509Certificate::from_der(der).is_ok())).then_some(all)
}

/// The first private key in a text that may also hold certificates. A key with no END line runs to the end of the text.
pub fn key_block(pem: &str) -> Option<&str> {
    const MARK: &str = "PRIVATE KEY-----";
    let mut marks = pem.match_indices(MARK).map(|(at, _)| at);
    let start = pem[..marks.next()?].rfind("-----BEGIN")?;
    let end = marks.next().map_or(pem.len(), |at| at + MARK.len());
    Some(&pem[start..pem.len() - pem[end..].trim_start().len()])
}

/// The common name of the root that a chain leads to.
pub fn root_name(chain: &str) -> Option<String> {
    let last = certificates(chain)?.pop()?;
    let (_, top) = X509Certificate::from_der(&last).ok()?;
    top.issuer().iter_common_name().next()?.as_str().ok().map(str::to_owned)
}

/// Describes the leaf, if a router would accept the pair; otherwise says why not.
pub fn inspect(chain: &str, key: &str, check: KeyCheck) -> Result<Certificate, &'static str> {
    if chain.len() + key.len() > MAX_PEM {
        return Err("is larger than 128 KiB");
    }
    let chain = certificates(chain).ok_or("is not a chain of PEM certificates")?;
    let (_, leaf) = X509Certificate::from_der(&chain[0]).map_err(|_| "cannot be parsed")?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "has no private key")?;
    let public_key = leaf.public_key().parsed();
    if !is_key_for(&key, leaf.public_key().raw, public_key.as_ref().ok(), check)? {
        return Err("does not match the key");
    }
    if !matches!(public_key, Ok(PublicKey::RSA(_) | PublicKey::EC(_))) {
        return Err("has a key that is neither RSA nor ECDSA");
    }
    Ok(Certificate { not_after: expiry_of(&chain), ..describe_leaf(&chain[0], &leaf) })
}

/// When the chain stops verifying: the first expiry on the way from the leaf to the root.
pub fn expiry_of(chain: &[CertificateDer<'_>]) -> Time {
    let all: Vec<_> = chain.iter().take(10).filter_map(|der| Some(X509Certificate::from_der(der).ok()?.1)).collect();
    let expiry = |it: &X509Certificate<'_>| it.validity().not_after.timestamp();
    let path = std::iter::successors(all.first(), |below| {
        let is_issuer = |it: &&X509Certificate<'_>| it.subject().as_raw() == below.issuer().as_raw();
        // Clients use their own copy of a root.
        all[1..]
            .iter()
            .filter(is_issuer)
            .max_by_key(|it| expiry(it))
            .filter(|it| it.subject().as_raw() != it.issuer().as_raw())
    });
    // A cross-signed root that had expired before the leaf was issued is a leftover, which clients pass over.
    let is_leftover = |(depth, it): &(usize, &X509Certificate<'_>)| {
        *depth > 1 && expiry(it) < all[0].validity().not_before.timestamp()
    };
    let first = path.take(all.len()).enumerate().filter(|link| !is_leftover(link)).map(|(_, it)| expiry(it)).min();
    Time::from_unix_seconds(first.unwrap_or_default())
}

/// Of the certificates in `text`, those whose serial numbers are wanted.
pub fn with_serials(text: &str, is_wanted: impl Fn(&str) -> bool) -> String {
    let all = CertificateDer::pem_slice_iter(text.as_bytes()).flatten();
    let wanted = all.filter(|der| presented(der).is_some_and(|it| is_wanted(&it.certificate.serial)));
    wanted.map(|der| ::pem::encode(&::pem::Pem::new("CERTIFICATE", der.to_vec()))).collect()
}

/// Describes the first certificate of a chain whose key is not at hand.
pub fn leaf(chain: &str) -> Option<Certificate> {
    Some(presented(certificates(chain)?.first()?)?.certificate)
}

/// Describes a certificate whose key is not at hand.
pub fn presented(der: &[u8]) -> Option<Presented> {
    let (_, leaf) = X509Certificate::from_der(der).ok()?;
    let issued_by = printable(&leaf.issuer().to_string(), 150);
    Some(Presented { certificate: describe_leaf(der, &leaf), issued_by, names_left_out: 0 })
}

fn describe_leaf(der: &[u8], leaf: &X509Certificate<'_>) -> Certificate {
    let key_algorithm = match leaf.public_key().parsed() {
        Ok(PublicKey::RSA(key)) => {
            [(2048, KeyAlgorithm::Rsa2048), (3072, KeyAlgorithm::Rsa3072), (4096, KeyAlgorithm::Rsa4096)]
                .into_iter()
                .find_map(|(bits, algorithm)| (key.key_size() == bits).then_some(algorithm))
        }
        Ok(PublicKey::EC(point)) => [(256, KeyAlgorithm::EcdsaP256), (384, KeyAlgorithm::EcdsaP384)]
            .into_iter()
            .find_map(|(bits, algorithm)| (point.key_size() == bits).then_some(algorithm)),
        _ => None,
    };
    let mut names = Vec::new();
    // 53 bits, so that every JSON reader keeps the number as it is.
    let key_id = Sha256::digest(&leaf.public_key().subject_public_key.data)
        .first_chunk()
        .map_or(0, |it| u64::from_be_bytes(*it) >> 11);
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
    Certificate {
        fingerprint: short_digest(&[der]),
        serial: printable(&leaf.serial.to_str_radix(16), 128),
        names: Names::new(names),
        not_before: Time::from_unix_seconds(leaf.validity().not_before.timestamp()),
        not_after: Time::from_unix_seconds(leaf.validity().not_after.timestamp()),
        key_algorithm,
        ari_id: ari_id.filter(|id| id.len() <= 200),
        key_id,
        self_signed: leaf.issuer().as_raw() == leaf.subject().as_raw(),
    }
}

fn is_key_for(
    key: &PrivateKeyDer<'_>,
    public_der: &[u8],
    public: Option<&PublicKey<'_>>,
    check: KeyCheck,
) -> Result<bool, &'static str> {
    // Try the certificate's key type first, since each attempt to load the key checks all of it.
    let likely = match public {
        Some(PublicKey::RSA(public)) if check == KeyCheck::PublicKeysOnly && has_public_key(key, public) => {
            return Ok(true);
        }
        Some(PublicKey::EC(_)) => any_ecdsa_type(key).ok(),
        _ => None,
    };
    let signer = likely.or_else(|| any_supported_type(key).ok()).ok_or("has a key of an unknown kind")?;
    Ok(signer.public_key().is_some_and(|own| own.as_ref() == public_der))
}

/// Whether an RSA private key contains this public key.
/// Its first fields are a version, the modulus and the public exponent (RFC 8017 appendix A.1.2).
fn has_public_key(key: &PrivateKeyDer<'_>, public: &RSAPublicKey<'_>) -> bool {
    fn field(sequence: &[u8], position: usize) -> Option<&[u8]> {
        parse_der(sequence).ok()?.1.as_sequence().ok()?.get(position)?.as_slice().ok()
    }
    let pkcs1 = match key {
        PrivateKeyDer::Pkcs8(wrapped) => field(wrapped.secret_pkcs8_der(), 2),
        _ => Some(key.secret_der()),
    };
    pkcs1.is_some_and(|pkcs1| (field(pkcs1, 1), field(pkcs1, 2)) == (Some(public.modulus), Some(public.exponent)))
}

impl KeyPairPem {
    pub fn inspect(&self) -> Result<Certificate, &'static str> {
        inspect(&self.chain, &self.key, KeyCheck::Full)
    }
}

/// The certificates alone, each once, in clean PEM. Anything else in the text could fail a router's check.
pub fn clean_chain(pem: &str) -> Option<String> {
    let (all, mut seen) = (certificates(pem)?, BTreeSet::<&[u8]>::new());
    let encode = |der: &CertificateDer<'_>| ::pem::encode_config(&::pem::Pem::new("CERTIFICATE", &**der), UNIX_LINES);
    Some(all.iter().filter(|der| seen.insert(der)).map(encode).collect())
}

const UNIX_LINES: ::pem::EncodeConfig = ::pem::EncodeConfig::new().set_line_ending(::pem::LineEnding::LF);

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256, RsaKeySize};

    use super::*;

    /// The length of the header that PKCS#8 puts before an RSA key of the usual sizes.
    const PKCS8_HEADER: usize = 26;

    #[test]
    fn a_list_compares_public_keys_and_only_the_full_check_finds_a_damaged_private_part() {
        let generate = || KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048).unwrap();
        let own = generate();
        let chain = CertificateParams::new(["shop.test".to_owned()]).unwrap().self_signed(&own).unwrap().pem();
        let mut damaged = own.serialize_der();
        *damaged.last_mut().unwrap() ^= 1;
        for (case, der, passes) in [
            ("the certificate's own key passes both", own.serialize_der(), [true, true]),
            ("another key passes neither", generate().serialize_der(), [false, false]),
            ("a key that is cut short passes neither", own.serialize_der()[..600].to_vec(), [false, false]),
            ("a damaged private part fails the full check", damaged, [true, false]),
        ] {
            for (label, der) in [("PRIVATE KEY", &der[..]), ("RSA PRIVATE KEY", &der[PKCS8_HEADER..])] {
                let key = ::pem::encode(&::pem::Pem::new(label, der));
                let passed =
                    [KeyCheck::PublicKeysOnly, KeyCheck::Full].map(|check| inspect(&chain, &key, check).is_ok());
                assert_eq!(passed, passes, "{case}, as {label}");
            }
        }
    }
}
