//! A quick way to tell that an ordinary RSA key is sound and belongs to a certificate.
//!
//! aws-lc checks the same equations in constant time, which for 10,000 large keys adds seconds to a start.
//! Here the key meets no input that someone else could vary, so there is no series of timings to learn from.

use num_bigint::BigUint;
use rustls::pki_types::PrivateKeyDer;
use x509_parser::der_parser::parse_der;
use yasna::{DERWriterSeq, construct_der};

/// Room for a key of 4096 bits. It also bounds the arithmetic.
const MAX_DER: usize = 2500;
const SIZES: [u64; 3] = [2048, 3072, 4096];
const USUAL_EXPONENT: u32 = 65_537;
/// rsaEncryption with no parameters, as an AlgorithmIdentifier in DER.
const RSA_ALGORITHM: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";
/// What PKCS#8 puts before a key of these sizes.
const PKCS8_HEADER: usize = 26;

/// `public` is a SubjectPublicKeyInfo. False says nothing: the key may be sound but unusual.
pub fn is_surely_key_for(key: &PrivateKeyDer<'_>, public: &[u8]) -> bool {
    let Some([version, n, e, d, p, q, dp, dq, q_inverse]) = numbers(key) else { return false };
    let one = BigUint::from(1u8);
    let is_exponent_for = |prime: &BigUint, exponent: &BigUint| {
        *prime > one && &d % (prime - 1u8) == *exponent && &e * exponent % (prime - 1u8) == one
    };
    (version == BigUint::ZERO && public == public_key_info(&n, &e))
        && (SIZES.contains(&n.bits()) && n.bit(0) && e == USUAL_EXPONENT.into())
        && (&p * &q == n && d < n)
        && (is_exponent_for(&p, &dp) && is_exponent_for(&q, &dq))
        && (q_inverse < p && &q_inverse * &q % &p == one)
}

/// The fields of RFC 8017 appendix A.1.2. The parser allows more than routers do, so the key is
/// written anew and must come out the same.
fn numbers(key: &PrivateKeyDer<'_>) -> Option<[BigUint; 9]> {
    let der = Some(key.secret_der()).filter(|der| der.len() <= MAX_DER)?;
    let bare = match key {
        PrivateKeyDer::Pkcs1(_) => der,
        PrivateKeyDer::Pkcs8(_) => der.get(PKCS8_HEADER..).filter(|bare| pkcs8(bare) == der)?,
        _ => return None,
    };
    let (_, fields) = parse_der(bare).ok()?;
    let numbers: Vec<_> =
        fields.as_sequence().ok()?.iter().map(|field| field.as_biguint().ok()).collect::<Option<_>>()?;
    (integers(&numbers) == bare).then_some(numbers)?.try_into().ok()
}

fn sequence(write: impl FnOnce(&mut DERWriterSeq<'_>)) -> Vec<u8> {
    construct_der(|writer| writer.write_sequence(write))
}

fn integers<'a>(numbers: impl IntoIterator<Item = &'a BigUint>) -> Vec<u8> {
    sequence(|fields| numbers.into_iter().for_each(|number| fields.next().write_biguint(number)))
}

/// RFC 5208 section 5.
fn pkcs8(bare: &[u8]) -> Vec<u8> {
    sequence(|fields| {
        fields.next().write_u8(0);
        fields.next().write_der(RSA_ALGORITHM);
        fields.next().write_bytes(bare);
    })
}

/// RFC 3279 section 2.3.1.
fn public_key_info(n: &BigUint, e: &BigUint) -> Vec<u8> {
    let key = integers([n, e]);
    sequence(|fields| {
        fields.next().write_der(RSA_ALGORITHM);
        fields.next().write_bitvec_bytes(&key, key.len() * 8);
    })
}

#[cfg(test)]
mod tests {
    use rcgen::{KeyPair, PKCS_RSA_SHA256, PublicKeyData, RsaKeySize};
    use rustls::crypto::aws_lc_rs::sign::any_supported_type;

    use super::*;

    type Form = fn(Vec<u8>) -> PrivateKeyDer<'static>;
    const WRAPPED: Form = |der| PrivateKeyDer::Pkcs8(der.into());
    const BARE: Form = |der| PrivateKeyDer::Pkcs1(der.into());

    /// The public key, and the private one in each form.
    fn generate(size: RsaKeySize) -> (Vec<u8>, [(Vec<u8>, Form); 2]) {
        let pair = KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, size).unwrap();
        let wrapped = pair.serialize_der();
        (pair.subject_public_key_info(), [(wrapped[PKCS8_HEADER..].to_vec(), BARE), (wrapped, WRAPPED)])
    }

    /// At each place: a byte changed, missing or added, a length written the long way, and an absurd length.
    fn damaged(der: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..der.len()).flat_map(move |place| {
            let (byte, other) = (der[place], random.u8(1..));
            let absurd = [0x88, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xf1];
            let instead: [&[u8]; 5] = [&[byte ^ other], &[], &[byte, other], &[byte.wrapping_add(1), 0], &absurd];
            instead.map(|instead| [&der[..place], instead, &der[place + 1..]].concat())
        })
    }

    #[test]
    fn a_key_of_each_size_is_known_for_its_own_public_key_only() {
        let (other, _) = generate(RsaKeySize::_2048);
        for (public, forms) in [RsaKeySize::_2048, RsaKeySize::_3072, RsaKeySize::_4096].map(generate) {
            for key in forms.map(|(der, form)| form(der)) {
                assert!(is_surely_key_for(&key, &public) && !is_surely_key_for(&key, &other));
            }
        }
    }

    #[test]
    fn it_vouches_for_no_damaged_pair() {
        let (public, forms) = generate(RsaKeySize::_2048);
        for (der, form) in forms {
            for (number, key) in damaged(&der).map(form).enumerate() {
                assert!(!is_surely_key_for(&key, &public), "damage {number}");
            }
            let key = form(der);
            assert_eq!(any_supported_type(&key).unwrap().public_key().unwrap().as_ref(), public);
            assert!(damaged(&public).all(|public| !is_surely_key_for(&key, &public)));
        }
    }

    #[test]
    fn numbers_that_would_divide_by_zero_are_no_key() {
        let (public, [(der, form), _]) = generate(RsaKeySize::_2048);
        let sound = numbers(&form(der)).unwrap();
        let (n, one) = (sound[1].clone(), BigUint::from(1u8));
        for (p, q) in [(one.clone(), n.clone()), (n.clone(), one), (BigUint::ZERO, n)] {
            let mut numbers = sound.clone();
            (numbers[4], numbers[5]) = (p, q);
            assert!(!is_surely_key_for(&BARE(integers(&numbers)), &public));
        }
    }
}
