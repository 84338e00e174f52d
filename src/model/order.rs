//! An order as the CA last described it (RFC 8555 section 7.1).

use super::{CaError, Duration};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OrderStatus {
    Pending,
    Ready,
    Processing,
    Valid,
    Invalid,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OrderView {
    pub url: String,
    pub status: OrderStatus,
    /// None if they were not read.
    pub authorizations: Option<Vec<Authorization>>,
    pub error: Option<CaError>,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthorizationStatus {
    Pending,
    /// Someone has asked the CA to validate it.
    Validating,
    Valid,
    Invalid,
    /// Expired, deactivated or revoked.
    Ended,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Authorization {
    pub url: String,
    /// With `*.` in front for a wildcard.
    pub name: String,
    pub status: AuthorizationStatus,
    pub http01: Option<OfferedChallenge>,
    pub dns01: Option<OfferedChallenge>,
    pub error: Option<CaError>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OfferedChallenge {
    pub url: String,
    pub token: String,
}
