//! What is asked of a CA for one certificate.

use std::sync::Arc;

use super::issuer::{Chosen, Move};
use crate::model::{Choice, Issuer, KeyAlgorithm, Problem, Record, SelfCheck, Settings, short_digest};

pub struct Request {
    pub issuer: Arc<Issuer>,
    /// What to store, so that the issuer is chosen again.
    pub choice: Option<Arc<Choice>>,
    /// The reason, if this is another CA than the certificate has had.
    pub why_issuer: Move,
    pub key_algorithm: KeyAlgorithm,
    pub profile: Option<String>,
    /// Changes with the issuer, the key algorithm, the profile and the self check.
    pub digest: String,
}

impl Request {
    pub fn new(
        chosen: Chosen,
        settings: &Settings,
        record: &Record,
        default_key: KeyAlgorithm,
    ) -> Result<Self, Problem> {
        let (choice, why_issuer, issuer) = (chosen.to_remember(), chosen.why, chosen.issuer);
        let spec =
            issuer.spec.as_ref().map_err(|problem| problem.within(&format!("Issuer {} is broken", issuer.key)))?;
        let inherited = record.current.as_ref().and_then(|current| current.certificate.key_algorithm);
        let key_algorithm = settings.key_algorithm.or(inherited).unwrap_or(default_key);
        let profile = settings.profile.clone().or_else(|| spec.profile.clone());
        let digest = digest(&issuer, key_algorithm, profile.as_deref(), settings.self_check);
        Ok(Self { issuer, choice, why_issuer, key_algorithm, profile, digest })
    }
}

/// Records store this. Another encoding would drop every order in flight, and end every back-off, at an upgrade.
fn digest(issuer: &Issuer, key_algorithm: KeyAlgorithm, profile: Option<&str>, self_check: SelfCheck) -> String {
    let profile = profile.map_or_else(|| "None".to_owned(), |name| format!("Some({name:?})"));
    let self_check = match self_check {
        SelfCheck::Auto => "Auto",
        SelfCheck::Required => "Required",
        SelfCheck::Off => "Off",
    };
    short_digest(&[&issuer.revision, &format!("{} {key_algorithm} {profile} {self_check}", issuer.key)])
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::super::issuer::{Preference, choose};
    use super::*;

    #[test]
    fn the_digest_is_made_from_the_text_that_format_1_used() {
        let set = |edit: fn(&mut Settings)| with(Settings::default(), edit);
        let (new, renewed) = (Record::default(), record());
        for (case, settings, record, text) in [
            ("a new certificate takes the default key", set(|_| ()), &new, "rsa-4096 None Auto"),
            ("a renewal keeps its kind of key", set(|_| ()), &renewed, "ecdsa-p256 None Auto"),
            (
                "the annotation wins",
                set(|it| it.key_algorithm = Some(KeyAlgorithm::Rsa2048)),
                &renewed,
                "rsa-2048 None Auto",
            ),
            ("a profile is quoted", set(|it| it.profile = Some("a\"b".into())), &new, r#"rsa-4096 Some("a\"b") Auto"#),
            (
                "a required self check counts",
                set(|it| it.self_check = SelfCheck::Required),
                &new,
                "rsa-4096 None Required",
            ),
            ("so does one that is off", set(|it| it.self_check = SelfCheck::Off), &new, "rsa-4096 None Off"),
        ] {
            let chosen = choose(&[&issuer("live", 0).into()], &Preference::default(), [].iter()).unwrap();
            let request = Request::new(chosen, &settings, record, KeyAlgorithm::Rsa4096).unwrap();
            assert_eq!(request.digest, short_digest(&["revision", &format!("acme/live {text}")]), "{case}");
        }
    }
}
