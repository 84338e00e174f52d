//! A list, page by page. Only a piece of its text is held, however large the objects are.

use std::ops::Range;

use http::HeaderValue;
use http::header::CONNECTION;
use kube::api::ListParams;
use kube::client::Body;
use memmap2::MmapMut;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;

use super::{ApiResult, Collection, MAX_REPLY};
use crate::api::list::ListScanner;

/// Smaller pages cost etcd more, since it counts what remains for each.
const PAGE: u32 = 250;
/// An ordinary page fits, so that the server can work on the next while we decode this one.
const PIECE: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub metadata_only: bool,
    /// A connection that has carried a large page keeps a large buffer, and a watch would hold it for good.
    pub close_connections: bool,
}

pub struct Pages<'a> {
    collection: Collection<'a>,
    /// For the page that is asked for.
    parameters: ListParams,
    manner: Manner,
    /// None after the last page.
    reply: Option<JoinHandle<ApiResult<Body>>>,
    /// Apart from the heap, which would keep its megabytes after the list. Only the part in use is resident.
    text: MmapMut,
    /// The part of `text` that has been received and not yet scanned.
    unscanned: Range<usize>,
    /// The page that is being read.
    page: Option<(Body, ListScanner)>,
    version: String,
}

impl<'a> Pages<'a> {
    /// With a resourceVersion, the server's cache is asked for all at once.
    pub fn new(collection: Collection<'a>, mut parameters: ListParams, manner: Manner) -> ApiResult<Self> {
        let text = MmapMut::map_anon(MAX_REPLY)
            .map_err(|error| collection.error("list", 0, format!("no memory for a page: {error}")))?;
        parameters.limit = parameters.resource_version.is_none().then_some(PAGE);
        let reply = Some(ask(collection, &parameters, manner));
        Ok(Self { collection, parameters, manner, reply, text, unscanned: 0..0, page: None, version: String::new() })
    }

    /// The next few objects. They are decoded as they are taken, since all at once they would need several
    /// times the room of their text.
    pub async fn next<T: DeserializeOwned>(&mut self) -> ApiResult<Option<impl Iterator<Item = ApiResult<T>>>> {
        let collection = self.collection;
        let failed = |why: &str| collection.error("list", 0, why.to_owned());
        let (mut body, mut scanner) = match self.page.take() {
            Some(page) => page,
            None => {
                let Some(asked) = self.reply.take() else { return Ok(None) };
                self.unscanned = 0..0;
                (asked.await.map_err(|error| failed(&error.to_string()))??, ListScanner::default())
            }
        };
        let has_ended = collection.in_time("list", self.receive(&mut body)).await?;
        let (objects, used) =
            scanner.scan(&self.text[self.unscanned.clone()]).ok_or_else(|| failed("unreadable reply"))?;
        self.unscanned.start = used;
        match scanner.metadata() {
            None if has_ended => return Err(failed("the reply was cut short")),
            None => self.page = Some((body, scanner)),
            Some(last) if last.next_page.is_empty() => self.version.clone_from(&last.resource_version),
            Some(metadata) => {
                self.parameters.continue_token = Some(metadata.next_page.clone());
                self.reply = Some(ask(collection, &self.parameters, self.manner));
            }
        }
        let text = &self.text;
        Ok(Some(objects.into_iter().map(move |object| collection.decode("list", &text[object]))))
    }

    /// Empty until the list has ended.
    pub fn into_version(self) -> String {
        self.version
    }

    /// Adds a piece to what is left of the last. Returns whether the page has ended.
    async fn receive(&mut self, body: &mut Body) -> ApiResult<bool> {
        self.text.copy_within(self.unscanned.clone(), 0);
        self.unscanned = 0..self.unscanned.len();
        let enough = self.unscanned.end + PIECE;
        while self.unscanned.end < enough {
            let Some(data) = self.collection.next_data("list", body).await? else { return Ok(true) };
            let room = self.text.get_mut(self.unscanned.end..self.unscanned.end + data.len());
            room.ok_or_else(|| self.collection.too_large("list"))?.copy_from_slice(&data);
            self.unscanned.end += data.len();
        }
        Ok(false)
    }
}

fn ask(collection: Collection<'_>, parameters: &ListParams, manner: Manner) -> JoinHandle<ApiResult<Body>> {
    let requests = collection.requests();
    let mut request = if manner.metadata_only { requests.list_metadata(parameters) } else { requests.list(parameters) };
    if let (Ok(request), true) = (&mut request, manner.close_connections) {
        request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let Collection { cluster, resource, namespace } = collection;
    let (cluster, namespace) = (cluster.clone(), namespace.to_owned());
    tokio::spawn(async move {
        let collection = cluster.at(resource, &namespace);
        collection.in_time("list", collection.open("list", request)).await
    })
}
