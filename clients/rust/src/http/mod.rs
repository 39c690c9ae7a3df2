//! Limiting HTTP requests: whom a request counts for, what it takes, and the response's headers.
//! `supplier.rs` is for the other direction: the responses that this program gets.

pub mod address;
pub mod admission;
pub mod headers;
pub mod keys;
#[cfg(feature = "tower")]
pub mod layer;
mod periods;
pub mod supplier;
