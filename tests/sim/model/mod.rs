//! All that the engine talks to, and the helpers with which tests change and observe it.

mod assertions;
mod ca;
mod cas;
mod cluster;
mod effects;
mod facts;
mod issuer;
mod network;
mod objects;
mod requests;
mod router;
mod served;
mod trace;
mod trust;
mod user;
mod watches;
mod webhook;
mod world;

pub use assertions::simulate;
pub use ca::{Breakdown, CaBehaviour, Matcher, rate_limit, refusal};
pub use cas::{LIVE, PUBLIC, STAGING, is_trusted};
pub use issuer::NewIssuer;
pub use objects::{Body, SecretObject, TargetObject, TargetTls};
pub use requests::FaultRates;
pub use router::host_owner;
pub use webhook::{Interference, WRITES, Webhook};
pub use world::{INSTALL, World};
