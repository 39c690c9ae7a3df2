//! What the commands on several keys share.

use crate::error::{Result, invalid};
use crate::syntax::{KEY, Param, integer};
use smallvec::SmallVec;

pub const NUMKEYS: Param = integer("numkeys");
pub const KEYS: Param = KEY.repeated();

/// One item for each key. A usual batch needs no allocation.
pub type PerKey<T> = SmallVec<[T; 4]>;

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
