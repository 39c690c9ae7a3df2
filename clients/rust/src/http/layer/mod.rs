//! A tower layer that limits HTTP requests.

#[cfg(feature = "axum")]
mod body;
mod service;

pub use service::RateLimit;

use super::admission::Admitter;
use crate::{Addresses, Decision, HeaderStyle, Result, Weir};
use http::request::Parts;
use http::{Response, StatusCode};
use service::Gate;
use std::sync::Arc;

type FromRequest<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;

/// Limits the requests to a tower service, such as an axum router, for each address or each key.
///
/// | Case | Answer |
/// | --- | --- |
/// | Allowed | The service's, with the decision's [headers](Decision::headers). The [`Decision`] and the [`Caller`](crate::Caller) are among the request's extensions. |
/// | Refused | 429 or [your own answer](Self::on_refusal), with those headers |
/// | An outage, under [`OnError::Raise`](crate::OnError::Raise), or an overloaded process | 503 |
/// | A mistake, such as a bad limit | 500 |
///
/// The layer's own answers have no body. Their extensions have the [`Decision`] or the
/// [`Error`](crate::Error), and a mistake is logged too.
///
/// Under a `concurrent` limit, a request has its slot until axum has sent the response's body. With
/// another type of body, it has it until the service returns the response.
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
pub struct RateLimitLayer<R = EmptyRefusal> {
    settings: Settings,
    admitter: Arc<Admitter>,
    refusal: R,
}

#[derive(Clone)]
struct Settings {
    prefix: Option<String>,
    also: FromRequest<Vec<(String, String)>>,
    default_limit: String,
    addresses: Addresses,
    key: FromRequest<Option<Vec<u8>>>,
    hashes_key: bool,
    limit: FromRequest<Option<String>>,
    cost: FromRequest<u64>,
    is_exempt: FromRequest<bool>,
    exempts_preflights: bool,
    is_failure: Option<Arc<dyn Fn(StatusCode) -> bool + Send + Sync>>,
    header_style: HeaderStyle,
}

/// Makes the response to a refused request. [`RateLimitLayer::on_refusal`] takes a function that does.
pub trait Refusal<Body>: Send + Sync + 'static {
    /// The layer adds the decision's headers to it.
    fn answer(&self, request: &Parts, decision: &Decision) -> Response<Body>;
}

/// The default [`Refusal`]: 429 without a body.
#[derive(Clone, Copy, Debug)]
pub struct EmptyRefusal;

impl<Body: Default> Refusal<Body> for EmptyRefusal {
    fn answer(&self, _: &Parts, _: &Decision) -> Response<Body> {
        let mut response = Response::default();
        *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
        response
    }
}

impl<Body, F> Refusal<Body> for F
where
    F: Fn(&Parts, &Decision) -> Response<Body> + Send + Sync + 'static,
{
    fn answer(&self, request: &Parts, decision: &Decision) -> Response<Body> {
        self(request, decision)
    }
}

impl RateLimitLayer {
    /// Gives each address `limit`, at a cost of 1 a request.
    pub fn new(weir: Weir, limit: impl Into<String>) -> Self {
        let settings = Settings {
            prefix: None,
            also: Arc::new(|_| Vec::new()),
            default_limit: limit.into(),
            addresses: Addresses::default(),
            key: Arc::new(|_| None),
            hashes_key: false,
            limit: Arc::new(|_| None),
            cost: Arc::new(|_| 1),
            is_exempt: Arc::new(|_| false),
            exempts_preflights: false,
            is_failure: None,
            header_style: HeaderStyle::default(),
        };
        Self { settings, admitter: Arc::new(Admitter::new(weir)), refusal: EmptyRefusal }
    }
}

