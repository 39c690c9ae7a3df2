//! An ordered set of byte strings, seen with changes that are not written yet.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

/// The stored set. Each look-up takes O(log n).
pub trait Members {
    /// The first member that is not below `bound`.
    fn first_from(&self, bound: &[u8]) -> Option<Vec<u8>>;
    /// The last member that is below `bound`.
    fn last_before(&self, bound: &[u8]) -> Option<Vec<u8>>;
}

impl Members for BTreeSet<Vec<u8>> {
    fn first_from(&self, bound: &[u8]) -> Option<Vec<u8>> {
        self.range::<[u8], _>((Included(bound), Unbounded)).next().cloned()
    }

    fn last_before(&self, bound: &[u8]) -> Option<Vec<u8>> {
        self.range::<[u8], _>((Unbounded, Excluded(bound))).next_back().cloned()
    }
}

#[derive(Debug, Default)]
pub struct Edits {
    pub add: Vec<Vec<u8>>,
    pub remove: Vec<Vec<u8>>,
}

/// A stored member that is removed and added again is in both sets.
#[derive(Default)]
pub struct Draft {
    added: BTreeSet<Vec<u8>>,
    removed: BTreeSet<Vec<u8>>,
    /// The first stored member under each one-byte prefix that was asked for, past those removed
    /// by then. Without it, emptying a queue would pass over the removed members again and again.
    heads: Vec<(u8, Option<Vec<u8>>)>,
}

/// The least byte string above `member`.
pub fn successor(member: &[u8]) -> Vec<u8> {
    [member, &[0]].concat()
}

impl Draft {
    pub fn add(&mut self, member: Vec<u8>) {
        self.added.insert(member);
    }

    pub fn remove(&mut self, member: Vec<u8>) {
        if !self.added.remove(&member) {
            self.removed.insert(member);
        }
    }

    /// The first member from `bound` on, if it starts with `prefix`.
    pub fn first(&self, stored: &dyn Members, prefix: &[u8], bound: &[u8]) -> Option<Vec<u8>> {
        self.or_added(self.surviving(stored, prefix, stored.first_from(bound)), prefix, bound)
    }

    /// The first member that starts with `tag`.
    pub fn head(&mut self, stored: &dyn Members, tag: u8) -> Option<Vec<u8>> {
        let known = self.heads.iter().position(|(other, _)| *other == tag);
        let start =
            known.map_or_else(|| stored.first_from(&[tag]), |row| self.heads.swap_remove(row).1);
        let head = self.surviving(stored, &[tag], start);
        self.heads.push((tag, head.clone()));
        self.or_added(head, &[tag], &[tag])
    }

    /// The last member that starts with `tag`.
    pub fn tail(&self, stored: &dyn Members, tag: u8) -> Option<Vec<u8>> {
        let (end, tagged) =
            ([tag.saturating_add(1)], |member: &Vec<u8>| member.starts_with(&[tag]));
        let mut last = stored.last_before(&end).filter(tagged);
        while let Some(gone) = last.take_if(|member| self.removed.contains(member)) {
            last = stored.last_before(&gone).filter(tagged);
        }
        last.max(self.added.last_before(&end).filter(tagged))
    }

    fn surviving(
        &self,
        stored: &dyn Members,
        prefix: &[u8],
        mut next: Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        while let Some(member) = next.filter(|member| member.starts_with(prefix)) {
            if !self.removed.contains(&member) {
                return Some(member);
            }
            next = stored.first_from(&successor(&member));
        }
        None
    }

    fn or_added(&self, stored: Option<Vec<u8>>, prefix: &[u8], bound: &[u8]) -> Option<Vec<u8>> {
        let added = self.added.first_from(bound).filter(|member| member.starts_with(prefix));
        stored.into_iter().chain(added).min()
    }

    pub fn into_edits(mut self) -> Edits {
        let add = self.added.into_iter().filter(|member| !self.removed.remove(member)).collect();
        Edits { add, remove: self.removed.into_iter().collect() }
    }
}
