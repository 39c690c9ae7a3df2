//! `POST /json`: the same request and response, in Protobuf's JSON form.

use super::answer::answer;
use super::request::Request;
use super::schema::SCHEMA;
use crate::Gateway;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::Code;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use std::sync::Arc;

pub async fn answer_json(State(gateway): State<Arc<Gateway>>, body: Bytes) -> Response {
    let request = match from_json(&body) {
        Ok(request) => request,
        Err(fault) => {
            gateway.metrics.bad_requests.inc();
            return (StatusCode::BAD_REQUEST, format!("bad request: {fault}\n")).into_response();
        }
    };
    match answer(&gateway, &request).await {
        Ok(response) => {
            let is_allowed = response.overall_code() == Code::Ok;
            let status = if is_allowed { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS };
            (status, [(CONTENT_TYPE, "application/json")], to_json(&response)).into_response()
        }
        Err(fault) => {
            let status = match fault.code() {
                tonic::Code::InvalidArgument => StatusCode::BAD_REQUEST,
                tonic::Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            };
            (status, format!("{}\n", fault.message())).into_response()
        }
    }
}

fn from_json(body: &[u8]) -> anyhow::Result<Request> {
    let mut json = serde_json::Deserializer::from_slice(body);
    let message = DynamicMessage::deserialize(described("RateLimitRequest"), &mut json)?;
    json.end()?;
    Ok(Request::decode(Bytes::from(message.encode_to_vec()))?)
}

fn to_json(response: &impl Message) -> String {
    let mut message = DynamicMessage::new(described("RateLimitResponse"));
    message.transcode_from(response).expect("the schema describes the response");
    serde_json::to_string(&message).expect("a response has a JSON form")
}

fn described(name: &str) -> MessageDescriptor {
    let message = SCHEMA.get_message_by_name(&format!("envoy.service.ratelimit.v3.{name}"));
    message.expect("the schema has both messages")
}
