//! A local cluster, CA, DNS and router for route-acme's tests, demo and benchmark.
//!
//! ```text
//!  test ──► kube-apiserver, etcd, kube-controller-manager          (real)
//!              ▲                ▲                ▲
//!          ApiProxy          Kubelet          Router ◄── browser, Pebble
//!              ▲                │ runs           │
//!              └───────── route-acme ◄───────────┘
//!                               ├──► Ca: a proxy, then Pebble      (real)
//!                               └──► Dns
//! ```
//!
//! All of it is ordinary processes and tasks on loopback. Start at [`Lab`]. The API blocks, and
//! panics where a test should fail. The lab knows the product only as a binary and its manifests.

pub mod app;
pub mod base;
pub mod ca;
pub mod cert_manager;
pub mod cluster;
mod controller;
pub mod dns;
mod egress;
pub mod faults;
pub mod gateway;
mod history;
pub mod ingress;
pub mod install;
pub mod internet;
mod issuer;
pub mod kubelet;
mod lab;
pub mod noise;
mod objects;
pub mod outside;
pub mod promises;
mod report;
pub mod route;
pub mod router;
mod shell;
pub mod test_host;
pub mod webhooks;

pub use base::json::Json;
pub use base::pki::{Authority, Certificate, Identity};
pub use base::server::Reply;
pub use base::wait::{assert_says, eventually, let_a_second_pass, now, promptly, secs, throughout, within};
pub use ca::{Ca, CaOptions, CaRequest, Exchange, Personality, Step};
pub use cluster::{Cluster, Kube, User};
pub use controller::Controller;
pub use dns::Dns;
pub use egress::EgressProxy;
pub use faults::{ApiProxy, ApiRequest, Fault, Rule};
pub use install::{Install, Layout};
pub use issuer::Issuer;
pub use kubelet::{Kubelet, Pod};
pub use lab::{DOMAIN, Lab, router_service};
pub use objects::Object;
pub use route::{Event, NewRoute, Route, STATUS, TLS_ACME};
pub use router::{ProxyProtocol, Router, RouterOptions};
pub use shell::{Output, Shell};
