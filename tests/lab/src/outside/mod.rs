//! Services outside the cluster that only some tests need. Each runs until it is dropped.

mod acme_dns;
mod azure;
mod cloudflare;
mod dns_service;
mod google;
mod knot;
mod moto;
mod prometheus;
mod tinyproxy;
mod traefik;
mod webhook_solver;

pub use acme_dns::AcmeDns;
pub use azure::Azure;
pub use cloudflare::Cloudflare;
pub use dns_service::Disturbances;
pub use google::Google;
pub use knot::Knot;
pub use moto::Moto;
pub use prometheus::Prometheus;
pub use tinyproxy::Tinyproxy;
pub use traefik::Traefik;
pub use webhook_solver::WebhookSolver;

use crate::base::runtime::block_on;
use crate::base::server::{self, Reply};

fn client() -> reqwest::Client {
    server::client("").build().expect("an HTTP client")
}

fn send(request: reqwest::RequestBuilder) -> Option<Reply> {
    block_on(async { Reply::read(request.send().await.ok()?).await })
}
