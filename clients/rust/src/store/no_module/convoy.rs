//! Sends the swaps that are ready at the same time in one call of the script, which costs the server
//! less than half as much for each. Every swap is still made, or not made, on its own.
//!
//! A swap writes a batch's keys only if they still hold what this process saw, and `swap.lua` carries
//! it out. That also reads and writes `weir:turns`, which orders the processes that compete for a key.

use super::swap::{Miss, Swap, Swaps};
use super::turns::{self, TURNS_KEY};
use crate::store::transport::Transport;
use crate::{Error, Result};
use futures_util::future::join_all;
use redis::cluster_routing::Slot;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

/// A larger call saves little more, and the client and the server would take turns to idle.
const MOST_KEYS: usize = 32;

#[derive(Default)]
struct Convoy {
    swaps: Swaps,
    /// One for each swap.
    callers: Vec<oneshot::Sender<Result<Option<Miss>>>>,
}

/// What the swaps of a convoy have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    /// A call that only reads may be sent again, and a full server serves it.
    has_writes: bool,
    runtime: runtime::Id,
}

#[derive(Default)]
pub struct Convoys {
    /// A kind is here for as long as a task is about to send its convoys.
    forming: Mutex<HashMap<Kind, Vec<Convoy>>>,
    /// Whether the user's ACL has key patterns that leave out the list of turns.
    are_turns_denied: AtomicBool,
}

impl Convoys {
    /// `None` if the swap was made. `swap` is packed before this returns, and sent when it is awaited.
    pub fn send<'a>(
        self: &'a Arc<Self>,
        transport: &'a Arc<Transport>,
        swap: &Swap,
        route: Route,
    ) -> impl Future<Output = Result<Option<Miss>>> + use<'a> {
        let has_writes = swap.has_writes();
        let replicas = swap.replicas;
        let goes_alone = replicas > 0 || swap.is_full || swap.keys.len() >= MOST_KEYS;
        let mut alone = Swaps::default();
        let reply = match route {
            Route::Anywhere if !goes_alone => Some(self.join(transport, swap, has_writes)),
            _ => None,
        };
        if reply.is_none() {
            alone.add(swap, has_writes);
        }
        async move {
            if let Some(reply) = reply {
                let ended = |_| Error::Unavailable("the call's runtime has ended".into());
                return reply.await.map_err(ended)?;
            }
            let turns_key = match route {
                Route::InSlot(slot) => turns::key_in(slot),
                Route::Anywhere | Route::Alone => TURNS_KEY.into(),
            };
            let results = Box::pin(self.deliver(&alone, transport, &turns_key, replicas)).await?;
            Ok(results.into_iter().next().flatten())
        }
    }

    async fn deliver(
        &self,
        swaps: &Swaps,
        transport: &Arc<Transport>,
        turns_key: &[u8],
        replicas: u32,
    ) -> Result<Vec<Option<Miss>>> {
        if !self.are_turns_denied.load(Relaxed) {
            match swaps.send(transport, Some(turns_key), replicas).await {
                Err(error) if error.denies_a_key() => {}
                result => return result,
            }
        }
        let results = swaps.send(transport, None, replicas).await?;
        if !self.are_turns_denied.swap(true, Relaxed) {
            log::warn!("processes can't take turns at a key: the user's ACL lacks ~{TURNS_KEY}*");
        }
        Ok(results)
    }

    fn join(
        self: &Arc<Self>,
        transport: &Arc<Transport>,
        swap: &Swap,
        has_writes: bool,
    ) -> oneshot::Receiver<Result<Option<Miss>>> {
        let runtime = Handle::current();
        let (caller, reply) = oneshot::channel();
        let kind = Kind { has_writes, runtime: runtime.id() };
        let mut forming = self.forming.lock().unwrap();
        let convoys = forming.entry(kind).or_default();
        let is_first = convoys.is_empty();
        if convoys.last().is_none_or(|last| last.swaps.key_count() + swap.keys.len() > MOST_KEYS) {
            convoys.push(Convoy::default());
        }
        let convoy = convoys.last_mut().expect("there is one with room");
        convoy.swaps.add(swap, has_writes);
        convoy.callers.push(caller);
        drop(forming);
        if is_first {
            runtime.spawn(self.clone().dispatch(transport.clone(), kind));
        }
        reply
    }

    async fn dispatch(self: Arc<Self>, transport: Arc<Transport>, kind: Kind) {
        let convoys = self.forming.lock().unwrap().remove(&kind).unwrap_or_default();
        join_all(convoys.into_iter().map(|convoy| self.travel(convoy, &transport))).await;
    }

    async fn travel(&self, Convoy { swaps, callers }: Convoy, transport: &Arc<Transport>) {
        let callers = callers.into_iter();
        match self.deliver(&swaps, transport, TURNS_KEY.as_bytes(), 0).await {
            Ok(results) => callers.zip(results).for_each(|(one, miss)| _ = one.send(Ok(miss))),
            Err(error) => callers.for_each(|one| _ = one.send(Err(error.clone()))),
        }
    }
}

/// Which other swaps one may travel with.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Anywhere,
    Alone,
    /// Alone too: few keys share a slot, and while it moves they would hold each other up.
    InSlot(Slot),
}
