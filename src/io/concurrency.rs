//! A cap on work in flight that one namespace cannot fill.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinError, spawn_blocking};

/// It lasts until it is dropped.
pub type Permit = [Option<OwnedSemaphorePermit>; 2];

pub struct ConcurrencyLimit {
    all: Arc<Semaphore>,
    namespaces: Semaphores,
}

impl ConcurrencyLimit {
    pub fn new(in_all: usize, for_each_namespace: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(in_all)), namespaces: Semaphores::new(for_each_namespace) }
    }

    pub async fn take(&self, namespace: &str) -> Permit {
        [self.namespaces.acquire(namespace).await, self.all.clone().acquire_owned().await.ok()]
    }

    /// The permit goes with the work, which runs on if the caller gives up.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let permit = self.take(namespace).await;
        spawn_blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }
}

/// A semaphore for each name, which is forgotten once nobody uses it.
pub struct Semaphores {
    permits: usize,
    by_name: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Semaphores {
    pub fn new(permits: usize) -> Self {
        Self { permits, by_name: Mutex::default() }
    }

    pub async fn acquire(&self, name: &str) -> Option<OwnedSemaphorePermit> {
        let semaphore = {
            let mut semaphores = self.by_name.lock();
            semaphores.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                semaphores.retain(|_, semaphore| semaphore.strong_count() > 0);
                let semaphore = Arc::new(Semaphore::new(self.permits));
                semaphores.insert(name.to_owned(), Arc::downgrade(&semaphore));
                semaphore
            })
        };
        semaphore.acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_gets_no_more_than_its_share_and_all_no_more_than_the_cap() {
        let concurrency = ConcurrencyLimit::new(3, 2);
        let at_once = |namespace| concurrency.take(namespace).now_or_never();
        let crowd = [at_once("crowd").unwrap(), at_once("crowd").unwrap()];
        assert!(at_once("crowd").is_none());
        let _shop = at_once("shop").unwrap();
        assert!(at_once("blog").is_none());
        drop(crowd);
        assert!(at_once("blog").is_some());
    }

    #[tokio::test]
    async fn blocking_work_keeps_its_permit_after_its_caller_has_given_up() {
        let concurrency = ConcurrencyLimit::new(2, 1);
        let (finish, finished) = std::sync::mpsc::channel::<()>();
        assert!(concurrency.run_blocking("crowd", move || finished.recv()).now_or_never().is_none());

        assert!(concurrency.take("crowd").now_or_never().is_none());
        assert_eq!(concurrency.run_blocking("shop", || 1).await.unwrap(), 1);
        drop(finish);
        assert_eq!(concurrency.run_blocking("crowd", || 2).await.unwrap(), 2);
    }
}
