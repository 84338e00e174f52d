//! Which of an issuer's solvers validates a name for a namespace.

use std::collections::BTreeMap;

use crate::model::{
    CertificateKey, Diagnostic, DnsAccess, Empty, Issuer, Labels, Solver, in_zone, is_wildcard, short_digest, wording,
};

#[derive(Clone, Debug, PartialEq)]
pub enum ChosenSolver {
    Http01,
    Dns01(Box<DnsAccess>),
    Preauthorized,
}

/// Whether an exposer may be created for a name.
/// An object in the namespace must have the host already, since the controller may set any host and a tenant may not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// An object in the namespace has the host.
    Routed,
    NotRouted,
    /// No object can route the host, as with the API server's.
    NeverRouted,
}

pub fn needs_labels(issuer: &Issuer) -> bool {
    issuer.spec.iter().flat_map(|spec| &spec.solvers).any(|solver| solver.namespace_selector.is_some())
}

/// The solver chosen for each name.
pub type Solvers = BTreeMap<String, ChosenSolver>;

pub fn http01_names(solvers: &Solvers) -> impl Iterator<Item = &String> {
    solvers.iter().filter(|(_, solver)| **solver == ChosenSolver::Http01).map(|(name, _)| name)
}

/// The solver of each name that has one, and the problem of each other name. `labels` are the namespace's,
/// if they could be read.
pub fn choose_all(
    issuer: &Issuer,
    key: &CertificateKey,
    labels: Option<&Labels>,
    reach: impl Fn(&str) -> Reach,
) -> (Solvers, Vec<(String, Diagnostic)>) {
    let (mut solvers, mut problems) = (Solvers::new(), Vec::new());
    for name in key.names.iter() {
        match choose(issuer, name, &key.namespace, labels, reach(name)) {
            Ok(solver) => _ = solvers.insert(name.clone(), solver),
            Err(problem) => problems.push((name.clone(), problem)),
        }
    }
    (solvers, problems)
}

/// A text that changes whenever an edit of the issuer may change the name's solver. It goes into a stored digest.
/// `may_be_unrouted` is true if no target routes the name, so that HTTP-01 may be impossible.
pub fn describe(issuer: &Issuer, name: &str, namespace: &str, may_be_unrouted: bool) -> String {
    let for_name =
        issuer.spec.iter().flat_map(|spec| &spec.solvers).filter(|solver| zone_match(solver, name).is_some());
    // The namespace's labels are not known here, so a solver with a selector may be the one.
    let by_labels: Vec<_> =
        for_name.filter_map(|solver| Some((solver.namespace_selector.as_ref()?, &solver.dns01))).collect();
    let chosen = |reach| {
        choose(issuer, name, namespace, None, reach).ok().map(|solver| match solver {
            ChosenSolver::Http01 => ("http01", None),
            ChosenSolver::Dns01(access) => ("dns01", Some(access.provider)),
            ChosenSolver::Preauthorized => ("preauthorized", None),
        })
    };
    let without_http = may_be_unrouted.then(|| chosen(Reach::NotRouted));
    short_digest(&[serde_json::to_vec(&(chosen(Reach::Routed), without_http, by_labels)).unwrap_or_default()])
}

fn choose(
    issuer: &Issuer,
    name: &str,
    namespace: &str,
    labels: Option<&Labels>,
    reach: Reach,
) -> Result<ChosenSolver, Diagnostic> {
    let default = [Solver { http01: Some(Empty {}), ..Solver::default() }];
    let given = issuer.spec.as_ref().map_or(&[][..], |spec| &spec.solvers);
    let solvers = if given.is_empty() { &default } else { given };
    let matching: Vec<(usize, &Solver)> = solvers
        .iter()
        .filter(|solver| solver.http01.is_none() || (!is_wildcard(name) && reach == Reach::Routed))
        .filter_map(|solver| Some((zone_match(solver, name)?, solver)))
        .collect();
    let longest = matching.iter().map(|(length, _)| *length).max();
    let mut closest = matching.iter().filter(|(length, _)| Some(*length) == longest).map(|(_, solver)| *solver);
    let solver = closest.find(|solver| grants(issuer, solver, namespace, labels)).ok_or_else(|| {
        if longest.is_none() && is_wildcard(name) {
            wording::needs_dns01(name, &issuer.key.to_string())
        } else if labels.is_none() && matching.iter().any(|(_, solver)| solver.namespace_selector.is_some()) {
            wording::forbidden("get", "namespaces", namespace)
        } else if !is_wildcard(name)
            && (reach == Reach::NotRouted || (reach == Reach::NeverRouted && longest.is_none()))
        {
            wording::not_routed(name, namespace, &issuer.key.to_string(), reach == Reach::NotRouted)
        } else if longest.is_none() {
            wording::no_solver(name, &issuer.key.to_string())
        } else {
            wording::not_granted(name, namespace, &issuer.key.to_string())
        }
    })?;
    Ok(match (&solver.dns01, &solver.preauthorized) {
        (Some(provider), _) => ChosenSolver::Dns01(Box::new(DnsAccess {
            provider: provider.clone(),
            secret_namespace: issuer.secret_namespace.clone(),
            shared: issuer.is_shared(),
        })),
        (None, Some(_)) => ChosenSolver::Preauthorized,
        (None, None) => ChosenSolver::Http01,
    })
}

