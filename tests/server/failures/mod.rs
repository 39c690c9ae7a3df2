//! Failures under concurrent load, audited against the clients' own records.

mod cluster;
mod failover;
mod load;
#[cfg(feature = "docker-tests")]
mod partition;
mod records;
mod restart;
mod strain;
