//! Bytes to state and back. docs/internals/format.md describes every byte, and a released
//! version never changes. Any version is read, and only the latest is written.

pub mod ids;
mod rules;
mod v1;
mod v2;
pub mod wire;

pub use v2::{OnlyCounts, decode_only_counts, encode, encode_only_counts};

use crate::key::{Key, Members, Summary};
use crate::{Clock, Error, Result, Time};
use wire::{Reader, Writer};

pub const TAG: &[u8; 4] = b"WEIR";
pub const VERSION: u8 = 2;

/// Where a key has its ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredIds<'a> {
    None,
    /// In the header, as the entries of [`ids`].
    Inline(&'a [u8]),
    /// In the members that follow the header.
    InSet(&'a Summary),
}

/// Why a sealed header can't be read.
enum Unreadable {
    /// It has a tag that a later Weir brought.
    Newer,
    Damaged,
}

/// The bytes of a limit's key that counts nothing.
pub fn blank_header(now: Time) -> Vec<u8> {
    let mut header = Writer::default();
    encode(&Key { clock: Clock::at(now), ..Key::default() }, &mut header);
    header.0.into_vec()
}

/// Reads a string key's value, or a sorted set's first member, into a new `key`. `set` is such a
/// set, with the number of its other members.
#[inline(always)]
pub fn decode<'a>(
    header: &[u8],
    key: &mut Key<'a>,
    set: Option<(&'a dyn Members, usize)>,
) -> Result<()> {
    match header.strip_prefix(TAG) {
        None => return Err(Error::Foreign("a limit's state")),
        Some([version, ..]) if !(1..=VERSION).contains(version) => {
            return Err(Error::UnknownVersion(*version));
        }
        Some(_) => {}
    }
    let Some(Reader([_, _, _, _, version, body @ ..])) = Reader::unseal(header) else {
        return Err(Error::Damaged);
    };
    key.stored_version = Some(*version);
    let mut summary = None;
    let inline = match version {
        1 => v1::decode(Reader(body), key, &mut summary).map(|()| &[][..]),
        _ => v2::decode(Reader(body), key, &mut summary),
    };
    match (inline, summary, set) {
        (Err(Unreadable::Newer), ..) => Err(Error::Newer),
        _ if !key.counts.is_sound() => Err(Error::Damaged),
        (Ok([]), None, None) => Ok(()),
        (Ok(entries), None, None) => key.ids.restore_inline(entries),
        (Ok([]), Some(summary), Some((members, count)))
            if summary.is_sound() && summary.ids as usize * 2 == count =>
        {
            key.ids.restore_set(summary, members);
            Ok(())
        }
        _ => Err(Error::Damaged),
    }
}
