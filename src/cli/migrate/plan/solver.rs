//! cert-manager's solvers: which one it picks for a name, and the solvers of ours that do the same.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::credentials::{Credential, Credentials};
use super::exposure::Exposure;
use super::moves::Stays;
use super::provider;
use crate::api::{items, text};
use crate::model::{Dns01, Labels, in_zone, is_wildcard};

pub struct Solver {
    names: Vec<String>,
    zones: Vec<String>,
    labels: Labels,
    pub is_http01: bool,
    pub exposure: Exposure,
    /// Our field for the method, `http01` or `dns01`, in an object of its own.
    pub method: Result<Value, Stays>,
    pub credentials: Vec<Credential>,
    pub differences: Vec<String>,
}

/// The names that a solver validates today, by namespace.
pub type Uses<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl Solver {
    pub fn new(theirs: &Value, is_shared: bool, mut credentials: Credentials<'_>) -> Self {
        let (selector, mut differences) = (&theirs["selector"], Vec::new());
        let list = |field: &str| -> Vec<_> {
            items(&selector[field]).iter().map(|name| text(name).trim_end_matches('.').to_lowercase()).collect()
        };
        let is_http01 = theirs["http01"].is_object();
        let method = if is_http01 {
            Ok(json!({"http01": {}}))
        } else {
            provider::convert(&theirs["dns01"], is_shared, &mut credentials, &mut differences)
                .map(|it| json!({"dns01": it}))
        };
        let labels = serde_json::from_value(selector["matchLabels"].clone()).unwrap_or_default();
        let (names, zones) = (list("dnsNames"), list("dnsZones"));
        Self {
            names,
            zones,
            labels,
            is_http01,
            exposure: Exposure::of(&theirs["http01"]),
            method,
            credentials: credentials.all,
            differences,
        }
    }

    pub fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    /// The length of its longest zone that holds the name: 0 if it has no zones, and None if none of them does.
    fn zone_length(&self, name: &str) -> Option<usize> {
        let holding = self.zones.iter().filter(|zone| in_zone(name, zone));
        holding.map(String::len).max().or(self.zones.is_empty().then_some(0))
    }

    /// How closely it fits a name of a Certificate with these labels. Every part of its selector must match.
    fn fit(&self, name: &str, labels: &Labels) -> Option<(bool, usize, usize)> {
        let matches = (self.names.is_empty() || self.names.iter().any(|own| own == name))
            && self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && !(self.is_http01 && is_wildcard(name));
        Some((!self.names.is_empty(), self.zone_length(name).filter(|_| matches)?, self.labels.len()))
    }

    /// Our solvers for this one. We have no selector for a Certificate's labels, so with `by_labels` they list the
    /// names that those select today. With `needs_grant` they are only for the namespaces in `uses`.
    pub fn ours(&self, method: &Value, uses: &Uses<'_>, by_labels: bool, needs_grant: bool) -> Vec<Value> {
        let with = |field: &str, names: Vec<&str>, namespaces: Vec<&str>| {
            let mut solver = method.clone();
            for (field, list) in
                [(field, names), ("namespaces", namespaces)].into_iter().filter(|(_, it)| !it.is_empty())
            {
                solver[field] = list.into();
            }
            solver
        };
        if by_labels {
            let one = |(namespace, names): (&&str, &BTreeSet<&str>)| {
                with("dnsNames", names.iter().copied().collect(), vec![*namespace])
            };
            return uses.iter().map(one).collect();
        }
        let namespaces: Vec<_> = uses.keys().copied().filter(|_| needs_grant).collect();
        let names: Vec<_> = self.names.iter().map(String::as_str).filter(|it| self.zone_length(it).is_some()).collect();
        if (needs_grant && uses.is_empty()) || (names.is_empty() && !self.names.is_empty()) {
            Vec::new()
        } else if names.is_empty() {
            vec![with("dnsZones", self.zones.iter().map(String::as_str).collect(), namespaces)]
        } else {
            vec![with("dnsNames", names, namespaces)]
        }
    }
}

/// The position of the solver that cert-manager uses for the name: the closest, and of those the first.
pub fn pick(solvers: &[Solver], name: &str, labels: &Labels) -> Option<usize> {
    let fitting =
        solvers.iter().enumerate().filter_map(|(position, solver)| Some((position, solver.fit(name, labels)?)));
    fitting.rev().max_by_key(|(_, fit)| *fit).map(|(position, _)| position)
}

/// Adds solvers to those of an earlier run. One that is there already only gains namespaces.
pub fn merge(earlier: &mut Vec<Value>, new: Vec<Value>) {
    // The API server has filled in the defaults of an earlier one.
    let dns01 = |solver: &Value| Dns01::deserialize(&solver["dns01"]).ok();
    let is_alike = |a: &Value, b: &Value| {
        (a["http01"].is_null(), dns01(a)) == (b["http01"].is_null(), dns01(b))
            && ["dnsNames", "dnsZones"].iter().all(|field| items(&a[field]) == items(&b[field]))
    };
    for (position, solver) in new.into_iter().enumerate() {
        let Some(alike) = earlier.iter_mut().find(|it| is_alike(it, &solver)) else {
            earlier.insert(position.min(earlier.len()), solver);
            continue;
        };
        let granted = items(&alike["namespaces"]);
        let more = items(&solver["namespaces"]).iter().filter(|namespace| !granted.contains(namespace));
        let all: Vec<_> = granted.iter().chain(more).cloned().collect();
        if all.len() > granted.len() {
            alike["namespaces"] = all.into();
        }
    }
}
