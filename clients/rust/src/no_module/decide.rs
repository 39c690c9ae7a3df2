//! Runs one call of the core on copies of its keys.

use super::needs_module;
use super::swap::Content;
use crate::transport::Call;
use crate::{Result, engine};
use redis::Value;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weir_core::{Change, Limits, Request, StoredKey, Time, execute};

/// Every write sends a key's whole string, with its ids.
const MOST_IDS: u32 = 200;

/// Changes `keys` as the call would change the server's. After an error they are as they were.
pub fn decide(
    call: &Call,
    keys: &mut [Content],
    limits: &Mutex<Limits>,
    now: Time,
) -> Result<Value> {
    let words: Vec<_> = call.words().collect();
    // Only a rule with a warm-up asks how long the server has been up.
    let has_warm_up = AtomicBool::new(false);
    let uptime_ms = || {
        has_warm_up.store(true, Relaxed);
        u64::MAX
    };
    let mut request =
        Request::parse(&words, &mut limits.lock().unwrap()).map_err(engine::rejection)?;
    (request.bounds.most_ids, request.bounds.most_inline) = (MOST_IDS, MOST_IDS);
    if let Some(take) = request.as_take_mut() {
        take.uptime_ms = &uptime_ms;
    }
    let stored = keys.iter().enumerate().map(|(place, key)| match key {
        Content::Stored(key) => Ok(key),
        Content::Other(kind) if kind == b"zset" => Err(needs_module("a key that is a sorted set")),
        Content::Other(_) => {
            Err(engine::rejection(weir_core::Error::WrongType.at_key(place).naming(request.keys)))
        }
    });
    let stored = stored.collect::<Result<Vec<&StoredKey>>>()?;
    let (reply, writes) = execute(&request, &stored, now).map_err(engine::rejection)?;
    if has_warm_up.load(Relaxed) {
        return Err(needs_module("`warmup`"));
    }
    if writes.changes.iter().any(|(_, change)| matches!(change, Change::Members { .. })) {
        return Err(needs_module(&format!("a key with over {MOST_IDS} ids")));
    }
    for (place, change) in &writes.changes {
        if let Content::Stored(key) = &mut keys[*place] {
            key.apply(change);
        }
    }
    Ok(engine::reply(reply.to_value()))
}
