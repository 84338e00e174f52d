//! The ACME account and its Secret. The key is stored before the CA hears of it, since an external
//! account binding may be good for one registration only.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::LOCATION;
use serde_json::{Value, json};

use super::signer::{AccountKey, base64url};
use super::transport::Transport;
use super::view::{MAX_URL, header};
use crate::api::secret::{CERTIFICATE, KEY};
use crate::api::{FIELD_MANAGER, Manifest, Metadata, Resource, precondition_fields, secret_value};
use crate::io::cluster::{ApiResult, Cluster};
use crate::io::keys;
use crate::model::text::quoted;
use crate::model::{
    Account, AcmeError, Diagnostic, Failure, Issuer, IssuerSpec, KeyAlgorithm, Reason, short_digest, wording,
};

/// The account's details go in annotations, so that the Secret's data stays as openshift-acme expects it.
pub(super) const ACCOUNT_URL: &str = "acme.openshift.io/account-url";

pub(super) const ACCOUNT_ID: &str = "acme.openshift.io/account-id";
const CONTACTS: &str = "acme.openshift.io/contacts-digest";

/// A key that the CA refused is kept here, in case another issuer shares the Secret.
const REFUSED_KEY: &str = "refused.key";

pub struct Opener<'a> {
    pub cluster: &'a Cluster,
    pub transport: &'a Transport,
    pub issuer: &'a Issuer,
    pub spec: &'a IssuerSpec,
}

pub fn secret_name<'a>(issuer: &'a Issuer, spec: &'a IssuerSpec) -> &'a str {
    spec.account_secret_name.as_deref().unwrap_or(&issuer.key.name)
}

/// An issuer's account as its Secret has it.
pub struct StoredAccount {
    /// See [`Account::id`].
    pub id: String,
    /// None until the key has been registered at this CA.
    pub url: Option<String>,
    pub(super) key: AccountKey,
}

/// Reads the account without contacting the CA. None if there is no key yet.
pub async fn stored_account(cluster: &Cluster, issuer: &Issuer) -> ApiResult<Option<StoredAccount>> {
    let Ok(spec) = &issuer.spec else { return Ok(None) };
    let secret = cluster.at(Resource::SECRET, &issuer.secret_namespace).find(secret_name(issuer, spec)).await?;
    Ok(secret.and_then(|secret| {
        let key = AccountKey::from_pem(&secret.secret_text(KEY)?)?;
        let id = account_id(spec, &key.thumbprint());
        let url = secret.annotation(ACCOUNT_URL).filter(|_| secret.annotation(ACCOUNT_ID) == Some(&id));
        Some(StoredAccount { url: url.map(str::to_owned), id, key })
    }))
}

pub(super) fn account_id(spec: &IssuerSpec, thumbprint: &str) -> String {
    short_digest(&[&spec.directory_url, thumbprint])
}

fn invalid(cause: String, fix: &str) -> Failure {
    Diagnostic::new(Reason::InvalidIssuer, cause, fix).into()
}

