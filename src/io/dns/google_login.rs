//! Google's access tokens: by a service account's key, or by the controller's workload identity.
//! The metadata server is never asked.

use std::env;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Method};
use serde_json::{Value, json};

use super::oauth::{Tokens, bearer, request_token};
use super::pace::PacedApi;
use super::provider::{ProviderContext, error_code, read_identity_file, refused};
use crate::api::{json, text};
use crate::io::now;
use crate::model::{CloudDns, Failure};

const SERVICE: &str = "Google's token service";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const DNS_SCOPE: &str = "https://www.googleapis.com/auth/ndev.clouddns.readwrite";
const VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

pub async fn log_in(
    context: &ProviderContext<'_>,
    settings: &CloudDns,
    tokens: &Tokens,
) -> Result<HeaderValue, Failure> {
    let reference = settings.service_account_secret_ref.as_ref();
    let written = match reference {
        Some(reference) => context.secret(reference).await?,
        None => {
            context.require_shared("the controller's Google identity", "Set serviceAccountSecretRef")?;
            let cause = format!("The cloudDNS solver has no key, and the controller has no {VARIABLE}");
            let unset = |_| refused(cause, "Set serviceAccountSecretRef, or give the controller a workload identity");
            read_identity_file(&env::var(VARIABLE).map_err(unset)?).await?
        }
    };
    let file = json::parse(&written).unwrap_or_default();
    match (text(&file["type"]), reference) {
        ("service_account", _) => tokens.get(context, &written, by_key(context, &file)).await,
        ("external_account", None) => tokens.get(context, &written, by_federation(context, &file)).await,
        // Refuse other types from a Secret: they can name a file in the controller's pod, and a URL to send it to.
        (_, Some(reference)) => Err(refused(
            format!("The Secret {} holds no JSON key of the type service_account", reference.name),
            "Store the file that `gcloud iam service-accounts keys create` writes; other types are not accepted from a Secret",
        )),
        (_, None) => Err(refused(
            format!("The file in {VARIABLE} is not JSON of the type external_account or service_account"),
            "Use the file that `gcloud iam workload-identity-pools create-cred-config` writes",
        )),
    }
}

/// Gets an access token with a JWT that the service account's key has signed (RFC 7523).
async fn by_key(context: &ProviderContext<'_>, key: &Value) -> Result<HeaderValue, Failure> {
    let (url, issued) = (key["token_uri"].as_str().unwrap_or(TOKEN_URL), now().unix_seconds());
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": key["private_key_id"]});
    let claims =
        json!({"iss": key["client_email"], "scope": DNS_SCOPE, "aud": url, "iat": issued, "exp": issued + 3600});
    let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let damaged = || refused("The private_key in the service account's key is damaged", "Store the file unchanged");
    let signature = sign(text(&key["private_key"]), &signed).ok_or_else(damaged)?;
    let assertion = format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
    let form = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
    request_token(context, SERVICE, url, &form, "Check that the service account and its key still exist, and the clock")
        .await
}

fn sign(private_key: &str, message: &str) -> Option<Vec<u8>> {
    let pair = RsaKeyPair::from_pkcs8(pem::parse(private_key).ok()?.contents()).ok()?;
    let mut signature = vec![0; pair.public_modulus_len()];
    pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature).ok()?;
    Some(signature)
}

/// Trades the pod's token (RFC 8693), and then acts as a service account if the file names one.
async fn by_federation(context: &ProviderContext<'_>, file: &Value) -> Result<HeaderValue, Failure> {
    let path = file["credential_source"]["file"].as_str().ok_or_else(|| {
        refused(
            format!("The file in {VARIABLE} has no credential_source.file"),
            "Name a projected service-account token there; no URL or program is asked",
        )
    })?;
    let form = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("audience", text(&file["audience"])),
        ("scope", "https://www.googleapis.com/auth/cloud-platform"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("subject_token_type", text(&file["subject_token_type"])),
        ("subject_token", &read_identity_file(path).await?),
    ];
    let fix = "Check that the identity pool's provider trusts this cluster and the token's audience";
    let federated = request_token(context, SERVICE, text(&file["token_url"]), &form, fix).await?;
    let Some(url) = file["service_account_impersonation_url"].as_str() else { return Ok(federated) };
    let api = PacedApi::new(context, SERVICE, url)?;
    let mut request = api.request(Method::POST, "", &[], json!({"scope": [DNS_SCOPE]}).to_string())?;
    request.headers_mut().insert(AUTHORIZATION, federated);
    let (_, reply) = api.send_json(request).await?;
    bearer(reply["accessToken"].as_str().ok_or_else(|| {
        refused(
            format!(
                "Google does not let the controller act as the service account ({})",
                error_code(&reply["error"]["status"])
            ),
            "Give the controller's principal roles/iam.workloadIdentityUser on it",
        )
    })?)
}
