//! A list, page by page. Only one page's text is held, and pages get shorter where objects are large.

use http::HeaderValue;
use http::header::CONNECTION;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{ApiResult, Collection, MAX_REPLY};
use crate::api::Metadata;

/// The most objects in a page. Smaller pages cost etcd more, since it counts the remaining objects for each page.
const MOST_IN_A_PAGE: usize = 250;
/// The size that pages should have.
const PAGE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
pub struct PageOptions {
    pub metadata_only: bool,
    /// Closes each page's connection. It would otherwise keep its large buffer for as long as a watch reuses it.
    pub close_connections: bool,
}

pub struct Pages<'a> {
    collection: Collection<'a>,
    /// The parameters for the next page. None after the last page.
    parameters: Option<ListParams>,
    options: PageOptions,
    limit: usize,
    text: Vec<u8>,
    version: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl<'a> Pages<'a> {
    pub fn new(collection: Collection<'a>, parameters: ListParams, options: PageOptions) -> Self {
        Self {
            collection,
            parameters: Some(parameters),
            options,
            limit: MOST_IN_A_PAGE,
            text: Vec::new(),
            version: String::new(),
        }
    }

    /// The next page's objects. They are decoded as they are taken, since all at once they would need several
    /// times the room of their text.
    pub async fn next<T: DeserializeOwned>(&mut self) -> ApiResult<Option<impl Iterator<Item = ApiResult<T>>>> {
        let (collection, Some(parameters)) = (self.collection, self.parameters.take()) else { return Ok(None) };
        self.text = Vec::new();
        self.text = loop {
            let (asked, fetched) = (self.limit, collection.in_time("list", self.fetch(&parameters)).await);
            let size = fetched.as_ref().map_or(MAX_REPLY, Vec::len);
            self.limit = (asked * PAGE_BYTES / size.max(1)).clamp(1, MOST_IN_A_PAGE);
            if !fetched.as_ref().is_err_and(|error| error.code == 413 && asked > 1) {
                break fetched?;
            }
        };
        let Page { metadata, items } = collection.decode("list", &self.text)?;
        self.version = metadata.resource_version;
        self.parameters = (!metadata.next_page.is_empty()).then(|| parameters.continue_token(&metadata.next_page));
        Ok(Some(items.into_iter().flatten().map(move |object| collection.decode("list", object.get().as_bytes()))))
    }

    pub fn into_version(self) -> String {
        self.version
    }

    async fn fetch(&self, parameters: &ListParams) -> ApiResult<Vec<u8>> {
        let (requests, parameters) = (self.collection.requests(), parameters.clone().limit(self.limit as u32));
        let mut request =
            if self.options.metadata_only { requests.list_metadata(&parameters) } else { requests.list(&parameters) };
        if let (Ok(request), true) = (&mut request, self.options.close_connections) {
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.collection.read("list", self.collection.open("list", request).await?).await
    }
}
