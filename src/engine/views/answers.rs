//! The HTTP-01 challenges that the responder must answer.

use crate::engine::cache::Cache;

/// The host, token and answer of every recorded HTTP-01 challenge.
pub fn all(cache: &Cache) -> impl Iterator<Item = (&str, &str, &str)> {
    let records = cache.index.ordering.iter().filter_map(|key| cache.record(key));
    let challenges = records.flat_map(|record| record.challenges());
    challenges.filter_map(|challenge| challenge.http().map(|http| (&*challenge.name, &*http.token, &*http.answer)))
}
