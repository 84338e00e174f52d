//! Local copies of resources, kept fresh by watches, for the routers and the kubelets.
//!
//! The labs of a cluster share one watch of each resource. With one each, every lab would list what all
//! earlier labs have left, and every event would be sent and parsed once for each lab.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use http::Method;
use serde_json::Value;
use tokio::sync::watch;

use super::client::{Kube, path};
use crate::base::json::Json;
use crate::base::runtime::{Task, lock};

/// A cluster's watches, by the URL path of their collection.
pub struct Watches {
    kube: Kube,
    running: Mutex<BTreeMap<String, (Arc<Store>, Task)>>,
}

/// One lab's part of a watched resource.
pub struct Mirror {
    store: Arc<Store>,
    reader: Arc<Reader>,
}

#[derive(Default)]
struct Store {
    /// By namespace and name.
    objects: Mutex<BTreeMap<(String, String), Arc<Value>>>,
    readers: Mutex<Vec<Weak<Reader>>>,
}

struct Reader {
    namespace_prefix: String,
    changed: watch::Sender<()>,
}

impl Watches {
    pub fn new(kube: Kube) -> Self {
        Self { kube, running: Mutex::default() }
    }

    /// Follows the objects that match the field selector in namespaces that start with the prefix.
    pub fn mirror(&self, resource: &str, fields: &str, namespace_prefix: &str, changed: &watch::Sender<()>) -> Mirror {
        let collection = format!("{}?fieldSelector={fields}", path(resource, "", ""));
        let store = lock(&self.running).entry(collection).or_insert_with_key(|key| self.start(key)).0.clone();
        let reader = Arc::new(Reader { namespace_prefix: namespace_prefix.into(), changed: changed.clone() });
        let mut readers = lock(&store.readers);
        readers.retain(|reader| reader.strong_count() > 0);
        readers.push(Arc::downgrade(&reader));
        drop(readers);
        // The store may hold some of its objects already.
        changed.send_replace(());
        Mirror { store, reader }
    }

    fn start(&self, collection: &str) -> (Arc<Store>, Task) {
        let store = Arc::<Store>::default();
        let (filled, kube, collection) = (store.clone(), self.kube.clone(), collection.to_owned());
        let watching = Task::spawn(async move {
            loop {
                filled.list_and_watch(&kube, &collection).await;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        (store, watching)
    }
}

impl Mirror {
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Value>> {
        let object = lock(&self.store.objects).get(&(namespace.into(), name.into())).cloned();
        object.filter(|_| self.reader.sees(namespace))
    }

    pub fn all(&self) -> Vec<Arc<Value>> {
        let objects = lock(&self.store.objects);
        let from_first = objects.range((self.reader.namespace_prefix.clone(), String::new())..);
        let ours = from_first.take_while(|((namespace, _), _)| self.reader.sees(namespace));
        ours.map(|(_, object)| object.clone()).collect()
    }
}

impl Reader {
    fn sees(&self, namespace: &str) -> bool {
        namespace.starts_with(&self.namespace_prefix)
    }
}

impl Store {
    async fn list_and_watch(&self, kube: &Kube, collection: &str) -> Option<()> {
        let list = kube.send(Method::GET, collection, None).await.ok()?;
        let listed = list["items"].items().iter().map(|object| (key(object), Arc::new(object.clone()))).collect();
        *lock(&self.objects) = listed;
        self.tell(|_| true);

        let version = list["metadata"]["resourceVersion"].text();
        let watch = format!("{collection}&watch=true&resourceVersion={version}");
        let mut response = kube.request(Method::GET, &watch).send().await.ok()?;
        let mut pending = Vec::new();
        loop {
            pending.extend(response.chunk().await.ok()??);
            for line in whole_lines(&mut pending) {
                self.take_in(serde_json::from_slice(&line).ok()?)?;
            }
        }
    }

    fn take_in(&self, mut event: Value) -> Option<()> {
        let object = Arc::new(event["object"].take());
        match event["type"].text() {
            "ERROR" => return None,
            "DELETED" => lock(&self.objects).remove(&key(&object)),
            _ => lock(&self.objects).insert(key(&object), object.clone()),
        };
        self.tell(|reader| reader.sees(object.namespace()));
        Some(())
    }

    fn tell(&self, is_concerned: impl Fn(&Reader) -> bool) {
        for reader in lock(&self.readers).iter().filter_map(Weak::upgrade).filter(|reader| is_concerned(reader)) {
            reader.changed.send_replace(());
        }
    }
}

fn key(object: &Value) -> (String, String) {
    (object.namespace().into(), object.name().into())
}

/// Takes the finished lines, with their newlines, off the front of a buffer.
pub(crate) fn whole_lines(pending: &mut Vec<u8>) -> Vec<Vec<u8>> {
    let end = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    let lines = pending[..end].split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
    pending.drain(..end);
    lines
}
