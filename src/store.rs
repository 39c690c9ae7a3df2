//! The core's decisions on a server's keys: strings and sorted sets, written so that they replicate.

use crate::error::Result;
use crate::host::{Key, Kind, NativeCommands, Scope};
use crate::node;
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

    #[inline]
    fn expires_ms(&self) -> Option<u64> {
        Key::expires_ms(self)
    }
}

/// Decides `request` and makes its writes. Keys with many ids are watched from then on.
#[inline(always)]
pub fn decide(scope: &Scope, request: &Request, keys: &mut [Key]) -> Result<Reply> {
    let writes = &mut Writes::default();
    match weir_core::command::execute_into(writes, request, keys, scope.now) {
        Ok(reply) => {
            for (place, backlog) in &writes.backlogs {
                keys.get(*place).map_or(Ok(()), |key| watch(scope, key, *backlog))?;
            }
            commit(scope, keys, writes).map(|()| reply)
        }
        Err(error) => {
            // The clean-up finds out for itself what such a key has due.
            for key in keys.iter().filter(|key| key.kind() == Kind::SortedSet) {
                watch(scope, key, Backlog { ids: (key.len() / 2) as u32, due_ms: 0 })?;
            }
            Err(error.into())
        }
    }
}

fn watch(scope: &Scope, key: &Key, backlog: Backlog) -> Result<()> {
    let key = KeyName { database: scope.database(), name: key.name().into() };
    node::with(|node| node.watched.note(key, backlog))
}

/// Checks, writes, replicates and announces: all of the changes, or none.
#[inline(always)]
pub fn commit(scope: &Scope, keys: &mut [Key], writes: &Writes) -> Result<()> {
    match (&writes.changes[..], &mut *keys) {
        ([], _) => Ok(()),
        ([(_, Change::String { value, expiry })], [key]) if key.kind() != Kind::SortedSet => {
            write_string(scope, key, (value, *expiry), writes.has_new_id)
        }
        _ => commit_any(scope, keys, writes),
    }
}

/// The usual write: to one key that is a string, or missing. Leaving out the loops of
/// [`commit_any`] saves 2% of a call.
#[inline(never)]
pub fn write_string(scope: &Scope, key: &mut Key, new: (&[u8], Expiry), grows: bool) -> Result<()> {
    scope.clear_to_write(NativeCommands::STRING, grows || key.kind() == Kind::Missing)?;
    let written = key.write_string(new.0, new.1);
    scope.announce(std::slice::from_mut(key));
    written
}

#[inline(never)]
fn commit_any(scope: &Scope, keys: &mut [Key], writes: &Writes) -> Result<()> {
    let (mut needed, mut grows) = (NativeCommands::NONE, writes.has_new_id);
    for (place, change) in &writes.changes {
        let kind = keys.get(*place).map_or(Kind::Missing, Key::kind);
        let (commands, becomes) = match change {
            Change::Delete => (NativeCommands::DELETE, Kind::Missing),
            Change::String { .. } => (NativeCommands::STRING, Kind::String),
            Change::Members { .. } => (NativeCommands::SORTED_SET, Kind::SortedSet),
        };
        needed = needed.and(commands);
        if kind != becomes && becomes == Kind::SortedSet {
            scope.clear_to_create_sorted_set()?;
        }
        match kind {
            _ if kind == becomes => {}
            Kind::Missing => grows = true,
            _ => needed = needed.and(NativeCommands::DELETE),
        }
    }
    scope.clear_to_write(needed, grows)?;
    let write = |(place, change): &(usize, _)| keys.get_mut(*place).map(|key| apply(change, key));
    let written = writes.changes.iter().filter_map(write).collect();
    scope.announce(keys);
    written
}

#[inline(always)]
fn apply(change: &Change, key: &mut Key) -> Result<()> {
    match change {
        Change::Delete if key.kind() == Kind::Missing => Ok(()),
        Change::Delete => key.delete(),
        Change::String { value, expiry } => {
            let expiry = clear_unless(Kind::String, key, *expiry)?;
            key.write_string(value, expiry)
        }
        Change::Members { edits, expiry } => {
            let expiry = clear_unless(Kind::SortedSet, key, *expiry)?;
            key.edit_members(edits, expiry)
        }
    }
}

/// Deletes a key that is about to change its type, and returns the expiry for its successor.
#[inline]
fn clear_unless(kind: Kind, key: &mut Key, expiry: Expiry) -> Result<Expiry> {
    if key.kind() == kind || key.kind() == Kind::Missing {
        return Ok(expiry);
    }
    let kept = key.expires_ms().map_or(Expiry::Never, Expiry::AtMs);
    key.delete()?;
    Ok(if expiry == Expiry::Keep { kept } else { expiry })
}
