//! How each of cert-manager's objects would move: a pure function of a [`Survey`].
//!
//! The plan does not copy the controller's rules. It reads what it would write as the controller would, and an object
//! stays unless that gives the same Secrets, names and solvers that cert-manager has.

mod certificate;
mod claim;
mod credentials;
mod exposure;
mod group;
mod issuer;
mod moves;
mod obstacles;
mod provider;
mod secret;
mod solver;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use self::certificate::Certificate;
use self::group::{Group, Moving};
use self::issuer::Issuers;
pub use self::moves::{Move, Plan, Row, Verdict};
pub use self::secret::is_marked;
use super::survey::Survey;
use crate::api::{is_object_name, text};
use crate::model::{Kind, ObjectKey, Time};

pub fn plan(survey: &Survey, now: Time) -> Plan {
    let issuers = Issuers::new(survey);
    let objects = claim::Objects::new(survey);
    let groups = group::all(survey, &objects);
    let mut outcomes: Vec<_> = groups.iter().map(|group| group.judge(survey, &issuers, &objects, now)).collect();
    group::keep_one_for_each_set_of_names(&objects, &mut outcomes);

    // Grants follow the certificates that move, and a grant can change which solver another name gets.
    let converted = loop {
        let moving = outcomes.iter().flatten().flat_map(|moving| &moving.certificates);
        let converted = issuers.convert(&Vec::from_iter(moving.flat_map(Certificate::validations)));
        let mut is_settled = true;
        for outcome in &mut outcomes {
            if let Some(stays) = outcome.as_ref().ok().and_then(|moving| moving.check_solvers(&converted).err()) {
                (*outcome, is_settled) = (Err(stays), false);
            }
        }
        if is_settled {
            break converted;
        }
    };

    let issuers: Vec<_> = converted.into_iter().map(|issuer| issuer.into_move().unless_tracked(&[])).collect();
    let obstacles = obstacles::find(survey, &issuers, outcomes.iter().flatten());
    let to_move =
        |(group, outcome): (&Group<'_>, Result<Moving<'_>, _>)| group.to_move(outcome).unless_tracked(&issuers);
    let certificates = groups.iter().zip(outcomes).map(to_move).collect();
    Plan { issuers, certificates, obstacles }
}

/// The Secrets that a plan depends on, beside those that have cert-manager's marks.
pub fn wanted_secrets(survey: &Survey) -> BTreeSet<ObjectKey> {
    let of_certificates = survey.certificates.iter().flat_map(|it| {
        let names = [&it.spec["secretName"], &it.spec["keystores"]["pkcs12"]["passwordSecretRef"]["name"]];
        names.map(|name| it.key(Kind::TlsSecret).secret_beside(text(name)))
    });
    let all = of_certificates.chain(Issuers::new(survey).wanted_secrets());
    all.filter(|key| !key.namespace.is_empty() && is_object_name(&key.name)).collect()
}
