//! The client against real servers.

mod servers;
mod support;

mod cluster;
mod commands;
mod holds;
mod http;
mod mistakes;
mod outages;
mod prefetch;
mod refusals;
mod relay;
mod replication;
mod tls;
