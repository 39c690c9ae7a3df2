//! Puts the calls that share any key in one line, so that one write can serve them all.
//!
//! Only one write wins a key for each round trip. Were each call to write by itself, or each set of
//! keys, most would lose to their own neighbours.

use crate::Result;
use crate::wire::call::Call;
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;
use tokio::sync::oneshot;
use tokio::time::Instant;
use weir_core::Reply;

/// Deciding so many holds up the runtime's thread for a few milliseconds at most.
const MOST_CALLS_IN_A_BATCH: usize = 256;
/// A batch takes no further call once its calls name so many keys.
const MOST_KEYS_IN_A_BATCH: usize = 768;

pub type KeyIds = SmallVec<[u64; 2]>;

pub struct Waiter {
    pub call: Call,
    /// A hash for each key. Calls that can't share a write have different ones for the same key.
    pub key_ids: KeyIds,
    /// The replicas that must confirm it.
    pub replicas: u32,
    pub started: Instant,
    /// For a take with `block` that has been refused before.
    pub waiting_since: Option<Instant>,
    pub caller: oneshot::Sender<Result<Reply>>,
}

impl Waiter {
    pub fn answer(self, result: Result<Reply>) {
        let _ = self.caller.send(result);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineId(u64);

#[derive(Default)]
struct Line {
    waiting: VecDeque<Waiter>,
    /// The keys of those who wait, and of the batch that is being served.
    key_ids: KeyIds,
}

#[derive(Default)]
pub struct Lines {
    lines: HashMap<LineId, Line>,
    by_key: HashMap<u64, LineId>,
    opened: u64,
}

impl Lines {
    /// A call that has keys of several lines makes one line of them. This returns the line if it is
    /// new, and so needs somebody to serve it.
    pub fn join(&mut self, waiter: Waiter) -> Option<LineId> {
        let mut found: SmallVec<[_; 2]> =
            waiter.key_ids.iter().filter_map(|key| self.by_key.get(key).copied()).collect();
        found.sort_by_key(|id| (self.lines[id].key_ids.len(), *id));
        found.dedup();
        let largest = found.pop();
        let id = largest.unwrap_or_else(|| {
            self.opened += 1;
            LineId(self.opened)
        });
        for other in found {
            let Line { waiting, key_ids } = self.close(other);
            self.add(id, &key_ids).extend(waiting);
        }
        self.add(id, &waiter.key_ids).push_back(waiter);
        largest.is_none().then_some(id)
    }

    /// Gives line `id` these keys too, and returns those who wait in it.
    fn add(&mut self, id: LineId, key_ids: &[u64]) -> &mut VecDeque<Waiter> {
        let line = self.lines.entry(id).or_default();
        let new_ids = key_ids.iter().copied().filter(|key| self.by_key.insert(*key, id).is_none());
        line.key_ids.extend(new_ids);
        &mut line.waiting
    }

    fn close(&mut self, id: LineId) -> Line {
        let line = self.lines.remove(&id).unwrap_or_default();
        line.key_ids.iter().for_each(|key| _ = self.by_key.remove(key));
        line
    }

    /// The calls to serve next. With none, the line is gone.
    pub fn next_batch(&mut self, id: LineId) -> Vec<Waiter> {
        let mut waiting = self.close(id).waiting;
        if waiting.is_empty() {
            return Vec::new();
        }
        waiting.iter().for_each(|waiter| _ = self.add(id, &waiter.key_ids));
        let mut keys = 0;
        let has_room = |waiter: &&Waiter| {
            keys += waiter.key_ids.len();
            keys - waiter.key_ids.len() < MOST_KEYS_IN_A_BATCH
        };
        let size = waiting.iter().take(MOST_CALLS_IN_A_BATCH).take_while(has_room).count();
        *self.add(id, &[]) = waiting.split_off(size);
        waiting.into()
    }

    /// Takes out those at the front of the line for whom `is_late` holds.
    pub fn take_late(&mut self, id: LineId, is_late: impl Fn(&Waiter) -> bool) -> Vec<Waiter> {
        let Some(Line { waiting, .. }) = self.lines.get_mut(&id) else { return Vec::new() };
        let late = waiting.iter().take_while(|waiter| is_late(waiter)).count();
        waiting.drain(..late).collect()
    }
}
