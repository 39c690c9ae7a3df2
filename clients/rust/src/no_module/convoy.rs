//! Sends the swaps that are ready at the same time in one call of the script, which costs the server
//! less than half as much for each. Every swap is still made, or not made, on its own.

use super::swap::{Found, Swap, Swaps};
use crate::transport::Transport;
use crate::{Error, Result};
use futures_util::future::join_all;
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
    callers: Vec<oneshot::Sender<Result<Option<Found>>>>,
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
    /// Some hosts show a cluster as one server, and yet want a script's keys to share a slot.
    has_hidden_slots: AtomicBool,
}

impl Convoys {
    /// `None` if the swap was made, or else what its keys hold.
    pub async fn send(
        self: &Arc<Self>,
        transport: &Arc<Transport>,
        swap: &Swap<'_>,
    ) -> Result<Option<Found>> {
        // In a cluster few keys share a slot, and while it moves they would hold each other up.
        let has_slots = transport.is_cluster() || self.has_hidden_slots.load(Relaxed);
        if !has_slots && swap.replicas == 0 {
            let ended = |_| Error::Unavailable("the call's runtime has ended".into());
            // These two errors come before the script starts, and may be due to another swap's keys.
            match self.join(transport, swap).await.map_err(ended)? {
                Err(Error::Command(fault)) if fault.contains("CROSSSLOT") => {
                    self.has_hidden_slots.store(true, Relaxed);
                }
                Err(Error::Denied(fault)) if !fault.contains("@user_script") => {}
                result => return result,
            }
        }
        Box::pin(send_alone(transport, swap)).await
    }

    fn join(
        self: &Arc<Self>,
        transport: &Arc<Transport>,
        swap: &Swap,
    ) -> oneshot::Receiver<Result<Option<Found>>> {
        let (runtime, (caller, reply)) = (Handle::current(), oneshot::channel());
        let kind = Kind { has_writes: swap.has_writes(), runtime: runtime.id() };
        let mut forming = self.forming.lock().unwrap();
        let convoys = forming.entry(kind).or_default();
        let is_first = convoys.is_empty();
        if convoys.last().is_none_or(|last| last.swaps.key_count() + swap.keys.len() > MOST_KEYS) {
            convoys.push(Convoy::default());
        }
        let convoy = convoys.last_mut().expect("there is one with room");
        convoy.swaps.add(swap);
        convoy.callers.push(caller);
        drop(forming);
        if is_first {
            runtime.spawn(self.clone().dispatch(transport.clone(), kind));
        }
        reply
    }

    async fn dispatch(self: Arc<Self>, transport: Arc<Transport>, kind: Kind) {
        // This lets the tasks run that are ready now. It waits for no others.
        tokio::task::yield_now().await;
        let convoys = self.forming.lock().unwrap().remove(&kind).unwrap_or_default();
        join_all(convoys.into_iter().map(|convoy| convoy.travel(&transport))).await;
    }
}

async fn send_alone(transport: &Arc<Transport>, swap: &Swap<'_>) -> Result<Option<Found>> {
    let mut swaps = Swaps::default();
    swaps.add(swap);
    Ok(swaps.send(transport, swap.replicas).await?.pop().flatten())
}

impl Convoy {
    async fn travel(self, transport: &Arc<Transport>) {
        let callers = self.callers.into_iter();
        match self.swaps.send(transport, 0).await {
            Ok(results) => callers.zip(results).for_each(|(one, found)| _ = one.send(Ok(found))),
            Err(error) => callers.for_each(|one| _ = one.send(Err(error.clone()))),
        }
    }
}
