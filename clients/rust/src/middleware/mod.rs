//! A tower layer that limits HTTP requests.

mod address;

use crate::{Decision, Error, Result, Weir, key_for};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use ipnet::IpNet;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

type FromRequest<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;

/// Limits the requests to a tower service, such as an axum router, for each address or each key.
///
/// | Case | Answer |
/// | --- | --- |
/// | Allowed | The service's, with the decision's [headers](Decision::headers). The [`Decision`] is among the request's extensions. |
/// | Refused | 429, with those headers |
/// | An outage, under [`OnError::Raise`](crate::OnError::Raise) | 503 |
/// | A mistake, such as a bad limit | 500 |
///
/// The layer's own answers have no body. Their extensions have the [`Decision`] or the [`Error`],
/// and a mistake is logged too.
///
/// The peer's address is the request's `SocketAddr` extension or, with the feature `axum`, its
/// `ConnectInfo<SocketAddr>`.
///
/// ```
/// # use {axum::{Router, routing::get}, weir_client::{RateLimitLayer, Weir}};
/// # #[derive(Clone)] struct User { name: String, is_paying: bool }
/// # fn example(weir: Weir) -> weir_client::Result<()> {
/// let limit = RateLimitLayer::new(weir, "100/m")
///     .prefix("api")
///     .key(|request| Some(request.extensions.get::<User>()?.name.clone()))
///     .limit(|request| request.extensions.get::<User>()?.is_paying.then_some("5000/m"))
///     .cost(|request| if request.method == "POST" { 5 } else { 1 })
///     .exempt(|request| request.uri.path() == "/health")
///     .trusted_proxies(["10.0.0.0/8"])?;
/// let app: Router = Router::new().route("/", get(|| async { "hello" })).layer(limit);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer {
    weir: Weir,
    prefix: String,
    default_limit: String,
    trusted_proxies: Vec<IpNet>,
    key: FromRequest<Option<Vec<u8>>>,
    limit: FromRequest<Option<String>>,
    cost: FromRequest<u64>,
    is_exempt: FromRequest<bool>,
}

impl RateLimitLayer {
    /// Gives each address `limit`, at a cost of 1 a request.
    pub fn new(weir: Weir, limit: impl Into<String>) -> Self {
        Self {
            weir,
            prefix: "http".into(),
            default_limit: limit.into(),
            trusted_proxies: Vec::new(),
            key: Arc::new(|_| None),
            limit: Arc::new(|_| None),
            cost: Arc::new(|_| 1),
            is_exempt: Arc::new(|_| false),
        }
    }

    /// What the keys start with; `http` by default. Layers that count apart need different ones.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Says whom a request counts for. The text is [escaped](key_for), and can't pass for an
    /// address. With `None`, the request counts for its address.
    pub fn key<K: AsRef<[u8]>>(
        self,
        key: impl Fn(&Parts) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        Self { key: Arc::new(move |request| key(request).map(|key| key.as_ref().to_vec())), ..self }
    }

    /// Gives a request another limit. With `None`, it has the layer's.
    pub fn limit<L: Into<String>>(
        self,
        limit: impl Fn(&Parts) -> Option<L> + Send + Sync + 'static,
    ) -> Self {
        Self { limit: Arc::new(move |request| limit(request).map(L::into)), ..self }
    }

    /// Gives a request its cost.
    pub fn cost(self, cost: impl Fn(&Parts) -> u64 + Send + Sync + 'static) -> Self {
        Self { cost: Arc::new(cost), ..self }
    }

    /// Says which requests pass without being counted.
    pub fn exempt(self, is_exempt: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        Self { is_exempt: Arc::new(is_exempt), ..self }
    }

    /// The addresses or networks of your own proxies. `X-Forwarded-For` is believed only from
    /// them, and by default from nobody.
    pub fn trusted_proxies(
        self,
        proxies: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let parse = |text: &str| {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            network
                .map_err(|_| Error::Invalid(format!("the proxy {text:?} is no address or network")))
        };
        let proxies = proxies.into_iter().map(|proxy| parse(proxy.as_ref()));
        Ok(Self { trusted_proxies: proxies.collect::<Result<_>>()?, ..self })
    }

    async fn decide(&self, request: &Parts) -> Result<Decision> {
        // An address has two parts, so that no user's name can spend an address's quota.
        let by_address = || {
            Some(key_for(&self.prefix, ["address", &address::of(request, &self.trusted_proxies)?]))
        };
        let by_name = (self.key)(request).map(|name| key_for(&self.prefix, [name]));
        let key = by_name.or_else(by_address).ok_or_else(|| {
            let advice = "serve it with `into_make_service_with_connect_info::<SocketAddr>()` and \
                enable the feature `axum`, or give it a `SocketAddr` extension";
            Error::Invalid(format!("the request has no peer address to limit by: {advice}"))
        })?;
        let limit = (self.limit)(request);
        let take = self.weir.take(&key, limit.as_ref().unwrap_or(&self.default_limit));
        take.cost((self.cost)(request)).detail().await
    }
}

impl<S> tower_layer::Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, layer: Arc::new(self.clone()) }
    }
}

/// A service behind a [`RateLimitLayer`], which has an example.
#[derive(Clone)]
pub struct RateLimit<S> {
    inner: S,
    layer: Arc<RateLimitLayer>,
}

impl<S, In, Out> tower_service::Service<Request<In>> for RateLimit<S>
where
    S: tower_service::Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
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
        let (mut inner, layer) = (std::mem::replace(&mut self.inner, clone), self.layer.clone());
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            if (layer.is_exempt)(&head) {
                return inner.call(Request::from_parts(head, body)).await;
            }
            let decision = match layer.decide(&head).await {
                Ok(decision) => decision,
                Err(outage @ Error::Unavailable(_)) => {
                    return Ok(answer(StatusCode::SERVICE_UNAVAILABLE, outage));
                }
                Err(mistake) => {
                    log::error!("a request could not be limited: {mistake}");
                    return Ok(answer(StatusCode::INTERNAL_SERVER_ERROR, mistake));
                }
            };
            let headers = decision.headers();
            let mut response = if decision.allowed {
                head.extensions.insert(decision);
                inner.call(Request::from_parts(head, body)).await?
            } else {
                answer(StatusCode::TOO_MANY_REQUESTS, decision)
            };
            // An inner layer's headers stand, apart from the draft's lists, which can grow.
            for (name, value) in headers {
                let value = HeaderValue::try_from(value).expect("header values are plain ASCII");
                if name.starts_with("ratelimit") || !response.headers().contains_key(name) {
                    response.headers_mut().append(name, value);
                }
            }
            Ok(response)
        })
    }
}

fn answer<Out: Default>(
    status: StatusCode,
    cause: impl Clone + Send + Sync + 'static,
) -> Response<Out> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response.extensions_mut().insert(cause);
    response
}
