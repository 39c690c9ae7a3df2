//! `POST /json`: the same request and response, in Protobuf's JSON form.

use super::answer::answer;
use super::body::{self, Unread};
use super::request::{MOST_BYTES, Request};
use super::schema::SCHEMA;
use crate::Gateway;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::Code;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use std::sync::Arc;

pub async fn answer_json(State(gateway): State<Arc<Gateway>>, body: Body) -> Response {
    let body = match body::read(body, MOST_BYTES, |_| 0).await {
        Ok(body) => body,
        Err(Unread::TooLarge) => {
            let fault = format!("a request has at most {MOST_BYTES} bytes\n");
            return (StatusCode::PAYLOAD_TOO_LARGE, fault).into_response();
        }
        Err(Unread::NoRoom) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Err(Unread::Unfinished) => return StatusCode::REQUEST_TIMEOUT.into_response(),
    };
    let request = match from_json(&body) {
        Ok(request) => request,
        Err(fault) => {
            gateway.metrics.bad_requests.inc();
            return (StatusCode::BAD_REQUEST, format!("bad request: {fault}\n")).into_response();
        }
    };
    match answer(&gateway, request).await {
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

#[test]
fn a_fuzzed_request_in_either_form_is_planned_on_its_domains_keys_or_refused() {
    use crate::rules::tests::{DESCRIPTORS, compile};
    let rules = compile(DESCRIPTORS.as_bytes()).unwrap();
    let is_planned = |request: Request| {
        let (domain, reports) = (rules.domain(&request.domain), super::Reports::default());
        let plan = (request.check())
            .and_then(|()| super::plan::Plan::new(&request, domain, false, &reports));
        for item in plan.iter().flat_map(|plan| &plan.items) {
            assert!(item.key.starts_with("edge:") && !item.key.contains('{'), "{}", item.key);
        }
        plan.is_ok()
    };
    let json = r#"{"domain": "edge", "hitsAddend": 2, "descriptors": [
        {"entries": [{"key": "path", "value": "/login"}, {"key": "remote_address", "value": "::1"}]},
        {"entries": [{"key": "remote_address", "value": "a"}], "hitsAddend": 7, "isNegativeHits": true},
        {"entries": [{"key": "remote_address", "value": "b"}, {"key": "weir.hold", "value": "1"}]},
        {"entries": [{"key": "k", "value": "v"}], "limit": {"requestsPerUnit": 5, "unit": "HOUR"}}]}"#;
    weir_harness::fuzz(&[json], |body| from_json(body).is_ok_and(is_planned));
    let binary = from_json(json.as_bytes()).unwrap().encode_to_vec();
    weir_harness::fuzz(&[binary], |body| Request::decode(body).is_ok_and(is_planned));
}
