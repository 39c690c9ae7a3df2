//! Envoy's rate limit service. A [`request`] becomes a [`plan`], whose [`verdicts`] make the
//! [`answer`].

mod answer;
mod grpc;
mod json;
mod metadata;
mod plan;
mod request;
mod schema;
mod verdicts;

pub use grpc::Services;
pub use json::answer_json;
pub use request::{Entry, MOST_BYTES};
