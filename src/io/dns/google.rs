//! Google Cloud DNS, where one change deletes a record set exactly as it is and adds the new one.

use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, StatusCode};
use serde_json::{Value, json};

use super::google_login::log_in;
use super::oauth::Tokens;
use super::pace::PacedApi;
use super::provider::{
    ATTEMPTS, MAX_PAGES, Provider, ProviderContext, TTL, error_code, in_public_zone, keeps_changing, no_such_zone,
    refused, zone_candidates,
};
use crate::api::issuer_fields::is_path_segment;
use crate::api::{items, text};
use crate::model::{CloudDns, Failure, TxtPlace, in_zone};

const SERVICE: &str = "Google Cloud DNS";
const ENDPOINT: &str = "https://dns.googleapis.com";

pub struct GoogleApi<'a> {
    settings: &'a CloudDns,
    api: PacedApi,
    bearer: HeaderValue,
}

impl<'a> GoogleApi<'a> {
    pub async fn open(context: &ProviderContext<'_>, settings: &'a CloudDns, tokens: &Tokens) -> Result<Self, Failure> {
        // Google's own tools take the endpoint both with and without the version.
        let endpoint =
            settings.endpoint.as_deref().unwrap_or(ENDPOINT).trim_end_matches('/').trim_end_matches("/dns/v1");
        Ok(Self {
            settings,
            api: PacedApi::new(context, SERVICE, endpoint)?,
            bearer: log_in(context, settings, tokens).await?,
        })
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<(StatusCode, Value), Failure> {
        let mut request =
            self.api.request(method, &format!("dns/v1/projects/{}/{path}", self.settings.project), query, body)?;
        request.headers_mut().insert(AUTHORIZATION, self.bearer.clone());
        let (status, reply) = self.api.send_json(request).await?;
        // Google reports throttling with status 403, and not 429.
        if matches!(reason(&reply), "rateLimitExceeded" | "userRateLimitExceeded") {
            return Err(self.api.throttled(None));
        }
        Ok((status, reply))
    }

    async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, Failure> {
        match self.call(Method::GET, path, query, String::new()).await? {
            (StatusCode::OK, reply) => Ok(reply),
            (status, reply) => Err(refusal(status, &reply)),
        }
    }

    /// The first two items under `field` that `keep` accepts, from all pages.
    async fn list(
        &self,
        path: &str,
        filter: &[(&str, &str)],
        field: &str,
        keep: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Failure> {
        let (mut all, mut token) = (Vec::new(), String::new());
        for _ in 0..MAX_PAGES {
            let mut query = filter.to_vec();
            query.extend((!token.is_empty()).then_some(("pageToken", token.as_str())));
            let page = self.get(path, &query).await?;
            // Two are enough to tell that there is more than one.
            all.extend(items(&page[field]).iter().filter(|item| keep(item)).take(2 - all.len()).cloned());
            token = text(&page["nextPageToken"]).to_owned();
            if token.is_empty() {
                return Ok(all);
            }
        }
        Err(refused(format!("{SERVICE} lists more than {MAX_PAGES} pages of {field}"), "Set managedZone"))
    }

    async fn public_zone(&self, place: &TxtPlace) -> Result<Value, Failure> {
        let is_public = |zone: &Value| zone["visibility"] != "private" && in_zone(&place.name, dns_name(zone));
        if let Some(name) = &self.settings.managed_zone {
            let unfit = || {
                refused(
                    format!("The managed zone {name} is private, or does not hold {}", place.name),
                    "Correct managedZone",
                )
            };
            return Some(self.get(&format!("managedZones/{name}"), &[]).await?).filter(is_public).ok_or_else(unfit);
        }
        for name in zone_candidates(place) {
            let is_it = |zone: &Value| is_public(zone) && dns_name(zone) == name;
            match &self.list("managedZones", &[("dnsName", &format!("{name}."))], "managedZones", is_it).await?[..] {
                [] => {}
                [zone] => return Ok(zone.clone()),
                _ => return Err(refused(format!("{SERVICE} has several public zones {name}"), "Set managedZone")),
            }
        }
        Err(no_such_zone(SERVICE, place, "managedZone"))
    }

    /// Checks that an ID from the service is safe as a segment of a URL's path.
    fn segment<'v>(&self, id: &'v Value) -> Result<&'v str, Failure> {
        id.as_str().filter(|id| is_path_segment(id)).ok_or_else(|| self.api.unintelligible(StatusCode::OK))
    }

