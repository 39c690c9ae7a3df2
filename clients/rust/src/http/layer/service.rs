//! What the layer does with each request.

use super::{EmptyRefusal, Refusal, Settings};
use crate::{Admitter, Caller, Charge, Decision, Error, Result, Ticket, Visit};
use crate::{hashed, key_for, nested_prefix};
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, ORIGIN};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// A service behind a [`RateLimitLayer`](super::RateLimitLayer), which has an example.
#[derive(Clone)]
pub struct RateLimit<S, R = EmptyRefusal> {
    pub(super) inner: S,
    pub(super) gate: Arc<Gate<R>>,
}

pub(super) struct Gate<R> {
    pub settings: Settings,
    pub admitter: Arc<Admitter>,
    pub refusal: R,
}

/// Among a request's extensions: how many layers without a prefix it has passed.
#[derive(Clone, Copy, Default)]
struct LayersPassed(usize);

impl<R> Gate<R> {
    fn prefix(&self, request: &mut Parts) -> String {
        self.settings.prefix.clone().unwrap_or_else(|| {
            let LayersPassed(passed) = request.extensions.get_or_insert_default();
            *passed += 1;
            nested_prefix(*passed - 1)
        })
    }

    fn is_exempt(&self, request: &Parts) -> bool {
        let has = |name| request.headers.contains_key(name);
        let is_preflight = || {
            request.method == Method::OPTIONS && has(ORIGIN) && has(ACCESS_CONTROL_REQUEST_METHOD)
        };
        (self.settings.exempts_preflights && is_preflight()) || (self.settings.is_exempt)(request)
    }

    fn key(&self, request: &Parts, prefix: &str) -> Result<String> {
        let Settings { key, hashes_key, .. } = &self.settings;
        match (key(request), request.extensions.get::<Caller>()) {
            (Some(secret), _) if *hashes_key => Ok(key_for(prefix, [hashed(secret)])),
            (Some(name), _) => Ok(key_for(prefix, [name])),
            (None, Some(caller)) => Ok(caller.key(prefix)),
            (None, None) => {
                let advice = "serve it with `into_make_service_with_connect_info::<SocketAddr>()` \
                    and enable the feature `axum`, or give it a `SocketAddr` extension";
                Err(Error::Invalid(format!(
                    "the request has no peer address to limit by: {advice}"
                )))
            }
        }
    }

    async fn admit(&self, request: &Parts, prefix: &str) -> Result<(Decision, Option<Ticket>)> {
        let Settings { limit, default_limit, cost, also, is_failure, .. } = &self.settings;
        let key = self.key(request, prefix)?;
        let limit = limit(request);
        let cost = cost(request);
        let also = also(request);
        let visit = Visit {
            charge: Charge::new(&key, limit.as_ref().unwrap_or(default_limit)).cost(cost),
            also: also.iter().map(|(key, limit)| Charge::new(key, limit).cost(cost)).collect(),
            limit_varies: limit.is_some(),
            may_be_forgiven: is_failure.is_some(),
        };
        self.admitter.admit(&visit).await
    }
}

impl<S, R, In, Out> tower_service::Service<Request<In>> for RateLimit<S, R>
where
    S: tower_service::Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    R: Refusal<Out>,
    In: Send + 'static,
    Out: Default,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Out>, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The service that was polled is the ready one, so it goes along and a clone stays.
        let clone = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, clone);
        let gate = self.gate.clone();
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            let settings = &gate.settings;
            match settings.addresses.caller(peer(&head), |name| head.headers.get_all(name)) {
                Some(caller) => _ = head.extensions.insert(caller),
                None => _ = head.extensions.remove::<Caller>(),
            }
            let prefix = gate.prefix(&mut head);
            if gate.is_exempt(&head) {
                return inner.call(Request::from_parts(head, body)).await;
            }
            let (decision, mut ticket) = match gate.admit(&head, &prefix).await {
                Ok(admission) => admission,
                Err(error) => return Ok(failure(error)),
            };
            let headers = decision.headers_in(settings.header_style);
            if !decision.allowed {
                let mut response = gate.refusal.answer(&head, &decision);
                response.extensions_mut().insert(decision);
                return Ok(with_headers(response, headers));
            }
            head.extensions.insert(decision);
            #[allow(unused_mut, reason = "only axum's body can take the ticket")]
            let mut response = inner.call(Request::from_parts(head, body)).await?;
            if let (Some(ticket), Some(is_failure)) = (&mut ticket, &settings.is_failure)
                && !is_failure(response.status())
            {
                ticket.forgive();
            }
            if ticket.as_ref().is_some_and(Ticket::has_slot) {
                #[cfg(feature = "axum")]
                super::body::attach::<S, In>(&mut response, &mut ticket);
            }
            Ok(with_headers(response, headers))
        })
    }
}

fn peer(request: &Parts) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(info) = request.extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return Some(info.0.ip());
    }
    request.extensions.get::<SocketAddr>().map(SocketAddr::ip)
}

/// An inner layer's headers stand, apart from the draft's lists, which can grow.
fn with_headers<Out>(
    mut response: Response<Out>,
    headers: Vec<(&'static str, String)>,
) -> Response<Out> {
    for (name, value) in headers {
        let value = HeaderValue::try_from(value).expect("header values are plain ASCII");
        if name.starts_with("ratelimit") || !response.headers().contains_key(name) {
            response.headers_mut().append(name, value);
        }
    }
    response
}

fn failure<Out: Default>(error: Error) -> Response<Out> {
    let mut response = Response::default();
    *response.status_mut() = if error.is_passing() {
        StatusCode::SERVICE_UNAVAILABLE
    } else {
        log::error!("a request could not be limited: {error}");
        StatusCode::INTERNAL_SERVER_ERROR
    };
    response.extensions_mut().insert(error);
    response
}
