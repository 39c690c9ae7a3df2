//! Waits until replicas have a write.

use super::call::millis;
use super::failure::Failure;
use super::server::Connection;
use crate::Error;
use crate::reply::is_word;
use redis::cluster_routing::Slot;
use redis::{FromRedisValue, Value};
use std::time::Duration;

/// `reply` is what `connection` has just answered to a write on `key`.
pub async fn confirm(
    connection: &Connection,
    (key, reply): (&[u8], &Value),
    wanted: u32,
    timeout: Duration,
) -> Result<(), Failure> {
    if is_refusal(reply) {
        return Ok(());
    }
    // WAIT covers the writes of its own connection, and a replay makes none. Any later write
    // stands in for the original, since replicas get them in order.
    if is_replay(reply) {
        let mut write = redis::cmd("SET");
        write.arg(key_beside(key)).arg("").arg("PX").arg(1_000);
        connection.send(&write).await.map_err(after_the_write)?;
    }
    let count = connection.send(redis::cmd("WAIT").arg(wanted).arg(millis(timeout))).await;
    match u32::from_redis_value(count.map_err(after_the_write)?) {
        Ok(confirmed) if confirmed >= wanted => Ok(()),
        Ok(confirmed) => Err(Failure::Final(Error::NotReplicated { wanted, confirmed })),
        Err(error) => Err(Failure::Final(error.into())),
    }
}

/// The call has run by now, so no failure may claim that it hasn't.
fn after_the_write(failure: Failure) -> Failure {
    match failure {
        Failure::Final(_) | Failure::Unanswered(_) => failure,
        Failure::NotRun(cause) => Failure::Unanswered(cause),
        _ => Failure::Unanswered("the key moved before replicas confirmed the write".into()),
    }
}

fn is_refusal(reply: &Value) -> bool {
    matches!(reply, Value::Array(elements) if elements.first() == Some(&Value::Int(1)))
}

fn is_replay(reply: &Value) -> bool {
    match reply {
        Value::Array(elements) => elements.iter().any(is_replay),
        value => is_word(value, "replayed"),
    }
}

/// A key with the same start, for the sake of ACL patterns, and in the same slot. Without a hash
/// tag that takes some 16,000 tries.
fn key_beside(key: &[u8]) -> Vec<u8> {
    let slot = Slot::for_key(key);
    let mut keys = (0u64..).map(|number| [key, format!(":weir-wait:{number}").as_bytes()].concat());
    keys.find(|other| Slot::for_key(other) == slot).expect("some suffix gives each slot")
}
