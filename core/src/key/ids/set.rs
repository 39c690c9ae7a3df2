//! Many ids, in a sorted set. Each is two members: its record, found by the id, and its place in
//! a queue, found by time.

use super::draft::{Draft, Edits, Members};
use super::{Entry, Place};
use crate::format::ids as format;
use crate::key::{Queue, Record};
use crate::{Error, Result};

pub struct Set<'a>(Draft<'a>);

/// What every member that starts with `tag` is below.
fn after(tag: u8) -> [u8; 1] {
    [tag.saturating_add(1)]
}

impl<'a> Set<'a> {
    pub fn new(stored: &'a dyn Members) -> Self {
        Self(Draft::new(stored))
    }

    pub fn get(&self, id: &[u8]) -> Result<Option<Record>> {
        let start = format::record_prefix(id).0;
        let end = [&start[..], &[u8::MAX]].concat();
        let found = self.0.list(&start..&end, 1).pop();
        found
            .map(|member| format::read_record_member(&member).map(|(_, record)| record))
            .transpose()
    }

    pub fn insert(&mut self, id: &[u8], record: &Record) {
        format::members(id, record).into_iter().for_each(|member| self.0.add(member));
    }

    pub fn remove(&mut self, id: &[u8], record: &Record) {
        format::members(id, record).into_iter().for_each(|member| self.0.remove(member));
    }

    /// Up to `count` places of `queue`, from `from` on.
    pub fn places(&self, queue: Queue, from: &Place, count: usize) -> Result<Vec<Place>> {
        let start = format::place_member(queue, from.due_ms, &from.id);
        let members = self.0.list(&start..&after(format::queue_tag(queue)), count);
        let places = members.iter().map(|member| {
            let (due_ms, id) = format::read_place_member(member).ok_or(Error::Damaged)?;
            if (1..=super::MAX_ID_BYTES).contains(&id.len()) {
                return Ok(Place { due_ms, id: id.to_vec() });
            }
            Err(Error::Damaged)
        });
        places.collect()
    }

    pub fn last_deadline_ms(&self) -> Option<u64> {
        let tag = format::queue_tag(Queue::Holds);
        format::read_place_member(&self.0.last(&[tag]..&after(tag))?).map(|(due_ms, _)| due_ms)
    }

    /// Every id of a set that has at most `count`.
    pub fn entries(&self, count: usize) -> Result<Vec<Entry>> {
        let members = self.0.list(&[format::RECORDS]..&after(format::RECORDS), count);
        let entries = members.iter().map(|member| {
            format::read_record_member(member).map(|(id, record)| Entry { id: id.to_vec(), record })
        });
        entries.collect()
    }

    pub fn take_edits(&mut self) -> Edits {
        self.0.take_edits()
    }
}
