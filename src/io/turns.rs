//! A cap on work in flight that one namespace cannot fill.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// It lasts until it is dropped.
pub type Turn = [Option<OwnedSemaphorePermit>; 2];

pub struct Turns {
    all: Arc<Semaphore>,
    namespaces: Lines,
}

impl Turns {
    pub fn new(in_all: usize, for_each_namespace: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(in_all)), namespaces: Lines::new(for_each_namespace) }
    }

    pub async fn take(&self, namespace: &str) -> Turn {
        [self.namespaces.wait_in(namespace).await, self.all.clone().acquire_owned().await.ok()]
    }
}

/// A line for each name, which is forgotten once nobody is in it.
pub struct Lines {
    served_at_once: usize,
    by_name: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Lines {
    pub fn new(served_at_once: usize) -> Self {
        Self { served_at_once, by_name: Mutex::default() }
    }

    pub async fn wait_in(&self, name: &str) -> Option<OwnedSemaphorePermit> {
        let line = {
            let mut lines = self.by_name.lock();
            lines.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                lines.retain(|_, line| line.strong_count() > 0);
                let line = Arc::new(Semaphore::new(self.served_at_once));
                lines.insert(name.to_owned(), Arc::downgrade(&line));
                line
            })
        };
        line.acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_gets_no_more_than_its_share_and_all_no_more_than_the_cap() {
        let turns = Turns::new(3, 2);
        let at_once = |namespace| turns.take(namespace).now_or_never();
        let crowd = [at_once("crowd").unwrap(), at_once("crowd").unwrap()];
        assert!(at_once("crowd").is_none());
        let _shop = at_once("shop").unwrap();
        assert!(at_once("blog").is_none());
        drop(crowd);
        assert!(at_once("blog").is_some());
    }
}
