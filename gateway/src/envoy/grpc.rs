//! The services of the gRPC port: rate limits, health and reflection.

use super::answer::{answer, refusal_in_overload};
use super::body::{self, Unread};
use super::request::{MOST_BYTES, Request};
use super::schema::SCHEMA;
use crate::Gateway;
use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitResponse;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_server::SERVICE_NAME;
use http_body_util::{BodyExt, Full};
use hyper::HeaderMap;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, health_reporter};
use tonic_reflection::server::Builder;

const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
/// The whole server, the service, and the name that probes of envoyproxy/ratelimit ask for.
const HEALTH_NAMES: [&str; 3] = ["", SERVICE_NAME, "ratelimit"];
/// A request of health or reflection holds little more than a name.
const MOST_BYTES_OF_OTHERS: usize = 1_024;
/// Before a message come a byte that says whether it is compressed, and four with its length.
const PREFIX_BYTES: usize = 5;

#[derive(Clone)]
pub struct Services {
    /// `None` on a connection that may ask only about health.
    gateway: Option<Arc<Gateway>>,
    health: HealthReporter,
    health_alone: Routes,
    others: Routes,
}

impl Services {
    pub async fn new(gateway: Arc<Gateway>) -> anyhow::Result<Self> {
        let (health, health_service) = health_reporter();
        for name in HEALTH_NAMES {
            health.set_service_status(name, ServingStatus::Serving).await;
        }
        let reflection = || {
            let file = SCHEMA.file_descriptor_protos().cloned().collect();
            Builder::configure()
                .register_file_descriptor_set(FileDescriptorSet { file })
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let health_alone =
            Routes::new(health_service.max_decoding_message_size(MOST_BYTES_OF_OTHERS));
        let others = (health_alone.clone())
            .add_service(reflection().build_v1()?.max_decoding_message_size(MOST_BYTES_OF_OTHERS))
            .add_service(
                reflection().build_v1alpha()?.max_decoding_message_size(MOST_BYTES_OF_OTHERS),
            );
        Ok(Self { gateway: Some(gateway), health, health_alone, others })
    }

    pub fn only_health(&self) -> Self {
        Self { gateway: None, others: self.health_alone.clone(), ..self.clone() }
    }

    /// Tells those who watch the health, and ends their streams so that the drain can end.
    pub async fn stop_being_healthy(mut self) {
        for name in HEALTH_NAMES {
            self.health.set_service_status(name, ServingStatus::NotServing).await;
            self.health.clear_service_status(name).await;
        }
    }
}

impl hyper::service::Service<hyper::Request<Incoming>> for Services {
    type Response = hyper::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn call(&self, request: hyper::Request<Incoming>) -> Self::Future {
        match &self.gateway {
            Some(gateway) if request.uri().path() == SHOULD_RATE_LIMIT => {
                let (gateway, body) = (gateway.clone(), request.into_body());
                Box::pin(async move {
                    let response = should_rate_limit(&gateway, body).await;
                    Ok(response.map_or_else(Status::into_http, |response| to_http(&response)))
                })
            }
            _ => Box::pin(self.others.clone().call(request)),
        }
    }
}

/// tonic would set aside all the memory that a call announces, before any of it has come.
async fn should_rate_limit(
    gateway: &Arc<Gateway>,
    body: Incoming,
) -> Result<RateLimitResponse, Status> {
    let body = match body::read(body, PREFIX_BYTES + MOST_BYTES, announced_length).await {
        Ok(body) => body,
        Err(Unread::TooLarge) => {
            return Err(Status::out_of_range(format!("a request has at most {MOST_BYTES} bytes")));
        }
        Err(Unread::NoRoom) => return Ok(refusal_in_overload(gateway, 0)),
        Err(Unread::Unfinished) => return Err(Status::deadline_exceeded("the request didn't end")),
    };
    let request = decode(body).inspect_err(|_| _ = gateway.metrics.bad_requests.inc())?;
    answer(gateway, request).await
}

/// With the prefix, or 0 until all of that has come.
fn announced_length(body: &[u8]) -> usize {
    let Some([_, length @ ..]) = body.first_chunk::<PREFIX_BYTES>() else { return 0 };
    PREFIX_BYTES.saturating_add(u32::from_be_bytes(*length) as usize)
}

fn decode(body: Bytes) -> Result<Request, Status> {
    if body.is_empty() || announced_length(&body) != body.len() {
        return Err(Status::invalid_argument("a call needs one whole message"));
    }
    if body[0] != 0 {
        return Err(Status::unimplemented("a request can't be compressed"));
    }
    Request::decode(body.slice(PREFIX_BYTES..))
        .map_err(|it| Status::invalid_argument(it.to_string()))
}

fn to_http(response: &RateLimitResponse) -> hyper::Response<Body> {
    let length = response.encoded_len();
    let mut bytes = Vec::with_capacity(PREFIX_BYTES + length);
    bytes.push(0);
    bytes.extend((length as u32).to_be_bytes());
    response.encode(&mut bytes).expect("a vector has room");
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let body = Full::new(Bytes::from(bytes)).with_trailers(ready(Some(Ok(trailers))));
    let mut response = hyper::Response::new(Body::new(body));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}
