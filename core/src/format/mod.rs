//! Bytes to state and back. docs/internals/format.md describes every byte, and a released
//! version never changes. Any version is read, and only the latest is written.

pub mod history;
pub mod ids;
mod overrides;
mod rules;
mod v1;
mod v2;
pub mod wire;

pub use v2::{OnlyCounts, decode_only_counts, encode, encode_only_counts};

use crate::key::{Key, StoredValue, Summary};
use crate::{Error, Result, Time};
use wire::Reader;

pub const TAG: &[u8; 4] = b"WEIR";
pub const VERSION: u8 = 2;

/// Where a header says that its ids are.
#[derive(Default)]
struct IdsAt<'a> {
    /// In the header, as the entries of [`ids`].
    inline: &'a [u8],
    /// In the members that follow the header.
    in_set: Option<Summary>,
}

/// Whether a sorted set's `member` is its header, and no id's.
pub fn is_header(member: &[u8]) -> bool {
    member.starts_with(TAG)
}

/// The bytes of a limit's key that counts nothing.
pub fn blank_header(now: Time) -> Vec<u8> {
    encode_only_counts(now, &[], None)
}

/// Reads what is `stored` into a new `key`.
#[inline(always)]
pub fn decode<'a>(stored: StoredValue<'a>, key: &mut Key<'a>) -> Result<()> {
    let (header, set) = match &stored {
        StoredValue::Missing => return Ok(()),
        StoredValue::String(header) => (*header, None),
        StoredValue::SortedSet(first, others, members) => (&first[..], Some((*others, *members))),
    };
    let Some(body) = header.strip_prefix(TAG) else {
        return Err(if set.is_some() {
            Error::WrongType
        } else {
            Error::Foreign("a limit's state")
        });
    };
    if let Some(unknown) = body.first().filter(|version| !(1..=VERSION).contains(version)) {
        return Err(Error::UnknownVersion(*unknown));
    }
    let Some(Reader([_, _, _, _, version, body @ ..])) = Reader::unseal(header) else {
        return Err(Error::Damaged);
    };
    let mut ids = IdsAt::default();
    key.stored_version = Some(*version);
    match version {
        1 => v1::decode(Reader(body), key, &mut ids)?,
        _ => v2::decode(Reader(body), key, &mut ids)?,
    }
    let fits = |ids: Summary, others| ids.is_sound() && ids.ids as usize * 2 == others;
    match (ids.inline, ids.in_set, set) {
        _ if !key.counts.is_sound() => Err(Error::Damaged),
        ([], None, None) => Ok(()),
        (entries, None, None) => key.ids.restore_inline(entries),
        ([], Some(summary), Some((others, members))) if fits(summary, others) => {
            key.ids.restore_set(summary, header.to_vec(), members);
            Ok(())
        }
        _ => Err(Error::Damaged),
    }
}
