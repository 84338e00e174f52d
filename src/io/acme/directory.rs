//! Asking a CA for its directory alone, which needs no account.

use std::sync::Arc;

use super::pace::Paces;
use super::transport::Transport;
use crate::io::net::Net;
use crate::model::{Diagnostic, Duration, Issuer, Reason};

pub struct Directory {
    /// How far the CA's clock is from ours. None if its reply has no Date header.
    pub clock_skew: Option<Duration>,
    pub caa_identities: Vec<String>,
}

pub async fn read_directory(net: &Net, issuer: &Issuer) -> Result<Directory, Diagnostic> {
    let spec = issuer.spec.as_ref().map_err(Clone::clone)?;
    let opened = Transport::open(net, issuer, spec, Paces::default().at(""), Arc::default()).await;
    let no_answer = || Diagnostic::new(Reason::CAUnavailable, "The CA does not answer", "Try again");
    let transport = opened.map_err(|failure| failure.problem().unwrap_or_else(no_answer))?;
    Ok(Directory { clock_skew: transport.clock_skew, caa_identities: transport.caa_identities() })
}
