//! The program against real servers.

#[allow(dead_code, reason = "the client's tests use the rest")]
#[path = "../../../rust/tests/client/servers.rs"]
mod servers;

mod connecting;
mod doctor;
mod stats;
mod support;
mod top;
mod usage;
