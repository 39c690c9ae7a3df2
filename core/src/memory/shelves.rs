//! The keys of a [`Memory`](super::Memory), and the order in which they give way when it is full.
//!
//! Anybody can invent keys, such as API keys. So each limit has a shelf of its own, and the fullest
//! shelf gives way: a flood under one limit can't push out the counts of another.

#![allow(clippy::indexing_slicing, reason = "a place is listed for just as long as it has a key")]

use super::entry::Entry;
use crate::key::{Change, Key, Snapshot};
use crate::{Result, Time, ensure, format};
use ahash::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

/// Each is looked at for every key that is dropped. Further limits share [`Shelf::Other`].
const MOST_SHELVES: usize = 256;
/// The locked keys that one call passes over, before it drops the next all the same.
const MOST_LOCKS_SPARED: usize = 32;

/// Where a key lies among the others.
type Place = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shelf {
    /// The keys that were created under the limit whose id ends in these bits.
    Limit(u32),
    Other,
    /// A key comes to these two when its turn to be dropped finds it locked, or with a control.
    Locks,
    Controls,
}

struct Shelved {
    key: Entry,
    shelf: Shelf,
    /// Its time in the shelf's list. A key that is never dropped is in no list.
    listed_ms: Option<NonZeroU64>,
}

pub struct Shelves {
    pub most_keys: usize,
    /// Whether keys without an expiry can be dropped too.
    pub may_drop_any: bool,
    /// The keys that were dropped before their time.
    pub dropped: u64,
    keys: Slab<Shelved>,
    /// Each key's place, by the hash of its name.
    places: HashTable<Place>,
    hasher: RandomState,
    /// Each key at or before its expiry. A later expiry is noted only when the key comes up. A list
    /// is never empty.
    lists: BTreeMap<Shelf, BTreeSet<(u64, Place)>>,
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
            keys: Slab::new(),
            places: HashTable::new(),
            hasher: RandomState::new(),
            lists: BTreeMap::new(),
            listed: 0,
            next_to_clean: Shelf::Other,
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    fn place_of(&self, name: &[u8]) -> Option<Place> {
        let is_its = |place: &Place| self.keys[*place].key.name() == name;
        self.places.find(self.hasher.hash_one(name), is_its).copied()
    }

    /// The key may have expired.
    pub fn get(&self, name: &[u8]) -> Option<&Entry> {
        self.place_of(name).map(|place| &self.keys[place].key)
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
        } else if let Some(place) = self.place_of(name) {
            let Shelved { key, shelf, listed_ms } = &mut self.keys[place];
            if key.has_expired(now) {
                *key = Entry::named(name);
            }
            key.apply(change);
            let shelf = *shelf;
            let is_too_late = |at_ms| listed_ms.is_none_or(|listed| at_ms < listed.get());
            if key.expires_ms().is_some_and(is_too_late) {
                self.move_to(shelf, place);
            }
        } else {
            let mut key = Entry::named(name);
            key.apply(change);
            let has_room =
                |shelf: &Shelf| self.lists.len() < MOST_SHELVES || self.lists.contains_key(shelf);
            let own_shelf = limit_id().map(|id| Shelf::Limit(id as u32));
            let shelf = own_shelf.filter(has_room).unwrap_or(Shelf::Other);
            let place = self.keys.insert(Shelved { key, shelf, listed_ms: None });
            let hash_at = |place: &Place| self.hasher.hash_one(self.keys[*place].key.name());
            self.places.insert_unique(hash_at(&place), place, hash_at);
            self.move_to(shelf, place);
        }
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Entry> {
        self.place_of(name).map(|place| self.remove_at(place))
    }

    fn remove_at(&mut self, place: Place) -> Entry {
        self.unlist(place);
        let key = self.keys.remove(place).key;
        let hash = self.hasher.hash_one(key.name());
        if let Ok(found) = self.places.find_entry(hash, |other| *other == place) {
            found.remove();
        }
        key
    }

