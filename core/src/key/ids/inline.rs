//! A few ids, packed as the key's string stores them. Every look is a scan.

use super::{Entry, Place};
use crate::format::ids::{self as format, InlineEntry};
use crate::format::wire::Reader;
use crate::key::{Queue, Record, Summary};
use crate::{Error, Result};

#[derive(Default)]
pub struct Inline(Vec<u8>);

impl Inline {
    pub fn new(stored: &[u8]) -> Self {
        // With room for the id that a take adds.
        let mut bytes = Vec::with_capacity(stored.len().saturating_add(128));
        bytes.extend_from_slice(stored);
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn scan(&self) -> impl Iterator<Item = InlineEntry<'_>> {
        let mut input = Reader(&self.0);
        std::iter::from_fn(move || format::read_inline(&mut input))
    }

    /// It also checks that the bytes are whole entries.
    pub fn summary_of(stored: &[u8]) -> Result<Summary> {
        let (mut summary, mut input) = (Summary::default(), Reader(stored));
        while !input.0.is_empty() {
            let Some(entry) = format::read_inline(&mut input) else { return Err(Error::Damaged) };
            summary.count_in(entry.queue, entry.due_ms, entry.forgotten_ms);
        }
        Ok(summary)
    }

    pub fn get(&self, id: &[u8]) -> Result<Option<Record>> {
        // A search through `scan` would add 1% to a take with an id.
        let mut input = Reader(&self.0);
        while let Some(entry) = format::read_inline(&mut input) {
            if entry.id == id {
                return format::read_record(entry.record).map(Some);
            }
        }
        Ok(None)
    }

    pub fn insert(&mut self, id: &[u8], record: &Record) {
        format::write_inline(id, record, &mut self.0);
    }

    /// Removes the entries that `is_gone` picks, and returns the summary of the rest.
    pub fn remove_if(&mut self, is_gone: impl Fn(&InlineEntry) -> bool) -> Summary {
        let (mut summary, mut start) = (Summary::default(), 0);
        loop {
            let mut input = Reader(self.0.get(start..).unwrap_or_default());
            let Some(entry) = format::read_inline(&mut input) else { return summary };
            let end = self.0.len().saturating_sub(input.0.len());
            if is_gone(&entry) {
                self.0.drain(start..end);
            } else {
                summary.count_in(entry.queue, entry.due_ms, entry.forgotten_ms);
                start = end;
            }
        }
    }

    /// Up to `count` places of `queue`, from `from` on.
    pub fn places(&self, queue: Queue, from: &Place, count: usize) -> Vec<Place> {
        let in_queue = self.scan().filter(|entry| entry.queue == queue);
        let places = in_queue.map(|entry| Place { due_ms: entry.due_ms, id: entry.id.to_vec() });
        let mut places: Vec<_> = places.filter(|place| place >= from).collect();
        places.sort_unstable();
        places.truncate(count);
        places
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entries = self.scan().map(|entry| {
            Ok(Entry { id: entry.id.to_vec(), record: format::read_record(entry.record)? })
        });
        entries.collect()
    }
}
