//! An open account, and the bridge by which instant-acme uses it.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::{fmt, future};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use serde_json::Value;

use super::signer::{AccountKey, base64url};
use super::transport::{Answer, Transport};
use super::view::{self, header, retry_after};
use crate::api::{json, text};
use crate::io::recent::Recent;
use crate::model::{Account, Duration, Failure};

/// The size limit for an order, since orders are kept in memory. One for 100 of the longest names takes a third of it.
const MAX_ORDER: usize = 128 * 1024;

tokio::task_local! {
    /// The Retry-After of the last answer in the current library call, since instant-acme does not pass it on.
    static RETRY_AFTER: Cell<Option<Duration>>;
}

pub struct Signed {
    pub transport: Arc<Transport>,
    pub key: AccountKey,
    pub account: Account,
    /// Each order's finalize URL, by the order's URL. Entrust has been seen to leave it out of later replies.
    pub finalize_urls: Recent<String, String, 256>,
}

impl Signed {
    /// Sends a request signed by the account. With no payload, it is a POST-as-GET.
    pub async fn post(&self, url: &str, payload: Option<&Value>) -> Result<Answer, Failure> {
        let payload = payload.map(|payload| base64url(payload.to_string())).unwrap_or_default();
        self.transport.post(&self.key, Some(&self.account.url), url, &payload).await
    }
}

pub struct Session {
    pub signed: Arc<Signed>,
    pub library: instant_acme::Account,
}

impl Session {
    /// The library gets a throwaway key, and the bridge signs each of its requests again with the real one.
    pub async fn new(signed: Signed) -> Result<Self, Failure> {
        let signed = Arc::new(signed);
        let open = async {
            let (_, throwaway) = instant_acme::Key::generate_pkcs8()?;
            let builder = instant_acme::Account::builder_with_http(Box::new(Bridge(signed.clone())));
            builder.from_parts(signed.account.url.clone(), throwaway, signed.transport.directory_url.clone()).await
        };
        let library = open.await.map_err(|error| failure_of(&signed.transport, error))?;
        Ok(Self { signed, library })
    }

    /// Runs a call of the library, and returns the Retry-After of its last answer too.
    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<(T, Option<Duration>), Failure> {
        let with_header = async { Ok((call.await?, RETRY_AFTER.with(Cell::take))) };
        RETRY_AFTER.scope(None.into(), with_header).await.map_err(|error| failure_of(&self.signed.transport, error))
    }
}

/// Carries our own failure through the library.
#[derive(Debug)]
struct Carried(Failure);

impl fmt::Display for Carried {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.problem().map_or(Ok(()), |problem| problem.fmt(out))
    }
}

impl std::error::Error for Carried {}

fn failure_of(transport: &Transport, error: Error) -> Failure {
    match error {
        Error::Other(other) => other
            .downcast::<Carried>()
            .map_or_else(|other| transport.odd(&format!("misbehaves: {other}")), |carried| carried.0),
        // The reply may be any page, such as a captive portal's. Drop the parser's message, which could quote it.
        Error::Json(_) => transport.garbled(),
        other => transport.odd(&format!("misbehaves: {other}")),
    }
}

struct Bridge(Arc<Signed>);

impl HttpClient for Bridge {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let signed = self.0.clone();
        if request.method() != Method::POST {
            // Answer the library's directory and nonce requests locally, since the transport handles both.
            let mut answer = Response::new(Full::new(Bytes::from(signed.transport.directory.to_string())));
            answer.headers_mut().insert("replay-nonce", http::HeaderValue::from_static("unused"));
            return Box::pin(future::ready(Ok(answer.into())));
        }
        Box::pin(async move {
            let url = request.uri().to_string();
            let Ok(body) = request.into_body().collect().await;
            let jws: Value = serde_json::from_slice(&body.to_bytes())?;
            let answer =
                signed.transport.post(&signed.key, Some(&signed.account.url), &url, text(&jws["payload"])).await;
            let places_order = url == signed.transport.endpoint("newOrder");
            let answer = answer.and_then(|answer| usable(&signed.transport, answer, places_order));
            let mut answer = answer.map_err(|failure| Error::Other(Box::new(Carried(failure))))?;
            let asked = retry_after(answer.headers());
            // Hide Retry-After from the library, which adds it to the time unchecked and would panic on a huge value.
            answer.headers_mut().remove(http::header::RETRY_AFTER);
            _ = RETRY_AFTER.try_with(|last| last.set(asked));
            tidy_order(&signed, &url, &mut answer, text(&jws["payload"]));
            Ok(answer.map(Full::new).into())
        })
    }
}

fn usable(transport: &Transport, answer: Answer, is_new_order: bool) -> Result<Answer, Failure> {
    if answer.body().len() > MAX_ORDER {
        Err(transport.odd(&format!("sends an order larger than {} KiB", MAX_ORDER / 1024)))
    } else if is_new_order && header(answer.headers(), http::header::LOCATION).is_none() {
        Err(transport.odd("gave the order no URL (no Location header), so it cannot be recorded"))
    } else {
        Ok(answer)
    }
}

/// Rewrites a reply into the form that the library demands, which is stricter than what CAs send.
/// Every reply that the library reads is an order.
fn tidy_order(signed: &Signed, url: &str, answer: &mut Answer, payload: &str) {
    let mut order = view::tidy_order(&json::parse(answer.body()).unwrap_or_default());
    let own_url = header(answer.headers(), http::header::LOCATION).unwrap_or(url).to_owned();
    match text(&order["finalize"]) {
        "" => order["finalize"] = signed.finalize_urls.find(&own_url).unwrap_or_default().into(),
        given if given.len().max(own_url.len()) <= 512 => signed.finalize_urls.keep(own_url, given.to_owned()),
        _ => {}
    }
    // The library throws an order away if the CA does not echo `replaces`, though the order is sound.
    let asked = BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap_or_default();
    if let Some(replaces) = serde_json::from_slice::<Value>(&asked).unwrap_or_default().get("replaces") {
        order["replaces"] = replaces.clone();
    }
    *answer.body_mut() = order.to_string().into();
}
