//! A list of texts in one allocation. A record's history and an exposer's labels are seldom read,
//! and thousands are held at once.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The byte that ends each text. It never occurs in UTF-8.
const END: u8 = 0xff;

/// Serialized as a plain list of strings.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TextList(Box<[u8]>);

impl TextList {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let texts = self.0.split_inclusive(|byte| *byte == END);
        texts.filter_map(|text| str::from_utf8(text.strip_suffix(&[END])?).ok())
    }

    /// The texts that have the form `key=value`.
    pub fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.iter().filter_map(|text| text.split_once('=')).map(|(key, value)| (key.to_owned(), value.to_owned()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, wanted: &str) -> bool {
        self.iter().any(|text| text == wanted)
    }

    /// Appends `text` unless the list has it, and keeps only the last `most` texts.
    pub fn remember(&mut self, text: &str, most: usize) {
        if !self.contains(text) {
            let surplus = (self.iter().count() + 1).saturating_sub(most);
            *self = self.iter().chain([text]).skip(surplus).collect();
        }
    }
}

impl<T: AsRef<str>> FromIterator<T> for TextList {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> Self {
        let mut bytes = Vec::new();
        for text in texts {
            bytes.extend_from_slice(text.as_ref().as_bytes());
            bytes.push(END);
        }
        // Copy the bytes, since shrinking the Vec in place would leave a small hole in the heap behind each list.
        Self(bytes.as_slice().into())
    }
}

impl fmt::Debug for TextList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.iter()).finish()
    }
}

impl Serialize for TextList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for TextList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<String>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_texts_are_stored_as_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let letters = ['a', '\0', '\n', '"', 'ÿ', '\u{fffd}', '\u{10ffff}'];
            let count = random.usize(..5);
            let mut text = || (0..random.usize(..4)).map(|_| letters[random.usize(..letters.len())]).collect();
            let texts: Vec<String> = (0..count).map(|_| text()).collect();
            let stored = serde_json::to_string(&texts).unwrap();
            let list: TextList = serde_json::from_str(&stored).unwrap();
            assert_eq!(list.iter().collect::<Vec<_>>(), texts);
            assert_eq!(list.is_empty(), texts.is_empty());
            assert_eq!(serde_json::to_string(&list).unwrap(), stored);
        }
    }

    #[test]
    fn it_remembers_the_latest_texts_each_once() {
        let mut list = TextList::default();
        ["ab", "cd", "ab", "ef", "gh"].iter().for_each(|text| list.remember(text, 3));
        assert_eq!(list.iter().collect::<Vec<_>>(), ["cd", "ef", "gh"]);
        assert!(list.contains("ef") && !list.contains("e") && !list.contains("ab"));
    }
}
