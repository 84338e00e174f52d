//! What is asked of a CA for one certificate.

use std::cell::OnceCell;
use std::sync::Arc;

use arcstr::ArcStr;

use super::issuer::{Chosen, Move};
use super::solver;
use crate::model::{
    Choice, Diagnostic, Issuer, KeyAlgorithm, Names, Record, RequestDigest, SelfCheck, Settings, short_digest,
};

pub struct Request {
    pub issuer: Arc<Issuer>,
    /// The choice to store in the record, so that the same issuer is chosen next time.
    pub choice: Option<Arc<Choice>>,
    /// Why the certificate moves to this issuer. Meaningful only if that changes its CA.
    pub why_issuer: Move,
    /// If `issuer` is a fallback, the directory of the issuer that it stands in for.
    pub instead_of: Option<String>,
    /// The kind of key to ask for. `key_type` may change it to RSA.
    pub key_algorithm: KeyAlgorithm,
    /// Whether the target or the issuer names the kind of key.
    pub key_is_chosen: bool,
    pub profile: Option<String>,
    /// The names that no target routes, so that HTTP-01 may be impossible for them.
    pub maybe_unrouted: Vec<String>,
    self_check: SelfCheck,
    namespace: ArcStr,
    names: Names,
    /// Computed on first use, since only a certificate that needs an order uses it.
    digest: OnceCell<RequestDigest>,
}

impl Request {
    pub fn new(
        chosen: Chosen,
        settings: &Settings,
        record: &Record,
        default_key: KeyAlgorithm,
    ) -> Result<Self, Diagnostic> {
        let choice = chosen.to_remember();
        let (issuer, why_issuer, instead_of) = match chosen.fallback {
            Some(fallback) => (fallback, Move::Fallback, chosen.issuer.directory().map(str::to_owned)),
            None => (chosen.issuer, chosen.why, None),
        };
        let spec =
            issuer.spec.as_ref().map_err(|problem| problem.within(&format!("Issuer {} is broken", issuer.key)))?;
        let inherited = record.current.as_ref().and_then(|current| current.certificate.key_algorithm);
        let named_key = settings.key_algorithm.or(spec.key_algorithm);
        let key_algorithm = named_key.or(inherited).unwrap_or(default_key);
        // Do not send the target's profile to a fallback, since profile names differ between CAs.
        let profile = settings.profile.clone().filter(|_| instead_of.is_none()).or_else(|| spec.profile.clone());
        let (self_check, namespace, names) = (settings.self_check, record.namespace.clone(), record.names.clone());
        Ok(Self {
            issuer,
            choice,
            why_issuer,
            instead_of,
            key_algorithm,
            key_is_chosen: named_key.is_some(),
            profile,
            maybe_unrouted: Vec::new(),
            self_check,
            namespace,
            names,
            digest: OnceCell::new(),
        })
    }

    /// A digest of what the order depends on.
    /// Records store it; when it stops matching, the order in flight is dropped and the back-off ends.
    pub fn digest(&self) -> &RequestDigest {
        self.digest.get_or_init(|| {
            let (issuer, settings) = (&self.issuer, self.settings_as_text());
            let account =
                issuer.spec.iter().flat_map(|spec| [&spec.directory_url].into_iter().chain(&spec.account_secret_name));
            let solvers = self
                .names
                .iter()
                .map(|name| solver::describe(issuer, name, &self.namespace, self.maybe_unrouted.contains(name)));
            let mut essentials = vec![issuer.preconditions.uid.to_string(), settings.clone()];
            essentials.extend(account.cloned().chain(solvers));
            essentials.extend(
                issuer.spec.iter().filter(|spec| spec.common_name == Some(true)).map(|_| "commonName".to_owned()),
            );
            RequestDigest {
                whole: short_digest(&[&issuer.revision, &settings]),
                essentials: Some(short_digest(&essentials)),
            }
        })
    }

    /// The settings as they go into the digest.
    /// Do not change the format: an upgrade would then drop every order in flight, and end every back-off.
    fn settings_as_text(&self) -> String {
        let profile = self.profile.as_ref().map_or_else(|| "None".to_owned(), |name| format!("Some({name:?})"));
        let self_check = match self.self_check {
            SelfCheck::Auto => "Auto",
            SelfCheck::Required => "Required",
            SelfCheck::Off => "Off",
        };
        format!("{} {} {profile} {self_check}", self.issuer.key, self.key_algorithm)
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::*;
    use super::super::issuer::{Preference, choose};
    use super::*;
    use crate::model::{Dns01, Empty, IssuerSpec, Solver};

    #[test]
    fn a_digest_that_format_1_stored_still_matches() {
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
            let stored = |revision: &str| RequestDigest {
                whole: short_digest(&[revision.to_owned(), format!("acme/live {text}")]),
                essentials: None,
            };
            assert!(request.digest().matches(&stored("revision")), "{case}");
            assert!(!request.digest().matches(&stored("another")), "{case}");
        }
    }

    #[test]
    fn only_an_edit_that_matters_to_the_order_changes_the_digest() {
        fn solver(zone: &str, namespace: &str) -> Solver {
            Solver {
                dns_zones: vec![zone.into()],
                namespaces: vec![namespace.into()],
                dns01: Some(Dns01::default()),
                ..Solver::default()
            }
        }
        fn with_solver(spec: &mut IssuerSpec, solver: Solver) {
            spec.solvers = vec![Solver { http01: Some(Empty {}), ..Solver::default() }, solver];
        }
        let digest = |edit: fn(&mut IssuerSpec)| {
            let mut issuer = with(issuer("live", 0), |issuer| edit(issuer.spec.as_mut().unwrap()));
            issuer.revision = format!("{:?}", issuer.spec);
            let chosen = choose(&[&issuer.into()], &Preference::default(), [].iter()).unwrap();
            Request::new(chosen, &Settings::default(), &record(), KeyAlgorithm::Rsa4096).unwrap().digest().to_owned()
        };
        let edits: [(_, fn(&mut IssuerSpec), _); _] = [
            ("a contact does not", |spec| spec.contacts.push("mailto:a@shop.test".into()), false),
            ("nor a bundle of roots", |spec| spec.ca_bundle = Some("roots".into()), false),
            ("nor the preferred chain", |spec| spec.preferred_chain = Some("root".into()), false),
            ("nor a solver for another zone", |spec| with_solver(spec, solver("example.org", "shop")), false),
            ("a solver for its zone does", |spec| with_solver(spec, solver("example.com", "shop")), true),
            ("so does losing the grant", |spec| with_solver(spec, solver("example.com", "blog")), true),
            ("so does another CA", |spec| spec.directory_url = directory("other"), true),
            ("another account", |spec| spec.account_secret_name = Some("other".into()), true),
            ("a common name", |spec| spec.common_name = Some(true), true),
            ("and another profile", |spec| spec.profile = Some("short".into()), true),
        ];
        for (case, edit, changes) in edits {
            assert_eq!(!digest(edit).matches(&digest(|_| ())), changes, "{case}");
        }
    }
}
