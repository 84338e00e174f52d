//! A list, page by page. Only the text of one page is held, while the server works on the next.

use http::HeaderValue;
use http::header::CONNECTION;
use kube::api::ListParams;
use kube::client::Body;
use memmap2::MmapMut;
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;

use super::{ApiResult, Collection, MAX_REPLY, TOO_LARGE};
use crate::api::List;

/// Smaller pages cost etcd more, since it counts what remains for each; larger ones cost memory here.
const PAGE: u32 = 250;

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
}

impl<'a> Pages<'a> {
    /// With a resourceVersion, the server's cache is asked for all at once. If that is too much, it is paged.
    pub fn new(collection: Collection<'a>, mut parameters: ListParams, manner: Manner) -> ApiResult<Self> {
        let text = MmapMut::map_anon(MAX_REPLY)
            .map_err(|error| collection.error("list", 0, format!("no memory for a page: {error}")))?;
        parameters.limit = parameters.resource_version.is_none().then_some(PAGE);
        let reply = Some(ask(collection, &parameters, manner));
        Ok(Self { collection, parameters, manner, reply, text })
    }

    /// The list's version and the page's objects. They are decoded as they are taken, since all at once
    /// they would need several times the room of their text.
    pub async fn next<T: DeserializeOwned>(
        &mut self,
    ) -> ApiResult<Option<(String, impl Iterator<Item = ApiResult<T>>)>> {
        let Self { collection, parameters, manner, reply, text } = self;
        let length = loop {
            let Some(asked) = reply.take() else { return Ok(None) };
            let body = asked.await.map_err(|error| collection.error("list", 0, error.to_string()))??;
            match collection.in_time("list", collection.read("list", body, &mut text[..])).await {
                Err(error) if error.code == TOO_LARGE && parameters.limit != Some(1) => {
                    parameters.limit = Some(parameters.limit.map_or(PAGE, |limit| limit.div_ceil(8)));
                    (parameters.resource_version, parameters.version_match) = (None, None);
                    *reply = Some(ask(*collection, parameters, *manner));
                }
                result => break result?,
            }
        };
        let page: List<'_> = collection.decode("list", &text[..length])?;
        if !page.metadata.next_page.is_empty() {
            (parameters.limit, parameters.continue_token) = (Some(PAGE), Some(page.metadata.next_page.clone()));
            *reply = Some(ask(*collection, parameters, *manner));
        }
        let objects = page.items.into_iter().map(|item| collection.decode("list", item.get().as_bytes()));
        Ok(Some((page.metadata.resource_version, objects)))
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
