//! The API server's rules for labels and annotations.

use super::resource::is_object_name;

fn is_word(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

/// Whether it can be the key of a label or an annotation.
pub fn is_key(key: &str) -> bool {
    key.split_once('/').map_or_else(|| is_word(key), |(prefix, name)| is_object_name(prefix) && is_word(name))
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_word(value)
}
