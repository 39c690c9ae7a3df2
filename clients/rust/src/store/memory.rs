//! `memory://`: the module's decisions, on keys within the process.

use crate::store::Store;
use crate::store::transport::Census;
use crate::store::waiting::WaitingRoom;
use crate::wire::call::{Call, Effect};
use crate::wire::engine;
use crate::{Error, Pending, Result, TestClock};
use redis::Value;
use std::sync::Mutex;
use tokio::time::Instant;
use weir_core::policy::Share;
use weir_core::{Memory, Reply, Request};

pub struct MemoryStore {
    memory: Mutex<Memory>,
    waiting: WaitingRoom,
}

impl MemoryStore {
    pub fn new(clock: Option<TestClock>, max_keys: usize) -> Self {
        let memory = match clock {
            Some(clock) => Memory::new(clock.reader()),
            None => Memory::new(engine::now),
        };
        Self { memory: Mutex::new(memory.with_most_keys(max_keys)), waiting: WaitingRoom::new() }
    }

    fn run(&self, call: &Call, waiting_since: Option<Instant>) -> Result<Reply> {
        let words: Vec<_> = call.words().collect();
        let memory = &mut *self.memory.lock().unwrap();
        match &words[..] {
            [b"DEL", key] => Ok(Reply::Other(memory.delete(key).into())),
            [b"CL.SHARE", arguments @ ..] => {
                let Share(name, policy) = engine::share(&memory.limits, arguments)?;
                let was_there = memory.limits.shared().table.contains_key(&name);
                let reply = if policy.is_some() { weir_core::Value::Ok } else { was_there.into() };
                memory.limits.shared_mut().set(name, policy);
                Ok(Reply::Other(reply))
            }
            _ => {
                let request = Request::parse(&words, &mut memory.limits);
                let mut request = request.map_err(engine::rejection)?;
                if let Some((take, since)) = request.as_take_mut().zip(waiting_since) {
                    take.waiting_since = Some(engine::time_of(since, memory.now()));
                }
                memory.execute(request).map_err(engine::rejection)
            }
        }
    }
}

fn needs_server<T>(what: &str) -> Result<T> {
    Err(Error::Invalid(format!("{what} needs a server, and memory:// has none")))
}

impl Store for MemoryStore {
    fn send<'a>(&'a self, call: &'a Call, replicas: u32, started: Instant) -> Pending<'a, Value> {
        Box::pin(async move {
            if replicas > 0 && call.effect != Effect::Read {
                return needs_server("`wait_for_replicas`");
            }
            // Most calls never wait, so a loop of them would starve the runtime's other tasks.
            tokio::task::coop::consume_budget().await;
            let ask = |since| std::future::ready(self.run(call, since));
            let reply = match &call.block {
                Some(block) => Box::pin(self.waiting.wait(call, block, started, ask)).await?,
                None => self.run(call, None)?,
            };
            self.waiting.notice(call);
            Ok(engine::reply(reply.to_value()))
        })
    }

    fn groups<'a>(&'a self, keys: &'a [&[u8]], _: Instant) -> Pending<'a, Vec<Vec<usize>>> {
        Box::pin(async move {
            match keys.len() {
                0 => Err(Error::Invalid("a call needs at least one key".into())),
                count => Ok(vec![(0..count).collect()]),
            }
        })
    }

    fn uses_module(&self) -> bool {
        false
    }

    fn dropped_keys(&self) -> u64 {
        self.memory.lock().unwrap().dropped_keys()
    }

    fn census(&self) -> Pending<'_, Census> {
        Box::pin(async { needs_server("`nodes`, with its statistics and policies,") })
    }
}
