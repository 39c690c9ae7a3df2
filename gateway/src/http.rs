//! The paths of the HTTP port.

use crate::{Gateway, auth, envoy};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{any, get, post};
use std::sync::Arc;

pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .route("/auth", any(auth::answer))
        .route("/json", post(envoy::answer_json))
        .route("/metrics", get(metrics))
        .with_state(gateway)
        .merge(health())
}

/// For a connection without TLS, on a port that has it.
pub fn router_for_probes() -> Router {
    health().fallback((StatusCode::BAD_REQUEST, "without TLS, this port has only /healthcheck\n"))
}

/// It doesn't depend on the store: in an outage the gateway must stay, to apply --on-error.
fn health() -> Router {
    Router::new().route("/healthcheck", get("OK"))
}

async fn metrics(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, format)], gateway.metrics.to_text(gateway.store.dropped_keys()))
}
