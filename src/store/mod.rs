//! State in native keys. A command stages the change to each of its keys, and writes only when
//! all of them are known to be possible.

pub mod format;
pub mod limiter;
mod staged;

pub use staged::{Write, commit, commit_string, expiry_after};
