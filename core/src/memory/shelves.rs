//! The keys of a [`Memory`](super::Memory), and the order in which they give way when it is full.
//!
//! Anybody can invent keys, such as API keys. So each limit has a shelf of its own, and the fullest
//! shelf gives way: a flood under one limit can't push out the counts of another.

use super::StoredKey;
use crate::key::{Change, Key, Snapshot};
use crate::{Result, Time, ensure, format};
use ahash::AHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Each is looked at for every key that is dropped. Further limits share [`Shelf::Other`].
const MOST_SHELVES: usize = 256;
/// The locked keys that one call passes over, before it drops the next all the same.
const MOST_LOCKS_SPARED: usize = 32;

type Name = Arc<[u8]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shelf {
    /// The keys that were created under the limit with this id.
    Limit(u64),
    Other,
    /// A key comes to these two when its turn to be dropped finds it locked, or with a control.
    Locks,
    Controls,
}

struct Entry {
    key: StoredKey,
    shelf: Shelf,
    /// Its time in the shelf's list. A key that is never dropped is in no list.
    listed_ms: Option<u64>,
}

pub struct Shelves {
    pub most_keys: usize,
    /// Whether keys without an expiry can be dropped too.
    pub may_drop_any: bool,
    /// The keys that were dropped before their time.
    pub dropped: u64,
    entries: AHashMap<Name, Entry>,
    /// Each key at or before its expiry. A later expiry is noted only when the key comes up. A list
    /// is never empty.
    lists: BTreeMap<Shelf, BTreeSet<(u64, Name)>>,
    /// The keys in all lists.
    listed: usize,
    /// Where the search for expired keys goes on.
    next_to_clean: Shelf,
}

