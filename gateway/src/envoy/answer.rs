//! From a request to its response, whether it came as gRPC or as JSON.

use super::metadata::dynamic_metadata;
use super::plan::{Fate, Item, Plan};
use super::request::Request;
use super::verdicts::{Verdict, Verdicts};
use crate::Gateway;
use envoy_types::pb::envoy::config::core::v3::HeaderValue;
use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitResponse;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::rate_limit::Unit;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::{
    Code, DescriptorStatus, RateLimit,
};
use envoy_types::pb::google::protobuf;
use std::cmp::Reverse;
use std::time::{Duration, Instant};
use tonic::Status;
use weir_client::{Error, HeaderStyle};

pub async fn answer(gateway: &Gateway, request: &Request) -> Result<RateLimitResponse, Status> {
    let Gateway { store, metrics, answering, .. } = gateway;
    let (started, rules) = (Instant::now(), gateway.rules.load_full());
    let plan = (request.check())
        .and_then(|()| Plan::new(request, rules.domain(&request.domain), answering.quota_mode))
        .map_err(|fault| {
            metrics.bad_requests.inc();
            Status::invalid_argument(fault)
        })?;
    if plan.fates.iter().all(|fate| matches!(fate, Fate::Unmatched)) {
        metrics.unmatched.inc();
    }
    let overall_code = |is_refused: bool| code(is_refused && !answering.shadow_mode);

    let reached = Verdicts::reach(&plan.items, store, answering.response_headers).await;
    metrics.latency.observe(started.elapsed().as_secs_f64());
    let verdicts = match reached {
        Ok(verdicts) => verdicts,
        // Envoy takes an error for an outage and may fail open, which a flood must not bring about.
        Err(Error::Overloaded(_)) => {
            let status = DescriptorStatus { code: code(true), ..Default::default() };
            let (overall_code, statuses) = (overall_code(true), vec![status; plan.fates.len()]);
            return Ok(RateLimitResponse { overall_code, statuses, ..Default::default() });
        }
        Err(error @ Error::Unavailable(_)) => return Err(Status::unavailable(error.to_string())),
        Err(error) => return Err(Status::internal(error.to_string())),
    };
    for (item, verdict) in verdicts.iter() {
        metrics.count_decision(&item.limit.label, verdict.decision.reason);
    }

    let passing = |limit_remaining| DescriptorStatus {
        code: code(false),
        limit_remaining,
        ..Default::default()
    };
    let statuses = plan.fates.iter().map(|fate| match *fate {
        Fate::Unmatched => passing(0),
        Fate::Unlimited => passing(u32::MAX),
        Fate::Counted(position) => status(&plan.items[position], verdicts.get(position)),
    });
    let mut response = RateLimitResponse {
        overall_code: overall_code(verdicts.is_refused()),
        statuses: statuses.collect(),
        ..Default::default()
    };
    if answering.response_headers && !answering.shadow_mode {
        response.response_headers_to_add = headers(&verdicts, answering.header_style.into());
    }
    if answering.dynamic_metadata {
        response.dynamic_metadata = Some(dynamic_metadata(request, &verdicts));
    }
    Ok(response)
}

fn code(is_over: bool) -> i32 {
    if is_over { Code::OverLimit } else { Code::Ok }.into()
}

fn status(item: &Item, Verdict { decision, is_over }: &Verdict) -> DescriptorStatus {
    let narrowed = |count: u64| count.try_into().unwrap_or(u32::MAX);
    let current_limit = decision.limit.map(|capacity| {
        // With another capacity, a policy or an override is in force, and its period is not known.
        let rate = item.limit.rate.filter(|(count, _)| *count == capacity);
        RateLimit {
            name: item.rule.map(|rule| rule.name.clone()).unwrap_or_default(),
            requests_per_unit: narrowed(capacity),
            unit: rate.map_or(Unit::Unknown, |(_, unit)| unit).into(),
        }
    });
    let wait = if decision.allowed { decision.reset_after } else { decision.retry_after };
    DescriptorStatus {
        code: code(*is_over),
        current_limit,
        limit_remaining: decision.remaining.map_or(if *is_over { 0 } else { u32::MAX }, narrowed),
        // Envoy reads only the seconds, and a caller who waits that long must have waited enough.
        duration_until_reset: wait
            .map(|wait| protobuf::Duration { seconds: wait.as_secs_f64().ceil() as i64, nanos: 0 }),
        quota: None,
    }
}

/// Those of the refusal with the longest wait, or else of the grant with the fewest units left.
fn headers(verdicts: &Verdicts, style: HeaderStyle) -> Vec<HeaderValue> {
    let is_refused = verdicts.is_refused();
    let deciding = verdicts.iter().filter(|(_, verdict)| verdict.is_over == is_refused);
    let each = deciding.map(|(_, it)| (&it.decision, it.decision.headers_in(style)));
    let weightiest = each.filter(|(_, headers)| !headers.is_empty()).max_by_key(|(decision, _)| {
        let remaining = decision.remaining.unwrap_or(u64::MAX);
        (decision.retry_after.unwrap_or(Duration::MAX), Reverse(remaining))
    });
    let headers = weightiest.into_iter().flat_map(|(_, headers)| headers);
    headers.map(|(key, value)| HeaderValue { key: key.into(), value, raw_value: vec![] }).collect()
}