    /// Adds the value to the record set or removes it. Returns the path of the change if that is still pending.
    async fn change(&self, place: &TxtPlace, value: &str, is_wanted: bool) -> Result<Option<String>, Failure> {
        let zone = format!("managedZones/{}", self.segment(&self.public_zone(place).await?["name"])?);
        let (name, sets) = (format!("{}.", place.name), format!("{zone}/rrsets"));
        let is_ours = |data: &Value| text(data).trim_matches('"') == value;
        for _ in 0..ATTEMPTS {
            let is_it = |set: &Value| set["name"] == name && set["type"] == "TXT";
            let old = self.list(&sets, &[("name", &name), ("type", "TXT")], "rrsets", is_it).await?.pop();
            let mut new = old.clone().unwrap_or_else(|| json!({"name": name, "type": "TXT", "ttl": TTL}));
            let mut values = items(&new["rrdatas"]).to_vec();
            if values.iter().any(is_ours) == is_wanted {
                return Ok(None);
            }
            values.retain(|data| !is_ours(data));
            values.extend(is_wanted.then(|| format!("\"{value}\"").into()));
            let is_needed = !values.is_empty();
            new["rrdatas"] = values.into();
            let change = json!({"deletions": old.as_slice(), "additions": is_needed.then_some(new).as_slice()});
            match self.call(Method::POST, &format!("{zone}/changes"), &[], change.to_string()).await? {
                (StatusCode::OK, made) if made["status"] == "pending" => {
                    return Ok(Some(format!("{zone}/changes/{}", self.segment(&made["id"])?)));
                }
                (status, _) if status.is_success() => return Ok(None),
                // Another writer has created, changed or deleted the set since it was read.
                (StatusCode::CONFLICT | StatusCode::PRECONDITION_FAILED | StatusCode::NOT_FOUND, _) => {}
                (status, reply) => return Err(refusal(status, &reply)),
            }
        }
        Err(keeps_changing(SERVICE, place))
    }
}

impl Provider for GoogleApi<'_> {
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure> {
        let zone = self.public_zone(place).await?;
        Ok(in_public_zone(place, dns_name(&zone), &zone["nameServers"]))
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure> {
        self.change(place, value, true).await
    }

    /// If we may not read the change's status, the check of the name servers decides alone.
    async fn is_pending(&self, change: &str) -> Result<bool, Failure> {
        Ok(self.call(Method::GET, change, &[], String::new()).await?.1["status"] == "pending")
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        self.change(place, value, false).await.map(drop)
    }
}

fn dns_name(zone: &Value) -> &str {
    text(&zone["dnsName"]).trim_end_matches('.')
}

fn reason(reply: &Value) -> &str {
    error_code(&reply["error"]["errors"][0]["reason"])
}

fn refusal(status: StatusCode, reply: &Value) -> Failure {
    let (what, fix) = match status {
        StatusCode::UNAUTHORIZED => ("rejects the access token", "Check that the service account is enabled"),
        StatusCode::FORBIDDEN => {
            ("denies access", "Give the service account roles/dns.admin in the project, and enable the Cloud DNS API")
        }
        StatusCode::NOT_FOUND => ("has no such project or zone", "Check project and managedZone"),
        _ => ("refused the request", "Look the reason up in Google's reference"),
    };
    refused(format!("{SERVICE} {what} (HTTP {}, {})", status.as_u16(), reason(reply)), fix)
}
