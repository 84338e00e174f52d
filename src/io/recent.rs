//! A short memory: the newest few values, by key.

use std::collections::VecDeque;

use parking_lot::Mutex;

pub struct Recent<K, V, const MOST: usize>(Mutex<VecDeque<(K, V)>>);

impl<K, V, const MOST: usize> Default for Recent<K, V, MOST> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V, const MOST: usize> Recent<K, V, MOST> {
    pub fn keep(&self, key: K, value: V) {
        let mut entries = self.0.lock();
        entries.retain(|(other, _)| *other != key);
        entries.truncate(MOST - 1);
        entries.push_front((key, value));
    }

    pub fn take(&self, key: &K) -> Option<V> {
        let mut entries = self.0.lock();
        let position = entries.iter().position(|(other, _)| other == key)?;
        entries.remove(position).map(|(_, value)| value)
    }

    pub fn find(&self, key: &K) -> Option<V>
    where
        V: Clone,
    {
        self.0.lock().iter().find(|(other, _)| other == key).map(|(_, value)| value.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_one_value_and_the_oldest_makes_way() {
        let recent = Recent::<char, u8, 2>::default();
        for (key, value) in [('a', 1), ('b', 2), ('a', 3), ('c', 4)] {
            recent.keep(key, value);
        }
        assert_eq!(['a', 'b', 'c'].map(|key| recent.find(&key)), [Some(3), None, Some(4)]);
        assert_eq!([recent.take(&'a'), recent.take(&'a')], [Some(3), None]);
    }
}
