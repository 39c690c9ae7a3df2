//! `block` for the stores that decide within the process. Callers queue here in the order in which
//! they came, and only the first asks again: when its wait is over, or units may have come free.

use crate::Result;
use crate::wire::call::{Call, Effect, millis};
use futures_util::future::select_all;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};
use weir_core::command::take::Remedy;
use weir_core::{Reply, Wait};

/// Keys share so many bells. A caller that is woken for another's key just asks once too often.
const BELLS: usize = 256;
/// How often the first caller asks for units that another process may give back at any moment.
const PAUSE_FOR_A_POOL: Duration = Duration::from_millis(25);
/// How often it asks in any case, since another process may reset the key or change its limit.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Its lock is fair, so those who wait for it are the queue.
type Queue = Arc<tokio::sync::Mutex<()>>;

pub struct WaitingRoom {
    hasher: RandomState,
    /// By a hash of the keys that the callers name. A queue is here while anybody is in it.
    queues: Mutex<HashMap<u64, Queue>>,
    bells: [Notify; BELLS],
}

/// A caller's place in a queue. The last to go removes the queue.
struct Place<'a> {
    room: &'a WaitingRoom,
    name: u64,
    queue: Option<Queue>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut queues = self.room.queues.lock().unwrap();
        self.queue = None;
        if Arc::strong_count(&queues[&self.name]) == 1 {
            queues.remove(&self.name);
        }
    }
}

impl WaitingRoom {
    pub fn new() -> Self {
        let bells = std::array::from_fn(|_| Notify::new());
        Self { hasher: RandomState::new(), queues: Mutex::default(), bells }
    }

    fn bell(&self, key: &[u8]) -> &Notify {
        &self.bells[self.hasher.hash_one(key) as usize % BELLS]
    }

    /// Wakes those who wait for the keys of `call`, if it can have freed units.
    pub fn notice(&self, call: &Call) {
        let only_takes = matches!(call.name(), b"CL.TAKE" | b"CL.MTAKE" | b"CL.THROTTLE");
        if call.effect != Effect::Read && !only_takes {
            call.keys().for_each(|key| self.bell(key).notify_waiters());
        }
    }

    /// Asks until the take is granted or `block` is over. `ask` is told since when the caller has
    /// been waiting, if it has.
    pub async fn wait<F: Future<Output = Result<Reply>>>(
        &self,
        call: &Call,
        started: Instant,
        block: Duration,
        ask: impl Fn(Option<Instant>) -> F,
    ) -> Result<Reply> {
        let ends = started.checked_add(block);
        let ends = ends.ok_or_else(|| crate::Error::Invalid("the block is too long".into()))?;
        let name = self.hasher.hash_one(call.keys().collect::<Vec<_>>());
        // While nobody has been refused, callers needn't go one at a time.
        if !self.queues.lock().unwrap().contains_key(&name) {
            let reply = ask(None).await?;
            if pause_after(&reply, ends).is_none() {
                return Ok(reply);
            }
        }
        let queue = self.queues.lock().unwrap().entry(name).or_default().clone();
        let place = Place { room: self, name, queue: Some(queue) };
        let queue = place.queue.as_ref().expect("a place has a queue until it is dropped");
        let Ok(_first) = timeout_at(ends, queue.lock()).await else { return ask(None).await };
        loop {
            let rung = select_all(call.keys().map(|key| Box::pin(self.bell(key).notified())));
            let reply = ask(Some(started)).await?;
            match pause_after(&reply, ends) {
                Some(pause) => _ = timeout(pause, rung).await,
                None => return Ok(reply),
            }
        }
    }
}

/// How long to wait before asking again. `None` if `reply` is the answer.
fn pause_after(reply: &Reply, ends: Instant) -> Option<Duration> {
    let left = ends.checked_duration_since(Instant::now())?;
    let refusals = || reply.decisions().iter().filter(|decision| decision.reason.refuses());
    if refusals().any(|refusal| refusal.is_hopeless_within(millis(left))) {
        return None;
    }
    let pauses = refusals().map(|refusal| {
        let is_pool = refusal.remedy == Remedy::OtherCallers;
        let longest = if is_pool { PAUSE_FOR_A_POOL } else { LONGEST_PAUSE };
        match refusal.wait {
            Wait::Ms(ms) => longest.min(Duration::from_millis(ms.max(1))),
            Wait::Never => longest,
        }
    });
    Some(pauses.max()?.min(left))
}
