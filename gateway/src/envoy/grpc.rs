//! The services of the gRPC port: rate limits, health and reflection.

use super::answer::answer;
use super::request::{MOST_BYTES, Request};
use super::schema::SCHEMA;
use crate::Gateway;
use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitResponse;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_server::SERVICE_NAME;
use hyper::body::Incoming;
use prost_reflect::prost_types::FileDescriptorSet;
use std::convert::Infallible;
use std::sync::Arc;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};
use tonic::server::{Grpc, UnaryService};
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::{HealthReporter, health_reporter};
use tonic_prost::ProstCodec;
use tonic_reflection::server::Builder;

const SHOULD_RATE_LIMIT: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
/// The whole server, the service, and the name that probes of envoyproxy/ratelimit ask for.
const HEALTH_NAMES: [&str; 3] = ["", SERVICE_NAME, "ratelimit"];

#[derive(Clone)]
pub struct Services {
    gateway: Arc<Gateway>,
    health: HealthReporter,
    others: Routes,
}

struct ShouldRateLimit(Arc<Gateway>);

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
        let others = Routes::new(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        Ok(Self { gateway, health, others })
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
        if request.uri().path() != SHOULD_RATE_LIMIT {
            return Box::pin(self.others.clone().call(request));
        }
        let method = ShouldRateLimit(self.gateway.clone());
        Box::pin(async move {
            let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MOST_BYTES);
            Ok(grpc.unary(method, request).await)
        })
    }
}

impl UnaryService<Request> for ShouldRateLimit {
    type Response = RateLimitResponse;
    type Future = BoxFuture<tonic::Response<RateLimitResponse>, tonic::Status>;

    fn call(&mut self, request: tonic::Request<Request>) -> Self::Future {
        let (gateway, request) = (self.0.clone(), request.into_inner());
        Box::pin(async move { answer(&gateway, &request).await.map(tonic::Response::new) })
    }
}
