//! A cap on work in flight that one namespace cannot fill.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Turns {
    all: Arc<Semaphore>,
    each: usize,
    namespaces: Mutex<HashMap<Arc<str>, Weak<Semaphore>>>,
}

impl Turns {
    pub fn new(in_all: usize, for_each_namespace: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(in_all)), each: for_each_namespace, namespaces: Mutex::default() }
    }

    /// The turn lasts until the result is dropped.
    pub async fn take(&self, namespace: &Arc<str>) -> [Option<OwnedSemaphorePermit>; 2] {
        let own = {
            let mut namespaces = self.namespaces.lock();
            namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
                namespaces.retain(|_, semaphore| semaphore.strong_count() > 0);
                let semaphore = Arc::new(Semaphore::new(self.each));
                namespaces.insert(namespace.clone(), Arc::downgrade(&semaphore));
                semaphore
            })
        };
        [own.acquire_owned().await.ok(), self.all.clone().acquire_owned().await.ok()]
    }
}
