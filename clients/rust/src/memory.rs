//! `memory://`: the module's decisions, on keys within the process.

use crate::store::Store;
use crate::transport::{Call, Census, Effect};
use crate::{Error, Pending, Result, TestClock, engine};
use redis::Value;
use std::sync::Mutex;
use tokio::time::Instant;
use weir_core::Memory;
use weir_core::policy::Share;

pub struct MemoryStore(Mutex<Memory>);

impl MemoryStore {
    pub fn new(clock: Option<TestClock>, max_keys: usize) -> Self {
        let memory = match clock {
            Some(clock) => Memory::new(clock.reader()),
            None => Memory::new(engine::now),
        };
        Self(Mutex::new(memory.with_most_keys(max_keys)))
    }

    fn run(&self, call: &Call) -> Result<weir_core::Value> {
        let words: Vec<_> = call.words().collect();
        let memory = &mut *self.0.lock().unwrap();
        match &words[..] {
            [b"DEL", key] => Ok(memory.delete(key).into()),
            [b"CL.SHARE", arguments @ ..] => {
                let Share(name, policy) = engine::share(&memory.limits, arguments)?;
                let was_there = memory.limits.shared().table.contains_key(&name);
                let reply = if policy.is_some() { weir_core::Value::Ok } else { was_there.into() };
                memory.limits.shared_mut().set(name, policy);
                Ok(reply)
            }
            _ => memory.run(&words).map_err(engine::rejection),
        }
    }
}

fn needs_server<T>(what: &str) -> Result<T> {
    Err(Error::Invalid(format!("{what} needs a server, and memory:// has none")))
}

impl Store for MemoryStore {
    fn send<'a>(&'a self, call: &'a Call, replicas: u32, _: Instant) -> Pending<'a, Value> {
        Box::pin(async move {
            if call.block.is_some() {
                return needs_server("waiting in line with `block`");
            }
            if replicas > 0 && call.effect != Effect::Read {
                return needs_server("`wait_for_replicas`");
            }
            // Nothing here waits, so a loop of calls would otherwise starve the runtime's other tasks.
            tokio::task::coop::consume_budget().await;
            self.run(call).map(engine::reply)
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

    fn census(&self) -> Pending<'_, Census> {
        Box::pin(async { needs_server("`nodes`, with its statistics and policies,") })
    }
}
