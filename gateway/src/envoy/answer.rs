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
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tonic::Status;
use weir_client::{Error, HeaderStyle};

/// The longest that Protobuf's `Duration` may be: 10,000 years.
const MOST_SECONDS: i64 = 315_576_000_000;

pub async fn answer(gateway: &Arc<Gateway>, request: Request) -> Result<RateLimitResponse, Status> {
    if !request.concerns_a_hold() {
        return decide(gateway, &request, || false).await;
    }
    // Envoy cancels its call if the caller hangs up. A task of its own can then still end the holds.
    let (gateway, (sender, receiver)) = (gateway.clone(), oneshot::channel());
    tokio::spawn(async move {
        let response = decide(&gateway, &request, || sender.is_closed()).await;
        let _ = sender.send(response);
    });
    receiver.await.map_err(|_| Status::internal("the decision was cut short"))?
}

/// Envoy takes an error for an outage and may fail open, which a flood must not bring about.
pub fn refusal_in_overload(gateway: &Gateway, descriptors: usize) -> RateLimitResponse {
    RateLimitResponse {
        overall_code: code(!gateway.answering.shadow_mode),
        statuses: vec![DescriptorStatus { code: code(true), ..Default::default() }; descriptors],
        ..Default::default()
    }
}

async fn decide(
    gateway: &Gateway,
    request: &Request,
    is_cancelled: impl Fn() -> bool,
) -> Result<RateLimitResponse, Status> {
    let Gateway { metrics, answering, reports, .. } = gateway;
    let (started, rules) = (Instant::now(), gateway.rules.load_full());
    let domain = rules.domain(&request.domain);
    let plan = (request.check())
        .and_then(|()| Plan::new(request, domain, answering.quota_mode, reports))
        .map_err(|fault| {
            metrics.bad_requests.inc();
            gateway.bad_request_warnings.warn(format_args!("a bad request: {fault}"));
            Status::invalid_argument(fault)
        })?;
    if plan.fates.iter().all(|fate| matches!(fate, Fate::Unmatched)) {
        metrics.unmatched.inc();
    }

    let reached = Verdicts::reach(&plan.items, gateway).await;
    metrics.latency.observe(started.elapsed().as_secs_f64());
    let verdicts = match reached {
        Ok(verdicts) => verdicts,
        Err(Error::Full(_) | Error::Overloaded(_)) => {
            return Ok(refusal_in_overload(gateway, plan.fates.len()));
        }
        Err(error @ Error::Unavailable(_)) => return Err(Status::unavailable(error.to_string())),
        Err(error) => return Err(Status::internal(error.to_string())),
    };
    if is_cancelled() {
        Box::pin(verdicts.release_holds()).await;
    }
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
        Fate::Counted(position) => match verdicts.get(position) {
            Some(verdict) => status(&plan.items[position], verdict),
            None => passing(0),
        },
    });
    let mut response = RateLimitResponse {
        overall_code: code(verdicts.is_refused() && !answering.shadow_mode),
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
        duration_until_reset: wait.map(|wait| protobuf::Duration {
            seconds: (wait.as_secs_f64().ceil() as i64).min(MOST_SECONDS),
            nanos: 0,
        }),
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
