//! Changing to RSA for a CA that refuses our default ECDSA key. A kind of key that a user chose never changes.

use super::request::Request;
use crate::model::{KeyAlgorithm, KeyRefusal, Record};

fn may_change(request: &Request) -> bool {
    !request.key_is_chosen && !request.key_algorithm.is_rsa()
}

fn own_refusal<'a>(request: &Request, record: &'a Record) -> Option<&'a KeyRefusal> {
    record.key_refusal.as_deref().filter(|refusal| refusal.issuer == request.issuer.key)
}

/// The kind of key to make. `needed_rsa` is true if this issuer's CA needed RSA for another certificate.
pub fn for_order(request: &Request, record: &Record, needed_rsa: bool) -> KeyAlgorithm {
    let use_rsa = own_refusal(request, record).map_or(needed_rsa, |refusal| refusal.use_rsa);
    if may_change(request) && use_rsa { KeyAlgorithm::Rsa2048 } else { request.key_algorithm }
}

/// Notes that the CA has refused the record's next key, and returns whether RSA is worth a try at once.
/// Later orders alternate between RSA and ECDSA, since the key may not have been the reason.
pub fn note_refusal(request: &Request, record: &mut Record) -> bool {
    let Some(refused) = record.next_key.filter(|_| may_change(request)) else { return false };
    let is_first = own_refusal(request, record).is_none();
    record.key_refusal = Some(Box::new(KeyRefusal { issuer: request.issuer.key.clone(), use_rsa: !refused.is_rsa() }));
    is_first && !refused.is_rsa()
}

#[cfg(test)]
mod tests {
    use KeyAlgorithm::{EcdsaP256, EcdsaP384, Rsa2048, Rsa4096};

    use super::super::fixtures::*;
    use super::super::issuer::{Preference, choose};
    use super::*;
    use crate::model::Settings;

    #[test]
    fn only_a_default_ecdsa_key_gives_way_to_rsa() {
        // The key of each order in a row of refused ones, and whether the next follows at once.
        for (case, annotated, by_issuer, needed_rsa, want) in [
            (
                "RSA is tried at once, and then both in turn",
                None,
                None,
                false,
                [(EcdsaP256, true), (Rsa2048, false), (EcdsaP256, false)],
            ),
            (
                "RSA comes first where it was needed before",
                None,
                None,
                true,
                [(Rsa2048, false), (EcdsaP256, false), (Rsa2048, false)],
            ),
            ("the annotation's key stays", Some(EcdsaP256), Some(Rsa4096), true, [(EcdsaP256, false); 3]),
            ("so does the issuer's", None, Some(EcdsaP384), true, [(EcdsaP384, false); 3]),
        ] {
            let issuer = with(issuer("live", 0), |it| it.spec.as_mut().unwrap().key_algorithm = by_issuer);
            let chosen = choose(&[&issuer.into()], &Preference::default(), [].iter()).unwrap();
            let (settings, mut record) = (Settings { key_algorithm: annotated, ..Settings::default() }, record());
            let request = Request::new(chosen, &settings, &record, EcdsaP256).unwrap();
            let tries = [(); 3].map(|()| {
                let key = for_order(&request, &record, needed_rsa);
                record.next_key = Some(key);
                (key, note_refusal(&request, &mut record))
            });
            assert_eq!(tries, want, "{case}");
        }
    }
}
