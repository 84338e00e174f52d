//! The real engine against a model of the cluster, the CAs and the network, on a clock that jumps.
//!
//! `SEED=7 cargo test --workspace --test sim any_history` replays one seed and prints its trace.

mod history;
mod model;
mod scenarios;
