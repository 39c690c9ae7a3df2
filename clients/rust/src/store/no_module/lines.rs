//! Puts the calls that share any key in one line, so that one write can serve them all.
//!
//! Only one write wins a key for each round trip. Were each call to write by itself, or each set of
//! keys, most would lose to their own neighbours.
//!
//! Short lines also share a write with each other, which halves the cost of a call. That ends for a
//! line as soon as other processes compete for its keys, so that it holds up no other.

use crate::Result;
use crate::wire::call::Call;
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;
use tokio::sync::oneshot;
use tokio::time::Instant;
use weir_core::Reply;

/// Deciding so many holds up the runtime's thread for a few milliseconds at most.
const MOST_CALLS_OF_A_LINE: usize = 256;
/// A batch takes no further call of a line once they name so many keys.
const MOST_KEYS_OF_A_LINE: usize = 768;
/// A batch takes no further line once it has so many calls. More would save little, and the client
/// and the server would take turns to idle.
const ENOUGH_CALLS: usize = 22;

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
    /// The line that it was taken from, once it is in a batch.
    pub line: LineId,
}

impl Waiter {
    pub fn answer(self, result: Result<Reply>) {
        let _ = self.caller.send(result);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineId(u64);

#[derive(Default)]
struct Line {
    waiting: VecDeque<Waiter>,
    /// The keys of those who wait, and of the batch that is being served.
    key_ids: KeyIds,
    /// Whether its batches hold no other line's calls.
    goes_apart: bool,
}

/// The calls for one write, from the front of one or more lines.
#[derive(Default)]
pub struct Batch {
    pub waiters: Vec<Waiter>,
    pub lines: Vec<LineId>,
}

impl Batch {
    pub fn is_mixed(&self) -> bool {
        self.lines.len() > 1
    }

    /// A batch for each of its lines.
    pub fn into_lines(mut self) -> Vec<Self> {
        let batch_of = |line| {
            let waiters = self.waiters.extract_if(.., |waiter| waiter.line == line).collect();
            Self { waiters, lines: vec![line] }
        };
        self.lines.into_iter().map(batch_of).collect()
    }
}

#[derive(Default)]
pub struct Lines {
    lines: HashMap<LineId, Line>,
    by_key: HashMap<u64, LineId>,
    /// The lines that nobody is serving. Some may since have become part of another.
    unserved: VecDeque<LineId>,
    opened: u64,
}

impl Lines {
    /// A call that has keys of several lines makes one line of them.
    pub fn join(&mut self, waiter: Waiter) {
        let mut found: SmallVec<[_; 2]> =
            waiter.key_ids.iter().filter_map(|key| self.by_key.get(key).copied()).collect();
        found.sort_by_key(|id| (self.lines[id].key_ids.len(), *id));
        found.dedup();
        let id = found.pop().unwrap_or_else(|| {
            self.opened += 1;
            self.unserved.push_back(LineId(self.opened));
            LineId(self.opened)
        });
        for other in found {
            let Line { waiting, key_ids, .. } = self.close(other);
            self.add(id, &key_ids).waiting.extend(waiting);
        }
        let line = self.add(id, &waiter.key_ids);
        // A batch waits for one number of replicas.
        line.goes_apart |= waiter.replicas > 0;
        // Most lines never have a second call.
        line.waiting.reserve_exact(usize::from(line.waiting.is_empty()));
        line.waiting.push_back(waiter);
    }

    /// Gives line `id` these keys too.
    fn add(&mut self, id: LineId, key_ids: &[u64]) -> &mut Line {
        let line = self.lines.entry(id).or_default();
        let new_ids = key_ids.iter().copied().filter(|key| self.by_key.insert(*key, id).is_none());
        line.key_ids.extend(new_ids);
        line
    }

    fn close(&mut self, id: LineId) -> Line {
        let line = self.lines.remove(&id).unwrap_or_default();
        line.key_ids.iter().for_each(|key| _ = self.by_key.remove(key));
        line
    }

    /// The calls to serve next. They are of one line, unless lines `may_mix`.
    pub fn next_batch(&mut self, may_mix: bool) -> Option<Batch> {
        let mut batch = Batch::default();
        while let Some(id) = self.unserved.pop_front() {
            let Some(line) = self.lines.get_mut(&id) else { continue };
            let goes_apart = !may_mix || line.goes_apart || line.waiting.len() >= ENOUGH_CALLS;
            if goes_apart && !batch.lines.is_empty() {
                self.unserved.push_front(id);
                break;
            }
            batch.waiters.extend(line.front().map(|waiter| Waiter { line: id, ..waiter }));
            batch.lines.push(id);
            if goes_apart || batch.waiters.len() >= ENOUGH_CALLS {
                break;
            }
        }
        (!batch.lines.is_empty()).then_some(batch)
    }

    /// These lines' batch has been served. Each keeps the keys of those who still wait, or is gone.
    pub fn finish(&mut self, ids: &[LineId], is_contended: bool) {
        for &id in ids {
            let waiting = self.close(id).waiting;
            let Some(first) = waiting.front() else { continue };
            let goes_apart = is_contended || first.replicas > 0;
            waiting.iter().for_each(|waiter| _ = self.add(id, &waiter.key_ids));
            let line = self.add(id, &[]);
            (line.waiting, line.goes_apart) = (waiting, goes_apart);
            self.unserved.push_back(id);
        }
    }

    /// Takes out those at the front of the line for whom `is_late` holds.
    pub fn take_late(&mut self, id: LineId, is_late: impl Fn(&Waiter) -> bool) -> Vec<Waiter> {
        let Some(Line { waiting, .. }) = self.lines.get_mut(&id) else { return Vec::new() };
        let late = waiting.iter().take_while(|waiter| is_late(waiter)).count();
        waiting.drain(..late).collect()
    }
}

impl Line {
    /// Takes out as many calls as a batch may have of one line.
    fn front(&mut self) -> impl Iterator<Item = Waiter> {
        let mut keys = 0;
        let has_room = |waiter: &&Waiter| {
            keys += waiter.key_ids.len();
            keys - waiter.key_ids.len() < MOST_KEYS_OF_A_LINE
        };
        let size = self.waiting.iter().take(MOST_CALLS_OF_A_LINE).take_while(has_room).count();
        self.waiting.drain(..size)
    }
}