impl Opener<'_> {
    pub async fn open(&self, forgotten: bool) -> Result<(AccountKey, Account), Failure> {
        let (secret, rotation) = self.change_key_if_asked(self.secret().await?).await?;
        let opened = match self.open_with(&secret, forgotten).await {
            Err(failure) if failure.is_key_refusal() && self.may_change_to_rsa(&secret) => {
                let key = self.new_key(KeyAlgorithm::Rsa2048).await?;
                let data = json!({KEY: secret_value(&key), REFUSED_KEY: secret.data.get(KEY)});
                let patch = json!({"metadata": precondition_fields(&secret.preconditions()), "data": data});
                let secret = self
                    .cluster
                    .at(Resource::SECRET, &secret.metadata.namespace)
                    .patch(&secret.metadata.name, &patch)
                    .await?;
                self.open_with(&secret, forgotten).await
            }
            opened => opened,
        };
        opened.map(|(key, account)| (key, Account { rotation, ..account }))
    }

    pub(super) async fn new_key(&self, unless_chosen: KeyAlgorithm) -> Result<String, Diagnostic> {
        keys::generate(self.spec.account_key_algorithm.unwrap_or(unless_chosen)).await
    }

    /// Whether the account key may be replaced by an RSA key: only an unregistered ECDSA key that we made by default
    /// may.
    fn may_change_to_rsa(&self, secret: &Manifest) -> bool {
        let editors = &secret.metadata.managed_fields;
        let is_ours = !editors.is_empty() && editors.iter().all(|editor| editor.manager == FIELD_MANAGER);
        let key = secret.secret_text(KEY).and_then(|pem| AccountKey::from_pem(&pem));
        is_ours
            && secret.annotation(ACCOUNT_URL).is_none()
            && matches!(key, Some(AccountKey::Ecdsa(_)))
            && self.spec.account_key_algorithm.is_none_or(KeyAlgorithm::is_rsa)
    }

    async fn open_with(&self, secret: &Manifest, forgotten: bool) -> Result<(AccountKey, Account), Failure> {
        // Refuse the key of a TLS certificate, unless it is already registered: that account must keep working.
        let is_for_tls = secret.data.contains_key(CERTIFICATE);
        if is_for_tls && secret.annotation(ACCOUNT_URL).is_none() {
            let Metadata { namespace, name, .. } = &secret.metadata;
            let cause = format!(
                "Secret {namespace}/{name} holds a TLS certificate, so its key is not used for the ACME account"
            );
            return Err(invalid(cause, "Name another Secret for the account; a missing one is made"));
        }
        let key = secret.secret_text(KEY).and_then(|pem| AccountKey::from_pem(&pem)).ok_or_else(|| {
            let cause = format!(
                "Secret {}/{} has no P-256, P-384 or RSA key under {KEY}",
                secret.metadata.namespace, secret.metadata.name
            );
            invalid(cause, "Name another Secret for the account; a missing one is made")
        })?;
        let thumbprint = key.thumbprint();
        let id = account_id(self.spec, &thumbprint);
        let contacts = short_digest(&self.spec.contacts);
        let noted = secret.annotation(ACCOUNT_URL).filter(|url| url.len() <= MAX_URL);
        let known = noted.filter(|_| !forgotten && secret.annotation(ACCOUNT_ID) == Some(&id));
        let (url, is_new) = match known {
            Some(url) => (url.to_owned(), false),
            None => self.find_or_register(&key).await?,
        };
        let same_contacts = secret.annotation(CONTACTS).map_or(self.spec.contacts.is_empty(), |told| told == contacts);
        if !is_new && !same_contacts {
            let update = base64url(json!({"contact": self.spec.contacts}).to_string());
            self.transport.post(&key, Some(&url), &url, &update).await?;
        }
        if known.is_none() || !same_contacts {
            let mut patch = json!({"metadata": precondition_fields(&secret.preconditions())});
            patch["metadata"]["annotations"] = json!({ACCOUNT_URL: url, ACCOUNT_ID: id, CONTACTS: contacts});
            // A failure here is harmless: without the annotations, the CA is just asked again next time.
            if let Err(error) =
                self.cluster.at(Resource::SECRET, &secret.metadata.namespace).patch(&secret.metadata.name, &patch).await
            {
                tracing::debug!(%error, "cannot note the account in its Secret");
            }
        }
        let (clock_skew, caa_identities) =
            (self.transport.clock_skew.unwrap_or_default(), self.transport.caa_identities());
        Ok((key, Account { id, url, thumbprint, clock_skew, is_new, caa_identities, rotation: None }))
    }

    async fn secret(&self) -> Result<Manifest, Failure> {
        let secrets = self.cluster.at(Resource::SECRET, &self.issuer.secret_namespace);
        let name = secret_name(self.issuer, self.spec);
        if let Some(secret) = secrets.find(name).await? {
            return Ok(secret);
        }
        let key = self.new_key(KeyAlgorithm::default()).await?;
        match secrets
            .create(&Resource::SECRET.object(json!({"metadata": {"name": name}, "data": {KEY: secret_value(&key)}})))
            .await
        {
            Err(error) if error.is_conflict() => Ok(secrets.get(name).await?),
            created => Ok(created?),
        }
    }

    /// The account's URL, and whether it was made now.
    async fn find_or_register(&self, key: &AccountKey) -> Result<(String, bool), Failure> {
        let mut request = json!({"termsOfServiceAgreed": true});
        if !self.spec.contacts.is_empty() {
            request["contact"] = json!(self.spec.contacts);
        }
        if let Some(binding) = &self.spec.external_account_binding {
            // Look for an existing account first, since the binding may be used up or its Secret deleted.
            match ask_for(self.transport, key, &json!({"onlyReturnExisting": true})).await {
                Err(Failure::Ca { .. }) => {}
                found => return found,
            }
            let typed = self.cluster.secret_value(&self.issuer.secret_namespace, &binding.key_secret_ref, None).await?;
            let mac_key = BASE64_URL_SAFE_NO_PAD
                .decode(typed.trim_end_matches('=').replace('+', "-").replace('/', "_"))
                .map_err(|_| {
                    invalid(
                        format!("The HMAC key in Secret {} is not base64", binding.key_secret_ref.name),
                        "Store it as the CA shows it",
                    )
                })?;
            request["externalAccountBinding"] =
                key.external_binding(&binding.key_id, &mac_key, self.transport.endpoint("newAccount")).into();
        } else if self.transport.directory["meta"]["externalAccountRequired"] == true {
            let required = || {
                invalid(
                    "The CA requires an external account binding".to_owned(),
                    "Add externalAccountBinding to the issuer",
                )
            };
            let found = ask_for(self.transport, key, &json!({"onlyReturnExisting": true})).await;
            return found.map_err(|failure| {
                if matches!(failure, Failure::Ca { .. }) && !failure.is_key_refusal() { required() } else { failure }
            });
        }
        ask_for(self.transport, key, &request).await
    }
}

/// Sends a request to `newAccount`. Returns the account's URL, and whether it was made now.
pub async fn ask_for(transport: &Transport, key: &AccountKey, request: &Value) -> Result<(String, bool), Failure> {
    let is_binding = request.get("externalAccountBinding").is_some();
    let answer =
        match transport.post(key, None, transport.endpoint("newAccount"), &base64url(request.to_string())).await {
            Err(Failure::Ca { error, .. }) if error.kind == AcmeError::Unauthorized && !is_binding => {
                return Err(wording::account_closed(&wording::ca_words(&error)).into());
            }
            answer => answer?,
        };
    let account: Value = crate::api::json::parse(answer.body()).unwrap_or_default();
    if let Some(status) = account["status"].as_str().filter(|status| *status != "valid") {
        return Err(wording::account_closed(&format!("it is {}", quoted(status))).into());
    }
    let url = header(answer.headers(), LOCATION).filter(|url| url.len() <= MAX_URL);
    let url = url.ok_or_else(|| transport.odd("gave the account no URL (no Location header)"))?;
    Ok((url.to_owned(), answer.status() == http::StatusCode::CREATED))
}
