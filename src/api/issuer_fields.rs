//! Checks of an issuer's fields that a schema cannot express.

use std::net::{IpAddr, SocketAddr};

use url::Url;

use super::is_object_name;
use super::strict::Fault;
use crate::model::text::quoted;
use crate::model::{Dns01, DnsProvider, Duration, FallbackSpec, days, is_dns_label, minutes, parse_duration, roughly};

const MAX_DNS01: usize = 2048;

pub fn fault(cause: String, fix: &str) -> Fault {
    (cause, fix.to_owned())
}

pub fn check_fallback(fallback: &mut FallbackSpec, path: &str) -> Result<(), Fault> {
    fallback.issuer.make_ascii_lowercase();
    if !is_object_name(&fallback.issuer) {
        return Err(fault(
            format!("{path}.issuer is {}, which is no issuer's name", quoted(&fallback.issuer)),
            "Give the name alone",
        ));
    }
    duration(fallback.after.as_deref(), &format!("{path}.after"), days(30))
}

pub fn check_dns(dns: &mut Dns01, path: &str) -> Result<(), Fault> {
    exactly_one(dns.providers().count(), path, Dns01::PROVIDERS)?;
    if let Some(odd) =
        dns.resolvers.iter().find(|typed| typed.parse::<SocketAddr>().is_err() && typed.parse::<IpAddr>().is_err())
    {
        return Err(fault(format!("{path}.resolvers has {}", quoted(odd)), "Write IP or IP:PORT"));
    }
    duration(dns.settle_time.as_deref(), &format!("{path}.settleTime"), minutes(10))?;
    // Limit the size of the settings, since a record holds a copy of them for each name.
    if serde_json::to_vec(dns).is_ok_and(|text| text.len() > MAX_DNS01) {
        let fix = "List fewer resolvers, or shorten the webhook's config";
        return Err(fault(format!("{path} is larger than the limit of {MAX_DNS01} bytes"), fix));
    }
    if let Some(webhook) = &mut dns.webhook {
        webhook.group_name.make_ascii_lowercase();
    }
    dns.providers().try_for_each(|provider| check_provider(provider, path))
}

fn check_provider(provider: DnsProvider<'_>, path: &str) -> Result<(), Fault> {
    let (mut references, mut endpoints, mut identifiers) = (Vec::new(), Vec::new(), Vec::new());
    match provider {
        DnsProvider::Rfc2136(server) => references.push(&server.tsig_secret_ref),
        DnsProvider::Route53(route53) => {
            if route53.access_key_id_secret_ref.is_some() != route53.secret_access_key_secret_ref.is_some() {
                let cause = format!("{path}.route53 has only one of accessKeyIDSecretRef and secretAccessKeySecretRef");
                return Err(fault(cause, "Give both, or neither for web identity"));
            }
            references.extend(route53.access_key_id_secret_ref.iter().chain(&route53.secret_access_key_secret_ref));
            endpoints.extend(route53.endpoint.iter().chain(&route53.sts_endpoint));
        }
        DnsProvider::Cloudflare(cloudflare) => {
            references.push(&cloudflare.api_token_secret_ref);
            endpoints.extend(&cloudflare.endpoint);
        }
        DnsProvider::Azure(azure) => {
            if azure.client_secret_secret_ref.is_some() && (azure.tenant_id.is_none() || azure.client_id.is_none()) {
                return Err(fault(
                    format!("{path}.azureDNS has a client secret, but not both tenantID and clientID"),
                    "Add them",
                ));
            }
            references.extend(&azure.client_secret_secret_ref);
            endpoints.extend(azure.endpoint.iter().chain(&azure.login_endpoint));
            identifiers.extend([&azure.subscription_id, &azure.resource_group].into_iter().chain(&azure.tenant_id));
        }
        DnsProvider::Google(google) => {
            references.extend(&google.service_account_secret_ref);
            endpoints.extend(&google.endpoint);
            identifiers.extend([&google.project].into_iter().chain(&google.managed_zone));
        }
        DnsProvider::AcmeDns(server) => {
            references.push(&server.account_secret_ref);
            endpoints.push(&server.url);
        }
        DnsProvider::Webhook(webhook) => {
            if !webhook.group_name.split('.').all(is_dns_label) {
                return Err(fault(
                    format!("{path}.webhook.groupName is no API group"),
                    "Copy it from the webhook's APIService, without the version",
                ));
            }
            identifiers.push(&webhook.solver_name);
        }
    }
    if let Some(odd) = identifiers.into_iter().find(|id| !is_path_segment(id)) {
        return Err(fault(
            format!("{path} has {}, which cannot be a name or an ID there", quoted(odd)),
            "Copy the name or ID alone from the provider",
        ));
    }
    references.into_iter().try_for_each(|reference| secret_name(&reference.name, &format!("A Secret in {path}")))?;
    endpoints
        .into_iter()
        .try_for_each(|url| web_address(url, &format!("An endpoint in {path}"), &["https", "http"]).map(drop))
}

/// Whether `id` is safe to use as one segment of a URL's path.
pub fn is_path_segment(id: &str) -> bool {
    id.contains(char::is_alphanumeric)
        && id.len() <= 253
        && id.chars().all(|c| c.is_alphanumeric() || "-_.():".contains(c))
}

fn duration(typed: Option<&str>, place: &str, most: Duration) -> Result<(), Fault> {
    match typed.map(|typed| (typed, parse_duration(typed))) {
        Some((typed, Err(_))) => {
            Err(fault(format!("{place} is {}", quoted(typed)), "Write a duration with its unit, such as 30s or 1h"))
        }
        Some((_, Ok(span))) if span > most => {
            Err(fault(format!("{place} is longer than the limit of {}", roughly(most)), "Shorten it"))
        }
        _ => Ok(()),
    }
}

pub fn exactly_one(given: usize, path: &str, choices: &str) -> Result<(), Fault> {
    match given {
        1 => Ok(()),
        0 => Err(fault(format!("{path} has none of {choices}"), "Add one")),
        _ => Err(fault(
            format!("{path} has more than one of {choices}"),
            "Keep one, and give each other a solver of its own",
        )),
    }
}

/// Checks and normalizes a URL. The error does not quote the URL, since it may hold a password.
pub fn web_address(typed: &str, place: &str, schemes: &[&str]) -> Result<String, Fault> {
    let url =
        Url::parse(typed).ok().filter(|url| schemes.contains(&url.scheme()) && url.has_host() && typed.len() <= 2048);
    let url =
        url.ok_or_else(|| fault(format!("{place} is not an https URL"), "Write it in full, beginning with https://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(fault(
            format!("{place} holds a user name or password"),
            "Remove that; credentials belong in a Secret",
        ));
    }
    Ok(url.into())
}

pub fn secret_name(name: &str, place: &str) -> Result<(), Fault> {
    let fix = "Give the name alone, in lower case: the Secret must be in the issuer's own namespace, or in the controller's for a ClusterAcmeIssuer";
    if is_object_name(name) { Ok(()) } else { Err(fault(format!("{place} has a name that no Secret can have"), fix)) }
}
