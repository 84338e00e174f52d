//! Taking a certificate that a target holds into the record, with what is known of where it came from.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use crate::engine::policy::adoption::{self, Found};
use crate::engine::reconcile::certificate::working_copy::WorkingCopy;
use crate::engine::runtime::{Context, Operation};
use crate::engine::wait::Flow;
use crate::model::{ChainVerification, Current, Effect, KeyChange, Provenance, Trust, VerifyChain};

pub enum Adoption {
    Nothing,
    /// This chain must be verified first, since the evidence names none of our issuers.
    NeedsChain(VerifyChain),
    /// The certificate is adopted in the working copy, which has yet to be stored.
    Adopted(Found),
}

/// Adopts a certificate that a target holds, if one qualifies. `verified` is the last chain verified for that.
pub fn adopt(
    ctx: &mut Context<'_>,
    cert: &mut WorkingCopy<'_>,
    verified: Option<&(VerifyChain, ChainVerification)>,
) -> Flow {
    match cert.adopt(|wanted| verified.filter(|(asked, _)| asked == wanted).map(|(_, result)| result.clone())) {
        Adoption::Nothing => Continue(()),
        Adoption::NeedsChain(chain) => Break(ctx.start(Operation::VerifyChain, Effect::VerifyChain(chain))),
        Adoption::Adopted(found) => Break(cert.write_record(ctx, KeyChange::Adopt(found.place))),
    }
}

impl WorkingCopy<'_> {
    /// Puts the best certificate that a target holds into the working copy, if it is better than the record's.
    pub fn adopt(&mut self, verified: impl Fn(&VerifyChain) -> Option<ChainVerification>) -> Adoption {
        let Some(found) = adoption::choose(&self.record, &self.found, self.now).cloned() else {
            return Adoption::Nothing;
        };
        let certificate = found.certificate.clone();
        let found_in = Some(found.visibility);
        let mut current =
            Current { certificate: certificate.clone(), obtained: self.now, found_in, ..Current::default() };

        if let Some(record) = self.evidence().record_holding(&certificate)
            && let Some(theirs) = record.current.clone()
        {
            // Copy the certificate's origin from the other record, so that a change of issuer in the
            // same edit is noticed.
            current = Current {
                found_in: theirs.found_in.map(|earlier| earlier.max(found.visibility)),
                moved: theirs.moved,
                directory: theirs.directory,
                profile: theirs.profile,
                order_url: theirs.order_url,
                provenance: theirs.provenance,
                staging: theirs.staging,
                fallback: theirs.fallback,
                ..current
            };
            self.record.choice.clone_from(&record.choice);
            self.replace_current(current);
        } else {
            let ca = self.ca_of(&certificate);
            let mut provenance = Provenance { ca: ca.map(str::to_owned), chain: None };
            if ca.is_none_or(|ca| self.evidence().issuers_at(ca).next().is_none()) {
                let issuer = self.choose_issuer_if(false).ok().map(|chosen| chosen.issuer);
                let spec = issuer.as_ref().and_then(|issuer| issuer.spec.as_ref().ok());
                let ca_bundle = spec.and_then(|spec| spec.ca_bundle.clone());
                let wanted =
                    VerifyChain { place: found.place.clone(), fingerprint: certificate.fingerprint.clone(), ca_bundle };
                let Some(chain) = verified(&wanted) else { return Adoption::NeedsChain(wanted) };
                // Wait until the named issuer exists, since its bundle may trust the chain.
                // Adopting the chain as untrusted would cost an order later.
                if chain.trust == Trust::Untrusted && spec.is_none() && self.settings().issuer.is_some() {
                    return Adoption::Nothing;
                }
                provenance.chain = Some(chain);
            }
            current.order_url =
                self.in_status.get(&certificate.fingerprint).and_then(|it| it.order_url).map(Into::into);
            current.provenance = Some(Arc::new(provenance));
            self.replace_current(current);
            self.choose_issuer_for_adopted();
        }
        // Count an older `renew` annotation as answered.
        self.record.last_attempt = self.now;
        Adoption::Adopted(found)
    }

    /// Chooses an issuer for the adopted certificate, and notes that issuer's directory and profile on it, so that
    /// adoption alone causes no order.
    fn choose_issuer_for_adopted(&mut self) {
        // A staging issuer that was chosen for an earlier certificate must not renew this one unasked.
        self.record.choice.take_if(|choice| choice.is_staging());
        if let Ok(request) = self.request()
            && let Some(current) = &mut self.record.current
        {
            (current.directory, current.profile) = (request.issuer.directory().map(Into::into), request.profile);
            self.record.choice = request.choice;
        }
    }
}
