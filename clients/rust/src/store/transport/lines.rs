//! Callers that wait with `BLOCK`. Each needs a connection to itself, and a process has only so many
//! files. So a few callers for each key wait on the server, and the rest wait here, in order.

use super::{Attempt, Transport};
use crate::Result;
use crate::wire::call::Call;
use crate::wire::reply::{is_refusal, mentions};
use redis::Value;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

/// The callers of one line that wait on the server. With more than one, a unit that comes free
/// finds a caller there while the last grant is still on its way.
const MOST_ON_THE_SERVER: usize = 8;
/// The pauses between the tries of a line that has no connection. They double from one to the other.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The refusals that the server gives at once, also with `BLOCK`.
const FINAL_REASONS: [&str; 5] = ["never", "expired", "released", "settled", "conflict"];

pub struct Lines {
    /// One for each connection that all lines together may use.
    connections: Semaphore,
    hasher: RandomState,
    /// By a hash of the keys that the callers name.
    by_keys: Mutex<HashMap<u64, Arc<Line>>>,
}

struct Line {
    /// Callers pass it one at a time, in the order in which they came. Each keeps it until its
    /// command is on its way, so that they reach the server in that order too.
    door: tokio::sync::Mutex<()>,
    places: Semaphore,
}

/// A caller's share in a line. The last to go removes the line.
struct Member<'a> {
    lines: &'a Lines,
    name: u64,
    line: Option<Arc<Line>>,
}

impl Lines {
    pub fn new(max_connections: usize) -> Self {
        let connections = Semaphore::new(max_connections);
        Self { connections, hasher: RandomState::new(), by_keys: Mutex::default() }
    }

    fn join(&self, call: &Call) -> Member<'_> {
        let name = self.hasher.hash_one(call.keys().collect::<Vec<_>>());
        let new = || Line { door: Default::default(), places: Semaphore::new(MOST_ON_THE_SERVER) };
        let line = self.by_keys.lock().unwrap().entry(name).or_insert_with(|| new().into()).clone();
        Member { lines: self, name, line: Some(line) }
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        let mut by_keys = self.lines.by_keys.lock().unwrap();
        self.line = None;
        if Arc::strong_count(&by_keys[&self.name]) == 1 {
            by_keys.remove(&self.name);
        }
    }
}

impl Transport {
    /// Sends a call that may wait until `block_ends`. If its turn has not come by then, it is sent
    /// without `BLOCK`, so that the verdict is the server's all the same.
    pub(super) async fn wait_in_line(
        self: &Arc<Self>,
        plain: Attempt<'_>,
        block_ends: Instant,
    ) -> Result<Value> {
        let member = self.lines.join(plain.call);
        let line = member.line.as_ref().expect("a member has a line until it is dropped");
        let turn = async { (line.door.lock().await, line.places.acquire().await) };
        let Ok((door, _place)) = timeout_at(block_ends, turn).await else {
            return self.deliver(plain, None).await;
        };
        // Other lines may keep every connection for long, and this caller's units may be free now.
        // So until it has a connection, it tries again and again on the shared one.
        let mut connection = pin!(self.lines.connections.acquire());
        let mut pause = Duration::ZERO;
        let _connection = loop {
            let next_try = block_ends.min(Instant::now() + pause);
            if let Ok(connection) = timeout_at(next_try, &mut connection).await {
                break connection;
            }
            let reply = self.deliver(plain, None).await?;
            let is_final = FINAL_REASONS.iter().any(|reason| mentions(&reply, reason));
            if !is_refusal(&reply) || is_final || Instant::now() >= block_ends {
                return Ok(reply);
            }
            pause = (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        };
        self.deliver(Attempt { block_ends: Some(block_ends), ..plain }, Some(door)).await
    }
}
