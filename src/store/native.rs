//! The store of a real server: strings and sorted sets, written so that they replicate.

use super::{Change, Store, StoredKey, Value};
use crate::engine::Backlog;
use crate::error::{Error, Result};
use crate::host::{Key, Kind, NativeCommands, Scope};
use crate::ids::{Bounds, Members};
use crate::time::{Expiry, Time};

impl Members for Key<'_> {
    fn visit_from(&self, start: &[u8], visit: &mut dyn FnMut(&[u8]) -> bool) {
        self.visit_members_from(start, visit);
    }

    fn last_before(&self, end: &[u8]) -> Option<Vec<u8>> {
        self.member_before(end)
    }
}

impl StoredKey for Key<'_> {
    #[inline]
    fn value(&self) -> Result<Value<'_>> {
        if self.kind() == Kind::SortedSet {
            let first = self.first_member().ok_or(Error::WrongType)?;
            return Ok(Value::SortedSet(first, self.len().saturating_sub(1)));
        }
        Ok(self.string()?.map_or(Value::Missing, Value::String))
    }

    fn expires_ms(&self) -> Option<u64> {
        Key::expires_ms(self)
    }
}

pub struct Native<'a, 'k> {
    pub scope: &'k Scope<'a>,
    pub keys: &'k mut [Key<'a>],
    /// Is told of each key that may need the background clean-up.
    pub watch: fn(&Scope, &Key, Backlog),
}

impl<'a> Store for Native<'a, '_> {
    type Key = Key<'a>;

    #[inline]
    fn keys(&self) -> &[Key<'a>] {
        self.keys
    }

    #[inline]
    fn now(&self) -> Time {
        self.scope.now
    }

    #[inline]
    fn bounds(&self) -> Bounds {
        Bounds::USUAL
    }

    #[inline]
    fn is_read_only(&self) -> bool {
        !self.scope.writes
    }

    #[inline]
    fn expiry_after(&self, ends_ms: u64) -> Expiry {
        expiry_after(ends_ms)
    }

    fn note_backlog(&self, key: &Key, backlog: Backlog) {
        (self.watch)(self.scope, key, backlog);
    }

    #[inline(always)]
    fn commit(&mut self, changes: &[Change]) -> Result<()> {
        commit(self.scope, self.keys, changes)
    }
}

/// The expiry of a key whose state matters through `ends_ms`.
///
/// It is rounded up to a grid of about half a second. Never down, which would admit too much; and
/// on a grid, so that a busy key's expiry seldom changes, which spares most writes that work.
#[inline]
pub fn expiry_after(ends_ms: u64) -> Expiry {
    /// Far beyond any date, and far from where the server's sums overflow.
    const LATEST_MS: u64 = 1 << 52;
    Expiry::AtMs(ends_ms.min(LATEST_MS) | 511)
}

impl Change {
    /// What it replicates as, and whether it takes more memory for good.
    #[inline]
    fn needs(&self, kind: Kind) -> (NativeCommands, bool) {
        let (commands, becomes, has_new_id) = match self {
            Self::Nothing => return (NativeCommands::NONE, false),
            Self::Delete => return (NativeCommands::DELETE, false),
            Self::String { has_new_id, .. } => (NativeCommands::STRING, Kind::String, *has_new_id),
            Self::Members { has_new_id, .. } => {
                (NativeCommands::SORTED_SET, Kind::SortedSet, *has_new_id)
            }
        };
        match kind {
            Kind::Missing => (commands, true),
            _ if kind == becomes => (commands, has_new_id),
            _ => (commands.and(NativeCommands::DELETE), has_new_id),
        }
    }

    #[inline]
    fn apply(&self, key: &mut Key) -> Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::Delete if key.kind() == Kind::Missing => Ok(()),
            Self::Delete => key.delete(),
            Self::String { value, expiry, .. } => {
                let expiry = clear_unless(Kind::String, key, *expiry)?;
                key.write_string(&value.0, expiry)
            }
            Self::Members { edits, expiry, .. } => {
                let expiry = clear_unless(Kind::SortedSet, key, *expiry)?;
                key.edit_members(&edits.add, &edits.remove, expiry)
            }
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

/// Checks, writes, replicates and announces. `changes` has one entry for each key. Inlined, its
/// loops vanish for one key, which saves 1% of a take.
#[inline(always)]
pub fn commit(scope: &Scope, keys: &mut [Key], changes: &[Change]) -> Result<()> {
    let (mut all, mut grows) = (NativeCommands::NONE, false);
    for (key, change) in keys.iter().zip(changes) {
        if matches!(change, Change::Members { .. }) && key.kind() != Kind::SortedSet {
            scope.clear_to_create_sorted_set()?;
        }
        let needs = change.needs(key.kind());
        (all, grows) = (all.and(needs.0), grows || needs.1);
    }
    if all == NativeCommands::NONE {
        return Ok(());
    }
    scope.clear_to_write(all, grows)?;
    let written = keys.iter_mut().zip(changes).try_for_each(|(key, change)| change.apply(key));
    scope.announce(keys);
    written
}

/// [`commit`] for the one key of a command that has read it as a string or as missing.
#[inline(always)]
pub fn commit_string(
    scope: &Scope,
    keys: &mut [Key; 1],
    value: &[u8],
    expiry: Expiry,
) -> Result<()> {
    scope.clear_to_write(NativeCommands::STRING, keys[0].kind() == Kind::Missing)?;
    let written = keys[0].write_string(value, expiry);
    scope.announce(keys);
    written
}
