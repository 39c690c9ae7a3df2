//! Keys in this process's memory.

mod entry;
mod shelves;
mod stored_key;
mod test_clock;
#[cfg(test)]
mod tests;

pub use stored_key::StoredKey;
pub use test_clock::TestClock;

use crate::command::{Reply, Request, Value, execute_into};
use crate::key::{Change, Writes};
use crate::policy::Limits;
use crate::{Expiry, Result, Time, ensure};
use shelves::Shelves;
use smallvec::SmallVec;

/// A store that needs no server. It answers as the module does, except that nobody can wait in it.
///
/// It holds a bounded number of keys. For one more, the limit with the most keys loses the one that
/// would expire first, which then starts afresh. Keys that are locked go after those, and keys that
/// are suspended or overridden last. A key without an expiry, such as stock, is never dropped. Those
/// may fill nine tenths of the room, and one more is then an error.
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
    keys: Shelves,
    clock: Box<dyn Fn() -> Time + Send>,
    /// When it decided first, which is when a warm-up begins.
    started: Option<Time>,
}

impl Memory {
    /// With room for a million keys.
    pub fn new(clock: impl Fn() -> Time + Send + 'static) -> Self {
        let keys = Shelves::new(1_000_000);
        Self { limits: Limits::default(), keys, clock: Box::new(clock), started: None }
    }

    pub fn with_most_keys(mut self, most_keys: usize) -> Self {
        self.keys.most_keys = most_keys;
        self
    }

    /// Lets it drop keys without an expiry too, for counts whose originals are kept elsewhere.
    pub fn as_a_cache(mut self) -> Self {
        self.keys.may_drop_any = true;
        self
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// How many keys it has dropped before their time, for lack of room.
    pub fn dropped_keys(&self) -> u64 {
        self.keys.dropped
    }

    pub fn now(&self) -> Time {
        (self.clock)()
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
        let now = self.now();
        let uptime_ms = now.ms().saturating_sub(self.started.get_or_insert(now).ms());
        let (uptime_ms, mut request): (_, Request) = (&|| uptime_ms, request);
        if let Some(take) = request.as_take_mut() {
            take.uptime_ms = uptime_ms;
        }
        // Each call adds few keys, so dropping a few more keeps up with any traffic.
        self.keys.drop_expired(request.keys.len() + 3, now);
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
        let found = |name: &&[u8]| self.keys.get(name).filter(|key| !key.has_expired(now));
        let stored: SmallVec<[_; 4]> = request.keys.iter().map(found).collect();
        let reply = execute_into(writes, request, &stored, now)?;
        drop(stored);
        let name = |place: usize| request.keys.get(place).copied().unwrap_or_default();
        if self.keys.may_lack_room_for(writes.changes.len()) {
            let is_new = |(place, _): &&(usize, Change)| self.keys.get(name(*place)).is_none();
            let new =
                || writes.changes.iter().filter(is_new).filter_map(|(_, change)| change.expiry());
            let lasting = new().filter(|expiry| !matches!(expiry, Expiry::AtMs(_))).count();
            self.keys.make_room(new().count(), lasting, request.keys, now)?;
        }
        for (place, change) in &writes.changes {
            self.keys.write(name(*place), change, || request.limit_id(*place), now);
        }
        Ok(reply)
    }

    /// As DEL does. Says whether the key existed.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        self.keys.remove(name).is_some_and(|key| !key.has_expired(self.now()))
    }
}
