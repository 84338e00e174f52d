//! One copy of each short text that thousands of objects repeat, such as a namespace's name.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

static KNOWN: LazyLock<Mutex<HashSet<Arc<str>>>> = LazyLock::new(Mutex::default);

pub fn shared(text: &str) -> Arc<str> {
    let mut known = KNOWN.lock();
    if let Some(copy) = known.get(text) {
        return copy.clone();
    }
    // Before the set grows, what nothing uses any more makes room.
    if known.len() == known.capacity() {
        known.retain(|copy| Arc::strong_count(copy) > 1);
        let in_use = known.len();
        known.reserve(in_use);
    }
    let copy: Arc<str> = text.into();
    known.insert(copy.clone());
    copy
}
