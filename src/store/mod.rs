//! State in keys. [`transact`] is the way to a limit's state: it loads the keys, lets a decision work on
//! them in memory, and then writes all of the changes or none. Counters and CL.THROTTLE, whose
//! state is one number, use only the [`commit`].

mod native;
mod transact;

pub use native::{Native, commit, commit_string, expiry_after};
pub use transact::{transact, transact_one};

use crate::engine::Backlog;
use crate::error::Result;
use crate::ids::{Bounds, Edits, Members};
use crate::time::{Expiry, Time};
use crate::wire::Writer;

/// A key of any database, for what outlives one command.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyName {
    pub database: i32,
    pub name: Box<[u8]>,
}

/// What a key holds.
pub enum Value<'a> {
    Missing,
    String(&'a [u8]),
    /// The first member, and how many more there are.
    SortedSet(Vec<u8>, usize),
}

/// What is to become of one key.
#[expect(clippy::large_enum_variant, reason = "a box would cost every take an allocation")]
pub enum Change {
    Nothing,
    Delete,
    String { value: Writer, expiry: Expiry, has_new_id: bool },
    Members { edits: Edits, expiry: Expiry, has_new_id: bool },
}

pub trait StoredKey: Members {
    fn value(&self) -> Result<Value<'_>>;
    /// The Unix millisecond at which the key expires.
    fn expires_ms(&self) -> Option<u64>;
}

/// The keys of one call: a server's, or the simulation's.
pub trait Store {
    type Key: StoredKey;

    fn keys(&self) -> &[Self::Key];
    fn now(&self) -> Time;
    fn bounds(&self) -> Bounds;
    fn is_read_only(&self) -> bool;
    /// The expiry of a key whose state matters through `ends_ms`.
    fn expiry_after(&self, ends_ms: u64) -> Expiry;
    /// Hears of each key that has a sorted set, also after a peek or an error.
    fn note_backlog(&self, key: &Self::Key, backlog: Backlog);
    /// Makes the change to each key, or none of them.
    fn commit(&mut self, changes: &[Change]) -> Result<()>;
}
