//! Waits until replicas have a write. After a replay it sets the empty key `KEY:weir-wait:N` for a
//! second, so that `WAIT` has a write to confirm.

use super::Attempt;
use super::connection::Connection;
use super::failure::Failure;
use crate::Error;
use crate::wire::call::millis;
use crate::wire::reply::{is_refusal, mentions};
use redis::cluster_routing::Slot;
use redis::{FromRedisValue, Value};
use std::time::Duration;

/// `reply` is what `connection` has just answered to `attempt`.
pub async fn confirm(
    connection: &Connection,
    attempt: &Attempt<'_>,
    reply: &Value,
    timeout: Duration,
) -> Result<(), Failure> {
    if is_refusal(reply) {
        return Ok(());
    }
    // WAIT covers the writes of its own connection, and a replay makes none. Any later write
    // stands in for the original, since replicas get them in order.
    if mentions(reply, "replayed") {
        let mut write = redis::cmd("SET");
        write.arg(key_beside(attempt.call.key())).arg("").arg("PX").arg(1_000);
        connection.send(write).await.map_err(after_the_write)?;
    } else if attempt.block_ends.is_some() {
        note_the_grant(connection).await.map_err(after_the_write)?;
    }
    let wanted = attempt.replicas;
    let wait = redis::cmd("WAIT").arg(wanted).arg(millis(timeout)).take();
    let count = connection.send_blocking(wait, timeout).await;
    match u32::from_redis_value(count.map_err(after_the_write)?) {
        Ok(confirmed) if confirmed >= wanted => Ok(()),
        Ok(confirmed) => Err(Failure::Final(Error::NotReplicated { wanted, confirmed })),
        Err(error) => Err(Failure::Final(error.into())),
    }
}

/// Redis 6.2 notes how far a connection has written only at the end of an ordinary command. Straight
/// after a grant that was waited for, WAIT would confirm what came before the grant.
async fn note_the_grant(connection: &Connection) -> Result<Value, Failure> {
    match connection.send(redis::cmd("PING")).await {
        // A command that is denied doesn't count. A WAIT for no replicas does, and returns at once.
        Err(Failure::Final(Error::Denied(_))) => {
            connection.send(redis::cmd("WAIT").arg(0).arg(1).take()).await
        }
        result => result,
    }
}

/// The call has run by now, so no failure may claim that it hasn't.
fn after_the_write(failure: Failure) -> Failure {
    match failure {
        Failure::Final(_) | Failure::Unanswered(_) | Failure::Silent { .. } => failure,
        Failure::NotRun(cause) => Failure::Unanswered(cause),
        _ => Failure::Unanswered("the key moved before replicas confirmed the write".into()),
    }
}

/// A key with the same start, for the sake of ACL patterns, and in the same slot. Without a hash
/// tag that takes some 16,000 tries.
fn key_beside(key: &[u8]) -> Vec<u8> {
    let slot = Slot::for_key(key);
    let mut keys = (0u64..).map(|number| [key, format!(":weir-wait:{number}").as_bytes()].concat());
    keys.find(|other| Slot::for_key(other) == slot).expect("some suffix gives each slot")
}
