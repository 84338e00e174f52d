//! A quick way to tell that an ordinary RSA key is sound and belongs to a certificate.
//!
//! aws-lc checks the same equations in constant time, which for 10,000 large keys adds seconds to a start.
//! Here the key meets no input that someone else could vary, so there is no series of timings to learn from.

use num_bigint::BigUint;
use rustls::pki_types::PrivateKeyDer;
use x509_parser::public_key::RSAPublicKey;
use yasna::{ASN1Result, parse_der};

/// Room for a key of 4096 bits. It also bounds the arithmetic.
const MAX_DER: usize = 2500;
const SIZES: [u64; 3] = [2048, 3072, 4096];
const USUAL_EXPONENT: u32 = 65_537;
/// rsaEncryption with no parameters, as an AlgorithmIdentifier in DER.
const RSA_ALGORITHM: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";

/// False says nothing: the key may be sound but unusual.
pub fn is_surely_key_for(key: &PrivateKeyDer<'_>, public: &RSAPublicKey<'_>) -> bool {
    let Some([version, n, e, d, p, q, dp, dq, q_inverse]) = numbers(key) else { return false };
    let one = BigUint::from(1u8);
    let is_exponent_for = |prime: &BigUint, exponent: &BigUint| {
        *prime > one && &d % (prime - 1u8) == *exponent && &e * exponent % (prime - 1u8) == one
    };
    version == BigUint::ZERO
        && (&n, &e) == (&BigUint::from_bytes_be(public.modulus), &BigUint::from_bytes_be(public.exponent))
        && (SIZES.contains(&n.bits()) && n.bit(0) && e == USUAL_EXPONENT.into())
        && (&p * &q == n && d < n)
        && (is_exponent_for(&p, &dp) && is_exponent_for(&q, &dq))
        && (q_inverse < p && &q_inverse * &q % &p == one)
}

/// The fields of RFC 8017 appendix A.1.2.
fn numbers(key: &PrivateKeyDer<'_>) -> Option<[BigUint; 9]> {
    let bare = match key {
        _ if key.secret_der().len() > MAX_DER => return None,
        PrivateKeyDer::Pkcs1(key) => key.secret_pkcs1_der().to_vec(),
        PrivateKeyDer::Pkcs8(key) => unwrapped(key.secret_pkcs8_der()).ok()??,
        _ => return None,
    };
    parse_der(&bare, |key| key.collect_sequence_of(|number| number.read_biguint())).ok()?.try_into().ok()
}

/// The RSA key inside the form of RFC 5208 section 5.
fn unwrapped(der: &[u8]) -> ASN1Result<Option<Vec<u8>>> {
    parse_der(der, |info| {
        info.read_sequence(|fields| {
            let is_rsa = fields.next().read_u8()? == 0 && fields.next().read_der()? == RSA_ALGORITHM;
            Ok(Some(fields.next().read_bytes()?).filter(|_| is_rsa))
        })
    })
}

#[cfg(test)]
mod tests {
    use rcgen::{KeyPair, PKCS_RSA_SHA256, PublicKeyData, RsaKeySize};
    use rustls::crypto::aws_lc_rs::sign::any_supported_type;
    use x509_parser::prelude::FromDer;

    use super::*;

    fn key(size: RsaKeySize) -> KeyPair {
        KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, size).unwrap()
    }

    fn is_key_for(key: &PrivateKeyDer<'_>, pair: &KeyPair) -> bool {
        is_surely_key_for(key, &RSAPublicKey::from_der(pair.der_bytes()).unwrap().1)
    }

    type Form = fn(Vec<u8>) -> PrivateKeyDer<'static>;

    fn both_forms(pair: &KeyPair) -> [(Vec<u8>, Form); 2] {
        [
            (pair.serialize_der(), |der| PrivateKeyDer::Pkcs8(der.into())),
            (unwrapped(pair.serialized_der()).unwrap().unwrap(), |der| PrivateKeyDer::Pkcs1(der.into())),
        ]
    }

    #[test]
    fn a_key_of_each_size_is_known_for_its_own_certificate_only() {
        let other = key(RsaKeySize::_2048);
        for pair in [RsaKeySize::_2048, RsaKeySize::_3072, RsaKeySize::_4096].map(key) {
            for (der, form) in both_forms(&pair) {
                assert!(is_key_for(&form(der.clone()), &pair));
                assert!(!is_key_for(&form(der), &other));
            }
        }
    }

    #[test]
    fn it_vouches_for_no_damaged_key_that_the_library_refuses() {
        let (pair, mut random) = (key(RsaKeySize::_2048), fastrand::Rng::with_seed(1));
        for (der, form) in both_forms(&pair) {
            for place in 0..der.len() {
                let (mut changed, mut shorter, mut longer) = (der.clone(), der.clone(), der.clone());
                changed[place] ^= random.u8(1..);
                shorter.remove(place);
                longer.insert(place + 1, random.u8(..));
                for damaged in [changed, shorter, longer].map(form) {
                    assert!(!is_key_for(&damaged, &pair) || any_supported_type(&damaged).is_ok(), "at byte {place}");
                }
            }
        }
    }
}
