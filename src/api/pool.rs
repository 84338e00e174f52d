//! One copy of each value that objects repeat: a namespace's name, or the certificate of a Route and its record.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::model::{Certificate, Choice, Provenance};

static TEXTS: Pool<str> = Pool::new();
pub static CERTIFICATES: Pool<Certificate> = Pool::new();
pub static CHOICES: Pool<Choice> = Pool::new();
pub static PROVENANCES: Pool<Provenance> = Pool::new();
pub static ROUTERS: Pool<[String]> = Pool::new();

pub fn shared(text: &str) -> Arc<str> {
    TEXTS.share(text)
}

pub struct Pool<T: ?Sized>(LazyLock<Mutex<Values<T>>>);

struct Values<T: ?Sized> {
    known: HashSet<Arc<T>>,
    /// The size at which those that nothing uses any more are dropped.
    sweep_at: usize,
}

impl<T: ?Sized + Eq + Hash> Pool<T> {
    const fn new() -> Self {
        Self(LazyLock::new(|| Mutex::new(Values { known: HashSet::new(), sweep_at: 0 })))
    }

    pub fn share(&self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        let Values { known, sweep_at } = &mut *self.0.lock();
        if let Some(copy) = known.get(value.borrow()) {
            return copy.clone();
        }
        if known.len() >= *sweep_at {
            known.retain(|copy| Arc::strong_count(copy) > 1);
            *sweep_at = known.len() + known.len() / 16 + 16;
        }
        let copy = value.into();
        known.insert(copy.clone());
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_is_shared_and_little_else_is_kept() {
        let pool = Pool::<u32>::new();
        let in_use: Vec<_> = (0..1600).map(|number| pool.share(number)).collect();
        for passing in 1600..10_000 {
            pool.share(passing);
            assert!(pool.0.lock().known.len() <= 1600 + 100 + 16);
        }
        assert!(in_use.iter().all(|held| Arc::ptr_eq(held, &pool.share(**held))));
    }
}
