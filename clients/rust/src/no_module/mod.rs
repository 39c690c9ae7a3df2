//! A server without the module. The core decides within the process, and a script writes the bytes
//! that the module would have written, if the keys still hold what the core saw.

mod batch;
mod clock;
mod convoy;
mod copies;
mod decide;
mod policies;
mod swap;

use crate::store::Store;
use crate::transport::{Call, Census, Effect, Transport};
use crate::{Error, Pending, Result, TestClock};
use batch::Worker;
use clock::Clocks;
use convoy::Convoys;
use copies::Copies;
use policies::Policies;
use redis::Value;
use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::Instant;

pub struct NoModule {
    transport: Arc<Transport>,
    timeout: Duration,
    clocks: Clocks,
    policies: Policies,
    copies: Mutex<Copies>,
    convoys: Arc<Convoys>,
    /// A queue is here for as long as its [`Worker`] lives.
    queues: Mutex<HashMap<Queue, VecDeque<Waiter>>>,
}

/// What the calls have in common that one write can serve.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Queue {
    keys: Vec<Vec<u8>>,
    replicas: u32,
    /// A runtime that stands still must hold up no other.
    runtime: runtime::Id,
}

struct Waiter {
    call: Call,
    started: Instant,
    caller: oneshot::Sender<Result<Value>>,
}

impl Waiter {
    fn answer(self, result: Result<Value>) {
        let _ = self.caller.send(result);
    }
}

fn needs_module(what: &str) -> Error {
    Error::Invalid(format!("{what} needs the module, which is not in use here"))
}

impl NoModule {
    pub fn new(
        transport: Arc<Transport>,
        timeout: Duration,
        clock: Option<TestClock>,
    ) -> Arc<Self> {
        Arc::new(Self {
            transport,
            timeout,
            clocks: Clocks::new(clock),
            policies: Policies::new(),
            copies: Mutex::new(Copies::new()),
            convoys: Arc::default(),
            queues: Mutex::default(),
        })
    }

    async fn run(self: &Arc<Self>, call: &Call, replicas: u32, started: Instant) -> Result<Value> {
        let words: Vec<_> = call.words().collect();
        // The boxes keep the rare ways out of the future that every call allocates and copies.
        match &words[..] {
            _ if call.block.is_some() => Err(needs_module("waiting in line with `block`")),
            [b"DEL", ..] => self.transport.send(call, replicas, started).await,
            [b"CL.SHARE", rest @ ..] => {
                Box::pin(self.policies.share(&self.transport, rest, replicas)).await
            }
            _ => {
                if may_name_a_policy(&words) {
                    Box::pin(self.policies.refresh(&self.transport, started)).await?;
                }
                let ended = |_| Error::Unavailable("the call's runtime has ended".into());
                self.join_queue(call, replicas, started)?.await.map_err(ended)?
            }
        }
    }

    /// The work is a task of its own, so that a caller who is cancelled takes no other call along.
    fn join_queue(
        self: &Arc<Self>,
        call: &Call,
        replicas: u32,
        started: Instant,
    ) -> Result<oneshot::Receiver<Result<Value>>> {
        let (runtime, (caller, reply)) = (Handle::current(), oneshot::channel());
        let queue = Queue {
            keys: call.keys().map(<[u8]>::to_vec).collect(),
            replicas: if call.effect == Effect::Read { 0 } else { replicas },
            runtime: runtime.id(),
        };
        if queue.keys.is_empty() {
            return Err(Error::Invalid("a call needs at least one key".into()));
        }
        let waiter = Waiter { call: call.clone(), started, caller };
        let new_queue = match self.queues.lock().unwrap().entry(queue) {
            Entry::Occupied(mut waiting) => {
                waiting.get_mut().push_back(waiter);
                return Ok(reply);
            }
            Entry::Vacant(place) => place.insert_entry([waiter].into()).key().clone(),
        };
        runtime.spawn(Worker { store: self.clone(), queue: Some(new_queue) }.run());
        Ok(reply)
    }
}

/// Only these commands take a limit. A key or an id with an `@` costs a needless look at the policies.
fn may_name_a_policy(words: &[&[u8]]) -> bool {
    let starts_with_name =
        |word: &&[u8]| str::from_utf8(word).is_ok_and(|text| text.trim_start().starts_with('@'));
    matches!(words, [b"CL.TAKE" | b"CL.PEEK" | b"CL.MTAKE" | b"CL.MPEEK" | b"CL.GIVEBACK" | b"CL.CREDIT", _, rest @ ..] if rest.iter().any(starts_with_name))
}

impl Store for Arc<NoModule> {
    fn send<'a>(&'a self, call: &'a Call, replicas: u32, started: Instant) -> Pending<'a, Value> {
        Box::pin(self.run(call, replicas, started))
    }

    fn groups<'a>(&'a self, keys: &'a [&[u8]], started: Instant) -> Pending<'a, Vec<Vec<usize>>> {
        self.transport.groups(keys, started)
    }

    fn uses_module(&self) -> bool {
        false
    }

    fn census(&self) -> Pending<'_, Census> {
        self.transport.census()
    }
}
