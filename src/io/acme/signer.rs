//! Signing requests with the account key or, to revoke a certificate, with its own (RFC 8555 section 6.2).
//!
//! instant-acme 0.8 signs only with P-256 keys that it can see, and openshift-acme's accounts are RSA.

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256,
    RsaKeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub enum AccountKey {
    Ecdsa(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl AccountKey {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let curves = [&ECDSA_P256_SHA256_FIXED_SIGNING, &ECDSA_P384_SHA384_FIXED_SIGNING];
        match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok().map(Self::Rsa),
            key => {
                let ecdsa = curves
                    .into_iter()
                    .find_map(|curve| EcdsaKeyPair::from_private_key_der(curve, key.secret_der()).ok())
                    .map(Self::Ecdsa);
                ecdsa.or_else(|| RsaKeyPair::from_pkcs8(key.secret_der()).ok().map(Self::Rsa))
            }
        }
    }

    /// The public key as a JWK, with just the members of the thumbprint, in the order that RFC 7638 demands.
    fn jwk(&self) -> String {
        match self {
            Self::Ecdsa(key) => {
                let bits = curve_bits(key);
                let (x, y) = key.public_key().as_ref()[1..].split_at(bits / 8);
                format!(r#"{{"crv":"P-{bits}","kty":"EC","x":"{}","y":"{}"}}"#, base64url(x), base64url(y))
            }
            Self::Rsa(key) => {
                let exponent = base64url(key.public_key().exponent().big_endian_without_leading_zero());
                let modulus = base64url(key.public_key().modulus().big_endian_without_leading_zero());
                format!(r#"{{"e":"{exponent}","kty":"RSA","n":"{modulus}"}}"#)
            }
        }
    }

    pub fn thumbprint(&self) -> String {
        base64url(Sha256::digest(self.jwk()))
    }

    /// Builds a request's JWS body. `payload` is in base64url. With no account URL, the header carries the public key.
    pub fn sign(&self, account: Option<&str>, url: &str, nonce: &str, payload: &str) -> Option<String> {
        self.signed(account, url, Some(nonce), payload).map(|body| body.to_string())
    }

    /// The inner JWS by which this key takes an account over from `old` (RFC 8555 section 7.3.5).
    pub fn key_change(&self, account: &str, old: &Self, url: &str) -> Option<Value> {
        let payload = json!({"account": account, "oldKey": serde_json::from_str::<Value>(&old.jwk()).ok()?});
        self.signed(None, url, None, &base64url(payload.to_string()))
    }

    fn signed(&self, account: Option<&str>, url: &str, nonce: Option<&str>, payload: &str) -> Option<Value> {
        let algorithm = match self {
            Self::Ecdsa(key) => format!("ES{}", curve_bits(key)),
            Self::Rsa(_) => "RS256".to_owned(),
        };
        let mut header = json!({"alg": algorithm, "url": url});
        if let Some(nonce) = nonce {
            header["nonce"] = nonce.into();
        }
        match account {
            Some(account) => header["kid"] = account.into(),
            None => header["jwk"] = serde_json::from_str(&self.jwk()).ok()?,
        }
        jws(&header, payload, |message| match self {
            Self::Ecdsa(key) => {
                key.sign(&SystemRandom::new(), message).ok().map(|signature| signature.as_ref().to_vec())
            }
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature).ok().map(|()| signature)
            }
        })
    }

    /// The external account binding for this key (RFC 8555 section 7.3.4).
    pub fn external_binding(&self, key_id: &str, mac_key: &[u8], url: &str) -> Option<Value> {
        let mac =
            |message: &[u8]| Some(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, mac_key), message).as_ref().to_vec());
        jws(&json!({"alg": "HS256", "kid": key_id, "url": url}), &base64url(self.jwk()), mac)
    }
}

/// The curve's size, from the length of the public key: one byte and two coordinates.
fn curve_bits(key: &EcdsaKeyPair) -> usize {
    key.public_key().as_ref().len() / 2 * 8
}

fn jws(header: &Value, payload: &str, sign: impl FnOnce(&[u8]) -> Option<Vec<u8>>) -> Option<Value> {
    let protected = base64url(header.to_string());
    let signature = base64url(sign(format!("{protected}.{payload}").as_bytes())?);
    Some(json!({"protected": protected, "payload": payload, "signature": signature}))
}
