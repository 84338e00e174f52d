//! Finds the objects in the JSON of a list while it is still arriving, so that no list has to be held whole.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Deserializer;

use super::manifest::Metadata;

#[derive(Default)]
pub struct ListScanner {
    place: Place,
    /// It comes before the objects for some kinds, and after them for others.
    metadata: Metadata,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Fields,
    Items,
    End,
}

/// Why the scan cannot go on.
enum Stop {
    NeedsMore,
    Malformed,
}

impl ListScanner {
    /// Where the whole objects in `text` are, and how much of it has been used. The next call must begin with
    /// the rest. None if it is no list.
    pub fn scan(&mut self, text: &[u8]) -> Option<(Vec<Range<usize>>, usize)> {
        let (mut objects, mut used) = (Vec::new(), 0);
        while self.place != Place::End {
            match self.step(text, used, &mut objects) {
                Ok(end) => used = end,
                Err(Stop::NeedsMore) => break,
                Err(Stop::Malformed) => return None,
            }
        }
        Some((objects, used))
    }

    /// None until the list has ended.
    pub fn metadata(&self) -> Option<&Metadata> {
        (self.place == Place::End).then_some(&self.metadata)
    }

    /// Reads a bracket, a field or an object, and returns where that ends.
    fn step(&mut self, text: &[u8], from: usize, objects: &mut Vec<Range<usize>>) -> Result<usize, Stop> {
        let mut at = next_token(text, from)?;
        self.place = match (self.place, text[at]) {
            (Place::Start, b'{') | (Place::Items, b']') => Place::Fields,
            (Place::Fields, b'}') => Place::End,
            (Place::Start | Place::End, _) => return Err(Stop::Malformed),
            (Place::Items, _) => {
                let (IgnoredAny, end) = value(text, at)?;
                objects.push(at..end);
                return Ok(end);
            }
            (Place::Fields, _) => {
                let (name, end): (String, _) = value(text, at)?;
                at = next_token(text, end)?;
                match (name.as_str(), text[at]) {
                    ("items", b'[') => Place::Items,
                    ("metadata", _) => {
                        (self.metadata, at) = value(text, at)?;
                        return Ok(at);
                    }
                    _ => return value(text, at).map(|(IgnoredAny, end)| end),
                }
            }
        };
        Ok(at + 1)
    }
}

fn next_token(text: &[u8], from: usize) -> Result<usize, Stop> {
    let skipped = text[from..].iter().position(|byte| !byte.is_ascii_whitespace() && !b",:".contains(byte));
    skipped.map(|skipped| from + skipped).ok_or(Stop::NeedsMore)
}

fn value<T: DeserializeOwned>(text: &[u8], from: usize) -> Result<(T, usize), Stop> {
    let mut values = Deserializer::from_slice(&text[from..]).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok((value, from + values.byte_offset())),
        // serde_json calls a number that is cut off invalid, so any error at the very end may be for lack of text.
        Some(Err(error)) if !error.is_eof() && error.column() < text.len() - from => Err(Stop::Malformed),
        _ => Err(Stop::NeedsMore),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The objects and the version, when the text arrives in pieces of this size.
    fn read(list: &str, size: usize) -> Option<(Vec<String>, String)> {
        let (mut scanner, mut text, mut found) = (ListScanner::default(), Vec::new(), Vec::new());
        for piece in list.as_bytes().chunks(size) {
            text.extend_from_slice(piece);
            let (objects, used) = scanner.scan(&text)?;
            found.extend(objects.into_iter().map(|object| String::from_utf8(text[object].to_vec()).unwrap()));
            text.drain(..used);
        }
        Some((found, scanner.metadata()?.resource_version.clone()))
    }

    #[test]
    fn a_list_reads_the_same_wherever_it_is_cut() {
        let objects =
            [r#"{"a":"]},\"é\u003c","items":[1,-2.5e3]}"#, r#"{"metadata":{"resourceVersion":"1"},"b":null}"#];
        let (items, metadata) = (format!("[{}]", objects.join(",\n ")), r#""metadata":{"resourceVersion":"7"}"#);
        for (list, want) in [
            (format!(r#"{{"kind":"List",{metadata},"items":{items}}}"#), &objects[..]),
            (format!("{{\"items\" : {items}, \"kind\":\"List\",{metadata}}}\n"), &objects),
            (format!(r#"{{"items":null,{metadata}}}"#), &[]),
        ] {
            for size in 1..=list.len() {
                let (found, version) = read(&list, size).unwrap_or_else(|| panic!("{list} in pieces of {size}"));
                assert_eq!((found.iter().map(String::as_str).collect::<Vec<_>>(), &*version), (want.to_vec(), "7"));
            }
        }
    }

    #[test]
    fn what_is_no_whole_list_never_ends() {
        for text in ["<html>", r#"{"items":[{"a":1}"#, r#"{"items":[{"a"}]}"#, r#"{"metadata":7,"items":[]}"#] {
            assert_eq!(read(text, 5), None, "{text}");
        }
    }
}
