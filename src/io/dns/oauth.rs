//! Access tokens by OAuth 2.0 (RFC 6749), as Azure and Google hand them out.

use aws_lc_rs::digest;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use tokio::time::Instant;
use url::form_urlencoded;

use super::pace::{PacedApi, credential};
use super::provider::{ProviderContext, error_code, refused};
use crate::io::recent::Recent;
use crate::model::{Duration, Failure, minutes};

/// How long a token is reused: enough for a burst of requests, and less than any token's lifetime.
const REUSE_FOR: Duration = minutes(1);
/// The size limit for a token, since tokens are kept in memory. Real ones are a few KiB.
const MAX_TOKEN: usize = 32 * 1024;

/// Recent `Authorization` headers, by a hash of the solver's settings and its secret.
#[derive(Default)]
pub struct Tokens(Recent<Vec<u8>, (HeaderValue, Instant), 64>);

impl Tokens {
    /// `login` is awaited only if there is no fresh token for this solver and this secret.
    pub async fn get(
        &self,
        context: &ProviderContext<'_>,
        secret: &str,
        login: impl Future<Output = Result<HeaderValue, Failure>>,
    ) -> Result<HeaderValue, Failure> {
        let key =
            digest::digest(&digest::SHA256, format!("{:?} {secret}", context.access).as_bytes()).as_ref().to_vec();
        if let Some((bearer, _)) = self.0.find(&key).filter(|(_, received)| received.elapsed() < REUSE_FOR) {
            return Ok(bearer);
        }
        let bearer = login.await?;
        self.0.keep(key, (bearer.clone(), Instant::now()));
        Ok(bearer)
    }
}

/// Posts the form to a token endpoint. `fix` is the advice if the credentials are refused.
pub async fn request_token(
    context: &ProviderContext<'_>,
    service: &'static str,
    url: &str,
    form: &[(&str, &str)],
    fix: &str,
) -> Result<HeaderValue, Failure> {
    let api = PacedApi::new(context, service, url)?;
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let mut request = api.request(Method::POST, "", &[], body)?;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    let (status, reply) = api.send_json(request).await?;
    match reply["access_token"].as_str() {
        Some(token) => bearer(token),
        None if status.is_success() => Err(api.unintelligible(status)),
        None => {
            // Include Entra's AADSTS number, by which its documentation lists errors.
            let number = reply["error_codes"][0].as_u64().map(|number| format!(", AADSTS{number}")).unwrap_or_default();
            Err(refused(format!("{service} rejects the credentials ({}{number})", error_code(&reply["error"])), fix))
        }
    }
}

pub fn bearer(token: &str) -> Result<HeaderValue, Failure> {
    if token.len() > MAX_TOKEN {
        let cause = format!("The access token is longer than the limit of {} KiB", MAX_TOKEN / 1024);
        return Err(refused(cause, "Check the issuer's endpoints"));
    }
    credential(&format!("Bearer {token}"), "access token")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_past_the_limit_is_refused_and_not_quoted() {
        assert!(bearer(&"x".repeat(MAX_TOKEN)).is_ok());
        let refusal = bearer(&"x".repeat(MAX_TOKEN + 1)).unwrap_err().problem().unwrap().to_string();
        assert!(refusal.contains("limit of 32 KiB") && !refusal.contains("xx"), "{refusal}");
    }
}
