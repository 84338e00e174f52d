//! Effects and their outcomes, as lines of a trace.

use route_acme::model::*;

use super::ca::index_in;

pub fn describe(effect: &Effect) -> String {
    match effect {
        Effect::Cluster(ClusterEffect::WriteRecord { record, keys, .. }) => {
            let accepted: Vec<bool> = record.challenges().iter().map(|challenge| challenge.accepted).collect();
            let (order, backoff) = (
                record.order.as_ref().map(|order| &order.url),
                record.backoff.as_ref().map(|backoff| &backoff.problem.cause),
            );
            format!("record of {}: {keys:?} order {order:?} accepted {accepted:?} back-off {backoff:?}", record.names)
        }
        Effect::Cluster(ClusterEffect::PatchTarget { key, tls, status, .. }) => {
            format!(
                "patch {key}: {} {:?}",
                match tls {
                    TlsChange::Keep => "status",
                    TlsChange::Inline(_) | TlsChange::First(_) => "certificate",
                    TlsChange::External(_) => "external certificate",
                    TlsChange::Switch(_) => "switch",
                    TlsChange::Edge => "edge",
                    TlsChange::Undo => "undo",
                },
                status.new_status().map(|status| (status.state, status.reason))
            )
        }
        Effect::Cluster(ClusterEffect::CreateExposer { plan }) => {
            format!("create {:.14} on {}{}", plan.key.name, plan.host, plan.path)
        }
        Effect::Cluster(ClusterEffect::Delete { key, .. }) => format!("delete {:?} {:.14}", key.kind, key.name),
        Effect::Cluster(ClusterEffect::WriteEvent(event)) => {
            format!("event {} on {}", event.problem.reason, event.subject)
        }
        Effect::Cluster(effect) => format!("{effect:?}").chars().take(100).collect(),
        Effect::Ca { issuer, request } => format!("{} {request:?}", issuer.key.name).chars().take(100).collect(),
        Effect::Dns(effect) => match &**effect {
            DnsEffect::Locate { name, .. } => format!("locate {name}"),
            DnsEffect::Confirm { name, .. } => format!("confirm the zone of {name}"),
            DnsEffect::AskAbout(txt, _) => format!("check TXT {:.8} with the provider", txt.value),
            DnsEffect::Add(txt) => format!("add TXT {:.8}", txt.value),
            DnsEffect::Check(txt) => format!("check TXT {:.8}", txt.value),
            DnsEffect::Remove(txt) => format!("remove TXT {:.8}", txt.value),
            DnsEffect::ReadCaa(query) => format!("read CAA of {}", query.name),
        },
        Effect::ProbeServed(probe) => format!("served check of {}", probe.sites[0].host),
        Effect::ProbeDefault(router) => format!("probe the default certificate of {router}"),
        Effect::VerifyChain(wanted) => format!("verify the chain in {}", wanted.place),
        Effect::Probe(probe) => format!("probe {}{}", probe.host, probe.path),
    }
}

pub fn summary(outcome: &Outcome) -> String {
    match outcome {
        Ok(Reply::Order(view)) => format!(
            "{} {:?} {:?}",
            view.url,
            view.status,
            view.authorizations.iter().flatten().map(|given| (index_in(&given.url), given.status)).collect::<Vec<_>>()
        ),
        Ok(Reply::Served(seen)) => {
            format!(
                "{:?}",
                seen.iter().flat_map(|seen| &seen.presented).map(|it| &it.certificate.serial).collect::<Vec<_>>()
            )
        }
        Ok(Reply::ProbeResult(result)) => format!("{:?}", result.public),
        Ok(_) => "ok".to_owned(),
        Err(failure) => failure.problem().map_or_else(|| "stale".to_owned(), |problem| problem.cause),
    }
}
