//! Keys in memory, behind the same `transact` as a server's. State goes through its stored form
//! between any two calls.

use crate::engine::{
    self, Ahead, Backlog, CallLimit, Decision, Ending, KeyRequest, Limiter, Mode, Source,
    TakeOptions,
};
use crate::error::Result;
use crate::format::TAG;
use crate::ids::{Bounds, Members};
use crate::reason::Reason;
use crate::rules::Limit;
use crate::store::{self, Change, Store, StoredKey, Value};
use crate::time::{Expiry, Time};
use std::cell::Cell;
use std::collections::BTreeSet;

thread_local! {
    /// How many members of sorted sets this thread has read.
    pub static MEMBERS_READ: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key {
    /// `None` for a missing key.
    pub header: Option<Vec<u8>>,
    /// Those after the header. A string has none.
    pub members: BTreeSet<Vec<u8>>,
    pub expires_ms: Option<u64>,
}

impl Members for Key {
    fn visit_from(&self, start: &[u8], visit: &mut dyn FnMut(&[u8]) -> bool) {
        self.members.visit_from(start, &mut |member| {
            MEMBERS_READ.set(MEMBERS_READ.get() + 1);
            visit(member)
        });
    }

    fn last_before(&self, end: &[u8]) -> Option<Vec<u8>> {
        MEMBERS_READ.set(MEMBERS_READ.get() + 1);
        self.members.last_before(end)
    }
}

impl StoredKey for Key {
    fn value(&self) -> Result<Value<'_>> {
        Ok(match (&self.header, self.members.len()) {
            (None, _) => Value::Missing,
            (Some(header), 0) => Value::String(header),
            (Some(header), others) => Value::SortedSet(header.clone(), others),
        })
    }

    fn expires_ms(&self) -> Option<u64> {
        self.expires_ms
    }
}

impl Key {
    fn apply(&mut self, change: &Change) {
        let expiry = match change {
            Change::Nothing => return,
            Change::Delete => return *self = Self::default(),
            Change::String { value, expiry, .. } => {
                (self.header, self.members) = (Some(value.0.to_vec()), BTreeSet::new());
                expiry
            }
            Change::Members { edits, expiry, .. } => {
                for member in &edits.add {
                    match member.starts_with(TAG) {
                        true => self.header = Some(member.clone()),
                        false => _ = self.members.insert(member.clone()),
                    }
                }
                edits.remove.iter().for_each(|member| _ = self.members.remove(member));
                expiry
            }
        };
        match expiry {
            Expiry::Keep => {}
            Expiry::AtMs(at_ms) => self.expires_ms = Some(*at_ms),
            Expiry::Never => self.expires_ms = None,
        }
    }
}

/// Some of a world's keys, for one call.
struct Chosen<'a> {
    keys: &'a mut [Key],
    now: Time,
    bounds: Bounds,
    is_read_only: bool,
}

impl Store for Chosen<'_> {
    type Key = Key;

    fn keys(&self) -> &[Key] {
        self.keys
    }

    fn now(&self) -> Time {
        self.now
    }

    fn bounds(&self) -> Bounds {
        self.bounds
    }

    fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// A key goes at the first instant that it may, so that any state dropped too early is missed.
    fn expiry_after(&self, ends_ms: u64) -> Expiry {
        Expiry::AtMs(ends_ms)
    }

    fn note_backlog(&self, _key: &Key, _backlog: Backlog) {}

    fn commit(&mut self, changes: &[Change]) -> Result<()> {
        self.keys.iter_mut().zip(changes).for_each(|(key, change)| key.apply(change));
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct World {
    pub keys: Vec<Key>,
    pub now: Time,
    pub started: Time,
    pub bounds: Bounds,
}

pub fn inline(limit: &Limit) -> CallLimit {
    CallLimit { name: None, limit: Some(limit.clone()), source: Source::Inline }
}

impl World {
    pub fn new(key_count: usize, now: Time) -> Self {
        Self { keys: vec![Key::default(); key_count], now, started: now, bounds: Bounds::USUAL }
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
        for key in &mut self.keys {
            if key.expires_ms.is_some_and(|at_ms| at_ms < self.now.ms()) {
                *key = Key::default();
            }
        }
    }

    fn transact<T>(
        &mut self,
        is_read_only: bool,
        work: impl FnOnce(&mut [Limiter]) -> Result<T>,
    ) -> Result<T> {
        let mut store =
            Chosen { keys: &mut self.keys, now: self.now, bounds: self.bounds, is_read_only };
        store::transact(&mut store, work).map_err(|error| error.naming(&[]))
    }

    pub fn change<T>(&mut self, work: impl FnOnce(&mut [Limiter]) -> Result<T>) -> Result<T> {
        self.transact(false, work)
    }

    pub fn look<T>(&mut self, work: impl FnOnce(&mut [Limiter]) -> Result<T>) -> Result<T> {
        self.transact(true, work)
    }

    /// Takes from every key, each with its own limit and cost.
    pub fn take(&mut self, asked: &[(&Limit, u64)], terms: &TakeOptions) -> Result<Vec<Decision>> {
        let asked: Vec<_> = asked.iter().map(|(limit, cost)| (*limit, *cost, None)).collect();
        // DETAIL takes a call off the short way of the usual take, which must make no difference.
        let mut twin = self.keys.iter().all(|key| key.members.is_empty()).then(|| self.clone());
        let said = self.take_behind(&asked, terms, |_, decisions| decisions)?;
        if let Some(twin) = twin.as_mut().filter(|_| *terms == TakeOptions::of(Mode::Refuse)) {
            let in_full = twin.take_behind(
                &asked,
                &TakeOptions { wants_detail: true, ..*terms },
                |_, all| all,
            )?;
            assert!(
                in_full.into_iter().map(|one| Decision { detail: None, ..one }).eq(said.clone())
            );
            assert_eq!(twin, self);
        }
        Ok(said)
    }

    /// As [`World::take`], with those who wait for each key. `then` sees the keys afterwards.
    pub fn take_behind<T>(
        &mut self,
        asked: &[(&Limit, u64, Option<Ahead>)],
        terms: &TakeOptions,
        then: impl FnOnce(&[Limiter], Vec<Decision>) -> T,
    ) -> Result<T> {
        let limits: Vec<_> = asked.iter().map(|(limit, ..)| inline(limit)).collect();
        let up_ms = self.now.ms().saturating_sub(self.started.ms());
        let uptime_ms = &|| up_ms;
        let asks = limits.iter().zip(asked);
        let asks: Vec<_> = asks
            .map(|(asked, &(_, cost, ahead))| KeyRequest { asked, cost, ahead, uptime_ms })
            .collect();
        self.transact(terms.mode == Mode::Peek, |keys| {
            let decisions = match (&mut *keys, &asks[..]) {
                ([key], [ask]) => vec![engine::take(key, ask, terms)?],
                _ => {
                    let mut decisions = Default::default();
                    engine::take_all(keys, &asks, terms, &mut decisions)?;
                    decisions.into_vec()
                }
            };
            Ok(then(keys, decisions))
        })
    }

    pub fn end(&mut self, id: &[u8], ending: Ending) -> Result<Reason> {
        self.change(|keys| engine::end_holds(keys, id, ending))
    }

    /// One step of the background clean-up on every key. Says whether it wrote anything.
    pub fn clean(&mut self) -> Result<bool> {
        self.change(|keys| {
            keys.iter_mut().try_for_each(Limiter::clean_slice)?;
            Ok(keys.iter().any(|key| key.ids.is_edited() || key.state.is_edited()))
        })
    }
}
