//! A pair as a PKCS #12 keystore, for Java and .NET.

use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, Pkcs12ImportPolicy, PrivateKey, PrivateKeyChain};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::pem::{self, KeyPairPem};

/// Builds the keystore. None if the pair cannot be read.
pub fn pkcs12(pair: &KeyPairPem, alias: &str, password: &str) -> Option<Vec<u8>> {
    let chain = certificates(&pair.chain)?;
    let key = PrivateKey::from_der(&pkcs8(&pair.key)?).ok()?;
    let mut store = KeyStore::new();
    store.add_entry(alias, KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new(alias, key, chain)));
    store.writer(password).write().ok()
}

/// Builds a store of trusted certificates. The first has the alias `ca`, as in cert-manager's.
pub fn truststore(authorities: &str, password: &str) -> Option<Vec<u8>> {
    let mut store = KeyStore::new();
    for (position, certificate) in certificates(authorities).unwrap_or_default().into_iter().enumerate() {
        let alias = if position == 0 { "ca".to_owned() } else { format!("ca-{position}") };
        store.add_entry(&alias, KeyStoreEntry::Certificate(certificate));
    }
    store.writer(password).write().ok()
}

pub fn opens(keystore: &[u8], password: &str) -> bool {
    KeyStore::from_pkcs12(keystore, password, Pkcs12ImportPolicy::Raw).is_ok()
}

fn certificates(chain: &str) -> Option<Vec<Certificate>> {
    pem::certificates(chain)?.iter().map(|der| Certificate::from_der(der).ok()).collect()
}

/// Converts a key to PKCS #8. An adopted key may be in PKCS #1 or SEC 1.
fn pkcs8(key: &str) -> Option<Vec<u8>> {
    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::signature::{
        ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair, RsaKeyPair,
    };
    match PrivateKeyDer::from_pem_slice(key.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(der) => {
            Some(RsaKeyPair::from_der(der.secret_pkcs1_der()).ok()?.as_der().ok()?.as_ref().to_vec())
        }
        PrivateKeyDer::Sec1(der) => {
            let curves = [&ECDSA_P256_SHA256_ASN1_SIGNING, &ECDSA_P384_SHA384_ASN1_SIGNING];
            let pair = curves
                .into_iter()
                .find_map(|curve| EcdsaKeyPair::from_private_key_der(curve, der.secret_sec1_der()).ok())?;
            Some(pair.to_pkcs8v1().ok()?.as_ref().to_vec())
        }
        der => Some(der.secret_der().to_vec()),
    }
}
