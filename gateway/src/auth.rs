//! `/auth`: forward authentication for nginx, Traefik and Caddy.

use crate::Gateway;
use crate::rules::Visit;
use crate::store::Action;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;
use weir_client::{Charge, Error};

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
    let header = |name: &str| request.headers.get_all(name);
    let caller = gateway.addresses.caller(Some(peer.ip()), header);
    let visit = Visit::new(&request.headers, caller.expect("a peer is a caller"));
    let rules = gateway.rules.load_full();
    let routes = match rules.routes.find(&visit) {
        Ok(routes) => routes,
        Err(missing) => {
            gateway.metrics.bad_requests.inc();
            return (StatusCode::BAD_REQUEST, format!("{missing}\n")).into_response();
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
        Err(Error::Unavailable(_) | Error::Overloaded(_)) => {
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
    let status = if wants_403 { StatusCode::FORBIDDEN } else { StatusCode::TOO_MANY_REQUESTS };
    (status, headers, "Too Many Requests\n").into_response()
}
