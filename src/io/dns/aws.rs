//! AWS credentials and request signing. No profile, credential process or instance metadata is ever asked.

use std::collections::HashMap;
use std::{env, fmt};

use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use http::HeaderValue;
use reqsign_aws_v4::{AssumeRoleWithWebIdentityCredentialProvider, Credential, RequestSigner};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, HttpSend, ProvideCredential, SignRequest, SigningCredential};
use tokio::sync::Mutex;

use super::provider::{ProviderContext, read_identity_file, refused, unavailable};
use crate::io::net::Http;
use crate::model::{Failure, Route53};

const DEFAULT_REGION: &str = "us-east-1";

/// What STS has handed out, by role and endpoint.
#[derive(Default)]
pub struct WebIdentities(Mutex<HashMap<(String, Option<String>), Credential>>);

impl WebIdentities {
    async fn assume(&self, settings: &Route53, http: &Http) -> Result<Credential, Failure> {
        let role = settings.role_arn.clone().or_else(|| env::var("AWS_ROLE_ARN").ok());
        let (Some(role), Ok(token_file)) = (role, env::var("AWS_WEB_IDENTITY_TOKEN_FILE")) else {
            return Err(refused(
                "The route53 solver has no access key, and the controller has no web identity",
                "Set accessKeyIDSecretRef and secretAccessKeySecretRef, \
                 or give the controller AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN",
            ));
        };
        let key = (role.clone(), settings.sts_endpoint.clone());
        if let Some(fresh) = self.0.lock().await.get(&key).filter(|credential| credential.is_valid()) {
            return Ok(fresh.clone());
        }
        let token = read_identity_file(&token_file).await?;
        let mut provider = AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_role_arn(&role)
            .with_subject_token(&token)
            .with_role_session_name("route-acme".to_owned());
        if let Some(region) = &settings.region {
            provider = provider.with_region(region.clone()).with_regional_sts_endpoint();
        }
        if let Some(endpoint) = &settings.sts_endpoint {
            provider = provider.with_sts_endpoint(endpoint);
        }
        let assumed = provider.provide_credential(&Context::new().with_http_send(Transport(http.clone()))).await;
        let credential = assumed
            .and_then(|credential| credential.ok_or_else(|| Error::unexpected("no credentials")))
            .map_err(|error| sts_failure(&role, &error))?;
        self.0.lock().await.insert(key, credential.clone());
        Ok(credential)
    }
}

fn sts_failure(role: &str, error: &Error) -> Failure {
    // Keep only the part before the colon. The rest is the reply's own text, which has times in it.
    let text = error.to_string();
    let cause = format!("Cannot assume the AWS role {role}: {}", text.split(':').next().unwrap_or_default());
    if error.is_retryable() {
        unavailable(cause, "Check stsEndpoint, and that the controller's pods may reach it")
    } else {
        refused(cause, "Check that the role trusts the controller's service account")
    }
}

pub struct Signer {
    credential: Credential,
    signer: RequestSigner,
}

impl Signer {
    pub async fn new(
        context: &ProviderContext<'_>,
        settings: &Route53,
        http: &Http,
        web_identities: &WebIdentities,
    ) -> Result<Self, Failure> {
        let credential = match (&settings.access_key_id_secret_ref, &settings.secret_access_key_secret_ref) {
            (Some(id), Some(secret)) => Credential {
                access_key_id: context.secret(id).await?,
                secret_access_key: context.secret(secret).await?,
                ..Credential::default()
            },
            (None, None) => {
                context.require_shared(
                    "the controller's AWS identity",
                    "Set accessKeyIDSecretRef and secretAccessKeySecretRef",
                )?;
                web_identities.assume(settings, http).await?
            }
            _ => {
                let fix = "Set both accessKeyIDSecretRef and secretAccessKeySecretRef";
                return Err(refused("The route53 solver has half an access key", fix));
            }
        };
        // Use the issuer's region only with a custom endpoint, since the global one accepts only us-east-1.
        let region = settings.region.as_deref().filter(|_| settings.endpoint.is_some()).unwrap_or(DEFAULT_REGION);
        Ok(Self { credential, signer: RequestSigner::new("route53", region) })
    }

    pub async fn sign(&self, request: http::Request<Bytes>) -> Result<http::Request<Bytes>, Failure> {
        // Drop the library's error, since it could quote the key.
        let unusable = || refused("Cannot sign with this AWS access key", "Store each part alone, on one line");
        let (mut head, body) = request.into_parts();
        // Without this header the library leaves the body unsigned, which only S3 accepts.
        let hash: String = sha256(&body).iter().map(|byte| format!("{byte:02x}")).collect();
        head.headers.insert("x-amz-content-sha256", HeaderValue::try_from(hash).map_err(|_| unusable())?);
        let context = Context::new().with_crypto(AwsLc);
        self.signer.sign_request(&context, &mut head, Some(&self.credential), None).await.map_err(|_| unusable())?;
        Ok(http::Request::from_parts(head, body))
    }
}

struct Transport(Http);

impl fmt::Debug for Transport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Transport")
    }
}

impl HttpSend for Transport {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        self.0.send(request).await.map_err(|error| Error::unexpected(error.to_string()))
    }
}

/// The two functions that Signature Version 4 needs, from the library that TLS already uses.
#[derive(Debug)]
struct AwsLc;

impl CryptoProvider for AwsLc {
    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        Ok(sha256(input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        Ok(array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input).as_ref()))
    }

    fn sha1(&self, _: &[u8]) -> Result<[u8; 20], Error> {
        Err(Error::unexpected("SHA-1 is not offered"))
    }

    fn hmac_sha1(&self, _: &[u8], _: &[u8]) -> Result<[u8; 20], Error> {
        Err(Error::unexpected("SHA-1 is not offered"))
    }
}

fn sha256(input: &[u8]) -> [u8; 32] {
    array(digest::digest(&digest::SHA256, input).as_ref())
}

fn array(hash: &[u8]) -> [u8; 32] {
    hash.try_into().expect("SHA-256 gives 32 bytes")
}
