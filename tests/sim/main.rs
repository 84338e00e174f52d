//! The real engine in a model world, on a clock that jumps.
//!
//! `SEED=7 cargo test --workspace --test sim any_history` replays one seed and prints its trace.

mod ca;
mod cluster;
mod effects;
mod history;
mod limits;
mod scenarios;
mod trace;
mod world;
mod years;
