//! Keys in this process's memory.

use crate::command::{Reply, Request, Value, execute_into};
use crate::format::TAG;
use crate::key::{Change, Snapshot, StoredValue, Writes};
use crate::policy::Limits;
use crate::{Expiry, Result, Time, ensure};
use ahash::AHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A copy of one key. The default is a missing key, and a reference to one is a [`Snapshot`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredKey {
    /// A string's value, or a sorted set's first member.
    pub header: Option<Vec<u8>>,
    /// A sorted set's other members.
    pub members: BTreeSet<Vec<u8>>,
    pub expires_ms: Option<u64>,
}

impl Snapshot for &StoredKey {
    fn value(&self) -> Result<StoredValue<'_>> {
        Ok(match (&self.header, self.members.len()) {
            (None, _) => StoredValue::Missing,
            (Some(header), 0) => StoredValue::String(header),
            (Some(header), others) => StoredValue::SortedSet(header.clone(), others, &self.members),
        })
    }

    fn expires_ms(&self) -> Option<u64> {
        self.expires_ms
    }
}

impl StoredKey {
    pub fn apply(&mut self, change: &Change) {
        let expiry = match change {
            Change::Delete => return *self = Self::default(),
            Change::String { value, expiry } => {
                self.members.clear();
                value.clone_into(self.header.get_or_insert_default());
                expiry
            }
            Change::Members { edits, expiry } => {
                let (header, members) =
                    edits.add.iter().cloned().partition::<Vec<_>, _>(|it| it.starts_with(TAG));
                self.header = header.into_iter().next().or(self.header.take());
                self.members.extend(members);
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

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_ms.is_some_and(|at_ms| at_ms < now.ms())
    }
}

/// A clock that stands still until a test moves it. Its clones show the same time. By default it
/// starts on 15 January 2027 at 08:00 UTC.
#[derive(Clone, Debug)]
pub struct TestClock(Arc<AtomicU64>);

impl Default for TestClock {
    fn default() -> Self {
        Self(Arc::new(Time::from_ms(1_800_000_000_000).ns().into()))
    }
}

impl TestClock {
    pub fn set(&self, now: Time) {
        self.0.store(now.ns(), Relaxed);
    }

    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_nanos() as u64, Relaxed);
    }

    /// What [`Memory::new`] takes.
    pub fn reader(&self) -> impl Fn() -> Time + Send + 'static + use<> {
        let shown = self.0.clone();
        move || Time(shown.load(Relaxed))
    }
}

/// A store that needs no server. It answers as the module does, except that nobody can wait in it.
///
/// It holds a bounded number of keys. For one more, it drops the key that would expire first, which
/// then starts afresh. A key without an expiry, such as stock, is never dropped; when all are like
/// that, a new key is an error.
///
/// ```
/// let clock = weir_core::TestClock::default();
/// let mut memory = weir_core::Memory::new(clock.reader()).with_most_keys(2);
/// for key in ["a", "b", "c"] {
///     memory.run(&["CL.TAKE", key, "1/1h"])?;
/// }
/// assert_eq!(memory.key_count(), 2);
/// # Ok::<(), weir_core::Error>(())
/// ```
pub struct Memory {
    /// What a limit's text means here, with any policies.
    pub limits: Limits,
    /// Each key with its time in `expiries`, if it is there.
    keys: AHashMap<Arc<[u8]>, (StoredKey, Option<u64>)>,
    /// Each key that has an expiry, at or before that. A later expiry is noted only when it comes up.
    expiries: BTreeSet<(u64, Arc<[u8]>)>,
    most_keys: usize,
    clock: Box<dyn Fn() -> Time + Send>,
    /// When it decided first, which is when a warm-up begins.
    started: Option<Time>,
}

impl Memory {
    /// With room for a million keys.
    pub fn new(clock: impl Fn() -> Time + Send + 'static) -> Self {
        let (limits, keys, expiries, started) = Default::default();
        Self { limits, keys, expiries, most_keys: 1_000_000, clock: Box::new(clock), started }
    }

