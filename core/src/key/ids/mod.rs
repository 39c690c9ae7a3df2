//! A key's ids, each with its record. A few lie inside the key's string. More move to a sorted
//! set, where nothing here reads more members than its caller asks for.

mod draft;
mod inline;
mod set;
mod summary;

pub use draft::{Edits, Members};
pub use set::range_of_record;
pub use summary::Summary;

use super::{Queue, Record};
use crate::format::ids as format;
use crate::{Error, Expiry, Result, Time, Wait};
use draft::Draft;
use std::collections::BTreeSet;

pub const MAX_ID_BYTES: usize = 256;

/// The bounds within which a key is kept. The default is the module's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub most_ids: u32,
    /// With more ids than this, a key becomes a sorted set. It is a string again at a quarter as
    /// many, so that a key near the bound doesn't change its form with every call.
    pub most_inline: u32,
    /// An expiry is rounded up to the last millisecond of a grid with this step, a power of two.
    /// So a busy key's expiry seldom changes, which spares most writes that work.
    pub expiry_grid_ms: u32,
    /// How many keys share the holds that one call may read.
    pub(crate) keys_with_backlog: u16,
    /// Whether this key is among those that clean up a little in any case.
    pub(crate) has_share: bool,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            most_ids: 1_000_000,
            most_inline: 16,
            expiry_grid_ms: 512,
            keys_with_backlog: 1,
            has_share: true,
        }
    }
}

impl Bounds {
    /// The expiry of a key whose state matters through `ends_ms`.
    pub fn expiry_after(&self, ends_ms: u64) -> Expiry {
        /// Far beyond any date, and far from where a server's sums overflow.
        const LATEST_MS: u64 = 1 << 52;
        Expiry::AtMs(ends_ms.min(LATEST_MS) | u64::from(self.expiry_grid_ms.saturating_sub(1)))
    }
}

/// What a key that keeps its ids in a sorted set has left for the clean-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub ids: u32,
    /// No hold expires and no id is forgotten before this.
    pub due_ms: u64,
}

impl Backlog {
    /// How long a large key's own TTL outlasts its state. The clean-up drops the ids as soon as they
    /// are over, and must get there before the server does, even if that pauses for a while.
    pub const GRACE_MS: u64 = 3_000;

    /// Such a key misses the processor's caches, and would stall a server that freed it in one go.
    pub fn is_large(&self) -> bool {
        self.ids > 4_096
    }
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

/// `add`, `replace` and clearing a sorted set mark the key for writing. `insert` and `remove` don't:
/// they are for what time does, which is stored with the next write.
///
/// The *header* is the key's encoded state: its string, or the first member of its sorted set.
#[derive(Default)]
pub struct Ids<'a> {
    pub bounds: Bounds,
    summary: Summary,
    /// The entries in the header. There are none if there is a set.
    packed: Vec<u8>,
    set: Option<Box<Draft<'a>>>,
    pub(super) is_changed: bool,
    pub(super) has_new_id: bool,
}

impl<'a> Ids<'a> {
    pub fn restore_inline(&mut self, stored: &[u8]) -> Result<()> {
        // With room for the id that a take adds.
        self.packed = crate::format::wire::with_room(stored, 96);
        inline::summary(stored).map(|summary| self.summary = summary)
    }

    pub fn restore_set(&mut self, summary: Summary, header: Vec<u8>, stored: &'a dyn Members) {
        self.summary = summary;
        self.set = Some(Draft::new(stored, Some(header)));
    }

    pub fn is_empty(&self) -> bool {
        self.summary.ids == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.summary.ids >= self.bounds.most_ids
    }

    pub(super) fn is_large(&self) -> bool {
        self.backlog().is_some_and(|backlog| backlog.is_large())
    }

    /// Remembers an id that is new to the key.
    pub(super) fn add(&mut self, id: &[u8], record: &Record) {
        self.insert(id, record);
        self.is_changed = true;
        self.has_new_id = true;
    }

    /// Puts `new` in the place of `old`, unless its time is over already.
    pub fn replace(&mut self, id: &[u8], old: &Record, new: &Record, now: Time) {
        self.remove(id, old);
        if new.forgotten_ms() > now.ms() {
            self.insert(id, new);
        }
        self.is_changed = true;
    }

    /// Forgets them all. A sorted set is slow to expire, so getting rid of one is worth a write.
    pub(super) fn clear(&mut self) {
        self.is_changed |= !self.is_inline();
        (self.summary, self.packed, self.set) = Default::default();
    }

    /// `None` unless the ids are in a sorted set.
    pub fn backlog(&self) -> Option<Backlog> {
        self.set.as_ref()?;
        let due = [Queue::Holds, Queue::Kept, Queue::Lasting]
            .map(|queue| self.summary.earliest_due_ms(queue));
        Some(Backlog { ids: self.summary.ids, due_ms: due.into_iter().flatten().min()? })
    }

    /// Up to `count` live holds from `from` on, by deadline.
    pub fn live_holds(&self, from: &Place, count: usize, now: Time) -> Result<Vec<Entry>> {
        let live = Place::after_ms(now.ms());
        self.entries_at(Queue::Holds, self.places(Queue::Holds, from.max(&live), count)?)
    }

    /// How long until the next live hold expires.
    pub fn next_expiry(&self, now: Time) -> Result<Wait> {
        let next = self.places(Queue::Holds, &Place::after_ms(now.ms()), 1)?;
        Ok(next.first().map_or(Wait::Never, |hold| Wait::until(hold.due_ms, now)))
    }

