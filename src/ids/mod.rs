//! A key's ids, each with its record. A few lie inside the key's string. More move to a sorted
//! set, where nothing here reads more members than its caller asks for.

mod draft;
mod inline;
mod set;

pub use draft::{Edits, Members};

use crate::error::{Error, Result};
use crate::format::StoredIds;
use crate::state::{Queue, Record, Summary};
use inline::Inline;
use set::Set;
use std::collections::BTreeSet;

pub const MAX_ID_BYTES: usize = 256;

/// The simulations make these small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub most_ids: u32,
    /// With more ids than this, a key becomes a sorted set. It is a string again at a quarter as
    /// many, so that a key near the bound doesn't change its form with every call.
    pub most_inline: u32,
    /// How many keys share the work that one call may do.
    pub keys_in_call: usize,
}

impl Bounds {
    pub const USUAL: Self = Self { most_ids: 1_000_000, most_inline: 16, keys_in_call: 1 };
}

pub struct Entry {
    pub id: Vec<u8>,
    pub record: Record,
}

/// Where an id stands in a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub due_ms: u64,
    pub id: Vec<u8>,
}

impl Place {
    /// Before every id that is due after `ms`.
    pub fn after_ms(ms: u64) -> Self {
        Self { due_ms: ms.saturating_add(1), id: Vec::new() }
    }
}

enum Form<'a> {
    Inline(Inline),
    Set(Box<Set<'a>>),
}

pub struct Ids<'a> {
    summary: Summary,
    form: Form<'a>,
}

impl Default for Ids<'_> {
    #[inline]
    fn default() -> Self {
        Self { summary: Summary::default(), form: Form::Inline(Inline::default()) }
    }
}

impl<'a> Ids<'a> {
    pub fn inline(stored: &[u8]) -> Result<Self> {
        let inline = Inline::new(stored);
        Ok(Self { summary: inline.summary()?, form: Form::Inline(inline) })
    }

    pub fn in_set(summary: Summary, stored: &'a dyn Members) -> Self {
        Self { summary, form: Form::Set(Box::new(Set::new(stored))) }
    }

    #[inline]
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn is_inline(&self) -> bool {
        matches!(self.form, Form::Inline(_))
    }

    pub fn get(&self, id: &[u8]) -> Result<Option<Record>> {
        match &self.form {
            Form::Inline(inline) => inline.get(id),
            Form::Set(set) => set.get(id),
        }
    }

    /// `id` must not be there yet.
    pub fn insert(&mut self, id: &[u8], record: &Record) {
        match &mut self.form {
            Form::Inline(inline) => inline.insert(id, record),
            Form::Set(set) => set.insert(id, record),
        }
        let (queue, due_ms) = record.place();
        self.summary.count_in(queue, due_ms, record.forgotten_ms());
    }

    /// `record` must be what is there under `id`.
    pub fn remove(&mut self, id: &[u8], record: &Record) {
        match &mut self.form {
            Form::Inline(inline) => self.summary = inline.remove_if(|entry| entry.id == id),
            Form::Set(set) => {
                let (queue, due_ms) = record.place();
                set.remove(id, record);
                self.summary.count_out(queue, due_ms);
                let summary = &mut self.summary;
                let was_last = queue == Queue::Holds && due_ms == summary.last_deadline_ms;
                if was_last && summary.holds > 0 && due_ms > summary.holds_due_ms {
                    summary.last_deadline_ms = set.last_deadline_ms().unwrap_or(due_ms);
                }
            }
        }
    }

    /// Up to `count` places of `queue`, from `from` on.
    pub fn places(&self, queue: Queue, from: &Place, count: usize) -> Result<Vec<Place>> {
        match &self.form {
            _ if count == 0 || self.summary.earliest_due_ms(queue).is_none() => Ok(Vec::new()),
            Form::Inline(inline) => Ok(inline.places(queue, from, count)),
            Form::Set(set) => set.places(queue, from, count),
        }
    }