impl Shelves {
    pub fn new(most_keys: usize) -> Self {
        Self {
            most_keys,
            may_drop_any: false,
            dropped: 0,
            entries: AHashMap::new(),
            lists: BTreeMap::new(),
            listed: 0,
            next_to_clean: Shelf::Other,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The key may have expired.
    pub fn get(&self, name: &[u8]) -> Option<&StoredKey> {
        self.entries.get(name).map(|entry| &entry.key)
    }

    /// `limit_id` tells the limit that a new key is under.
    pub fn write(
        &mut self,
        name: &[u8],
        change: &Change,
        limit_id: impl FnOnce() -> Option<u64>,
        now: Time,
    ) {
        if let Change::Delete = change {
            self.remove(name);
        } else if let Some(Entry { key, shelf, listed_ms }) = self.entries.get_mut(name) {
            if key.has_expired(now) {
                *key = StoredKey::default();
            }
            key.apply(change);
            let shelf = *shelf;
            if key.expires_ms.is_some_and(|at_ms| listed_ms.is_none_or(|listed| at_ms < listed)) {
                self.move_to(shelf, name);
            }
        } else {
            let mut key = StoredKey::default();
            key.apply(change);
            let has_room =
                |shelf: &Shelf| self.lists.len() < MOST_SHELVES || self.lists.contains_key(shelf);
            let shelf = limit_id().map(Shelf::Limit).filter(has_room).unwrap_or(Shelf::Other);
            self.insert(name.into(), key, shelf);
        }
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<StoredKey> {
        self.take(name).map(|(_, key)| key)
    }

    /// Drops up to `count` keys that have expired, going round the shelves.
    pub fn drop_expired(&mut self, count: usize, now: Time) {
        for _ in 0..count {
            let mut shelves = self.lists.range(self.next_to_clean..).chain(&self.lists);
            let Some((&shelf, list)) = shelves.next() else { return };
            let following = shelves.next().map_or(shelf, |(following, _)| *following);
            match list.first().filter(|(at_ms, _)| *at_ms < now.ms()).cloned() {
                Some((_, name)) if self.get(&name).is_some_and(|key| key.has_expired(now)) => {
                    self.remove(&name);
                }
                Some((_, name)) => self.move_to(shelf, &name),
                None if following == shelf => return,
                None => self.next_to_clean = following,
            }
        }
    }

    fn most_lasting(&self) -> usize {
        self.most_keys - self.most_keys / 10
    }

    pub fn may_lack_room_for(&self, count: usize) -> bool {
        self.len() + count > self.most_lasting()
    }

    /// Makes room for `count` new keys, of which `lasting` have no expiry. It drops none of `spared`.
    pub fn make_room(
        &mut self,
        count: usize,
        lasting: usize,
        spared: &[&[u8]],
        now: Time,
    ) -> Result<()> {
        let unlisted = self.len() - self.listed;
        let mut has_room =
            lasting == 0 || self.may_drop_any || unlisted + lasting <= self.most_lasting();
        while has_room && self.len() + count > self.most_keys {
            has_room = self.drop_one(spared, now);
        }
        ensure!(has_room, "memory is full: it holds {unlisted} keys that can't be dropped");
        Ok(())
    }

    /// Says whether there was a key to drop.
    fn drop_one(&mut self, spared: &[&[u8]], now: Time) -> bool {
        let mut locks_spared = 0;
        while let Some((shelf, listed_ms, name)) = self.next_to_go(spared, now) {
            let Some(key) = self.get(&name) else { break };
            if self.time_to_list(key) != Some(listed_ms) {
                self.move_to(shelf, &name);
                continue;
            }
            match safer_shelf(key, now).filter(|safer| *safer > shelf) {
                Some(Shelf::Locks) if locks_spared == MOST_LOCKS_SPARED => {}
                Some(safer) => {
                    locks_spared += usize::from(safer == Shelf::Locks);
                    self.move_to(safer, &name);
                    continue;
                }
                None => {}
            }
            self.dropped += u64::from(listed_ms >= now.ms());
            return self.remove(&name).is_some();
        }
        false
    }

    /// The first key of the shelf that must give way, with the time at which it is listed.
    fn next_to_go(&self, spared: &[&[u8]], now: Time) -> Option<(Shelf, u64, Name)> {
        let firsts = self.lists.iter().filter_map(|(shelf, list)| {
            let (listed_ms, name) = list.iter().find(|(_, name)| !spared.contains(&&name[..]))?;
            // Anybody can cause locks, so with over half of the room they are a shelf like any other.
            let readiness = match shelf {
                _ if *listed_ms < now.ms() => 3,
                Shelf::Controls => 0,
                Shelf::Locks if list.len() <= self.most_keys / 2 => 1,
                _ => 2,
            };
            Some(((readiness, list.len()), (*shelf, *listed_ms, name)))
        });
        let (_, (shelf, listed_ms, name)) = firsts.max_by_key(|(rank, _)| *rank)?;
        Some((shelf, listed_ms, name.clone()))
    }

    fn time_to_list(&self, key: &StoredKey) -> Option<u64> {
        key.expires_ms.or(self.may_drop_any.then_some(u64::MAX))
    }

    /// Lists the key on `shelf`, at its present expiry.
    fn move_to(&mut self, shelf: Shelf, name: &[u8]) {
        if let Some((name, key)) = self.take(name) {
            self.insert(name, key, shelf);
        }
    }

    fn insert(&mut self, name: Name, key: StoredKey, shelf: Shelf) {
        let listed_ms = self.time_to_list(&key);
        if let Some(at_ms) = listed_ms {
            self.lists.entry(shelf).or_default().insert((at_ms, name.clone()));
            self.listed += 1;
        }
        self.entries.insert(name, Entry { key, shelf, listed_ms });
    }

    fn take(&mut self, name: &[u8]) -> Option<(Name, StoredKey)> {
        let (name, Entry { key, shelf, listed_ms }) = self.entries.remove_entry(name)?;
        if let Some((at_ms, list)) = listed_ms.zip(self.lists.get_mut(&shelf)) {
            list.remove(&(at_ms, name.clone()));
            self.listed -= 1;
            if list.is_empty() {
                self.lists.remove(&shelf);
            }
        }
        Some((name, key))
    }
}

/// Where a key belongs whose loss would lift a lock, a suspension or an override.
fn safer_shelf(stored: &StoredKey, now: Time) -> Option<Shelf> {
    let mut key = Key::default();
    format::decode(stored.value().ok()?, &mut key).ok()?;
    if key.controls.ends_ms() > now.ms() {
        return Some(Shelf::Controls);
    }
    key.locks.enforced.filter(|lock| lock.doubling.forgotten_ms > now.ms()).map(|_| Shelf::Locks)
}