impl<R> RateLimitLayer<R> {
    /// What the keys start with. The default is `http` or, inside another such layer, `http2` and so
    /// on. Layers on different routes share a count unless they have different prefixes.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.prefix = Some(prefix.into());
        self
    }

    /// Says whom a request counts for. The text is [escaped](crate::key_for), and can't pass for an
    /// address. With `None`, the request counts for its address. To make an address part of a key,
    /// use the `network` of the request's [`Caller`](crate::Caller) extension.
    pub fn key<K: AsRef<[u8]>>(
        mut self,
        key: impl Fn(&Parts) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        self.settings.key = Arc::new(move |request| key(request).map(|key| key.as_ref().to_vec()));
        self
    }

    /// Says that [`key`](Self::key) gives a secret, such as an API key. The server then sees only
    /// its [hash](crate::hashed).
    pub fn hash_key(mut self) -> Self {
        self.settings.hashes_key = true;
        self
    }

    /// Gives a request further keys, each with its limit, such as that of the caller's organisation.
    /// All are charged, or none. Make them with [`key_for`](crate::key_for).
    pub fn also<Keys, L>(mut self, also: impl Fn(&Parts) -> Keys + Send + Sync + 'static) -> Self
    where
        Keys: IntoIterator<Item = (String, L)>,
        L: Into<String>,
    {
        let owned = |(key, limit): (String, L)| (key, limit.into());
        self.settings.also =
            Arc::new(move |request| also(request).into_iter().map(owned).collect());
        self
    }

    /// Gives a request another limit. With `None`, it has the layer's. A limit that has an `@name`
    /// and only rates counts apart from those with another period.
    pub fn limit<L: Into<String>>(
        mut self,
        limit: impl Fn(&Parts) -> Option<L> + Send + Sync + 'static,
    ) -> Self {
        self.settings.limit = Arc::new(move |request| limit(request).map(L::into));
        self
    }

    /// Gives a request its cost.
    pub fn cost(mut self, cost: impl Fn(&Parts) -> u64 + Send + Sync + 'static) -> Self {
        self.settings.cost = Arc::new(cost);
        self
    }

    /// Says which requests pass without being counted.
    pub fn exempt(mut self, is_exempt: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.settings.is_exempt = Arc::new(is_exempt);
        self
    }

    /// Lets CORS preflights pass without being counted.
    pub fn exempt_preflights(mut self) -> Self {
        self.settings.exempts_preflights = true;
        self
    }

    /// Counts only the requests that fail, as for logins. Each is charged before it runs, so that
    /// guesses can't be made in parallel, and is refunded if `is_failure` is false for its status.
    pub fn only_failures(
        mut self,
        is_failure: impl Fn(StatusCode) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.settings.is_failure = Some(Arc::new(is_failure));
        self
    }

    /// The form of the `RateLimit` headers.
    pub fn header_style(mut self, style: HeaderStyle) -> Self {
        self.settings.header_style = style;
        self
    }

    /// Writes the response to a refused request, status included. The layer adds its headers.
    ///
    /// ```
    /// # use {axum::{http::StatusCode, response::IntoResponse}, weir_client::RateLimitLayer};
    /// # fn example(layer: RateLimitLayer) {
    /// let layer = layer.on_refusal(|_request, decision| {
    ///     let body = format!(r#"{{"error": "{}"}}"#, decision.reason);
    ///     (StatusCode::TOO_MANY_REQUESTS, [("content-type", "application/json")], body).into_response()
    /// });
    /// # }
    /// ```
    pub fn on_refusal<F, Body>(self, answer: F) -> RateLimitLayer<F>
    where
        F: Fn(&Parts, &Decision) -> Response<Body> + Clone + Send + Sync + 'static,
    {
        RateLimitLayer { settings: self.settings, admitter: self.admitter, refusal: answer }
    }

    /// The addresses or networks of your own proxies. `X-Forwarded-For` is believed only from
    /// them, and by default from nobody.
    pub fn trusted_proxies(
        mut self,
        proxies: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        self.settings.addresses = self.settings.addresses.trusted_proxies(proxies)?;
        Ok(self)
    }

    /// As [`Addresses::trusted_hops`].
    pub fn trusted_hops(mut self, count: usize) -> Self {
        self.settings.addresses = self.settings.addresses.trusted_hops(count);
        self
    }

    /// As [`Addresses::trusted_header`].
    pub fn trusted_header(mut self, name: &str) -> Result<Self> {
        self.settings.addresses = self.settings.addresses.trusted_header(name)?;
        Ok(self)
    }

    /// As [`Addresses::ipv6_prefix`].
    pub fn ipv6_prefix(mut self, length: u8) -> Result<Self> {
        self.settings.addresses = self.settings.addresses.ipv6_prefix(length)?;
        Ok(self)
    }
}

impl<S, R: Clone> tower_layer::Layer<S> for RateLimitLayer<R> {
    type Service = RateLimit<S, R>;

    fn layer(&self, inner: S) -> RateLimit<S, R> {
        let Self { settings, admitter, refusal } = self.clone();
        RateLimit { inner, gate: Arc::new(Gate { settings, admitter, refusal }) }
    }
}
