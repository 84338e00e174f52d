//! AWS credentials and request signing. No credential process or instance metadata is ever asked.

use std::{env, fmt};

use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential, RequestSigner,
    StaticCredentialProvider,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, HttpSend, ProvideCredential, SignRequest, SigningCredential};

use super::provider::{ProviderContext, read_identity_file, refused, unavailable};
use crate::io::net::Http;
use crate::io::recent::Recent;
use crate::model::{Failure, Route53};

const DEFAULT_REGION: &str = "us-east-1";
const SESSION_NAME: &str = "route-acme";
/// The size limit for a session token, since sessions are kept in memory. Real ones are a few KiB.
const MAX_SESSION: usize = 32 * 1024;

/// What STS has handed out, by a hash of the role, the endpoint and the access key that asked for it.
#[derive(Default)]
pub struct AssumedRoles(Recent<[u8; 32], Credential, 64>);

impl AssumedRoles {
    async fn by_access_key(
        &self,
        role: &str,
        key: &Credential,
        settings: &Route53,
        http: &Http,
    ) -> Result<Credential, Failure> {
        let region = settings.region.as_deref().unwrap_or(DEFAULT_REGION);
        let as_form = Some(Signer { credential: key.clone(), signer: RequestSigner::new("sts", region) });
        let signer = reqsign_core::Signer::new(
            Context::new().with_crypto(AwsLc),
            StaticCredentialProvider::new(&key.access_key_id, &key.secret_access_key),
            RequestSigner::new("sts", region),
        );
        let mut provider =
            AssumeRoleCredentialProvider::new(role.to_owned(), signer).with_role_session_name(SESSION_NAME.to_owned());
        if let Some(region) = &settings.region {
            provider = provider.with_region(region.clone()).with_regional_sts_endpoint();
        }
        if let Some(endpoint) = &settings.sts_endpoint {
            provider = provider.with_sts_endpoint(endpoint);
        }
        let caller = format!("{:?} {} {}", settings.sts_endpoint, key.access_key_id, key.secret_access_key);
        let fix = "Check the access key, that it may call sts:AssumeRole, and that the role trusts it";
        self.assume(role, &caller, provider, Transport { http: http.clone(), as_form }, fix).await
    }

    async fn by_web_identity(&self, settings: &Route53, http: &Http) -> Result<Credential, Failure> {
        // OpenShift's cloud-credential-operator hands out the role and the token's path as a file.
        let file = match env::var("AWS_SHARED_CREDENTIALS_FILE") {
            Ok(path) => read_identity_file(&path).await.unwrap_or_default(),
            Err(_) => String::new(),
        };
        let given = |variable, field| env::var(variable).ok().or_else(|| default_profile(&file, field));
        let role = settings.role_arn.clone().or_else(|| given("AWS_ROLE_ARN", "role_arn"));
        let (Some(role), Some(token_file)) = (role, given("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file"))
        else {
            return Err(refused(
                "The route53 solver has no access key, and the controller has no web identity",
                "Set accessKeyIDSecretRef and secretAccessKeySecretRef, \
                 or install the component cloud-identity and its Secret",
            ));
        };
        let mut provider = AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_role_arn(&role)
            .with_subject_token(&read_identity_file(&token_file).await?)
            .with_role_session_name(SESSION_NAME.to_owned());
        if let Some(region) = settings.region.clone().or_else(|| given("AWS_REGION", "region")) {
            provider = provider.with_region(region).with_regional_sts_endpoint();
        }
        if let Some(endpoint) = &settings.sts_endpoint {
            provider = provider.with_sts_endpoint(endpoint);
        }
        let fix = "Check that the role trusts the controller's service account";
        self.assume(
            &role,
            &format!("{:?}", settings.sts_endpoint),
            provider,
            Transport { http: http.clone(), as_form: None },
            fix,
        )
        .await
    }

    /// Asks STS, unless `caller` has a session for the role already. `fix` is the advice if STS refuses.
    async fn assume(
        &self,
        role: &str,
        caller: &str,
        provider: impl ProvideCredential<Credential = Credential>,
        transport: Transport,
        fix: &str,
    ) -> Result<Credential, Failure> {
        let key = sha256(format!("{role:?} {caller}").as_bytes());
        if let Some(fresh) = self.0.find(&key).filter(Credential::is_valid) {
            return Ok(fresh);
        }
        let fits = |it: &Credential| {
            it.access_key_id.len() + it.secret_access_key.len() + it.session_token.as_ref().map_or(0, String::len)
                <= MAX_SESSION
        };
        let assumed = provider.provide_credential(&Context::new().with_http_send(transport).with_crypto(AwsLc)).await;
        let credential = assumed
            .and_then(|credential| credential.filter(fits).ok_or_else(|| Error::unexpected("no usable credentials")))
            .map_err(|error| sts_failure(role, &error, fix))?;
        self.0.keep(key, credential.clone());
        Ok(credential)
    }
}

/// A field of the profile `default` in an AWS credentials file.
fn default_profile(file: &str, field: &str) -> Option<String> {
    let lines = file.lines().map(str::trim).skip_while(|line| *line != "[default]").skip(1);
    let mut fields = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    fields.find(|(name, _)| name.trim() == field).map(|(_, value)| value.trim().to_owned())
}

fn sts_failure(role: &str, error: &Error, fix: &str) -> Failure {
    // Keep only the part before the colon. The rest is the reply's own text, which has times in it.
    let text = error.to_string();
    let cause = format!("Cannot assume the AWS role {role}: {}", text.split(':').next().unwrap_or_default());
    if error.is_retryable() {
        unavailable(cause, "Check stsEndpoint, and that the controller's pods may reach it")
    } else {
        refused(cause, fix)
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
        roles: &AssumedRoles,
    ) -> Result<Self, Failure> {
        let credential = match (&settings.access_key_id_secret_ref, &settings.secret_access_key_secret_ref) {
            (Some(id), Some(secret)) => {
                let key = Credential {
                    access_key_id: context.secret(id).await?,
                    secret_access_key: context.secret(secret).await?,
                    ..Credential::default()
                };
                match &settings.role_arn {
                    Some(role) => roles.by_access_key(role, &key, settings, http).await?,
                    None => key,
                }
            }
            (None, None) => {
                context.require_shared(
                    "the controller's AWS identity",
                    "Set accessKeyIDSecretRef and secretAccessKeySecretRef",
                )?;
                roles.by_web_identity(settings, http).await?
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

/// Carries the library's requests to STS through our guarded client.
struct Transport {
    http: Http,
    /// Signs the request again, as a POST of a form. The library sends a GET, while AWS's own SDKs send a form, and
    /// emulators such as moto can check the signature of nothing else.
    as_form: Option<Signer>,
}

impl fmt::Debug for Transport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Transport")
    }
}

impl HttpSend for Transport {
    async fn http_send(&self, mut request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        if let (Some(signer), Some((url, form))) = (&self.as_form, request.uri().to_string().split_once('?')) {
            let post = http::Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            let unsigned = post.body(form.to_owned().into()).map_err(|_| Error::unexpected("a bad endpoint"))?;
            request = signer.sign(unsigned).await.map_err(|_| Error::unexpected("an unusable access key"))?;
        }
        self.http.send(request).await.map_err(|error| Error::unexpected(error.to_string()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_profile_is_read() {
        let file = "[other]\nregion = a\n[default]\r\n# role_arn = old\nrole_arn = arn:a=b\r\n[last]\nregion=c\n";
        assert_eq!(["role_arn", "region"].map(|field| default_profile(file, field)), [Some("arn:a=b".into()), None]);
    }
}
