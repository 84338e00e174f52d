//! What `doctor` asks a CA: its directory, and whether it knows an account. Neither changes anything.

use std::sync::Arc;

use http::header::LOCATION;

use super::account::StoredAccount;
use super::pace::Paces;
use super::signer::base64url;
use super::transport::Transport;
use super::view::header;
use crate::api::json;
use crate::io::net::Net;
use crate::model::text::{printable, quoted};
use crate::model::{AcmeError, Diagnostic, Duration, Failure, Issuer, Reason, wording};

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
        let (transport, request) = (&self.transport, base64url(r#"{"onlyReturnExisting": true}"#));
        match transport.post(&account.key, None, transport.endpoint("newAccount"), &request).await {
            Ok(answer) => match json::parse(answer.body()).as_ref().and_then(|it| it["status"].as_str()) {
                None | Some("valid") => {
                    AccountState::Valid(printable(header(answer.headers(), LOCATION).unwrap_or_default(), 300))
                }
                Some(status) => AccountState::Refused(wording::account_closed(&format!("it is {}", quoted(status)))),
            },
            Err(failure) if failure.is_ca_error(&AcmeError::AccountDoesNotExist) => AccountState::Unknown,
            Err(Failure::Ca { status: 401 | 403, error, .. }) => {
                AccountState::Refused(wording::account_closed(&wording::ca_words(&error)))
            }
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
