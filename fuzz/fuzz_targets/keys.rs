//! A certificate and its key in DER, with a line of dashes between them. What we accept, the TLS library must.
#![no_main]

use pem::{Pem, encode};
use route_acme::api::pem::{KeyCheck, inspect};
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

const BETWEEN: &[u8] = b"\n-----\n";

libfuzzer_sys::fuzz_target!(|pair: &[u8]| {
    let Some(end) = pair.windows(BETWEEN.len()).position(|bytes| bytes == BETWEEN) else { return };
    let (certificate, key) = (&pair[..end], &pair[end + BETWEEN.len()..]);
    for label in ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"] {
        let key = encode(&Pem::new(label, key));
        let chain = encode(&Pem::new("CERTIFICATE", certificate));
        let listed = inspect(&chain, &key, KeyCheck::PublicKeysOnly);
        if inspect(&chain, &key, KeyCheck::Full).is_ok() {
            assert!(listed.is_ok());
            let signer = any_supported_type(&PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap();
            let public = signer.public_key().unwrap();
            assert!(certificate.windows(public.len()).any(|bytes| bytes == public.as_ref()));
        }
    }
});
