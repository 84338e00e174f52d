//! Cloudflare's API, where each TXT value is a record of its own.

use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::pace::PacedApi;
use super::provider::{Provider, ProviderContext, TTL, no_such_zone, path_segment, refused, unavailable};
use crate::model::{Cloudflare, Failure, Problem, Reason, TxtPlace, minutes, seconds};

const SERVICE: &str = "Cloudflare";
const ENDPOINT: &str = "https://api.cloudflare.com/client/v4";
const MAX_PAGES: u32 = 20;
/// The record is there already (twice), or is gone already.
const ALREADY_SO: [u32; 3] = [81057, 81058, 81044];
/// A malformed token gets these, with status 400.
const BAD_TOKEN: [u32; 3] = [6003, 6111, 9106];

#[derive(Deserialize)]
struct Envelope<T> {
    success: bool,
    errors: Option<Vec<ApiError>>,
    result: Option<T>,
    result_info: Option<Paging>,
}

#[derive(Deserialize)]
struct ApiError {
    code: u32,
}

#[derive(Deserialize)]
struct Paging {
    total_pages: Option<u32>,
}

/// A zone or a record.
#[derive(Deserialize)]
struct Item {
    id: String,
    name: String,
    #[serde(default)]
    content: String,
}

pub struct CloudflareApi<'a> {
    settings: &'a Cloudflare,
    api: PacedApi,
    bearer: HeaderValue,
}

impl<'a> CloudflareApi<'a> {
    pub async fn open(context: &ProviderContext<'_>, settings: &'a Cloudflare) -> Result<Self, Failure> {
        let token = context.secret(&settings.api_token_secret_ref).await?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
            refused("The Cloudflare API token has a control character in it", "Store the token alone, on one line")
        })?;
        bearer.set_sensitive(true);
        let api = PacedApi::new(context, SERVICE, settings.endpoint.as_deref().unwrap_or(ENDPOINT))?;
        Ok(Self { settings, api, bearer })
    }

    async fn records_path(&self, place: &TxtPlace) -> Result<String, Failure> {
        let id = match &self.settings.zone_id {
            Some(id) => id.clone(),
            None => {
                let zone = self.list("zones", &place.zone, &[("name", &place.zone)]).await?.pop();
                zone.ok_or_else(|| no_such_zone(SERVICE, place, "zoneID"))?.id
            }
        };
        Ok(format!("zones/{}/dns_records", path_segment(&id, "Cloudflare zone's ID")?))
    }

    async fn texts(&self, path: &str, name: &str) -> Result<Vec<Item>, Failure> {
        self.list(path, name, &[("type", "TXT"), ("name.exact", name)]).await
    }

    /// The items called `name`, from every page.
    async fn list(&self, path: &str, name: &str, filter: &[(&str, &str)]) -> Result<Vec<Item>, Failure> {
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let number = page.to_string();
            let query = [filter, &[("per_page", "50"), ("page", &number)]].concat();
            let reply: Envelope<Vec<Item>> = self.call(Method::GET, path, &query, String::new()).await?;
            items.extend(reply.result.into_iter().flatten().filter(|item| item.name.eq_ignore_ascii_case(name)));
            if reply.result_info.and_then(|paging| paging.total_pages).is_none_or(|last| page >= last) {
                return Ok(items);
            }
        }
        Err(refused(format!("Cloudflare lists more than {MAX_PAGES} pages for {name}"), "Delete the stale records"))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<Envelope<T>, Failure> {
        let mut request = self.api.request(method, path, query, body)?;
        request.headers_mut().insert(AUTHORIZATION, self.bearer.clone());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let response = self.api.send(request).await?;
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            return Err(Failure::Unavailable {
                problem: Problem::new(Reason::DNSUpdateFailed, "Cloudflare is throttling this user's requests", ""),
                // Its block lasts five minutes.
                retry_after: Some(asked.map_or(minutes(5), seconds).min(minutes(5))),
            });
        }
        if status.is_server_error() {
            return Err(unavailable(format!("Cloudflare answered HTTP {}", status.as_u16()), ""));
        }
        let reply: Envelope<T> =
            serde_json::from_slice(response.body()).map_err(|_| self.api.unintelligible(status))?;
        let code = reply.errors.iter().flatten().next().map_or(0, |error| error.code);
        if reply.success || ALREADY_SO.contains(&code) { Ok(reply) } else { Err(refusal(status, code)) }
    }
}

impl Provider for CloudflareApi<'_> {
    async fn confirm(&self, place: &TxtPlace) -> Result<String, Failure> {
        self.texts(&self.records_path(place).await?, &place.name).await.map(|_| place.zone.clone())
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        let record = json!({"type": "TXT", "name": place.name, "content": format!("\"{value}\""), "ttl": TTL});
        let path = self.records_path(place).await?;
        self.call::<IgnoredAny>(Method::POST, &path, &[], record.to_string()).await.map(drop)
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        let path = self.records_path(place).await?;
        // Content comes back with or without its quotes.
        for record in self.texts(&path, &place.name).await? {
            if record.content.trim_matches('"') == value {
                let path = format!("{path}/{}", path_segment(&record.id, "Cloudflare record's ID")?);
                self.call::<IgnoredAny>(Method::DELETE, &path, &[], String::new()).await?;
            }
        }
        Ok(())
    }
}

fn refusal(status: StatusCode, code: u32) -> Failure {
    let detail = format!("(HTTP {}, code {code})", status.as_u16());
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) || BAD_TOKEN.contains(&code) {
        refused(
            format!("Cloudflare rejects the API token {detail}"),
            "Use a token with the DNS Edit permission on this zone, and Zone Read unless zoneID is set",
        )
    } else if status == StatusCode::NOT_FOUND {
        refused(format!("Cloudflare has no such zone {detail}"), "Check zoneID and the endpoint")
    } else {
        refused(format!("Cloudflare refused the request {detail}"), "Look the code up in Cloudflare's API reference")
    }
}
