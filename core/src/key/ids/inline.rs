//! A few ids, packed as the key's string stores them. Every look is a scan.

use super::{Entry, Place, Queue, Record, Summary};
use crate::format::ids::{self as format, InlineEntry};
use crate::format::wire::Reader;
use crate::{Error, Result};

fn scan(packed: &[u8]) -> impl Iterator<Item = InlineEntry<'_>> {
    let mut input = Reader(packed);
    std::iter::from_fn(move || format::read_inline(&mut input))
}

/// It also checks that the bytes are whole entries.
pub fn summary(packed: &[u8]) -> Result<Summary> {
    let mut summary = Summary::default();
    let mut input = Reader(packed);
    while !input.0.is_empty() {
        let Some(entry) = format::read_inline(&mut input) else { return Err(Error::Damaged) };
        summary.count_in(entry.queue, entry.due_ms, entry.forgotten_ms);
    }
    Ok(summary)
}

pub fn get(packed: &[u8], id: &[u8]) -> Result<Option<Record>> {
    // A search through `scan` would add 1% to a take with an id.
    let mut input = Reader(packed);
    while let Some(entry) = format::read_inline(&mut input) {
        if entry.id == id {
            return format::read_record(entry.record).map(Some);
        }
    }
    Ok(None)
}

/// Removes the entries that `is_gone` picks, and returns the summary of the rest.
pub fn remove_if(packed: &mut Vec<u8>, is_gone: impl Fn(&InlineEntry) -> bool) -> Summary {
    let mut summary = Summary::default();
    let mut start = 0;
    loop {
        let mut input = Reader(packed.get(start..).unwrap_or_default());
        let Some(entry) = format::read_inline(&mut input) else { return summary };
        let end = packed.len().saturating_sub(input.0.len());
        if is_gone(&entry) {
            packed.drain(start..end);
        } else {
            summary.count_in(entry.queue, entry.due_ms, entry.forgotten_ms);
            start = end;
        }
    }
}

/// Up to `count` places of `queue`, from `from` on.
pub fn places(packed: &[u8], queue: Queue, from: &Place, count: usize) -> Vec<Place> {
    let in_queue = scan(packed).filter(|entry| entry.queue == queue);
    let places = in_queue.map(|entry| Place { due_ms: entry.due_ms, id: entry.id.to_vec() });
    let mut places: Vec<_> = places.filter(|place| place >= from).collect();
    places.sort_unstable();
    places.truncate(count);
    places
}

pub fn entries(packed: &[u8]) -> Result<Vec<Entry>> {
    let entry = |id: &[u8], record| Entry { id: id.to_vec(), record };
    scan(packed).map(|found| Ok(entry(found.id, format::read_record(found.record)?))).collect()
}
