//! Azure DNS, where all values at a name form one record set that is replaced under its etag.
//!
//! Private zones are another type of resource, so they are never found here.

use std::env;

use http::header::{AUTHORIZATION, IF_MATCH, IF_NONE_MATCH};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use serde_json::{Value, json};

use super::oauth::{Tokens, request_token};
use super::pace::PacedApi;
use super::provider::{
    ATTEMPTS, Provider, ProviderContext, TTL, error_code, in_public_zone, keeps_changing, no_such_zone,
    read_identity_file, refused, zone_candidates,
};
use crate::api::{items, text};
use crate::model::{AzureDns, AzureEnvironment, Failure, TxtPlace};

const SERVICE: &str = "Azure DNS";
const API_VERSION: &str = "2018-05-01";

pub struct AzureApi<'a> {
    settings: &'a AzureDns,
    api: PacedApi,
    bearer: HeaderValue,
}

/// The URLs of Resource Manager and of the login service.
fn endpoints(environment: AzureEnvironment) -> (&'static str, &'static str) {
    match environment {
        AzureEnvironment::Public => ("https://management.azure.com", "https://login.microsoftonline.com"),
        AzureEnvironment::UsGovernment => ("https://management.usgovcloudapi.net", "https://login.microsoftonline.us"),
        AzureEnvironment::China => ("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
    }
}

async fn log_in(context: &ProviderContext<'_>, settings: &AzureDns, tokens: &Tokens) -> Result<HeaderValue, Failure> {
    let given = |field: &Option<String>, variable: &str| {
        field.clone().or_else(|| env::var(variable).ok().filter(|_| context.access.shared)).ok_or_else(|| {
            let fix = "Set tenantID, clientID and clientSecretSecretRef, or give the controller a workload identity";
            refused(format!("The azureDNS solver has no client secret, and the controller has no {variable}"), fix)
        })
    };
    let (secret, proof, fix) = match &settings.client_secret_secret_ref {
        Some(reference) => (
            context.secret(reference).await?,
            "client_secret",
            "Check tenantID, clientID and the client secret, which may have expired",
        ),
        None => {
            context.require_shared("the controller's Azure identity", "Set clientSecretSecretRef")?;
            let token = read_identity_file(&given(&None, "AZURE_FEDERATED_TOKEN_FILE")?).await?;
            (
                token,
                "client_assertion",
                "Check that the identity has a federated credential for the controller's service account",
            )
        }
    };
    let (tenant, client) =
        (given(&settings.tenant_id, "AZURE_TENANT_ID")?, given(&settings.client_id, "AZURE_CLIENT_ID")?);
    let (manager, login) = endpoints(settings.environment.unwrap_or_default());
    let login = settings.login_endpoint.as_deref().or(settings.endpoint.as_deref()).unwrap_or(login);
    let (url, scope) =
        (format!("{}/{tenant}/oauth2/v2.0/token", login.trim_end_matches('/')), format!("{manager}/.default"));
    let mut form =
        vec![("grant_type", "client_credentials"), ("client_id", &client), ("scope", &scope), (proof, &secret)];
    if settings.client_secret_secret_ref.is_none() {
        form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"));
    }
    tokens.get(context, &secret, request_token(context, "Microsoft Entra", &url, &form, fix)).await
}

impl<'a> AzureApi<'a> {
    pub async fn open(context: &ProviderContext<'_>, settings: &'a AzureDns, tokens: &Tokens) -> Result<Self, Failure> {
        let manager = settings.endpoint.as_deref().unwrap_or(endpoints(settings.environment.unwrap_or_default()).0);
        Ok(Self {
            settings,
            api: PacedApi::new(context, SERVICE, manager)?,
            bearer: log_in(context, settings, tokens).await?,
        })
    }

    /// `path` begins with the zone's name.
    async fn call(
        &self,
        method: Method,
        path: &str,
        condition: Option<(HeaderName, HeaderValue)>,
        body: String,
    ) -> Result<(StatusCode, Value), Failure> {
        let AzureDns { subscription_id, resource_group, .. } = self.settings;
        let path = format!(
            "subscriptions/{subscription_id}/resourceGroups/{resource_group}/providers/Microsoft.Network/dnsZones/{path}"
        );
        let mut request = self.api.request(method, &path, &[("api-version", API_VERSION)], body)?;
        request.headers_mut().insert(AUTHORIZATION, self.bearer.clone());
        request.headers_mut().extend(condition);
        self.api.send_json(request).await
    }

    async fn get(&self, path: &str) -> Result<(StatusCode, Value), Failure> {
        self.call(Method::GET, path, None, String::new()).await
    }

    /// Adds the value to the record set or removes it, and keeps the set's other values.
    async fn change(&self, place: &TxtPlace, value: &str, is_wanted: bool) -> Result<(), Failure> {
        let relative = place.name.strip_suffix(&format!(".{}", place.zone)).unwrap_or("@");
        let (path, ours) = (format!("{}/TXT/{relative}", place.zone), json!({"value": [value]}));
        for _ in 0..ATTEMPTS {
            let (condition, mut properties) = match self.get(&path).await? {
                (StatusCode::OK, set) if set["properties"].is_object() => {
                    let etag = HeaderValue::try_from(text(&set["etag"]))
                        .map_err(|_| self.api.unintelligible(StatusCode::OK))?;
                    ((IF_MATCH, etag), set["properties"].clone())
                }
                (StatusCode::NOT_FOUND, _) => ((IF_NONE_MATCH, HeaderValue::from_static("*")), json!({"TTL": TTL})),
                (status, reply) => return Err(refusal(status, &reply)),
            };
            let mut records = items(&properties["TXTRecords"]).to_vec();
            if records.contains(&ours) == is_wanted {
                return Ok(());
            }
            records.retain(|record| *record != ours);
            records.extend(is_wanted.then(|| ours.clone()));
            let (method, body) = if records.is_empty() {
                (Method::DELETE, String::new())
            } else {
                properties["TXTRecords"] = records.into();
                (Method::PUT, json!({"properties": properties}).to_string())
            };
            match self.call(method, &path, Some(condition), body).await? {
                (status, _) if status.is_success() => return Ok(()),
                // 409 is Azure's answer while another change to the zone is under way.
                (StatusCode::PRECONDITION_FAILED | StatusCode::CONFLICT, _) => {}
                (status, reply) => return Err(refusal(status, &reply)),
            }
        }
        Err(keeps_changing(SERVICE, place))
    }
}

impl Provider for AzureApi<'_> {
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure> {
        let mut denial = None;
        for zone in zone_candidates(place) {
            match self.get(zone).await? {
                (StatusCode::OK, found) => return Ok(in_public_zone(place, zone, &found["properties"]["nameServers"])),
                (StatusCode::NOT_FOUND, _) => {}
                // Keep looking: an identity with a role on one zone gets 403 for every other name, even one that is no
                // zone.
                (status @ StatusCode::FORBIDDEN, reply) => denial = Some(refusal(status, &reply)),
                (status, reply) => return Err(refusal(status, &reply)),
            }
        }
        Err(denial.unwrap_or_else(|| no_such_zone(SERVICE, place, "its subscriptionID and resourceGroup")))
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure> {
        self.change(place, value, true).await.map(|()| None)
    }

    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        self.change(place, value, false).await
    }
}

fn refusal(status: StatusCode, reply: &Value) -> Failure {
    // Resource Manager wraps its errors in `error`, and the DNS service does not.
    let code = error_code(&reply.get("error").unwrap_or(reply)["code"]);
    let (what, fix) = match status {
        StatusCode::UNAUTHORIZED => {
            ("rejects the access token", "Check that the subscription belongs to tenantID, and the environment")
        }
        StatusCode::FORBIDDEN => (
            "denies access",
            "Give the identity the role DNS Zone Contributor on the public zone, and check resourceGroup",
        ),
        _ => ("refused the request", "Look the code up in Azure's reference"),
    };
    refused(format!("{SERVICE} {what} (HTTP {}, {code})", status.as_u16()), fix)
}