    /// Up to `count` holds that are past their deadline and still have their units.
    pub(super) fn overdue_holds(&self, count: usize, now: Time) -> Result<Vec<Place>> {
        if self.summary.open_holds() == 0 || self.summary.holds_due_ms > now.ms() {
            return Ok(Vec::new());
        }
        let from = Place::after_ms(self.summary.returned_through_ms);
        let mut holds = self.places(Queue::Holds, &from, count)?;
        holds.retain(|hold| hold.due_ms <= now.ms());
        Ok(holds)
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn is_inline(&self) -> bool {
        self.set.is_none()
    }

    pub fn get(&self, id: &[u8]) -> Result<Option<Record>> {
        if let Some(set) = &self.set { set::get(set, id) } else { inline::get(&self.packed, id) }
    }

    /// `id` must not be there yet.
    pub(super) fn insert(&mut self, id: &[u8], record: &Record) {
        match &mut self.set {
            None => format::write_inline(id, record, &mut self.packed),
            Some(set) => set::change(set, id, record, true),
        }
        let (queue, due_ms) = record.place();
        self.summary.count_in(queue, due_ms, record.forgotten_ms());
    }

    /// `record` must be what is there under `id`.
    pub(super) fn remove(&mut self, id: &[u8], record: &Record) {
        if let Some(set) = &mut self.set {
            set::change(set, id, record, false);
            self.summary.count_out(record.place(), || set::last_deadline_ms(set));
        } else {
            self.summary = inline::remove_if(&mut self.packed, |entry| entry.id == id);
        }
    }

    /// Up to `count` places of `queue`, from `from` on.
    pub(super) fn places(&self, queue: Queue, from: &Place, count: usize) -> Result<Vec<Place>> {
        match &self.set {
            _ if count == 0 || self.summary.earliest_due_ms(queue).is_none() => Ok(Vec::new()),
            None => Ok(inline::places(&self.packed, queue, from, count)),
            Some(set) => set::places(set, queue, from, count),
        }
    }

    /// The ids at `places` of `queue`.
    pub(super) fn entries_at(&self, queue: Queue, places: Vec<Place>) -> Result<Vec<Entry>> {
        let entries = places.into_iter().map(|Place { due_ms, id }| {
            let record = self.get(&id)?.filter(|record| record.place() == (queue, due_ms));
            Ok(Entry { id, record: record.ok_or(Error::Damaged)? })
        });
        entries.collect()
    }

    /// Up to `count` ids from the front of `queue` that are due by `by_ms`.
    pub(super) fn due(&mut self, queue: Queue, by_ms: u64, count: usize) -> Result<Vec<Entry>> {
        if self.summary.earliest_due_ms(queue).is_none_or(|due_ms| due_ms > by_ms) {
            return Ok(Vec::new());
        }
        let mut places = self.places(queue, &Place::default(), count)?;
        let first_ms = places.first().ok_or(Error::Damaged)?.due_ms;
        match queue {
            Queue::Holds => self.summary.holds_due_ms = first_ms,
            Queue::Kept => self.summary.kept_due_ms = first_ms,
            Queue::Lasting => self.summary.lasting_due_ms = first_ms,
        }
        places.retain(|place| place.due_ms <= by_ms);
        self.entries_at(queue, places)
    }

    /// Forgets up to `count` ids that are no holds and are due by `by_ms`; of inline ones, all.
    /// Says whether there were any.
    pub(super) fn forget_due(&mut self, by_ms: u64, count: usize) -> Result<bool> {
        let before = self.summary.ids;
        if self.is_inline() {
            let is_due =
                |entry: &format::InlineEntry| entry.queue != Queue::Holds && entry.due_ms <= by_ms;
            self.summary = inline::remove_if(&mut self.packed, is_due);
        }
        let mut due = self.due(Queue::Kept, by_ms, count)?;
        if self.summary.lasting > 0 && due.len() < count {
            due.extend(self.due(Queue::Lasting, by_ms, count - due.len())?);
        }
        due.iter().for_each(|entry| self.remove(&entry.id, &entry.record));
        Ok(self.summary.ids < before)
    }

    /// Notes that every hold with a deadline up to `through_ms` has given its units back, which
    /// leaves `open_holds`. Only a set has so many that it keeps them for a later clean-up.
    pub(super) fn mark_returned(&mut self, through_ms: u64, open_holds: u32) {
        debug_assert!(!self.is_inline());
        self.summary.returned_through_ms = through_ms;
        self.summary.returned = self.summary.holds.saturating_sub(open_holds);
    }

    /// Moves the ids to the form that suits their number.
    pub(super) fn choose_form(&mut self) -> Result<()> {
        static NO_MEMBERS: BTreeSet<Vec<u8>> = BTreeSet::new();
        let Summary { ids, returned, .. } = self.summary;
        let most_inline = self.bounds.most_inline;
        let is_few = ids <= most_inline / 4 && returned == 0;
        let entries = match &self.set {
            None if ids > most_inline => inline::entries(&self.packed)?,
            Some(set) if is_few => set::entries(set, most_inline as usize)?,
            _ => return Ok(()),
        };
        self.set = self.is_inline().then(|| Draft::new(&NO_MEMBERS, None));
        (self.summary, self.packed) = Default::default();
        entries.iter().for_each(|entry| self.insert(&entry.id, &entry.record));
        if self.summary.ids == ids { Ok(()) } else { Err(Error::Damaged) }
    }

    /// The entries that the header is to hold.
    pub fn packed(&self) -> &[u8] {
        &self.packed
    }

    /// The sorted set, or `None` if the key is to be a string.
    pub fn set(&mut self) -> Option<&mut Draft<'a>> {
        self.set.as_deref_mut().filter(|_| self.summary.ids > 0)
    }
}
