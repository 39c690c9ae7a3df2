//! Tests of the built program, with real servers and behind real proxies.

mod bounds;
mod config;
mod deployments;
mod descriptors;
mod harness;
mod lifecycle;
mod no_module;
mod proxies;
mod resp;
mod routes;
