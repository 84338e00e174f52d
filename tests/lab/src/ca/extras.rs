//! What Let's Encrypt does and Pebble 2.4 does not, worked out from the log of earlier exchanges.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::exchange::{CaRequest, Exchange, RENEWAL_INFO_PATH, Step};
use super::personality::Personality;
use crate::base::json::Json;
use crate::base::pki::{Certificate, hex_number};
use crate::base::server::Reply;
use crate::faults::problem;

#[derive(Default)]
pub(super) struct Extras {
    /// The Retry-After of renewal information (RFC 9773), which is offered once this is set.
    pub renewal_info: Option<Duration>,
    /// Serial numbers whose window was pulled forward, and when.
    pub pulled_forward: HashMap<String, Timestamp>,
    pub profiles: Vec<String>,
    pub reuse_orders: bool,
    /// The token that every challenge appears to have.
    pub shared_token: Option<String>,
    pub clock_skew: SignedDuration,
    pub personality: Option<Personality>,
}

impl Extras {
    /// The reply, where Pebble is not to be asked.
    pub fn answer(&self, request: &CaRequest, log: &[Exchange]) -> Option<Reply> {
        if let Some(reply) = self.personality.and_then(|personality| personality.answer(request, log)) {
            return Some(reply);
        }
        match request.step {
            Step::RenewalInfo => Some(self.suggest_window(request, log)),
            Step::NewOrder => match request.payload["profile"].as_str() {
                Some(profile) if !self.profiles.iter().any(|offered| offered == profile) => {
                    Some(problem(400, "invalidProfile", &format!("no profile is named {profile:?}")))
                }
                _ if self.reuse_orders => open_order_like(request, log),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn amend(&self, origin: &str, request: &CaRequest, reply: &mut Reply, log: &[Exchange]) {
        if let Some(personality) = self.personality {
            personality.amend(request, reply, log);
        }
        if !self.clock_skew.is_zero() {
            let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&(Timestamp::now() + self.clock_skew));
            reply.set_header("date", date.expect("a date"));
        }
        match (request.step, &self.shared_token) {
            _ if !reply.status.is_success() => {}
            (Step::Directory, _) => reply.edit_json(|directory| {
                if self.renewal_info.is_some() {
                    directory["renewalInfo"] = json!(format!("{origin}{RENEWAL_INFO_PATH}"));
                }
                for profile in &self.profiles {
                    directory["meta"]["profiles"][profile] = json!("A profile in name only");
                }
            }),
            (Step::NewOrder, _) => reply.edit_json(|order| {
                for field in ["profile", "replaces"].into_iter().filter(|field| request.payload[field].is_string()) {
                    order[field] = request.payload[field].clone();
                }
            }),
            (Step::Validate, Some(token)) => reply.edit_json(|challenge| challenge["token"] = json!(token)),
            (Step::Authorization, Some(token)) => reply.edit_json(|authorization| {
                for challenge in authorization["challenges"].as_array_mut().into_iter().flatten() {
                    challenge["token"] = json!(token);
                }
            }),
            _ => {}
        }
    }

    fn suggest_window(&self, request: &CaRequest, log: &[Exchange]) -> Reply {
        let serial = serial_in(&request.url);
        let issued = certificates(log).into_iter().find(|certificate| certificate.serial == serial);
        let (Some(retry_after), Some(certificate)) = (self.renewal_info, issued) else {
            return problem(404, "malformed", "no such certificate");
        };
        let lifetime = certificate.not_after - certificate.not_before;
        let (middle, margin) = match self.pulled_forward.get(&serial) {
            Some(when) => (when.as_second() - 3600, 1800),
            None => (certificate.not_before + lifetime * 2 / 3, (lifetime / 100).max(1)),
        };
        let time = |second| Timestamp::from_second(second).expect("a time").to_string();
        let window = json!({"suggestedWindow": {"start": time(middle - margin), "end": time(middle + margin)}});
        Reply::json(200, &window).with_header("retry-after", retry_after.as_secs())
    }
}

/// The serial number in a certificate's id, or in a URL that ends with one (RFC 9773, section 4.1).
pub fn serial_in(id: &str) -> String {
    hex_number(&URL_SAFE_NO_PAD.decode(id.rsplit('.').next().unwrap_or_default()).unwrap_or_default())
}

/// Each certificate that was downloaded, oldest first.
pub(super) fn certificates(log: &[Exchange]) -> Vec<Certificate> {
    let downloads = log.iter().filter(|exchange| exchange.succeeded(Step::Certificate));
    let mut seen = BTreeSet::new();
    downloads
        .filter_map(|exchange| Certificate::leaf(&exchange.reply.text()).ok())
        .filter(|leaf| seen.insert(leaf.serial.clone()))
        .collect()
}

/// The account's latest order for the same names and profile, if it is still pending or ready.
fn open_order_like(request: &CaRequest, log: &[Exchange]) -> Option<Reply> {
    let wish = |request: &CaRequest| {
        (request.account.clone(), BTreeSet::from_iter(request.names()), request.payload["profile"].clone())
    };
    let url = log
        .iter()
        .rfind(|exchange| exchange.succeeded(Step::NewOrder) && wish(&exchange.request) == wish(request))?
        .order_url()?;
    let order = &log.iter().rfind(|exchange| exchange.order_url().as_ref() == Some(&url))?.json;
    let is_spoilt = |authorization: &Value| {
        log.iter().any(|exchange| {
            *authorization == exchange.request.url
                && matches!(exchange.json["status"].text(), "invalid" | "deactivated")
        })
    };
    let is_open =
        matches!(order["status"].text(), "pending" | "ready") && !order["authorizations"].items().iter().any(is_spoilt);
    is_open.then(|| Reply::json(201, order).with_header("location", url))
}
