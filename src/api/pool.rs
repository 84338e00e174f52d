//! One copy of each value that objects repeat: a namespace's name, or the certificate of a Route and its record.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;
use parking_lot::Mutex;

use crate::model::{Certificate, Choice, Provenance, SecretOptions};

static TEXTS: Pool<ArcStr> = Pool::new();
pub static CERTIFICATES: Pool<Arc<Certificate>> = Pool::new();
pub static CHOICES: Pool<Arc<Choice>> = Pool::new();
pub static PROVENANCES: Pool<Arc<Provenance>> = Pool::new();
pub static SECRET_OPTIONS: Pool<Arc<SecretOptions>> = Pool::new();
pub static ROUTERS: Pool<Arc<[String]>> = Pool::new();

pub fn shared(text: &str) -> ArcStr {
    TEXTS.share(text)
}

/// A reference-counted pointer.
pub trait Counted: Clone + Eq + Hash + Deref<Target: Eq + Hash> + Borrow<Self::Target> {
    fn has_other_owner(&self) -> bool;
}

impl<T: ?Sized + Eq + Hash> Counted for Arc<T> {
    fn has_other_owner(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Counted for ArcStr {
    fn has_other_owner(&self) -> bool {
        ArcStr::strong_count(self) != Some(1)
    }
}

pub struct Pool<P>(LazyLock<Mutex<Values<P>>>);

struct Values<P> {
    known: HashSet<P>,
    /// The size of `known` at which unused values are next dropped.
    sweep_at: usize,
}

impl<P: Counted> Pool<P> {
    const fn new() -> Self {
        Self(LazyLock::new(|| Mutex::new(Values { known: HashSet::new(), sweep_at: 0 })))
    }

    pub fn share(&self, value: impl Borrow<P::Target> + Into<P>) -> P {
        let Values { known, sweep_at } = &mut *self.0.lock();
        if let Some(copy) = known.get(value.borrow()) {
            return copy.clone();
        }
        if known.len() >= *sweep_at {
            known.retain(P::has_other_owner);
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
        let pool = Pool::<Arc<u32>>::new();
        let in_use: Vec<_> = (0..1600).map(|number| pool.share(number)).collect();
        for passing in 1600..10_000 {
            pool.share(passing);
            assert!(pool.0.lock().known.len() <= 1600 + 100 + 16);
        }
        assert!(in_use.iter().all(|held| Arc::ptr_eq(held, &pool.share(**held))));
    }
}