    /// The ids at `places` of `queue`.
    pub fn entries_at(&self, queue: Queue, places: Vec<Place>) -> Result<Vec<Entry>> {
        let entries = places.into_iter().map(|Place { due_ms, id }| {
            let record = self.get(&id)?.filter(|record| record.place() == (queue, due_ms));
            Ok(Entry { id, record: record.ok_or(Error::Damaged)? })
        });
        entries.collect()
    }

    /// Up to `count` ids from the front of `queue` that are due by `by_ms`.
    pub fn due(&mut self, queue: Queue, by_ms: u64, count: usize) -> Result<Vec<Entry>> {
        if self.summary.earliest_due_ms(queue).is_none_or(|due_ms| due_ms > by_ms) {
            return Ok(Vec::new());
        }
        let mut places = self.places(queue, &Place::default(), count)?;
        let first_ms = places.first().ok_or(Error::Damaged)?.due_ms;
        match queue {
            Queue::Holds => self.summary.holds_due_ms = first_ms,
            Queue::Kept => self.summary.kept_due_ms = first_ms,
        }
        places.retain(|place| place.due_ms <= by_ms);
        self.entries_at(queue, places)
    }

    /// Forgets up to `count` ids that are no holds and are due by `by_ms`; of inline ones, all.
    /// Says whether there were any.
    pub fn forget_due(&mut self, by_ms: u64, count: usize) -> Result<bool> {
        let before = self.summary.ids;
        if let Form::Inline(inline) = &mut self.form {
            self.summary = inline.remove_if(|one| one.queue == Queue::Kept && one.due_ms <= by_ms);
        }
        for entry in self.due(Queue::Kept, by_ms, count)? {
            self.remove(&entry.id, &entry.record);
        }
        Ok(self.summary.ids < before)
    }

    /// Notes that every hold with a deadline up to `through_ms` has given its units back, which
    /// leaves `open_holds`. Only a set has so many that it keeps them for a later clean-up.
    pub fn mark_returned(&mut self, through_ms: u64, open_holds: u32) {
        debug_assert!(!self.is_inline());
        self.summary.returned_through_ms = through_ms;
        self.summary.returned = self.summary.holds.saturating_sub(open_holds);
    }

    /// Moves the ids to the form that suits their number.
    pub fn choose_form(&mut self, bounds: Bounds) -> Result<()> {
        static NO_MEMBERS: BTreeSet<Vec<u8>> = BTreeSet::new();
        let Summary { ids, returned, .. } = self.summary;
        let (entries, mut moved) = match &self.form {
            Form::Inline(inline) if ids > bounds.most_inline => {
                (inline.entries()?, Self::in_set(Summary::default(), &NO_MEMBERS))
            }
            Form::Set(set) if ids <= bounds.most_inline / 4 && returned == 0 => {
                (set.entries(bounds.most_inline as usize)?, Self::default())
            }
            Form::Inline(_) | Form::Set(_) => return Ok(()),
        };
        entries.iter().for_each(|entry| moved.insert(&entry.id, &entry.record));
        if moved.summary.ids != ids {
            return Err(Error::Damaged);
        }
        *self = moved;
        Ok(())
    }

    /// What the header is to say of them.
    #[inline]
    pub fn stored(&self) -> StoredIds<'_> {
        match &self.form {
            _ if self.summary.ids == 0 => StoredIds::None,
            Form::Inline(inline) => StoredIds::Inline(inline.as_bytes()),
            Form::Set(_) => StoredIds::InSet(&self.summary),
        }
    }

    /// The changes to the sorted set, or `None` if the key is to be a string.
    #[inline]
    pub fn take_edits(&mut self) -> Option<Edits> {
        match &mut self.form {
            Form::Set(set) if self.summary.ids > 0 => Some(set.take_edits()),
            Form::Set(_) | Form::Inline(_) => None,
        }
    }
}
