//! One request to the CA and its reply, decoded.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::Request;
use jiff::Timestamp;
use serde_json::Value;
use x509_parser::prelude::{FromDer, X509CertificationRequest, X509CertificationRequestInfo};
use x509_parser::public_key::PublicKey;

use crate::base::json::Json;
use crate::base::pki::Certificate;
use crate::base::server::Reply;

pub(super) const RENEWAL_INFO_PATH: &str = "/renewal-info";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Directory,
    Nonce,
    NewAccount,
    Account,
    NewOrder,
    Order,
    Authorization,
    /// Asks the CA to validate a challenge.
    Validate,
    Finalize,
    Certificate,
    Revoke,
    KeyChange,
    RenewalInfo,
    Other,
}

#[derive(Clone, Debug)]
pub struct CaRequest {
    pub at: Timestamp,
    pub step: Step,
    pub url: String,
    /// The URL of the account that signed it; empty if none did.
    pub account: String,
    /// The JWK that signed it, where no account did.
    pub key: Value,
    /// The JWS algorithm that signed it.
    pub algorithm: String,
    /// Null for a plain read.
    pub payload: Value,
}

impl CaRequest {
    pub(super) fn new(origin: &str, request: &Request<Bytes>) -> Self {
        let jws: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let part = |name: &str| -> Value {
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jws[name].text()).unwrap_or_default()).unwrap_or_default()
        };
        let payload = part("payload");
        let path = request.uri().path();
        // Pebble's paths, and then step-ca's.
        let step = match path.trim_start_matches("/acme/local").split('/').nth(1).unwrap_or_default() {
            "dir" | "directory" => Step::Directory,
            "nonce-plz" | "new-nonce" => Step::Nonce,
            "sign-me-up" | "new-account" => Step::NewAccount,
            "my-account" | "account" => Step::Account,
            "order-plz" | "new-order" => Step::NewOrder,
            "finalize-order" => Step::Finalize,
            "order" if path.ends_with("/finalize") => Step::Finalize,
            "my-order" | "order" => Step::Order,
            "authZ" | "authz" => Step::Authorization,
            "chalZ" | "challenge" if !payload.is_null() => Step::Validate,
            "certZ" | "certificate" => Step::Certificate,
            "revoke-cert" => Step::Revoke,
            "rollover-account-key" | "key-change" => Step::KeyChange,
            _ if path.starts_with(RENEWAL_INFO_PATH) => Step::RenewalInfo,
            _ => Step::Other,
        };
        Self {
            at: Timestamp::now(),
            step,
            url: format!("{origin}{path}"),
            account: part("protected")["kid"].text().into(),
            key: part("protected")["jwk"].take(),
            algorithm: part("protected")["alg"].text().into(),
            payload,
        }
    }

    /// The subject of a finalize's certificate request.
    pub fn subject(&self) -> String {
        self.read_csr(|info| info.subject.to_string())
    }

    pub(super) fn has_rsa_key(&self) -> bool {
        self.read_csr(|info| matches!(info.subject_pki.parsed(), Ok(PublicKey::RSA(_))))
    }

    fn read_csr<T>(&self, pick: impl FnOnce(&X509CertificationRequestInfo<'_>) -> T) -> T {
        let der = URL_SAFE_NO_PAD.decode(self.payload["csr"].text()).expect("base64url");
        pick(&X509CertificationRequest::from_der(&der).expect("a certificate request").1.certification_request_info)
    }

    /// The certificate that a revocation is about.
    pub fn certificate(&self) -> Certificate {
        Certificate::from_der(&URL_SAFE_NO_PAD.decode(self.payload["certificate"].text()).expect("base64url"))
            .expect("DER")
    }

    /// The names that a new order asks for.
    pub fn names(&self) -> Vec<String> {
        self.payload["identifiers"].items().iter().map(|identifier| identifier["value"].text().to_lowercase()).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: CaRequest,
    /// What the client was sent, or would have been had the reply not been lost.
    pub reply: Reply,
    /// The reply's body as JSON, or null.
    pub json: Value,
}

impl Exchange {
    pub fn succeeded(&self, step: Step) -> bool {
        self.request.step == step && self.reply.status.is_success()
    }

    /// The URL of the order that the reply describes.
    pub fn order_url(&self) -> Option<String> {
        match self.request.step {
            _ if !self.reply.status.is_success() => None,
            Step::NewOrder => self.reply.header("location").map(Into::into),
            Step::Order => Some(self.request.url.clone()),
            Step::Finalize => {
                Some(self.request.url.trim_end_matches("/finalize").replace("/finalize-order/", "/my-order/"))
            }
            _ => None,
        }
    }
}
