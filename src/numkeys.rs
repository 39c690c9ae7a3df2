//! The `numkeys key [key ...]` that opens a command on several keys.

use crate::decimal;
use crate::error::{Quoted, Result, invalid};

const MAX_KEYS: u64 = 1_000;

/// The key names in `args`, which start with their count.
pub fn keys<'a>(args: &'a [&'a [u8]]) -> Result<&'a [&'a [u8]]> {
    let (count, rest) = args.split_first().ok_or_else(|| invalid!("numkeys is missing"))?;
    // The server finds the keys too, and reads only the plain spelling.
    if decimal::signed(count).is_some() && !decimal::is_canonical(count) {
        return Err(invalid!("numkeys must have no sign or leading zero, not {}", Quoted(count)));
    }
    let count = decimal::within("numkeys", count, 1..=MAX_KEYS)?;
    rest.get(..count as usize)
        .ok_or_else(|| invalid!("numkeys is {count}, but only {} arguments follow it", rest.len()))
}

pub fn ensure_distinct(keys: &[&[u8]]) -> Result<()> {
    let mut sorted = smallvec::SmallVec::<[&[u8]; 8]>::from_slice(keys);
    sorted.sort_unstable_by_key(|key| (key.len(), *key));
    match sorted.iter().zip(sorted.iter().skip(1)).find(|(one, next)| one == next) {
        Some((key, _)) => Err(invalid!("key {} is given twice; give each key once", Quoted(key))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_exactly_the_counted_keys() {
        assert_eq!(keys(&[b"2", b"a", b"b", b"x"]).unwrap(), [b"a", b"b"]);
        for count in ["0", "-1", "3", "+1", "01", "1001", "x", ""] {
            let error = keys(&[count.as_bytes(), b"a", b"b"]).unwrap_err();
            assert!(error.to_string().contains("numkeys"), "{count}: {error}");
        }
    }

    #[test]
    fn names_a_repeated_key() {
        assert_eq!(ensure_distinct(&[b"a", b"ab", b"b"]), Ok(()));
        assert!(
            ensure_distinct(&[b"a", b"b", b"c", b"a"]).unwrap_err().to_string().contains("'a'")
        );
    }
}
