//! Envoy's rate limit service. A [`request`] becomes a [`plan`], whose [`verdicts`] make the
//! [`answer`].

mod answer;
mod body;
mod grpc;
mod holds;
mod json;
mod metadata;
mod plan;
mod reports;
mod request;
mod schema;
mod verdicts;

pub use grpc::Services;
pub use json::answer_json;
pub use reports::Reports;
pub use request::Entry;
