//! The paths of the HTTP port.

use crate::{Gateway, auth, envoy};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{any, get, post};
use std::sync::Arc;

pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .route("/auth", any(auth::answer))
        .route("/json", post(envoy::answer_json))
        // It doesn't depend on the store: in an outage the gateway must stay, to apply --on-error.
        .route("/healthcheck", get("OK"))
        .route("/metrics", get(metrics))
        .layer(DefaultBodyLimit::max(envoy::MOST_BYTES))
        .with_state(gateway)
}

async fn metrics(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, format)], gateway.metrics.to_text())
}
