//! An ordered set of byte strings, seen with changes that are not written yet.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;

/// The stored set. Finding a place in it takes O(log n), and each step from there O(1).
pub trait Members {
    /// Shows `visit` each member of `range`, in order, until it returns false.
    fn visit(&self, range: Range<&[u8]>, visit: &mut dyn FnMut(&[u8]) -> bool);
    /// The last member of `range`.
    fn last_in(&self, range: Range<&[u8]>) -> Option<Vec<u8>>;
}

impl Members for BTreeSet<Vec<u8>> {
    fn visit(&self, range: Range<&[u8]>, visit: &mut dyn FnMut(&[u8]) -> bool) {
        self.range::<[u8], _>((Included(range.start), Excluded(range.end)))
            .all(|member| visit(member));
    }

    fn last_in(&self, range: Range<&[u8]>) -> Option<Vec<u8>> {
        self.range::<[u8], _>((Included(range.start), Excluded(range.end))).next_back().cloned()
    }
}

#[derive(Debug, Default)]
pub struct Edits {
    pub add: Vec<Vec<u8>>,
    pub remove: Vec<Vec<u8>>,
}

pub struct Draft<'a> {
    stored: &'a dyn Members,
    /// The stored set's first member, if there is a stored set.
    header: Option<Vec<u8>>,
    /// The members that were added (`true`) or removed (`false`) since the set was stored.
    changes: BTreeMap<Vec<u8>, bool>,
}

impl<'a> Draft<'a> {
    pub fn new(stored: &'a dyn Members, header: Option<Vec<u8>>) -> Box<Self> {
        Box::new(Self { stored, header, changes: BTreeMap::new() })
    }

    /// Adds or removes `member`. One change undoes the other.
    pub fn change(&mut self, member: Vec<u8>, is_there: bool) {
        if self.changes.remove(&member) != Some(!is_there) {
            self.changes.insert(member, is_there);
        }
    }

    fn added(&self, range: Range<&[u8]>) -> impl DoubleEndedIterator<Item = &Vec<u8>> {
        let changes = self.changes.range::<[u8], _>((Included(range.start), Excluded(range.end)));
        changes.filter_map(|(member, is_there)| is_there.then_some(member))
    }

    /// The first `count` members in `range`.
    pub fn list(&self, range: Range<&[u8]>, count: usize) -> Vec<Vec<u8>> {
        let mut members = Vec::new();
        self.stored.visit(range.clone(), &mut |member| {
            if !self.changes.contains_key(member) {
                members.push(member.to_vec());
            }
            members.len() < count
        });
        members.extend(self.added(range).take(count).cloned());
        members.sort_unstable();
        members.truncate(count);
        members
    }

    /// The last member in `range`.
    pub fn last(&self, range: Range<&[u8]>) -> Option<Vec<u8>> {
        let mut last = self.stored.last_in(range.clone());
        while let Some(gone) = last.take_if(|member| self.changes.contains_key(member)) {
            last = self.stored.last_in(range.start..&gone);
        }
        last.max(self.added(range).next_back().cloned())
    }

    /// What makes the stored set this one, with `header` as its first member.
    pub fn take_edits(&mut self, header: Vec<u8>) -> Edits {
        let mut edits = Edits::default();
        for (member, is_there) in std::mem::take(&mut self.changes) {
            if is_there { edits.add.push(member) } else { edits.remove.push(member) }
        }
        if self.header.as_ref() != Some(&header) {
            edits.add.push(header);
            edits.remove.extend(self.header.take());
        }
        edits
    }
}
