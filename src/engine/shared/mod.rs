//! The state that reconciles share, with one type for each invariant.
//! A new leader starts empty, except for the orders that it counts from the records.

mod accounts;
mod ari_checks;
mod backends;
mod default_certificates;
mod exposers;
mod installations;
pub mod name_locks;
mod obstacles;
mod predecessor;
mod progress;
pub mod rate_limits;
mod rejections;
mod repeated_writes;
mod secrets;
mod served_checks;
mod status_pacer;

pub use self::backends::BackendUser;
pub use self::default_certificates::Coverage;
pub use self::progress::{NameProgress, NameReports, Progress};
use super::cache::Cache;
use crate::model::{Duration, ObjectKey, Time};

#[derive(Default)]
pub struct Shared {
    /// When this process began to reconcile.
    pub started: Time,
    pub accounts: accounts::Accounts,
    pub name_locks: name_locks::NameLocks,
    pub namespace_orders: rate_limits::NamespaceOrders,
    pub exposers: exposers::ExposersInUse,
    pub backends: backends::Backends,
    pub installations: installations::OtherInstallations,
    pub status_pacer: status_pacer::StatusPacer,
    pub progress: progress::ProgressReports,
    pub obstacles: obstacles::Obstacles,
    pub secrets: secrets::TargetSecrets,
    pub served: served_checks::ServedChecks,
    pub predecessor: predecessor::Predecessor,
    pub ari_checks: ari_checks::AriChecks,
    pub rejections: rejections::Rejections,
    pub repeated_writes: repeated_writes::RepeatedWrites,
    pub default_certificates: default_certificates::DefaultCertificates,
    pub metrics: Vec<Metric>,
}

impl Shared {
    pub fn new(cache: &Cache, now: Time) -> Self {
        Self {
            started: now,
            name_locks: name_locks::NameLocks::new(now),
            namespace_orders: rate_limits::NamespaceOrders::on_record(cache),
            ..Self::default()
        }
    }
}

/// An event for the metrics, with its issuer.
pub enum Metric {
    Issued(ObjectKey, Duration),
    Failed(ObjectKey),
    RateLimited(ObjectKey),
    IssuerGone(ObjectKey),
}
