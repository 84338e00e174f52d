//! How Boulder, Let's Encrypt's server, fails.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{Ca, Step};
use crate::base::json::Json;
use crate::base::pki::Certificate;
use crate::base::runtime::lock;
use crate::faults::{Fault, problem};

impl Ca {
    /// Until `heal`, finalize gets 500 and its order turns invalid.
    pub fn stop_signer(&self) {
        let spoilt = Arc::new(Mutex::new(BTreeSet::new()));
        let noted = spoilt.clone();
        self.hook(move |request| {
            (request.step == Step::Finalize).then(|| {
                lock(&noted).insert(request.url.replace("/finalize-order/", "/my-order/"));
                Fault::problem(500, "serverInternal", "Error finalizing order")
            })
        });
        let error = problem(500, "serverInternal", "Error finalizing order").to_json();
        self.rewrite(move |request, reply| {
            if lock(&spoilt).contains(&request.url) {
                reply.edit_json(|order| (order["status"], order["error"]) = (json!("invalid"), error.clone()));
            }
        });
    }

    pub fn stop_remote_validators(&self) {
        self.fail_validations("serverInternal", "During secondary validation: Secondary validation RPC failed");
    }

    /// Until `heal`, an order that is finalized stays `processing`.
    pub fn stall_signer(&self) {
        self.rewrite(|request, reply| {
            if matches!(request.step, Step::Order | Step::Finalize) && reply.to_json()["status"] == "valid" {
                reply.edit_json(|order| (order["status"], order["certificate"]) = (json!("processing"), json!(null)));
            }
        });
    }

    /// Each account that exists now gets 403 `unauthorized`, also when it is looked up by its key.
    pub fn deactivate_accounts(&self) {
        let accounts = self.accepted(Step::NewAccount);
        self.hook(move |request| {
            let is_its = |account: &super::Exchange| {
                account.request.key == request.key || account.reply.header("location") == Some(&request.account)
            };
            accounts
                .iter()
                .any(is_its)
                .then(|| Fault::problem(403, "unauthorized", "Account is not valid, has status \"deactivated\""))
        });
    }

    /// Finalize gets 403 `caa` until an authorization is deactivated, as when CAA forbids the type of a reused one.
    pub fn forbid_reused_authorizations(&self) {
        let mut is_reused = true;
        self.hook(move |request| {
            is_reused &= request.payload["status"].text() != "deactivated";
            (is_reused && request.step == Step::Finalize).then(|| Fault::problem(403, "caa", "Rechecking CAA failed"))
        });
    }

    /// The certificates whose keys Boulder would block: only a revocation that the key itself has signed does that.
    pub fn blocked(&self) -> Vec<Certificate> {
        let by_key = self.accepted(Step::Revoke).into_iter().filter(|seen| seen.request.account.is_empty());
        by_key.map(|seen| seen.request.certificate()).collect()
    }
}
