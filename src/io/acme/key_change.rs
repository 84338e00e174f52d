//! Giving an account a new key (RFC 8555 section 7.3.5). The new key is stored before the CA hears of it, and the old
//! one is dropped only once the CA knows the new one. So a kill at any step loses nothing.

use serde_json::{Value, json};

use super::account::{ACCOUNT_ID, ACCOUNT_URL, Opener, account_id, ask_for};
use super::signer::{AccountKey, base64url};
use crate::api::annotations::ROTATE_ACCOUNT_KEY;
use crate::api::record::NEXT_KEY;
use crate::api::secret::{CERTIFICATE, KEY};
use crate::api::{Manifest, Resource, precondition_fields, secret_marks, secret_value};
use crate::model::text::printable;
use crate::model::{AcmeError, Diagnostic, Failure, KeyAlgorithm, Reason, Time};

/// On the account's Secret: why the last request failed. `ROTATE_ACCOUNT_KEY` there is the last one that was answered.
const REFUSAL: &str = "acme.openshift.io/rotate-account-key-refusal";

/// How the request that was made at this time has ended. None until it has.
pub fn outcome(secret: &Manifest, asked: Time) -> Option<Result<(), &str>> {
    let answered: Time = secret.annotation(ROTATE_ACCOUNT_KEY)?.parse().ok()?;
    (answered >= asked).then(|| secret.annotation(REFUSAL).map_or(Ok(()), Err))
}

impl Opener<'_> {
    /// Returns the account's Secret as it is afterwards, and the result if there was something to do.
    pub(super) async fn change_key_if_asked(
        &self,
        mut secret: Manifest,
    ) -> Result<(Manifest, Option<Result<(), Diagnostic>>), Failure> {
        let asked = self.issuer.rotate_key.filter(|asked| outcome(&secret, *asked).is_none());
        let key_in = |secret: &Manifest, field| AccountKey::from_pem(&secret.secret_text(field)?);
        let Some(old) = key_in(&secret, KEY).filter(|_| asked.is_some() || secret.data.contains_key(NEXT_KEY)) else {
            return Ok((secret, None));
        };
        let refuse = |why: &str| {
            let fix =
                "To stop using the key all the same, give the issuer another accountSecretName, and so a new account";
            Diagnostic::new(Reason::InvalidIssuer, format!("The account's key was not changed. {why}"), fix)
        };
        let result = if secret.data.contains_key(CERTIFICATE) {
            Err(refuse("It is also the key of a TLS certificate"))
        } else if let Some(tool) = secret_marks::keeper(&secret).filter(|_| !secret.data.contains_key(NEXT_KEY)) {
            Err(refuse(&format!("{} keeps its Secret, and would put the old key back", printable(tool, 80))))
        } else {
            if key_in(&secret, NEXT_KEY).is_none() {
                let like_old =
                    if let AccountKey::Rsa(_) = old { KeyAlgorithm::Rsa2048 } else { KeyAlgorithm::default() };
                let data = json!({NEXT_KEY: secret_value(&self.new_key(like_old).await?)});
                secret = self.edit(&secret, json!({}), data).await?;
            }
            let new = key_in(&secret, NEXT_KEY).ok_or_else(|| refuse("Its Secret does not keep the new key"))?;
            self.hand_over(&old, &new)
                .await?
                .map(|url| (url, account_id(self.spec, &new.thumbprint())))
                .map_err(|why| refuse(&why))
        };
        let mut annotations = json!({REFUSAL: result.as_ref().err().map(ToString::to_string)});
        let mut data = json!({NEXT_KEY: null});
        if let Some(asked) = asked {
            annotations[ROTATE_ACCOUNT_KEY] = asked.to_string().into();
        }
        if let Ok((url, id)) = &result {
            (annotations[ACCOUNT_URL], annotations[ACCOUNT_ID]) = (json!(url), json!(id));
            data[KEY] = json!(secret.data.get(NEXT_KEY));
        }
        Ok((self.edit(&secret, annotations, data).await?, Some(result.map(drop))))
    }

    /// Returns the account's URL, or None if there is no account to keep. The inner error is the CA's refusal.
    async fn hand_over(&self, old: &AccountKey, new: &AccountKey) -> Result<Result<Option<String>, String>, Failure> {
        let account = match self.account_of(old).await {
            Ok(Some(account)) => account,
            // An earlier try may have got through.
            Ok(None) => return self.account_of(new).await.map(Ok),
            Err(Failure::Refused(problem)) if problem.reason == Reason::InvalidIssuer => return Ok(Err(problem.cause)),
            Err(failure) => return Err(failure),
        };
        let url = self.transport.endpoint("keyChange");
        let Some(request) = new.key_change(&account, old, url).filter(|_| !url.is_empty()) else {
            return Ok(Err("The CA offers no key change".to_owned()));
        };
        match self.transport.post(old, Some(&account), url, &base64url(request.to_string())).await {
            Ok(_) => Ok(Ok(Some(account))),
            Err(failure) if failure.is_rate_limit() || matches!(failure, Failure::Unavailable { .. }) => Err(failure),
            // Another replica may have made the same change meanwhile.
            Err(failure) => {
                let why = failure.problem().map(|problem| problem.cause).unwrap_or_default();
                Ok(self.account_of(new).await?.map(Some).ok_or(why))
            }
        }
    }

    async fn account_of(&self, key: &AccountKey) -> Result<Option<String>, Failure> {
        match ask_for(self.transport, key, &json!({"onlyReturnExisting": true})).await {
            Err(failure) if failure.is_ca_error(&AcmeError::AccountDoesNotExist) => Ok(None),
            found => Ok(Some(found?.0)),
        }
    }

    async fn edit(&self, secret: &Manifest, annotations: Value, data: Value) -> Result<Manifest, Failure> {
        let mut patch = json!({"metadata": precondition_fields(&secret.preconditions()), "data": data});
        patch["metadata"]["annotations"] = annotations;
        Ok(self.cluster.at(Resource::SECRET, &secret.metadata.namespace).patch(&secret.metadata.name, &patch).await?)
    }
}
