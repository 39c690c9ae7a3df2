//! The keys with many ids that calls have touched, and when each needs the background clean-up.

use crate::store::KeyName;
use ahash::AHashMap;
use std::collections::VecDeque;
use weir_core::Backlog;

const MOST_KEYS: usize = 3_000;
const MOST_NAME_BYTES: usize = 200_000;
/// With no more ids than this, a key gives up its place in a full list to one that has more.
const FEW_IDS: u32 = 256;
/// Nothing tells the module that a key got a TTL, so a large one is looked at this often.
const LOOK_EVERY_MS: u64 = 250;
/// A deletion that is this near is left to the timer, since the next tick may come too late.
const NEAR_MS: u64 = 1_100;

struct Watched {
    backlog: Backlog,
    looked_ms: u64,
    /// When a large key must be deleted, ahead of its expiry.
    delete_ms: Option<u64>,
}

impl Watched {
    fn is_due(&self, now_ms: u64) -> bool {
        self.backlog.due_ms <= now_ms
            || self.delete_ms.is_some_and(|delete_ms| delete_ms <= now_ms)
            || self.backlog.is_large() && now_ms.abs_diff(self.looked_ms) >= LOOK_EVERY_MS
    }
}

#[derive(Default)]
pub struct WatchList {
    keys: AHashMap<KeyName, Watched>,
    name_bytes: usize,
    /// The keys that are due, in the order of their turns.
    queue: VecDeque<KeyName>,
    next_delete_ms: Option<u64>,
    /// No key has fewer ids. It spares a search for the smallest that would find none to drop.
    fewest_ids: u32,
    /// From when a key that is not in the list may have something to clean.
    missed_due_ms: Option<u64>,
}

impl WatchList {
    pub fn has(&self, key: &KeyName) -> bool {
        self.keys.contains_key(key)
    }

    pub fn is_full_for(&self, key: &KeyName) -> bool {
        let name_bytes = self.name_bytes.saturating_add(key.name.len());
        self.keys.len() >= MOST_KEYS || name_bytes > MOST_NAME_BYTES
    }

    /// Notes that some key which is not in the list has something to clean from `due_ms` on.
    pub fn note_missed(&mut self, due_ms: u64) {
        self.missed_due_ms = Some(self.missed_due_ms.unwrap_or(due_ms).min(due_ms));
    }

    /// Says whether a missed key is due. The caller must then find them all.
    pub fn take_missed(&mut self, now_ms: u64) -> bool {
        self.missed_due_ms.take_if(|due_ms| *due_ms <= now_ms).is_some()
    }

    /// A key that finds no room is left to a sweep.
    pub fn note(&mut self, key: KeyName, backlog: Backlog) {
        if let Some(watched) = self.keys.get_mut(&key) {
            watched.backlog = backlog;
            self.fewest_ids = self.fewest_ids.min(backlog.ids);
            return;
        }
        if self.is_full_for(&key) && backlog.ids > FEW_IDS && self.fewest_ids < backlog.ids / 2 {
            let backlogs = self.keys.iter().map(|(key, watched)| (watched.backlog, key));
            if let Some((least, smallest)) = backlogs.min_by_key(|(backlog, _)| backlog.ids) {
                self.fewest_ids = least.ids;
                if least.ids < backlog.ids / 2 {
                    self.remove(&smallest.clone());
                    self.note_missed(least.due_ms);
                }
            }
        }
        if self.is_full_for(&key) {
            self.note_missed(backlog.due_ms);
        } else {
            self.fewest_ids = self.fewest_ids.min(backlog.ids);
            self.name_bytes = self.name_bytes.saturating_add(key.name.len());
            self.keys.insert(key, Watched { backlog, looked_ms: 0, delete_ms: None });
        }
    }

    pub fn remove(&mut self, key: &KeyName) {
        if self.keys.remove(key).is_some() {
            self.name_bytes = self.name_bytes.saturating_sub(key.name.len());
        }
        if self.keys.is_empty() {
            *self = Self { missed_due_ms: self.missed_due_ms, ..Self::default() };
        }
    }

    /// Lines up every key that is due.
    pub fn gather(&mut self, now_ms: u64) {
        let due = self.keys.iter().filter(|(_, watched)| watched.is_due(now_ms));
        self.queue = due.map(|(key, _)| key.clone()).collect();
        let deletions = self.keys.values().filter_map(|watched| watched.delete_ms);
        self.next_delete_ms = deletions.filter(|delete_ms| *delete_ms > now_ms).min();
    }

    /// For a time in which nothing may be written. The next tick tries again.
    pub fn rest(&mut self) {
        (self.queue, self.next_delete_ms) = Default::default();
    }

    /// The key whose turn it is. One that is about to expire goes first.
    pub fn next(&mut self, now_ms: u64) -> Option<KeyName> {
        if self.next_delete_ms.is_some_and(|delete_ms| delete_ms <= now_ms) {
            self.gather(now_ms);
            let delete_ms = |key: &KeyName| self.keys.get(key)?.delete_ms;
            self.queue.make_contiguous().sort_by_key(|key| delete_ms(key).unwrap_or(u64::MAX));
        }
        self.queue.pop_front()
    }

    /// Ends a key's turn. It gets another if it is still due.
    pub fn put_back(
        &mut self,
        key: KeyName,
        (left, delete_ms): (Backlog, Option<u64>),
        now_ms: u64,
    ) {
        self.note(key.clone(), left);
        let Some(watched) = self.keys.get_mut(&key) else { return };
        (watched.looked_ms, watched.delete_ms) = (now_ms, delete_ms);
        self.next_delete_ms = self.next_delete_ms.into_iter().chain(delete_ms).min();
        if watched.is_due(now_ms) {
            self.queue.push_back(key);
        }
    }

    /// When there is work that can't wait for the next tick.
    pub fn next_event_ms(&self, now_ms: u64) -> Option<u64> {
        if !self.queue.is_empty() {
            return Some(now_ms.saturating_add(1));
        }
        self.next_delete_ms.filter(|delete_ms| delete_ms.saturating_sub(now_ms) < NEAR_MS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_learns_that_it_has_nothing_to_drop_and_searches_no_more() {
        let key = |n: usize| KeyName { database: 0, name: n.to_string().into_bytes().into() };
        let mut list = WatchList::default();
        (0..=MOST_KEYS).for_each(|n| list.note(key(n), Backlog { ids: 300, due_ms: 9 }));
        assert_eq!((list.fewest_ids, list.keys.contains_key(&key(MOST_KEYS))), (300, false));
        list.note(key(7), Backlog { ids: 20, due_ms: 9 });
        list.note(key(MOST_KEYS), Backlog { ids: 300, due_ms: 9 });
        assert!(list.keys.contains_key(&key(MOST_KEYS)) && !list.keys.contains_key(&key(7)));
    }

    #[test]
    fn a_full_list_stays_bounded_and_makes_room_for_a_larger_key() {
        let key = |name: String| KeyName { database: 0, name: name.into_bytes().into() };
        for padding in [0, 1_000] {
            let mut list = WatchList::default();
            for n in 0..2 * MOST_KEYS {
                list.note(key(format!("{n:padding$}")), Backlog { ids: 20, due_ms: 9 });
            }
            assert!(list.keys.len() <= MOST_KEYS && list.name_bytes <= MOST_NAME_BYTES);
            list.note(key("large".into()), Backlog { ids: 1_000, due_ms: 5 });
            list.gather(5);
            assert_eq!([list.next(5), list.next(5)], [Some(key("large".into())), None]);
        }
    }
}
