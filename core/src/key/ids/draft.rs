//! An ordered set of byte strings, seen with changes that are not written yet.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

/// The stored set. Finding a place in it takes O(log n), and each step from there O(1).
pub trait Members {
    /// Shows `visit` each member from `start` on, in order, until it returns false.
    fn visit_from(&self, start: &[u8], visit: &mut dyn FnMut(&[u8]) -> bool);
    /// The last member that is below `end`.
    fn last_before(&self, end: &[u8]) -> Option<Vec<u8>>;
}

impl Members for BTreeSet<Vec<u8>> {
    fn visit_from(&self, start: &[u8], visit: &mut dyn FnMut(&[u8]) -> bool) {
        self.range::<[u8], _>((Included(start), Unbounded)).all(|member| visit(member));
    }

    fn last_before(&self, end: &[u8]) -> Option<Vec<u8>> {
        self.range::<[u8], _>((Unbounded, Excluded(end))).next_back().cloned()
    }
}

#[derive(Debug, Default)]
pub struct Edits {
    pub add: Vec<Vec<u8>>,
    pub remove: Vec<Vec<u8>>,
}

/// A stored member that is removed and added again is in both sets.
pub struct Draft<'a> {
    stored: &'a dyn Members,
    added: BTreeSet<Vec<u8>>,
    removed: BTreeSet<Vec<u8>>,
}

impl<'a> Draft<'a> {
    pub fn new(stored: &'a dyn Members) -> Self {
        Self { stored, added: BTreeSet::new(), removed: BTreeSet::new() }
    }

    pub fn add(&mut self, member: Vec<u8>) {
        self.added.insert(member);
    }

    pub fn remove(&mut self, member: Vec<u8>) {
        if !self.added.remove(&member) {
            self.removed.insert(member);
        }
    }

    /// The first `count` members in `range`.
    pub fn list(&self, range: Range<&[u8]>, count: usize) -> Vec<Vec<u8>> {
        let mut members = Vec::new();
        let mut collect = |member: &[u8], is_gone: bool, most: usize| {
            if member < range.end && !is_gone {
                members.push(member.to_vec());
            }
            member < range.end && members.len() < most
        };
        self.stored.visit_from(range.start, &mut |member| {
            collect(member, self.removed.contains(member), count)
        });
        self.added.visit_from(range.start, &mut |member| collect(member, false, usize::MAX));
        members.sort_unstable();
        members.truncate(count);
        members
    }

    /// The last member in `range`.
    pub fn last(&self, range: Range<&[u8]>) -> Option<Vec<u8>> {
        let mut last = self.stored.last_before(range.end);
        while let Some(gone) = last.take_if(|member| self.removed.contains(member)) {
            last = self.stored.last_before(&gone);
        }
        last.max(self.added.last_before(range.end))
            .filter(|member| member.as_slice() >= range.start)
    }

    pub fn take_edits(&mut self) -> Edits {
        let (added, mut removed) =
            (std::mem::take(&mut self.added), std::mem::take(&mut self.removed));
        let add = added.into_iter().filter(|member| !removed.remove(member)).collect();
        Edits { add, remove: removed.into_iter().collect() }
    }
}
