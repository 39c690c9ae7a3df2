//! Bytes to state and back. docs/format.md describes every byte, and a released version never
//! changes. Any version is read, and only the latest is written.

pub mod ids;
mod rules;
mod v1;
mod v2;

pub use v2::encode;

use crate::error::{Error, Result};
use crate::state::{State, Summary};
use crate::wire::Reader;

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

/// The version of a header that [`decode`] took.
pub fn version(header: &[u8]) -> u8 {
    header.get(TAG.len()).copied().unwrap_or(VERSION)
}

/// Reads a string key's value, or a sorted set's first member, into an empty `state` and
/// `summary`. Returns the inline ids, if any.
#[inline(always)]
pub fn decode<'a>(header: &'a [u8], state: &mut State, summary: &mut Summary) -> Result<&'a [u8]> {
    let version = match header.strip_prefix(TAG) {
        None => return Err(Error::Foreign("a limit's state")),
        Some([version, ..]) if !(1..=VERSION).contains(version) => {
            return Err(Error::UnknownVersion(*version));
        }
        Some(_) => version(header),
    };
    let Some(Reader([_, _, _, _, _, body @ ..])) = Reader::unseal(header) else {
        return Err(Error::Damaged);
    };
    let input = Reader(body);
    let read = match version {
        1 => v1::decode(input, state, summary).map(|()| &[][..]),
        _ => v2::decode(input, state, summary),
    };
    match read {
        Ok(inline) if summary.is_sound() && state.is_sound() => Ok(inline),
        Err(Unreadable::Newer) => Err(Error::Newer),
        Ok(_) | Err(Unreadable::Damaged) => Err(Error::Damaged),
    }
}
