//! From stored bytes to keys that a decision can work on, and back to what must be written.

use super::{Backlog, Bounds, Edits, Key, Members, lifetime};
use crate::{Error, Expiry, Result, Time, ensure, format, invalid};
use smallvec::SmallVec;

/// The instants of `sliding` logs that one call may have to walk: a full log on each of 1,000 keys.
const MOST_INSTANTS: u64 = 4_096_000;

/// Working out one idle window of a history takes about as long as walking so many instants.
const INSTANTS_FOR_A_WINDOW: u64 = 50;

/// In a call on many keys, only so many clean up unasked. The background does that for the others.
const MOST_KEYS_THAT_CLEAN: usize = 32;

/// One key of a store, as it stands.
pub trait Snapshot {
    /// [`Error::WrongType`] for a key that is neither a string nor a sorted set.
    fn value(&self) -> Result<StoredValue<'_>>;
    /// The Unix millisecond at which the key expires.
    fn expires_ms(&self) -> Option<u64>;

    /// The value of a string, or `None` for a missing key.
    #[inline(always)]
    fn string(&self) -> Result<Option<&[u8]>> {
        match self.value()? {
            StoredValue::Missing => Ok(None),
            StoredValue::String(bytes) => Ok(Some(bytes)),
            StoredValue::SortedSet(..) => Err(Error::WrongType),
        }
    }
}

pub enum StoredValue<'a> {
    Missing,
    String(&'a [u8]),
    /// The first member, how many more there are, and where to find them.
    SortedSet(Vec<u8>, usize, &'a dyn Members),
}

/// What is to become of one key. A key that changes its type keeps its TTL under [`Expiry::Keep`].
#[derive(Debug)]
pub enum Change {
    Delete,
    String { value: Vec<u8>, expiry: Expiry },
    Members { edits: Edits, expiry: Expiry },
}

impl Change {
    /// `None` if the key is to go.
    pub fn expiry(&self) -> Option<Expiry> {
        match self {
            Self::Delete => None,
            Self::String { expiry, .. } | Self::Members { expiry, .. } => Some(*expiry),
        }
    }
}

/// What a store must do for a decision to count: all of it, or none. Keys go by their place.
#[derive(Debug, Default)]
pub struct Writes {
    pub changes: SmallVec<[(usize, Change); 3]>,
    /// Whether a key gets a new id, which a store that is out of memory may refuse.
    pub has_new_id: bool,
    /// Each key that has a sorted set, and so may need [`crate::Request::clean_up`].
    pub backlogs: Vec<(usize, Backlog)>,
}

/// The keys of one call, and where its writes go.
pub struct Transaction<'a, S> {
    pub stored: &'a [S],
    pub now: Time,
    pub bounds: Bounds,
    pub is_read_only: bool,
    pub writes: &'a mut Writes,
}

impl<'a, S: Snapshot> Transaction<'a, S> {
    /// The snapshot of a command's only key.
    pub fn first(&self) -> Result<&'a S> {
        self.stored.first().ok_or_else(|| invalid!("the key is missing"))
    }

    /// Loads each key, lets `decide` work on them, and stages what has changed.
    #[inline(always)]
    pub fn on_keys<T>(&mut self, decide: impl FnOnce(&mut [Key<'a>]) -> Result<T>) -> Result<T> {
        let mut keys = SmallVec::<[Key; 3]>::new();
        keys.resize_with(self.stored.len(), Key::default);
        self.work(&mut keys, |keys| decide(keys))
    }

    /// [`Self::on_keys`] for a command on one key. The compiler then leaves the loops out.
    #[inline(always)]
    pub fn on_key<T>(&mut self, decide: impl FnOnce(&mut Key<'a>) -> Result<T>) -> Result<T> {
        self.work(&mut [Key::default()], |[key]| decide(key))
    }

    #[inline(always)]
    fn work<K, T>(&mut self, keys: &mut K, decide: impl FnOnce(&mut K) -> Result<T>) -> Result<T>
    where
        K: AsMut<[Key<'a>]>,
    {
        let mut instants = 0;
        let keys_in_call = keys.as_mut().len();
        for (place, (key, stored)) in keys.as_mut().iter_mut().zip(self.stored).enumerate() {
            key.ids.bounds = self.bounds;
            load(key, stored, self.now).map_err(|error| error.at_key(place))?;
            if keys_in_call > 1 {
                let logs = key.counts.iter().filter_map(|usage| usage.count.log());
                instants += logs.map(|log| log.len).sum::<u64>();
                let windows = key.history.as_ref().map_or(0, |own| own.windows_due(self.now));
                instants += windows * INSTANTS_FOR_A_WINDOW;
            }
            ensure!(
                instants <= MOST_INSTANTS,
                "the keys have over {MOST_INSTANTS} instants in their logs and histories; use fewer keys in a call"
            );
        }
        if keys_in_call > 1 {
            share_the_clean_up(keys.as_mut());
        }
        let answer = decide(keys)?;
        for (place, (key, stored)) in keys.as_mut().iter_mut().zip(self.stored).enumerate() {
            if !self.is_read_only && key.needs_write() {
                stage(key, stored, place, self.writes).map_err(|error| error.at_key(place))?;
            }
            if let Some(backlog) = key.ids.backlog() {
                self.writes.backlogs.push((place, backlog));
            }
        }
        Ok(answer)
    }
}

/// Divides what one call may clean up among the keys that have a backlog.
fn share_the_clean_up(keys: &mut [Key]) {
    let is_due = |key: &Key| key.ids.backlog().is_some_and(|left| left.due_ms <= key.now().ms());
    let sharers = keys.iter().filter(|key| is_due(key)).count();
    for (turn, key) in keys.iter_mut().filter(|key| is_due(key)).enumerate() {
        key.ids.bounds.keys_with_backlog = sharers as u16;
        key.ids.bounds.has_share = turn < MOST_KEYS_THAT_CLEAN;
    }
}

/// Inlining this and [`stage`] saves 1% of a take.
#[inline(always)]
fn load<'a>(key: &mut Key<'a>, stored: &'a impl Snapshot, now: Time) -> Result<()> {
    format::decode(stored.value()?, key)?;
    key.advance(now, &|| stored.expires_ms())
}

#[inline(always)]
fn stage(key: &mut Key, stored: &impl Snapshot, place: usize, writes: &mut Writes) -> Result<()> {
    if !key.ids.is_empty() {
        key.holds().tidy()?;
    }
    if key.counts.era != 0 && key.ids.is_empty() {
        key.counts.restart_eras();
    }
    key.locks.shorten(&key.counts, key.clock.now());
    debug_assert!(key.counts.is_sound(), "{:?}", key.counts);
    let Some(expiry) = lifetime::expiry(key, &|| stored.expires_ms()) else {
        writes.changes.push((place, Change::Delete));
        return Ok(());
    };
    writes.has_new_id |= key.ids.has_new_id;
    let header = format::encode(key);
    let change = match key.ids.set() {
        Some(set) => Change::Members { edits: set.take_edits(header), expiry },
        None => Change::String { value: header, expiry },
    };
    writes.changes.push((place, change));
    Ok(())
}
