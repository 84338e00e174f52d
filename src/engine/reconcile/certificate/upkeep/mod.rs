//! Keeping the record right, whether or not an order is under way.

pub mod adopting;
pub mod ari;
pub mod membership;
pub mod revocation;
