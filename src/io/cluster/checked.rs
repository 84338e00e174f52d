//! Writes that are tried as a dry run first, since a webhook that changed them would do harm: an exposer with no path
//! claims its whole host, and a Route whose certificate is stripped keeps a status that says `Ready`.

use arcstr::ArcStr;
use serde_json::Value;

use super::error::ALTERED;
use super::{ApiResult, Collection};
use crate::api::{FIELD_MANAGER, Manifest, altered};
use crate::io::now;
use crate::io::recent::Recent;
use crate::model::{Duration, Time, minutes};

/// For this long after a write has gone through unchanged, others like it need no dry run.
const PROOF_HOLDS: Duration = minutes(1);
/// The status with which a webhook that has side effects answers every dry run.
const NO_DRY_RUNS: u16 = 400;

/// When each kind of write last went through unchanged, by its purpose, resource and namespace.
pub(super) type Proofs = Recent<(&'static str, &'static str, ArcStr), Time, 1000>;

impl Collection<'_> {
    /// A dry run comes first, unless a write like it has lately gone through unchanged in this namespace.
    /// `send` is told whether to make a dry run, and fails if the result is not what was sent.
    async fn checked<F: Future<Output = ApiResult>>(
        &self,
        purpose: &'static str,
        send: impl Fn(bool) -> F,
    ) -> ApiResult {
        let (proofs, kind) = (&self.cluster.proofs, (purpose, self.resource.plural, self.namespace.into()));
        let is_proven = proofs.find(&kind).is_some_and(|time| now() < time + PROOF_HOLDS);
        if !is_proven
            && let Err(error) = send(true).await
            && error.code != NO_DRY_RUNS
        {
            return Err(error);
        }
        let written = send(false).await;
        match &written {
            Ok(_) => proofs.keep(kind, now()),
            Err(error) if error.is_altered() => _ = proofs.take(&kind),
            Err(_) => {}
        }
        written
    }

    /// Fails if the API server would refuse the patch of the object `name`, or with no name the create.
    pub(super) async fn dry_run(&self, name: Option<&str>, body: &Value) -> ApiResult<()> {
        let result = match name {
            Some(name) => self.patch_as(FIELD_MANAGER, name, body, true).await,
            None => self.send("create", self.create_request(body, true)).await,
        };
        result.map(drop).or_else(|error| if error.code == NO_DRY_RUNS { Ok(()) } else { Err(error) })
    }

    /// Creates an object, and deletes it at once if it comes back changed: without its labels we would never find it.
    pub(super) async fn create_checked(&self, object: &Value) -> ApiResult {
        let send = |dry_run| async move {
            let created: Manifest = self.send("create", self.create_request(object, dry_run)).await?;
            let Some(field) = altered::field(object, &created) else { return Ok(created) };
            if !dry_run {
                self.delete_version(&created.metadata.name, &created.metadata.uid, None).await?;
            }
            Err(self.error("create", ALTERED, field))
        };
        self.checked("a new object", send).await
    }

    /// Patches an object, and fails unless `is_kept` accepts the result. `field` names what was patched, for messages.
    pub(super) async fn patch_checked(
        &self,
        name: &str,
        patch: &Value,
        field: &'static str,
        is_kept: impl Fn(&Manifest) -> bool,
    ) -> ApiResult {
        let is_kept = &is_kept;
        let send = |dry_run| async move {
            let result = self.patch_as(FIELD_MANAGER, name, patch, dry_run).await?;
            if is_kept(&result) { Ok(result) } else { Err(self.error("patch", ALTERED, field.to_owned())) }
        };
        self.checked(field, send).await
    }
}
