//! Whether a quota in the controller's namespace leaves room for another record.

use super::report::Report;
use crate::api::{Resource, text};
use crate::io::cluster::Cluster;

const CHECK: &str = "Quota";

pub async fn check(report: &mut Report, cluster: &Cluster, install: &str) -> anyhow::Result<()> {
    let quotas = match cluster.at(Resource::RESOURCE_QUOTA, install).labelled("").await {
        Ok(quotas) => quotas,
        Err(error) => return report.unreadable(CHECK, &error),
    };
    let mut has_room = true;
    for quota in &quotas {
        let count = |part: &str, name: &str| parse_count(text(&quota.status[part][name]));
        let mut limits =
            ["secrets", "count/secrets"].into_iter().filter_map(|it| count("used", it).zip(count("hard", it)));
        if let Some((used, hard)) = limits.find(|(used, hard)| used >= hard) {
            has_room = false;
            let name = &quota.metadata.name;
            let message = format!(
                "ResourceQuota {name} allows {hard} Secrets in namespace {install}, and {used} exist. Each new certificate needs one there."
            );
            report.fault(CHECK, message, &format!("Raise it: `oc edit resourcequota {name} -n {install}`"))?;
        }
    }
    if has_room {
        report.ok(CHECK, format!("No ResourceQuota on Secrets is used up in namespace {install}."))?;
    }
    Ok(())
}

/// The API server writes 2000 as `2k`. A limit in any other unit is not judged.
fn parse_count(quantity: &str) -> Option<u64> {
    quantity.replace('k', "000").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_as_the_api_server_writes_them() {
        assert_eq!(["0", "1999", "2k", ""].map(parse_count), [Some(0), Some(1999), Some(2000), None]);
    }
}
