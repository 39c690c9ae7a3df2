//! Failures under concurrent load, audited against the clients' own records.

mod cluster;
mod failover;
pub mod load;
#[cfg(feature = "docker-tests")]
mod partition;
pub mod records;
mod restart;
mod strain;
