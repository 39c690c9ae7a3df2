//! Many ids, in a sorted set. Each is two members: its record, found by the id, and its place in
//! a queue, found by time.

use super::{Draft, Entry, MAX_ID_BYTES, Place, Queue, Record};
use crate::format::ids as format;
use crate::{Error, Result};
use std::ops::Range;

/// Adds or removes the two members of `id`.
pub fn change(set: &mut Draft, id: &[u8], record: &Record, is_there: bool) {
    format::members(id, record).into_iter().for_each(|member| set.change(member, is_there));
}

/// If `member` is an id's place in a queue: the range that the id's record will be looked for in.
/// A store whose sets are far away can then fetch the record before it is asked for.
pub fn range_of_record(member: &[u8]) -> Option<Range<Vec<u8>>> {
    let place =
        format::read_place_member(member).filter(|_| member.first() != Some(&format::RECORDS))?;
    let start = format::record_prefix(&place.id);
    let end = [&start[..], &[u8::MAX]].concat();
    Some(start..end)
}

pub fn get(set: &Draft, id: &[u8]) -> Result<Option<Record>> {
    let mut end = format::record_prefix(id);
    end.push(u8::MAX);
    let found = set.list(end.strip_suffix(&[u8::MAX]).unwrap_or_default()..&end, 1).pop();
    found.map(|member| Ok(format::read_record_member(&member)?.1)).transpose()
}

/// Up to `count` places of `queue`, from `from` on.
pub fn places(set: &Draft, queue: Queue, from: &Place, count: usize) -> Result<Vec<Place>> {
    let start = format::place_member(queue, from.due_ms, &from.id);
    let members = set.list(&start..&[format::queue_tag(queue) + 1], count);
    let has_id = |place: &Place| (1..=MAX_ID_BYTES).contains(&place.id.len());
    let read = |member: &[u8]| format::read_place_member(member).filter(has_id);
    members.iter().map(|member| read(member).ok_or(Error::Damaged)).collect()
}

pub fn last_deadline_ms(set: &Draft) -> Option<u64> {
    let tag = format::queue_tag(Queue::Holds);
    format::read_place_member(&set.last(&[tag]..&[tag + 1])?).map(|place| place.due_ms)
}

/// Every id of a set that has at most `count`.
pub fn entries(set: &Draft, count: usize) -> Result<Vec<Entry>> {
    let entry = |(id, record): (&[u8], _)| Entry { id: id.to_vec(), record };
    let members = set.list(&[format::RECORDS]..&[format::RECORDS + 1], count);
    members.iter().map(|member| format::read_record_member(member).map(entry)).collect()
}
