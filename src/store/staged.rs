//! A change to one key, and the commit that makes all of a command's changes or none.

use crate::error::Result;
use crate::host::{Call, Expiry, Key, Kind, Writes};
use crate::ledger::Edits;
use crate::wire::Writer;

#[derive(Default)]
pub enum Write {
    #[default]
    Nothing,
    Delete,
    String(Writer, Expiry),
    Members {
        edits: Edits,
        expiry: Expiry,
        has_new_id: bool,
    },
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

impl Write {
    /// What it replicates as, and whether it takes more memory for good.
    #[inline]
    fn needs(&self, kind: Kind) -> (Writes, bool) {
        let (writes, becomes, has_new_id) = match self {
            Self::Nothing => return (Writes::default(), false),
            Self::Delete => return (Writes::DELETE, false),
            Self::String(..) => (Writes::STRING, Kind::String, false),
            Self::Members { has_new_id, .. } => (Writes::SORTED_SET, Kind::SortedSet, *has_new_id),
        };
        match kind {
            Kind::Missing => (writes, true),
            _ if kind == becomes => (writes, has_new_id),
            _ => (writes.and(Writes::DELETE), has_new_id),
        }
    }

    #[inline]
    fn apply(&self, key: &mut Key) -> Result<()> {
        match self {
            Self::Nothing => Ok(()),
            Self::Delete if key.kind() == Kind::Missing => Ok(()),
            Self::Delete => key.delete(),
            Self::String(value, expiry) => {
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

/// Checks, writes, replicates and announces. `writes` has one entry for each key.
#[inline(always)]
pub fn commit(call: &Call, keys: &mut [Key], writes: &[Write]) -> Result<()> {
    let (mut all, mut grows) = (Writes::default(), false);
    for (key, write) in keys.iter().zip(writes) {
        if matches!(write, Write::Members { .. }) && key.kind() != Kind::SortedSet {
            call.clear_to_create_sorted_set()?;
        }
        let needs = write.needs(key.kind());
        (all, grows) = (all.and(needs.0), grows || needs.1);
    }
    if all == Writes::default() {
        return Ok(());
    }
    call.clear_to_write(all, grows)?;
    let written = keys.iter_mut().zip(writes).try_for_each(|(key, write)| write.apply(key));
    call.announce(keys);
    written
}

/// [`commit`] for the one key of a command that has read it as a string or as missing.
#[inline(always)]
pub fn commit_string(call: &Call, keys: &mut [Key; 1], value: &[u8], expiry: Expiry) -> Result<()> {
    call.clear_to_write(Writes::STRING, keys[0].kind() == Kind::Missing)?;
    let written = keys[0].write_string(value, expiry);
    call.announce(keys);
    written
}
