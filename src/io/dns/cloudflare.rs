//! Cloudflare's API, where each TXT value is a record of its own.

use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, StatusCode};
use serde_json::{Value, json};

use super::pace::{PacedApi, credential};
use super::provider::{
    MAX_PAGES, MAX_SERVERS, Provider, ProviderContext, TTL, in_public_zone, no_such_zone, path_segment, refused,
    zone_candidates,
};
use crate::api::{items, text};
use crate::model::{Cloudflare, Failure, TxtPlace, in_zone, normal_host};

const SERVICE: &str = "Cloudflare";
const ENDPOINT: &str = "https://api.cloudflare.com/client/v4";
/// Errors that count as success: 81057 and 81058 mean that the record exists, and 81044 that it is gone.
const ALREADY_SO: [u64; 3] = [81057, 81058, 81044];
/// The error codes for a malformed token, which come with status 400.
const BAD_TOKEN: [u64; 3] = [6003, 6111, 9106];

pub struct CloudflareApi<'a> {
    settings: &'a Cloudflare,
    api: PacedApi,
    bearer: HeaderValue,
}

impl<'a> CloudflareApi<'a> {
    pub async fn open(context: &ProviderContext<'_>, settings: &'a Cloudflare) -> Result<Self, Failure> {
        let token = context.secret(&settings.api_token_secret_ref).await?;
        let bearer = credential(&format!("Bearer {token}"), "Cloudflare API token")?;
        let api = PacedApi::new(context, SERVICE, settings.endpoint.as_deref().unwrap_or(ENDPOINT))?;
        Ok(Self { settings, api, bearer })
    }

    /// Finds the zone for the place. If the issuer gives `zoneID`, the result has only that `id`.
    async fn zone(&self, place: &TxtPlace) -> Result<Value, Failure> {
        if let Some(id) = &self.settings.zone_id {
            return Ok(json!({"id": id}));
        }
        for name in zone_candidates(place) {
            // Cloudflare knows an international zone by its Unicode name.
            if let Some(zone) = self.list("zones", name, &[("name", &idna::domain_to_unicode(name).0)]).await?.pop() {
                return Ok(zone);
            }
        }
        Err(no_such_zone(SERVICE, place, "zoneID"))
    }

    async fn texts(&self, zone: &Value, name: &str) -> Result<Vec<Value>, Failure> {
        self.list(&records_path(zone)?, name, &[("type", "TXT"), ("name.exact", name)]).await
    }

    /// The items called `name`, from every page.
    async fn list(&self, path: &str, name: &str, filter: &[(&str, &str)]) -> Result<Vec<Value>, Failure> {
        let is_it = |item: &&Value| idna::domain_to_ascii(text(&item["name"])).is_ok_and(|listed| listed == name);
        let mut found = Vec::new();
        for page in 1..=MAX_PAGES {
            let number = page.to_string();
            let query = [filter, &[("per_page", "50"), ("page", &number)]].concat();
            let reply = self.call(Method::GET, path, &query, String::new()).await?;
            found.extend(items(&reply["result"]).iter().filter(is_it).take(50).map(essentials));
            if reply["result_info"]["total_pages"].as_u64().is_none_or(|last| u64::from(page) >= last) {
                return Ok(found);
            }
        }
        Err(refused(format!("Cloudflare lists more than {MAX_PAGES} pages for {name}"), "Delete the stale records"))
    }

    async fn call(&self, method: Method, path: &str, query: &[(&str, &str)], body: String) -> Result<Value, Failure> {
        let mut request = self.api.request(method, path, query, body)?;
        request.headers_mut().insert(AUTHORIZATION, self.bearer.clone());
        let (status, reply) = self.api.send_json(request).await?;
        let code = reply["errors"][0]["code"].as_u64().unwrap_or(0);
        match reply["success"].as_bool() {
            None => Err(self.api.unintelligible(status)),
            Some(false) if !ALREADY_SO.contains(&code) => Err(refusal(status, code)),
            Some(_) => Ok(reply),
        }
    }
}

impl Provider for CloudflareApi<'_> {
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure> {
        let mut zone = self.zone(place).await?;
        self.texts(&zone, &place.name).await?;
        // A token for one zone may not be allowed to read the zone's details. Its name servers then come from DNS.
        if self.settings.zone_id.is_some()
            && let Ok(reply) = self.call(Method::GET, &zone_path(&zone)?, &[], String::new()).await
        {
            zone = reply["result"].clone();
        }
        let name = normal_host(text(&zone["name"])).ok().filter(|name| in_zone(&place.name, name));
        Ok(in_public_zone(place, name.as_ref().unwrap_or(&place.zone), &zone["name_servers"]))
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure> {
        let record = json!({"type": "TXT", "name": place.name, "content": format!("\"{value}\""), "ttl": TTL});
        let path = records_path(&self.zone(place).await?)?;
        self.call(Method::POST, &path, &[], record.to_string()).await.map(|_| None)
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        let zone = self.zone(place).await?;
        for record in self.texts(&zone, &place.name).await? {
            // Content comes back with or without its quotes.
            if text(&record["content"]).trim_matches('"') == value {
                let path = format!(
                    "{}/{}",
                    records_path(&zone)?,
                    path_segment(text(&record["id"]), "Cloudflare record's ID")?
                );
                self.call(Method::DELETE, &path, &[], String::new()).await?;
            }
        }
        Ok(())
    }
}

/// The fields of a zone or a record that we use, within limits, since a tenant's endpoint could send any amount.
fn essentials(item: &Value) -> Value {
    let short = |value: &Value| value.as_str().filter(|text| text.len() <= 512).map(str::to_owned);
    let servers: Vec<_> = items(&item["name_servers"]).iter().filter_map(short).take(MAX_SERVERS).collect();
    json!({"id": short(&item["id"]), "name": short(&item["name"]), "content": short(&item["content"]), "name_servers": servers})
}

fn zone_path(zone: &Value) -> Result<String, Failure> {
    Ok(format!("zones/{}", path_segment(text(&zone["id"]), "Cloudflare zone's ID")?))
}

fn records_path(zone: &Value) -> Result<String, Failure> {
    Ok(format!("{}/dns_records", zone_path(zone)?))
}

fn refusal(status: StatusCode, code: u64) -> Failure {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_short_texts_are_kept_of_an_item() {
        let servers = json!([{}, "a", "b", "c", "d", "e"]);
        let item = json!({"id": "1", "name": [{}], "content": "x".repeat(513), "name_servers": servers, "meta": {}});
        let want = json!({"id": "1", "name": null, "content": null, "name_servers": ["a", "b", "c", "d"]});
        assert_eq!(essentials(&item), want);
    }
}
