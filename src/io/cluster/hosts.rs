//! Finding the objects in a namespace that route some hosts.

use std::collections::BTreeMap;

use kube::api::ListParams;
use strum::VariantArray;

use super::{ApiResult, Cluster};
use crate::api::{Decoder, Manifest, TEMPORARY_LABEL, targets};
use crate::model::{ExposerKind, HostRouting};

impl Cluster {
    /// One routing for each host that is found. Exposers do not count, since the controller made them.
    pub async fn find_hosts(
        &self,
        decoder: &Decoder,
        namespace: &str,
        hosts: &[String],
    ) -> ApiResult<Vec<HostRouting>> {
        let users_own = ListParams::default().labels(&format!("{TEMPORARY_LABEL}!=true"));
        let mut found = BTreeMap::new();
        for kind in
            ExposerKind::VARIANTS.iter().map(|kind| kind.target_kind()).filter(|kind| decoder.kinds.contains(kind))
        {
            let adapter = targets::adapter(kind);
            let keep = |manifest: Manifest| {
                if manifest.metadata.deletion_timestamp.is_none() {
                    let missing: Vec<_> = hosts.iter().filter(|host| !found.contains_key(*host)).cloned().collect();
                    found.extend(
                        adapter.routings(decoder, &manifest, &missing).into_iter().map(|it| (it.host.clone(), it)),
                    );
                }
                None::<()>
            };
            match self.at(adapter.resource(), namespace).list_with(&users_own, keep).await {
                Err(error) if !error.is_not_found() => return Err(error),
                _ if found.len() == hosts.len() => break,
                _ => {}
            }
        }
        Ok(found.into_values().collect())
    }
}
