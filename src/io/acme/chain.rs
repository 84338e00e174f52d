//! Fetching a certificate, and the CA's advice on when to renew it.

use tokio::time::timeout;

use super::session::Signed;
use super::transport::{Answer, Transport};
use super::view;
use crate::api::json;
use crate::api::pem::{self, KeyCheck};
use crate::model::text::printable;
use crate::model::{AriAdvice, Chain, Diagnostic, Failure, MissedChain, Reason, seconds};

pub async fn download(signed: &Signed, url: &str, preferred_root: Option<&str>, key: &str) -> Result<Chain, Failure> {
    let first = signed.post(url, None).await?;
    let chain_in = |answer: &Answer| pem::clean_chain(&String::from_utf8_lossy(answer.body()));
    let mut chain = chain_in(&first).ok_or_else(|| signed.transport.garbled())?;
    let is_preferred = |chain: &str| {
        preferred_root.is_none_or(|wanted| pem::root_name(chain).is_some_and(|root| root.eq_ignore_ascii_case(wanted)))
    };
    let mut offered = Vec::from_iter(pem::root_name(&chain));
    if !is_preferred(&chain) {
        for alternate in view::alternates(first.headers()) {
            // Skip an alternate chain that cannot be fetched, since the root is only a preference.
            let other = signed.post(&alternate, None).await.ok().as_ref().and_then(chain_in);
            offered.extend(other.as_deref().and_then(pem::root_name));
            if let Some(other) =
                other.filter(|other| is_preferred(other) && pem::inspect(other, key, KeyCheck::Full).is_ok())
            {
                chain = other;
                break;
            }
        }
    }
    let rejected = |why: &str| {
        Diagnostic::new(
            Reason::CertificateRejected,
            format!("The certificate that the CA issued {why}"),
            "A new order follows",
        )
    };
    let certificate = pem::inspect(&chain, key, KeyCheck::Full).map_err(rejected)?;
    if certificate.self_signed {
        return Err(rejected("is self-signed").into());
    }
    // Ask for the ARI window right away, so that it is stored with the certificate and needs no write of its own.
    let advice = match &certificate.ari_id {
        Some(id) => timeout(seconds(2), window(&signed.transport, id)).await.ok().and_then(Result::ok),
        None => Some(AriAdvice::default()),
    };
    let ask_again_soon = AriAdvice { retry_after: Some(seconds(60)), ..AriAdvice::default() };
    let missed_chain = preferred_root.filter(|_| !is_preferred(&chain)).map(|wanted| {
        let offered = offered.iter().map(|root| printable(root, 80)).collect();
        Box::new(MissedChain { wanted: printable(wanted, 80), offered })
    });
    Ok(Chain { pem: chain.into(), certificate, advice: advice.unwrap_or(ask_again_soon), missed_chain })
}

/// Asks the CA for a renewal window (RFC 9773).
/// The advice is empty if the CA has no ARI or does not know the certificate.
pub async fn window(transport: &Transport, ari_id: &str) -> Result<AriAdvice, Failure> {
    let endpoint = transport.endpoint("renewalInfo").trim_end_matches('/');
    if endpoint.is_empty() {
        return Ok(AriAdvice::default());
    }
    let answer = match transport.get(&format!("{endpoint}/{ari_id}")).await {
        Err(Failure::Ca { .. } | Failure::Refused(_)) => return Ok(AriAdvice::default()),
        answer => answer?,
    };
    let document = json::parse(answer.body()).unwrap_or_default();
    let explanation = document["explanationURL"].as_str().map(|url| printable(url, 300).into());
    Ok(AriAdvice { explanation, window: view::window(&document), retry_after: view::retry_after(answer.headers()) })
}
