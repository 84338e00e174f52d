//! Requests to an issuer's CA.

use route_acme::model::*;

use crate::model::cas::ca_at;
use crate::model::router::host_owner;
use crate::model::world::{Scheduled, World};

impl World {
    /// The account key is in a Secret with the issuer's name. It outlives the issuer, but not its namespace.
    fn thumbprint(&self, issuer: &Issuer) -> String {
        short_digest(&[
            &*self.cluster.namespace_uid(&issuer.secret_namespace),
            &*issuer.key.name,
            &self.lost_account_keys.to_string(),
        ])
    }

    pub(super) fn on_ca(&mut self, namespace: &str, issuer: &Issuer, request: CaRequest) -> Outcome {
        let directory = &issuer.spec.as_ref().map_err(Clone::clone)?.directory_url;
        let (name, account, now) = (ca_at(directory), self.thumbprint(issuer), self.now);
        let ca = &mut self.cas[name];
        ca.receive(&request, now)?;
        match request {
            CaRequest::OpenAccount { .. } => Ok(Reply::Account(Account {
                id: short_digest(&[directory, &account]),
                url: ca.url(&format!("account/{account}")),
                clock_skew: Duration::ZERO,
                is_new: ca.accounts.insert(account.clone()),
                thumbprint: account,
                rotation: None,
                caa_identities: vec![name.to_owned()],
            })),
            CaRequest::PlaceOrder { names, profile, replaces } => {
                ca.place(&account, names, profile, replaces, now).map(Reply::Order)
            }
            CaRequest::ReadOrder { url, authorizations, .. } => {
                Ok(Reply::Order(ca.view(ca.find_order(&account, &url)?, authorizations, now)))
            }
            CaRequest::Accept { challenge } => {
                let (authorization, takes) =
                    (ca.find_authorization(&account, &challenge)?, ca.behaviour.validation_takes);
                if ca.accept(authorization, challenge.contains("/dns/")) {
                    self.schedule(takes, Scheduled::Validation { ca: name.to_owned(), authorization });
                }
                Ok(Reply::Done)
            }
            CaRequest::Deactivate { authorizations } => {
                for url in authorizations {
                    let index = ca.find_authorization(&account, &url)?;
                    if !ca.behaviour.ignores_deactivation {
                        ca.authorizations[index].status = AuthorizationStatus::Ended;
                    }
                }
                Ok(Reply::Done)
            }
            CaRequest::Finalize { url, record, preconditions } => {
                let order = ca.find_order(&account, &url)?;
                let secret = self.record_secret(&record, &preconditions)?;
                let key = secret.next_key.unwrap_or_default();
                let view = self.cas[name].finalize(order, key, secret.record.next_key, now)?;
                self.trust.note_ordered(&self.cas[name].issued_for(order).unwrap().certificate, &issuer.key, now);
                if let Some(host) = secret.record.names.iter().find(|host| host_owner(host) != namespace) {
                    self.violate(format!("namespace {namespace} got a certificate for {host}, which is not its own"));
                }
                Ok(Reply::Order(view))
            }
            CaRequest::Download { url, record, preconditions } => {
                let order = ca.find_order(&account, &url)?;
                let (key, ca) = (self.record_secret(&record, &preconditions)?.next_key, &self.cas[name]);
                let mismatch = || Diagnostic::new(Reason::CertificateRejected, "The key is not the certificate's", "");
                let issued = ca.issued_for(order).filter(|issued| Some(issued.key) == key).ok_or_else(mismatch)?;
                let advice = ca.advice(issued.certificate.ari_id.as_deref().unwrap());
                Ok(Reply::Chain(Box::new(Chain {
                    pem: "".into(),
                    certificate: issued.certificate.clone(),
                    advice,
                    missed_chain: None,
                })))
            }
            CaRequest::Revoke { serial, record, preconditions, by_account, .. } => {
                let certificate = self.record_secret(&record, &preconditions)?.revoking[&serial].clone();
                if !self.cas[name].certificates().contains(&certificate) {
                    return Err(crate::model::refusal(
                        404,
                        AcmeError::Malformed,
                        "this CA has issued no such certificate",
                    ));
                }
                self.cas[name].revoke(by_account.then_some(&account), &serial)?;
                // Whoever holds a key may revoke with it.
                if let Some(host) = certificate.names.iter().find(|host| by_account && host_owner(host) != namespace) {
                    self.violate(format!(
                        "namespace {namespace} revoked a certificate for {host}, which is not its own"
                    ));
                }
                Ok(Reply::Done)
            }
            CaRequest::ReadAri { ari_id } => Ok(Reply::AriWindow(ca.advice(&ari_id))),
        }
    }
}
