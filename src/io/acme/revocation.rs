//! Asking the CA to revoke a certificate (RFC 8555 section 7.6).

use serde_json::json;

use super::session::Signed;
use super::signer::{AccountKey, base64url};
use super::transport::Transport;
use crate::api::pem::{self, KeyPairPem};
use crate::model::{AcmeError, Diagnostic, Failure, Reason, RevocationReason};

/// Revokes the certificate. If the CA refuses the reason, asks again with `unspecified`: the revocation matters more.
pub async fn revoke(
    transport: &Transport,
    account: Option<&Signed>,
    pair: &KeyPairPem,
    reason: RevocationReason,
) -> Result<(), Failure> {
    match ask(transport, account, pair, reason).await {
        Err(failure)
            if reason != RevocationReason::Unspecified && failure.is_ca_error(&AcmeError::BadRevocationReason) =>
        {
            tracing::warn!(%reason, "the CA does not take this reason for a revocation, so it is asked with none");
            ask(transport, account, pair, RevocationReason::Unspecified).await
        }
        result => result,
    }
}

/// Sends the request signed by the account or by the certificate's key, and by the other if the CA refuses the first.
async fn ask(
    transport: &Transport,
    account: Option<&Signed>,
    pair: &KeyPairPem,
    reason: RevocationReason,
) -> Result<(), Failure> {
    let unusable = || {
        Diagnostic::new(
            Reason::CertificateRejected,
            "The record's copy of the certificate is damaged, or its kind of key cannot sign for ACME",
            "Revoke it at the CA",
        )
    };
    let chain = pem::certificates(&pair.chain).ok_or_else(unusable)?;
    // Dogtag fails without a reason, so one is always sent.
    let (url, payload) =
        (transport.endpoint("revokeCert"), json!({"certificate": base64url(&chain[0]), "reason": reason as u8}));
    let key = AccountKey::from_pem(&pair.key);
    let mut signers = Vec::from_iter(account.map(|signed| (&signed.key, Some(&*signed.account.url))));
    signers.extend(key.as_ref().map(|key| (key, None)));
    // Let's Encrypt blocks a leaked key only if that key signs.
    if reason == RevocationReason::KeyCompromise {
        signers.reverse();
    }
    let mut result = Err(unusable().into());
    for (key, account) in signers {
        result = transport.post(key, account, url, &base64url(payload.to_string())).await.map(drop);
        let is_final = |kind: &AcmeError| matches!(kind, AcmeError::AlreadyRevoked | AcmeError::RateLimited);
        if !matches!(&result, Err(Failure::Ca { error, .. }) if !is_final(&error.kind)) {
            break;
        }
    }
    result
}
