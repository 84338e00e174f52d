//! Reading YAML or JSON that users wrote, within limits.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, Options};

use crate::model::text::printable;

/// The longest text that is parsed. No annotation can be longer, and real issuers are far shorter.
pub const MAX_TEXT: usize = 256 * 1024;

/// The budgets stop aliases from expanding a small text into a huge value.
fn options(most_bytes: usize) -> Options {
    let mut options = Options::default();
    // Keep snippets out of errors, since one could quote a credential that was pasted into the wrong place.
    options.with_snippet = false;
    options.strict_booleans = true;
    options.alias_limits.max_total_replayed_events = 10_000;
    options.alias_limits.max_alias_expansions_per_anchor = 100;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = 40;
        budget.max_nodes = most_bytes / 8;
        budget.max_events = most_bytes / 4;
        budget.max_total_scalar_bytes = most_bytes * 2;
        budget.max_documents = most_bytes / 256;
    }
    options
}

fn within(text: &str, most_bytes: usize) -> Result<&str, String> {
    if text.len() > most_bytes {
        return Err(format!(
            "it is {} KiB long, and the limit is {} KiB",
            text.len().div_ceil(1024),
            most_bytes / 1024
        ));
    }
    Ok(text.trim_start_matches('\u{feff}'))
}

fn complaint(error: &Error) -> String {
    match error {
        Error::Budget { breach: BudgetBreach::Depth { depth }, .. } => {
            format!("it is nested deeper than the limit of {} levels; make it flatter", depth - 1)
        }
        _ => format!("it is not valid YAML or JSON: {}", printable(&error.to_string(), 200)),
    }
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str_with_options(within(text, MAX_TEXT)?, options(MAX_TEXT)).map_err(|error| complaint(&error))
}

/// Parses with no aliases and at most `most_nodes` nodes, for a text that is read on every change of its object.
/// A node takes about a microsecond.
pub fn parse_small<T: DeserializeOwned>(text: &str, most_nodes: usize) -> Option<T> {
    let mut options = options(MAX_TEXT);
    options.alias_limits.max_total_replayed_events = 0;
    options.budget.as_mut()?.max_nodes = most_nodes;
    serde_saphyr::from_str_with_options(within(text, MAX_TEXT).ok()?, options).ok()
}

/// A value takes up to 350 bytes of memory, so this many stay well under 1 GiB.
const MAX_VALUES_IN_A_FILE: usize = 1_500_000;

/// Every document of a file, as `oc` reads it: `off` and `yes` are booleans, and the last of two equal keys counts.
pub fn parse_all(text: &str, most_bytes: usize) -> Result<Vec<Value>, String> {
    let mut options = options(most_bytes);
    (options.strict_booleans, options.duplicate_keys) = (false, serde_saphyr::DuplicateKeyPolicy::LastWins);
    options.alias_limits.max_total_replayed_events = MAX_VALUES_IN_A_FILE / 3;
    options.alias_limits.max_alias_expansions_per_anchor = usize::MAX;
    if let Some(budget) = &mut options.budget {
        (budget.max_nodes, budget.max_aliases, budget.max_merge_keys) = (MAX_VALUES_IN_A_FILE, usize::MAX, usize::MAX);
        (budget.enforce_alias_anchor_ratio, budget.max_depth) = (false, 100);
    }
    serde_saphyr::from_str_multiple_with_options(within(text, most_bytes)?, options).map_err(|error| complaint(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_cannot_blow_a_small_text_up() {
        let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), vec!["*a"; 99].join(","));
        let mut deep = "l0: &l0 [x, x]\n".to_owned();
        (1..30).for_each(|level| deep += &format!("l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1));
        for text in [wide, deep, "[".repeat(10_000)] {
            assert!(parse::<Value>(&text).is_err(), "{}", &text[..20]);
        }
        assert_eq!(parse::<Value>("a: &a [1]\nb: *a").unwrap()["b"][0], 1);
    }

    #[test]
    fn text_past_the_limit_is_refused_with_the_limit() {
        let refusal = parse::<Value>(&"#".repeat(MAX_TEXT + 1)).unwrap_err();
        assert_eq!(refusal, "it is 257 KiB long, and the limit is 256 KiB");
        let refusal = parse_all(&("[".repeat(101) + &"]".repeat(101)), MAX_TEXT).unwrap_err();
        assert_eq!(refusal, "it is nested deeper than the limit of 100 levels; make it flatter");
    }
}
