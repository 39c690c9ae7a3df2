//! A server without the module. The core decides within the process, and a script writes the bytes
//! that the module would have written, if the keys still hold what the core saw.
//!
//! The `crew.rs` puts a call in a line (`lines.rs`), and a `worker.rs` serves it in a batch (`batch.rs`).
//! The batch is decided on drafts of its keys (`decide.rs`), and written by a swap (`swap.rs`).

mod batch;
mod clock;
mod content;
mod copies;
mod crew;
mod decide;
mod draft;
mod lines;
mod policies;
mod script;
mod swap;
mod turns;
mod worker;

use crate::store::Store;
use crate::store::transport::{Census, Transport};
use crate::store::waiting::WaitingRoom;
use crate::wire::call::{Call, Effect};
use crate::wire::engine;
use crate::{Error, Pending, Result, TestClock};
use clock::Clocks;
use copies::Copies;
use crew::Crews;
use lines::{KeyIds, LineId, Waiter};
use policies::Policies;
use redis::Value;
use script::Script;
use smallvec::SmallVec;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{OnceCell, oneshot};
use tokio::time::Instant;
use turns::Tokens;
use weir_core::Reply;

pub struct NoModule {
    transport: Arc<Transport>,
    timeout: Duration,
    clocks: Clocks,
    policies: Arc<Policies>,
    copies: Mutex<Copies>,
    script: Script,
    hasher: RandomState,
    crews: Crews,
    tokens: Tokens,
    waiting: WaitingRoom,
    /// Set once the user is known to have every command that a sorted set needs.
    may_use_sorted_sets: OnceCell<()>,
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
            script: Script::new(transport.clone()),
            transport,
            timeout,
            clocks: Clocks::new(clock),
            policies: Arc::new(Policies::new()),
            copies: Mutex::new(Copies::new()),
            hasher: RandomState::new(),
            crews: Crews::default(),
            tokens: Tokens::new(),
            waiting: WaitingRoom::new(),
            may_use_sorted_sets: OnceCell::new(),
        })
    }

    async fn run(self: &Arc<Self>, call: &Call, replicas: u32, started: Instant) -> Result<Value> {
        let words: SmallVec<[_; 8]> = call.words().collect();
        // The boxes keep the rare ways out of the future that every call allocates and copies.
        let reply = match &words[..] {
            [b"DEL", ..] => self.transport.send(call, replicas, started).await?,
            [b"CL.SHARE", _, _, _, limit] | [b"CL.OVERRIDE", _, _, limit, ..]
                if is_warm_up(limit) =>
            {
                return Err(needs_module("`warmup`"));
            }
            [b"CL.SHARE", rest @ ..] => {
                Box::pin(self.policies.share(&self.transport, rest, replicas)).await?
            }
            _ => {
                let ask = |since| self.decide(call, &words, replicas, started, since);
                let reply = match &call.block {
                    Some(block) => Box::pin(self.waiting.wait(call, block, started, ask)).await?,
                    None => ask(None).await?,
                };
                engine::reply(reply.to_value())
            }
        };
        self.waiting.notice(call);
        Ok(reply)
    }

    /// Only a key knows that it follows a policy. From the first such key on, every call keeps the
    /// policies fresh.
    async fn decide(
        self: &Arc<Self>,
        call: &Call,
        words: &[&[u8]],
        replicas: u32,
        started: Instant,
        waiting_since: Option<Instant>,
    ) -> Result<Reply> {
        let decide = || self.decide_in_line(call, words, replicas, started, waiting_since);
        match decide().await {
            Err(Error::Command(fault)) if fault == weir_core::Error::PlansUnread.to_string() => {
                Box::pin(self.policies.reveal_plans(&self.transport, started)).await?;
                Box::pin(decide()).await
            }
            result => result,
        }
    }

    async fn decide_in_line(
        self: &Arc<Self>,
        call: &Call,
        words: &[&[u8]],
        replicas: u32,
        started: Instant,
        waiting_since: Option<Instant>,
    ) -> Result<Reply> {
        // The time in which a caller has waited for its units is not that of a silent server.
        let started = if waiting_since.is_some() { Instant::now() } else { started };
        let named = named_limits(words, call.keys().count());
        if named.clone().next().is_some() || self.policies.has_met_a_plan() {
            Box::pin(self.policies.prepare_for(call.key(), named, &self.transport, started))
                .await?;
        }
        let (caller, reply) = oneshot::channel();
        let replicas = if call.effect == Effect::Read { 0 } else { replicas };
        let key_ids: KeyIds =
            call.keys().map(|key| self.hasher.hash_one((key, replicas))).collect();
        if key_ids.is_empty() {
            return Err(Error::Invalid("a call needs at least one key".into()));
        }
        let (call, line) = (call.clone(), LineId::default());
        let waiter = Waiter { call, key_ids, replicas, started, waiting_since, caller, line };
        self.crews.hand_over(waiter, self);
        reply.await.map_err(|_| Error::Unavailable("the call's runtime has ended".into()))?
    }

    /// Whether the keys of a script must share a slot.
    async fn has_slots(&self) -> Result<bool> {
        let keys = [&b"weir:turns:{0}"[..], b"weir:turns:{1}"];
        let question = || Call::script("EVAL", "return 0", keys.into_iter(), Effect::Read);
        self.transport.has_slots(question, Instant::now()).await
    }

    /// A script that is denied a command stops there, with its earlier writes made. So each of those
    /// that only a sorted set needs is tried first, on a key that doesn't exist.
    async fn ensure_sorted_sets_are_allowed(&self) -> Result<()> {
        const TRIAL: &str = "local key = KEYS[1] redis.call('UNLINK', key) redis.call('PERSIST', key) \
            redis.call('PEXPIRE', key, 1) redis.call('ZREM', key, '') redis.call('ZCARD', key) \
            redis.call('ZRANGE', key, 0, 0) return redis.call('ZADD', key, 'XX', 0, '')";
        let trial = async || {
            let key = [&b"weir:turns:trial"[..]].into_iter();
            let call = Call::script("EVAL", TRIAL, key, Effect::Repeatable);
            self.transport.send(&call, 0, Instant::now()).await.map(drop)
        };
        Box::pin(self.may_use_sorted_sets.get_or_try_init(trial)).await.copied()
    }
}

