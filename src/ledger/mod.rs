//! The ledger of ids and holds: an amount under an id, with a deadline. It serves every rule.
//!
//! Each id is two members of one ordered set: its record, found by the id, and its place in a
//! queue, found by time.

mod draft;
mod record;
mod summary;

pub use draft::{Edits, Members};
pub use record::{Queue, Record, Status};
pub use summary::Summary;

use crate::error::{Error, Result};
use draft::Draft;

pub const MAX_IDS: u32 = 1_000_000;
pub const MAX_ID_BYTES: usize = 256;

pub struct Entry {
    pub id: Vec<u8>,
    pub record: Record,
}

pub struct Ledger<'a> {
    pub summary: Summary,
    pub max_ids: u32,
    stored: &'a dyn Members,
    /// Boxed, so that a key without ids pays next to nothing for it.
    draft: Option<Box<Draft>>,
}

impl<'a> Ledger<'a> {
    #[inline]
    pub fn new(summary: Summary, stored: &'a dyn Members) -> Self {
        Self { summary, max_ids: MAX_IDS, stored, draft: None }
    }

    pub fn is_full(&self) -> bool {
        self.summary.ids >= self.max_ids
    }

    pub fn get(&mut self, id: &[u8]) -> Result<Option<Record>> {
        let prefix = record::prefix(id).0;
        let member = self.draft.get_or_insert_default().first(self.stored, &prefix, &prefix);
        member.map(|member| Record::decode(&member, prefix.len()).ok_or(Error::Damaged)).transpose()
    }

    /// `id` must not be in the ledger.
    pub fn insert(&mut self, id: &[u8], record: &Record) {
        let draft = self.draft.get_or_insert_default();
        record.members(id).into_iter().for_each(|member| draft.add(member));
        self.summary.count_in(record);
    }

    /// `record` must be what the ledger has under `id`.
    pub fn remove(&mut self, id: &[u8], record: &Record) {
        let draft = self.draft.get_or_insert_default();
        record.members(id).into_iter().for_each(|member| draft.remove(member));
        self.summary.count_out(record);
        if self.summary.holds > 0 && record.place() == (Queue::Holds, self.summary.last_deadline_ms)
        {
            let last = draft.tail(self.stored, Queue::Holds as u8);
            let deadline_ms =
                last.as_deref().and_then(record::read_place).map(|(due_ms, _)| due_ms);
            self.summary.last_deadline_ms = deadline_ms.unwrap_or(record.ends_ms);
        }
    }

    /// The first entry of `queue`, if it is due by `by_ms`.
    pub fn next_due(&mut self, queue: Queue, by_ms: u64) -> Result<Option<Entry>> {
        if self.summary.earliest_due_ms(queue).is_none_or(|due_ms| due_ms > by_ms) {
            return Ok(None);
        }
        let head = self.draft.get_or_insert_default().head(self.stored, queue as u8);
        let (due_ms, id) = head.as_deref().and_then(record::read_place).ok_or(Error::Damaged)?;
        match queue {
            Queue::Holds => self.summary.holds_due_ms = due_ms,
            Queue::Kept => self.summary.kept_due_ms = due_ms,
        }
        (due_ms <= by_ms).then(|| self.entry(queue, due_ms, id)).transpose()
    }

    /// Up to `count` holds whose deadline is after `now_ms`, soonest first.
    pub fn live_holds(&mut self, now_ms: u64, count: usize) -> Result<Vec<Entry>> {
        let mut bound = record::place(Queue::Holds, now_ms.saturating_add(1), b"");
        let mut holds = Vec::new();
        while holds.len() < count
            && let Some(member) =
                self.draft.get_or_insert_default().first(self.stored, &[Queue::Holds as u8], &bound)
        {
            let (due_ms, id) = record::read_place(&member).ok_or(Error::Damaged)?;
            holds.push(self.entry(Queue::Holds, due_ms, id)?);
            bound = draft::successor(&member);
        }
        Ok(holds)
    }

    fn entry(&mut self, queue: Queue, due_ms: u64, id: &[u8]) -> Result<Entry> {
        let record = self.get(id)?.filter(|record| record.place() == (queue, due_ms));
        Ok(Entry { id: id.to_vec(), record: record.ok_or(Error::Damaged)? })
    }

    /// From here on, nothing charged so far is refunded.
    pub fn begin_era(&mut self) {
        self.summary.era = self.summary.era.saturating_add(1);
        self.summary.held = 0;
    }

    /// The changes so far. They don't matter if no id is left: the whole set goes then.
    pub fn take_edits(&mut self) -> Edits {
        self.draft.take().map(|draft| draft.into_edits()).unwrap_or_default()
    }
}
