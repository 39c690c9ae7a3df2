//! Keys in memory, with any bounds. State goes through its stored form between any two calls.

use crate::command::endings::Ending;
use crate::command::shares::REST;
use crate::command::take::{Ahead, Decision, KeyRequest, Mode, Take, TakeOptions};
use crate::error::Result;
use crate::key::{Bounds, Key, Members, Snapshot, StoredValue, Transaction, Writes};
use crate::limit::Limit;
use crate::memory::StoredKey;
use crate::policy::CallLimit;
use crate::reason::Reason;
use crate::time::Time;
use std::cell::Cell;
use std::sync::Arc;

thread_local! {
    /// How many members of sorted sets this thread has read.
    pub static MEMBERS_READ: Cell<usize> = const { Cell::new(0) };
}

/// A key that counts the members which are read from it.
struct Watched<'a>(&'a StoredKey);

impl Members for Watched<'_> {
    fn visit(&self, range: std::ops::Range<&[u8]>, visit: &mut dyn FnMut(&[u8]) -> bool) {
        self.0.members.visit(range, &mut |member| {
            MEMBERS_READ.set(MEMBERS_READ.get() + 1);
            visit(member)
        });
    }

    fn last_in(&self, range: std::ops::Range<&[u8]>) -> Option<Vec<u8>> {
        MEMBERS_READ.set(MEMBERS_READ.get() + 1);
        self.0.members.last_in(range)
    }
}

impl Snapshot for Watched<'_> {
    fn value(&self) -> Result<StoredValue<'_>> {
        Ok(match self.0.value()? {
            StoredValue::SortedSet(header, others, _) => {
                StoredValue::SortedSet(header, others, self)
            }
            other => other,
        })
    }

    fn expires_ms(&self) -> Option<u64> {
        self.0.expires_ms
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct World {
    pub keys: Vec<StoredKey>,
    pub now: Time,
    pub started: Time,
    pub bounds: Bounds,
}

pub fn inline(limit: &Limit) -> Arc<CallLimit> {
    CallLimit::new(None, Some(limit.clone()), None, crate::policy::Plans::none()).into()
}

/// Gives `work` the cost and the options that the words after a limit of CL.TAKE ask for.
pub fn with_options<T>(words: &str, work: impl FnOnce(u64, &TakeOptions) -> T) -> T {
    let words = ["CL.TAKE", "key", "off"].into_iter().chain(words.split_whitespace());
    let words: Vec<_> = words.map(str::as_bytes).collect();
    let request = crate::Request::parse(&words, &mut Default::default()).unwrap();
    let take = request.as_take().unwrap();
    work(take.keys[0].cost, &take.options)
}

impl World {
    pub fn new(key_count: usize, now: Time) -> Self {
        // A key goes at the first instant that it may, so that any state dropped too early is missed.
        let bounds = Bounds { expiry_grid_ms: 1, ..Bounds::default() };
        Self { keys: vec![StoredKey::default(); key_count], now, started: now, bounds }
    }

    /// With 0, every id is in a sorted set. With a few, keys move between the two forms.
    pub fn with_most_inline(self, most_inline: u32) -> Self {
        Self { bounds: Bounds { most_inline, ..self.bounds }, ..self }
    }

    pub fn with_most_ids(self, most_ids: u32) -> Self {
        Self { bounds: Bounds { most_ids, ..self.bounds }, ..self }
    }

    pub fn pass_ns(&mut self, ns: u64) {
        self.now.0 += ns;
        let expired = self.keys.iter_mut().filter(|key| key.has_expired(self.now));
        expired.for_each(|key| *key = StoredKey::default());
    }

    fn transact<T>(
        &mut self,
        is_read_only: bool,
        work: impl FnOnce(&mut Transaction<Watched>) -> Result<T>,
    ) -> Result<T> {
        let (stored, mut writes) =
            (Vec::from_iter(self.keys.iter().map(Watched)), Writes::default());
        let Self { now, bounds, .. } = *self;
        let answer = work(&mut Transaction {
            stored: &stored,
            now,
            bounds,
            is_read_only,
            writes: &mut writes,
        });
        let answer = answer.map_err(|error| error.naming(&[]))?;
        writes.changes.iter().for_each(|(place, change)| self.keys[*place].apply(change));
        Ok(answer)
    }

    pub(super) fn change<T>(&mut self, work: impl FnOnce(&mut [Key]) -> Result<T>) -> Result<T> {
        self.transact(false, |on| on.on_keys(work))
    }

    pub(super) fn look<T>(&mut self, work: impl FnOnce(&mut [Key]) -> Result<T>) -> Result<T> {
        self.transact(true, |on| on.on_keys(work))
    }

    /// Takes from every key, each with its own limit and cost, which may be `REST`.
    pub fn take(
        &mut self,
        asked: &[(&Limit, u64)],
        options: &TakeOptions,
    ) -> Result<Vec<Decision>> {
        let asked: Vec<_> = asked.iter().map(|(limit, cost)| (*limit, *cost, None)).collect();
        self.take_behind(&asked, options)
    }

    /// As [`World::take`], with those who wait for each key.
    pub fn take_behind(
        &mut self,
        asked: &[(&Limit, u64, Option<Ahead>)],
        options: &TakeOptions,
    ) -> Result<Vec<Decision>> {
        let uptime_ms = self.now.ms().saturating_sub(self.started.ms());
        let take = Take {
            standing: crate::Standing::USUAL,
            keys: (asked.iter())
                .scan(0, |whole, &(limit, cost, ahead)| {
                    *whole = if cost == REST { *whole } else { cost };
                    Some(KeyRequest {
                        asked: inline(limit),
                        cost: *whole,
                        is_rest: cost == REST,
                        ahead,
                    })
                })
                .collect(),
            options: *options,
            block_ms: None,
            waiting_since: None,
            is_batch: asked.len() > 1,
            uptime_ms: &|| uptime_ms,
        };
        self.transact(options.mode == Mode::Peek, |on| take.decide(on))
            .map(|reply| reply.decisions().to_vec())
    }

    pub fn end(&mut self, id: &[u8], ending: Ending) -> Result<Reason> {
        self.change(|keys| ending.apply(id, keys))
    }

    /// One step of the background clean-up on every key. Says whether it wrote anything.
    pub fn clean(&mut self) -> Result<bool> {
        self.change(|keys| {
            keys.iter_mut().try_for_each(|key| key.holds().clean_slice())?;
            Ok(keys.iter().any(Key::needs_write))
        })
    }
}