fn is_warm_up(text: &[u8]) -> bool {
    weir_core::limit::parse(text)
        .is_ok_and(|named| named.limit.as_ref().is_some_and(engine::has_warm_up))
}

/// The limits of a call that start with an `@name`.
fn named_limits<'a>(words: &'a [&[u8]], keys: usize) -> impl Iterator<Item = &'a [u8]> + Clone {
    let (first, count, step) = match words[0] {
        b"CL.TAKE" | b"CL.PEEK" | b"CL.GIVEBACK" | b"CL.DRAIN" => (2, 1, 1),
        b"CL.MTAKE" | b"CL.MPEEK" => (2 + keys, keys, 2),
        // Its limit is an option, so an id with an `@` costs a needless look at the policies.
        b"CL.CREDIT" => (2, words.len(), 1),
        _ => (0, 0, 1),
    };
    let has_name =
        |word: &&[u8]| str::from_utf8(word).is_ok_and(|text| text.trim_start().starts_with('@'));
    words.iter().copied().skip(first).step_by(step).take(count).filter(has_name)
}

impl Store for Arc<NoModule> {
    fn send<'a>(&'a self, call: &'a Call, replicas: u32, started: Instant) -> Pending<'a, Value> {
        Box::pin(self.run(call, replicas, started))
    }

    fn groups<'a>(&'a self, keys: &'a [&[u8]], _: Instant) -> Pending<'a, Vec<Vec<usize>>> {
        Box::pin(crate::store::transport::groups_by_slot(keys, |_| self.has_slots()))
    }

    fn uses_module(&self) -> bool {
        false
    }

    fn census(&self) -> Pending<'_, Census> {
        self.transport.census()
    }
}
