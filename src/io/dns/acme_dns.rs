//! acme-dns, which keeps the last two values of each account and cannot delete one.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::pace::{PacedApi, credential};
use super::provider::{Provider, ProviderContext, error_code, refused, unavailable};
use super::turns::Turns;
use crate::model::text::quoted;
use crate::model::{AcmeDns, Duration, Failure, TxtPlace, millis, short_digest};

const SERVICE: &str = "acme-dns";
const VALUES_KEPT: usize = 2;
/// The least time between updates. The server orders values by whole seconds, so a faster one could replace the newer.
const UPDATE_GAP: Duration = millis(1100);

/// An account as `/register` returns it. Clients store one for each domain.
#[derive(Deserialize)]
struct Account {
    username: String,
    password: String,
    subdomain: String,
    fulldomain: String,
}

impl Account {
    /// Whether `url` is at the server that gave out the account. It makes each `fulldomain` one label below its own name.
    fn is_at(&self, url: &str) -> bool {
        let server = self.fulldomain.trim().trim_end_matches('.').split_once('.').map(|(_, server)| server);
        let url = url::Url::parse(url).ok();
        url.as_ref().and_then(url::Url::host_str).zip(server).is_some_and(|(host, it)| host.eq_ignore_ascii_case(it))
    }
}

pub struct AcmeDnsApi<'a> {
    settings: &'a AcmeDns,
    api: PacedApi,
    accounts: BTreeMap<String, Account>,
    turns: &'a Turns,
}

impl<'a> AcmeDnsApi<'a> {
    pub async fn open(context: &ProviderContext<'_>, settings: &'a AcmeDns, turns: &'a Turns) -> Result<Self, Failure> {
        // Drop the parser's message, since it could quote a password.
        let accounts: BTreeMap<String, Account> =
            serde_json::from_str(&context.secret(&settings.account_secret_ref).await?).map_err(|_| {
                refused(
                    format!("The Secret {} is not a JSON file of acme-dns accounts", settings.account_secret_ref.name),
                    "Map each domain to the username, password, subdomain and fulldomain that /register gave",
                )
            })?;
        if !context.access.shared && !accounts.values().all(|account| account.is_at(&settings.url)) {
            context.secret_for(&settings.account_secret_ref, true).await?;
        }
        Ok(Self { settings, api: PacedApi::new(context, SERVICE, &settings.url)?, accounts, turns })
    }

    /// The account whose `fulldomain` the challenge's CNAME points to, since the CA follows that CNAME.
    fn account(&self, place: &TxtPlace) -> Result<&Account, Failure> {
        let same = |one: &str, other: &str| {
            one.trim().trim_start_matches("*.").trim_end_matches('.').eq_ignore_ascii_case(other)
        };
        self.accounts.values().find(|account| same(&account.fulldomain, &place.name)).ok_or_else(|| {
            let host = place.name.trim_start_matches("_acme-challenge.");
            match self.accounts.iter().find(|(domain, _)| same(domain, host)) {
                Some((_, account)) => refused(
                    format!("{} is not delegated to acme-dns", place.name),
                    format!(
                        "Make it a CNAME for {}; if it is, and a private zone hides that, set dns01.resolvers",
                        quoted(&account.fulldomain)
                    ),
                ),
                None => refused(
                    format!(
                        "No acme-dns account in the Secret {} has the fulldomain {}",
                        self.settings.account_secret_ref.name, place.name
                    ),
                    "Register an account, add it there, and make _acme-challenge.HOST a CNAME for its fulldomain",
                ),
            }
        })
    }

    /// Sets a TXT value. Returns false if the server accepts the credentials but refuses the value's form.
    async fn update(&self, place: &TxtPlace, value: &str) -> Result<bool, Failure> {
        let account = self.account(place)?;
        let body = json!({"subdomain": account.subdomain, "txt": value}).to_string();
        let mut request = self.api.request(Method::POST, "update", &[], body)?;
        request.headers_mut().insert("x-api-user", credential(&account.username, "acme-dns username")?);
        request.headers_mut().insert("x-api-key", credential(&account.password, "acme-dns password")?);
        match self.api.send_json(request).await? {
            (status, _) if status.is_success() => Ok(true),
            (StatusCode::BAD_REQUEST, reply) if reply["error"] == "bad_txt" => Ok(false),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => Err(refused(
                format!("acme-dns rejects the credentials for {}", place.name),
                "Check the account in the Secret, and that its allowfrom has the cluster's egress address",
            )),
            (status, reply) => Err(refused(
                format!("acme-dns refused the update (HTTP {}, {})", status.as_u16(), error_code(&reply["error"])),
                "Check the issuer's url, and the account's subdomain",
            )),
        }
    }

    /// The account's key in [`Turns`]. It uses the username, which the server checks, since a tenant's Secret
    /// could claim another account's `fulldomain`.
    fn key(&self, place: &TxtPlace) -> Result<String, Failure> {
        Ok(short_digest(&[&self.settings.url, &self.account(place)?.username]))
    }
}

impl Provider for AcmeDnsApi<'_> {
    /// Sends an empty value. The server checks the credentials first, and then refuses the value for its length.
    async fn confirm(&self, place: &TxtPlace) -> Result<TxtPlace, Failure> {
        self.update(place, "").await.map(|_| place.clone())
    }

    async fn add(&self, place: &TxtPlace, value: &str) -> Result<Option<String>, Failure> {
        let mut written = self.turns.at(self.key(place)?).await;
        if !written.holds(value, VALUES_KEPT) {
            if written.would_displace(value, VALUES_KEPT) {
                let cause = format!("acme-dns keeps two values at {}, and the older one is still in use", place.name);
                return Err(unavailable(cause, "This one follows by itself; an account for each host avoids the wait"));
            }
            if let Some(last) = written.last_request {
                sleep_until(last + UPDATE_GAP).await;
            }
            let updated = self.update(place, value).await;
            written.last_request = Some(Instant::now());
            if !updated? {
                return Err(self.api.unintelligible(StatusCode::BAD_REQUEST));
            }
        }
        written.note_added(value, VALUES_KEPT);
        Ok(None)
    }

    /// Only marks the value as no longer needed. It stays on the server until a later one pushes it out.
    async fn remove(&self, place: &TxtPlace, value: &str) -> Result<(), Failure> {
        if let Ok(key) = self.key(place) {
            self.turns.at(key).await.note_removed(value);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_only_at_the_server_above_its_fulldomain() {
        let account = json!({"username": "", "password": "", "subdomain": "", "fulldomain": "1234.Auth.example.net."});
        let account: Account = serde_json::from_value(account).unwrap();
        for (url, is_own) in [
            ("https://auth.example.net", true),
            ("https://AUTH.example.net:8443/api/", true),
            ("https://auth.example.net.other.test", false),
            ("https://auth.example.net@other.test", false),
            ("https://other.test/auth.example.net", false),
            ("https://example.net", false),
        ] {
            assert_eq!(account.is_at(url), is_own, "{url}");
        }
    }
}
