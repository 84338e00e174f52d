//! Making keys and certificate requests.

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, RsaKeySize};

use crate::model::{Diagnostic, KeyAlgorithm, Names, Reason};

fn failed(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(
        Reason::CertificateRejected,
        format!("The key cannot be made or used: {error}"),
        "It is tried again",
    )
}

/// Generates a private key, as PKCS#8 PEM.
pub async fn generate(algorithm: KeyAlgorithm) -> Result<String, Diagnostic> {
    let size = match algorithm {
        KeyAlgorithm::EcdsaP256 => return pem(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)),
        KeyAlgorithm::EcdsaP384 => return pem(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384)),
        KeyAlgorithm::Rsa2048 => RsaKeySize::_2048,
        KeyAlgorithm::Rsa3072 => RsaKeySize::_3072,
        KeyAlgorithm::Rsa4096 => RsaKeySize::_4096,
    };
    let make = move || pem(KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size));
    tokio::task::spawn_blocking(make).await.map_err(failed)?
}

fn pem(key: Result<KeyPair, rcgen::Error>) -> Result<String, Diagnostic> {
    key.map(|key| key.serialize_pem()).map_err(failed)
}

/// Builds a CSR, in DER. The common name is optional, since it holds only 64 bytes and most CAs choose one themselves.
pub fn request(key_pem: &str, names: &Names, with_common_name: bool) -> Result<Vec<u8>, Diagnostic> {
    let key = KeyPair::from_pem(key_pem).map_err(failed)?;
    let mut parameters = CertificateParams::new(names.to_vec()).map_err(failed)?;
    parameters.distinguished_name = DistinguishedName::new();
    if let Some(name) = names.iter().find(|name| with_common_name && name.len() <= 64) {
        parameters.distinguished_name.push(DnType::CommonName, name);
    }
    Ok(parameters.serialize_request(&key).map_err(failed)?.der().to_vec())
}
