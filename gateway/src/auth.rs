//! `/auth`: forward authentication for nginx, Traefik and Caddy.

use crate::Gateway;
use crate::rules::Visit;
use crate::store::Action;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;
use weir_client::{Charge, Error};

/// A refusal as RFC 9457 has it. The figures are in the headers.
const PROBLEM: &str = r#"{"type":"about:blank","title":"Too Many Requests","status":429}"#;

pub async fn answer(
    State(gateway): State<Arc<Gateway>>,
    Extension(peer): Extension<SocketAddr>,
    request: Request,
) -> Response {
    let response = decide(&gateway, peer, request).await;
    if gateway.answering.shadow_mode { StatusCode::OK.into_response() } else { response }
}

async fn decide(gateway: &Gateway, peer: SocketAddr, request: Request) -> Response {
    let (started, (request, _)) = (Instant::now(), request.into_parts());
    let rules = gateway.rules.load_full();
    let routes = rules.routes.find(&Visit::new(&request.headers, peer.ip(), &gateway.addresses));
    let routes = match routes {
        Ok(routes) => routes,
        Err(fault) => {
            gateway.metrics.bad_requests.inc();
            return (StatusCode::BAD_REQUEST, format!("{fault}\n")).into_response();
        }
    };
    if routes.is_empty() {
        gateway.metrics.unmatched.inc();
        return StatusCode::OK.into_response();
    }

    let charges =
        routes.iter().map(|(route, key)| Charge::new(key, &route.limit.text).cost(route.cost));
    let decided = gateway.store.decide(Action::Take, &charges.collect::<Vec<_>>(), true).await;
    gateway.metrics.latency.observe(started.elapsed().as_secs_f64());
    for ((route, _), part) in routes.iter().zip(decided.iter().flat_map(|all| all.parts())) {
        gateway.metrics.count_decision(&route.limit.label, part.reason);
    }
    let decision = match decided {
        Ok(decision) => decision,
        // The proxy may show this to the caller, so the cause is only in the log.
        Err(Error::Unavailable(_) | Error::Full(_) | Error::Overloaded(_)) => {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        Err(_) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    };
    let headers = AppendHeaders(decision.headers_in(gateway.answering.header_style.into()));
    if decision.allowed {
        return (StatusCode::OK, headers).into_response();
    }
    // A proxy may add the caller's own query, so no other status can be asked for.
    let wants_403 = request.uri.query().unwrap_or("").split('&').any(|pair| pair == "refuse=403");
    if wants_403 {
        // nginx reads no body from this answer, and drops the connection if there is one.
        (StatusCode::FORBIDDEN, headers).into_response()
    } else if accepts_json(&request.headers) {
        let content_type = [(CONTENT_TYPE, "application/problem+json")];
        (StatusCode::TOO_MANY_REQUESTS, headers, content_type, PROBLEM).into_response()
    } else {
        (StatusCode::TOO_MANY_REQUESTS, headers, "Too Many Requests\n").into_response()
    }
}

/// Whether `Accept` names a JSON type. A browser's `*/*` doesn't count.
fn accepts_json(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(ACCEPT).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).any(|range| {
        let range = range.to_ascii_lowercase();
        let mut parts = range.split(';').map(str::trim);
        let is_json =
            parts.next().is_some_and(|it| it == "application/json" || it.ends_with("+json"));
        is_json
            && !parts.any(|part| part.strip_prefix("q=").is_some_and(|it| it.parse() == Ok(0.0)))
    })
}
