//! Whether the CA accepts an issuer's account, and each DNS provider its credentials. Nothing is ordered or written.

use super::report::Report;
use crate::cli::{client, flags};
use crate::io::acme::{AccountState, Directory, stored_account};
use crate::io::cluster::Cluster;
use crate::io::dns::Dns;
use crate::model::{Dns01, DnsAccess, DnsEffect, Failure, Issuer, Reason, Reply};

/// Of one solver. Each costs a few requests.
const MOST_ZONES: usize = 5;

/// Returns the account's URL, if that is known.
pub async fn account(
    report: &mut Report,
    cluster: &Cluster,
    issuer: &Issuer,
    ca: &Directory,
) -> anyhow::Result<Option<String>> {
    let (key, said) = (&issuer.key, issuer.condition.as_ref().and_then(|said| said.account_url.clone()));
    let lacks_binding = ca.needs_binding && issuer.spec.as_ref().is_ok_and(|it| it.external_account_binding.is_none());
    let stored = match stored_account(cluster, issuer).await {
        Ok(Some(stored)) => stored,
        Ok(None) if lacks_binding => {
            let cause = format!("{key}: the CA requires an external account binding.");
            return report.fault("Account", cause, "Add externalAccountBinding to the issuer").map(|()| None);
        }
        Ok(None) => {
            return report.not_checked("Account", format!("{key} registers when it is first used.")).map(|()| None);
        }
        Err(error) => return report.unreadable("Account", &error).map(|()| said),
    };
    match ca.look_up(&stored).await {
        AccountState::Valid(url) => {
            return report.ok("Account", format!("{key}: the CA accepts {url}.")).map(|()| Some(url));
        }
        AccountState::Unknown if stored.url.is_some() => report.warning(
            "Account",
            format!("{key}: the CA has forgotten its account."),
            "The next order registers it again",
        )?,
        // The controller stores a key just before it registers it, so the CA has refused that.
        AccountState::Unknown => {
            let events = client::events(cluster, &key.namespace, &issuer.preconditions.uid).await;
            let why =
                events.iter().rfind(|it| it.kind == "Warning").map(|it| format!(" {}", it.message)).unwrap_or_default();
            let fix = "Check the issuer's contacts and its external account binding";
            report.fault("Account", format!("{key}: the CA has no account for its key.{why}"), fix)?
        }
        AccountState::Refused(problem) => report.problem("Account", &problem.within(&key.to_string()))?,
    }
    Ok(None)
}

/// Tries each `dns01` solver of the issuer on the zones and names that it lists.
pub async fn solvers(report: &mut Report, dns: &Dns, issuer: &Issuer, has_hosts: bool) -> anyhow::Result<()> {
    for solver in issuer.spec.iter().flat_map(|spec| &spec.solvers) {
        let Some(provider) = solver.dns01.clone() else { continue };
        let access =
            DnsAccess { provider, secret_namespace: issuer.secret_namespace.clone(), shared: issuer.is_shared() };
        let names: Vec<_> = solver.dns_names.iter().chain(&solver.dns_zones).take(MOST_ZONES).collect();
        if names.is_empty() && !has_hosts {
            report.not_checked(
                "DNS-01",
                format!("a solver of {} lists no zone, so name a host to try it on.", issuer.key),
            )?;
        }
        for name in names {
            provider_for(report, dns, &access, name).await?;
        }
    }
    Ok(())
}

/// Does what the controller does before it orders for this name.
pub async fn provider_for(report: &mut Report, dns: &Dns, access: &DnsAccess, name: &str) -> anyhow::Result<()> {
    if access.provider.webhook.is_some() || access.provider.acme_dns.is_some() {
        return report
            .not_checked("DNS-01", format!("the provider for {name} has no request that only tries the credentials."));
    } else if access.provider.uses_own_identity() && flags::setting("POD_NAME").is_none() {
        return report.not_checked(
            "DNS-01",
            format!("the provider for {name} uses the controller's identity, so run this in its pod."),
        );
    }
    let access =
        DnsAccess { provider: Dns01 { allow_hiding_hosts: true, ..access.provider.clone() }, ..access.clone() };
    let confirmed = match dns.perform(DnsEffect::Locate { access: access.clone(), name: name.to_owned() }).await {
        Ok(Reply::Located(place)) => dns.perform(DnsEffect::Confirm { access, name: name.to_owned(), place }).await,
        failed => failed,
    };
    match confirmed.as_ref().err().and_then(Failure::problem) {
        None => report.ok("DNS-01", format!("The provider accepts the credentials for {name}.")),
        Some(problem) if problem.reason == Reason::Forbidden => {
            report.not_checked("DNS-01", format!("you may not read the credentials for {name}."))
        }
        Some(problem) => report.problem("DNS-01", &problem.within(name)),
    }
}