/// How closely the solver fits the name: the length of its longest zone that holds the name, or `usize::MAX` if it
/// lists the name itself. None if it does not apply.
fn zone_match(solver: &Solver, name: &str) -> Option<usize> {
    let zones = solver.dns_zones.iter().filter(|zone| in_zone(name, zone)).map(String::len);
    let listed = solver.dns_names.iter().any(|listed| listed == name).then_some(usize::MAX);
    zones.chain(listed).max().or((solver.dns_zones.is_empty() && solver.dns_names.is_empty()).then_some(0))
}

/// Whether the issuer has an HTTP-01 solver for the name and the namespace, though a closer one may be chosen.
pub fn allows_http01(issuer: &Issuer, name: &str, namespace: &str, labels: Option<&Labels>) -> bool {
    let mut solvers = issuer.spec.iter().flat_map(|spec| &spec.solvers);
    !is_wildcard(name)
        && solvers
            .any(|it| it.http01.is_some() && zone_match(it, name).is_some() && grants(issuer, it, namespace, labels))
}

fn grants(issuer: &Issuer, solver: &Solver, namespace: &str, labels: Option<&Labels>) -> bool {
    if solver.namespaces.is_empty() && solver.namespace_selector.is_none() {
        // With no grant, other namespaces may use only HTTP-01, since only that proves that they own the host.
        return solver.http01.is_some() || *issuer.key.namespace == *namespace;
    }
    solver.namespaces.iter().any(|listed| listed == namespace)
        || solver.namespace_selector.as_ref().zip(labels).is_some_and(|(selector, labels)| selector.matches(labels))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::*;
    use super::*;

    #[test]
    fn a_name_takes_the_granted_solver_with_the_longest_zone() {
        const WILDCARD: &str = "*.example.com";
        let http = || json!({"http01": {}});
        let dns = |zone: &str, namespace: &str| json!({"dns01": {}, "dnsZones": [zone], "namespaces": [namespace]});
        let for_team = |team: &str| json!({"dns01": {}, "namespaceSelector": {"matchLabels": {"team": team}}});
        let (shared, own, labels) = (issuer("live", 0), own_issuer("own"), Labels::from([("team".into(), "a".into())]));
        let known = Some(&labels);
        for (case, issuer, solvers, name, labels, want) in [
            ("an issuer with no solver uses HTTP-01", &shared, json!([]), HOST, known, "http01"),
            ("HTTP-01 cannot validate a wildcard", &shared, json!([]), WILDCARD, known, "NeedsDNS01"),
            ("DNS-01 can", &shared, json!([http(), dns("example.com", "shop")]), WILDCARD, known, "dns01"),
            ("the longest zone wins", &shared, json!([http(), dns("example.com", "shop")]), HOST, known, "dns01"),
            (
                "another zone's solver is passed over",
                &shared,
                json!([dns("org", "shop"), http()]),
                HOST,
                known,
                "http01",
            ),
            (
                "a zone kept for others has no fallback",
                &shared,
                json!([http(), dns("com", "blog")]),
                HOST,
                known,
                "NotAllowed",
            ),
            ("a shared DNS-01 solver needs a grant", &shared, json!([{"dns01": {}}]), HOST, known, "NotAllowed"),
            ("a namespace's own needs none", &own, json!([{"preauthorized": {}}]), HOST, known, "preauthorized"),
            ("a selector that matches is a grant", &shared, json!([for_team("a")]), HOST, known, "dns01"),
            ("one that does not match is none", &shared, json!([for_team("b")]), HOST, known, "NotAllowed"),
            ("a selector needs the right to read labels", &shared, json!([for_team("a")]), HOST, None, "Forbidden"),
        ] {
            let solvers = serde_json::from_value(solvers).unwrap();
            let issuer = with(issuer.clone(), |issuer| issuer.spec.as_mut().unwrap().solvers = solvers);
            let chosen = match choose(&issuer, name, "shop", labels, Reach::Routed) {
                Ok(ChosenSolver::Http01) => "http01".to_owned(),
                Ok(ChosenSolver::Dns01(_)) => "dns01".to_owned(),
                Ok(ChosenSolver::Preauthorized) => "preauthorized".to_owned(),
                Err(problem) => problem.reason.to_string(),
            };
            assert_eq!(chosen, want, "{case}");
        }
    }
}
