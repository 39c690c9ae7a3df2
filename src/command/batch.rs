//! What the commands on several keys share.

use crate::error::{Error, Result, invalid};
use crate::host::{Call, Key};
use crate::syntax::{KEY, Param, integer};
use smallvec::SmallVec;

pub const NUMKEYS: Param = integer("numkeys");
pub const KEYS: Param = KEY.repeated();

/// One item for each key. A usual batch needs no allocation.
pub type PerKey<T> = SmallVec<[T; 4]>;

#[inline]
pub fn open_all<'a>(call: &'a Call, keys: &mut PerKey<Key<'a>>) -> Result<()> {
    for index in 0..call.keys.len() {
        keys.push(call.open(index)?);
    }
    Ok(())
}

/// Says which key is at fault, if there are several.
#[cold]
pub fn in_key(call: &Call, index: usize, error: Error) -> Error {
    match call.keys.get(index) {
        Some(key) if call.keys.len() > 1 => error.in_key(key),
        _ => error,
    }
}

type Pairs<'a, 'b> = (&'b [[&'a [u8]; 2]], &'b [&'a [u8]]);

/// Splits `args` into one pair for each key, and the rest.
#[inline]
pub fn pairs<'a, 'b>(args: &'b [&'a [u8]], key_count: usize, pair: &str) -> Result<Pairs<'a, 'b>> {
    let (pairs, rest) = args.split_at_checked(key_count.saturating_mul(2)).ok_or_else(|| {
        invalid!(
            "each of the {key_count} keys needs {pair}, but only {} arguments follow the keys",
            args.len()
        )
    })?;
    Ok((pairs.as_chunks().0, rest))
}
