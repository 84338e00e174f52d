//! Making other people's text safe to show, and guessing what they meant.

/// Whether this is a control, invisible or text-direction character, which could garble a terminal or a log.
pub fn unsafe_to_show(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text as one line of at most `limit` characters, with each unsafe character replaced by a space.
pub fn printable(text: &str, limit: usize) -> String {
    let mut characters = text.trim().chars().map(|c| if unsafe_to_show(c) { ' ' } else { c });
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Cuts a text to 512 bytes, for cached fields that the API server does not limit. Real names and paths are shorter.
pub fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(512)].to_owned()
}

/// Quotes and shortens a value that someone typed, for use inside a sentence.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text, 80))
}

/// Trims white space and a byte order mark.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// The valid word that `typed` is most likely a typo for.
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = printable(typed, 100).to_lowercase();
    let likeness = |word: &str| strsim::jaro_winkler(&typed, &word.to_lowercase());
    valid
        .into_iter()
        .map(|word| (likeness(word), word))
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

/// The advice for an invalid value `typed`: the nearest valid word, if any, and the list of all.
pub fn suggestion(typed: &str, valid: &[&str]) -> String {
    let all = valid.join(", ");
    match nearest(typed, valid.iter().copied()) {
        Some(word) => format!("Did you mean \"{word}\"? Valid here: {all}"),
        None if valid.is_empty() => "Remove it".to_owned(),
        None => format!("Use one of: {all}"),
    }
}

/// An error with all its causes, on one line.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let text = cause.to_string();
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_never_survive() {
        assert_eq!(printable("a\x1b[31m\r\nb\u{202e}c", 50), "a [31m  b c");
        assert_eq!(printable("ééééé", 4), "ééé…");
        assert_eq!(printable("éééé", 4), "éééé");
    }

    #[test]
    fn a_slip_finds_its_word_and_nonsense_does_not() {
        let valid = ["http01", "dns01", "dnsZones"];
        assert_eq!(nearest("https01", valid), Some("http01"));
        assert_eq!(nearest("DNS-01", valid), Some("dns01"));
        assert_eq!(nearest("banana", valid), None);
    }
}
