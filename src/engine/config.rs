//! The operator's settings, as far as decisions depend on them.

use arcstr::ArcStr;

use crate::model::{Duration, KeyAlgorithm, Replicas, hours, minutes};

#[derive(Clone, Debug)]
pub struct Config {
    /// The controller's namespace, which identifies this installation.
    pub install: ArcStr,
    /// The controller's own Service.
    pub service: ArcStr,
    /// This pod's address. Exposers lead to it when the controller's Service lists no replica.
    pub own_pod: Option<Replicas>,
    pub default_key: KeyAlgorithm,
    pub self_check_timeout: Duration,
    pub dns_timeout: Duration,
    pub backoff_initial: Duration,
    pub backoff_max: Duration,
    pub max_orders: usize,
    /// The most names that one namespace may ask for.
    pub max_names: usize,
    /// Zero turns the served check off.
    pub served_check_interval: Duration,
    pub shared_issuers_only: bool,
    /// The most new certificates that one namespace gets from shared issuers in a week.
    pub max_new_certificates: Option<usize>,
    /// `--use-default-certificate`.
    /// If the flag is not given, the controller takes it as off, and `plan` infers it from the targets' statuses.
    pub use_default_certificate: Option<bool>,
}

impl Config {
    pub const MAX_NAMES: usize = 15_000;

    pub fn new(install: &str) -> Self {
        Self {
            install: install.into(),
            service: "openshift-acme".into(),
            own_pod: None,
            default_key: KeyAlgorithm::default(),
            self_check_timeout: minutes(2),
            dns_timeout: minutes(10),
            backoff_initial: minutes(5),
            backoff_max: hours(24),
            max_orders: 64,
            max_names: Self::MAX_NAMES,
            served_check_interval: hours(6),
            shared_issuers_only: false,
            max_new_certificates: None,
            use_default_certificate: None,
        }
    }
}
