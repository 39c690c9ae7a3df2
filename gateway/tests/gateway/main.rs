//! Tests of the built program, with real servers and behind real proxies.

mod bounds;
mod config;
mod deployments;
mod descriptors;
mod floods;
mod grpc;
mod harness;
mod holds;
mod lifecycle;
mod memory;
mod no_module;
mod proxies;
mod resp;
mod routes;
mod spellings;
