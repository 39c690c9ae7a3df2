//! Bytes to state and back. docs/internals/format.md describes every byte, and a released
//! version never changes. Any version is read, and only the latest is written.

pub mod ids;
mod rules;
mod v1;
mod v2;
pub mod wire;

pub use v2::{OnlyCounts, decode_only_counts, encode, encode_only_counts};

use crate::key::{Key, Members, Summary};
use crate::{Error, Result, Time};
use wire::{Reader, Writer};

pub const TAG: &[u8; 4] = b"WEIR";
pub const VERSION: u8 = 2;

/// Where a header says that its ids are.
#[derive(Default)]
struct StoredIds<'a> {
    /// In the header, as the entries of [`ids`].
    inline: &'a [u8],
    /// In the members that follow the header.
    in_set: Option<Summary>,
}

/// The bytes of a limit's key that counts nothing.
pub fn blank_header(now: Time) -> Vec<u8> {
    let mut header = Writer::new();
    encode_only_counts(now, &[], &mut header);
    header.into_vec()
}

/// Reads a string key's value into a new `key`.
#[inline(always)]
pub fn decode_string(value: &[u8], key: &mut Key) -> Result<()> {
    match decode(value, key)? {
        StoredIds { inline: [], in_set: None } => Ok(()),
        StoredIds { inline, in_set: None } => key.ids.restore_inline(inline),
        _ => Err(Error::Damaged),
    }
}

/// Reads a sorted set into a new `key`, from its first member and the number of its `others`.
#[inline(never)]
pub fn decode_set<'a>(
    first: Vec<u8>,
    key: &mut Key<'a>,
    others: usize,
    set: &'a dyn Members,
) -> Result<()> {
    if !first.starts_with(TAG) {
        return Err(Error::WrongType);
    }
    let StoredIds { inline, in_set } = decode(&first, key)?;
    let summary =
        in_set.filter(|it| inline.is_empty() && it.is_sound() && it.ids as usize * 2 == others);
    summary.map(|summary| key.ids.restore_set(summary, first, set)).ok_or(Error::Damaged)
}

#[inline(always)]
fn decode<'a>(header: &'a [u8], key: &mut Key) -> Result<StoredIds<'a>> {
    let Some(body) = header.strip_prefix(TAG) else {
        return Err(Error::Foreign("a limit's state"));
    };
    if let Some(unknown) = body.first().filter(|version| !(1..=VERSION).contains(version)) {
        return Err(Error::UnknownVersion(*unknown));
    }
    let Some(Reader([_, _, _, _, version, body @ ..])) = Reader::unseal(header) else {
        return Err(Error::Damaged);
    };
    let mut ids = StoredIds::default();
    key.stored_version = Some(*version);
    match version {
        1 => v1::decode(Reader(body), key, &mut ids)?,
        _ => v2::decode(Reader(body), key, &mut ids)?,
    }
    if key.counts.is_sound() { Ok(ids) } else { Err(Error::Damaged) }
}
