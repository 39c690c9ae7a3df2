//! Between the client's types and those of `weir-core`, for whatever decides within the process.

use crate::error::one_line;
use crate::{Error, Result};
use redis::Value;
use std::time::SystemTime;
use weir_core::policy::{MAX_POLICIES, Share};
use weir_core::{Limits, Time, invalid};

/// The machine's wall clock.
pub fn now() -> Time {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Time(since_1970.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// What a clock that shows `now` showed at `instant`.
pub fn time_of(instant: tokio::time::Instant, now: Time) -> Time {
    Time(now.ns().saturating_sub(instant.elapsed().as_nanos() as u64))
}

pub fn has_warm_up(limit: &weir_core::limit::Limit) -> bool {
    limit.clauses.iter().any(|clause| clause.warmup_ms.is_some())
}

/// The reply as it would have come from the module.
pub fn reply(value: weir_core::Value) -> Value {
    match value {
        weir_core::Value::Nil => Value::Nil,
        weir_core::Value::Ok => Value::Okay,
        weir_core::Value::Integer(number) => Value::Int(number),
        weir_core::Value::Bytes(bytes) => Value::BulkString(bytes),
        weir_core::Value::List(items) => Value::Array(items.into_iter().map(reply).collect()),
        weir_core::Value::Map(items) => {
            let mut items = items.into_iter().map(reply);
            Value::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect())
        }
    }
}

/// What the arguments of `CL.SHARE` ask for, if `limits` has room for it.
pub fn share(limits: &Limits, arguments: &[&[u8]]) -> Result<Share> {
    let share = Share::SYNTAX.split(arguments).and_then(|given| Share::parse(&given));
    let Share(name, policy) = share.map_err(rejection)?;
    let table = &limits.shared().table;
    if policy.is_some() && !table.contains_key(&name) && table.len() >= MAX_POLICIES {
        return Err(rejection(invalid!(
            "policy {name}: at most {MAX_POLICIES} policies can be shared; delete one first"
        )));
    }
    Ok(Share(name, policy))
}

/// The error as it would have come from the module.
pub fn rejection(error: weir_core::Error) -> Error {
    Error::Command(one_line(error))
}
