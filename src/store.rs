//! The core's decisions on a server's keys: strings and sorted sets, written so that they replicate.

use crate::error::Result;
use crate::host::{Key, Kind, Scope};
use crate::node;
use weir_core::command::execute_into;
use weir_core::{Backlog, Change, Expiry, Reply, Request, Snapshot, StoredValue, Writes};

/// A key of any database, for what outlives one command.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyName {
    pub database: i32,
    pub name: Box<[u8]>,
}

impl Snapshot for Key<'_> {
    #[inline(always)]
    fn value(&self) -> weir_core::Result<StoredValue<'_>> {
        let as_set = |first| StoredValue::SortedSet(first, self.len().saturating_sub(1), self);
        let value = match self.kind() {
            Kind::SortedSet => self.first_member().map(as_set),
            Kind::Missing => Some(StoredValue::Missing),
            _ => self.string_value().map(StoredValue::String),
        };
        value.map_or_else(|| Err(weir_core::Error::WrongType), Ok)
    }

    fn expires_ms(&self) -> Option<u64> {
        Key::expires_ms(self)
    }
}

/// Decides `request` and makes its writes. Keys with many ids are watched from then on.
#[inline(always)]
pub fn decide(scope: &Scope, request: &Request, keys: &mut [Key]) -> Result<Reply> {
    let writes = &mut Writes::default();
    let reply = execute_into(writes, request, keys, scope.now).inspect_err(|_| {
        // The clean-up finds out for itself what such a key has due.
        for key in keys.iter().filter(|key| key.kind() == Kind::SortedSet) {
            watch(scope, key, Backlog { ids: (key.len() / 2) as u32, due_ms: 0 });
        }
    })?;
    for (place, backlog) in &writes.backlogs {
        keys.get(*place).inspect(|key| watch(scope, key, *backlog));
    }
    commit(scope, keys, writes).map(|()| reply)
}

fn watch(scope: &Scope, key: &Key, backlog: Backlog) {
    let key = KeyName { database: scope.database(), name: key.name().into() };
    node::with(|node| node.watched.note(key, backlog));
}

/// Checks, writes, replicates and announces: all of the changes, or none.
#[inline(always)]
pub fn commit(scope: &Scope, keys: &mut [Key], writes: &Writes) -> Result<()> {
    let is_plain = |key: &Key| matches!(key.kind(), Kind::String | Kind::Missing);
    match (&writes.changes[..], &mut *keys) {
        ([], _) => Ok(()),
        ([(_, Change::String { value, expiry })], [key]) if is_plain(key) => {
            set(scope, key, value, *expiry, writes.has_new_id)
        }
        _ => commit_any(scope, keys, writes),
    }
}

/// The usual write: to one key that is a string, or missing. Leaving out the loops of
/// [`commit_any`] saves 2% of a call.
#[inline(never)]
pub fn set(scope: &Scope, key: &mut Key, value: &[u8], expiry: Expiry, grows: bool) -> Result<()> {
    scope.clear_to_write(Kind::String)?;
    scope.clear_to_grow(grows || key.kind() == Kind::Missing)?;
    let written = key.write_string(value, expiry);
    scope.announce(std::slice::from_mut(key));
    written
}

#[inline(never)]
fn commit_any(scope: &Scope, keys: &mut [Key], writes: &Writes) -> Result<()> {
    let mut grows = writes.has_new_id;
    for (place, change) in &writes.changes {
        let (kind, becomes) =
            (keys.get(*place).map_or(Kind::Missing, Key::kind), kind_after(change));
        scope.clear_to_write(becomes)?;
        match kind {
            _ if kind == becomes => continue,
            Kind::Missing => grows = true,
            _ => scope.clear_to_write(Kind::Missing)?,
        }
        if becomes == Kind::SortedSet {
            scope.clear_to_create_sorted_set()?;
        }
    }
    scope.clear_to_grow(grows)?;
    let write = |(place, change): &(usize, _)| keys.get_mut(*place).map(|key| apply(change, key));
    let written = writes.changes.iter().filter_map(write).collect();
    scope.announce(keys);
    written
}

fn kind_after(change: &Change) -> Kind {
    match change {
        Change::Delete => Kind::Missing,
        Change::String { .. } => Kind::String,
        Change::Members { .. } => Kind::SortedSet,
    }
}

fn apply(change: &Change, key: &mut Key) -> Result<()> {
    // A key that changes its type is deleted first, so a TTL that it keeps must be set anew.
    let mut kept = Expiry::Keep;
    if ![Kind::Missing, kind_after(change)].contains(&key.kind()) {
        kept = key.expires_ms().map_or(Expiry::Never, Expiry::AtMs);
        key.delete()?;
    }
    let or_kept = |expiry: &Expiry| if *expiry == Expiry::Keep { kept } else { *expiry };
    match change {
        Change::Delete => Ok(()),
        Change::String { value, expiry } => key.write_string(value, or_kept(expiry)),
        Change::Members { edits, expiry } => key.edit_members(edits, or_kept(expiry)),
    }
}
