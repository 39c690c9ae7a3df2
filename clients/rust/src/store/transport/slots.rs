//! Which keys one command can serve.

use super::Transport;
use super::layout::Layout;
use crate::wire::call::Call;
use crate::{Error, Result};
use redis::cluster_routing::Slot;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use tokio::time::Instant;

/// The positions of `keys`, in one group unless the deployment `has_slots`, which is shown two keys
/// of different slots. The groups are in the order of their slots, so that two callers who hold them
/// in turn never wait for each other.
pub async fn groups_by_slot<'a, F: Future<Output = Result<bool>>>(
    keys: &[&'a [u8]],
    has_slots: impl FnOnce([&'a [u8]; 2]) -> F,
) -> Result<Vec<Vec<usize>>> {
    /// redis-rs doesn't tell a slot's number.
    static NUMBERS: LazyLock<HashMap<Slot, u16>> =
        LazyLock::new(|| (0..).map_while(|number| Some((Slot::new(number)?, number))).collect());

    let Some(first) = keys.first() else {
        return Err(Error::Invalid("a call needs at least one key".into()));
    };
    let first_slot = Slot::for_key(first);
    let are_apart = match keys.iter().skip(1).find(|key| Slot::for_key(key) != first_slot) {
        Some(other) => has_slots([first, other]).await?,
        None => false,
    };
    let mut positions: Vec<_> = (0..keys.len()).collect();
    if !are_apart {
        return Ok(vec![positions]);
    }
    let numbers: Vec<_> = keys.iter().map(|key| NUMBERS[&Slot::for_key(key)]).collect();
    positions.sort_by_key(|&at| numbers[at]);
    Ok(positions.chunk_by(|&one, &next| numbers[one] == numbers[next]).map(Vec::from).collect())
}

impl Transport {
    /// Whether a command's keys must share a slot. Some hosts show their shards as one server and
    /// want that all the same, which only a `question` on keys of two slots finds out.
    pub async fn has_slots(
        self: &Arc<Self>,
        question: impl FnOnce() -> Call,
        started: Instant,
    ) -> Result<bool> {
        if let Some(known) = self.has_hidden_slots.get() {
            return Ok(*known);
        }
        if self.is_cluster()
            || matches!(*Box::pin(self.layout(started)).await?, Layout::Cluster { .. })
        {
            return Ok(true);
        }
        let has_slots = match self.send(&question(), 0, started).await {
            Ok(_) => false,
            Err(Error::Command(fault)) if fault.contains("CROSSSLOT") => true,
            Err(error) if error.is_passing() => return Err(error),
            // The call itself will meet the same fault, or none. A user who may not ask gets no answer.
            Err(Error::Denied(_)) => false,
            Err(_) => return Ok(false),
        };
        Ok(*self.has_hidden_slots.get_or_init(|| has_slots))
    }

    /// Whether [`has_slots`](Self::has_slots) has found that a command may have any keys.
    pub fn is_known_to_have_no_slots(&self) -> bool {
        self.has_hidden_slots.get() == Some(&false)
    }
}
