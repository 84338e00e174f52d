//! Why a certificate is revoked (RFC 5280 section 5.3.1).

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// The discriminant is the code that is sent to the CA. Records store the names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase", ascii_case_insensitive)]
pub enum RevocationReason {
    #[default]
    Unspecified = 0,
    KeyCompromise = 1,
    #[strum(serialize = "cACompromise")]
    CaCompromise = 2,
    AffiliationChanged = 3,
    Superseded = 4,
    CessationOfOperation = 5,
    CertificateHold = 6,
    PrivilegeWithdrawn = 9,
    #[strum(serialize = "aACompromise")]
    AaCompromise = 10,
}
