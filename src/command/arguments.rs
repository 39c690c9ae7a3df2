//! Arguments that several commands take: ids, units, and keyword options in any order and case.

use crate::decimal;
use crate::error::{Error, Quoted, Result, invalid};
use crate::ids::MAX_ID_BYTES;
use crate::rules::MAX_COUNT;
use crate::syntax::{Param, Shape};

/// The value of each of the `known` options that is in `args`. A flag's value is its keyword.
/// Inlining it saves 1% of a call.
#[inline(always)]
pub fn read<'a, const N: usize>(
    args: &[&'a [u8]],
    known: &[Param; N],
) -> Result<[Option<&'a [u8]>; N]> {
    let mut values = [None; N];
    let mut args = args.iter().copied();
    while let Some(word) = args.next() {
        let found = known
            .iter()
            .zip(&mut values)
            .find(|(option, _)| word.eq_ignore_ascii_case(keyword(option).as_bytes()));
        let (option, slot) = found.ok_or_else(|| unknown(word, known))?;
        let value = if matches!(option.shape, Shape::Flag) { Some(word) } else { args.next() };
        let value = value.ok_or_else(|| {
            invalid!("{0} needs a value, as in {0} {1}", keyword(option), option.name)
        })?;
        if slot.replace(value).is_some() {
            return Err(invalid!("{} is given twice", keyword(option)));
        }
    }
    Ok(values)
}

fn keyword(option: &Param) -> &'static str {
    option.token.unwrap_or(option.name)
}

#[cold]
fn unknown(word: &[u8], known: &[Param]) -> Error {
    match known.iter().map(keyword).collect::<Vec<_>>().join(", ").as_str() {
        "" => invalid!("{} is one argument too many", Quoted(word)),
        options => invalid!("unknown option {}; the options here are {options}", Quoted(word)),
    }
}

#[cold]
pub fn clash(options: &str) -> Error {
    invalid!("give only one of {options}")
}

pub fn id(id: &[u8]) -> Result<&[u8]> {
    match id.len() {
        1..=MAX_ID_BYTES => Ok(id),
        len => Err(invalid!("an id must be 1 to {MAX_ID_BYTES} bytes, not {len}")),
    }
}

/// A cost, or an actual cost, under the name that errors give it.
#[inline]
pub fn units(name: &str, text: &[u8]) -> Result<u64> {
    decimal::within(name, text, 0..=MAX_COUNT).map_err(|error| hint_at_fractions(error, text))
}

#[cold]
fn hint_at_fractions(error: Error, text: &[u8]) -> Error {
    if !text.contains(&b'.') {
        return error;
    }
    invalid!(
        "{}; count in a smaller unit, such as cents, and raise the limit to match",
        error.fault()
    )
}

/// Units to add, or with a minus to take away.
pub fn delta(text: &[u8]) -> Result<i64> {
    decimal::signed(text).filter(|delta| delta.unsigned_abs() <= MAX_COUNT).ok_or_else(|| {
        invalid!("n must be a whole number from -{MAX_COUNT} to {MAX_COUNT}, not {}", Quoted(text))
    })
}

/// A limit that was typed without quotes arrives as several arguments.
#[cold]
pub fn hint_at_quotes(error: Error, args: &[&[u8]]) -> Error {
    let is_limit_word = |word: &&[u8]| {
        !word.iter().all(u8::is_ascii_alphabetic)
            || [&b"shadow"[..], b"per", b"and", b"stock", b"off"].contains(word)
    };
    match args.first().is_some_and(is_limit_word) {
        true => invalid!("{}. A limit is one argument, so put it in quotes", error.fault()),
        false => error,
    }
}