    pub fn with_most_keys(self, most_keys: usize) -> Self {
        Self { most_keys, ..self }
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// Runs a command, given as its name and its arguments.
    pub fn run(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Value> {
        let words: SmallVec<[&[u8]; 16]> = words.iter().map(AsRef::as_ref).collect();
        let request = Request::parse(&words, &mut self.limits)?;
        self.execute(request).map(|reply| reply.to_value())
    }

    /// Runs a request that was parsed with this store's `limits`.
    pub fn execute(&mut self, request: Request) -> Result<Reply> {
        let blocks = request.block_ms().is_some();
        ensure!(!blocks, "BLOCK needs a server with the module; MAXWAIT works anywhere");
        let now = (self.clock)();
        let uptime_ms = now.ms().saturating_sub(self.started.get_or_insert(now).ms());
        let (uptime_ms, mut request): (_, Request) = (&|| uptime_ms, request);
        if let Some(take) = request.as_take_mut() {
            take.uptime_ms = uptime_ms;
        }
        // Each call adds few keys, so dropping a few more keeps up with any traffic.
        for _ in 0..request.keys.len() + 2 {
            self.drop_first_to_expire(now.ms(), request.keys);
        }
        let writes = &mut Writes::default();
        let reply = self.commit(writes, &request, now)?;
        // There is no background here, so each call does some of its work.
        for (place, _) in writes.backlogs.iter().filter(|(_, left)| left.due_ms <= now.ms()) {
            let clean_up = Request::clean_up(request.keys.get(*place..=*place).unwrap_or_default());
            for _ in 0..16 {
                self.commit(&mut Writes::default(), &clean_up, now)?;
            }
        }
        Ok(reply)
    }

    /// Decides `request` and makes its `writes`.
    fn commit(&mut self, writes: &mut Writes, request: &Request, now: Time) -> Result<Reply> {
        let (missing, mut stored) = (StoredKey::default(), SmallVec::<[&StoredKey; 4]>::new());
        for name in request.keys {
            let found = self.keys.get(*name).map(|(key, _)| key);
            stored.push(found.filter(|key| !key.has_expired(now)).unwrap_or(&missing));
        }
        let reply = execute_into(writes, request, &stored, now)?;
        drop(stored);
        let name = |place: &usize| request.keys.get(*place).copied().unwrap_or_default();
        let changes = writes.changes.iter().map(|(place, change)| (name(place), change));
        if self.keys.len() + writes.changes.len() > self.most_keys {
            let added = changes.clone().filter(|(name, _)| !self.keys.contains_key(*name)).count();
            while self.keys.len() + added > self.most_keys {
                let has_dropped = self.drop_first_to_expire(u64::MAX, request.keys);
                let count = self.keys.len();
                ensure!(has_dropped, "memory is full: it holds {count} keys that can't be dropped");
            }
        }
        changes.for_each(|(name, change)| self.write(name, change, now));
        Ok(reply)
    }

    fn write(&mut self, name: &[u8], change: &Change, now: Time) {
        if let Change::Delete = change {
            self.remove(name);
            return;
        }
        let (key, listed_ms) = match self.keys.get_mut(name) {
            Some(found) => found,
            None => self.keys.entry(name.into()).or_default(),
        };
        if key.has_expired(now) {
            *key = StoredKey::default();
        }
        key.apply(change);
        if key.expires_ms.is_some_and(|at_ms| listed_ms.is_none_or(|listed_ms| at_ms < listed_ms)) {
            self.list_expiry(name);
        }
    }

    /// Brings the key's time in `expiries` up to date.
    fn list_expiry(&mut self, name: &[u8]) {
        let Some((name, key)) = self.remove(name) else { return };
        let expires_ms = key.expires_ms;
        self.expiries.extend(expires_ms.map(|at_ms| (at_ms, name.clone())));
        self.keys.insert(name, (key, expires_ms));
    }

    /// Drops the key that expires first, if that is before `before_ms` and it is not `spared`.
    fn drop_first_to_expire(&mut self, before_ms: u64, spared: &[&[u8]]) -> bool {
        loop {
            let mut due = self.expiries.iter().take_while(|(at_ms, _)| *at_ms < before_ms);
            let first = due.find(|(_, name)| !spared.contains(&&name[..])).cloned();
            let Some((at_ms, name)) = first else { return false };
            match self.keys.get(&name).and_then(|(key, _)| key.expires_ms) {
                Some(expires_ms) if expires_ms == at_ms => return self.remove(&name).is_some(),
                _ => self.list_expiry(&name),
            }
        }
    }

    fn remove(&mut self, name: &[u8]) -> Option<(Arc<[u8]>, StoredKey)> {
        let (name, (key, listed_ms)) = self.keys.remove_entry(name)?;
        listed_ms.map(|at_ms| self.expiries.remove(&(at_ms, name.clone())));
        Some((name, key))
    }

    /// As DEL does. Says whether the key existed.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        self.remove(name).is_some_and(|(_, key)| !key.has_expired((self.clock)()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(memory: &mut Memory, line: &str) -> String {
        let words: Vec<_> = line.split('|').collect();
        memory.run(&words).map_or_else(|error| error.to_string(), |reply| reply.to_string())
    }

    #[test]
    fn keys_expire_and_are_dropped_by_later_calls() {
        let clock = TestClock::default();
        let mut memory = Memory::new(clock.reader());
        for n in 0..30 {
            run(&mut memory, &format!("CL.TAKE|{n}|10/10s"));
        }
        assert_eq!(run(&mut memory, "CL.INCR|count|EX|1"), "[0, 1, 1, 1000, ok]");
        run(&mut memory, "CL.TAKE|0|10/10s|COST|9");
        clock.advance(Duration::from_secs(2));
        assert_eq!(run(&mut memory, "CL.INCR|count"), "[0, 1, 1, -1, ok]");
        (0..10).for_each(|_| _ = run(&mut memory, "CL.INFO|none"));
        assert_eq!((memory.key_count(), memory.expiries.len()), (2, 1));
        assert_eq!(run(&mut memory, "CL.PEEK|0|10/10s"), "[0, 10, 2, 0, 8000, 0, ok]");
    }

    #[test]
    fn a_full_store_drops_what_expires_first_and_never_stock() {
        let mut memory = Memory::new(TestClock::default().reader()).with_most_keys(3);
        for line in
            ["CL.STOCK|a|SET|5", "CL.TAKE|long|1/1d", "CL.TAKE|short|1/1m", "CL.TAKE|new|1/1h"]
        {
            run(&mut memory, line);
        }
        assert_eq!(run(&mut memory, "CL.INFO|short"), "nil");
        assert!(run(&mut memory, "CL.TAKE|long|1/1d").ends_with("limited]"));
        assert!(
            run(&mut memory, "CL.MINCR|3|b|c|d|1|none|1|none|1|none").contains("memory is full")
        );
        assert_eq!(run(&mut memory, "CL.INFO|b"), "nil");
        assert_eq!(run(&mut memory, "CL.STOCK|a|ADD|0"), "[0, 5, 0, 0, ok]");
    }

    #[test]
    fn many_expired_holds_come_back_and_what_needs_a_server_says_so() {
        let clock = TestClock::default();
        let mut memory = Memory::new(clock.reader());
        for n in 0..3_000 {
            run(&mut memory, &format!("CL.TAKE|k|total 3000|ID|{n}|HOLD|{}", ["1s", "1h"][n % 2]));
        }
        clock.advance(Duration::from_secs(1));
        let replies = [(); 9].map(|()| run(&mut memory, "CL.PEEK|k|total 3000|COST|1500"));
        assert!(replies[0].ends_with("busy]") && replies[8].ends_with("ok]"), "{replies:?}");
        assert!(run(&mut memory, "CL.TAKE|k|1/s|BLOCK|1s").contains("BLOCK needs a server"));
        assert!(run(&mut memory, "CL.STATS").contains("'CL.STATS' is not a command on keys"));
    }
}