    /// Drops up to `count` keys that have expired, going round the shelves.
    pub fn drop_expired(&mut self, count: usize, now: Time) {
        for _ in 0..count {
            let mut shelves = self.lists.range(self.next_to_clean..).chain(&self.lists);
            let Some((&shelf, list)) = shelves.next() else { return };
            let following = shelves.next().map_or(shelf, |(following, _)| *following);
            match list.first().filter(|(at_ms, _)| *at_ms < now.ms()).copied() {
                Some((_, place)) if self.keys[place].key.has_expired(now) => {
                    self.remove_at(place);
                }
                Some((_, place)) => self.move_to(shelf, place),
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
        while let Some((shelf, listed_ms, place)) = self.next_to_go(spared, now) {
            let key = &self.keys[place].key;
            if self.time_to_list(key) != Some(listed_ms) {
                self.move_to(shelf, place);
                continue;
            }
            match safer_shelf(key, now).filter(|safer| *safer > shelf) {
                Some(Shelf::Locks) if locks_spared == MOST_LOCKS_SPARED => {}
                Some(safer) => {
                    locks_spared += usize::from(safer == Shelf::Locks);
                    self.move_to(safer, place);
                    continue;
                }
                None => {}
            }
            self.dropped += u64::from(listed_ms >= now.ms());
            self.remove_at(place);
            return true;
        }
        false
    }

    /// The first key of the shelf that must give way, with the time at which it is listed.
    fn next_to_go(&self, spared: &[&[u8]], now: Time) -> Option<(Shelf, u64, Place)> {
        let may_go = |(_, place): &&(u64, Place)| !spared.contains(&self.keys[*place].key.name());
        let firsts = self.lists.iter().filter_map(|(shelf, list)| {
            let (listed_ms, place) = list.iter().find(may_go)?;
            // Anybody can cause locks, so with over half of the room they are a shelf like any other.
            let readiness = match shelf {
                _ if *listed_ms < now.ms() => 3,
                Shelf::Controls => 0,
                Shelf::Locks if list.len() <= self.most_keys / 2 => 1,
                _ => 2,
            };
            Some(((readiness, list.len()), (*shelf, *listed_ms, *place)))
        });
        firsts.max_by_key(|(rank, _)| *rank).map(|(_, first)| first)
    }

    fn time_to_list(&self, key: &Entry) -> Option<u64> {
        key.expires_ms().or(self.may_drop_any.then_some(u64::MAX))
    }

    /// Lists the key on `shelf`, at its present expiry.
    fn move_to(&mut self, shelf: Shelf, place: Place) {
        self.unlist(place);
        let listed_ms = self.time_to_list(&self.keys[place].key);
        if let Some(at_ms) = listed_ms {
            self.lists.entry(shelf).or_default().insert((at_ms, place));
            self.listed += 1;
        }
        self.keys[place].shelf = shelf;
        self.keys[place].listed_ms = listed_ms.and_then(NonZeroU64::new);
    }

    fn unlist(&mut self, place: Place) {
        let Shelved { shelf, listed_ms, .. } = &mut self.keys[place];
        if let Some((at_ms, list)) = listed_ms.take().zip(self.lists.get_mut(shelf)) {
            list.remove(&(at_ms.get(), place));
            self.listed -= 1;
            if list.is_empty() {
                self.lists.remove(shelf);
            }
        }
    }
}

/// Where a key belongs whose loss would lift a lock, a suspension or an override.
fn safer_shelf(stored: &Entry, now: Time) -> Option<Shelf> {
    let mut key = Key::default();
    let stored = Some(stored);
    format::decode(stored.value().ok()?, &mut key).ok()?;
    if key.controls.ends_ms() > now.ms() {
        return Some(Shelf::Controls);
    }
    key.locks.enforced.filter(|lock| lock.doubling.forgotten_ms > now.ms()).map(|_| Shelf::Locks)
}
