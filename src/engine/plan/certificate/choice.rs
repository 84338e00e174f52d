//! Which issuer a certificate takes. A choice only ever moves up, or where an annotation points:
//! moving down is how staging certificates reach production.

use std::sync::Arc;

use crate::engine::world::World;
use crate::model::{Choice, Issuer, ObjectKey, Problem, Rank, wording};

pub struct Chosen {
    pub issuer: Arc<Issuer>,
    named: bool,
    passed_over: Option<Rank>,
}

impl Chosen {
    /// None for a broken issuer, which is waited for but not remembered.
    pub fn to_remember(&self) -> Option<Arc<Choice>> {
        Some(Arc::new(Choice {
            issuer: self.issuer.key.clone(),
            rank: self.issuer.rank,
            directory: self.issuer.directory()?.to_owned(),
            named: self.named,
            passed_over: self.passed_over,
        }))
    }
}

/// `hint` is the URL of the order that an adopted certificate came from.
pub fn choose(
    world: &World,
    namespace: &Arc<str>,
    named: Option<&str>,
    remembered: Option<&Choice>,
    hint: Option<&str>,
) -> Result<Chosen, Problem> {
    let issuers = world.issuers_for(namespace);
    let usable = || -> Vec<String> {
        issuers.iter().filter(|issuer| issuer.spec.is_ok()).take(8).map(|issuer| issuer.key.name.to_string()).collect()
    };
    if let Some(name) = named {
        let issuer = issuers
            .iter()
            .find(|issuer| *issuer.key.name == *name)
            .ok_or_else(|| wording::no_issuer(named, &usable()))?;
        return Ok(Chosen { issuer: Arc::clone(issuer), named: true, passed_over: None });
    }
    let best = *issuers.iter().max_by_key(|issuer| issuer.rank).ok_or_else(|| wording::no_issuer(None, &[]))?;
    let best_among = |fits: &dyn Fn(&Issuer) -> bool| {
        issuers.iter().copied().filter(|issuer| fits(issuer)).max_by_key(|issuer| issuer.rank)
    };
    let issuer = match remembered {
        Some(choice) if !choice.named => {
            // Whatever ranks no higher than the one passed over was there at the time, too.
            let bar = choice.passed_over.unwrap_or(choice.rank);
            match best_among(&|issuer| issuer.key == choice.issuer) {
                Some(same) if best.rank <= bar => same,
                Some(_) => best,
                None if best.rank > bar => best,
                None => best_among(&|issuer| issuer.directory() == Some(&choice.directory))
                    .ok_or_else(|| wording::issuer_vanished(&choice.issuer.to_string(), &usable()))?,
            }
        }
        Some(_) => best,
        None => {
            let same_ca = |issuer: &Issuer| {
                hint.zip(issuer.directory()).is_some_and(|(order, directory)| origin(order) == origin(directory))
            };
            // A new Route, or a new host, must not slip down either while others wait for a deleted issuer.
            let is_missed = |(key, rank, directory): &&(ObjectKey, Rank, String)| {
                *rank > best.rank
                    && best_among(&|issuer| issuer.key == *key || issuer.directory() == Some(directory)).is_none()
            };
            match (best_among(&same_ca), world.index.shared_choices.keys().find(is_missed)) {
                (None, Some((key, ..))) => return Err(wording::issuer_vanished(&key.to_string(), &usable())),
                (hinted, _) => hinted.unwrap_or(best),
            }
        }
    };
    let passed_over = (issuer.key != best.key).then_some(best.rank);
    Ok(Chosen { issuer: issuer.clone(), named: false, passed_over })
}

/// The scheme, host and port.
fn origin(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end])
}
