//! The HTTP-01 challenges that the responder must answer.

use crate::engine::cache::Cache;

/// Each one's host, token and answer.
pub fn all(cache: &Cache) -> impl Iterator<Item = (&str, &str, &str)> {
    let records = cache.index.ordering.iter().filter_map(|key| cache.record(key));
    let challenges = records.flat_map(|record| record.challenges());
    challenges.filter_map(|challenge| challenge.http().map(|http| (&*challenge.name, &*http.token, &*http.answer)))
}
