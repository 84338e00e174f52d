//! What `doctor` asks a CA: its directory, and whether it knows an account. Neither changes anything.

use std::sync::Arc;

use super::account::{StoredAccount, ask_for};
use super::pace::Paces;
use super::transport::Transport;
use crate::io::net::Net;
use crate::model::text::printable;
use crate::model::{AcmeError, Diagnostic, Duration, Issuer, Reason};
use serde_json::json;

pub struct Directory {
    /// How far the CA's clock is from ours. None if its reply has no Date header.
    pub clock_skew: Option<Duration>,
    pub caa_identities: Vec<String>,
    pub needs_binding: bool,
    transport: Transport,
}

pub enum AccountState {
    /// With its URL.
    Valid(String),
    Unknown,
    Refused(Diagnostic),
}

impl Directory {
    pub async fn look_up(&self, account: &StoredAccount) -> AccountState {
        match ask_for(&self.transport, &account.key, &json!({"onlyReturnExisting": true})).await {
            Ok((url, _)) => AccountState::Valid(printable(&url, 300)),
            Err(failure) if failure.is_ca_error(&AcmeError::AccountDoesNotExist) => AccountState::Unknown,
            Err(failure) => AccountState::Refused(failure.problem().unwrap_or_else(no_answer)),
        }
    }
}

fn no_answer() -> Diagnostic {
    Diagnostic::new(Reason::CAUnavailable, "The CA does not answer", "Try again")
}

pub async fn read_directory(net: &Net, issuer: &Issuer) -> Result<Directory, Diagnostic> {
    let spec = issuer.spec.as_ref().map_err(Clone::clone)?;
    let opened = Transport::open(net, issuer, spec, Paces::default().at(""), Arc::default()).await;
    let transport = opened.map_err(|failure| failure.problem().unwrap_or_else(no_answer))?;
    Ok(Directory {
        clock_skew: transport.clock_skew,
        caa_identities: transport.caa_identities(),
        needs_binding: transport.directory["meta"]["externalAccountRequired"] == true,
        transport,
    })
}
