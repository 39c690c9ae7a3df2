//! `block` for the stores that decide within the process. Callers with the same keys, LEAVE and
//! priority queue at one gate, and only the first asks again: when its wait is over, or units may
//! have come free. It doesn't ask while anybody more urgent waits.

use super::gates::Gates;
use crate::wire::block::Block;
use crate::wire::call::{Call, Effect, millis};
use crate::{Error, Result};
use futures_util::future::select_all;
use std::hash::{BuildHasher, RandomState};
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

pub struct WaitingRoom {
    hasher: RandomState,
    gates: Gates,
    bells: [Notify; BELLS],
}

/// What a refused caller waits for.
struct Shortage {
    pause: Duration,
    /// The place of the key that holds it up longest.
    place: usize,
}

impl WaitingRoom {
    pub fn new() -> Self {
        let bells = std::array::from_fn(|_| Notify::new());
        Self { hasher: RandomState::new(), gates: Gates::default(), bells }
    }

    fn bell(&self, key: &[u8]) -> &Notify {
        &self.bells[self.hasher.hash_one(key) as usize % BELLS]
    }

    /// Wakes those who wait for the keys of `call`, if it can have freed units or stood in their way.
    pub fn notice(&self, call: &Call) {
        let only_takes = matches!(call.name(), b"CL.TAKE" | b"CL.MTAKE" | b"CL.THROTTLE");
        if call.effect != Effect::Read && !only_takes
            || call.block.is_some() && self.has_held_up_others(call)
        {
            call.keys().for_each(|key| self.bell(key).notify_waiters());
        }
    }

    /// Whether a caller who is less urgent than that of `call` waits for the same keys.
    fn has_held_up_others(&self, call: &Call) -> bool {
        let keys: Vec<_> = call.keys().collect();
        call.block.as_ref().is_some_and(|block| {
            let mut less_urgent = block.standing.priority + 1..=5;
            less_urgent.any(|priority| self.gates.is_anybody_at((&keys, block.leave, priority)))
        })
    }

    /// Asks until the take is granted or its time is over. `ask` is told since when the caller has
    /// been waiting, if it has.
    pub async fn wait<F: Future<Output = Result<Reply>>>(
        &self,
        call: &Call,
        block: &Block,
        started: Instant,
        ask: impl Fn(Option<Instant>) -> F,
    ) -> Result<Reply> {
        let ends = started.checked_add(block.time);
        let ends = ends.ok_or_else(|| Error::Invalid("the block is too long".into()))?;
        let keys: Vec<_> = call.keys().collect();
        let gate = (&keys, block.leave, block.standing.priority);
        // As on a server, a caller with a LEAVE holds up only those with the same.
        let is_outranked = || {
            let mut more_urgent = (1..block.standing.priority)
                .flat_map(|priority| [(&keys, None, priority), (&keys, block.leave, priority)]);
            more_urgent.any(|gate| self.gates.is_anybody_at(gate))
        };
        // While nobody has been refused, callers needn't go one at a time.
        if !self.gates.is_anybody_at(gate) && !is_outranked() {
            let reply = ask(None).await?;
            if shortage_in(&reply, ends).is_none() {
                return Ok(reply);
            }
        }
        let entering = self.gates.enter(gate, 1, block.standing, &block.costs);
        let Ok(mut pass) = timeout_at(ends, entering).await else { return ask(None).await };
        loop {
            let rung = select_all(keys.iter().map(|key| Box::pin(self.bell(key).notified())));
            let mut pause = PAUSE_FOR_A_POOL;
            if !is_outranked() || Instant::now() >= ends {
                let reply = ask(Some(started)).await?;
                let Some(shortage) = shortage_in(&reply, ends) else {
                    pass.was_served = !reply.decisions().iter().any(|one| one.reason.refuses());
                    return Ok(reply);
                };
                pass.note_bottleneck(shortage.place);
                pause = shortage.pause;
            }
            let _ = timeout(pause, rung).await;
        }
    }
}

/// `None` if `reply` is the answer.
fn shortage_in(reply: &Reply, ends: Instant) -> Option<Shortage> {
    let left = ends.checked_duration_since(Instant::now())?;
    let refusals = reply.decisions().iter().enumerate().filter(|(_, one)| one.reason.refuses());
    if refusals.clone().any(|(_, refusal)| refusal.is_hopeless_within(millis(left))) {
        return None;
    }
    let pauses = refusals.clone().map(|(_, refusal)| {
        let is_pool = refusal.remedy == Remedy::OtherCallers;
        let longest = if is_pool { PAUSE_FOR_A_POOL } else { LONGEST_PAUSE };
        match refusal.wait {
            Wait::Ms(ms) => longest.min(Duration::from_millis(ms.max(1))),
            Wait::Never => longest,
        }
    });
    let (place, _) = refusals.max_by_key(|(_, refusal)| refusal.wait)?;
    Some(Shortage { pause: pauses.max()?.min(left), place })
}
