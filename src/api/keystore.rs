//! A pair as a PKCS #12 keystore, for Java and .NET.

use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::pem::{self, KeyPairPem};

/// The entry's alias. It is the same as cert-manager's, so that an application's settings need no change.
const ALIAS: &str = "certificate";

/// Builds the keystore. None if the pair cannot be read.
pub fn pkcs12(pair: &KeyPairPem, password: &str) -> Option<Vec<u8>> {
    let chain = pem::certificates(&pair.chain)?;
    let chain: Vec<_> = chain.iter().map(|der| Certificate::from_der(der).ok()).collect::<Option<_>>()?;
    let key = PrivateKey::from_der(&pkcs8(&pair.key)?).ok()?;
    let mut store = KeyStore::new();
    store.add_entry(ALIAS, KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new(ALIAS, key, chain)));
    store.writer(password).write().ok()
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
